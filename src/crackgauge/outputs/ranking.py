"""Orders cracks and photos from the worst down, and gives each result its label and colour."""

from collections.abc import Iterable
from typing import NamedTuple

from crackgauge.outputs.wording import PROBLEM_WORDS, counted, width_text
from crackgauge.results import CrackResult, Interval, PhotoResult, as_record

# The urgency of photos without a grade. They come after every graded photo, in this order.
_UNGRADED, _NO_CRACKS, _FAILED = -1, -2, -3


class GradedWidth(NamedTuple):
    """The width that decides a crack's grade, with the grading limits, which decide how many digits are shown."""

    value: float
    interval: Interval | None  # a hand gauge's reading has none
    unit: str
    limits: list[float]

    @property
    def text(self) -> str:
        """The width with its unit, such as "0.31 mm"."""
        return f"{width_text(self.value, self.limits)} {self.unit}"


def limits_of(photo: PhotoResult, unit: str) -> list[float]:
    """Return the width limits of the photo's grading scheme if `unit` is "mm", and an empty list for pixels."""
    return photo.limits_mm if unit == "mm" else []


def graded_width(photo: PhotoResult, crack: CrackResult) -> GradedWidth:
    """Return what a crack is graded and ranked by: its greatest width, or a greater hand-gauge reading."""
    if crack.reading_mm and crack.is_graded_by_reading:
        return GradedWidth(crack.reading_mm, None, "mm", photo.limits_mm)
    width, interval = crack.figure("width_max"), crack.figure("width_max_interval")
    return GradedWidth(width, interval, crack.unit, limits_of(photo, crack.unit))


def _graded_mm(crack: CrackResult) -> float:
    return as_record(max(crack.width_max_mm or 0.0, crack.reading_mm or 0.0))


def _widest_first(cracks: Iterable[CrackResult]) -> list[CrackResult]:
    """Sort by the widths as they are stored, so that the order is the same before and after storing."""
    return sorted(cracks, key=lambda crack: (-_graded_mm(crack), -as_record(crack.width_max_px), crack.id))


def worst_first(photo: PhotoResult) -> list[CrackResult]:
    """Return the photo's graded cracks, widest first."""
    return _widest_first(photo.cracks)


def to_check(photo: PhotoResult) -> list[CrackResult]:
    """Return the photo's candidates (doubtful cracks that a person should check), widest first."""
    return _widest_first(photo.candidates)


def worst_crack(photo: PhotoResult) -> CrackResult | None:
    """Return the photo's widest graded crack, which sets its grade, or None if it has no graded crack."""
    return next(iter(worst_first(photo)), None)


def _severity(photo: PhotoResult, rank: int) -> float:
    """Return a grade's rank as a share of its scheme's number of limits, so that schemes can be compared."""
    return rank / len(photo.limits_mm)


def tone(photo: PhotoResult, rank: int | None) -> str:
    """Return the colour class for a grade that reaches `rank` limits: "good", "fair", "poor", or "" for no grade."""
    return "" if rank is None else {0.0: "good", 1.0: "poor"}.get(_severity(photo, rank), "fair")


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
    if worst.grade_rank is None:
        return _UNGRADED, worst.width_max_px
    return _severity(photo, worst.grade_rank), _graded_mm(worst)


def headline(photo: PhotoResult) -> str:
    """Return the photo's result as one line for the terminal."""
    if photo.error:
        return f"FAILED: {photo.error}"
    parts = [f"{photo.verdict}{' (borderline)' * photo.verdict_borderline}"]
    if worst := worst_crack(photo):
        parts.insert(0, f"{counted(len(photo.cracks), 'crack')}, up to {graded_width(photo, worst).text} wide")
    elif photo.verdict_status == "no_scale" and not (photo.retake_reason or photo.candidates):
        parts = ["no cracks found"]
    if photo.candidates:
        widest = graded_width(photo, to_check(photo)[0])
        parts.append(f"{counted(len(photo.candidates), 'candidate')} to check, up to {widest.text} wide")
    if label := retake_label(photo):
        parts.append(f"take again: {label}")
    if photo.corrections:
        unmatched = sum(not correction["matched"] for correction in photo.corrections)
        parts.append(counted(len(photo.corrections), "correction") + f", {unmatched} without a match" * bool(unmatched))
    if photo.changed_since_review:
        parts.append("changed since it was reviewed")
    return "; ".join(parts)
