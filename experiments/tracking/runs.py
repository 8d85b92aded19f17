"""The MLflow store of an `--out` folder, and the runs in it.

Each run has a `key` tag, which is the name of the folder (stage) that caches its work. Work that is resumed finds its
run by that key, so one piece of work is always one run.
"""

import json
import logging
import os
import re
import sqlite3
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from crackgauge.errors import TrainingError
from crackgauge.experiments.config import dotted
from crackgauge.photos.pixels import write_image
from crackgauge.storage import fingerprint, read_json, write_text
from crackgauge.workspace import Stage, Workspace

DATABASE = "mlflow.db"
EXPERIMENT = "crackgauge"
ALL_SCORES = "scores.json"  # the artifact that holds the scores which are not worth a metric
HELPERS = "helper runs"  # the key and name of the run that groups classifiers and the like, apart from the segmenters
_SQLITE_TIMEOUT_S = 60
_given: dict[Path, "Tracker"] = {}

logging.getLogger("mlflow").setLevel(logging.WARNING)
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # it prints the tracebacks of what it raises
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")  # or every small picture gets a bar


class StoppedEarly(Exception):
    """Raised to end a run that is not worth finishing, such as a pruned trial. MLflow shows the run as killed."""


class TrackingError(TrainingError):
    """MLflow's store failed. The run's settings are not at fault, so the run can be tried again."""


@contextmanager
def _as_tracking_error() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        cause = re.sub(r"//[^/@\s]*@", "//", str(error).splitlines()[0])  # hides a password in a URL
        raise TrackingError(
            f"MLflow's store cannot be used: {cause}. Check the free space on its disk, and MLFLOW_TRACKING_URI if "
            "it is set. Then run the same command again to continue."
        ) from error


@dataclass(frozen=True)
class Tracker:
    """Finds and opens the MLflow runs of one `--out` folder. `open_tracker` makes one."""

    uri: str
    experiment_id: str
    lock_file: Path
    owner_tags: Mapping[str, str]  # on a shared server, these tell this folder's runs from others with the same key

    @property
    def client(self) -> MlflowClient:
        """MLflow's own client for this store."""
        return MlflowClient(self.uri)

    def _search(self, tags: Mapping[str, str]) -> list[Run]:
        query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in {**tags, **self.owner_tags}.items())
        with _as_tracking_error():
            return self.client.search_runs([self.experiment_id], query, max_results=10_000)

    def search(self, **tags: str) -> list[Run]:
        """Return the runs that have all of these tags, newest first, except the empty parent run "helper runs"."""
        return [run for run in self._search(tags) if run.data.tags.get("key") != HELPERS]

    def stored_scores(self, run_id: str) -> dict[str, float]:
        """Return the scores in a run's artifact `scores.json`, or none if it has no such artifact."""
        with _as_tracking_error(), TemporaryDirectory() as scratch:
            if all(artifact.path != ALL_SCORES for artifact in self.client.list_artifacts(run_id)):
                return {}
            return read_json(Path(self.client.download_artifacts(run_id, ALL_SCORES, scratch)))

    def all_scores(self, run: Run) -> dict[str, float]:
        """Return every score that a run logged, as a metric or only in its artifact `scores.json`, by its full name."""
        return run.data.metrics | self.stored_scores(run.info.run_id)

    def is_finished(self, key: str) -> bool:
        """Return whether the run with this key has ended without an error."""
        return any(run.info.status == "FINISHED" for run in self.search(key=key))

    def set_tags(self, key: str, **tags: str) -> None:
        """Tag the run with this key, if there is one. The tag `mlflow.runName` renames it."""
        with _as_tracking_error():
            for run in self.search(key=key):
                self.client.log_batch(run.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])

    def main_view(self) -> str:
        """Save an MLflow view that lists the segmenters' main test scores, best F1 first. Return its URL path."""
        columns = ["attributes.`Dataset`", "tags.`study`", "params.`budget`"]
        columns += [
            f"metrics.`test/{score}`" for score in ("f1", "iou", "precision", "recall", "cldice", "centreline_iou")
        ]
        view = {
            "searchFilter": "tags.kind LIKE 'segmenter%'",  # trained here, or only evaluated
            "orderByKey": "metrics.`test/f1`",
            "selectedColumns": columns,
        }
        with _as_tracking_error():
            self.client.set_experiment_tag(self.experiment_id, "mlflow.sharedViewState.scores", json.dumps(view))
        return f"/#/experiments/{self.experiment_id}/runs?workflowType=machine_learning&viewStateShareKey=scores"

    def _find_or_create(self, name: str, tags: Mapping[str, str]) -> str:
        if earlier := self._search({"key": tags["key"]}):
            return earlier[0].info.run_id
        return self.client.create_run(self.experiment_id, None, {**tags, **self.owner_tags}, name).info.run_id

    def _open_run(self, name: str, tags: dict[str, str], parent: str | None) -> str:
        with FileLock(self.lock_file):
            if parent:
                tags[MLFLOW_PARENT_RUN_ID] = self._find_or_create(parent, {"key": parent})
                if parent == HELPERS:
                    self.client.set_terminated(tags[MLFLOW_PARENT_RUN_ID])
            run_id = self._find_or_create(name, tags)
            self.client.update_run(run_id, "RUNNING")
            return run_id

    @contextmanager
    def run(
        self,
        name: str,
        key: str,
        kind: str,
        parameters: Mapping[str, Any],
        data: str | None = None,
        parent: str | None = None,
    ) -> Iterator["TrackedRun"]:
        """Yield the MLflow run for `key`, creating it if there is none, and end it as finished, failed or killed.

        Args:
            name: The name that MLflow's UI shows. Any `seed` among the parameters is added to it.
            key: Identifies the work. The same key opens the same run again.
            kind: What sort of work it is, such as "segmenter" or "sweep".
            parameters: Settings to log. Nested ones get dotted names.
            data: The data set's name, optionally followed by a colon and its sizes.
            parent: The key of the run to nest it under.
        """
        name += f", seed {parameters['seed']}" if "seed" in parameters else ""
        tags = {"key": key, "kind": kind} | ({"data": data} if data else {})
        with _as_tracking_error():
            run = TrackedRun(self, self._open_run(name, tags, parent))
            try:
                run.log_parameters(parameters)
                if data:
                    digest = parameters.get("data_fingerprint") or fingerprint(data)
                    data_set = Dataset(data.rpartition(": ")[0] or data, digest, "code", "{}")
                    self.client.log_inputs(run.run_id, [DatasetInput(data_set)])
                yield run
            except BaseException as error:
                status = "KILLED" if isinstance(error, KeyboardInterrupt | StoppedEarly) else "FAILED"
                with suppress(MlflowException, SQLAlchemyError):  # a full disk must not hide the first error
                    self.client.set_terminated(run.run_id, status)
                raise
            self.client.set_terminated(run.run_id)


@dataclass(frozen=True)
class TrackedRun:
    """A handle for logging parameters, scores and files to one MLflow run."""

    tracker: Tracker
    run_id: str

    def log_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Log nested settings under dotted names. Those already logged are kept, as MLflow cannot change one."""
        client = self.tracker.client
        known = client.get_run(self.run_id).data.params
        new = [Param(key, str(value)) for key, value in dotted(parameters).items() if key not in known]
        client.log_batch(self.run_id, params=new)

    def log_scores(self, scores: Mapping[str, float], prefix: str = "", main: Collection[str] | None = None) -> None:
        """Log each score as a metric at step 0, with `prefix`, such as "test/", before its name.

        If `main` is given, only the scores that it names become metrics, so that MLflow's pages stay readable. All
        the scores are then added to the artifact `scores.json`, and `Tracker.all_scores` reads them.
        """
        named, now_ms = {prefix + name: float(value) for name, value in scores.items()}, int(time.time() * 1000)
        if main is not None:
            self.log_data(self.tracker.stored_scores(self.run_id) | named, ALL_SCORES)
        shown = [prefix + name for name in scores if main is None or name in main]
        metrics = [Metric(name, named[name], now_ms, 0) for name in shown]
        self.tracker.client.log_batch(self.run_id, metrics)

    def log_data(self, content: Any, file: str) -> None:
        """Log JSON-like content as the artifact `file`, whose suffix chooses JSON or YAML."""
        self.tracker.client.log_dict(self.run_id, content, file)

    def log_text(self, text: str, file: str) -> None:
        """Log text, such as an SVG drawing, as the artifact `file`."""
        self.tracker.client.log_text(self.run_id, text, file)

    def log_image(self, pixels: np.ndarray, file: str) -> None:
        """Log a uint8 image as the artifact `file`."""
        with TemporaryDirectory() as scratch:  # on a full disk, MLflow's own call silently leaves half a JPEG
            write_image(Path(scratch, Path(file).name), pixels)
            self._log_file(Path(scratch, Path(file).name), Path(file).parent)

    def log_folder(self, folder: Path, name: str) -> None:
        """Log every file under `folder` into the artifact folder `name`."""
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):  # only single files are atomic
            self._log_file(path, Path(name, path.parent.relative_to(folder)))

    def _log_file(self, path: Path, place: Path) -> None:
        self.tracker.client.log_artifact(self.run_id, str(path), place.as_posix() if place.parts else None)


def log_once(
    workspace: Workspace,
    stage: Stage,
    work: Callable[[TrackedRun], None],
    *,
    name: str,
    kind: str,
    parameters: Mapping[str, Any],
    data: str,
    parent: str | None = HELPERS,
    shared_work: Callable[[], object] | None = None,
) -> str:
    """Call `work` inside its own MLflow run, unless its result is already cached and that run has finished.

    Args:
        workspace: The `--out` folder.
        stage: The folder that caches the work. Its name is the run's key.
        work: Does the work, and logs it to the run that it is given.
        name: The run's name.
        kind: What sort of work it is, such as "classifier" or "sweep".
        parameters: Settings to log.
        data: A description of the data set.
        parent: The key of the run to nest it under, or None for the top level.
        shared_work: Work that other processes may share, such as a grid search. It is called before `stage` is locked.

    Returns:
        The run's key.
    """
    tracker, key = open_tracker(workspace.folder), stage.folder.name

    def tracked(_: Path) -> None:
        with tracker.run(name, key, kind, parameters, data, parent) as run:
            work(run)

    if shared_work and not tracker.is_finished(key):
        shared_work()
    stage.once(tracked, lambda: tracker.is_finished(key))
    return key


def users_uri() -> str | None:
    """Return the URI of the MLflow store that the user set in MLFLOW_TRACKING_URI, or None."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def has_store(out: Path) -> bool:
    """Return whether `open_tracker` would open an existing store for this folder, and not create one."""
    return bool(users_uri()) or (out / DATABASE).exists()


def open_tracker(out: Path) -> Tracker:
    """Return a Tracker for the MLflow store in MLFLOW_TRACKING_URI, or else for `out`/mlflow.db, made if missing."""
    return _given.get(out.resolve()) or _open_tracker(out.resolve(), users_uri())


def use_tracker(out: Path, tracker: Tracker) -> None:
    """Make `open_tracker` give this Tracker for `out`, in a process that must not open the store itself."""
    _given[out.resolve()] = tracker


@cache
def _open_tracker(out: Path, other_uri: str | None) -> Tracker:
    out.mkdir(parents=True, exist_ok=True)
    lock_file = out / ".mlflow.lock"
    with FileLock(lock_file), _as_tracking_error():
        if other_uri:
            return Tracker(other_uri, _experiment_id(other_uri, None), lock_file, {"folder": _folder_id(out)})
        database, artifacts = out / DATABASE, (out / "artifacts").as_uri()
        if not database.exists():
            _create_database(database)
        _relocate_artifacts(database, artifacts)
        uri = URL.create("sqlite", database=database.as_posix()).render_as_string()
        return Tracker(uri, _experiment_id(uri, artifacts), lock_file, {})


def _experiment_id(uri: str, artifacts: str | None) -> str:
    client = MlflowClient(uri)
    if experiment := client.get_experiment_by_name(EXPERIMENT):
        found = experiment.experiment_id
        if experiment.lifecycle_stage == "active":
            return found
        # A deleted experiment takes no runs but keeps its name, and only an active one can be renamed.
        client.restore_experiment(found)
        client.rename_experiment(found, f"{EXPERIMENT} (deleted, {found})")
        client.delete_experiment(found)
    tags = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on runs, not on traces
    return client.create_experiment(EXPERIMENT, artifacts, tags)


def _folder_id(out: Path) -> str:
    """Return the random ID that tags this folder's runs on a shared server. A file in `out` keeps it across moves."""
    path = out / "mlflow-owner.txt"
    if not path.exists():
        write_text(path, uuid.uuid4().hex)
    return path.read_text().strip()


def _create_database(database: Path) -> None:
    """Create the store atomically, because MLflow can never open a file whose migrations were interrupted."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    blank, scratch = SqlAlchemyStore("sqlite:///:memory:", "mlflow-artifacts:/"), database.with_suffix(".partial")
    scratch.unlink(missing_ok=True)
    with closing(blank.engine.raw_connection()) as source, closing(sqlite3.connect(scratch)) as target:
        target.execute("PRAGMA journal_mode = OFF")
        source.backup(target)
    scratch.replace(database)


def _relocate_artifacts(database: Path, here: str) -> None:
    """Rewrite the artifact paths in MLflow's database to lie under `here`, after the `--out` folder has moved.

    MLflow stores absolute paths, and has no call to change one.
    """
    with closing(sqlite3.connect(database, timeout=_SQLITE_TIMEOUT_S)) as store, store:
        moved = "SELECT artifact_location FROM experiments WHERE name = ? AND artifact_location GLOB 'file:*/artifacts'"
        for (there,) in store.execute(moved, [EXPERIMENT]).fetchall():
            if there != here:
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    store.execute(
                        f"UPDATE {table} SET {column} = :here || substr({column}, length(:there) + 1) "
                        f"WHERE instr({column} || '/', :there || '/') = 1",
                        {"here": here, "there": there},
                    )
