"""Colours cracks by width. The width ranges (bands) are fixed, so a colour means the same in every photo and output."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from crackgauge.results import CrackResult

WIDTH_COLOURS = ("#2f80ff", "#00d5ef", "#4ade50", "#ffe81a", "#ff9400", "#f5222d", "#e41fe0")
BAND_EDGES = {"mm": (0.1, 0.2, 0.3, 0.5, 1, 3), "px": (1, 2, 4, 8, 16, 32)}  # between one colour and the next
UNSCALED_COLOUR = "#ffffff"  # a crack that its photo's scale does not reach
LINE_COLOURS = (*WIDTH_COLOURS, UNSCALED_COLOUR)
LINE_WEIGHTS = (1.0, 1.1, 1.2, 1.4, 1.6, 1.9, 2.2, 1.0)  # so that wider also reads as wider without colour vision


def width_band(widths: ArrayLike, unit: str) -> np.ndarray:
    """Return the index into `LINE_COLOURS` of each width's colour. NaN stands for a width that has no scale."""
    values = np.asarray(widths, float)
    return np.where(np.isnan(values), len(WIDTH_COLOURS), np.digitize(values, BAND_EDGES[unit]))


def as_rgb(colour: str) -> tuple[int, ...]:
    """Convert a colour such as "#2f80ff" to red, green and blue."""
    return tuple(bytes.fromhex(colour[1:]))


def banded_stations(cracks: Sequence[CrackResult], unit: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the measuring points (stations) of all the cracks, each one's colour index, and the branches' bounds.

    Branch i has the points from `bounds[i]` up to `bounds[i + 1]`.
    """
    branches = [branch for crack in cracks for branch in crack.along]
    points = np.column_stack([np.concatenate([getattr(branch, axis) for branch in branches]) for axis in "xy"])
    known = [branch.width_mm if unit == "mm" else branch.width_px for branch in branches]
    widths = [
        np.full(len(branch.x), np.nan) if each is None else each for branch, each in zip(branches, known, strict=True)
    ]
    return points, width_band(np.concatenate(widths), unit), np.cumsum([0, *map(len, widths)])


def lines_by_band(cracks: Sequence[CrackResult], unit: str) -> dict[int, list[np.ndarray]]:
    """Return the centrelines cut into stretches of one width colour each, by colour index and thinnest first.

    Neighbouring stretches share a point.
    """
    if not cracks:
        return {}
    points, bands, branch_starts = banded_stations(cracks, unit)
    starts_branch = np.zeros(len(points) + 1, bool)
    starts_branch[branch_starts] = True
    cuts = np.flatnonzero(starts_branch | np.r_[True, bands[1:] != bands[:-1], True])
    ends = cuts[1:] + ~starts_branch[cuts[1:]]
    lines: dict[int, list[np.ndarray]] = {band: [] for band in np.unique(bands).tolist()}
    for start, end, band in zip(cuts[:-1].tolist(), ends.tolist(), bands[cuts[:-1]].tolist(), strict=True):
        lines[band].append(points[start:end])
    return lines
