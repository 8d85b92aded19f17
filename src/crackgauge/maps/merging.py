"""Merges the centrelines of overlapping photos, so that each stretch of crack is one line on the face.

The photos are taken from the finest to the coarsest. Where a photo's line follows one that is already on the face, it
only counts as another sighting of that line. Everywhere else it is added.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import sparse
from scipy.spatial import KDTree

from crackgauge.geometry.packed import as_complex
from crackgauge.geometry.polyline import runs
from crackgauge.maps.traces import STEP_PX, Traces, View

# Distances are in pixels of the coarser photo.
_SAME_LINE_PX, _SAME_LINE_WIDTHS = 4.0, 0.6  # two tracings of one crack lie this close once they are aligned
_DETOUR = 2.5  # and may part by this many times as much, as round a grain
_OTHER_ROUTE = 6.0  # or this many, if they meet again and neither photo shows both routes
# Relief and the misfit of the photos shift a line by up to this much, plus this many times the photo's usual misfit.
_SHIFT_PX, _SHIFT_ERRORS, _FARTHEST_SHIFT_PX = 8.0, 3.0, 40.0
_SHIFT_BIN_PX, _WINDOW_PX, _WINDOW_STEP = 2.0, 60.0, 16
_LEAST_VOTES, _LEAST_VOTE_SHARE, _SHIFT_COST = 6, 0.4, 0.3
_PARALLEL_COSINE = np.cos(np.radians(45))
_FOLLOWING_POINTS = 4  # a line that stays close for fewer points only crosses
_TIP_POINTS = 3


@dataclass(frozen=True, eq=False)
class Merged:
    """The lines of a face, made of those points of the photos' `Traces` that were kept.

    Attributes:
        xy: The place of every point of the traces, after its line was aligned with the lines on the face.
        pieces: The lines, as indices of points. A piece that leaves another starts with a point of that other.
        kept: For each sighting, the kept point. Each photo has at most one sighting of a point.
        seen: For each sighting, the point of the photo that shows it. A kept point is a sighting of itself.
    """

    xy: np.ndarray
    pieces: list[np.ndarray]
    kept: np.ndarray
    seen: np.ndarray


def merge(views: Sequence[View], traces: Traces) -> Merged:
    """Merge the lines of a face's photos. Each photo is compared only with the lines near it."""
    merger = _Merger(traces)
    outlines = shapely.STRtree([view.outline for view in views])
    for index in np.argsort([view.typical_pixel * view.blur_px for view in views], kind="stable").tolist():
        view = views[index]
        reach = _FARTHEST_SHIFT_PX * view.typical_pixel
        merger.add(index, view.placement.error / view.step, outlines.query(view.outline, "dwithin", reach).tolist())
    kept, seen = np.concatenate(merger.sightings, axis=1)
    return Merged(merger.xy, merger.pieces, kept, seen)


class _Merger:
    def __init__(self, traces: Traces) -> None:
        self.traces, self.xy = traces, traces.xy.copy()
        self.pieces: list[np.ndarray] = []
        self.sightings: list[np.ndarray] = []
        self._kept_by_view: dict[int, np.ndarray] = {}
        self._piece_of = np.full(len(traces), -1)
        self._outwards = np.zeros(len(traces), np.complex64)  # at a free end of a piece, the direction beyond it

    def add(self, view: int, error: float, neighbours: Sequence[int]) -> None:
        """Add one photo's lines. `error` is its usual misfit, and `neighbours` are the photos that it overlaps."""
        traces, own = self.traces, self.traces.of_view(view)
        if not len(own):
            return
        old = np.concatenate([own[:0], *(self._kept_by_view.get(other, own[:0]) for other in neighbours)])
        twin, is_beside, distance = np.full(len(own), -1), np.zeros(len(own), bool), np.full(len(own), np.inf)
        if len(old):
            pixel = float(max(np.median(traces.pixel[own]), np.median(traces.pixel[old])))
            reach = min(_SHIFT_PX * pixel + _SHIFT_ERRORS * error, _FARTHEST_SHIFT_PX * pixel)
            self.xy[own] += _shifts(traces, own, self.xy[old], traces.heading[old], pixel, reach)
            twin, is_beside, distance = self._twins(own, old)
        is_new = np.zeros(len(own), bool)
        for line in np.split(np.arange(len(own)), np.flatnonzero(np.diff(traces.line[own])) + 1):
            is_new[line] = self._add_line(own[line], twin[line], is_beside[line], distance[line])
        self._kept_by_view[view] = own[is_new]
        self.sightings.append(np.array([own[is_new], own[is_new]]))
        if len(old) and not is_new.all():
            self.sightings.append(self._sightings(old, own[~is_new]))

    def _tolerance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return how far apart these pairs of points may lie on two tracings of one crack."""
        pixel, width = self.traces.pixel, self.traces.widths[:, 0]
        by_pixel = _SAME_LINE_PX * np.maximum(pixel[first], pixel[second])
        return by_pixel + _SAME_LINE_WIDTHS * np.maximum(width[first], width[second])

    def _twins(self, own: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compare a photo's points with the points that are already on the face.

        Returns, for each of `own`: the point of `old` that it repeats, or -1; whether the photo shows that point on
        another of its lines, so that this line is a second crack beside it; and its distance from `old` in tolerances.
        """
        traces, xy = self.traces, self.xy
        distance, nearest = KDTree(xy[old]).query(xy[own])
        twin = old[nearest]
        tolerance = self._tolerance(own, twin)
        is_parallel = np.abs((traces.heading[own] * traces.heading[twin].conj()).real) > _PARALLEL_COSINE
        is_beyond = (as_complex(xy[own] - xy[twin]) * self._outwards[twin].conj()).real > traces.pixel[
            own
        ] * STEP_PX / 2
        back_distance, back = KDTree(xy[own]).query(xy[twin])
        is_beside = (traces.line[own[back]] != traces.line[own]) & (back_distance < distance)
        is_twin = (distance <= tolerance) & is_parallel & ~is_beyond & ~is_beside
        return np.where(is_twin, twin, -1), is_beside, np.where(is_beyond, np.inf, distance / tolerance)

    def _add_line(self, line: np.ndarray, twin: np.ndarray, is_beside: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Add the stretches of one line that are not on the face yet, and return a mask of their points."""
        for run in runs(twin >= 0):
            if run.stop - run.start < min(_FOLLOWING_POINTS, len(line) / 2):
                twin[run] = -1
        is_new = np.zeros(len(line), bool)
        for run in runs(twin < 0):
            joints = [self._tip_near(twin[at]) if 0 <= at < len(line) else -1 for at in (run.start - 1, run.stop)]
            tips = [joint for joint in joints if joint >= 0 and self._outwards[joint]]
            closes_gap = len(tips) == 2 and tips[0] != tips[1]
            reach = _OTHER_ROUTE if min(joints) >= 0 and not tips else _DETOUR
            is_close = distance[run].max() < reach and is_beside[run].mean() < 0.5
            is_short = run.stop - run.start < (2 if tips else _FOLLOWING_POINTS)
            if max(joints) >= 0 and (is_close or is_short) and not closes_gap:
                continue
            is_new[run] = True
            piece = np.array([joints[0], *line[run], joints[1]])
            piece = piece[piece >= 0]
            self._piece_of[line[run]] = len(self.pieces)
            self.pieces.append(piece)
            self._outwards[tips] = 0
            for joint, end, sign in zip(joints, line[run][[0, -1]], (-1, 1), strict=True):
                if joint < 0:
                    self._outwards[end] = sign * self.traces.heading[end]
        return is_new

    def _tip_near(self, point: int) -> int:
        """Return the free end of this point's piece if that is only a few points away, and otherwise the point."""
        piece = self.pieces[self._piece_of[point]]
        ends = [end for end in piece[[0, -1]] if self._outwards[end] and abs(end - point) <= _TIP_POINTS]
        return int(min(ends, key=lambda end: abs(end - point), default=point))

    def _sightings(self, old: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        """Return two rows: the points of `old` that a photo shows again, and the nearest of its `repeats` to each."""
        traces, xy = self.traces, self.xy
        distance, nearest = KDTree(xy[repeats]).query(xy[old])
        seen = repeats[nearest]
        is_seen = distance <= _DETOUR * self._tolerance(old, seen)
        old, seen = old[is_seen], seen[is_seen]
        if not len(old):
            return np.array([old, seen])
        # A line of the photo shows only the nearest line of the face, and only as far as the photo's line goes.
        back = old[KDTree(xy[old]).query(xy[seen])[1]]
        ahead = np.abs(as_complex(xy[old] - xy[back]))
        is_seen = ahead <= STEP_PX * np.maximum(traces.pixel[seen], traces.pixel[old]) * 1.5
        return np.array([old[is_seen], seen[is_seen]])


def _shifts(
    traces: Traces, own: np.ndarray, old_xy: np.ndarray, old_heading: np.ndarray, pixel: float, reach: float
) -> np.ndarray:
    """Return the shift of each of a photo's points that lays its lines best on the lines of the face.

    Each point votes for every shift that takes it onto a line of like direction. The votes are counted in windows
    along each line. A window takes in the lines beside it, so that two close cracks move together and stay two.
    """
    xy, line, size = traces.xy[own], traces.line[own], _SHIFT_BIN_PX * pixel
    # One point in each bin is enough, however much finer another photo is.
    thinned = np.unique(as_complex(np.floor(old_xy / size)), return_index=True)[1]
    tree = KDTree(xy)
    pairs = tree.sparse_distance_matrix(KDTree(old_xy[thinned]), reach, output_type="ndarray")
    voter, target = pairs["i"], thinned[pairs["j"]]
    is_parallel = np.abs((traces.heading[own[voter]] * old_heading[target].conj()).real) > _PARALLEL_COSINE
    voter, target = voter[is_parallel], target[is_parallel]
    if not len(voter):
        return np.zeros_like(xy)

    half = int(reach / size) + 2
    side = 2 * half + 1
    column, row = (np.floor((old_xy[target] - xy[voter]) / size).astype(int) + half).T
    bins = (row * side + column)[:, None] + [0, 1, side, side + 1]
    votes = sparse.csr_array((np.ones(bins.size, bool), (voter.repeat(4), bins.ravel())), (len(xy), side**2))
    first, last = np.searchsorted(line, line), np.searchsorted(line, line, "right") - 1
    at = np.arange(len(xy))
    centres = np.flatnonzero(((at - first) % _WINDOW_STEP == 0) | (at == last))
    members = KDTree(xy[centres]).sparse_distance_matrix(tree, _WINDOW_PX * pixel, output_type="ndarray")
    windows = sparse.csr_array(
        (np.ones(len(members), np.float32), (members["i"], members["j"])), (len(centres), len(xy))
    )
    counts = (windows @ votes).toarray()
    shifts = (np.column_stack(np.divmod(np.arange(side**2), side))[:, ::-1] - half) * size
    best = (counts * (1 - _SHIFT_COST * np.hypot(*shifts.T) / reach)).argmax(axis=1)
    needed = np.maximum(_LEAST_VOTES, _LEAST_VOTE_SHARE * (windows @ (np.diff(votes.indptr) > 0)))
    chosen = shifts[best] * (counts[np.arange(len(best)), best] >= needed)[:, None]
    return np.column_stack([np.interp(at, centres, axis) for axis in chosen.T])
