"""Several CPU processes, through `run.py` as a user types it."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from crackgauge.experiments.settings import resolve
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training.building import build_datamodule
from crackgauge.experiments.training.checkpoints import read_checkpoint
from crackgauge.experiments.training.data import load_data
from crackgauge.experiments.training.fitting import make_trainer
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.workspace import Workspace

pytestmark = pytest.mark.slow
RUN = Path(__file__).parents[2] / "experiments/run.py"
# No batch norm, which torch synchronises on GPUs only.
PLAIN = "from torch import nn\n\ndef make(channels):\n    return nn.Conv2d(channels, 1, 5, padding=2)\n"
# Starts one task a "node" on this machine, with the variables that SLURM would set.
SRUN = """
import os, subprocess, sys
nodes, command = int(sys.argv[1].partition("=")[2]), sys.argv[sys.argv.index("-m") - 1 :]
shared = {"SLURM_NTASKS": str(nodes), "SLURM_NTASKS_PER_NODE": "1", "SLURM_NNODES": str(nodes), "SLURM_LOCALID": "0"}
places = [{"SLURM_PROCID": str(node), "SLURM_NODEID": str(node)} for node in range(nodes)]
tasks = [subprocess.Popen(command, env=os.environ | shared | place) for place in places]
sys.exit(max(abs(task.wait()) for task in tasks))
"""


def run_py(folder, *arguments, assignments=(), **variables):
    settings = [part for assignment in assignments for part in ("--set", assignment)]
    command = [sys.executable, RUN, "--budget", "smoke", *map(str, arguments), *settings]
    variables = os.environ | variables | {"CUDA_VISIBLE_DEVICES": "-1"}
    finished = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=900)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return Path(finished.stdout.partition("Bundle: ")[2].splitlines()[0])


def test_the_four_channel_chain_on_two_processes(tmp_path):
    assignments = ["rendered.photos=20", "split.val_share=0.25", "epochs=2", "threshold=0.02"]
    bundle = run_py(tmp_path, "--model", "enet", "--channels", 4, "--devices", 2, assignments=assignments)
    workspace = Workspace(tmp_path / "runs")
    tracker, stage = open_tracker(workspace.folder), workspace.folder / "stages" / bundle.name
    runs = tracker.search()
    assert sorted((run.data.tags["kind"], run.info.status) for run in runs) == [("classifier", "FINISHED")] * 2 + [
        ("segmenter", "FINISHED")
    ]
    assert len(tracker.client.get_metric_history(tracker.search(key=bundle.name)[0].info.run_id, "val/f1")) == 2
    assert sorted(path.name for path in stage.glob("*.ckpt")) == ["iou.ckpt", "loss.ckpt"]
    assert [path.name for path in workspace.bundles.iterdir()] == [bundle.name]

    settings = resolve(None, assignments, model="enet", channels=4, budget="smoke")
    datamodule = build_datamodule(settings, load_data(settings, workspace), workspace)
    assert len(datamodule.splits.val) == 5
    module = SegmentationModule.load_from_checkpoint(stage / "iou.ckpt")
    make_trainer([], logger=False, enable_checkpointing=False).validate(module, datamodule=datamodule, verbose=False)
    shared = read_checkpoint(stage, "iou")["val_scores"]
    assert 0 < shared["precision"] < 1
    assert module.val_scores == pytest.approx(shared, rel=1e-4)


def test_two_nodes_of_a_slurm_job_run_the_same_experiment_as_one_process(tmp_path):
    (tmp_path / "training.py").write_text(PLAIN)  # named like one of the modules beside run.py
    (tmp_path / "srun").write_text(f"#!{sys.executable}{SRUN}")
    (tmp_path / "srun").chmod(0o755)
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    job = {
        "SLURM_JOB_ID": "1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
    }
    assignments = ["optimiser.name=sgd", "optimiser.learning_rate=0.1", "steps_per_epoch=6"]
    bundles = [
        run_py(
            tmp_path,
            "--model",
            "training:make",
            "--out",
            f"on-{nodes}",
            "--nodes",
            nodes,
            assignments=assignments,
            **job,
        )
        for nodes in (1, 2)
    ]
    alone, shared = (
        read_checkpoint(bundle.parents[1] / "stages" / bundle.name, "best_f1")["state_dict"] for bundle in bundles
    )
    assert shared["network.weight"].numpy() == pytest.approx(alone["network.weight"].numpy(), abs=1e-5)
