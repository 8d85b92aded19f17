"""Reads a table that gives each photo's scale, its structural element (such as a pier or deck), or both."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.photos.folders import without_page
from crackgauge.scale.rectangle import Rectangle
from crackgauge.scale.sources import CameraDistance, PixelSize, StatedScale, TwoPoints, require_positive
from crackgauge.scale.units import MM_PER_UNIT, parse_length_mm
from crackgauge.tables import TableRow, parse_number, read_table

_POINT_COLUMNS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
_LENGTHS = ("known_distance", "distance", "sensor_width", "rectangle_width", "rectangle_height")
_COLUMNS = (
    *("element", "mm_per_px", "px_per_mm", *_POINT_COLUMNS, *_LENGTHS),
    *(f"{length}_{unit}" for length in _LENGTHS for unit in MM_PER_UNIT),
)
_ALIASES = {
    **dict.fromkeys(("photo", "image", "file_name", "photo_name", "image_name", "path"), "file"),
    **dict.fromkeys(("mm_per_pixel", "mm_px", "scale_mm_per_px"), "mm_per_px"),
    **dict.fromkeys(("pixels_per_mm", "px_mm", "scale_px_per_mm"), "px_per_mm"),
    **dict.fromkeys(("structural_element", "element_name"), "element"),
}
_NAMED_ROWS = 10


@dataclass(frozen=True)
class PhotoTable:
    """A scale table's sources of scale and structural elements (such as a pier), by photo name.

    `warnings` name the rows that match no photo, and the photos that have no row.
    """

    statements: dict[str, tuple[StatedScale, ...]] = field(default_factory=dict)
    elements: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_photo_table(path: Path, cameras: Mapping[str, CameraInfo], sensor_width_mm: float | None = None) -> PhotoTable:
    """Read a table of per-photo scales and structural elements (such as a pier), and match its rows to photos.

    Args:
        path: The table, with a `file` column and the columns that `docs/scale.md` describes.
        cameras: Each photo's camera, by the photo's name.
        sensor_width_mm: The sensor's long side, for rows that give a distance but no sensor width.
    """
    rows = [(row, _stated_scales(row, sensor_width_mm)) for row in read_table(path, ["file"], _COLUMNS, _ALIASES)]
    rows = [(row, statements) for row, statements in rows if statements or "element" in row.cells]
    if not rows:
        raise ScaleError(
            f"{path.name} states no scale. Beside the column file it needs mm_per_px, or distance_m, "
            "or x1, y1, x2, y2 and known_distance_mm, or x1 to y4 with rectangle_width_mm and rectangle_height_mm; "
            "or else element."
        )
    photos = list(cameras)
    index, table, strays = _PhotoIndex(photos), PhotoTable(), []
    spellings: dict[str, str] = {}
    for row, statements in rows:
        matches = index.matches(row.text("file"))
        if len(matches) > 1:
            raise ScaleError(
                f"{row.place}: {row.text('file')} may be {matches[0]} or {matches[1]}. Write its folder and extension."
            )
        if not matches:
            strays.append(f"{row.text('file')} (line {row.line})")
            continue
        (photo,) = matches
        if statements:
            table.statements[photo] = table.statements.get(photo, ()) + statements
        if typed := " ".join(row.cells.get("element", "").split()):
            element = spellings.setdefault(typed.casefold(), typed)  # Deck and deck are one element
            if table.elements.setdefault(photo, element) != element:
                raise ScaleError(f"{row.place}: an earlier row puts {photo} in {table.elements[photo]}. Keep one.")
    for page in photos:  # a row for a TIFF also covers its later pages, if they were taken alike
        if (file := without_page(page)) in table.statements and cameras[file].can_share_scale(cameras[page]):
            table.statements.setdefault(page, table.statements[file])
        if file in table.elements:
            table.elements.setdefault(page, table.elements[file])
    if len(strays) == len(rows) and photos:
        raise ScaleError(f"No row of {path.name} matches a photo: it has {_some(strays)}; photos are {_some(photos)}.")
    if strays:
        table.warnings.append(f"Rows of {path.name} that match no photo: {_some(strays)}.")
    what, stated = ("scale", table.statements) if table.statements else ("element", table.elements)
    if unlisted := [photo for photo in photos if photo not in stated]:
        table.warnings.append(f"Photos with no {what} in {path.name}: {_some(unlisted)}.")
    return table


def _stated_scales(row: TableRow, sensor_width_mm: float | None) -> tuple[StatedScale, ...]:
    found: list[StatedScale] = []
    apart_mm, distance_mm, own_sensor_mm, width_mm, height_mm = (_length_mm(row, name) for name in _LENGTHS)
    try:
        if "mm_per_px" in row.cells:
            found.append(PixelSize(row.number("mm_per_px"), row.place))
        if "px_per_mm" in row.cells:
            require_positive(row.number("px_per_mm"), "px_per_mm")
            found.append(PixelSize(1 / row.number("px_per_mm"), row.place))
        if width_mm or height_mm or any(column in row.cells for column in _POINT_COLUMNS[4:]):
            if not (width_mm and height_mm):
                raise ScaleError("Four corners need rectangle_width_mm and rectangle_height_mm.")
            corners = tuple((row.number(f"x{corner}"), row.number(f"y{corner}")) for corner in "1234")
            found.append(Rectangle(corners, width_mm, height_mm, row.place))
        elif not apart_mm and any(column in row.cells for column in _POINT_COLUMNS):
            raise ScaleError("Two points need known_distance_mm, the distance between them.")
        if apart_mm:
            x1, y1, x2, y2 = map(row.number, _POINT_COLUMNS[:4])
            found.append(TwoPoints((x1, y1, x2, y2), apart_mm, row.place))
        if distance_mm:
            found.append(CameraDistance(distance_mm, own_sensor_mm or sensor_width_mm, row.place))
    except ScaleError as error:
        raise ScaleError(f"{row.place}: {error}") from None
    return tuple(found)


def _length_mm(row: TableRow, name: str) -> float | None:
    """Read a length whose unit is in its cell or in its column's heading."""
    units = {name: None} | {f"{name}_{unit}": unit for unit in MM_PER_UNIT}
    filled = [column for column in units if column in row.cells]
    if not filled:
        return None
    if len(filled) > 1:
        raise ScaleError(f"{row.place}: both {filled[0]} and {filled[1]} are filled in. Keep one.")
    read_number = partial(parse_number, decimal_mark=row.decimal_mark)
    try:
        return parse_length_mm(row.text(filled[0]), units[filled[0]], read_number)
    except ValueError as error:
        raise ScaleError(f"{row.place}, column {filled[0]}: {error}.") from None


class _PhotoIndex:
    """Finds photos by a name typed in any case, with either slash, and with more or less of its path."""

    def __init__(self, photos: list[str]) -> None:
        self._exact = set(photos)
        self._whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._endings: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for photo in photos:
            parts = _parts(photo)
            for spelling in {parts, (*parts[:-1], PurePosixPath(parts[-1]).stem)}:
                self._whole[spelling].append(photo)
                for start in range(1, len(spelling)):
                    self._endings[spelling[start:]].append(photo)

    def matches(self, name: str) -> list[str]:
        if name in self._exact:
            return [name]
        parts = _parts(name)
        if found := self._whole.get(parts) or self._endings.get(parts):
            return found
        return next((found for start in range(1, len(parts)) if (found := self._whole.get(parts[start:]))), [])


def _parts(name: str) -> tuple[str, ...]:
    spaced = " ".join(unicodedata.normalize("NFC", name).casefold().split())  # a pasted space may be a no-break one
    return PurePosixPath(spaced.replace("\\", "/")).parts


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED_ROWS} more" if len(names) > _NAMED_ROWS else ""
    return ", ".join(names[:_NAMED_ROWS]) + more
