"""Turn a mask's skeleton into the paths (routes) that a person would draw along the cracks.

A route runs straight through junctions, and has no spurs: the short false branches that a rough edge causes.
"""

import cmath
import heapq
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from crackgauge.geometry.packed import DisjointSets, PackedLines, chains, entered_by
from crackgauge.geometry.skeleton import MaskRegions, skeleton_lines

# A side branch must reach beyond its parent's edge by BRANCH_PX plus BRANCH_RADII times the parent's half width.
# Anything shorter is a chip or a rough edge.
BRANCH_PX = 4.0
BRANCH_RADII = 1.25
SHARP_FORK_DEG = 60


@dataclass(frozen=True)
class Routes:
    """Paths (routes) of skeleton pixels along the cracks, each of which may run through several junctions.

    Attributes:
        packed: The layout of the routes in `points`.
        points: The pixels of all routes, as complex numbers.
        clear: For each point, whether it lies away from junctions.
        region: For each route, the mask's region that it lies in.
        loose: For each end, whether it is a tip, and so neither at a junction nor part of a ring.
        meets: For each end, the index of the point on another route that it runs into, or -1.
    """

    packed: PackedLines
    points: np.ndarray
    clear: np.ndarray
    region: np.ndarray
    loose: np.ndarray
    meets: np.ndarray


@dataclass(frozen=True)
class _Graph:
    """The skeleton's unbranched lines and the nodes that join them. Ends are numbered as in `PackedLines`."""

    lines: list[np.ndarray]
    node_at: list[int]  # the node at each end
    beyond_px: list[float]  # how far the crack goes on from each end; infinite if it leads to a loop

    def arms(self) -> dict[int, list[int]]:
        """Return, for each node of the skeleton, the numbers of the line ends that meet there."""
        arms = defaultdict(list)
        for end, node in enumerate(self.node_at):
            arms[node].append(end)
        return arms

    def heading(self, end: int, radius_px: float) -> complex:
        """Return the direction in which a line leaves this end, measured outside the junction's radius `radius_px`."""
        line = entered_by(end, self.lines)
        near, far = min(round(radius_px), (len(line) - 1) // 3), min(round(5 * radius_px) + 12, len(line) - 1)
        return line.item(far) - line.item(near)

    def keep(self, numbers: list[int]) -> "_Graph":
        """Return the graph of these lines only."""
        ends = [end for number in numbers for end in (2 * number, 2 * number + 1)]
        lines = [self.lines[number] for number in numbers]
        return _Graph(lines, [self.node_at[end] for end in ends], [self.beyond_px[end] for end in ends])


def find_routes(regions: MaskRegions) -> Routes | None:
    """Return the paths (routes) along the mask's skeleton, joined through junctions, or None if there are none."""
    lines, node_at, node_points = skeleton_lines(regions)
    nodes, radius = node_points.tolist(), regions.radius(node_points).tolist()
    graph = _fuse(_prune(_Graph(lines, node_at, [math.inf] * len(node_at)), nodes, radius))
    graph = _merge_junctions(graph, nodes, radius)
    return _route(graph, radius, regions) if graph.lines else None


def _rough_length(line: np.ndarray) -> float:
    return max(len(line) - 1, abs(line.item(-1) - line.item(0)))


def _degrees_between(a: complex, b: complex) -> float:
    return math.degrees(abs(cmath.phase(a * b.conjugate())))


def _prune(graph: _Graph, nodes: list[complex], radius: list[float]) -> _Graph:
    """Return the skeleton's graph without spurs, the short false branches that a rough edge causes.

    Dead ends are examined shortest first, so that a crack's own tip outlasts the spurs beside it.
    """
    arms, beyond = graph.arms(), list(graph.beyond_px)
    tips: list[tuple[float, int, list[int]]] = []  # length, the end reached, and the ends passed on the way

    def peel(end: int, behind_px: float, trail: list[int]) -> None:
        trail.append(end)
        heapq.heappush(tips, (behind_px + _rough_length(graph.lines[end // 2]), end ^ 1, trail))

    for node, ends in arms.items():
        if len(ends) == 1:
            peel(ends[0], radius[node], [])
    spurs: set[int] = set()
    branches_at: dict[int, list[int]] = defaultdict(list)
    while tips:
        length, end, trail = heapq.heappop(tips)
        node = graph.node_at[end]
        beyond[end] = length
        others = arms[node]
        others.remove(end)
        if len(others) == 1:
            trail += branches_at.pop(node, [])  # if this line proves a spur, its side branches are removed too
            if not math.isfinite(beyond[others[0] ^ 1]):
                peel(others[0], length, trail)
        elif others:
            tip = graph.node_at[trail[0]]
            span = max(abs(nodes[tip] - nodes[node]) + radius[tip], length / 2)  # a spur zigzags inside a wide crack
            if span - radius[node] >= BRANCH_PX + BRANCH_RADII * radius[node]:
                branches_at[node] += trail
            else:
                spurs.update(passed // 2 for passed in trail)
    measured = _Graph(graph.lines, graph.node_at, beyond)
    return measured.keep([number for number in range(len(graph.lines)) if number not in spurs])


def _fuse(graph: _Graph) -> _Graph:
    """Return the graph with two lines joined into one wherever only those two meet at a node."""
    partner = [-1] * len(graph.node_at)
    for ends in graph.arms().values():
        if len(ends) == 2:
            partner[ends[0]], partner[ends[1]] = ends[1], ends[0]
    lines, outer_ends = [], []
    for chain in chains(partner):
        first, *rest = (entered_by(end, graph.lines) for end in chain)
        lines.append(np.concatenate([first, *(line[1:] for line in rest)]) if rest else first)
        outer_ends += [chain[0], chain[-1] ^ 1]
    return _Graph(lines, [graph.node_at[end] for end in outer_ends], [graph.beyond_px[end] for end in outer_ends])


def _merge_junctions(graph: _Graph, nodes: list[complex], radius: list[float]) -> _Graph:
    """Merge the two three-way junctions into which thinning splits a crossing of two cracks.

    The smaller the angle between the cracks, the farther apart the two junctions lie.
    """
    arms, groups, kept = graph.arms(), DisjointSets(len(nodes)), []

    def is_sharp(node: int, stem: int) -> bool:
        prongs = [graph.heading(end, radius[node]) for end in arms[node] if end // 2 != stem]
        return len(prongs) == 2 and _degrees_between(*prongs) < SHARP_FORK_DEG

    for number, line in enumerate(graph.lines):
        a, b = graph.node_at[2 * number : 2 * number + 2]
        apart = max(_rough_length(line), abs(nodes[groups.find(a)] - nodes[groups.find(b)]))
        touching = radius[a] + radius[b] + 4
        one_crossing = apart < touching or (apart < 2.5 * touching and is_sharp(a, number) and is_sharp(b, number))
        if one_crossing and len(arms[a]) > 2 and len(arms[b]) > 2:
            groups.join(*sorted((a, b), key=lambda node: -radius[groups.find(node)]))
        else:
            kept.append(number)
    return _Graph(graph.lines, [groups.find(node) for node in graph.node_at], graph.beyond_px).keep(kept)


def _arm_radii(graph: _Graph, radius: list[float], regions: MaskRegions) -> list[float]:
    """Return the mask's half width a little way in from each line end, plus 2 px so that all hairlines look alike."""
    samples = []
    for end, node in enumerate(graph.node_at):
        line = entered_by(end, graph.lines)
        samples.append(line.item(min(round(3 * radius[node]) + 4, (len(line) - 1) // 2)))
    return (regions.radius(np.array(samples)) + 2).tolist()


def _pair_arms(graph: _Graph, ends: list[int], radius_px: float, arm_px: list[float]) -> list[tuple[int, int]]:
    """Return pairs of line ends at a junction that continue each other: those in line, alike in width, and long."""
    heading = {end: graph.heading(end, radius_px) for end in ends}
    # A route uses two arms, so an arm as long as the second longest gets the full score for length.
    rival_px = sorted(graph.beyond_px[end] for end in ends)[-2]
    if math.isinf(rival_px):
        rival_px = 40 + 10 * radius_px
    options = []
    for a, b in combinations(ends, 2):
        straightness = _degrees_between(heading[a], heading[b]) / 90 - 1  # 0 at a right angle
        persistence = math.sqrt(min(graph.beyond_px[a], graph.beyond_px[b], rival_px) / rival_px)
        likeness = min(arm_px[a], arm_px[b]) / max(arm_px[a], arm_px[b])
        options.append((straightness + 1.5 * persistence + likeness, straightness, a, b))
    pairs: list[tuple[int, int]] = []
    for _, straightness, a, b in sorted(options, reverse=True):
        if not pairs or (straightness > 1 / 3 and not any(a in pair or b in pair for pair in pairs)):
            pairs.append((a, b))
    return pairs


def _route(graph: _Graph, radius: list[float], regions: MaskRegions) -> Routes:
    """Join the skeleton's lines into longer paths (routes), by pairing the lines that continue through a junction."""
    arms, node_at = graph.arms(), graph.node_at
    partner, junction_px = [-1] * len(node_at), [0] * len(node_at)
    arm_px = _arm_radii(graph, radius, regions)
    for node, ends in arms.items():
        if len(ends) > 1:
            for a, b in _pair_arms(graph, ends, radius[node], arm_px):
                partner[a], partner[b] = b, a
        if len(ends) > 2:
            for end in ends:
                junction_px[end] = round(1.2 * radius[node] + 1)

    routes = chains(partner)
    entries = [end for route in routes for end in route]
    lines = [entered_by(end, graph.lines) for end in entries]
    pieces, points = PackedLines([len(line) for line in lines]), np.concatenate(lines)
    piece_ends = np.column_stack([entries, np.array(entries) ^ 1]).ravel()
    margin = np.array(junction_px)[piece_ends]
    clear = (pieces.before >= pieces.each_point(margin[::2])) & (pieces.after >= pieces.each_point(margin[1::2]))

    by_route = PackedLines([len(route) for route in routes])
    packed = PackedLines(np.add.reduceat(pieces.counts, by_route.first))
    piece_nodes, through = np.array(node_at)[piece_ends], np.array(partner)[piece_ends] >= 0
    passage = np.full(len(radius), -1)
    passage[piece_nodes[through]] = pieces.ends[through]
    outer = np.column_stack([2 * by_route.first, 2 * by_route.last + 1]).ravel()
    meets = np.where(through[outer], -1, passage[piece_nodes[outer]])
    return Routes(packed, points, clear, regions.region_at(points[packed.first]), ~through[outer] & (meets < 0), meets)
