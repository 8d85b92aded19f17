"""Cross-validation that fits once for all the grid points whose models are parts of one larger model.

The first n trees of a seeded ensemble are the ensemble of n trees, and a forest's tree that stays short of a depth
limit is the same without it. So the scores are those that a fit for each point would give.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import GroupKFold

from crackgauge.errors import DataError, SettingsError
from crackgauge.sweeps.forests import predict_by_tree
from crackgauge.sweeps.grids import Params
from crackgauge.sweeps.regressors import build_regressor

FOLD_COUNT = 5
DEFAULT_TREE_COUNT = 100  # in scikit-learn and in XGBoost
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
        """The widths that each point's model gives the test rows: (points, rows)."""
        rows, widths, unseen = self.rows[train], self.widths[train], self.rows[test]
        if self.regressor not in _SHARED_SETTINGS:
            return build_regressor(self.regressor, family[0], self.seed).fit(rows, widths).predict(unseen)[np.newaxis]

        counts = [_whole_number(point, "n_estimators") or DEFAULT_TREE_COUNT for point in family]
        largest = build_regressor(self.regressor, family[0] | {"n_estimators": max(counts)}, self.seed)
        if self.regressor == "rf":
            limits = [_whole_number(point, "max_depth") for point in family]
            by_limit = predict_by_tree(largest.model, set(limits), rows, widths, unseen)
            return np.array([by_limit[limit][:count].mean(axis=0) for limit, count in zip(limits, counts, strict=True)])

        model, inputs = largest.fit(rows, widths).model_, largest.scaled(unseen)
        if self.regressor == "gbr":
            stages = list(model.staged_predict(inputs))
            outputs = [stages[min(count, len(stages)) - 1] for count in counts]  # it may have stopped early
        else:
            outputs = [model.predict(inputs, iteration_range=(0, count)) for count in counts]
        return largest.as_widths(np.array(outputs))


def _whole_number(point: Params, name: str) -> int | None:
    """The library checks only the values that are fitted, so the shared ones are checked here."""
    value = point.get(name)
    if value is None or (isinstance(value, int) and value >= 1):
        return value
    raise SettingsError(f"The grid's {name} has {value!r}: give whole numbers from 1 up.")
