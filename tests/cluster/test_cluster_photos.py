"""`measure --scheduler`, with a real scheduler and workers on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest

import crackgauge
from crackgauge.cluster.connection import Task, connect
from crackgauge.detection.bundle import SHIPPED
from crackgauge.errors import ClusterError
from crackgauge.photos.pixels import write_image
from tests.cluster.loopback import Loopback, until

pytestmark = pytest.mark.skipif(not find_spec("distributed") or os.name != "posix", reason="needs Dask, and killpg")

# Loaded into a worker. Files in its folder make it misbehave.
TROUBLE = """
import os, time
from crackgauge.cluster import photos
from crackgauge.pipeline import batch

read_photo, stamp = batch.read_photo, photos._stamp

def troubled(path, name):
    with open("read", "a") as log:
        print(name, file=log)
    if os.path.exists(f"{name}.kills"):
        os._exit(9)
    while os.path.exists(f"{name}.waits"):
        time.sleep(0.02)
    return read_photo(path, name)

def dask_setup(worker):
    batch.read_photo = troubled
    photos._stamp = lambda path: None if os.path.exists(f"{path.name}.unseen") else stamp(path)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker of two threads."""
    with Loopback(tmp_path_factory.mktemp("workers")) as started:
        (started.folder / "trouble.py").write_text(TROUBLE)
        started.worker("--preload", "trouble.py", threads=2)
        yield started


@pytest.fixture
def bare(tmp_path):
    """A scheduler without workers, which gives up on a task at its second dead worker."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
        with Loopback(tmp_path / "workers") as started:
            (started.folder / "trouble.py").write_text(TROUBLE)
            yield started


@pytest.fixture(autouse=True)
def site(tmp_path, wall, monkeypatch):
    """Four photos in `site`, below the working folder."""
    monkeypatch.chdir(tmp_path)
    for index in range(4):
        write_image(tmp_path / f"site/{index}.png", np.roll(wall.rgb[60:220, :200], 9 * index, axis=0))


def files(folder):
    """Every file of the results, but for the notes of when they were written."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".crackgauge-outputs.json")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def photos(folder):
    return {photo["file"]: photo for photo in json.loads((folder / "results.json").read_bytes())["photos"]}


def test_every_file_is_that_of_one_machine_through_a_rename_and_an_edited_mask(cluster, command, tmp_path):
    shutil.copytree(SHIPPED, "my-model")
    (tmp_path / "site/broken.jpg").write_text("no photo")

    def both(*arguments):
        here = command("measure", "site", "--out", "here", *arguments)
        there = command("measure", "site", "--out", "there", "--scheduler", cluster.address, *arguments)
        assert here[0] == there[0] == 1, there[1]
        assert files(tmp_path / "there") == files(tmp_path / "here")
        return there[1]

    both("--mm-per-px", 0.1, "--model", "my-model", "--at", "100,80", "--limits", "0.1mm,0.2mm", "--export", "coco")
    assert photos(tmp_path / "there")["0.png"]["cracks"]

    (tmp_path / "site/0.png").rename("site/renamed.png")
    for out in ("here", "there"):
        (tmp_path / out / "masks/1.png.png").write_text("edited")
    printed = both()
    assert "masks/1.png.png was changed by another program" in printed and 'crackgauge map "there"' in printed
    renamed = photos(tmp_path / "there")["renamed.png"]
    assert renamed["mm_per_px"] == 0.1 and len(renamed["probes"]) == 1


def test_from_python_and_nothing_listens_beyond_loopback(cluster, tmp_path):
    import psutil

    done = crackgauge.measure_photos("site/0.png", "out", 0.1, scheduler=cluster.address)
    (photo,) = done.results.photos()
    alone = crackgauge.measure("site/0.png", 0.1)
    assert photo.record()["cracks"] == alone.record()["cracks"] != []
    assert (done.count, done.failed, done.report) == (1, {}, tmp_path / "out/report.html")
    sockets = [each for child in psutil.Process().children(recursive=True) for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_photo_that_a_worker_cannot_see_stops_the_run_and_is_not_recorded_as_unreadable(cluster, command, tmp_path):
    (mark := cluster.folder / "2.png.unseen").touch()
    status, printed = command("measure", "site/2.png", "--out", "out", "--scheduler", cluster.address)
    mark.unlink()
    assert status == 2 and f"cannot see {tmp_path / 'site/2.png'}" in printed and "tcp://127.0.0.1" in printed
    assert not list(tmp_path.glob("out/records/*")) and not list(tmp_path.glob("out/*.partial"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_results_folder_or_a_model_that_a_worker_cannot_see_is_named(cluster, command, monkeypatch):
    """Below /proc/self/cwd, a worker finds its own working folder, as on a disk that is not shared."""
    shutil.copytree(SHIPPED, "my-model")
    monkeypatch.setattr("pathlib.Path.resolve", lambda path, strict=False: path.absolute())
    for arguments, message in [
        (["--out", "/proc/self/cwd/out"], "cannot see the files in /proc/self/cwd/out"),
        (["--out", "out", "--model", "/proc/self/cwd/my-model"], "cannot read the model in /proc/self/cwd/my-model"),
    ]:
        status, printed = command("measure", "site/0.png", *arguments, "--scheduler", cluster.address)
        assert status == 2 and message in printed, printed


def test_a_worker_with_other_versions_is_named(cluster, command, monkeypatch):
    from crackgauge.cluster.worker import installation

    newer = {"crackgauge": "9.0 (source 12345678)", "scipy": "99.0"}
    monkeypatch.setattr("crackgauge.cluster.connection.installation", lambda names: installation(names) | newer)
    status, printed = command("measure", "site", "--out", "out", "--scheduler", cluster.address)
    assert status == 2 and "against 9.0 (source 12345678) here; scipy" in printed and "numpy" not in printed, printed


def test_tasks_are_sent_in_a_bounded_window_and_one_that_raises_is_tried_again(cluster, tmp_path):
    ended = []

    def tasks():
        for number in range(20):
            assert number - len(ended) < 3
            yield Task(partial(abs, -number), number)

    def outcome_of(call):
        ((_, outcome),) = connected.run("test", partial(next, iter([Task(call)]), None), lambda: 1)
        return outcome

    with connect(cluster.address, ()) as connected:
        for pair in connected.run("test", partial(next, tasks(), None), lambda: 3):
            ended.append(pair)
        assert sorted(ended) == [(number, number) for number in range(20)]
        failure = outcome_of(partial(subprocess.check_call, f"echo try >> {tmp_path}/tries; false", shell=True))
        assert isinstance(failure, subprocess.CalledProcessError) and (tmp_path / "tries").read_text() == "try\n" * 3
        assert "recursion" in str(outcome_of(partial(eval, "(lambda f: f(f))(lambda f: f(f))")))


def test_a_run_that_is_left_with_results_on_their_way_does_not_hold_up_the_next(cluster):
    for _ in range(15):
        tasks = iter([Task(partial(abs, -number)) for number in range(12)])
        with connect(cluster.address, ()) as connected:
            assert next(connected.run("test", partial(next, tasks, None), lambda: 12))[1] in range(12)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("Dask-Callback")]


def test_a_wrong_address_a_video_and_a_missing_dask_are_refused_before_any_work(command, monkeypatch, tmp_path):
    import dask

    def refusal(address, *arguments):
        status, printed = command("measure", "site", "--out", "out", "--scheduler", address, *arguments)
        assert status == 2 and not (tmp_path / "out").exists()
        return printed

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "http://127.0.0.1:8787", "127.0.0.1", ""):
            assert "No Dask scheduler answers" in refusal(address)
    assert "--scheduler is for photos" in refusal("", "--sequence")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install "crackgauge[cluster]"' in refusal("")


def test_without_the_option_nothing_of_the_cluster_is_imported():
    program = (
        "import sys, crackgauge; crackgauge.measure_photos('site/0.png', 'out')\n"
        "assert not {'dask', 'distributed', 'crackgauge.cluster'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def start_client(cluster, *arguments):
    program = [sys.executable, "-c", "from crackgauge.cli import main; main()"]
    arguments = ["measure", "site", "--out", "out", "--scheduler", cluster.address, *arguments]
    return subprocess.Popen([*program, *arguments], stderr=subprocess.PIPE, text=True)


def reads(cluster):
    return (cluster.folder / "read").read_text().split() if (cluster.folder / "read").exists() else []


@pytest.mark.slow
def test_a_killed_client_continues_and_its_last_task_overwrites_nothing(cluster, command, tmp_path):
    (cluster.folder / "read").write_text("")
    (hold := cluster.folder / "2.png.waits").touch()
    with start_client(cluster, "--mm-per-px", "0.1") as client:
        until(lambda: len(list(tmp_path.glob("out/records/*.json"))) == 3 and "2.png" in reads(cluster))
        client.kill()
    assert command("measure", "site/2.png", "--out", "out", "--mm-per-px", 0.5)[0] == 0
    hold.unlink()
    with cluster.client() as watcher:
        until(lambda: not any(watcher.run(lambda dask_worker: len(dask_worker.state.executing)).values()))
    assert command("measure", "site", "--out", "out", "--scheduler", cluster.address)[0] == 0
    assert [photo["mm_per_px"] for photo in photos(tmp_path / "out").values()] == [0.1, 0.1, 0.5, 0.1]
    assert sorted(reads(cluster)) == ["0.png", "1.png", "2.png", "3.png"] and not list(tmp_path.glob("out/*.partial"))


@pytest.mark.slow
def test_a_killed_worker_loses_nothing_and_a_killed_scheduler_is_named(bare, command, tmp_path):
    (hold := bare.folder / "2.png.waits").touch()
    with start_client(bare) as client:
        first = bare.worker("--preload", "trouble.py")
        until(lambda: "2.png" in reads(bare))
        bare.kill(first)
        hold.unlink()
        bare.worker("--preload", "trouble.py")
        assert client.wait() == 0, client.stderr.read()
    assert command("measure", "site", "--out", "here")[0] == 0
    assert files(tmp_path / "out") == files(tmp_path / "here")

    hold.touch()
    (bare.folder / "read").write_text("")
    with start_client(bare, "--mm-per-px", "0.1") as client:
        until(lambda: "2.png" in reads(bare))
        bare.kill(bare.scheduler)
        printed = client.communicate()[1]
    assert client.returncode == 2 and "scheduler was lost" in printed and "Traceback" not in printed, printed


@pytest.mark.slow
def test_a_photo_that_kills_every_worker_fails_alone(bare, command, tmp_path):
    (bare.folder / "1.png.kills").touch()
    bare.worker("--nanny", "--preload", "trouble.py")
    status, printed = command("measure", "site", "--out", "out", "--scheduler", bare.address)
    errors = {name: photo["error"] for name, photo in photos(tmp_path / "out").items() if photo["error"]}
    assert status == 1 and list(errors) == ["1.png"] and "2 worker(s) died on it" in errors["1.png"], printed


@pytest.mark.slow
def test_a_worker_without_crackgauge_is_an_error_and_no_hang(bare):
    (bare.folder / "without.py").write_text("import sys; sys.modules['crackgauge.cluster.worker'] = None")
    bare.worker("--preload", "without.py")
    with pytest.raises(ClusterError, match="Install the same crackgauge"):
        crackgauge.measure_photos("site", "out", scheduler=bare.address)
