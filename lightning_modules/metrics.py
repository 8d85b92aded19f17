"""The core's scores as torchmetrics, so that they add up across devices."""

import numpy as np
import torch
from torchmetrics import Metric

from crackgauge import scoring
from crackgauge.detection.tiles import logit
from crackgauge.labels.decoding import CRACK, SOUND

_COUNTS = (*scoring.PIXEL_COUNTS, *scoring.CENTRELINE_COUNTS)
THRESHOLDS = np.arange(2, 99, 2) / 100
_BIN_EDGES = np.array([-np.inf, *map(logit, THRESHOLDS), np.inf])


class CrackScores(Metric):
    """Pooled scores, their means over photos as `photo_*`, and the threshold that would have given the best F1."""

    full_state_update = False
    counts: torch.Tensor
    photo_sums: torch.Tensor
    photos: torch.Tensor
    histograms: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        shapes = {
            "counts": (len(_COUNTS),),
            "photo_sums": (len(scoring.PER_PHOTO_SCORES) + 1,),
            "photos": (),
            "histograms": (2, len(THRESHOLDS) + 1),
        }
        for name, shape in shapes.items():
            self.add_state(name, torch.zeros(shape, dtype=torch.float64), "sum")

    def update(self, logits: np.ndarray, label: np.ndarray, threshold: float, loss: float) -> None:
        predicted = logits > logit(threshold)
        counts = scoring.pixel_counts(predicted, label) | scoring.centreline_counts(predicted, label)
        scores = scoring.pixel_scores(counts)
        histograms = np.stack([np.histogram(logits[label == kind], _BIN_EDGES)[0] for kind in (SOUND, CRACK)])
        self.counts += self.counts.new_tensor([counts[name] for name in _COUNTS])
        self.photo_sums += self.counts.new_tensor([loss, *(scores[name] for name in scoring.PER_PHOTO_SCORES)])
        self.histograms += self.counts.new_tensor(histograms)
        self.photos += 1

    def compute(self) -> dict[str, float]:
        counts = dict(zip(_COUNTS, self.counts.tolist(), strict=True))
        loss, *means = (self.photo_sums / self.photos).tolist()
        histograms = self.histograms.cpu().numpy()
        false, true = (histograms.sum(axis=1, keepdims=True) - histograms.cumsum(axis=1))[:, :-1]
        f1 = 2 * true / np.maximum(true + false + histograms[1].sum(), 1)
        return {
            "loss": loss,
            **scoring.pixel_scores(counts),
            **{f"photo_{name}": mean for name, mean in zip(scoring.PER_PHOTO_SCORES, means, strict=True)},
            "centreline_iou": scoring.centreline_iou(counts),
            "best_threshold": float(THRESHOLDS[f1.argmax()]),
            "best_f1": float(f1.max()),
        }
