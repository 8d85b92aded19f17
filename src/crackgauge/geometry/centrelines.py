"""Turn paths through a mask's skeleton (routes) into smooth centrelines, midway between the edges and out to the tips.

A skeleton follows the pixel grid, and is pulled aside by chips in the crack's edge. At its ends it stops short, hooks
into a corner, or meets the parent branch too early.
"""

from dataclasses import dataclass

import numpy as np

from crackgauge.geometry.packed import PackedLines, ranges, unit
from crackgauge.geometry.routes import Routes
from crackgauge.geometry.skeleton import MaskRegions

CHIP_RATIO = 1.25  # a section this much wider than its neighbours shows a chip, not the crack's course
# Smoothing windows, as shares of the width: one that keeps every bend, one that gives steady normals, and one that
# drops all of an edge's roughness.
FINE_WIDTHS, GUIDE_WIDTHS, COARSE_WIDTHS = 0.03, 0.1, 0.3
HAIRLINE_PX = 3.5  # up to this width a skeleton has no room to hook
ROUND_END_PX = 7.0  # below this width the pixels cannot tell a round end from a square one
CAP_WIDTHS = 0.9  # nearer than this to a blunt end, the skeleton is bending towards a corner
LONGEST_WEDGE_WIDTHS = 8  # a crack that touches the border for longer, or without narrowing, runs along it


@dataclass(frozen=True)
class _CrossSections:
    """The mask's cross-section at each centreline point: its midpoint, its width, and if the photo's border cuts it."""

    middle: np.ndarray
    width_px: np.ndarray
    cut_by_border: np.ndarray


@dataclass(frozen=True)
class Centrelines:
    """Many centrelines in one array, with the mask's width at each point and whether the crack can be measured there.

    Each point is the complex number x + iy. `packed` says where each line starts and ends in the arrays.
    """

    packed: PackedLines
    points: np.ndarray
    width_px: np.ndarray
    measurable: np.ndarray

    def respaced(self) -> "Centrelines":
        """Return the same lines with points about 1 px apart."""
        even, where = self.packed.respace(self.points)
        low = np.minimum(where.astype(int), len(self.points) - 2)
        share = where - low
        points, width_px = (each[low] + np.diff(each)[low] * share for each in (self.points, self.width_px))
        measurable = (self.measurable[low] | (share > 0.99)) & (self.measurable[low + 1] | (share < 0.01))
        return Centrelines(even, points, width_px, measurable)


def as_steps(distance_px: np.ndarray) -> np.ndarray:
    """Round distances in pixels to whole numbers of centreline points, which lie about 1 px apart."""
    return np.rint(distance_px).astype(int)


def _cross_sections(regions: MaskRegions, points: np.ndarray, tangents: np.ndarray) -> _CrossSections:
    """Return the mask's midpoint and width at each point, measured at right angles to the point's tangent."""
    normals = 1j * tangents
    right, left = regions.reach(np.concatenate([points, points]), np.concatenate([normals, -normals])).reshape(2, -1)
    cut = regions.at_border(points + right * normals) | regions.at_border(points - left * normals)
    return _CrossSections(points + normals * (right - left) / 2, right + left, cut)


def centre_roughly(regions: MaskRegions, routes: Routes) -> Centrelines:
    """Move the skeleton's paths (routes) roughly to the middle of the mask, well enough to give their ends a direction.

    The result also has the mask's width at each point, with chips in the crack's edges smoothed away.
    """
    packed = routes.packed
    sampled = np.minimum(packed.before, packed.after) % 8 == 0
    width_px = np.zeros(len(sampled))
    width_px[sampled] = 2 * regions.radius(routes.points[sampled])
    width_px = packed.interpolate(width_px, sampled)

    # Thinning leaves a wide crack's skeleton in straight runs at multiples of 45 degrees.
    reach = as_steps(2 * GUIDE_WIDTHS * packed.running_mean(width_px, as_steps(width_px) + 4))
    guide = packed.smooth(routes.points, reach, passes=2)
    sections = _cross_sections(regions, guide, packed.tangents(guide, reach + 2))
    # A section near a junction or a corner may run up the other arm.
    square = routes.clear & (sections.width_px > 0) & (sections.width_px < 1.5 * width_px + 2)
    width_px = _without_chips(packed, np.where(square, sections.width_px, width_px))
    sound = square & _agrees(sections.width_px, width_px)
    points = _shifted(packed, guide, sections.middle, sound)
    points = packed.smooth(points, reach // 2, passes=1)
    return Centrelines(packed, points, width_px, ~sections.cut_by_border)


def centre(regions: MaskRegions, lines: Centrelines) -> Centrelines:
    """Move lines to midway between the mask's edges, and smooth them. Their ends do not move.

    The lines must already be roughly in place, with evenly spaced points.
    """
    packed = lines.packed
    reach = np.maximum(as_steps(GUIDE_WIDTHS * lines.width_px), 1)
    guide = packed.smooth(lines.points, reach, passes=2)
    sections = _cross_sections(regions, guide, packed.tangents(guide, 2 * reach))
    measurable = lines.measurable & ~sections.cut_by_border
    seen = measurable & (sections.width_px > 0)
    sound = seen & _agrees(sections.width_px, lines.width_px)
    middles = _shifted(packed, guide, sections.middle, sound)
    half_px = packed.interpolate(np.where(sound, sections.width_px, lines.width_px), sound) / 2
    points = _shared_course(packed, middles, half_px, lines.width_px)
    width_px = np.where(seen, np.minimum(sections.width_px, 4 * lines.width_px + 1), lines.width_px)
    return Centrelines(packed, regions.clip(points), width_px, measurable)


def _low_pass(packed: PackedLines, values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Smooth the values, then add back the smoothed remainder, which restores the long bends."""
    smoothed = packed.smooth(values, reach, passes=2)
    return smoothed + packed.smooth(values - smoothed, reach, passes=2)


def _shared_course(packed: PackedLines, middles: np.ndarray, half_px: np.ndarray, width_px: np.ndarray) -> np.ndarray:
    """Return the smoothed midpoints of the mask's cross-sections, without the wiggles that a rough edge causes.

    A bend shorter than the crack's width is kept only as far as both edges follow it. Roughness on one edge moves the
    midpoint and the half width equally, whereas a true bend moves only the midpoint.
    """
    fine, coarse = (np.maximum(as_steps(share * width_px), 1) for share in (FINE_WIDTHS, COARSE_WIDTHS))
    course = _low_pass(packed, middles, coarse)
    bends = _low_pass(packed, middles, fine) - course
    roughness = _low_pass(packed, half_px, fine) - _low_pass(packed, half_px, coarse)
    bend_power, rough_power = (
        packed.running_mean(np.abs(np.gradient(each)) ** 2, 10 * coarse) for each in (bends, roughness)
    )
    # The two powers are noisy estimates, so the margin of 1.5 keeps chance from passing as a bend.
    return course + bends * np.clip(1 - 1.5 * rough_power / (bend_power + 1e-9), 0, 1)


def _without_chips(packed: PackedLines, width_px: np.ndarray) -> np.ndarray:
    reach = as_steps(width_px) + 4
    around = packed.running_mean(width_px, 2 * reach)
    return packed.running_mean(np.minimum(width_px, CHIP_RATIO * around), reach // 2)


def _agrees(section_px: np.ndarray, usual_px: np.ndarray) -> np.ndarray:
    return (section_px < CHIP_RATIO * usual_px + 1.5) & (section_px > usual_px / CHIP_RATIO - 1.5)


def _shifted(packed: PackedLines, guide: np.ndarray, middles: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Return the `guide` points moved to the mask's midpoints (`middles`) wherever `sound` says those are reliable.

    The other points get a shift interpolated from their neighbours. The ends of each line do not move.
    """
    shifts = np.where(sound, middles - guide, 0)
    shifts[packed.ends] = 0
    return guide + packed.interpolate(shifts, sound)


@dataclass(frozen=True)
class _Stumps:
    """For each line end, the last reliable skeleton point (its stump), and the crack's direction and width there."""

    index: np.ndarray
    point: np.ndarray
    heading: np.ndarray
    width_px: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "_Stumps":
        return _Stumps(self.index[chosen], self.point[chosen], self.heading[chosen], self.width_px[chosen])


def redraw_ends(regions: MaskRegions, routes: Routes, lines: Centrelines) -> Centrelines:
    """Redraw each line's ends so that they reach the crack's tip, the photo's border or the parent branch's centre."""
    packed, loose, joined = routes.packed, routes.loose, routes.meets >= 0
    stumps = _stumps(regions, routes, lines)
    forks, in_fork = _forks(lines, stumps[joined], routes.meets[joined])
    clear = routes.clear & ~in_fork
    known = clear.copy()
    known[stumps.index] = True
    points = packed.interpolate(lines.points, known)

    tips = points[packed.first].repeat(2)  # a closed ring keeps its first point; all other ends are replaced
    tips[loose] = _loose_tips(regions, stumps[loose])
    tips[joined] = points[forks]

    counts = stumps.index[1::2] - stumps.index[::2] + 3
    redrawn, (source, _) = PackedLines(counts), ranges(stumps.index[::2] - 1, counts)
    source[redrawn.ends] = stumps.index
    points, clear = points[source], clear[source]
    points[redrawn.ends] = tips
    clear[redrawn.ends[joined]] = False
    return Centrelines(redrawn, points, lines.width_px[source], clear)


def _stumps(regions: MaskRegions, routes: Routes, lines: Centrelines) -> _Stumps:
    """Return, for each line end, the first skeleton point that is clear of a blunt tip, the border or a junction."""
    packed = routes.packed
    room = ((packed.counts - 2) * 0.45).astype(int).repeat(2)
    depth, end = ranges(np.zeros_like(room), room + 1)
    index, starts = packed.ends[end] + packed.inward[end] * depth, np.cumsum(room + 1) - room - 1

    def first_where(condition: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(np.where(condition, depth, room[end]), starts)

    tips, width_px = routes.points[packed.ends], lines.width_px[index]
    to_edge_px = np.maximum(np.abs(routes.points[index] - tips[end]), depth) + regions.radius(tips)[end]
    in_cap = (width_px > HAIRLINE_PX) & (to_edge_px < CAP_WIDTHS * width_px)
    off_border = lines.measurable[index] & (regions.to_border(lines.points[index]) > 0.6 * width_px)
    in_cap |= (width_px > HAIRLINE_PX) & ~off_border & (depth < 1.5 * width_px)
    cap = np.maximum.reduceat(np.where(in_cap, depth, 0), starts)
    # Where a crack leaves the photo at a slant, the skeleton follows the wedge between one edge and the border.
    wedge = first_where((depth >= cap[end]) & off_border)
    wedge_px, near_tip_px = width_px[starts + wedge], width_px[starts + wedge // 4]
    longest = np.where(near_tip_px < wedge_px / 2, LONGEST_WEDGE_WIDTHS, 2) * wedge_px
    runs_out = (wedge > cap) & (wedge < longest) & (wedge_px > HAIRLINE_PX)
    trim = np.where(runs_out, np.minimum(wedge + as_steps(wedge_px / 8), room), cap)
    trim = np.where(routes.loose, trim, np.where(routes.meets >= 0, first_where(routes.clear[index]), 0))

    stump = packed.ends + packed.inward * trim
    behind = packed.shift(stump, packed.inward * (as_steps(0.3 * lines.width_px[stump]) + 4))
    return _Stumps(stump, lines.points[stump], unit(lines.points[stump] - lines.points[behind]), lines.width_px[stump])


def _loose_tips(regions: MaskRegions, stumps: _Stumps) -> np.ndarray:
    """Return each crack tip's position, found by extending the line from its last reliable point (stump).

    The tip lies at the mask's edge or, if the end is round, at the centre of the rounding.
    """
    radius, heading = stumps.width_px / 2, stumps.heading
    wide = stumps.width_px > HAIRLINE_PX
    knee = stumps.point + heading * np.maximum(regions.reach(stumps.point, heading) - radius, 0)
    # One more section, a radius short of the end, lets the line follow a bend.
    section = _cross_sections(regions, knee, heading)
    whole = wide & ~section.cut_by_border & (np.abs(section.width_px - stumps.width_px) < radius / 2)
    knee = np.where(whole, section.middle, knee)
    heading = unit(knee - stumps.point + heading * radius / 2)
    ahead = regions.reach(knee, heading)
    tips = knee + heading * np.maximum(ahead - 0.5, 0)  # the centre of the last pixel

    leaves = regions.at_border(knee + heading * ahead)
    inside, outside = (stumps.width_px > ROUND_END_PX) & ~leaves, wide & leaves
    tips[outside] = _middle_of_mouth(regions, regions.clip(knee + heading * ahead)[outside], radius[outside])
    centres, roundness = _fit_round_ends(regions, knee[inside], heading[inside], radius[inside])
    tips[inside] += roundness * (centres - tips[inside])
    return regions.clip(tips)


def _middle_of_mouth(regions: MaskRegions, exits: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Move each point where a crack leaves the photo to midway between its edges, if both cross the border nearby."""
    on_side = (exits.real == 0) | (exits.real == regions.width - 1)
    mouth = _cross_sections(regions, exits, np.where(on_side, 1, 1j))  # `cut_by_border` only in a photo's corner
    return np.where(mouth.cut_by_border | (np.abs(mouth.middle - exits) > 2 * radius), exits, mouth.middle)


def _fit_round_ends(
    regions: MaskRegions, knees: np.ndarray, headings: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a circle to the mask's outline at each crack end. Return the centres, and each fit's quality from 0 to 1."""
    fan = headings[:, None] * np.exp(1j * np.radians(np.linspace(-80, 80, 11)))
    edge = fan * regions.reach(knees.repeat(fan.shape[1]), fan.ravel()).reshape(fan.shape)
    terms = np.stack([2 * edge.real, 2 * edge.imag, np.ones(edge.shape)], axis=1)
    normal_matrix = terms @ terms.mT + 1e-6 * np.eye(3)
    x, y, _ = np.linalg.solve(normal_matrix, terms @ np.abs(edge[..., None]) ** 2)[..., 0].T
    spokes = np.abs(edge - (x + 1j * y)[:, None])
    misfit = (spokes.std(axis=1) - 0.2) / radius  # about 0.09 for a square end; 0.2 px comes from the pixel grid
    same_size = np.abs(spokes.mean(axis=1) / radius - 1) < 0.3
    return knees + x + 1j * y, np.clip((0.055 - misfit) / 0.03, 0, 1) * same_size


def _forks(lines: Centrelines, stumps: _Stumps, junction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find where each side branch joins its parent branch.

    Returns the index of the parent's point that each side branch aims at, and a boolean for every point that says
    whether it lies between such a point and the skeleton's own junction.
    """
    search = as_steps(1.5 * (lines.width_px[junction] + stumps.width_px)) + 1
    low = lines.packed.shift(junction, -search)
    counts = lines.packed.shift(junction, search) - low + 1
    candidate, branch = ranges(low, counts)
    offset = (lines.points[candidate] - stumps.point[branch]) / stumps.heading[branch]
    # Of points nearly in line the nearer wins, so that a branch beside its parent does not run far along it.
    miss = np.abs(offset.imag) + np.where(offset.real > 0, 0.15, -2) * offset.real
    forks = candidate[np.lexsort((miss, branch))[np.cumsum(counts) - counts]]
    in_fork = np.zeros(len(lines.points), bool)
    in_fork[ranges(np.minimum(forks, junction), np.abs(forks - junction) + 1)[0]] = True
    return forks, in_fork
