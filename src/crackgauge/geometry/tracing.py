"""Traces a mask into cracks and their branches."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from crackgauge.geometry.centrelines import Centrelines, centre, centre_roughly, redraw_ends, steps
from crackgauge.geometry.packed import DisjointSets, PackedLines, chains, entered_by, ranges, unit
from crackgauge.geometry.polyline import polyline_length
from crackgauge.geometry.routes import find_routes
from crackgauge.geometry.skeleton import MaskRegions

SHORTEST_CRACK_PX = 3.0  # anything shorter is a speck with no direction


@dataclass(frozen=True, eq=False)
class Branch:
    points: np.ndarray  # (N, 2): x and y, about 1 px apart
    mask_width_px: np.ndarray  # (N,): rough; a guide for measuring the photo's grey values
    measurable: np.ndarray  # (N,): False near junctions, in bridged gaps and where a section would leave the photo

    def part(self, run: slice) -> "Branch":
        return Branch(self.points[run], self.mask_width_px[run], self.measurable[run])


@dataclass(frozen=True, eq=False)
class TracedCrack:
    branches: tuple[Branch, ...]  # the main path, then the others by falling length
    outlines: tuple[np.ndarray, ...] = field(repr=False)  # OpenCV contours of its pieces and of their holes

    @cached_property
    def length_px(self) -> float:
        return sum(polyline_length(branch.points) for branch in self.branches)

    @cached_property
    def box(self) -> tuple[slice, slice]:
        """Rows and columns: `photo[crack.box]` has the shape of `crack.mask`."""
        x, y, width, height = cv2.boundingRect(np.concatenate(self.outlines))
        return slice(y, y + height), slice(x, x + width)

    @property
    def mask(self) -> np.ndarray:
        """The crack's own pixels within `box`. Drawn on request: one diagonal crack's box is the whole photo."""
        rows, columns = self.box
        canvas = np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint8)
        cv2.fillPoly(canvas, self.outlines, 1, offset=(-columns.start, -rows.start))
        return canvas.view(bool)


def trace_cracks(mask: np.ndarray) -> list[TracedCrack]:
    """The cracks in a two-dimensional mask, longest first. Any value but zero is crack."""
    if mask.ndim != 2:
        raise ValueError(f"A mask has rows and columns only, but this one has the shape {mask.shape}.")
    regions = MaskRegions(mask)
    routes = find_routes(regions) if regions.outlines else None
    if routes is None:
        return []
    lines = redraw_ends(regions, routes, centre_roughly(regions, routes))
    lines = centre(regions, lines.respaced())
    partner = pair_loose_ends(lines, routes.loose)
    bridged = chains(partner)
    lines = _across_gaps(lines, bridged, partner).respaced()

    region_of = routes.region.tolist()
    groups = DisjointSets(max(region_of) + 1)
    for end, other in enumerate(partner):
        if other > end:
            groups.join(region_of[end // 2], region_of[other // 2])
    outlines: dict[int, list[np.ndarray]] = defaultdict(list)
    for region in sorted(set(region_of)):
        outlines[groups.find(region)] += regions.outlines[region]
    return _gather(lines, [groups.find(region_of[chain[0] // 2]) for chain in bridged], outlines)


def _across_gaps(lines: Centrelines, bridged: list[list[int]], partner: list[int]) -> Centrelines:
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


GAP_PX = 14.0  # the longest gap between hairlines
GAP_WIDTHS = 2.0  # and how much longer it may be between wider pieces
AIM = np.tan(np.radians(35))


def pair_loose_ends(lines: Centrelines, loose: np.ndarray) -> list[int]:
    """For each end, the end across the gap, or -1. The shortest, best aimed gaps are taken first."""
    packed, ends = lines.packed, np.flatnonzero(loose)
    width_px, length_px = packed.mean(lines.width_px)[ends // 2], packed.counts[ends // 2]
    tips = lines.points[packed.ends[ends]]
    behind = packed.shift(packed.ends[ends], packed.inward[ends] * (steps(width_px) + 14))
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
    """Index pairs (a < b) that include every b within a's limit, found by sorting the points into bands."""
    band_px, stride = 16, 2 * (points.real.max(initial=0) + limit_px.max(initial=0))
    keys = points.imag // band_px * stride + points.real
    order = np.argsort(keys)
    top, bottom = (((points.imag + side * limit_px) // band_px).astype(int) for side in (-1, 1))
    band, asker = ranges(top, bottom - top + 1)
    centre = band * stride + points.real[asker]
    low, high = (np.searchsorted(keys[order], centre + side * limit_px[asker]) for side in (-1, 1))
    found, query = ranges(low, high - low)
    a, b = asker[query], order[found]
    return a[a < b], b[a < b]
