"""The package as others get it: from a wheel, the sdist or a git URL, outside the checkout."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import urllib.request
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import random_photo

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
BASE = [Requirement(line) for line in PYPROJECT["project"]["dependencies"]]
EXTRAS = {name: list(map(Requirement, lines)) for name, lines in PYPROJECT["project"]["optional-dependencies"].items()}


def run(*command, cwd=None, status=0):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def names(*requirements):
    return {canonicalize_name(requirement.name) for requirement in requirements if not requirement.marker}


def package_files():
    """Maps each file's path in the wheel to its path here."""
    return {
        f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder).as_posix()}": path
        for package, folder in PYPROJECT["tool"]["setuptools"]["package-dir"].items()
        for path in (ROOT / folder).rglob("[!.]*")
        if path.is_file() and path.parent.name != "__pycache__"
    }


def test_every_library_that_the_package_imports_is_declared():
    extras = (requirement for extra, requirements in EXTRAS.items() if extra != "dev" for requirement in requirements)
    declared = {canonicalize_name(requirement.name) for requirement in (*BASE, *extras)}
    imported = {
        name.partition(".")[0]
        for path in package_files().values()
        if path.suffix == ".py"
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names])
    } - {"crackgauge", *sys.stdlib_module_names}
    homes = packages_distributions()
    assert [name for name in imported if declared.isdisjoint(map(canonicalize_name, homes.get(name, [name])))] == []


def test_every_library_that_make_installs_is_pinned():
    pinned = set(map(canonicalize_name, re.findall(r"^(.+)==", (ROOT / "constraints.txt").read_text(), re.MULTILINE)))
    assert names(*BASE, *EXTRAS["heic"], *EXTRAS["train"], *EXTRAS["dev"]) - pinned == set()


def test_the_pinned_torch_still_has_a_build_for_the_v100():
    """scripts/install_torch.py asks for the pinned release's CUDA 12.6 build, and 2.14 is the last that has one."""
    assert Version(re.search(r"^torch==(.+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]) < Version(
        "2.15"
    )


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info")

    def ignore(folder, entries):
        return litter(folder, entries) | ({"build", "dist", "runs", "demo"} if Path(folder) == ROOT else set())

    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "crackgauge", ignore=ignore)


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """It is built from the sdist, which lies beside it."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, shutil.copytree(source, folder / "source"))
    return next(folder.glob("*.whl"))


@pytest.fixture
def scripts(tmp_path):
    """The folder of a new, empty environment's programs."""
    venv.create(tmp_path / "env", with_pip=True)
    return tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")


def install(scripts, *arguments, constraints=ROOT / "constraints.txt"):
    run(scripts / "python", "-m", "pip", "install", "--no-compile", "--constraint", constraints, *arguments)


def use_the_base(scripts, folder, wall):
    """Runs each command that needs no extra, on a photo in each common format."""

    def crackgauge(command):
        run(scripts / "crackgauge", *command.split(), cwd=folder)

    for index, suffix in enumerate(("png", "jpg", "tif")):
        write_image(folder / f"photos/{index}.{suffix}", wall.rgb)
        write_image(folder / f"frames/{index}.png", np.roll(wall.rgb, index, axis=1))
        view = random_photo(index, (128, 128))
        write_image(folder / f"set/images/{index}.png", view.rgb)
        write_image(folder / f"set/masks/{index}.png", view.mask * np.uint8(255))
    for command in ("--help", "measure --help", "demo", "marker", "data check set", "evaluate --data set"):
        crackgauge(command)
    crackgauge("measure photos --out results --mm-per-px 0.1 --export all")
    for results, count in (("demo", 1), ("results", 3)):
        photos = json.loads((folder / results / "results.json").read_bytes())["photos"]
        assert sum(bool(photo["cracks"]) for photo in photos) >= count
    crackgauge("compare frames/0.png frames/1.png --out changes")
    crackgauge("measure frames --sequence --out test")
    serve = [scripts / "crackgauge", "serve", "demo", "--no-browser"]
    with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline().decode())[0]
            assert b"<canvas" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
        finally:
            server.terminate()


@pytest.mark.slow
def test_the_wheel_holds_every_subpackage_template_preset_and_the_bundle(wheel):
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("crackgauge/")}
    assert shipped == package_files().keys()


@pytest.mark.slow
def test_the_sdist_holds_tests_that_run(source, wheel, tmp_path):
    shutil.unpack_archive(next(wheel.parent.glob("*.tar.gz")), tmp_path)
    (sdist,) = tmp_path.iterdir()
    tests = [path.relative_to(source) for path in (source / "tests").rglob("*")]
    assert [path for path in tests if not (sdist / path).exists()] == []
    # Every test is collected, and those of the docs, which read the most files outside the package, are run.
    assert " passed" in run(sys.executable, "-m", "pytest", "-k", "test_docs.py", cwd=sdist)


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the oldest releases have no wheels for a newer Python")
def test_the_base_works_with_the_oldest_libraries_that_it_allows(wheel, scripts, tmp_path, wall):
    floors = tmp_path / "floors.txt"
    floors.write_text("".join(f"{need.name}{need.specifier}\n".replace(">=", "==") for need in BASE))
    assert floors.read_text().count("==") == len(BASE)
    install(scripts, "--only-binary", ":all:", wheel, constraints=floors)
    use_the_base(scripts, tmp_path, wall)


@pytest.mark.slow
def test_from_git_the_base_works_without_torch_and_the_extra_trains(source, scripts, tmp_path, wall):
    repository = shutil.copytree(source, tmp_path / "repository")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--message", "All"]):
        run("git", *step, cwd=repository)
    install(scripts, f"git+{repository.as_uri()}")
    run(scripts / "python", "-c", "import torch", status=1)
    use_the_base(scripts, tmp_path, wall)

    train = [scripts / "crackgauge", "train", "--model", "enet", "--budget", "smoke"]
    advised = re.search(r'pip install "(.+?)"', run(*train, cwd=tmp_path, status=2))[1]
    # torch is gigabytes, so pip finds the libraries that are installed here. Our own package stays the new one.
    libraries = Path(pytest.__file__).parents[1]
    (next((tmp_path / "env").rglob("site-packages")) / "libraries.pth").write_text(str(libraries))
    install(scripts, "--upgrade", "setuptools")  # the one that comes with a new environment is too old for torch
    install(scripts, "--no-index", advised)
    where = run(scripts / "python", "-c", "import crackgauge.experiments as part; print(part)", cwd=tmp_path)
    assert str(tmp_path / "env") in where
    run(*train, cwd=tmp_path)
    assert list(tmp_path.glob("runs/bundles/*/bundle.json"))
