"""Narrows thickly drawn labels to one convention: a crack is its dark core, at least 3 px wide, in an ignored rim."""

import cv2
import numpy as np
from skimage.morphology import skeletonize

from crackgauge.labels.decoding import CRACK, IGNORED, instance_stack, yolo_polygons
from crackgauge.photos.pixels import decode_rgb

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def _square(side_px: int) -> np.ndarray:
    return np.ones((side_px, side_px), np.uint8)


def _grow(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), kernel).view(bool)


def core_label(core: np.ndarray, doubtful: np.ndarray | None = None) -> np.ndarray:
    """Turn a boolean mask of cracks into a label of SOUND, CRACK and IGNORED.

    Hairlines are thickened to 3 px, so that they survive zoom augmentation. A 1 px rim around each crack is ignored, as
    are the pixels of the mask `doubtful` that are not crack.
    """
    wide = cv2.morphologyEx(core.astype(np.uint8), cv2.MORPH_OPEN, _square(3))
    crack = core | _grow(core & ~_grow(wide, _square(3)), _CROSS)
    label = _grow(crack, _square(3)).astype(np.uint8) * IGNORED
    if doubtful is not None:
        label[doubtful] = IGNORED
    label[crack] = CRACK
    return label


def _darkness(rgb: np.ndarray, reach_px: int) -> np.ndarray:
    """Return how many grey levels darker each pixel is than its surroundings."""
    grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 0.8)
    return cv2.subtract(cv2.medianBlur(grey, reach_px), grey)


def narrowed_instances(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode a NumPy stack of crack masks that are drawn a little too wide, and return a narrowed label."""
    drawn = instance_stack(content, rgb)
    return core_label(cv2.erode(drawn, _square(5)).view(bool) | skeletonize(drawn), drawn > 0)


def polygon_cores(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode YOLO polygons that are drawn too thick, and label only their dark core as crack.

    The rest of each polygon is ignored, and so are pixels outside it that are about half as dark as the core or more.
    """
    inside, darkness = _grow(yolo_polygons(content, rgb), _square(3)), _darkness(rgb, 41)
    core = inside & (darkness > 0.55 * cv2.dilate(darkness * inside, _square(11))) & (darkness > 5)
    typical = np.median(darkness[core]) if core.any() else 0
    return core_label(core, inside | _grow(darkness > 0.45 * typical, _square(3)))


def agreed_core(passes: list[np.ndarray]) -> np.ndarray:
    """Return a pseudo-label for a cracked patch, from a model's probability maps of several views (`passes`).

    Confident regions of the mean map become cracks. Other pixels near anything that one view suspects are ignored. If
    no region is confident, the whole patch is ignored.
    """
    mean = np.mean(passes, axis=0)
    _, pieces = cv2.connectedComponents(_grow(mean > 0.25, _square(5)).view(np.uint8))
    is_sure = np.bincount(pieces.ravel(), mean.ravel() > 0.7) >= 40
    core = is_sure[pieces] & (mean > 0.35)
    if not core.any():
        return np.full(mean.shape, IGNORED, np.uint8)
    label = _grow(np.max(passes, axis=0) > 0.03, _square(9)).astype(np.uint8) * IGNORED
    label[core] = CRACK
    return label


def screened_core(probability: np.ndarray, points: list[tuple[int, int]]) -> np.ndarray:
    """Return a pseudo-label for a photo, from a model's probability map and (x, y) points on confirmed cracks.

    Predicted regions that hold one of the points become cracks. All other predicted regions are ignored.
    """
    _, pieces = cv2.connectedComponents(_grow(probability > 0.2, _square(15)).view(np.uint8))
    confirmed = [pieces[y, x] for x, y in points if pieces[y, x]]
    label = _grow(probability > 0.02, _square(15)).astype(np.uint8) * IGNORED
    label[np.isin(pieces, confirmed) & (probability > 0.3)] = CRACK
    return label


def long_dark_core(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Label a patch that is known to hold a wide crack, by thresholding its grey values and keeping long regions.

    `content` is the patch's own image file. A patch that is too faint or too stained is ignored entirely.
    """
    grey = cv2.GaussianBlur(cv2.cvtColor(decode_rgb(content, "A patch"), cv2.COLOR_RGB2GRAY), (0, 0), 1.2)
    floor, surface = np.percentile(grey, (0.7, 60))
    depth = (surface - grey) / max(surface - floor, 1)
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats((depth > 0.55).astype(np.uint8))
    long = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) > 0.3 * min(grey.shape)
    core = long[pieces] & (pieces > 0)
    if floor > 0.55 * surface or not 0 < core.mean() < 0.25:  # too faint or too stained to trust
        return np.full(grey.shape, IGNORED, np.uint8)
    return core_label(core, _grow(depth > 0.3, _square(5)))
