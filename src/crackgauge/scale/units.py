"""Lengths as people type them: 1.2m, 350 mm, 0,3 mm, 0.012in, 5 ft 6 in, 1/64 in."""

import re
from collections.abc import Callable

from crackgauge.tables import parse_number

MM_PER_UNIT = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
_SPELLINGS = {
    "um": r"[u\u03bc]m|microns?",
    "mm": r"mm|millimet(?:re|er)s?",
    "cm": r"cm|centimet(?:re|er)s?",
    "m": r"m|met(?:re|er)s?",
    "in": r'in\.?|inch(?:es)?|"',
    "ft": r"ft\.?|foot|feet|'",
}


def split_unit(text: str) -> tuple[str, str | None]:
    """A length's figure, and its unit as a key of MM_PER_UNIT if it ends in one."""
    for unit, spelling in _SPELLINGS.items():
        if found := re.fullmatch(rf"(.*\d\.?)\s*(?:{spelling})", text.strip().casefold()):
            return found[1], unit
    return text.strip(), None


def parse_typed_number(text: str) -> float:
    """A typed point is a decimal point; a typed comma is one unless it may mark thousands."""
    return parse_number(text, None if "," in text else ".")


def parse_length_mm(
    text: str, default_unit: str | None = None, read_number: Callable[[str], float] = parse_typed_number
) -> float:
    """A length above zero, in millimetres. Raises ValueError, also when nothing tells the unit."""
    if feet_and_inches := re.fullmatch(rf"(\d+\s*(?:{_SPELLINGS['ft']}))[\s-]*(\d.*)", text.strip().casefold()):
        inches, unit = split_unit(feet_and_inches[2])
        if unit in (None, "in"):
            return parse_length_mm(feet_and_inches[1]) + read_number(inches) * MM_PER_UNIT["in"]
    figure, unit = split_unit(text)
    if fraction := re.fullmatch(r"(\d+)/([1-9]\d*)", figure):
        value = int(fraction[1]) / int(fraction[2])
    else:
        value = read_number(figure)
    if (unit := unit or default_unit) is None:
        raise ValueError(f"{text!r} has no unit: write it like {figure}mm, {figure}m or {figure}in")
    if value <= 0:
        raise ValueError(f"{text!r} is not above zero")
    # Rounded so that 0.012 in is the same float as 0.3048 mm.
    return float(f"{value * MM_PER_UNIT[unit]:.15g}")
