"""The verdicts on the papers' claims."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from crackgauge.experiments.papers.report.claims import Claim, Estimate, average, claims_table, difference
from crackgauge.experiments.papers.report.contents import contents_table


def by_seed(*values):
    return {seed: np.atleast_1d(np.array(value, float)) for seed, value in enumerate(values)}


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=6, unique=True).filter(lambda values: np.ptp(values) > 1e-3))
def test_the_interval_over_seeds_is_students(values):
    estimate = Estimate.of(by_seed(*values))
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.mean - estimate.margin, estimate.mean + estimate.margin) == pytest.approx((low, high), abs=1e-9)


def test_the_jackknife_of_a_mean_over_photos_gives_students_interval_over_photos():
    photos = np.random.default_rng(0).normal(size=12)
    scores = [photos.mean(), *(np.delete(photos, index).mean() for index in range(12))]
    estimate = Estimate.of(by_seed(scores, scores))
    assert estimate.mean + estimate.margin == pytest.approx(stats.ttest_1samp(photos, 0).confidence_interval().high)
    assert estimate.covers_photos


def test_experiments_are_paired_by_the_seeds_that_all_have():
    gains = difference(average([by_seed(1, 2, 3), by_seed(3, 6)]), by_seed(1, 1, 1))
    assert {seed: gain.tolist() for seed, gain in gains.items()} == {0: [1], 1: [3]}
    assert not Estimate.of(difference(by_seed([1, 2, 3], [2, 3, 5]), by_seed(0, 0))).covers_photos


@pytest.mark.parametrize(
    ("scores", "options", "budget", "verdict"),
    [
        (by_seed(0.10, 0.11, 0.12), {}, "cpu", "supported"),
        (by_seed(0.10, 0.11, 0.12), {"is_below": True}, "cpu", "not supported"),
        (by_seed(0.10, 0.11, 0.12), {"bar": 0.2}, "paper", "not supported"),
        (by_seed(0.01, 0.11, 0.21), {}, "cpu", "undecided"),
        (by_seed(0, 0, 0), {"is_below": True}, "cpu", "undecided"),
        (by_seed(0.1, np.nan, 0.1), {}, "cpu", "undecided"),
        (by_seed(0.5), {}, "cpu", "undecided: one seed gives no interval"),
        ({}, {}, "cpu", "undecided: not run"),
        (by_seed(0.10, 0.11, 0.12), {}, "smoke", "undecided: a smoke run"),
        (by_seed(0.10, 0.11, 0.12), {"obstacle": "other beams"}, "cpu", "undecided: other beams"),
    ],
)
def test_a_claim_is_decided_only_by_an_interval_that_lies_on_one_side(scores, options, budget, verdict):
    assert Claim("It helps.", "The gain", scores, **options).verdict(budget) == verdict


def test_an_interval_that_leaves_out_the_choice_of_photos_is_marked():
    table = claims_table("claims", [Claim("It helps.", "The gain", by_seed(0.10, 0.11, 0.12), 0.05)], "cpu", "Data.")
    assert table.texts() == [["It helps.", "supported", "The gain", "+0.110 (+0.085 to +0.135) †", "+0.050"]]


def test_an_interval_stops_at_the_highest_value_that_its_score_can_take():
    claim = Claim("It fits.", "Its R²", by_seed(0.90, 0.95, 1.0), form=".2f", possible=(-np.inf, 1))
    assert claims_table("claims", [claim], "cpu", "Data.").texts()[0][3] == "0.95 (0.83 to 1.00) †"


def test_the_contents_name_a_version_of_ours_or_say_why_there_is_none():
    assert all(ours.startswith(("None: ", f"paper{paper}-")) for paper, _, _, ours in contents_table().texts())
