"""From logits to the mask of cracks worth reporting."""

from collections.abc import Mapping

import cv2
import numpy as np

from crackgauge.detection.candidates import Candidates
from crackgauge.detection.spec import BundleSpec, Judge
from crackgauge.detection.tiles import logit, resize

DEFAULT_SENSITIVITY = 0.5
_WIDE_PX = 7  # in the reduced photo, where a hairline's mask is 3 to 5 px wide


def add_wide_cracks(logits: np.ndarray, coarse_logits: np.ndarray, threshold: float) -> None:
    """Raises `logits` where a pass over the reduced photo found a wide crack.

    The network's view is too small for the middle of a wide crack. Thin ones stay with the finer pass, which places
    them better.
    """
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_WIDE_PX, _WIDE_PX))
    wide = cv2.morphologyEx(coarse_logits, cv2.MORPH_OPEN, disc)
    if wide.max() > logit(threshold):
        np.maximum(logits, resize(wide, logits.shape), out=logits)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def judged(judge: Judge, features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each candidate's confidence, from 0 to 1."""
    inputs = np.stack([features[name] for name in judge.hidden_weights], axis=1)
    hidden = np.tanh(inputs @ np.array(list(judge.hidden_weights.values())) + judge.hidden_bias)
    return _sigmoid(hidden @ judge.output_weights + judge.output_bias)


def decide(
    rgb: np.ndarray, logits: np.ndarray, spec: BundleSpec, sensitivity: float = DEFAULT_SENSITIVITY
) -> np.ndarray:
    """Zero but on cracks worth reporting, where it is their confidence on 1..255.

    The sensitivity moves the judge's bar or, in a bundle without a judge, the threshold for pixels.
    """

    def eased(bar: float) -> float:
        return float(_sigmoid(np.array(logit(bar) - logit(sensitivity))))

    found = np.zeros(logits.shape, np.uint8)
    candidates = Candidates.above(logits, spec.threshold if spec.judge else eased(spec.threshold))
    if len(candidates.owner):
        pixels, is_kept = (candidates.rows, candidates.columns), candidates.axes_px[0] >= spec.deciding.min_length_px
        if spec.judge:
            confidence = judged(spec.judge, candidates.features(rgb, logits))
            is_kept &= confidence > eased(spec.judge.threshold)
        else:
            confidence = candidates.mean(_sigmoid(logits[pixels]))
        found[pixels] = (np.ceil(255 * confidence) * is_kept)[candidates.owner]
    return found
