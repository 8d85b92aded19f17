"""Callbacks for any Lightning `Trainer`. `crackgauge train` adds them all."""

import ctypes
import platform
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback
from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import Tensor, nn
from typing_extensions import override

from crackgauge.progress import console

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_PRINTED_SCORES = {"loss": "loss", "f1": "F1", "iou": "IoU", "centreline_iou": "centreline IoU"}


class _FullPrecisionConv2d(nn.Conv2d):
    @override
    def forward(self, features: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def keep_freed_memory() -> None:
    """Stop glibc from returning large tensors' memory to the system, which costs page faults at every step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


class CpuSpeedups(Callback):
    """Speeds up training on a CPU, with no effect on results beyond rounding. It does nothing on a GPU.

    It makes the whole process keep freed memory. While training lasts, it also runs strided depthwise convolutions
    in fp32, because oneDNN takes ten times as long for their gradient in bf16.
    """

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.strategy.root_device.type != "cpu":
            return
        keep_freed_memory()
        for layer in pl_module.modules():
            if type(layer) is nn.Conv2d and layer.groups > 1 and layer.stride != (1, 1):
                layer.__class__ = _FullPrecisionConv2d

    @override
    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for layer in pl_module.modules():
            if type(layer) is _FullPrecisionConv2d:
                layer.__class__ = nn.Conv2d  # type: ignore[assignment]


def _say(trainer: Trainer, message: str) -> None:
    if trainer.is_global_zero:
        # A bar that is not on a terminal leaves its line open.
        console.print("\n" * bool(trainer.progress_bar_callback and not console.is_terminal) + message)


class PrintScores(Callback):
    """Prints a line of scores after each validation, and says when training resumes or ends early."""

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch:
            _say(trainer, f"Resuming after epoch {trainer.current_epoch}.")

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        logged = trainer.callback_metrics
        scores = [
            f"{title} {logged[key]:.3f}" for name, title in _PRINTED_SCORES.items() if (key := f"val/{name}") in logged
        ]
        total = f" of {trainer.max_epochs}" if (trainer.max_epochs or 0) > trainer.current_epoch else ""
        when = f"Epoch {trainer.current_epoch + 1}{total}" if trainer.state.fn == "fit" else "Present weights"
        _say(trainer, f"{when}: validation {', '.join(scores)}")

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.current_epoch < (trainer.max_epochs or 0):
            _say(trainer, f"Stopped early, after epoch {trainer.current_epoch} of {trainer.max_epochs}.")

    @override
    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if trainer.state.fn == "fit" and isinstance(exception, KeyboardInterrupt | SystemExit):
            _say(trainer, f"Interrupted in epoch {trainer.current_epoch + 1}.")


class StopWhenAllStall(Callback):
    """Stops training once none of several scores improves. Lightning's `EarlyStopping` stops when any one stalls.

    Args:
        modes: "min" or "max" for each logged score, such as `{"val/loss": "min", "val/iou": "max"}`.
        patience: How many epochs may pass without an improvement. None never stops.
    """

    def __init__(self, modes: Mapping[str, str], patience: int | None) -> None:
        self.signs = {score: -1 if mode == "min" else 1 for score, mode in modes.items()}
        self.patience = patience
        self.best: dict[str, float] = {}
        self.last_gain_epoch = 0

    def _stop_if_stalled(self, trainer: Trainer, epoch: int) -> None:
        if self.patience and epoch - self.last_gain_epoch >= self.patience:
            trainer.should_stop = True
            _say(trainer, f"No improvement in {' or '.join(self.signs)} since epoch {self.last_gain_epoch + 1}.")

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_if_stalled(trainer, trainer.current_epoch - 1)  # the run may have been killed just as it stopped

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking or trainer.state.fn != "fit":
            return
        for score, sign in self.signs.items():
            value = sign * float(trainer.callback_metrics[score])
            if value > self.best.get(score, -float("inf")):
                self.best[score], self.last_gain_epoch = value, trainer.current_epoch
        self._stop_if_stalled(trainer, trainer.current_epoch)

    @override
    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "last_gain_epoch": self.last_gain_epoch}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.last_gain_epoch = state_dict["best"], state_dict["last_gain_epoch"]


class SeedEachEpoch(Callback):
    """Seeds torch from `seed` and the epoch's number as each epoch starts, so a resumed run has the same dropout."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    @override
    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if batch_idx == 0:
            rng = np.random.default_rng((self.seed, trainer.current_epoch, trainer.global_rank))
            torch.manual_seed(rng.integers(2**63))


class DataWait(Callback):
    """Logs the share of each epoch's training time that is spent waiting for batches, as `train/data_wait_share`."""

    @override
    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = self.step_ended = time.perf_counter()
        self.waited_s = 0.0

    @override
    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self.waited_s += time.perf_counter() - self.step_ended

    @override
    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.step_ended = time.perf_counter()

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.log("train/data_wait_share", self.waited_s / (self.step_ended - self.started), sync_dist=True)


class SyncBatchNorm(TorchSyncBatchNorm):
    """Lightning's plugin for synchronised batch norm, but it keeps the activations inside timm's batch norms."""

    @override
    def apply(self, model: nn.Module) -> nn.Module:
        from timm.layers import convert_sync_batchnorm  # timm takes seconds to import

        return convert_sync_batchnorm(model)

    @override
    def revert(self, model: nn.Module) -> nn.Module:
        # Lightning's own `revert` would drop timm's activations. Outside DDP, these layers work as plain batch norms.
        return model
