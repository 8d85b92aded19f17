"""Estimate a crack's width from the dark trough (dip) that it makes in a brightness profile across it.

A small network gives the estimate, and a calibration on real hairline cracks corrects it. `profile_width` does both
for a single profile.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntFlag, auto

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crackgauge.errors import DataError
from crackgauge.photos.quality import smallest_width_px
from crackgauge.width import network
from crackgauge.width.dips import Dips, DipSearch, Floats, find_dips

SHORTEST_PROFILE = 7
# A dip is faint if its depth is below this share of the surface's brightness, or this many times its unevenness.
FAINT_DEPTH, FAINT_CONTRAST_RATIO = 0.04, 3.5
# Under such blur, a crack narrower than twice the blur shows no edges, and its dip sinks into the texture.
HEAVY_BLUR_PX = 1.8
# A dip this pale, yet wide enough to show its own floor, may be a stain along a far thinner crack.
STAIN_DEPTH, STAIN_WIDTH_PX = 0.25, 2
BAND_PX = 8  # a pale dip whose interval reaches this far may be a band of stain or sealant over the crack
# Bounds on the network's width, for shapes unlike any that it learnt. No stain is as dark as OPEN_DEPTH[0], so such a
# dip is at least about this share of its gap (its width at half depth). No width exceeds the gap by more than this.
OPEN_DEPTH, OPEN_SHARE_OF_GAP, GREATEST_EXCESS_PX = (0.65, 0.5), 0.75, 25
CLIPPED_GREY = 250
# A surface that is clipped to white was brighter than it shows, so the crack may be up to this much wider.
CLIPPED_PX = 4
# The calibration holds for the kinds of dip that the real profiles have: thin ones and nearly black ones. It applies
# in full at the first value of each pair, and not at all at the second.
HAIRLINE_PX, HAIRLINE_DEPTH_PER_PX = (2.4, 3.9), (0.32, 0.2)
BLACK_DEPTH, BLACK_WIDTH_PX, BLACK_BLUR_PX = (0.9, 0.75), (5, 8), (1.0, 1.3)
# A hairline is seldom more than this much wider than its estimate. Half this margin covers the real profiles, but they
# show one camera and no dusty cracks, so rendered photos set the bound.
HAIRLINE_EXCESS_PX, HAIRLINE_GAP_PX = 1.0, (4, 6)


class WidthFlag(IntFlag):
    """Reasons to trust a width less. A flagged width is still estimated, and its 90% interval allows for the doubt."""

    TOO_THIN = auto()  # below the smallest visible width
    TOO_BLURRED = auto()  # the blur hides the crack's edges
    TOO_FAINT = auto()  # hardly darker than the surface's texture
    AT_BORDER = auto()  # the photo ends beside the crack
    NOT_MEASURABLE = auto()  # at a junction or a bridged gap, so the width is taken from neighbouring points
    FILLED = auto()  # lime, sealant or a stain hides the opening, so the width is that of the covering
    LOCAL_WIDENING = auto()  # at a pit, pop-out or stain, so the width is taken from neighbouring points
    OVEREXPOSED = auto()  # the surface beside the crack is clipped to white


def flag_names(bits: int) -> tuple[str, ...]:
    """Return the names of the `WidthFlag`s in `bits`, such as ("too_thin", "at_border")."""
    return tuple(str(flag.name).lower() for flag in WidthFlag(int(bits)))


@dataclass(frozen=True)
class ProfileWidth:
    """A width in pixels, its 90% interval, and the names of its `WidthFlag`s."""

    width_px: float
    low_px: float
    high_px: float
    flags: tuple[str, ...]


@dataclass(frozen=True)
class EncodedDips:
    """The width network's encoding of each brightness profile across a crack, with measurements of the profile's dip.

    The dip is the crack's dark trough in the profile. Every array has one row for each profile, computed from that
    profile alone. `decode` then combines neighbouring profiles and gives the widths.
    """

    code: Floats  # the network's description of the dip's two edges
    shared: Floats  # features to average with its neighbours, which have the same camera and crack floor
    gap_px: Floats  # the dip's full width at half depth
    depth: Floats  # how much darker the dip's bottom is than the surface, from 0 to 1
    texture: Floats  # the standard deviation of the surface beside the dip, as a share of its brightness
    is_clipped: NDArray[np.bool_]  # whether the surface beside the dip is overexposed to white

    @classmethod
    def of(cls, profiles: Floats, dips: Dips) -> "EncodedDips":
        """Run the width network's encoder on the crack's dark trough (dip) in each brightness profile."""
        features = network.edge_features(profiles, dips)
        texture = network.unevenness(features) * np.maximum(dips.depth, network.FAINTEST_DEPTH)
        code, shared = network.encode(network.shipped_weights(), features)
        return cls(code, shared, dips.gap_px, dips.depth, texture, dips.surface.max(axis=0) >= CLIPPED_GREY)

    @classmethod
    def joined(cls, parts: Sequence["EncodedDips"], order: NDArray) -> "EncodedDips":
        """Concatenate several batches of encoded profiles into one, with its rows rearranged by the indices `order`."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts])[order] for field in fields(cls)))

    def decode(self, context: Floats, pooled: NDArray) -> "NetworkWidths":
        """Run the width network's decoder, and return each profile's uncalibrated width, 90% interval and blur.

        Args:
            context: For each profile, the mean of `shared` over its neighbours along the crack, itself included.
            pooled: For each profile, how many profiles that mean covers.
        """
        outputs = network.decode(network.shipped_weights(), self.code, context, pooled.astype(np.float32))
        stretch = np.exp(network.log_stretch(outputs[:, :3], self.gap_px))
        least_px = _fade(self.depth, *OPEN_DEPTH) * OPEN_SHARE_OF_GAP * (self.gap_px - 2)
        ranked_px = np.sort(self.gap_px[:, None] * stretch).T
        low_px, width_px, high_px = ranked_px.clip(least_px, self.gap_px + GREATEST_EXCESS_PX)
        return NetworkWidths(width_px, low_px, high_px, np.exp(outputs[:, 3]), self.gap_px, self.depth)

    @property
    def is_faint(self) -> NDArray[np.bool_]:
        """Whether the crack is so faint in each profile that it could be part of the surface's texture."""
        return self.depth < np.maximum(FAINT_DEPTH, FAINT_CONTRAST_RATIO * self.texture)


@dataclass(frozen=True)
class HairlineCalibration:
    """Constants that correct the network's width for cracks so thin that blur hides their edges.

    The dark trough (dip) that such a crack makes in a brightness profile may come from a thin black crack or a wider
    dusty one. The network is trained on simulations of both, but real hairlines are nearly black.
    `benchmarks/width_profiles.py` chooses the constants on real profiles, and cross-validates them.

    Attributes:
        network: The weight of the network's width in the corrected width.
        missing_light: The weight of the dip's width at half depth times its depth.
        offset_px: The constant that is added to the two weighted terms.
        shortfall: The 90% interval starts this share below the corrected width.
    """

    network: float
    missing_light: float
    offset_px: float
    shortfall: float


SHIPPED_CALIBRATION = HairlineCalibration(network=0.3, missing_light=0.77, offset_px=-0.09, shortfall=0.19)


@dataclass(frozen=True)
class NetworkWidths:
    """The width network's estimates for some brightness profiles: median width, 90% interval and blur.

    `gap_px` and `depth` are measured directly. They are the width at half depth, and the relative darkness, of the
    crack's dark trough (dip) in each profile.
    """

    width_px: NDArray
    low_px: NDArray
    high_px: NDArray
    blur_px: NDArray
    gap_px: NDArray
    depth: NDArray

    @property
    def may_be_stain(self) -> NDArray[np.bool_]:
        """Whether the dark line in each profile is too pale for an open crack of its width, and so may be a stain."""
        return (self.depth < STAIN_DEPTH) & (self.width_px > STAIN_WIDTH_PX) & (self.width_px > 0.5 * self.gap_px)

    def calibrated(
        self, constants: HairlineCalibration = SHIPPED_CALIBRATION, depth_per_px: NDArray | None = None
    ) -> NDArray:
        """Correct the widths of hairlines. Return three rows in pixels: width, and its 90% interval's low and high end.

        Args:
            constants: The calibration to apply.
            depth_per_px: The mean, along the crack, of `depth` divided by width. Where it is low, the crack is paler or
                more blurred than the real hairlines that set the calibration, and the network's width is kept. A single
                profile is too noisy to give this mean.
        """
        black = _fade(self.depth, *BLACK_DEPTH) * _fade(self.width_px, *BLACK_WIDTH_PX)
        black *= _fade(self.blur_px, *BLACK_BLUR_PX)
        thin = _fade(self.width_px, *HAIRLINE_PX)
        if depth_per_px is not None:
            thin *= _fade(depth_per_px, *HAIRLINE_DEPTH_PER_PX)
        share = np.maximum(thin, black)
        hairline_px = constants.network * self.width_px + constants.missing_light * self.gap_px * self.depth
        # With many profiles along a line the network is surer, so the calibration never goes below its interval.
        hairline_px = np.maximum(hairline_px + constants.offset_px, self.low_px)
        width_px = self.width_px + share * (hairline_px - self.width_px)
        is_hairline = _fade(self.width_px, *HAIRLINE_PX) * _fade(self.gap_px, *HAIRLINE_GAP_PX)
        is_hairline *= ~self.may_be_stain & (self.high_px < BAND_PX)
        high_px = self.high_px - is_hairline * (self.high_px - width_px - HAIRLINE_EXCESS_PX).clip(0)
        # If a dip could be either a wide crack or a hairline hidden in a stain, the network's median fits neither.
        # Report the hairline, which is likelier. The interval still includes the greater width.
        is_torn = (self.width_px < 0.5 * self.gap_px) & (self.high_px > np.maximum(0.8 * self.gap_px, BAND_PX))
        width_px = np.where(is_torn, np.minimum(width_px, np.maximum(self.low_px, 1)), width_px)
        low_px = np.minimum(self.low_px + share * ((1 - constants.shortfall) * width_px - self.low_px), width_px)
        low_px = np.where(self.may_be_stain | is_torn, 0, low_px)
        # The network was trained on no dip shallower than FAINTEST_DEPTH. Below that, the width shrinks with the depth.
        present = np.minimum(self.depth / network.FAINTEST_DEPTH, 1)
        return np.stack([width_px * present, low_px * present, np.maximum(high_px, width_px)])


def _fade(values: NDArray, whole: float, gone: float) -> NDArray:
    return np.clip((values - gone) / (whole - gone), 0, 1)


def range_flags(width_px: NDArray, blur_px: NDArray, is_faint: NDArray, is_clipped: NDArray) -> NDArray[np.uint8]:
    """Return each width's `WidthFlag` bits for being too thin, blurred, faint or overexposed to measure well."""
    too_thin = width_px < smallest_width_px(blur_px)
    too_blurred = (blur_px > HEAVY_BLUR_PX) & (width_px < 2 * blur_px)
    flags = too_thin * WidthFlag.TOO_THIN | too_blurred * WidthFlag.TOO_BLURRED
    return (flags | is_faint * WidthFlag.TOO_FAINT | is_clipped * WidthFlag.OVEREXPOSED).astype(np.uint8)


def profile_width(grey_values: ArrayLike) -> ProfileWidth:
    """Measure the crack near the middle of one brightness profile.

    Args:
        grey_values: At least seven values on 0..255, one pixel apart, along a line at right angles to the crack.

    Returns:
        The width in pixels, with its 90% interval and its flags.

    Raises:
        DataError: If the values are not one row of finite grey values.
    """
    profiles = _checked(grey_values)[None]
    dips = EncodedDips.of(profiles, find_dips(profiles, DipSearch.anywhere(profiles.size)))
    widths = dips.decode(dips.shared, np.ones(1))
    width_px, low_px, high_px = widths.calibrated()
    high_px += dips.is_clipped * CLIPPED_PX
    flags = range_flags(width_px, widths.blur_px, dips.is_faint | widths.may_be_stain, dips.is_clipped)
    return ProfileWidth(width_px.item(), low_px.item(), high_px.item(), flag_names(flags.item()))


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
