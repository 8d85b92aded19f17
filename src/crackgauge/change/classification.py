"""Matches the cracks of two visits, estimates their changes in width and length, and gives each a class.

The evidence is what both photos show at measuring points (stations) along the cracks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.alignment import AFTER, BEFORE, Alignment
from crackgauge.change.evidence import Presence, StationEvidence, examine
from crackgauge.change.results import CHANGES, Change, CrackChange, Stretch
from crackgauge.change.stations import (
    NO_MATCH,
    SAME_COURSE_STEPS,
    PairedStations,
    mean_along,
    median_along,
    place_on_both,
    runs,
)
from crackgauge.geometry import resample
from crackgauge.geometry.packed import DisjointSets
from crackgauge.registration.transforms import LocalScale
from crackgauge.width.stations import MAD_TO_DEVIATION

# The standard deviations that a change must exceed, for a whole crack and for one stretch of it. A crack has many
# stretches that could exceed the limit by chance, so their limit is higher.
WHOLE_DEVIATIONS, LOCAL_DEVIATIONS = 2.5, 4.5
LOCAL_MARGIN = 1.1  # the cameras' error also varies along a crack, with its width and darkness
LOCAL_STATIONS = 33
FEWEST_STATIONS = 5
ALIKE_STATIONS = 9  # neighbours this near share their profiles, and count as one reading
TIP_STEPS = 18  # a tip may seem to move by this many sampling steps, plus the crack's width, between two photos

LINKING_STATIONS = 6  # two cracks are the same one if they share this many stations
LEFT_OVER_SHARE = 0.2  # this share of a new or vanished crack may be dark in both photos
SMALLEST_COMPARED_SHARE = 1 / 3
Ids = tuple[int, ...]
_REASONS = Presence.TOO_FINE, Presence.OUT_OF_VIEW, Presence.SURFACE_DIFFERS


@dataclass(frozen=True)
class ChangeEstimate:
    """A change in pixels, and the uncertainty that it must exceed to count. Both are NaN if it is unknown."""

    value: float = np.nan
    uncertainty: float = np.nan

    @property
    def is_growth(self) -> bool:
        """Whether the value has surely risen."""
        return self.value > self.uncertainty

    @property
    def is_loss(self) -> bool:
        """Whether the value has surely fallen."""
        return self.value < -self.uncertainty


def central_mean(values: np.ndarray) -> float:
    """Return the mean without the highest and the lowest tenth, where junctions, holes and chips lie."""
    spare = len(values) // 10
    return float(np.sort(values)[spare : len(values) - spare].mean())


def _two_estimates(evidence: StationEvidence) -> np.ndarray:
    """Return the change in width at each measuring point twice: from the crack's edges, and from its darkening."""
    return np.stack([np.diff(evidence.widths_px)[:, 0], evidence.darkening_px])


def _uncertainty_px(estimates: np.ndarray, camera_px: np.ndarray, chance_px: np.ndarray) -> np.ndarray:
    """Return what a change in width must exceed, given camera error, random error and the methods' disagreement."""
    disagreement_px = np.maximum(np.abs(estimates[1] - estimates[0]) - 2 * camera_px, 0) / 2
    return np.hypot(WHOLE_DEVIATIONS * np.hypot(camera_px, disagreement_px), chance_px)


def whole_widening_px(shared: StationEvidence) -> ChangeEstimate:
    """Estimate a crack's mean change in width, from the measuring points at which both photos show it."""
    if len(shared.presence) < FEWEST_STATIONS:
        return ChangeEstimate()
    estimates = _two_estimates(shared)
    means = np.array(list(map(central_mean, estimates)))
    change = estimates.mean(axis=0)
    scatter_px = MAD_TO_DEVIATION * np.median(np.abs(change - np.median(change)))
    # A short crack has too few stations to estimate its scatter, so the cameras' error is added as a floor.
    scatter_px = np.hypot(scatter_px, shared.camera_error_px.mean())
    chance_px = WHOLE_DEVIATIONS * scatter_px / max(len(change) / ALIKE_STATIONS, 1) ** 0.5
    return ChangeEstimate(float(means.mean()), float(_uncertainty_px(means, shared.camera_error_px.mean(), chance_px)))


def local_widening_px(evidence: StationEvidence) -> tuple[np.ndarray, np.ndarray]:
    """Return the change in width over the stretch of crack around each measuring point, and its uncertainty.

    Both are NaN where the two photos share too short a stretch.
    """
    stretch = np.zeros(len(evidence.presence), int)
    for number, run in enumerate(runs(evidence.presence == Presence.IN_BOTH, evidence.stations.line), 1):
        stretch[run] = number * (run.stop - run.start >= LOCAL_STATIONS)
    change_px, uncertainty_px = np.full((2, len(stretch)), np.nan)
    if (is_long := stretch > 0).any():
        shared, line = evidence.take(is_long), stretch[is_long]
        estimates = _two_estimates(shared)
        medians = np.stack([median_along(estimate, line, LOCAL_STATIONS) for estimate in estimates])
        strays_px = np.abs((estimates - medians).mean(axis=0))
        scatter_px = 1.5 * mean_along(strays_px, line, 2 * LOCAL_STATIONS + 1)
        chance_px = LOCAL_DEVIATIONS * scatter_px / (LOCAL_STATIONS / ALIKE_STATIONS) ** 0.5
        change_px[is_long] = medians.mean(axis=0)
        uncertainty_px[is_long] = _uncertainty_px(medians, LOCAL_MARGIN * shared.camera_error_px, chance_px)
    return change_px, uncertainty_px


def tip_uncertainty_px(evidence: StationEvidence) -> float:
    """Return how far a crack's tip may seem to move between two photos without having moved."""
    return float(TIP_STEPS * evidence.stations.step_px.min() + np.median(evidence.stations.widths_px))


def unmatched_stretches(evidence: StationEvidence) -> np.ndarray:
    """Return a mask of the measuring points on stretches of crack that only one of the two photos shows.

    A stretch counts only if it is longer than the uncertainty of a tip's position.
    """
    is_lone = np.zeros(len(evidence.presence), bool)
    for run in runs(evidence.presence == Presence.IN_ONE, evidence.stations.line):
        stretch = evidence.take(run)
        is_lone[run] = stretch.stations.length_px.sum() > tip_uncertainty_px(stretch)
    return is_lone


def _reported_widths_px(alignment: Alignment, stations: PairedStations) -> np.ndarray:
    """Return the width that `measure` reported at each measuring point, converted to the earlier photo's pixels."""
    axes = alignment.frames(stations.points, np.stack([stations.tangents, stations.normals], axis=1))[AFTER][:, :2]
    zoom_across = np.abs(np.linalg.det(axes)) / np.linalg.norm(axes[:, 0], axis=1).clip(1e-6)
    before_px, after_px = stations.widths_px.T
    return np.where(stations.visit == AFTER, after_px * alignment.registration.zoom / zoom_across.clip(1e-6), before_px)


class _CrackFigures:
    """Collects the numeric fields of one `CrackChange`, in pixels and, where there is a scale, in millimetres."""

    def __init__(self, alignment: Alignment, evidence: StationEvidence) -> None:
        self.values: dict[str, Any] = {}
        self._evidence, stations = evidence, evidence.stations
        self._reported_px = _reported_widths_px(alignment, stations)
        self._local_scale = LocalScale.at(stations.points, stations.tangents, alignment.visits[BEFORE].scale)
        self._put("length", stations.length_px.sum(), stations.length_px @ self._local_scale.along)

    def of_one_visit(self, change: Change) -> None:
        """Add the width that `measure` gave, for a crack that cannot be compared with the other visit."""
        stations = self._evidence.stations
        for visit, name in enumerate(("width_before", "width_after")):
            if change != ("new", "gone")[visit] and (is_own := stations.visit == visit).any():
                width_px = self._reported_px[is_own]
                self._put(name, width_px.mean(), (width_px * self._local_scale.across[is_own]).mean())

    def of_widening(self, is_shared: np.ndarray, whole: ChangeEstimate, peak: int, local: ChangeEstimate) -> None:
        """Add both visits' widths, their difference, and the largest local change, at measuring point `peak`."""
        if np.isfinite(whole.value):
            # The later width is the earlier report's plus the change, which is more accurate than either width.
            before_px = central_mean(self._reported_px[is_shared])
            if not (self._evidence.stations.visit[is_shared] == BEFORE).any():
                before_px = max(before_px - whole.value, 0.0)
            mm_per_px = self._local_scale.across[is_shared].mean()
            for name, width_px in ("width_before", before_px), ("width_after", max(before_px + whole.value, 0.0)):
                self._put(name, width_px, width_px * mm_per_px)
            self._put_change("width_change", whole, mm_per_px, self._local_scale.error[is_shared].mean())
        self._put_change("local_width_change", local, self._local_scale.across[peak], self._local_scale.error[peak])

    def of_lengthening(self, is_added: np.ndarray, is_lost: np.ndarray) -> None:
        """Add the change in length: the length that only the later photo shows, less what only the earlier shows."""
        stations, is_lone = self._evidence.stations, is_added | is_lost
        signed_px = stations.length_px * (is_added.astype(int) - is_lost)
        tips = [tip_uncertainty_px(self._evidence.take(run)) for run in runs(is_lone, stations.line)]
        change = ChangeEstimate(signed_px.sum(), float(np.linalg.norm(tips or tip_uncertainty_px(self._evidence))))
        where = is_lone if is_lone.any() else ~is_lone
        self._put_change(
            "length_change", change, self._local_scale.along[where].mean(), self._local_scale.error[where].mean()
        )

    def _put_change(self, name: str, in_px: ChangeEstimate, mm_per_px: float, scale_error: float) -> None:
        """Add a change and its uncertainty. Both visits share one scale, so its error is a share of the change."""
        self._put(name, in_px.value, in_px.value * mm_per_px)
        with_scale_px = np.hypot(in_px.uncertainty, WHOLE_DEVIATIONS * scale_error * in_px.value)
        self._put(f"{name}_uncertainty", in_px.uncertainty, with_scale_px * mm_per_px)

    def _put(self, name: str, in_px: float, in_mm: float) -> None:
        for unit, value in ("px", in_px), ("mm", in_mm):
            self.values[f"{name}_{unit}"] = float(value) if np.isfinite(value) else None


@dataclass(frozen=True)
class _Lengths:
    """A crack's length in both photos, in the later only, in the earlier only, and the length due to be compared."""

    shared_px: float
    added_px: float
    lost_px: float
    asked_px: float

    @property
    def compared_share(self) -> float:
        return min((self.shared_px + self.added_px + self.lost_px) / max(self.asked_px, 1e-9), 1.0)


def compare_cracks(alignment: Alignment) -> list[CrackChange]:
    """Return what became of each crack and doubtful line (candidate) between two visits, largest growth first."""
    if (stations := place_on_both(alignment)) is None:
        return []
    cracks = [(visit, crack) for visit, each in enumerate(alignment.visits) for crack in each.cracks]
    group_of = _groups(stations, [crack.candidate for _, crack in cracks])
    evidence = examine(alignment, stations)
    is_rejected = _on_rejections(alignment, evidence.stations)
    changes = []
    for group, members in _members(group_of[evidence.stations.crack]):
        own = [cracks[index] for index in np.flatnonzero(group_of == group)]
        before_ids, after_ids = (tuple(crack.id for visit, crack in own if visit == side) for side in range(2))
        change = _describe_change(alignment, evidence.take(members), before_ids, after_ids)
        # What was rejected at one visit is no crack at the other either, unless it has since grown.
        if change.change in ("new", "grown") or (before_ids and after_ids) or is_rejected[members].mean() < 0.5:
            manual, candidate = any(crack.manual for _, crack in own), all(crack.candidate for _, crack in own)
            changes.append(replace(change, manual=manual, candidate=candidate))
    return sorted(changes, key=lambda change: change.urgency)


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


def _on_rejections(alignment: Alignment, stations: PairedStations) -> np.ndarray:
    """Tell which measuring points lie on a line that a reviewer rejected at either visit."""
    before, after = alignment.visits
    if not (lines := [*before.rejected_lines, *map(alignment.to_before, after.rejected_lines)]):
        return np.zeros(len(stations.line), bool)
    reach_px = SAME_COURSE_STEPS * stations.step_px + stations.widths_px.max(axis=1) / 2
    return KDTree(np.concatenate([resample(line, 2) for line in lines])).query(stations.points)[0] < reach_px


def _classify(
    evidence: StationEvidence,
    lengths: _Lengths,
    whole: ChangeEstimate,
    is_wider_locally: bool,
    before_ids: Ids,
    after_ids: Ids,
) -> tuple[Change, dict[str, bool]]:
    """Return a crack's class, such as "grown", and whether each note of that class, such as "wider", applies."""
    if not before_ids and lengths.shared_px < LEFT_OVER_SHARE * lengths.added_px:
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
    if not after_ids and lengths.shared_px < LEFT_OVER_SHARE * lengths.lost_px:
        return "gone", {}
    return "unchanged", {"narrower": whole.is_loss, "shorter": lengths.lost_px > 0}


def _describe_change(alignment: Alignment, evidence: StationEvidence, before_ids: Ids, after_ids: Ids) -> CrackChange:
    """Classify one crack's change from what both photos show along it, and work out its widths and lengths."""
    stations = evidence.stations
    is_shared, is_lone = evidence.presence == Presence.IN_BOTH, unmatched_stretches(evidence)
    is_added, is_lost = is_lone & (stations.visit == AFTER), is_lone & (stations.visit == BEFORE)
    # What the later photo shows beyond the earlier one's edge does not count as left uncompared.
    is_asked = (stations.visit == BEFORE) | is_shared | is_lone | (not before_ids)
    lengths = _Lengths(*(float(stations.length_px[which].sum()) for which in (is_shared, is_added, is_lost, is_asked)))
    whole = whole_widening_px(evidence.take(is_shared))
    local_px, local_uncertainty_px = local_widening_px(evidence)
    is_wider = local_px > local_uncertainty_px
    change, notes = _classify(evidence, lengths, whole, bool(is_wider.any()), before_ids, after_ids)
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
    local = ChangeEstimate(local_px[peak], local_uncertainty_px[peak]) if is_wider.any() else ChangeEstimate()
    figures = _CrackFigures(alignment, evidence)
    if change in ("grown", "unchanged"):
        figures.of_widening(is_shared, whole, peak, local)
        figures.of_lengthening(is_added, is_lost)
    else:
        figures.of_one_visit(change)
    return CrackChange(
        change=change,
        notes=tuple(note for note, holds in notes.items() if holds),
        before_file=alignment.photos[BEFORE].name,
        after_file=alignment.photos[AFTER].name,
        before_ids=before_ids,
        after_ids=after_ids,
        compared_share=lengths.compared_share,
        at=tuple(at.tolist()),
        after_at=tuple(alignment.to_after(at[None])[0].tolist()),
        stretches=_stretches(stations, fate),
        **figures.values,
    )


def _stretches(stations: PairedStations, fate: np.ndarray) -> tuple[Stretch, ...]:
    """Cut a crack's centreline into pieces of one class each. `fate` indexes `CHANGES` at each measuring point."""
    half_steps = stations.tangents * stations.length_px[:, None] / 2
    starts, ends = stations.points - half_steps, stations.points + half_steps
    return tuple(
        Stretch(change, np.vstack([starts[run][::2], ends[run][-1]]))
        for index, change in enumerate(CHANGES)
        for run in runs(fate == index, stations.line)
    )
