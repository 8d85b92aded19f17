"""Training, sweeps, studies and the reproduction, killed or out of disk at seeded moments, and then run again."""

import json
import os
import random
import subprocess
import sys
from itertools import cycle, takewhile
from pathlib import Path
from tempfile import mkdtemp

import onnx
import optuna
import pytest
import torch
from PIL import Image

from crackgauge.detection.bundle import Bundle
from crackgauge.experiments.tracking import open_tracker

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="the faults are met in forks")]
# With dropout and batch norm, so that a resumed run has to restore more than its weights.
TINY = """
from torch import nn

def make(channels):
    return nn.Sequential(nn.Conv2d(channels, 4, 5, padding=2), nn.BatchNorm2d(4), nn.Dropout(0.2), nn.Conv2d(4, 1, 1))
"""
STUDY = """
models: {tuned: "tiny:make", plain: {model: "tiny:make", optimiser.learning_rate: 0.01}}
settings: {budget: smoke, epochs: 2, rendered: {photos: 6, side_px: 64}}
seeds: 1
tune: {trials: 2, by: loss, settings: {optimiser.learning_rate: {low: 1e-3, high: 1e-1, log: true}}}
"""
SMALL = ["--budget", "smoke", "--set", "rendered={photos: 6, side_px: 64}"]
TRAIN = ["train", "--model", "tiny:make", *SMALL, "--set", "epochs=3"]
COMMANDS = {
    "train": TRAIN,
    "study": ["study", "study.yaml"],
    "sweep": ["sweep", "--regressor", "svr", "--data", "width-profiles", "--budget", "smoke"],
    "reproduce": ["reproduce", "--only", "paper3", *SMALL, "--set", "export=false"],
}
FAULTS = {"train": 12, "study": 6, "sweep": 6, "reproduce": 3}
READERS = {
    ".ckpt": torch.load,
    ".json": lambda path: json.loads(path.read_bytes()),
    ".onnx": onnx.checker.check_model,
    ".png": lambda path: Image.open(path).load(),
    ".jpg": lambda path: Image.open(path).load(),
}


def write_profiles(folder):
    rng = random.Random(0)
    folder.mkdir(parents=True)
    for number in range(24):
        width_mm = 0.05 * (1 + number // 2 % 6)
        grey = [180 - 400 * width_mm * (abs(place - 15) < 2) + rng.random() for place in range(31)]
        lines = ["width_m,width_px,mean_res", f"{width_mm:.2f},{width_mm * 10:.2f},0.1", "profile", str(grey)[1:-1]]
        (folder / f"DSC{number:05}.csv").write_text("\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "tiny.py").write_text(TINY)
    (folder / "study.yaml").write_text(STUDY)
    (folder / "temporary").mkdir()
    write_profiles(folder / "data/width-profiles/Indoors")
    return folder


def variables(home):
    mine = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "-1", "MLFLOW_TRACKING_URI": ""}
    return os.environ | mine | {"CRACKGAUGE_DATA": str(home / "data"), "TMPDIR": str(home / "temporary")}


@pytest.fixture(scope="module")
def attempt(home):
    """Runs a command, and gives its status, the moments at which a fault could strike, and what it printed."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    script = Path(__file__).with_name("fault_driver.py")
    with subprocess.Popen([sys.executable, "-P", script], cwd=home, env=variables(home), text=True, **pipes) as driver:

        def run(arguments, out, **order):
            print(json.dumps({"arguments": arguments, "out": str(out), **order}), file=driver.stdin, flush=True)
            printed = "".join(takewhile(lambda line: line != "<end>\n", driver.stderr))
            answer = json.loads(driver.stdout.readline() or pytest.fail(printed))
            return answer["status"], answer["moments"], printed

        yield run
        driver.kill()


def finished_work(out):
    patterns = "stages/*/result.json", "stages/*/*.done", "stages/*/fitted"
    return {path: path.stat().st_mtime_ns for pattern in patterns for path in out.glob(pattern)}


def require_whole(out):
    for path in out.rglob("*"):
        if path.suffix in READERS and not any(part.startswith(".") for part in path.relative_to(out).parts):
            READERS[path.suffix](path)
    for bundle in out.glob("bundles/*"):
        Bundle(bundle)


def outcome(out):
    """All that the command should leave, whatever happened on the way."""
    runs = sorted(
        (
            run.data.tags.get("key", run.info.run_name),
            run.info.status,
            {name: value for name, value in run.data.metrics.items() if name.startswith(("test/", "val_by", "cv_"))},
        )
        for run in open_tracker(out).search()
    )
    url = f"sqlite:///{out / 'optuna.db'}"
    trials = {
        name: [(trial.params, trial.values) for trial in optuna.load_study(study_name=name, storage=url).trials]
        for name in (optuna.get_all_study_names(url) if (out / "optuna.db").exists() else ())
    }
    files = {
        str(path.relative_to(out)) for folder in ("stages", "bundles", "tables") for path in out.glob(f"{folder}/**/*")
    }
    return runs, trials, files


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_continues_to_the_result_of_an_unbroken_one(attempt, home, name):
    status, moments, printed = attempt(COMMANDS[name], home / f"{name}-unbroken", here=True)
    assert status == 0, printed
    expected, rng = outcome(home / f"{name}-unbroken"), random.Random(name)
    faults, struck = cycle(["kill", "full", "cut"]), 0
    while struck < FAULTS[name]:
        out, finished, status = Path(mkdtemp(dir=home, prefix=f"{name}-")), {}, None
        while status != 0:
            fault = next(faults) if struck < FAULTS[name] else None
            moment = rng.randint(1, 2 * moments // 3)
            status, _, printed = attempt(COMMANDS[name], out, fault=fault, moment=moment)
            story = f"{fault} at {moment} of {moments} in {out}:\n{printed[-3000:]}"
            assert "Traceback" not in printed and (fault or status == 0), story
            assert status in (0, 2) or fault != "full", story
            require_whole(out)
            assert finished.items() <= finished_work(out).items(), story
            finished, struck = finished_work(out), struck + (status != 0)
        assert outcome(out) == expected
    assert len(list((home / "temporary").glob("*.lock"))) <= 2


def test_runs_share_one_out_and_twins_train_once(home):
    start = [sys.executable, "-c", "from crackgauge.cli import main; main()", *TRAIN, "--set", "export=false"]
    options = {
        "cwd": home,
        "env": variables(home),
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
    runs = [subprocess.Popen([*start, "--out", "shared", "--seed", seed], **options) for seed in "001"]
    printed = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0], printed
    assert sum("Training make-3ch" in text for text in printed) == 2
    assert [run.info.status for run in open_tracker(home / "shared").search()] == ["FINISHED"] * 2
    require_whole(home / "shared")
