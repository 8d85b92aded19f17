"""Places measuring points (stations) along every crack that either visit reports, in the earlier photo's pixels."""

from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.alignment import AFTER, BEFORE, PhotoMapping
from crackgauge.geometry import Branch
from crackgauge.width.stations import place_stations, running_mean, running_median, station_windows

WIDEST_STEPS = 44  # a wider crack is sampled in steps that are two, four or more times as large
SAME_COURSE_STEPS = 4  # two centrelines are one crack if their edges are no farther apart than this
NO_MATCH = -1


@dataclass(frozen=True, eq=False)
class PairedStations:
    """The measuring points (stations) on both visits' cracks. Every array has one row a station.

    `step_px` is the spacing at which the photos are sampled at a station. Stations on one line are three steps apart.
    """

    line: np.ndarray
    visit: np.ndarray  # BEFORE or AFTER: the visit that reports the line
    crack: np.ndarray  # an index into the earlier visit's cracks followed by the later visit's
    match: np.ndarray  # the index of the other visit's crack at this place, or NO_MATCH
    points: np.ndarray
    tangents: np.ndarray
    length_px: np.ndarray
    step_px: np.ndarray
    widths_px: np.ndarray  # (N, 2), by visit; a visit with no crack here takes the other's width

    @property
    def normals(self) -> np.ndarray:
        """Unit vectors across the crack."""
        return self.tangents[:, ::-1] * (-1, 1)

    def take(self, which: np.ndarray | slice) -> "PairedStations":
        """Return the measuring points that an index array, a mask or a slice selects."""
        return PairedStations(*(getattr(self, field.name)[which] for field in fields(self)))

    def reversed(self) -> "PairedStations":
        """Return the same points for visits in the other order. Those on both visits' cracks stay the earlier's."""
        visit = np.where(self.match == NO_MATCH, 1 - self.visit, BEFORE)
        return replace(self, visit=visit, widths_px=self.widths_px[:, ::-1])


@dataclass(frozen=True, eq=False)
class _Centrelines:
    """All the centreline points of one visit, in the earlier photo's pixels."""

    lines: list[np.ndarray]  # in its own pixels
    crack_of_line: np.ndarray
    points: np.ndarray
    width_px: np.ndarray
    crack: np.ndarray

    def matches_at(
        self, points: np.ndarray, tangents: np.ndarray | float, width_px: np.ndarray, slack_px: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the index and width of the crack at each point, or NO_MATCH and the given width if there is none."""
        if not self.lines:
            return np.full(len(points), NO_MATCH), width_px
        distance_px, nearest = KDTree(self.points).query(points)
        is_match = distance_px < slack_px + (width_px + self.width_px[nearest]) / 2
        beyond_tip_px = np.abs(((points - self.points[nearest]) * tangents).sum(axis=1))
        is_match &= beyond_tip_px < slack_px + 0.1 * width_px
        return np.where(is_match, self.crack[nearest], NO_MATCH), np.where(is_match, self.width_px[nearest], width_px)


def _centrelines(mapping: PhotoMapping, visit: int) -> _Centrelines:
    cracks, lines = mapping.visits[visit].cracks, list(mapping.photos[visit].crack_lines)
    if not lines:
        return _Centrelines([], *[np.zeros(0)] * 4)
    first = len(mapping.visits[BEFORE].cracks) * visit
    crack_of_line = first + np.repeat(np.arange(len(cracks)), [len(crack.branches) for crack in cracks])
    x, y, width_px = (
        np.concatenate([getattr(branch, column) for crack in cracks for branch in crack.along])
        for column in ("x", "y", "width_px")
    )
    points = np.concatenate(lines)
    width_px = width_px[KDTree(np.column_stack([x, y])).query(points)[1]]
    if visit == AFTER:
        points, width_px = mapping.to_before(points), width_px / mapping.registration.zoom
    return _Centrelines(lines, crack_of_line, points, width_px, np.repeat(crack_of_line, list(map(len, lines))))


def _placed(mapping: PhotoMapping, visit: int, own: _Centrelines, other: _Centrelines) -> PairedStations:
    """Place measuring points on one visit's centrelines, and find the other visit's crack at each."""
    slack_px = SAME_COURSE_STEPS * mapping.step_px
    zoom = mapping.registration.zoom if visit == AFTER else 1
    widest_px = np.maximum(own.width_px, other.matches_at(own.points, 0.0, own.width_px, slack_px)[1])
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, own.lines)]))]
    usual_px = np.array([np.sort(widest_px[span])[(span.stop - span.start) * 9 // 10] for span in spans])
    step_px = mapping.step_px * 2 ** np.ceil(np.log2(np.maximum(usual_px / mapping.step_px / WIDEST_STEPS, 1)))
    placed = place_stations(
        [
            Branch(line / (step * zoom), own.width_px[span] / step, np.ones(len(line), bool))
            for line, span, step in zip(own.lines, spans, step_px, strict=True)
        ]
    )
    step_px = step_px[placed.line]
    points, along = placed.points * (step_px * zoom)[:, None], placed.tangents * zoom
    if visit == AFTER:
        along = mapping.registration.to_before(points + along) - mapping.registration.to_before(points)
        points = mapping.to_before(points)
    stretch = np.linalg.norm(along, axis=1).clip(1e-6, None)
    width_px = placed.rough_width_px * step_px
    tangents = along / stretch[:, None]
    match, match_width_px = other.matches_at(points, tangents, width_px, slack_px)
    return PairedStations(
        line=placed.line + len(other.lines) * visit,
        visit=np.full(len(points), visit),
        crack=own.crack_of_line[placed.line],
        match=match,
        points=points,
        tangents=tangents,
        length_px=placed.length_px * step_px * stretch,
        step_px=step_px,
        widths_px=np.column_stack([width_px, match_width_px] if visit == BEFORE else [match_width_px, width_px]),
    )


def place_on_both(mapping: PhotoMapping) -> PairedStations | None:
    """Place measuring points (stations) on the cracks of both visits, or return None if neither has a crack."""
    traces = _centrelines(mapping, BEFORE), _centrelines(mapping, AFTER)
    parts = [_placed(mapping, visit, own, traces[1 - visit]) for visit, own in enumerate(traces) if own.lines]
    if not parts:
        return None
    return PairedStations(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(PairedStations))
    )


def runs(is_in: np.ndarray, line: np.ndarray) -> list[slice]:
    """Return a slice for each run of consecutive True values in `is_in`. A run also ends where `line` changes."""
    is_joined = is_in[1:] & is_in[:-1] & (line[1:] == line[:-1])
    starts, lasts = np.flatnonzero(is_in & ~np.r_[False, is_joined]), np.flatnonzero(is_in & ~np.r_[is_joined, False])
    return [slice(start, last + 1) for start, last in zip(starts.tolist(), lasts.tolist(), strict=True)]


def mean_along(values: np.ndarray, line: np.ndarray, count: int) -> np.ndarray:
    """Return the running mean over `count` rows. The window never mixes rows with different `line` numbers."""
    return running_mean(values, *station_windows(line, count))


def median_along(values: np.ndarray, line: np.ndarray, count: int) -> np.ndarray:
    """Return the running median over `count` values. The window never mixes values with different `line` numbers."""
    return running_median(values[None], *station_windows(line, count))[0]
