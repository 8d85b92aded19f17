"""Array tools that let tracing treat thousands of lines in a few NumPy calls.

Inside tracing, a point is the complex number x + iy, so `abs` gives a length and multiplying by 1j gives a normal.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np


def as_complex(xy: np.ndarray) -> np.ndarray:
    """Turn an (N, 2) array of points into N complex numbers."""
    return np.ascontiguousarray(xy, float).view(complex).ravel()


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale complex vectors to length 1. A zero vector becomes 1."""
    vectors = np.where(vectors == 0, 1, vectors)
    return vectors / np.abs(vectors)


def ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the integer ranges with these starts and lengths.

    Returns all their integers, and for each integer the index of the range that it came from.
    """
    owner = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner], owner


class PackedLines:
    """The layout of many lines whose points are stored one after another in a single array.

    Line k has two numbered ends: 2k at its first point, and 2k + 1 at its last. So `end ^ 1` is the opposite end.

    Attributes:
        counts: The number of points in each line.
        first: The index of each line's first point.
        last: The index of each line's last point.
        ends: The index of the point at each end.
        inward: For each end, the step (1 or -1) that leads into its line.
        index: The indices of all points.
    """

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
        """For each point, how many points of its line come after it."""
        return self.each_point(self.last) - self.index

    def each_point(self, per_line: np.ndarray) -> np.ndarray:
        """Repeat each line's value for all of its points."""
        return np.repeat(per_line, self.counts)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the points' values for each line."""
        return np.add.reduceat(values, self.first) / self.counts

    def shift(self, index: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """Return the indices that lie `steps` points on from `index`, stopping at the ends of their lines."""
        return index + np.clip(steps, -self.before[index], self.after[index])

    def window(self, reach: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each point, the first and last index that lie within `reach` points of it on the same line."""
        return self.index - np.minimum(reach, self.before), self.index + np.minimum(reach, self.after)

    def tangents(self, points: np.ndarray, reach: np.ndarray | int) -> np.ndarray:
        """Return each point's unit direction, from the point `reach` before it to the point `reach` after it."""
        low, high = self.window(reach)
        return unit(points[high] - points[low])

    def running_mean(self, values: np.ndarray, reach: np.ndarray | int) -> np.ndarray:
        """Return, for each point, the mean of the values within `reach` points of it on the same line."""
        low, high = self.window(reach)
        sums = np.concatenate([[0], np.cumsum(values)])
        return (sums[high + 1] - sums[low]) / (high + 1 - low)

    def smooth(self, points: np.ndarray, reach: np.ndarray | int, passes: int) -> np.ndarray:
        """Smooth each line by repeated running means. The window narrows near a line's ends, so they do not move."""
        reach = np.minimum(reach, np.minimum(self.before, self.after))
        low, high, weight = self.index - reach, self.index + reach + 1, 1 / (2 * reach + 1)
        sums = np.zeros(len(points) + 1, points.dtype)
        for _ in range(passes):
            np.cumsum(points, out=sums[1:])
            points = (sums.take(high) - sums.take(low)) * weight
        return points

    def interpolate(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Replace the values that are not `known` by linear interpolation. Each line's ends count as known."""
        known = known.copy()
        known[self.ends] = True
        values = values.copy()
        values[~known] = np.interp(self.index[~known], self.index[known], values[known])
        return values

    def respace(self, points: np.ndarray) -> tuple["PackedLines", np.ndarray]:
        """Plan a resampling of the lines to points about 1 px apart.

        Returns the new layout, and each new point's position as a fractional index into the old `points`.
        """
        steps = np.abs(np.diff(points, prepend=points[0]))
        steps[self.first] = 1
        along = np.cumsum(steps + 1e-6)  # strictly rising, as np.interp needs
        lengths = along[self.last] - along[self.first]
        even = PackedLines(np.maximum(np.rint(lengths).astype(int), 1) + 1)
        wanted = even.each_point(along[self.first]) + even.before * even.each_point(lengths / (even.counts - 1))
        return even, np.interp(wanted, along, self.index)


def chains(partner: Sequence[int]) -> list[list[int]]:
    """Group lines that are joined end to end into ordered chains.

    Args:
        partner: For each end, numbered as in `PackedLines`, the end that is joined to it, or -1.

    Returns:
        For each chain, one end for each of its lines in order: the end at which a walk along the chain enters the line.
    """
    used = [False] * (len(partner) // 2)
    loose_ends = [end for end, other in enumerate(partner) if other < 0]
    found = []
    for end in [*loose_ends, *range(0, len(partner), 2)]:  # lines that no loose end reaches form rings
        chain = []
        while end >= 0 and not used[end // 2]:
            used[end // 2] = True
            chain.append(end)
            end = partner[end ^ 1]
        if chain:
            found.append(chain)
    return found


def entered_by(end: int, lines: Sequence[np.ndarray]) -> np.ndarray:
    """Return the points of the line that has this end, starting from that end. Line k has the ends 2k and 2k + 1."""
    return lines[end // 2][::-1] if end % 2 else lines[end // 2]


class DisjointSets:
    """Union-find over the integers below `count`. SciPy has one too, but is slow to import."""

    def __init__(self, count: int) -> None:
        self._parent = list(range(count))

    def find(self, member: int) -> int:
        """Return the integer that represents this member's set."""
        while self._parent[member] != member:
            self._parent[member] = self._parent[self._parent[member]]
            member = self._parent[member]
        return member

    def join(self, kept: int, other: int) -> None:
        """Merge two members' sets. The representative of `kept` represents the result."""
        self._parent[self.find(other)] = self.find(kept)
