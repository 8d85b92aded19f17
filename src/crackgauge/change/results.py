"""The result of comparing visits. `changes.json` holds the same fields, which `docs/register.md` describes.

Visits are numbered from 1, in the order given. In a change between two photos, points are (x, y) in the earlier photo,
and pixels are that photo's. Without a scale every `_mm` field is None.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from crackgauge.results import Interval, Unit, _read

CHANGES_FORMAT = 1
Change = Literal["new", "grown", "gone", "not_covered", "unchanged"]
CHANGES: tuple[Change, ...] = ("grown", "new", "gone", "not_covered", "unchanged")  # as outputs order them
Evidence = Literal["texture", "dark_line"]
Attention = Literal["growing", "new", "grown_since_first", "new_since_first", "past_limit"]
ATTENTION: tuple[Attention, ...] = ("growing", "new", "grown_since_first", "new_since_first", "past_limit")
NoRate = Literal["too_few_visits", "dates_contradict", "too_short", "no_trend", "temperature"]


@dataclass(frozen=True)
class Stretch:
    """A part of a crack's centreline, and what became of it."""

    change: Change
    points: np.ndarray = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Movement:
    """How a crack's two sides have moved at one place. Each `_uncertainty` is 2.5 standard deviations."""

    at: tuple[float, float]
    evidence: Evidence  # the dark line gives no slip
    opening_mm: float | None = None
    opening_uncertainty_mm: float | None = None
    slip_mm: float | None = None  # positive if, looking across the crack, the opposite side has moved to the right
    slip_uncertainty_mm: float | None = None
    opening_px: float | None = None
    opening_uncertainty_px: float | None = None
    slip_px: float | None = None
    slip_uncertainty_px: float | None = None


@dataclass(frozen=True, kw_only=True)
class CrackChange:
    """What became of one crack between two visits. A change counts only if it exceeds its `_uncertainty` field."""

    name: str | None = None  # which the crack keeps for life; a line that no visit grades has none
    change: Change
    notes: tuple[str, ...] = ()  # how it grew, or why it is not covered
    evidence: Evidence | None = None  # what `width_change_mm` was read from
    suspected: Literal["new", "grown", "gone"] | None = None  # a change too doubtful to count
    before_visit: int = 1
    after_visit: int = 2
    before_file: str | None = None
    after_file: str | None = None
    before_ids: tuple[int, ...] = ()  # several, where the model found one crack in pieces
    after_ids: tuple[int, ...] = ()
    manual: bool = False
    candidate: bool = False  # neither visit grades it, so a person should check that it is a crack
    compared_share: float = 0.0
    at: tuple[float, float] | None = None  # where it changed most
    after_at: tuple[float, float] | None = None  # that place in the later photo
    width_before_mm: float | None = None
    width_after_mm: float | None = None
    width_change_mm: float | None = None
    width_change_uncertainty_mm: float | None = None
    local_width_change_mm: float | None = None
    local_width_change_uncertainty_mm: float | None = None
    slip_mm: float | None = None  # the whole crack's mean
    slip_uncertainty_mm: float | None = None
    length_mm: float | None = None
    length_change_mm: float | None = None
    length_change_uncertainty_mm: float | None = None
    width_before_px: float | None = None
    width_after_px: float | None = None
    width_change_px: float | None = None
    width_change_uncertainty_px: float | None = None
    local_width_change_px: float | None = None
    local_width_change_uncertainty_px: float | None = None
    slip_px: float | None = None
    slip_uncertainty_px: float | None = None
    length_px: float | None = None
    length_change_px: float | None = None
    length_change_uncertainty_px: float | None = None
    stretches: tuple[Stretch, ...] = field(default=(), repr=False)
    movements: tuple[Movement, ...] = field(default=(), repr=False)  # along the crack
    parts: tuple["CrackChange", ...] = field(default=(), repr=False)  # from each pair of photos, if there are several

    @property
    def is_to_check(self) -> bool:
        """Whether a person should check this: a doubtful change, or a doubtful line that seems new or grown."""
        return self.suspected is not None or (self.candidate and self.change in ("new", "grown"))

    @property
    def urgency(self) -> tuple[Any, ...]:
        """A sort key that puts the largest growth first, and doubtful lines (candidates) last."""
        widening = max(
            self.width_change_mm or self.width_change_px or 0,
            self.local_width_change_mm or self.local_width_change_px or 0,
        )
        return self.candidate, CHANGES.index(self.change), -widening * (self.change == "grown"), -(self.length_px or 0)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "CrackChange":
        """Read a crack of `changes.json`. Fields that an earlier version did not write get their defaults."""
        return _read(
            cls,
            record,
            stretches=tuple(_read(Stretch, each, np.array) for each in record["stretches"]),
            movements=tuple(_read(Movement, each) for each in record.get("movements", ())),
            parts=tuple(map(cls.from_record, record.get("parts", ()))),
        )


@dataclass(frozen=True, kw_only=True)
class PhotoPair:
    """Two photos, one of each visit, that were compared."""

    before_visit: int = 1
    after_visit: int = 2
    before_file: str
    after_file: str
    before_captured_at: str | None
    after_captured_at: str | None
    mm_per_px: float | None
    scale: str | None  # where it came from
    same_photo: bool
    overlap: float  # the share of the earlier photo that the later one shows
    zoom: float  # the later photo's pixels for one of the earlier photo's
    homography: tuple[tuple[float, ...], ...]  # the best plane mapping from the earlier photo to the later
    key: str = field(default="", repr=False)  # a hash of all that its result was made from

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "PhotoPair":
        """Read a pair of `changes.json`."""
        return _read(cls, record, homography=tuple(map(tuple, record["homography"])))


@dataclass(frozen=True, kw_only=True)
class UnpairedPhoto:
    """A photo that could not be compared with any other visit's, and why."""

    visit: Literal["before", "after"]  # "after" is the last visit, and "before" any other
    visit_number: int = 1
    file: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class VisitSummary:
    """One visit. Its date is the one that the user gave, or else the first day of its photos, and is never guessed."""

    number: int
    date: str | None = None  # YYYY-MM-DD
    temperature_c: float | None = None
    photos: int = 1
    is_mapped: bool = False


@dataclass(frozen=True, kw_only=True)
class CrackReference:
    """Where a visit's own report shows a crack: by its `id` in a photo, and by its `map_id` on a mapped face."""

    file: str
    id: int
    name: str | None = None  # the name in that report, which differs from the register's before two cracks joined
    map_id: str | None = None
    candidate: bool = False
    at: tuple[float, float]  # a crack's widest point in that photo, or a measuring point's place


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """A crack or a measuring point at one visit. Figures are in millimetres, or else in pixels of its first photo.

    `opening`, `slip` and `length_change` are the sums of what was measured from visit to visit. `width` and `length`
    are one visit's figures plus those changes, so they follow what moved, and not what the light or the photos' edges
    did. The `reported_` figures are those of this visit's own report.
    """

    visit: int
    date: str | None = None
    temperature_c: float | None = None
    change: Change | None = None  # since the visit `compared_with`; None if no earlier visit has the crack
    compared_with: int | None = None
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = None
    references: tuple[CrackReference, ...] = ()  # none if this visit's model did not find it
    since: int | None = None  # the first visit from which its openings were followed without a break
    grade: str | None = None
    reading_mm: float | None = None  # the greatest that a hand gauge read
    width_mm: float | None = None  # a crack's greatest
    width_interval_mm: Interval | None = None  # 90%
    opening_mm: float | None = None
    opening_uncertainty_mm: float | None = None
    slip_mm: float | None = None
    slip_uncertainty_mm: float | None = None
    length_mm: float | None = None
    length_change_mm: float | None = None
    length_change_uncertainty_mm: float | None = None
    reported_width_mm: float | None = None
    reported_length_mm: float | None = None
    width_px: float | None = None
    width_interval_px: Interval | None = None
    opening_px: float | None = None
    opening_uncertainty_px: float | None = None
    slip_px: float | None = None
    slip_uncertainty_px: float | None = None
    length_px: float | None = None
    length_change_px: float | None = None
    length_change_uncertainty_px: float | None = None
    reported_width_px: float | None = None
    reported_length_px: float | None = None


@dataclass(frozen=True, kw_only=True)
class Rate:
    """A steady change in a year, or the reason (`why_not`) that the visits support none."""

    why_not: NoRate | None = None
    allows_for_temperature: bool = False
    per_year_mm: float | None = None
    per_year_uncertainty_mm: float | None = None
    per_year_px: float | None = None
    per_year_uncertainty_px: float | None = None


@dataclass(frozen=True, kw_only=True)
class History:
    """One crack, or one measuring point that the engineer fixed, over all the visits.

    Attributes:
        name: The crack's lifelong name, or the point's.
        other_names: The names of the younger cracks that have joined it.
        crack: For a measuring point, the name of the crack that it lies on.
        change: What the last visit shows of it.
        attention: Every reason that it needs attention, the most urgent first.
        limit_mm: The highest width limit of the grading scheme that it is past.
        limits_mm: All the width limits of that scheme.
        unit: The unit of its entries and rates.
        entries: One for each visit, from the first that shows its place.
    """

    name: str
    other_names: tuple[str, ...] = ()
    is_point: bool = False
    crack: str | None = None
    change: Change = "not_covered"
    attention: tuple[Attention, ...] = ()
    limit_mm: float | None = None
    limits_mm: tuple[float, ...] = ()
    unit: Unit = "mm"
    width_rate: Rate = Rate(why_not="too_few_visits")
    length_rate: Rate = Rate(why_not="too_few_visits")
    entries: tuple[HistoryEntry, ...] = field(default=(), repr=False)

    def latest(self, figure: str) -> HistoryEntry | None:
        """Return the last entry that has a figure, such as "width" or "opening"."""
        return next((each for each in self.entries[::-1] if getattr(each, f"{figure}_{self.unit}") is not None), None)

    def has_risen(self, change: str) -> bool:
        """Tell whether the latest "opening" or "length_change" exceeds its uncertainty."""
        entry, unit = self.latest(change), self.unit
        return bool(entry and getattr(entry, f"{change}_{unit}") > getattr(entry, f"{change}_uncertainty_{unit}"))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "History":
        """Read a crack of the `register` in `changes.json`, or one of its `points`."""
        entries = (
            _read(HistoryEntry, entry, references=tuple(_read(CrackReference, each) for each in entry["references"]))
            for entry in record["entries"]
        )
        rates = {name: _read(Rate, record[name]) for name in ("width_rate", "length_rate")}
        return _read(cls, record, entries=tuple(entries), **rates)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `crackgauge.compare`.

    Attributes:
        cracks: What the last visit shows of each graded crack, against the latest earlier visit that shows it too.
        candidates: The same for the lines that the model doubts, and that neither of the two visits grades.
        pairs: The pairs of photos that were compared, of all visits.
        register: The history of each named crack, with those that need attention first.
        points: The history of each measuring point that the engineer fixed.
        structure: What was inspected, if a visit's details say so.
    """

    cracks: tuple[CrackChange, ...]
    pairs: tuple[PhotoPair, ...]
    unpaired: tuple[UnpairedPhoto, ...] = ()
    warnings: tuple[str, ...] = ()
    candidates: tuple[CrackChange, ...] = ()
    visits: tuple[VisitSummary, ...] = ()
    register: tuple[History, ...] = ()
    points: tuple[History, ...] = ()
    structure: str | None = None

    def count(self, change: Change) -> int:
        """Return how many of the `cracks` have this class."""
        return sum(crack.change == change for crack in self.cracks)

    def history(self, name: str) -> History:
        """Return the history of the crack or measuring point of this name, or of the crack that it has joined.

        Raises:
            KeyError: Nothing has that name.
        """
        for history in self.register + self.points:
            if name == history.name or name in history.other_names:
                return history
        raise KeyError(name)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Comparison":
        """Read the content of `changes.json`. Fields that an earlier version did not write get their defaults."""
        readers: dict[str, Any] = {
            "cracks": CrackChange.from_record,
            "candidates": CrackChange.from_record,
            "pairs": PhotoPair.from_record,
            "unpaired": lambda each: _read(UnpairedPhoto, {"visit_number": 1 + (each["visit"] == "after"), **each}),
            "visits": lambda each: _read(VisitSummary, each),
            "register": History.from_record,
            "points": History.from_record,
        }
        return _read(cls, record, **{name: tuple(map(read, record.get(name, ()))) for name, read in readers.items()})
