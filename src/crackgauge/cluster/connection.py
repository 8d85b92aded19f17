"""The client's side of a Dask cluster: connects to its scheduler, sends tasks, and collects their results."""

import asyncio
import logging
import pickle
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from crackgauge.cluster.worker import POLL_S, QUESTIONS, Call, deliver, installation, run_task
from crackgauge.errors import ClusterError
from crackgauge.progress import console
from crackgauge.storage import write_json

GPU = "GPU"  # the name of the Dask resource
_RETRIES = 2  # of a task that raises, as when a network disk stumbles
_RECOUNT_S = 5.0
_LOST = "The connection to the scheduler was lost. All that was finished is kept, and the same command continues."

# A client that is closed while it looks for a lost scheduler logs a traceback, which would bury our own message.
logging.getLogger("distributed.client").addFilter(
    lambda record: not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
)


class WorkersDied(ClusterError):
    """Each worker that Dask gave a task to died before it had finished."""


@dataclass(frozen=True)
class Task:
    """One piece of work for a worker. Only `call` leaves the client.

    Attributes:
        call: A picklable function without arguments, which the worker calls.
        subject: Whatever tells the caller of `Cluster.run` which task has ended.
        answer: Answers what `call` asks through `ask_client`.
    """

    call: Callable[[], Any]
    subject: Any = None
    answer: Callable[[bytes], bytes] | None = None


class Cluster:
    """A connection to a Dask scheduler and its workers. `connect` makes one."""

    def __init__(self, client: Any, libraries: tuple[str, ...]) -> None:
        self._client, self._libraries = client, libraries
        self._workers: list[Mapping[str, Any]] = []
        self._counted_at = -_RECOUNT_S
        # Holds (task's key, worker's address, question), and (task's key, None, outcome) once a task has ended.
        self._events: SimpleQueue[tuple[str, str | None, Any]] = SimpleQueue()
        client.subscribe_topic(QUESTIONS, lambda event: self._events.put(event[1]))

    def capacity(self, resource: str | None = None) -> int:
        """Return the workers' threads, or their amount of a Dask resource, in all. The count may be seconds old."""
        if monotonic() - self._counted_at > _RECOUNT_S or not self._workers:
            self._workers = list(self._client.scheduler_info(n_workers=-1).get("workers", {}).values())
            self._counted_at = monotonic()
        return sum(int(each["resources"].get(resource, 0) if resource else each["nthreads"]) for each in self._workers)

    def wait_for_worker(self) -> None:
        """Return once the scheduler has a worker. One that waits in a batch system's queue can take hours."""
        if not self.capacity():
            console.print("Waiting for the scheduler's first worker.")
            self._client.wait_for_workers(1)

    def _submit(self, kind: str, task: Task, resources: Mapping[str, int] | None) -> Any:
        # Dask sees only bytes and `pickle.loads`. So the scheduler needs no crackgauge, and a worker that lacks it
        # fails the task with an error, where it would otherwise drop its connection.
        checked = Call(run_task, self._libraries, installation(self._libraries), pickle.dumps(task.call))
        key = f"{kind}-{uuid.uuid4().hex}"
        future = self._client.submit(
            pickle.loads, pickle.dumps(checked), key=key, retries=_RETRIES, resources=resources
        )

        async def report() -> None:
            self._events.put((key, None, await _outcome(future)))

        # Not `add_done_callback`: all clients share its one thread, which hangs on a result if a client closes.
        self._client.loop.add_callback(report)
        return future

    def run(
        self,
        kind: str,
        next_task: Callable[[], Task | None],
        window: Callable[[], int],
        resources: Mapping[str, int] | None = None,
    ) -> Iterator[tuple[Any, Any]]:
        """Run tasks on the workers, and yield each one's `subject` and outcome as it ends.

        Dask gives the tasks of a worker that dies to another, and tries again a task that raises.

        Args:
            kind: The word for these tasks in Dask's dashboard.
            next_task: Called whenever there is room for a task. The run ends once it gives None and all have ended.
            window: Returns how many tasks may be unfinished at a time, which bounds the memory that they take.
            resources: The Dask resources that each task holds.

        Yields:
            The task's subject, and what the task returned or the exception that it raised. That is `WorkersDied` if
            Dask gave up on it.
        """
        running: dict[str, tuple[Task, Any]] = {}
        try:
            while True:
                while len(running) < max(window(), 1) and (task := next_task()):
                    future = self._submit(kind, task, resources)
                    running[future.key] = task, future
                if not running:
                    return
                try:
                    key, asker, content = self._events.get(timeout=POLL_S)
                except Empty:  # workers may have joined meanwhile
                    continue
                if key not in running:  # another client's question
                    continue
                if not asker:
                    if isinstance(content, CancelledError):
                        raise ClusterError(_LOST)
                    task, future = running.pop(key)
                    future.release()
                    yield task.subject, content
                elif answer := running[key][0].answer:
                    self._client.run(deliver, key, answer(content), workers=[asker], on_error="ignore")
        except Exception as error:
            if self._client.status != "running":
                raise ClusterError(_LOST) from error
            raise


async def _outcome(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return pickle.loads(await future)
    except KilledWorker as error:
        return WorkersDied(f"{error.allowed_failures + 1} worker(s) died on it, perhaps for lack of memory.")
    except ModuleNotFoundError as error:
        return ClusterError(
            f"A worker lacks the module {error.name}. Install the same crackgauge on every machine, with the same "
            "extras, and restart the workers."
        )
    except Exception as error:
        return error


@contextmanager
def connect(scheduler: Any, libraries: tuple[str, ...]) -> Iterator[Cluster]:
    """Connect to a Dask scheduler, and say where its dashboard is. Leaving the context cancels unfinished tasks.

    Args:
        scheduler: Its address, such as "tcp://10.0.0.1:8786", or a Dask cluster object, such as a `SLURMCluster`.
        libraries: The distributions that decide the results. A worker must have this machine's versions of them.

    Raises:
        ClusterError: Dask is not installed, or no scheduler answers.
    """
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError('--scheduler needs the cluster extra. Run: pip install "crackgauge[cluster]"') from None

    try:
        if not scheduler:  # Dask would start a cluster of its own
            raise ValueError("the address is empty")
        # Everything then arrives through the scheduler, and the client opens no connection to a worker.
        client = Client(scheduler, name="crackgauge", set_as_default=False, direct_to_workers=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {scheduler!r}: {error}. "
            "Give the address that `dask scheduler` prints, such as tcp://10.0.0.1:8786."
        ) from None
    with client:
        with suppress(KeyError):  # it has none
            console.print(f"Dask's dashboard: {client.dashboard_link}")
        yield Cluster(client, libraries)


@contextmanager
def leave_note(folder: Path, content: Any = None) -> Iterator[Path]:
    """Keep a JSON file with a new name in `folder`, and yield its path. A worker that can open it shares the disk.

    It is named like a half-written file, so whoever locks the folder after a kill deletes it.
    """
    note = folder.resolve() / f".{uuid.uuid4().hex[:12]}.partial"
    write_json(note, content)
    try:
        yield note
    finally:
        note.unlink(missing_ok=True)
