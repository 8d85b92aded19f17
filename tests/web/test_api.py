"""The server of `crackgauge serve`, without a browser."""

import csv
import io
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import decode_channels, decode_rgb, encode, write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.synthetic import Camera, Scene, concrete, render
from crackgauge.web import tiles
from crackgauge.web.app import create_app
from crackgauge.web.background import DebouncedTask
from crackgauge.web.messages import without_options
from crackgauge.web.workspace import PageBackend

HERE = "http://127.0.0.1:8737"
WALL = {"name": "wall.png"}
SCALE = {"kind": "scale", "points": [[10, 20], [410, 20]], "distance_mm": 40}


@contextmanager
def serving(folder, photo_folders=()):
    results = ResultsFolder(folder)
    with results.claimed():
        app = create_app(PageBackend(ReviewSession(results, draw_pictures, photo_folders)))
        with TestClient(app, base_url=HERE) as client:
            yield client


def post(client, path, body=None, **query):
    answer = client.post(f"/api/{path}", params=WALL | query, json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def drop(client, name, content):
    return client.post("/api/photos", params={"name": name}, content=content)


def download(client, kind):
    post(client, "export", kind=kind)
    return client.get("/api/download", params={"kind": kind}).content


def longest(photo):
    return max(photo["cracks"], key=lambda crack: crack["length"])


def names(client):
    return [line["file"] for line in client.get("/api/folder").json()["photos"]]


@pytest.fixture(scope="module")
def started(wall, tmp_path_factory):
    """A folder that began empty, and had one photo dropped into it."""
    folder = tmp_path_factory.mktemp("serve") / "results"
    with serving(folder) as client:
        assert names(client) == []
        assert drop(client, "wall.png", encode(wall.rgb, ".png")).status_code == 200
    return folder


@pytest.fixture
def folder(started, tmp_path):
    return shutil.copytree(started, tmp_path / "results")


@pytest.fixture
def client(folder):
    with serving(folder) as client:
        yield client


@pytest.fixture
def middle(wall):
    """A point on the rendered crack."""
    rows = np.flatnonzero(wall.mask[:, 210])
    return [210, float(rows.mean())]


def test_a_click_gives_the_width_of_the_command_and_the_profile(client, wall, middle):
    import crackgauge

    probe = post(client, "probe", middle, crack=1)
    assert probe["unit"] == "px"
    assert probe["width"] == pytest.approx(crackgauge.measure(wall.rgb, at=[middle]).probes[0].width_px, rel=1e-4)
    assert abs(probe["offsets_px"][np.argmin(probe["grey"])]) < 3

    post(client, "correct", SCALE)
    scaled = post(client, "probe", middle, crack=1)
    assert (scaled["unit"], scaled["width"]) == ("mm", pytest.approx(0.4, abs=0.12))
    assert scaled["interval"][0] < scaled["width"] < scaled["interval"][1]
    assert post(client, "probe", [-500, -500], crack=1) is post(client, "probe", middle, crack=99) is None


def test_corrections_reach_the_outputs_and_can_be_undone_after_a_restart(folder):
    with serving(folder) as client:
        crack = longest(post(client, "correct", SCALE))
        post(client, "reject", crack=crack["id"])
        assert len(client.get("/api/photo", params=WALL).json()["corrections"]) == 2
    (stored,) = json.loads((folder / "results.json").read_bytes())["photos"]
    assert stored["scale"]["source"] == "manual"
    assert crack["id"] not in [left["id"] for left in stored["cracks"]]

    with serving(folder) as client:
        assert post(client, "open")["can_undo"]
        photo = post(client, "undo")
        assert longest(photo)["length"] == crack["length"]
        assert post(client, "remove", correction=photo["corrections"][0]["id"])["summary"]["unit"] == "px"


def test_the_next_start_catches_up_after_a_kill(client, folder, tmp_path):
    post(client, "correct", SCALE)
    killed = shutil.copytree(folder, tmp_path / "killed", ignore=shutil.ignore_patterns("*.partial", "*.lock"))
    with serving(killed) as again:
        assert again.get("/api/folder").json()["photos"][0]["unit"] == "mm"
        assert json.loads((killed / "results.json").read_bytes())["photos"][0]["mm_per_px"] == pytest.approx(0.1)


def test_a_table_that_was_open_during_the_review_is_written_at_the_next_start(folder, unwritable):
    with unwritable(folder / "cracks.csv", PermissionError(13, "in use")), serving(folder) as client:
        post(client, "correct", SCALE)
    assert b",0.100000,manual," not in (folder / "cracks.csv").read_bytes()
    with serving(folder):
        assert b",0.100000,manual," in (folder / "cracks.csv").read_bytes()


def test_the_user_is_told_where_a_picture_that_they_drew_on_is_kept(folder, capsys):
    write_image(folder / "pictures/wall.png.overlay.jpg", np.zeros((9, 9), np.uint8))
    with serving(folder) as client:
        post(client, "correct", SCALE)
    (kept,) = folder.rglob("*edited*")
    assert " ".join(capsys.readouterr().err.split()).count(kept.name) == 1


@pytest.mark.parametrize("shape", [(300, 420), (300, 420, 3), (150, 210)])
def test_a_mask_that_was_painted_on_is_not_exported_as_what_was_found(client, folder, shape):
    write_image(folder / "masks/wall.png.png", np.full(shape, 255, np.uint8))
    (note,) = post(client, "export", kind="coco")["notes"]
    assert "leaves out wall.png" in note
    assert client.get("/api/download", params={"kind": "coco"}).json()["annotations"] == []


def test_a_page_from_before_a_restart_changes_nothing(folder):
    with serving(folder) as client:
        run = client.get("/api/folder").json()["run"]
        post(client, "open", run=run)
    with serving(folder) as client:
        assert client.post("/api/correct", params=WALL | {"run": run}, json=SCALE).status_code == 409
        assert post(client, "open")["corrections"] == []
        assert client.get("/api/preview", params=WALL | {"content": "another"}).status_code == 400


def test_dropped_files_never_overwrite_nor_leave_the_folder(client, folder, wall, tmp_path):
    original = (folder / "added-photos/wall.png").read_bytes()
    assert drop(client, "copy.png", original).json()["file"] == "wall.png"
    for shift, name in enumerate(["WALL.png", "../../wall.png", "C:\\<b>é&.png"], 1):
        assert drop(client, name, encode(wall.rgb[shift:100, :100], ".png")).status_code == 200
    assert len({name.casefold() for name in names(client)}) == 4
    assert (folder / "added-photos/wall.png").read_bytes() == original
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


def test_photos_that_arrive_together_are_each_measured_once_even_under_one_name(client, folder, wall):
    files = [encode(wall.rgb[top:], ".png") for top in (1, 1, 2, 3, 3, 4)]
    with ThreadPoolExecutor(4) as pool:
        photos = list(pool.map(lambda content: drop(client, "same.png", content).json(), files))
    assert not any(photo["error"] for photo in photos)
    assert [(folder / "added-photos" / photo["file"]).read_bytes() for photo in photos] == files
    assert len(names(client)) == 5 and not list(folder.rglob("*edited*"))


def test_a_file_that_another_program_holds_is_waited_for_and_then_named(client, wall, monkeypatch):
    move, refusals = Path.replace, iter(range(2))

    def as_on_windows(source, target):
        if next(refusals, None) is not None:
            raise PermissionError(13, "in use")
        return move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert drop(client, "new.png", encode(wall.rgb[:99], ".png")).status_code == 200
        refusals = iter(range(99))
        assert "is open in another program" in client.post("/api/correct", params=WALL, json=SCALE).json()["detail"]


def test_a_bad_file_gets_a_sentence(client, folder, wall):
    refused = drop(client, "notes.jpg", b"no photo")
    assert refused.status_code == 400
    assert "notes.jpg is not a photo" in refused.json()["detail"]
    assert not list((folder / ".serving").iterdir())

    cut_off = drop(client, "cut.jpg", encode(wall.rgb, ".jpg")[:3000]).json()
    assert "cut off" in cut_off["error"]
    assert client.get("/api/preview", params={"name": "cut.jpg"}).status_code == 400
    post(client, "discard", name="cut.jpg")
    assert names(client) == ["wall.png"]


@pytest.mark.parametrize(
    ("path", "query", "body", "words"),
    [
        ("correct", {}, SCALE | {"points": [[1, 1], [2, 2]]}, "pixels apart"),
        ("correct", {}, SCALE | {"distance_mm": -1}, "The length in mm must be above 0."),
        ("correct", {}, {"kind": "erase"}, "Reload the page"),
        ("correct", {}, {"kind": "typed_scale", "mm_per_px": 100}, "not plausible"),
        ("correct", {}, {"kind": "typed_scale", "mm_per_px": 20}, "unusually coarse"),
        ("correct", {}, {"kind": "exclusion", "polygon": [[1, 1]]}, "The outline needs at least 3 points."),
        ("reject", {"crack": 1}, [5, 295], "have changed since they were shown"),
        ("reject", {"crack": 999}, None, "no crack 999"),
        ("reject", {"crack": 1, "branch": 999}, None, "branch"),
        ("open", {"name": "../results"}, None, "no photo named"),
        ("scheme", {}, {"limits": "0.3"}, "no unit"),
        ("scheme", {}, {"limits": " "}, "Type your limits"),
        ("scheme", {}, {"limits": "1,2 mm"}, "may be one limit or two"),
        ("scheme", {}, {"scheme": "din"}, "There is no scheme"),
        ("export", {"kind": "../.crackgauge"}, None, "no export"),
        ("export", {"kind": "labels"}, None, "marked as reviewed"),
    ],
)
def test_an_impossible_request_names_the_cause_and_stores_nothing(client, folder, path, query, body, words):
    answer = client.post(f"/api/{path}", params=WALL | query, json=body)
    assert answer.status_code in (400, 422)
    assert words in answer.json()["detail"]
    assert str(folder) not in answer.text and "--" not in answer.text and "_mm" not in answer.text
    assert post(client, "open")["corrections"] == []


@pytest.mark.parametrize(("text", "unit", "mm"), [("0,3", "mm", 0.3), ("4", "in", 101.6), ("10 cm", "mm", 100)])
def test_lengths_are_read_as_people_type_them(client, text, unit, mm):
    assert client.get("/api/length", params={"text": text, "unit": unit}).json() == {"mm": pytest.approx(mm)}
    assert client.get("/api/length", params={"text": "1,000", "unit": unit}).status_code == 400


def test_a_photo_shows_the_scheme_that_graded_it(command, wall, tmp_path):
    for name, limit in (("a.png", "0.2mm"), ("b.png", "0.9mm")):
        write_image(tmp_path / name, wall.rgb)
        command("measure", tmp_path / name, "--out", tmp_path / "out", "--mm-per-px", 0.1, "--limits", limit)
    with serving(tmp_path / "out") as client:
        assert post(client, "open", name="a.png")["scheme"]["limits_mm"] == [0.2]


def test_the_scheme_regrades_and_is_remembered(folder):
    with serving(folder) as client:
        post(client, "correct", SCALE)
        post(client, "scheme", {"limits": "0.1 mm"})
        assert client.get("/api/folder").json()["photos"][0]["verdict"] == "above 0.1 mm"
    with serving(folder) as client:
        assert post(client, "open")["scheme"]["limits_mm"] == [0.1]


def test_downloads_hold_the_correction_made_a_moment_ago(client, wall):
    crack = longest(post(client, "correct", SCALE))
    rows = csv.DictReader(io.StringIO(download(client, "cracks").decode("utf-8-sig")))
    assert max(float(row["length_mm"]) for row in rows) == pytest.approx(crack["length"], abs=0.1)
    assert b"wall.png" in download(client, "report")
    assert [name[-4:] for name in zipfile.ZipFile(io.BytesIO(download(client, "dxf"))).namelist()] == [".dxf"]

    post(client, "reviewed", reviewed=True)
    labels = zipfile.ZipFile(io.BytesIO(download(client, "labels")))
    image, mask = (labels.read(name) for name in sorted(labels.namelist()) if name.endswith(".png"))
    assert np.array_equal(decode_rgb(image, "image.png"), wall.rgb)
    assert decode_channels(mask, "mask.png")[wall.mask > 0].mean() > 127


def test_an_export_says_so_if_another_tab_is_still_adding_photos(client, wall, monkeypatch):
    workspace, notes = client.app.state.workspace, []
    add = workspace.add

    def export_meanwhile(*arguments):
        notes.extend(post(client, "export", kind="cracks")["notes"])
        return add(*arguments)

    monkeypatch.setattr(workspace, "add", export_meanwhile)
    drop(client, "late.png", encode(wall.rgb[:99], ".png"))
    assert "still being added" in notes[0] and post(client, "export", kind="cracks")["notes"] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("--limits: 'a' is no number.", "'a' is no number."),
        ("It is 2 mm (--mm-per-px). Check it. Or use --points.", "It is 2 mm. Check it."),
        ("pier--north.jpg is cut off. Copy pier--north.jpg again.",) * 2,
    ],
)
def test_messages_lose_their_options_and_keep_users_names(message, shown):
    assert without_options(message) == shown


def test_a_moved_photo_still_shows_and_is_found_again(folder, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (folder / "added-photos/wall.png").rename(tmp_path / "elsewhere/renamed.png")
    with serving(folder) as client:
        assert client.get("/api/photo", params=WALL).json()["cracks"]
        assert decode_rgb(client.get("/api/thumbnail", params=WALL).content, "a.jpg").shape == (150, 210, 3)
        assert "Drop the file on this page" in client.post("/api/open", params=WALL).json()["detail"]
    with serving(folder, photo_folders=[tmp_path / "elsewhere"]) as client:
        assert post(client, "open")["cracks"]


@given(st.integers(1, 1300), st.integers(1, 1300), st.integers(0, 2))
def test_a_level_s_tiles_make_up_the_photo(height, width, level):
    rgb = np.dstack([np.add.outer(np.arange(height), np.arange(width)) // 11] * 3).astype(np.uint8)
    span, step = tiles.TILE_PX << level, 1 << level
    rows = [
        np.hstack([decode_rgb(tiles.tile(rgb, level, column, row), "a.jpg") for column in range(-(-width // span))])
        for row in range(-(-height // span))
    ]
    assert np.abs(np.vstack(rows).astype(int) - rgb[::step, ::step]).max() <= 3


def test_a_blurred_photo_is_not_listed_as_sound(command, tmp_path):
    rgb = render(Scene(concrete(np.random.default_rng(3), (300, 420)), 0.1, ()), Camera.facing((300, 420), 0.1)).rgb
    write_image(tmp_path / "wall.png", cv2.GaussianBlur(rgb, (0, 0), 3))
    command("measure", tmp_path / "wall.png", "--out", tmp_path / "out", "--mm-per-px", 0.1)
    with serving(tmp_path / "out") as client:
        (line,) = client.get("/api/folder").json()["photos"]
    assert (line["retake"], line["tone"]) == ("too blurred", "")


def test_an_open_photo_and_its_record_look_the_same_to_the_page(client, middle):
    post(client, "correct", SCALE)
    opened = post(client, "correct", {"kind": "reading", "x": middle[0], "y": middle[1], "width_mm": 0.4})
    download(client, "cracks")  # which stores it
    workspace = client.app.state.workspace
    stored = json.loads(json.dumps(workspace.view(workspace.results.photo("wall.png"))))
    for branch in (branch for view in (opened, stored) for crack in view["cracks"] for branch in crack["along"]):
        branch["band"] = len(branch["band"])  # a width at a band's very edge may be rounded across it
    assert stored == opened | {"can_undo": False}


def test_a_scale_is_copied_as_manual_and_less_sure_and_is_taken_back(client, wall):
    drop(client, "turned.png", encode(np.rot90(wall.rgb).copy(), ".png"))
    copying = {"name": "turned.png", "source": "wall.png"}
    assert "no scale to give" in client.post("/api/copy-scale", params=copying).json()["detail"]
    post(client, "correct", SCALE)
    line = post(client, "copy-scale", **copying)["summary"]
    assert (line["mm_per_px"], line["scale_from"]) == (pytest.approx(0.1), "wall.png")

    copy, source = (photo["scale"] for photo in json.loads(download(client, "json"))["photos"])
    assert copy["source"] == "manual" and copy["base_error"] > source["base_error"]
    assert b"Scale copied" in download(client, "report")

    post(client, "correct", SCALE | {"distance_mm": 80})
    assert [photo["mm_per_px"] for photo in json.loads(download(client, "json"))["photos"]] == [0.2, 0.2]
    assert post(client, "take-back-scale", **copying)["mm_per_px"] is None


@pytest.mark.parametrize(("rows", "lens_mm", "words"), [(299, None, "another size"), (300, 70, "taken differently")])
def test_a_scale_is_not_copied_to_a_photo_of_another_size_or_zoom(client, wall, rows, lens_mm, words):
    def shot(rgb, lens_mm):
        exif, file = Image.Exif(), io.BytesIO()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: lens_mm} if lens_mm else {}
        Image.fromarray(rgb).save(file, "JPEG", exif=exif)
        return file.getvalue()

    drop(client, "a.jpg", shot(wall.rgb, 35))
    drop(client, "b.jpg", shot(wall.rgb[:rows], lens_mm))
    post(client, "correct", SCALE, name="a.jpg")
    assert words in client.post("/api/copy-scale", params={"name": "b.jpg", "source": "a.jpg"}).json()["detail"]
    assert post(client, "open", name="b.jpg")["corrections"] == []


def test_background_work_runs_once_and_stays_due_if_it_fails(capsys):
    runs = []

    def work():
        runs.append(len(runs))
        if len(runs) == 1:
            raise OSError("The disk is full")
        return ["done"]

    task = DebouncedTask(work)
    assert task.run() == []
    task.is_due = True
    task.schedule(0)
    task._timer.join()
    assert "The disk is full" in capsys.readouterr().err
    assert (task.run(), task.run(), runs) == (["done"], [], [0, 1])
