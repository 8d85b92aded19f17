"""From brightness profiles to widths: the one estimator behind `profile_width` and `measure_along`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntFlag, auto

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crackgauge.errors import DataError
from crackgauge.width import network
from crackgauge.width.blur import smallest_width_px
from crackgauge.width.calibration import SHIPPED, Widths, calibrated
from crackgauge.width.dips import DipSearch, Floats, find_dips

SHORTEST_PROFILE = 7
# A dip is faint below this share of the surface's brightness, or this many times the surface's own unevenness.
FAINT_DEPTH, FAINT_CONTRAST_RATIO = 0.04, 3.5
# Under such blur a crack narrower than twice the blur shows no edges, and its dip sinks into the texture.
HEAVY_BLUR_PX = 1.8


class WidthFlag(IntFlag):
    """Why a width deserves less trust. It is still estimated."""

    TOO_THIN = auto()
    TOO_BLURRED = auto()
    TOO_FAINT = auto()
    AT_BORDER = auto()
    NOT_MEASURABLE = auto()


def flag_names(bits: int) -> tuple[str, ...]:
    """For example ("too_thin", "at_border")."""
    return tuple(str(flag.name).lower() for flag in WidthFlag(int(bits)))


@dataclass(frozen=True)
class ProfileWidth:
    """A width, its 90% interval, and the names of its `WidthFlag`s."""

    width_px: float
    low_px: float
    high_px: float
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Readings:
    """What each profile shows by itself. Every array has one row a profile."""

    code: Floats
    shared: Floats
    gap_px: Floats
    depth: Floats
    texture: Floats  # the standard deviation of the surface beside the dip; like depth, a share of its brightness

    @property
    def faint(self) -> NDArray[np.bool_]:
        return (self.depth < FAINT_DEPTH) | (self.depth < FAINT_CONTRAST_RATIO * self.texture)

    @classmethod
    def joined(cls, parts: Sequence["Readings"], order: NDArray) -> "Readings":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts])[order] for field in fields(cls)))


def read_profiles(profiles: Floats, search: DipSearch, rough_width_px: NDArray | None = None) -> Readings:
    dips = find_dips(profiles, search, rough_width_px)
    features = network.edge_features(profiles, dips)
    code, shared = network.encode(network.shipped_weights(), features)
    texture = network.unevenness(features) * np.maximum(dips.depth, network.FAINTEST_DEPTH)
    return Readings(code, shared, dips.gap_px, dips.depth, texture)


def network_widths(readings: Readings, context: Floats, pooled: NDArray) -> Widths:
    """What the simulation alone says. `context` is, for each reading, a mean of `pooled` readings' `shared`."""
    outputs = network.decode(network.shipped_weights(), readings.code, context, pooled.astype(np.float32))
    gap_px = readings.gap_px[:, None]
    low_px, width_px, high_px = np.sort(gap_px * np.exp(network.log_stretch(outputs[:, :3], readings.gap_px))).T
    return Widths(width_px, low_px, high_px, np.exp(outputs[:, 3]), readings.gap_px, readings.depth)


def range_flags(width_px: NDArray, blur_px: NDArray, faint: NDArray) -> NDArray[np.uint8]:
    too_thin = width_px < smallest_width_px(blur_px)
    too_blurred = (blur_px > HEAVY_BLUR_PX) & (width_px < 2 * blur_px)
    flags = too_thin * WidthFlag.TOO_THIN | too_blurred * WidthFlag.TOO_BLURRED | faint * WidthFlag.TOO_FAINT
    return flags.astype(np.uint8)


def profile_width(grey_values: ArrayLike) -> ProfileWidth:
    """The width of the one crack near the middle of a profile of grey values on 0..255, one pixel apart."""
    profile = _checked(grey_values)
    readings = read_profiles(profile[None], DipSearch.anywhere(len(profile)))
    widths = network_widths(readings, readings.shared, np.ones(1))
    width_px, low_px, high_px, blur_px = calibrated(widths, SHIPPED)
    flags = range_flags(width_px, blur_px, readings.faint | widths.may_be_stain)
    return ProfileWidth(float(width_px[0]), float(low_px[0]), float(high_px[0]), flag_names(flags[0]))


def _checked(grey_values: ArrayLike) -> Floats:
    try:
        profile = np.asarray(grey_values, np.float32)
    except (TypeError, ValueError) as error:
        raise DataError(f"A profile is a row of numbers, but {error}.") from error
    if profile.ndim != 1:
        raise DataError(f"A profile is one row of grey values, not an array of shape {profile.shape}.")
    if len(profile) < SHORTEST_PROFILE:
        raise DataError(
            f"A profile of {len(profile)} values is too short: give at least {SHORTEST_PROFILE}, "
            "and best about 15 on each side of the crack."
        )
    if not np.isfinite(profile).all():
        raise DataError("The profile holds NaN or infinity: cut it to the part that lies in the photo.")
    if np.median(profile) < 0:
        raise DataError("The profile is mostly negative: give grey values on 0..255, not normalised ones.")
    return profile.clip(min=0)
