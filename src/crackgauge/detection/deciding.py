"""From logits to the mask of cracks worth reporting."""

import cv2
import numpy as np

from crackgauge.detection.spec import Deciding
from crackgauge.detection.tiles import logit, resize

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


def decide(logits: np.ndarray, threshold: float, rule: Deciding) -> np.ndarray:
    """Pixels above the threshold, in the groups that span far enough and hold enough sure pixels."""
    mask = logits > logit(threshold)
    joined = cv2.dilate(mask.view(np.uint8), np.ones((rule.join_px, rule.join_px), np.uint8))
    count, groups, boxes, _ = cv2.connectedComponentsWithStats(joined)
    where = np.flatnonzero(mask)
    group_of = groups.ravel()[where]
    sure_px = np.bincount(group_of, logits.ravel()[where] > logit(rule.sure), count)
    span_px = np.hypot(*(boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]] - rule.join_px + 1).T)
    mask.ravel()[where] = ((span_px >= rule.min_span_px) & (sure_px >= rule.min_sure_px))[group_of]
    return mask
