"""The layout of the printed marker, and the true-size PDF that users print.

Positions are counted in squares from the card's centre, with y downwards. An ArUco tag in the middle is large enough
to find in a reduced photo, and tells the card's size. The chessboard around the tag confirms that it is a crackgauge
marker. The chessboard's corners give the geometry, because blur and exposure do not shift them.
"""

from dataclasses import dataclass

import cv2
import numpy as np

TAG_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
# The half-widths of the tag, of the white margin around it, and of the chessboard.
TAG_REACH, QUIET_REACH, BOARD_REACH = 3, 4, 7
# Left, top, right, bottom of the cutting line. The ruler and the text lie under the board.
OUTLINE = (-7.5, -7.5, 7.5, 10.5)
PAPERS_MM = {"a4": (210.0, 297.0), "letter": (215.9, 279.4)}
POINTS_PER_MM = 72 / 25.4
# Helvetica's digits, as a share of the font size.
_DIGIT_WIDTH = 0.556


@dataclass(frozen=True)
class MarkerCard:
    """One size of the printed scale marker: its ArUco tag's id, its squares' side and its ruler's length."""

    name: str
    tag: int
    square_mm: float
    ruler_mm: int


SMALL = MarkerCard("small", tag=183, square_mm=6.0, ruler_mm=80)
LARGE = MarkerCard("large", tag=217, square_mm=12.0, ruler_mm=160)
CARDS_BY_TAG = {card.tag: card for card in (SMALL, LARGE)}


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Return a rectangle's corners clockwise from the top left, which is the order that ArUco uses."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], dtype=np.float64)


def board_corners() -> np.ndarray:
    """Return the (x, y) points where four squares of the marker's chessboard meet, in squares from its centre."""
    steps = np.arange(1 - BOARD_REACH, BOARD_REACH, dtype=np.float64)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return grid[np.abs(grid).max(axis=1) > QUIET_REACH]


def is_dark_on_board(points: np.ndarray) -> np.ndarray:
    """Return whether each (x, y) point, in squares from the marker's centre, is on a black chessboard square."""
    return np.floor(points).sum(axis=-1) % 2 == 0


def dark_squares(card: MarkerCard) -> np.ndarray:
    """Return the top left corner of every black square of the marker and its tag, in squares from the centre."""
    steps = np.arange(-BOARD_REACH, BOARD_REACH)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1)
    dark = is_dark_on_board(grid) & (np.abs(grid + 0.5).max(axis=-1) > QUIET_REACH)
    middle = slice(BOARD_REACH - TAG_REACH, BOARD_REACH + TAG_REACH)
    dark[middle, middle] = TAG_DICTIONARY.generateImageMarker(card.tag, 2 * TAG_REACH) == 0
    return grid[dark]


def card_pdf(card: MarkerCard, paper: str) -> bytes:
    """Return a vector PDF of the scale marker at true size, centred on `paper`, which is a key of `PAPERS_MM`."""
    width_mm, height_mm = PAPERS_MM[paper]
    left, top, right, bottom = (edge * card.square_mm for edge in OUTLINE)
    origin = (width_mm / 2 * POINTS_PER_MM, (height_mm + top + bottom) / 2 * POINTS_PER_MM)
    side = card.square_mm
    drawing = [
        # From here on: millimetres from the board's centre, y downwards.
        f"{POINTS_PER_MM:.8f} 0 0 {-POINTS_PER_MM:.8f} {origin[0]:.4f} {origin[1]:.4f} cm",
        # One fill for all squares leaves no seams between them.
        *(f"{x * side:g} {y * side:g} {side:g} {side:g} re" for x, y in dark_squares(card)),
        "f",
        *_ruler_and_text(card),
        f"0.6 G 0.2 w {left:g} {top:g} {right - left:g} {bottom - top:g} re S",
    ]
    return _document("\n".join(drawing), width_mm * POINTS_PER_MM, height_mm * POINTS_PER_MM)


def _ruler_and_text(card: MarkerCard) -> list[str]:
    zoom = card.square_mm / SMALL.square_mm
    left, top = -card.ruler_mm / 2, (BOARD_REACH + 0.5) * card.square_mm
    marks = ["0.15 w"]
    for mm in range(card.ruler_mm + 1):
        length = 4 if mm % 10 == 0 else 3 if mm % 5 == 0 else 2
        marks.append(f"{left + mm:g} {top:g} m {left + mm:g} {top + length * zoom:g} l S")
        if mm % 10 == 0:
            size = 2.2 * zoom
            marks.append(_text(str(mm), left + mm - len(str(mm)) * size * _DIGIT_WIDTH / 2, top + 6.4 * zoom, size))
    lines = (
        f"crackgauge marker. Print at 100%: this ruler must be {card.ruler_mm} mm long.",
        "Cut along the grey line. Fix it flat on the surface, beside the crack.",
    )
    return marks + [_text(line, left, top + (11 + 3.7 * row) * zoom, 2.6 * zoom) for row, line in enumerate(lines)]


def _text(words: str, x_mm: float, baseline_mm: float, size_mm: float) -> str:
    return f"BT /F {size_mm:g} Tf 1 0 0 -1 {x_mm:g} {baseline_mm:g} Tm ({words}) Tj ET"


def _document(drawing: str, width_pt: float, height_pt: float) -> bytes:
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width_pt:.4f} {height_pt:.4f}] /Contents 4 0 R "
        "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
    ]
    body, index = "%PDF-1.6\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        index += f"{len(body):010d} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    trailer = f"trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {size}\n{index}{trailer}".encode("ascii")
