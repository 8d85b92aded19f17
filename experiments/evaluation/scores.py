"""Scores any model on labelled photos that it has not seen."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crackgauge import scoring
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import postprocess
from crackgauge.detection.spec import DataCredit
from crackgauge.detection.tiles import logit
from crackgauge.experiments.evaluation.pictures import ErrorView, error_views, grading_tile
from crackgauge.experiments.evaluation.probability_maps import MapWriter
from crackgauge.experiments.evaluation.seen_photos import training_hashes, without_seen
from crackgauge.experiments.evaluation.sets import PhotosToScore
from crackgauge.experiments.training.record import ScoreRecord
from crackgauge.grading import find_scheme
from crackgauge.labels.sample import Sample
from crackgauge.photos.photo import Photo
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.pipeline.measurer import Measurer
from crackgauge.progress import track
from crackgauge.results import CrackResult, PhotoResult

PIXELS, REPORTED = "pixels", "reported"  # the thresholded logits, and the cracks that `measure` grades
_MOST_GRADING_TILES = 240
OnPhoto = Callable[[Sample, np.ndarray, np.ndarray], None]  # gets a sample, its logits and its label


@dataclass(frozen=True)
class ScorableModel:
    """A model bundle or a training checkpoint, reduced to what scoring needs.

    Attributes:
        name: How the page names it.
        threshold: The probability above which a pixel is crack.
        seen_hashes: The perceptual hashes of the photos that it trained or validated on.
        run: Takes a photo's name and RGB pixels, and returns its logits and, for a bundle, what `measure` reports.
        note: What a table must say about it.
    """

    name: str
    threshold: float
    seen_hashes: Sequence[str]
    run: Callable[[str, np.ndarray], tuple[np.ndarray, PhotoResult | None]]
    note: str | None = None


def origin_note(model: str, training_data: Sequence[DataCredit]) -> str:
    """Return what a table says about a model that was trained apart from its other rows."""
    return f"{model}, trained on {', '.join(credit.name for credit in training_data) or 'data that it does not name'}"


def bundle_model(bundle: Bundle) -> ScorableModel:
    """Wrap a model bundle for scoring. Its network runs once a photo, for both the logits and the measured result."""
    measurer = Measurer(bundle, find_scheme(None, None))

    def run(_: str, rgb: np.ndarray) -> tuple[np.ndarray, PhotoResult]:
        photo, prediction = Photo.of_array(rgb), bundle.predict(rgb)
        detection = Detection.of(postprocess(rgb, prediction, bundle.spec), bundle, photo, measurer.sensitivity)
        return prediction.logits, measurer.conclude(PhotoAnalysis(photo, detection, None))

    note = origin_note(f"the model bundle {bundle.name}", bundle.spec.training_data)
    return ScorableModel(bundle.name, bundle.spec.threshold, training_hashes(bundle), run, note)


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
        tolerance_px: The tolerance of the `_tolerant` scores.
        own_scores: The values of the user's own metrics.
    """

    model: ScorableModel
    photos: list[ScoredPhoto]
    left_out: int
    worst: list[tuple[ScoredPhoto, list[ErrorView]]]
    grading_tiles: list[np.ndarray]
    tolerance_px: int
    own_scores: dict[str, float] = field(default_factory=dict)

    def pooled_counts(self, view: str) -> dict[str, int]:
        """Return the photos' error counts summed, for `PIXELS` (thresholded logits) or `REPORTED` (graded cracks)."""
        return scoring.pool(photo.counts[view] for photo in self.photos)

    def scores(self) -> dict[str, dict[str, float]]:
        """Return the scores by name, for `PIXELS` (thresholded logits) and a bundle's `REPORTED` (graded cracks)."""
        views = {view: scoring.scores([photo.counts[view] for photo in self.photos]) for view in self.photos[0].counts}
        views[PIXELS] |= scoring.tuned_scores(np.stack([photo.by_threshold for photo in self.photos])) | self.own_scores
        if REPORTED in views:
            candidates = float(np.median([photo.counts[REPORTED]["candidates"] for photo in self.photos]))
            views[REPORTED] |= scoring.grading_scores(self.pooled_counts(REPORTED)) | {"candidates": candidates}
        return views


def _widest(result: PhotoResult) -> CrackResult | None:
    return max(result.cracks, key=lambda crack: crack.width_max_px, default=None)


def reported_counts(result: PhotoResult, label: np.ndarray) -> dict[str, int]:
    """Return a measured photo's `scoring.grading_counts`, and its number of candidates (doubtful cracks)."""
    centrelines, widest = [np.concatenate(crack.branches) for crack in result.cracks], _widest(result)
    counts = scoring.grading_counts(centrelines, widest.width_max_at if widest else None, label)
    return counts | {"candidates": len(result.candidates)}


def score_photos(
    model: ScorableModel,
    samples: Sequence[Sample],
    tolerance_px: int = scoring.TOLERANCE_PX,
    worst_count: int = 0,
    on_photo: OnPhoto | None = None,
) -> Evaluation:
    """Score a model on every one of the samples, holding one photo in memory at a time.

    Args:
        model: What to score.
        samples: The labelled photos.
        tolerance_px: The tolerance of the `_tolerant` scores.
        worst_count: For how many of the worst photos to draw the errors.
        on_photo: Is called with each sample, its logits and its label.
    """
    photos, tiles = [], list[np.ndarray]()
    worst: list[tuple[int, int, list[ErrorView]]] = []
    for index, sample in enumerate(track(samples, "Scoring")):
        rgb, label = sample.read()
        logits, result = model.run(sample.name, rgb)
        if on_photo:
            on_photo(sample, logits, label)
        mask = logits > logit(model.threshold)
        counts = {PIXELS: scoring.photo_counts(mask, label, tolerance_px)}
        if result:
            mask, widest = np.asarray(result.mask), _widest(result)
            reported = scoring.photo_counts(mask, label, tolerance_px) | reported_counts(result, label)
            counts[REPORTED] = reported
            if (widest or reported["cracked_photos"]) and len(tiles) < _MOST_GRADING_TILES:
                tiles.append(grading_tile(rgb, sample.name, widest, bool(reported["graded_on_crack"])))
        photos.append(photo := ScoredPhoto(sample.name, counts, scoring.threshold_counts(logits, label, tolerance_px)))
        if worst_count and photo.wrong_px > (worst[0][0] if len(worst) == worst_count else 0):
            push = heapq.heapreplace if len(worst) == worst_count else heapq.heappush
            push(worst, (photo.wrong_px, -index, error_views(rgb, mask, label)))
    ranked = [(photos[-negated], views) for _, negated, views in sorted(worst, reverse=True)]
    return Evaluation(model, photos, 0, ranked, tiles, tolerance_px)


class Identity(NamedTuple):
    """Whose scores a record holds. Records with one `key` form one row of a table, which `model` names."""

    key: str
    model: str
    seed: int | None = None
    fold: int | None = None


def score_set(
    model: ScorableModel,
    photos: PhotosToScore,
    identity: Identity,
    tolerance_px: int = scoring.TOLERANCE_PX,
    metrics: Mapping[str, Any] | None = None,
    worst_count: int = 0,
    maps_in: Path | None = None,
) -> tuple[Evaluation, ScoreRecord]:
    """Score a model on photos that it has not seen, and return the result both in full and as tables read it.

    The record's scores are those of the thresholded pixels, as a training run's are. For a model bundle it adds those
    of the cracks that `measure` grades, with `reported_` before their names.

    Args:
        model: What to score.
        photos: The labelled photos.
        identity: Whose scores they are.
        tolerance_px: The tolerance of the `_tolerant` scores.
        metrics: The user's own torchmetrics metrics, as the setting `metrics` gives them. They need torch.
        worst_count: For how many of the worst photos to draw the errors.
        maps_in: A folder to replace by the predicted probabilities.
    """
    maps, own = maps_in and MapWriter(maps_in, photos.samples, model.threshold), None
    if metrics:
        from crackgauge.lightning_modules.metrics import OwnMetrics

        own = OwnMetrics(metrics, model.threshold)

    def on_photo(sample: Sample, logits: np.ndarray, label: np.ndarray) -> None:
        if maps:
            maps.add(sample, logits)
        if own:
            own.update(logits, label)

    found = score_photos(model, photos.samples, tolerance_px, worst_count, on_photo)
    found = replace(found, left_out=photos.left_out, own_scores=own.compute() if own else {})
    views, stack = found.scores(), np.stack([photo.by_threshold for photo in found.photos])
    reported = {f"{REPORTED}_{name}": value for name, value in views.get(REPORTED, {}).items()}
    record = ScoreRecord(
        **identity._asdict(),
        **photos.record_fields([photo.counts[PIXELS] for photo in found.photos], stack),
        threshold=model.threshold,
        tolerance_px=tolerance_px,
        test_scores=views[PIXELS] | reported,
        lower_is_better=own.lower_is_better if own else (),
        note=model.note,
    )
    return found, record


def evaluate(
    model: ScorableModel,
    samples: Sequence[Sample],
    worst_count: int = 0,
    whole_set: Sequence[Sample] = (),
    cache: Path | None = None,
) -> Evaluation:
    """Score a model on those samples that it has not seen.

    Args:
        model: What to score.
        samples: The labelled photos.
        worst_count: For how many of the worst photos to draw the errors.
        whole_set: All photos of the samples' data set, so that samples which overlap a seen photo are left out.
        cache: A folder in which to keep the search for such overlaps.
    """
    unseen = without_seen(samples, model.seen_hashes, whole_set, cache)
    return replace(score_photos(model, unseen, worst_count=worst_count), left_out=len(samples) - len(unseen))


def reported_iou(bundle: Bundle, samples: Sequence[Sample]) -> float:
    """Return the centreline IoU of the cracks that `measure` would grade."""
    return evaluate(bundle_model(bundle), samples).scores()[REPORTED]["centreline_iou"]
