"""Trace a mask into cracks and their branches, and bridge the small gaps between them."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from crackgauge.geometry.centrelines import Centrelines, as_steps, centre, centre_roughly, redraw_ends
from crackgauge.geometry.packed import DisjointSets, PackedLines, chains, entered_by, ranges, unit
from crackgauge.geometry.polyline import polyline_length
from crackgauge.geometry.routes import find_routes
from crackgauge.geometry.skeleton import MaskRegions

SHORTEST_CRACK_PX = 3.0  # anything shorter is a speck with no direction
TOUCH_CELL_PX = 8  # pieces within this distance always belong to one crack, and those three times as far never do
GAP_PX = 14.0  # the longest gap that is bridged between hairlines
GAP_WIDTHS = 2.0  # between wider pieces, the gap may be longer by this many mask widths
AIM = np.tan(np.radians(35))  # how far to the side of an end's heading the other end may lie


@dataclass(frozen=True, eq=False)
class Branch:
    """One unbranched centreline.

    Attributes:
        points: An (N, 2) array of (x, y) pixels, about 1 px apart.
        mask_width_px: The mask's width at each point. It only bounds the search for the crack's own width.
        measurable: False at each point near a junction, in a bridged gap, or where a cross-section leaves the photo.
    """

    points: np.ndarray
    mask_width_px: np.ndarray
    measurable: np.ndarray

    def part(self, run: slice) -> "Branch":
        """Return the part of this branch that the slice `run` selects from its points."""
        return Branch(self.points[run], self.mask_width_px[run], self.measurable[run])


@dataclass(frozen=True, eq=False)
class TracedCrack:
    """One crack's centrelines and pixels.

    Attributes:
        branches: The main path, then the side branches from the longest down.
        outlines: The OpenCV contours of the crack's regions in the mask, and of their holes.
    """

    branches: tuple[Branch, ...]
    outlines: tuple[np.ndarray, ...] = field(repr=False)

    @cached_property
    def length_px(self) -> float:
        """The total length of the branches."""
        return sum(polyline_length(branch.points) for branch in self.branches)

    @cached_property
    def box(self) -> tuple[slice, slice]:
        """The rows and columns that hold the crack, so that `photo[crack.box]` has the shape of `crack.mask`."""
        x, y, width, height = cv2.boundingRect(np.concatenate(self.outlines))
        return slice(y, y + height), slice(x, x + width)

    @property
    def mask(self) -> np.ndarray:
        """A boolean array of the crack's own pixels within its bounding `box`.

        It is drawn at each access and not cached, because a box can be as large as the photo.
        """
        rows, columns = self.box
        canvas = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint8)
        cv2.fillPoly(canvas, self.outlines, 1, offset=(-columns.start, -rows.start))
        return canvas.view(bool)


def trace_cracks(mask: np.ndarray) -> list[TracedCrack]:
    """Return the cracks in a two-dimensional mask, longest first. Any value but zero counts as crack."""
    if mask.ndim != 2:
        raise ValueError(f"A mask has rows and columns only, but this one has the shape {mask.shape}.")
    regions = MaskRegions(mask)
    routes = find_routes(regions) if regions.outlines else None
    if routes is None:
        return []
    lines = redraw_ends(regions, routes, centre_roughly(regions, routes))
    lines = centre(regions, lines.respaced())
    partner = _pair_loose_ends(lines, routes.loose)
    bridged = chains(partner)
    lines = _across_gaps(lines, bridged, partner).respaced()

    region_of = routes.region.tolist()
    groups = DisjointSets(max(region_of) + 1)
    for end, other in enumerate(partner):
        if other > end:
            groups.join(region_of[end // 2], region_of[other // 2])
    for one, other in _nearly_touching(regions, sorted(set(region_of))):
        groups.join(one, other)
    outlines: dict[int, list[np.ndarray]] = defaultdict(list)
    for region in sorted(set(region_of)):
        outlines[groups.find(region)] += regions.outlines[region]
    return _gather(lines, [groups.find(region_of[chain[0] // 2]) for chain in bridged], outlines)


def _nearly_touching(regions: MaskRegions, numbers: list[int]) -> list[tuple[int, int]]:
    """Return pairs of region numbers that link all mask regions whose edges lie in neighbouring coarse grid cells."""
    edges = [np.concatenate(regions.outlines[number]).reshape(-1, 2) // TOUCH_CELL_PX for number in numbers]
    cells = np.zeros((regions.height // TOUCH_CELL_PX + 1, regions.width // TOUCH_CELL_PX + 1), np.uint8)
    x, y = np.concatenate(edges).T
    cells[y, x] = 1
    groups, first = cv2.connectedComponents(cells)[1], dict[int, int]()
    return [
        (first.setdefault(group, number), number)
        for number, edge in zip(numbers, edges, strict=True)
        for group in np.unique(groups[edge[:, 1], edge[:, 0]]).tolist()
    ]


def _across_gaps(lines: Centrelines, bridged: list[list[int]], partner: list[int]) -> Centrelines:
    """Join each chain of centrelines in `bridged` into one line, and mark the gaps between them as not measurable."""
    pieces = np.split(lines.packed.index, lines.packed.first[1:])
    measurable = lines.measurable.copy()
    measurable[lines.packed.ends[np.array(partner) >= 0]] = False
    paths = []
    for chain in bridged:
        parts = [entered_by(end, pieces) for end in chain]
        closes = partner[chain[0]] >= 0
        paths.append(np.concatenate([*parts, parts[0][:1]] if closes else parts))
    order = np.concatenate(paths)
    packed = PackedLines([len(path) for path in paths])
    return Centrelines(packed, lines.points[order], lines.width_px[order], measurable[order])


def _gather(lines: Centrelines, crack_of: list[int], outlines: dict[int, list[np.ndarray]]) -> list[TracedCrack]:
    """Group the centrelines into cracks, longest first, and drop cracks shorter than `SHORTEST_CRACK_PX`."""
    packed, xy = lines.packed, lines.points.view(float).reshape(-1, 2)
    steps_px = np.abs(np.diff(lines.points, prepend=0))
    steps_px[packed.first] = 0
    length_px = np.add.reduceat(steps_px, packed.first)
    branches = defaultdict(list)
    for line in np.argsort(-length_px).tolist():
        span = slice(packed.first[line], packed.last[line] + 1)
        branches[crack_of[line]].append(Branch(xy[span], lines.width_px[span], lines.measurable[span]))
    total_px = np.bincount(crack_of, length_px)
    return [
        TracedCrack(tuple(branches[crack]), tuple(outlines[crack]))
        for crack in sorted(branches, key=lambda crack: -total_px[crack])
        if total_px[crack] >= SHORTEST_CRACK_PX
    ]


def _pair_loose_ends(lines: Centrelines, loose: np.ndarray) -> list[int]:
    """Pair the centreline tips that point at each other across a small gap, shortest and best aligned gaps first.

    Returns, for each line end, the number of the end that it is paired with, or -1.
    """
    packed, ends = lines.packed, np.flatnonzero(loose)
    width_px, length_px = packed.mean(lines.width_px)[ends // 2], packed.counts[ends // 2]
    tips = lines.points[packed.ends[ends]]
    behind = packed.shift(packed.ends[ends], packed.inward[ends] * (as_steps(width_px) + 14))
    heading = unit(tips - lines.points[behind])
    limit_px = GAP_PX + GAP_WIDTHS * width_px

    a, b = _nearby(tips, limit_px)
    gap = tips[b] - tips[a]
    from_a, from_b = gap / heading[a], -gap / heading[b]  # real: ahead of the tip; imaginary: to its side
    ahead, aside = np.minimum(from_a.real, from_b.real), (np.abs(from_a.imag) + np.abs(from_b.imag)) / 2
    fits = (
        (np.abs(gap) <= np.minimum(np.minimum(limit_px[a], limit_px[b]), length_px[a] + length_px[b]))
        & (ahead > -1)
        & (aside <= AIM * ahead + 2 + np.minimum(width_px[a], width_px[b]) / 4)
        & ((heading[a] / heading[b]).real < -0.3)
    )
    order = np.argsort((np.abs(gap) + 2 * aside)[fits])
    partner = [-1] * len(loose)
    for one, other in zip(ends[a[fits][order]].tolist(), ends[b[fits][order]].tolist(), strict=True):
        if partner[one] < 0 and partner[other] < 0:
            partner[one], partner[other] = other, one
    return partner


def _nearby(points: np.ndarray, limit_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return index pairs of nearby points, found by a sweep along x.

    The pairs include every two points whose distance is within the `limit_px` of both, and may include others.
    """
    order = np.argsort(points.real)
    x, following = points.real[order], np.arange(len(order)) + 1
    later, earlier = ranges(following, np.searchsorted(x, x + limit_px[order], "right") - following)
    is_near = np.abs(points.imag[order[later]] - points.imag[order[earlier]]) <= limit_px[order[earlier]]
    return order[earlier[is_near]], order[later[is_near]]
