"""Finds printed scale markers in a photo: their ArUco tags in a reduced copy, then their chessboard corners."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.scale import card as layout
from crackgauge.scale.card import MarkerCard

SEARCH_PIXELS = 3_000_000
MIN_SQUARE_PX = 4
MIN_CORNERS = 32
MIN_CONTRAST = 10
# Larger squares are reduced to about this size, which is still finer than a printer's accuracy.
WORKING_SQUARE_PX = 48
# On this tone curve a shadow, or a dim photo, shifts the card's black and white alike.
_LOGARITHM = (255 * np.log1p(np.arange(256) / 12) / np.log1p(255 / 12)).astype(np.uint8)
_QUADRANTS = 0.3 * layout.rectangle(-1, -1, 1, 1)
_UNTIL_SETTLED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.005)


@dataclass(frozen=True)
class DetectedCard:
    """A printed scale marker that was found in a photo.

    Its visible chessboard corners are given both in squares from the card's centre and in the photo's pixels.
    """

    card: MarkerCard
    corners_squares: np.ndarray
    corners_px: np.ndarray
    outline_px: np.ndarray


def find_cards(rgb: np.ndarray) -> list[DetectedCard]:
    """Return every printed scale marker in an RGB photo, starting with the one that covers the most pixels."""
    cards: list[DetectedCard] = []
    for card, tag_px in _find_tags(rgb):
        centre = tag_px.mean(axis=0).tolist()
        is_new = all(cv2.pointPolygonTest(found.outline_px, centre, False) < 0 for found in cards)
        if is_new and (found := _read_board(rgb, card, tag_px)):
            cards.append(found)
    return sorted(cards, key=lambda found: -cv2.contourArea(found.outline_px))


def _find_tags(rgb: np.ndarray) -> Iterator[tuple[MarkerCard, np.ndarray]]:
    """Yield the card type and the four corners, in pixels, of each marker's ArUco tag in a photo.

    The search runs at two resolutions: a fine one for distant cards, and a coarse one for blurred or shaded ones.
    """
    height, width = rgb.shape[:2]
    factor = min(1.0, (SEARCH_PIXELS / (height * width)) ** 0.5)
    if min(height, width) * factor < 2 * layout.BOARD_REACH * MIN_SQUARE_PX:
        return
    # Linear sampling reads a fraction of the pixels; the tag's squares are far too large to alias.
    reduced = cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)
    fine = cv2.GaussianBlur(cv2.cvtColor(reduced, cv2.COLOR_RGB2GRAY), (3, 3), 0.6)
    coarse = cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    # The thresholds lie above most of concrete's texture, because tracing that texture is slow.
    yield from _detect(fine, factor, threshold=float(np.clip(0.1 * cv2.mean(coarse)[0], 4, 14)))
    yield from _detect(cv2.LUT(coarse, _LOGARITHM), factor / 2, threshold=5)


def _detect(grey: np.ndarray, factor: float, threshold: float) -> Iterator[tuple[MarkerCard, np.ndarray]]:
    settings = cv2.aruco.DetectorParameters()
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = 21
    settings.adaptiveThreshConstant = threshold
    settings.minMarkerPerimeterRate = 44 / max(grey.shape)
    settings.polygonalApproxAccuracyRate = 0.05
    settings.minMarkerDistanceRate = 0.05
    quads, tags, _ = cv2.aruco.ArucoDetector(layout.TAG_DICTIONARY, settings).detectMarkers(grey)
    for quad, tag in zip(quads, [] if tags is None else tags.ravel().tolist(), strict=True):
        if tag in layout.CARDS_BY_TAG:
            yield layout.CARDS_BY_TAG[tag], (quad.reshape(4, 2) + 0.5) / factor - 0.5


def _read_board(rgb: np.ndarray, card: MarkerCard, tag_px: np.ndarray) -> DetectedCard | None:
    """Return the marker with its chessboard corners located around an ArUco tag, or None if no board is found."""
    square_px = np.linalg.norm(tag_px - np.roll(tag_px, 1, axis=0), axis=1).min() / (2 * layout.TAG_REACH)
    reach_px = 1.5 * np.ptp(tag_px, axis=0).max()
    left, top = np.maximum(tag_px.mean(axis=0) - reach_px, 0).astype(int)
    right, bottom = (tag_px.mean(axis=0) + reach_px).astype(int)
    grey = cv2.cvtColor(np.ascontiguousarray(rgb[top:bottom, left:right]), cv2.COLOR_RGB2GRAY)
    step = max(1, int(square_px // WORKING_SQUARE_PX))
    if step > 1:
        grey = cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    offset = np.array([left, top]) + (step - 1) / 2
    square_px /= step
    if square_px < MIN_SQUARE_PX:
        return None
    grey = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), max(0.7, square_px / 30))

    tag_squares = layout.TAG_REACH * layout.rectangle(-1, -1, 1, 1)
    to_crop = cv2.findHomography(tag_squares, _refine_corners(grey, (tag_px - offset) / step, square_px))[0]
    # The tag alone places the corners roughly; each round's corners place the next round's better.
    for _ in range(3):
        if to_crop is None:
            return None
        squares, corners = _find_corners(grey, to_crop, square_px)
        if len(squares) < MIN_CORNERS // 2:
            return None
        to_crop, agree = cv2.findHomography(squares, corners, cv2.RANSAC, 0.15 * square_px)
    if to_crop is None or agree.sum() < MIN_CORNERS:
        return None
    kept = agree.ravel() > 0
    # Half a square more takes in the cutting line and the shadow of the card's edge.
    outline = _apply(to_crop, layout.rectangle(*layout.OUTLINE) + layout.rectangle(-0.5, -0.5, 0.5, 0.5))
    return DetectedCard(
        card, squares[kept], corners[kept] * step + offset, (outline * step + offset).astype(np.float32)
    )


def _find_corners(grey: np.ndarray, to_crop: np.ndarray, square_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the chessboard corners that show two dark and two light squares, in card squares and in pixels."""
    squares = layout.board_corners()
    expected = _apply(to_crop, squares)
    inside = ((expected > 0.6 * square_px) & (expected < np.array(grey.shape[::-1]) - 1 - 0.6 * square_px)).all(axis=1)
    if not inside.any():
        return squares[inside], expected[inside]
    squares, expected = squares[inside], expected[inside]
    corners = _refine_corners(grey, expected, square_px)

    around = _apply(to_crop, squares[:, None] + _QUADRANTS) + (corners - expected)[:, None]
    shades = cv2.remap(grey, around.astype(np.float32), None, cv2.INTER_LINEAR)
    is_dark = layout.is_dark_on_board(squares[:, None] + _QUADRANTS)
    contrast = shades[~is_dark].reshape(-1, 2).min(axis=1) - shades[is_dark].reshape(-1, 2).max(axis=1)
    # Unequal squares of one colour mean a finger, tape or a shadow's edge, which would pull the corner aside.
    clean = (contrast > MIN_CONTRAST) & (contrast > 0.7 * np.ptp(shades, axis=1))
    return squares[clean], corners[clean]


def _refine_corners(grey: np.ndarray, points: np.ndarray, square_px: float) -> np.ndarray:
    reach = max(2, round(0.45 * square_px))
    start = np.clip(points, 0, np.array(grey.shape[::-1]) - 1).astype(np.float32)
    return cv2.cornerSubPix(grey, start, (reach, reach), (-1, -1), _UNTIL_SETTLED).reshape(-1, 2).astype(np.float64)


def _apply(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points.reshape(1, -1, 2), homography).reshape(points.shape)
