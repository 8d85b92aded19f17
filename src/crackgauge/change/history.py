"""Follows each named crack, and each measuring point that the engineer fixed, through all the visits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crackgauge.change.families import Family
from crackgauge.change.rates import DEVIATIONS, Total, add_up, fit_rate
from crackgauge.change.results import ATTENTION, Attention, Change, History, HistoryEntry, VisitSummary
from crackgauge.change.sightings import ON_CRACK_PX, PhotoNetwork, Sighting, Step
from crackgauge.change.visits import CrackKey, PhotoKey
from crackgauge.grading import Scheme
from crackgauge.pipeline.crack_names import name_number
from crackgauge.results import PointResult, Unit

_INTERVAL_DEVIATIONS = 1.645  # half of a 90% interval
_SAME_POINT_PX = 15  # a point that is fixed again this near to an earlier one is the same point
_FAIR_VIEW = 0.5  # a visit that shows less of a crack than this share may well miss its widest part


@dataclass(frozen=True)
class _Course:
    """All that is known of one crack or measuring point. Each mapping is by the number of a visit.

    Attributes:
        steps: What was measured up to a visit, from the latest earlier one that it could be compared with.
        readings_mm: The greatest hand-gauge reading, or None at a visit that shows the place and has no reading.
    """

    sightings: Mapping[int, Sighting]
    steps: Mapping[int, Step]
    readings_mm: Mapping[int, float | None]


def crack_histories(
    network: PhotoNetwork, families: Sequence[Family], summaries: Sequence[VisitSummary]
) -> tuple[History, ...]:
    """Return the history of each named crack, with those that need attention first."""
    histories = []
    for family in (family for family in families if family.names):
        members = defaultdict(list)
        for key in family.members:
            members[key.visit].append(key)
        course = _Course(
            {number: network.crack_sighting(keys) for number, keys in members.items()},
            {number: network.crack_step(change) for number, change in family.changes.items()},
            {
                number: max(network.visits[number - 1].cracks[key].reading_mm or 0 for key in keys) or None
                for number, keys in members.items()
            },
        )
        history = History(name=family.names[0], other_names=family.names[1:])
        histories.append(_followed(history, course, network, summaries))
    return tuple(sorted(histories, key=lambda history: (*_urgency(history), name_number(history.name))))


def point_histories(
    network: PhotoNetwork, families: Sequence[Family], summaries: Sequence[VisitSummary]
) -> tuple[History, ...]:
    """Return the history of each measuring point, at the visits before it was fixed as well as those after."""
    family_of, histories = {key: family for family in families for key in family.members}, []
    for point, fixed_in, places in _fixed_points(network):
        sightings: dict[int, Sighting] = {}
        readings_mm: dict[int, list[float]] = defaultdict(list)
        for photo in sorted(places, key=lambda photo: (photo != fixed_in, network.pixel(photo))):
            readings = network.visits[photo.visit - 1].results[photo.file].readings
            near = (each for each in readings if np.linalg.norm(places[photo] - (each.x, each.y)) < ON_CRACK_PX)
            readings_mm[photo.visit] += [each.width_mm for each in near]
            probe = point.measured if photo == fixed_in else None
            if photo.visit not in sightings and (sighting := network.point_sighting(photo, places[photo], probe)):
                sightings[photo.visit] = sighting
        keys = (CrackKey(*sighting.photo, sighting.references[0].id) for sighting in sightings.values())
        family = next((family_of[key] for key in keys if key in family_of), Family((), (), {}, {}))
        steps = {number: step for number, parts in family.parts.items() if (step := network.point_step(parts, places))}
        course = _Course(sightings, steps, {number: max(own, default=None) for number, own in readings_mm.items()})
        history = History(name=point.name, is_point=True, crack=next(iter(family.names), None))
        histories.append(_followed(history, course, network, summaries))
    return tuple(sorted(histories, key=_urgency))


def _fixed_points(network: PhotoNetwork) -> list[tuple[PointResult, PhotoKey, dict[PhotoKey, np.ndarray]]]:
    """Return each measuring point once, with the photo that it was first fixed in and its place in every photo."""
    found: list[tuple[PointResult, PhotoKey, dict[PhotoKey, np.ndarray]]] = []
    for visit in network.visits:
        for file, point in ((file, point) for file, each in visit.results.items() for point in each.measuring_points):
            photo, at = PhotoKey(visit.number, file), np.array(point.measured.measured_at or (point.x, point.y))
            earlier = (places[photo] for _, first, places in found if first != photo and photo in places)
            if not any(np.linalg.norm(place - at) < _SAME_POINT_PX for place in earlier):
                found.append((point, photo, network.places(photo, at)))
    return found


class _Sums:
    """Adds up a course's steps, and turns the sums into widths and lengths.

    Attributes:
        unit: Millimetres if every width and opening has them, and otherwise pixels.
        totals: The sums of "opening", "slip" and "length_change", by the number of a visit.
    """

    def __init__(self, course: _Course) -> None:
        self._sightings = course.sightings
        in_mm = [sighting.figures["width_mm"] for sighting in course.sightings.values()]
        in_mm += [step.figures["opening_mm"] for step in course.steps.values() if step.figures.get("opening_px")]
        self.unit: Unit = "px" if None in in_mm else "mm"
        self.totals = {name: self._added(course.steps, name) for name in ("opening", "slip", "length_change")}

    def figure(self, of: Sighting | Step, name: str) -> Any:
        """Return a figure of a sighting or a step in `unit`, or None."""
        return of.figures.get(f"{name}_{self.unit}")

    def _added(self, steps: Mapping[int, Step], name: str) -> dict[int, Total]:
        known = {
            number: (step.photo.visit, self.figure(step, name), self.figure(step, f"{name}_uncertainty"))
            for number, step in steps.items()
            if self.figure(step, name) is not None
        }
        return add_up(known, list(self._sightings))

    def _linked(self, name: str, number: int) -> Iterator[tuple[Sighting, Total]]:
        """Yield, in order, each sighting that steps link to a visit, with the change from it to that visit."""
        totals = self.totals[name]
        for other in sorted(self._sightings) if number in totals else ():
            if totals[other].since == totals[number].since:
                yield self._sightings[other], totals[number].minus(totals[other])

    def at(self, number: int) -> dict[str, Any]:
        """Return the figures of a history's entry for one visit, by their names without the unit."""
        figures: dict[str, Any] = {}
        for name, totals in self.totals.items():
            if number in totals and totals[number].steps:
                figures |= {name: totals[number].value, f"{name}_uncertainty": totals[number].uncertainty}
        if linked := list(self._linked("opening", number)):
            lengths = [self.figure(sighting, "length") or 0 for sighting, _ in linked]
            first_fair = linked[int(np.argmax(np.array(lengths) >= _FAIR_VIEW * max(lengths)))]
            first, opening = next((each for each in linked[::-1] if each[0].is_anchor), first_fair)
            measured, spread = self.figure(first, "width"), opening.uncertainty * _INTERVAL_DEVIATIONS / DEVIATIONS
            below, above = (float(np.hypot(self.figure(first, end) - measured, spread)) for end in ("low", "high"))
            # The changes' errors may exceed a hairline's width, but cannot close a crack that this visit still shows.
            least = min(measured, self.figure(self._sightings[number], "low")) if number in self._sightings else 0.0
            width = max(measured + opening.value, least, 0.0)
            figures |= {"width": width, "width_interval": (max(width - below, 0.0), width + above)}
        # The visit that shows most of the crack gives its length, and the others differ from it by what has changed.
        lengths = [
            length + change.value
            for sighting, change in self._linked("length_change", number)
            if (length := self.figure(sighting, "length")) is not None
        ]
        if lengths:
            figures["length"] = max(*lengths, 0.0)
        if sighting := self._sightings.get(number):
            figures["reported_width"] = self.figure(sighting, "reported_width")
            figures["reported_length"] = self.figure(sighting, "length")
        return figures


def _followed(history: History, course: _Course, network: PhotoNetwork, visits: Sequence[VisitSummary]) -> History:
    """Fill in a history's entries, its rates, and why it needs attention."""
    sums, steps, entries = _Sums(course), course.steps, []
    absent = {step.photo.visit for step in steps.values() if step.change == "new"}
    first = min({*course.readings_mm, *absent, *(number for each in sums.totals.values() for number in each)})
    for visit in visits[first - 1 :]:
        figures = sums.at(visit.number) or ({"width": 0.0, "length": 0.0} if visit.number in absent else {})
        if history.is_point:
            figures.pop("length", None)
        fields: dict[str, Any] = {f"{name}_{sums.unit}": value for name, value in figures.items()}
        if step := steps.get(visit.number):
            fields |= {"change": step.change, "notes": step.notes, "evidence": step.evidence}
            fields["compared_with"] = step.photo.visit
        if sighting := course.sightings.get(visit.number):
            fields |= {"references": sighting.references, "grade": sighting.grade}
        if opening := sums.totals["opening"].get(visit.number):
            fields["since"] = opening.since
        fields["reading_mm"] = course.readings_mm.get(visit.number)
        entries.append(HistoryEntry(visit=visit.number, date=visit.date, temperature_c=visit.temperature_c, **fields))

    change: Change = entries[-1].change or "not_covered"
    if any(step.change == "gone" and number >= max(course.sightings, default=0) for number, step in steps.items()):
        change = "gone"
    history = replace(
        history,
        change=change,
        unit=sums.unit,
        width_rate=fit_rate(sums.totals["opening"], visits, sums.unit, is_thermal=True),
        length_rate=fit_rate(sums.totals["length_change"], visits, sums.unit, is_thermal=False),
        entries=tuple(entries),
    )
    if change == "gone" or not course.sightings:
        return history
    latest = [course.sightings[number] for number in sorted(course.sightings, reverse=True)]
    schemes = (network.visits[each.photo.visit - 1].schemes.get(each.photo.file) for each in latest)
    return _with_attention(_with_limit(history, latest, next(filter(None, schemes), None)))


def _with_limit(history: History, latest_first: Sequence[Sighting], scheme: Scheme | None) -> History:
    """Add the limit that a crack is past by its latest grade, or by its history where that knows more."""
    if scheme is None:
        return history
    graded = next((sighting for sighting in latest_first if sighting.grade), None)
    rank, entry = (graded.grade_rank or 0) if graded else 0, history.latest("width")
    knows_more = not graded or (history.has_risen("opening") and not graded.is_set)
    if entry and entry.width_mm and knows_more:
        reading_mm = next((each.reading_mm for each in history.entries[::-1] if each.reading_mm and not graded), 0)
        rank = max(rank, sum(limit.is_reached_by(max(entry.width_mm, reading_mm)) for limit in scheme.limits))
    limits_mm = tuple(limit.width_mm for limit in scheme.limits)
    return replace(history, limits_mm=limits_mm, limit_mm=limits_mm[:rank][-1] if rank else None)


def _with_attention(history: History) -> History:
    has_grown = history.has_risen("opening") or history.has_risen("length_change")
    reasons: dict[Attention, bool] = {
        "growing": history.change == "grown",
        "new": history.change == "new",
        "grown_since_first": has_grown and history.change != "grown",
        "new_since_first": any(entry.change == "new" for entry in history.entries[:-1]),
        "past_limit": history.limit_mm is not None,
    }
    return replace(history, attention=tuple(reason for reason, holds in reasons.items() if holds))


def _urgency(history: History) -> tuple[Any, ...]:
    """Return a sort key: the most urgent reason, what the last visit itself shows, and then the largest figure."""
    reason = next(iter(history.attention), None)
    is_unseen = history.change == "not_covered", not history.entries[-1].references
    name = "length" if reason in ("new", "new_since_first", None) else "width" if reason == "past_limit" else "opening"
    size = getattr(history.latest(name), f"{name}_{history.unit}", 0)
    return ATTENTION.index(reason) if reason else len(ATTENTION), history.change != "gone", is_unseen, -size
