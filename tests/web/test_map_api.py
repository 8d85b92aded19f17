"""The map on the review page, without a browser."""

import csv
import io
import shutil
import time
import zipfile
from dataclasses import replace

import pytest

from crackgauge.maps.results import read_map
from crackgauge.scale import Scale
from tests.web import inspection
from tests.web.test_api import serving

NAME = "deck/a.jpg"


@pytest.fixture(scope="module")
def _measured(tmp_path_factory):
    return inspection.measure_inspection(tmp_path_factory.mktemp("map"), {NAME: inspection.MAIN}).parent


@pytest.fixture
def folder(_measured, tmp_path):
    return shutil.copytree(_measured, tmp_path / "inspection") / "results"


def mapped(client):
    status, deadline = client.post("/api/map").json(), time.monotonic() + 120
    while "progress" in status and time.monotonic() < deadline:
        time.sleep(0.02)
        status = client.get("/api/map").json()
    return status


def only_face(client):
    (face,) = mapped(client)["faces"]
    return client.get("/api/face", params={"name": face["name"], "width": 800, "height": 600}).json()


def download(client, **query):
    assert client.post("/api/export", params=query).status_code == 200
    return client.get("/api/download", params=query).content


def offered(client):
    return {each["kind"] for each in client.get("/api/folder").json()["exports"]}


def test_the_map_is_made_when_asked_for_and_follows_each_correction_into_its_exports(folder):
    with serving(folder) as client:
        assert "not mapped" in client.get("/api/map").json()["error"] and "maps" not in offered(client)
        face = only_face(client)
        assert (face["crack_count"], face["grade"]) == (2, "CS2") and {"maps", "quantities"} <= offered(client)
        assert face["length_mm"] == pytest.approx(120, rel=0.08)
        assert face["mm_per_unit"] * 800 == pytest.approx(60, rel=0.01)

        client.post("/api/reject", params={"name": NAME, "crack": 2})
        rows = csv.DictReader(io.StringIO(download(client, kind="quantities").decode("utf-8-sig")))
        assert sum(float(row["by_stretch_m"]) for row in rows) == pytest.approx(0.06, rel=0.08)
        client.post("/api/assess", params={"name": NAME, "crack": 1}, json={"grade": "CS4", "reason": "shear"})
        (crack,) = only_face(client)["cracks"]
        assert (crack["grade"], crack["measured_grade"], crack["tone"]) == ("CS4", "CS2", "poor")

        drawings = zipfile.ZipFile(io.BytesIO(download(client, kind="face", face=face["name"]))).namelist()
        assert {name.rpartition(".")[2] for name in drawings} >= {"dxf", "svg"}
        assert client.post("/api/export", params={"kind": "face", "face": "no such"}).status_code == 400
    assert read_map(folder).faces[0].grade == "CS4"


def test_a_map_that_cannot_be_made_says_why_and_can_be_tried_again(folder):
    (folder / "map.json").write_text("my own")
    with serving(folder) as client:
        assert "already holds map.json" in mapped(client)["error"]
        (folder / "map.json").unlink()
        assert only_face(client)["crack_count"] == 2


def test_saving_an_open_photo_keeps_the_scale_that_mapping_has_stored_for_it(folder):
    with serving(folder) as client:
        client.post("/api/reject", params={"name": NAME, "crack": 2})
        workspace = client.app.state.workspace
        workspace.save_all()
        result, origin = workspace.results.load(NAME)
        workspace.results.update(result, replace(origin, scale=Scale.uniform(0.2, result.size_px).record()))
        saved = workspace.open(NAME).save()
    assert (saved.mm_per_px, [crack.length_mm for crack in saved.cracks]) == (0.2, [pytest.approx(120, rel=0.08)])
