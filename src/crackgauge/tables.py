"""Reads the text files and tables that users write: CSV as any spreadsheet saves it, and Excel workbooks."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from crackgauge.errors import DataError

MAX_TABLE_BYTES = 50_000_000
MAX_ROWS_ABOVE_HEADER = 100
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = ",;\t|"
NO_VALUE = {"", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none"}

# A number may carry a unit, so these look at its start alone.
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}(?![\d.,]|[eE][+-]?\d)")
_DECIMAL_MARK = re.compile(r"[+-]?\d*(?:[.,]\d{3})*([.,])\d+(?:[eE][+-]?\d+)?\s*[a-z]{0,2}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s'\u2019])\d{3}(?:\1\d{3})*(?!\1)(?:[.,]\d+)?")


def decode_text(content: bytes, name: str) -> str:
    """Decode a user's text file, saved as UTF-8, UTF-16 or Windows-1252, and drop its byte-order mark.

    Args:
        content: The file's bytes.
        name: What to call the file in an error message.

    Raises:
        DataError: If the bytes are not text in one of those encodings.
    """
    from charset_normalizer import from_bytes

    # The last three arguments turn off the ranking by plausibility, which takes UTF-8's "Δt" for Windows-1252.
    match = from_bytes(content, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf).best()
    if match is None or "\0" in str(match):
        raise DataError(f"{name} is not a text file. Save it as UTF-8 text, or from a spreadsheet as 'CSV UTF-8'.")
    return unicodedata.normalize("NFC", str(match))


def parse_number(text: str, decimal_mark: str | None = None) -> float:
    """Read 0.5, 0,5 or 1 234,5. Only a known `decimal_mark` tells what 1,234 means. Raises ValueError."""
    digits = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    grouped = _GROUPED.fullmatch(digits)
    if _EITHER_MARK.fullmatch(digits):
        if decimal_mark is None:
            whole, decimal = re.sub("[.,]", "", digits), digits.replace(",", ".")
            raise ValueError(f"{text!r} may mean {whole} or {decimal}0: write one of those")
        if decimal_mark in digits:
            grouped = None
    if grouped:
        digits = digits.replace(grouped[1], "")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or "_" in digits:
        raise ValueError(f"{text!r} is not a number")
    return value


@dataclass(frozen=True)
class TableRow:
    """One row's cells by column name. Empty cells are absent."""

    table: str
    line: int
    cells: Mapping[str, str]
    decimal_mark: str | None

    @property
    def place(self) -> str:
        return f"{self.table}, line {self.line}"

    def text(self, column: str) -> str:
        if column not in self.cells:
            raise DataError(f"{self.place}: {column} is empty. Fill it in or remove the row.")
        return self.cells[column]

    def number(self, column: str) -> float:
        try:
            return parse_number(self.text(column), self.decimal_mark)
        except ValueError as error:
            raise DataError(f"{self.place}, column {column}: {error}.") from None


def column_name(heading: str) -> str:
    """'Width (mm)', 'widthMm' and 'WIDTH_MM' all become 'width_mm'; 'mm/px' becomes 'mm_per_px'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).replace("/", " per ")
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> list[TableRow]:
    """The rows under the header that names every `required` column, with those and the `optional` columns.

    Names are compared as `column_name` spells them, and `aliases` maps other headings onto them.
    """
    text = _read_text(path)
    known = {name: name for name in (*required, *optional)} | dict(aliases or {})
    header = _find_header(path, text, known)
    _check_header(path, header, required)
    records = []
    for line, cells in _records(path, text, header.separator):
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if line <= header.line or cells == header.cells or is_comment:
            continue
        if any(cells[len(header.cells) :]):
            raise DataError(
                f"{path.name}, line {line} has more cells than the header. "
                f"Put quotes around values with {header.separator!r}."
            )
        named = zip(header.names, cells, strict=False)
        if values := {name: cell for name, cell in named if name and cell.casefold() not in NO_VALUE}:
            records.append((line, values))
    decimal_mark = _decimal_mark([cell for _, values in records for cell in values.values()], header.separator)
    return [TableRow(path.name, line, values, decimal_mark) for line, values in records]


@dataclass(frozen=True)
class _Header:
    separator: str
    line: int
    cells: list[str]
    names: list[str | None]  # of each cell's column, if it is a known one


def _find_header(path: Path, text: str, known: Mapping[str, str]) -> _Header:
    """The row, and the separator, that show the most `known` headings."""
    by_heading = {heading.replace("_", ""): name for heading, name in known.items()}

    def name_of(cell: str) -> str | None:
        return by_heading.get(column_name(cell).replace("_", ""))

    candidates = [
        _Header(separator, line, cells, list(map(name_of, cells)))
        for separator in SEPARATORS
        for line, cells in islice(_records(path, text, separator), MAX_ROWS_ABOVE_HEADER + 1)
    ]
    if not candidates:
        raise DataError(f"{path.name} is empty. It needs a header, and rows under it.")
    return max(candidates, key=lambda header: len(set(header.names) - {None}))


def _check_header(path: Path, header: _Header, required: Sequence[str]) -> None:
    if missing := [name for name in required if name not in header.names]:
        raise DataError(
            f"{path.name} has no column named {' or '.join(missing)}. Its header, line {header.line}, "
            f"reads: {', '.join(header.cells)[:200]}. Rename or add the column."
        )
    if twice := [name for name in header.names if name and header.names.count(name) > 1]:
        raise DataError(f"{path.name}, line {header.line}: two columns both give {twice[0]}. Remove one.")


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise DataError(f"{path.name} is over {MAX_TABLE_BYTES // 10**6} MB, the limit for a table. Split it.")
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read the table {path}: {error.strerror}.") from None
    return decode_text(content, path.name)


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with its line number."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise DataError(f"{path.name}, line {reader.line_num} is not CSV ({error}). Save it as 'CSV UTF-8'.") from None


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """The mark that the table's unmistakable numbers agree on."""
    plain = (cell for cell in cells if not _EITHER_MARK.match(cell))
    marks = {found[1] for cell in plain if (found := _DECIMAL_MARK.fullmatch(cell)) and cell.count(found[1]) == 1}
    if not marks and separator == "," and not any("," in cell for cell in cells if _EITHER_MARK.match(cell)):
        return "."
    return marks.pop() if len(marks) == 1 else None


Row = TableRow  # MOVED
