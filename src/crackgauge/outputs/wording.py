"""The words and number formats that reports, exports and the review page share."""

import math
from collections.abc import Sequence
from datetime import datetime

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
}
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
}
SCALE_WORDS = {
    "typed": "typed in",
    "points": "two points of known distance",
    "distance": "the camera's distance and lens",
    "rectangle": "the corners of a known rectangle",
    "marker": "a printed marker in the photo",
    "georeference": "the orthophoto's georeference",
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


def significant(value: float, digits: int = 2) -> str:
    """Format a number to this many significant digits, without an exponent."""
    return f"{value:.{max(digits - 1 - math.floor(math.log10(value or 1)), 0)}f}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 crack" or "2 cracks"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def time_text(iso: str) -> str:
    """Format an ISO 8601 time to the minute, in the time zone that it was recorded in."""
    return f"{datetime.fromisoformat(iso):%Y-%m-%d %H:%M}"
