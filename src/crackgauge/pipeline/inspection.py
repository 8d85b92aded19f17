"""The details of an inspection that only a person knows: the structure, client, people, dates and temperature.

They cannot be computed again, so they have a file of their own in the results folder, which only `change_details`
writes. Each can be given as a person types it.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from crackgauge.errors import SettingsError
from crackgauge.storage import read_json, write_bytes

DETAILS_JSON = "inspection-details.json"
MAX_LINE_LENGTH, MAX_CONCLUSION_LENGTH = 300, 10_000
_FORMAT = 1
_COLDEST_C, _HOTTEST_C = -60, 75
_TEMPERATURE = re.compile(r"([-+]?) ?(\d{1,3}(?:[.,]\d{1,2})?) ?(?:[°o]|deg\.?|degrees?)? ?(c|celsius|f|fahrenheit)?")
# The layouts of a date, once its punctuation has become spaces. Only a date of three numbers can fit two of them.
_DATE_LAYOUTS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


@dataclass(frozen=True, kw_only=True)
class InspectionDetails:
    """What the head and the signature block of a report say. A detail that nobody gave is None.

    Attributes:
        structure: The bridge, building or wall that was inspected.
        client: Who the report is for.
        reference: The job's or the report's number.
        inspector: Who took the photos.
        inspected_on: The day of the inspection, as YYYY-MM-DD. `inspection_days` falls back on the photos' own dates.
        reported_on: The date of the report, as YYYY-MM-DD.
        temperature_c: The temperature during the inspection, in degrees Celsius.
        temperature_typed_in: The scale that the temperature was given in, and so is shown in first.
        signatory: Who signs the report.
        signatory_role: That person's position, qualification or licence number.
        conclusion: The engineer's assessment of the whole structure, which may have several lines.
    """

    structure: str | None = None
    client: str | None = None
    reference: str | None = None
    inspector: str | None = None
    inspected_on: str | None = None
    reported_on: str | None = None
    temperature_c: float | None = None
    temperature_typed_in: Literal["C", "F"] = "C"
    signatory: str | None = None
    signatory_role: str | None = None
    conclusion: str | None = None

    @property
    def temperature(self) -> str | None:
        """The temperature in the scale that it was given in, such as "12.5 °C" or "54 °F"."""
        if self.temperature_c is None:
            return None
        degrees = self.temperature_c * 1.8 + 32 if self.temperature_typed_in == "F" else self.temperature_c
        return f"{round(degrees, 1):zg} °{self.temperature_typed_in}"

    def inspection_days(self, capture_times: Iterable[str | None]) -> tuple[str, str] | None:
        """Return the first and last day of the inspection as YYYY-MM-DD, or None if they are unknown.

        Args:
            capture_times: Each photo's `captured_at`. These count only if no day was given.
        """
        days = [self.inspected_on] if self.inspected_on else [time[:10] for time in capture_times if time]
        return (min(days), max(days)) if days else None

    def changed(self, typed: Mapping[str, str | None]) -> "InspectionDetails":
        """Return these details with some replaced.

        Args:
            typed: Texts as a person typed them, by the names in `DETAIL_NAMES`. None keeps a detail, and an empty text
                removes it.

        Raises:
            SettingsError: A date or temperature cannot be read, or a text is too long.
        """
        changes: dict[str, Any] = {}
        for name, text in typed.items():
            if text is None:
                continue
            text = _tidy(name, text)
            if name == "temperature":
                changes["temperature_c"], changes["temperature_typed_in"] = (
                    parse_temperature(text) if text else (None, "C")
                )
            else:
                changes[name] = (parse_date(text) if name.endswith("_on") else text) if text else None
        return replace(self, **changes)


_FIELDS = [part.name for part in fields(InspectionDetails)]
DETAIL_NAMES = tuple(name.removesuffix("_c") for name in _FIELDS if name != "temperature_typed_in")


def _tidy(name: str, text: str) -> str:
    """Return a detail's text without control characters or stray spaces. Only the conclusion keeps its line breaks."""
    is_long = name == "conclusion"
    if len(text) > (most := MAX_CONCLUSION_LENGTH if is_long else MAX_LINE_LENGTH):
        raise SettingsError(f"The {name.replace('_', ' ')} may have at most {most:,} characters, not {len(text):,}.")
    lines = (" ".join(re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", line).split()) for line in text.splitlines())
    return ("\n" if is_long else " ").join(lines).strip()


def parse_temperature(text: str) -> tuple[float, Literal["C", "F"]]:
    """Read a temperature such as 12, "12,5", "-3 °C" or "54 F". A bare number is in degrees Celsius.

    Returns:
        The temperature in degrees Celsius, and the scale that it was given in.
    """
    plain = re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", text)).strip().casefold()
    if not (match := _TEMPERATURE.fullmatch(plain)):
        raise SettingsError(f"The temperature {text!r} cannot be read. Give one number, like 12, -3.5 °C or 54 F.")
    degrees, is_fahrenheit = float(match[1] + match[2].replace(",", ".")), (match[3] or "c").startswith("f")
    celsius = round((degrees - 32) / 1.8 if is_fahrenheit else degrees, 2)
    if not _COLDEST_C <= celsius <= _HOTTEST_C:
        advice = "" if match[3] else f" For Fahrenheit, write {degrees:g} F."
        raise SettingsError(f"The temperature {celsius:g} °C is outside {_COLDEST_C} to {_HOTTEST_C} °C.{advice}")
    return celsius, "F" if is_fahrenheit else "C"


def parse_date(text: str) -> str:
    """Read a date such as "2026-05-03", "3 May 2026", "3.5.2026" or "today", and return it as YYYY-MM-DD.

    A date such as 03/05/2026, which is in March to some and in May to others, is refused.
    """
    if text.casefold() == "today":
        return date.today().isoformat()
    spaced = " ".join(re.sub(r"[-/.,]|(?<=\d)(?:st|nd|rd|th)\b", " ", text).split())
    is_day_first = re.fullmatch(r"\d+\. ?\d+\. ?\d+", text)
    readings = set()
    for layout in _DATE_LAYOUTS:
        with suppress(ValueError):
            if not (is_day_first and layout.startswith("%m")):
                readings.add(datetime.strptime(spaced, layout).date().isoformat())
    if len(readings) > 1:
        raise SettingsError(f"The date {text} could be {' or '.join(sorted(readings))}. Write the one that you mean.")
    if not readings:
        raise SettingsError(f"The date {text!r} cannot be read. Write it like 2026-05-03 or 3 May 2026, or as 'today'.")
    return readings.pop()


def _stored(folder: Path) -> dict[str, Any]:
    path = folder / DETAILS_JSON
    try:
        stored = read_json(path)
        if stored["format"] > _FORMAT:
            raise SettingsError(f"{DETAILS_JSON} was written by a newer crackgauge. Upgrade to open these results.")
        for name in set(_FIELDS) & set(stored):
            if not isinstance(stored[name], (float | int if name == "temperature_c" else str) | None):
                raise TypeError(name)
            if name.endswith("_on") and stored[name]:
                date.fromisoformat(stored[name])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError):
        raise SettingsError(
            f"{DETAILS_JSON} in the results folder is damaged, or was not written by crackgauge. "
            "Repair it, or move it away and give the report's details again."
        ) from None
    return stored


def read_details(folder: Path) -> InspectionDetails:
    """Return the details that a results folder remembers. A folder without any gives empty details."""
    return InspectionDetails(**{name: value for name, value in _stored(folder).items() if name in _FIELDS})


def change_details(folder: Path, typed: Mapping[str, str | None]) -> InspectionDetails:
    """Store some details in a results folder, keep its others, and return them all.

    `typed` is as for `InspectionDetails.changed`. If one of its texts is refused, nothing is stored.
    """
    with FileLock(folder / ".crackgauge-details.lock"):
        earlier = read_details(folder)
        if (details := earlier.changed(typed)) != earlier:
            record = {"format": _FORMAT, **_stored(folder), **vars(details)}  # keeps what a later version added
            write_bytes(folder / DETAILS_JSON, json.dumps(record, indent=1, ensure_ascii=False).encode(), durable=True)
    return details
