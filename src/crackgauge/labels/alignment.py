"""Measures how well a label lies on the cracks that its photo shows, and how much wider than them it is drawn."""

from dataclasses import dataclass

import cv2
import numpy as np
from skimage.morphology import skeletonize

from crackgauge.photos.pixels import reduced

_WORKING_WIDTH_PX = 6  # a photo is shrunk until its label is no wider than this; the sizes below are at that scale
_WINDOW_PX, _BACKGROUND_PX, _SHORTEST_PX = 640, 25, 40
_CLEAR_CONTRAST = 3  # in standard deviations of the surface's texture
_CLEAR_LENGTH = 0.4  # as a share of the window's shorter side
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class LabelFit:
    """How one label relates to its photo.

    Attributes:
        score: The mean percentile, from 0 to 1, of the photo's line contrast along the label's centreline. A label
            that lies anywhere by chance scores 0.5.
        misses_clear_line: Whether the photo shows a long, clear dark line, most of which the label does not cover.
        label_width_px: The label's mean width.
        crack_width_px: The mean width, at half depth, of the dark line inside the label.
    """

    score: float
    misses_clear_line: bool
    label_width_px: float
    crack_width_px: float


def measure_alignment(rgb: np.ndarray, is_crack: np.ndarray) -> LabelFit | None:
    """Compare a label with its photo, in one window around the label, so that a large photo costs little more.

    Args:
        rgb: The photo, as (rows, columns, 3) bytes.
        is_crack: The label's crack pixels, as (rows, columns) booleans.

    Returns:
        The measurements, or None if the label is empty or too short to judge.
    """
    crack = is_crack.astype(np.uint8)
    outlines, _ = cv2.findContours(crack, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return None
    width_px = 2 * cv2.countNonZero(crack) / sum(cv2.arcLength(outline, True) + 4 for outline in outlines)
    reduction = max(width_px / _WORKING_WIDTH_PX, 1)
    window = _window_around(max(outlines, key=len)[:, 0, ::-1], round(_WINDOW_PX * reduction), crack.shape)
    grey, crack = cv2.cvtColor(rgb[window], cv2.COLOR_RGB2GRAY), crack[window]

    small_grey, small_crack = reduced(grey, reduction), reduced(crack * np.uint8(255), reduction) > 127
    centreline = np.argwhere(skeletonize(small_crack))
    if len(centreline) < _SHORTEST_PX:
        return None
    background = cv2.medianBlur(small_grey, _BACKGROUND_PX)
    darkness = _darkness(small_grey, background)
    reach = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(width_px / reduction / 2) + 3,) * 2)
    fine_darkness = _darkness(grey, cv2.resize(background, grey.shape[::-1]))
    fine_centreline = np.minimum((centreline + 0.5) * reduction, np.array(grey.shape) - 1).astype(int)
    score = max(
        _mean_percentile(cv2.dilate(darkness, reach), centreline),
        _mean_percentile(cv2.dilate(-darkness, reach), centreline),  # a crack that is filled with lime is light
        _mean_percentile(
            cv2.dilate(fine_darkness, _NEIGHBOURS), fine_centreline
        ),  # shrinking hides a thickly drawn hairline
    )
    lines = _clear_lines(darkness)
    missed = lines & (cv2.dilate(small_crack.view(np.uint8), reach) == 0)
    crack_width_px = width_px * _dark_share(fine_darkness, crack, width_px)
    return LabelFit(score, bool(missed.sum() > lines.sum() / 2), width_px, crack_width_px)


def _window_around(points: np.ndarray, side_px: int, shape: tuple[int, ...]) -> tuple[slice, ...]:
    middle = points[np.abs(points - points.mean(axis=0)).sum(axis=1).argmin()]
    corner = np.clip(middle - side_px // 2, 0, np.maximum(np.array(shape) - side_px, 0))
    return tuple(slice(start, start + side_px) for start in corner)


def _darkness(grey: np.ndarray, background: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(background.astype(np.float32) - grey, (0, 0), 1.0)


def _mean_percentile(values: np.ndarray, points: np.ndarray) -> float:
    ranked = np.sort(values[::4, ::4], axis=None)
    ranks = [np.searchsorted(ranked, values[*points.T], side) for side in ("left", "right")]  # ties count half
    return float(np.mean(ranks) / len(ranked))


def _clear_lines(darkness: np.ndarray) -> np.ndarray:
    """Return a mask of the long connected lines that are much darker than the surface's texture."""
    spread = 1.48 * np.median(np.abs(darkness[::4, ::4])) + 0.3
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats((darkness > _CLEAR_CONTRAST * spread).view(np.uint8))
    is_long = np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT]) > _CLEAR_LENGTH * min(darkness.shape)
    is_long[0] = False
    return is_long[pieces]


def _dark_share(darkness: np.ndarray, crack: np.ndarray, width_px: float) -> float:
    """Return the share of the label that is at least half as dark as the darkest labelled pixel near it."""
    deepest = cv2.dilate(darkness * crack, np.ones((2 * round(width_px) + 1,) * 2, np.uint8))
    return float(np.mean((darkness >= deepest / 2)[crack > 0]))
