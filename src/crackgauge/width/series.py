"""Widths all along a line: the one way that traced cracks, probes, drawn cracks and gauges are measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crackgauge.errors import DataError
from crackgauge.geometry.polyline import arc_lengths
from crackgauge.geometry.tracing import Branch
from crackgauge.width.calibration import SHIPPED, calibrated
from crackgauge.width.dips import DipSearch, find_dips, profile_length_px
from crackgauge.width.estimator import Readings, WidthFlag, network_widths, range_flags, read_profiles
from crackgauge.width.pits import find_pits
from crackgauge.width.stations import Stations, place_stations, sample_profiles

from crackgauge.width.stations import MAD_TO_DEVIATION, running_mean, running_median, station_windows  # isort: skip  # MOVED

POOLED_STATIONS = 9
CONTEXT_STATIONS = 129
# Stations are searched in classes of rough width: all up to the first, then steps of this ratio.
THINNEST_CLASS_PX, CLASS_RATIO = 5, 1.3
WIDEST_PX = 2000
SCOUTED_WIDEST_PX, SCOUTS = 300, 15
BORDER_CLEARANCE_PX = 3
# These bound memory, and keep the arrays of one step in the processor's cache.
BATCH_POINTS, CHUNK_SAMPLES = 20_000, 32_000


@dataclass(frozen=True, eq=False)
class WidthSeries:
    """Widths at stations along one line. Every array has one row a station, and there is at least one.

    A width is the running median over nine stations: 27 px, or 0.45 times the crack's width where that is more.
    """

    points: NDArray  # (x, y) on the line
    tangents: NDArray  # unit vectors; the width is measured at right angles to them
    width_px: NDArray
    low_px: NDArray  # the 90% interval, without the scale's error
    high_px: NDArray
    roughness_px: NDArray  # the standard deviation of single profiles' widths around the running median
    depth: NDArray  # the share of the surface's brightness that the crack lacks at this one station
    texture: NDArray  # the standard deviation of the surface beside it, as a share of the same
    flags: NDArray[np.uint8]  # `WidthFlag` bits
    length_px: NDArray  # the stretch of line that the station stands for; they add up to the line's length

    def nearest(self, x: float, y: float) -> int:
        """The index of the station nearest to a point."""
        return int(np.hypot(*(self.points - (x, y)).T).argmin())


def measure_along(
    image: NDArray[np.uint8],
    points: ArrayLike,
    rough_width_px: ArrayLike | None = None,
    measurable: ArrayLike | None = None,
) -> WidthSeries:
    """Measure the crack that a polyline of (x, y) points follows to within a pixel or two, in an RGB or grey photo.

    `rough_width_px` and `measurable` have one value a point, or one for all. Without a rough width, cracks up to
    300 px are looked for. Points that are not measurable (junctions, bridged gaps) take their neighbours' widths.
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


def measure_lines(image: NDArray[np.uint8], lines: Sequence[Branch]) -> list[WidthSeries]:
    """`measure_along` for many lines at once, such as a photo's traced branches: the same widths, much sooner."""
    _check_image(image)
    return [series for batch in _batches(lines) for series in _measure(image, place_stations(batch))]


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
    """A rough width at each point, from a few long profiles."""
    stations = place_stations([Branch(points, np.zeros(len(points)), np.ones(len(points), bool))])
    chosen = np.unique(np.linspace(0, len(stations.line) - 1, SCOUTS).round().astype(int))
    profiles = sample_profiles(image, stations.take(chosen), profile_length_px(SCOUTED_WIDEST_PX))
    gaps_px = find_dips(profiles, DipSearch(2, SCOUTED_WIDEST_PX, 3)).gap_px
    steady_px = running_median(gaps_px[None], *station_windows(stations.line[chosen], 5))[0]
    return np.interp(arc_lengths(points), np.cumsum(stations.length_px)[chosen], steady_px)


def _measure(image: NDArray[np.uint8], stations: Stations) -> list[WidthSeries]:
    at_border = _at_border(image, stations)
    # A line that has no good station is measured at its poor ones.
    quality = 4 * ~at_border + 2 * stations.measurable + ~stations.at_blunt_end
    starts = np.flatnonzero(np.diff(stations.line, prepend=-1))
    read = np.flatnonzero(quality == np.maximum.reduceat(quality, starts)[stations.line])

    readings = _read(image, stations.take(read))
    pooled = _pooled(readings, stations.line[read])
    along_px = np.cumsum(stations.length_px) - stations.length_px / 2
    near_border = to_border_px(image, stations.points) < stations.rough_width_px + BORDER_CLEARANCE_PX
    is_pit = find_pits(pooled[0], along_px[read], stations.line[read], near_border[read])
    measurable = stations.measurable.copy()
    measurable[read[is_pit]] = False

    known = np.vstack([pooled, readings.depth, readings.texture])[:, ~is_pit]
    width_px, low_px, high_px, blur_px, faint, roughness_px, depth, texture = _filled(known, read[~is_pit], stations)
    flags = range_flags(width_px, blur_px, faint > 0.5)
    flags |= (at_border * WidthFlag.AT_BORDER | ~measurable * WidthFlag.NOT_MEASURABLE).astype(np.uint8)
    joined = WidthSeries(
        stations.points,
        stations.tangents,
        width_px,
        low_px,
        high_px,
        roughness_px,
        depth,
        texture,
        flags,
        stations.length_px,
    )
    stretches = map(slice, starts.tolist(), [*starts[1:].tolist(), None])
    return [WidthSeries(*[column[stretch] for column in vars(joined).values()]) for stretch in stretches]


def _pooled(readings: Readings, line: NDArray) -> NDArray:
    """Rows of running medians: the width, its low and high end, the blur, faintness, and the edges' roughness."""
    first, count = station_windows(line, CONTEXT_STATIONS)
    widths = network_widths(readings, running_mean(readings.shared, first, count).astype(np.float32), count)
    depth_per_px = running_mean(widths.depth / widths.width_px, first, count).astype(np.float32)
    values = np.vstack([calibrated(widths, SHIPPED, depth_per_px), readings.faint | widths.may_be_stain])
    windows = station_windows(line, POOLED_STATIONS)
    medians = running_median(values, *windows)
    return np.vstack([medians, MAD_TO_DEVIATION * running_median(np.abs(values[:1] - medians[:1]), *windows)])


def _filled(rows: NDArray, known: NDArray, stations: Stations) -> list[NDArray]:
    """Each row, given at the known stations, at all of them. None looks across to another line."""
    line = stations.line[known]
    first, last = known[np.searchsorted(line, stations.line)], known[np.searchsorted(line, stations.line, "right") - 1]
    index = np.arange(len(stations.line)).clip(first, last)
    return [np.interp(index, known, row) for row in rows]


def to_border_px(image: NDArray, points: NDArray) -> NDArray:
    """Each point's distance to the photo's outermost row or column."""
    return np.minimum(points, np.array(image.shape[1::-1]) - 1 - points).min(axis=-1)


def _at_border(image: NDArray, stations: Stations) -> NDArray[np.bool_]:
    """Whether the photo ends before the surface on either side of the crack has begun."""
    reach_px = np.abs(stations.normals) * (stations.rough_width_px / 2 + BORDER_CLEARANCE_PX)[:, None]
    half_size = np.array(image.shape[1::-1]) / 2
    return (np.abs(stations.points + 0.5 - half_size) + reach_px > half_size + 0.5).any(axis=1)


def _read(image: NDArray[np.uint8], stations: Stations) -> Readings:
    rough_px = np.clip(stations.rough_width_px, THINNEST_CLASS_PX, WIDEST_PX)
    classes = np.round(np.log(rough_px / THINNEST_CLASS_PX) / np.log(CLASS_RATIO))
    parts, order = [], []
    for width_class in set(classes.tolist()):
        members = np.flatnonzero(classes == width_class)
        class_px = THINNEST_CLASS_PX * CLASS_RATIO**width_class
        length_px = profile_length_px(class_px)
        chunk = max(CHUNK_SAMPLES // length_px, 100)
        for start in range(0, len(members), chunk):
            some = members[start : start + chunk]
            profiles = sample_profiles(image, stations.take(some), length_px)
            parts.append(read_profiles(profiles, DipSearch.near(class_px), rough_px[some]))
        order.append(members)
    return Readings.joined(parts, np.argsort(np.concatenate(order)))
