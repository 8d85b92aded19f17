"""Scales that are implausible, or that the photo contradicts."""

import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import crackgauge
from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.photos.photo import read_photo
from crackgauge.scale import Scale, ScalePlan, ScaleRequest, checked_scale, find_scale, plan_scales
from crackgauge.scale.checks import MAX_TEXTURE_STRETCH, texture_stretch
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

with_marker = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "scale_checks.py"))["with_marker"]
BLANK = np.full((300, 400, 3), 128, np.uint8)
LENS = CameraInfo(400, 300, focal_length_35mm=26)


def scale_of(rgb, camera=LENS, **asked):
    return find_scale(plan_scales(ScaleRequest(**asked), {"a": camera}).by_photo["a"], rgb, camera)


@pytest.fixture(scope="module")
def scene():
    rng = np.random.default_rng(1)
    return Scene(concrete(rng, (1000, 1000)), 0.1, (wandering_crack(rng, (3, 20), 0.0, 55, 1.7, unevenness=0.0),))


@pytest.fixture(scope="module")
def square_on(scene):
    return render(scene, Camera.facing((1000, 1000), 0.1)).rgb


@pytest.mark.parametrize(
    "asked",
    [
        {"mm_per_px": 100},
        {"mm_per_px": 1.8e-8},
        {"points": (0, 0, 300, 0), "known_distance_mm": 0.1},
        {"points": (0, 0, 300, 0), "known_distance_mm": 150_000},
        {"distance_mm": 1_200_000},
    ],
)
def test_an_absurd_scale_is_refused_whatever_its_source(asked):
    with pytest.raises(ScaleError, match="not plausible") as refusal:
        scale_of(BLANK, **asked)
    assert "--" not in str(refusal.value)


def test_an_orthophoto_of_metre_pixels_is_refused(tmp_path):
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32632)
    tags = [(34735, "H", 12, keys), (33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 6e6, 0))]
    tifffile.imwrite(tmp_path / "a.tif", BLANK, extratags=tags)
    with pytest.raises(ScaleError, match="not plausible"):
        crackgauge.measure(tmp_path / "a.tif")


@pytest.mark.parametrize(("mm_per_px", "count"), [(10, 1), (0.001, 1), (0.01, 0), (2, 0)])
def test_an_unusual_scale_is_queried(mm_per_px, count):
    assert len(scale_of(BLANK, mm_per_px=mm_per_px).warnings) == count


@pytest.mark.parametrize(("pitch_deg", "is_slanted"), [(0, False), (-88, False), (90, False), (-45, True), (25, True)])
def test_a_gimbal_that_faces_neither_wall_nor_deck(pitch_deg, is_slanted):
    scale = scale_of(BLANK, CameraInfo(400, 300, pitch_deg=pitch_deg), mm_per_px=0.1)
    assert bool(scale.warnings) == (scale.base_error > 0.05) == is_slanted


def test_a_slanted_photo_gets_no_firm_grade_and_an_interval_that_holds(square_on):
    slanted = cv2.resize(square_on[:600, :640], None, fx=1, fy=np.cos(np.radians(50)), interpolation=cv2.INTER_AREA)
    facing, result = crackgauge.measure(square_on[:600, :640], 0.1), crackgauge.measure(slanted, 0.1)
    assert not facing.verdict_borderline and "slant" not in Scale.from_record(facing.scale).assumption
    assert result.verdict_borderline and "slant of about" in Scale.from_record(result.scale).assumption
    assert result.cracks[0].width_mean_mm < 1.3 and result.cracks[0].width_max_interval_mm[1] > 1.7


def test_shake_and_board_marks_are_not_taken_for_a_slant(square_on):
    stripes = np.random.default_rng(0).normal(0, 4, (1000, 1, 1))
    for rgb in (cv2.blur(square_on, (4, 1)), (square_on + stripes).clip(0, 255).astype(np.uint8)):
        assert texture_stretch(rgb) < MAX_TEXTURE_STRETCH


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([0, 128, 255]))
def test_a_blank_photo_of_any_size_shows_nothing(width, height, grey):
    scale = Scale.uniform(0.1, (width, height))
    assert checked_scale(scale, np.full((height, width, 3), grey, np.uint8), CameraInfo(width, height)) == scale


@pytest.mark.parametrize(
    ("blurs_px", "is_off"), [((0.7, 0.3), False), ((3, 3), False), ((4, 0.3), True), ((0.7, 4), True)]
)
def test_a_marker_that_is_not_as_sharp_as_the_surface(square_on, blurs_px, is_off):
    scale = find_scale(ScalePlan(), with_marker(square_on, *blurs_px), LENS)
    assert bool(scale.warnings) == (scale.base_error > 0.1) == is_off
    assert "assumed to lie flat on the cracked surface" in scale.assumption


def test_a_smooth_wall_with_a_sharp_crack_is_in_focus(square_on):
    smooth = cv2.line(cv2.GaussianBlur(square_on, None, 6), (0, 900), (999, 930), (30, 30, 30), 4)
    assert find_scale(ScalePlan(), with_marker(smooth, 0.7, 0.7), LENS).warnings == ()


@pytest.mark.slow
def test_real_square_on_photos_are_not_taken_for_slanted(real_data):
    paths = sorted((real_data / "overlaps" / "girder").iterdir()) + sorted((real_data / "revisits").glob("*.jpg"))
    assert paths and all(texture_stretch(read_photo(path, path.name).rgb) < MAX_TEXTURE_STRETCH for path in paths)
