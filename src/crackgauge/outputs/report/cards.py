"""A crack's card in the report: its close-up, figures and chart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackgauge.outputs.pages import decode_reduced, embed
from crackgauge.outputs.pictures import (
    CANDIDATE_CLOSE_UPS,
    CLOSE_UPS,
    PLAIN,
    TILE_HEIGHT_PX,
    TILE_WIDTH_PX,
    CloseUpWindow,
    close_up_window,
    stored_picture,
    with_close_ups,
)
from crackgauge.outputs.report.summary import CrackRow
from crackgauge.outputs.scale_bar import round_length
from crackgauge.results import Along, CrackResult, PhotoResult
from crackgauge.scale import Scale

_ARROW = np.array([[1.5, 0], [10, 3.5], [10, -3.5]])  # across and along the crack, from its edge
_BAR_SHARE = 0.3  # of a close-up's width, at most
LEFT, RIGHT, TOP, BOTTOM = 0, 400, 12, 150  # of a chart's plot, in its own units
_MAX_POINTS, _MAX_JOINTS = 64, 12
_LABEL_HEIGHT = 20
_EDGE_PX = 12  # of a close-up; a point nearer to its border is not shown well


@dataclass(frozen=True)
class WidthChart:
    """The coordinates of a small SVG chart of a crack's width along its length."""

    line: str  # SVG path data
    band: str  # SVG path data of the shaded width interval
    greatest: tuple[int, int]
    joints: list[int]  # where one branch ends and the next begins
    limits: list[int]  # the y of the scheme's limits
    labels: list[tuple[int, float]]  # a y and its width


def path_data(points: np.ndarray) -> str:
    """Return SVG path data through these points, as whole relative steps, which are the shortest to write."""
    whole = np.rint(points).astype(int)
    steps = " ".join(map(str, (whole[1:] - whole[:-1]).ravel().tolist())) or "0 0"
    return f"M{whole[0, 0]} {whole[0, 1]}l{steps}".replace(" -", "-")


def _end_to_end(branches: Sequence[Along], unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each measuring point's distance with the branches laid end to end, and each branch's starting distance."""
    distances = [getattr(branch, f"distance_{unit}") for branch in branches]
    starts = np.cumsum([0, *(each[-1] for each in distances[:-1])])
    return np.concatenate(distances) + np.repeat(starts, list(map(len, distances))), starts


def width_chart(crack: CrackResult, limits: Sequence[float]) -> WidthChart:
    """Return the chart of a crack's width along its length, with the grading `limits` marked.

    Where several measuring points fall on one chart point, the line shows their mean width, and the shaded band spans
    all their intervals.
    """
    unit = crack.unit
    x, y, width, low, high = (
        np.concatenate([getattr(branch, name) for branch in crack.along])
        for name in ("x", "y", f"width_{unit}", f"low_{unit}", f"high_{unit}")
    )
    distance, starts = _end_to_end(crack.along, "px" if crack.along[0].distance_mm is None else unit)
    greatest = crack.figure("width_max")
    # Cap the y axis, so that one wide interval does not flatten the chart, but extend it to show a nearby limit.
    ceiling = max(min(high.max(), 2 * greatest), crack.figure("width_max_interval")[1], 1e-3)
    ceiling = max([ceiling, *(limit for limit in limits if limit < 1.4 * ceiling)])

    def across(distances: Any) -> Any:
        return LEFT + (RIGHT - LEFT) * distances / max(distance[-1], 1e-9)

    def up(widths: Any) -> Any:
        return BOTTOM - (BOTTOM - TOP) * np.minimum(np.divide(widths, ceiling), 1)

    firsts = np.linspace(0, len(width), min(len(width), _MAX_POINTS), endpoint=False).astype(int)
    counts = np.diff(firsts, append=len(width))
    places = across(np.add.reduceat(distance, firsts) / counts)
    lower, upper = up(np.minimum.reduceat(low, firsts)), up(np.maximum.reduceat(high, firsts))
    widest = np.hypot(x - crack.width_max_at[0], y - crack.width_max_at[1]).argmin()

    levels = [(round(up(limit)), limit) for limit in limits if limit <= ceiling]
    labels: list[tuple[int, float]] = []
    for level in (*reversed(levels), (TOP, float(ceiling)), (BOTTOM, 0.0)):
        if all(abs(level[0] - taken) >= _LABEL_HEIGHT for taken, _ in labels):
            labels.append(level)
    return WidthChart(
        line=path_data(np.column_stack([places, up(np.add.reduceat(width, firsts) / counts)])),
        band=path_data(np.column_stack([np.r_[places, places[::-1]], np.r_[upper, lower[::-1]]])),
        greatest=(round(across(distance[widest])), round(up(greatest))),
        joints=np.rint(across(starts[1:])).astype(int).tolist() if len(starts) <= _MAX_JOINTS else [],
        limits=[level for level, _ in levels],
        labels=labels,
    )


@dataclass(frozen=True)
class CloseUp:
    """A picture of a crack's widest point, with arrows at its edges and a scale bar."""

    source: str
    arrows: str  # SVG path data, in tenths of the close-up's pixels
    bar_share: float  # of the close-up's width
    bar_label: str


def _direction(crack: CrackResult) -> np.ndarray:
    """Return the unit vector along the crack at its widest point."""
    at = np.array(crack.width_max_at)
    stations = (np.column_stack([branch.x, branch.y]) for branch in crack.along)
    line = min(stations, key=lambda points: np.abs(points - at).sum(axis=1).min())
    nearest = np.abs(line - at).sum(axis=1).argmin()
    dx, dy = line[min(nearest + 1, len(line) - 1)] - line[max(nearest - 1, 0)]
    angle = np.arctan2(dy, dx) if dx or dy else -np.radians(crack.orientation_deg)
    return np.array([np.cos(angle), np.sin(angle)])


def _arrows(crack: CrackResult, window: CloseUpWindow) -> str:
    """Return SVG path data for two arrows that point at the crack's edges at its widest point."""
    centre = (np.add(crack.width_max_at, 0.5) - (window.left, window.top)) / window.reduction
    along = _direction(crack)
    across = (-along[1], along[0])
    arrow = np.add(_ARROW, (crack.width_max_px / window.reduction / 2, 0)) @ [across, along]
    return "".join(f"{path_data(10 * (centre + side * arrow))}z" for side in (1, -1))


def _moved(crack: CrackResult, at: tuple[float, float]) -> CrackResult:
    """Return a photo's crack as if it were widest at another point, with the width that it has there."""
    x, y, width = (np.concatenate([getattr(each, name) for each in crack.along]) for name in ("x", "y", "width_px"))
    return replace(crack, width_max_at=at, width_max_px=float(width[np.hypot(x - at[0], y - at[1]).argmin()]))


def _tile(folder: Path, photo: PhotoResult, crack: CrackResult, shown: CrackResult) -> tuple[Any, CloseUpWindow]:
    """Return the pixels and window of a close-up of `shown`, which is `crack`, perhaps with its widest point moved.

    The stored close-up is the sharpest. If it lacks that point, the tile is cut from the reduced photo. The pixels are
    None if the user deleted the pictures.
    """
    suffix, window = CANDIDATE_CLOSE_UPS if crack.candidate else CLOSE_UPS, close_up_window(crack, photo.size_px)
    ids, size = [each.id for each in with_close_ups(photo, suffix)], np.array([TILE_WIDTH_PX, TILE_HEIGHT_PX])
    in_tile = (np.array(shown.width_max_at) - (window.left, window.top)) / window.reduction
    has_point = shown is crack or ((in_tile > _EDGE_PX) & (in_tile < size - _EDGE_PX)).all()
    if crack.id in ids and has_point and (sheet := stored_picture(folder, photo, suffix)):
        tiles = decode_reduced(sheet).reshape(-1, TILE_HEIGHT_PX, TILE_WIDTH_PX, 3)
        if len(tiles) == len(ids):
            return tiles[ids.index(crack.id)], window
    window = close_up_window(shown, photo.size_px)
    if not (plain := stored_picture(folder, photo, PLAIN)):
        return None, window
    rgb = decode_reduced(plain)
    factors = np.divide(rgb.shape[1::-1], photo.size_px)
    origin = (np.add((window.left, window.top), window.reduction / 2)) * factors - 0.5
    to_plain = np.column_stack([np.diag(factors * window.reduction), origin])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(rgb, to_plain, size.tolist(), flags=flags, borderValue=(255, 255, 255)), window


def _close_up(folder: Path, photo: PhotoResult, crack: CrackResult, at: tuple[float, float]) -> CloseUp | None:
    shown = crack if np.allclose(at, crack.width_max_at, atol=1) else _moved(crack, at)
    tile, window = _tile(folder, photo, crack, shown)
    if tile is None:
        return None
    shown_width: float = TILE_WIDTH_PX * window.reduction
    if photo.scale and crack.unit == "mm":
        rightwards_mm = Scale.from_record(photo.scale).projection.jacobians(at)[0, :, 0]
        shown_width *= float(np.hypot(*rightwards_mm))
    length, label = round_length(_BAR_SHARE * shown_width, crack.unit)
    return CloseUp(embed(tile), _arrows(shown, window), length / shown_width, label)


def crack_card(folder: Path, photo: PhotoResult, row: CrackRow) -> dict[str, Any]:
    """Return the `row`, `close_up` and `chart` of a crack's card.

    Args:
        folder: The results folder.
        photo: The stored result of the photo that shows the crack widest.
        row: The crack, which is one of that photo's or of a map's.
    """
    in_photo = next((crack for crack in photo.all_cracks if crack.id == row.id_in_photo), None)
    close_up = _close_up(folder, photo, in_photo, row.at) if in_photo else None
    chart = None if row.crack.candidate else width_chart(row.crack, row.measured.limits)
    return {"row": row, "close_up": close_up, "chart": chart, "has_manual_scale": photo.scale_source == "manual"}
