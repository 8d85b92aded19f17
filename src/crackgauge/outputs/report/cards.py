"""A crack's card in the report: its close-up, figures and chart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crackgauge.outputs.pages import decode_reduced, embed, macros
from crackgauge.outputs.pictures import (
    CLOSE_UPS,
    TILE_HEIGHT_PX,
    TILE_WIDTH_PX,
    CloseUpWindow,
    close_up_window,
    stored_picture,
    with_close_ups,
)
from crackgauge.outputs.ranking import graded_width, limits_of, tone
from crackgauge.outputs.scale_bar import round_length
from crackgauge.results import Along, CrackResult, PhotoResult
from crackgauge.scale import Scale

_ARROW = np.array([[1.5, 0], [10, 3.5], [10, -3.5]])  # across and along the crack, from its edge
_BAR_SHARE = 0.3  # of a close-up's width, at most
LEFT, RIGHT, TOP, BOTTOM = 0, 400, 12, 150  # of a chart's plot, in its own units
_MAX_POINTS, _MAX_JOINTS = 64, 12
_LABEL_HEIGHT = 20
PHOTO_TEMPLATE = "report/templates/report_photo.html"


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
    distance, starts = _end_to_end(crack.along, unit)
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


def _close_up(source: str, photo: PhotoResult, crack: CrackResult, scale: Scale | None) -> CloseUp:
    window = close_up_window(crack, photo.size_px)
    shown_width: float = TILE_WIDTH_PX * window.reduction
    if scale:
        rightwards_mm = scale.projection.jacobians(crack.width_max_at)[0, :, 0]
        shown_width *= float(np.hypot(*rightwards_mm))
    length, label = round_length(_BAR_SHARE * shown_width, crack.unit)
    return CloseUp(source, _arrows(crack, window), length / shown_width, label)


def crack_cards(
    folder: Path, photo: PhotoResult, anchor: str, suffix: str = CLOSE_UPS, *, thrifty: bool = False, away: bool = False
) -> Iterator[str]:
    """Yield an HTML card (close-up, figures and chart) for each of a photo's cracks, widest first.

    Args:
        folder: The results folder.
        photo: The stored result.
        anchor: The id of the photo's section.
        suffix: `CLOSE_UPS` for the graded cracks, or `CANDIDATE_CLOSE_UPS` for the candidates (doubtful cracks).
        thrifty: Compress the close-ups harder.
        away: The cards stand outside the photo's section, so each names the photo.
    """
    sheet = stored_picture(folder, photo, suffix)
    tiles = decode_reduced(sheet).reshape(-1, TILE_HEIGHT_PX, TILE_WIDTH_PX, 3) if sheet else ()
    scale = Scale.from_record(photo.scale) if photo.scale else None
    for rank, crack in enumerate(with_close_ups(photo, suffix)):
        close_up = None
        if rank < len(tiles):
            source = embed(tiles[rank], thrifty=thrifty)
            close_up = _close_up(source, photo, crack, scale if crack.unit == "mm" else None)
        graded = graded_width(photo, crack)
        if crack.candidate:
            yield macros(PHOTO_TEMPLATE).candidate_card(crack, graded, close_up, anchor)
        else:
            chart, grade_tone = width_chart(crack, limits_of(photo, crack.unit)), tone(photo, crack.grade_rank)
            yield macros(PHOTO_TEMPLATE).card(photo, crack, graded, grade_tone, close_up, chart, anchor, away)
