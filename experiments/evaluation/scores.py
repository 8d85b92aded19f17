"""Scores any model on labelled photos that it has not seen."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crackgauge import scoring
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import postprocess
from crackgauge.detection.tiles import logit
from crackgauge.errors import DataError
from crackgauge.experiments.evaluation.pictures import ErrorView, error_views, grading_tile
from crackgauge.experiments.evaluation.seen_photos import training_hashes, without_seen
from crackgauge.grading import find_scheme
from crackgauge.labels.sample import SPLITS, Sample
from crackgauge.photos.photo import Photo
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.pipeline.measurer import Measurer
from crackgauge.progress import track
from crackgauge.results import CrackResult, PhotoResult

PIXELS, REPORTED = "pixels", "reported"  # the thresholded logits, and the cracks that `measure` grades
ALL = "all"
_MOST_GRADING_TILES = 240


@dataclass(frozen=True)
class ScorableModel:
    """A model bundle or a training checkpoint, reduced to what scoring needs.

    Attributes:
        name: How the page names it.
        threshold: The probability above which a pixel is crack.
        seen_hashes: The perceptual hashes of the photos that it trained or validated on.
        run: Takes an RGB photo, and returns its logits and, for a bundle, what `measure` reports of it.
    """

    name: str
    threshold: float
    seen_hashes: Sequence[str]
    run: Callable[[np.ndarray], tuple[np.ndarray, PhotoResult | None]]


def bundle_model(bundle: Bundle) -> ScorableModel:
    """Wrap a model bundle for scoring. Its network runs once a photo, for both the logits and the measured result."""
    measurer = Measurer(bundle, find_scheme(None, None))

    def run(rgb: np.ndarray) -> tuple[np.ndarray, PhotoResult]:
        photo, prediction = Photo.of_array(rgb), bundle.predict(rgb)
        detection = Detection.of(postprocess(rgb, prediction, bundle.spec), bundle, photo, measurer.sensitivity)
        return prediction.logits, measurer.conclude(PhotoAnalysis(photo, detection, None))

    return ScorableModel(bundle.name, bundle.spec.threshold, training_hashes(bundle), run)


@dataclass(frozen=True)
class ScoredPhoto:
    """One photo's counts of true and false positives and false negatives.

    `counts` holds them for the thresholded logits (`PIXELS`) and, for a model bundle, for the cracks that `measure`
    grades (`REPORTED`). `by_threshold` holds the pixel counts at every threshold.
    """

    name: str
    counts: dict[str, dict[str, int]]
    by_threshold: np.ndarray

    @property
    def final_counts(self) -> dict[str, int]:
        """The error counts for the cracks that `measure` grades, or for a checkpoint's thresholded pixels."""
        return self.counts.get(REPORTED, self.counts[PIXELS])

    @property
    def wrong_px(self) -> int:
        """The length of crack centreline that the model missed or invented in this photo, in pixels."""
        return self.final_counts["line_fp"] + self.final_counts["line_fn"]


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on one set.

    Attributes:
        model: What was scored.
        photos: Every photo that was scored.
        left_out: The number of photos that were not scored, because the model had seen them in training.
        worst: The worst photos, each with pictures of its errors.
        grading_tiles: A close-up of each photo's widest crack, which sets its grade, for the contact sheet.
    """

    model: ScorableModel
    photos: list[ScoredPhoto]
    left_out: int
    worst: list[tuple[ScoredPhoto, list[ErrorView]]]
    grading_tiles: list[np.ndarray]

    def pooled_counts(self, view: str) -> dict[str, int]:
        """Return the photos' error counts summed, for `PIXELS` (thresholded logits) or `REPORTED` (graded cracks)."""
        return scoring.pool(photo.counts[view] for photo in self.photos)

    def scores(self) -> dict[str, dict[str, float]]:
        """Return the scores by name, for `PIXELS` (thresholded logits) and a bundle's `REPORTED` (graded cracks)."""
        views = {view: scoring.scores([photo.counts[view] for photo in self.photos]) for view in self.photos[0].counts}
        views[PIXELS] |= scoring.tuned_scores(np.stack([photo.by_threshold for photo in self.photos]))
        if REPORTED in views:
            candidates = float(np.median([photo.counts[REPORTED]["candidates"] for photo in self.photos]))
            views[REPORTED] |= scoring.grading_scores(self.pooled_counts(REPORTED)) | {"candidates": candidates}
        return views


def chosen_split(samples: Sequence[Sample], split: str | None) -> tuple[str, list[Sample]]:
    """Return the name and samples of the split to score. The default is the set's test split, or else every photo."""
    present = [name for name in SPLITS if any(sample.split == name for sample in samples)]
    split = split.lower() if split else "test" if "test" in present else ALL
    if split not in (*present, ALL):
        raise DataError(f"These photos have no split {split!r}. --split takes {', '.join([*present, ALL])}.")
    return split, [sample for sample in samples if split in (ALL, sample.split)]


def _widest(result: PhotoResult) -> CrackResult | None:
    return max(result.cracks, key=lambda crack: crack.width_max_px, default=None)


def reported_counts(result: PhotoResult, label: np.ndarray) -> dict[str, int]:
    """Return a measured photo's `scoring.grading_counts`, and its number of candidates (doubtful cracks)."""
    centrelines, widest = [np.concatenate(crack.branches) for crack in result.cracks], _widest(result)
    counts = scoring.grading_counts(centrelines, widest.width_max_at if widest else None, label)
    return counts | {"candidates": len(result.candidates)}


def evaluate(
    model: ScorableModel,
    samples: Sequence[Sample],
    worst_count: int = 0,
    whole_set: Sequence[Sample] = (),
    cache: Path | None = None,
) -> Evaluation:
    """Score a model on those samples that it has not seen, holding one photo in memory at a time.

    Args:
        model: What to score.
        samples: The labelled photos.
        worst_count: For how many of the worst photos to draw the errors.
        whole_set: All photos of the samples' data set, so that samples which overlap a seen photo are left out.
        cache: A folder in which to keep the search for such overlaps.
    """
    unseen, photos, tiles = without_seen(samples, model.seen_hashes, whole_set, cache), [], list[np.ndarray]()
    worst: list[tuple[int, int, list[ErrorView]]] = []
    for index, sample in enumerate(track(unseen, "Scoring")):
        rgb, label = sample.read()
        logits, result = model.run(rgb)
        mask = logits > logit(model.threshold)
        counts = {PIXELS: scoring.photo_counts(mask, label)}
        if result:
            mask, widest = np.asarray(result.mask), _widest(result)
            reported = counts[REPORTED] = scoring.photo_counts(mask, label) | reported_counts(result, label)
            if (widest or reported["cracked_photos"]) and len(tiles) < _MOST_GRADING_TILES:
                tiles.append(grading_tile(rgb, sample.name, widest, bool(reported["graded_on_crack"])))
        photos.append(photo := ScoredPhoto(sample.name, counts, scoring.threshold_counts(logits, label)))
        if worst_count and photo.wrong_px > (worst[0][0] if len(worst) == worst_count else 0):
            push = heapq.heapreplace if len(worst) == worst_count else heapq.heappush
            push(worst, (photo.wrong_px, -index, error_views(rgb, mask, label)))
    ranked = [(photos[-negated], views) for _, negated, views in sorted(worst, reverse=True)]
    return Evaluation(model, photos, len(samples) - len(unseen), ranked, tiles)


def reported_iou(bundle: Bundle, samples: Sequence[Sample]) -> float:
    """Return the centreline IoU of the cracks that `measure` would grade."""
    return evaluate(bundle_model(bundle), samples).scores()[REPORTED]["centreline_iou"]
