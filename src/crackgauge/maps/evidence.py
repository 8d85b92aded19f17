"""Weighs what the photos say of each merged stretch, and groups the stretches into cracks and candidates.

A stretch is graded if a photo grades it, unless a person rejected it or the other good views of the place all miss it.
What a person accepted or drew always stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from crackgauge.cracks import SPLIT
from crackgauge.geometry.packed import as_complex
from crackgauge.maps.merging import Merged
from crackgauge.maps.traces import BORDER_PX, Traces, View

GONE, CANDIDATE, GRADED = 0, 1, 2
# The flags of a map's crack that the evidence of several photos gives.
UNCONFIRMED, REJECTED_ELSEWHERE, DISPUTED, GAP_CLOSED = "unconfirmed", "rejected_elsewhere", "disputed", "gap_closed"

# A view is good if it is at most this much coarser than the one that shows the crack, or if the crack is this many
# times its smallest visible width.
_AS_GOOD, _PLAINLY_VISIBLE = 1.5, 4.0
# Lengths in photo pixels. As within a photo, an end joins a line near it, or an end that it points at.
_TOUCH_PX, _GAP_PX, _GAP_WIDTHS, _AHEAD_COSINE = 8.0, 14.0, 2.0, 0.7
_SCRAP_PX = 30  # a shorter leftover of a photo's crack is only a difference between two tracings
_LOOSE_END_PX = 150  # views differ by this much in how far they follow a crack
_REJECTED_SHARE = 0.25
_JUMP_COST = 100


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What became of each point of a face's `Traces`.

    Attributes:
        group: The index of the map's crack or candidate that holds the point, or -1.
        status: `GONE`, `CANDIDATE` or `GRADED`.
        flags: For each flag that the evidence can give, a mask of the points that it applies to.
    """

    group: np.ndarray
    status: np.ndarray
    flags: dict[str, np.ndarray]


def weigh(views: Sequence[View], traces: Traces, merged: Merged) -> Verdicts:
    """Decide which merged points are graded cracks, candidates (doubtful cracks) or gone, and group them."""
    cracks = [(view, crack) for view in views for crack in view.photo.all_cracks]
    graph = _Graph(traces, merged, np.array([crack.candidate for _, crack in cracks], bool))

    def sightings_of(chosen: Sequence[bool]) -> np.ndarray:
        """Count each point's sightings on the chosen cracks. The last of `chosen` stands for the rejected lines."""
        return np.bincount(merged.kept, np.array(chosen)[traces.crack[merged.seen]], len(traces))

    shown = sightings_of([*(True for _ in cracks), False])
    is_graded = sightings_of([*(not crack.candidate for _, crack in cracks), False]) > 0
    is_vouched = sightings_of([*(view.is_vouched_for(crack) for view, crack in cracks), False]) > 0
    is_reviewed = sightings_of([*(view.photo.reviewed and not crack.candidate for view, crack in cracks), False]) > 0
    is_rejected = sightings_of([*(False for _ in cracks), True]) > 0

    is_gone, is_leftover = _rejections(views, graph, shown > 0, is_rejected & ~is_vouched, is_graded, is_vouched)
    is_left = (shown > 0) & ~is_gone
    is_graded &= is_left & ~is_leftover
    is_doubted = is_graded & (shown == 1) & ~is_vouched & ~is_reviewed
    is_doubted[is_doubted] = _is_missed(views, traces, merged, np.flatnonzero(is_doubted))
    is_unconfirmed = _unconfirmed(graph, is_graded, is_doubted, (shown > 1) | is_vouched | is_reviewed)
    is_graded &= ~is_unconfirmed
    is_bridge = _bridges(graph, is_graded, is_left & ~is_graded & ~is_leftover, shown > 1)
    status = np.where(is_graded | is_bridge, GRADED, np.where(is_left, CANDIDATE, GONE))

    group = np.maximum(graph.cracks(status == GRADED), graph.cracks(status == CANDIDATE, len(traces)))
    group = _split(graph, group, [index for index, (_, crack) in enumerate(cracks) if SPLIT in crack.flags])
    group[_is_scrap(graph, group) & ~is_vouched] = -1
    flags = {
        UNCONFIRMED: is_unconfirmed | (is_doubted & (status == GRADED)),
        REJECTED_ELSEWHERE: is_leftover,
        DISPUTED: is_rejected & is_vouched,
        GAP_CLOSED: is_bridge,
    }
    return Verdicts(group, np.where(group < 0, GONE, status), flags)


class _Graph:
    """The merged points, with links between those that follow each other, touch, or lie on one crack of a photo."""

    def __init__(self, traces: Traces, merged: Merged, is_candidate: np.ndarray) -> None:
        self.traces, self.merged = traces, merged
        along = np.concatenate([[piece[:-1], piece[1:]] for piece in merged.pieces], axis=1)
        steps_px = np.abs(as_complex(merged.xy[along[0]] - merged.xy[along[1]])) / traces.pixel[along[0]]
        self.length_px = np.bincount(along.ravel(), np.tile(steps_px / 2, 2), len(traces))
        order = np.argsort(merged.seen, kind="stable")
        order = order[traces.crack[merged.seen[order]] >= 0]
        self.kept, self.crack = merged.kept[order], traces.crack[merged.seen[order]]

        # Two cracks that a photo tells apart are not joined because they come near each other.
        columns = 2 * traces.view[merged.seen[order]] + is_candidate[self.crack]
        shown_as = sparse.csr_array((self.crack + 1, (self.kept, columns)), (len(traces), 2 * traces.view[-1] + 2))
        touching = self._touching()
        first, second = shown_as[touching[0]], shown_as[touching[1]]
        is_told_apart = (first * (second > 0) != second * (first > 0)).sum(axis=1) > 0
        self.links = np.concatenate([along, touching[:, ~is_told_apart]], axis=1)

    def _touching(self) -> np.ndarray:
        traces, xy = self.traces, self.merged.xy
        pieces = [piece for piece in self.merged.pieces if len(piece) > 1]
        if not pieces:
            return np.zeros((2, 0), int)
        points, ends = np.unique(np.concatenate(pieces)), np.concatenate([piece[[0, -1]] for piece in pieces])
        inner = np.concatenate([piece[[min(4, len(piece) - 1), -min(5, len(piece))]] for piece in pieces])
        outwards = np.zeros(len(traces), complex)
        outwards[ends] = np.exp(1j * np.angle(as_complex(xy[ends] - xy[inner])))
        gaps = _GAP_PX * traces.pixel[ends] + _GAP_WIDTHS * traces.widths[ends, 0]
        found = KDTree(xy[points]).query_ball_point(xy[ends], gaps)
        end, other = ends.repeat(list(map(len, found))), points[np.concatenate(found)]
        step = as_complex(xy[other] - xy[end])
        ahead = np.minimum((step * outwards[end].conj()).real, -(step * outwards[other].conj()).real)
        is_touching = np.abs(step) <= _TOUCH_PX * traces.pixel[end]
        return np.array([end, other])[:, is_touching | (ahead > _AHEAD_COSINE * np.abs(step))]

    def same_crack(self, chosen: np.ndarray) -> np.ndarray:
        """Return links between those chosen points that one crack of a photo shows, if it is mostly chosen."""
        is_chosen = chosen[self.kept]
        is_chosen &= (2 * np.bincount(self.crack, is_chosen) >= np.bincount(self.crack))[self.crack]
        kept, crack = self.kept[is_chosen], self.crack[is_chosen]
        return np.array([kept[:-1], kept[1:]])[:, crack[:-1] == crack[1:]]

    def parts(self, chosen: np.ndarray, links: np.ndarray | None = None) -> np.ndarray:
        """Number the connected parts of the chosen points. Every other point gets -1."""
        links = self.links if links is None else links
        first, second = links[:, chosen[links].all(axis=0)]
        matrix = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(chosen), len(chosen)))
        return np.where(chosen, connected_components(matrix, directed=False)[1], -1)

    def cracks(self, chosen: np.ndarray, first: int = 0) -> np.ndarray:
        """Number the cracks among the chosen points, from `first` up. Every other point gets -1."""
        return self.parts(chosen, np.concatenate([self.links, self.same_crack(chosen)], axis=1)) + first * chosen

    def total_px(self, parts: np.ndarray, chosen: np.ndarray | bool = True) -> np.ndarray:
        """Return, for each point, the length in photo pixels of the chosen points of its part."""
        return np.bincount(parts + 1, self.length_px * chosen)[parts + 1] * (parts >= 0)

    def neighbours(self, parts: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return, for each point, how many of the parts `others` its own part is linked to."""
        first, second = np.concatenate([self.links, self.links[::-1]], axis=1)
        pairs = np.array([parts[first], others[second]])
        linked = np.unique(pairs[:, (pairs >= 0).all(axis=0)], axis=1)[0]
        return np.bincount(linked + 1, minlength=parts.max() + 2)[parts + 1]


def _rejections(
    views: Sequence[View],
    graph: _Graph,
    is_shown: np.ndarray,
    is_rejected: np.ndarray,
    is_graded: np.ndarray,
    is_vouched: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the points that rejections remove, and of the points that they leave in doubt.

    A rejected stretch goes. If it was a good part of a crack, and all of that crack that the photo graded, the crack
    goes from all that the photo shows. The person has not seen its course beyond the photo, which becomes a candidate.
    """
    traces, merged = graph.traces, graph.merged
    is_gone, is_leftover = is_rejected.copy(), np.zeros(len(traces), bool)
    if not is_rejected.any():
        return is_gone, is_leftover
    parts = graph.cracks(is_shown)
    is_open = (graph.total_px(parts, is_rejected) > _REJECTED_SHARE * graph.total_px(parts)) & ~is_gone
    is_open &= graph.total_px(parts, is_vouched) == 0
    is_refusal = traces.crack[merged.seen] < 0
    for index in np.unique(traces.view[merged.seen[is_refusal]]).tolist():
        in_view = traces.view[merged.seen] == index
        standing = merged.kept[in_view & ~is_refusal]
        standing = standing[is_graded[standing] & ~is_rejected[standing]]
        spared = np.flatnonzero(np.bincount(parts[standing], graph.length_px[standing]) > _SCRAP_PX)
        rest = np.flatnonzero(is_open & np.isin(parts, np.setdiff1d(parts[merged.kept[in_view & is_refusal]], spared)))
        is_leftover[rest] = True
        is_gone[rest] |= shapely.contains_xy(views[index].outline, *merged.xy[rest].T)
    return is_gone, is_leftover & ~is_gone


def _is_missed(views: Sequence[View], traces: Traces, merged: Merged, points: np.ndarray) -> np.ndarray:
    """Return whether another photo is a good view of each of these points, which only their own photo shows."""
    is_missed = np.zeros(len(points), bool)
    if len(views) < 2 or not len(points):
        return is_missed
    tree = shapely.STRtree(shapely.points(merged.xy[points]))
    fineness = traces.pixel[points] * np.array([view.blur_px for view in views])[traces.view[points]]
    for index, view in enumerate(views):
        inner = view.examined.buffer(-BORDER_PX * view.typical_pixel)
        inside = tree.query(inner, "contains")
        inside = inside[traces.view[points[inside]] != index]
        if not len(inside) or view.photo.photo_problem in ("dark", "overexposed"):
            continue
        pixel = view.pixel(view.to_photo(merged.xy[points[inside]]))
        is_plain = traces.widths[points[inside], 0] >= _PLAINLY_VISIBLE * (view.photo.smallest_width_px or 1) * pixel
        is_missed[inside] |= is_plain | (pixel * view.blur_px <= _AS_GOOD * fineness[inside])
    return is_missed


def _unconfirmed(graph: _Graph, is_graded: np.ndarray, is_doubted: np.ndarray, is_confirmed: np.ndarray) -> np.ndarray:
    """Return a mask of the graded points that become candidates, because other good views miss them.

    A doubted stretch stays if it links two sound parts, or is a short loose end of one.
    """
    if not is_doubted.any():
        return is_doubted
    whole = graph.cracks(is_graded)
    is_lone = graph.total_px(whole, is_confirmed) < np.minimum(_SCRAP_PX, graph.total_px(whole) / 4)
    is_lone &= graph.total_px(whole, is_doubted) > graph.total_px(whole) / 2
    sound = graph.parts(is_graded & ~is_doubted)
    sound[graph.total_px(sound) < _SCRAP_PX] = -1
    doubted = graph.parts(is_graded & (sound < 0))
    links, doubted_px = graph.neighbours(doubted, sound), graph.total_px(doubted, is_doubted)
    is_loose = np.where(links == 0, doubted_px > graph.total_px(doubted) / 2, doubted_px > _LOOSE_END_PX) & (links < 2)
    return is_lone | (is_loose & (graph.total_px(doubted, is_confirmed) < _SCRAP_PX))


def _bridges(graph: _Graph, is_graded: np.ndarray, is_candidate: np.ndarray, is_repeated: np.ndarray) -> np.ndarray:
    """Return a mask of the candidates' points that close a gap between two cracks, and that several photos show."""
    parts = graph.parts(is_candidate)
    is_agreed = graph.total_px(parts, is_repeated) > graph.total_px(parts) / 2
    return is_agreed & (graph.neighbours(parts, graph.parts(is_graded)) >= 2)


def _split(graph: _Graph, group: np.ndarray, split_cracks: Sequence[int]) -> np.ndarray:
    """Part the groups that hold several pieces of a crack that a person split. Each point goes to the nearest piece."""
    if not split_cracks:
        return group
    links = np.concatenate([graph.links, graph.same_crack(group >= 0)], axis=1)
    costs = np.abs(as_complex(graph.merged.xy[links[0]] - graph.merged.xy[links[1]])) + 1e-6
    costs[graph.links.shape[1] :] *= _JUMP_COST
    links, first = np.unique(links, axis=1, return_index=True)
    view_of = dict(zip(graph.traces.crack.tolist(), graph.traces.view.tolist(), strict=True))
    for view in {view_of[crack] for crack in split_cracks if crack in view_of}:
        is_seed = np.isin(graph.crack, [crack for crack in split_cracks if view_of.get(crack) == view])
        piece = np.full(len(group), -1)
        piece[graph.kept[is_seed]] = graph.crack[is_seed]
        is_inner = group[links[0]] == group[links[1]]
        matrix = sparse.csr_array((costs[first][is_inner], links[:, is_inner].astype(np.int32)), (len(group),) * 2)
        seeds = np.flatnonzero(piece >= 0)
        nearest = dijkstra(matrix, directed=False, indices=seeds, return_predecessors=True, min_only=True)[2]
        pairs = np.array([group, np.where(nearest >= 0, piece[nearest.clip(0)], -1)])
        group = np.where(group >= 0, np.unique(pairs, axis=1, return_inverse=True)[1].ravel(), -1)
    return group


def _is_scrap(graph: _Graph, group: np.ndarray) -> np.ndarray:
    """Return a mask of the points in short groups that hold less than half of every photo's crack that shows them."""
    pairs, counts = np.unique([group[graph.kept], graph.crack], axis=1, return_counts=True)
    holders = pairs[0, 2 * counts >= np.bincount(graph.crack)[pairs[1]]]
    return (graph.total_px(group) < _SCRAP_PX) & ~np.isin(group, holders)
