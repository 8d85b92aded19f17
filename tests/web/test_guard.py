"""Who may talk to the server of `crackgauge serve`, and where it listens."""

import mimetypes
import re
import socket
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient

from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import encode, write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.web import guard, server
from crackgauge.web.app import STATIC, create_app
from crackgauge.web.workspace import PageBackend

WALL = {"name": "wall.png"}


@contextmanager
def serving(folder, secret=None):
    results = ResultsFolder(folder)
    with results.claimed():
        app = create_app(PageBackend(ReviewSession(results, draw_pictures)), secret)
        with TestClient(app, base_url="http://127.0.0.1:8737") as client:
            yield client


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def client(folder):
    with serving(folder) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8737"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_site_can_neither_read_nor_drive_it(client, wall, headers):
    photo = encode(wall.rgb, ".png")
    assert client.get("/api/folder", headers=headers).status_code == 403
    assert client.post("/api/photos", params=WALL, content=photo, headers=headers).status_code == 403
    assert client.get("/api/folder").json()["photos"] == []


def test_a_link_may_open_the_page_but_nothing_may_frame_it(client):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    page = client.get("/", headers=link | {"Host": "localhost:9000"})
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert client.get("/api/folder", headers=link).status_code == 403
    assert client.get("/", headers=link | {"Sec-Fetch-Dest": "iframe"}).status_code == 403


def test_beyond_loopback_only_the_printed_address_lets_in(folder):
    assert [server.ServerAddress.at(host, 80).secret for host in ("127.0.0.1", "::1")] == [None, None]
    assert server.ServerAddress.at("0.0.0.0", 80).secret
    address = server.ServerAddress.at("192.0.2.7", 8737)
    with serving(folder, address.secret) as client:
        for path in ("/", "/main.js", "/api/folder", "/?secret=", "/?secret=é"):
            assert client.get(path).status_code == 403
        assert client.get(address.url).url == "http://192.0.2.7:8737/"
        assert client.get("http://192.0.2.7:8737/api/folder").status_code == 200
        other_site = {"Origin": "http://192.0.2.7:3000"}
        assert client.post("http://192.0.2.7:8737/api/undo", params=WALL, headers=other_site).status_code == 403


def test_an_oversized_request_is_refused_by_its_headers(client):
    def status(path, size_bytes):
        return client.post(path, params=WALL, content=b"x", headers={"Content-Length": str(size_bytes)})

    assert "limit of 2 GB" in status("/api/photos", guard.UPLOAD_LIMIT_BYTES + 1).json()["detail"]
    assert status("/api/correct", guard.REQUEST_LIMIT_BYTES + 1).status_code == 413
    assert client.post("/api/photos", params=WALL, content=iter([b"of no stated length"])).status_code == 411


def test_the_page_s_files_have_our_types_and_need_no_network(client, monkeypatch):
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")  # as on many Windows computers
    expected = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
    for path in STATIC.iterdir():
        answer = client.get(f"/{path.name}")
        assert answer.headers["Content-Type"].startswith(expected[path.suffix])
        assert set(re.findall(r"https?://[^\"]+", answer.text)) <= {"http://www.w3.org/2000/svg"}
        assert "innerHTML" not in answer.text
    assert {client.get(path).status_code for path in ("/docs", "/..%2Fapp.py", "/..%5Capp.py")} == {404}


def test_the_command_refuses_photos_a_busy_folder_and_a_taken_port(command, client, folder, wall, tmp_path):
    write_image(tmp_path / "photos/a.png", wall.rgb)
    status, printed = command("serve", tmp_path / "photos", "--port", 0)
    assert (status, [path.name for path in (tmp_path / "photos").iterdir()]) == (2, ["a.png"])
    assert "crackgauge measure" in printed
    assert "is using" in command("serve", folder, "--port", 0)[1]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in command("serve", tmp_path / "new", "--port", taken.getsockname()[1])[1]


def test_a_taken_default_port_gives_way_to_a_free_one(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(server, "DEFAULT_PORT", taken.getsockname()[1])
        with server.listen("127.0.0.1", None) as listener:
            assert listener.getsockname()[1] != server.DEFAULT_PORT
