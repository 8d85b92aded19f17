"""Measuring through the command and through Python, with the shipped model."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import crackgauge
from crackgauge import scoring
from crackgauge.errors import PhotoError, ScaleError
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.batch import photos_in_flight
from crackgauge.synthetic import Camera, Optics, Scene, concrete, random_photo, render, wandering_crack


@pytest.fixture
def photos(tmp_path, wall):
    write_image(tmp_path / "photos/deck/IMG_1.png", wall.rgb)
    return tmp_path / "photos"


def sound_wall(shape=(200, 260)):
    return render(Scene(concrete(np.random.default_rng(3), shape), 0.1), Camera.facing(shape, 0.1)).rgb


def test_the_whole_path(measure, photos, tmp_path, wall):
    (truth,) = wall.cracks
    middle = len(truth.points_px) // 2
    x, y = truth.points_px[middle].round()
    photo = measure(photos, "--mm-per-px", 0.1, "--at", f"{x},{y + 6}", "--at", "5,290")["deck/IMG_1.png"]
    (crack,) = photo["cracks"]
    assert (photo["error"], photo["mm_per_px"], crack["id"], crack["grade"]) == (None, 0.1, 1, "CS2")
    assert crack["length_mm"] == pytest.approx(truth.length_mm, rel=0.04)
    assert crack["width_mean_mm"] == pytest.approx(truth.width_mm.mean(), abs=0.06)
    assert crack["width_mean_interval_mm"][0] < truth.width_mm.mean() < crack["width_mean_interval_mm"][1]
    assert crack["width_mean_mm"] < crack["width_max_mm"] < truth.width_mm.max() + 0.06
    near, far = photo["probes"]
    assert near["width_mm"] == pytest.approx(truth.width_mm[middle], abs=0.1) and 0 < near["uncertainty_mm"] < 0.2
    assert far["width_mm"] is far["width_px"] is None

    mask = Image.open(tmp_path / "out" / photo["mask"])
    assert (photo["mask"], mask.mode, set(np.unique(mask))) == ("masks/deck/IMG_1.png.png", "L", {0, 255})
    assert scoring.centreline_iou(scoring.centreline_counts(np.asarray(mask) > 0, wall.mask.view(np.uint8))) > 0.95
    (row,) = csv.DictReader((tmp_path / "out/cracks.csv").read_text("utf-8-sig").splitlines())
    assert float(row["width_max_mm"]) == pytest.approx(crack["width_max_mm"], abs=0.001)
    assert not any(str(tmp_path) in path.read_text() for path in (tmp_path / "out").glob("*.*"))
    assert crackgauge.measure(photos / "deck/IMG_1.png", 0.1).cracks[0].length_mm == pytest.approx(
        crack["length_mm"], rel=1e-5
    )


def test_without_a_scale_there_are_pixels_and_no_grade(measure, photos):
    (photo,) = measure(photos).values()
    (crack,) = photo["cracks"]
    assert all(value is None for key, value in (photo | crack).items() if key.endswith(("_mm", "grade", "mm_per_px")))
    assert crack["width_mean_px"] == pytest.approx(4, abs=0.7)


def test_the_widest_point_does_not_move_with_a_typed_scale(wall):
    parts = [wall.rgb[90:220, left : left + 100] for left in range(0, 320, 80)]
    in_px, *in_mm = (
        [crack.width_max_at for rgb in parts for crack in crackgauge.measure(rgb, mm_per_px).cracks]
        for mm_per_px in (None, 0.1, 0.37)
    )
    assert in_px and in_mm == [in_px, in_px]


def test_finding_nothing_in_a_coarse_photo_is_not_sound():
    assert crackgauge.measure(sound_wall(), 2.0).verdict == "not assessable"
    assert crackgauge.measure(sound_wall(), 0.05).verdict == "no cracks found"


@pytest.mark.parametrize("turn", [np.rot90, np.fliplr, lambda rgb: rgb[::-1, ::-1]])
def test_turning_a_photo_keeps_its_figures(wall, turn):
    (before,), (after,) = (crackgauge.measure(rgb, 0.1).cracks for rgb in (wall.rgb, turn(wall.rgb)))
    assert after.length_mm == pytest.approx(before.length_mm, rel=0.015)
    assert after.width_mean_mm == pytest.approx(before.width_mean_mm, rel=0.02)


@pytest.mark.parametrize("width_px", [1, 12, 40, 90])
def test_cracks_of_any_width_are_found_as_one(width_px):
    rng, shape = np.random.default_rng(width_px), (700, 900)
    crack = wandering_crack(rng, (-15, 30), 0.1, 150, width_px / 10, floor=0.03, wander=0.8)
    view = render(Scene(concrete(np.random.default_rng(3), shape), 0.1, (crack,)), Camera.facing(shape, 0.1, Optics()))
    (found,), (truth,) = crackgauge.measure(view.rgb, 0.1).cracks, view.cracks
    assert found.length_mm == pytest.approx(truth.length_mm, rel=0.08)
    assert found.width_mean_mm == pytest.approx(truth.width_mm.mean(), abs=0.04, rel=0.08)


@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (33, 5)])
def test_tiny_photos_have_no_cracks(measure, tmp_path, shape):
    write_image(tmp_path / "tiny.png", np.full(shape, 128, np.uint8))
    assert measure(tmp_path / "tiny.png", "--mm-per-px", 0.1)["tiny.png"]["cracks"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "does not exist"),
        (["--at", "4"], "X,Y"),
        (["--model", "."], "not a model bundle"),
        (["--mm-per-px", "0"], "above zero"),
        (["--scheme", "x"], "no scheme"),
    ],
)
def test_a_wrong_argument_is_named(measure, photos, arguments, message):
    assert message in measure(photos, *arguments, expected=2)


def test_python_refuses_what_is_no_photo_or_no_scale(wall):
    with pytest.raises(PhotoError, match="uint8"):
        crackgauge.measure(wall.rgb / 255)
    with pytest.raises(PhotoError, match="cannot be read"):
        crackgauge.measure("absent.jpg")
    with pytest.raises(ScaleError):
        crackgauge.measure(wall.rgb, -1)


def test_the_demo_finds_its_own_cracks(command, tmp_path):
    status, printed = command("demo", "--out", tmp_path)
    (photo,) = json.loads((tmp_path / "results.json").read_bytes())["photos"]
    true_mm = float(printed.partition(": ")[2].split()[0])
    assert status == 0 and str(tmp_path / "report.html") in printed
    assert sum(crack["length_mm"] for crack in photo["cracks"]) == pytest.approx(true_mm, rel=0.1)


@pytest.mark.parametrize(
    ("megapixels", "cores", "expected"),
    [([12] * 9, 2, 2), ([12] * 9, 16, 8), ([12, 200], 64, 10), ([12, 48], 16, 2), ([0.2] * 9, 16, 2), ([200], 16, 2)],
)
def test_more_cores_take_more_photos_within_a_bound_on_memory(megapixels, cores, expected):
    assert photos_in_flight([round(size * 1e6) for size in megapixels], cores) == expected


def test_many_photos_at_once_give_the_results_of_two(measure, tmp_path, wall, monkeypatch):
    for index in range(8):
        write_image(tmp_path / f"photos/{index}.png", wall.rgb[90:220, 30 * index : 30 * index + 160])
    by_two = measure(tmp_path / "photos", "--mm-per-px", 0.1)
    shutil.rmtree(tmp_path / "out")
    monkeypatch.setattr("crackgauge.pipeline.batch.photos_in_flight", lambda *_: 8)
    assert measure(tmp_path / "photos", "--mm-per-px", 0.1) == by_two


def test_a_higher_sensitivity_reports_no_less():
    rgb = random_photo(11, (500, 600), widths=((1.0, 0.3, 0.6),)).rgb
    cautious, eager = (crackgauge.measure(rgb, sensitivity=sensitivity) for sensitivity in (0.001, 0.999))
    assert cautious.mask.sum() < eager.mask.sum() and not (cautious.mask & ~eager.mask).any()
    assert all(0 <= crack.confidence <= 1 for crack in eager.cracks)
