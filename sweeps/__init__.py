"""Width regressors, their grids, and grid searches kept in Optuna and mirrored in MLflow."""

from crackgauge.sweeps.export import regressor_to_onnx
from crackgauge.sweeps.grids import Grid, Params, grid_for
from crackgauge.sweeps.profiles import ProfileSweep, profile_features, sweep_profiles
from crackgauge.sweeps.regressors import REGRESSORS, WidthRegressor, fit_regressor, regression_scores
from crackgauge.sweeps.search import SweepResult, run_sweep
from crackgauge.sweeps.study import ScoredPoint
from crackgauge.sweeps.tracking import MlflowParent

__all__ = [
    "REGRESSORS",
    "Grid",
    "MlflowParent",
    "Params",
    "ProfileSweep",
    "ScoredPoint",
    "SweepResult",
    "WidthRegressor",
    "fit_regressor",
    "grid_for",
    "profile_features",
    "regression_scores",
    "regressor_to_onnx",
    "run_sweep",
    "sweep_profiles",
]
