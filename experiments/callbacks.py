"""What we add to Lightning's Trainer."""

import time
from collections.abc import Mapping
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback
from lightning.pytorch.plugins import TorchSyncBatchNorm
from timm.layers import convert_sync_batchnorm
from torch import nn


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

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for score, sign in self.signs.items():
            value = sign * float(trainer.callback_metrics[score])
            if value > self.best.get(score, -float("inf")):
                self.best[score], self.last_gain_epoch = value, trainer.current_epoch
        if self.patience and trainer.current_epoch - self.last_gain_epoch >= self.patience:
            trainer.should_stop = True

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
