"""Tunes width regressors by grid search on real brightness profiles across cracks, with nested cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crackgauge.errors import DataError
from crackgauge.labels.width_profiles import WidthProfile
from crackgauge.sweeps.grids import Grid
from crackgauge.sweeps.regressors import fit_regressor, regression_scores
from crackgauge.sweeps.search import SweepResult, grouped_folds, run_sweep
from crackgauge.sweeps.storage import MlflowParent

REACH_PX = 8  # from the crack's middle; the widest crack of the set is 9 px across


@dataclass(frozen=True, eq=False)
class ProfileSweep:
    """A width regressor's grid search (sweep) on brightness profiles across cracks, with its held-out predictions.

    Attributes:
        sweep: The sweep on all profiles.
        truth_mm: Each profile's measured width.
        predicted_mm: Each profile's width from a regressor that was tuned and fitted without the profile's fold.
    """

    sweep: SweepResult
    truth_mm: np.ndarray
    predicted_mm: np.ndarray

    @property
    def scores(self) -> dict[str, float]:
        """The RMSE, MAE and maximum error of the held-out width predictions in millimetres, and their R²."""
        return regression_scores(self.truth_mm, self.predicted_mm)


def profile_features(profiles: Sequence[WidthProfile]) -> np.ndarray:
    """Return a row of 17 features for each brightness profile across a crack.

    They are the darkness at 0 to 8 px from the crack's middle, then its running sums out to 1 to 8 px. Darkness is the
    share of the surface's brightness that is missing, averaged over both sides, so a row depends on neither the
    exposure nor the profile's direction. The sum is included since blur keeps it, and a decision tree cannot form it.
    """
    darkness = np.reshape([_darkness_from_middle(profile) for profile in profiles], (-1, REACH_PX + 1))
    return np.hstack([darkness, darkness.cumsum(axis=1)[:, 1:]]).astype(np.float32)


def _darkness_from_middle(profile: WidthProfile) -> np.ndarray:
    grey = profile.grey_values
    if len(grey) <= 2 * REACH_PX or (surface := np.median(grey)) <= 0:
        raise DataError(f"Profile {profile.name} needs over {2 * REACH_PX} values, most of them on a lit surface.")
    darkness = 1 - grey / surface
    positions = np.arange(len(grey)) - (len(grey) - 1) / 2
    central = np.abs(positions) <= REACH_PX
    dip = np.maximum(darkness[central] - darkness[central].max() / 2, 0)
    middle = np.average(positions[central], weights=dip) if dip.any() else 0.0
    sides = middle + np.outer([-1, 1], np.arange(REACH_PX + 1))
    return np.interp(sides, positions, darkness).mean(axis=0)


def sweep_profiles(
    profiles: Sequence[WidthProfile],
    regressor: str,
    *,
    grid: Grid,
    storage: str | Path,
    seed: int,
    workers: int = 1,
    mlflow_parent: MlflowParent | None = None,
) -> ProfileSweep:
    """Grid-search a width regressor on brightness profiles, and score that procedure by nested cross-validation.

    Profiles with the same `run`, which are neighbours on one crack, stay in one fold. The regressor predicts pixels,
    so that it serves any scale, but every error is in millimetres. Each outer fold has its own Optuna study, and only
    the sweep on all profiles is shown in MLflow. The other arguments are those of `run_sweep`.
    """
    rows = profile_features(profiles)
    runs = np.array([profile.run for profile in profiles])
    mm_per_px = np.array([profile.mm_per_px for profile in profiles])
    widths_mm = np.array([profile.width_mm for profile in profiles])
    widths_px = widths_mm / mm_per_px

    def sweep(name: str, chosen: np.ndarray, parent: MlflowParent | None = None) -> SweepResult:
        return run_sweep(
            name,
            regressor,
            rows[chosen],
            widths_px[chosen],
            runs[chosen],
            grid=grid,
            storage=storage,
            seed=seed,
            workers=workers,
            mm_per_unit=mm_per_px[chosen],
            mlflow_parent=parent,
        )

    on_all = sweep("width-profiles", np.arange(len(rows)), mlflow_parent)
    predicted_px = np.empty(len(rows))
    for number, (train, test) in enumerate(grouped_folds(runs, seed), start=1):
        params = sweep(f"width-profiles-fold{number}", train).best_params
        predicted_px[test] = fit_regressor(regressor, params, rows[train], widths_px[train], seed).predict(rows[test])
    return ProfileSweep(on_all, widths_mm, predicted_px * mm_per_px)
