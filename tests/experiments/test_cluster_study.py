"""`study --scheduler`, with a real scheduler and workers on loopback."""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from crackgauge.errors import ClusterError
from crackgauge.experiments.settings import resolve
from crackgauge.experiments.studies import running
from crackgauge.experiments.studies.processes import JobInterrupted
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training import hardware
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import random_photo
from tests.cluster.loopback import Loopback, until

V100, A100 = hardware.Machine(True, "16-mixed"), hardware.Machine(True, "bf16-mixed")
NET = """
import os, time
from pathlib import Path
from torch import nn

class Net(nn.Conv2d):
    def __init__(self, channels):
        super().__init__(channels, 1, 5, padding=2)

    def forward(self, images):
        if self.training and "DOOMED" in os.environ and list(Path().glob("runs/stages/*/resume.ckpt")):
            Path("in-second-epoch").touch()
            time.sleep(600)
        return super().forward(images)
"""
STUDY = """
settings: {budget: smoke, data: photos, epochs: 2, precision: 32-true}
models: cluster_net:Net
seeds: 1
"""
# As `sitecustomize` in a worker and its jobs.
WATCH = """
import os, sys
def watch(event, arguments):
    is_outward = event == "socket.connect" and isinstance(arguments[1], tuple) and arguments[1][0] != "127.0.0.1"
    if is_outward or event == "sqlite3.connect":
        with open(os.path.join(os.path.dirname(__file__), "forbidden"), "a") as calls:
            print(event, arguments, file=calls)
        raise OSError("forbidden")
sys.addaudithook(watch)
"""


def test_a_login_node_plans_for_the_workers_gpus():
    with hardware.training_on(V100):
        settings = resolve(model="enet")
    assert (settings.budget, settings.precision, settings.workers) == ("paper", "16-mixed", 4)


def test_workers_that_do_not_offer_their_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(running, "ask_a_worker", lambda *_: V100)
    assert running._workers_machine(SimpleNamespace(capacity=lambda resource: 4)) == V100
    with pytest.raises(ClusterError, match="--resources GPU=N"):
        running._workers_machine(SimpleNamespace(capacity=lambda resource: 0))


@pytest.mark.parametrize(
    ("worker", "data", "message"),
    [
        (V100, "rendered", "Add `precision: 16-mixed`"),
        (hardware.Machine(False, "bf16-mixed"), "rendered", "others have none"),
        (A100, "not-mounted", "cannot read a file.*not-mounted"),
    ],
)
def test_a_job_refuses_a_worker_of_another_kind_or_without_the_data(monkeypatch, tmp_path, worker, data, message):
    monkeypatch.setattr(hardware, "training_machine", lambda: worker)
    settings = resolve(model="enet", precision="bf16-mixed", data=data)
    with pytest.raises(JobInterrupted, match=message):
        running._train(settings, "key", tmp_path, [], print, A100)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("distributed") or os.name != "posix", reason="needs Dask, and killpg")
def test_a_study_whose_worker_is_killed_equals_that_of_one_machine(command, monkeypatch, tmp_path):
    """The workers have another working folder than the user's network and photos, and may open no database."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    (tmp_path / "cluster_net.py").write_text(NET)
    (tmp_path / "mine.yaml").write_text(STUDY)
    for index in range(8):
        view = random_photo(index, (96, 96))
        write_image(tmp_path / f"photos/images/{index}.png", view.rgb)
        write_image(tmp_path / f"photos/masks/{index}.png", view.mask * np.uint8(255))

    with ThreadPoolExecutor(1) as beside, Loopback(tmp_path / "workers") as cluster:
        (cluster.folder / "sitecustomize.py").write_text(WATCH)
        doomed = cluster.worker(PYTHONPATH=cluster.folder, DOOMED="")

        def replace_worker():
            until(lambda: (tmp_path / "in-second-epoch").exists() or doomed.poll() is not None)
            cluster.kill(doomed)
            cluster.worker(PYTHONPATH=cluster.folder)

        beside.submit(replace_worker)
        status, printed = command("study", "mine.yaml", "--scheduler", cluster.address)
    assert status == 0 and (tmp_path / "in-second-epoch").exists(), printed
    assert not (cluster.folder / "forbidden").exists()

    def here(next_job, _):
        while job := next_job():
            job.on_end(job.work(job.answer))

    monkeypatch.setattr(running, "run_jobs", here)
    running.run_study("mine.yaml", "alone")
    (shared,), (alone,) = (open_tracker(tmp_path / out).search() for out in ("runs", "alone"))
    assert (shared.info.status, shared.data.params) == ("FINISHED", alone.data.params)
    assert (shared.data.tags["key"], shared.info.run_name) == (alone.data.tags["key"], alone.info.run_name)
    for score in ("val/loss", "test/f1"):
        assert shared.data.metrics[score] == pytest.approx(alone.data.metrics[score], rel=1e-5)
    client = open_tracker(tmp_path / "runs").client
    assert len(client.get_metric_history(shared.info.run_id, "val/f1")) == 2
    assert "settings.yaml" in [artifact.path for artifact in client.list_artifacts(shared.info.run_id)]
    weights = [torch.load(next(tmp_path.glob(f"{out}/stages/*/*.ckpt")))["state_dict"] for out in ("runs", "alone")]
    torch.testing.assert_close(*weights)
