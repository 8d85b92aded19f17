"""95% confidence intervals for the difference between two table rows, from runs paired by seed and fold.

A score varies with the seed, with the fold and with the choice of test photos. Each source has its own variance and
degrees of freedom, so each gets its own t half-width, and those add in squares (Banerjee, 1961). With few seeds that
errs on the wide side, where Welch's pooled degrees of freedom would give too narrow an interval.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crackgauge import scoring
from crackgauge.experiments.training.record import ScoreRecord
from crackgauge.storage import fingerprint

LEVEL = 0.95
PERCENT = f"{LEVEL:.0%}"
_FIXED: list[Any] = [None]  # the folds or the seeds of models that have none
_MAX_BLOCKS = 50  # blocks of photo groups in the jackknife; more would lower its t value by under 3%


@dataclass(frozen=True)
class PairedDifference:
    """How much higher one row of a results table scores than another, with 95% confidence intervals.

    A half-width is None if there are too few seeds, folds or groups of test photos to estimate it.

    Attributes:
        mean: The mean difference.
        pairs: The number of pairs of runs.
        over_seeds: The half-width of the interval for retraining both with new seeds and testing on the same photos.
        overall: The half-width of the interval that also covers other photos of the same kind.
    """

    mean: float
    pairs: int
    over_seeds: float | None
    overall: float | None


def half_width(variance: float, count: int) -> float:
    """Return the half-width of the 95% t interval of a mean with this `variance`, estimated from `count` values."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, (1 + LEVEL) / 2) * np.sqrt(variance))


def _over_seeds(differences: np.ndarray) -> float | None:
    means = differences.mean(axis=0)
    return half_width(means.var(ddof=1) / len(means), len(means)) if len(means) > 1 else None


def _over_folds(differences: np.ndarray) -> float:
    """Return the half-width of the 95% interval over folds, from score differences of shape (folds, seeds).

    It uses Nadeau and Bengio's corrected variance, because folds share most of their training photos.
    """
    means, count = differences.mean(axis=1), len(differences)
    return half_width(means.var(ddof=1) * (1 / count + 1 / (count - 1)), count)


def _over_photos(jackknifed: np.ndarray) -> float | None:
    count = len(jackknifed)
    return half_width((count - 1) * jackknifed.var(), count) if count > 1 else None


def scores_without_each_block(run: ScoreRecord) -> dict[str, np.ndarray]:
    """Return each score's jackknife values: the score with each block of test photos left out in turn.

    A block holds whole groups of related photos. The arrays are empty if all test photos are in one group.
    """
    groups = sorted({photo.group for photo in run.photos}, key=fingerprint)
    if len(groups) < 2:
        return defaultdict(lambda: np.empty(0))
    block_of = {group: place % _MAX_BLOCKS for place, group in enumerate(groups)}
    blocks: list[list[dict[str, int]]] = [[] for _ in groups[:_MAX_BLOCKS]]
    for photo in run.photos:
        blocks[block_of[photo.group]].append(photo.counts)

    block_counts = [scoring.pool(block) for block in blocks]
    total = scoring.pool(block_counts)
    pooled = [scoring.scores([{name: total[name] - counts[name] for name in total}]) for counts in block_counts]
    without = {score: np.array([scores[score] for scores in pooled]) for score in pooled[0]}

    sizes, within = np.array([len(block) for block in blocks]), [scoring.scores(block) for block in blocks]
    for score in (f"photo_{name}" for name in scoring.PER_PHOTO_SCORES):  # means over photos do not pool
        sums = sizes * [scores[score] for scores in within]
        without[score] = (sums.sum() - sums) / (sizes.sum() - sizes)
    return without


def _result_for(records: Sequence[ScoreRecord], fold: int | None, seed: int | None) -> ScoreRecord | None:
    """Return the record of this fold and seed. A model that was not trained here has one that stands for them all."""
    return next((own for own in records if own.fold in (fold, None) and own.seed in (seed, None)), None)


class PairedComparison:
    """Computes score differences between table rows, and caches each run's jackknife values for reuse."""

    def __init__(self) -> None:
        self._without: dict[tuple, dict[str, np.ndarray]] = {}

    def _jackknifed(self, run: ScoreRecord, score: str) -> np.ndarray:
        if (key := (run.key, run.seed, run.test_fingerprint)) not in self._without:
            self._without[key] = scores_without_each_block(run)
        return self._without[key][score]

    def difference(
        self, runs: Sequence[ScoreRecord], baseline: Sequence[ScoreRecord], score: str
    ) -> PairedDifference | None:
        """Return the mean of `score` in `runs` minus that in `baseline`, with its 95% intervals.

        Runs are paired by fold and seed. Only seeds that both have on every fold count; with none, return None. A
        model without seeds, such as one with saved predictions, counts as fixed.
        """
        both = (*baseline, *runs)
        folds = [*dict.fromkeys(run.fold for run in both if run.fold is not None)] or _FIXED
        seeds = sorted({run.seed for run in both if run.seed is not None}) or _FIXED
        seeds = [seed for seed in seeds if all(_result_for(row, at, seed) for row in (runs, baseline) for at in folds)]
        found = ((_result_for(runs, at, seed), _result_for(baseline, at, seed)) for at in folds for seed in seeds)
        if not (pairs := [(run, base) for run, base in found if run and base]):
            return None
        gaps = [run.test_scores[score] - base.test_scores[score] for run, base in pairs]
        differences = np.reshape(gaps, (len(folds), len(seeds)))

        over_seeds = _over_seeds(differences)
        sources = [0.0 if seeds == _FIXED else over_seeds]
        if len(folds) > 1:  # with one seed, the variation between seeds is part of that between folds
            sources = [_over_folds(differences), over_seeds or 0.0]
        if len({run.test_fingerprint for run, _ in pairs}) == 1:  # otherwise the folds already vary the photos
            without = [self._jackknifed(run, score) - self._jackknifed(base, score) for run, base in pairs]
            sources.append(_over_photos(np.mean(without, axis=0)))
        overall = None if None in sources else float(np.linalg.norm(np.array(sources)))
        return PairedDifference(float(differences.mean()), len(pairs), over_seeds, overall)
