"""Builds a photo's section of the report, as complete as a number of bytes allows."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from crackgauge.outputs.colours import LINE_COLOURS, LINE_WEIGHTS, lines_by_band
from crackgauge.outputs.overlay import NUMBERED_CANDIDATES, NUMBERED_CRACKS, draw_cracks, tags_of
from crackgauge.outputs.pages import data_uri, decode_reduced, embed, macros
from crackgauge.outputs.pictures import CANDIDATE_CLOSE_UPS, CLOSE_UPS, MAX_CLOSE_UPS, PLAIN, stored_picture
from crackgauge.outputs.ranking import to_check, tone, verdict_of, worst_first
from crackgauge.outputs.report.cards import PHOTO_TEMPLATE, crack_cards, path_data
from crackgauge.outputs.scale_bar import scale_bar
from crackgauge.results import PhotoResult

LEAST_BYTES = 26_000  # a small overlay and the worst crack's card
MAX_ROWS = 300  # of the cracks that get no card
_TEXT_BYTES, _CARD_TEXT_BYTES, _ROW_BYTES, _STATION_BYTES = 2_200, 2_300, 420, 4
_LEAST_OVERLAY_BYTES, _FAIR_OVERLAY_BYTES, _THRIFTY_BELOW_BYTES = 4_000, 16_000, 100_000
_OVERLAY_SHARE, _ROWS_SHARE, _CANDIDATES_SHARE = 0.55, 0.1, 0.25
_GRID_STEPS = 2000  # that lines are rounded to, along the photo's longer side
_SMALL_SIDE_PX = 700
_CARD_HEIGHT = 1.45  # in columns of the page's grid
_LETTERS_A_COLUMN = 32


@dataclass(frozen=True)
class PhotoSection:
    """The HTML of a photo's report section, with its number of crack cards and what was cut to save room."""

    html: str
    cards: int
    lacks_cards: bool  # for want of room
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
    is_small: bool

    @property
    def size_bytes(self) -> int:
        """The number of bytes that the overlay takes in the page."""
        return len(self.source) + sum(len(path) for _, _, path in self.lines)


def _embedded_bytes(folder: Path, photo: PhotoResult, suffix: str) -> int:
    path = folder / photo.pictures.get(suffix, "")
    return path.stat().st_size * 4 // 3 if path.is_file() else 0


def _cracks_bytes(folder: Path, photo: PhotoResult) -> int:
    cards = min(len(photo.cracks), MAX_CLOSE_UPS)
    rows = min(len(photo.cracks) - cards, MAX_ROWS)
    return _embedded_bytes(folder, photo, CLOSE_UPS) + cards * (_CARD_TEXT_BYTES + 1000) + rows * _ROW_BYTES


def complete_bytes(folder: Path, photo: PhotoResult) -> int:
    """Estimate the size of the photo's report section with nothing left out, erring on the high side."""
    stations = sum(len(branch.x) for crack in photo.all_cracks for branch in crack.along)
    overlay_bytes = _embedded_bytes(folder, photo, PLAIN) + stations * _STATION_BYTES
    candidates_bytes = min(len(photo.candidates), NUMBERED_CANDIDATES) * _CARD_TEXT_BYTES
    candidates_bytes += _embedded_bytes(folder, photo, CANDIDATE_CLOSE_UPS)
    return _TEXT_BYTES + overlay_bytes + _cracks_bytes(folder, photo) + candidates_bytes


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
        return OverlayView(source, lines, False, side_px < _SMALL_SIDE_PX)
    side_px *= min(1.25 * math.sqrt(max_bytes / len(source)), 1)  # a shrunk picture is also packed harder
    picture = decode_reduced(plain, side_px)
    picture = draw_cracks(picture, photo) if lines is None else picture
    return OverlayView(embed(picture, max_bytes, thrifty=True), lines or [], True, side_px < _SMALL_SIDE_PX)


def _corrections(photo: PhotoResult) -> list[tuple[str, str]]:
    """Return the kind and SVG path data of each excluded region, rejected crack and hand-set scale, for the overlay."""
    paths = []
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


def _span(photo: PhotoResult, view: OverlayView | None) -> dict[str, float]:
    """Return the columns and rows that the overlay spans in the grid of cards, and the share of that width it fills."""
    aspect = photo.size_px[0] / photo.size_px[1]
    columns = 2 if aspect < 1.05 or not view or view.is_small else 3 if aspect < 2.2 else 4
    height = min(columns / aspect, 2 * _CARD_HEIGHT)
    return {"columns": columns, "rows": max(round(height / _CARD_HEIGHT), 1), "share": height * aspect / columns}


def _contents(
    folder: Path, photo: PhotoResult, waiting: Iterator[str], left_bytes: float
) -> tuple[OverlayView | None, list[str], int]:
    """Return the overlay, the crack cards from `waiting` and the number of table rows that fit in `left_bytes`."""
    count = len(photo.cracks)
    cards = list(islice(waiting, 1))
    left_bytes -= sum(map(len, cards))
    others_bytes = _cracks_bytes(folder, photo) * (1 - 1 / max(count, 1))  # that the other cracks would like

    fair_bytes = max(_OVERLAY_SHARE * left_bytes, min(left_bytes, _FAIR_OVERLAY_BYTES), _LEAST_OVERLAY_BYTES)
    plain = stored_picture(folder, photo, PLAIN)
    view = _view(plain, photo, max(left_bytes - others_bytes, fair_bytes)) if plain else None
    left_bytes -= view.size_bytes if view else 0

    rows_bytes = min(_ROWS_SHARE * left_bytes, count * _ROW_BYTES) if others_bytes > left_bytes else 0
    while left_bytes - rows_bytes > _CARD_TEXT_BYTES:
        card = next(waiting, None)
        if card is None or len(card) > left_bytes - rows_bytes:
            break
        cards.append(card)
        left_bytes -= len(card)
    return view, cards, min(int(max(left_bytes, 0) // _ROW_BYTES), MAX_ROWS)


def photo_section(folder: Path, photo: PhotoResult, anchor: str, max_bytes: float) -> PhotoSection:
    """Build a photo's report section, of about `max_bytes`.

    The section always has the overlay and the worst crack's card, even if they exceed that size.
    """
    cracks, corrections = worst_first(photo), _corrections(photo)
    thrifty, candidate_cards = max_bytes < _THRIFTY_BELOW_BYTES, list[str]()
    left_bytes = max_bytes - _TEXT_BYTES - sum(len(path) for _, path in corrections)
    is_roomy = max_bytes >= complete_bytes(folder, photo)
    spare_bytes = left_bytes if is_roomy else _CANDIDATES_SHARE * left_bytes
    for card in crack_cards(folder, photo, anchor, CANDIDATE_CLOSE_UPS, thrifty=thrifty):
        if (spare_bytes := spare_bytes - len(card)) < 0:
            break
        candidate_cards.append(card)
    left_bytes -= sum(map(len, candidate_cards))
    view, cards, row_count = _contents(folder, photo, crack_cards(folder, photo, anchor, thrifty=thrifty), left_bytes)
    rows = cracks[len(cards) : len(cards) + row_count]
    span = _span(photo, view)
    letter_px = photo.size_px[0] / (_LETTERS_A_COLUMN * span["columns"] * span["share"])
    html = macros(PHOTO_TEMPLATE).section(
        photo=photo,
        anchor=anchor,
        verdict=verdict_of(photo),
        view=view,
        span=span,
        grid=[side * _GRID_STEPS / max(photo.size_px) for side in photo.size_px],
        bar=scale_bar(photo),
        tags=tags_of(photo, cracks, max(len(cards), min(len(cards) + len(rows), NUMBERED_CRACKS)), letter_px),
        with_cards={crack.id for crack in cracks[: len(cards)] + to_check(photo)[: len(candidate_cards)]},
        corrections=corrections,
        cards=cards,
        candidate_cards=candidate_cards,
        rows=[(crack, tone(photo, crack.grade_rank)) for crack in rows],
    )
    return PhotoSection(html, len(cards), len(cards) < min(len(cracks), MAX_CLOSE_UPS), bool(view and view.is_shrunk))
