"""The greatest width is the crack's opening, whatever lies around it or in it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.geometry import trace_cracks
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack, weathering
from crackgauge.width import measure_along, measure_cracks, measure_lines, profile_width, summarise, width_at
from tests.width.drawn_cracks import OPTICS, close_to, cover, mean_px, photo

Y, X = np.mgrid[:160, :400] - np.array([80.2, 0])[:, None, None]
LINE = [(10, 80), (390, 80)]
GRAIN = np.exp(0.04 * np.random.default_rng(0).normal(size=X.shape))


def along_line(covered, shade=1.0, mask_px=4, **options):
    return summarise([measure_along(photo(covered, shade=shade * GRAIN, **options), LINE, mask_px)])


def traced(image, mask):
    return summarise(measure_cracks(image, trace_cracks(mask))[0][1])


def rendered(weather, width_mm, seed, **shape):
    """The summary of a rendered crack at 0.1 mm a pixel, given its true mask, and its true greatest width in pixels."""
    rng = np.random.default_rng(seed)
    crack = wandering_crack(rng, (5, 20), 0, 40, width_mm, **{"wander": 0.4, "unevenness": 0.08} | shape)
    scene = Scene(concrete(rng, (400, 500)), 0.1, (weather(rng, crack, 0.1),))
    view = render(scene, Camera.facing((400, 500), 0.1))
    return traced(view.rgb, view.mask), 10 * crack.width_mm.max()


def test_a_hairline_is_found_inside_a_damp_band_in_one_profile():
    hairline = np.array([1, 1, 1, 0.84, 0.66, 0.86, 1, 1, 1])
    band = np.concatenate([np.linspace(130, 92, 8), np.full(3, 92), 92 * hairline, np.linspace(92, 115, 11)])
    found = profile_width(band)
    assert found.width_px == pytest.approx(profile_width(np.pad(92 * hairline, 11, "edge")).width_px, abs=0.2)
    assert found.high_px < 3


@given(st.sampled_from([1, 2.5, 6]), st.floats(10, 45), st.floats(0.4, 0.8), st.floats(-0.2, 0.2), st.booleans())
def test_a_damp_band_does_not_widen_a_crack_whether_the_mask_holds_it_or_not(width_px, band_px, tint, offset, is_held):
    band_px += width_px
    shade = 1 - (1 - tint) * cv2.GaussianBlur(cover(Y - offset * band_px, band_px), (0, 0), 1.5)
    found = along_line(cover(Y, width_px), shade, band_px if is_held else width_px + 2)
    assert found.maximum.value == pytest.approx(width_px, abs=0.8)


@pytest.mark.parametrize("length_px", [110, 130, 150])
def test_the_tapering_tip_of_a_stain_that_hides_a_hairline_is_not_its_width(length_px):
    along = X - 100
    stain_px = np.where((along > 0) & (along < length_px), np.minimum(60, 0.6 * (length_px - along)), 0)
    stain = cover(Y, stain_px)
    image = photo(cover(Y, 1.5) * (1 - stain), shade=GRAIN * (1 - 0.85 * cv2.GaussianBlur(stain, (0, 0), 2)))
    found = traced(image, np.abs(Y) <= stain_px / 2 + 2)
    assert found.maximum.value < 4 and found.widenings


@pytest.mark.parametrize("width_px", [0.8, 3, 9])
def test_the_width_does_not_follow_the_masks(width_px):
    shade = 1 - 0.25 * np.exp(-((Y / 4) ** 2))
    found = [along_line(cover(Y, width_px), shade, mask_px).maximum.value for mask_px in (1, 4, 9, 14, 30)]
    assert found == pytest.approx([found[0]] * 5, abs=0.15)


@pytest.mark.parametrize("weather", [weathering.damp, weathering.rust_stained, weathering.with_pop_outs])
@pytest.mark.parametrize(("seed", "width_mm"), list(enumerate([0.12, 0.25, 0.7, 1.5, 3.5])))
def test_a_weathered_crack_keeps_its_greatest_width(weather, seed, width_mm):
    found, true_px = rendered(weather, width_mm, seed)
    assert found.maximum.value == pytest.approx(true_px, abs=1 + 0.1 * true_px)


@pytest.mark.parametrize("weather", [weathering.lime_filled, weathering.sealed])
@pytest.mark.parametrize(("seed", "width_mm"), list(enumerate([0.4, 0.8, 1.6, 3.5])))
def test_a_filled_crack_is_measured_or_marked_and_never_firmly_narrow(weather, seed, width_mm):
    found, true_px = rendered(weather, width_mm, seed)
    if "filled" in found.maximum.flags:
        assert found.maximum.low < 1 and found.maximum.high > true_px
    else:
        assert found.maximum.value == pytest.approx(true_px, abs=1 + 0.1 * true_px)


@pytest.mark.parametrize("tint", [0.6, 1, 1.6], ids=["grey sealant", "the concrete's own colour", "lime"])
def test_a_band_that_hides_the_opening_is_flagged_and_its_interval_holds_all_of_it(tint):
    found = along_line(0 * Y, 1 + (tint - 1) * cover(Y, 16), mask_px=16).maximum
    assert "filled" in found.flags
    assert found.low == 0 and 16 < found.high < 35


def test_an_open_crack_between_lime_deposits_is_measured():
    found = along_line(cover(Y, 2), 1 + 0.5 * cover(Y, 16), mask_px=16).maximum
    assert found.value == close_to(2) and found.flags == ()


def test_a_veil_of_lime_around_a_faint_hairline_only_bounds_its_width():
    found = along_line(cover(Y, 0.1), 1 + 0.5 * cover(Y, 15), mask_px=2).maximum
    assert found.value < 1 and found.high > 15 and "filled" in found.flags


def test_a_short_bright_scrap_is_not_as_wide_as_its_band():
    found = summarise([measure_along(photo(0 * Y, shade=1 + 0.6 * cover(Y, 16)), [(10, 80), (50, 80)], 16)]).maximum
    assert found.value < 2 and found.high > 16


def test_a_half_filled_crack_gives_its_open_width_and_allows_for_the_band():
    found = along_line(cover(Y, 2) * (X < 200), 1 + 0.6 * cover(Y, 14) * (X >= 200), mask_px=14).maximum
    assert found.value == close_to(2)
    assert "filled" in found.flags and found.high > 14


@pytest.mark.parametrize("darkness", [1, 0.75], ids=["black", "the crack shows through"])
def test_a_pop_out_is_shown_as_a_local_widening(darkness):
    covered = 1 - (1 - cover(Y, 4)) * (1 - darkness * (np.hypot(X - 150, Y) < 15))
    image = photo(covered)
    ((_, widths),) = measure_cracks(image, trace_cracks(covered > 0.5))
    found = summarise(widths, 0.1)
    assert found.maximum.value == pytest.approx(0.4, abs=0.07)
    (widening,) = found.widenings
    assert widening.at == pytest.approx((150, 80), abs=10)
    assert widening.width == pytest.approx(3, abs=0.5) and 1.5 < widening.length < 3.6
    assert width_at(widths[0], widths[0].nearest(150, 80)).value == close_to(4)


@pytest.mark.parametrize(
    ("x_px", "width_px"),
    [([150, 151, 249, 250], [0, 30, 30, 0]), ([100, 200, 300], [0, 24, 0]), ([20, 350, 351], [0, 30, 0])],
    ids=["short and wide", "tapered to both tips", "a wedge"],
)
def test_a_crack_that_really_is_wide_keeps_its_greatest_width(x_px, width_px):
    covered = cover(Y, np.interp(X, x_px, width_px))
    found = traced(photo(covered), covered > 0.5)
    assert found.maximum.value == pytest.approx(max(width_px), rel=0.1)
    assert found.widenings == ()


def test_a_crack_that_swells_gradually_keeps_its_peak():
    covered = cover(Y, 4 + 3 * np.exp(-(((X - 200) / 25) ** 2)))
    assert traced(photo(covered), covered > 0.5).maximum.value == close_to(7)


def test_a_stretch_with_no_dip_spoils_neither_the_mean_nor_the_maximum():
    found = along_line(cover(Y, 6) * (abs(X - 200) > 50))
    assert (found.mean.value, found.maximum.value) == (close_to(6), close_to(6))


def test_a_clipped_surface_raises_the_interval_to_hold_the_true_width():
    found = along_line(cover(Y, 4), optics=replace(OPTICS, exposure=12, blur_px=1)).maximum
    assert found.value < 3.3 < 4 < found.high
    assert "overexposed" in found.flags


def test_shake_across_a_crack_raises_its_interval():
    rng = np.random.default_rng(0)
    sharp = photo(cover(Y, 4), shade=concrete(rng, Y.shape)[..., 1] / 0.3)
    steady, shaken = (measure_along(image, LINE, 6) for image in (sharp, cv2.blur(sharp, (1, 15))))
    assert not steady.hidden_px.any()
    assert shaken.hidden_px.min() > 1 and summarise([shaken]).maximum.high > 4


def test_a_stain_beside_a_wide_crack_does_not_count():
    image = photo(cover(Y, 40), shade=1 - 0.6 * cover(Y - 28, 16))
    assert [mean_px(image, LINE, mask_px) for mask_px in (40, 56)] == pytest.approx([40, 40], abs=1)


def test_a_pit_does_not_set_the_maximum_but_a_wide_stretch_does():
    y, x = np.mgrid[:80, :400] - np.array([40, 0])[:, None, None]
    image = photo(np.maximum(cover(y, np.where(abs(x - 300) < 25, 7, 4)), np.hypot(x - 100, y) < 5))
    summary = summarise([measure_along(image, [(0, 40), (399, 40)], 6)])
    assert summary.maximum.value == close_to(7)
    assert summary.maximum_at == pytest.approx((300, 40), abs=25)
    assert summary.mean.value == close_to(4.4)


@pytest.mark.parametrize("radius_px", [10, 25, 45])
@pytest.mark.parametrize("x_px", [250, 645], ids=["in the middle", "at its end"])
def test_a_bug_hole_on_a_crack_sets_neither_its_maximum_nor_its_mean(radius_px, x_px):
    y, x = np.mgrid[:200, :760] - np.array([100, 0])[:, None, None]
    covered = np.maximum(cover(y, 5) * (x < 645), np.hypot(x - x_px, y) < radius_px)
    (crack,) = trace_cracks(covered > 0.5)
    summary = summarise(measure_lines(photo(covered), crack.branches))
    assert summary.maximum.value == pytest.approx(5, abs=1.5) and summary.mean.value == close_to(5)


def test_a_crack_that_widens_as_it_leaves_the_photo_is_not_taken_for_a_hole():
    y, x = np.mgrid[:120, :300] - np.array([60, 0])[:, None, None]
    covered = cover(y, np.interp(x, [230, 260], [10, 30]))
    (crack,) = trace_cracks(covered > 0.5)
    assert summarise(measure_lines(photo(covered), crack.branches)).maximum.value == close_to(30)
