"""Keeps MLflow's database to one process when a study runs on a cluster, since SQLite is unsafe on a network disk.

A job never opens the database. Each of its calls to MLflow's store goes to the study's own process, which makes it.
The job writes its artifacts, which are plain files, to the shared disk itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.store.tracking.abstract_store import AbstractStore
from mlflow.tracking import _get_store
from mlflow.tracking._tracking_service.utils import _tracking_store_registry

from crackgauge.experiments.studies.processes import Job
from crackgauge.experiments.tracking import Tracker, use_tracker

_SCHEME = "crackgauge-relay"


@dataclass(frozen=True)
class _StoreCall:
    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class _RelayedStore:
    """Stands in for MLflow's store in a job's process."""

    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if not callable(getattr(AbstractStore, method, None)):
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            result, fault = self._ask(_StoreCall(method, arguments, keywords))
        except (EOFError, OSError):
            result, fault = None, "the study has stopped"
        if fault:
            raise MlflowException(fault)
        return result


def _work(out: Path, tracker: Tracker, work: Callable[..., Any], ask: Callable[..., Any]) -> Any:
    one_at_a_time = Lock()  # MLflow can log from a thread of its own

    def ask_in_turn(*question: Any) -> Any:
        with one_at_a_time:
            return ask(*question)

    _tracking_store_registry.register(_SCHEME, lambda **_: _RelayedStore(ask_in_turn))
    use_tracker(out, tracker)
    return work(ask_in_turn)


def relayed(job: Job, out: Path, tracker: Tracker) -> Job:
    """Return the job, changed to log through this process to `tracker`, which is that of the folder `out`.

    An MLflow server takes the job's artifacts too, and is safe with many writers, so the job calls one directly.
    """

    def answer(*question: Any) -> Any:
        if not isinstance(call := question[0], _StoreCall):
            return job.answer(*question)
        try:
            return getattr(_get_store(tracker.uri), call.method)(*call.arguments, **call.keywords), None
        except Exception as error:  # the job reports it
            return None, str(error) or type(error).__name__

    is_server = tracker.uri.startswith(("http", "databricks"))
    theirs = tracker if is_server else replace(tracker, uri=f"{_SCHEME}://study")
    return replace(job, work=partial(_work, out, theirs, job.work), answer=answer)
