"""The centrelines (paths) of a load test's cracks, and the measuring points (stations) along them.

A path is made of material points: points of the specimen, each identified by its pixel in the first frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crackgauge.geometry.polyline import resample
from crackgauge.registration.displacement import CrackedGround
from crackgauge.registration.transforms import closest

# A path is an array with one row a point. A detection is one run of the network on a frame. After x and y come: the
# index of the detection that first saw the point, the crack's width then, how many detections saw it, its greatest
# width, whether it was confirmed, and whether the network was ever sure enough of it to grade it.
FIRST_DETECTION, FIRST_WIDTH, DETECTIONS, WIDEST, CONFIRMED, GRADED = range(2, 8)
SURE_OPENING_PX = 1.0  # texture that has parted by this much proves a crack
POINT_SPACING_PX = 2
COURSE_PX = 64  # a crack's direction at a point is that of the line fitted to this length of the crack

# Where a crack will run is not known beforehand, so a gauge spans some surface, as a clip gauge does.
GAUGE_REACH_PX = 32
_SPACING_PX, _MOST_STATIONS = 24, 160
_PATH_ERROR = 0.15  # a path's error, as a share of the crack's width when it was first seen


def courses(points: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return a line's smoothed unit tangents at the indices `at`. Its points lie `POINT_SPACING_PX` apart."""
    reach = COURSE_PX // POINT_SPACING_PX // 2
    window = at[:, None] + np.arange(-reach, reach + 1)
    is_on_line = (window >= 0) & (window < len(points))
    around = points.take(window, axis=0, mode="clip") @ (1, 1j)
    offsets = (around - around.mean(axis=1, where=is_on_line, keepdims=True)) * is_on_line
    axis = np.exp(0.5j * np.angle((offsets**2).sum(axis=1)))  # squaring makes opposite directions agree
    axis *= np.where(((around[:, -1] - around[:, 0]) / axis).real < 0, -1, 1)
    return np.column_stack([axis.real, axis.imag])


def spread(values: np.ndarray, at: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """Interpolate rows that are known at the positions `at` onto the positions `onto`."""
    return np.column_stack([np.interp(onto, at, column) for column in values.T])


def evenly(rows: np.ndarray) -> np.ndarray:
    """Resample rows that begin with x and y to points `POINT_SPACING_PX` apart."""
    return resample(rows, POINT_SPACING_PX)


def median_of_three(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Remove single outliers by a running median of three. Tukey's end rule leaves a steady rise as it is."""
    if values.shape[axis] < 3:
        return values
    values = np.moveaxis(values, axis, 0)

    def middle(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))

    steady = np.concatenate([values[:1], middle(values[:-2], values[1:-1], values[2:]), values[-1:]])
    steady[[0, -1]] = middle(values[[0, -1]], steady[[1, -2]], 3 * steady[[1, -2]] - 2 * steady[[2, -3]])
    return np.moveaxis(steady, 0, axis)


def with_a_neighbour(flags: np.ndarray) -> np.ndarray:
    """Return the boolean array with every isolated True, along the last axis, set to False."""
    beside = np.zeros_like(flags)
    beside[..., 1:] = flags[..., :-1]
    beside[..., :-1] |= flags[..., 1:]
    return flags & beside


@dataclass(frozen=True, eq=False)
class StationLine:
    """The measuring points (stations) along one crack.

    For a user's gauge that lies on no crack, it is a single station on a short straight line through the gauge.
    """

    path: np.ndarray  # (N, 2) pixels of the first frame
    at: np.ndarray  # each station's index in the path, rising
    widest_px: float
    is_crack: bool
    is_graded: bool  # in at least one frame, the network was sure enough of the crack to grade it
    seen_share: float  # the share of the network's runs that detected the crack
    was_seen_at_first: np.ndarray  # for each station, whether the network saw it in the first frame
    gauges: tuple[tuple[int, int], ...]  # the index of a user's gauge, and of its station

    @property
    def points(self) -> np.ndarray:
        """The stations' positions (x, y) in the first frame."""
        return self.path[self.at]

    @cached_property
    def tangents(self) -> np.ndarray:
        """The crack's smoothed direction at each station."""
        return courses(self.path, self.at)


def station_bounds(at: np.ndarray, point_count: int) -> np.ndarray:
    """Return the indices that cut a path into one stretch for each measuring point, halfway between those `at`."""
    return np.r_[0, (at[1:] + at[:-1]) // 2, point_count - 1]


def lay_stations(paths: Sequence[np.ndarray], gauges: np.ndarray) -> list[StationLine]:
    """Place measuring points (stations) along each crack's path, and at the user's gauges.

    `gauges` holds N x 2 pixels of the first frame. A gauge gets a station on the nearest crack. If none is near, it
    gets a vertical and a horizontal line of its own.
    """
    places: list[dict[int, int]] = [{} for _ in paths]
    lone = []
    for gauge, point in enumerate(gauges):
        found = [closest(point[None], path[:, :2]) for path in paths]
        beyond_px = [
            distance.item() - _half_width_px(path)[index.item()]
            for path, (distance, index) in zip(paths, found, strict=True)
        ]
        if min(beyond_px, default=np.inf) <= GAUGE_REACH_PX:
            crack = int(np.argmin(beyond_px))
            places[crack][gauge] = found[crack][1].item()
        else:
            lone += [_straight_line(point, direction, gauge) for direction in ((0, 1), (1, 0))]
    step = max(_SPACING_PX / POINT_SPACING_PX, sum(map(len, paths)) / _MOST_STATIONS)
    lines = []
    for path, place in zip(paths, places, strict=True):
        count = max(round(len(path) / step), 3)
        at = np.unique([*((np.arange(count) + 0.5) * len(path) // count), *place.values()]).astype(int)
        on_stations = tuple((gauge, int(np.searchsorted(at, index))) for gauge, index in place.items())
        widest_px, seen_share, graded = path[:, [WIDEST, DETECTIONS, GRADED]].max(axis=0).tolist()
        was_seen = path[at, FIRST_DETECTION] == 0
        lines.append(StationLine(path[:, :2], at, widest_px, True, graded > 0, seen_share, was_seen, on_stations))
    return lines + lone


def _straight_line(point: np.ndarray, direction: tuple[int, int], gauge: int) -> StationLine:
    path = point + np.outer(np.arange(-COURSE_PX // 2, COURSE_PX // 2 + 1, POINT_SPACING_PX), direction)
    return StationLine(path, np.array([len(path) // 2]), 0.0, False, False, 0.0, np.zeros(1, bool), ((gauge, 0),))


def _half_width_px(path: np.ndarray) -> np.ndarray:
    """Return how far from its path a crack's edges may lie in the first frame."""
    return path[:, FIRST_WIDTH] * np.where(path[:, FIRST_DETECTION] == 0, 0.5 + _PATH_ERROR, _PATH_ERROR)


def cracked_ground(paths: Sequence[np.ndarray]) -> CrackedGround:
    """Return where the cracks lie in the first frame. Each is numbered by its place in `paths`."""
    return CrackedGround(
        np.vstack([np.empty((0, 2)), *(path[:, :2] for path in paths)]),
        np.concatenate([np.empty(0), *map(_half_width_px, paths)]),
        np.repeat(np.arange(len(paths)), [len(path) for path in paths]),
    )
