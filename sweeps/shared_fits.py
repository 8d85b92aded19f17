"""Cross-validation that fits once for all the grid points whose models are parts of one larger model.

The first n trees of a seeded ensemble are the ensemble of n trees, and a forest that never reaches a depth limit is
the same under any higher one. So the scores are those that a fit for each point would give.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import GroupKFold

from crackgauge.errors import DataError, SettingsError
from crackgauge.sweeps.grids import Params
from crackgauge.sweeps.regressors import WidthRegressor, build_regressor

FOLD_COUNT = 5
NO_LIMIT = 2**31
_SHARED_SETTINGS = {"rf": ("n_estimators", "max_depth"), "gbr": ("n_estimators",), "xgbr": ("n_estimators",)}

Fold = tuple[np.ndarray, np.ndarray]


def grouped_folds(groups: np.ndarray, seed: int) -> list[Fold]:
    """Indices to fit on and to score on, five times, or once for each group if there are fewer. No group is parted."""
    group_count = len(np.unique(groups))
    if group_count < 2:
        raise DataError("Cross-validation needs rows from at least two groups: add frames, beams or runs.")
    return list(GroupKFold(min(FOLD_COUNT, group_count), shuffle=True, random_state=seed).split(groups, groups=groups))


def families(regressor: str, points: list[Params]) -> list[list[Params]]:
    """Gather the points that can share their fits."""
    shared = _SHARED_SETTINGS.get(regressor, ())
    gathered = defaultdict(list)
    for point in points:
        gathered[tuple(value for name, value in point.items() if name not in shared)].append(point)
    return list(gathered.values())


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The objective of a sweep: for each point of a family, the mean over the folds of its mean absolute error."""

    regressor: str
    rows: np.ndarray
    widths: np.ndarray
    mm_per_unit: np.ndarray
    folds: list[Fold]
    seed: int

    def __call__(self, family: list[Params]) -> list[float]:
        errors = [
            (np.abs(self._predict(family, train, test) - self.widths[test]) * self.mm_per_unit[test]).mean(axis=1)
            for train, test in self.folds
        ]
        return np.mean(errors, axis=0).tolist()

    def _predict(self, family: list[Params], train: np.ndarray, test: np.ndarray) -> np.ndarray:
        def fit(params: Params) -> WidthRegressor:
            return build_regressor(self.regressor, params, self.seed).fit(self.rows[train], self.widths[train])

        if len(family) == 1:
            return fit(family[0]).predict(self.rows[test])[np.newaxis]

        counts = [_count(point, "n_estimators", default=100) for point in family]
        limits = [_count(point, "max_depth", default=NO_LIMIT) for point in family]
        predicted = np.empty((len(family), len(test)))
        reached = NO_LIMIT
        for limit in sorted(set(limits), reverse=True):
            # A tree that only touches its limit may still differ: it skips a random draw there.
            if reached >= limit:
                estimator = fit(family[limits.index(limit)] | {"n_estimators": max(counts)})
                by_count = self._predict_by_tree_count(estimator, self.rows[test], set(counts))
                reached = _depth_reached(estimator) if self.regressor == "rf" else NO_LIMIT
            for index in np.flatnonzero(np.equal(limits, limit)):
                predicted[index] = by_count[counts[index]]
        return predicted

    def _predict_by_tree_count(
        self, estimator: WidthRegressor, rows: np.ndarray, counts: set[int]
    ) -> dict[int, np.ndarray]:
        model, rows = estimator.model_, estimator.scaled(rows)
        if self.regressor == "rf":
            sums = np.cumsum([tree.predict(rows, check_input=False) for tree in model.estimators_], axis=0)
            outputs = {count: sums[count - 1] / count for count in counts}
        elif self.regressor == "gbr":
            stages = list(model.staged_predict(rows))
            outputs = {count: stages[min(count, len(stages)) - 1] for count in counts}  # it may have stopped early
        else:
            outputs = {count: model.predict(rows, iteration_range=(0, count)) for count in counts}
        return {count: estimator.as_widths(output) for count, output in outputs.items()}


def _count(point: Params, name: str, default: int) -> int:
    """The library checks only the values that are fitted, so the others are checked here."""
    value = point.get(name)
    if value is None:
        return default
    if not isinstance(value, int) or value < 1:
        raise SettingsError(f"The grid's {name} has {value!r}: give whole numbers from 1 up.")
    return value


def _depth_reached(forest: WidthRegressor) -> int:
    return max(tree.tree_.max_depth for tree in forest.model_.estimators_)
