"""What both tasks share: the optimiser, its schedule, and checkpoints that carry their validation scores."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from crackgauge.errors import TrainingError
from crackgauge.lightning_modules.callbacks import keep_freed_memory, spare_slow_kernels
from crackgauge.lightning_modules.optimisation import Optimisation

OnEpoch = Callable[[int, dict[str, float]], None]  # gets the number of epochs done, and the validation scores


class Task(LightningModule):
    def __init__(self, network: torch.nn.Module, optimisation: dict[str, Any], channels_last: bool) -> None:
        super().__init__()
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.network = network.to(memory_format=self.layout)
        self.optimisation = Optimisation(**optimisation)
        self.val_scores: dict[str, float] = {}
        self.on_epoch: OnEpoch | None = None

    def on_fit_start(self) -> None:
        if self.device.type == "cpu":
            spare_slow_kernels(self.network)
            keep_freed_memory()

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images.contiguous(memory_format=self.layout))

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise TrainingError(
                f"The loss became {loss} at step {self.global_step}. "
                "Lower optimiser.learning_rate, or set precision=32-true."
            )

    def logged_loss(self, loss: Tensor) -> Tensor:
        self._require_finite(loss.item())
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def log_validation(self, scores: dict[str, float]) -> None:
        self._require_finite(scores["loss"])
        self.val_scores = scores
        self.log_dict({f"val/{name}": value for name, value in scores.items()}, sync_dist=True)

    def on_validation_end(self) -> None:
        if self.on_epoch:
            self.on_epoch(self.current_epoch + 1, self.val_scores)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["val_scores"] = self.val_scores

    def configure_optimizers(self) -> Any:
        total_steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            return self.optimisation.rate_factor(step, self.trainer.num_training_batches, total_steps)

        optimiser = self.optimisation.optimiser(self.parameters())
        return [optimiser], [{"scheduler": torch.optim.lr_scheduler.LambdaLR(optimiser, factor), "interval": "step"}]
