"""Redraws the ends of routes. A skeleton stops short, hooks into a corner, or meets its parent too early."""

from dataclasses import dataclass

import numpy as np

from crackgauge.geometry.centring import Centrelines, bulges, cross_sections, steps
from crackgauge.geometry.regions import Regions
from crackgauge.geometry.routes import Routes
from crackgauge.geometry.strands import Strands, ranges, unit

HAIRLINE_PX = 3.5  # up to this width a skeleton has no room to hook
LONGEST_WEDGE_WIDTHS = 8  # a crack that touches the border for longer runs along it, not out of it


@dataclass(frozen=True)
class _Stumps:
    """By end: the last point to be trusted, and the crack's heading and width there."""

    index: np.ndarray
    point: np.ndarray
    heading: np.ndarray
    width_px: np.ndarray


def rough_centrelines(regions: Regions, routes: Routes) -> Centrelines:
    """Centred routes that run from tip, border or parent to tip, border or parent, with their usual width."""
    strands = routes.strands
    sections = cross_sections(regions, routes.points, strands.tangents(routes.points, 3))
    width_px = _width_through_junctions(regions, routes, sections.width_px)
    chipped, usual_px = bulges(strands, width_px)
    points = np.where(routes.clear & ~chipped, sections.middle, routes.points)

    free = (routes.meets < 0) & ~routes.closed.repeat(2)
    stumps = _stumps(routes, points, width_px, usual_px, sections.cut_by_border, free)
    tips = points[strands.ends]
    tips[1::2][routes.closed] = tips[::2][routes.closed]
    tips[free] = _free_tips(regions, stumps.point[free], stumps.heading[free], stumps.width_px[free])
    joined = routes.meets >= 0
    forks, in_fork = _forks(strands, points, usual_px, stumps, routes.meets)
    clear = routes.clear & ~in_fork

    known = clear & ~chipped
    known[stumps.index] = True
    points = strands.interpolate(points, known)
    tips[joined] = points[forks]
    return _with_tips(Centrelines(strands, points, usual_px, clear), stumps.index, tips, ~joined).respaced()


def _width_through_junctions(regions: Regions, routes: Routes, width_px: np.ndarray) -> np.ndarray:
    """A section through a junction may run up the other arm, so the nearest clear point of the route speaks for it."""
    strands = routes.strands
    previous = np.maximum.accumulate(np.where(routes.clear, strands.index, -1))
    following = np.minimum.accumulate(np.where(routes.clear, strands.index, len(width_px))[::-1])[::-1]
    source = np.where(strands.index - previous <= strands.before, previous, following)
    found = np.abs(source - strands.index) <= np.where(source > strands.index, strands.after, strands.before)
    width_px = width_px[np.where(found, source, 0)]
    width_px[~found] = 2 * regions.radius(routes.points[~found])
    return width_px


def _stumps(
    routes: Routes, points: np.ndarray, width_px: np.ndarray, usual_px: np.ndarray, cut: np.ndarray, free: np.ndarray
) -> _Stumps:
    strands = routes.strands
    room = ((strands.counts - 2) * 0.45).astype(int).repeat(2)
    index, end = ranges(np.zeros_like(room), room + 1)
    depth, index = index, strands.ends[end] + strands.inward[end] * index
    halves = Strands(room + 1)

    def first_where(condition: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(np.where(condition, depth, room[end]), halves.first)

    width = np.minimum(width_px[index], 1.5 * usual_px[index])
    in_cap = (
        (width > HAIRLINE_PX) & (np.abs(points[index] - routes.points[strands.ends][end]) < width) & (depth < width)
    )
    cap = np.maximum.reduceat(np.where(in_cap, depth, 0), halves.first)
    wedge = first_where((depth >= cap[end]) & ~cut[index])
    wedge_width = usual_px[strands.ends + strands.inward * wedge]
    runs_out = (wedge > cap) & (wedge < LONGEST_WEDGE_WIDTHS * wedge_width) & (wedge_width > HAIRLINE_PX)
    trim = np.where(runs_out, np.minimum(wedge + steps(wedge_width / 4), room), cap)
    trim = np.where(free, trim, np.where(routes.meets >= 0, first_where(routes.clear[index]), 0))

    stump = strands.ends + strands.inward * trim
    behind = strands.shift(stump, strands.inward * (steps(0.75 * usual_px[stump]) + 4))
    return _Stumps(stump, points[stump], unit(points[stump] - points[behind]), width_px[stump])


def _free_tips(regions: Regions, stumps: np.ndarray, headings: np.ndarray, width_px: np.ndarray) -> np.ndarray:
    """Runs on to the mask's edge; in a round end, to the centre of the rounding."""
    ahead, radius = regions.reach(stumps, headings), width_px / 2
    centres = stumps + headings * np.maximum(ahead - radius, 0)
    corners = sum(regions.reach(centres, headings * np.exp(1j * turn)) for turn in (-np.pi / 4, np.pi / 4)) / 2
    # The corners of a square end lie 1.41 radii from that centre, the flanks of a point 0.71 or less.
    roundness = np.clip(2 - np.abs(corners / radius - 1) / 0.13, 0, 1)
    roundness[regions.at_border(stumps + headings * ahead)] = 0
    return regions.clip(stumps + headings * np.maximum(ahead - np.maximum(roundness * radius, 0.5), 0))


def _forks(
    strands: Strands, points: np.ndarray, width_px: np.ndarray, stumps: _Stumps, meets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The point of its parent that each side branch aims at, and which points lie where the two overlap."""
    joined = meets >= 0
    junction, stump, heading = meets[joined], stumps.point[joined], stumps.heading[joined]
    search = steps(1.5 * (width_px[junction] + stumps.width_px[joined])) + 1
    low, high = strands.shift(junction, -search), strands.shift(junction, search)
    candidate, branch = ranges(low, high - low + 1)
    offset = (points[candidate] - stump[branch]) / heading[branch]
    # Of points nearly in line the nearer wins, so that a branch beside its parent does not run far along it.
    miss = np.abs(offset.imag) + np.where(offset.real > 0, 0.15, -2) * offset.real
    counts = high - low + 1
    forks = candidate[np.lexsort((miss, branch))[np.cumsum(counts) - counts]]
    in_fork = np.zeros(len(points), bool)
    in_fork[ranges(np.minimum(forks, junction), np.abs(forks - junction) + 1)[0]] = True
    return forks, in_fork


def _with_tips(lines: Centrelines, stumps: np.ndarray, tips: np.ndarray, free: np.ndarray) -> Centrelines:
    """Cuts each line back to its stumps, and adds a point at each tip."""
    counts = stumps[1::2] - stumps[::2] + 3
    strands = Strands(counts)
    source, _ = ranges(stumps[::2] - 1, counts)
    source[strands.ends] = stumps
    points, measurable = lines.points[source], lines.measurable[source]
    points[strands.ends] = tips
    measurable[strands.ends] &= free
    return Centrelines(strands, points, lines.width_px[source], measurable)
