"""The geometry of joining cracks into one, and of splitting a crack where a line crosses it."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import Delaunay, KDTree

from crackgauge.cracks import SPLIT, MeasuredCrack
from crackgauge.geometry import TracedCrack
from crackgauge.geometry.polyline import runs
from crackgauge.width import WidthSeries

SHORTEST_PART_PX = 12  # a split leaves nothing shorter as a crack by itself
_TOUCHING_PX = 2.5  # a branch that ends this close to another is attached to it
_LEAST_SHARED_PX = 0.01  # a measuring point goes to each part that has this much of the stretch that it stands for


def _pixels(crack: TracedCrack) -> np.ndarray:
    rows, columns = crack.box
    return np.argwhere(crack.mask)[:, ::-1] + (columns.start, rows.start)


def _outlines(pixels: np.ndarray) -> tuple[np.ndarray, ...]:
    corner = pixels.min(axis=0)
    canvas = np.zeros((pixels.max(axis=0) - corner + 1)[::-1], np.uint8)
    canvas[tuple((pixels - corner).T[::-1])] = 1
    return tuple(cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner.tolist())[0])


def joined_outlines(cracks: Sequence[TracedCrack]) -> tuple[np.ndarray, ...]:
    """Return the outlines of all these cracks' pixels together. A gap between two cracks stays a gap."""
    return _outlines(np.concatenate(list(map(_pixels, cracks))))


def _graph(links: np.ndarray, weights: np.ndarray, count: int) -> coo_array:
    return coo_array((weights, tuple(links.T.astype(np.int32))), (count, count))


def _links(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the pairs of indices of centreline points that hold a crack together.

    They run along each branch, from its ends to the branches that it touches, and over the shortest gaps between
    pieces. `starts` has the index of each branch's first point, and then the number of points.
    """
    along = np.setdiff1d(np.arange(len(points)), starts)
    ends = np.concatenate([starts[:-1], starts[1:] - 1])
    touched = KDTree(points).query_ball_point(points[ends], _TOUCHING_PX)
    corners = Delaunay(points, qhull_options="QJ").simplices  # the shortest gaps are among its triangles' sides
    sides = np.unique(np.sort(corners[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    lengths_px = np.linalg.norm(points[sides[:, 0]] - points[sides[:, 1]], axis=1)
    tree = minimum_spanning_tree(_graph(sides, 1 + lengths_px, len(points)))  # a weight of 0 would mean no link
    return np.concatenate(
        [
            np.column_stack([along - 1, along]),
            np.column_stack([np.repeat(ends, list(map(len, touched))), np.concatenate(touched)]),
            np.column_stack(tree.nonzero()),
        ]
    )


def split_by(crack: MeasuredCrack, line: np.ndarray) -> list[MeasuredCrack] | None:
    """Split a crack where a line of (x, y) points crosses it, or crosses a gap between its pieces.

    Returns:
        Its parts, longest first and all with its number. That is the crack alone if it holds together round a loop, or
        if only a stub would be cut off. None if the line does not cross the crack.
    """
    points = crack.points
    if len(points) < SHORTEST_PART_PX:
        return None
    starts = np.cumsum([0, *map(len, crack.lines_px)])
    links, knife = _links(points, starts), shapely.LineString(line)
    shapely.prepare(knife)
    is_cut = shapely.intersects(knife, shapely.linestrings(points[links]))
    if not is_cut.any():
        return None
    kept = links[~is_cut]
    _, part_of = connected_components(_graph(kept, np.ones(len(kept)), len(points)), directed=False)
    is_stub = np.bincount(part_of)[part_of] < SHORTEST_PART_PX
    if len(numbers := np.unique(part_of[~is_stub])) < 2:
        return [crack]
    part_of, nearest = part_of[~is_stub], KDTree(points[~is_stub])
    pixels = _pixels(crack.traced)
    part_of_pixel, part_of = part_of[nearest.query(pixels)[1]], part_of[nearest.query(points)[1]]
    parts = [
        _part(crack, np.split(part_of == number, starts[1:-1]), pixels[part_of_pixel == number]) for number in numbers
    ]
    return sorted(parts, key=lambda part: -part.traced.length_px)


def _part(crack: MeasuredCrack, is_own: Sequence[np.ndarray], pixels: np.ndarray) -> MeasuredCrack:
    """Return the part of a crack that has these pixels, and the centreline points that `is_own` marks in each branch.

    It keeps the widths that were measured on the whole crack, since measuring a piece again would change them.
    """
    # Each piece keeps the step to the next piece's first point, so that no length is lost.
    pieces = [
        (index, slice(run.start, min(run.stop + 1, len(own))))
        for index, own in enumerate(is_own)
        for run in runs(own)
        if run.start < len(own) - 1
    ]
    pieces.sort(key=lambda piece: piece[1].start - piece[1].stop)
    branches = tuple(crack.traced.branches[index].part(run) for index, run in pieces)
    if not len(pixels):  # it lies wholly in a gap that the tracing bridged
        pixels = np.rint(np.concatenate([branch.points for branch in branches])).astype(int)
    return replace(
        crack,
        traced=TracedCrack(branches, _outlines(pixels)),
        widths=[_between(crack.widths[index], *crack.arcs_px[index][run][[0, -1]]) for index, run in pieces],
        changes=tuple(dict.fromkeys((*crack.changes, SPLIT))),
        parts=tuple(crack.parts[index] for index, _ in pieces) if crack.parts else (),
    )


def _between(series: WidthSeries, start_px: float, stop_px: float) -> WidthSeries:
    """Return the widths between two distances along their line."""
    ends_px = np.cumsum(series.length_px)
    shared_px = np.minimum(ends_px, stop_px) - np.maximum(ends_px - series.length_px, start_px)
    kept = shared_px >= min(shared_px.max(), _LEAST_SHARED_PX)
    cut = replace(series, length_px=np.maximum(shared_px, _LEAST_SHARED_PX))
    return WidthSeries(**{name: values[kept] for name, values in vars(cut).items()})
