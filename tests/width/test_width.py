from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crackgauge
from crackgauge.errors import DataError
from crackgauge.geometry import Branch, polyline_length, trace_cracks
from crackgauge.geometry.outlines import trimmed
from crackgauge.photos.quality import smallest_width_px
from crackgauge.synthetic import Camera, Optics, Scene, concrete, render, wandering_crack
from crackgauge.width import (
    WidthFlag,
    measure_along,
    measure_cracks,
    measure_lines,
    profile_width,
    summarise,
    width_at,
)
from tests.width.drawn_cracks import OPTICS, close_to, cover, mean_px, photo, profile, seeds, straight, widths


@pytest.mark.parametrize("width_px", [0.35, 0.7, 1.5, 3, 8, 30, 120, 500])
def test_a_profile_gives_its_width_and_an_interval_that_holds_it(width_px):
    found = crackgauge.profile_width(profile(width_px).tolist())
    assert found.width_px == close_to(width_px)
    assert found.low_px <= min(width_px, found.width_px) <= max(width_px, found.width_px) <= found.high_px


@pytest.mark.parametrize(("width_px", "length"), [(1.5, 9), (1.5, 2001), (20, 31), (200, 260)])
def test_a_profile_may_have_any_length(width_px, length):
    assert profile_width(profile(width_px, length=length)).width_px == close_to(width_px)


@given(widths, seeds, st.floats(0.3, 1.4))
def test_a_profiles_width_follows_neither_a_flip_nor_the_exposure(width_px, seed, exposure):
    grey = profile(width_px, seed)
    assert profile_width(exposure * grey[::-1]).width_px == pytest.approx(profile_width(grey).width_px, rel=0.01)


@given(st.lists(st.floats(0, 255), min_size=7, max_size=80))
def test_any_grey_values_give_an_ordered_interval(grey):
    found = profile_width(grey)
    assert 0 <= found.low_px <= found.width_px <= found.high_px < np.inf


@pytest.mark.parametrize("level", [0, 140, 255])
def test_a_flat_profile_has_no_width_and_says_so(level):
    found = profile_width(np.full(31, level))
    assert found.width_px < 0.01
    assert "too_faint" in found.flags


def test_widths_out_of_range_are_estimated_and_flagged():
    thin = profile_width(profile(0.15))
    assert 0 < thin.width_px < 0.34
    assert "too_thin" in thin.flags
    assert profile_width(profile(2)).flags == ()
    blurred = summarise([measure_along(*straight(3, optics=Optics(blur_px=3.5)), 5)]).mean
    assert "too_blurred" in blurred.flags
    assert blurred.low < 3 < blurred.high


@pytest.mark.parametrize(
    ("grey", "cause"),
    [([9, 1, 9], "too short"), ([1] * 9 + [np.nan], "NaN"), (np.ones((9, 9)), "one row"), (["a"] * 9, "numbers")],
)
def test_a_bad_profile_is_refused(grey, cause):
    with pytest.raises(DataError, match=cause):
        profile_width(grey)


@given(widths, st.floats(0, np.pi))
def test_a_cracks_width_does_not_follow_a_turn(width_px, angle):
    turned = mean_px(*straight(width_px, angle), max(width_px, 3))
    assert turned == pytest.approx(mean_px(*straight(width_px), max(width_px, 3)), abs=min(0.15 * width_px, 0.4))


@given(widths, seeds)
def test_a_cracks_width_does_not_follow_a_flip(width_px, seed):
    image, line = straight(width_px, seed=seed)
    mirrored = mean_px(image[:, ::-1], line * (-1, 1) + (239, 0), max(width_px, 3))
    assert mirrored == pytest.approx(mean_px(image, line[::-1], max(width_px, 3)), rel=0.01)


@given(widths, st.floats(0.4, 1.4))
def test_a_cracks_width_does_not_follow_the_exposure(width_px, gain):
    image, line = straight(width_px)
    exposed = mean_px(cv2.convertScaleAbs(image, alpha=gain), line, max(width_px, 3))
    assert exposed == pytest.approx(mean_px(image, line, max(width_px, 3)), abs=min(0.04 * width_px, 0.1))


@given(st.floats(4, 30), st.floats(0.6, 3))
def test_a_cracks_width_follows_a_change_of_scale(width_px, factor):
    image, line = straight(width_px)
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    resized = cv2.resize(image, None, fx=factor, fy=factor, interpolation=method)
    found = mean_px(resized, (line + 0.5) * factor - 0.5, factor * width_px) / factor
    assert found == pytest.approx(mean_px(image, line, width_px), abs=0.6)


@pytest.mark.parametrize(
    ("width_px", "rough_px"), [(0.8, 5), (0.8, None), (20, 14), (20, 26), (20, None), (90, None), (3, 0)]
)
def test_the_line_and_the_rough_width_may_be_off(width_px, rough_px):
    image, line = straight(width_px)
    assert mean_px(image[..., 1], line[[0, -1]] + (0, 2), rough_px) == close_to(width_px)


def test_a_neighbouring_crack_or_a_shadow_does_not_count():
    y = np.mgrid[:80, :200][0] - 40.3
    line = [(10, 40), (190, 40)]
    alone = mean_px(photo(cover(y, 1.5)), line, 4)
    assert mean_px(photo(cover(y, 1.5) + cover(y - 8, 3)), line, 4) == pytest.approx(alone, rel=0.25)
    assert mean_px(photo(cover(y, 1.5), shade=np.where(y > 5, 0.3, 1)), line, 4) == pytest.approx(alone, rel=0.25)


def with_tail(darkness, turn=np.asarray):
    """A mask from x = 20 to 280 and, beside it, a whole crack of 240 px; the first is as dark as `darkness(x)`."""
    y, x = np.mgrid[:120, :300]
    first, second = (abs(y - 40) < 3) & (abs(x - 150) <= 130), (abs(y - 90) < 3) & (abs(x - 150) <= 120)
    grain = np.exp(0.04 * np.random.default_rng(0).normal(size=x.shape))
    image = photo(turn(first * darkness(x) + second), shade=turn(grain))
    return measure_cracks(image, trace_cracks(turn(first | second)))


@pytest.mark.parametrize("turn", [np.asarray, np.fliplr, np.transpose])
def test_a_mask_that_runs_on_past_a_blunt_tip_is_cut_back(turn):
    (whole, _), (cut, (series,)) = with_tail(lambda x: x <= 220, turn)
    assert whole.length_px == pytest.approx(240, abs=2)
    assert cut.length_px == pytest.approx(200, abs=3)
    assert series.length_px.sum() == pytest.approx(cut.length_px)
    assert cut.mask.sum() == pytest.approx(5 * 200, rel=0.03)
    assert summarise([series]).mean.value == close_to(5)


@pytest.mark.parametrize(
    "darkness",
    [lambda x: np.interp(x, [180, 280], [1, 0.03]), lambda x: np.where(x <= 220, 1, 0.3)],
    ids=["fades out", "goes on faintly"],
)
def test_a_faint_end_is_kept(darkness):
    assert with_tail(darkness)[0][0].length_px == pytest.approx(260, abs=2)


def test_cutting_a_bent_tail_with_a_branch_on_it_adds_nothing_to_the_mask():
    mask = np.zeros((200, 500), np.uint8)
    lines = [(10, 60), (300, 60), (380, 110), (490, 110)], [(430, 110), (430, 150)]
    cv2.polylines(mask, [np.array(line, np.int32) for line in lines], False, 1, 4)
    (crack,) = trace_cracks(mask)
    tail_px = (0, 230) if crack.branches[0].points[0, 0] < 250 else (230, 0)
    left = np.zeros_like(mask)
    cv2.fillPoly(left, trimmed(crack, [tail_px, (0, 0)]).outlines, 1)
    assert (left <= mask).all() and not left[:, 290:420].any()
    assert np.array_equal(left[:, :260], mask[:, :260]) and np.array_equal(left[120:], mask[120:])


def test_unmeasurable_points_take_their_neighbours_widths():
    y, x = np.mgrid[:80, :200] - np.array([40, 0])[:, None, None]
    image = photo(cover(y, np.where(abs(x - 100) < 20, 9, 4)))
    points = np.c_[np.arange(200), np.full(200, 40)]
    series = measure_along(image, points, 6, abs(points[:, 0] - 100) > 25)
    assert series.width_px.max() == close_to(4)
    assert width_at(series, series.nearest(100, 45)).flags == ("not_measurable",)

    stub = measure_along(image, points[98:102], 9, False)
    assert summarise([stub]).maximum.value == close_to(9)
    assert summarise([stub]).mean.flags == ("not_measurable",)
    whole = summarise([series, stub])
    assert replace(whole, widenings=()) == summarise([series])
    assert [widening.width for widening in whole.widenings] == [close_to(9)]


def test_a_crack_that_leaves_the_photo_is_flagged_there():
    image, line = straight(10, angle=0.2)
    series = measure_along(image[:124], line, 10)
    assert series.flags[-1] & WidthFlag.AT_BORDER
    assert not series.flags[0]
    assert series.width_px == close_to(10)


def test_a_photo_may_be_wider_than_opencv_can_remap():
    image = np.tile(photo(cover(np.mgrid[:40, :100][0] - 20, 5)), (1, 400, 1))
    series = measure_along(image, [(0, 20), (39_999, 20)], 5)
    assert series.width_px == close_to(5)
    assert series.length_px.sum() == pytest.approx(39_999)


def test_lines_measured_together_get_the_widths_that_they_get_alone():
    y = np.mgrid[:200, :200][0]
    image = photo(cover(y - 30, 1) + cover(y - 100, 25) + cover(y - 170, 5))
    lines = [
        Branch(np.c_[np.arange(count) + 5.0, np.full(count, row)], np.full(count, rough), np.arange(count) > 4)
        for count, row, rough in [(150, 30, 3), (2, 170, 5), (90, 100, 25), (40, 170, 5)]
    ]
    for line, series in zip(lines, measure_lines(image, lines), strict=True):
        alone = measure_along(image, line.points, line.mask_width_px, line.measurable)
        assert series.width_px == pytest.approx(alone.width_px, rel=1e-3)
        assert series.length_px.sum() == pytest.approx(polyline_length(line.points))
    assert measure_lines(image, []) == []


@pytest.mark.parametrize("width_mm", [0.15, 0.6, 3])
def test_a_traced_rendered_crack_is_measured_in_millimetres(width_mm):
    rng = np.random.default_rng(1)
    crack = wandering_crack(rng, (3, 20), 0.1, 32, width_mm, floor=0.03, wander=0.6)
    view = render(Scene(concrete(rng, (400, 400)), 0.1, (crack,)), Camera.facing((400, 400), 0.1, OPTICS))
    mean = summarise(measure_lines(view.rgb, trace_cracks(view.mask)[0].branches), 0.1).mean
    assert mean.value == pytest.approx(view.cracks[0].width_mm.mean(), abs=0.05)


def test_the_scale_may_vary_and_its_error_widens_the_interval():
    series = measure_along(*straight(20), 20)
    mm_per_px = np.linspace(0.1, 0.2, len(series.width_px))
    exact, rough = (summarise([series], mm_per_px, np.full(len(mm_per_px), error)) for error in (0, 0.1))
    assert exact.maximum.value == pytest.approx(4, rel=0.04)
    assert exact.maximum_at == tuple(series.points[-1])
    assert rough.mean.value == exact.mean.value
    assert rough.mean.high - rough.mean.value == pytest.approx(0.1645 * rough.mean.value, rel=0.1)
    assert exact.mean.high - exact.mean.value < 0.06 * exact.mean.value
    assert astuple(width_at(series, -1, 0.2, 0.1))[:3] == pytest.approx(astuple(rough.maximum)[:3], rel=0.01)


@given(seeds)
def test_a_scales_last_digit_does_not_move_the_maximum(seed):
    series = measure_along(*straight(5), 5)
    mm_per_px = 0.1 + 1e-16 * np.random.default_rng(seed).normal(size=len(series.points))
    assert summarise([series], mm_per_px).maximum_at == summarise([series]).maximum_at


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": np.zeros((9, 9))}, "8-bit"),
        ({"image": np.zeros((9, 9, 4), np.uint8)}, "RGB or grey"),
        ({"points": [(1, 1), (1, 1)]}, "different"),
        ({"points": [(1, 1), (np.nan, 1)]}, "finite"),
        ({"points": [(100, 100), (200, 100)]}, "outside"),
        ({"rough_width_px": [1, 2, 3]}, "rough_width_px"),
    ],
)
def test_a_bad_line_or_photo_is_refused(change, cause):
    with pytest.raises(DataError, match=cause):
        measure_along(**{"image": np.zeros((9, 9), np.uint8), "points": [(1, 1), (5, 5)]} | change)


def test_the_smallest_width_darkens_the_surface_by_about_a_tenth():
    assert smallest_width_px(0.3) == pytest.approx(1 / 3)
    optics = Optics(blur_px=3, noise=0, contrast=0.5, sharpening=0, jpeg_quality=None)
    image, _ = straight(smallest_width_px(3.0), angle=0, optics=optics)
    assert 1 - image.min() / image.max() == pytest.approx(0.1, abs=0.02)


@pytest.mark.slow
def test_the_fitting_script_writes_weights_of_the_shipped_shapes(tmp_path):
    from crackgauge.experiments.fit_width import main
    from crackgauge.width.network import shipped_weights

    main(["--cracks", "100", "--steps", "50", "--out", str(tmp_path / "network.npz")])
    with np.load(tmp_path / "network.npz") as fitted:
        assert {name: fitted[name].shape for name in fitted} == {name: w.shape for name, w in shipped_weights().items()}
        assert all(np.isfinite(fitted[name]).all() for name in fitted)
