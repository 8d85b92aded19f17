"""Tell a crack's opening from the pits, pop-outs and stains that make it look wider in places.

An opening changes slowly along a crack. So a width counts only if the crack sustains most of it over a length that
grows with the width. The lengths are capped by the line's own, which lets a short or tapered crack keep its width.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crackgauge.width.stations import running_mean, running_median, station_windows

LEVEL_RATIO = 1.07  # widths are compared in steps of this ratio
NOISE_PX = 0.5  # a smaller excess over the sustained width is never a widening


@dataclass(frozen=True)
class Span:
    """A length of crack: `widths` times its width and at least `least_px`, but at most `line_share` of the line."""

    widths: float
    least_px: float
    line_share: float


# A pit or a pop-out is about as long as it is wide. A stain or a spalled edge is longer, but far wider than the crack.
PIT_SPAN, PIT_RATIO = Span(3, 40, 0.3), 1.35
STAIN_SPAN, STAIN_RATIO = Span(10, 100, 0.4), 1.9
# A pale or soft dip, whose interval reaches far down, may stand out only this much.
UNSURE_LOW_SHARE, UNSURE_RATIO = 0.65, 1.15
FLANK_RATIO = 1.08  # a widening includes its flanks, down to this ratio to the width that is sustained there
FLANK_STATIONS = 17
ROUGH_SHARE = 0.1
STEADY_STATIONS = 21  # dust that bridges fewer than half as many stations does not end a wide stretch


def find_widenings(
    width_px: NDArray, low_px: NDArray, roughness_px: NDArray, length_px: NDArray, line: NDArray, near_border: NDArray
) -> NDArray[np.bool_]:
    """Return which stations lie in a local widening.

    Args:
        width_px: The running median of the width at each station.
        low_px: The low end of its interval.
        roughness_px: The scatter of single profiles' widths around it.
        length_px: The length of line that each station stands for.
        line: The number of each station's line, in rising order.
        near_border: Whether a station is near the photo's border. A wide stretch that runs out of the photo may be of
            any length, so it is never a widening.
    """
    steady_px = running_median(width_px[None], *station_windows(line, STEADY_STATIONS))[0]
    past_pits_px = _sustained_px(np.maximum(width_px, steady_px), length_px, line, near_border, PIT_SPAN) + NOISE_PX
    past_stains_px = _sustained_px(steady_px, length_px, line, near_border, STAIN_SPAN) + NOISE_PX
    pit_ratio = np.where(roughness_px > ROUGH_SHARE * width_px, UNSURE_RATIO, PIT_RATIO)
    stain_ratio = np.where(low_px < UNSURE_LOW_SHARE * width_px, UNSURE_RATIO, STAIN_RATIO)
    stands_out = (width_px > pit_ratio * past_pits_px) | (width_px > stain_ratio * past_stains_px)
    is_beside = running_mean(stands_out, *station_windows(line, FLANK_STATIONS)) > 0
    return stands_out | (is_beside & (width_px > FLANK_RATIO * past_pits_px))


def run_totals(chosen: NDArray, line: NDArray, values: NDArray) -> NDArray:
    """Sum `values` over the run of consecutive chosen stations that each station is in, or give 0 if it is in none.

    `chosen` may have several rows, each with one column for each station. No run passes from one line to the next.
    """
    run = np.cumsum(~chosen | (np.diff(line, prepend=-1) != 0))
    return np.bincount(run, (chosen * values).ravel())[run].reshape(chosen.shape) * chosen


def _sustained_px(width_px: NDArray, length_px: NDArray, line: NDArray, near_border: NDArray, span: Span) -> NDArray:
    """Return, at each station, the greatest width that the crack keeps over a whole span that includes the station."""
    steps = np.log(width_px.clip(NOISE_PX)) / np.log(LEVEL_RATIO)
    ladder = np.arange(np.floor(steps.min()), steps.max() + 1e-6)[:, None]
    levels_px, line_px = LEVEL_RATIO**ladder, np.bincount(line, length_px)[line]
    needed_px = np.minimum(np.maximum(span.widths * levels_px, span.least_px), span.line_share * line_px)
    is_end = (np.diff(line, prepend=-1) != 0) | (np.diff(line, append=-1) != 0)
    kept_px = run_totals(steps >= ladder, line, length_px + is_end * near_border * line_px)
    kept_px *= 1 + run_totals(steps >= ladder, line, is_end)  # a line that ends at its widest shows half of the stretch
    return np.where(kept_px >= needed_px, levels_px, 0).max(axis=0) * LEVEL_RATIO**0.5
