"""Opening and slip from the texture, and what light, focus, lenses and steps must not be mistaken for."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crackgauge import compare
from crackgauge.change.alignment import align
from crackgauge.change.classification import compare_cracks
from crackgauge.change.opening import fit_opening
from crackgauge.change.texture import PITCH, TextureReadings
from crackgauge.change.widening import ChangeEstimate, Widening, weigh
from crackgauge.registration.displacement import CrackedGround, across, place_patches
from crackgauge.synthetic import Optics
from crackgauge.synthetic.noise import smooth_field
from crackgauge.synthetic.revisits import SHAPE, Viewpoint, relit, render_revisit, with_one_side_moved
from tests.change.test_compare import ALIKE, classes, visit

NEARER = Viewpoint(tilt_deg=12, tilt_towards_deg=90, roll_deg=8, distance=0.9)


@cache
def grainy(*cracks, viewpoint=NEARER, widening_mm=0.03):
    rng = np.random.default_rng(3)
    grain = 0.12 * smooth_field(rng, (1240, 1420), 2.5) + 0.05 * smooth_field(rng, (1240, 1420), 12)
    albedo = (0.35 * np.exp(grain)).astype(np.float32)[..., None].repeat(3, axis=2)
    return render_revisit(rng, albedo, cracks, viewpoint, (Optics(), Optics()), widening_mm)


def visits(revisit, **replaced):
    revisit = replace(revisit, **replaced)
    return visit(revisit.before, revisit.masks[0], 0.1), visit(revisit.after, revisit.masks[1])


def from_the_top(before, after):
    return sorted(compare_cracks(align(before, after)), key=lambda crack: crack.at[1])


@cache
def opened_under_a_flash():
    revisit = grainy(("unchanged", 0.3), ("opened", 0.3), ("unchanged", 0.3))
    return visits(revisit, after=relit(np.random.default_rng(1), revisit.after, flash=True))


def test_a_third_of_a_pixel_is_read_under_a_flash_and_not_blamed_on_the_neighbours():
    cracks = from_the_top(*opened_under_a_flash())
    assert classes(cracks) == [("unchanged",), ("grown", "wider"), ("unchanged",)]
    assert [crack.evidence for crack in cracks] == ["texture"] * 3
    for crack, true_mm in zip(cracks, (0, 0.028, 0), strict=True):
        assert abs(crack.width_change_mm - true_mm) < crack.width_change_uncertainty_mm < 0.02
    assert len(movements := cracks[1].movements) >= 8
    assert all(abs(each.opening_mm - 0.028) < each.opening_uncertainty_mm for each in movements)


def test_reversing_a_pair_reverses_each_change_exactly():
    forwards, backwards = align(*opened_under_a_flash()), align(*opened_under_a_flash()[::-1])
    assert forwards.is_reversed != backwards.is_reversed
    there, back = (
        {(each.before_ids, each.after_ids): each for each in compare_cracks(way)} for way in (forwards, backwards)
    )
    assert sorted(classes(back.values())) == [("unchanged",), ("unchanged",), ("unchanged", "narrower")]
    for ids, crack in there.items():
        other = back[ids[::-1]]
        sureness = crack.width_change_px / crack.width_change_uncertainty_px
        assert other.width_change_px / other.width_change_uncertainty_px == pytest.approx(-sureness)
        assert other.width_change_px == pytest.approx(-crack.width_change_px * forwards.registration.zoom, rel=0.05)


def test_slip_is_positive_if_the_far_side_moves_to_the_right():
    revisit = grainy(("unchanged", 0.3), viewpoint=ALIKE)
    # Looking down the photo, across the crack, one's right hand is towards the photo's left.
    before = with_one_side_moved(revisit.before, revisit.lines_px[0], np.array([0.6, 0.001]))
    (crack,) = from_the_top(*visits(revisit, before=before))
    assert "slipped" in crack.notes
    assert crack.slip_px == pytest.approx(0.55, abs=0.12)


def test_an_opening_of_many_pixels_is_followed_and_not_absorbed_by_the_registration():
    (crack,) = from_the_top(*visits(grainy(("opened", 0.3), viewpoint=ALIKE, widening_mm=0.8)))
    assert (crack.change, crack.evidence) == ("grown", "texture")
    assert crack.width_change_mm == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize("distortion", [0.03, -0.03])
def test_lens_distortion_opens_no_crack(distortion):
    revisit = grainy(("unchanged", 0.3), ("opened", 0.3), ("unchanged", 0.3))
    offsets = np.dstack(np.meshgrid(*map(np.arange, SHAPE[::-1]))) - np.array(SHAPE[::-1]) / 2
    sources = (offsets * (1 + distortion * (offsets**2).sum(axis=2, keepdims=True) / 440**2) - offsets[0, 0]).astype(
        "f4"
    )
    after, mask = (
        cv2.remap(each, sources, None, cv2.INTER_LINEAR) for each in (revisit.after, revisit.masks[1].view("u1"))
    )
    cracks = from_the_top(*visits(revisit, after=after, masks=(revisit.masks[0], mask > 0)))
    assert [crack.change for crack in cracks] == ["unchanged", "grown", "unchanged"]
    undistorted_px = [crack.width_change_px for crack in from_the_top(*visits(revisit))]
    assert [crack.width_change_px for crack in cracks] == pytest.approx(undistorted_px, abs=0.05)


@pytest.mark.parametrize(("wider_px", "is_growth"), [(0.55, False), (2.0, True)])
def test_beside_a_step_a_wider_line_counts_only_beyond_what_its_riser_explains(wider_px, is_growth):
    line, texture = (
        replace(Widening.unknown(kind, 1), whole=ChangeEstimate(change_px, 0.5))
        for kind, change_px in (("dark_line", wider_px), ("texture", -0.7))
    )
    seen = SimpleNamespace(presence=[0], stations=SimpleNamespace(widths_px=[3]), parallax_across=np.array([0.3]))
    crack = SimpleNamespace(
        line=line, texture=texture, evidence=seen, obstacle=None, step_px=1, parallax=0.3, is_refuted=True
    )
    assert weigh(crack, 0).best.whole.is_growth == is_growth


def test_a_darker_line_in_another_light_is_not_growth_where_no_texture_can_tell():
    revisit = grainy(("unchanged", 0.3), viewpoint=ALIKE)
    before, after = visits(revisit, before=relit(np.random.default_rng(4), revisit.before, flash=True))
    (with_texture,) = from_the_top(before, after)
    assert (with_texture.change, with_texture.evidence) == ("unchanged", "texture")
    # Excluding a band beside the crack leaves no room for the patches.
    line = revisit.lines_px[0][::20]
    exclusion = {
        "kind": "exclusion",
        "polygon": np.vstack([np.add(line, (0, 24)), np.add(line[::-1], (0, 50))]).tolist(),
    }
    before = type(before)(before.photo.rgb, replace(before.result, corrections=(exclusion,)))
    (without,) = from_the_top(before, after)
    assert (without.change, without.notes, without.width_change_mm) == ("not_covered", ("light_differs",), None)


def test_a_new_crack_must_be_long_and_its_place_must_have_been_sharp():
    revisit = grainy(("new", 0.15), ("unchanged", 0.3), viewpoint=ALIKE)
    assert classes(from_the_top(*visits(revisit))) == [("new",), ("unchanged",)]
    before = revisit.before.copy()
    before[:260] = cv2.GaussianBlur(before, (0, 0), 3)[:260]
    doubtful = from_the_top(*visits(revisit, before=before))[0]
    assert (doubtful.change, doubtful.notes, doubtful.suspected) == ("not_covered", ("poor_view",), "new")
    short = revisit.masks[1].copy()
    short[:260, :330] = short[:260, 365:] = False
    assert classes(from_the_top(*visits(revisit, masks=(revisit.masks[0], short))))[0] == ("not_covered", "faint_line")


def test_the_parallax_is_that_of_the_two_cameras():
    mapping = align(*opened_under_a_flash()).mapping
    (parallax,) = mapping.parallax(np.array([SHAPE[::-1]]) / 2)
    assert np.abs(parallax) == pytest.approx([np.tan(np.radians(12)), 0], abs=0.04)


def readings(rng, opening, heights, parallax, noise=0.1):
    """Extensometers along a crack that runs to the right, and wanders a little."""
    angles = rng.normal(0, 0.15, len(heights))
    tangents, flip = np.column_stack([np.cos(angles), np.sin(angles)]), rng.choice([-1, 1], (len(heights), 1))
    shifts = heights[:, None] * parallax
    parting = np.column_stack([opening + (shifts * across(tangents)).sum(axis=1), -(shifts * tangents).sum(axis=1)])
    return TextureReadings(
        crack=np.zeros(len(heights)),
        points=PITCH * np.cumsum(tangents, axis=0),
        tangents=tangents * flip,
        parallax=np.tile(parallax, (len(heights), 1)),
        parting=parting + rng.normal(0, noise, parting.shape),
        error=np.full(parting.shape, noise),
    )


@settings(max_examples=25)
@given(st.integers(0, 1000), st.floats(-8, 8), st.floats(0, 45))
def test_a_step_seen_aslant_of_the_crack_is_told_from_an_opening(seed, height, angle_deg):
    rng = np.random.default_rng(seed)
    parallax = 0.3 * np.array([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))])
    fitted = fit_opening(readings(rng, 0.3, height + 0.3 * np.sin(np.arange(60) / 5), parallax), width=2)
    assert abs(fitted.whole[0] - 0.3) < 2.5 * fitted.whole_error[0] < 1


def test_the_interval_widens_where_the_parallax_runs_across_the_crack():
    along, crossing = (
        fit_opening(readings(np.random.default_rng(0), 0, np.zeros(12), np.array(parallax)), width=3).whole_error[0]
        for parallax in ((0.4, 0), (0, 0.4))
    )
    assert crossing > 2 * along


def test_patches_span_a_cracks_own_strands_and_stop_at_another_crack():
    x = np.arange(-60.0, 60)
    points = np.vstack([np.column_stack([x, np.full(len(x), y)]) for y in (0, 20, -90)])
    ground = CrackedGround(points, np.ones(len(points)), np.repeat([0, 0, 1], len(x)))
    (offsets,), (is_clear,) = place_patches(np.zeros((1, 2)), np.array([[1.0, 0]]), np.zeros(1), ground, 16, 3)
    assert offsets.tolist() == [[-22, -55, -88], [42, 75, 108]]
    assert is_clear.tolist() == [[True, True, False], [True, True, True]]


@pytest.mark.slow
def test_a_real_crack_seen_twice_by_hand_has_not_moved(real_data):
    comparison = compare(*(real_data / f"overlaps/slab-b/group4_{number}.jpg" for number in (2, 3)))
    main = max(comparison.cracks, key=lambda crack: crack.length_px)
    assert (main.change, main.evidence) == ("unchanged", "texture")
    assert abs(main.width_change_px) < main.width_change_uncertainty_px < 0.2


@pytest.mark.slow
def test_a_real_flash_photo_and_an_earlier_daylight_one_show_no_growth(real_data):
    comparison = compare(*(next(real_data.glob(f"revisits/image_0000{name}_*")) for name in (644, 639)))
    assert comparison.count("unchanged") and not (comparison.count("grown") or comparison.count("new"))


@pytest.mark.slow
def test_summed_errors_do_not_close_a_real_hairline_that_is_still_seen(real_data):
    comparison = compare(*sorted(real_data.glob("revisits/*.jpg")), mm_per_px=0.146)
    widths_mm = [entry.width_mm for crack in comparison.register for entry in crack.entries if entry.references]
    assert min(width_mm for width_mm in widths_mm if width_mm is not None) > 0
