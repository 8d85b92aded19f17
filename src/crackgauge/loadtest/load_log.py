"""Reads the testing machine's log, and aligns its clock with the camera's to give each frame its load."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from pathlib import Path, PureWindowsPath

import numpy as np

from crackgauge.errors import DataError, SettingsError
from crackgauge.loadtest.footage import DAY_S, HOUR_S, SECONDS_PER_UNIT, Moment, parse_seconds, typed_seconds
from crackgauge.loadtest.history import LoadTestHistory
from crackgauge.tables import TableRow, column_name, parse_number, read_table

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
    "load": ("N", "daN", "kN", "MN", "lbf", "lb", "lbs", "kip", "kips", "kgf", "tf"),
    "time": tuple(SECONDS_PER_UNIT),
    "frame": (),
}
_DATE = re.compile(r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ T]+")
_DATE_FORMATS = ("%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%d/%m/%y", "%m/%d/%Y", "%m/%d/%y")

FIRST_CRACK, PEAK_LOAD = "crack", "peak"


@dataclass(frozen=True)
class LoadLog:
    """The testing machine's log: the load in each row of its table, with that row's time or frame."""

    file: str
    load: np.ndarray
    unit: str | None
    times_s: np.ndarray | None  # rising; NaN in rows without one
    time_unit: str | None  # the unit that the log counts in
    frames: Sequence[str | None] | None  # numbers or file names
    warnings: tuple[str, ...] = ()


def read_load_log(path: Path, load_column: str | None = None, time_column: str | None = None) -> LoadLog:
    """Read a table of loads with a time or a frame column.

    Args:
        path: The table, as a machine or a spreadsheet saves it.
        load_column: The load's heading, if it is not one of the usual ones. Any heading may be followed by its unit.
        time_column: The time's heading, if it is not one of the usual ones.

    Raises:
        DataError: If a column is missing or ambiguous, or the time runs backwards.
    """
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
        """Return a column's unit, from its heading or from a row of units under it."""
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
    load_unit = unit_of(load)
    if not load_unit and above and (stated := above[-1].cells.get(load)):
        warnings += (f"{path.name}: {stated!r} is not a known unit of load, so the loads are given without one.",)
    return LoadLog(path.name, loads, load_unit, times_s, time_unit, frames, warnings)


def _without_unit(example: str, stated: str | None, path: Path) -> tuple[str, ...]:
    """Return a warning that times without a unit are read as seconds, or none if the cells show their own unit."""
    if _DATE.match(example) or re.search(r":.*:|[a-z]$", example):
        return ()
    if stated:
        raise DataError(f"{path.name}: {stated!r} is not a known unit of time. Use ms, s, min, h or d.")
    return (f"{path.name} gives its times no unit. They are read as {'minutes:' * (':' in example)}seconds.",)


def _are_spreadsheet_dates(times: np.ndarray) -> bool:
    """Tell whether times look like a spreadsheet's count of days since 1900."""
    first, last = np.nanmin(times), np.nanmax(times)
    return bool(first > 36_000 and last < 73_000 and last - first < 30)


def _only(kind: str, columns: Sequence[str], path: Path) -> str | None:
    """Return the one column of this kind, or None. Several are an error."""
    if len(found := [column for column in columns if column.startswith(kind)]) > 1:
        raise DataError(f"{path.name} has {len(found)} columns that may be the {kind}. Name one with --{kind}-column.")
    return found[0] if found else None


def _unit_in(text: str, kind: str) -> str | None:
    """Return the last word of a text such as 'Load (kN)' or '[kN]', if it is a unit of this kind."""
    word = "".join(re.findall(r"[^\W\d_]+", text.casefold())[-1:])
    return next((unit for unit in _UNITS[kind] if unit.casefold() == word), None)


def _times_s(rows: Sequence[TableRow], column: str, unit_s: float) -> np.ndarray:
    """Return each row's time in seconds. Times with dates count from the midnight before the earliest."""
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
    """Return each date's days since the earliest. Raise `DataError` if that depends on the order of day and month."""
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


@dataclass(frozen=True)
class FrameLoads:
    """The load in each frame, and how it was taken from the log."""

    file: str
    unit: str | None
    load: np.ndarray  # one a frame; NaN outside the log
    alignment: str  # in words
    offset_s: float | None  # the machine's clock less the camera's


@dataclass(frozen=True)
class ClockAlignment:
    """Aligns the testing machine's log with the frames, by one moment whose time is known on both their clocks.

    Without such a moment, the log's frame column is used.
    """

    log: LoadLog
    moment: Moment | str | None  # a moment of the footage, or FIRST_CRACK
    machine_s: float | None  # that moment on the machine's clock

    @classmethod
    def of(cls, log: LoadLog, offset: str | None, event: str | None, frames_have_times: bool) -> "ClockAlignment":
        """Read `--load-offset` and `--load-event` as they were typed. The clocks are never assumed to agree.

        Raises:
            CrackgaugeError: If the options and the log do not align the clocks. It is raised before any measuring.
        """
        if offset is not None and event is not None:
            raise SettingsError("--load-offset and --load-event both align the clocks. Keep one.")
        if offset is None and event is None:
            if log.frames is None:
                raise SettingsError(
                    f"Nothing says how the clock of {log.file} relates to the camera's. Give --load-offset (its "
                    "reading as filming began; 0s if both began together) or --load-event, or add a frame column."
                )
            return cls(log, None, None)
        if log.times_s is None:
            raise DataError(f"{log.file} has no time column to align. Name it with --time-column.")
        if not frames_have_times:
            raise SettingsError(f"The frames carry no times. Give --fps, or add a frame column to {log.file}.")
        if event is None:
            return cls(log, Moment(0, is_time=True), _machine_s(offset or "", "--load-offset", log))
        seen, _, logged = (part.strip().casefold() for part in event.partition("="))
        if not seen or not logged:
            raise SettingsError(f"--load-event takes WHEN=TIME, like 340=71.2s or crack=peak, not {event!r}.")
        peak_s = log.times_s[np.where(np.isnan(log.times_s), 0, np.abs(log.load)).argmax()]
        machine_s = float(peak_s) if logged == PEAK_LOAD else _machine_s(logged, "--load-event", log)
        return cls(log, seen if seen == FIRST_CRACK else Moment.parse(seen, "--load-event"), machine_s)

    def loading(self, history: LoadTestHistory) -> FrameLoads:
        """Interpolate the log's load at each measured frame."""
        log = self.log
        if self.moment is None or self.machine_s is None or log.times_s is None:
            logged, wanted, offset_s = _frame_numbers(log, history), history.numbers, None
            alignment, counted_in = "its frame column", "frame"
        else:
            camera_s = self._camera_s(self.moment, history)
            offset_s = round(self.machine_s - camera_s, 6)
            logged, wanted, counted_in = log.times_s, history.times_s + offset_s, "second"
            alignment = f"its clock read {self.machine_s:g} s at {camera_s:g} s of the footage"
        # Where rows repeat a frame's number, the first row is the one that triggered the camera.
        known = np.flatnonzero(np.isfinite(logged))
        positions, first = np.unique(logged[known], return_index=True)
        load = np.interp(np.round(wanted, 6), positions, log.load[known[first]], left=np.nan, right=np.nan)
        if np.isnan(load).all():
            raise DataError(
                f"{log.file} runs from {counted_in} {positions[0]:g} to {positions[-1]:g}, but the frames lie from "
                f"{np.nanmin(wanted):g} to {np.nanmax(wanted):g} by {'its clock' if self.moment else 'their numbers'}. "
                "Correct the alignment; what was measured is kept."
            )
        return FrameLoads(log.file, log.unit, load, alignment, offset_s)

    @staticmethod
    def _camera_s(moment: Moment | str, history: LoadTestHistory) -> float:
        """Return a moment's time on the camera's clock."""
        if isinstance(moment, str):
            if history.first_cracking is None:
                raise SettingsError("--load-event names the first crack, but none begins in these frames.")
            moment = Moment(history.frames[history.first_cracking].number)
        if moment.is_time:
            return moment.value
        is_timed = np.isfinite(history.times_s)
        time_s = np.interp(moment.value, history.numbers[is_timed], history.times_s[is_timed], np.nan, np.nan)
        if np.isnan(time_s):
            raise SettingsError(f"--load-event names {moment}, which is outside those measured. Give its time instead.")
        return float(time_s)


def _machine_s(text: str, option: str, log: LoadLog) -> float:
    """Read a typed time on the machine's clock. A bare number is refused if the log does not count seconds."""
    seconds = typed_seconds(text, option)
    if seconds and SECONDS_PER_UNIT[log.time_unit or "s"] != 1 and not re.search("[:a-zA-Z]", text):
        raise SettingsError(
            f"{log.file} counts in {log.time_unit}. Give {option} a unit: {text}{log.time_unit}, or {text}s."
        )
    return seconds


def _frame_numbers(log: LoadLog, history: LoadTestHistory) -> np.ndarray:
    """Return the frame that each row of the log names, by number or by file, or NaN if it names none."""

    def stem(name: str) -> str:
        return PureWindowsPath(name).stem.casefold()

    by_name = {stem(info.file): info.number for info in history.frames if info.file}

    def number(cell: str | None) -> float:
        try:
            return parse_number(cell or "")
        except ValueError:
            return by_name.get(stem(cell or ""), np.nan)

    numbers = np.array([number(cell) for cell in log.frames or ()])
    if np.isnan(numbers).all():
        raise DataError(f"The frame column of {log.file} holds neither frame numbers nor these frames' file names.")
    return numbers
