"""Weighs what the photos say of each merged stretch, and groups the stretches into cracks and candidates.

A stretch is graded if a photo grades it, unless a person rejected it or the other good views of the place all miss it.
What a person accepted or drew always stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from crackgauge.cracks import SPLIT
from crackgauge.maps.linking import Graph, continuations, split_groups
from crackgauge.maps.merging import Merged
from crackgauge.maps.traces import BORDER_PX, Traces, View

GONE, CANDIDATE, GRADED = 0, 1, 2
# The flags of a map's crack that the evidence of several photos gives.
UNCONFIRMED, REJECTED_ELSEWHERE, DISPUTED, GAP_CLOSED = "unconfirmed", "rejected_elsewhere", "disputed", "gap_closed"
INTERRUPTED = "interrupted"

# A view is good if it is at most this much coarser than the one that shows the crack, or if the crack is this many
# times its smallest visible width.
_AS_GOOD, _PLAINLY_VISIBLE = 1.5, 4.0
# Lengths in photo pixels.
_SCRAP_PX = 30  # a shorter leftover of a photo's crack is only a difference between two tracings
_LOOSE_END_PX = 75  # views differ by this much in how far they follow a crack
_REJECTED_SHARE = 0.25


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
    graph = Graph(traces, merged, np.array([crack.candidate for _, crack in cracks], bool))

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
    misses = np.zeros(len(traces), int)
    misses[is_doubted] = _misses(views, traces, merged, np.flatnonzero(is_doubted))
    is_doubted = misses > 0
    is_unconfirmed = _unconfirmed(graph, is_graded, misses, (shown > 1) | is_vouched | is_reviewed)
    is_graded &= ~is_unconfirmed
    is_bridge = _bridges(graph, is_graded, is_left & ~is_graded & ~is_leftover, shown > 1)
    status = np.where(is_graded | is_bridge, GRADED, np.where(is_left, CANDIDATE, GONE))

    is_interrupted = np.zeros(len(traces), bool)
    # A photo alone keeps its own cracks. Pieces that have been joined are longer, and so reach further.
    while len(views) > 1 and (onwards := continuations(graph, graph.cracks(status == GRADED), is_left)).size:
        graph.links = np.concatenate([graph.links, onwards], axis=1)
        is_interrupted[onwards] = True
    group = np.maximum(graph.cracks(status == GRADED), graph.cracks(status == CANDIDATE, len(traces)))
    group = split_groups(graph, group, [index for index, (_, crack) in enumerate(cracks) if SPLIT in crack.flags])
    group[_is_scrap(graph, group) & ~is_vouched] = -1
    flags = {
        UNCONFIRMED: is_unconfirmed | (is_doubted & (status == GRADED)),
        REJECTED_ELSEWHERE: is_leftover,
        DISPUTED: is_rejected & is_vouched,
        GAP_CLOSED: is_bridge,
        INTERRUPTED: is_interrupted,
    }
    return Verdicts(group, np.where(group < 0, GONE, status), flags)


def _rejections(
    views: Sequence[View],
    graph: Graph,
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


def _misses(views: Sequence[View], traces: Traces, merged: Merged, points: np.ndarray) -> np.ndarray:
    """Count the other photos that are good views of each of these points, which only their own photo shows."""
    misses = np.zeros(len(points), int)
    if len(views) < 2 or not len(points):
        return misses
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
        misses[inside] += is_plain | (pixel * view.blur_px <= _AS_GOOD * fineness[inside])
    return misses


def _unconfirmed(graph: Graph, is_graded: np.ndarray, misses: np.ndarray, is_confirmed: np.ndarray) -> np.ndarray:
    """Return a mask of the graded points that become candidates, because other good views miss them.

    A doubted stretch stays if it links two sound parts, or is a short loose end of one that only one view misses.
    """
    if not (is_doubted := misses > 0).any():
        return is_doubted
    whole = graph.cracks(is_graded)
    is_lone = graph.total_px(whole, is_confirmed) < np.minimum(_SCRAP_PX, graph.total_px(whole) / 4)
    is_lone &= graph.total_px(whole, is_doubted) > graph.total_px(whole) / 2
    sound = graph.parts(is_graded & ~is_doubted)
    sound[graph.total_px(sound) < _SCRAP_PX] = -1
    doubted = graph.parts(is_graded & (sound < 0))
    links, doubted_px = graph.neighbours(doubted, sound), graph.total_px(doubted, is_doubted)
    half_px = graph.total_px(doubted) / 2
    is_outvoted = (doubted_px > _LOOSE_END_PX) | (graph.total_px(doubted, misses > 1) > half_px)
    is_loose = np.where(links == 0, doubted_px > half_px, is_outvoted) & (links < 2)
    return is_lone | (is_loose & (graph.total_px(doubted, is_confirmed) < _SCRAP_PX))


def _bridges(graph: Graph, is_graded: np.ndarray, is_candidate: np.ndarray, is_repeated: np.ndarray) -> np.ndarray:
    """Return a mask of the candidates' points that close a gap between two cracks, and that several photos show."""
    parts = graph.parts(is_candidate)
    is_agreed = graph.total_px(parts, is_repeated) > graph.total_px(parts) / 2
    return is_agreed & (graph.neighbours(parts, graph.parts(is_graded)) >= 2)


def _is_scrap(graph: Graph, group: np.ndarray) -> np.ndarray:
    """Return a mask of the points in short groups that hold less than half of every photo's crack that shows them."""
    pairs, counts = np.unique([group[graph.kept], graph.crack], axis=1, return_counts=True)
    holders = pairs[0, 2 * counts >= np.bincount(graph.crack)[pairs[1]]]
    return (graph.total_px(group) < 2 * _SCRAP_PX) & ~np.isin(group, holders)
