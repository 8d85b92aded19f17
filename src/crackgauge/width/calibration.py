"""What real cracks add to the simulation: a few constants for dips whose edges cannot be told from their blur.

One such dip may be a thin black crack or a wider dusty one, and the simulation holds both. Real hairlines turn out
to be near its black end. `benchmarks/width_profiles.py` chooses the constants and cross-validates that choice.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crackgauge.width.network import FAINTEST_DEPTH

# The constants hold for the kinds of dip that the real profiles have, and fade out between each pair of values.
HAIRLINE_PX, HAIRLINE_DEPTH_PER_PX = (2.4, 3.9), (0.22, 0.15)
BLACK_DEPTH, BLACK_WIDTH_PX, BLACK_BLUR_PX = (0.9, 0.8), (8, 14), (1.0, 1.3)
# A band this pale, yet wide enough to show its own darkness, may be the damp stain along a far thinner crack.
STAIN_DEPTH, STAIN_WIDTH_PX = 0.25, 2


@dataclass(frozen=True)
class Calibration:
    """A hairline's width is a sum over the network's low end and the dip's missing light, plus an offset."""

    low_end: float
    missing_light: float
    offset_px: float
    shortfall: float  # its interval starts this share below it


SHIPPED = Calibration(low_end=0.78, missing_light=0.28, offset_px=0.1, shortfall=0.06)


@dataclass(frozen=True)
class Widths:
    """The network's median and 90% interval for some dips, their blur, and their gap and depth as seen."""

    width_px: NDArray
    low_px: NDArray
    high_px: NDArray
    blur_px: NDArray
    gap_px: NDArray
    depth: NDArray

    @property
    def may_be_stain(self) -> NDArray[np.bool_]:
        return (self.depth < STAIN_DEPTH) & (self.width_px > STAIN_WIDTH_PX) & (self.width_px > 0.5 * self.gap_px)


def calibrated(widths: Widths, calibration: Calibration, depth_per_px: NDArray | None = None) -> NDArray:
    """Rows of width, low end, high end and blur, in pixels.

    `depth_per_px` is the mean of depth over width along the crack. Where it is low the crack is paler or more blurred
    than the real hairlines, and the network's width stands. One profile shows it too unsteadily to be told so.
    """
    black = _fade(widths.depth, *BLACK_DEPTH) * _fade(widths.width_px, *BLACK_WIDTH_PX)
    black *= _fade(widths.blur_px, *BLACK_BLUR_PX)
    thin = _fade(widths.width_px, *HAIRLINE_PX)
    if depth_per_px is not None:
        thin *= _fade(depth_per_px, *HAIRLINE_DEPTH_PER_PX)
    share = np.maximum(thin, black)
    hairline_px = calibration.low_end * widths.low_px + calibration.missing_light * widths.gap_px * widths.depth
    width_px = widths.width_px + share * (hairline_px + calibration.offset_px - widths.width_px)
    # The low end closes in on the width where real cracks vouch for it. The high end stays: they show one
    # kind of camera and no dusty cracks, and too narrow a reading is the unsafe error.
    nearest_low_px = width_px - calibration.shortfall * width_px
    low_px = np.minimum(widths.low_px + share * (nearest_low_px - widths.low_px), width_px)
    high_px = np.maximum(widths.high_px, width_px)
    low_px = np.where(widths.may_be_stain, 0, low_px)
    # The network saw no shallower dip; the missing light, and so the width, falls to zero with the depth.
    present = np.minimum(widths.depth / FAINTEST_DEPTH, 1)
    return np.stack([width_px * present, low_px * present, high_px, widths.blur_px])


def _fade(values: NDArray, whole: float, gone: float) -> NDArray:
    return np.clip((values - gone) / (whole - gone), 0, 1)
