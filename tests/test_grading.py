import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.errors import SettingsError
from crackgauge.grading import SCHEMES, find_scheme, grade_photo
from crackgauge.results import CrackResult, PhotoResult


def exact(scheme, width_mm):
    return scheme.grade(width_mm, width_mm, width_mm)


@pytest.mark.parametrize(
    ("name", "inches", "label"),
    [
        ("aashto-reinforced", 0.01199, "CS1"),
        ("aashto-reinforced", 0.012, "CS2"),
        ("aashto-reinforced", 0.05, "CS2"),
        ("aashto-reinforced", 0.05001, "CS3"),
        ("aashto-prestressed", 0.00399, "CS1"),
        ("aashto-prestressed", 0.004, "CS2"),
        ("aashto-prestressed", 0.009, "CS2"),
        ("aashto-prestressed", 0.00901, "CS3"),
    ],
)
def test_aashto_at_its_exact_limits(name, inches, label):
    assert exact(find_scheme(name), inches * 25.4).label == label


@pytest.mark.parametrize(
    ("name", "limit_mm"),
    [
        ("eurocode2-x0", 0.4),
        ("Eurocode 2 XC1", 0.4),
        ("eurocode2-xc2", 0.3),
        ("EUROCODE2_XS3", 0.3),
        ("aci224-dry", 0.41),
        ("ACI 224R humid", 0.3),
        ("aci224-deicing", 0.18),
        ("aci224-seawater", 0.15),
        ("aci224-water-retaining", 0.1),
        ("VicRoads", 0.3),
    ],
)
def test_a_width_at_a_single_limit_is_within_it(name, limit_mm):
    scheme = find_scheme(name)
    assert scheme.lowest_limit_mm == limit_mm
    assert [exact(scheme, width).rank for width in (limit_mm, limit_mm + 1e-4)] == [0, 1]


def test_design_limits_are_not_worded_as_ratings():
    assert exact(find_scheme("eurocode2-xc3"), 0.5).label == "above the 0.3 mm design limit"


@given(st.sampled_from(list(SCHEMES.values())), st.lists(st.floats(0, 2), min_size=3, max_size=3))
def test_borderline_means_that_the_interval_spans_a_limit(scheme, widths):
    low, width, high = sorted(widths)
    grade = scheme.grade(width, low, high)
    assert exact(scheme, low).rank <= grade.rank <= exact(scheme, high).rank
    if any(low + 1e-6 < limit.width_mm < high - 1e-6 for limit in scheme.limits):
        assert grade.borderline
    if not any(low - 1e-6 < limit.width_mm < high + 1e-6 for limit in scheme.limits):
        assert not grade.borderline


@pytest.mark.parametrize(
    "limits",
    [
        "0.1,0.3mm",
        "0.3 MM, 0.1 mm",
        "0,1; 0,3 mm",
        "0,1mm,0,3mm",
        ".1 .3mm",
        "100um 0.03cm",
        "0.1, 0.3, 0.3mm",
        [0.1, 0.3],
    ],
)
def test_own_limits_as_typed(limits):
    assert [limit.width_mm for limit in find_scheme(None, limits).limits] == [0.1, 0.3]


def test_own_limits_keep_their_unit_in_labels():
    scheme = find_scheme(None, "0.012, 1/16 in")
    assert [exact(scheme, mm).label for mm in (0.3048, 0.31, 1.6)] == [
        "up to 0.012 in",
        "above 0.012 in",
        "above 1/16 in",
    ]


@pytest.mark.parametrize(
    ("name", "limits", "cause"),
    [
        ("eurocode2", None, "incomplete.*eurocode2-xc1"),
        ("din", None, "no scheme 'din'"),
        ("vicroads", "0.3mm", "not both"),
        (None, "0.1,0.3", "no unit"),
        (None, "1,5mm", "one limit or two"),
        (None, "0mm", "above zero"),
        (None, "wide", "not a number"),
        (None, [float("nan")], "not a number"),
        (None, " ", "empty"),
    ],
)
def test_refusals_name_the_cause(name, limits, cause):
    with pytest.raises(SettingsError, match=cause):
        find_scheme(name, limits)


@pytest.mark.parametrize(
    ("widths", "smallest_mm", "status", "label", "borderline"),
    [
        ([], None, "no_scale", "not graded", False),
        ([], 0.1, "no_cracks", "no cracks found", False),
        ([], 0.3048, "no_cracks", "no cracks found", False),
        ([], 0.31, "not_assessable", "not assessable", False),
        ([], float("nan"), "not_assessable", "not assessable", False),
        ([0.2], 0.5, "not_assessable", "not assessable", False),
        ([0.2, 0.6], 0.5, "graded", "CS2", False),
        ([0.6], 1.5, "graded", "CS2", True),
        ([3.0, 0.1], 1.5, "graded", "CS3", False),
    ],
)
def test_verdict(widths, smallest_mm, status, label, borderline):
    photo = graded(widths, smallest_mm=smallest_mm)
    assert (photo.verdict_status, photo.verdict, photo.verdict_borderline) == (status, label, borderline)


def crack_of(number, width_mm, candidate=False):
    """`width_mm` is one exact width, or a width with its interval's ends."""
    width, low, high = width_mm if isinstance(width_mm, tuple) else [width_mm] * 3
    in_px = {"width_mean_px": 1, "width_max_px": 1, "width_mean_interval_px": (1, 1), "width_max_interval_px": (1, 1)}
    rest = {"confidence": 1, "length_px": 50, "width_max_at": (0, 0), "orientation_deg": 0, "flags": (), "branches": ()}
    in_mm = {"width_max_mm": width, "width_max_interval_mm": (low, high)}
    return CrackResult(id=number, candidate=candidate, **in_px, **in_mm, **rest)


def graded(cracks, candidates=(), smallest_mm=0.05, limits=None, **fields):
    photo = PhotoResult(
        mm_per_px=smallest_mm and 0.1,
        smallest_width_mm=smallest_mm,
        cracks=tuple(crack_of(number, width) for number, width in enumerate(cracks, 1)),
        candidates=tuple(crack_of(number, width, True) for number, width in enumerate(candidates, len(cracks) + 1)),
        **fields,
    )
    return grade_photo(photo, find_scheme(limits=limits))


def test_a_photo_is_borderline_only_if_its_worst_grade_is_in_doubt():
    wide, just_over, maybe_over = (4, 3.5, 4.5), (0.31, 0.25, 0.4), (0.08, 0.05, 0.35)
    assert not graded([just_over, wide], limits=[0.1, 0.3]).verdict_borderline
    assert graded([just_over], limits=[0.1, 0.3]).verdict_borderline
    assert graded([(0.2, 0.15, 0.25), maybe_over], limits=[0.1, 0.3]).verdict_borderline


@pytest.mark.parametrize(
    ("cracks", "candidates", "status", "label", "borderline"),
    [
        ([], [0.1], "no_cracks", "no cracks found", False),
        ([], [0.1, 0.6], "not_assessable", "not assessable", True),
        ([], [(0.25, 0.2, 0.35)], "not_assessable", "not assessable", True),
        ([0.1], [2.0], "graded", "CS1", True),
        ([0.6], [1.0], "graded", "CS2", False),
        ([2.0], [9.0], "graded", "CS3", False),
    ],
)
def test_a_candidate_never_sets_the_grade_and_never_hides_a_worse_one(cracks, candidates, status, label, borderline):
    photo = graded(cracks, candidates)
    assert (photo.verdict_status, photo.verdict, photo.verdict_borderline) == (status, label, borderline)
    assert ("could raise the grade" in photo.verdict_reason) == borderline and photo.retake_reason is None


@given(*[st.lists(st.floats(0.01, 3), max_size=4)] * 2)
def test_a_firm_verdict_keeps_its_rank_when_every_candidate_is_accepted(cracks, candidates):
    before, after = graded(cracks, candidates), graded(cracks + candidates)
    assert before.verdict_borderline or (before.verdict_rank or 0) == (after.verdict_rank or 0)


@pytest.mark.parametrize(("width_mm", "borderline"), [(2.0, True), (8.0, False)])
def test_a_crack_narrower_than_a_blurred_photo_can_show_has_no_firm_grade(width_mm, borderline):
    photo = graded([width_mm], smallest_mm=3.0, photo_problem="blurred")
    assert (photo.verdict, photo.verdict_borderline, photo.too_blurred) == ("CS3", borderline, True)
