"""When a history gets a yearly rate, and how its changes are worded."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.change.rates import DEVIATIONS, add_up, fit_rate
from crackgauge.change.results import CrackChange, VisitSummary
from crackgauge.outputs.changes.words import growth_text, plus_minus

YEARS = "2020-05-01", "2021-05-01", "2022-05-01", "2023-05-01"


def rate(openings_mm, dates=YEARS, temperatures=(None,) * 4, uncertainty_mm=0.02):
    """`openings_mm` holds the step up to each visit after the first."""
    visits = [
        VisitSummary(number=number, date=dates[number - 1], temperature_c=temperatures[number - 1])
        for number in range(1, len(openings_mm) + 2)
    ]
    steps = {
        number: (number - 1, each, uncertainty_mm) for number, each in enumerate(openings_mm, 2) if each is not None
    }
    return fit_rate(add_up(steps), visits, "mm", is_thermal=True)


@pytest.mark.parametrize(
    ("arguments", "why_not"),
    [
        (([0.1],), "too_few_visits"),
        (([0.1, 0.1], ("2020-05-01", None, "2022-05-01")), "too_few_visits"),
        (([0.1, 0.1], ("2020-05-01", "2020-05-01", "2022-05-01")), "too_few_visits"),
        (([0.1, None, 0.1],), "too_few_visits"),
        (([0.1, 0.1], YEARS[::-1]), "dates_contradict"),
        (([0.005, 0.01],), "no_trend"),
        (([0.3, -0.2, 0.1],), "no_trend"),
        (([0.1, 0.1], ("2020-08-01", "2020-10-01", "2020-12-01")), "too_short"),
        (([0.1, 0.1], YEARS, (30, 15, 0)), "temperature"),
    ],
)
def test_no_rate_is_given_without_support(arguments, why_not):
    found = rate(*arguments)
    assert (found.why_not, found.per_year_mm) == (why_not, None)


def test_a_rate_is_told_apart_from_temperature():
    temperatures = np.array([25, 5, 20, 0])
    found = rate(0.05 - 0.008 * np.diff(temperatures), YEARS, temperatures.tolist())
    assert found.allows_for_temperature and found.per_year_mm == pytest.approx(0.05, abs=0.003)
    assert rate([0.1, 0.1], YEARS, (15, 14.5, 14)).per_year_mm == pytest.approx(0.1, abs=0.005)
    assert rate([0.1, 0.1, 0.1], (YEARS[0], None, *YEARS[2:])).per_year_mm == pytest.approx(0.1, abs=0.001)


def test_a_steady_crack_seldom_gets_a_rate_and_a_rate_holds_the_truth():
    errors = np.random.default_rng(3).normal(0, 0.02 / DEVIATIONS, (300, 3))
    assert np.mean([rate(each).why_not is None for each in errors]) < 0.03
    found = [rate(0.05 + each) for each in errors]
    assert np.mean([abs(each.per_year_mm - 0.05) < each.per_year_uncertainty_mm for each in found]) > 0.97


@given(st.floats(0.002, 50), st.floats(1.06, 30))
def test_a_sure_change_is_printed_as_larger_than_its_uncertainty(uncertainty, ratio):
    value, printed = map(float, re.findall(r"[\d.]+", plus_minus(ratio * uncertainty, uncertainty, "mm")))
    assert value > printed > 0


def test_a_crack_that_only_lengthened_is_not_said_to_have_widened():
    figures = {"width_change_mm": 0.001, "width_change_uncertainty_mm": 0.05, "length_mm": 90.0}
    figures |= {"length_change_mm": 12.0, "length_change_uncertainty_mm": 3.0}
    assert (
        growth_text(CrackChange(change="grown", notes=("longer",), **figures)) == "longer by 12\u00a0±\u00a03\u00a0mm"
    )
