"""Where studies live: a SQLite file, a journal file or a database server."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from sqlalchemy import URL, make_url
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from crackgauge.errors import SettingsError
from crackgauge.storage import fingerprint

JOURNAL_SUFFIXES = (".log", ".journal")
SQLITE_PATIENCE_S = 60
RETRY_PAUSES_S = (0.5, 1.5)


def machine_lock(subject: str) -> BaseFileLock:
    """A lock among one user's processes on this machine. The system frees it when its holder is killed."""
    return FileLock(Path(tempfile.gettempdir(), f"crackgauge-{fingerprint(Path.home(), subject)}.lock"))


@contextmanager
def open_storage(storage: str | Path) -> Iterator[tuple[BaseStorage, BaseFileLock]]:
    """Open a database URL, a `.log` journal or the path of a SQLite file, with the lock that its workers share."""
    try:
        place = _locate(storage)
        lock = machine_lock(str(place))
        with lock:  # Optuna's creation of its tables is not safe in two processes at once
            opened = _open(place)
    except (ImportError, OSError, SQLAlchemyError, StorageInternalError, ValueError) as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise SettingsError(
            f"The sweep's storage cannot be opened: {cause}. Give the path of a .db or .log file, "
            "or a database URL whose driver is installed."
        ) from error
    try:
        yield opened, lock
    finally:
        if isinstance(opened, RDBStorage):
            opened.engine.dispose()


def _locate(storage: str | Path) -> URL | Path:
    """One spelling for each place, so that its workers find the same lock."""
    if "://" in str(storage):
        url = make_url(str(storage))
        return _sqlite_file(url, url.database) if url.get_backend_name() == "sqlite" and url.database else url
    if Path(storage).suffix.lower() in JOURNAL_SUFFIXES:
        return _prepared(storage)
    return _sqlite_file(URL.create("sqlite"), storage)


def _sqlite_file(url: URL, path: str | Path) -> URL:
    return url if path == ":memory:" else url.set(database=str(_prepared(path)))


def _prepared(path: str | Path) -> Path:
    resolved = Path(path).expanduser().resolve()
    resolved.parent.mkdir(parents=True, exist_ok=True)
    return resolved


def _open(place: URL | Path) -> BaseStorage:
    if isinstance(place, Path):
        # The default lock is a symbolic link, which Windows refuses to most users.
        return JournalStorage(JournalFileBackend(str(place), JournalFileOpenLock(str(place))))
    url = place.render_as_string(hide_password=False)
    if place.get_backend_name() == "sqlite":
        return RDBStorage(url, engine_kwargs={"connect_args": {"timeout": SQLITE_PATIENCE_S}})
    # Machines that start together on an empty database collide while making its tables.
    for pause_s in RETRY_PAUSES_S:
        with suppress(DBAPIError):
            return RDBStorage(url)
        time.sleep(pause_s)
    return RDBStorage(url)
