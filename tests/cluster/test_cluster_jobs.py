"""A study's jobs on a real scheduler and workers on loopback, with chores in place of training."""

import importlib
import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from crackgauge.cluster.connection import connect, leave_note
from crackgauge.errors import ClusterError
from crackgauge.experiments.studies.processes import Job
from crackgauge.experiments.studies.remote import ask_a_worker, run_jobs_on
from tests.cluster.loopback import Loopback, until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("distributed") or sys.platform != "linux", reason="needs Dask, and /proc"),
]

CHORES = """
import os, time
from pathlib import Path

def meet(name, others, ask):
    Path(name).write_text(str(os.getpid()))
    while not all(map(os.path.exists, others)):
        time.sleep(0.02)
    return ask(os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OMP_NUM_THREADS"], os.environ["CRACKGAUGE_DATA"])

def die_once(ask):
    if not os.path.exists("died"):
        Path("died").touch()
        os._exit(7)
    raise ValueError("no such layer")

def linger(ask):
    ask(os.getpid())
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers on one machine, which both see its two cards. One has a nanny, which makes it a daemon."""
    with Loopback(tmp_path_factory.mktemp("workers")) as started:
        for nanny in ([], ["--nanny"]):
            started.worker(*nanny, "--resources=GPU=1", threads=3, CUDA_VISIBLE_DEVICES="3,5", TMPDIR=started.folder)
        with started.client() as client:
            client.wait_for_workers(2, timeout=300)
        yield started


@pytest.fixture
def chores(tmp_path, monkeypatch):
    """A module that only the client's own search path leads to."""
    (tmp_path / "cluster_chores.py").write_text(CHORES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module("cluster_chores")


def test_each_job_has_a_gpu_to_itself_and_one_whose_process_dies_is_tried_again(cluster, chores, tmp_path):
    works = {name: partial(chores.meet, name, "ab") for name in "ab"} | {"c": chores.die_once}
    outcomes, unfinished = {}, []

    def jobs():
        for name, work in works.items():
            unfinished.append(len(unfinished) + 1 - len(outcomes))
            yield Job(work, tmp_path / f"{name}.log", lambda *question: question, partial(outcomes.__setitem__, name))

    with connect(cluster.address, ()) as connected, leave_note(tmp_path) as note:
        run_jobs_on(connected, partial(next, jobs(), None), note=note)
    assert max(unfinished) == 2
    assert sorted([outcomes["a"], outcomes["b"]]) == [(gpu, "3", os.environ["CRACKGAUGE_DATA"]) for gpu in "35"]
    assert outcomes["c"].is_repeatable and outcomes["c"].message.endswith("reports: ValueError: no such layer")
    assert "Traceback" in (tmp_path / "c.log").read_text()


def test_a_job_ends_when_its_client_has_gone(cluster, chores, tmp_path):
    def leave(process_id):
        raise KeyboardInterrupt(process_id)

    with pytest.raises(KeyboardInterrupt) as left, connect(cluster.address, ()) as connected:
        run_jobs_on(connected, partial(next, iter([Job(chores.linger, tmp_path / "log", leave, print)]), None))
    until(lambda: not Path(f"/proc/{left.value.args[0]}").exists(), timeout_s=100)


def test_a_working_folder_or_runs_folder_that_a_worker_cannot_see_is_named(cluster, chores, tmp_path, monkeypatch):
    """Below /proc/self/cwd, a worker finds its own working folder, as on a disk that is not shared."""
    (tmp_path / "note").touch()
    with connect(cluster.address, ()) as connected:
        with pytest.raises(ClusterError, match="cannot see the files in /proc/self/cwd"):
            run_jobs_on(connected, lambda: Job(print, tmp_path / "log", print, print), 1, Path("/proc/self/cwd/note"))
        monkeypatch.setattr(Path, "cwd", lambda: Path("/proc/self/cwd/project"))
        with pytest.raises(ClusterError, match="cannot see the working folder, /proc/self/cwd/project"):
            ask_a_worker(connected, print)
