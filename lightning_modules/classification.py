"""The LightningModule for paper 2's fragment classifiers."""

from typing import Any

from torch import Tensor
from torch.nn import functional
from torchmetrics import MeanMetric
from torchmetrics.classification import BinaryF1Score

from crackgauge.lightning_modules.base import Task
from crackgauge.lightning_modules.networks import build_classifier


class ClassificationModule(Task):
    def __init__(self, model: str, pretrained: bool, optimisation: dict[str, Any], channels_last: bool = False) -> None:
        super().__init__(build_classifier(model, pretrained), optimisation, channels_last)
        self.save_hyperparameters(logger=False)
        self.mean_loss, self.f1 = MeanMetric(), BinaryF1Score()

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        fragments, cracked = batch
        return self.logged_loss(functional.binary_cross_entropy_with_logits(self(fragments).float(), cracked))

    def validation_step(self, batch: tuple[Tensor, Tensor, Tensor]) -> None:
        fragments, cracked, counts = batch
        logits, cracked = self(fragments).float()[counts], cracked[counts]
        if len(logits):
            self.mean_loss.update(functional.binary_cross_entropy_with_logits(logits, cracked, reduction="none"))
            self.f1.update(logits.sigmoid(), cracked.long())

    def on_validation_epoch_end(self) -> None:
        self.log_validation({"loss": self.mean_loss.compute().item(), "f1": self.f1.compute().item()})
        self.mean_loss.reset()
        self.f1.reset()
