"""The worker's side of a task: it checks the worker's installation and disk, and can put questions to the client."""

import pickle
import platform
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from crackgauge.errors import ClusterError
from crackgauge.storage import fingerprint, fingerprint_file

QUESTIONS = "crackgauge-questions"  # the topic of the Dask events that carry them
SAME_DISK = "Every worker must see the same files under the same paths as the machine that runs this command."
POLL_S = 1.0
_PACKAGES = ("", ".datamodules", ".experiments", ".lightning_modules", ".sweeps")  # in a clone these lie apart
_answers: dict[str, SimpleQueue[bytes]] = {}  # by the key of the task that waits for one


@cache
def installation(libraries: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of Python, crackgauge and `libraries`, as they were when this process first asked.

    crackgauge's version includes a hash of its source, since two checkouts can state the same number.
    """
    specs = [find_spec(f"crackgauge{package}") for package in _PACKAGES]
    folders = [Path(folder) for spec in specs if spec for folder in spec.submodule_search_locations or ()]
    source = fingerprint(sorted(map(fingerprint_file, {path for folder in folders for path in folder.rglob("*.py")})))
    found = {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "crackgauge": f"{version('crackgauge')} (source {source[:8]})",
    }
    for name in libraries:
        with suppress(PackageNotFoundError):
            found[name] = version(name).partition("+")[0]  # what follows names a build, as for one kind of GPU
    return found


def run_task(libraries: tuple[str, ...], expected: Mapping[str, str], call: bytes) -> bytes:
    """Make the pickled `call` and return its pickled result, unless this worker's versions are not the `expected`.

    Releases of crackgauge call each other through this function, so its name and arguments must not change.
    """
    own = installation(libraries)
    if differing := [name for name in {**expected, **own} if own.get(name) != expected.get(name)]:
        pairs = (f"{name} {own.get(name, 'missing')} against {expected.get(name, 'none')} here" for name in differing)
        raise ClusterError(
            f"{worker_name()} has other versions than this machine: {'; '.join(pairs)}. "
            "Install the same on every machine, and restart the workers."
        )
    try:
        return pickle.dumps(pickle.loads(call)())
    except Exception as error:
        traceback.print_exc()  # into the worker's log
        # Dask's client waits for ever on an error whose traceback is too deep to pickle.
        raise error.with_traceback(None) from None


def this_worker() -> Any:
    """Return the Dask worker that runs the calling task."""
    from distributed import get_worker

    return get_worker()


def worker_name() -> str:
    """Return the start of a sentence about this worker, with its address and its machine's name."""
    return f"The worker {this_worker().address} on {platform.node()}"


def require_note(note: Path) -> None:
    """Raise `ClusterError` unless this worker can open the file that the client left with `leave_note`."""
    try:
        note.open("rb").close()  # unlike a test for existence, this is not answered from a network disk's cache
    except OSError:
        raise ClusterError(f"{worker_name()} cannot see the files in {note.parent}. {SAME_DISK}") from None


def require_wanted() -> None:
    """Raise `ClusterError` if the client has gone or the worker is closing. Dask cannot stop a task by itself."""
    worker = this_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if worker.status.name.startswith("clos") or task is None or task.state == "cancelled":
        raise ClusterError(f"{worker_name()} was told to stop.")


def ask_client(question: bytes) -> bytes:
    """Send a question from the calling task to its client, through the scheduler, and wait for the answer."""
    worker = this_worker()
    key = worker.get_current_task()
    answers = _answers[key] = SimpleQueue()
    try:
        worker.log_event(QUESTIONS, (key, worker.address, question))
        while True:
            with suppress(Empty):
                return answers.get(timeout=POLL_S)
            require_wanted()
    finally:
        del _answers[key]


def deliver(key: str, answer: bytes) -> None:
    """Hand the client's answer to the task on this worker that waits in `ask_client`."""
    if answers := _answers.get(key):
        answers.put(answer)


class Call:
    """Unpickles as the result of `function(*arguments)`, so the call is made by whoever unpickles it."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self._call
