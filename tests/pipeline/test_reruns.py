"""What a results folder remembers, what it says, and what it keeps to itself."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from crackgauge.corrections import TypedScale
from crackgauge.detection.bundle import SHIPPED
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.places import find_place, note_place
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.scale import Scale

pytestmark = pytest.mark.usefixtures("dark_pixels_are_cracks")
NAME = "deck/a.png"


@pytest.fixture
def photos(tmp_path, wall):
    write_image(tmp_path / "Secret Client/site 9" / NAME, wall.rgb)
    return tmp_path / "Secret Client/site 9"


def written_ns(tmp_path):
    return [path.stat().st_mtime_ns for path in sorted((tmp_path / "out/records").rglob("*.json"))]


@pytest.mark.parametrize(
    "options",
    [
        ("--mm-per-px", 0.1, "--scheme", "aashto-prestressed"),
        ("--mm-per-px", 0.1, "--scale-error", "5%", "--limits", "0.2mm", "--at", "200,150"),
        ("--points", "0,0,400,0", "--known-distance", "40mm", "--element-scheme", "deck=vicroads"),
        ("--corners", "10,10,400,10,400,280,10,280", "--rectangle", "39x27mm", "--sensitivity", 0.7),
        ("--no-marker", "--model", "model"),
        ("--scale-table", "scales.csv"),
    ],
    ids=str,
)
def test_a_rerun_with_no_options_changes_nothing(measure, photos, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scales.csv").write_text("file,mm_per_px,element\na.png,0.1,north pier\n")
    spec = shutil.copytree(SHIPPED, tmp_path / "model") / "bundle.json"
    spec.write_text(json.dumps(json.loads(spec.read_bytes()) | {"network": "mine"}))
    first, written = measure(photos, *options), written_ns(tmp_path)
    assert measure(photos, "--export", "dxf") == first and written_ns(tmp_path) == written
    shutil.rmtree(tmp_path / "out/masks")  # so that it is really measured again
    assert measure(photos) == first
    forgotten = measure(photos, "--forget")
    shutil.rmtree(tmp_path / "out")
    assert forgotten == measure(photos) != first


def test_one_option_changes_only_itself_and_the_command_says_what_it_used(command, measure, photos, tmp_path):
    measure(photos, "--mm-per-px", 0.1, "--scheme", "aashto-prestressed", "--sensitivity", 0.6)
    photo = measure(photos, "--mm-per-px", 0.2)[NAME]
    assert (photo["mm_per_px"], photo["verdict"], photo["sensitivity"]) == (0.2, "CS3", 0.6)
    printed = " ".join(command("measure", photos, "--out", tmp_path / "out", "--scheme", "vicroads")[1].split())
    assert all(words in printed for words in ("Scheme: VicRoads", "Scale: typed 0.2", "sensitivity 0.6", "Assumed: "))


def test_each_folder_of_photos_keeps_its_own_scheme_and_no_scale_passes_to_another_photo(
    measure, photos, tmp_path, wall
):
    write_image(tmp_path / "pier/b.png", wall.rgb[::-1])
    measure(photos, "--mm-per-px", 0.1, "--scheme", "aashto-prestressed")
    assert measure(tmp_path / "pier", "--scheme", "vicroads")["b.png"]["mm_per_px"] is None
    assert measure(photos)[NAME]["verdict"] == "CS3"
    write_image(photos / NAME, wall.rgb[:, ::-1])
    assert measure(photos)[NAME]["mm_per_px"] is None


def test_a_photo_keeps_its_scale_when_only_its_tags_change(measure, photos, wall):
    measure(photos, "--mm-per-px", 0.1)
    Image.fromarray(wall.rgb).save(photos / NAME, dpi=(99, 99))
    assert measure(photos)[NAME]["mm_per_px"] == 0.1


def test_no_file_names_a_folder_above_the_photos_and_they_are_found_after_a_move(measure, photos, tmp_path):
    measure(photos, "--model", shutil.copytree(SHIPPED, photos.parent / "model"), "--export", "all")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"Secret" not in stored and b"site 9" not in stored
    (tmp_path / "moved").mkdir()
    for folder in ("out", "Secret Client"):
        (tmp_path / folder).rename(tmp_path / "moved" / folder)
    found = ResultsFolder(tmp_path / "moved/out").photo_path(NAME)
    assert found == (tmp_path / "moved/Secret Client/site 9" / NAME).resolve()


def test_every_page_of_a_tiff_has_its_own_result_and_corrections(measure, tmp_path, wall):
    pages = [Image.fromarray(rgb) for rgb in (np.full_like(wall.rgb, 128), wall.rgb)]
    pages[0].save(tmp_path / "scan.tif", save_all=True, append_images=pages[1:])
    measure(tmp_path / "scan.tif", "--mm-per-px", 0.1)
    ReviewSession(ResultsFolder(tmp_path / "out"), draw_pictures).open("scan.tif (page 2)").correct(
        TypedScale(mm_per_px=0.2)
    )
    found = {name: (len(photo["cracks"]), photo["mm_per_px"]) for name, photo in measure(tmp_path / "scan.tif").items()}
    assert found == {"scan.tif": (0, 0.1), "scan.tif (page 2)": (1, 0.2)}


def test_a_file_that_is_passed_over_is_named_until_it_is_gone(command, photos, tmp_path):
    def mentions():
        printed = command("measure", photos, "--out", tmp_path / "out")[1]
        texts = printed, *((tmp_path / "out" / name).read_text("utf-8") for name in ("report.html", "results.json"))
        return ["deck/raw.dng" in text for text in texts]

    (photos / "deck/raw.dng").write_bytes(b"II*\0")
    assert mentions() == [True] * 3
    (photos / "deck/raw.dng").rename(tmp_path / "raw.dng")
    assert mentions() == [False] * 3
    (photos / NAME).rename(photos / "only.dng")
    assert "only.dng" in command("measure", photos, "--out", tmp_path / "out")[1]


@pytest.mark.parametrize("scale", [(), ("--mm-per-px", 0.002), ("--mm-per-px", 0.1)], ids=str)
def test_a_black_photo_is_not_assessable(measure, tmp_path, scale):
    write_image(tmp_path / "black.png", np.zeros((200, 300), np.uint8))
    photo = measure(tmp_path / "black.png", *scale)["black.png"]
    assert (photo["verdict_status"], photo["photo_problem"]) == ("not_assessable", "dark") and photo["retake_reason"]


@pytest.mark.parametrize(
    ("problem", "degrade"),
    [
        ("shaken", lambda rgb: cv2.blur(rgb, (1, 21))),
        ("blurred", lambda rgb: cv2.GaussianBlur(rgb, None, 4)),
        ("overexposed", lambda rgb: cv2.convertScaleAbs(rgb, alpha=2.2)),
    ],
)
def test_a_poor_photo_of_a_crack_gets_no_firm_mild_verdict(measure, tmp_path, wall, problem, degrade):
    write_image(tmp_path / "photos/poor.png", degrade(wall.rgb))
    write_image(tmp_path / "photos/good.png", wall.rgb)
    good, poor = measure(tmp_path / "photos", "--mm-per-px", 0.1).values()
    assert (good["verdict"], good["retake_reason"], poor["photo_problem"]) == ("CS2", None, problem)
    assert poor["verdict_status"] == "not_assessable" or poor["verdict_borderline"] or poor["verdict_rank"] >= 1
    assert poor["retake_reason"] and poor["retake_reason"][-20:] in (tmp_path / "out/report.html").read_text("utf-8")


def test_an_unusual_scale_gives_no_firm_grade(command, measure, photos, tmp_path):
    photo = measure(photos, "--mm-per-px", 20)[NAME]
    (warning,) = photo["scale"]["warnings"]
    assert photo["verdict_borderline"] and photo["cracks"][0]["borderline"] and warning in photo["verdict_reason"]
    assert "scale in doubt" in command("measure", photos, "--out", tmp_path / "out")[1]


def test_a_place_that_cannot_be_reached_from_the_results_is_noted_in_the_users_cache(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    far_away = Path(tmp_path.anchor, "elsewhere", "out")
    place = note_place(photos / NAME, far_away)
    assert "Secret" not in place and find_place(place, far_away) == (photos / NAME).resolve()
    shutil.rmtree(tmp_path / "cache")
    assert find_place(place, far_away) is None


def test_a_renamed_photo_keeps_its_options(measure, photos):
    first = measure(photos, "--mm-per-px", 0.1, "--at", "200,150")[NAME]
    (photos / NAME).rename(photos / "deck/b.png")
    (renamed,) = measure(photos).values()
    assert (renamed["file"], renamed["cracks"], renamed["probes"]) == ("deck/b.png", first["cracks"], first["probes"])


def test_a_scale_that_was_refused_is_not_remembered(measure, photos, monkeypatch):
    measure(photos, "--points", "0,0,9000,0", "--known-distance", "40mm", expected=1)
    monkeypatch.setattr(
        "crackgauge.scale.marker.marker_scale", lambda *_: replace(Scale.uniform(0.1, (420, 300)), source="marker")
    )
    assert measure(photos)[NAME]["mm_per_px"] == 0.1
