"""Measure widths all along a line. Found cracks, drawn cracks, probes and gauges are all measured this way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crackgauge.errors import DataError
from crackgauge.geometry.polyline import arc_lengths
from crackgauge.geometry.tracing import Branch
from crackgauge.photos.quality import PhotoQuality, assess_quality
from crackgauge.width.dips import BoxContrasts, DipSearch, find_dips, opening_size, profile_length_px
from crackgauge.width.estimator import CLIPPED_PX, FAINT_DEPTH, EncodedDips, WidthFlag, range_flags
from crackgauge.width.stations import Stations, place_stations, sample_profiles
from crackgauge.width.widenings import find_widenings

from crackgauge.width.stations import MAD_TO_DEVIATION, running_mean, running_median, station_windows  # isort: skip  # MOVED

POOLED_STATIONS = 9
CONTEXT_STATIONS = 129
# Stations are searched in classes of mask width: all up to the first width alike, then in steps of this ratio.
THINNEST_CLASS_PX, CLASS_RATIO, WIDEST_CLASS_PX = 8, 1.5, 2000
SCOUTED_WIDEST_PX, SCOUTS = 300, 15
BORDER_CLEARANCE_PX = 3
# A bright band is lime or sealant if it has this contrast, and this many times that of any dark line in it.
BRIGHT_CONTRAST, BRIGHT_RATIO, PLAIN_LINE_CONTRAST = 0.06, 1.5, 0.15
# A dark band at least this wide and at most this deep is sealant, dirt or damp. An open crack would be darker.
PALE_BAND_PX, PALE_BAND_DEPTH = 8, 0.36
STAIN_CONTRAST, STAIN_SIZES = 0.2, 3  # a band around the opening is noted if this dark, and this many box sizes wider
FILLED_SHARE = 1 / 3  # on less of a line than this, a band is a local widening
COVERED_SHARE = 0.25  # under a local widening, the opening may be this much wider than beside it
SHARP_DEPTH, SHARP_BLUR_PX = 0.35, 1.2
# These bound memory, and keep the arrays of one step in the processor's cache.
BATCH_POINTS, CHUNK_SAMPLES = 12_000, 32_000


@dataclass(frozen=True, eq=False)
class WidthSeries:
    """Widths at the stations along one line. Every array has one row for each station, and there is at least one.

    Attributes:
        points: The stations' (x, y) positions.
        tangents: The line's unit direction. The width is measured at right angles to it.
        width_px: The opening, as the running median over nine stations: 27 px, or 0.45 widths if that is more.
        low_px: The low end of its 90% interval, without the scale's error.
        high_px: The high end.
        hidden_px: The part of `high_px` that allows for what a poor photo, or a widening over the crack, may hide.
        roughness_px: The standard deviation of single profiles' widths around the running median.
        apparent_px: How wide the crack looks, with any pit, pop-out or stain around it.
        depth: The share of the surface's brightness that the crack lacks at this one station.
        texture: The standard deviation of the surface beside it, as a share of that brightness.
        flags: `WidthFlag` bits.
        length_px: The length of line that the station stands for. They add up to the line's length.
    """

    points: NDArray
    tangents: NDArray
    width_px: NDArray
    low_px: NDArray
    high_px: NDArray
    hidden_px: NDArray
    roughness_px: NDArray
    apparent_px: NDArray
    depth: NDArray
    texture: NDArray
    flags: NDArray[np.uint8]
    length_px: NDArray

    def nearest(self, x: float, y: float) -> int:
        """Return the index of the station that is nearest to a point."""
        return int(np.hypot(*(self.points - (x, y)).T).argmin())


def measure_along(
    image: NDArray[np.uint8],
    points: ArrayLike,
    rough_width_px: ArrayLike | None = None,
    measurable: ArrayLike | None = None,
) -> WidthSeries:
    """Measure the crack that a polyline follows to within about three pixels.

    Args:
        image: An 8-bit RGB or grey photo.
        points: The line's (x, y) points, in pixels.
        rough_width_px: At least half of the crack's width, for each point or for all. It only bounds the search.
            Without it, cracks of up to 300 px are looked for.
        measurable: False, for each point or for all, where a station should take its neighbours' width.

    Raises:
        DataError: If the photo or the line is not as described.
    """
    _check_image(image)
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all() or not (points != points[:1]).any():
        raise DataError(
            f"A line needs two or more different, finite (x, y) points; got an array of shape {points.shape}."
        )
    if (points.max(axis=0) < -0.5).any() or (points.min(axis=0) > np.array(image.shape[1::-1]) - 0.5).any():
        raise DataError(
            f"The line lies outside the photo of {image.shape[1]} x {image.shape[0]} px: give (x, y) pixels."
        )
    if rough_width_px is None:
        rough_width_px = _scouted_width_px(image, points)
    usable = _per_point(True if measurable is None else measurable, points, "measurable").astype(bool)
    return measure_lines(image, [Branch(points, _per_point(rough_width_px, points, "rough_width_px"), usable)])[0]


def measure_lines(
    image: NDArray[np.uint8], lines: Sequence[Branch], quality: PhotoQuality | None = None
) -> list[WidthSeries]:
    """Measure many lines of one photo. Each gets what `measure_along` would give it, but much sooner.

    Args:
        image: An 8-bit RGB or grey photo.
        lines: The centrelines, such as the branches of traced cracks.
        quality: The photo's `assess_quality`, if it is at hand. A poor photo raises the intervals' high ends.
    """
    _check_image(image)
    if not lines:
        return []
    quality = quality or assess_quality(image)
    return [series for batch in _batches(lines) for series in _measure(image, place_stations(batch), quality)]


def to_border_px(image: NDArray, points: NDArray) -> NDArray:
    """Return each (x, y) point's distance to the photo's outermost row or column."""
    return np.minimum(points, np.array(image.shape[1::-1]) - 1 - points).min(axis=-1)


def _check_image(image: NDArray) -> None:
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise DataError(f"Widths need an 8-bit RGB or grey photo, not {image.dtype} of shape {image.shape}.")


def _per_point(values: ArrayLike, points: NDArray, name: str) -> NDArray:
    array = np.asarray(values, float)
    if array.shape not in ((), (len(points),)) or not (np.isfinite(array) & (array >= 0)).all():
        raise DataError(f"{name} needs a finite value of zero or more for each of the line's {len(points)} points.")
    return np.broadcast_to(array, len(points))


def _batches(lines: Sequence[Branch]) -> Iterator[Sequence[Branch]]:
    start = points = 0
    for end, line in enumerate(lines, 1):
        points += len(line.points)
        if points >= BATCH_POINTS or end == len(lines):
            yield lines[start:end]
            start, points = end, 0


def _scouted_width_px(image: NDArray[np.uint8], points: NDArray) -> NDArray:
    """Estimate a rough width at each point from a few long profiles."""
    stations = place_stations([Branch(points, np.zeros(len(points)), np.ones(len(points), bool))])
    chosen = np.unique(np.linspace(0, len(stations.line) - 1, SCOUTS).round().astype(int))
    profiles = sample_profiles(image, stations.take(chosen), profile_length_px(SCOUTED_WIDEST_PX))
    gaps_px = find_dips(profiles, DipSearch(2, SCOUTED_WIDEST_PX, 3)).gap_px
    steady_px = running_median(gaps_px[None], *station_windows(stations.line[chosen], 5))[0]
    return np.interp(arc_lengths(points), np.cumsum(stations.length_px)[chosen], steady_px)


def _measure(image: NDArray[np.uint8], stations: Stations, quality: PhotoQuality) -> list[WidthSeries]:
    at_border = _at_border(image, stations)
    read = np.flatnonzero(
        _best_on_line(4 * ~at_border + 2 * stations.measurable + ~stations.at_blunt_end, stations.line)
    )
    chosen = stations.take(read)
    line = chosen.line
    dips, band_px, is_bright = _read(image, chosen)
    width_px, low_px, high_px, roughness_px, blur_px, depth, faint, clipped, band_px = _pooled(dips, band_px, line)

    # Where no open gap shows, the crack may be anything up to the band that hides it. With no band to be seen either,
    # a wide mask is all that is known of it.
    is_pale = (high_px > PALE_BAND_PX) & (depth < PALE_BAND_DEPTH)
    is_blank = (faint > 0.5) & (depth < PLAIN_LINE_CONTRAST) & ~is_bright & ~is_pale
    is_masked = is_blank & (chosen.rough_width_px > 1.25 * THINNEST_CLASS_PX)
    is_filled = is_bright | is_pale | is_masked
    width_px = np.select([is_bright, is_masked], [np.maximum(band_px, width_px), chosen.rough_width_px], width_px)
    low_px = np.where(is_filled, 0, low_px)
    high_px = np.where(is_filled, np.maximum(high_px, 1.1 * width_px + 1), high_px)
    apparent_px = np.maximum(band_px, width_px)

    near_border = to_border_px(image, chosen.points) < chosen.rough_width_px + BORDER_CLEARANCE_PX
    is_widening = find_widenings(width_px, low_px, roughness_px, chosen.length_px, line, near_border)
    is_widening |= is_filled & (np.bincount(line, is_filled)[line] < FILLED_SHARE * np.bincount(line)[line])
    apparent_px = np.where(is_widening, np.max([apparent_px, dips.gap_px, chosen.rough_width_px], axis=0), apparent_px)
    shows = _best_on_line(~is_widening, line)
    # A stretch with no dip, between two that have one, is hidden from view. At a line's end it is the closing tip.
    has_dip = shows & (is_filled | (depth >= FAINT_DEPTH))
    is_hidden = shows & ~has_dip & _lies_between(has_dip, line)
    shows &= ~is_hidden

    # A deep dip with sharp edges proves that the photo is good here, whatever its texture says.
    is_proven = (depth > SHARP_DEPTH) & (blur_px < SHARP_BLUR_PX)
    hidden_px = ~is_proven * quality.hidden_width_px(chosen.points, chosen.normals) + clipped * CLIPPED_PX
    own = np.stack([width_px, low_px, high_px, hidden_px, roughness_px, blur_px, faint, clipped, is_filled])[:, shows]
    width_px, low_px, high_px, hidden_px, roughness_px, blur_px, faint, clipped, filled = _spread(
        own, read[shows], stations.line
    )
    seen = _spread(np.stack([apparent_px, dips.depth, dips.texture]), read, stations.line)
    flags = range_flags(width_px, blur_px, (faint > 0.5) & (filled == 0), clipped > 0.5)
    flags[filled > 0] |= np.uint8(WidthFlag.FILLED)
    flags[at_border] |= np.uint8(WidthFlag.AT_BORDER)
    flags[~stations.measurable] |= np.uint8(WidthFlag.NOT_MEASURABLE)
    flags[read[is_hidden]] |= np.uint8(WidthFlag.NOT_MEASURABLE)
    flags[read[~shows & ~is_hidden]] |= np.uint8(WidthFlag.LOCAL_WIDENING)
    hidden_px += COVERED_SHARE * width_px * (flags & WidthFlag.LOCAL_WIDENING > 0)
    columns = (
        stations.points,
        stations.tangents,
        width_px,
        low_px,
        high_px + hidden_px,
        hidden_px,
        roughness_px,
        *seen,
        flags,
    )
    starts = np.flatnonzero(np.diff(stations.line, prepend=-1)).tolist()
    stretches = map(slice, starts, [*starts[1:], None])
    return [WidthSeries(*(column[stretch] for column in (*columns, stations.length_px))) for stretch in stretches]


def _read(image: NDArray[np.uint8], stations: Stations) -> tuple[EncodedDips, NDArray, NDArray[np.bool_]]:
    """Return each station's dip, the width of any band around it, and whether that band is bright and hides it.

    One profile cannot tell a hairline from a grain, so the size of the dip is chosen along the line.
    """
    chunks = [
        (members, profiles, search, BoxContrasts(profiles, search))
        for members, profiles, search in _sampled(image, stations)
    ]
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
    is_bright = (brightness > np.maximum(BRIGHT_CONTRAST, BRIGHT_RATIO * darkness)) & (darkness < PLAIN_LINE_CONTRAST)
    around = dark * (np.arange(len(dark))[:, None] >= size + STAIN_SIZES)
    has_band = is_bright | ((around.max(axis=0) > STAIN_CONTRAST) & (around.argmax(axis=0) > size + STAIN_SIZES))
    band_size = np.where(is_bright, bright_size.astype(int), around.argmax(axis=0))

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
    """Yield the stations in chunks of one class of mask width: their indices, their profiles, and where to search."""
    rough_px = np.clip(stations.rough_width_px, THINNEST_CLASS_PX, WIDEST_CLASS_PX)
    classes = np.round(np.log(rough_px / THINNEST_CLASS_PX) / np.log(CLASS_RATIO))
    for width_class in set(classes.tolist()):
        members, class_px = np.flatnonzero(classes == width_class), THINNEST_CLASS_PX * CLASS_RATIO**width_class
        length_px = profile_length_px(class_px)
        for some in np.array_split(members, len(members) // max(CHUNK_SAMPLES // length_px, 100) + 1):
            yield some, sample_profiles(image, stations.take(some), length_px), DipSearch.within(class_px)


def _pooled(dips: EncodedDips, band_px: NDArray, line: NDArray) -> list[NDArray]:
    """Return running medians of: width, low, high, roughness, blur, depth, faintness, clipping and the band's width."""
    first, count = station_windows(line, CONTEXT_STATIONS)
    widths = dips.decode(running_mean(dips.shared, first, count).astype(np.float32), count)
    calibrated = widths.calibrated(depth_per_px=running_mean(widths.depth / widths.width_px, first, count))
    windows = station_windows(line, POOLED_STATIONS)
    others = widths.blur_px, dips.depth, dips.is_faint | widths.may_be_stain, dips.is_clipped, band_px
    medians = running_median(np.vstack([calibrated, *others], dtype=np.float32), *windows)
    roughness_px = MAD_TO_DEVIATION * running_median(np.abs(calibrated[:1] - medians[:1]), *windows)
    return [*medians[:3], *roughness_px, *medians[3:]]


def _best_on_line(quality: NDArray, line: NDArray) -> NDArray[np.bool_]:
    """Choose each line's best stations, so that a line with no good station is measured at its poor ones."""
    return quality == np.maximum.reduceat(quality, np.flatnonzero(np.diff(line, prepend=-1)))[line]


def _lies_between(chosen: NDArray, line: NDArray) -> NDArray[np.bool_]:
    """Return whether each station has a chosen one of its own line both at or before it, and at or after it."""
    before = np.maximum.accumulate(np.where(chosen, line, -1))
    after = np.minimum.accumulate(np.where(chosen, line, line[-1] + 1)[::-1])[::-1]
    return before == after


def _spread(rows: NDArray, known: NDArray, line: NDArray) -> list[NDArray]:
    """Interpolate rows from the known stations to all stations, never from one line to another."""
    first, last = known[np.searchsorted(line[known], line)], known[np.searchsorted(line[known], line, "right") - 1]
    index = np.arange(len(line)).clip(first, last)
    return [np.interp(index, known, row) for row in rows]


def _at_border(image: NDArray, stations: Stations) -> NDArray[np.bool_]:
    """Return whether the photo ends before the surface on either side of the crack has begun."""
    reach_px = np.abs(stations.normals) * (stations.rough_width_px / 2 + BORDER_CLEARANCE_PX)[:, None]
    half_size = np.array(image.shape[1::-1]) / 2
    return (np.abs(stations.points + 0.5 - half_size) + reach_px > half_size + 0.5).any(axis=1)
