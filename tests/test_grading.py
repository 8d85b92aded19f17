import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.errors import SettingsError
from crackgauge.grading import SCHEMES, Grade, assess, find_scheme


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
    scheme = find_scheme()
    verdict = assess(scheme, [exact(scheme, width) for width in widths], smallest_mm)
    assert (verdict.status, verdict.label, verdict.borderline) == (status, label, borderline)


def test_a_borderline_worst_crack_makes_the_verdict_borderline():
    assert assess(find_scheme(), [Grade("CS2", 1, 1, 1), Grade("CS2", 1, 1, 2)], 0.1).borderline


def test_a_photo_is_borderline_only_if_its_worst_grade_is_in_doubt():
    scheme = find_scheme(limits=[0.1, 0.3])
    wide, just_over, maybe_over = (
        scheme.grade(4, 3.5, 4.5),
        scheme.grade(0.31, 0.25, 0.4),
        scheme.grade(0.08, 0.05, 0.35),
    )
    assert not assess(scheme, [just_over, wide], 0.05).borderline
    assert assess(scheme, [just_over], 0.05).borderline
    assert assess(scheme, [scheme.grade(0.2, 0.15, 0.25), maybe_over], 0.05).borderline
