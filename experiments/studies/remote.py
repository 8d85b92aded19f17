"""Runs a study's jobs on a Dask cluster. As on one machine, each gets a new process and a GPU of its own.

A worker imports this module, and only the job's process imports torch.
"""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from crackgauge.cluster.connection import GPU, Cluster, Task, WorkersDied
from crackgauge.cluster.worker import SAME_DISK, ask_client, require_note, require_wanted, this_worker, worker_name
from crackgauge.errors import ClusterError
from crackgauge.experiments.studies.processes import Job, JobFailure, ProcessDied, run_jobs
from crackgauge.storage import fingerprint

LIBRARIES = ("albumentations", "lightning", "mlflow", "numpy", "segmentation-models-pytorch", "timm", "torch")
_PASSED_ON = ("CRACKGAUGE_DATA", "HF_HOME", "HF_HUB_OFFLINE", "TORCH_HOME")  # where data and weights lie; no secrets
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")  # Dask sets each to 1
_NVIDIA_SMI_TIMEOUT_S = 60


@dataclass(frozen=True)
class _Surroundings:
    """What a job takes over from the client, so that relative paths and the user's own modules mean the same."""

    folder: Path
    search_path: tuple[str, ...]
    variables: Mapping[str, str]
    note: Path | None


def _in_own_process(client: _Surroundings, work: bytes, ask: Callable[[bytes], bytes]) -> bytes:
    """Do a job's work. Questions and the result pass through the worker as bytes, so that it imports nothing."""
    os.chdir(client.folder)
    sys.path += [entry for entry in client.search_path if entry not in sys.path]
    return pickle.dumps(pickle.loads(work)(lambda *question: pickle.loads(ask(pickle.dumps(question)))))


def _visible_gpus() -> dict[str, str]:
    """Return this worker's GPUs: for each name in CUDA_VISIBLE_DEVICES, one that means the same in every process.

    The two differ under SLURM, where each job on a node calls its own card number 0.
    """
    listing = ""
    if program := shutil.which("nvidia-smi"):
        query = [program, "--query-gpu=index,uuid", "--format=csv,noheader"]
        listing = subprocess.run(query, capture_output=True, text=True, timeout=_NVIDIA_SMI_TIMEOUT_S).stdout
    uuids = dict(line.split(", ") for line in listing.splitlines() if line.partition(", ")[0].isdigit())
    named = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(uuids))
    return {name: uuids.get(name, name) for name in map(str.strip, named.split(",")) if name not in ("", "-1")}


@contextmanager
def _least_used_gpu() -> Iterator[str]:
    """Hold the GPU with the fewest jobs. Dask only counts GPUs, so the workers of a machine share them by locks."""
    if not (gpus := _visible_gpus()):
        raise ClusterError(f"{worker_name()} offers the resource {GPU}, but its machine shows it no NVIDIA card.")
    for sharers in count():
        for name, uuid in gpus.items():
            lock = FileLock(Path(tempfile.gettempdir(), f"crackgauge-gpu-{fingerprint(Path.home(), uuid, sharers)}"))
            with suppress(Timeout), lock.acquire(blocking=False):
                yield name
                return


@contextmanager
def _slot(needs_gpu: bool) -> Iterator[dict[str, str]]:
    """Yield the variables that give a job its GPU and that GPU's share of the worker's threads, or else one thread."""
    state = this_worker().state
    if not needs_gpu:
        yield dict.fromkeys(_THREAD_LIMITS, "1")
        return
    threads = max(int(state.nthreads // state.total_resources[GPU]), 1)
    with _least_used_gpu() as gpu:
        yield dict.fromkeys(_THREAD_LIMITS, str(threads)) | {"CUDA_VISIBLE_DEVICES": gpu}


def _on_worker(client: _Surroundings, work: bytes, log: Path, needs_gpu: bool) -> bytes | JobFailure:
    if client.note:
        require_note(client.note)
    if not client.folder.is_dir():
        raise ClusterError(f"{worker_name()} cannot see the working folder, {client.folder}. {SAME_DISK}")
    # Dask marks its workers as daemons, which may start no process lest it outlive them. Ours ends with its parent.
    multiprocessing.current_process().daemon = False
    outcomes: list[bytes | JobFailure] = []
    job = Job(partial(_in_own_process, client, work), log, ask_client, outcomes.append)
    with _slot(needs_gpu) as slot:
        run_jobs(partial(next, iter([job]), None), [{**client.variables, **slot}], require_wanted)
    if not isinstance(outcome := outcomes[0], JobFailure):
        return outcome
    message = f"{worker_name()} reports: {outcome.message}"
    if isinstance(outcome, ProcessDied):  # as when SLURM ends a worker: Dask tries again, from the last finished epoch
        raise WorkersDied(message)
    return replace(outcome, message=message)


def run_jobs_on(
    cluster: Cluster, next_job: Callable[[], Job | None], at_once: int | None = None, note: Path | None = None
) -> None:
    """Do what `run_jobs` does, on a cluster's workers. If any offers the resource GPU, each job holds one.

    Args:
        cluster: The connection.
        next_job: Called whenever a GPU, or on a cluster without them a thread, is free.
        at_once: The most jobs to have unfinished at a time. The default follows the workers as they come and go.
        note: A file from `leave_note`, which a worker must be able to open.

    Raises:
        ClusterError: A worker has other versions or cannot see the files, or the scheduler has gone.
    """
    cluster.wait_for_worker()
    resource = GPU if cluster.capacity(GPU) else None
    variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    client = _Surroundings(Path.cwd(), tuple(sys.path), variables, note)

    def next_task() -> Task | None:
        if (job := next_job()) is None:
            return None
        call = partial(_on_worker, client, pickle.dumps(job.work), job.log, bool(resource))
        return Task(call, job, lambda question: pickle.dumps(job.answer(*pickle.loads(question))))

    resources = {resource: 1} if resource else None
    for job, outcome in cluster.run("job", next_task, lambda: at_once or cluster.capacity(resource), resources):
        if isinstance(outcome, WorkersDied):
            outcome = JobFailure(str(outcome), is_repeatable=False)
        elif isinstance(outcome, Exception):
            raise outcome
        job.on_end(pickle.loads(outcome) if isinstance(outcome, bytes) else outcome)


def _without_questions(function: Callable[[], Any], _: object) -> Any:
    return function()


def ask_a_worker(cluster: Cluster, function: Callable[[], Any]) -> Any:
    """Call `function` as a job on one worker, and return its result. Raises `ClusterError` if it fails."""
    outcomes: list[Any] = []
    job = Job(partial(_without_questions, function), Path(os.devnull), print, outcomes.append)
    run_jobs_on(cluster, partial(next, iter([job]), None))
    if isinstance(outcomes[0], JobFailure):
        raise ClusterError(outcomes[0].message)
    return outcomes[0]
