"""Finds which of a face's merged points belong to one crack: those that touch, or that continue each other."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from crackgauge.geometry.packed import as_complex, unit
from crackgauge.maps.merging import Merged
from crackgauge.maps.traces import Traces

# Lengths are in photo pixels. As within a photo, an end joins a line near it, or an end that it points at.
_TOUCH_PX, _GAP_PX, _GAP_WIDTHS, _AHEAD_COSINE = 8.0, 14.0, 2.0, 0.7
# One crack goes on in another across a gap of up to this length, and up to this share of both cracks together. They may
# also overlap by a share of the shorter, and lie aside by a share of the shorter plus a share of the gap.
_LONGEST_GAP_PX, _GAP_SHARE, _OVERLAP_SHARE, _ASIDE_SHARE, _ASIDE_SLOPE = 400.0, 0.3, 0.5, 0.1, 0.2
_SHORTEST_PIECE_PX, _ONWARD_COSINE = 100.0, np.cos(np.radians(35))
_JUMP_COST = 100


class Graph:
    """The merged points, with links between those that follow each other, touch, or lie on one crack of a photo.

    Args:
        traces: The points of the face's photos.
        merged: The lines that they were merged into.
        is_candidate: Whether each of the photos' cracks is a candidate (doubtful crack).
    """

    def __init__(self, traces: Traces, merged: Merged, is_candidate: np.ndarray) -> None:
        self.traces, self.merged = traces, merged
        along = np.concatenate([[piece[:-1], piece[1:]] for piece in merged.pieces], axis=1)
        steps_px = np.abs(as_complex(merged.xy[along[0]] - merged.xy[along[1]])) / traces.pixel[along[0]]
        self.length_px = np.bincount(along.ravel(), np.tile(steps_px / 2, 2), len(traces))
        order = np.argsort(merged.seen, kind="stable")
        order = order[traces.crack[merged.seen[order]] >= 0]
        self.kept, self.seen = merged.kept[order], merged.seen[order]
        self.crack = traces.crack[self.seen]

        # Two cracks that a photo tells apart are not joined because they come near each other.
        columns = 2 * traces.view[self.seen] + is_candidate[self.crack]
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


def continuations(graph: Graph, cracks: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
    """Return links between the tips of cracks that go on in one another, as behind a weed or in overlapping steps.

    `cracks` gives each point's crack, or -1. A link makes two cracks one, but adds no length. Any points
    that `is_shown` marks, such as those of candidates, part a gap that they lie in into shorter ones.
    """
    xy, pixel = as_complex(graph.merged.xy), graph.traces.pixel
    points = np.flatnonzero((cracks >= 0) & (graph.total_px(cracks) >= _SHORTEST_PIECE_PX))
    points = points[np.argsort(cracks[points], kind="stable")]
    found = []
    for own in np.split(points, np.flatnonzero(np.diff(cracks[points])) + 1) if len(points) else ():
        spread = xy[own] - xy[own].mean()
        along = (spread * np.exp(-0.5j * np.angle((spread**2).sum()))).real  # on the crack's main axis
        for tip in own[[along.argmin(), along.argmax()]]:
            behind = xy[own][np.abs(xy[own] - xy[tip]) < _LONGEST_GAP_PX * pixel[tip]]
            found.append((tip, xy[tip] - behind.mean(), np.ptp(along)))
    if not found:
        return np.zeros((2, 0), int)
    tips, outwards, spans = map(np.array, zip(*found, strict=True))
    outwards, reach = unit(outwards), 2 * _LONGEST_GAP_PX * pixel[tips].max()
    first, second = KDTree(graph.merged.xy[tips]).query_pairs(reach, output_type="ndarray").T
    step = (xy[tips[second]] - xy[tips[first]]) / unit(outwards[first] - outwards[second])  # real: ahead
    shorter, gap = np.minimum(spans[first], spans[second]), np.maximum(step.real, 0)
    goes_on = (
        (cracks[tips[first]] != cracks[tips[second]])
        & (-(outwards[first] * outwards[second].conj()).real > _ONWARD_COSINE)
        & (gap <= spans[first] + spans[second])
        & (step.real >= -_OVERLAP_SHARE * shorter)
        & (np.abs(step.imag) <= _ASIDE_SHARE * shorter + _ASIDE_SLOPE * gap)
    )
    links, used, shown = [], set[int](), KDTree(graph.merged.xy[is_shown])
    for pair in np.column_stack([first, second])[goes_on][np.abs(step[goes_on]).argsort()].tolist():
        longest = min(_LONGEST_GAP_PX * pixel[tips[pair]].max(), _GAP_SHARE * spans[pair].sum())
        start, stop = xy[tips[pair]]
        is_gap = ((stop - start) * outwards[pair[0]].conj()).real > 0
        if used.isdisjoint(pair) and not (is_gap and _longest_blank(shown, start, stop) > longest):
            used.update(pair)
            links.append(tips[pair])
    return np.array(links, int).reshape(-1, 2).T


def _longest_blank(points: KDTree, start: complex, stop: complex) -> float:
    """Return the longest part of the way between two places that has none of these points beside it."""
    middle, length = (start + stop) / 2, abs(stop - start)
    near = points.data[points.query_ball_point((middle.real, middle.imag), length / 2)]
    shares = (as_complex(near) - start) / (stop - start)
    return length * np.diff(np.sort([0, 1, *shares.real[np.abs(shares.imag) < _ASIDE_SHARE]])).max()


def split_groups(graph: Graph, group: np.ndarray, split_cracks: Sequence[int]) -> np.ndarray:
    """Part the groups that hold several pieces of a crack that a person split. Each point goes to the nearest piece."""
    if not split_cracks:
        return group
    links = np.concatenate([graph.links, graph.same_crack(group >= 0)], axis=1)
    costs = np.abs(as_complex(graph.merged.xy[links[0]] - graph.merged.xy[links[1]])) + 1e-6
    costs[graph.links.shape[1] :] *= _JUMP_COST
    links, first = np.unique(links, axis=1, return_index=True)
    is_split, views = np.isin(graph.crack, split_cracks), graph.traces.view[graph.seen]
    for view in np.unique(views[is_split]):
        is_seed = is_split & (views == view)
        piece = np.full(len(group), -1)
        piece[graph.kept[is_seed]] = graph.crack[is_seed]
        is_inner = group[links[0]] == group[links[1]]
        matrix = sparse.csr_array((costs[first][is_inner], links[:, is_inner].astype(np.int32)), (len(group),) * 2)
        seeds = np.flatnonzero(piece >= 0)
        nearest = dijkstra(matrix, directed=False, indices=seeds, return_predecessors=True, min_only=True)[2]
        pairs = np.array([group, np.where(nearest >= 0, piece[nearest.clip(0)], -1)])
        group = np.where(group >= 0, np.unique(pairs, axis=1, return_inverse=True)[1].ravel(), -1)
    return group
