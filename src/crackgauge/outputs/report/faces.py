"""Builds each face's parts of the report: its map with its quantities, and the table of its cracks."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crackgauge.outputs.pages import macros
from crackgauge.outputs.report.sections import FRAME_BYTES, OnMap, crack_tables
from crackgauge.outputs.report.summary import Surface, quantity_figures

if TYPE_CHECKING:
    from crackgauge.maps.results import CrackMap, FaceMap

_MOST_MOSAIC_BYTES, _LEAST_MOSAIC_BYTES, _MOSAIC_SHARE = 400_000, 12_000, 0.6
_ORDINARY_ROWS = 100
_MOST_MISSES = 5  # once so many faces were too large for the bytes left, no further one is drawn
# A map's size on paper. It takes the page's width, or leaves room for its quantities beside it.
_PAGE_WIDTH_MM, _BESIDE_WIDTH_MM, _LEAST_WIDTH_MM = 182, 116, 80
_WHOLE_PAGE_MM, _HALF_PAGE_MM, _THIRD_PAGE_MM = 170, 90, 58  # its height, if one, two or three share a page
_QUANTITIES_MM = 24  # what they add to the height if they lie below the map
_FEW_FACES, _SOME_FACES, _VERY_TALL = 2, 4, 0.4
_UNITS_A_MM = 4.4  # makes the drawing's letters 2.5 mm high


@dataclass(frozen=True)
class FaceSection:
    """The HTML of a face's map and of the table of its cracks, and the bytes that they take in the page."""

    map_html: str
    table_html: str
    size_bytes: int


def photos_on_map(crack_map: CrackMap | None) -> dict[str, OnMap]:
    """Return the face of each mapped photo and the map's labels of its cracks, by the photo's name."""
    on_map: dict[str, OnMap] = {}
    for face in crack_map.faces if crack_map else ():
        on_map |= {name: OnMap(face.name, {}) for name in face.photos}
        for crack in reversed(face.all_cracks):  # where a photo's crack shows two, a graded and longer one names it
            for source in crack.sources:
                on_map[source.photo].labels[source.crack_id] = f"{crack.number}{'?' * crack.candidate}"
    return on_map


def _size_mm(face: FaceMap, face_count: int) -> tuple[float, float]:
    """Return the width and the greatest height of a face's map on paper.

    A few faces get a page each. Of more, two share a page, or three if each shows only one photo.
    """
    aspect = face.size_px[0] / face.size_px[1]
    if len(face.photos) == 1 and face_count > _SOME_FACES:
        return _LEAST_WIDTH_MM, _THIRD_PAGE_MM
    height_mm = _WHOLE_PAGE_MM if face_count <= _FEW_FACES or aspect < _VERY_TALL else _HALF_PAGE_MM
    if aspect * (height_mm - _QUANTITIES_MM) > 1.1 * _BESIDE_WIDTH_MM:
        return _PAGE_WIDTH_MM, height_mm - _QUANTITIES_MM
    return min(max(aspect * height_mm, _LEAST_WIDTH_MM), _BESIDE_WIDTH_MM), height_mm


def face_sections(folder: Path, surfaces: list[Surface], budget_bytes: float) -> dict[str, FaceSection]:
    """Return the sections of as many faces as fit in `budget_bytes`, by name. The first surfaces are served first."""
    if not (faces := [(surface, surface.face) for surface in surfaces if surface.face]):
        return {}
    from crackgauge.outputs.maps.drawing import face_svg  # a folder without a map need not load it

    sections: dict[str, FaceSection] = {}
    for rank, (surface, face) in enumerate(faces):
        fair_bytes = _MOSAIC_SHARE * budget_bytes / (len(faces) - rank)
        width_mm, height_mm = _size_mm(face, len(faces))
        mosaic_bytes = round(min(max(fair_bytes, _LEAST_MOSAIC_BYTES), _MOST_MOSAIC_BYTES))
        width, height = round(_UNITS_A_MM * width_mm), round(_UNITS_A_MM * height_mm)
        drawing = face_svg(face, folder, mosaic_bytes=mosaic_bytes, width=width, height=height)
        quantities = [(row, quantity_figures(row)) for row in face.quantities]
        map_html = macros("report/templates/face.html").face_map(
            surface, drawing, width_mm / _PAGE_WIDTH_MM, quantities
        )
        _, table_html = crack_tables(face, _ORDINARY_ROWS)
        size_bytes = len(f"{map_html}{table_html}{2 * face.name}".encode()) + 2 * FRAME_BYTES
        if size_bytes <= budget_bytes:
            sections[face.name] = FaceSection(map_html, table_html, size_bytes)
            budget_bytes -= size_bytes
        elif rank + 1 - len(sections) == _MOST_MISSES:
            break
    return sections
