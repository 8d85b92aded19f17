"""Scores a predicted mask against a label. Counts add up over photos, so pooled scores are exact."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from crackgauge.labels.decoding import CRACK, IGNORED

TOLERANCE_PX, MAX_TOLERANCE_PX = 2, 50
CENTRELINE_TOLERANCE_PX = 4
GRADING_TOLERANCE_PX = 10
_PIECE_TOLERANCE_PX, _LONG_CRACK_PX = 6, 300
PIXEL_COUNTS = ("tp", "fp", "fn", "tn", "fp_tolerant", "fn_tolerant")
CENTRELINE_COUNTS = ("line_tp", "line_fp", "line_fn")
CLDICE_COUNTS = ("found_line", "found_line_on_label", "label_line_on_found")
THRESHOLD_COUNTS = ("tp", "fp", "fn", "fp_tolerant", "fn_tolerant")
PER_PHOTO_SCORES = ("precision", "recall", "f1", "iou")
THRESHOLDS = np.arange(1, 100) / 100
TUNED = "_test_tuned"  # ends the name of each score whose threshold was chosen on the scored photos themselves
_CELL_PX = 16


def _disc(radius_px: int) -> np.ndarray:
    y, x = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    return (x * x + y * y <= radius_px**2).astype(np.uint8)


def near(mask: np.ndarray, radius_px: int) -> np.ndarray:
    """Return a boolean mask of the pixels that lie within `radius_px` of a true pixel of `mask`."""
    return cv2.dilate(mask.astype(np.uint8), _disc(radius_px)).view(bool)


def _counted(names: Sequence[str], masks: Sequence[np.ndarray]) -> dict[str, int]:
    return {name: int(np.count_nonzero(mask)) for name, mask in zip(names, masks, strict=True)}


def pixel_counts(predicted: np.ndarray, label: np.ndarray, tolerance_px: int = TOLERANCE_PX) -> dict[str, int]:
    """Count the true and false positives and negatives of a boolean mask, strictly and within `tolerance_px`."""
    scored, truth = label != IGNORED, label == CRACK
    wrong, missed = predicted & scored & ~truth, truth & ~predicted
    far = wrong & ~near(truth, tolerance_px), missed & ~near(predicted, tolerance_px)
    return _counted(PIXEL_COUNTS, (predicted & truth, wrong, missed, scored & ~predicted & ~truth, *far))


def skeleton(mask: np.ndarray) -> np.ndarray:
    """Return scikit-image's skeleton of a boolean mask, several times faster if the mask is large.

    Thinning passes over its whole input once for each layer of the thickest blob. Blobs that lie apart do not affect
    each other, so each cluster of them is thinned alone, within its own box.
    """
    from skimage.morphology import skeletonize

    height, width = mask.shape
    padded = np.pad(mask, ((0, -height % _CELL_PX), (0, -width % _CELL_PX)))
    cells = padded.reshape(-1, _CELL_PX, padded.shape[1]).any(axis=1).reshape(-1, padded.shape[1] // _CELL_PX, _CELL_PX)
    _, clusters, boxes, _ = cv2.connectedComponentsWithStats(cells.any(axis=2).view(np.uint8))
    thin = np.zeros_like(padded)
    for cluster, (left, top, columns, rows, _) in enumerate(boxes[1:], 1):
        own = clusters[top : top + rows, left : left + columns] == cluster
        box = np.s_[top * _CELL_PX : (top + rows) * _CELL_PX, left * _CELL_PX : (left + columns) * _CELL_PX]
        thin[box] |= skeletonize(padded[box] & own.repeat(_CELL_PX, axis=1).repeat(_CELL_PX, axis=0))
    return thin[:height, :width]


def centreline_counts(predicted: np.ndarray, label: np.ndarray) -> dict[str, int]:
    """Count the pixels of both masks' skeletons, for centreline IoU and for clDice.

    `CENTRELINE_COUNTS` compare the two skeletons, with a tolerance of 4 px. `CLDICE_COUNTS` compare each skeleton with
    the other mask.
    """
    truth = label == CRACK
    found, true_line = skeleton(predicted), skeleton(truth)
    near_found, scored = near(found, CENTRELINE_TOLERANCE_PX), found & (label != IGNORED)
    lines = true_line & near_found, scored & ~near(true_line, CENTRELINE_TOLERANCE_PX), true_line & ~near_found
    return _counted((*CENTRELINE_COUNTS, *CLDICE_COUNTS), (*lines, scored, found & truth, true_line & predicted))


def photo_counts(predicted: np.ndarray, label: np.ndarray, tolerance_px: int = TOLERANCE_PX) -> dict[str, int]:
    """Return a photo's pixel counts and centreline counts together."""
    return pixel_counts(predicted, label, tolerance_px) | centreline_counts(predicted, label)


def threshold_counts(logits: np.ndarray, label: np.ndarray, tolerance_px: int = TOLERANCE_PX) -> np.ndarray:
    """Return a row of `THRESHOLD_COUNTS` for each of `THRESHOLDS`, as `pixel_counts` would count them."""
    bars = np.log(THRESHOLDS / (1 - THRESHOLDS)).astype(logits.dtype)

    def above(values: np.ndarray) -> np.ndarray:
        return len(values) - np.searchsorted(np.sort(values), bars, "right")

    truth = label == CRACK
    is_wrong = (logits > bars[0]) & (label != IGNORED) & ~truth  # few pixels are, so only those are sorted
    tp, fp, cracked = above(logits[truth]), above(logits[is_wrong]), np.count_nonzero(truth)
    forgiven = above(logits[is_wrong & near(truth, tolerance_px)])
    reached = above(cv2.dilate(logits, _disc(tolerance_px))[truth])  # by the highest logit within the tolerance
    return np.stack([tp, fp, cracked - tp, fp - forgiven, cracked - reached], axis=1)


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

    Each also has a `_tolerant` version, in which a pixel is correct if the other mask has a pixel close by.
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


def cldice(counts: Mapping[str, float]) -> float:
    """Return Shit et al.'s clDice from `centreline_counts`.

    It is the harmonic mean of two shares: of the predicted skeleton that lies inside the label, and of the label's
    skeleton that lies inside the prediction.
    """
    found, labelled = counts["found_line"], counts["line_tp"] + counts["line_fn"]
    precision = _share(counts["found_line_on_label"], found, labelled)
    return _f1(precision, _share(counts["label_line_on_found"], labelled, found))


def scores(photos: Sequence[Mapping[str, int]]) -> dict[str, float]:
    """Turn each photo's `photo_counts` into pooled scores, and into their means over the photos as `photo_*`."""
    total, each = pool(photos), [pixel_scores(counts) for counts in photos]
    means = {f"photo_{name}": float(np.mean([photo[name] for photo in each])) for name in PER_PHOTO_SCORES}
    lines = {"cldice": cldice(total)} if CLDICE_COUNTS[0] in total else {}  # version 0.1 did not store these counts
    return pixel_scores(total) | means | {"centreline_iou": centreline_iou(total)} | lines


def precision_and_recall(counts: np.ndarray, is_tolerant: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return precision and recall at each threshold, from `threshold_counts` or a stack or sum of them.

    Precision is NaN where nothing is predicted, and recall where nothing is labelled.
    """
    tp, fp, fn, far_fp, far_fn = np.moveaxis(counts, -1, 0)
    false, missed = (far_fp, far_fn) if is_tolerant else (fp, fn)
    with np.errstate(invalid="ignore"):
        return 1 - false / (tp + fp), 1 - missed / (tp + fn)


def f1_by_threshold(counts: np.ndarray, is_tolerant: bool = False) -> np.ndarray:
    """Return F1 at each threshold, from the `threshold_counts` of one photo, of a stack of photos, or of their sum."""
    tp, fp, fn = np.moveaxis(counts[..., :3], -1, 0)
    whole = 2 * tp + fp + fn
    if not is_tolerant:
        return np.where(whole > 0, 2 * tp / np.maximum(whole, 1), 1.0)
    precision, recall = precision_and_recall(counts, is_tolerant)
    with np.errstate(invalid="ignore"):
        return np.where(whole > 0, np.nan_to_num(2 * precision * recall / (precision + recall)), 1.0)


def _best_index(f1: np.ndarray) -> int:
    """Return the index of the threshold with the highest F1. On a tie, the threshold nearest 0.5 wins."""
    return int(np.lexsort((np.abs(THRESHOLDS - 0.5), -f1))[0])


def best_threshold_index(stack: np.ndarray) -> int:
    """Return the index of the threshold that gives ODS, from a stack of `threshold_counts`."""
    return _best_index(f1_by_threshold(stack).mean(axis=0))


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
    """Return the scores at the best thresholds, from a stack of `threshold_counts`, one for each photo.

    ODS is the mean of the photos' F1 at the one threshold that makes it highest. OIS is the same mean with each photo
    at its own best threshold, so it is never below ODS. `best_f1` is the pooled F1 at its best threshold.
    """
    found = {"best_f1": f1_by_threshold(stack.sum(axis=0)).max()}
    for suffix in ("", "_tolerant"):
        f1 = f1_by_threshold(stack, bool(suffix))
        at_ods = f1[:, f1.mean(axis=0).argmax()]  # summed in the same order as OIS, so that rounding cannot swap them
        found |= {f"ods{suffix}": at_ods.copy().mean(), f"ois{suffix}": f1.max(axis=1).mean()}
    return {name + TUNED: float(value) for name, value in found.items()}


def score_names() -> list[str]:
    """Return the names of all that `scores` and `tuned_scores` give, the latter without their suffix `TUNED`."""
    counts = dict.fromkeys((*PIXEL_COUNTS, *CENTRELINE_COUNTS, *CLDICE_COUNTS), 0)
    tuned = tuned_scores(np.zeros((1, 1, len(THRESHOLD_COUNTS))))
    return [*scores([counts]), *(name.removesuffix(TUNED) for name in tuned)]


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
