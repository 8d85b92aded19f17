"""Corrections against detections that are given here, so that nothing hangs on a model's weights."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from crackgauge.corrections import (
    CopiedScale,
    Drawn,
    Exclusion,
    ManualScale,
    Reading,
    RectangleScale,
    Rejection,
    TypedScale,
)
from crackgauge.corrections.log import Corrections
from crackgauge.errors import CrackgaugeError
from crackgauge.geometry import resample
from crackgauge.grading import find_scheme
from crackgauge.photos.photo import Photo
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.results import as_record
from crackgauge.scale import Scale
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

SHAPE = (300, 420)
ACROSS = np.array([[20.0, 150], [400, 150]])


def analysis_of(rgb, *lines, thickness=3):
    """As if a model had found just these lines."""
    found = np.zeros(rgb.shape[:2], np.uint8)
    cv2.polylines(found, [np.rint(line).astype(np.int32) for line in lines], False, 200, thickness)
    pixels = np.flatnonzero(found)
    detection = Detection("given", 20, 1, pixels, found.ravel()[pixels])
    return PhotoAnalysis(Photo.of_array(rgb), detection, Scale.uniform(0.1, rgb.shape[1::-1]))


def corrected(analysis, *corrections):
    log = Corrections()
    for correction in corrections:
        log = log.then("add", correction)
    return analysis.draft(find_scheme(), (), log).completed()


def painted(*lines, grey=60):
    rgb = render(Scene(concrete(np.random.default_rng(3), SHAPE), 0.1), Camera.facing(SHAPE, 0.1)).rgb.copy()
    return cv2.polylines(rgb, [np.rint(line).astype(np.int32) for line in lines], False, (grey,) * 3, 2, cv2.LINE_AA)


def roughly(line, off_px=9):
    """A hand's stroke: a few points, each some way off."""
    points = resample(line, 40)
    return Drawn(points=(points + np.outer(np.sin(np.arange(len(points)) + 1), (0, off_px))).tolist())


def rejection(*lines):
    return Rejection(branches=[np.asarray(line).tolist() for line in lines])


@pytest.fixture(scope="module")
def line(wall):
    points = resample(wall.cracks[0].points_px, 1)
    return points[(points[:, 0] > 1) & (points[:, 0] < 418)]


@pytest.mark.parametrize("width_px", [1, 4, 15, 40])
def test_a_rough_stroke_measures_as_the_found_crack_does(width_px):
    rng = np.random.default_rng(2)
    crack = wandering_crack(rng, (4, 15), 0, 33, width_px / 10, wander=0.7, unevenness=0.1)
    view = render(Scene(concrete(rng, SHAPE), 0.1, (crack,)), Camera.facing(SHAPE, 0.1))
    (truth,) = view.cracks
    result = corrected(analysis_of(view.rgb), roughly(truth.points_px))
    (drawn,), (found,) = result.cracks, corrected(analysis_of(view.rgb, truth.points_px, thickness=width_px + 1)).cracks
    assert drawn.manual and "drawn" in drawn.flags and not found.manual and result.corrections[0]["matched"]
    assert np.median(np.linalg.norm(drawn.branches[0][:, None] - truth.points_px, axis=2).min(axis=1)) < 1.5
    assert drawn.length_mm == pytest.approx(truth.length_mm, rel=0.06)
    assert drawn.width_mean_mm == pytest.approx(found.width_mean_mm, rel=0.04, abs=0.01)
    assert result.mask[view.mask].mean() > 0.8


def test_a_stroke_on_a_hairline_stays_there_beside_a_darker_crack():
    rgb = painted(np.add(ACROSS, (0, 16)), grey=20)
    rgb[150, 20:400] = rgb[150, 20:400] * 0.7
    (crack,) = corrected(analysis_of(rgb), roughly(ACROSS, 4)).cracks
    assert np.median(crack.branches[0][:, 1]) == pytest.approx(150, abs=1)


def test_a_stroke_over_sound_concrete_says_so():
    result = corrected(analysis_of(painted()), roughly(ACROSS))
    assert "not_snapped" in result.cracks[0].flags and not result.corrections[0]["matched"]


@pytest.mark.parametrize("seed", range(5))
def test_a_stroke_does_not_snap_to_a_chain_of_grains(seed):
    grains = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=SHAPE), (0, 0), 2.5)
    grey = np.clip(160 + 9 * grains / grains.std(), 0, 255).astype(np.uint8)
    assert "not_snapped" in corrected(analysis_of(np.dstack([grey] * 3)), roughly(ACROSS)).cracks[0].flags


@pytest.mark.parametrize("found", [[slice(0, 200)], [slice(150, 300)], [slice(0, 120), slice(300, None)]])
def test_a_stroke_over_found_pieces_makes_one_crack_of_the_true_length(wall, line, found):
    (whole,) = corrected(analysis_of(wall.rgb, line)).cracks
    (crack,) = corrected(analysis_of(wall.rgb, *(line[piece] for piece in found)), roughly(line)).cracks
    assert (crack.id, crack.manual) == (1, True) and "extended" in crack.flags and "drawn" not in crack.flags
    assert crack.length_px == pytest.approx(whole.length_px, rel=0.04)
    assert crack.width_mean_px == pytest.approx(whole.width_mean_px, rel=0.04)


def test_a_crack_is_called_drawn_until_it_joins_one_that_the_model_found(wall, line):
    strokes = roughly(line[:120], 3), roughly(line[100:220], 3), roughly(line[200:], 3)
    analysis = analysis_of(wall.rgb, line[320:])
    _, drawn = corrected(analysis, *strokes[:2]).cracks
    (joined,) = corrected(analysis, *strokes).cracks
    assert [{"drawn", "extended"} & set(crack.flags) for crack in (drawn, joined)] == [{"drawn"}, {"extended"}]


def test_a_stroke_over_a_found_or_drawn_crack_adds_nothing(wall, line):
    analysis = analysis_of(wall.rgb, line)
    result = corrected(analysis, roughly(line))
    assert as_record(result.cracks) == as_record(corrected(analysis).cracks)
    assert "nothing is added" in result.corrections[0]["effect"]
    once, twice = (corrected(analysis_of(wall.rgb), *(roughly(line, off) for off in offs)) for offs in ([9], [9, -7]))
    assert as_record(twice.cracks) == as_record(once.cracks)


def test_a_dark_detour_beside_a_found_crack_is_not_counted_again():
    rgb = cv2.polylines(
        painted(ACROSS, grey=120), [np.array([[150, 150], [165, 162], [235, 162], [250, 150]])], 0, 0, 2
    )
    (crack,) = corrected(analysis_of(rgb, ACROSS), roughly(ACROSS)).cracks
    assert not crack.manual


def test_a_stroke_across_a_crack_is_a_crack_of_its_own():
    down = np.array([[200.0, 20], [220, 280]])
    result = corrected(analysis_of(painted(ACROSS, down), ACROSS), Drawn(points=np.add(down, (7, 0)).tolist()))
    assert [(crack.id, crack.manual) for crack in result.cracks] == [(1, False), (2, True)]
    assert result.mask[150, 210]


def test_a_rejection_holds_for_another_models_tracing(wall, line):
    other = analysis_of(wall.rgb, np.add(line[8:200], (0, 1.5)), line[240:] - (0, 1.5), thickness=5)
    result = corrected(other, rejection(*corrected(analysis_of(wall.rgb, line)).cracks[0].branches))
    assert len(other.cracks) == 2 and result.cracks == () and not result.mask.any()
    assert result.corrections[0]["matched"]


@pytest.mark.parametrize(
    "real",
    [
        [[200, 20], [200, 280]],
        [[20, 100], [400, 200]],
        [[20, 157], [400, 157]],
        [[200, 150], [320, 260]],
        [[200, 138], [205, 165]],
    ],
    ids=["square across", "at 15 degrees", "7 px beside", "starting on it", "short"],
)
def test_a_rejection_leaves_a_different_crack_alone(real):
    analysis = analysis_of(painted(ACROSS, real), real)
    result = corrected(analysis, rejection(ACROSS))
    assert result.cracks and as_record(result.cracks) == as_record(corrected(analysis).cracks)
    assert not result.corrections[0]["matched"]


def test_a_real_crack_that_another_model_joins_to_a_rejected_one_stays():
    real = np.array([[200.0, 150], [260, 290]])
    analysis = analysis_of(painted(ACROSS, real), ACROSS, real)
    result = corrected(analysis, rejection(ACROSS))
    (crack,) = result.cracks
    assert len(analysis.cracks) == 1 and crack.manual and "trimmed" in crack.flags
    assert crack.length_px == pytest.approx(152, abs=8) and "a part of crack 1" in result.corrections[0]["effect"]
    assert result.mask[220, 230] and not result.mask[:, :180].any() and not result.mask[:, 280:].any()


@pytest.mark.parametrize("thickness", [3, 12])
def test_rejecting_a_side_branch_keeps_the_trunk_whole(thickness):
    analysis = analysis_of(painted(ACROSS), ACROSS, [[200, 150], [203, 185]], thickness=thickness)
    trunk, side = corrected(analysis).cracks[0].branches
    (crack,) = corrected(analysis, rejection(side)).cracks
    assert as_record(crack.branches) == as_record((trunk,))


def test_an_exclusion_takes_its_part_of_the_crack_and_of_the_area():
    analysis = analysis_of(painted(ACROSS), ACROSS)
    result = corrected(analysis, Exclusion(polygon=[(-50, -50), (210, -50), (210, 400), (-50, 400)]))
    (crack,) = result.cracks
    assert crack.manual and crack.length_px == pytest.approx(190, abs=4) and not result.mask[:, :210].any()
    assert result.length_per_area_per_mm == pytest.approx(corrected(analysis).length_per_area_per_mm, rel=0.03)
    everything = corrected(analysis, Exclusion(polygon=[(-9, -9), (2000, -9), (-9, 2000)]))
    assert everything.cracks == () and everything.length_per_area_per_mm is None


def test_the_last_manual_scale_counts_and_readings_stand_beside_our_width(wall, line):
    analysis, (x, y) = analysis_of(wall.rgb, line), line[200]
    scales = [ManualScale(points=((10, 10), (210, 10)), distance_mm=mm) for mm in (5, 80)]
    result = corrected(analysis, *scales, Reading(x=x, y=y + 3, width_mm=1.5), Reading(x=5, y=290, width_mm=0.2))
    assert (result.mm_per_px, result.scale["source"], result.cracks[0].grade) == (0.4, "manual", "CS3")
    assert result.cracks[0].length_mm == pytest.approx(4 * corrected(analysis).cracks[0].length_mm)
    assert [entry["matched"] for entry in result.corrections] == [True, True, True, False]
    near, far = result.readings
    assert near.width_mm == 1.5 and near.measured.width_mm == pytest.approx(1.6, abs=0.4) and not far.measured.width_mm


@pytest.mark.parametrize(("readings_mm", "grade", "manual"), [([0.1], "CS2", False), ([1.5, 0.1], "CS3", True)])
def test_a_crack_is_graded_by_the_greater_of_its_width_and_its_readings(wall, line, readings_mm, grade, manual):
    analysis, (x, y) = analysis_of(wall.rgb, line), line[200]
    result = corrected(
        analysis, *(Reading(x=x, y=y, width_mm=mm) for mm in readings_mm), Reading(x=5, y=290, width_mm=9)
    )
    (crack,), (measured,) = result.cracks, corrected(analysis).cracks
    assert (crack.reading_mm, crack.grade, result.verdict, crack.manual) == (readings_mm[0], grade, grade, manual)
    assert (crack.width_max_mm, crack.width_max_interval_mm) == (measured.width_max_mm, measured.width_max_interval_mm)
    assert result.readings[0].outside_interval and not result.readings[-1].outside_interval


@pytest.mark.parametrize(("reading_mm", "grade", "verdict"), [(0.1, "CS1", "not graded"), (0.5, "CS2", "CS2")])
def test_without_a_scale_a_reading_grades_its_crack_but_never_clears_the_photo(wall, line, reading_mm, grade, verdict):
    scaled, (x, y) = analysis_of(wall.rgb, line), line[200]
    result = corrected(PhotoAnalysis(scaled.photo, scaled.detection, None), Reading(x=x, y=y, width_mm=reading_mm))
    assert (result.cracks[0].grade, result.cracks[0].width_max_mm, result.verdict) == (grade, None, verdict)
    assert result.verdict_borderline == (verdict == "CS2")


def test_a_typed_scale_replaces_the_photo_s_own(wall, line):
    analysis = analysis_of(wall.rgb, line)
    result = corrected(analysis, TypedScale(mm_per_px=0.25))
    assert result.cracks[0].length_mm == pytest.approx(2.5 * corrected(analysis).cracks[0].length_mm)
    assert (result.scale["source"], result.corrections[0]["effect"]) == ("manual", "0.25 mm a pixel, in place of 0.1.")
    with pytest.raises(CrackgaugeError, match="The scale: mm per pixel must be from"):
        corrected(analysis, TypedScale(mm_per_px=5000))


def test_stations_agree_with_probes(wall, line):
    analysis = analysis_of(wall.rgb, line)
    (crack,) = corrected(analysis).cracks
    (along,) = crack.along
    (probe,) = analysis.draft(find_scheme(), [(along.x[9], along.y[9])]).result.probes
    assert (along.width_mm[9], along.low_mm[9], along.high_mm[9]) == pytest.approx((probe.width_mm, *probe.interval_mm))
    assert along.distance_mm[-1] == pytest.approx(crack.length_mm, abs=0.3)


@pytest.mark.parametrize("points", [[(1, 1)], [(1, 1), (float("nan"), 2)], [(1, 1), (1e30, 2)]])
def test_impossible_geometry_is_refused(points):
    with pytest.raises(ValidationError):
        Drawn(points=points)


POINTS = st.tuples(st.integers(-60, 480), st.integers(-60, 360))
ANY = st.one_of(
    st.builds(Drawn, points=st.lists(POINTS, min_size=2, max_size=4), reach_px=st.sampled_from([2, 20, 90])),
    st.builds(Exclusion, polygon=st.lists(POINTS, min_size=3, max_size=5)),
    st.builds(rejection, st.lists(POINTS, min_size=2, max_size=3)),
    st.just(rejection(ACROSS)),
)


@given(st.lists(ANY, min_size=1, max_size=4, unique_by=lambda correction: correction.id))
def test_a_result_depends_on_its_corrections_and_not_on_what_was_tried_before(wall, line, corrections):
    used, fresh = (analysis_of(wall.rgb, line, ACROSS) for _ in range(2))
    try:
        corrected(used, *corrections)
    except CrackgaugeError as error:
        assert "Draw a longer one" in str(error)
        return
    again, direct = (corrected(analysis, *corrections[1:]) for analysis in (used, fresh))
    assert as_record(again.cracks) == as_record(direct.cracks) and np.array_equal(again.mask, direct.mask)
    assert len({crack.id for crack in again.cracks}) == len(again.cracks)
    assert all(np.isfinite(crack.width_max_mm) and crack.length_mm > 0 for crack in again.cracks)


def test_a_copied_scale_is_less_sure_than_its_source_and_needs_the_same_size(wall, line):
    analysis = analysis_of(wall.rgb, line)
    by_points = ManualScale(points=((60, 150), (360, 150)), distance_mm=60)
    copied = CopiedScale(source="a.jpg", size_px=SHAPE, mm_per_px=0.2, relative_error=0.01)
    source, copy = corrected(analysis, by_points), corrected(analysis, copied)
    assert copy.cracks[0].width_max_mm == pytest.approx(source.cracks[0].width_max_mm)
    assert Scale.from_record(copy.scale).relative_error([(210, 150)])[0] > 2 * copied.relative_error
    assert "copied by hand from a.jpg" in corrected(analysis, by_points, copied).scale["description"]
    assert "two points" in corrected(analysis, copied, by_points).scale["description"]
    with pytest.raises(CrackgaugeError, match="another size"):
        corrected(analysis, CopiedScale(source="a.jpg", size_px=(600, 840), mm_per_px=0.2, relative_error=0.01))


def test_a_rectangles_corners_set_the_scale(wall, line):
    corners = (10, 10), (410, 10), (410, 290), (10, 290)
    result = corrected(analysis_of(wall.rgb, line), RectangleScale(corners=corners, width_mm=80, height_mm=56))
    assert result.mm_per_px == pytest.approx(0.2, rel=0.01) and result.hand_scale["kind"] == "rectangle_scale"
    (crack,) = result.cracks
    assert crack.width_mean_mm == pytest.approx(0.2 * crack.width_mean_px, rel=0.01) and result.scale["assumption"]
