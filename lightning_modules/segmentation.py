"""The one LightningModule for every segmenter."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from crackgauge.detection.spec import Normalisation, Tiling
from crackgauge.detection.tiles import logit, segment
from crackgauge.errors import TrainingError
from crackgauge.lightning_modules.base import Task
from crackgauge.lightning_modules.losses import LossName, segmentation_loss
from crackgauge.lightning_modules.metrics import CrackScores
from crackgauge.lightning_modules.networks import build

Photo = tuple[np.ndarray, np.ndarray, bool]  # pixels, label, and whether it counts


class SegmentationModule(Task):
    """Arguments are plain values, so that its checkpoints load with `weights_only`."""

    def __init__(
        self,
        model: str,
        channels: int,
        model_options: dict[str, Any],
        pretrained: bool,
        loss: LossName,
        crack_weight: float,
        optimisation: dict[str, Any],
        tiling: dict[str, Any],
        threshold: float = 0.5,
        channels_last: bool = False,
    ) -> None:
        super().__init__(build(model, channels, pretrained, **model_options), optimisation, channels_last)
        self.save_hyperparameters(logger=False)
        self.loss, self.crack_weight, self.threshold = loss, crack_weight, threshold
        self.tiling = Tiling(**tiling)
        self.scores = CrackScores()
        self.test_scores: dict[str, float] = {}

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        logits = self(images)
        if logits.shape != labels.shape:
            raise TrainingError(
                f"The network gave logits of shape {tuple(logits.shape)}; one a pixel is {tuple(labels.shape)}."
            )
        return self.logged_loss(
            segmentation_loss(self.loss, logits, labels, self.crack_weight, self.trainer.world_size > 1)
        )

    @torch.no_grad()
    def photo_logits(self, pixels: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
        def network(tile: np.ndarray) -> np.ndarray:
            return self(torch.from_numpy(tile).to(self.device)).float().cpu().numpy()

        return segment(network, pixels, self.tiling, Normalisation(), wanted)

    def _score(self, photo: Photo) -> np.ndarray:
        pixels, label, counts = photo
        logits = self.photo_logits(pixels)
        if counts:
            loss = segmentation_loss(
                self.loss, torch.from_numpy(logits[None]), torch.tensor(label[None]), self.crack_weight
            )
            self.scores.update(logits, label, self.threshold, loss.item())
        return logits > logit(self.threshold)

    def _finish_scores(self) -> dict[str, float]:
        scores = self.scores.compute()
        self.scores.reset()
        return scores

    def validation_step(self, photo: Photo) -> None:
        self._score(photo)

    def on_validation_epoch_end(self) -> None:
        self.log_validation(self._finish_scores())

    def test_step(self, photo: Photo) -> dict[str, np.ndarray]:
        return {"mask": self._score(photo)}

    def on_test_epoch_end(self) -> None:
        self.test_scores = self._finish_scores()
