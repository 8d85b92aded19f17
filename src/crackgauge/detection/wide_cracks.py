"""Cracks too wide for the network's view. Both steps work on a reduced copy of the photo."""

import cv2
import numpy as np

from crackgauge.detection.tiles import logit, resize

_COARSE_WIDE_PX = 7  # in the reduced photo, where a hairline's mask is 3 to 5 px wide
_SEED_PX = 3
_LEVEL = 0.4  # of the way from a crack's floor to the surface
_MIN_DEPTH = 0.45
# Past these, the darkness beside a crack is a shadow or a cable that it runs into.
_MAX_AREA_RATIO, _MAX_WIDTH_RATIO = 3.0, 1.8


def _disc(side_px: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side_px, side_px))


def add_wide_cracks(logits: np.ndarray, coarse_logits: np.ndarray, threshold: float) -> None:
    """Raises `logits` where a pass over the reduced photo found a wide crack. Thin ones stay as they are."""
    wide = cv2.morphologyEx(coarse_logits, cv2.MORPH_OPEN, _disc(_COARSE_WIDE_PX))
    if wide.max() > logit(threshold):
        np.maximum(logits, resize(wide, logits.shape), out=logits)


def _radius_px(mask: np.ndarray) -> float:
    return float(cv2.distanceTransform(np.pad(mask.view(np.uint8), 1), cv2.DIST_L2, 3).max())


def _continuation(grey: np.ndarray, seed: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The dark band that the seed is part of, and the grey level that bounds it; None unless it is like a crack."""
    beside = cv2.dilate(seed.view(np.uint8), _disc(9)).view(bool) & ~seed
    if not beside.any():
        return None
    floor, surface = float(np.median(grey[seed])), float(np.quantile(grey[beside], 0.7))
    if floor > (1 - _MIN_DEPTH) * surface:
        return None
    level = floor + _LEVEL * (surface - floor)
    dark = cv2.morphologyEx((grey < level).view(np.uint8), cv2.MORPH_OPEN, _disc(_SEED_PX))
    pieces = cv2.connectedComponents(dark)[1]
    band = np.isin(pieces, np.unique(pieces[seed])) & dark.view(bool)
    if band.sum() > _MAX_AREA_RATIO * seed.sum() or _radius_px(band) > _MAX_WIDTH_RATIO * _radius_px(seed):
        return None
    return band, level


def complete_wide_cracks(logits: np.ndarray, rgb: np.ndarray, threshold: float, reduction: int) -> None:
    """Carries each wide candidate on along its own darkness: the network gives up where one runs smooth."""
    every = np.s_[::reduction, ::reduction]
    sampled = np.ascontiguousarray(logits[every])
    is_found = sampled > logit(threshold)
    seeds = cv2.morphologyEx(is_found.view(np.uint8), cv2.MORPH_OPEN, np.ones((_SEED_PX,) * 2, np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(seeds)
    for number, (x, y, width, height, area) in enumerate(boxes.tolist()[1:], 1):
        if area < (4 * _SEED_PX) ** 2:
            continue
        reach = 2 * max(width, height)
        top, left = max(y - reach, 0), max(x - reach, 0)
        box = np.s_[top : y + height + reach, left : x + width + reach]
        seed = labels[box] == number
        if not (continued := _continuation(np.ascontiguousarray(rgb[every][box][..., 1]), seed)):
            continue
        band, level = continued
        # Each new cell and its neighbours are settled pixel by pixel.
        cells = np.argwhere(cv2.dilate((band & ~is_found[box]).view(np.uint8), _disc(3))) + np.array([top, left])
        offsets = np.argwhere(np.ones((reduction, reduction))) - reduction // 2
        rows, columns = np.clip((cells[:, None] * reduction + offsets).reshape(-1, 2), 0, np.array(logits.shape) - 1).T
        is_dark = rgb[rows, columns, 1] < level
        pixels = rows[is_dark], columns[is_dark]
        logits[pixels] = np.maximum(logits[pixels], sampled[box][seed].mean())
