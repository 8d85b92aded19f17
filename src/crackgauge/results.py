"""The result of measuring a photo, and its conversion to and from JSON. `docs/formats.md` describes each field.

Points are (x, y) in the upright photo. Intervals are 90% and include the scale's error. Without a scale every `_mm`
field is None, and only its `_px` twin has a value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from typing import Any, Literal, TypedDict, TypeVar

import numpy as np

RESULTS_FORMAT = 1
_SIGNIFICANT_DIGITS = 6
Interval = tuple[float, float]
Unit = Literal["mm", "px"]
Problem = Literal["shaken", "blurred", "overexposed", "dark"]
DefectKind = Literal["spall", "exposed_bar", "rust", "efflorescence"]
# The flag of a crack that reaches beyond the stretch for which the engineer set a width or grade, as after a join.
PARTLY_ASSESSED = "partly_assessed"
T = TypeVar("T")


class Position(TypedDict):
    """The WGS 84 position of the camera that took a photo, or of an orthophoto's centre."""

    latitude: float
    longitude: float
    altitude_m: float | None


class Georeference(TypedDict):
    """An orthophoto's place on the map.

    `transform` maps pixel (x, y) to (a x + b y + c, d x + e y + f): easting or longitude first, in the units of the
    coordinate reference system `crs`.
    """

    crs: str
    transform: list[float]  # a, b, c, d, e, f


@dataclass(frozen=True, kw_only=True, eq=False)
class Along:
    """The widths along one branch of a crack.

    Each array has one value for each measuring point (station), and these are about 9 px apart. `low_` and `high_` are
    the ends of the width's 90% interval.
    """

    x: np.ndarray
    y: np.ndarray
    flags: np.ndarray  # `width.WidthFlag` bits
    distance_px: np.ndarray  # from the branch's first point
    width_px: np.ndarray
    low_px: np.ndarray
    high_px: np.ndarray
    distance_mm: np.ndarray | None = None
    width_mm: np.ndarray | None = None
    low_mm: np.ndarray | None = None
    high_mm: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class WideningResult:
    """A pit, pop-out, stain or junction that is wider than its crack's greatest opening. It is not graded."""

    at: tuple[float, float]
    width_px: float
    length_px: float
    width_mm: float | None = None
    length_mm: float | None = None


@dataclass(frozen=True, kw_only=True)
class CrackResult:
    """The figures and grade of one crack, or of one candidate: a doubtful crack that a person should check.

    A candidate's grade is the one that it would get if it were accepted. The `width_` fields are always as measured:
    what the engineer set is in the `set_` fields, and `graded_width_mm` and `grade` take it into account.
    """

    id: int
    name: str | None = None  # the name that a register of visits gave it, which it keeps for life
    other_names: tuple[str, ...] = ()  # the names of younger cracks that have joined it
    candidate: bool = False
    confidence: float
    length_px: float
    width_mean_px: float
    width_mean_interval_px: Interval
    width_max_px: float
    width_max_interval_px: Interval
    width_max_at: tuple[float, float]
    length_mm: float | None = None
    width_mean_mm: float | None = None
    width_mean_interval_mm: Interval | None = None
    width_max_mm: float | None = None
    width_max_interval_mm: Interval | None = None
    orientation_deg: float
    reading_mm: float | None = None  # the greatest width that a hand gauge read on it
    grade: str | None = None
    grade_rank: int | None = None
    borderline: bool = False
    measured_grade: str | None = None  # the grade without what the engineer set; None if nothing is set
    set_width_mm: float | None = None  # the greatest width as the engineer set it
    set_grade: str | None = None  # `has_set_grade` says whether it is in force
    set_grade_scheme: str | None = None  # the title of the scheme that it was set under
    set_reason: str = ""  # why the width or the grade was set
    note: str = ""
    recommendation: str = ""
    flags: tuple[str, ...]
    manual: bool = False  # drawn, changed by a correction, or graded by a reading or by the engineer
    widenings: tuple[WideningResult, ...] = field(default=(), repr=False)  # widest first
    branches: tuple[np.ndarray, ...] = field(repr=False)
    along: tuple[Along, ...] = field(default=(), repr=False)  # one for each branch

    @property
    def unit(self) -> Unit:
        """The unit of the crack's figures: "mm", or "px" if the photo has no scale that covers the crack."""
        return "px" if self.width_max_mm is None else "mm"

    @property
    def label(self) -> str:
        """What to call the crack: its lifelong name if it has one, and otherwise its id."""
        return self.name or str(self.id)

    @property
    def is_graded_by_reading(self) -> bool:
        """Whether a hand gauge read more than the photo shows, and the engineer set no width in its place."""
        return self.set_width_mm is None and (self.reading_mm or 0) > (self.width_max_mm or 0)

    @property
    def graded_width_mm(self) -> float | None:
        """The width that counts: the one that the engineer set, or else the greater of the photo's and a gauge's."""
        return self.set_width_mm or (self.reading_mm if self.is_graded_by_reading else self.width_max_mm)

    @property
    def has_set_grade(self) -> bool:
        """Whether `grade` is the one that the engineer set. A set grade can lapse, as under another scheme."""
        return self.set_grade is not None and self.grade == self.set_grade

    def figure(self, name: str) -> Any:
        """Return a figure such as "length" or "width_max_interval" in this crack's `unit`."""
        return getattr(self, f"{name}_{self.unit}")


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    """The crack width at a requested point (x, y), measured on the nearest crack or candidate (doubtful crack).

    The figures are None if no crack is near the point.
    """

    x: float
    y: float
    crack_id: int | None = None
    measured_at: tuple[float, float] | None = None
    width_px: float | None = None
    uncertainty_px: float | None = None  # half the interval
    interval_px: Interval | None = None
    width_mm: float | None = None
    uncertainty_mm: float | None = None
    interval_mm: Interval | None = None
    regressor_width_mm: float | None = None  # by the model bundle's `RowRegressor`, if it has one
    flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ReadingResult:
    """A hand-gauge reading and the photo's width at that spot. It can make a grade worse, but changes no width."""

    id: str  # the id of its correction
    x: float
    y: float
    width_mm: float
    note: str = ""
    measured: ProbeResult
    outside_interval: bool = False  # the reading lies outside the interval of `measured`


@dataclass(frozen=True, kw_only=True)
class PointResult:
    """A named measuring point that the engineer fixed on a crack, with the photo's width there."""

    id: str  # the id of its correction
    name: str
    x: float
    y: float
    note: str = ""
    measured: ProbeResult


@dataclass(frozen=True, kw_only=True)
class DefectResult:
    """A defect other than a crack, such as a spall, that the engineer outlined.

    Its area lies on the surface, with perspective allowed for. It leaves out what lies beyond the photo or inside an
    earlier outline of the same kind, so that a photo's areas can be added.
    """

    id: str  # the id of its correction
    kind: DefectKind
    polygon: np.ndarray = field(repr=False)  # N x 2, as it was drawn
    area_px2: float
    area_mm2: float | None = None
    area_interval_mm2: Interval | None = None  # from the scale's error alone
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class PhotoResult:
    """The result of measuring one photo.

    `cracks` and `mask` hold the graded cracks, and `candidates` the doubtful cracks that a person should check.
    """

    file: str = ""  # empty for a photo that was given as an array
    error: str | None = None
    size_px: tuple[int, int] = (0, 0)  # width, height
    captured_at: str | None = None  # ISO 8601, with the offset from UTC if the camera gave it
    position: Position | None = None
    element: str | None = None
    georeference: Georeference | None = None
    mm_per_px: float | None = None
    scale: dict[str, Any] | None = field(default=None, repr=False)  # `Scale.from_record` reads it
    model: str | None = None
    sensitivity: float | None = None
    scheme: str | None = None
    grading: dict[str, Any] | None = field(default=None, repr=False)  # `Scheme.from_record` reads it
    verdict: str | None = None
    verdict_status: str | None = None
    verdict_rank: int | None = None
    verdict_reason: str | None = None
    verdict_borderline: bool = False
    measured_verdict: str | None = None  # the verdict without what the engineer set; None if nothing is set
    retake_reason: str | None = None  # why the photo should be taken again
    blur_px: float | None = None
    photo_problem: Problem | None = None  # what limits the photo most, even where that does no harm
    too_blurred: bool = False
    smallest_width_px: float | None = None
    smallest_width_mm: float | None = None
    excluded_share: float = 0.0  # the share of the photo that a reviewer excluded
    spacing_px: float | None = None
    spacing_mm: float | None = None
    length_per_area_per_px: float | None = None
    length_per_area_per_mm: float | None = None
    mask: np.ndarray | None = field(default=None, repr=False)  # True on graded cracks; a stored result has `mask_file`
    cracks: tuple[CrackResult, ...] = ()
    candidates: tuple[CrackResult, ...] = ()
    probes: tuple[ProbeResult, ...] = ()
    reviewed: bool = False
    changed_since_review: bool = False  # a later model found another crack, so the review no longer holds
    corrections: tuple[dict[str, Any], ...] = field(default=(), repr=False)  # each with `matched` and `effect`
    readings: tuple[ReadingResult, ...] = ()
    measuring_points: tuple[PointResult, ...] = ()
    defects: tuple[DefectResult, ...] = ()
    # A result in a results folder also has these. The paths are relative to that folder.
    mask_file: str | None = field(default=None, repr=False)
    pictures: Mapping[str, str] = field(default_factory=dict, repr=False)  # by file suffix, as "overlay.jpg"
    content: str | None = field(default=None, repr=False)  # the hash of the photo's file

    @property
    def all_cracks(self) -> tuple[CrackResult, ...]:
        """The graded cracks, followed by the candidates (doubtful cracks)."""
        return self.cracks + self.candidates

    @property
    def unit(self) -> Unit:
        """Millimetres if the photo has a scale, and otherwise pixels."""
        return "mm" if self.scale else "px"

    @property
    def limits_mm(self) -> list[float]:
        """The width limits of the scheme that graded the photo, or an empty list if no scheme did."""
        return [limit["width_mm"] for limit in self.grading["limits"]] if self.grading else []

    @property
    def scale_source(self) -> str | None:
        """Where the scale came from, such as "marker" or "manual"."""
        return self.scale["source"] if self.scale else None

    @property
    def scale_warnings(self) -> tuple[str, ...]:
        """Sentences that say why the scale is in doubt. If there is any, no grade is firm."""
        return tuple(self.scale.get("warnings", ())) if self.scale else ()

    @property
    def hand_scale(self) -> dict[str, Any] | None:
        """The reviewer's latest usable correction of the scale, or None if there is none."""
        scales = [made for made in self.corrections if made["kind"].endswith("scale") and made["matched"]]
        return scales[-1] if scales else None

    def record(self) -> dict[str, Any]:
        """Return the photo as `results.json` lists it."""
        record = as_record(replace(self, mask=None))
        record["mask"] = record.pop("mask_file")
        return record | {"size_px": None} if self.error else record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "PhotoResult":
        """Read a photo of `results.json`. Fields that an earlier version did not write get their defaults."""
        if "retake_reason" not in record and (record["too_blurred"] or record["verdict_status"] == "not_assessable"):
            blurred = "The photo is too blurred, so thin cracks may be missed or misread. Take it sharper."
            reason, problem = (blurred, "blurred") if record["too_blurred"] else (record["verdict_reason"], None)
            record = {**record, "retake_reason": reason, "photo_problem": problem}
        return _read(
            cls,
            record,
            size_px=tuple(record["size_px"] or (0, 0)),
            mask=None,
            mask_file=record["mask"],
            cracks=tuple(map(_read_crack, record["cracks"])),
            candidates=tuple(map(_read_crack, record.get("candidates", ()))),
            probes=tuple(_read(ProbeResult, probe) for probe in record["probes"]),
            readings=tuple(_read_probed(ReadingResult, reading) for reading in record["readings"]),
            measuring_points=tuple(_read_probed(PointResult, point) for point in record.get("measuring_points", ())),
            defects=tuple(
                _read(DefectResult, defect, polygon=np.array(defect["polygon"])) for defect in record.get("defects", ())
            ),
        )


def _read_probed(kind: type[T], record: Mapping[str, Any]) -> T:
    return _read(kind, record, measured=_read(ProbeResult, record["measured"]))


def _read_crack(record: Mapping[str, Any]) -> CrackResult:
    return _read(
        CrackResult,
        record,
        widenings=tuple(_read(WideningResult, widening) for widening in record.get("widenings", ())),
        branches=tuple(map(np.array, record["branches"])),
        along=tuple(_read(Along, branch, np.array) for branch in record["along"]),
    )


def _read(kind: type[T], record: Mapping[str, Any], sequence: Any = tuple, /, **converted: Any) -> T:
    """Build a dataclass from those of its fields that a record has, turning each list into a `sequence`."""
    stored = {name: record[name] for name in _decimals_by_field(kind) if name in record}  # type: ignore[arg-type]
    return kind(**{name: sequence(each) if type(each) is list else each for name, each in stored.items()} | converted)


def as_record(value: Any, decimals: int = 2) -> Any:
    """Convert a dataclass, tuple, array or number for JSON.

    Floats are rounded to six significant digits, and arrays to `decimals` places.
    """
    if isinstance(value, float):
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    if isinstance(value, np.ndarray):
        return value.round(decimals).tolist()
    if isinstance(value, tuple):
        return [as_record(item) for item in value]
    if decimals_by_field := _decimals_by_field(type(value)):  # type: ignore[arg-type]
        return {name: as_record(getattr(value, name), kept) for name, kept in decimals_by_field.items()}
    return value


@cache
def _decimals_by_field(kind: type) -> dict[str, int]:
    """Return the decimals that each field's arrays keep, or nothing if `kind` is not a dataclass."""
    return {part.name: 4 if part.name.endswith("_mm") else 2 for part in fields(kind)} if is_dataclass(kind) else {}
