"""The words and number formats that reports, exports and the review page share."""

import math
from collections.abc import Sequence
from datetime import date, datetime

from crackgauge.results import CrackResult

_MOST_DECIMALS = 6
FLAG_WORDS = {
    "too_thin": "thinner than the photo resolves",
    "too_blurred": "near the limit of the photo's sharpness",
    "too_faint": "faint",
    "at_border": "at the photo's edge",
    "not_measurable": "no clean section",
    "scale_extrapolated": "far from the marker",
    "beyond_scale": "beyond the scale's reach",
    "drawn": "drawn by the inspector",
    "extended": "extended by the inspector",
    "graded_by_reading": "graded by the hand gauge",
    "not_snapped": "no dark line under the stroke",
    "trimmed": "partly rejected or excluded",
    "found_after_review": "found after the photo was reviewed",
    "accepted": "accepted by the inspector",
    "kept_from_review": "kept from an earlier review",
    "filled": "filled or sealed: the opening is hidden",
    "local_widening": "at a pit, pop-out or stain",
    "overexposed": "on an overexposed surface",
    "joined": "joined by the inspector",
    "split": "split by the inspector",
    "partly_assessed": "reaches beyond the stretch that was assessed",
    "unconfirmed": "only one of several good photos shows it",
    "rejected_elsewhere": "the rest of a crack that was rejected in another photo",
    "disputed": "rejected in one photo, accepted in another",
    "interrupted": "in pieces, whose gaps add no length",
    "gap_closed": "a gap is closed by a candidate that several photos show",
}
DEFECT_WORDS = {"spall": "Spall", "exposed_bar": "Exposed bar", "rust": "Rust", "efflorescence": "Efflorescence"}
PROBLEM_WORDS = {"shaken": "camera shake", "blurred": "too blurred", "overexposed": "overexposed", "dark": "too dark"}
CORRECTION_WORDS = {
    "rejection": "Crack rejected",
    "acceptance": "Candidate accepted",
    "exclusion": "Region excluded",
    "drawn": "Crack drawn",
    "scale": "Scale set",
    "typed_scale": "Scale typed",
    "copied_scale": "Scale copied",
    "rectangle_scale": "Scale from a rectangle",
    "reading": "Gauge reading",
    "join": "Cracks joined",
    "split": "Crack split",
    "assessment": "Crack assessed",
    "defect": "Defect outlined",
    "point": "Measuring point",
}
SCALE_WORDS = {
    "typed": "typed in",
    "points": "two points of known distance",
    "distance": "the camera's distance and lens",
    "rectangle": "the corners of a known rectangle",
    "marker": "a printed marker in the photo",
    "georeference": "the orthophoto's georeference",
    "face": "carried over from an overlapping photo",
    "manual": "set or copied by hand in review",
}


def flag_words(flags: Sequence[str]) -> str:
    """Return a crack's flags in words."""
    return "; ".join(FLAG_WORDS.get(flag, flag) for flag in flags)


def width_text(width: float, limits: Sequence[float] = ()) -> str:
    """Format a width, with more digits where rounding would put it on a grading limit or on the other side of one."""

    def sides(value: float) -> list[int]:
        return [(value > limit) - (value < limit) for limit in limits]

    decimals = 2 if width < 10 else 1
    while decimals < _MOST_DECIMALS and sides(round(width, decimals)) != sides(width):
        decimals += 1
    return f"{width:.{decimals}f}"


def length_text(length: float, unit: str) -> str:
    """Format a length with its unit, in metres from 1000 mm."""
    if unit == "mm" and length >= 1000:
        return f"{length / 1000:.2f}\u00a0m"
    return f"{length:.{int(unit == 'mm' and length < 100)}f}\u00a0{unit}"


def area_text(area: float, unit: str) -> str:
    """Format an area that is in square millimetres or square pixels. The former is in square metres from 0.001."""
    if unit == "px":
        return f"{area:,.0f}\u00a0px²"
    return f"{significant(area, 3)}\u00a0mm²" if area < 1000 else f"{significant(area / 1e6, 3)}\u00a0m²"


def name_text(crack: CrackResult) -> str:
    """Return a crack's lifelong name with those of the cracks that grew into it, as "C3 (also C9)", or else ""."""
    others = f" (also {', '.join(crack.other_names)})" if crack.other_names else ""
    return f"{crack.name}{others}" if crack.name else ""


def setting_text(crack: CrackResult, limits: Sequence[float]) -> str:
    """Return sentences on the width and grade that the engineer set, each beside the measured one, or else ""."""
    sentences = []
    if crack.set_width_mm:
        measured = f"{width_text(crack.figure('width_max'), limits if crack.unit == 'mm' else ())} {crack.unit}"
        sentences.append(f"Width set to {width_text(crack.set_width_mm, limits)} mm (measured: {measured}).")
    if crack.has_set_grade:
        sentences.append(f"Grade set to {crack.set_grade} (measured: {crack.measured_grade or 'no grade'}).")
    elif crack.set_grade:
        sentences.append(f"The grade {crack.set_grade} was set, but no longer applies.")
    return " ".join(sentences)


def significant(value: float, digits: int = 2) -> str:
    """Format a number to this many significant digits, without an exponent."""
    return f"{value:.{max(digits - 1 - math.floor(math.log10(value or 1)), 0)}f}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 crack" or "2 cracks"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def day_text(iso: str) -> str:
    """Format a day given as YYYY-MM-DD, such as "3 May 2026", which no reader can take for another."""
    day = date.fromisoformat(iso)
    return f"{day.day}\u00a0{day:%B}\u00a0{day.year}"


def time_text(iso: str) -> str:
    """Format an ISO 8601 time to the minute, in the time zone that it was recorded in."""
    return f"{datetime.fromisoformat(iso):%Y-%m-%d %H:%M}"
