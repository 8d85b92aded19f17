import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.synthetic import Camera, Crack, Optics, Scene, clutter, random_photo, render
from crackgauge.synthetic.beam import bending_beam, loading_times
from crackgauge.synthetic.camera import to_linear
from crackgauge.synthetic.coverage import stroke_coverage
from crackgauge.synthetic.scene import Ink, Stroke

PERFECT = Optics(blur_px=0, noise=0, sharpening=0, jpeg_quality=None)
GREY = np.full((8, 8, 3), 0.4, np.float32)


def straight(width_mm, angle, length_mm=200, centre=(200.3, 200.1)):
    points = centre + np.linspace(-0.5, 0.5, 50)[:, None] * length_mm * np.array([np.cos(angle), np.sin(angle)])
    half = np.full(50, width_mm / 2)
    return Stroke(points, half, half, Ink.shade(0))


@given(st.floats(0.3, 100), st.floats(0, np.pi))
def test_a_stroke_covers_its_own_area_at_any_width_and_angle(width_px, angle):
    covered = stroke_coverage(straight(width_px, angle), Camera.facing((400, 400), 1.0)).share.sum()
    assert covered == pytest.approx(200 * width_px, rel=0.06 if width_px < 2 else 0.015)


def test_blur_spreads_a_thin_crack_but_keeps_its_missing_light():
    scene = Scene(GREY, 1.0, (Crack(straight(0.5, 0.2)),))
    views = [render(scene, Camera.facing((400, 400), 1.0, Optics(blur, 1, 0, 0, 0, None))) for blur in (0, 1.2)]
    sharp, blurred = (1 - to_linear(view.rgb)[..., 0] / to_linear(view.rgb)[0, 0, 0] for view in views)
    assert blurred.max() < sharp.max() / 2
    assert blurred.sum() == pytest.approx(0.5 * 200, rel=0.08)


def test_truth_counts_only_what_the_photo_shows():
    view = render(Scene(GREY, 1.0, (Crack(straight(3, 0, 900)),)), Camera.facing((400, 400), 1.0, PERFECT))
    assert view.cracks[0].length_mm == pytest.approx(400, abs=20)
    assert view.mask[:, 100].sum() == 3


def test_perspective_narrows_the_far_end_of_a_crack():
    tilted = Camera((400, 400), np.array([[1, 0, 0], [0, 1, 0], [0.002, 0, 1.0]]), PERFECT)
    view = render(Scene(GREY, 1.0, (Crack(straight(20, 0, 380)),)), tilted)
    near, far = (view.mask[:, x].sum() for x in (30, 200))
    assert (near, far) == pytest.approx((20 * (1 - 0.002 * 30), 20 * (1 - 0.002 * 200)), abs=1.5)


@pytest.mark.parametrize(
    "kind",
    [
        clutter.joint,
        clutter.formwork,
        clutter.holes,
        clutter.stains,
        clutter.runs,
        clutter.pen_marks,
        clutter.writing,
        clutter.cable,
        clutter.grid,
        clutter.shadow,
    ],
)
def test_clutter_shows_in_the_photo_but_not_in_the_mask(kind):
    marks = tuple(kind(np.random.default_rng(1), np.array([20.0, 20.0]), 0.1))
    view = render(Scene(GREY, 0.1, clutter=marks), Camera.facing((200, 200), 0.1, PERFECT))
    assert np.ptp(view.rgb) > 5
    assert not view.mask.any()


def test_one_seed_repeats_and_another_differs():
    first, again, other = (random_photo(seed, (96, 128)) for seed in (1, 1, 2))
    assert np.array_equal(first.rgb, again.rgb) and not np.array_equal(first.rgb, other.rgb)
    assert first.mask.any()


def test_a_background_photo_shows_through():
    green = np.full((50, 50, 3), (40, 200, 40), np.uint8)
    red, lit, _ = np.median(random_photo(4, (96, 128), green).rgb, axis=(0, 1))
    assert lit > 2 * red


def test_a_beam_starts_whole_and_ends_at_its_stated_width():
    beam = bending_beam(np.random.default_rng(0), 512, 5.4, 4.37)
    camera, times = Camera.facing((512, 512), 1 / 5.4), loading_times(50)
    assert not render(beam.scene, camera, times[0]).mask.any()
    widths = np.array([beam.widths_mm(time) for time in times])
    assert (np.diff(widths, axis=0) >= 0).all()
    assert widths[-1, 1] == pytest.approx(4.37) and widths[-1, 0] < widths[-1, 1]
    row = render(beam.scene, camera, 1.0).mask[round(camera.to_px(beam.gauge_points_mm)[1, 1])]
    assert row.sum() / 5.4 == pytest.approx(4.37, rel=0.25)
