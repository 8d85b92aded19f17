"""Matches the cracks of two visits, and gives each a class, such as "grown", with its changes in width and length.

The evidence is what both photos show at measuring points (stations) along the cracks, and how the texture beside the
cracks has moved.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.alignment import AFTER, BEFORE, Alignment, PhotoMapping
from crackgauge.change.evidence import Presence, StationEvidence, examine
from crackgauge.change.figures import CrackFigures, Places
from crackgauge.change.results import CHANGES, Change, CrackChange, Stretch
from crackgauge.change.stations import NO_MATCH, SAME_COURSE_STEPS, PairedStations, place_on_both, runs
from crackgauge.change.texture import read_texture
from crackgauge.change.widening import MOST_PARALLAX, ChangeEstimate, CrackWitnesses, Weighed, step_height_px, weigh
from crackgauge.geometry import resample
from crackgauge.geometry.packed import DisjointSets
from crackgauge.results import CrackResult

COMPARISON_VERSION = 3  # raise it when a comparison's results change, so that stored ones are worked out again

TIP_STEPS = 18  # a tip may seem to move by this many sampling steps, plus the crack's width, between two photos
LINKING_STATIONS = 6  # two cracks are the same one if they share this many stations
LEFT_OVER_SHARE = 0.5  # a new or vanished crack may run along an old stain or groove for this share of its other length
SMALLEST_COMPARED_SHARE = 1 / 3
SURE_CONFIDENCE = 0.8
SHORTEST_NEW_TIPS = 3  # a line that is shorter than this many times a tip's uncertainty may be a pit or a chip
_REASONS = Presence.TOO_FINE, Presence.OUT_OF_VIEW, Presence.SURFACE_DIFFERS, Presence.POOR_VIEW


def compare_cracks(alignment: Alignment) -> list[CrackChange]:
    """Return what became of each crack and doubtful line (candidate) between two visits, largest growth first."""
    mapping = alignment.mapping
    if (stations := place_on_both(mapping)) is None:
        return []
    cracks = [(visit ^ alignment.is_reversed, crack) for visit in (0, 1) for crack in mapping.visits[visit].cracks]
    group_of = _groups(stations, [crack.candidate for _, crack in cracks])
    evidence = examine(mapping, stations)
    groups, is_rejected = group_of[evidence.stations.crack], _on_rejections(mapping, evidence.stations)
    readings = read_texture(mapping, evidence.stations, groups)
    is_sure = np.array([_is_sure(crack) for _, crack in cracks])[evidence.stations.crack]
    if alignment.is_reversed:
        evidence, readings = evidence.reversed(), readings.reversed()
    members_of = dict(_members(groups))
    witnesses = [
        CrackWitnesses(evidence.take(members), readings.take(readings.crack == group), mapping.step_px)
        for group, members in members_of.items()
    ]
    changes, height_px, places = [], step_height_px(witnesses), Places.of(alignment, evidence.stations)
    for (group, members), seen in zip(members_of.items(), witnesses, strict=True):
        own = [cracks[index] for index in np.flatnonzero(group_of == group)]
        before_ids, after_ids = (tuple(crack.id for visit, crack in own if visit == side) for side in range(2))
        sure_at = {visit for visit, crack in own if _is_sure(crack)}
        # A step's riser can be hidden from one viewpoint, and look like a crack from another.
        is_crack = seen.evidence.stations.widths_px.max(axis=1) > 2 * height_px * seen.evidence.parallax_across
        extent = _extent(seen.evidence, is_sure[members] & is_crack, sure_at, bool(before_ids))
        change = _describe(alignment, places.take(members), seen, extent, weigh(seen, height_px))
        # What was rejected at one visit is no crack at the other either, unless it has since grown.
        has_grown = {change.change, change.suspected} & {"new", "grown"}
        if has_grown or (before_ids and after_ids) or is_rejected[members].mean() < 0.5:
            manual, candidate = any(crack.manual for _, crack in own), all(crack.candidate for _, crack in own)
            changes.append(
                replace(change, before_ids=before_ids, after_ids=after_ids, manual=manual, candidate=candidate)
            )
    return sorted(changes, key=lambda change: change.urgency)


def _is_sure(crack: CrackResult) -> bool:
    """Tell whether a line is surely a crack: a reviewer drew or accepted it, or the model is confident of it."""
    return not crack.candidate and (crack.manual or crack.confidence >= SURE_CONFIDENCE)


def _groups(stations: PairedStations, is_candidate: list[bool]) -> np.ndarray:
    """Return a group number for each crack of either visit. Detections of the same real crack share a number."""
    count = len(is_candidate)
    groups, sizes = DisjointSets(count), np.bincount(stations.crack, minlength=count)
    links, shared = np.unique(np.column_stack([stations.crack, stations.match]), axis=0, return_counts=True)
    for (crack, match), stations_shared in zip(links.tolist(), shared, strict=True):
        # A candidate may be a stain or a joint that the crack merely touches, so it must overlap by half.
        needed = np.inf if is_candidate[crack] or is_candidate[match] else LINKING_STATIONS
        if match != NO_MATCH and stations_shared >= min(needed, sizes[crack] / 2):
            groups.join(crack, match)
    return np.array([groups.find(crack) for crack in range(count)])


def _members(group: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each group's number with the indices at which it occurs in `group`."""
    order = np.argsort(group, kind="stable")
    names, starts = np.unique(group[order], return_index=True)
    return zip(names.tolist(), np.split(order, starts[1:]), strict=False)


def _on_rejections(mapping: PhotoMapping, stations: PairedStations) -> np.ndarray:
    """Tell which measuring points lie on a line that a reviewer rejected at either visit."""
    before, after = mapping.visits
    if not (lines := [*before.rejected_lines, *map(mapping.to_before, after.rejected_lines)]):
        return np.zeros(len(stations.line), bool)
    reach_px = SAME_COURSE_STEPS * stations.step_px + stations.widths_px.max(axis=1) / 2
    return KDTree(np.concatenate([resample(line, 2) for line in lines])).query(stations.points)[0] < reach_px


def _tip_uncertainty_px(stations: PairedStations) -> float:
    """Return how far a crack's tip may seem to move between two photos without having moved."""
    return float(TIP_STEPS * stations.step_px.min() + np.median(stations.widths_px))


@dataclass(frozen=True, eq=False)
class _Extent:
    """Which of a crack's measuring points each photo shows it at.

    Attributes:
        is_lone: On a stretch that only one photo shows, and that is longer than the uncertainty of a tip.
        is_proven: On such a stretch, if it is surely a crack and the other photo is a good view of the place.
        only_at: The visit at which alone the crack is seen, or None if both photos show it.
        is_sure: Whether either visit is sure that it is a crack.
    """

    is_shared: np.ndarray
    is_lone: np.ndarray
    is_proven: np.ndarray
    lengthening: ChangeEstimate
    compared_share: float
    only_at: int | None
    is_sure: bool


def _extent(evidence: StationEvidence, is_sure: np.ndarray, sure_at: set[int], is_in_before: bool) -> _Extent:
    """Find a crack's extent in both photos.

    Args:
        evidence: What both photos show along it.
        is_sure: Marks the measuring points on lines that are surely cracks.
        sure_at: The visits that have such a line on this crack.
        is_in_before: Whether the earlier visit reports any line on it.
    """
    stations, length_px = evidence.stations, evidence.stations.length_px
    is_shared, is_absent = evidence.presence == Presence.IN_BOTH, evidence.presence == Presence.IN_ONE
    (is_lone, is_proven), tips_px = np.zeros((2, len(length_px)), bool), []
    for run in runs(is_absent | (evidence.presence == Presence.POOR_VIEW), stations.line):
        tip_px = _tip_uncertainty_px(stations.take(run))
        is_lone[run] = length_px[run].sum() > tip_px
        if length_px[run] @ (is_absent & is_sure)[run] > max(tip_px, length_px[run].sum() / 2):
            is_proven[run] = True
            tips_px.append(tip_px)
    added_px = length_px @ (is_proven * np.where(stations.visit == AFTER, 1, -1))
    uncertainty_px = max(
        float(np.linalg.norm(tips_px)), _tip_uncertainty_px(stations) + TIP_STEPS * stations.step_px.min()
    )
    # What the later photo shows beyond the earlier one's edge does not count as left uncompared.
    is_asked = (stations.visit == BEFORE) | is_shared | is_proven | (not is_in_before)
    share = float(length_px @ (is_shared | is_proven) / max(length_px @ is_asked, 1e-9))
    lone_px = np.bincount(stations.visit, length_px * is_lone, minlength=2)
    visit = int(lone_px.argmax())
    is_in_one = 1 - visit not in sure_at and length_px @ is_shared < LEFT_OVER_SHARE * lone_px[visit]
    lengthening = ChangeEstimate(float(added_px), float(uncertainty_px))
    return _Extent(is_shared, is_lone, is_proven, lengthening, share, visit if is_in_one else None, bool(sure_at))


@dataclass(frozen=True)
class _Verdict:
    """A crack's class, the notes that apply to it, and the change that is too doubtful to count, if there is one."""

    change: Change
    notes: tuple[str, ...] = ()
    suspected: Literal["new", "grown", "gone"] | None = None


def _classify(seen: CrackWitnesses, extent: _Extent, weighed: Weighed) -> _Verdict:
    """Give a crack its class."""
    evidence, whole, lengthening = seen.evidence, weighed.best.whole, extent.lengthening
    stations = evidence.stations
    reason = max(_REASONS, key=lambda reason: np.count_nonzero(evidence.presence == reason))
    shortest_px = SHORTEST_NEW_TIPS * _tip_uncertainty_px(stations)
    is_long_unproven = stations.length_px @ (extent.is_lone & (stations.visit == AFTER)) > shortest_px
    if extent.only_at is not None:
        change: Literal["new", "gone"] = "new" if extent.only_at == AFTER else "gone"
        is_long = abs(lengthening.value) > shortest_px
        # Sides that have parted by about the line's width prove a new crack, however poor the other view of it.
        moved, width_px = seen.texture.whole, np.median(stations.widths_px)
        has_parted = moved.is_change and 0.5 < moved.value / width_px * (1 if change == "new" else -1) < 1.5
        if (is_long and extent.compared_share >= SMALLEST_COMPARED_SHARE) or (has_parted and extent.is_sure):
            return _Verdict(change)
        if extent.is_lone.mean() < SMALLEST_COMPARED_SHARE:
            return _Verdict("not_covered", (reason.name.lower(),), "new" if is_long_unproven else None)
        is_poor = (evidence.presence[extent.is_lone] == Presence.POOR_VIEW).mean() > 0.5
        note = "poor_view" if is_poor else "faint_line"
        # A doubtful line needs no one's attention if it is no longer seen, or is as short as a pit.
        is_notable = extent.is_sure or (change == "new" and is_long_unproven)
        return _Verdict("not_covered", (note,), change if is_notable else None)

    is_longer = lengthening.is_growth and seen.parallax < MOST_PARALLAX  # from one side, its edge may hide a stretch
    notes = {
        "wider": whole.is_growth,
        "wider_locally": weighed.local is not None and not whole.is_growth,
        "longer": is_longer,
    }
    is_grown = any(notes.values())
    notes |= {
        "worn_edges": is_grown and weighed.has_worn,
        "narrower": whole.is_change and not whole.is_growth,
        "shorter": lengthening.is_change and not lengthening.is_growth,
        "slipped": weighed.best.slip.is_change,
    }
    holding = tuple(note for note, holds in notes.items() if holds)
    if is_grown:
        return _Verdict("grown", holding)
    is_suspect = weighed.is_suspect or is_long_unproven or lengthening.is_growth
    suspected: Literal["grown"] | None = "grown" if is_suspect else None
    if extent.compared_share < SMALLEST_COMPARED_SHARE and not whole.is_change:
        return _Verdict("not_covered", (reason.name.lower(),), suspected)
    if not whole.is_known:
        return _Verdict("not_covered", (weighed.obstacle or "too_fine",), suspected)
    return _Verdict("unchanged", holding, suspected)


def _describe(
    alignment: Alignment, places: Places, seen: CrackWitnesses, extent: _Extent, weighed: Weighed
) -> CrackChange:
    """Classify one crack's change from what both photos show along it, and work out its widths and lengths."""
    evidence = seen.evidence
    verdict, figures = _classify(seen, extent, weighed), CrackFigures(places, evidence)
    is_shared, is_later = extent.is_shared, evidence.stations.visit == AFTER
    everywhere = np.ones_like(is_shared)
    is_counted = extent.is_proven & (verdict.change != "not_covered")
    focus = next(
        np.flatnonzero(each) for each in (is_counted & is_later, is_counted, is_shared, everywhere) if each.any()
    )
    place, fields = focus[len(focus) // 2], figures.length()
    is_wider = is_shared & ("wider" in verdict.notes)
    if verdict.change in ("grown", "unchanged"):
        fields |= figures.widening(weighed.best, is_shared if is_shared.any() else everywhere)
        fields |= figures.change("length_change", extent.lengthening, is_counted | ~is_counted.any(), is_along=True)
        fields["movements"] = figures.movements(weighed.best, place)
        if local := weighed.local:
            place = np.argmax(np.where(local.is_wider, local.local_px[:, 0], 0))
            peak = ChangeEstimate(local.local_px[place, 0], local.local_limit_px[place])
            fields |= figures.change("local_width_change", peak, [place])
            is_wider |= local.is_wider
    else:
        fields |= figures.own_widths(verdict.change)

    fates: list[tuple[np.ndarray, Change]] = [
        (is_counted & is_later, "new"),
        (is_counted, "gone"),
        (is_wider, "grown"),
        (is_shared, "unchanged" if verdict.change == "grown" else verdict.change),
    ]
    fate = np.select([where for where, _ in fates], [change for _, change in fates], "not_covered")
    return CrackChange(
        **vars(verdict),
        before_file=alignment.photos[BEFORE].name,
        after_file=alignment.photos[AFTER].name,
        compared_share=min(extent.compared_share, 1.0),
        at=tuple(places.points[place].tolist()),
        after_at=tuple(places.after_points[place].tolist()),
        stretches=_stretches(places, evidence.stations.line, fate),
        **fields,
    )


def _stretches(places: Places, line: np.ndarray, fate: np.ndarray) -> tuple[Stretch, ...]:
    """Cut a crack's centreline into pieces of one class each. `fate` holds the class at each measuring point."""
    starts, ends = places.points - places.strides / 2, places.points + places.strides / 2
    return tuple(
        Stretch(change, np.vstack([starts[run][::2], ends[run][-1]]))
        for change in CHANGES
        for run in runs(fate == change, line)
    )
