"""The typical distance between cracks that run side by side."""

from collections.abc import Sequence

import numpy as np

from crackgauge.geometry.packed import PackedLines, as_complex, unit

PROBES = 256
MOST_SEGMENTS = 4000  # denser lines are thinned out first, to bound the time
NETWORK_SHARE = 0.25  # a crack whose own branches flank this share of it on both sides is map cracking
LEAST_CELLS, STOUT = 4, 0.03  # a cell is stout from this area over its squared girth, as a rectangle of 1 by 6 has
PARALLEL_COSINE = np.cos(np.radians(35))
# Two cracks are neighbours if they run side by side for at least these shares of three lengths: the distance between
# them, the shorter crack's longest branch, and the longest branch of any crack.
SHARE_OF_DISTANCE, SHARE_OF_SHORTER, SHARE_OF_LONGEST = 0.5, 0.4, 0.25


def crack_spacing(cracks: Sequence[Sequence[np.ndarray]], longest: float = np.inf) -> float | None:
    """Return the median distance, at right angles to a crack, to the next crack that runs beside it.

    Pieces that lie end to end, cracks that cross, short fragments and a crack's own side branches are not neighbours.
    The cell walls of a crack network (map cracking) do count as neighbours.

    Args:
        cracks: For each crack, its branches as (N, 2) arrays of points in any unit.
        longest: A longer branch counts as this long, so that one crack along a girder does not make fragments of all
            that cross it.

    Returns:
        The spacing in the points' unit, or None if no crack has a neighbour.
    """
    if sum(map(len, cracks)) < 2:
        return None
    lines = _Lines(cracks, longest)
    # A first estimate says over what stretch a wandering crack's direction should be taken.
    rough = lines.median_distance(stretch=lines.longest * SHARE_OF_LONGEST)
    return rough and (lines.median_distance(stretch=rough) or rough)


class _Lines:
    """The branches of all cracks in one array, with evenly spread points (probes) at which spacing is measured."""

    def __init__(self, cracks: Sequence[Sequence[np.ndarray]], longest: float) -> None:
        lines = [line for crack in cracks for line in crack]
        stride = sum(map(len, lines)) // MOST_SEGMENTS + 1
        lines = [np.concatenate([line[:-1:stride], line[-1:]]) for line in lines]
        packed = PackedLines([len(line) for line in lines])
        self.points = as_complex(np.concatenate(lines))
        self.line_of = packed.each_point(np.arange(len(lines)))
        self.crack_of = np.repeat(np.arange(len(cracks)), [len(crack) for crack in cracks])
        self.along = np.cumsum(np.abs(np.diff(self.points, prepend=self.points[0])))
        self.starts, self.stops = self.along[packed.first], self.along[packed.last]
        self.lengths = self.stops - self.starts
        self.longest = min(self.lengths.max(), longest)
        drawn = np.cumsum(self.lengths)
        wanted = (np.arange(PROBES) + 0.5) / PROBES * drawn[-1]
        self.probe_line = np.searchsorted(drawn, wanted)
        self.probe_along = (self.stops - drawn)[self.probe_line] + wanted

    def headings(self, line: np.ndarray, along: np.ndarray, stretch: float) -> np.ndarray:
        ends = np.clip([along - stretch / 2, along + stretch / 2], self.starts[line], self.stops[line])
        behind, ahead = np.interp(ends, self.along, self.points)
        return unit(ahead - behind)

    def median_distance(self, stretch: float) -> float | None:
        headings = self.headings(self.probe_line, self.probe_along, stretch)
        probe, segment, aside = _crossings(self.points, np.interp(self.probe_along, self.along, self.points), headings)
        line = self.line_of[segment]
        on_another = (line == self.line_of[segment + 1]) & (line != self.probe_line[probe])
        probe, segment, aside, line = (each[on_another] for each in (probe, segment, aside, line))
        home, flank = self.crack_of[self.probe_line], 2 * probe + (aside > 0)
        is_own, distance = self.crack_of[line] == home[probe], np.abs(aside)

        is_enclosed = np.isin(np.arange(2 * PROBES), flank[is_own]).reshape(-1, 2).all(axis=1)
        is_network = np.bincount(home, is_enclosed) >= NETWORK_SHARE * np.bincount(home)
        turn = self.headings(line, self.along[segment], stretch) / headings[probe]
        counted = ~is_own & (np.abs(turn.real) > PARALLEL_COSINE)
        counted[counted] = self._runs_beside(probe[counted], self.crack_of[line[counted]], distance[counted])
        counted |= is_own & is_network[home[probe]]
        nearest = np.full(2 * PROBES, np.inf)
        np.minimum.at(nearest, flank[counted], distance[counted])
        return float(np.median(nearest[np.isfinite(nearest)])) if counted.any() else None

    def _runs_beside(self, probe: np.ndarray, other: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Return whether the crack at each sample point (probe) runs beside crack `other` for long enough to count."""
        home, extent = self.crack_of[self.probe_line[probe]], np.zeros(self.crack_of[-1] + 1)
        np.maximum.at(extent, self.crack_of, self.lengths)
        _, pair = np.unique(home * len(extent) + other, return_inverse=True)
        probes = np.bincount(np.unique(pair * PROBES + probe) // PROBES)[pair]
        shorter = np.minimum(extent[home], extent[other])
        needed = np.maximum(SHARE_OF_DISTANCE * distance, SHARE_OF_SHORTER * shorter)
        return probes * self.lengths.sum() / PROBES >= np.maximum(needed, SHARE_OF_LONGEST * self.longest)


def _crossings(points: np.ndarray, origins: np.ndarray, headings: np.ndarray) -> tuple[np.ndarray, ...]:
    """Find where the line at right angles to each heading, through its origin, passes between two consecutive points.

    Returns, for each crossing, the origin's index, the index of the first of the two points, and the signed distance
    from the origin.
    """
    turn = headings.conj()
    ahead = np.column_stack([headings.real, headings.imag]) @ [points.real, points.imag]
    probe, first = np.divmod(np.flatnonzero(np.diff(ahead > (origins * turn).real[:, None])), len(points) - 1)
    before, after = (points[[first, first + 1]] - origins[probe]) * turn[probe]  # real: ahead; imaginary: aside
    return probe, first, np.imag(before + (after - before) * before.real / (before.real - after.real))


def pattern_spacing(lines: Sequence[np.ndarray], gap: float) -> float | None:
    """Return the typical size of the cells of map cracking, or None if the lines enclose no network of cells.

    A network has at least four cells, not counting the slivers between the strands of a braided crack. A cell's size is
    the square root of its area, and the typical one is the median by area.

    Args:
        lines: (N, 2) arrays of points in any unit.
        gap: Lines that come this near each other count as touching.
    """
    import shapely  # which measuring a photo does not need

    strips = shapely.buffer(
        shapely.simplify([shapely.LineString(line) for line in lines], gap / 4), gap / 2, quad_segs=2
    )
    areas = []
    for network in shapely.get_parts(shapely.union_all(strips)):
        cells = [shapely.Polygon(ring).buffer(gap / 2) for ring in network.interiors]
        stout = [cell.area for cell in cells if cell.area > max(STOUT * cell.convex_hull.length**2, (5 * gap) ** 2)]
        areas += stout if len(stout) >= LEAST_CELLS else []
    if not areas:
        return None
    return float(np.sqrt(np.quantile(areas, 0.5, weights=areas, method="inverted_cdf")))
