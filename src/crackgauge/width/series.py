"""Measures a crack's width at points (stations) all along its centreline.

Detected cracks, hand-drawn cracks, probed points and a load test's virtual gauges are all measured this way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crackgauge.errors import DataError
from crackgauge.geometry.polyline import arc_lengths
from crackgauge.geometry.tracing import Branch
from crackgauge.photos.quality import PhotoQuality, assess_quality
from crackgauge.threads import across_cores
from crackgauge.width.dips import DipSearch, find_dips, profile_length_px
from crackgauge.width.estimator import CLIPPED_PX, FAINT_DEPTH, WidthFlag, range_flags
from crackgauge.width.openings import find_widenings, read_openings
from crackgauge.width.stations import Stations, place_stations, running_median, sample_profiles, station_windows

SCOUTED_WIDEST_PX, SCOUTS = 300, 15
BORDER_CLEARANCE_PX = 3
COVERED_SHARE = 0.25  # under a local widening, the opening may be this much wider than beside it
# A crack this dark, with edges this sharp, proves that the photo is sharp there, whatever its quality estimate says.
SHARP_DEPTH, SHARP_BLUR_PX = 0.35, 1.2
BATCH_POINTS = 12_000  # bounds the memory


@dataclass(frozen=True, eq=False)
class WidthSeries:
    """The widths at the measuring points (stations) along one crack centreline.

    Every array has one row for each station, and there is at least one station.

    Attributes:
        points: The stations' (x, y) positions.
        tangents: The line's unit direction. The width is measured at right angles to it.
        width_px: The crack's width, as a running median over five stations. These span 15 px of the line, or a quarter
            of the width if that is more.
        low_px: The low end of its 90% interval, without the scale's error.
        high_px: The high end of the same interval.
        hidden_px: The part of `high_px` that allows for width hidden by a poor photo, or by a pit, pop-out or stain.
        roughness_px: The standard deviation of the unsmoothed widths around the running median.
        apparent_px: How wide the crack looks, with any pit, pop-out or stain around it.
        depth: How much darker the crack is than the surface, as a share of the surface's brightness. It is unsmoothed.
        texture: The standard deviation of the surface's brightness beside the crack, as a share of that brightness.
        flags: `WidthFlag` bits.
        length_px: The length of line that the station stands for. These add up to the line's length.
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
        """Return the index of the measuring point (station) that is nearest to the pixel (x, y)."""
        return int(np.hypot(*(self.points - (x, y)).T).argmin())


def measure_along(
    image: NDArray[np.uint8],
    points: ArrayLike,
    rough_width_px: ArrayLike | None = None,
    measurable: ArrayLike | None = None,
) -> WidthSeries:
    """Return the widths along a crack, given a polyline that lies within about three pixels of it.

    Args:
        image: An 8-bit RGB or grey photo.
        points: The line's (x, y) points, in pixels.
        rough_width_px: A guess of at least half the crack's width, for each point or for all. It only bounds the
            search. Without it, cracks of up to 300 px are looked for.
        measurable: For each point or for all, False where the width should be interpolated from its neighbours.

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
    """Return the widths along each of many lines in one photo, as `measure_along` would but much faster.

    Args:
        image: An 8-bit RGB or grey photo.
        lines: The centrelines, such as the branches of traced cracks.
        quality: The photo's `assess_quality`, if it is at hand. A poor photo raises the intervals' high ends.
    """
    _check_image(image)
    if not lines:
        return []
    quality = quality or assess_quality(image)
    batches = list(_batches(lines))
    run_each = across_cores if len(batches) > 1 else map  # a click on the review page must not queue behind the network
    return list(chain(*run_each(lambda batch: _measure(image, place_stations(batch), quality), batches)))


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
    """Estimate the crack's rough width at each point, from a few long brightness profiles across the line."""
    stations = place_stations([Branch(points, np.zeros(len(points)), np.ones(len(points), bool))])
    chosen = np.unique(np.linspace(0, len(stations.line) - 1, SCOUTS).round().astype(int))
    profiles = sample_profiles(image, stations.take(chosen), profile_length_px(SCOUTED_WIDEST_PX))
    gaps_px = find_dips(profiles, DipSearch(2, SCOUTED_WIDEST_PX, 3)).gap_px
    steady_px = running_median(gaps_px[None], *station_windows(stations.line[chosen], 5))[0]
    return np.interp(arc_lengths(points), np.cumsum(stations.length_px)[chosen], steady_px)


def _measure(image: NDArray[np.uint8], stations: Stations, quality: PhotoQuality) -> list[WidthSeries]:
    at_border = _at_border(image, stations)
    rank = 4 * ~at_border + 2 * stations.measurable + ~stations.at_blunt_end
    read = np.flatnonzero(_best_on_line(rank, stations.line))
    chosen = stations.take(read)
    seen = read_openings(image, chosen)
    near_border = to_border_px(image, chosen.points) < chosen.rough_width_px + BORDER_CLEARANCE_PX
    is_widening = ~_best_on_line(~find_widenings(seen, chosen, near_border), chosen.line)
    # Where brightness does not dip, the crack is hidden if it shows on both sides. At a line's end it has closed.
    has_dip = ~is_widening & (seen.is_filled | (seen.depth >= FAINT_DEPTH))
    is_unseen = ~is_widening & ~has_dip & _lies_between(has_dip, chosen.line)
    is_sharp = (seen.depth > SHARP_DEPTH) & (seen.blur_px < SHARP_BLUR_PX)
    hidden_px = ~is_sharp * quality.hidden_width_px(chosen.points, chosen.normals) + seen.is_clipped * CLIPPED_PX

    # All other stations take the widths of those that show the opening.
    shows = ~is_widening & ~is_unseen
    widths_px = seen.width_px, seen.low_px, seen.high_px, hidden_px, seen.roughness_px, seen.blur_px
    rows = np.stack([*widths_px, seen.is_faint, seen.is_clipped, seen.is_filled])[:, shows]
    width_px, low_px, high_px, hidden_px, roughness_px, blur_px, faint, clipped, filled = _spread(
        rows, read[shows], stations.line
    )
    hidden_px[read] += is_widening * COVERED_SHARE * width_px[read]
    apparent_px = np.maximum(seen.apparent_px, is_widening * np.maximum(seen.dips.gap_px, chosen.rough_width_px))
    flags = range_flags(width_px, blur_px, faint > 0.5, clipped > 0.5)
    for flag, where in (
        (WidthFlag.FILLED, filled > 0),
        (WidthFlag.AT_BORDER, at_border),
        (WidthFlag.NOT_MEASURABLE, ~stations.measurable),
        (WidthFlag.NOT_MEASURABLE, read[is_unseen]),
        (WidthFlag.LOCAL_WIDENING, read[is_widening]),
    ):
        flags[where] |= np.uint8(flag)
    columns = (
        *(stations.points, stations.tangents, width_px, low_px, high_px + hidden_px, hidden_px, roughness_px),
        *_spread(np.stack([apparent_px, seen.dips.depth, seen.dips.texture]), read, stations.line),
        *(flags, stations.length_px),
    )
    starts = np.flatnonzero(np.diff(stations.line, prepend=-1)).tolist()
    return [WidthSeries(*[column[run] for column in columns]) for run in map(slice, starts, [*starts[1:], None])]


def _best_on_line(rank: NDArray, line: NDArray) -> NDArray[np.bool_]:
    """Return whether each measuring point (station) has the highest `rank` on its line, so every line keeps some."""
    return rank == np.maximum.reduceat(rank, np.flatnonzero(np.diff(line, prepend=-1)))[line]


def _lies_between(chosen: NDArray, line: NDArray) -> NDArray[np.bool_]:
    """Return whether each measuring point (station) is `chosen`, or lies between two chosen ones of its own line."""
    before = np.maximum.accumulate(np.where(chosen, line, -1))
    after = np.minimum.accumulate(np.where(chosen, line, line[-1] + 1)[::-1])[::-1]
    return before == after


def _spread(rows: NDArray, known: NDArray, line: NDArray) -> list[NDArray]:
    """Interpolate each row of values from the `known` measuring points (stations) to all, within each line."""
    first, last = known[np.searchsorted(line[known], line)], known[np.searchsorted(line[known], line, "right") - 1]
    index = np.arange(len(line)).clip(first, last)
    return [np.interp(index, known, row) for row in rows]


def _at_border(image: NDArray, stations: Stations) -> NDArray[np.bool_]:
    """Return whether each measuring point (station) is too near the photo's edge to show surface on both sides."""
    reach_px = np.abs(stations.normals) * (stations.rough_width_px / 2 + BORDER_CLEARANCE_PX)[:, None]
    half_size = np.array(image.shape[1::-1]) / 2
    return (np.abs(stations.points + 0.5 - half_size) + reach_px > half_size + 0.5).any(axis=1)
