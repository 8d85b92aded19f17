"""Orders cracks and photos from the worst down, and gives each result its label and colour."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from crackgauge.outputs.wording import PROBLEM_WORDS, counted, width_text
from crackgauge.results import CrackResult, Interval, PhotoResult, as_record

# The urgency of photos without a grade. They come after every graded photo, in this order.
_UNGRADED, _NO_CRACKS, _FAILED = -1, -2, -3


class Graded(Protocol):
    """A photo or a face: something whose cracks were graded under one scheme."""

    @property
    def limits_mm(self) -> list[float]:
        """The scheme's width limits, or an empty list if nothing was graded."""

    @property
    def cracks(self) -> Sequence[CrackResult]:
        """The graded cracks."""

    @property
    def candidates(self) -> Sequence[CrackResult]:
        """The doubtful cracks that a person should check."""


class GradedWidth(NamedTuple):
    """The width that decides a crack's grade, with the grading limits, which decide how many digits are shown."""

    value: float
    interval: Interval | None  # only a width that was measured in a photo has one
    unit: str
    limits: list[float]
    source: Literal["photo", "hand gauge", "set"] = "photo"

    @property
    def text(self) -> str:
        """The width with its unit, such as "0.31 mm"."""
        return f"{width_text(self.value, self.limits)} {self.unit}"


def limits_of(surface: Graded, unit: str) -> list[float]:
    """Return the width limits of a photo's or face's grading scheme if `unit` is "mm", and none for pixels."""
    return surface.limits_mm if unit == "mm" else []


def measured_width(surface: Graded, crack: CrackResult) -> GradedWidth:
    """Return a crack's greatest width as it was measured in the photos."""
    width, interval = crack.figure("width_max"), crack.figure("width_max_interval")
    return GradedWidth(width, interval, crack.unit, limits_of(surface, crack.unit))


def graded_width(surface: Graded, crack: CrackResult) -> GradedWidth:
    """Return the width that counts: the one that the engineer set, a greater gauge reading, or the measured one."""
    if crack.graded_width_mm and (crack.set_width_mm or crack.is_graded_by_reading):
        is_set = crack.graded_width_mm == crack.set_width_mm
        return GradedWidth(crack.graded_width_mm, None, "mm", surface.limits_mm, "set" if is_set else "hand gauge")
    return measured_width(surface, crack)


def crack_urgency(surface: Graded, crack: CrackResult) -> tuple[float, float]:
    """Return a sort key that is greater for a worse crack, under any scheme: by its grade, and then by its width.

    Widths count as they are stored, so that an order is the same before and after storing.
    """
    if crack.grade_rank is None:
        return _UNGRADED, as_record(crack.width_max_px)
    return _severity(surface, crack.grade_rank), as_record(crack.graded_width_mm or 0.0)


def _worst_first(surface: Graded, cracks: Iterable[CrackResult]) -> list[CrackResult]:
    return sorted(
        cracks, key=lambda crack: (crack_urgency(surface, crack), as_record(crack.width_max_px)), reverse=True
    )


def worst_first(surface: Graded) -> list[CrackResult]:
    """Return the graded cracks of a photo or face, by grade and then by width."""
    return _worst_first(surface, surface.cracks)


def to_check(surface: Graded) -> list[CrackResult]:
    """Return the candidates (doubtful cracks that a person should check) of a photo or face, widest first."""
    return _worst_first(surface, surface.candidates)


def worst_crack(surface: Graded) -> CrackResult | None:
    """Return the crack that sets the grade of a photo or face, or None if it has no graded crack."""
    return next(iter(worst_first(surface)), None)


def _severity(surface: Graded, rank: int) -> float:
    """Return a grade's rank as a share of its scheme's number of limits, so that schemes can be compared.

    It is above 1 for a grade that only an engineer can give, such as CS4.
    """
    return rank / len(surface.limits_mm)


def tone(surface: Graded, rank: int | None) -> str:
    """Return the colour class for a grade that reaches `rank` limits: "good", "fair", "poor", or "" for no grade."""
    if rank is None:
        return ""
    return "good" if not rank else "poor" if _severity(surface, rank) >= 1 else "fair"


def retake_label(photo: PhotoResult) -> str | None:
    """Return a word or two for why the photo should be taken again, or None if it need not be."""
    if not photo.retake_reason:
        return None
    if photo.retake_reason == " ".join(photo.scale_warnings):
        return "scale in doubt"
    return PROBLEM_WORDS[photo.photo_problem] if photo.photo_problem else "too coarse"


def verdict_of(photo: PhotoResult) -> tuple[str, str]:
    """Return the photo's verdict label and its colour class (see `tone`).

    A photo that is too poor to show a crack never gets the class "good".
    """
    if photo.error:
        return "failed", ""
    if photo.verdict_status == "no_scale":
        return "no scale", ""
    if photo.too_blurred and not photo.verdict_rank:
        return "too blurred", ""
    if photo.verdict_status == "not_assessable":
        return "not assessable", ""
    return photo.verdict or "", tone(photo, photo.verdict_rank or 0)


def urgency(photo: PhotoResult) -> tuple[float, float]:
    """Return a sort key that is greater for a worse photo: by its worst crack's grade, and then that crack's width."""
    if photo.error:
        return _FAILED, 0
    if not (worst := worst_crack(photo)):
        is_in_doubt = verdict_of(photo)[1] != "good"
        return _NO_CRACKS, 2 * is_in_doubt + bool(photo.candidates)
    return crack_urgency(photo, worst)


def headline(photo: PhotoResult) -> str:
    """Return the photo's result as one line for the terminal."""
    if photo.error:
        return f"FAILED: {photo.error}"
    parts = [f"{photo.verdict}{' (borderline)' * photo.verdict_borderline}"]
    if worst := worst_crack(photo):
        widest = max([worst, *photo.cracks], key=lambda crack: crack.graded_width_mm or 0)  # the worst may be thin
        parts.insert(0, f"{counted(len(photo.cracks), 'crack')}, up to {graded_width(photo, widest).text} wide")
    elif photo.verdict_status == "no_scale" and not (photo.retake_reason or photo.candidates):
        parts = ["no cracks found"]
    if photo.candidates:
        doubted = graded_width(photo, to_check(photo)[0])
        parts.append(f"{counted(len(photo.candidates), 'candidate')} to check, up to {doubted.text} wide")
    if label := retake_label(photo):
        parts.append(f"take again: {label}")
    if photo.corrections:
        unmatched = sum(not correction["matched"] for correction in photo.corrections)
        parts.append(counted(len(photo.corrections), "correction") + f", {unmatched} without a match" * bool(unmatched))
    if photo.changed_since_review:
        parts.append("changed since it was reviewed")
    return "; ".join(parts)
