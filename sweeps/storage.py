"""Stores grid searches (sweeps) in Optuna's SQLite file, journal or database server, and copies trials to MLflow."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy import URL, make_url
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from crackgauge.errors import SettingsError, TrainingError
from crackgauge.storage import fingerprint
from crackgauge.sweeps.grids import ScoredPoint

DATABASE = "optuna.db"  # the default storage, in the `--out` folder
_JOURNAL_SUFFIXES = (".log", ".journal")
_SQLITE_TIMEOUT_S = 60
_RETRY_PAUSES_S = (0.5, 1.5)
_JOURNAL_LINE = b'{"op_code"'
_STUDY_TAG, _TRIAL_TAG = "optuna.study", "optuna.trial"


def _machine_lock(subject: Literal["optuna", "mlflow"]) -> BaseFileLock:
    """Return a lock that this user's processes on this machine share.

    Its file can never be removed safely, so there is one for each subject and not one for each sweep.
    """
    return FileLock(Path(tempfile.gettempdir(), f"crackgauge-{subject}-{fingerprint(Path.home())}.lock"))


class _RepairingLock(JournalFileOpenLock):
    """A lock on an Optuna journal file that, once acquired, removes a last line left half written.

    A kill or a full disk can leave such a line, and Optuna would append to it. Optuna's default lock is also a symbolic
    link, which Windows refuses to most users.
    """

    def __init__(self, journal: Path) -> None:
        super().__init__(str(journal))
        self._journal = journal

    def acquire(self) -> bool:
        super().acquire()
        with self._journal.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            if file.read() != b"\n":
                file.seek(0)
                cut_line = file.read().rpartition(b"\n")[2]
                if _JOURNAL_LINE.startswith(cut_line[: len(_JOURNAL_LINE)]):
                    file.truncate(size - len(cut_line))
        return True


@contextmanager
def open_storage(storage: str | Path) -> Iterator[tuple[BaseStorage, BaseFileLock]]:
    """Open a database URL, a `.log` journal or a SQLite file. Yield the storage and the lock that its workers share."""
    try:
        place = _locate(storage)
        lock = _lock_for(place)
        with lock:  # Optuna's creation of its tables is not safe in two processes at once
            opened = _open(place)
    except (ImportError, OSError, SQLAlchemyError, StorageInternalError, ValueError) as error:
        raise SettingsError(
            f"The sweep's storage cannot be opened: {_cause(error)}. Give the path of a .db or .log file on a disk "
            "with free space, or a database URL whose driver is installed."
        ) from error
    try:
        yield opened, lock
    except (SQLAlchemyError, StorageInternalError) as error:
        raise TrainingError(
            f"Optuna's storage failed: {_cause(error)}. Check its disk or its server, and run it again to continue."
        ) from error
    finally:
        if isinstance(opened, RDBStorage):
            opened.engine.dispose()


def _cause(error: Exception) -> str:
    return str(error.__cause__ or error).splitlines()[0]


def _lock_for(place: URL | Path) -> BaseFileLock:
    """Return the lock that guards this Optuna storage.

    Its file is beside a SQLite file, and otherwise on this machine, since a network disk may not support locks.
    """
    if isinstance(place, URL) and place.get_backend_name() == "sqlite" and place.database not in (None, "", ":memory:"):
        return FileLock(f"{place.database}.lock")
    return _machine_lock("optuna")


def _locate(storage: str | Path) -> URL | Path:
    """Return a journal's absolute path or a database's URL, so that all spellings of one place share a lock."""
    if "://" in str(storage):
        url = make_url(str(storage))
        return _sqlite_file(url, url.database) if url.get_backend_name() == "sqlite" and url.database else url
    if Path(storage).suffix.lower() in _JOURNAL_SUFFIXES:
        return _absolute_with_folder(storage)
    return _sqlite_file(URL.create("sqlite"), storage)


def _sqlite_file(url: URL, path: str | Path) -> URL:
    return url if path == ":memory:" else url.set(database=str(_absolute_with_folder(path)))


def _absolute_with_folder(path: str | Path) -> Path:
    resolved = Path(path).expanduser().resolve()
    resolved.parent.mkdir(parents=True, exist_ok=True)
    return resolved


def _open(place: URL | Path) -> BaseStorage:
    if isinstance(place, Path):
        return JournalStorage(JournalFileBackend(str(place), _RepairingLock(place)))
    url = place.render_as_string(hide_password=False)
    if place.get_backend_name() == "sqlite":
        return RDBStorage(url, engine_kwargs={"connect_args": {"timeout": _SQLITE_TIMEOUT_S}})
    # Machines that start together on an empty database collide while making its tables.
    for pause_s in _RETRY_PAUSES_S:
        with suppress(DBAPIError):
            return RDBStorage(url)
        time.sleep(pause_s)
    return RDBStorage(url)


@dataclass(frozen=True)
class MlflowParent:
    """The MLflow run under which the trials of a grid search (sweep) are nested."""

    tracking_uri: str
    experiment_id: str
    run_id: str


def mirror_trials(parent: MlflowParent, study_name: str, regressor: str, points: Sequence[ScoredPoint]) -> None:
    """Log each scored grid point as exactly one finished MLflow run under `parent`.

    Runs that an earlier attempt left unfinished are completed, and duplicates are deleted.
    """
    tags = {MLFLOW_PARENT_RUN_ID: parent.run_id, _STUDY_TAG: study_name}
    with _machine_lock("mlflow"):
        client = MlflowClient(parent.tracking_uri)
        children = _children(client, parent, study_name)
        for point in points:
            runs = children[point.trial_number] or [
                client.create_run(
                    parent.experiment_id,
                    tags=tags | {_TRIAL_TAG: str(point.trial_number)},
                    run_name=f"{regressor} trial {point.trial_number}",
                )
            ]
            for run in runs:
                if run.info.status != "FINISHED":
                    _finish(client, run, point)
        # A worker on another machine may have done the same at the same time; all agree on which run stays.
        for runs in _children(client, parent, study_name).values():
            for surplus in sorted(run.info.run_id for run in runs if run.info.status == "FINISHED")[1:]:
                client.delete_run(surplus)


def _finish(client: MlflowClient, run: Run, point: ScoredPoint) -> None:
    # With a fixed timestamp, logging again after a kill adds nothing.
    metric = Metric("cv_mae", point.cv_mae, timestamp=run.info.start_time, step=0)
    params = [Param(name, str(value)) for name, value in point.params.items()]
    client.log_batch(run.info.run_id, [metric], params, synchronous=True)
    client.set_terminated(run.info.run_id)


def _children(client: MlflowClient, parent: MlflowParent, study_name: str) -> dict[int, list[Run]]:
    query = f"tags.`{MLFLOW_PARENT_RUN_ID}` = '{parent.run_id}'"
    children, token = defaultdict(list), None
    while True:
        page = client.search_runs([parent.experiment_id], query, page_token=token)
        for run in page:
            if run.data.tags.get(_STUDY_TAG) == study_name:
                children[int(run.data.tags[_TRIAL_TAG])].append(run)
        if not (token := page.token):
            return children
