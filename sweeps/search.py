"""A grid search for one regressor's settings, scored by grouped cross-validation and stored as an Optuna study.

Grid points that differ only in their number of trees share one fit, because the first n trees of a seeded ensemble are
the ensemble of n trees. Their scores are those that separate fits would give, in about half the time.
"""

import platform
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sklearn
import xgboost
from filelock import BaseFileLock
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState
from sklearn.base import BaseEstimator
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import GroupKFold, cross_val_predict

from crackgauge.errors import CrackgaugeError, DataError, SettingsError, TrainingError
from crackgauge.storage import fingerprint, fingerprint_bytes
from crackgauge.sweeps.grids import Grid, Params, ScoredPoint, grid_points
from crackgauge.sweeps.regressors import WidthRegressor, build_regressor, checked_rows
from crackgauge.sweeps.storage import MlflowParent, mirror_trials, open_storage

# Part of each Optuna study's name. Raise it when the features, the scaling or the scoring change, so that stored trials
# are not reused. tests/sweeps/test_sweeps_regressors.py holds this version's known outputs.
SWEEP_VERSION = 1
_FOLD_COUNT = 5
_TREE_COUNT = "n_estimators"

Fold = tuple[np.ndarray, np.ndarray]
Batch = list[Params]  # grid points that share their fits
Objective = Callable[[Batch], list[float]]
_PointKey = frozenset[tuple[str, Any]]


@dataclass(frozen=True)
class SweepResult:
    """The result of a finished grid search (sweep) for a width regressor's settings.

    Attributes:
        study_name: The name of its study in Optuna.
        best_params: The settings with the lowest error. Among equals, the first in the grid's order.
        cv_mae: The mean absolute error of `best_params`, averaged over the folds.
        points: Every point of the grid, in the grid's order.
    """

    study_name: str
    best_params: Params
    cv_mae: float
    points: tuple[ScoredPoint, ...]


def run_sweep(
    name: str,
    regressor: str,
    features: ArrayLike,
    targets: ArrayLike,
    groups: ArrayLike,
    *,
    grid: Grid,
    storage: str | Path,
    seed: int,
    workers: int = 1,
    mm_per_unit: ArrayLike | None = None,
    mlflow_parent: MlflowParent | None = None,
) -> SweepResult:
    """Grid-search a width regressor: score every combination of settings (point) by grouped cross-validation.

    Calling it again resumes the search, and several processes or machines may call it at once to share the work.

    Args:
        name: The start of the Optuna study's name, which is `name-regressor-FINGERPRINT`.
        regressor: "rf", "nn", "svr", "gbr" or "xgbr".
        features: A row of features for each width, such as mask pixels across the crack, of shape (N, F).
        targets: The N widths.
        groups: A label for each row. Rows with the same label stay in one fold.
        grid: The values to try for each of the regressor's settings, such as `grid_for` returns.
        storage: A database URL, or the path of a SQLite file or of a journal that ends in `.log`.
        seed: Seeds the folds and the regressor.
        workers: The number of processes that score points.
        mm_per_unit: For each row, the millimetres in one unit of its target.
        mlflow_parent: An MLflow run under which to show the trials.

    Returns:
        Every point's error and the best settings. Errors are in millimetres if `mm_per_unit` is given, and otherwise
        in the unit of `targets`.
    """
    if workers < 1:
        raise SettingsError(f"A sweep needs at least one worker, not {workers}.")
    if not 0 <= seed < 2**32:
        raise SettingsError(f"The seed must be from 0 to 2**32 - 1, not {seed}.")
    rows, widths = checked_rows(features, targets)
    labels = np.asarray(groups)
    scales = np.ones_like(widths) if mm_per_unit is None else np.asarray(mm_per_unit, float)
    if labels.shape != widths.shape:
        raise DataError(f"Give one group for each of the {len(widths)} rows: the groups have shape {labels.shape}.")
    if scales.shape != widths.shape or not (np.isfinite(scales) & (scales > 0)).all():
        raise DataError(f"Give one positive scale for each of the {len(widths)} rows.")

    batches = _batches(grid_points(grid))
    objective = CrossValidation(regressor, rows, widths, scales, grouped_folds(labels, seed), seed)
    study_name = f"{name}-{regressor}-{objective.fingerprint(grid)}"
    with open_storage(storage) as (opened, lock):
        scored = GridStudy(study_name, grid, opened, lock).complete(batches, objective, workers)
    if mlflow_parent:
        mirror_trials(mlflow_parent, study_name, regressor, scored)
    best = min(scored, key=lambda point: point.cv_mae)
    return SweepResult(study_name, best.params, best.cv_mae, tuple(scored))


def grouped_folds(groups: np.ndarray, seed: int) -> list[Fold]:
    """Return (training, validation) indices for five folds that split no group, or fewer if there are fewer groups."""
    group_count = len(np.unique(groups))
    if group_count < 2:
        raise DataError("Cross-validation needs rows from at least two groups: add frames, beams or runs.")
    return list(GroupKFold(min(_FOLD_COUNT, group_count), shuffle=True, random_state=seed).split(groups, groups=groups))


def _batches(points: list[Params]) -> list[Batch]:
    batches = defaultdict(list)
    for point in points:
        count = point.get(_TREE_COUNT, 1)
        if not isinstance(count, int) or count < 1:  # the library sees only a batch's largest count
            raise SettingsError(f"The grid's {_TREE_COUNT} has {count!r}: give whole numbers from 1 up.")
        batches[_key(point | {_TREE_COUNT: None})].append(point)
    return list(batches.values())


class _StagedRegressor(WidthRegressor):
    """A tree ensemble that predicts one column of widths for each n in `counts`, using only its first n trees."""

    def __init__(self, model: BaseEstimator, counts: Sequence[Any]) -> None:
        self.model, self.counts = model, counts

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        if isinstance(self.model_, RandomForestRegressor):
            by_tree = np.array([tree.predict(inputs) for tree in self.model_.estimators_])
            return np.column_stack([by_tree[:count].mean(axis=0) for count in self.counts])
        if isinstance(self.model_, GradientBoostingRegressor):
            stages = list(self.model_.staged_predict(inputs))  # fewer than asked for if it stopped early
            return np.column_stack([stages[:count][-1] for count in self.counts])
        return np.column_stack([self.model_.predict(inputs, iteration_range=(0, count)) for count in self.counts])


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """A grid search's objective: a regressor's cross-validated error, which `mm_per_unit` turns into millimetres."""

    regressor: str
    rows: np.ndarray
    widths: np.ndarray
    mm_per_unit: np.ndarray
    folds: list[Fold]
    seed: int

    def __call__(self, batch: Batch) -> list[float]:
        """Return the mean absolute error, averaged over the folds, of each combination of settings in `batch`."""
        estimator = build_regressor(self.regressor, batch[0], self.seed)
        if len(batch) > 1:
            counts: list[Any] = [point[_TREE_COUNT] for point in batch]
            estimator = _StagedRegressor(estimator.model.set_params(n_estimators=max(counts)), counts)
        predicted = cross_val_predict(estimator, self.rows, self.widths, cv=self.folds).reshape(-1, len(batch))
        errors = np.abs(predicted.T - self.widths) * self.mm_per_unit
        return np.mean([errors[:, held_out].mean(axis=1) for _, held_out in self.folds], axis=0).tolist()

    def fingerprint(self, grid: Grid) -> str:
        """Return a hash of everything that the grid's scores depend on."""
        arrays = [self.rows, self.widths, self.mm_per_unit, *(held_out for _, held_out in self.folds)]
        return fingerprint(
            [fingerprint_bytes(array.tobytes()) for array in arrays],
            dict(grid),
            build_regressor(self.regressor, grid_points(grid)[0], self.seed).model.get_params(),
            self.seed,
            [SWEEP_VERSION, sklearn.__version__, xgboost.__version__],
        )


class GridStudy:
    """An Optuna study with one complete trial for each grid point, which any number of workers can fill and resume.

    A running trial only says that some worker has started its point, and that worker may be dead. So each worker
    takes the points that nobody has started, and then those still running. Scores are deterministic, so whoever
    finishes first completes the trial, and nobody waits.

    Optuna's GridSampler is not used: it would count a failed trial as visited, and add a trial to a finished grid.
    """

    def __init__(self, name: str, grid: Grid, storage: BaseStorage, lock: BaseFileLock) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._points = grid_points(grid)
        self._choices: dict[str, BaseDistribution] = {
            setting: CategoricalDistribution(values) for setting, values in grid.items()
        }
        self._lock = lock
        with lock:
            self._study = optuna.create_study(
                study_name=name, storage=storage, direction="minimize", load_if_exists=True
            )

    def complete(self, batches: list[Batch], objective: Objective, workers: int) -> list[ScoredPoint]:
        """Score the grid points that have no score yet, in `workers` processes. Return all points in grid order."""
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs")
        causes = []
        for batch, scores, cause in pool(delayed(_attempt)(objective, batch) for batch in self._claims(batches)):
            self._record(batch, scores)
            if cause:
                causes.append(cause)

        with self._lock:
            complete, running = self._trials()
            for key in complete.keys() & running.keys():  # claimed on two machines in the same instant
                for trial in running[key]:
                    self._finish(trial, None)
        if missing := [point for point in self._points if _key(point) not in complete]:
            raise TrainingError(
                f"The sweep {self._study.study_name} is not finished: {len(missing)} of {len(self._points)} points "
                f"failed, the first being {missing[0]}. {causes[0] if causes else 'Its error is not finite.'} "
                "Correct the grid, or run the sweep again to retry them."
            )
        return [complete[_key(point)] for point in self._points]

    def _claims(self, batches: list[Batch]) -> Iterator[Batch]:
        """Yield each batch's unscored grid points once, after claiming them as running trials in Optuna."""
        # Machines share no lock, so each takes the batches in its own order, and two rarely score the same one.
        left = random.Random(platform.node()).sample(batches, len(batches))
        while True:
            with self._lock:
                complete, running = self._trials()
                unscored = ([point for point in batch if _key(point) not in complete] for batch in left)
                left = sorted(filter(None, unscored), key=lambda batch: _key(batch[0]) in running)
                if not left:
                    return
                batch = left.pop(0)
                self._study.add_trials(
                    optuna.create_trial(state=TrialState.RUNNING, params=point, distributions=self._choices)
                    for point in batch
                    if _key(point) not in running
                )
            yield batch

    def _record(self, batch: Batch, scores: list[float | None]) -> None:
        """Store each grid point's score in its oldest running trial, unless another worker has already scored it."""
        with self._lock:
            complete, running = self._trials()
            for point, score in zip(batch, scores, strict=True):
                if _key(point) in running and _key(point) not in complete:
                    self._finish(running[_key(point)][0], score)

    def _finish(self, trial: FrozenTrial, score: float | None) -> None:
        state = TrialState.FAIL if score is None else TrialState.COMPLETE
        with suppress(UpdateFinishedTrialError):  # by a worker on another machine
            self._study.tell(trial.number, score, state, skip_if_finished=True)

    def _trials(self) -> tuple[dict[_PointKey, ScoredPoint], dict[_PointKey, list[FrozenTrial]]]:
        complete: dict[_PointKey, ScoredPoint] = {}
        running = defaultdict(list)
        for trial in self._study.get_trials(deepcopy=False):
            if trial.state == TrialState.COMPLETE:
                complete.setdefault(_key(trial.params), ScoredPoint(dict(trial.params), trial.values[0], trial.number))
            elif trial.state == TrialState.RUNNING:
                running[_key(trial.params)].append(trial)
        return complete, dict(running)


def _key(params: Params) -> _PointKey:
    return frozenset(params.items())


def _attempt(objective: Objective, batch: Batch) -> tuple[Batch, list[float | None], str | None]:
    """Return a batch of grid points, their scores (None where one failed), and an error message or None.

    An error is returned and not raised, so that the other batches still get their scores.
    """
    try:
        return batch, [score if isfinite(score) else None for score in objective(batch)], None
    except (CrackgaugeError, ValueError) as error:
        return batch, [None] * len(batch), str(error).strip().partition("\n")[0]
