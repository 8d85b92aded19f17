"""Runs each job in a new process with its own GPU, so that a crash or a leak in one job affects no other."""

import multiprocessing
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from crackgauge.errors import CrackgaugeError

Slot = Mapping[str, str]  # the environment variables that give a process its share of the machine
_EXIT_TIMEOUT_S = 20
_CHECK_S = 1.0


class JobInterrupted(CrackgaugeError):
    """A job was stopped by an outside cause, such as changed code or a failed MLflow store, not by its settings."""


@dataclass(frozen=True)
class JobFailure:
    """Why a job ended without a result."""

    message: str
    is_repeatable: bool  # False where the machine was at fault, as with a kill or a full disk


@dataclass(frozen=True)
class ProcessDied(JobFailure):
    """A job's process ended without reporting anything, as when it is killed."""


@dataclass(frozen=True)
class Job:
    """One piece of work for `run_jobs`.

    Attributes:
        work: Runs in the new process, so it must be picklable. Its argument is a function that calls `answer`.
        log: The file that gets the process's output.
        answer: Runs in the parent process whenever `work` asks, such as whether to stop after an epoch.
        on_end: Runs in the parent process, with what `work` returned or with a JobFailure.
    """

    work: Callable[[Callable[..., Any]], Any]
    log: Path
    answer: Callable[..., Any]
    on_end: Callable[[Any], None]


def slots(gpus: Sequence[str], at_once: int | None) -> list[Slot]:
    """Return the environment variables (a slot) for each of `at_once` parallel jobs, sharing out GPUs and CPU cores.

    GPUs are assigned round-robin. The default is one slot for each GPU, or a single slot if there is no GPU.
    """
    count = at_once or len(gpus) or 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(max(cores // count, 1)))} if count > 1 else {}
    return [threads | ({"CUDA_VISIBLE_DEVICES": gpus[place % len(gpus)]} if gpus else {}) for place in range(count)]


def _end_with_parent() -> None:
    """Wait for the parent process to die and then exit, so that a restarted study finds its GPUs free."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _job_main(pickled_work: bytes, slot: Slot, log: Path, parent: Connection) -> None:
    os.environ.update(slot)  # before unpickling imports torch
    multiprocessing.set_start_method(None, force=True)  # data workers start in the system's own, quicker way
    threading.Thread(target=_end_with_parent, daemon=True).start()

    def ask(*question: Any) -> Any:
        parent.send((False, question))
        return parent.recv()

    try:
        with log.open("ab") as file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
                stream.reconfigure(encoding="utf-8", line_buffering=True)  # type: ignore[union-attr]
        outcome = pickle.loads(pickled_work)(ask)
    except Exception as error:
        with suppress(OSError):
            traceback.print_exc()
        message = str(error) if isinstance(error, CrackgaugeError) else f"{type(error).__name__}: {error}"
        outcome = JobFailure(message, not isinstance(error, OSError | MemoryError | JobInterrupted))
    parent.send((True, outcome))


def _receive(connection: Connection, job: Job, process: BaseProcess) -> tuple[bool, Any]:
    """Answer one message from a job. Return whether the job has ended and, if so, its outcome."""
    try:
        has_ended, content = connection.recv()
    except (EOFError, OSError):
        process.join()
        return True, ProcessDied(
            f"Its process ended with status {process.exitcode}; it may have run out of memory.", False
        )
    if not has_ended:
        answer = job.answer(*content)
        with suppress(OSError):  # if the job has died, the next call reports it
            connection.send(answer)
    return has_ended, content


def _wait_or_kill(process: BaseProcess) -> None:
    process.join(_EXIT_TIMEOUT_S)
    process.kill()
    process.join()


def run_jobs(
    next_job: Callable[[], Job | None], free: Sequence[Slot], check: Callable[[], None] = lambda: None
) -> None:
    """Run jobs in parallel, one in each `free` slot (a share of the GPUs and CPU cores).

    `next_job` is called whenever a slot is free. The function returns once that gives None and all jobs have ended.
    `check` is called at least once a second, and stops every job by raising.
    """
    context, free = multiprocessing.get_context("spawn"), list(free)
    running: dict[Any, tuple[Job, BaseProcess, Slot]] = {}
    process: BaseProcess
    try:
        while True:
            while free and (job := next_job()):
                (ours, theirs), slot = context.Pipe(), free.pop(0)
                job.log.parent.mkdir(parents=True, exist_ok=True)
                process = context.Process(target=_job_main, args=(pickle.dumps(job.work), slot, job.log, theirs))
                process.start()
                theirs.close()
                running[ours] = job, process, slot
            if not running:
                return
            check()
            for connection in wait(list(running), _CHECK_S):
                job, process, slot = running[connection]
                has_ended, outcome = _receive(connection, job, process)  # type: ignore[arg-type]
                if has_ended:
                    _wait_or_kill(process)  # its GPU is free only once the process has exited
                    del running[connection]
                    free.append(slot)
                    job.on_end(outcome)
    finally:
        for connection, (_, process, _) in running.items():
            connection.close()
            process.terminate()  # Lightning catches this, and the run is closed in MLflow
        for _, process, _ in running.values():
            _wait_or_kill(process)
