"""Turns a photo's logits into graded cracks, and candidates: doubtful cracks that a person should check."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.detection.candidates import Candidates, classify
from crackgauge.detection.inference import Prediction
from crackgauge.detection.spec import DEFAULT_SENSITIVITY, BundleSpec
from crackgauge.detection.tiles import logit, sigmoid

_BAND_ROWS = 128
_KEPT_LEVEL = 0.47 * 255  # just under half, so that a line of two pixels survives smoothing


@dataclass(frozen=True, eq=False)
class CrackMap:
    """A model's confidence in the cracks of one photo, with the thresholds that decide which cracks are graded.

    Attributes:
        confidence: One byte for each pixel. It is zero on sound concrete, and 1 to 255 on a crack or a candidate.
        graded_from: The least of those values at which a crack is graded. A lower one is a candidate (doubtful crack).
        sure_from: The least at which a crack is sure. A graded crack that is less confident, and turns out to be
            wider than every sure one, becomes a candidate too, so that it cannot set the photo's grade.
    """

    confidence: np.ndarray
    graded_from: int
    sure_from: int = 1

    @property
    def graded(self) -> np.ndarray:
        """The confidence on graded cracks, and zero elsewhere."""
        return self.confidence * (self.confidence >= self.graded_from)

    @property
    def candidates(self) -> np.ndarray:
        """The confidence on candidates (doubtful cracks, which are not graded), and zero elsewhere."""
        return self.confidence * (self.confidence < self.graded_from)


def _smoothed(found: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return the confidence map `found` with its cracks' outlines smoothed.

    For speed it works in strips of rows, and only on the columns that hold a crack.
    """
    smooth, margin = np.zeros(found.shape, np.uint8), int(3 * sigma_px) + 1
    for top in range(0, len(found), _BAND_ROWS):
        above = min(top, margin)
        band = found[top - above : top + _BAND_ROWS + margin]
        left, _, width, _ = cv2.boundingRect(band)
        if width:
            columns = slice(max(left - margin, 0), left + width + margin)
            is_inside = cv2.GaussianBlur(cv2.compare(band[:, columns], 0, cv2.CMP_GT), (0, 0), sigma_px) > _KEPT_LEVEL
            confidence = cv2.dilate(band[:, columns], np.ones((5, 5), np.uint8))
            smooth[top : top + _BAND_ROWS, columns] = (confidence * is_inside)[above : above + _BAND_ROWS]
    return smooth


def postprocess(
    rgb: np.ndarray, prediction: Prediction, spec: BundleSpec, sensitivity: float = DEFAULT_SENSITIVITY
) -> CrackMap:
    """Return a confidence map of the graded cracks and the candidates (doubtful cracks). Weaker finds are dropped.

    Args:
        rgb: The photo.
        prediction: The network's logits for it.
        spec: The model bundle's settings.
        sensitivity: From 0 to 1. Above 0.5 it lowers the candidate classifier's thresholds. A bundle without
            a classifier has no candidates, and there it lowers the threshold for pixels.
    """

    def eased(threshold: float) -> float:
        return float(sigmoid(np.array(logit(threshold) - logit(sensitivity))))

    logits, classifier = prediction.logits, spec.judge
    tiers = (classifier.threshold, classifier.sure_from) if classifier else (None, None)
    graded_from, sure_from = (max(math.ceil(255 * eased(least)), 1) if least else 1 for least in tiers)
    confidence_map = np.zeros(logits.shape, np.uint8)
    found = Candidates.above(logits, spec.threshold if classifier else eased(spec.threshold))
    if not len(found):
        return CrackMap(confidence_map, graded_from, sure_from)
    pixels, is_kept = (found.rows, found.columns), found.axes_px[0] >= spec.deciding.min_length_px
    if classifier:
        confidence = classify(classifier, found.features(rgb, logits, prediction.reduced))
        is_kept &= confidence > eased(classifier.listed_from or classifier.threshold)
    else:
        confidence = found.mean(sigmoid(logits[pixels]))
    confidence_map[pixels] = (np.ceil(255 * confidence) * is_kept)[found.owner]
    if spec.deciding.smoothing_px:
        confidence_map = _smoothed(confidence_map, spec.deciding.smoothing_px)
    return CrackMap(confidence_map, graded_from, sure_from)
