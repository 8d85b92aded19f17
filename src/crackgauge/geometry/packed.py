"""Thousands of lines packed into one array, so that each step of tracing is a few NumPy calls.

Inside tracing, a point is the complex number x + iy: `abs` is a length, and multiplying by 1j gives a normal.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np


def as_complex(xy: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xy, float).view(complex).ravel()


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.where(vectors == 0, 1, vectors)
    return vectors / np.abs(vectors)


def ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every member of every range, and the number of the range that it belongs to."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner], owner


class PackedLines:
    """Which stretch of a packed array belongs to which line. Line k has the ends 2k (first point) and 2k + 1."""

    def __init__(self, counts: Sequence[int] | np.ndarray) -> None:
        self.counts = np.asarray(counts)
        self.last = np.cumsum(self.counts) - 1
        self.first = self.last - self.counts + 1
        self.ends = np.column_stack([self.first, self.last]).ravel()
        self.inward = np.tile([1, -1], len(self.counts))
        self.index = np.arange(self.counts.sum())

    @cached_property
    def before(self) -> np.ndarray:
        """For each point, how many points of its line come before it."""
        return self.index - self.each_point(self.first)

    @cached_property
    def after(self) -> np.ndarray:
        return self.each_point(self.last) - self.index

    def each_point(self, per_line: np.ndarray) -> np.ndarray:
        return np.repeat(per_line, self.counts)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.first) / self.counts

    def shift(self, index: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """The points so many steps on, stopping at the ends of their lines."""
        return index + np.clip(steps, -self.before[index], self.after[index])

    def window(self, reach: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The first and last point within `reach` points of each point."""
        return self.index - np.minimum(reach, self.before), self.index + np.minimum(reach, self.after)

    def tangents(self, points: np.ndarray, reach: np.ndarray | int) -> np.ndarray:
        low, high = self.window(reach)
        return unit(points[high] - points[low])

    def running_mean(self, values: np.ndarray, reach: np.ndarray | int) -> np.ndarray:
        low, high = self.window(reach)
        sums = np.concatenate([[0], np.cumsum(values)])
        return (sums[high + 1] - sums[low]) / (high + 1 - low)

    def smooth(self, points: np.ndarray, reach: np.ndarray | int, passes: int) -> np.ndarray:
        """Running means whose window narrows towards the ends, so that the ends stay where they are."""
        reach = np.minimum(reach, np.minimum(self.before, self.after))
        low, high, weight = self.index - reach, self.index + reach + 1, 1 / (2 * reach + 1)
        sums = np.zeros(len(points) + 1, points.dtype)
        for _ in range(passes):
            np.cumsum(points, out=sums[1:])
            points = (sums.take(high) - sums.take(low)) * weight
        return points

    def interpolate(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Replaces what is not known by a straight run between its known neighbours. The ends count as known."""
        known = known.copy()
        known[self.ends] = True
        values = values.copy()
        values[~known] = np.interp(self.index[~known], self.index[known], values[known])
        return values

    def respace(self, points: np.ndarray) -> tuple["PackedLines", np.ndarray]:
        """Lines with points about 1 px apart, and each new point's fractional index among the old."""
        steps = np.abs(np.diff(points, prepend=points[0]))
        steps[self.first] = 1
        along = np.cumsum(steps + 1e-6)  # strictly rising, as np.interp needs
        lengths = along[self.last] - along[self.first]
        even = PackedLines(np.maximum(np.rint(lengths).astype(int), 1) + 1)
        wanted = even.each_point(along[self.first]) + even.before * even.each_point(lengths / (even.counts - 1))
        return even, np.interp(wanted, along, self.index)


def chains(partner: Sequence[int]) -> list[list[int]]:
    """Strings lines together. `partner[end]` is the end joined to it, or -1.

    Each chain lists the ends by which it enters its lines; `end ^ 1` is the end by which it leaves.
    """
    used = [False] * (len(partner) // 2)
    loose_ends = [end for end, other in enumerate(partner) if other < 0]
    found = []
    for end in [*loose_ends, *range(0, len(partner), 2)]:  # what the loose ends do not reach is closed
        chain = []
        while end >= 0 and not used[end // 2]:
            used[end // 2] = True
            chain.append(end)
            end = partner[end ^ 1]
        if chain:
            found.append(chain)
    return found


def entered_by(end: int, lines: Sequence[np.ndarray]) -> np.ndarray:
    """The line that has this end, running away from it."""
    return lines[end // 2][::-1] if end % 2 else lines[end // 2]


class DisjointSets:
    """Union-find over the numbers below `count`."""

    def __init__(self, count: int) -> None:
        self._parent = list(range(count))

    def find(self, member: int) -> int:
        while self._parent[member] != member:
            self._parent[member] = self._parent[self._parent[member]]
            member = self._parent[member]
        return member

    def join(self, kept: int, other: int) -> None:
        self._parent[self.find(other)] = self.find(kept)
