"""Where MLflow keeps runs, and a `runs/` folder that is taken elsewhere."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import pytest
from mlflow import MlflowClient

from crackgauge.experiments.tracking import log_once, open_tracker
from crackgauge.lightning_modules.callbacks import DataWait
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.workspace import Workspace

NET = "from torch import nn\n\ndef make(channels):\n    return nn.Conv2d(channels, 1, 3, padding=1)\n"


def log_run(out, key="a"):
    with open_tracker(out).run("run", key, "test", {}) as run:
        run.log_data({"folder": out.name}, "note.json")
    return run.run_id


def artifacts(out, run_id):
    return open_tracker(out).client.get_run(run_id).info.artifact_uri


def test_a_copy_has_its_own_artifacts_and_leaves_the_original_alone(tmp_path):
    first, copy = tmp_path / "runs 100%?é", tmp_path / "laptop" / "copié #2"
    run_id = log_run(first)
    shutil.copytree(first, copy)
    later_id = log_run(copy, "b")
    for out, each in ((first, run_id), (copy, run_id), (copy, later_id)):
        assert artifacts(out, each) == (out / "artifacts" / each / "artifacts").as_uri()
        assert (out / "artifacts" / each / "artifacts/note.json").exists()


def test_the_users_store_is_used_and_two_folders_on_it_keep_their_own_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uri = open_tracker(tmp_path / "server").uri
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    mine, yours = log_run(tmp_path / "mine"), log_run(tmp_path / "yours")
    assert mine != yours and not list(tmp_path.glob("[my]*/mlflow.db"))
    assert MlflowClient(uri).get_run(mine).info.status == "FINISHED"
    moved = shutil.move(tmp_path / "mine", tmp_path / "moved")
    assert [run.info.run_id for run in open_tracker(moved).search()] == [mine]


def test_runs_show_their_seed_and_data_set_and_helpers_are_nested(tmp_path):
    tracker, workspace = open_tracker(tmp_path), Workspace(tmp_path)
    parameters, data = {"seed": 2, "data_fingerprint": "f00d"}, "decks: 8 to train"
    for _ in range(2):
        with tracker.run("enet", "a", "segmenter", parameters, data):
            pass
    for name in ("alexnet", "mobilenet"):
        log_once(
            workspace, workspace.stage(name), lambda _: None, name=name, kind="classifier", parameters={}, data=data
        )
    runs = tracker.client.search_runs([tracker.experiment_id])
    top = {run.info.run_name: run for run in runs if "mlflow.parentRunId" not in run.data.tags}
    assert (len(runs), sorted(top)) == (4, ["enet, seed 2", "helper runs"])
    assert {run.info.status for run in runs} == {"FINISHED"}
    (used,) = top["enet, seed 2"].inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("decks", "f00d")


def test_after_the_experiment_is_deleted_new_runs_get_a_new_one(tmp_path):
    deleted = log_run(tmp_path / "runs")
    tracker = open_tracker(tmp_path / "runs")
    tracker.client.delete_experiment(tracker.experiment_id)
    out = shutil.copytree(tmp_path / "runs", tmp_path / "later")  # a process opens each folder only once
    run_id = log_run(out)
    assert [run.info.run_id for run in open_tracker(out).search()] == [run_id] != [deleted]
    assert open_tracker(out).client.get_run(deleted).info.lifecycle_stage == "deleted"


@pytest.fixture
def train(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "moving_net.py").write_text(NET)
    small = "rendered={photos: 6, side_px: 64}", "export=false", "keep_by=[loss]", "epochs=3", "steps_per_epoch=1"

    def run(out, *assignments):
        options = [part for assignment in (*small, *assignments) for part in ("--set", assignment)]
        return command("train", "--model", "moving_net:make", "--budget", "smoke", "--out", out, *options)

    return run


@pytest.fixture
def losses(monkeypatch):
    """The validation losses still to come."""
    left, log = [], SegmentationModule.log_validation
    monkeypatch.setattr(SegmentationModule, "log_validation", lambda *a: log(a[0], a[1] | {"loss": left.pop(0)}))
    return left


def test_a_run_that_goes_on_in_a_moved_folder_keeps_its_best_epoch(train, losses, tmp_path, monkeypatch):
    losses += [1, 2]
    with pytest.raises(IndexError):
        train("runs")
    shutil.move("runs", "moved")
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._artifact_repos_cache", {})  # as in a new process
    losses.append(3)
    assert train("moved")[0] == 0 and not Path("runs").exists()
    assert open_tracker(tmp_path / "moved").search()[0].data.metrics["val_by_loss/epoch"] == 1


def test_a_run_that_is_cut_off_just_as_it_stops_early_trains_no_further(train, losses, monkeypatch):
    losses += [1, 2, 0]
    with monkeypatch.context() as cut, pytest.raises(ZeroDivisionError):
        cut.setattr(DataWait, "on_train_end", lambda *_: 1 / 0)
        train("runs", "patience=1")
    assert train("runs", "patience=1")[0] == 0 and losses == [0]


def test_a_damaged_store_is_named_and_left_alone(train):
    Path("runs").mkdir()
    Path("runs/mlflow.db").write_text("field notes\n" * 50)
    status, printed = train("runs")
    assert status == 2 and "MLflow's store cannot be used" in printed
    assert Path("runs/mlflow.db").read_text() == "field notes\n" * 50


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="it stops the server by its process group")
def test_the_ui_serves_a_moved_folder_takes_a_run_and_stops_with_its_command(train, tmp_path, monkeypatch):
    run_id = log_run(tmp_path / "runs")
    shutil.move("runs", "moved")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    script = "from crackgauge.cli import main; main()"
    arguments = [sys.executable, "-c", script, "mlflow-ui", "--out", "moved", "--port", str(port)]
    with subprocess.Popen(arguments, start_new_session=True) as server:
        try:
            address, note = f"http://127.0.0.1:{port}", None
            while not note and server.poll() is None:
                try:
                    note = build_opener(ProxyHandler({})).open(f"{address}/get-artifact?run_id={run_id}&path=note.json")
                except URLError as error:
                    assert isinstance(error.reason, ConnectionError), error
                    time.sleep(0.5)
            assert b'"runs"' in note.read()

            monkeypatch.setenv("NO_PROXY", "127.0.0.1")
            monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
            assert train("elsewhere")[0] == 0 and not Path("elsewhere/mlflow.db").exists()
            (run,) = open_tracker(tmp_path / "elsewhere").search()
            assert "test/f1" in run.data.metrics and os.environ["MLFLOW_TRACKING_URI"] == address

            server.terminate()
            server.wait(60)
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", port))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, 9)
