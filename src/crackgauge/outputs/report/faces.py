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
# A map's size on paper. It takes the page's width, or leaves room for its quantities beside it.
_PAGE_WIDTH_MM, _BESIDE_WIDTH_MM, _LEAST_WIDTH_MM = 182, 116, 80
_HEIGHT_MM, _TALLEST_MM = 100, 170  # as a rule; of a face that is much higher than wide
_SMALL_HEIGHT_MM, _FEW_FACES = 60, 4  # among more faces than a few, that of a single photo is drawn small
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


def _size_mm(face: FaceMap, is_small: bool) -> tuple[float, float]:
    """Return the width and the greatest height of a face's map on paper."""
    if is_small:
        return _LEAST_WIDTH_MM, _SMALL_HEIGHT_MM
    width_mm = max(_HEIGHT_MM * face.size_px[0] / face.size_px[1], _LEAST_WIDTH_MM)
    return min(width_mm, _PAGE_WIDTH_MM if width_mm > 1.3 * _BESIDE_WIDTH_MM else _BESIDE_WIDTH_MM), _TALLEST_MM


def face_sections(folder: Path, surfaces: list[Surface], budget_bytes: float) -> dict[str, FaceSection]:
    """Return the sections of as many faces as fit in `budget_bytes`, by name. The first surfaces are served first."""
    if not (faces := [(surface, surface.face) for surface in surfaces if surface.face]):
        return {}
    from crackgauge.outputs.maps.drawing import face_svg  # a folder without a map need not load it

    sections = {}
    for rank, (surface, face) in enumerate(faces):
        fair_bytes = _MOSAIC_SHARE * budget_bytes / (len(faces) - rank)
        width_mm, height_mm = _size_mm(face, len(face.photos) == 1 and len(faces) > _FEW_FACES)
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
        elif budget_bytes < 2 * _LEAST_MOSAIC_BYTES:
            break
    return sections
