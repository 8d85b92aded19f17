"""Parsing lengths as people type them: 1.2m, 350 mm, 0,3 mm, 0.012in, 5 ft 6 in, 1/64 in."""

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
    """Split a length into its number and its unit, which is a key of `MM_PER_UNIT`, or None if it has no unit."""
    for unit, spelling in _SPELLINGS.items():
        if found := re.fullmatch(rf"(.*\d\.?)\s*(?:{spelling})", text.strip().casefold()):
            return found[1], unit
    return text.strip(), None


def parse_typed_number(text: str) -> float:
    """Parse a typed number. A comma is a decimal mark, but raises `ValueError` if it could also mark thousands."""
    return parse_number(text, None if "," in text else ".")


def parse_length_mm(
    text: str, default_unit: str | None = None, read_number: Callable[[str], float] = parse_typed_number
) -> float:
    """Parse a length and return it in millimetres.

    Args:
        text: The length, such as `1.2m` or `1/64 in`.
        default_unit: The unit of a bare number.
        read_number: Parses the number in the text.

    Raises:
        ValueError: If the text is not a length above zero, or has no unit and there is no default.
    """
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


def parse_size_mm(text: str) -> tuple[float, float]:
    """Parse a rectangle's sides, such as `297x210mm` or `4 ft x 8 ft`, into millimetres. Raises `ValueError`."""
    sides = re.split(r"[x×*]|by", text.casefold())
    if len(sides) != 2:
        raise ValueError(f"{text!r} is not two lengths: write it like 297x210mm")
    return parse_length_mm(sides[0], split_unit(sides[1])[1]), parse_length_mm(sides[1])
