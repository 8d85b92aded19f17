"""A face's scale reaches its photos' results, through the real commands."""

import json
import math

import numpy as np
import pytest

from crackgauge.corrections import ManualScale
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.synthetic.views import camera_view


@pytest.fixture
def views(wall, tmp_path):
    """Three views of a wall at 0.1 mm a pixel, of which the last is from much closer."""
    rng, made = np.random.default_rng(0), {}
    for name, x, zoom in ("a.jpg", 140, 1.0), ("b.jpg", 270, 1.0), ("c.jpg", 290, 0.7):
        made[name] = camera_view(wall.rgb, (x, 150), (260, 260), rng, wall_px_per_px=zoom)
        write_image(tmp_path / "photos" / name, made[name].rgb)
    return made


@pytest.fixture
def mapped(command, tmp_path):
    def run():
        status, printed = command("map", tmp_path / "out")
        assert status == 0, printed
        return {photo["file"]: photo for photo in json.loads((tmp_path / "out/results.json").read_bytes())["photos"]}

    return run


def test_a_derived_scale_grades_photos_and_follows_its_source(views, measure, mapped, tmp_path):
    measure(tmp_path / "photos")
    assert not any(photo["scale"] for photo in mapped().values())
    results = ResultsFolder(tmp_path / "out")

    def set_length(factor):
        ends = ((20, 30), (240, 60))
        photo = ReviewSession(results, draw_pictures).open("a.jpg")
        photo.correct(ManualScale(points=ends, distance_mm=0.1 * factor * math.dist(*ends)))
        photo.save()
        return photo

    set_length(1)
    close = mapped()["c.jpg"]
    assert (close["scale"]["source"], close["verdict_status"], close["corrections"]) == ("face", "graded", [])
    assert close["mm_per_px"] == pytest.approx(0.07, rel=0.01)
    assert close["cracks"][0]["width_mean_mm"] == pytest.approx(0.4, rel=0.2)
    assert measure(tmp_path / "photos")["c.jpg"] == close

    source = set_length(2)
    assert mapped()["c.jpg"]["mm_per_px"] == pytest.approx(0.14, rel=0.01)
    source.undo(), source.undo(), source.save()
    assert [photo["verdict_status"] for photo in mapped().values()] == ["no_scale"] * 3


def test_one_figure_typed_for_different_distances_is_exposed_until_it_is_put_right(views, measure, mapped, tmp_path):
    before = measure(tmp_path / "photos", "--mm-per-px", 0.1)["c.jpg"]
    after = mapped()["c.jpg"]
    assert "contradicts" in after["scale"]["warnings"][0]
    assert (after["mm_per_px"], after["verdict_borderline"]) == (0.1, True)
    assert after["cracks"][0]["width_mean_interval_mm"][0] < 0.9 * before["cracks"][0]["width_mean_interval_mm"][0]
    assert mapped()["c.jpg"] == after
    measure(tmp_path / "photos/c.jpg", "--mm-per-px", 0.07)
    assert not any(photo["scale"]["warnings"] for photo in mapped().values())
