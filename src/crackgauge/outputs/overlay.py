"""Draws the overlay picture: a photo with its cracks, their numbers, a scale bar and a legend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crackgauge.geometry import resample
from crackgauge.outputs.colours import (
    BAND_EDGES,
    LINE_COLOURS,
    LINE_WEIGHTS,
    WIDTH_COLOURS,
    as_rgb,
    lines_by_band,
)
from crackgauge.outputs.ranking import to_check, worst_first
from crackgauge.outputs.scale_bar import scale_bar
from crackgauge.results import CrackResult, PhotoResult

NUMBERED_CRACKS, NUMBERED_CANDIDATES = 40, 12  # the widest; more numbers would hide the photo
_INK, _PAPER, _DEFECT_COLOUR = (20, 24, 30), (255, 255, 255), (140, 74, 18)
_FONT, _FONT_SIZE = cv2.FONT_HERSHEY_SIMPLEX, 0.5
_LETTER_PX, _SUBPIXEL_BITS = 9, 4
_LEGEND_HEIGHT_PX, _LEGEND_LEFT_PX, _SWATCH_PX = 44, 104, 40
_CORNERS = ((1, -1), (-1, -1), (1, 1), (-1, 1))
_MOST_HIDDEN_CELLS = 2
_EDGE_CELLS = 2  # kept free at the sides, since labels are relatively larger in print
_DASH_PX = 7
Cell = tuple[int, int]  # of a grid as fine as a letter is wide


@dataclass(frozen=True)
class Tag:
    """A labelled point on an overlay.

    `corner` holds the signs of the (x, y) step from the point to its label. It is None if the label is left out,
    because it would hide other labels or their points.
    """

    text: str
    x: float
    y: float
    crack_id: int | None = None
    manual: bool = False
    corner: tuple[int, int] | None = None


def _crack_tag(crack: CrackResult) -> Tag:
    x, y = crack.width_max_at
    return Tag(f"{crack.id}{'?' if crack.candidate else ' manual' * crack.manual}", x, y, crack.id, crack.manual)


def _point_tags(photo: PhotoResult) -> list[Tag]:
    """Return labels for the `--at` points (P1), hand-gauge readings (R1), measuring points (M1) and defects (D1)."""
    width_px, height_px = photo.size_px
    tags = [Tag(f"P{number}", probe.x, probe.y) for number, probe in enumerate(photo.probes, 1)]
    tags += [Tag(f"R{number}", each.x, each.y, manual=True) for number, each in enumerate(photo.readings, 1)]
    tags += [Tag(f"M{number}", each.x, each.y, manual=True) for number, each in enumerate(photo.measuring_points, 1)]
    for number, defect in enumerate(photo.defects, 1):
        x, y = defect.polygon.mean(axis=0).tolist()
        tags.append(Tag(f"D{number}", x, y, manual=True))
    return [tag for tag in tags if 0 <= tag.x < width_px and 0 <= tag.y < height_px]


def _plates(text: str, at: Cell, extent: Cell) -> dict[Cell, set[Cell]]:
    """Return the grid cells that a label would cover, for each corner of the point `at` where it fits in the photo."""
    (column, row), (columns, rows), plate_columns = at, extent, len(text) + 2
    return {
        (dx, dy): {(column + dx * x, row + dy * y) for x in range(1, plate_columns + 1) for y in (1, 2, 3)}
        for dx, dy in _CORNERS
        if 0 <= column + dx * (plate_columns + _EDGE_CELLS) <= columns and 0 <= row + dy * 3 <= rows
    }


def tags_of(
    photo: PhotoResult,
    cracks: Sequence[CrackResult],
    count: int,
    letter_px: float,
    texts: Mapping[int, str] | None = None,
) -> list[Tag]:
    """Return the labels of a photo's overlay, placed so that they hide as little of each other as they can.

    Args:
        photo: The result. Its `--at` points, hand-gauge readings and widest candidates are labelled too.
        cracks: Its cracks, worst first.
        count: How many of the cracks to label. Those that a reviewer changed are always labelled.
        letter_px: The width of one letter, in the photo's pixels.
        texts: Labels to use in place of the cracks' ids, by id. A crack that has none is then not labelled.
    """

    def cell(x: float, y: float) -> Cell:
        return round(x / letter_px), round(y / letter_px)

    named = [crack for rank, crack in enumerate(cracks) if rank < count or crack.manual]
    wanted = [*map(_crack_tag, named), *_point_tags(photo), *map(_crack_tag, to_check(photo)[:NUMBERED_CANDIDATES])]
    if texts is not None:
        wanted = [replace(tag, text=texts.get(tag.crack_id, "")) if tag.crack_id else tag for tag in wanted]
        wanted = list({tag.text: tag for tag in reversed(wanted) if tag.text}.values())[::-1]
    taken = {cell(tag.x, tag.y) for tag in wanted}
    tags: list[Tag] = []
    for tag in wanted:
        plates = _plates(tag.text, cell(tag.x, tag.y), cell(*photo.size_px)) or {_CORNERS[0]: set()}
        corner = min(plates, key=lambda corner: len(plates[corner] & taken))
        must_show = tag.manual or not tag.crack_id or not tags
        if must_show or len(plates[corner] & taken) <= _MOST_HIDDEN_CELLS:
            taken |= plates[corner]
            tag = replace(tag, corner=corner)
        tags.append(tag)
    return tags


def _placed(points: ArrayLike, photo: PhotoResult, picture: np.ndarray) -> np.ndarray:
    """Convert points of the photo to points of a smaller picture of it."""
    return (np.asarray(points) + 0.5) * (np.array(picture.shape[1::-1]) / photo.size_px) - 0.5


def draw_cracks(picture: np.ndarray, photo: PhotoResult) -> np.ndarray:
    """Return a copy of a picture of the whole photo, with cracks coloured by width and doubtful ones dashed."""
    drawn, side_px = picture.copy(), max(picture.shape)
    thinnest_px = max(side_px / 750, min(side_px / 270, 1.5), 1)  # on a small picture, bolder than in proportion
    for defect in photo.defects:
        corners = np.rint(_placed(defect.polygon, photo, picture)).astype(np.int32)
        cv2.polylines(drawn, [corners], True, _DEFECT_COLOUR, round(1.5 * thinnest_px), cv2.LINE_AA)
    for line in (line for candidate in photo.candidates for line in candidate.branches):
        points = np.rint(resample(_placed(line, photo, picture), _DASH_PX) * 2**_SUBPIXEL_BITS).astype(np.int32)
        dashes = [points[start : start + 2] for start in range(0, len(points), 2)]
        for pieces, shade in (([points], _INK), (dashes, _PAPER)):
            cv2.polylines(drawn, pieces, False, shade, round(thinnest_px), cv2.LINE_AA, _SUBPIXEL_BITS)
    for band, lines in lines_by_band(photo.cracks, photo.unit).items():
        points = np.rint(_placed(np.concatenate(lines), photo, picture) * 2**_SUBPIXEL_BITS).astype(np.int32)
        pieces = np.split(points, np.cumsum([len(line) for line in lines[:-1]], dtype=int))
        colour, thickness = as_rgb(LINE_COLOURS[band]), round(thinnest_px * LINE_WEIGHTS[band])
        cv2.polylines(drawn, pieces, False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    return drawn


def _text_size(text: str) -> tuple[int, int]:
    return cv2.getTextSize(text, _FONT, _FONT_SIZE, 1)[0]


def _write(picture: np.ndarray, text: str, x: int, y: int) -> None:
    cv2.putText(picture, text, (x, y), _FONT, _FONT_SIZE, _INK, 1, cv2.LINE_AA)


def draw_label(picture: np.ndarray, text: str, left: int, bottom: int) -> None:
    """Draw text on a white box, moved inside the picture where it would stick out."""
    width, height = _text_size(text)
    left = max(min(left, picture.shape[1] - width - 8), 0)
    bottom = max(min(bottom, picture.shape[0]), height + 8)
    cv2.rectangle(picture, (left, bottom - height - 8), (left + width + 8, bottom), _PAPER, cv2.FILLED)
    _write(picture, text, left + 4, bottom - 5)


def _draw_scale_bar(picture: np.ndarray, photo: PhotoResult) -> None:
    bar = scale_bar(photo)
    ends = _placed([(bar.x, bar.y), (bar.x + bar.length_px, bar.y)], photo, picture)
    (left, y), (right, _) = np.rint(ends).astype(int).tolist()
    cv2.rectangle(picture, (left - 2, y - 4), (right + 2, y + 4), _PAPER, cv2.FILLED)
    cv2.rectangle(picture, (left, y - 2), (right, y + 2), _INK, cv2.FILLED)
    remarks = " here" * bar.varies + ", manual scale" * (photo.scale_source == "manual")
    draw_label(picture, bar.label + remarks, left - 2, y - 4)


def _with_legend(picture: np.ndarray, unit: str, remark: str) -> np.ndarray:
    top, remark_px = len(picture), _LEGEND_LEFT_PX + _SWATCH_PX * len(WIDTH_COLOURS) + 8
    missing_px = remark_px + (_text_size(remark)[0] + 16 if remark else 0) - picture.shape[1]
    page = cv2.copyMakeBorder(picture, 0, _LEGEND_HEIGHT_PX, 0, max(missing_px, 0), cv2.BORDER_CONSTANT, value=_PAPER)
    _write(page, f"Width, {unit}", 8, top + 20)
    _write(page, remark, remark_px + 8, top + 20)
    for band, colour in enumerate(WIDTH_COLOURS):
        left = _LEGEND_LEFT_PX + band * _SWATCH_PX
        cv2.rectangle(page, (left, top + 9), (left + _SWATCH_PX, top + 20), as_rgb(colour), cv2.FILLED)
        if band:
            edge = f"{BAND_EDGES[unit][band - 1]:g}"
            _write(page, edge, left - _text_size(edge)[0] // 2, top + 37)
    return page


def annotate(picture: np.ndarray, photo: PhotoResult) -> np.ndarray:
    """Return the complete overlay, with labels, scale bar and legend, drawn on a picture of the whole photo."""
    drawn = draw_cracks(picture, photo)
    letter_px = _LETTER_PX * max(photo.size_px) / max(picture.shape)
    for tag in reversed(tags_of(photo, worst_first(photo), NUMBERED_CRACKS, letter_px)):
        if tag.corner:
            x, y = np.rint(_placed((tag.x, tag.y), photo, picture)).astype(int).tolist()
            (width, height), (dx, dy) = _text_size(tag.text), tag.corner
            cv2.circle(drawn, (x, y), 7, _PAPER, 2, cv2.LINE_AA)
            draw_label(drawn, tag.text, x + 7 if dx > 0 else x - width - 15, y - 6 if dy < 0 else y + height + 14)
    _draw_scale_bar(drawn, photo)
    return _with_legend(drawn, photo.unit, "Dashed: to check" if photo.candidates else "")
