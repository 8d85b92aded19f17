"""Reads the text files and tables that users write: CSV as any spreadsheet saves it, and Excel workbooks."""

import csv
import io
import math
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path

from crackgauge.errors import DataError

MAX_TABLE_BYTES = 50_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MAX_ROWS_ABOVE_HEADER = 100
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"
_SUMMARIES = {"total", "totals", "grand_total", "sum", "mean", "average"}  # what a row under the data may start with
_NO_VALUE = {"", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none"}

# In a number such as 1,234 the mark may be a decimal mark or a thousands separator. A unit may follow it.
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}(?![\d.,]|[eE][+-]?\d)")
_DECIMAL_MARK = re.compile(r"[+-]?\d*(?:[.,]\d{3})*([.,])\d+(?:[eE][+-]?\d+)?\s*[a-z]{0,2}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,\s'\u2019])\d{3}(?:\1\d{3})*(?!\1)(?:[.,]\d+)?")


_Rows = Iterator[tuple[int, list[str]]]  # each row that holds anything, with its line number


class NotTextError(DataError, ValueError):
    """A file that should hold text holds something else."""


def decode_text(content: bytes, name: str) -> str:
    """Decode a user's text file, saved as UTF-8, UTF-16 or Windows-1252, and drop its byte-order mark.

    Args:
        content: The file's bytes.
        name: What to call the file in an error message.

    Raises:
        NotTextError: If the bytes are not text in one of those encodings.
    """
    from charset_normalizer import from_bytes

    # The last three arguments turn off the ranking by plausibility, which takes UTF-8's "Δt" for Windows-1252.
    match = from_bytes(content, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf).best()
    if match is None or "\0" in str(match):
        raise NotTextError(f"{name} is not a text file. Save it as UTF-8 text, or a table as 'CSV UTF-8' or .xlsx.")
    return unicodedata.normalize("NFC", str(match))


def parse_number(text: str, decimal_mark: str | None = None) -> float:
    """Read a number as any locale writes it, such as 0.5, 0,5 or 1 234,5.

    Args:
        text: The number, without a unit.
        decimal_mark: "." or ",", if it is known. It decides what 1,234 means.

    Raises:
        ValueError: If the text is not a finite number, or is ambiguous.
    """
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
    """One row of a user's table.

    Attributes:
        table: The file's name.
        line: The row's line in the file, counted from 1.
        cells: The text of each wanted column. Empty cells are left out.
        decimal_mark: The decimal mark that the table uses, if its numbers show it.
    """

    table: str
    line: int
    cells: Mapping[str, str]
    decimal_mark: str | None

    @property
    def place(self) -> str:
        """The file and line, for use in a message."""
        return f"{self.table}, line {self.line}"

    def text(self, column: str) -> str:
        """Return a cell's text, or raise a DataError if it is empty."""
        if column not in self.cells:
            raise DataError(f"{self.place}: {column} is empty. Fill it in or remove the row.")
        return self.cells[column]

    def number(self, column: str) -> float:
        """Return a cell's number, or raise a DataError that names the cell. A column in mm may repeat the unit."""
        unit = "mm" if column.endswith("_mm") and "_per_" not in column else ""
        try:
            return parse_number(self.text(column).removesuffix(unit), self.decimal_mark)
        except ValueError as error:
            raise DataError(f"{self.place}, column {column}: {error}.") from None


def column_name(heading: str) -> str:
    """Normalise a heading: 'Width (mm)', 'widthMm' and 'WIDTH_MM' become 'width_mm', and 'mm/px' 'mm_per_px'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).replace("/", " per ")
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> list[TableRow]:
    """Read the wanted columns of a CSV file or an Excel workbook.

    The header is the row that names the most wanted columns, so titles may stand above it. A CSV file's separator and
    a workbook's sheet are likewise those that give the most wanted columns.

    Args:
        path: The table.
        required: The columns that it must have, spelled as `column_name` spells them.
        optional: Other columns to read.
        aliases: Maps further accepted headings to those columns.

    Returns:
        The rows under the header, without empty rows, comments, repeats of the header and totals at the end.

    Raises:
        DataError: If the file cannot be read, or its columns are missing or ambiguous.
    """
    try:
        _require_small(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read the table {path}: {error.strerror}.") from None
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        grids = _workbook_grids(path, content)
    else:
        text = decode_text(content, path.name)
        grids = [_Grid(partial(_csv_rows, path, text, separator), separator) for separator in _SEPARATORS]
    header = _find_header(path, grids, {name: name for name in (*required, *optional)} | dict(aliases or {}))
    _check_header(path, header, required)
    records, separator = [], header.grid.separator
    rows = list(header.grid.rows())
    while rows and column_name(next(filter(None, rows[-1][1]))) in _SUMMARIES:
        rows.pop()
    for line, cells in rows:
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if line <= header.line or cells == header.cells or is_comment:
            continue
        if separator and any(cells[len(header.cells) :]):
            raise DataError(
                f"{path.name}, line {line} has more cells than the header. Put quotes around values with {separator!r}."
            )
        named = zip(header.names, cells, strict=False)
        if values := {name: cell for name, cell in named if name and cell.casefold() not in _NO_VALUE}:
            records.append((line, values))
    decimal_mark = _decimal_mark([cell for _, values in records for cell in values.values()], separator)
    return [TableRow(path.name, line, values, decimal_mark) for line, values in records]


@dataclass(frozen=True)
class _Grid:
    """One way to read a file as rows of cells: a CSV file with one separator, or one sheet of a workbook."""

    rows: Callable[[], _Rows]
    separator: str = ""
    sheet: str = ""


@dataclass(frozen=True)
class _Header:
    grid: _Grid
    line: int
    cells: list[str]
    names: list[str | None]  # the column that each cell names, if it is a wanted one


def _find_header(path: Path, grids: Sequence[_Grid], wanted: Mapping[str, str]) -> _Header:
    by_heading = {heading.replace("_", ""): name for heading, name in wanted.items()}
    candidates = [
        _Header(grid, line, cells, [by_heading.get(column_name(cell).replace("_", "")) for cell in cells])
        for grid in grids
        for line, cells in islice(grid.rows(), _MAX_ROWS_ABOVE_HEADER + 1)
    ]
    if not candidates:
        raise DataError(f"{path.name} is empty. It needs a header, and rows under it.")
    counts = [len(set(header.names) - {None}) for header in candidates]
    best = [header for header, count in zip(candidates, counts, strict=True) if count == max(counts)]
    if max(counts) and len(sheets := dict.fromkeys(header.grid.sheet for header in best)) > 1:
        raise DataError(
            f"{path.name} has such a table on the sheets {' and '.join(sheets)}. Save the right one as CSV."
        )
    return best[0]


def _check_header(path: Path, header: _Header, required: Sequence[str]) -> None:
    if missing := [name for name in required if name not in header.names]:
        raise DataError(
            f"{path.name} has no column named {' or '.join(missing)}. Its header, line {header.line}, "
            f"reads: {', '.join(header.cells)[:200]}. Rename or add the column."
        )
    if twice := [name for name in header.names if name and header.names.count(name) > 1]:
        raise DataError(f"{path.name}, line {header.line}: two columns both give {twice[0]}. Remove one.")


def _require_small(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise DataError(f"{path.name} holds over {MAX_TABLE_BYTES // 10**6} MB, the limit for a table. Split it.")


def _clean(cell: str) -> str:
    return cell.replace("\N{NO-BREAK SPACE}", " ").strip()


def _csv_rows(path: Path, text: str, separator: str) -> _Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := list(map(_clean, cells))):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise DataError(f"{path.name}, line {reader.line_num} is not CSV ({error}). Save it as 'CSV UTF-8'.") from None


def _workbook_grids(path: Path, content: bytes) -> list[_Grid]:
    """Return the rows of each visible sheet. A formula gives the value that the spreadsheet last stored for it."""
    import openpyxl

    grids = []
    try:
        _require_small(path, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
            for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs state them wrongly
                    texts = ([_cell_text(value) for value in values] for values in sheet.values)
                    rows = [(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
                    grids.append(_Grid(rows.__iter__, sheet=sheet.title))
    except (zipfile.BadZipFile, zlib.error, OSError, LookupError, ValueError, TypeError, SyntaxError):
        raise DataError(
            f"{path.name} is damaged, protected by a password or not an Excel workbook. Save it as 'CSV UTF-8'."
        ) from None
    return grids


def _cell_text(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    text = _clean(unicodedata.normalize("NFC", "" if value is None else str(value)))
    # A stored number is never ambiguous, so 1.234 must not be taken for a thousand.
    return f"{text}0" if isinstance(value, float) and _EITHER_MARK.fullmatch(text) else text


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """Return the decimal mark on which the table's unambiguous numbers agree, if there is one."""
    plain = (cell for cell in cells if not _EITHER_MARK.match(cell))
    marks = {found[1] for cell in plain if (found := _DECIMAL_MARK.fullmatch(cell)) and cell.count(found[1]) == 1}
    if not marks and separator == "," and not any("," in cell for cell in cells if _EITHER_MARK.match(cell)):
        return "."
    return marks.pop() if len(marks) == 1 else None
