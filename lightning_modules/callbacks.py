"""What we add to Lightning's Trainer."""

import ctypes
import io
import platform
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO, TorchSyncBatchNorm
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn

from crackgauge.storage import write_bytes


class WholeCheckpoints(TorchCheckpointIO):
    """Lightning writes to the temporary folder and copies from there, which a kill or a full disk can cut short."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # writing to a file itself, torch hides a full disk behind an error of its own
        torch.save(checkpoint, content)
        write_bytes(Path(path), content.getvalue())


class MovableCheckpoint(ModelCheckpoint):
    """One file. Lightning's own forgets its best score when the folder has moved, and then saves over the best."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        here = self.format_checkpoint_name({})
        paths = {"dirpath": self.dirpath, "best_model_path": here, "kth_best_model_path": here}
        best = {here: state_dict["best_model_score"]} if state_dict["best_k_models"] else {}
        super().load_state_dict(state_dict | paths | {"best_k_models": best})


class SeedEachEpoch(Callback):
    """So that dropout draws the same in a resumed run as in an unbroken one."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if batch_idx == 0:
            torch.manual_seed(
                np.random.default_rng((self.seed, trainer.current_epoch, trainer.global_rank)).integers(2**63)
            )


class SyncBatchNorm(TorchSyncBatchNorm):
    """torch's own conversion drops the activation that timm keeps inside its batch norms."""

    def apply(self, model: nn.Module) -> nn.Module:
        return convert_sync_batchnorm(model)


class StopWhenAllStall(Callback):
    """Stops once none of the scores has improved for `patience` epochs. Lightning's own stops when any has not."""

    def __init__(self, modes: Mapping[str, str], patience: int | None) -> None:
        self.signs = {score: -1 if mode == "min" else 1 for score, mode in modes.items()}
        self.patience = patience
        self.best: dict[str, float] = {}
        self.last_gain_epoch = 0

    def _stop_if_stalled(self, trainer: Trainer, epoch: int) -> None:
        if self.patience and epoch - self.last_gain_epoch >= self.patience:
            trainer.should_stop = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_if_stalled(trainer, trainer.current_epoch - 1)  # it was killed just as it had stopped

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for score, sign in self.signs.items():
            value = sign * float(trainer.callback_metrics[score])
            if value > self.best.get(score, -float("inf")):
                self.best[score], self.last_gain_epoch = value, trainer.current_epoch
        self._stop_if_stalled(trainer, trainer.current_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "last_gain_epoch": self.last_gain_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.last_gain_epoch = state_dict["best"], state_dict["last_gain_epoch"]


class DataWait(Callback):
    """Logs the share of each epoch's training time that passes between two steps, waiting for a batch."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = self.step_ended = time.perf_counter()
        self.waited_s = 0.0

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self.waited_s += time.perf_counter() - self.step_ended

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.step_ended = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.log("train/data_wait_share", self.waited_s / (self.step_ended - self.started), sync_dist=True)


_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class _FullPrecisionConv2d(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def spare_slow_kernels(network: nn.Module) -> None:
    """oneDNN takes ten times as long for a strided depthwise convolution's gradient in bf16 as in fp32."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1 and layer.stride != (1, 1):
            layer.__class__ = _FullPrecisionConv2d


def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the system, so that each step pays for its page faults again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
