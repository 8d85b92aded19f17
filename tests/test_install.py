"""The package as others get it, and what it does without being asked."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/crackgauge"
WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("NETWORK", event, arguments, flush=True)
        raise OSError("no network")
sys.addaudithook(watch)
from crackgauge.cli import main
main()
"""


def run(*command, cwd=None, env=None):
    finished = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    return finished.returncode, finished.stdout + finished.stderr


@pytest.mark.parametrize("arguments", [["demo"], ["train", "--model", "unet", "--budget", "smoke"]])
def test_nothing_calls_home(tmp_path, arguments):
    # Some libraries keep quiet by themselves when they see a test runner or CI.
    as_a_user = {
        name: value
        for name, value in os.environ.items()
        if not any(word in name for word in ("TELEMETRY", "ALBUMENTATIONS", "PYTEST")) and name != "CI"
    }
    status, printed = run(sys.executable, "-c", WATCHED, *arguments, cwd=tmp_path, env=as_a_user)
    assert status == 0 and "NETWORK" not in printed, printed


@pytest.mark.slow
def test_the_wheel_is_whole_and_measures_without_torch(tmp_path):
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs", "demo")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=litter)
    status, printed = run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source)
    assert status == 0, printed
    (wheel,) = tmp_path.glob("*.whl")
    expected = {
        (Path(folder) / name).relative_to(PACKAGE.parent).as_posix()
        for folder, _, names in os.walk(PACKAGE, followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }
    assert expected - set(zipfile.ZipFile(wheel).namelist()) == set()

    venv.create(tmp_path / "base", with_pip=True)
    scripts = tmp_path / "base" / ("Scripts" if os.name == "nt" else "bin")
    status, printed = run(scripts / "python", "-m", "pip", "install", "--constraint", ROOT / "constraints.txt", wheel)
    assert status == 0, printed
    assert run(scripts / "python", "-c", "import torch")[0] != 0
    status, printed = run(scripts / "crackgauge", "demo", cwd=tmp_path)
    assert status == 0 and json.loads((tmp_path / "demo/results.json").read_bytes())["photos"][0]["cracks"], printed
    status, printed = run(scripts / "crackgauge", "train", "--model", "enet", cwd=tmp_path)
    assert status == 2 and 'pip install ".[train]"' in printed
