"""The LightningModule that classifies small squares of a photo as cracked or uncracked."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import MeanMetric
from torchmetrics.classification import BinaryStatScores
from typing_extensions import override

from crackgauge import scoring
from crackgauge.errors import TrainingError
from crackgauge.lightning_modules.base import (
    BaseModule,
    LRSchedulerCallable,
    OptimizerCallable,
    by_loader,
    resolve_network,
)
from crackgauge.lightning_modules.batches import unpack
from crackgauge.lightning_modules.networks import build_classifier

_PADDING = -1


class ClassificationModule(BaseModule):
    """Trains a network to classify small squares of photos (fragments) as cracked or not.

    `FourChannelDataModule` uses such classifiers to make the map of crack probability that is its fourth channel.

    It takes batches of (images, labels), where a label is 1 for a cracked fragment and 0 for an uncracked one. It logs
    `loss`, `f1`, `precision`, `recall` and `accuracy` under `val/` and `test/`, and predicts N probabilities.

    Args:
        model: `mobilenetv2`, `mobilenetv3-small`, `mobilenetv3-large`, `alexnet`, `shufflenetv2`, or an `nn.Module`
            that gives one logit for each image.
        pretrained: Whether a named network starts from ImageNet weights.
        learning_rate: The optimiser's learning rate.
        optimisation: Settings of the optimiser and its schedule, as for `SegmentationModule`.
        optimizer: A function from parameters to an optimiser, in place of the one in `optimisation`.
        lr_scheduler: A function from the optimiser to a scheduler, in place of the one in `optimisation`.
        channels_last: Whether to use torch's channels-last memory format, which speeds up mixed precision.
    """

    def __init__(
        self,
        model: str | nn.Module | None = None,
        pretrained: bool = True,
        *,
        learning_rate: float | None = None,
        optimisation: dict[str, Any] | None = None,
        optimizer: OptimizerCallable | None = None,
        lr_scheduler: LRSchedulerCallable | None = None,
        channels_last: bool = False,
    ) -> None:
        network = resolve_network(model, lambda name: build_classifier(name, pretrained))
        super().__init__(network, learning_rate, optimisation, optimizer, lr_scheduler, channels_last)
        self.save_hyperparameters(ignore=["optimizer", "lr_scheduler", *["model"] * callable(model)])
        self._metrics: dict[int, tuple[MeanMetric, BinaryStatScores]] = {}

    def _logits(self, images: Tensor) -> Tensor:
        logits = self(images)
        if logits.numel() != len(images):
            raise TrainingError(f"A classifier must give one logit for each image, not {tuple(logits.shape)}.")
        return logits.flatten().float()

    def losses(self, batch: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Return the binary cross-entropy, the logit and the label of each image in a batch, as three tensors (N,)."""
        images, labels = unpack(batch, 3, "label")
        logits, labels = self._logits(images), labels.flatten().float()
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="none"), logits, labels

    @override
    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        return self.log_training(self.losses(batch)[0].mean())

    @override
    def start_scoring(self) -> None:
        super().start_scoring()
        self._metrics.clear()

    @override
    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        if dataloader_idx not in self._metrics:
            counter = BinaryStatScores(ignore_index=_PADDING)
            self._metrics[dataloader_idx] = MeanMetric().to(self.device), counter.to(self.device)
        mean_loss, counter = self._metrics[dataloader_idx]
        losses, logits, labels = self.losses(batch)
        counts = torch.arange(len(logits), device=self.device) < self.count_unpadded(len(logits), dataloader_idx)
        mean_loss.update(losses, counts.float())
        counter.update(logits.sigmoid(), (labels > 0.5).long().where(counts, _PADDING))

    @override
    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx, dataloader_idx)

    def _scores(self) -> dict[str, float]:
        scores = []
        for mean_loss, counter in self._metrics.values():
            tp, fp, tn, fn, _ = counter.compute().tolist()
            rates = scoring.pixel_scores(dict(tp=tp, fp=fp, fn=fn, tn=tn, fp_tolerant=fp, fn_tolerant=fn))  # noqa: C408
            named = {name: rates[name] for name in ("f1", "precision", "recall")}
            scores.append({"loss": mean_loss.compute().item(), **named, "accuracy": rates["pa"]})
        return by_loader(scores)

    @override
    def on_validation_epoch_end(self) -> None:
        self.log_validation(self._scores())

    @override
    def on_test_epoch_end(self) -> None:
        self.log_test(self._scores())

    @override
    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        return self._logits(unpack(batch, 3, "label")[0]).sigmoid()
