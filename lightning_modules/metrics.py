"""The scores of `crackgauge.scoring` as a torchmetrics `Metric`, so that they add up across devices."""

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from crackgauge import scoring
from crackgauge.detection.tiles import logit

_COUNTS = (*scoring.PIXEL_COUNTS, *scoring.CENTRELINE_COUNTS)
_OWN_SCENE = -1


class CrackScores(Metric):
    """Collects each photo's loss and pixel counts, from which it computes pooled scores and means over photos."""

    full_state_update = False
    rows: list[torch.Tensor]
    losses: list[torch.Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", [], "cat")
        self.add_state("losses", [], "cat")

    def update(
        self,
        logits: np.ndarray,
        label: np.ndarray,
        threshold: float,
        loss: float,
        scene: int | None = None,
        is_counted: bool = True,
    ) -> None:
        """Add one photo's loss and pixel counts to the metric.

        Args:
            logits: The network's output, of shape (H, W).
            label: SOUND, CRACK or IGNORED for each pixel.
            threshold: The probability above which a pixel is crack.
            loss: The photo's loss.
            scene: A number shared by photos that were cut from one original. None means that no other is related.
            is_counted: False for a photo that DDP repeats to even out the devices' shares. It is stored but not scored,
                since every device needs at least one row to gather.
        """
        counts = scoring.photo_counts(logits > logit(threshold), label)
        row = [is_counted, _OWN_SCENE if scene is None else scene, *(counts[name] for name in _COUNTS)]
        self.rows.append(torch.tensor(np.append(row, scoring.threshold_counts(logits, label))[None]).to(self.device))
        self.losses.append(torch.tensor([loss], device=self.device))

    def photos(self) -> tuple[np.ndarray, np.ndarray, list[dict[str, int]], np.ndarray]:
        """Return four sequences with an entry for each photo.

        They hold its loss, its scene (a number shared by photos cut from one original), its `scoring.photo_counts` and
        its `scoring.threshold_counts`.
        """
        rows, losses = (dim_zero_cat(state).cpu().numpy() for state in (self.rows, self.losses))
        rows, losses = rows[rows[:, 0] > 0], losses[rows[:, 0] > 0].astype(float)
        scenes = np.where(rows[:, 1] == _OWN_SCENE, -1 - np.arange(len(rows)), rows[:, 1])
        counts, by_threshold = np.split(rows[:, 2:], [len(_COUNTS)], axis=1)
        named = [dict(zip(_COUNTS, photo, strict=True)) for photo in counts.tolist()]
        return losses, scenes, named, by_threshold.reshape(len(rows), -1, 3)

    def compute(self) -> dict[str, dict[str, float]]:
        """Return the scores by name, in one dict under `val` and another under `test`.

        `val` adds the best threshold and the best F1 at any threshold. `test` adds ODS and OIS, which are F1 at the
        best threshold for the whole set and for each photo.
        """
        losses, scenes, counts, by_threshold = self.photos()
        scores = {"loss": float(losses.mean()), **scoring.scores(counts)}
        best = {
            "best_threshold": scoring.threshold_for_scenes(by_threshold, scenes),
            "best_f1": float(scoring.f1_by_threshold(by_threshold.sum(axis=0)).max()),
        }
        return {"val": scores | best, "test": scores | scoring.tuned_scores(by_threshold)}
