"""The engineer's last word: joins, splits, assessments, other defects and measuring points."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from crackgauge.corrections import (
    Assessment,
    Defect,
    Join,
    MeasuringPoint,
    Reading,
    RectangleScale,
    SetGrade,
    Split,
    TypedScale,
)
from crackgauge.corrections.log import Corrections
from crackgauge.grading import find_scheme, grade_photo
from crackgauge.pipeline.analysis import PhotoAnalysis
from crackgauge.results import PhotoResult
from tests.corrections.test_corrections import ACROSS, analysis_of, corrected, painted, rejection

AASHTO = find_scheme()
LEFT, RIGHT = np.array([[20.0, 150], [190, 150]]), np.array([[250.0, 150], [400, 150]])
RING = np.array([[100.0, 60], [300, 60], [300, 240], [100, 240], [100, 60]])


def darkened(*bands):
    """A wall with level cracks at row 150, each given as (first column, last column, width in pixels)."""
    rgb = painted()
    for first, last, width_px in bands:
        rgb[150 - width_px // 2 : 150 + (width_px + 1) // 2, first : last + 1] = 40
    return rgb


@pytest.fixture(scope="module")
def tapering():
    """A crack that is 0.9 mm wide on the left and 0.5 mm on the right."""
    return darkened((20, 140, 9), (140, 400, 5))


@pytest.fixture(scope="module")
def one(tapering):
    return analysis_of(tapering, ACROSS, thickness=9)


@pytest.fixture(scope="module")
def two(tapering):
    return analysis_of(tapering, LEFT, RIGHT, thickness=9)


def branches(crack):
    return [line.tolist() for line in crack.branches]


def join(*cracks):
    return Join(parts=list(map(branches, cracks)))


def split(x):
    return Split(points=[(x, 135), (x, 165)])


def assessment(crack, grade=None, **stated):
    grade = grade and SetGrade(label=grade, rank=AASHTO.grades.index(grade), scheme=AASHTO.title)
    return Assessment(branches=branches(crack), widest_at=crack.width_max_at, grade=grade, reason="seen", **stated)


def left_to_right(result):
    return sorted(result.cracks, key=lambda crack: crack.branches[0][:, 0].mean())


def test_a_join_adds_up_the_lengths_and_invents_no_crack_in_the_gap(two):
    before = corrected(two)
    after = corrected(two, join(*before.cracks))
    (crack,) = after.cracks
    assert crack.id == 1 and crack.manual and "joined" in crack.flags
    assert crack.length_mm == pytest.approx(sum(each.length_mm for each in before.cracks))
    assert crack.width_max_mm == max(each.width_max_mm for each in before.cracks)
    assert np.array_equal(after.mask, before.mask)


def test_a_short_wide_crack_keeps_its_width_when_it_is_joined_to_a_hairline():
    rgb = darkened((20, 300, 3), (360, 395, 15))
    analysis = analysis_of(rgb, [[20, 150], [300, 150]], [[366, 150], [389, 150]], thickness=11)
    before = corrected(analysis)
    for steps in ([], [split(100)]):
        crack = left_to_right(corrected(analysis, join(*before.cracks), *steps))[-1]
        assert crack.width_max_mm == before.cracks[1].width_max_mm > 1.3 and crack.grade == "CS3"


def test_a_join_survives_a_model_that_breaks_one_part_up_and_misses_the_other(tapering, two):
    joined = join(*corrected(two).cracks)
    later = analysis_of(tapering, [[20, 151], [70, 151]], [[130, 151], [190, 151]], thickness=9)
    assert len(corrected(later).cracks) == 2
    (crack,) = corrected(later, joined).cracks
    assert crack.length_px == pytest.approx(50 + 60 + 150, abs=30)


@settings(max_examples=8, deadline=None)
@given(st.floats(45, 375))
def test_a_split_changes_no_length_width_or_pixel_and_a_join_undoes_it(one, x):
    before, after = corrected(one), corrected(one, split(x))
    left, right = left_to_right(after)
    assert left.branches[0][:, 0].max() == pytest.approx(x, abs=1.5) == right.branches[0][:, 0].min()
    assert max(after.cracks, key=lambda crack: crack.length_px).id == 1
    assert left.length_px + right.length_px == pytest.approx(before.cracks[0].length_px, abs=0.1)
    assert np.array_equal(after.mask, before.mask)
    (whole,) = before.cracks
    assert max(left.width_max_mm, right.width_max_mm) == whole.width_max_mm
    opening_mm2 = sum(part.width_mean_mm * part.length_mm for part in after.cracks)
    assert opening_mm2 == pytest.approx(whole.width_mean_mm * whole.length_mm, rel=1e-3)
    assert len(corrected(one, split(x), join(left, right)).cracks) == 1


def test_a_split_takes_each_side_branch_to_its_own_side():
    lines = ACROSS, [[100, 150], [120, 60]], [[320, 150], [300, 260]]
    left, right = left_to_right(corrected(analysis_of(painted(*lines), *lines), split(200)))
    assert np.concatenate(left.branches)[:, 0].max() < 202 and np.concatenate(right.branches)[:, 0].min() > 198
    assert len(left.branches) == len(right.branches) == 2


def test_a_loop_is_split_only_by_a_line_across_both_its_sides():
    analysis = analysis_of(painted(RING), RING)
    once = corrected(analysis, Split(points=[(200, 40), (200, 80)]))
    assert len(once.cracks) == 1 and "meet elsewhere" in once.corrections[0]["effect"]
    assert len(corrected(analysis, Split(points=[(200, 40), (200, 260)])).cracks) == 2


def test_a_line_across_the_gap_splits_a_joined_crack_and_one_beside_it_does_not(two):
    joined = join(*corrected(two).cracks)
    assert len(corrected(two, joined, split(220)).cracks) == 2
    assert not corrected(two, joined, Split(points=[(220, 100), (220, 140)])).corrections[1]["matched"]


@pytest.mark.parametrize(
    ("stated", "grade"),
    [({"width_mm": 0.2}, "CS1"), ({"width_mm": 2}, "CS3"), ({"grade": "CS1"}, "CS1"), ({"grade": "CS4"}, "CS4")],
)
def test_a_set_value_grades_in_either_direction_and_the_measured_one_stays(one, stated, grade):
    (measured,) = corrected(one).cracks
    result = corrected(one, assessment(measured, note="=1+1", recommendation="Seal", **stated))
    result = PhotoResult.from_record(json.loads(json.dumps(result.record())))
    (crack,) = result.cracks
    assert (crack.grade, crack.measured_grade, result.verdict, result.measured_verdict) == (grade, "CS2", grade, "CS2")
    assert crack.width_max_mm == pytest.approx(measured.width_max_mm) == pytest.approx(0.9, abs=0.1)
    assert crack.graded_width_mm == stated.get("width_mm", crack.width_max_mm)
    assert (crack.note, crack.recommendation, crack.set_reason, crack.manual) == ("=1+1", "Seal", "seen", True)
    assert "As measured, it is CS2" in result.verdict_reason


def test_a_value_cannot_be_set_without_a_reason():
    with pytest.raises(ValidationError, match="Give a reason"):
        Assessment(branches=[ACROSS.tolist()], widest_at=(20, 150), width_mm=0.2, reason=" ")


def test_a_set_width_survives_a_new_model_a_new_scale_and_no_scale(tapering, one):
    stated = assessment(corrected(one).cracks[0], width_mm=0.2, note="spalled edges")
    shorter = analysis_of(tapering, [[30, 152], [370, 149]], thickness=7)
    unscaled = PhotoAnalysis(one.photo, one.detection, None)
    for result in (
        corrected(shorter, stated),
        corrected(analysis_of(tapering), stated),
        corrected(one, stated, TypedScale(mm_per_px=0.05)),
        corrected(unscaled, stated),
    ):
        (crack,) = result.cracks
        assert (crack.set_width_mm, crack.grade, crack.note) == (0.2, "CS1", "spalled edges")


@pytest.mark.parametrize(("width_mm", "expected"), [(2, [2, None]), (0.7, [0.7, None]), (0.2, [0.2, 0.2])])
def test_after_a_split_a_set_width_stays_at_the_widest_point_and_limits_the_other_part(one, width_mm, expected):
    parts = left_to_right(corrected(one, assessment(corrected(one).cracks[0], width_mm=width_mm, note="n"), split(200)))
    assert [part.set_width_mm for part in parts] == expected and [part.note for part in parts] == ["n", "n"]


def test_a_set_width_is_reported_as_lost_when_the_part_that_held_it_is_rejected(one):
    steps = assessment(corrected(one).cracks[0], width_mm=2), split(200), rejection([[20, 150], [198, 150]])
    result = corrected(one, *steps)
    assert result.cracks[0].set_width_mm is None and not result.corrections[0]["matched"]


@pytest.mark.parametrize(
    ("stated", "width_mm", "grade"),
    [
        ({"width_mm": 0.2}, None, "CS2"),
        ({"width_mm": 0.7}, 0.7, "CS2"),
        ({"grade": "CS1"}, None, "CS2"),
        ({"grade": "CS4"}, None, "CS4"),
    ],
)
def test_a_join_never_hides_a_worse_crack_behind_a_set_value(two, stated, width_mm, grade):
    wide, thin = left_to_right(corrected(two))
    (crack,) = corrected(two, assessment(wide, **stated), join(wide, thin)).cracks
    assert (crack.set_width_mm, crack.grade) == (width_mm, grade)
    assert ("partly_assessed" in crack.flags) == (width_mm is None)


def test_a_join_of_two_assessed_cracks_takes_the_worse_value_and_both_notes(two):
    wide, thin = left_to_right(corrected(two))
    steps = assessment(wide, width_mm=0.1, note="a"), assessment(thin, width_mm=0.2, note="b"), join(wide, thin)
    (crack,) = corrected(two, *steps).cracks
    assert (crack.set_width_mm, crack.note) == (0.2, "a\nb")
    (again,) = corrected(two, *steps, assessment(crack, note="c")).cracks
    assert (again.set_width_mm, again.note) == (None, "c")


@pytest.mark.parametrize(
    ("grade", "scheme", "expected"),
    [("CS4", "aashto-prestressed", "CS4"), ("CS1", "aashto-prestressed", "CS3"), ("CS4", "vicroads", "monitor")],
)
def test_under_another_scheme_a_set_grade_can_raise_but_not_lower_and_comes_back_with_its_own(
    one, grade, scheme, expected
):
    result = grade_photo(corrected(one, assessment(corrected(one).cracks[0], grade)), find_scheme(scheme))
    assert result.verdict == expected
    assert ("no longer holds" in result.verdict_reason) == result.verdict_borderline == (grade != expected)
    assert grade_photo(result, AASHTO).verdict == grade


def test_a_set_width_outranks_a_hand_gauge_and_says_so(one):
    result = corrected(one, Reading(x=80, y=150, width_mm=1.5), assessment(corrected(one).cracks[0], width_mm=0.2))
    (crack,) = result.cracks
    assert (crack.grade, crack.measured_grade, crack.reading_mm) == ("CS1", "CS3", 1.5)
    assert "graded_by_reading" not in crack.flags and "hand gauge" in result.corrections[1]["effect"]


def test_an_assessment_that_replaces_another_is_one_step_and_both_are_stored(one, tmp_path):
    crack = corrected(one).cracks[0]
    first = assessment(crack, "CS4")
    second = assessment(crack, note="b", replaces=[first.id])
    Corrections().then("add", first).then("add", second).write(tmp_path / "log.json")
    log = Corrections.read(tmp_path / "log.json")
    assert log.applied == (second,) and log.undone().applied == (first,)


def square(left, top, side):
    return [(left, top), (left + side, top), (left + side, top + side), (left, top + side)]


def test_areas_leave_out_what_is_beyond_the_photo_or_counted_already(one):
    result = corrected(
        one,
        Defect(defect="spall", polygon=square(50, 50, 100)),
        Defect(defect="spall", polygon=square(100, 50, 100)),
        Defect(defect="rust", polygon=square(100, 50, 100)),
        Defect(defect="efflorescence", polygon=square(-50.5, 0, 100)),
        Defect(defect="exposed_bar", polygon=[(0, 0), (100, 100), (100, 0), (0, 100)]),  # it crosses itself
        Defect(defect="spall", polygon=square(60, 60, 10)),
        Defect(defect="rust", polygon=[(5, 5)] * 3),
    )
    result = PhotoResult.from_record(json.loads(json.dumps(result.record())))
    assert [defect.area_mm2 for defect in result.defects] == pytest.approx([100, 50, 100, 50, 50])
    assert all(low < each.area_mm2 < high for each in result.defects for low, high in [each.area_interval_mm2])
    assert [made["matched"] for made in result.corrections[-2:]] == [False, False]


def test_an_area_allows_for_perspective_and_is_in_pixels_without_a_scale(one):
    corners = [(60, 60), (360, 90), (360, 210), (60, 240)]
    slanted = RectangleScale(corners=corners, width_mm=60, height_mm=25)
    # The diagonals of a rectangle cut it into four equal areas, of which the near one looks much the larger.
    centre = (60 + 300 * 180 / 300, 150)
    near, far = (Defect(defect="spall", polygon=[*side, centre]) for side in (corners[::3], corners[1:3]))
    defects = corrected(one, near, far, slanted).defects
    assert [defect.area_mm2 for defect in defects] == pytest.approx([375, 375], rel=0.01)
    (defect,) = corrected(PhotoAnalysis(one.photo, one.detection, None), near).defects
    assert (defect.area_px2, defect.area_mm2) == (pytest.approx(180 * 180 / 2), None)


def test_a_measuring_point_reads_whichever_crack_lies_there(tapering, one):
    point = MeasuringPoint(name="P1", x=300, y=151)
    (fixed,) = PhotoResult.from_record(corrected(one, point).record()).measuring_points
    assert (fixed.name, fixed.measured.crack_id, fixed.measured.width_mm) == ("P1", 1, pytest.approx(0.5, abs=0.06))
    lost = corrected(analysis_of(tapering, LEFT, thickness=9), point)
    assert lost.measuring_points[0].measured.width_mm is None and not lost.corrections[0]["matched"]
