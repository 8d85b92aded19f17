"""The settings that the grid search (sweep) of each width regressor tries.

Rao et al. (2022) give only their best random forest's settings, so the grids are ours and include those settings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sklearn.model_selection import ParameterGrid

from crackgauge.errors import SettingsError

Value = str | int | float | None
Params = dict[str, Value]
Grid = Mapping[str, Sequence[Value]]

PAPER_FOREST: Params = {
    "n_estimators": 100,
    "criterion": "absolute_error",
    "max_depth": 90,
    "max_features": "log2",
    "min_samples_leaf": 1,
}

_GRIDS: dict[str, dict[str, Grid]] = {
    "smoke": {
        "rf": {name: (value,) for name, value in PAPER_FOREST.items()} | {"n_estimators": (25, 100)},
        "nn": {"hidden_layer_sizes": ("8",), "alpha": (1.0, 10.0)},
        "svr": {"C": (1.0, 10.0)},
        "gbr": {"n_estimators": (25, 50)},
        "xgbr": {"n_estimators": (25, 50)},
    },
    "cpu": {
        "rf": {
            "n_estimators": (25, 50, 75, 100),
            "criterion": ("squared_error", "absolute_error"),
            "max_depth": (10, 90),
            "max_features": ("log2", 0.33),
            "min_samples_leaf": (1, 3),
        },
        "nn": {"hidden_layer_sizes": ("16", "32x16"), "alpha": (0.1, 1.0, 10.0)},
        "svr": {"C": (1.0, 10.0, 100.0), "epsilon": (0.03, 0.1), "gamma": (0.0001, 0.001, 0.01)},
        "gbr": {
            "n_estimators": (25, 50, 100, 150, 200),
            "learning_rate": (0.03, 0.1),
            "max_depth": (2, 4),
            "max_features": ("sqrt",),
            "subsample": (0.7,),
        },
        "xgbr": {
            "n_estimators": (25, 50, 100, 150, 200),
            "learning_rate": (0.03, 0.1),
            "max_depth": (2, 4),
            "colsample_bytree": (0.3,),
            "subsample": (0.7,),
        },
    },
    "paper": {
        "rf": {
            "n_estimators": (25, 50, 100, 200, 400),
            "criterion": ("squared_error", "absolute_error"),
            "max_depth": (10, 30, 90),
            "max_features": ("log2", "sqrt", 0.33, 1.0),
            "min_samples_leaf": (1, 2, 4),
        },
        "nn": {
            "hidden_layer_sizes": ("16", "64", "32x16", "128x64"),
            "activation": ("relu", "tanh"),
            "alpha": (0.01, 0.1, 1.0, 10.0),
        },
        "svr": {
            "C": (0.1, 1.0, 10.0, 100.0, 1000.0),
            "epsilon": (0.01, 0.03, 0.1, 0.3),
            "gamma": (0.00001, 0.0001, 0.001, 0.01, 0.1),
        },
        "gbr": {
            "n_estimators": (25, 50, 100, 200, 400),
            "learning_rate": (0.03, 0.1, 0.3),
            "loss": ("squared_error", "huber"),
            "max_depth": (2, 3, 4),
            "max_features": ("sqrt", 1.0),
            "subsample": (0.7, 1.0),
        },
        "xgbr": {
            "n_estimators": (25, 50, 100, 200, 400),
            "learning_rate": (0.03, 0.1, 0.3),
            "max_depth": (2, 4, 6),
            "colsample_bytree": (0.3, 1.0),
            "min_child_weight": (1, 5),
            "subsample": (0.7, 1.0),
        },
    },
}


@dataclass(frozen=True)
class ScoredPoint:
    """One combination of a grid's settings, with its cross-validated mean absolute error and Optuna trial number."""

    params: Params
    cv_mae: float
    trial_number: int


def grid_for(regressor: str, budget: str) -> Grid:
    """Return the values to try for each setting of `regressor`, at the budget "smoke", "cpu" or "paper"."""
    if budget not in _GRIDS:
        raise SettingsError(f"Unknown budget {budget!r}: choose from {', '.join(_GRIDS)}.")
    if regressor not in _GRIDS[budget]:
        raise SettingsError(f"Unknown regressor {regressor!r}: choose from {', '.join(_GRIDS[budget])}.")
    return dict(_GRIDS[budget][regressor])


def grid_points(grid: Grid) -> list[Params]:
    """Return every combination of a grid's values. The order is GridSearchCV's, so that ties break the same way."""
    for name, values in grid.items():
        plain = isinstance(values, list | tuple) and all(isinstance(value, Value) for value in values)
        if not plain or not values or len(set(values)) < len(values):
            raise SettingsError(f"The grid's {name} is {values!r}: give a list of different numbers, strings or None.")
    return list(ParameterGrid(dict(grid)))
