"""The printed card's layout, in squares from its centre, with y downwards.

An ArUco tag in the middle is large enough to find in a reduced photo and names the card's size. The chessboard around
it proves that the tag is ours, and its corners, which blur and exposure do not shift, give the geometry.
"""

from dataclasses import dataclass

import cv2
import numpy as np

TAG_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
TAG_REACH, QUIET_REACH, BOARD_REACH = 3, 4, 7
# Left, top, right, bottom of the cutting line. The ruler and the text lie under the board.
OUTLINE = (-7.5, -7.5, 7.5, 10.5)


@dataclass(frozen=True)
class Card:
    name: str
    tag: int
    square_mm: float
    ruler_mm: int


SMALL = Card("small", tag=183, square_mm=6.0, ruler_mm=80)
LARGE = Card("large", tag=217, square_mm=12.0, ruler_mm=160)
CARDS_BY_TAG = {card.tag: card for card in (SMALL, LARGE)}


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Clockwise from the top left, as ArUco orders a tag's corners."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], dtype=np.float64)


def board_corners() -> np.ndarray:
    """(N, 2): where four of the board's squares meet."""
    steps = np.arange(1 - BOARD_REACH, BOARD_REACH, dtype=np.float64)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return grid[np.abs(grid).max(axis=1) > QUIET_REACH]


def is_dark_on_board(points: np.ndarray) -> np.ndarray:
    return np.floor(points).sum(axis=-1) % 2 == 0


def dark_squares(card: Card) -> np.ndarray:
    """(N, 2): the top left corner of every black square, the tag's included."""
    steps = np.arange(-BOARD_REACH, BOARD_REACH)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1)
    dark = is_dark_on_board(grid) & (np.abs(grid + 0.5).max(axis=-1) > QUIET_REACH)
    middle = slice(BOARD_REACH - TAG_REACH, BOARD_REACH + TAG_REACH)
    dark[middle, middle] = TAG_DICTIONARY.generateImageMarker(card.tag, 2 * TAG_REACH) == 0
    return grid[dark]
