"""Functions on polylines: (N, 2) arrays of (x, y) points in any unit, with y pointing down."""

from collections.abc import Iterable, Sequence

import numpy as np


def arc_lengths(points: np.ndarray) -> np.ndarray:
    """Return the distance along the line from its first point to each point."""
    steps = np.diff(points, axis=0, prepend=points[:1])
    return np.cumsum(np.hypot(steps[:, 0], steps[:, 1]))


def polyline_length(points: np.ndarray) -> float:
    """Return the line's length, which is the sum of its segments' lengths, or zero if it has no points."""
    return float(arc_lengths(points)[-1]) if len(points) else 0.0


def points_at(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the points at these distances along the line. A distance beyond an end gives that end."""
    along = arc_lengths(points)
    return np.column_stack([np.interp(distances, along, coordinate) for coordinate in points.T])


def resample(points: np.ndarray, step: float) -> np.ndarray:
    """Return at least two evenly spaced points from one end of the line to the other, about `step` apart."""
    length = polyline_length(points)
    return points_at(points, np.linspace(0, length, max(round(length / step), 1) + 1))


def unit_tangents(points: np.ndarray) -> np.ndarray:
    """Return the line's unit direction at each point, or (1, 0) where coinciding points give no direction."""
    if len(points) < 2:
        return np.tile([1.0, 0.0], (len(points), 1))
    steps = np.gradient(np.asarray(points, float), axis=0)
    steps[~steps.any(axis=1)] = (1, 0)
    return steps / np.hypot(steps[:, :1], steps[:, 1:])


def orientation_deg(polylines: Iterable[np.ndarray]) -> float:
    """Return the lines' mean axis in degrees, weighted by length: from 0 (horizontal) anticlockwise up to 180."""
    steps = np.concatenate([np.diff(points, axis=0) for points in polylines])
    # Doubling the angles makes opposite directions agree.
    doubled = 2 * np.arctan2(-steps[:, 1], steps[:, 0])
    resultant = np.sum(np.hypot(steps[:, 0], steps[:, 1]) * np.exp(1j * doubled))
    return round(float(np.angle(resultant, deg=True)) / 2, 9) % 180


def nearest_point(polylines: Sequence[np.ndarray], x: float, y: float) -> tuple[int, int, float]:
    """Find the vertex nearest to (x, y) in one or more polylines.

    Returns the index of its polyline, its index within that polyline, and its distance from (x, y).
    """
    distances = [np.hypot(points[:, 0] - x, points[:, 1] - y) for points in polylines]
    line = int(np.argmin([each.min() for each in distances]))
    point = int(distances[line].argmin())
    return line, point, float(distances[line][point])


def runs(chosen: np.ndarray) -> list[slice]:
    """Return a slice for each run of consecutive true values."""
    bounds = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return list(map(slice, bounds[::2], bounds[1::2]))
