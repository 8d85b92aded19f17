"""From logits to the mask of cracks worth reporting."""

from collections.abc import Mapping

import cv2
import numpy as np

from crackgauge.detection.candidates import Candidates
from crackgauge.detection.passes import Passes
from crackgauge.detection.spec import DEFAULT_SENSITIVITY, BundleSpec, Judge
from crackgauge.detection.tiles import logit, sigmoid

_BAND_ROWS = 128
_KEPT_LEVEL = 0.47 * 255  # just under half, so that a line of two pixels survives


def judged(judge: Judge, features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each candidate's confidence, from 0 to 1."""
    inputs = np.stack([np.clip(features[name], *judge.ranges[name]) for name in judge.hidden_weights], axis=1)
    hidden = np.tanh(inputs @ np.array(list(judge.hidden_weights.values())) + judge.hidden_bias)
    return sigmoid(hidden @ judge.output_weights + judge.output_bias)


def _smoothed(found: np.ndarray, sigma_px: float) -> np.ndarray:
    """Band by band, over only the columns that hold a crack."""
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


def decide(rgb: np.ndarray, passes: Passes, spec: BundleSpec, sensitivity: float = DEFAULT_SENSITIVITY) -> np.ndarray:
    """Zero but on cracks worth reporting, where it is their confidence on 1..255.

    The sensitivity moves the judge's bar or, in a bundle without a judge, the threshold for pixels.
    """

    def eased(bar: float) -> float:
        return float(sigmoid(np.array(logit(bar) - logit(sensitivity))))

    logits = passes.logits
    found = np.zeros(logits.shape, np.uint8)
    candidates = Candidates.above(logits, spec.threshold if spec.judge else eased(spec.threshold))
    if len(candidates.owner):
        pixels, is_kept = (candidates.rows, candidates.columns), candidates.axes_px[0] >= spec.deciding.min_length_px
        if spec.judge:
            confidence = judged(spec.judge, candidates.features(rgb, passes))
            is_kept &= confidence > eased(spec.judge.threshold)
        else:
            confidence = candidates.mean(sigmoid(logits[pixels]))
        found[pixels] = (np.ceil(255 * confidence) * is_kept)[candidates.owner]
    return _smoothed(found, spec.deciding.smoothing_px) if spec.deciding.smoothing_px else found
