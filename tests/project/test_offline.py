"""No command opens a network connection, but for the downloads and servers that the user asks for."""

import os
import subprocess
import sys

import numpy as np
import pytest

from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import random_photo

# As `sitecustomize`, so that it also watches the processes that a command starts.
WATCH = """
import os, sys
def watch(event, arguments):
    is_outward = event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple)
    if is_outward or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        with open(os.path.join(os.path.dirname(__file__), "calls.txt"), "a") as calls:
            print(event, arguments, file=calls)
        raise OSError("no network")
sys.addaudithook(watch)
"""


@pytest.fixture
def calls_of(tmp_path, wall):
    """Runs Python with these arguments in a folder of sample files, and gives the connections that it tried."""
    (tmp_path / "sitecustomize.py").write_text(WATCH)
    (tmp_path / "study.yaml").write_text("models: [enet]\nseeds: 1\n")
    for index in range(3):
        view = random_photo(index, (128, 128))
        write_image(tmp_path / f"set/images/{index}.png", view.rgb)
        write_image(tmp_path / f"set/masks/{index}.png", view.mask * np.uint8(255))
        write_image(tmp_path / f"frames/{index}.png", np.roll(wall.rgb, index, axis=1))
    # Some libraries keep quiet by themselves when they see a test runner or CI.
    as_a_user = {
        name: value
        for name, value in os.environ.items()
        if not any(word in name for word in ("TELEMETRY", "ALBUMENTATIONS", "PYTEST")) and name != "CI"
    } | {"PYTHONPATH": str(tmp_path)}

    def run(*arguments):
        finished = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=as_a_user, capture_output=True)
        assert finished.returncode in (0, 1) and b"Traceback" not in finished.stderr, finished.stderr
        return (tmp_path / "calls.txt").read_text() if (tmp_path / "calls.txt").exists() else ""

    return run


def test_the_watch_sees_a_connection(calls_of):
    attempt = "import socket, contextlib\nwith contextlib.suppress(OSError): socket.socket().connect(('127.0.0.1', 9))"
    assert "socket.connect" in calls_of("-c", attempt)


@pytest.mark.parametrize(
    "commands",
    [
        ["demo", "marker", "measure set/images --out results --mm-per-px 0.1 --export all"],
        ["compare frames/0.png frames/1.png --out changes", "measure frames --sequence --out test"],
        pytest.param(["data check set", "evaluate --data set"], marks=pytest.mark.slow),
        pytest.param(
            ["train --model unet --budget smoke", "study study.yaml --budget smoke", "table"], marks=pytest.mark.slow
        ),
        pytest.param(["reproduce --budget smoke", "report"], marks=pytest.mark.slow),
    ],
    ids=lambda commands: "+".join(command.split()[0] for command in commands),
)
def test_nothing_calls_home(calls_of, commands):
    for command in commands:
        assert calls_of("-c", "from crackgauge.cli import main; main()", *command.split()) == "", command
