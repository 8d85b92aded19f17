"""Two CPU processes under a user's own Trainer, with Lightning's default sampler, must do what one does."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
SCRIPT = """
import json, sys
from pathlib import Path

import torch
from lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader

from crackgauge.datamodules import FourChannelDataModule, SegmentationDataModule
from crackgauge.detection.bundle import Bundle
from crackgauge.lightning_modules import ClassificationModule, SegmentationModule

def trainer(devices):
    strategy = sys.argv[1] if devices > 1 else "auto"
    return Trainer(accelerator="cpu", devices=devices, strategy=strategy, max_epochs=2, logger=False)

def module(channels=3):
    torch.manual_seed(0)
    network = nn.Conv2d(channels, 1, 5, padding=2)
    return SegmentationModule(network, channels, optimisation={"name": "sgd"}, learning_rate=0.1, threshold=None)

def run(devices):
    torch.manual_seed(1)
    five = [(torch.rand(3, 32, 32), torch.rand(32, 32) < 0.1 * count) for count in range(1, 6)]
    small = {"rendered": {"photos": 20, "side_px": 64}, "split": {"val_share": 0.25, "test_share": 0.25}}
    data, model, fitting = SegmentationDataModule(batch_size=4, crop_px=32, **small), module(), trainer(devices)
    fitting.fit(model, data)
    found = {"weights": model.network.weight.flatten().tolist(), "threshold": model.threshold}
    found["val"] = fitting.callback_metrics["val/loss"].item()
    model.export(f"on-{devices}")
    found["test"] = trainer(devices).test(model, data)[0]["test/loss"]
    found["plain"] = trainer(devices).test(model, DataLoader(five, 2))[0]["test/loss"]
    torch.manual_seed(2)
    classifier = ClassificationModule(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 1)))
    fragments = DataLoader([(image * index, index % 2) for index, (image, _) in enumerate(five)], 2)
    found["classifier"] = trainer(devices).test(classifier, fragments)[0]["test/loss"]
    trainer(devices).fit(model := module(), DataLoader(five, 2))
    found["std"] = model.normalisation.std[0]
    if sys.argv[1] == "ddp" and devices > 1:
        found["predicted"] = len(trainer(devices).predict(model, data))
        options = {"pretrained": False, "classifier_steps": 1, "windows_px": [64], "crop_px": 32}
        trainer(devices).fit(module(4), FourChannelDataModule(None, "shufflenetv2", 4, **small, **options))
    if fitting.is_global_zero:
        found["knows_photos"] = bool(Bundle(Path(f"on-{devices}")).spec.training_photos)
        Path(f"{devices}.json").write_text(json.dumps(found))

if __name__ == "__main__":
    run(int(sys.argv[2]))
"""


def run(folder, strategy, devices):
    (folder / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", strategy, str(devices)]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return json.loads((folder / f"{devices}.json").read_text())


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return run(tmp_path_factory.mktemp("alone"), "auto", 1)


@pytest.mark.parametrize("strategy", ["ddp", *["ddp_fork"] * (sys.platform == "linux")])
def test_two_processes_train_and_score_five_items_as_one_does(alone, strategy, tmp_path):
    shared = run(tmp_path, strategy, 2)
    assert shared.pop("predicted", 3) == 3  # the first process's share of five photos
    assert shared == {name: pytest.approx(value, rel=1e-4, abs=1e-6) for name, value in alone.items()}
    assert shared["std"] == 1 and shared["knows_photos"]
