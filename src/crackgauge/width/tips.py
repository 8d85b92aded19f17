"""Measure traced cracks, and cut off the tails where a mask has run on past a blunt tip, along grains and pits."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from crackgauge.geometry.outlines import trimmed
from crackgauge.geometry.tracing import TracedCrack
from crackgauge.photos.quality import PhotoQuality
from crackgauge.width.estimator import WidthFlag
from crackgauge.width.series import BORDER_CLEARANCE_PX, WidthSeries, measure_lines, to_border_px

# A tail is cut only if it passes all three tests, since a real crack that fades out passes the first two.
TAIL_SHARE = 0.35  # it is shallower than this share of the crack's usual depth,
TAIL_TEXTURES = 6  # and than this many times the surface's unevenness,
STEP_RATIO, STEP_STATIONS = 4, 5  # and the crack is at once this many times as deep
TEXTURE_STATIONS = 20

Measured = tuple[TracedCrack, list[WidthSeries]]


def measure_cracks(
    image: NDArray[np.uint8], cracks: Sequence[TracedCrack], quality: PhotoQuality | None = None
) -> list[Measured]:
    """Measure traced cracks, and cut off any tails that the photo does not show.

    Args:
        image: An 8-bit RGB or grey photo.
        cracks: The cracks that were traced in its mask.
        quality: The photo's `assess_quality`, if it is at hand.

    Returns:
        Each crack with the widths along each of its branches, longest crack first.
    """
    whole, cut = [], []
    for crack, widths in _with_widths(image, cracks, quality):
        tails_px = [(_tail_px(image, series, 1), _tail_px(image, series, -1)) for series in widths]
        if any(map(any, tails_px)):
            cut.append(trimmed(crack, tails_px))
        else:
            whole.append((crack, widths))
    return sorted(whole + _with_widths(image, cut, quality), key=lambda measured: -measured[0].length_px)


def _with_widths(
    image: NDArray[np.uint8], cracks: Sequence[TracedCrack], quality: PhotoQuality | None
) -> list[Measured]:
    series = iter(measure_lines(image, [branch for crack in cracks for branch in crack.branches], quality))
    return [(crack, list(islice(series, len(crack.branches)))) for crack in cracks]


def _tail_px(image: NDArray[np.uint8], series: WidthSeries, direction: int) -> float:
    """Return the length of the false tail at the line's start (1) or end (-1), up to a third of the line."""
    depth, texture = series.depth[::direction], series.texture[::direction]
    if depth[0] > depth.max() / 2:  # a quick test that settles most ends
        return 0
    meets_branch = series.flags[::direction][0] & WidthFlag.NOT_MEASURABLE
    if meets_branch or to_border_px(image, series.points[::direction][0]) < BORDER_CLEARANCE_PX:
        return 0
    level = min(TAIL_SHARE * np.median(depth), TAIL_TEXTURES * np.median(texture[:TEXTURE_STATIONS]))
    # A pit in the tail counts against it no more than one blank station counts for it.
    shortfall = np.maximum(level - depth, -level)[: len(depth) // 3]
    count = int(np.append(0, shortfall.cumsum()).argmax())
    if count and np.median(depth[count : count + STEP_STATIONS]) > STEP_RATIO * depth[:count].mean():
        return float(series.length_px[::direction][:count].sum())
    return 0
