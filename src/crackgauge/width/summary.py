"""Computes a crack's mean and greatest width, and its width at one measuring point (station).

Widths are converted from pixels by the photo's scale, and their intervals include the scale's error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crackgauge.errors import DataError
from crackgauge.geometry.polyline import runs
from crackgauge.width.estimator import WidthFlag, flag_names
from crackgauge.width.openings import FILLED_SHARE, PIT_SPAN, STAIN_SPAN
from crackgauge.width.series import WidthSeries

Z_90 = 1.6449  # a 90% interval reaches this many standard deviations to each side
BORROWED = int(WidthFlag.AT_BORDER | WidthFlag.NOT_MEASURABLE | WidthFlag.LOCAL_WIDENING)
OPEN_SHARE = 0.25  # if this share of a filled crack's length is open, only the open part gives the width
MOST_WIDENINGS, SHOWN_RATIO = 20, 1.3  # a widening is listed if it is this many times the greatest opening
MAXIMUM_NAME = (
    "the largest running median of the opening over 15 px of crack, or over a quarter of its width where that is "
    "longer, away from junctions, pits, pop-outs and stains"
)


@dataclass(frozen=True)
class Width:
    """A width, its 90% interval, and the names of its `WidthFlag`s."""

    value: float
    low: float
    high: float
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Widening:
    """A pit, pop-out, stain or junction that looks wider than the crack's greatest width. Grading ignores it.

    Attributes:
        at: The (x, y) pixel where it is widest.
        width: Its width there, in mm, or in pixels without a scale.
        length: Its length along the crack, in the same units.
    """

    at: tuple[float, float]
    width: float
    length: float


@dataclass(frozen=True)
class WidthSummary:
    """The mean and greatest width of one crack, in mm, or in pixels without a scale.

    Attributes:
        mean: The mean width, weighted by length. It carries each warning that applies to over half the crack.
        maximum: The greatest running median of the opening, away from junctions and local widenings.
        maximum_at: The (x, y) pixel of the greatest width.
        widenings: The pits, pop-outs, stains and junctions that look wider than `maximum`, widest first.
    """

    mean: Width
    maximum: Width
    maximum_at: tuple[float, float]
    widenings: tuple[Widening, ...]


def summarise(series: Sequence[WidthSeries], mm_per_px: ArrayLike = 1.0, scale_error: ArrayLike = 0.0) -> WidthSummary:
    """Return the mean and greatest width of one crack over all its branches, in mm, or in pixels without a scale.

    Args:
        series: The widths along each branch.
        mm_per_px: The scale across the crack: one number, or one for each measuring point (station) of `series`.
        scale_error: The scale's relative standard deviation, likewise one number or one for each station in order.
    """
    if not series:
        raise DataError("A crack with no branch has no width: pass at least one WidthSeries.")
    crack = series[0]
    if len(series) > 1:
        crack = WidthSeries(*map(np.concatenate, zip(*(vars(branch).values() for branch in series), strict=True)))
    branch = np.repeat(np.arange(len(series)), [len(each.flags) for each in series])
    scale = np.full(len(branch), mm_per_px, float)
    rows = _rows(crack, slice(None), scale, scale_error)

    is_own = (crack.flags & BORROWED) == 0
    counted = np.ones(len(branch), bool)
    if len(series) > 1 and is_own.any():
        counted = _counted_branches(crack, branch, is_own)[branch]
    is_filled = counted & (crack.flags & WidthFlag.FILLED > 0)
    filled_share = crack.length_px @ is_filled / max(crack.length_px @ counted, 1e-9)
    if filled_share < 1 - OPEN_SHARE:
        counted = counted & ~is_filled
    weights = np.maximum(crack.length_px, 1e-9) * scale * counted
    weights /= weights.sum()
    common_flags = np.packbits(weights @ np.unpackbits(crack.flags[:, None], axis=1) > 0.5)[0]

    candidates = np.flatnonzero(counted & is_own if (counted & is_own).any() else counted)
    # A running median is flat over several stations. Take the middle one, allowing for rounding by the scale.
    level = candidates[rows[0, candidates] >= rows[0, candidates].max() * (1 - 1e-9)]
    widest = level[len(level) // 2]
    intervals = _with_errors(rows)
    maximum, flags = intervals[:, widest].copy(), crack.flags[widest]
    # The greatest width is at least the highest low end of any station's interval. Rough edges can only add to it.
    maximum[1] = _with_errors(rows[:-1, candidates])[1].max()
    maximum[2] = max(maximum[2], ((crack.width_px + crack.hidden_px) * scale)[counted].max())
    if filled_share >= FILLED_SHARE:
        maximum[2], flags = max(maximum[2], intervals[2, is_filled].max()), flags | WidthFlag.FILLED
    # The stations share their systematic errors, so those do not average out. Only the edges' roughness does.
    return WidthSummary(
        _as_width(_with_errors(rows[:-1] @ weights), common_flags),
        _as_width(maximum, flags),
        tuple(crack.points[widest].tolist()),
        _widenings(crack, branch, scale, crack.width_px[candidates].max()),
    )


def width_at(series: WidthSeries, station: int, mm_per_px: float = 1.0, scale_error: float = 0.0) -> Width:
    """Return the crack's width at one measuring point (station), in mm, or in pixels without a scale.

    `station` is an index, such as `series.nearest(x, y)`. `scale_error` is the scale's relative standard deviation.
    """
    return _as_width(intervals_at(series, station, mm_per_px, scale_error), series.flags[station])


def intervals_at(
    series: WidthSeries, stations: NDArray | int, mm_per_px: ArrayLike = 1.0, scale_error: ArrayLike = 0.0
) -> NDArray:
    """Return three rows for these measuring points (stations): the width, and its 90% interval's low and high ends.

    They are in mm, or in pixels without a scale. `scale_error` is the scale's relative standard deviation.
    """
    return _with_errors(_rows(series, stations, mm_per_px, scale_error))


def _counted_branches(crack: WidthSeries, branch: NDArray, is_own: NDArray) -> NDArray[np.bool_]:
    """Return whether each branch counts towards the crack's width.

    Stubs traced inside a junction or a pop-out do not count, nor do short branches wider than all the long ones.
    """
    own_px = np.bincount(branch, crack.length_px * is_own)
    widest_px = np.maximum.reduceat(crack.width_px * is_own, np.flatnonzero(np.diff(branch, prepend=-1)))
    is_long = own_px >= np.minimum(np.maximum(STAIN_SPAN.least_px, PIT_SPAN.widths * widest_px), own_px.max())
    return (own_px > 0) & (widest_px <= widest_px[is_long].max())


def _widenings(crack: WidthSeries, branch: NDArray, scale: NDArray, opening_px: float) -> tuple[Widening, ...]:
    is_wider = crack.apparent_px > SHOWN_RATIO * opening_px + 1
    if not is_wider.any():
        return ()
    is_wider[1:] &= (branch[1:] == branch[:-1]) | ~is_wider[:-1]
    stretches = sorted(runs(is_wider), key=lambda run: -crack.apparent_px[run].max())
    found: list[Widening] = []
    for run in stretches:
        peak = run.start + int(crack.apparent_px[run].argmax())
        point, width_px = crack.points[peak], crack.apparent_px[peak]
        # Two branches that meet in one pit both see it.
        if len(found) < MOST_WIDENINGS and all(np.hypot(*(point - other.at)) > width_px for other in found):
            length = float(crack.length_px[run] @ scale[run])
            found.append(Widening(tuple(point.tolist()), float(width_px * scale[peak]), length))
    return tuple(found)


def _rows(
    series: WidthSeries, stations: NDArray | slice | int, mm_per_px: ArrayLike, scale_error: ArrayLike
) -> NDArray:
    """Return five rows for these measuring points (stations), each multiplied by `mm_per_px`.

    They are the width, its interval's low and high ends, and its standard deviations due to the scale's error and to
    the roughness of the crack's edges.
    """
    width_px, low_px, high_px = series.width_px[stations], series.low_px[stations], series.high_px[stations]
    rows = np.array([width_px, low_px, high_px, width_px * np.asarray(scale_error), series.roughness_px[stations]])
    return rows * np.asarray(mm_per_px)


def _with_errors(rows: NDArray) -> NDArray:
    """Return rows of (width, low, high), with the interval widened by independent errors.

    The first three of `rows` are the width and its interval's ends. Each further row is a standard deviation.
    """
    width, low, high = rows[:3]
    below, above = np.hypot([width - low, high - width], Z_90 * np.hypot.reduce(rows[3:]))
    return np.array([width, np.maximum(width - below, 0), width + above])


def _as_width(figures: NDArray, flags: int) -> Width:
    width, low, high = figures.tolist()
    return Width(width, low, high, flag_names(flags))
