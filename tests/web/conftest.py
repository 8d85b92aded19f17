"""Servers and browsers for the tests of the review page."""

import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
import uvicorn

from crackgauge.outputs.pictures import draw_pictures
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.web.app import create_app
from crackgauge.web.server import listen
from crackgauge.web.workspace import PageBackend
from tests.web import inspection

# The command, in a Python that cannot import what the train extra brings.
BASE_INSTALL = "import sys; sys.modules.update(torch=None, sklearn=None); from crackgauge.cli import main; main()"


class ServeProcess:
    def __init__(self, folder, port=0):
        command = [sys.executable, "-c", BASE_INSTALL, "serve", folder, "--port", str(port), "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url, self.port = re.search(r"http://127.0.0.1:(\d+)/", self.process.stdout.readline()).group(0, 1)

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            self.process.communicate(timeout=60)


@pytest.fixture
def serve_command():
    """Starts `crackgauge serve` on a folder, as a process of its own."""
    servers = []
    yield lambda *arguments: servers.append(ServeProcess(*arguments)) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture
def serve():
    """Serves a folder from a thread, which starts sooner than the command, and returns the address."""
    with ExitStack() as stack:

        def start(folder):
            results, listener = ResultsFolder(folder), stack.enter_context(listen("127.0.0.1", 0))
            stack.enter_context(results.claimed())
            app = create_app(PageBackend(ReviewSession(results, draw_pictures)))
            server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/"

        yield start


@pytest.fixture(scope="package")
def _measured_inspection(tmp_path_factory):
    rows = {
        inspection.FULL_SIZE: None,
        inspection.DECK_A: inspection.MAIN,
        inspection.DECK_B: inspection.LONE,
        inspection.PIER: inspection.NEIGHBOUR + 160,
    }
    return inspection.measure_inspection(tmp_path_factory.mktemp("inspection"), rows).parent


@pytest.fixture
def measured(_measured_inspection, tmp_path):
    """A results folder with one full-size photo and three small ones, in three elements."""
    return shutil.copytree(_measured_inspection, tmp_path / "inspection") / "results"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def visit(browser, serve):
    """Opens an address and returns its `User`. Any script error, or request to another host, fails the test."""
    from tests.web.user import LAPTOP, User

    contexts, faults = [], []

    def load(url, device=LAPTOP):
        contexts.append(browser.new_context(reduced_motion="reduce", **device))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        page.goto(url)
        return User(page, device.get("has_touch", False))

    yield load
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def user(request, visit, serve, measured):
    """A user who has just opened the full-size photo, on a laptop unless the test names "tablet"."""
    from tests.web.user import LAPTOP, TABLET

    user = visit(serve(measured), TABLET if getattr(request, "param", None) == "tablet" else LAPTOP)
    user.wait()
    return user
