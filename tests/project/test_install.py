"""The package as others get it: from a wheel or a git URL, outside the checkout."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import urllib.request
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src/crackgauge"


def run(*command, cwd=None, status=0):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def package_files():
    return [
        Path(folder, name)
        for folder, _, names in os.walk(PACKAGE, followlinks=True)
        for name in names
        if "__pycache__" not in folder
    ]


def test_every_library_that_the_package_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"] + extras}
    imported = {
        name.partition(".")[0]
        for path in package_files()
        if path.suffix == ".py"
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names])
    } - {"crackgauge", *sys.stdlib_module_names}
    homes = packages_distributions()
    assert [
        name
        for name in sorted(imported)
        if not declared & {home.lower().replace("_", "-") for home in homes.get(name, [name])}
    ] == []


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs", "demo")
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "crackgauge", symlinks=True, ignore=litter)


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    copy = shutil.copytree(source, folder / "source", symlinks=True)
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, copy)
    return next(folder.glob("*.whl"))


@pytest.fixture(params=["wheel", "git"])
def requirement(request, source, monkeypatch):
    if request.param == "wheel":
        return request.getfixturevalue("wheel").as_uri()
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--allow-empty", "--message", "All"]):
        run("git", *step, cwd=source)
    # As on Windows, where git checks a link out as a small text file.
    for name, value in {"COUNT": "1", "KEY_0": "core.symlinks", "VALUE_0": "false"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    return f"git+{source.as_uri()}"


@pytest.mark.slow
def test_the_wheel_holds_every_subpackage_template_preset_and_the_bundle(wheel):
    expected = {path.relative_to(PACKAGE.parent).as_posix() for path in package_files()}
    assert expected - set(zipfile.ZipFile(wheel).namelist()) == set()


@pytest.mark.slow
def test_the_base_measures_and_serves_without_torch_and_the_extra_trains(requirement, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    python, crackgauge = scripts / "python", scripts / "crackgauge"
    install = [python, "-m", "pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    run(*install, requirement)
    run(python, "-c", "import torch", status=1)

    run(crackgauge, "demo", cwd=tmp_path)
    assert json.loads((tmp_path / "demo/results.json").read_bytes())["photos"][0]["cracks"]
    run(crackgauge, "measure", "demo", "--out", "again", "--mm-per-px", "0.1", "--export", "all", cwd=tmp_path)
    with subprocess.Popen(
        [crackgauge, "serve", "demo", "--no-browser"], cwd=tmp_path, stdout=subprocess.PIPE
    ) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline().decode())[0]
            assert b"<canvas" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
        finally:
            server.terminate()

    train = [crackgauge, "train", "--model", "enet", "--budget", "smoke"]
    advised = re.search(r'pip install "(.+?)"', run(*train, cwd=tmp_path, status=2))[1]
    # torch is gigabytes, so pip finds the libraries that are installed here. Our own package stays the new one.
    (next((tmp_path / "env").rglob("site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    run(*install, "--upgrade", "setuptools")  # the one that comes with a new environment is too old for torch
    run(*install, "--no-index", advised)
    assert str(tmp_path) in run(python, "-c", "import crackgauge.experiments as part; print(part)", cwd=tmp_path)
    run(*train, cwd=tmp_path)
    assert list(tmp_path.glob("runs/bundles/*/bundle.json"))
