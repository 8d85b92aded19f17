"""Tests a paper's claims against our runs: each is supported, not supported or undecided, by a 95% interval.

The intervals are made as those of `studies/intervals.py` are, but for any function of several experiments' scores.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from crackgauge.experiments.studies.intervals import half_width
from crackgauge.experiments.studies.typesetting import Cell, Column, Table

SUPPORTED, NOT_SUPPORTED, UNDECIDED = "supported", "not supported", "undecided"
# One score of one experiment. For each seed it holds the score on the whole test set, followed by any jackknife
# values: the score with each block of test photos left out in turn.
Scores = dict[Hashable, np.ndarray]
Range = tuple[float, float]
UNBOUNDED: Range = (-np.inf, np.inf)
SHARE: Range = (0, 1)


def combined(function: Callable[..., np.ndarray], *scores: Scores) -> Scores:
    """Apply a function, such as a difference, to the scores of several experiments under each seed that all have."""
    seeds = [seed for seed in scores[0] if all(seed in other for other in scores)]
    sizes = {len(each[seed]) for each in scores for seed in seeds}
    shared = np.s_[:] if len(sizes) == 1 else np.s_[:1]  # jackknife values pair up only over the same blocks
    return {seed: function(*(each[seed][shared] for each in scores)) for seed in seeds}


def difference(scores: Scores, others: Scores) -> Scores:
    """Return `scores` minus `others`, paired by seed."""
    return combined(np.subtract, scores, others)


def average(scores: Sequence[Scores]) -> Scores:
    """Return the mean of several experiments' scores, under each seed that all have."""
    return combined(lambda *values: np.mean(values, axis=0), *scores)


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and the half-width of its 95% interval, which is None with one seed."""

    mean: float
    margin: float | None
    covers_photos: bool  # whether the interval also covers the choice of test photos

    @classmethod
    def of(cls, scores: Scores) -> "Estimate | None":
        """Return the estimate from each seed's score and jackknife values, or None if there is no seed."""
        if not scores:
            return None
        values = np.array(list(combined(np.asarray, scores).values()))
        whole, jackknifed = values[:, 0], values[:, 1:].mean(axis=0)
        seeds, blocks = len(whole), len(jackknifed)
        if seeds < 2:
            return cls(float(whole[0]), None, False)
        over_photos = half_width((blocks - 1) * jackknifed.var(), blocks) if blocks > 1 else 0.0
        margin = np.hypot(half_width(whole.var(ddof=1) / seeds, seeds), over_photos)
        return cls(float(whole.mean()), float(margin), blocks > 1)

    def text(self, form: str, possible: Range = UNBOUNDED) -> str:
        """Return the mean and, in brackets, its interval cut to the `possible` values, in the number format `form`."""
        if self.margin is None:
            return format(self.mean, form)
        low, high = np.clip([self.mean - self.margin, self.mean + self.margin], *possible)
        return f"{self.mean:{form}} ({low:{form}} to {high:{form}})"


def estimate_cell(scores: Scores, form: str, possible: Range = UNBOUNDED) -> Cell:
    """Return a table cell with the scores' mean and interval, which is empty if there are no scores."""
    estimate = Estimate.of(scores)
    return estimate.text(form, possible) if estimate else None


@dataclass(frozen=True)
class Claim:
    """What a paper says, and the figure by which we test it.

    Attributes:
        text: The claim, in our words.
        measure: What the figure is.
        scores: Our figure under each seed.
        published: The same figure, worked out from the paper's tables.
        form: The figure's number format.
        is_below: Whether the claim is that the figure lies below `bar`, and not above it.
        bar: The value on whose other side the claim is false.
        obstacle: Why our runs cannot decide the claim, whatever they show.
        possible: The lowest and highest values that the figure can take.
    """

    text: str
    measure: str
    scores: Scores
    published: float | None = None
    form: str = "+.3f"
    is_below: bool = False
    bar: float = 0.0
    obstacle: str | None = None
    possible: Range = UNBOUNDED

    def verdict(self, budget: str) -> str:
        """Return `SUPPORTED`, `NOT_SUPPORTED`, or `UNDECIDED` followed by any reason other than a wide interval."""
        estimate = Estimate.of(self.scores)
        if self.obstacle or not estimate or budget == "smoke":
            return f"{UNDECIDED}: {self.obstacle or ('a smoke run' if estimate else 'not run')}"
        if estimate.margin is None:
            return f"{UNDECIDED}: one seed gives no interval"
        if not abs(estimate.mean - self.bar) > estimate.margin:
            return UNDECIDED
        return SUPPORTED if (estimate.mean < self.bar) == self.is_below else NOT_SUPPORTED


def claims_table(name: str, claims: Sequence[Claim], budget: str, provenance: str) -> Table:
    """Return the table of one paper's claims, each with its verdict, our figure and the paper's."""
    rows: list[list[Cell]] = []
    for claim in claims:
        estimate = Estimate.of(claim.scores)
        is_seeds_only = estimate and estimate.margin is not None and not estimate.covers_photos
        ours = estimate.text(claim.form, claim.possible) + (" †" if is_seeds_only else "") if estimate else None
        published = None if claim.published is None else format(claim.published, claim.form)
        rows.append([claim.text, claim.verdict(budget), claim.measure, ours, published])
    columns = [Column("Claim"), Column("Verdict"), Column("Measure"), Column("Ours"), Column("Paper")]
    method = (
        "A verdict holds for this data and budget alone. The 95% intervals cover the seeds and the choice of test "
        "photos, or only the seeds where marked †. A claim is undecided while its interval leaves both answers open."
    )
    return Table(name, "Claims", columns, rows, [provenance, method])
