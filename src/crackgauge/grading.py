"""Width limits from codes of practice, a crack's grade under them, and a photo's verdict."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from crackgauge.errors import SettingsError
from crackgauge.photos.quality import ADVICE, BLIND_PX
from crackgauge.results import PARTLY_ASSESSED, CrackResult, PhotoResult
from crackgauge.scale.units import parse_length_mm, split_unit

DEFAULT_SCHEME = "aashto-reinforced"
_UNGRADED_VERDICTS = {"no_cracks": "no cracks found", "not_assessable": "not assessable", "no_scale": "not graded"}
_CONDITION_STATES = ("CS1", "CS2", "CS3", "CS4")  # no width gives the last, which is an engineer's call
_PATTERN_SPACINGS_MM = (914.4, 304.8)  # 3 ft and 1 ft: AASHTO's moderate and heavy pattern (map) cracking
_ROUNDING = 1e-9  # a width within this share of a limit is at the limit
_WHOLLY_EXCLUDED = 0.95  # an outline drawn by hand round a whole photo leaves slivers at its edges


@dataclass(frozen=True)
class Limit:
    """A width at which the grade changes. Codes differ on which side a width exactly at the limit falls."""

    width_mm: float
    reached_at_equal: bool = False

    def is_reached_by(self, width_mm: Any) -> Any:
        """Return whether a crack of this width gets the worse of the two grades. An array gives an array."""
        return width_mm > self.width_mm * (1 - _ROUNDING if self.reached_at_equal else 1 + _ROUNDING)


@dataclass(frozen=True)
class Grade:
    """A crack's grade under a scheme of width limits.

    `rank` counts the limits that the width reaches. `low_rank` and `high_rank` count those that the lower and the upper
    end of the width's uncertainty interval reach.
    """

    label: str
    rank: int
    low_rank: int
    high_rank: int

    @property
    def borderline(self) -> bool:
        """Whether the width's uncertainty interval spans a limit, so that another grade is possible."""
        return self.low_rank != self.high_rank


@dataclass(frozen=True)
class Scheme:
    """A way of grading cracks: rising width limits, and one label more than there are limits."""

    name: str
    title: str
    limits: tuple[Limit, ...]
    labels: tuple[str, ...]
    note: str = ""

    def record(self) -> dict[str, Any]:
        """Return the scheme as it is stored in JSON."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Scheme":
        """Rebuild a scheme from the JSON form that `record` returns."""
        limits = tuple(Limit(**limit) for limit in record["limits"])
        return cls(**{**record, "limits": limits, "labels": tuple(record["labels"])})

    @property
    def lowest_limit_mm(self) -> float:
        """The width at which the best grade ends."""
        return self.limits[0].width_mm

    @property
    def grades(self) -> tuple[str, ...]:
        """All the grades that an engineer can set, by rank: `labels`, and under AASHTO also CS4."""
        return _CONDITION_STATES if self.labels == _CONDITION_STATES[:-1] else self.labels

    def grade(self, width_mm: float, low_mm: float, high_mm: float) -> Grade:
        """Grade a width whose interval runs from `low_mm` to `high_mm`."""
        rank = self._rank(width_mm)
        return Grade(self.labels[rank], rank, self._rank(low_mm), self._rank(high_mm))

    def pattern_rank(self, spacing_mm: float) -> int:
        """Return the rank of the grade of map cracking with cells of this size. Only AASHTO grades it."""
        limits_mm = _PATTERN_SPACINGS_MM if self.name.startswith("aashto") else ()
        return sum(spacing_mm < limit_mm for limit_mm in limits_mm)

    def _rank(self, width_mm: float) -> int:
        if math.isnan(width_mm):
            raise ValueError("A width that is not a number has no grade.")
        return sum(limit.is_reached_by(width_mm) for limit in self.limits)


def grade_photo(photo: PhotoResult, scheme: Scheme) -> PhotoResult:
    """Return the result with every crack's grade and the photo's verdict under a scheme.

    Only the result's figures are used, so a stored result can be graded again without its photo.
    """
    graded = _graded(photo, scheme)
    if not any(map(_is_set, photo.cracks)):
        return graded
    unset = tuple(replace(crack, set_width_mm=None, set_grade=None) for crack in photo.cracks)
    measured = _graded(replace(photo, cracks=unset), scheme)
    cracks = tuple(
        replace(crack, measured_grade=as_measured.grade) if _is_set(crack) else crack
        for crack, as_measured in zip(graded.cracks, measured.cracks, strict=True)
    )
    reasons, is_borderline = [graded.verdict_reason], graded.verdict_borderline
    if (graded.verdict, is_borderline) != (measured.verdict, measured.verdict_borderline):
        as_measured = f"{measured.verdict}{' (borderline)' * measured.verdict_borderline}"
        reasons.append(f"It rests on what the engineer set. As measured, it is {as_measured}.")
    for crack in cracks:
        if crack.set_grade and not crack.has_set_grade:
            reasons.append(f"The grade that the engineer set for crack {crack.id}, {crack.set_grade}, no longer holds.")
            is_borderline = True
    return replace(
        graded,
        cracks=cracks,
        measured_verdict=measured.verdict,
        verdict_reason=" ".join(filter(None, reasons)),
        verdict_borderline=is_borderline,
    )


def _is_set(crack: CrackResult) -> bool:
    return bool(crack.set_width_mm or crack.set_grade)


def _graded(photo: PhotoResult, scheme: Scheme) -> PhotoResult:
    grades = {crack.id: grade for crack in photo.all_cracks if (grade := _grade_crack(crack, scheme))}

    def graded(crack: CrackResult) -> CrackResult:
        if (grade := grades.get(crack.id)) is None:
            return crack if crack.grade is None else replace(crack, grade=None, grade_rank=None, borderline=False)
        is_borderline = grade.borderline or (bool(photo.scale_warnings) and not _is_by_hand(crack, grade.label))
        return replace(crack, grade=grade.label, grade_rank=grade.rank, borderline=is_borderline)

    # Blur or poor exposure does no harm if the photo is so close up that a crack at the lowest limit still shows.
    hides_limit = _hides(photo, scheme.lowest_limit_mm)
    is_used = photo.mm_per_px is not None or bool(grades)
    photo = replace(
        photo,
        cracks=tuple(map(graded, photo.cracks)),
        candidates=tuple(map(graded, photo.candidates)),
        scheme=scheme.title if is_used else None,
        grading=scheme.record() if is_used else None,
        too_blurred=hides_limit and photo.photo_problem in ("shaken", "blurred"),
    )
    photo = _with_verdict(photo, scheme, grades)
    is_too_coarse = photo.smallest_width_mm is not None and _hides_worse(photo, scheme, photo.verdict_rank or 0)
    is_too_poor = is_too_coarse or (hides_limit and photo.photo_problem is not None)
    reasons = [_why_too_poor(photo, scheme.lowest_limit_mm)] if is_too_poor else []
    return replace(photo, retake_reason=" ".join([*reasons, *photo.scale_warnings]) or None)


def _is_by_hand(crack: CrackResult, grade: str | None) -> bool:
    """Return whether a crack's grade comes from a hand gauge or the engineer, and so not from the photo."""
    return crack.is_graded_by_reading or bool(crack.set_width_mm) or (grade is not None and grade == crack.set_grade)


def _grade_crack(crack: CrackResult, scheme: Scheme) -> Grade | None:
    """Return the grade that the engineer set if it holds, and otherwise the grade of the crack's width.

    Under another scheme, or on a crack that now reaches beyond what was assessed, a set grade never lowers the grade.
    """
    by_width = _grade_width(crack, scheme)
    if crack.set_grade is None or crack.set_grade not in scheme.grades:
        return by_width
    rank = scheme.grades.index(crack.set_grade)
    if crack.set_grade_scheme == scheme.title and PARTLY_ASSESSED not in crack.flags:
        return Grade(crack.set_grade, rank, rank, rank)
    if by_width and by_width.rank > rank:
        return by_width
    return Grade(crack.set_grade, rank, rank, max(rank, by_width.high_rank if by_width else 0))


def _grade_width(crack: CrackResult, scheme: Scheme) -> Grade | None:
    if crack.set_width_mm and (width_mm := crack.graded_width_mm):
        return scheme.grade(width_mm, width_mm, width_mm)
    low_mm, high_mm = crack.width_max_interval_mm or (0, 0)
    if crack.reading_mm and crack.is_graded_by_reading:
        # Away from the gauge, the crack may still be as wide as its interval allows.
        return scheme.grade(crack.reading_mm, crack.reading_mm, max(crack.reading_mm, high_mm))
    return None if crack.width_max_mm is None else scheme.grade(crack.width_max_mm, low_mm, high_mm)


def _with_verdict(photo: PhotoResult, scheme: Scheme, grades: Mapping[int, Grade]) -> PhotoResult:
    """Return the result with its verdict: the worst crack's grade, and any reason why a worse one is possible."""
    found = [grades[crack.id] for crack in photo.cracks if crack.id in grades]
    rank = max((grade.rank for grade in found), default=0)

    def verdict(status: str, *reasons: str | None, borderline: bool = False) -> PhotoResult:
        return replace(
            photo,
            verdict=_UNGRADED_VERDICTS.get(status, scheme.grades[rank]),
            verdict_status=status,
            verdict_rank=rank if status == "graded" else None,
            verdict_reason=" ".join(filter(None, (*reasons, *photo.scale_warnings))),
            verdict_borderline=borderline or bool(photo.scale_warnings),
        )

    if photo.excluded_share > _WHOLLY_EXCLUDED and not photo.cracks:
        return verdict("not_assessable", "The whole photo is excluded, so none of it was examined.")
    if photo.smallest_width_mm is None:
        if rank:  # hand-gauge readings can prove that a limit is reached, but never that it is not
            reason = "The photo has no scale, so only hand-gauge readings and what the engineer set are graded."
            return verdict("graded", reason, borderline=rank < len(scheme.limits))
        if _is_blind(photo) and not photo.cracks:
            return verdict("not_assessable", _why_too_poor(photo, scheme.lowest_limit_mm))
        return verdict("no_scale", "The photo has no scale, so its widths are in pixels.")
    unseen = _why_too_poor(photo, scheme.limits[rank].width_mm) if _hides_worse(photo, scheme, rank) else None
    unchecked = _why_candidates_matter(photo, scheme)
    if (unseen and not rank) or (unchecked and not found):
        return verdict("not_assessable", unchecked, unseen, borderline=bool(unchecked))
    if not found:
        waiting = "Every candidate is narrower than the lowest limit." if photo.candidates else None
        return verdict("no_cracks", f"The smallest visible width is {photo.smallest_width_mm:.3g} mm.", waiting)
    spans_limit = max(grade.low_rank for grade in found) != max(grade.high_rank for grade in found)
    uncertain = "The interval of a crack's width spans a limit, so another grade is possible." if spans_limit else None
    # Blur can also make a crack read too wide, so one that is narrower than a poor photo can show has no firm grade.
    widest_mm = max(crack.width_max_mm or 0 for crack in photo.cracks)
    if rank and photo.photo_problem and _hides(photo, widest_mm) and not _is_graded_by_hand(photo, rank):
        unseen = unseen or _why_too_poor(photo, scheme.lowest_limit_mm)
    if unchecked or unseen or uncertain or photo.scale_warnings:
        return verdict("graded", unchecked, unseen, uncertain, borderline=True)
    return verdict("graded", "The grade of the worst crack.")


def _is_graded_by_hand(photo: PhotoResult, rank: int) -> bool:
    return any(_is_by_hand(crack, crack.grade) and crack.grade_rank == rank for crack in photo.cracks)


def _is_blind(photo: PhotoResult) -> bool:
    return (photo.smallest_width_px or 0) >= BLIND_PX


def _hides(photo: PhotoResult, width_mm: float) -> bool:
    """Return whether a crack of this width might not show in the photo. Without a scale, any might not."""
    return photo.smallest_width_mm is None or not photo.smallest_width_mm <= width_mm or _is_blind(photo)


def _hides_worse(photo: PhotoResult, scheme: Scheme, rank: int) -> bool:
    """Return whether a crack of a worse grade than `rank` might not show in the photo."""
    return rank < len(scheme.limits) and _hides(photo, scheme.limits[rank].width_mm)


def _why_too_poor(photo: PhotoResult, limit_mm: float) -> str:
    advice = ADVICE[photo.photo_problem] if photo.photo_problem else "Take the photo closer."
    if _is_blind(photo):
        return f"The photo shows too little for any crack to be seen. {advice}"
    if photo.smallest_width_mm is None:
        return advice
    smallest = f"The smallest visible width is {photo.smallest_width_mm:.3g} mm"
    return f"{smallest}, above the limit of {limit_mm:.3g} mm. {advice}"


def raising_candidates(photo: PhotoResult, scheme: Scheme) -> tuple[list[int], str | None]:
    """Find the doubtful lines (candidates) that could worsen the photo's grade if they were accepted.

    Returns:
        The ids of those whose width interval reaches a worse grade than any crack has, and the label of the worst grade
        that they reach, or None if there are none.
    """
    rank = max((crack.grade_rank or 0 for crack in photo.cracks), default=0)
    grades = {crack.id: _grade_crack(crack, scheme) for crack in photo.candidates}
    ranks = {number: grade.high_rank for number, grade in grades.items() if grade and grade.high_rank > rank}
    return list(ranks), scheme.labels[max(ranks.values())] if ranks else None


def _why_candidates_matter(photo: PhotoResult, scheme: Scheme) -> str | None:
    ids, label = raising_candidates(photo, scheme)
    if len(ids) == 1:
        return f"Candidate {ids[0]} could raise the grade to {label}. Accept or reject it."
    return f"{len(ids)} candidates could raise the grade to {label}. Accept or reject each." if ids else None


def _aashto(name: str, title: str, fair_from: str, poor_above: str) -> Scheme:
    limits = (Limit(parse_length_mm(fair_from), reached_at_equal=True), Limit(parse_length_mm(poor_above)))
    note = "Condition states by width alone: AASHTO also grades by spacing, and CS4 is an engineer's call."
    return Scheme(name, f"AASHTO element inspection, {title}", limits, _CONDITION_STATES[:-1], note)


def _design_limit(name: str, title: str, limit_mm: float) -> Scheme:
    labels = (f"within the {limit_mm:g} mm design limit", f"above the {limit_mm:g} mm design limit")
    return Scheme(name, title, (Limit(limit_mm),), labels, "A design limit, not a rating of condition.")


_EUROCODE_LIMITS_MM = {"X0": 0.4, "XC1": 0.4} | dict.fromkeys(
    ("XC2", "XC3", "XC4", "XD1", "XD2", "XD3", "XS1", "XS2", "XS3"), 0.3
)
_ACI_LIMITS_MM = {"dry": 0.41, "humid": 0.30, "de-icing": 0.18, "seawater": 0.15, "water-retaining": 0.10}
SCHEMES = {
    scheme.name: scheme
    for scheme in (
        _aashto("aashto-reinforced", "reinforced concrete (defect 1130)", "0.012in", "0.05in"),
        _aashto("aashto-prestressed", "prestressed concrete (defect 1110)", "0.004in", "0.009in"),
        *(
            _design_limit(f"eurocode2-{exposure.lower()}", f"Eurocode 2, reinforced, exposure {exposure}", limit_mm)
            for exposure, limit_mm in _EUROCODE_LIMITS_MM.items()
        ),
        *(
            _design_limit(f"aci224-{exposure}", f"ACI 224R, {exposure}", limit_mm)
            for exposure, limit_mm in _ACI_LIMITS_MM.items()
        ),
        Scheme("vicroads", "VicRoads", (Limit(0.3),), ("up to 0.3 mm", "monitor")),
    )
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()).replace("aci224r", "aci224")


_BY_PLAIN_NAME = {_plain(name): scheme for name, scheme in SCHEMES.items()}


def find_scheme(name: str | None = None, limits: str | Sequence[float] | None = None) -> Scheme:
    """Return the scheme of this name, or one made from the user's own limits. With neither, return the default.

    Args:
        name: A key of `SCHEMES`, in any case and with any punctuation.
        limits: Text with a unit, such as '0.1, 0.3 mm', or numbers in millimetres.
    """
    if limits is not None:
        if name is not None:
            raise SettingsError("Give either a scheme (--scheme) or your own limits (--limits), not both.")
        return _own_scheme(_split_limits(limits) if isinstance(limits, str) else [f"{mm} mm" for mm in limits])
    wanted = _plain(DEFAULT_SCHEME if name is None else name)
    if wanted in _BY_PLAIN_NAME:
        return _BY_PLAIN_NAME[wanted]
    if wanted and (family := [known for known in SCHEMES if _plain(known).startswith(wanted)]):
        raise SettingsError(f"The scheme {name!r} is incomplete. Choose one of: {', '.join(family)}.")
    raise SettingsError(f"There is no scheme {name!r}. Give your own --limits, or choose one of: {', '.join(SCHEMES)}.")


def element_key(element: str) -> str:
    """Normalise the case, spaces and slashes of a structural element's name, so that names can be compared."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", element).casefold())
    return "/".join(filter(None, (" ".join(part.split()) for part in parts)))


def lies_in(element: str | None, key: str) -> bool:
    """Return whether a structural element is the one named `key`, or a part of it: `pier 1/north` is in `pier 1`."""
    return element is not None and f"{element_key(element)}/".startswith(f"{key}/")


def innermost_key(element: str | None, keys: Iterable[str]) -> str:
    """Return the longest of the normalised names `keys` that is, or contains, this structural element; else ""."""
    return max((key for key in keys if lies_in(element, key)), key=len, default="")


def scheme_of(element: str | None, by_element: Mapping[str, Scheme], default: Scheme) -> Scheme:
    """Return the grading scheme for a structural element: its own, its nearest parent's, or else `default`.

    `by_element` is keyed by `element_key`. The parent of `pier 1/north` is `pier 1`.
    """
    return by_element.get(innermost_key(element, by_element), default)


def parse_element_schemes(assignments: Sequence[str]) -> dict[str, Scheme]:
    """Parse texts like `girders=aashto-prestressed` or `deck=0.1,0.3mm` into each structural element's scheme."""
    by_element: dict[str, Scheme] = {}
    for text in assignments:
        element, _, choice = (part.strip() for part in text.rpartition("="))
        if not element_key(element) or not choice:
            raise SettingsError(f"--element-scheme is written like girders=aashto-prestressed, not {text!r}.")
        scheme = find_scheme(choice) if choice[0].isalpha() else find_scheme(limits=choice)
        if by_element.setdefault(element_key(element), scheme) != scheme:
            raise SettingsError(f"--element-scheme gives {element} two schemes. Keep one.")
    return by_element


def _split_limits(text: str) -> list[str]:
    if "." not in text:
        text = re.sub(r"(?<!\d)0,(?=\d)", "0.", text)
        if unclear := re.search(r"(?<![\d.])\d+,\d+", text):
            raise SettingsError(
                f"--limits: {unclear[0]!r} may be one limit or two. Use a decimal point, or a space after the comma."
            )
    return [part.strip() for part in re.split(r"[,;]|\s(?=[\d.])", text) if part.strip()]


def _own_scheme(typed: list[str]) -> Scheme:
    if not typed:
        raise SettingsError("--limits is empty. Write it like '0.1, 0.3 mm' or '0.012in'.")
    last_unit = split_unit(typed[-1])[1]
    try:
        by_width = {parse_length_mm(text, last_unit): split_unit(text) for text in typed}
    except ValueError as error:
        raise SettingsError(f"--limits: {error}.") from None
    names = [f"{figure} {unit or last_unit}" for _, (figure, unit) in sorted(by_width.items())]
    labels = (f"up to {names[0]}", *(f"above {name}" for name in names))
    return Scheme("own", f"Own limits: {', '.join(names)}", tuple(map(Limit, sorted(by_width))), labels)
