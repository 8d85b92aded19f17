"""Tell a crack's opening (its open gap) from the stains, fillings, pits and pop-outs that widen or hide it.

At each measuring point (station) along the crack, a brightness profile is sampled across the crack. The opening is the
narrow dark trough (dip) in that profile. It may lie inside a band: a broader strip of stain, lime or sealant that
follows the crack. Along the crack the opening changes slowly, so a width counts only if the crack keeps most of that
width over a length that grows with the width.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crackgauge.width.dips import BoxContrasts, DipSearch, opening_size, profile_length_px
from crackgauge.width.estimator import BAND_PX, EncodedDips
from crackgauge.width.stations import (
    MAD_TO_DEVIATION,
    Stations,
    running_mean,
    running_median,
    sample_profiles,
    station_windows,
)

POOLED_STATIONS = 9  # the window of most running medians along the crack
# A width is the median over this shorter window, but at most this many times the median over POOLED_STATIONS.
LOCAL_STATIONS, LOCAL_RATIO = 5, 1.1
CONTEXT_STATIONS = 129  # this many stations are averaged to tell the network about the camera and the crack's floor
# Stations are searched in classes of mask width: all thin masks alike, then in steps of this ratio.
THINNEST_CLASS_PX, CLASS_RATIO, WIDEST_CLASS_PX = 8, 1.5, 2000
CHUNK_SAMPLES = 32_000  # keeps the arrays of one step in the processor's cache

PLAIN_CONTRAST = 0.15  # a line this dark shows the opening, whatever lies around it
# A bright band is lime or sealant if it has this contrast, and this many times that of any dark line in it.
BRIGHT_CONTRAST, BRIGHT_RATIO = 0.06, 1.5
PALE_BAND_DEPTH = 0.36  # a paler band is sealant, dirt or damp, since an open crack of its width would be darker
VEIL_RATIO = 3  # a band this many times as wide as the mask only bounds the crack's width
WIDE_MASK_PX = 10  # a hairline's mask is never wider
STAIN_CONTRAST, STAIN_SIZES = 0.2, 4  # a band around the opening is noted if this dark, and this many box sizes wider
FILLED_SHARE = 1 / 3  # a band that covers less than this share of a line is a local widening


@dataclass(frozen=True)
class Span:
    """The length over which a crack must keep a width for that width to count as the crack's own.

    The length is `widths` times the width and at least `least_px`, but at most `line_share` of the centreline's length.
    The cap lets a short or tapered crack keep its greatest width.
    """

    widths: float
    least_px: float
    line_share: float


# A station is in a widening if its width is this many times the width that the crack keeps over such a span. A pit or
# a pop-out is about as long as it is wide. A stain or a spalled edge is longer, but far wider than the crack.
PIT_SPAN, PIT_RATIO = Span(4.5, 45, 0.4), 1.7
STAIN_SPAN, STAIN_RATIO = Span(10, 100, 0.4), 1.9
# This lower ratio is enough for an abrupt pit, where the width rises faster than this slope or scatters by this share.
ABRUPT_RATIO, STEEPEST_SLOPE, ROUGHEST_SHARE = 1.1, 0.4, 0.15
# This lower ratio is enough for a pale or soft stain, whose interval starts below this share of its width.
UNSURE_RATIO, UNSURE_LOW_SHARE = 1.45, 0.65
FLANK_RATIO, FLANK_STATIONS = 1.08, 25  # a widening includes its flanks, down to this ratio and within this window
STEADY_STATIONS = 21  # dust or a stone that bridges fewer than half as many stations does not end a wide stretch
LEVEL_RATIO = 1.07  # widths are compared in steps of this ratio
NOISE_PX = 0.5  # a smaller excess over the sustained width is never a widening


@dataclass(frozen=True)
class Openings:
    """The crack's width, its 90% interval and its appearance at each measuring point (station) of some centrelines.

    Every field but `dips` is smoothed along the centreline by a running median.
    """

    width_px: NDArray
    low_px: NDArray
    high_px: NDArray
    apparent_px: NDArray  # the width including any band around the opening
    roughness_px: NDArray  # the robust standard deviation of neighbouring stations' widths
    blur_px: NDArray
    depth: NDArray
    is_faint: NDArray[np.bool_]
    is_clipped: NDArray[np.bool_]
    is_filled: NDArray[np.bool_]
    dips: EncodedDips  # the measurements of each single profile, unsmoothed


def read_openings(image: NDArray[np.uint8], stations: Stations) -> Openings:
    """Measure the crack's open width at each measuring point (station) along its centreline.

    Where a strip of lime, sealant or stain hides the crack, the strip's width is measured instead.
    """
    dips, band_px, is_bright = _dips_and_bands(image, stations)
    first, count = station_windows(stations.line, CONTEXT_STATIONS)
    weight = (dips.depth / PLAIN_CONTRAST).clip(0.01, 1) ** 2  # a station with no dip says nothing about the crack
    total = running_mean(weight, first, count)
    context = running_mean(dips.shared * weight[:, None], first, count) / total[:, None]
    widths = dips.decode(context.astype(np.float32), count)
    depth_per_px = running_mean(weight * widths.depth / widths.width_px, first, count) / total
    single_px = widths.calibrated(depth_per_px=depth_per_px)
    windows = station_windows(stations.line, POOLED_STATIONS)
    rows = single_px, band_px, widths.blur_px, dips.depth, dips.is_faint | widths.may_be_stain, dips.is_clipped
    usual_px, low_px, high_px, band_px, blur_px, depth, faint, clipped = running_median(
        np.vstack(rows, dtype=np.float32), *windows
    )
    roughness_px = MAD_TO_DEVIATION * running_median(np.abs(single_px[:1] - usual_px), *windows)[0]
    # A shorter median follows the crack's own peaks, but a chip could raise it by any amount.
    local_px = running_median(single_px[:1], *station_windows(stations.line, LOCAL_STATIONS))[0]
    width_px = np.minimum(local_px, LOCAL_RATIO * usual_px)
    low_px, high_px = (low_px + (width_px - usual_px).clip(max=0)).clip(0), high_px + (width_px - usual_px).clip(0)

    # Where no open gap shows, the crack may be anything up to the band that hides it. With no band to be seen either,
    # a wide mask is all that is known of it.
    is_pale = (high_px > BAND_PX) & (depth < PALE_BAND_DEPTH)
    is_masked = (faint > 0.5) & (depth < PLAIN_CONTRAST) & (stations.rough_width_px > WIDE_MASK_PX) & ~is_pale
    is_filled = is_bright | is_pale | is_masked
    hiding_px = np.select([is_bright, is_masked], [np.maximum(band_px, width_px), stations.rough_width_px], width_px)
    # A band far wider than the mask is a veil of lime around a faint hairline, and only bounds its width.
    # A band on a line shorter than STAIN_SPAN.least_px is also only a bound.
    line_px = np.bincount(stations.line, stations.length_px)[stations.line]
    is_crack = (hiding_px < VEIL_RATIO * (stations.rough_width_px + 1)) & (line_px >= STAIN_SPAN.least_px)
    width_px = np.where(is_crack, hiding_px, width_px)
    return Openings(
        width_px,
        np.where(is_filled, 0, low_px),
        np.where(is_filled, np.maximum(high_px, 1.1 * hiding_px + 1), high_px),
        np.maximum(band_px, width_px),
        roughness_px,
        blur_px,
        depth,
        (faint > 0.5) & ~is_filled,
        clipped > 0.5,
        is_filled,
        dips,
    )


def _dips_and_bands(image: NDArray[np.uint8], stations: Stations) -> tuple[EncodedDips, NDArray, NDArray[np.bool_]]:
    """Find the crack, and any strip of stain or lime (band) around it, at each measuring point (station).

    One brightness profile across the crack cannot tell a hairline from a grain. So the width to search for is chosen
    from the median contrast of neighbouring stations along the crack.

    Returns:
        For each station: the crack's encoded dark trough (dip); the band's width across the crack in pixels, or 0; and
        whether the band is bright and hides the crack.
    """
    chunks = [(*chunk, BoxContrasts(*chunk[1:])) for chunk in _sampled(image, stations)]
    count = len(stations.line)
    dark = np.zeros((max(len(boxes.dark) for *_, boxes in chunks), count), np.float32)
    bright = np.zeros((2, count), np.float32)
    for members, _, _, boxes in chunks:
        dark[: len(boxes.dark), members] = boxes.dark
        bright[:, members] = boxes.bright.max(axis=0), boxes.bright.argmax(axis=0)
    windows = station_windows(stations.line, POOLED_STATIONS)
    dark, (brightness, bright_size) = running_median(dark, *windows), running_median(bright, *windows)
    size = opening_size(dark)
    darkness = dark[size, np.arange(count)]
    is_bright = (brightness > np.maximum(BRIGHT_CONTRAST, BRIGHT_RATIO * darkness)) & (darkness < PLAIN_CONTRAST)
    # The contrast of a stain peaks at a size of its own, whereas that of the opening only falls with the size.
    wider = dark * (np.arange(len(dark))[:, None] >= size + STAIN_SIZES - 1)
    band_size = np.where(is_bright, bright_size.astype(int), wider.argmax(axis=0))
    has_band = is_bright | ((wider.max(axis=0) > STAIN_CONTRAST) & (band_size >= size + STAIN_SIZES))

    parts, band_px = [], np.zeros(count)
    for members, profiles, search, boxes in chunks:
        parts.append(EncodedDips.of(profiles, boxes.dips(size[members])))
        if len(banded := members[has_band[members]]):
            grey = profiles[has_band[members]]
            grey = np.where(is_bright[banded, None], 255 - grey, grey)
            band_px[banded] = BoxContrasts(grey, search).dips(band_size[banded]).gap_px
    order = np.argsort(np.concatenate([members for members, *_ in chunks]))
    return EncodedDips.joined(parts, order), band_px, is_bright


def _sampled(image: NDArray[np.uint8], stations: Stations) -> Iterator[tuple[NDArray, NDArray, DipSearch]]:
    """Sample brightness profiles across the crack, in batches of measuring points (stations) of similar mask width.

    Yields each batch's station indices, its profiles, and the limits of the search for the crack in those profiles.
    """
    rough_px = np.clip(stations.rough_width_px, THINNEST_CLASS_PX, WIDEST_CLASS_PX)
    classes = np.round(np.log(rough_px / THINNEST_CLASS_PX) / np.log(CLASS_RATIO))
    for width_class in set(classes.tolist()):
        members, class_px = np.flatnonzero(classes == width_class), THINNEST_CLASS_PX * CLASS_RATIO**width_class
        length_px = profile_length_px(class_px)
        for some in np.array_split(members, len(members) // max(CHUNK_SAMPLES // length_px, 100) + 1):
            yield some, sample_profiles(image, stations.take(some), length_px), DipSearch.within(class_px)


def find_widenings(openings: Openings, stations: Stations, near_border: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return which measuring points (stations) lie in a pit, pop-out or stain that makes the crack look locally wider.

    A wide stretch that ends `near_border` may go on beyond the photo for any length, so it is never such a widening.
    """
    found = _widenings(openings.width_px, openings, stations, near_border)
    if not found.any():
        return found
    # A long stain makes its own tapering tip look like a sustained width. Without the stain, the tip stands out too.
    return found | _widenings(_lowered_px(openings.width_px, found, stations.line), openings, stations, near_border)


def _lowered_px(width_px: NDArray, chosen: NDArray[np.bool_], line: NDArray) -> NDArray:
    """Return the widths with each run of `chosen` stations lowered to the narrower of its neighbours on its line."""
    index = np.arange(len(line))
    before = np.maximum.accumulate(np.where(chosen, 0, index))
    after = np.minimum.accumulate(np.where(chosen, index[-1], index)[::-1])[::-1]
    return np.minimum.reduce(
        [width_px, *(np.where(line[end] == line, width_px[end], np.inf) for end in (before, after))]
    )


def _widenings(width_px: NDArray, openings: Openings, stations: Stations, near_border: NDArray) -> NDArray[np.bool_]:
    line = stations.line
    steady_px = running_median(width_px[None], *station_windows(line, STEADY_STATIONS))[0]
    bridged_px = np.maximum(width_px, steady_px)
    past_pits_px = _sustained_px(bridged_px, stations, near_border, PIT_SPAN) + NOISE_PX
    past_stains_px = _sustained_px(steady_px, stations, near_border, STAIN_SPAN) + NOISE_PX
    is_abrupt = width_px > FLANK_RATIO * _slope_limited_px(bridged_px, stations) + NOISE_PX
    is_abrupt |= openings.roughness_px > ROUGHEST_SHARE * width_px
    pit_ratio = np.where(is_abrupt, ABRUPT_RATIO, PIT_RATIO)
    stain_ratio = np.where(openings.low_px < UNSURE_LOW_SHARE * width_px, UNSURE_RATIO, STAIN_RATIO)
    stands_out = (width_px > pit_ratio * past_pits_px) | (width_px > stain_ratio * past_stains_px)
    is_beside = running_mean(stands_out, *station_windows(line, FLANK_STATIONS)) > 0
    is_patch = openings.is_filled & (np.bincount(line, openings.is_filled) < FILLED_SHARE * np.bincount(line))[line]
    return stands_out | is_patch | (is_beside & (width_px > FLANK_RATIO * past_pits_px))


def _slope_limited_px(width_px: NDArray, stations: Stations) -> NDArray:
    """Return the widths, lowered just enough that they change by at most `STEEPEST_SLOPE` per pixel along a line."""
    rise_px = STEEPEST_SLOPE * np.cumsum(stations.length_px) + stations.line * width_px.max()
    from_behind_px = np.minimum.accumulate(width_px - rise_px) + rise_px
    from_ahead_px = np.minimum.accumulate((width_px + rise_px)[::-1])[::-1] - rise_px
    return np.minimum(from_behind_px, from_ahead_px)


def _sustained_px(width_px: NDArray, stations: Stations, near_border: NDArray, span: Span) -> NDArray:
    """Return, at each measuring point, the greatest width that the crack keeps over a whole `span` that includes it."""
    steps = np.log(width_px.clip(NOISE_PX)) / np.log(LEVEL_RATIO)
    ladder = np.arange(np.floor(steps.min()), steps.max() + 1e-6)[:, None]
    levels_px, line_px = LEVEL_RATIO**ladder, np.bincount(stations.line, stations.length_px)[stations.line]
    is_start = np.diff(stations.line, prepend=-1) != 0
    is_end = is_start | np.roll(is_start, -1)
    # For every level at once, number the runs of stations that reach it.
    reaches = steps >= ladder
    run = np.cumsum(~reaches | is_start)
    run_px = np.bincount(run, (reaches * (stations.length_px + is_end * near_border * line_px)).ravel())
    run_px[run.reshape(reaches.shape)[:, is_end]] *= 2  # a line that ends at its widest shows half of that stretch
    needed_px = np.minimum(np.maximum(span.widths * levels_px, span.least_px), span.line_share * line_px)
    is_sustained = reaches & (run_px[run].reshape(reaches.shape) >= needed_px)
    return (is_sustained * levels_px).max(axis=0) * LEVEL_RATIO**0.5
