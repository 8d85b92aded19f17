"""Writes CSV files that a spreadsheet opens without running or rewriting any cell."""

import csv
import io
import locale
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from crackgauge.storage import atomic_file

DECIMALS = 4  # with three, a spreadsheet that expects a decimal comma would silently read 0.125 as 125
_FORMULA = r"""(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])"""
_DATE_OR_NUMBER = re.compile(r"0\d+|\d+([-/.:,]\d+)+|\d+[eE]\d+|\d{12,}")


@dataclass(frozen=True)
class RoundedNumber:
    """A number that is written with its own count of decimals, in place of `DECIMALS`."""

    value: float | None
    decimals: int


def as_cell(value: Any, decimal_comma: bool = False) -> str:
    """Format a value. Text gets an apostrophe where a spreadsheet would take it for a formula, date or number."""
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return _figure(value, DECIMALS, decimal_comma)
    if isinstance(value, RoundedNumber):
        return _figure(value.value, value.decimals, decimal_comma)
    if not isinstance(value, str):
        return str(value)
    # A spreadsheet set to the other separator starts a new cell there, whatever quotes we put around the text.
    text = re.sub(rf"(^|[{',' if decimal_comma else ';'}\t\r\n]){_FORMULA}", r"\1'", value)
    return f"'{text}" if _DATE_OR_NUMBER.fullmatch(text) else text


def _figure(value: float | None, decimals: int, decimal_comma: bool) -> str:
    if value is None or not math.isfinite(value):
        return ""
    return f"{value:z.{decimals}f}".replace(".", "," if decimal_comma else ".")


@contextmanager
def csv_rows(
    path: Path, header: Sequence[str], decimal_comma: bool = False
) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Yield a function that adds a row. With `decimal_comma`, semicolons separate the cells."""
    # Without the byte order mark, Excel misreads every letter beyond ASCII.
    with atomic_file(path) as file, io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        table = csv.writer(text, delimiter=";" if decimal_comma else ",")

        def add(row: Iterable[Any]) -> None:
            table.writerow([as_cell(value, decimal_comma) for value in row])

        add(header)
        yield add


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]], decimal_comma: bool = False) -> None:
    """Write a whole table. With `decimal_comma`, semicolons separate the cells."""
    with csv_rows(path, header, decimal_comma) as add:
        for row in rows:
            add(row)


@cache
def wants_decimal_comma() -> bool:
    """Return whether this computer's region writes 0,25, so that its spreadsheet expects semicolons in a CSV."""
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "")
        return locale.localeconv()["decimal_point"] == ","
    except locale.Error:  # a region that is named but not installed
        return False
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)
