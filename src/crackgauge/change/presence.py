"""Whether the other photo holds a crack that only one visit reports. The model misses pieces, so the pixels decide."""

from enum import IntEnum

import numpy as np

from crackgauge.change.stations import NO_TWIN, Stations, mean_along, median_along
from crackgauge.change.strips import ACROSS, HALF, Bands, Strips
from crackgauge.width.stations import MAD_TO_DEVIATION

POOLED_STATIONS, TRACE_STATIONS, SURFACE_STATIONS = 7, 21, 21
PLACES = np.array([-70, -58, -46, -34, 34, 46, 58, 70])[:, None]  # beside the line, where the texture alone is read
CLEAR_DEVIATIONS, CLEAR_DEPTH = 3.5, 0.07  # a dip that is lost in the other photo must have been this plain
MISSING_SHARE = 0.3  # of its depth is left in the other photo, at most
TRACE_DEVIATIONS, TRACE_DEPTH = 2.0, 0.06  # a far finer crack than the reported one is still a crack
SURFACE_STEPS = 28
SAME_SURFACE_CORRELATION, BLANK_CONTRAST = 0.25, 0.012


class Presence(IntEnum):
    IN_BOTH = 0
    IN_ONE = 1  # in the photo that reports it, and surely not in the other
    TOO_FINE = 2
    SURFACE_DIFFERS = 3
    OUT_OF_VIEW = 4


def presence(stations: Stations, strips: Strips) -> np.ndarray:
    line, each = stations.line, np.arange(len(stations.line))
    own, other = stations.visit, 1 - stations.visit
    width = stations.widths_px[each, own] / stations.step_px
    bands = Bands(strips.tone)

    def depths(middle: np.ndarray, width: np.ndarray) -> np.ndarray:
        """How much darker a band is than the surface beside it. A shadow's edge is darker than one side only."""
        core, sides = np.maximum(0.3 * width, 1), bands.beside(middle, width / 2 + 1 + 1.5 * strips.blur, 4)
        rises = (sides - bands.mean(middle - core, middle + core)) / sides.mean(axis=0)
        rises = np.moveaxis(mean_along(np.moveaxis(rises, -1, 0), line, 3), 0, -1)
        return 0.6 * rises.min(axis=0) + 0.4 * rises.mean(axis=0)

    def deviation(beside: np.ndarray) -> np.ndarray:
        """Of a running median, from the same figure at places where no crack is."""
        pooled = np.abs(mean_along(beside.T, line, POOLED_STATIONS))
        return MAD_TO_DEVIATION * mean_along(np.median(pooled, axis=1), line, TRACE_STATIONS)

    on_line, beside = depths(np.zeros(1), width), depths(PLACES, np.minimum(width, 8))
    reported, remaining = (median_along(on_line[visit, each], line, POOLED_STATIONS) for visit in (own, other))
    is_clear = reported > np.maximum(CLEAR_DEVIATIONS * deviation(beside[1] - beside[0]), CLEAR_DEPTH)
    is_alike = (remaining > MISSING_SHARE * reported) & (reported > CLEAR_DEPTH / 2)
    is_alike &= is_clear | (remaining > 2 * MISSING_SHARE * reported)

    hairline = np.ones(len(line))
    trace = median_along(depths(np.zeros(1), hairline)[other, each], line, TRACE_STATIONS)
    texture = deviation(depths(PLACES, hairline)[other, :, each].T)
    has_trace = trace > np.maximum(TRACE_DEVIATIONS * texture, TRACE_DEPTH)
    return np.select(
        [(stations.twin != NO_TWIN) | is_alike | has_trace, ~_is_same_surface(strips, line, width), is_clear],
        [Presence.IN_BOTH, Presence.SURFACE_DIFFERS, Presence.IN_ONE],
        Presence.TOO_FINE,
    )


def _is_same_surface(strips: Strips, line: np.ndarray, width: np.ndarray) -> np.ndarray:
    """False where something stands before the wall in one photo, or where it was coated: its texture is another."""
    near = slice(HALF - 2 * SURFACE_STEPS - 4, HALF + 2 * SURFACE_STEPS + 5)
    sums = np.cumsum(np.log(strips.tone), axis=-1)

    def smoothed(reach: int) -> np.ndarray:
        return (np.roll(sums, -reach, -1) - np.roll(sums, reach + 1, -1))[..., near] / (2 * reach + 1)

    is_same, is_blank = np.zeros(len(line), bool), np.ones(len(line), bool)
    for fine, coarse in ((1, 4), (3, 9)):
        from_crack = np.abs(ACROSS[near]) - (width / 2 + 2 * strips.blur + coarse)[:, None]
        is_beside = (from_crack > 0) & (from_crack < SURFACE_STEPS)
        first, second = (smoothed(fine) - smoothed(coarse)) * is_beside
        products = np.column_stack(
            [(a * b).sum(axis=1) for a, b in ((first, first), (second, second), (first, second))]
        )
        correlation = products[:, 2] / np.sqrt(products[:, 0] * products[:, 1] + 1e-12)
        is_same |= mean_along(correlation, line, SURFACE_STATIONS) > SAME_SURFACE_CORRELATION
        strength = np.sqrt(products[:, :2].max(axis=1) / is_beside.sum(axis=1).clip(1))
        is_blank &= median_along(strength, line, SURFACE_STATIONS) < BLANK_CONTRAST
    return is_same | is_blank
