"""What the segmentation and classification modules share: optimisers, logging, checkpoints and exact DDP scores."""

import math
import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from lightning import LightningModule
from lightning.pytorch.plugins import TorchSyncBatchNorm
from lightning.pytorch.utilities import CombinedLoader
from pydantic_core import to_jsonable_python
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DistributedSampler
from typing_extensions import override

from crackgauge.errors import SettingsError, TrainingError
from crackgauge.lightning_modules.callbacks import SyncBatchNorm
from crackgauge.lightning_modules.optimisation import Optimisation, scheduler_config
from crackgauge.lightning_modules.own_code import validated

OptimizerCallable = Callable[[Iterable], Optimizer]
LRSchedulerCallable = Callable[[Optimizer], LRScheduler]
_DEFAULT_OPTIMISATION = {"name": "adamw", "learning_rate": 1e-3}
_ON_PROGRESS_BAR = ("loss", "f1")
_HANDED_BACK = "checkpoint"


def resolve_network(model: str | nn.Module | None, build: Callable[[str], nn.Module]) -> nn.Module:
    """Return `model` itself if it is a network, and `build(model)` if it is a name."""
    if not isinstance(model, str | nn.Module):
        raise SettingsError(
            "`model` must be a network's name or an nn.Module. A checkpoint holds only the weights of an nn.Module, "
            "so give it again to load one: load_from_checkpoint(path, model=MyNetwork())."
        )
    return build(model) if isinstance(model, str) else model


class BaseModule(LightningModule):
    """The base of `SegmentationModule` and `ClassificationModule`, which document its arguments.

    Attributes:
        network: The plain `nn.Module` that is trained.
        val_scores: The scores of the latest validation, by name. Checkpoints store them.
        test_scores: The scores of the latest test of the present weights.
    """

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float | None,
        optimisation: dict[str, Any] | None,
        optimizer: OptimizerCallable | None,
        lr_scheduler: LRSchedulerCallable | None,
        channels_last: bool,
    ) -> None:
        super().__init__()
        self.channels_last = channels_last
        self.network = network.to(memory_format=torch.channels_last) if channels_last else network
        self.optimisation = validated(Optimisation, _DEFAULT_OPTIMISATION | dict(optimisation or {}), "optimisation")
        if optimizer and learning_rate:
            raise SettingsError("Give the learning rate to your `optimizer`, and leave out `learning_rate`.")
        self.learning_rate = self.optimisation.learning_rate if learning_rate is None else learning_rate
        self._make_optimizer, self._make_scheduler = optimizer, lr_scheduler
        self.val_scores: dict[str, float] = {}
        self.test_scores: dict[str, float] = {}
        self._scored_items: Counter[int] = Counter()

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Load a module as Lightning does, but without downloading pretrained weights that would be overwritten."""
        kwargs.setdefault("pretrained", False)
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)

    def forward(self, images: Tensor) -> Any:
        """Return the network's output for normalised images of shape (N, channels, H, W)."""
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        return self.network(images.contiguous(memory_format=layout))

    @override
    def setup(self, stage: str) -> None:
        # With `sync_batchnorm=True`, torch's conversion would silently drop the activations of timm's encoders.
        if type(getattr(self.trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
            self.trainer.strategy._layer_sync = SyncBatchNorm()  # type: ignore[attr-defined]

    @override
    def configure_optimizers(self) -> Any:
        trainer, plan = self.trainer, self.optimisation
        groups = plan.parameter_groups(self)
        if self._make_optimizer:
            optimizer = self._make_optimizer(groups)
        else:
            # Lightning cannot clip the fp16 gradients of a fused optimiser.
            fused = self.device.type in ("cpu", "cuda") and not trainer.gradient_clip_val
            optimizer = plan.optimiser(groups, self.learning_rate, fused)
        optimizer.param_groups[0]["lr"] *= plan.encoder_rate_factor

        if self._make_scheduler:
            scheduler = self._make_scheduler(optimizer)
        elif plan.schedule != "constant":
            total_steps = trainer.estimated_stepping_batches  # this also makes the trainer count its batches
            steps_per_epoch = -(-trainer.num_training_batches // trainer.accumulate_grad_batches)
            scheduler = plan.scheduler(optimizer, steps_per_epoch, total_steps)
        else:
            return optimizer
        each_step = not self._make_scheduler and plan.schedule in ("step", "cosine")
        interval = "step" if each_step else plan.schedule_interval
        return {"optimizer": optimizer, "lr_scheduler": scheduler_config(scheduler, interval)}

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise TrainingError(
                f"The loss became {loss} at step {self.global_step}. "
                "Lower the learning rate, or set the precision to 32-true."
            )

    def log_training(self, loss: Tensor) -> Tensor:
        """Log a step's loss as `train/loss` and return it. A loss that is not finite ends the training."""
        self._require_finite(loss.item())
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def log_validation(self, scores: dict[str, float]) -> None:
        """Log an epoch's scores under `val/`, and keep them for the next checkpoint."""
        self.start_scoring()
        self._require_finite(scores["loss"])
        if not self.trainer.sanity_checking:
            self.val_scores = scores
        for name, value in scores.items():
            self.log(f"val/{name}", value, prog_bar=name in _ON_PROGRESS_BAR, sync_dist=True, add_dataloader_idx=False)

    def log_test(self, scores: dict[str, float]) -> None:
        """Log a test's scores under `test/`, and keep them in `test_scores`."""
        self.test_scores = scores
        self.log_dict(
            {f"test/{name}": value for name, value in scores.items()}, sync_dist=True, add_dataloader_idx=False
        )

    def count_unpadded(self, batch_size: int, dataloader_idx: int) -> int:
        """Return how many items at the start of this validation or test batch count towards the scores.

        A `DistributedSampler` repeats items at the end of a set until every process has equally many. Leaving
        those out makes the scores the same on any number of devices. Call this once for each batch.
        """
        first = self._scored_items[dataloader_idx]
        self._scored_items[dataloader_idx] += batch_size
        if self.trainer.world_size == 1:
            return batch_size
        loaders = self.trainer.test_dataloaders if self.trainer.testing else self.trainer.val_dataloaders
        sampler = getattr(CombinedLoader(loaders).flattened[dataloader_idx], "sampler", None)
        if not isinstance(sampler, DistributedSampler):
            return batch_size
        own_items = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))  # type: ignore[arg-type]
        return min(max(own_items - first, 0), batch_size)

    def start_scoring(self) -> None:
        """Reset what was counted in the previous validation or test, before a new one starts."""
        self._scored_items.clear()

    @override
    def on_validation_start(self) -> None:
        self.start_scoring()

    @override
    def on_test_start(self) -> None:
        self.start_scoring()

    @override
    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self.test_scores = {}

    @override
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["val_scores"] = self.val_scores
        # Only plain values load with `weights_only`; a Path, for one, does not.
        checkpoint["hyper_parameters"] = to_jsonable_python(dict(self.hparams), fallback=str)

    @override
    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        state = super().state_dict(*args, **kwargs)
        # Under ddp_spawn, only the final state dict returns to the main process, so its metadata carries the
        # rest of the checkpoint.
        if multiprocessing.parent_process() and self._trainer and self._trainer.state.finished and not (args or kwargs):
            self.on_save_checkpoint(state._metadata[""].setdefault(_HANDED_BACK, {"state_dict": {}}))
        return state

    @override
    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        if rest := getattr(state_dict, "_metadata", {}).get("", {}).get(_HANDED_BACK):
            self.on_load_checkpoint(rest)
        return super().load_state_dict(state_dict, *args, **kwargs)

    @override
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.val_scores, self.test_scores = checkpoint.get("val_scores", {}), {}


def by_loader(scores: Iterable[dict[str, float]]) -> dict[str, float]:
    """Merge several loaders' scores into one dict. Keys of all but the first loader end in `/dataloader_idx_N`."""
    return {
        f"{name}/dataloader_idx_{index}" if index else name: value
        for index, own in enumerate(scores)
        for name, value in own.items()
    }
