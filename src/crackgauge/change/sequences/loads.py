"""The testing machine's log: load against its own clock, or against the frames that it triggered."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from pathlib import Path

import numpy as np

from crackgauge.change.sequences.selection import DAY_S, HOUR_S, SECONDS_PER_UNIT, parse_seconds
from crackgauge.errors import DataError
from crackgauge.tables import TableRow, column_name, read_table

_HEADINGS = {
    "load": (
        *("load", "force", "axial load", "axial force", "applied load", "total load", "standard force", "load cell"),
        *("flexure load", "compressive load", "tensile load", "kraft", "standardkraft", "last", "charge", "carga"),
        *("fuerza", "forza", "carico", "kracht", "f", "p"),
    ),
    "time": (
        *("time", "elapsed time", "test time", "running time", "total time", "time stamp", "zeit"),
        *("date time", "date/time", "prüfzeit", "temps", "tiempo", "tempo", "tijd", "t"),
    ),
    "frame": ("frame", "frame number", "frame no", "frame index", "image", "image number", "photo", "file", "bild"),
}
_UNITS = {
    "load": ("N", "kN", "lbf", "lb", "lbs", "kip", "kips", "kgf", "tf"),
    "time": tuple(SECONDS_PER_UNIT),
    "frame": (),
}
_DATE = re.compile(r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ T]+")
_DATE_FORMATS = ("%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%d/%m/%y", "%m/%d/%Y", "%m/%d/%y")


@dataclass(frozen=True)
class LoadLog:
    """One value a row."""

    file: str
    load: np.ndarray
    unit: str | None
    times_s: np.ndarray | None  # rising; NaN in rows without one
    time_unit: str | None  # that the log counts in
    frames: Sequence[str | None] | None  # numbers or file names
    warnings: tuple[str, ...] = ()


def read_load_log(path: Path, load_column: str | None = None, time_column: str | None = None) -> LoadLog:
    """Columns are known by their usual headings, with or without a unit, unless they are named."""
    named = {"load": load_column, "time": time_column}
    aliases = {}
    for kind, usual in _HEADINGS.items():
        for heading, unit in product(usual if named.get(kind) is None else [named[kind]], ("", *_UNITS[kind])):
            unit_given = unit or _unit_in(heading or "", kind) or ""
            if unit or named.get(kind) or len(heading or "") > 1:  # a bare T may be a temperature
                aliases[column_name(f"{heading} {unit}")] = f"{kind} {unit_given}".strip()
    rows = read_table(path, [], [], aliases)
    present = list(dict.fromkeys(column for row in rows for column in row.cells))
    load, time, frame = (_only(kind, present, path) for kind in _HEADINGS)
    if load is None or not (time or frame):
        kind = "time" if load else "load"
        sought = f"the heading {named[kind]!r}" if named[kind] else f"a usual heading for the {kind}"
        raise DataError(f"{path.name} has no rows under {sought}. If it has another, name it with --{kind}-column.")

    def is_data(row: TableRow) -> bool:
        return all(re.search(r"\d", row.cells.get(column, "")) for column in (load, time or frame or ""))

    data = [index for index, row in enumerate(rows) if is_data(row)]
    if len(data) < 2:
        raise DataError(
            f"{path.name} has fewer than two rows that give both a load and a {'time' if time else 'frame'}."
        )
    above, rows = rows[: data[0]], [row for row in rows[data[0] : data[-1] + 1] if load in row.cells]

    def unit_of(column: str) -> str | None:
        """From the heading, or from a row of units under it."""
        kind, _, unit = column.partition(" ")
        return unit or next(filter(None, (_unit_in(row.cells.get(column, ""), kind) for row in above)), None)

    times_s, time_unit = None, unit_of(time) if time else None
    warnings: tuple[str, ...] = ()
    if time:
        times_s = _times_s(rows, time, SECONDS_PER_UNIT[time_unit or "s"])
        if not time_unit:
            bracketed = re.search(r"[(\[](.+)[)\]]", time_column or "")
            stated = above[-1].cells.get(time) if above else bracketed and bracketed[1]
            warnings = _without_unit(rows[-1].text(time), stated, path)
            if warnings and _are_spreadsheet_dates(times_s):
                raise DataError(
                    f"{rows[0].place}: the time {rows[0].text(time)} looks like a date that a spreadsheet saved as a "
                    "number. Save it like 2026-03-01 14:02:07, or give the heading a unit: (d) for days, or (s)."
                )
        if times_s[0] > times_s[-1]:  # newest first
            rows, times_s = rows[::-1], times_s[::-1]
        _require_order(rows, times_s)
    frames = [row.cells.get(frame) for row in rows] if frame else None
    loads = np.array([row.number(load) for row in rows])
    return LoadLog(path.name, loads, unit_of(load), times_s, time_unit, frames, warnings)


def _without_unit(example: str, stated: str | None, path: Path) -> tuple[str, ...]:
    """Warnings about times in no known unit. A date, a whole clock or a unit in each cell speaks for itself."""
    if _DATE.match(example) or re.search(r":.*:|[a-z]$", example):
        return ()
    if stated:
        raise DataError(f"{path.name}: {stated!r} is no known unit of time. Use ms, s, min, h or d.")
    return (f"{path.name} gives its times no unit. They are read as {'minutes:' * (':' in example)}seconds.",)


def _are_spreadsheet_dates(times: np.ndarray) -> bool:
    """Those count days since 1900. Read as seconds, a whole test would be over in a moment."""
    first, last = np.nanmin(times), np.nanmax(times)
    return bool(first > 36_000 and last < 73_000 and last - first < 30)


def _only(kind: str, columns: Sequence[str], path: Path) -> str | None:
    if len(found := [column for column in columns if column.startswith(kind)]) > 1:
        raise DataError(f"{path.name} has {len(found)} columns that may be the {kind}. Name one with --{kind}-column.")
    return found[0] if found else None


def _unit_in(text: str, kind: str) -> str | None:
    """The last word of 'Load (kN)' or of '[kN]', if it is a unit."""
    word = "".join(re.findall(r"[^\W\d_]+", text.casefold())[-1:])
    return next((unit for unit in _UNITS[kind] if unit.casefold() == word), None)


def _times_s(rows: Sequence[TableRow], column: str, unit_s: float) -> np.ndarray:
    """Times with dates count from the midnight before the earliest."""
    days = _days({date[1] for row in rows if (date := _DATE.match(row.cells.get(column, "")))}, rows[0].table)

    def seconds(row: TableRow) -> float:
        if (text := row.cells.get(column)) is None:
            return np.nan
        try:
            if date := _DATE.match(text):
                return DAY_S * days[date[1]] + parse_seconds(text[date.end() :], HOUR_S, row.decimal_mark)
            return parse_seconds(text, unit_s, row.decimal_mark)
        except ValueError as error:
            raise DataError(f"{row.place}, the time: {error}.") from None

    return np.array([seconds(row) for row in rows])


def _days(dates: set[str], table: str) -> dict[str, int]:
    """Since the earliest of the dates, if every way of reading them agrees."""
    if len(dates) < 2:
        return dict.fromkeys(dates, 0)
    readings = []
    for form in _DATE_FORMATS:
        with suppress(ValueError):
            days = {date: datetime.strptime(date.replace("-", "/"), form).toordinal() for date in dates}
            readings.append({date: day - min(days.values()) for date, day in days.items()})
    if not readings or any(reading != readings[0] for reading in readings):
        raise DataError(f"{table}: day and month cannot be told apart in {min(dates)}. Write dates like 2026-03-01.")
    return readings[0]


def _require_order(rows: Sequence[TableRow], times_s: np.ndarray) -> None:
    if len(back := np.flatnonzero(times_s < np.fmax.accumulate(times_s))):
        raise DataError(
            f"{rows[back[0]].place}: the time runs backwards. Keep one test in the file, in the order of its time."
        )
