"""The crack width regressors of Rao et al. (2022), and grid searches (sweeps) for their settings.

Sweeps are stored in Optuna and shown in MLflow. Rao et al. is paper 1 in `docs/reproducing.md`.
"""

from crackgauge.sweeps.export import regressor_to_onnx
from crackgauge.sweeps.grids import Grid, Params, ScoredPoint, grid_for
from crackgauge.sweeps.profiles import ProfileSweep, profile_features, sweep_profiles
from crackgauge.sweeps.regressors import REGRESSORS, WidthRegressor, fit_regressor, regression_scores
from crackgauge.sweeps.search import SWEEP_VERSION, SweepResult, run_sweep
from crackgauge.sweeps.storage import DATABASE, MlflowParent

__all__ = [
    "DATABASE",
    "REGRESSORS",
    "SWEEP_VERSION",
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
