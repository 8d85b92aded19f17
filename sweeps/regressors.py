"""The five regressors of Rao et al. (2022), each of which predicts a crack's width from a row of pixels across it."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from threadpoolctl import ThreadpoolController
from xgboost import XGBRegressor

from crackgauge.errors import DataError, SettingsError
from crackgauge.sweeps.grids import Params

_MODELS: dict[str, Callable[[], BaseEstimator]] = {
    "rf": RandomForestRegressor,
    # L-BFGS suits a few hundred rows; scikit-learn's Adam would also swallow Ctrl-C and return a half-trained network.
    "nn": partial(MLPRegressor, solver="lbfgs", max_iter=100),
    "svr": SVR,
    "gbr": GradientBoostingRegressor,
    "xgbr": partial(XGBRegressor, n_jobs=1),
}
REGRESSORS = tuple(_MODELS)

_thread_pools = cache(ThreadpoolController)


class WidthRegressor(RegressorMixin, BaseEstimator):
    """A scikit-learn regressor that standardises the data if `model` needs it, and never predicts a negative width.

    All feature columns are divided by one common scale. They have the same unit, and scaling each separately would
    inflate the pixels at the ends of a mask row, which are rarely crack.
    """

    def __init__(self, model: BaseEstimator) -> None:
        self.model = model

    def fit(self, features: np.ndarray, targets: np.ndarray) -> Self:
        """Fit on N rows of F features, of shape (N, F), and their N crack widths. Return this regressor."""
        self.row_mean_, self.row_scale_ = np.zeros(features.shape[1], np.float32), np.float32(1)
        self.width_mean_, self.width_scale_ = 0.0, 1.0
        if isinstance(self.model, MLPRegressor | SVR):
            self.row_mean_ = features.mean(axis=0, dtype=float).astype(np.float32)
            self.row_scale_ = np.float32(np.sqrt(features.var(axis=0, dtype=float).mean()) or 1)
            self.width_mean_, self.width_scale_ = float(targets.mean()), float(targets.std() or 1)
        inputs, outputs = self._scaled(features), (targets - self.width_mean_) / self.width_scale_
        # One thread is the fastest at this size, and gives the same sums on any number of cores.
        with _thread_pools().limit(limits=1), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the cap on iterations is deliberate
            self.model_ = clone(self.model).fit(inputs, outputs)
        return self

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return a crack width for each row of features, in the unit of the widths that `fit` was given."""
        return np.maximum(self._outputs(self._scaled(features)).astype(float) * self.width_scale_ + self.width_mean_, 0)

    def _scaled(self, features: np.ndarray) -> np.ndarray:
        return (np.asarray(features, np.float32) - self.row_mean_) / self.row_scale_

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.model_.predict(inputs)


def build_regressor(regressor: str, params: Params, seed: int) -> WidthRegressor:
    """Return an unfitted, seeded width regressor: "rf", "nn", "svr", "gbr" or "xgbr".

    `params` are settings of the scikit-learn or XGBoost model, but layer sizes are written as "32x16".
    """
    if regressor not in _MODELS:
        raise SettingsError(f"Unknown regressor {regressor!r}: choose from {', '.join(REGRESSORS)}.")
    model = _MODELS[regressor]()
    known = model.get_params()
    if unknown := sorted(params.keys() - known.keys()):
        raise SettingsError(f"{regressor} has no setting {', '.join(unknown)}: choose from {', '.join(known)}.")
    settings: dict[str, object] = {"random_state": seed, **params} if "random_state" in known else {**params}
    if "hidden_layer_sizes" in params:
        sizes = str(params["hidden_layer_sizes"]).lower().split("x")
        if not all(size.strip().isdecimal() for size in sizes):
            raise SettingsError(f"Write hidden_layer_sizes as '16' or '32x16', not {params['hidden_layer_sizes']!r}.")
        settings["hidden_layer_sizes"] = tuple(map(int, sizes))
    return WidthRegressor(model.set_params(**settings))


def checked_rows(features: ArrayLike, targets: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return feature rows (N, F) as float32, as ONNX takes them, and their N widths. Bad values raise DataError."""
    rows, widths = np.ascontiguousarray(features, np.float32), np.asarray(targets, float)
    if rows.ndim != 2 or not rows.size or widths.shape != rows.shape[:1]:
        raise DataError(f"Give one width for each row: the rows have shape {rows.shape} and the widths {widths.shape}.")
    if (bad := np.flatnonzero(~(np.isfinite(rows).all(axis=1) & np.isfinite(widths) & (widths >= 0)))).size:
        raise DataError(f"Row {bad[0]} has a missing value or a negative width: correct it or leave it out.")
    return rows, widths


def fit_regressor(regressor: str, params: Params, features: ArrayLike, targets: ArrayLike, seed: int) -> WidthRegressor:
    """Fit and return a crack width regressor with fixed settings, such as a grid search's `best_params`.

    Args:
        regressor: "rf", "nn", "svr", "gbr" or "xgbr".
        params: Settings of the scikit-learn or XGBoost model. Layer sizes are written as "32x16".
        features: A row of features for each width, such as mask pixels across the crack, of shape (N, F).
        targets: The N widths, in the unit that the regressor is to predict.
        seed: Seeds the model.
    """
    return build_regressor(regressor, params, seed).fit(*checked_rows(features, targets))


def regression_scores(truth: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Return `rmse`, `mae` and `max_error` in the unit of the values, and `r2` if there are at least two values."""
    scores = {
        "rmse": float(metrics.root_mean_squared_error(truth, predicted)),
        "mae": float(metrics.mean_absolute_error(truth, predicted)),
        "max_error": float(metrics.max_error(truth, predicted)),
    }
    return scores | ({"r2": float(metrics.r2_score(truth, predicted))} if np.size(truth) > 1 else {})
