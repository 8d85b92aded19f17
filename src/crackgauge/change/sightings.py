"""Reads what each visit says of a crack or a measuring point (a sighting), and what moved between two (a step)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crackgauge.change.pairs import PairResult, lie_inside, photos_of
from crackgauge.change.results import Change, CrackChange, CrackReference, Evidence, Movement
from crackgauge.change.visits import CrackKey, PhotoKey, VisitPhotos
from crackgauge.geometry.polyline import unit_tangents
from crackgauge.maps.results import MapCrack
from crackgauge.registration.transforms import LocalScale
from crackgauge.results import CrackResult, Interval, ProbeResult

ON_CRACK_PX, _MOVEMENT_PX = 32, 64  # how near to a measuring point its crack or a reading, and a movement, must lie
Figures = dict[str, float | None]  # by name and unit, such as "width_mm"
_SUFFIXES = "_mm", "_px", "_uncertainty_mm", "_uncertainty_px"


@dataclass(frozen=True)
class Sighting:
    """What one visit's own results say of a crack or a measuring point.

    Attributes:
        photo: The photo that its width comes from.
        figures: Its `width` with the `low` and `high` end of the interval, its `reported_width`, and its `length`.
        is_set: Whether the engineer set its width or grade, which no measured opening overrules.
        is_anchor: Whether the engineer set its width or fixed the point here, so that its history uses this width.
    """

    photo: PhotoKey
    figures: Figures
    references: tuple[CrackReference, ...]
    grade: str | None = None
    grade_rank: int | None = None
    is_set: bool = False
    is_anchor: bool = False


@dataclass(frozen=True)
class Step:
    """What was measured from the earlier `photo` to a later visit: `opening`, `slip` and `length_change`."""

    photo: PhotoKey
    change: Change
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = None
    figures: Figures = field(default_factory=dict)


class PhotoNetwork:
    """The photos of all visits, linked by the pairs that were compared.

    The pixels of its sightings and steps are those of the earliest linked photo, so that they can be added.
    """

    def __init__(self, visits: Sequence[VisitPhotos], pairs: Sequence[PairResult]) -> None:
        self.visits = visits
        self._pairs_of: dict[PhotoKey, list[PairResult]] = defaultdict(list)
        for paired in pairs:
            for photo in paired.photos:
                self._pairs_of[photo].append(paired)
        self._pixels: dict[PhotoKey, float] = {}
        for start in sorted(self._pairs_of):
            if start not in self._pixels:
                self._pixels[start] = 1.0
                for known, photo, paired, forwards in self._walk(start, self._pixels):
                    self._pixels[photo] = self._pixels[known] * paired.pair.zoom ** (-1 if forwards else 1)

    def _walk(
        self, start: PhotoKey, reached: Mapping[PhotoKey, Any]
    ) -> Iterator[tuple[PhotoKey, PhotoKey, PairResult, bool]]:
        """Go from a photo through the pairs, nearest first, and on from each photo that the caller adds to `reached`.

        Yields a reached photo, a further one, their pair, and whether the further one is the later.
        """
        queue = [start]
        for known in queue:
            for paired in self._pairs_of.get(known, ()):
                forwards = paired.photos[0] == known
                if (photo := paired.photos[forwards]) not in reached:
                    yield known, photo, paired, forwards
                    if photo in reached:
                        queue.append(photo)

    def pixel(self, photo: PhotoKey) -> float:
        """Return the size of a photo's pixel in those of the earliest photo that it is linked to."""
        return self._pixels.get(photo, 1.0)

    def _in_first_pixels(self, figures: Mapping[str, Any], photo: PhotoKey) -> Figures:
        return {
            name: value * self.pixel(photo) if value and name.endswith("_px") else value
            for name, value in figures.items()
            if name.endswith(_SUFFIXES)
        }

    def places(self, start: PhotoKey, at: np.ndarray) -> dict[PhotoKey, np.ndarray]:
        """Return where a point of one photo lies in every photo that shows it, of earlier visits and later ones."""
        places = {start: at}
        for known, photo, paired, forwards in self._walk(start, places):
            (there,) = paired.carry(places[known][None], forwards)
            if lie_inside(there, self.visits[photo.visit - 1].results[photo.file].size_px):
                places[photo] = there
        return places

    def crack_sighting(self, keys: Sequence[CrackKey]) -> Sighting:
        """Sum up the cracks of one visit's photos that are one crack. Where there is a map, its figures count."""
        visit = self.visits[keys[0].visit - 1]
        references = tuple(_reference(visit, key, visit.cracks[key].width_max_at) for key in keys)
        keys = [key for key in keys if not visit.cracks[key].candidate] or keys
        cracks = {key: visit.scaled_crack(key) for key in keys}
        on_map = {crack.id: crack for key in keys for crack in (visit.map_cracks or {}).get(key, ())}.values()
        mapped = [crack for crack in on_map if not crack.candidate] or list(on_map)
        sources = {CrackKey(visit.number, crack.sources[0].photo, crack.sources[0].crack_id) for crack in mapped}
        widest = max(keys, key=lambda key: (key in sources, cracks[key].width_max_px * self.pixel(key.photo)))
        in_mm: Sequence[CrackResult] = mapped if mapped and mapped[0].width_max_mm else list(cracks.values())
        measured = max(in_mm, key=lambda crack: crack.set_width_mm or crack.width_max_mm or 0)
        worst = max(in_mm, key=lambda crack: (crack.grade_rank or 0, crack.graded_width_mm or 0))

        figures = _width_figures(cracks[widest].width_max_px, cracks[widest].width_max_interval_px, "px")
        figures = self._in_first_pixels(figures, widest.photo)
        if set_mm := measured.set_width_mm:
            figures |= _width_figures(set_mm, (set_mm, set_mm), "mm")
        else:
            figures |= _width_figures(measured.width_max_mm, measured.width_max_interval_mm, "mm")
        figures["reported_width_mm"] = max(crack.graded_width_mm or 0 for crack in in_mm) or None
        figures |= self._length_figures(cracks, mapped, widest)
        grade, rank = (None, None) if worst.candidate else (worst.grade, worst.grade_rank)
        is_set = worst.has_set_grade or bool(worst.set_width_mm)
        return Sighting(widest.photo, figures, references, grade, rank, is_set, is_anchor=bool(set_mm))

    def _length_figures(
        self, cracks: Mapping[CrackKey, CrackResult], mapped: Sequence[MapCrack], widest: CrackKey
    ) -> Figures:
        """Return a crack's length on the map. Unmapped photos may overlap, so then the longest view of it counts."""
        by_photo: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for key, crack in cracks.items():
            by_photo[key.file] += crack.length_px * self.pixel(key.photo), crack.length_mm or np.nan
        length_px, length_mm = max(by_photo.values(), key=lambda lengths: lengths[0]).tolist()
        if mapped and (face := self.visits[widest.visit - 1].faces.get(widest.file)):
            on_face = sum(crack.length_mm if face.scale and crack.length_mm else crack.length_px for crack in mapped)
            (resolution,) = face.placements[widest.file].resolution([cracks[widest].width_max_at])
            on_face_px = float(on_face / resolution) * self.pixel(widest.photo)
            length_px, length_mm = on_face_px, on_face if face.scale else length_mm * on_face_px / length_px
        return {"length_px": length_px, "length_mm": length_mm if np.isfinite(length_mm) else None}

    def crack_step(self, change: CrackChange) -> Step:
        """Return the step that a crack's change amounts to."""
        sources = {"opening": "width_change", "slip": "slip", "length_change": "length_change"}
        figures = {name + end: getattr(change, source + end) for name, source in sources.items() for end in _SUFFIXES}
        photo = photos_of(change)[0]
        return Step(photo, change.change, change.notes, change.evidence, self._in_first_pixels(figures, photo))

    def point_sighting(self, photo: PhotoKey, at: np.ndarray, probe: ProbeResult | None = None) -> Sighting | None:
        """Return the width that a photo's results give nearest to a place, or None if no crack is near.

        `probe` is the width that was measured at that very place, if the engineer fixed the point in this photo.
        """
        visit = self.visits[photo.visit - 1]
        branches = [(key, along) for key in visit.keys(photo.file) for along in visit.cracks[key].along if len(along.x)]
        distances_px = [np.hypot(along.x - at[0], along.y - at[1]) for _, along in branches]
        nearest = min(range(len(branches)), key=lambda index: distances_px[index].min(), default=None)
        if nearest is None or distances_px[nearest].min() > ON_CRACK_PX:
            return None
        (key, along), index = branches[nearest], [int(distances_px[nearest].argmin())]
        stations = np.column_stack([along.x, along.y])
        (mm_per_px,) = LocalScale.at(
            stations[index], unit_tangents(stations)[index], visit.scales.get(photo.file)
        ).across
        in_px = np.r_[along.width_px[index], along.low_px[index], along.high_px[index]]
        in_mm = in_px * mm_per_px
        if along.width_mm is not None and along.low_mm is not None and along.high_mm is not None:
            in_mm = np.r_[along.width_mm[index], along.low_mm[index], along.high_mm[index]]
        figures: Figures = {}
        for unit, (width, low, high) in ("px", in_px.tolist()), ("mm", in_mm.astype(float).tolist()):
            if probe and (interval := getattr(probe, f"interval_{unit}")):
                width, (low, high) = getattr(probe, f"width_{unit}"), interval
            figures |= _width_figures(width if np.isfinite(width) else None, (low, high), unit)
        reference = _reference(visit, key, (float(at[0]), float(at[1])))
        return Sighting(photo, self._in_first_pixels(figures, photo), (reference,), is_anchor=probe is not None)

    def point_step(self, parts: Iterable[CrackChange], places: Mapping[PhotoKey, np.ndarray]) -> Step | None:
        """Return the movement around a point, by the pair of photos that measured it best, or None if none did."""
        steps = []
        for part in parts:
            if (photo := photos_of(part)[0]) not in places:
                continue
            if part.change in ("new", "gone"):
                steps.append(Step(photo, part.change))
            near = (each for each in part.movements if np.linalg.norm(places[photo] - each.at) <= _MOVEMENT_PX)
            if measured := [each for each in near if each.opening_px is not None and each.opening_uncertainty_px]:
                figures = self._in_first_pixels(_mean_movement(measured), photo)
                opening, uncertainty = figures["opening_px"] or 0, figures["opening_uncertainty_px"] or 0
                notes = ("wider",) if opening > uncertainty else ("narrower",) if opening < -uncertainty else ()
                change: Change = "grown" if "wider" in notes else "unchanged"
                steps.append(Step(photo, change, notes, measured[0].evidence, figures))
        return min(steps, key=lambda step: step.figures.get("opening_uncertainty_px") or np.inf, default=None)


def _mean_movement(movements: Sequence[Movement]) -> Figures:
    """Return the figures' means, weighted by certainty. Neighbours share errors, so uncertainties do not shrink."""
    weights = np.array([each.opening_uncertainty_px for each in movements], float) ** -2
    names = [name + suffix for name in ("opening", "slip") for suffix in _SUFFIXES]
    means = weights @ np.array([[getattr(each, name) for name in names] for each in movements], float) / weights.sum()
    return {name: mean if np.isfinite(mean) else None for name, mean in zip(names, means.tolist(), strict=True)}


def _width_figures(width: float | None, interval: Interval | None, unit: str) -> Figures:
    low, high = interval or (None, None)
    return {f"width_{unit}": width, f"reported_width_{unit}": width, f"low_{unit}": low, f"high_{unit}": high}


def _reference(visit: VisitPhotos, key: CrackKey, at: tuple[float, float]) -> CrackReference:
    crack, on_map = visit.cracks[key], (visit.map_cracks or {}).get(key)
    map_id = on_map[0].id if on_map else None
    return CrackReference(file=key.file, id=key.id, name=crack.name, map_id=map_id, candidate=crack.candidate, at=at)
