"""A training step beside a plain Lightning loop's, and the whole `data check` and `evaluate` commands.

CRACKGAUGE_DATA=FOLDER python benchmarks/training_speed.py

The commands are timed on those of the real sets in `SETS` that are under CRACKGAUGE_DATA.
"""

import copy
import logging
import statistics
import subprocess
import tempfile
import time
import warnings

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from measure_speed import COMMAND
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.lightning_modules import SegmentationModule
from crackgauge.lightning_modules.networks import build
from crackgauge.synthetic import random_photo

NETWORKS = ("enet", "unet/resnet18")
SETS = ("cfd", "deepcrack", "cracksight")
BATCH, CROP_PX, STEPS, ROUNDS = 8, 128, 12, 3


class PlainModule(LightningModule):
    """The least that trains a segmenter under Lightning."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def training_step(self, batch):
        images, masks = batch
        loss = functional.binary_cross_entropy_with_logits(self.network(images), masks)
        self.log("train/loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


class StepClock(Callback):
    """Records when each training step ends."""

    def __init__(self):
        self.ends = []

    def on_train_batch_end(self, *_):
        self.ends.append(time.perf_counter())


def step_seconds(module, loader):
    """Train for one epoch, and return the time of each step after the first."""
    clock = StepClock()
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    Trainer(accelerator="cpu", max_epochs=1, callbacks=[clock], **quiet).fit(module, loader)
    return list(np.diff(clock.ends))


def print_steps():
    photos = [random_photo(seed, (CROP_PX, CROP_PX)) for seed in range(BATCH)] * STEPS
    images = torch.from_numpy(np.stack([photo.rgb for photo in photos])).permute(0, 3, 1, 2).contiguous() / 255
    masks = torch.from_numpy(np.stack([photo.mask for photo in photos]))[:, None].float()
    loader = DataLoader(TensorDataset(images, masks), BATCH)
    print("| Network | Our step (ms) | Plain Lightning's (ms) | Share of its time |\n|---|---|---|---|")
    for name in NETWORKS:
        network, ours, plain = build(name, 3, False), [], []
        for _ in range(ROUNDS):  # taking turns evens out a drift in the machine's speed
            ours += step_seconds(SegmentationModule(copy.deepcopy(network)), loader)
            plain += step_seconds(PlainModule(copy.deepcopy(network)), loader)
        ours_ms, plain_ms = 1000 * statistics.median(ours), 1000 * statistics.median(plain)
        print(f"| `{name}` | {ours_ms:.0f} | {plain_ms:.0f} | {ours_ms / plain_ms:.2f} |")


def command_seconds(*arguments, good_codes=(0,)):
    started = time.perf_counter()
    finished = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False)
    if finished.returncode not in good_codes:
        raise SystemExit(finished.stderr)
    return time.perf_counter() - started


def print_commands():
    print("\n| Real set | `data check` (s) | `evaluate --split all` (s) |\n|---|---|---|")
    for name in (name for name in SETS if PUBLIC_SETS[name].path.exists()):
        with tempfile.TemporaryDirectory() as out:
            checking = command_seconds("data", "check", name, "--out", f"{out}/checked", good_codes=(0, 1))  # 1 warns
            scoring = command_seconds("evaluate", "--data", name, "--split", "all", "--out", f"{out}/scored")
        print(f"| `{name}` | {checking:.1f} | {scoring:.1f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    print_steps()
    print_commands()
