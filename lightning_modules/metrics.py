"""The scores of `crackgauge.scoring` as a torchmetrics `Metric`, which adds up across devices, and a user's own."""

import inspect
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torchmetrics import Metric, classification
from torchmetrics.utilities import dim_zero_cat

from crackgauge import scoring
from crackgauge.detection.tiles import logit
from crackgauge.errors import SettingsError
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.lightning_modules.own_code import call_checked, find_in

_COUNTS = (*scoring.PIXEL_COUNTS, *scoring.CENTRELINE_COUNTS, *scoring.CLDICE_COUNTS)
_OWN_SCENE = -1


class CrackScores(Metric):
    """Collects each photo's loss and pixel counts, from which it computes pooled scores and means over photos.

    `tolerance_px` is how far a crack pixel may lie from the other mask's nearest one, in the `_tolerant` scores.
    """

    full_state_update = False
    rows: list[torch.Tensor]
    losses: list[torch.Tensor]

    def __init__(self, tolerance_px: int = scoring.TOLERANCE_PX) -> None:
        super().__init__()
        self.tolerance_px = tolerance_px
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
        counts = scoring.photo_counts(logits > logit(threshold), label, self.tolerance_px)
        by_threshold = scoring.threshold_counts(logits, label, self.tolerance_px)
        row = [is_counted, _OWN_SCENE if scene is None else scene, *(counts[name] for name in _COUNTS)]
        self.rows.append(torch.tensor(np.append(row, by_threshold)[None]).to(self.device))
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
        return losses, scenes, named, by_threshold.reshape(len(rows), len(scoring.THRESHOLDS), -1)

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


def _own_metric(given: Any, threshold: float) -> Metric:
    if isinstance(given, Metric):
        (metric := given.clone()).reset()
        return metric
    name, options = (given["name"], given.get("options", {})) if isinstance(given, Mapping) else (given, {})
    if not isinstance(name, str):
        raise SettingsError(f"A metric must be a torchmetrics.Metric or its name, not a {type(name).__name__}.")
    create = find_in(classification, name)
    ours = {"threshold": threshold, "ignore_index": IGNORED}
    taken = {key: value for key, value in ours.items() if key in inspect.signature(create).parameters}
    try:
        metric = call_checked(create, name, **taken | options)
    except (ValueError, TypeError) as error:
        raise SettingsError(f"The metric {name} cannot be built: {error}") from None
    if not isinstance(metric, Metric):
        raise SettingsError(f"{name} must give a torchmetrics.Metric, not a {type(metric).__name__}.")
    return metric


class OwnMetrics:
    """A user's torchmetrics metrics, which are given one photo at a time.

    Args:
        metrics: For each score's name, a `Metric`, which is copied, or a class of `torchmetrics.classification` or a
            `module:callable`, either by name alone or as `{"name": ..., "options": {...}}`.
        threshold: The probability above which a pixel is crack. A named metric gets it if it takes a `threshold`.
    """

    def __init__(self, metrics: Mapping[str, Any], threshold: float) -> None:
        for name in metrics:
            if name in {*scoring.score_names(), "loss", "best_threshold"} or not re.fullmatch(r"\w+", name, re.ASCII):
                raise SettingsError(f"A metric cannot be named {name!r}. Use a new name of letters, digits and _.")
        self._metrics = {name: _own_metric(given, threshold) for name, given in metrics.items()}
        for name, metric in self._metrics.items():
            if type(metric).__name__.startswith("Multiclass"):  # it would take probabilities for class numbers
                raise SettingsError(f"The metric {name} is for several classes. Use its Binary form.")

    @property
    def lower_is_better(self) -> tuple[str, ...]:
        """The names of the metrics that declare a lower value to be the better one."""
        return tuple(name for name, metric in self._metrics.items() if metric.higher_is_better is False)

    def to(self, device: torch.device) -> "OwnMetrics":
        """Move the metrics' states to `device`, and return this object."""
        for metric in self._metrics.values():
            metric.to(device)
        return self

    def update(self, logits: torch.Tensor | np.ndarray, label: torch.Tensor | np.ndarray) -> None:
        """Give each metric one photo's probabilities and 0/1 target as (1, 1, H, W), from arrays of shape (H, W).

        An ignored pixel has the metric's `ignore_index` as its target, or else looks like correct background.
        """
        for metric in self._metrics.values():
            own, known = (torch.as_tensor(array)[None, None] for array in (logits, label))
            is_ignored = known == IGNORED
            target = (known == CRACK).long().masked_fill(is_ignored, getattr(metric, "ignore_index", None) or 0)
            metric.update(own.sigmoid().masked_fill(is_ignored, 0), target)

    def compute(self) -> dict[str, float]:
        """Return each metric's value by its name, leaving out any that is not finite."""
        values = {name: metric.compute() for name, metric in self._metrics.items()}
        for name, value in values.items():
            if not isinstance(value, torch.Tensor | float | int) or torch.as_tensor(value).numel() != 1:
                raise SettingsError(f"The metric {name} must compute a single number.")
        return {name: float(value) for name, value in values.items() if math.isfinite(value)}

    def try_out(self) -> None:
        """Score a made-up photo, so that a metric that cannot take crack masks is refused before any training."""
        label = np.eye(64, dtype=np.uint8)
        try:
            self.update(label * np.float32(4) - 2, label)
            self.compute()
        except (ValueError, TypeError, RuntimeError) as error:
            raise SettingsError(
                f"One of the metrics {', '.join(self._metrics)} fails on probabilities and a target of shape "
                f"(1, 1, H, W): {error}"
            ) from error
