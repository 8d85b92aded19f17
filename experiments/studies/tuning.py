"""Tunes the settings of one row of a study with Optuna, on one fold's validation photos and never on test photos."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import Trial, TrialState

from crackgauge.experiments.config import dotted
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.studies.definition import Range, SearchSpace, Tuning
from crackgauge.experiments.studies.processes import JobFailure

_RANDOM_TRIALS = 5
_UNPRUNED_TRIALS = 3


def _choices(values: list[Any]) -> dict[Any, Any]:
    """Return the choices keyed by the form that Optuna stores: a plain value as it is, a list or mapping as JSON."""
    return {json.dumps(value) if isinstance(value, list | dict) else value: value for value in values}


class Tuner:
    """A hyperparameter search, stored as an Optuna study, that hands out trials and records their results.

    Only one process uses the study at a time, so a trial found running on opening was interrupted, and is resumed.

    Args:
        name: The name of the Optuna study.
        storage: Where the study is stored.
        tuning: The number of trials, the score to optimise, and whether to prune.
        space: The settings to search.
        settings_with: Returns a run's settings, given values for those in `space`.
    """

    def __init__(
        self,
        name: str,
        storage: BaseStorage,
        tuning: Tuning,
        space: SearchSpace,
        settings_with: Callable[[Mapping[str, Any]], RunSettings],
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.tuning, self._space, self._settings_with = tuning, space, settings_with
        open_study = partial(
            optuna.create_study,
            study_name=name,
            storage=storage,
            direction="minimize" if tuning.by == "loss" else "maximize",
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS) if tuning.prune else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )
        self._study = open_study()
        if {trial.state for trial in self._study.trials} == {TrialState.FAIL}:  # probably not the settings' fault
            optuna.delete_study(study_name=name, storage=storage)
            self._study = open_study()
        study_id = storage.get_study_id_from_name(name)
        self._trial_id = lambda number: storage.get_trial_id_from_study_id_trial_number(study_id, number)
        self._interrupted = [trial.number for trial in self._trials() if trial.state == TrialState.RUNNING]

    def _trials(self) -> list[optuna.trial.FrozenTrial]:
        return self._study.get_trials(deepcopy=False)[: self.tuning.trials]

    def _takes_whole_numbers(self, key: str, values: Range) -> bool:
        """Return whether the setting `key` is an integer. Its type decides, since a float may range from 0 to 1 too."""
        ends = (dotted(self._settings_with({key: end}).model_dump())[key] for end in (values.low, values.high))
        return all(isinstance(end, int) for end in ends)

    def _suggest(self, trial: Trial, key: str, values: Range | list[Any]) -> None:
        if not isinstance(values, Range):
            trial.suggest_categorical(key, list(_choices(values)))
        elif self._takes_whole_numbers(key, values):
            trial.suggest_int(key, int(values.low), int(values.high), step=int(values.step or 1), log=values.log)
        else:
            trial.suggest_float(key, values.low, values.high, step=values.step, log=values.log)

    def values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Turn a trial's Optuna parameters into settings, by dotted name."""
        return {
            key: params[key] if isinstance(values, Range) else _choices(values)[params[key]]
            for key, values in self._space.items()
        }

    def next_trial(self) -> Trial | None:
        """Return the next trial to train, interrupted ones first, or None once all have been handed out."""
        number = self._interrupted[0] if self._interrupted else len(self._trials())
        if number >= self.tuning.trials:
            return None
        # With one seed for the whole search, each restart would draw its first trials again.
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=number)
        trial = Trial(self._study, self._trial_id(self._interrupted.pop(0))) if self._interrupted else self._study.ask()
        for key, values in self._space.items():
            self._suggest(trial, key, values)
        return trial

    def should_prune(self, trial: Trial, epoch: int, val_scores: Mapping[str, float]) -> bool:
        """Report an epoch's validation score, and return whether the trial should stop."""
        if epoch not in self._trials()[trial.number].intermediate_values:
            trial.report(val_scores[self.tuning.by], epoch)
        return trial.should_prune()

    def end(self, trial: Trial, outcome: Mapping[str, float] | JobFailure | None) -> None:
        """Record a trial's outcome: its validation scores, None if it was pruned, or its failure.

        If the machine caused the failure, as with a kill, the trial stays running so that a restart resumes it.
        """
        if outcome is None:
            self._study.tell(trial, state=TrialState.PRUNED)
        elif not isinstance(outcome, JobFailure):
            self._study.tell(trial, outcome[self.tuning.by])
        elif outcome.is_repeatable:
            trial.set_user_attr("error", outcome.message)
            self._study.tell(trial, state=TrialState.FAIL)

    def is_finished(self) -> bool:
        """Return whether every trial has been completed, pruned or failed."""
        return sum(trial.state.is_finished() for trial in self._trials()) == self.tuning.trials

    def winner(self) -> dict[str, Any] | None:
        """Return the best trial's settings, the earliest among equals, or None if every trial failed."""
        complete = [trial for trial in self._trials() if trial.state == TrialState.COMPLETE]
        best = min if self.tuning.by == "loss" else max
        return self.values(best(complete, key=lambda trial: trial.values[0]).params) if complete else None
