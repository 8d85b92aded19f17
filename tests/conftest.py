import json
import os
import shutil
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

import crackgauge  # noqa: F401  (turns telemetry off before a test imports a library)

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

if not find_spec("torch"):  # a base install, as on the systems that test the wheel
    collect_ignore = ["datamodules", "experiments", "lightning_modules", "sweeps"]


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets; tests that need it skip without."""
    if not os.environ.get("CRACKGAUGE_DATA"):
        pytest.skip("CRACKGAUGE_DATA is not set")
    return Path(os.environ["CRACKGAUGE_DATA"])


@pytest.fixture(autouse=True)
def _apart_from_the_machine(request, monkeypatch, tmp_path_factory):
    """Only tests that ask for the real data see it, and none writes to the user's MLflow server."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    if "real_data" not in request.fixturenames:
        monkeypatch.setenv("CRACKGAUGE_DATA", str(tmp_path_factory.getbasetemp() / "no-data"))


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `crackgauge ARGUMENTS` in this process, and gives its status and all that it printed."""
    from crackgauge.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["crackgauge", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return stopped.value.code, printed.out + printed.err

    return run


@pytest.fixture
def measure(command, tmp_path):
    """Runs `measure` into `out`, and gives its photos by name or, where it is refused, what it printed."""

    def run(*arguments, expected=0):
        status, printed = command("measure", *arguments, "--out", tmp_path / "out")
        assert status == expected, printed
        results = tmp_path / "out/results.json"
        return {photo["file"]: photo for photo in json.loads(results.read_bytes())["photos"]} if status < 2 else printed

    return run


@pytest.fixture
def unwritable(monkeypatch):
    """A context in which moving a file onto `path` raises `error`, as an open table or a full disk makes it."""

    @contextmanager
    def refusing(path, error):
        move = Path.replace

        def replace(source, target):
            if target == path:
                raise error
            return move(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            yield

    return refusing


@pytest.fixture(scope="session")
def wall():
    """A rendered photo at 0.1 mm a pixel of one crack, about 0.4 mm wide, that crosses it from left to right."""
    import numpy as np

    from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

    rng, shape = np.random.default_rng(3), (300, 420)
    crack = wandering_crack(rng, (-3, 14), 0.05, 60, 0.4, unevenness=0.1)
    return render(Scene(concrete(rng, shape), 0.1, (crack,)), Camera.facing(shape, 0.1))


@pytest.fixture
def open_page():
    """Opens a file in Chromium, and fails on any script error, broken picture or request that leaves the disk."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser, faults = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet), []

        def load(path):
            page = browser.new_page()
            page.on("pageerror", faults.append)
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
            page.goto(path.as_uri())
            page.evaluate("Promise.all([...document.images].map(image => (image.loading = 'eager', image.decode())))")
            return page

        yield load
        browser.close()
    assert faults == []
