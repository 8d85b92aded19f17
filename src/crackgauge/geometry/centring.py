"""Moves routes from the pixel grid to the middle of the crack, and frees them of the staircase and of chips."""

from dataclasses import dataclass

import numpy as np

from crackgauge.geometry.regions import Regions
from crackgauge.geometry.strands import Strands


@dataclass(frozen=True)
class Sections:
    """The mask's cross-section at each point."""

    middle: np.ndarray
    width_px: np.ndarray
    cut_by_border: np.ndarray


@dataclass(frozen=True)
class Centrelines:
    strands: Strands
    points: np.ndarray
    width_px: np.ndarray
    measurable: np.ndarray

    def respaced(self) -> "Centrelines":
        even, where = self.strands.respace(self.points)
        points, width_px, measurable = (
            np.interp(where, self.strands.index, values) for values in (self.points, self.width_px, self.measurable)
        )
        return Centrelines(even, points, width_px, measurable > 0.99)


def cross_sections(regions: Regions, points: np.ndarray, tangents: np.ndarray) -> Sections:
    normals = 1j * tangents
    right, left = regions.reach(points, normals), regions.reach(points, -normals)
    cut = regions.at_border(points + right * normals) | regions.at_border(points - left * normals)
    return Sections(points + normals * (right - left) / 2, right + left, cut)


def steps(distance_px: np.ndarray) -> np.ndarray:
    return np.rint(distance_px).astype(int)


def bulges(strands: Strands, width_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a chip widens the crack, and the width that the crack has around it."""
    reach = steps(2 * strands.running_mean(width_px, steps(2 * width_px) + 4)) + 4
    usual = strands.running_mean(np.minimum(width_px, strands.running_mean(width_px, reach)), reach)
    return width_px > BULGE * usual + 1.5, usual


BULGE = 1.25
SM = 0.1
PASSES = 2


def centre(regions: Regions, lines: Centrelines) -> Centrelines:
    """Takes evenly spaced lines that are roughly right, and leaves their ends where they are."""
    strands = lines.strands
    reach = np.maximum(steps(SM * lines.width_px), 1)
    guide = strands.smooth(lines.points, reach, passes=2)
    sections = cross_sections(regions, guide, strands.tangents(guide, 2 * reach))
    on_crack = sections.width_px > 0
    measurable = lines.measurable & ~sections.cut_by_border
    width_px = np.where(measurable & on_crack, sections.width_px, lines.width_px)
    sound = (
        measurable & on_crack & (width_px < BULGE * lines.width_px + 1.5) & (width_px > lines.width_px / BULGE - 1.5)
    )
    sound[strands.ends] = False
    points = guide + strands.interpolate(np.where(sound, sections.middle - guide, 0), sound)
    # Adding back the smoothed remainder restores the bends that plain smoothing flattens.
    smoothed = strands.smooth(points, reach, PASSES)
    points = smoothed + strands.smooth(points - smoothed, reach, PASSES)
    return Centrelines(strands, regions.clip(points), width_px, measurable)
