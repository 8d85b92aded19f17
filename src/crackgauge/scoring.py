"""Scores a predicted mask against a label. Counts add up over photos, so pooled scores are exact."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from crackgauge.labels.decoding import CRACK, IGNORED

TOLERANCE_PX = 2
CENTRELINE_TOLERANCE_PX = 4
GRADING_TOLERANCE_PX = 10
_PIECE_TOLERANCE_PX, _LONG_CRACK_PX = 6, 300
PIXEL_COUNTS = ("tp", "fp", "fn", "tn", "fp_tolerant", "fn_tolerant")
CENTRELINE_COUNTS = ("line_tp", "line_fp", "line_fn")
PER_PHOTO_SCORES = ("precision", "recall", "f1", "iou")
THRESHOLDS = np.arange(1, 100) / 100


def near(mask: np.ndarray, radius_px: int) -> np.ndarray:
    """Return a boolean mask of the pixels that lie within `radius_px` of a true pixel of `mask`."""
    y, x = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    return cv2.dilate(mask.astype(np.uint8), (x * x + y * y <= radius_px**2).astype(np.uint8)).view(bool)


def pixel_counts(predicted: np.ndarray, label: np.ndarray) -> dict[str, int]:
    """Count the true and false positives and negatives of a boolean mask, strictly and within 2 px."""
    scored, truth = label != IGNORED, label == CRACK
    wrong, missed = predicted & scored & ~truth, truth & ~predicted
    masks = (
        predicted & truth,
        wrong,
        missed,
        scored & ~predicted & ~truth,
        wrong & ~near(truth, TOLERANCE_PX),
        missed & ~near(predicted, TOLERANCE_PX),
    )
    return {name: int(np.count_nonzero(mask)) for name, mask in zip(PIXEL_COUNTS, masks, strict=True)}


def centreline_counts(predicted: np.ndarray, label: np.ndarray) -> dict[str, int]:
    """Count true positive, false positive and false negative pixels of the skeletons, with a tolerance of 4 px."""
    from skimage.morphology import skeletonize

    found, truth = skeletonize(predicted), skeletonize(label == CRACK)
    near_found = near(found, CENTRELINE_TOLERANCE_PX)
    masks = (
        truth & near_found,
        found & (label != IGNORED) & ~near(truth, CENTRELINE_TOLERANCE_PX),
        truth & ~near_found,
    )
    return {name: int(np.count_nonzero(mask)) for name, mask in zip(CENTRELINE_COUNTS, masks, strict=True)}


def photo_counts(predicted: np.ndarray, label: np.ndarray) -> dict[str, int]:
    """Return a photo's pixel counts and centreline counts together."""
    return pixel_counts(predicted, label) | centreline_counts(predicted, label)


def threshold_counts(logits: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Return a row of true positives, false positives and false negatives for each of `THRESHOLDS`."""
    bars = np.log(THRESHOLDS / (1 - THRESHOLDS)).astype(logits.dtype)
    is_candidate = (logits > bars[0]) & (label != IGNORED)  # few pixels are, so only those are sorted
    tp, fp = (
        len(values) - np.searchsorted(np.sort(values), bars, "right")
        for values in (logits[is_candidate & (label == CRACK)], logits[is_candidate & (label != CRACK)])
    )
    return np.stack([tp, fp, np.count_nonzero(label == CRACK) - tp], axis=1)


def pool(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Add up several photos' counts."""
    total: dict[str, int] = {}
    for photo in counts:
        total = {name: total.get(name, 0) + count for name, count in photo.items()}
    return total


def _share(part: float, whole: float, errors: float) -> float:
    """Return `part / whole`. If `whole` is zero, return 1 if there were no errors, and 0 otherwise."""
    return part / whole if whole else float(not errors)


def _f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _two_class_scores(tp: float, fp: float, fn: float, tn: float) -> dict[str, float]:
    """Return the crack's IoU, and Long, Shelhamer and Darrell's four scores over crack and background.

    Those are pixel accuracy, mean pixel accuracy, mean IoU and frequency-weighted IoU.
    """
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
    """Return precision, recall, F1, IoU and the two-class accuracies and IoUs, from `pixel_counts`.

    Each also has a `_tolerant` version, in which a pixel is correct if the other mask has a pixel within 2 px.
    """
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
    """Return the IoU of the predicted and labelled skeletons, TP / (TP + FP + FN), from `centreline_counts`."""
    return _share(counts["line_tp"], sum(counts[name] for name in CENTRELINE_COUNTS), 0)


def scores(photos: Sequence[Mapping[str, int]]) -> dict[str, float]:
    """Turn each photo's `photo_counts` into pooled scores, and into their means over the photos as `photo_*`."""
    total, each = pool(photos), [pixel_scores(counts) for counts in photos]
    means = {f"photo_{name}": float(np.mean([photo[name] for photo in each])) for name in PER_PHOTO_SCORES}
    return pixel_scores(total) | means | {"centreline_iou": centreline_iou(total)}


def f1_by_threshold(counts: np.ndarray) -> np.ndarray:
    """Return F1 at each threshold, from the `threshold_counts` of one photo, of a stack of photos, or of their sum."""
    tp, fp, fn = np.moveaxis(counts, -1, 0)
    whole = 2 * tp + fp + fn
    return np.where(whole > 0, 2 * tp / np.maximum(whole, 1), 1.0)


def _best_index(f1: np.ndarray) -> int:
    """Return the index of the threshold with the highest F1. On a tie, the threshold nearest 0.5 wins."""
    return int(np.lexsort((np.abs(THRESHOLDS - 0.5), -f1))[0])


def best_threshold_index(stack: np.ndarray) -> int:
    """Return the index of the threshold with the best pooled F1 over a stack of `threshold_counts`."""
    return _best_index(f1_by_threshold(stack.sum(axis=0)))


def threshold_for_scenes(stack: np.ndarray, scenes: np.ndarray) -> float:
    """Return the threshold with the best mean F1 over scenes, given each photo's `threshold_counts` and scene.

    A scene is a group of related photos, such as the crops of one photo. With pooled counts, the largest scene would
    decide alone. A crack-free scene has no F1, so its false positives are shared among the other scenes.
    """
    by_scene = np.stack([stack[scenes == scene].sum(axis=0) for scene in np.unique(scenes)])
    is_cracked = by_scene[:, 0, [0, 2]].any(axis=1)
    if is_cracked.any():
        by_scene = by_scene[is_cracked] + by_scene[~is_cracked].sum(axis=0) / is_cracked.sum()
    return float(THRESHOLDS[_best_index(f1_by_threshold(by_scene).mean(axis=0))])


def tuned_scores(stack: np.ndarray) -> dict[str, float]:
    """Return ODS and OIS from a stack of `threshold_counts`, one for each photo.

    ODS is the pooled F1 at the best single threshold. OIS is the mean F1 with each photo at its own best threshold.
    """
    return {
        "ods_test_tuned": float(f1_by_threshold(stack.sum(axis=0)).max()),
        "ois_test_tuned": float(f1_by_threshold(stack).max(axis=1).mean()),
    }


def grading_counts(
    centrelines: Sequence[np.ndarray], graded_at: tuple[float, float] | None, label: np.ndarray
) -> dict[str, int]:
    """Compare one photo's reported cracks with its label, and return counts of how well they agree.

    The counts say whether the greatest width, which sets the photo's grade, was measured within 10 px of a labelled
    crack, how many long labelled cracks were found, and into how many reported cracks (pieces) those were broken.

    Args:
        centrelines: For each graded crack, the (x, y) points along all its branches.
        graded_at: The point at which the widest crack has its greatest width, or None if there is no crack.
        label: The photo's label.

    Returns:
        Counts that add up over photos, for `grading_scores`. A long crack is a connected part of the label, dilated by
        6 px, that spans at least 300 px. The main crack is the long crack with the largest area.
    """
    truth = label == CRACK
    is_on_crack = False
    if graded_at:
        x, y = np.rint(graded_at).astype(int)
        top, left = max(y - GRADING_TOLERANCE_PX, 0), max(x - GRADING_TOLERANCE_PX, 0)
        rows, columns = np.nonzero(truth[top : y + GRADING_TOLERANCE_PX + 1, left : x + GRADING_TOLERANCE_PX + 1])
        is_on_crack = bool((np.hypot(rows + top - y, columns + left - x) <= GRADING_TOLERANCE_PX).any())

    count, parts, boxes, _ = cv2.connectedComponentsWithStats(near(truth, _PIECE_TOLERANCE_PX).view(np.uint8))
    long = [part for part in range(1, count) if boxes[part, 2:4].max() >= _LONG_CRACK_PX]
    shares = np.zeros((len(centrelines), count))
    for share, points in zip(shares, centrelines, strict=True):
        x, y = np.rint(points).clip(0, np.array(label.shape[::-1]) - 1).astype(int).T
        share[:] = np.bincount(parts[y, x], minlength=count) / len(points)
    pieces, is_found = (shares[:, long] > 0.5).sum(axis=0), shares[:, long].sum(axis=0) > 0
    return {
        "cracked_photos": int(truth.any()),
        "graded_on_crack": int(is_on_crack),
        "long_cracks": len(long),
        "long_cracks_graded": int(is_found.sum()),
        "main_cracks_missed": int(bool(long) and not is_found[boxes[long, cv2.CC_STAT_AREA].argmax()]),
        "cracks_with_pieces": int(np.count_nonzero(pieces)),
        "pieces": int(pieces.sum()),
    }


def grading_scores(counts: Mapping[str, int]) -> dict[str, float]:
    """Return two ratios from `grading_counts` summed over photos, omitting one whose denominator is zero.

    `graded_on_crack` is the share of cracked photos whose greatest width was measured on a labelled crack. `pieces` is
    the mean number of reported cracks into which a long labelled crack was broken.
    """
    ratios = {"graded_on_crack": counts["cracked_photos"], "pieces": counts["cracks_with_pieces"]}
    return {name: counts[name] / whole for name, whole in ratios.items() if whole}
