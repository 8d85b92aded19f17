"""Builds a photo's section of the report, as complete as a number of bytes allows."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from crackgauge.outputs.colours import LINE_COLOURS, LINE_WEIGHTS, lines_by_band
from crackgauge.outputs.overlay import NUMBERED_CANDIDATES, NUMBERED_CRACKS, draw_cracks, tags_of
from crackgauge.outputs.pages import data_uri, decode_reduced, embed, macros
from crackgauge.outputs.pictures import PLAIN, stored_picture
from crackgauge.outputs.ranking import graded_width, to_check, tone, verdict_of, worst_first
from crackgauge.outputs.report.cards import path_data
from crackgauge.outputs.report.summary import CrackRow, is_assessed
from crackgauge.outputs.scale_bar import scale_bar
from crackgauge.results import CrackResult, PhotoResult

if TYPE_CHECKING:
    from crackgauge.maps.results import FaceMap

PARTS_TEMPLATE = "report/templates/report_parts.html"
LEAST_BYTES = 22_000  # a small overlay, and rows for the worst cracks
FRAME_BYTES = 150  # of the tags that the report puts round a section
MAX_ROWS = 300  # of one photo's or face's cracks
_TEXT_BYTES, _ROW_BYTES, _STATION_BYTES = 2_200, 480, 4  # a row's bytes include its label on the overlay
_LEAST_OVERLAY_BYTES, _LEAST_ROWS, _ROWS_SHARE = 4_000, 3, 0.3
_ROWS_A_WIDTH, _ROWS_OF_FACTS = 17, 4  # as high as half the page is wide; as high as a photo's facts
_STRAY_ROWS, _ROWS_A_BLOCK = 3, 40  # too few for a pair of tables; in one pair, which a page keeps whole
_MARKED_ON_MAPPED = 6
_GRID_STEPS = 2000  # that lines are rounded to, along the photo's longer side
_LETTERS_ACROSS, _TALLEST = 70, 0.8  # of an overlay at half the page's width; its height as a share of that width


class OnMap(NamedTuple):
    """The name of a mapped photo's face, and the map's labels of the photo's cracks, by their ids in the photo."""

    face: str
    labels: dict[int, str]


@dataclass(frozen=True)
class PhotoSection:
    """The HTML of a photo's report section, the bytes that it takes in the page, and whether its picture was shrunk."""

    html: str
    size_bytes: int
    is_shrunk: bool


@dataclass(frozen=True)
class OverlayView:
    """A photo with its cracks marked, as the report embeds it.

    `lines` are SVG paths laid over the picture. If they would take too many bytes, the list is empty and the cracks are
    drawn into the picture.
    """

    source: str
    lines: list[tuple[str, float, str]]  # a colour or a CSS class, a weight, and SVG path data
    is_shrunk: bool


def complete_bytes(folder: Path, photo: PhotoResult) -> int:
    """Estimate the size of the photo's report section with nothing left out, erring on the high side."""
    path = folder / photo.pictures.get(PLAIN, "")
    picture_bytes = path.stat().st_size * 4 // 3 if path.is_file() else 0
    stations = sum(len(branch.x) for crack in photo.all_cracks for branch in crack.along)
    return _TEXT_BYTES + picture_bytes + stations * _STATION_BYTES + min(len(photo.all_cracks), MAX_ROWS) * _ROW_BYTES


def _path(photo: PhotoResult, lines: Iterable[ArrayLike]) -> str:
    factor = _GRID_STEPS / max(photo.size_px)
    on_grid = ((np.asarray(line, np.float32) + 0.5) * factor for line in lines)
    return "".join(path_data(cv2.approxPolyDP(line, 1.2, False)[:, 0]) for line in on_grid)


def _lines(photo: PhotoResult, max_bytes: float) -> list[tuple[str, float, str]] | None:
    by_band = lines_by_band(photo.cracks, photo.unit)
    if sum(map(len, by_band.values())) * len("M1000 1000l10 10") > max_bytes:
        return None
    lines = [(LINE_COLOURS[band], LINE_WEIGHTS[band], _path(photo, pieces)) for band, pieces in by_band.items()]
    if photo.candidates:
        doubted = _path(photo, (line for crack in photo.candidates for line in crack.branches))
        lines += [("doubted", 1.0, doubted), ("dashes", 1.0, doubted)]
    return lines if sum(len(path) for _, _, path in lines) <= max_bytes else None


def _view(plain: bytes, photo: PhotoResult, max_bytes: float) -> OverlayView:
    source, side_px = data_uri(plain), float(max(Image.open(io.BytesIO(plain)).size))
    lines = _lines(photo, max(max_bytes - len(source), max_bytes / 3))
    max_bytes -= sum(len(path) for _, _, path in lines or ())
    if lines is not None and len(source) <= max_bytes:
        return OverlayView(source, lines, False)
    side_px *= min(1.25 * math.sqrt(max_bytes / len(source)), 1)  # a shrunk picture is also packed harder
    picture = decode_reduced(plain, side_px)
    picture = draw_cracks(picture, photo) if lines is None else picture
    return OverlayView(embed(picture, max_bytes, thrifty=True), lines or [], True)


def _corrections(photo: PhotoResult) -> list[tuple[str, str]]:
    """Return the kind and SVG path data of each defect, excluded region, rejected crack and hand-set scale."""
    paths = [("defect", _path(photo, [defect.polygon]) + "z") for defect in photo.defects]
    for made in photo.corrections:
        if made["kind"] == "exclusion":
            paths.append(("exclusion", _path(photo, [made["polygon"]]) + "z"))
        elif made["kind"] == "rejection" and made["matched"]:
            paths.append(("rejection", _path(photo, made["branches"])))
    if (scale := photo.hand_scale) and scale["kind"] == "scale":
        paths.append(("scale", _path(photo, [scale["points"]])))
    elif scale and scale["kind"] == "rectangle_scale":
        paths.append(("scale", _path(photo, [scale["corners"]]) + "z"))
    return paths


def crack_tables(
    shown_in: PhotoResult | FaceMap, ordinary_rows: int, most_rows: int = MAX_ROWS, rows_beside: int = 0
) -> tuple[str, str]:
    """Return the HTML tables of a photo's or face's cracks and candidates (doubtful cracks), worst first.

    The rows are shared out among tables of half the page's width here, since browsers print CSS columns unreliably.

    Args:
        shown_in: The photo or face.
        ordinary_rows: Beyond this many, a crack gets a row only if it has the scheme's last grade or the engineer
            assessed it. A line below the tables sums up the others.
        most_rows: The most rows in all.
        rows_beside: The rows that fit beside the picture.

    Returns:
        The table beside the picture, and the pairs of tables below it.
    """
    listed: list[CrackResult] = []
    others: list[CrackResult] = []
    for rank, crack in enumerate(worst_first(shown_in)):
        is_wanted = rank < ordinary_rows or is_assessed(crack) or tone(shown_in, crack.grade_rank) == "poor"
        (listed if is_wanted and len(listed) < most_rows else others).append(crack)
    candidates = to_check(shown_in)[: min(NUMBERED_CANDIDATES, most_rows - len(listed))]
    rows = [CrackRow.of(shown_in, crack) for crack in listed + candidates]
    if rows_beside and len(rows) <= rows_beside + _STRAY_ROWS:
        rows_beside = len(rows)
    rest = rows[rows_beside:]
    size = math.ceil(len(rest) / math.ceil(len(rest) / _ROWS_A_BLOCK)) if rest else 1  # so that the last is no stub
    blocks = [rest[start : start + size] for start in range(0, len(rest), size)]
    widest = max(others, key=lambda crack: crack.graded_width_mm or 0, default=None)
    name = shown_in.file if isinstance(shown_in, PhotoResult) else shown_in.name
    below = macros(PARTS_TEMPLATE).crack_tables(
        name,
        bool(rows_beside),
        blocks,
        len(others),
        widest and graded_width(shown_in, widest),
        len(shown_in.candidates) - len(candidates),
    )
    return macros(PARTS_TEMPLATE).crack_table(rows[:rows_beside]), below


def photo_section(
    folder: Path, photo: PhotoResult, max_bytes: float, on_map: OnMap | None, is_large: bool
) -> PhotoSection:
    """Build a photo's report section.

    Args:
        folder: The results folder.
        photo: The stored result.
        max_bytes: The size to aim for. A small overlay and the worst cracks' rows are there even if they exceed it.
        on_map: The photo's place on the map, if it has one. Its cracks are then listed with its face, and not here.
        is_large: Whether the picture takes the page's whole width, and not half of it.
    """
    marks, is_whole = _corrections(photo), max_bytes >= complete_bytes(folder, photo)
    rows = MAX_ROWS if is_whole else min(max(int(_ROWS_SHARE * max_bytes / _ROW_BYTES), _LEAST_ROWS), MAX_ROWS)
    aspect = photo.size_px[0] / photo.size_px[1]
    share = min(_TALLEST * aspect, 1)
    rows_beside = 0 if is_large else max(round(_ROWS_A_WIDTH * share / aspect) - _ROWS_OF_FACTS, 1)
    tables = crack_tables(photo, NUMBERED_CRACKS, rows, rows_beside) if on_map is None else ("", "")
    letter_px = photo.size_px[0] / (_LETTERS_ACROSS * share * (2 if is_large else 2 / 3 if on_map else 1))
    tags = tags_of(photo, worst_first(photo), min(rows, NUMBERED_CRACKS), letter_px, on_map and on_map.labels)
    if on_map:  # the map is the place to look a crack up, so only the worst are marked on its small photos
        tags = [tag for rank, tag in enumerate(tags) if tag.corner and (rank < _MARKED_ON_MAPPED or tag.manual)]
        tags = [tag for tag in tags if not tag.text.startswith("D")]  # the map numbers its defects anew
    left_bytes = max_bytes - _TEXT_BYTES - len("".join(tables)) - 80 * len(tags) - sum(len(path) for _, path in marks)
    plain = stored_picture(folder, photo, PLAIN)
    view = _view(plain, photo, math.inf if is_whole else max(left_bytes, _LEAST_OVERLAY_BYTES)) if plain else None
    html = macros(PARTS_TEMPLATE).photo_section(
        photo=photo,
        verdict=None if on_map else verdict_of(photo),
        face=on_map and on_map.face,
        view=view,
        share=share,
        is_large=is_large,
        grid=[side * _GRID_STEPS / max(photo.size_px) for side in photo.size_px],
        bar=scale_bar(photo),
        tags=tags,
        marks=marks,
        tables=tables,
    )
    return PhotoSection(html, len(html.encode()) + FRAME_BYTES, bool(view and view.is_shrunk))
