"""A run's checkpoints: how they are written, which weights they hold, and how they are read."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from safetensors.torch import load_file
from torch import Tensor
from typing_extensions import override

from crackgauge.detection.bundle import Bundle
from crackgauge.experiments.export.bundles import intact_file
from crackgauge.storage import write_bytes


def checkpoint_path(folder: Path, metric: str) -> Path:
    """Return the path of the checkpoint with the best validation `metric` in a run's `folder`."""
    return folder / f"{metric}.ckpt"


def read_checkpoint(folder: Path, metric: str) -> dict[str, Any]:
    """Load the checkpoint with the best validation `metric` from a run's `folder` onto the CPU, as a dict.

    Its `val_scores` are its validation scores, and `epoch` is the epoch in which it was saved.
    """
    return torch.load(checkpoint_path(folder, metric), "cpu", weights_only=True, mmap=True)


def start_weights(bundle: Bundle) -> dict[str, Tensor]:
    """Return the state dict of a model bundle's network, from which fine-tuning starts."""
    return load_file(intact_file(bundle, bundle.spec.weights))


class ValidatedWeights(Callback):
    """Keeps a copy of the weights that the latest validation scored, so that checkpoints can store them.

    They can differ from the weights being trained in two ways. A weight-averaging callback swaps in its average for
    validation. And when fine-tuning, this callback validates a blend of the current and the starting weights, which
    limits how much the network forgets. It must come before any callback that averages weights.

    Args:
        start: The network's weights before fine-tuning.
        start_share: The share of those starting weights in the blend, from 0 to 1.
    """

    def __init__(self, start: Mapping[str, Tensor] | None = None, start_share: float = 0.0) -> None:
        self.start = {f"network.{name}": value for name, value in (start or {}).items() if start_share}
        self.start_share = start_share
        self.weights: dict[str, Tensor] = {}
        self._unblended: dict[str, Tensor] = {}

    @override
    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx:
            return
        self._unblended = {name: value.to("cpu", copy=True) for name, value in pl_module.state_dict().items()}
        self.weights = self._unblended | {
            name: self._unblended[name].lerp(value, self.start_share)
            for name, value in self.start.items()
            if value.is_floating_point()
        }
        pl_module.load_state_dict(self.weights)

    @override
    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.load_state_dict(self._unblended)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes each checkpoint whole or not at all. Lightning's own copy can be cut short by a kill or a full disk.

    Args:
        validated: Supplies the validated weights, which are saved in the best checkpoints. The checkpoint for resuming
            keeps the weights being trained instead.
    """

    def __init__(self, validated: ValidatedWeights) -> None:
        self.validated = validated

    @override
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "optimizer_states" not in checkpoint:
            checkpoint["state_dict"].update(self.validated.weights)
        content = io.BytesIO()  # writing to a file itself, torch hides a full disk behind an error of its own
        torch.save(checkpoint, content)
        write_bytes(Path(path), content.getvalue())


class MovableCheckpoint(ModelCheckpoint):
    """A `ModelCheckpoint` of one file that remembers its best score when its folder moves. Lightning's forgets it."""

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        here = self.format_checkpoint_name({})
        paths = {"dirpath": self.dirpath, "best_model_path": here, "kth_best_model_path": here}
        best = {here: state_dict["best_model_score"]} if state_dict["best_k_models"] else {}
        super().load_state_dict(state_dict | paths | {"best_k_models": best})
