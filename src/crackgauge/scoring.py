"""Scores a predicted mask against a label. Counts add up over photos, so pooled scores are exact."""

from collections.abc import Iterable, Mapping

import cv2
import numpy as np

from crackgauge.labels.decoding import CRACK, IGNORED

TOLERANCE_PX = 2
CENTRELINE_TOLERANCE_PX = 4
PIXEL_COUNTS = ("tp", "fp", "fn", "tn", "fp_tolerant", "fn_tolerant")
CENTRELINE_COUNTS = ("line_tp", "line_fp", "line_fn")
PER_PHOTO_SCORES = ("precision", "recall", "f1", "iou")


def _near(mask: np.ndarray, radius_px: int) -> np.ndarray:
    y, x = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    return cv2.dilate(mask.astype(np.uint8), (x * x + y * y <= radius_px**2).astype(np.uint8)).view(bool)


def pixel_counts(predicted: np.ndarray, label: np.ndarray) -> dict[str, int]:
    scored, truth = label != IGNORED, label == CRACK
    wrong, missed = predicted & scored & ~truth, truth & ~predicted
    masks = (
        predicted & truth,
        wrong,
        missed,
        scored & ~predicted & ~truth,
        wrong & ~_near(truth, TOLERANCE_PX),
        missed & ~_near(predicted, TOLERANCE_PX),
    )
    return {name: int(np.count_nonzero(mask)) for name, mask in zip(PIXEL_COUNTS, masks, strict=True)}


def centreline_counts(predicted: np.ndarray, label: np.ndarray) -> dict[str, int]:
    from skimage.morphology import skeletonize

    found, truth = skeletonize(predicted), skeletonize(label == CRACK)
    near_found = _near(found, CENTRELINE_TOLERANCE_PX)
    masks = (
        truth & near_found,
        found & (label != IGNORED) & ~_near(truth, CENTRELINE_TOLERANCE_PX),
        truth & ~near_found,
    )
    return {name: int(np.count_nonzero(mask)) for name, mask in zip(CENTRELINE_COUNTS, masks, strict=True)}


def pool(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for photo in counts:
        total = {name: total.get(name, 0) + count for name, count in photo.items()}
    return total


def _share(part: float, whole: float, errors: float) -> float:
    """With nothing to divide by, the score is perfect if nothing was wrong, and zero otherwise."""
    return part / whole if whole else float(not errors)


def _f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _two_class_scores(tp: float, fp: float, fn: float, tn: float) -> dict[str, float]:
    """Long, Shelhamer and Darrell's four scores, over crack and background."""
    errors, total = fp + fn, tp + fp + fn + tn
    crack_iou, sound_iou = _share(tp, tp + errors, 0), _share(tn, tn + errors, 0)
    return {
        "pa": _share(tp + tn, total, 0),
        "mpa": (_share(tp, tp + fn, errors) + _share(tn, tn + fp, errors)) / 2,
        "miou": (crack_iou + sound_iou) / 2,
        "fwiou": _share((tp + fn) * crack_iou + (tn + fp) * sound_iou, total, 0),
        "iou": crack_iou,
    }


def pixel_scores(counts: Mapping[str, float]) -> dict[str, float]:
    """Strict scores, and `_tolerant` ones in which a pixel counts if the other mask has one within 2 px."""
    tp, fp, fn, tn, far_fp, far_fn = (counts[name] for name in PIXEL_COUNTS)

    def detection(false: float, missed: float) -> dict[str, float]:
        precision, recall = _share(tp + fp - false, tp + fp, fn), _share(tp + fn - missed, tp + fn, fp)
        return {"precision": precision, "recall": recall, "f1": _f1(precision, recall)}

    forgiven = fp - far_fp + fn - far_fn
    tolerant = detection(far_fp, far_fn) | _two_class_scores(tp + forgiven, far_fp, far_fn, tn)
    return (
        detection(fp, fn)
        | _two_class_scores(tp, fp, fn, tn)
        | {f"{name}_tolerant": value for name, value in tolerant.items()}
    )


def centreline_iou(counts: Mapping[str, float]) -> float:
    return _share(counts["line_tp"], sum(counts[name] for name in CENTRELINE_COUNTS), 0)
