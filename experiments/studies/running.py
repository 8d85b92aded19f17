"""`crackgauge study`: checks every training job, tunes the table rows that ask for it, and trains each row's runs."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from crackgauge.cluster.connection import GPU, Cluster, connect, leave_note
from crackgauge.errors import ClusterError, CrackgaugeError, SettingsError, TrainingError
from crackgauge.experiments.evaluation.sets import PhotosToScore
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.studies.checks import check_study
from crackgauge.experiments.studies.definition import Variant, extremes, plan, read_study
from crackgauge.experiments.studies.processes import Job, JobFailure, JobInterrupted, run_jobs, slots
from crackgauge.experiments.studies.relay import relayed
from crackgauge.experiments.studies.remote import LIBRARIES, ask_a_worker, run_jobs_on
from crackgauge.experiments.studies.rows import PlannedRow, StudyManifest, settings_text, study_folder
from crackgauge.experiments.studies.score_names import check_scores
from crackgauge.experiments.studies.scored_sets import ScoredSets
from crackgauge.experiments.studies.tables import write_tables
from crackgauge.experiments.tracking import StoppedEarly, Tracker, TrackingError, open_tracker
from crackgauge.experiments.training import hardware
from crackgauge.experiments.training.data import LoadedSets, load_data
from crackgauge.experiments.training.record import RECORD_FILE
from crackgauge.experiments.training.steps import fit_segmenter, is_trained, run_key, train_segmenter
from crackgauge.progress import console
from crackgauge.storage import fingerprint
from crackgauge.workspace import Stage, Workspace

if TYPE_CHECKING:
    from optuna import Trial

    from crackgauge.experiments.studies.tuning import Tuner

Scores = dict[str, float]
JobResult = Scores | JobFailure | None  # None if it was pruned


def _workers_machine(cluster: Cluster) -> hardware.Machine:
    """Return what a worker trains on. The machine that runs the study, such as a login node, may have no GPU."""
    machine = ask_a_worker(cluster, hardware.checked_machine)
    if machine.has_gpu and not cluster.capacity(GPU):
        raise ClusterError(
            f"The workers have GPUs but do not offer them, so jobs would crowd onto one. Add --resources {GPU}=N to "
            "`dask worker`, with the number of its cards."
        )
    return machine


def _require_machine(planned: hardware.Machine, settings: RunSettings) -> None:
    """Refuse a run whose default settings were chosen for another kind of worker."""
    here = hardware.checked_machine()
    if here.has_gpu != planned.has_gpu:
        raise JobInterrupted("Some of the workers have a GPU and others have none. A study needs one kind.")
    if settings.precision == planned.precision == "bf16-mixed" != here.precision:
        raise JobInterrupted(f"It has no bf16, unlike other workers. Add `precision: {here.precision}` to `settings`.")


def _train(
    settings: RunSettings,
    key: str,
    out: Path,
    further: Sequence[PhotosToScore] | None,
    should_stop: Callable[[int, Scores], bool],
    machine: hardware.Machine | None = None,
) -> Scores | None:
    """Train one run inside a job's process, and return its scores, or None if it was pruned.

    The run is tested on its own test split, whose scores are returned, and on the `further` sets. If that is None,
    it is not tested at all, and the scores are those of the validation set. `machine` is the kind of worker that
    the settings were chosen for, if the study runs on a cluster.
    """

    def on_epoch(epoch: int, val_scores: Scores) -> None:
        if should_stop(epoch, val_scores):
            raise StoppedEarly

    workspace = Workspace(out)
    if machine:
        _require_machine(machine, settings)
    try:
        data = load_data(settings, workspace)
        own_key = run_key(settings, data, workspace)
    except CrackgaugeError as error:
        raise JobInterrupted(f"It cannot read a file that the study's check could. {error}") from error
    if own_key != key:
        raise JobInterrupted("Its code or its data has changed since the study started.")
    try:
        fitted = fit_segmenter(settings, data, workspace, on_epoch)
        return fitted.val_scores if further is None else train_segmenter(settings, data, workspace, further).test_scores
    except StoppedEarly:
        return None
    except TrackingError as error:
        raise JobInterrupted(str(error)) from error


def _job_name(variant: Variant, fold: int | None) -> str:
    return variant.name if fold is None else f"{variant.name}, fold {fold}"


class Study:
    """A comparison of models, read from a YAML file. Creating it checks every training job, and `run` trains them.

    Args:
        file: The study's YAML file.
        out: The folder for its runs and tables.
        flags: Settings that override the file's, such as the budget. Their values are added to the study's name.
        machine: What the workers train on, for a study on a cluster. It must be made and run inside `training_on`.
    """

    def __init__(
        self, file: Path, out: Path, flags: Mapping[str, Any], machine: hardware.Machine | None = None
    ) -> None:
        self._machine = machine
        self.name = "-".join([file.stem, *map(str, flags.values())])  # a smoke run must not replace the real table
        self.definition, self.workspace = read_study(file), Workspace(out)
        check_scores(self.definition.scores, self.definition.compare, self.definition.own_scores)
        hardware.check_card()
        self._tables, self._sets = plan(self.definition, flags), LoadedSets(self.workspace)
        self._folds: list[int | None] = [*range(self.definition.folds or 0)] or [None]
        check_study(self._tables, self.definition.seeds, self._folds, self._sets)
        self._scored = ScoredSets(self.definition, self._tables, self._folds, self._sets)

        self._variants = [variant for variants in self._tables.values() for variant in variants]
        self._folder = study_folder(self.workspace, self.name)
        self._rows = {
            variant.name: PlannedRow(label=variant.label, table=variant.table, keys=[], tuned=[])
            for variant in self._variants
        }
        self._given_rows: list[PlannedRow] = []
        self._waiting: deque[Callable[[], Job]] = deque()
        self._tuners: list[tuple[Variant, int | None, Tuner]] = []
        self._failures: list[str] = []
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), "epochs"
        self._progress = Progress(*columns, console=console, transient=True)

    def summary(self) -> str:
        """Return the number of runs and the list of rows, as text to print."""
        seeds, folds = len(self.definition.seeds), len(self._folds)
        trials = sum(bool(variant.space) for variant in self._variants) * folds * self.definition.tune.trials
        heading = f"{len(self._variants) * seeds * folds} runs of {seeds} seed(s)"
        if folds > 1:
            heading += f" and {folds} folds"
        if trials:
            heading += f", after {trials} trials"
        if sets := [entry.title for entry in self.definition.test_data]:
            heading += f", tested on {', '.join(sets)}"
        return "\n".join([f"{heading}, for:", *(f"  {row}" for row in [*self._rows, *self.definition.given])])

    def has_results(self) -> bool:
        """Return whether any of the study's runs has been tested."""
        keys = (key for row in self._rows.values() for key in row.keys)
        return any((self.workspace.stages / key / RECORD_FILE).exists() for key in keys)

    def _key(self, settings: RunSettings) -> str:
        return run_key(settings, self._sets.load(settings), self.workspace)

    def _tag(self, variant: Variant, name: str, key: str) -> None:
        """Set a run's name and its `study` and `row` tags in MLflow. A shared run shows the latest study."""
        with suppress(TrackingError):  # the job itself reports a store that fails
            tags = {"study": self.name, "row": variant.name, "mlflow.runName": name}
            open_tracker(self.workspace.folder).set_tags(key, **tags)

    def _job(
        self,
        variant: Variant,
        name: str,
        settings: RunSettings,
        key: str,
        on_end: Callable[[JobResult], str],
        should_prune: Callable[[int, Scores], bool] | None = None,
    ) -> Job:
        """Return the job that trains one run. With `should_prune` it is a tuning trial, and is not tested.

        `on_end` takes the job's outcome and returns the line to print.
        """
        bar, log = self._progress.add_task(name, total=settings.epochs), self._folder / "logs" / f"{key}.log"

        def should_stop(epoch: int, val_scores: Scores) -> bool:
            self._progress.update(bar, completed=epoch)
            return should_prune is not None and should_prune(epoch, val_scores) and epoch < settings.epochs

        def end(outcome: JobResult) -> None:
            self._progress.remove_task(bar)
            self._tag(variant, name, key)
            result = on_end(outcome)
            if isinstance(outcome, JobFailure):
                result = f"failed. {outcome.message}\n  Its log is {log}"
                if not (should_prune and outcome.is_repeatable):
                    self._failures.append(name)
            console.print(f"{name}: {result}")

        further = None if should_prune else self._scored.further(settings)
        work = partial(_train, settings, key, self.workspace.folder, further, machine=self._machine)
        return Job(work, log, should_stop, end)

    def _queue(self, variant: Variant, seed: int, fold: int | None, tuned: Mapping[str, Any]) -> None:
        settings = variant.settings(seed, fold, tuned)
        key = self._key(settings)
        self._rows[variant.name].keys.append(key)
        for test_set, path in self._scored.record_paths(settings, key).items():
            self._rows[variant.name].records.setdefault(test_set, []).append(path)
        name = f"{_job_name(variant, fold)}, seed {seed}"

        def say(outcome: JobResult) -> str:
            return f"test F1 {outcome['f1']:.3f}" if isinstance(outcome, dict) else ""

        if is_trained(settings, self._sets.load(settings), self.workspace, self._scored.further(settings)):
            self._tag(variant, name, key)
        else:
            self._waiting.append(partial(self._job, variant, name, settings, key, say))

    def _open_tuners(self, stack: ExitStack) -> Iterator[tuple[Variant, int | None, "Tuner"]]:
        """Yield (table row, fold, its Tuner) for every fold of each row that has settings to tune.

        Each fold has its own hyperparameter search, since its validation photos are another fold's test photos.
        """
        from crackgauge.experiments.studies.tuning import Tuner
        from crackgauge.sweeps.storage import DATABASE, open_storage

        storage, _ = stack.enter_context(open_storage(self.workspace.folder / DATABASE))
        tuning = self.definition.tune
        for variant in (variant for variant in self._variants if variant.space):
            for fold in self._folds:
                settings_with = partial(variant.settings, self.definition.seeds[0], fold)
                keys = [self._key(settings_with(edge)) for edge in extremes(variant.space)]
                identity = fingerprint(keys, repr(variant.space), tuning.by, tuning.prune)
                name = f"{self.name}: {_job_name(variant, fold)} ({identity})"
                yield variant, fold, Tuner(name, storage, tuning, variant.space, settings_with)

    def _trial_job(self, variant: Variant, fold: int | None, tuner: "Tuner", trial: "Trial") -> Job | None:
        values, by = tuner.values(trial.params), tuner.tuning.by
        name = f"{_job_name(variant, fold)}, trial {trial.number} ({settings_text(values)})"

        def end(outcome: JobResult) -> str:
            tuner.end(trial, outcome)
            return f"validation {by} {outcome[by]:.3f}" if isinstance(outcome, dict) else "pruned"

        try:
            settings = variant.settings(self.definition.seeds[0], fold, values)
        except SettingsError as error:  # values that are each valid, but not together
            end(JobFailure(str(error), is_repeatable=True))
            console.print(f"{name}: failed. {error}")
            return None
        return self._job(variant, name, settings, self._key(settings), end, partial(tuner.should_prune, trial))

    def _queue_winners(self) -> None:
        for entry in [entry for entry in self._tuners if entry[2].is_finished()]:
            self._tuners.remove(entry)
            variant, fold, tuner = entry
            if (winner := tuner.winner()) is None:
                self._failures.append(f"every trial of {_job_name(variant, fold)}")
                continue
            console.print(f"{_job_name(variant, fold)}: validation chose {settings_text(winner)}")
            chosen = settings_text(winner) if fold is None else f"fold {fold}: {settings_text(winner)}"
            self._rows[variant.name].tuned.append(chosen)
            for seed in self.definition.seeds:
                self._queue(variant, seed, fold, winner)
            self._save_manifest()

    def _next_job(self) -> Job | None:
        for variant, fold, tuner in self._tuners:
            while trial := tuner.next_trial():
                if job := self._trial_job(variant, fold, tuner, trial):
                    return job
        self._queue_winners()
        return self._waiting.popleft()() if self._waiting else None

    def _save_manifest(self) -> None:
        study = self.definition
        StudyManifest(
            title=study.title,
            rows=[*self._rows.values(), *self._given_rows],
            baseline=study.given_baseline,
            runs_a_row=len(study.seeds) * len(self._folds),
            tuning=f"the best of {study.tune.trials} trials by validation {study.tune.by}",
            scores=study.scores,
            compare=study.compare,
        ).save(self._folder)

    def _run_on(self, cluster: Cluster, at_once: int | None, tracker: Tracker) -> None:
        def next_job() -> Job | None:
            job = self._next_job()
            return job and relayed(job, self.workspace.folder, tracker)

        with leave_note(self._folder) as note:
            run_jobs_on(cluster, next_job, at_once, note)

    def run(self, at_once: int | None = None, cluster: Cluster | None = None) -> list[str]:
        """Run the unfinished jobs, `at_once` at a time or one for each GPU. Return the names of those that failed."""
        with Stage(self._folder).locked(), ExitStack() as stack:
            tracker = open_tracker(self.workspace.folder)  # an unreachable store fails the study, not each job
            self._given_rows = self._scored.score_given_rows()
            for seed in self.definition.seeds:  # seed by seed, so that a study cut short has runs to compare
                for fold in self._folds:
                    for variant in self._variants:
                        if not variant.space:
                            self._queue(variant, seed, fold, {})
            if any(variant.space for variant in self._variants):
                self._tuners = list(self._open_tuners(stack))
            self._queue_winners()
            self._save_manifest()
            with self._progress:
                if cluster:
                    self._run_on(cluster, at_once, tracker)
                else:
                    run_jobs(self._next_job, slots(hardware.visible_gpus(), at_once))
        return self._failures


def run_study(
    file: str | os.PathLike,
    out: str | os.PathLike = "runs",
    *,
    budget: str | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    check: bool = False,
) -> None:
    """Train every run that a study's file lists, and write and print its tables, as `crackgauge study` does.

    Each run starts a new Python process, so a script must call this under `if __name__ == "__main__":`.

    Args:
        file: The study's YAML file.
        out: The folder for its runs and tables.
        budget: "smoke", "cpu" or "paper", in place of the file's.
        jobs: How many runs to train at a time. The default is one for each GPU.
        scheduler: A Dask scheduler's address, or a Dask cluster object, whose workers then train the runs.
        check: Only check every job and list the rows.

    Raises:
        CrackgaugeError: The study or the cluster cannot be used, or a job failed. All that has finished is kept.
    """
    file, out, cluster, machine = Path(file), Path(out), None, None
    with ExitStack() as stack:
        if scheduler is not None:
            read_study(file)  # a mistake in it shows before a worker has to start
            cluster = stack.enter_context(connect(scheduler, LIBRARIES))
            stack.enter_context(hardware.training_on(machine := _workers_machine(cluster)))
        study = Study(file, out, {"budget": budget} if budget else {}, machine)
        print(study.summary())
        if check:
            return
        if cluster:  # two studies, started on two machines, would both write to the databases in `out`
            stack.enter_context(Stage(study.workspace.stages / "cluster-study").locked())
        failures = study.run(jobs, cluster)
    if study.has_results():
        print(write_tables(out, study.name))
    if failures:
        listed = "".join(f"\n  {name}" for name in failures)
        raise TrainingError(f"{len(failures)} job(s) failed. The same command keeps all that has finished.{listed}")
