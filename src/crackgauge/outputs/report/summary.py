"""What the report keeps of each photo and face, which is little enough to hold in memory for a whole folder.

The report is built of surfaces. In a mapped folder a surface is a face, on which each crack appears once. Otherwise it
is a photo, which may overlap others, so the lengths and areas of such surfaces are never added up.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from crackgauge.grading import Scheme, element_key, raising_candidates
from crackgauge.outputs import ranking
from crackgauge.outputs.ranking import GradedWidth
from crackgauge.outputs.wording import length_text, setting_text
from crackgauge.photos.folders import natural_key
from crackgauge.results import CrackResult, PhotoResult

if TYPE_CHECKING:
    from crackgauge.maps.results import CrackMap, FaceMap, MapCrack, Quantity

MAX_ENTRIES = 2000  # of each list that a person's work fills: corrections, assessments, defects and points
MAX_CARDS, MAX_CANDIDATE_CARDS = 100, 4
_COUNTED_TOGETHER = ("rejection", "acceptance")  # many can be made at once
_NOTED_ELSEWHERE = ("assessment", "defect", "point")
Figures = dict[str, float]  # what a surface adds to each of the report's totals, by the total's name
WidthClass = tuple[str, str | None]  # its label and its grade


class CrackRow(NamedTuple):
    """A crack of a photo or face, with the texts that show it.

    `number` labels it on its photo or map. The photo `file` shows it widest, as its crack `id_in_photo` at pixel `at`.
    """

    crack: CrackResult
    number: int
    file: str
    id_in_photo: int
    at: tuple[float, float]
    graded: GradedWidth
    measured: GradedWidth
    tone: str
    length: str
    setting: str

    @classmethod
    def of(cls, shown_in: PhotoResult | FaceMap, crack: CrackResult) -> CrackRow:
        """Describe a crack of a photo or a face."""
        length = length_text(crack.length_px, "px") if crack.length_mm is None else length_text(crack.length_mm, "mm")
        if isinstance(shown_in, PhotoResult):
            place = crack.id, shown_in.file, crack.id, crack.width_max_at
        else:
            on_map = cast("MapCrack", crack)
            place = on_map.number, on_map.sources[0].photo, on_map.sources[0].crack_id, on_map.sources[0].at
            length = length if shown_in.is_flat else ""
        widths = ranking.graded_width(shown_in, crack), ranking.measured_width(shown_in, crack)
        tone = ranking.tone(shown_in, crack.grade_rank)
        return cls(crack, *place, *widths, tone, length, setting_text(crack, shown_in.limits_mm))


def is_assessed(crack: CrackResult) -> bool:
    """Return whether the engineer set, noted or recommended anything for a crack."""
    return bool(crack.set_width_mm or crack.set_grade or crack.note or crack.recommendation)


class CardChoice(NamedTuple):
    """A crack that may get a card. Choices sort from the least deserving up."""

    severity: float
    matters: bool
    leads: bool  # it is the worst on its surface, or has a recommendation
    width: float
    file: str
    crack_id: int | str


@dataclass(frozen=True, slots=True)
class PhotoSummary:
    """What the report's tables say of one photo."""

    file: str
    captured_at: str | None
    verdict: tuple[str, str]  # its label and colour class
    failed: bool
    trouble: str | None  # why the photo does not vouch for all its surface, in a word or two
    trouble_reason: str | None
    reviewed: bool
    changed_since_review: bool
    manual: bool  # a correction changed its cracks or its scale
    urgency: tuple[float, float]
    complete_bytes: int  # the size of its section with nothing left out
    figures: Figures

    @classmethod
    def of(cls, photo: PhotoResult, complete_bytes: int) -> PhotoSummary:
        """Summarise a photo."""
        is_corrected = any(made["matched"] and made["kind"] != "reading" for made in photo.corrections)
        is_unassessable = photo.verdict_status == "not_assessable"
        trouble = "failed" if photo.error else ranking.retake_label(photo)
        reasons = [photo.error or (photo.verdict_reason if is_unassessable else photo.retake_reason)]
        if photo.excluded_share and not is_unassessable:
            reasons.append(f"The reviewer excluded {max(photo.excluded_share, 0.01):.0%} of the photo.")
        figures = {
            "photos": 1,
            "failed": bool(photo.error),
            "reviewed": photo.reviewed,
            "unreviewed": not (photo.reviewed or photo.error),
            "changed": photo.changed_since_review,
            "unassessable": is_unassessable,
            "unscaled": not (photo.scale or photo.error),
            "retake": bool(trouble),
            "excluded": bool(photo.excluded_share),
            "corrections": len(photo.corrections),
            "unmatched": sum(not made["matched"] for made in photo.corrections),
        }
        return cls(
            photo.file,
            photo.captured_at,
            ranking.verdict_of(photo),
            failed=bool(photo.error),
            trouble=trouble or ("not assessable" if is_unassessable else "partly excluded" * figures["excluded"]),
            trouble_reason=" ".join(filter(None, reasons)),
            reviewed=photo.reviewed,
            changed_since_review=photo.changed_since_review,
            manual=is_corrected or any(crack.manual for crack in photo.cracks),
            urgency=ranking.urgency(photo),
            complete_bytes=complete_bytes,
            figures={name: int(count) for name, count in figures.items() if count},
        )


@dataclass(frozen=True, slots=True)
class Surface:
    """A face of the map, or a photo that is on no map. The report's filter shows or hides a surface as a whole."""

    name: str
    element: str | None
    scheme: str | None
    photos: list[PhotoSummary]
    face: FaceMap | None
    verdict: tuple[str, str]
    borderline: bool
    is_set: bool  # the engineer set the grade of its worst crack
    urgency: tuple[float, float]
    widest: GradedWidth | None  # of the worst crack
    length: str  # of all its cracks
    raised_grade: str | None  # the worst grade that a candidate could give it, if that is worse than its own
    figures: Figures

    @property
    def search_text(self) -> str:
        """The words by which the report's filter finds this surface."""
        words = [self.name, self.element, self.verdict[0], "borderline" * self.borderline]
        for photo in self.photos:
            review = "reviewed" if photo.reviewed else "unreviewed"
            words += [photo.file, (photo.captured_at or "")[:10], photo.trouble, review, "manual" * photo.manual]
        return " ".join(dict.fromkeys(filter(None, words)))


def total(parts: Iterable[Surface | PhotoSummary]) -> Figures:
    """Add up the figures of some surfaces or photos. A figure that none has reads as zero."""
    sums: Figures = defaultdict(int)
    for part in parts:
        for name, figure in part.figures.items():
            sums[name] += figure
    return sums


@dataclass
class FolderSummary:
    """All that the report collects while it reads a folder's results. Each listed entry names its photo as `file`."""

    crack_map: CrackMap | None
    photos: dict[str, PhotoSummary] = field(default_factory=dict)
    models: Counter[tuple[str | None, float | None]] = field(default_factory=Counter)  # with the sensitivity
    scale_sources: Counter[str | None] = field(default_factory=Counter)
    schemes: dict[str | None, dict[str, Any]] = field(default_factory=dict)
    class_sets: dict[tuple[WidthClass, ...], int] = field(default_factory=dict)  # each with its number
    cards: list[CardChoice] = field(default_factory=list)
    candidate_cards: list[CardChoice] = field(default_factory=list)
    listed: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    unlisted: Counter[str] = field(default_factory=Counter)
    _surfaces: list[Surface] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._mapped = {name for face in self.crack_map.faces for name in face.photos} if self.crack_map else set()

    def add(self, photo: PhotoResult, complete_bytes: int) -> None:
        """Add a photo. `complete_bytes` is the size of its report section with nothing left out."""
        summary = self.photos[photo.file] = PhotoSummary.of(photo, complete_bytes)
        if not photo.error:
            self.models[photo.model, photo.sensitivity] += 1
            self.scale_sources[photo.scale_source] += 1
        if photo.grading:
            self.schemes[photo.scheme] = photo.grading
        for made in _corrections(photo):
            self._list("corrections" if made["matched"] else "unmatched", made)
        for point in _points(photo):
            self._list("points", point)
        if photo.file not in self._mapped:
            for number, defect in enumerate(photo.defects, 1):
                self._list("defects", (photo.file, f"D{number}", defect))
            self._add_surface(photo, [summary], summary.verdict, photo.verdict_borderline, {})

    def surfaces(self) -> list[Surface]:
        """Add the map's faces, and return all surfaces, worst first. Call it once, after the last photo."""
        for face in self.crack_map.faces if self.crack_map else ():
            # The review page may have discarded a photo since the map was made.
            if all(name in self.photos for name in face.photos):
                photos, figures = [self.photos[name] for name in face.photos], self._quantities(face)
                for number, defect in enumerate(face.defects, 1):
                    self._list("defects", (defect.photo, f"D{number}", defect))
                    figures[defect.kind] += (defect.area_mm2 or 0) / 1e6
                self._add_surface(face, photos, _verdict(face, photos), face.borderline, figures)
        by_name = sorted(self._surfaces, key=lambda surface: natural_key(surface.name))
        return sorted(by_name, key=lambda surface: surface.urgency, reverse=True)

    def _list(self, kind: str, entry: Any) -> None:
        if len(self.listed[kind]) < MAX_ENTRIES:
            self.listed[kind].append(entry)
        else:
            self.unlisted[kind] += 1

    def _quantities(self, face: FaceMap) -> Figures:
        """Return a face's lengths in metres. "0.2.whole" is that of the whole cracks in class 2 of class set 0."""
        figures: Figures = defaultdict(int, faces=1, lengthless=int(face.unit != "mm"), noted=int(bool(face.notes)))
        if face.unit == "mm":
            classes = tuple((row.label, row.grade) for row in face.quantities)
            number = self.class_sets.setdefault(classes, len(self.class_sets))
            figures |= {"length": (face.length_mm or 0) / 1000, f"{number}.faces": 1}
            for crack in (crack for crack in face.cracks if crack.has_set_grade):
                figures[f"set to {crack.grade}"] += (crack.length_mm or 0) / 1000
            for index, row in enumerate(face.quantities):
                for column, figure in quantity_figures(row).items():
                    figures[f"{number}.{index}.{column}"] = figure
                    figures[f"{number}.all.{column}"] += figure
        return figures

    def _add_surface(
        self,
        shown_in: PhotoResult | FaceMap,
        photos: list[PhotoSummary],
        verdict: tuple[str, str],
        borderline: bool,
        figures: Figures,
    ) -> None:
        cracks, raised_grade = ranking.worst_first(shown_in), None
        for rank, crack in enumerate(cracks[:MAX_CARDS]):
            _keep_best(self.cards, _choice(shown_in, crack, is_worst=not rank), MAX_CARDS)
        if shown_in.grading and shown_in.candidates:
            ids, raised_grade = raising_candidates(cast(PhotoResult, shown_in), Scheme.from_record(shown_in.grading))
            for crack in (crack for crack in shown_in.candidates if crack.id in ids):
                _keep_best(self.candidate_cards, _choice(shown_in, crack, is_worst=False), MAX_CANDIDATE_CARDS)
        for crack in filter(is_assessed, (*cracks, *shown_in.candidates)):
            self._list("assessed", CrackRow.of(shown_in, replace(crack, branches=(), along=())))
        counts = {"cracks": len(cracks), "candidates": len(shown_in.candidates), "raising": int(bool(raised_grade))}
        figures = {**total(photos), **figures, **counts, f"is {verdict[0]}": 1}
        face = None if isinstance(shown_in, PhotoResult) else shown_in
        lengths = [getattr(crack, f"length_{shown_in.unit}") or 0 for crack in cracks]
        urgency = ranking.crack_urgency(shown_in, cracks[0]) if cracks else min(photo.urgency for photo in photos)
        if face and face.grade_rank:  # a close pattern of cracks can grade a face worse than any one of them
            urgency = face.grade_rank / len(face.limits_mm), urgency[1]
        surface = Surface(
            face.name if face else photos[0].file,
            shown_in.element,
            shown_in.grading["title"] if shown_in.grading else None,
            photos,
            face,
            verdict,
            borderline,
            bool(cracks) and cracks[0].has_set_grade,
            urgency,
            ranking.graded_width(shown_in, cracks[0]) if cracks else None,
            length_text(sum(lengths), shown_in.unit) if cracks and (not face or face.is_flat) else "",
            raised_grade,
            {name: figure for name, figure in figures.items() if figure},
        )
        self._surfaces.append(surface)


def quantity_figures(row: Quantity) -> Figures:
    """Return the columns of a width class in the report's tables of quantities, with lengths in metres."""
    lengths_mm = {"stretch": row.length_mm, "whole": row.whole_length_mm, "doubted": row.candidate_length_mm}
    return {name: (length_mm or 0) / 1000 for name, length_mm in lengths_mm.items()} | {"count": row.cracks}


def by_element(surfaces: list[Surface]) -> list[list[Surface]]:
    """Group surfaces by structural element (pier, deck), in order of first appearance."""
    groups = defaultdict(list)
    for surface in surfaces:
        groups[element_key(surface.element or "")].append(surface)
    return list(groups.values())


def _verdict(face: FaceMap, photos: list[PhotoSummary]) -> tuple[str, str]:
    """Return a face's result and colour class. One is called sound only if none of its photos leaves that in doubt."""
    doubt = next((photo.verdict for photo in photos if not photo.verdict[1]), None)
    if face.grade and (face.grade_rank or not doubt):
        return face.grade, ranking.tone(face, face.grade_rank)
    return doubt or (("not graded", "") if face.all_cracks else ("no cracks found", "good"))


def _choice(shown_in: PhotoResult | FaceMap, crack: CrackResult, is_worst: bool) -> CardChoice:
    """Rate a crack. It matters by the last grade, by a recommendation, or as a faulty surface's worst."""
    severity, width = ranking.crack_urgency(shown_in, crack)
    matters = severity >= 1 or bool(crack.recommendation) or (is_worst and severity != 0)
    file = shown_in.file if isinstance(shown_in, PhotoResult) else cast("MapCrack", crack).sources[0].photo
    return CardChoice(severity, matters, is_worst or bool(crack.recommendation), width, file, crack.id)


def _keep_best(heap: list[CardChoice], choice: CardChoice, most: int) -> None:
    (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, choice)


def _corrections(photo: PhotoResult) -> Iterator[dict[str, Any]]:
    """Yield a photo's corrections. Those of a kind that is made by the dozen become one, with their `count`."""
    groups = defaultdict(list)
    for number, made in enumerate(photo.corrections):
        is_plain = made["matched"] and made["kind"] in _COUNTED_TOGETHER and not made.get("note")
        groups[made["kind"] if is_plain else number].append(made)
    for *others, made in groups.values():
        told = {name: made.get(name) for name in ("kind", "made_at", "note", "effect", "matched", "width_mm")}
        if made["matched"] and made["kind"] in _NOTED_ELSEWHERE:
            told["note"] = None
        yield told | {"file": photo.file, "count": len(others) + 1}


def _points(photo: PhotoResult) -> Iterator[dict[str, Any]]:
    """Yield a photo's named measuring points, hand-gauge readings and `--at` points, each with its mark."""
    for letter, points in (("M", photo.measuring_points), ("R", photo.readings), ("P", photo.probes)):
        for number, point in enumerate(points, 1):
            measured = getattr(point, "measured", point)
            marked = {"file": photo.file, "mark": f"{letter}{number}", "limits": photo.limits_mm}
            yield {"name": "", "note": "", **vars(point), **marked, "measured": measured, "is_reading": letter == "R"}
