"""Gathers the two visits' cracks into those that are one and the same, and classes each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from crackgauge.change import growth
from crackgauge.change.alignment import AFTER, BEFORE, Alignment
from crackgauge.change.evidence import Evidence, examine
from crackgauge.change.figures import Figures
from crackgauge.change.growth import Figure
from crackgauge.change.outcomes import CHANGES, Change, CrackChange, Stretch
from crackgauge.change.presence import Presence
from crackgauge.change.stations import NO_TWIN, SAME_COURSE_STEPS, Stations, place_on_both, runs
from crackgauge.geometry import resample
from crackgauge.geometry.packed import DisjointSets

LINKING_STATIONS = 6  # cracks that share fewer only touch
LEFT_OVER_SHARE = 0.2  # a new or vanished crack may cross this much that was dark already
SMALLEST_COMPARED_SHARE = 1 / 3
_REASONS = Presence.TOO_FINE, Presence.OUT_OF_VIEW, Presence.SURFACE_DIFFERS


@dataclass(frozen=True)
class _Lengths:
    shared_px: float
    added_px: float
    lost_px: float
    asked_px: float

    @property
    def compared_share(self) -> float:
        return min((self.shared_px + self.added_px + self.lost_px) / max(self.asked_px, 1e-9), 1.0)


def compare_cracks(alignment: Alignment) -> list[CrackChange]:
    if (stations := place_on_both(alignment)) is None:
        return []
    cracks = [(visit, crack) for visit, each in enumerate(alignment.visits) for crack in each.record["cracks"]]
    group_of = _groups(stations, len(cracks))
    evidence = examine(alignment, stations)
    is_rejected = _on_rejections(alignment, evidence.stations)
    changes = []
    for group, members in _members(group_of[evidence.stations.crack]):
        own = [cracks[index] for index in np.flatnonzero(group_of == group)]
        before_ids, after_ids = (tuple(crack["id"] for visit, crack in own if visit == side) for side in range(2))
        change = _judged(alignment, evidence.take(members), is_reported_before=bool(before_ids))
        # What was rejected at one visit is no crack at the other either, unless it has since grown.
        if change.change in ("new", "grown") or (before_ids and after_ids) or is_rejected[members].mean() < 0.5:
            manual = any(crack["manual"] for _, crack in own)
            changes.append(replace(change, before_ids=before_ids, after_ids=after_ids, manual=manual))
    return sorted(changes, key=lambda change: change.urgency)


def _groups(stations: Stations, count: int) -> np.ndarray:
    groups, sizes = DisjointSets(count), np.bincount(stations.crack, minlength=count)
    links, shared = np.unique(np.column_stack([stations.crack, stations.twin]), axis=0, return_counts=True)
    for (crack, twin), stations_shared in zip(links.tolist(), shared, strict=True):
        if twin != NO_TWIN and stations_shared >= min(LINKING_STATIONS, sizes[crack] / 2):
            groups.join(crack, twin)
    return np.array([groups.find(crack) for crack in range(count)])


def _members(group: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(group, kind="stable")
    names, starts = np.unique(group[order], return_index=True)
    return zip(names.tolist(), np.split(order, starts[1:]), strict=False)


def _on_rejections(alignment: Alignment, stations: Stations) -> np.ndarray:
    before, after = alignment.visits
    if not (lines := [*before.rejected_lines, *map(alignment.to_before, after.rejected_lines)]):
        return np.zeros(len(stations.line), bool)
    reach_px = SAME_COURSE_STEPS * stations.step_px + stations.widths_px.max(axis=1) / 2
    return KDTree(np.concatenate([resample(line, 2) for line in lines])).query(stations.points)[0] < reach_px


def _classed(
    evidence: Evidence, lengths: _Lengths, whole: Figure, is_wider_locally: bool, is_reported_before: bool
) -> tuple[Change, dict[str, bool]]:
    """The class, and whether each of its notes holds."""
    if not is_reported_before and lengths.shared_px < LEFT_OVER_SHARE * lengths.added_px:
        return "new", {}
    growths = {
        "wider": whole.is_growth,
        "wider_locally": is_wider_locally and not whole.is_growth,
        "longer": lengths.added_px > 0,
    }
    if any(growths.values()):
        return "grown", growths | {"shorter": lengths.lost_px > 0}
    if lengths.compared_share < SMALLEST_COMPARED_SHARE:
        reason = max(_REASONS, key=lambda reason: np.count_nonzero(evidence.presence == reason))
        return "not_covered", {reason.name.lower(): True}
    if lengths.shared_px < LEFT_OVER_SHARE * lengths.lost_px:
        return "gone", {}
    return "unchanged", {"narrower": whole.is_loss, "shorter": lengths.lost_px > 0}


def _judged(alignment: Alignment, evidence: Evidence, is_reported_before: bool) -> CrackChange:
    stations = evidence.stations
    is_shared, is_lone = evidence.presence == Presence.IN_BOTH, growth.lone_stretches(evidence)
    is_added, is_lost = is_lone & (stations.visit == AFTER), is_lone & (stations.visit == BEFORE)
    # What AFTER shows beyond BEFORE's edge was never part of the question.
    is_asked = (stations.visit == BEFORE) | is_shared | is_lone | (not is_reported_before)
    lengths = _Lengths(*(float(stations.length_px[which].sum()) for which in (is_shared, is_added, is_lost, is_asked)))
    whole = growth.whole_widening_px(evidence.take(is_shared))
    local_px, local_uncertainty_px = growth.local_widening_px(evidence)
    is_wider = local_px > local_uncertainty_px
    change, notes = _classed(evidence, lengths, whole, bool(is_wider.any()), is_reported_before)
    is_wider &= change == "grown"
    peak = int(np.argmax(np.where(is_wider, local_px, 0)))

    fates: dict[Change, np.ndarray] = {
        "new": is_added,
        "gone": is_lost,
        "grown": is_wider | (is_shared & whole.is_growth),
        "unchanged": is_shared,
    }
    fate = np.select(list(fates.values()), list(map(CHANGES.index, fates)), CHANGES.index("not_covered"))
    if change in ("new", "gone", "not_covered"):
        fate[is_shared] = CHANGES.index(change)
    focus = next(np.flatnonzero(each) for each in (is_added, is_lost, is_shared, is_asked) if each.any())
    at = stations.points[peak if is_wider.any() else focus[len(focus) // 2]]
    local = Figure(local_px[peak], local_uncertainty_px[peak]) if is_wider.any() else Figure()
    figures = Figures(alignment, evidence)
    if change in ("grown", "unchanged"):
        figures.of_widening(is_shared, whole, peak, local)
        figures.of_lengthening(is_added, is_lost)
    else:
        figures.of_one_visit(change)
    return CrackChange(
        change=change,
        notes=tuple(note for note, holds in notes.items() if holds),
        before_file=alignment.visits[BEFORE].name,
        after_file=alignment.visits[AFTER].name,
        compared_share=lengths.compared_share,
        at=tuple(at.tolist()),
        after_at=tuple(alignment.to_after(at[None])[0].tolist()),
        stretches=_stretches(stations, fate),
        **figures.values,
    )


def _stretches(stations: Stations, fate: np.ndarray) -> tuple[Stretch, ...]:
    half_steps = stations.tangents * stations.length_px[:, None] / 2
    starts, ends = stations.points - half_steps, stations.points + half_steps
    return tuple(
        Stretch(change, np.vstack([starts[run][::2], ends[run][-1]]))
        for index, change in enumerate(CHANGES)
        for run in runs(fate == index, stations.line)
    )
