"""Measure traced cracks, and cut off false tails, where a mask follows grains and pits past a crack's blunt tip."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crackgauge.geometry.outlines import trimmed
from crackgauge.geometry.tracing import Branch, TracedCrack
from crackgauge.photos.quality import PhotoQuality
from crackgauge.width.estimator import WidthFlag
from crackgauge.width.series import BORDER_CLEARANCE_PX, WidthSeries, measure_lines, to_border_px

# A tail is cut only if it passes all three tests, since a real crack that fades out passes the first two.
TAIL_SHARE = 0.35  # the tail's darkness (depth) is below this share of the crack's median depth,
TAIL_TEXTURES = 6  # and below this many times the surface's unevenness,
STEP_RATIO, STEP_STATIONS = 4, 5  # and the next few measuring points are this many times as deep as the tail
TEXTURE_STATIONS = 20

Measured = tuple[TracedCrack, list[WidthSeries]]


def measure_cracks(
    image: NDArray[np.uint8], cracks: Sequence[TracedCrack], quality: PhotoQuality | None = None
) -> list[Measured]:
    """Measure traced cracks, and cut off any ends where the mask goes on but the photo shows no crack.

    Args:
        image: An 8-bit RGB or grey photo.
        cracks: The cracks that were traced in its mask.
        quality: The photo's `assess_quality`, if it is at hand.

    Returns:
        Each crack with the widths along each of its branches, longest crack first.
    """
    known: dict[Branch, WidthSeries] = {}

    def measure(some: Sequence[TracedCrack]) -> None:
        """Measure the branches that are new, so that cutting one tail off a large network costs little."""
        new = [branch for crack in some for branch in crack.branches if branch not in known]
        known.update(zip(new, measure_lines(image, new, quality), strict=True))

    def without_tails(crack: TracedCrack) -> TracedCrack:
        tails_px = [
            (_tail_px(image, known[branch], 1), _tail_px(image, known[branch], -1)) for branch in crack.branches
        ]
        return trimmed(crack, tails_px) if any(map(any, tails_px)) else crack

    measure(cracks)
    measure(cracks := sorted(map(without_tails, cracks), key=lambda crack: -crack.length_px))
    return [(crack, [known[branch] for branch in crack.branches]) for crack in cracks]


def _tail_px(image: NDArray[np.uint8], series: WidthSeries, direction: int) -> float:
    """Return how many pixels to cut from one end of a centreline, where the mask runs on past the real crack.

    `direction` is 1 for the line's start and -1 for its end. The result is at most a third of the line.
    """
    depth, texture = series.depth[::direction], series.texture[::direction]
    if depth[0] > depth.max() / 2:  # a quick test that settles most ends
        return 0
    meets_branch = series.flags[::direction][0] & WidthFlag.NOT_MEASURABLE
    if meets_branch or to_border_px(image, series.points[::direction][0]) < BORDER_CLEARANCE_PX:
        return 0
    level = min(TAIL_SHARE * np.median(depth), TAIL_TEXTURES * np.median(texture[:TEXTURE_STATIONS]))
    # Cap each point's vote, so that a dark pit in the tail outweighs at most one point that shows no crack.
    shortfall = np.maximum(level - depth, -level)[: len(depth) // 3]
    count = int(np.append(0, shortfall.cumsum()).argmax())
    if count and np.median(depth[count : count + STEP_STATIONS]) > STEP_RATIO * depth[:count].mean():
        return float(series.length_px[::direction][:count].sum())
    return 0
