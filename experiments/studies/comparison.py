"""The figures of one table of models by test sets: means over runs, the best of each column, and differences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crackgauge.experiments.evaluation.curves import Panels
from crackgauge.experiments.studies.intervals import PairedComparison, PairedDifference
from crackgauge.experiments.studies.rows import RowOfRuns, find_label, require_comparable
from crackgauge.experiments.studies.score_names import LOWER_IS_BETTER, TOLERANT, heading, stored_name
from crackgauge.experiments.training.record import ScoreRecord

DECIMALS = 3


class Spread(NamedTuple):
    """A score's mean over a row's runs, and its standard deviation between them. Either is None if it is not known."""

    mean: float | None = None
    deviation: float | None = None


class Comparison:
    """The figures of one table. Each row is compared with the one that `baseline` names, or else with the first.

    Attributes:
        rows: The rows, with only those results that can stand beside the others.
        sets: The names of the test sets.
        runs: The training runs of all rows.
        records: The scores of all rows on all sets.
        other_photos: The label and set of each result that is not shown, because it was scored on other photos.
        tolerance_px: The tolerance of the `_tolerant` scores. Those of a result with another one are not shown.
        timed: The device and size of tile whose costs are shown, or None if no row was trained here.
    """

    def __init__(self, rows: Sequence[RowOfRuns], baseline: str | None) -> None:
        labels = [row.label for row in rows]
        baseline = find_label(baseline or labels[0], labels)
        self.runs = [run for row in rows for run in row.runs]
        require_comparable(self.runs)
        self.folds = {run.fold for run in self.runs} or {None}
        self.other_photos: list[tuple[str, str]] = []
        self._photos: dict[tuple[str, int | None], str] = {}
        self.rows = [self._on_the_same_photos(row) for row in rows]
        self.sets = list(dict.fromkeys(name for row in self.rows for name in row.results if self.on(name)))
        self.records = [record for name in self.sets for record in self.on(name)]
        self.baseline = next((row for row in self.rows if row.label == baseline and len(rows) > 1), None)
        self.tolerance_px = Counter(record.tolerance_px for record in self.records).most_common(1)[0][0]
        costs = Counter((run.cost.device, run.cost.tile_px) for run in self.runs)
        self.timed = costs.most_common(1)[0][0] if costs else None
        self.has_curves = any(record.curve for record in self.records)
        self._paired = PairedComparison()

    def _on_the_same_photos(self, row: RowOfRuns) -> RowOfRuns:
        """Return the row without its results on any set of which an earlier row was given other photos."""

        def fits(name: str, record: ScoreRecord) -> bool:
            folds = self.folds if record.fold is None else [record.fold]
            return {self._photos.setdefault((name, fold), record.test_fingerprint) for fold in folds} == {
                record.test_fingerprint
            }

        apart = [name for name, records in row.results.items() if not all(fits(name, record) for record in records)]
        self.other_photos += [(row.label, name) for name in apart]
        return replace(row, results={name: [] if name in apart else own for name, own in row.results.items()})

    def on(self, test_set: str) -> list[ScoreRecord]:
        """Return every row's results on one set."""
        return [record for row in self.rows for record in row.results.get(test_set, ())]

    def heading(self, score: str) -> str:
        """Return a score's name as the table shows it."""
        return heading(score, self.tolerance_px)

    def is_logged(self, score: str) -> bool:
        """Return whether any row has this score."""
        return any(stored_name(score) in record.test_scores for record in self.records)

    def has_every_fold(self, records: Sequence[ScoreRecord]) -> bool:
        """Return whether the records cover each fold, or come from a model that has no folds."""
        return {record.fold for record in records} in (self.folds, {None})

    def _value(self, record: ScoreRecord, score: str) -> float | None:
        if score.endswith(TOLERANT) and record.tolerance_px != self.tolerance_px:
            return None
        if score == "ods" and self.has_curves and not record.curve:  # version 0.1 pooled the photos for it
            return None
        return record.test_scores.get(stored_name(score))

    def spread(self, row: RowOfRuns, test_set: str, score: str) -> Spread:
        """Return a score's mean over a row's runs, weighting folds equally, and its deviation between runs.

        Both are None if the row lacks a fold or the score. The deviation is None for a single run.
        """
        records = row.results.get(test_set, ())
        values = np.array([self._value(record, score) for record in records], float)
        if not self.has_every_fold(records) or np.isnan(values).any():
            return Spread()
        folds = np.array([record.fold or 0 for record in records])
        mean = float(np.mean([values[folds == fold].mean() for fold in np.unique(folds)]))
        return Spread(mean, float(values.std(ddof=1)) if len(values) > 1 else None)

    def is_best(self, row: RowOfRuns, test_set: str, score: str) -> bool:
        """Return whether a row's mean, as rounded for the table, is the best of at least two in its column."""
        is_lower = score in LOWER_IS_BETTER or any(score in record.lower_is_better for record in self.records)
        own, *means = (self.spread(each, test_set, score).mean for each in (row, *self.rows))
        shown = [round(mean, DECIMALS) for mean in means if mean is not None]
        return own is not None and len(shown) > 1 and round(own, DECIMALS) == (min if is_lower else max)(shown)

    def difference(self, row: RowOfRuns, test_set: str, score: str) -> PairedDifference | None:
        """Return how much higher a row scores than the baseline, or None if the two cannot be compared."""
        if self.baseline is None or row is self.baseline:
            return None
        if any(self.spread(each, test_set, score).mean is None for each in (row, self.baseline)):
            return None
        return self._paired.difference(row.results[test_set], self.baseline.results[test_set], score)

    def cost(self, row: RowOfRuns) -> list[float | None]:
        """Return the medians of a row's parameters in millions, and of its GFLOPs and milliseconds for one tile."""
        costs = [run.cost for run in row.runs]
        figures = (
            [cost.parameters / 1e6 for cost in costs],
            [cost.gflops for cost in costs if self.timed and cost.tile_px == self.timed[1]],
            [cost.ms_per_tile for cost in costs if (cost.device, cost.tile_px) == self.timed],
        )
        return [float(np.median(values)) if values else None for values in figures]

    def curves(self) -> Panels:
        """Return the results that have a precision-recall curve, by set and then by row."""
        panels = {
            name: {
                row.label: own
                for row in self.rows
                if self.has_every_fold(own := row.results.get(name, ())) and all(record.curve for record in own)
            }
            for name in self.sets
        }
        return {name: rows for name, rows in panels.items() if rows}
