import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from crackgauge.labels import fetching
from crackgauge.labels.fetching import UPSTREAMS, Upstream
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.photos.pixels import encode
from crackgauge.storage import write_json

MASK = np.eye(40, dtype=np.uint8) * 255
FILES = {"train_img/1.jpg": encode(np.dstack([200 - MASK // 2] * 3), ".jpg"), "train_lab/1.png": encode(MASK, ".png")}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """`deepcrack` and others are a set of two files, and come from a local server that gives what the test sets."""

    class Handler(BaseHTTPRequestHandler):
        status, content, lost_bytes, requests = 200, zipped({f"repo-1/{name}": FILES[name] for name in FILES}), 0, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(self.status)
            self.send_header("Content-Length", str(len(self.content) + self.lost_bytes))
            self.end_headers()
            self.wfile.write(self.content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        known = {name.split("/")[0]: fetching.checksum(name.split("/")[1], FILES[name]) for name in FILES}
        write_json(tmp_path / "checksums.json", dict.fromkeys(("deepcrack", "sdnet-decks", "ccic"), known))
        monkeypatch.setattr(fetching, "CHECKSUMS", tmp_path / "checksums.json")
        monkeypatch.setenv("CRACKGAUGE_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("deepcrack", "sdnet-decks"):
            monkeypatch.setitem(UPSTREAMS, name, Upstream(name, f"http://127.0.0.1:{server.server_port}/set.zip"))
        yield Handler
        server.shutdown()


def stored(tmp_path):
    return sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file())


def test_a_set_is_fetched_once_with_its_licence_and_checksum_shown(command, upstream):
    for _ in range(2):
        status, printed = command("data", "fetch", "deepcrack")
        assert status == 0 and "non-commercial" in printed and "2 files that all match" in printed
    assert upstream.requests == 1 and np.array_equal(PUBLIC_SETS["deepcrack"].read()[0].read()[1], np.eye(40))
    assert "deepcrack       here" in command("data", "fetch")[1]


def test_a_set_that_is_read_in_place_stays_a_zip(command, upstream, tmp_path):
    assert [command("data", "fetch", "sdnet-decks")[0] for _ in range(2)] == [0, 0]
    assert zipfile.ZipFile(tmp_path / "data/sdnet-decks.zip").namelist() == list(FILES)


def test_only_known_files_are_unpacked_and_only_into_the_set(command, upstream, tmp_path):
    recompressed = io.BytesIO()
    Image.fromarray(MASK).convert("1").save(recompressed, "PNG")
    members = {"../../1.jpg": FILES["train_img/1.jpg"], "C:\\x\\1.png": recompressed.getvalue()}
    upstream.content = zipped(members | {"../run.sh": b"", "2.png": b"no picture"})
    assert command("data", "fetch", "deepcrack")[0] == 0
    assert stored(tmp_path) == ["checksums.json", *(f"data/deepcrack/{name}" for name in FILES)]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"content": zipped(FILES | {"train_lab/1.png": encode(MASK[::-1], ".png")})}, "1 of the set's 2 files"),
        ({"content": b"<html>Sign in</html>"}, "not a whole ZIP"),
        ({"lost_bytes": 100}, "broke off"),
        ({"lost_bytes": fetching.MAX_DOWNLOAD_BYTES}, "over 20 GB"),
        ({"status": 404}, "404"),
    ],
)
@pytest.mark.parametrize("name", ["deepcrack", "sdnet-decks"])
def test_a_bad_download_leaves_nothing(command, upstream, tmp_path, name, fault, message):
    for key, value in fault.items():
        setattr(upstream, key, value)
    status, printed = command("data", "fetch", name)
    assert status == 2 and message in printed and not list((tmp_path / "data").iterdir())


def test_a_folder_that_is_there_is_never_overwritten(command, upstream, tmp_path):
    (tmp_path / "data/deepcrack").mkdir(parents=True)
    (tmp_path / "data/deepcrack/1.jpg").write_bytes(b"mine")
    status, printed = command("data", "fetch", "deepcrack")
    assert status == 2 and "Move it away" in printed and upstream.requests == 0
    assert (tmp_path / "data/deepcrack/1.jpg").read_bytes() == b"mine"


def test_where_a_person_must_download_it_says_what_and_then_takes_it(command, upstream, tmp_path):
    status, printed = command("data", "fetch", "ccic")
    assert status == 2 and "doi.org/10.17632" in printed and str(tmp_path / "data/ccic") in printed
    zipfile.ZipFile(io.BytesIO(upstream.content)).extractall(tmp_path / "downloads")
    assert command("data", "fetch", "ccic", "--from", tmp_path / "downloads")[0] == 0
    assert (tmp_path / "data/ccic/train_lab/1.png").exists()
    assert str(tmp_path / "data/crackseg9k/masks") in command("data", "fetch", "crackseg9k")[1]


@pytest.mark.parametrize("name", ["cfd", "sdnet-decks", "uav75", "spalls", "width-profiles"])
def test_the_stored_checksums_are_those_of_the_real_sets(real_data, tmp_path, name):
    source, target = UPSTREAMS[name].path, tmp_path / UPSTREAMS[name].path.name
    fetching.fetch(str(source), target, fetching.known_files(name))
    assert dict(fetching.files_in(target)) == {n: content for n, content in fetching.files_in(source) if n != "LICENSE"}
