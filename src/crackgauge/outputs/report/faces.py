"""Builds each face's parts of the report: its map with its quantities, and the table of its cracks."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from crackgauge.maps.results import CrackMap
from crackgauge.outputs.pages import macros
from crackgauge.outputs.report.sections import FRAME_BYTES, PARTS_TEMPLATE, crack_tables
from crackgauge.outputs.report.summary import Surface, quantity_figures

_MOST_MOSAIC_BYTES, _LEAST_MOSAIC_BYTES, _MOSAIC_SHARE = 400_000, 12_000, 0.6
_ORDINARY_ROWS = 100
# A map's size on paper. It takes the page's width, or leaves room for its quantities beside it.
_PAGE_WIDTH_MM, _BESIDE_WIDTH_MM, _LEAST_WIDTH_MM, _HEIGHT_MM = 182, 116, 85, 100
_UNITS_A_MM = 4.4  # makes the drawing's letters 2.5 mm high


@dataclass(frozen=True)
class FaceSection:
    """The HTML of a face's map and of the table of its cracks, and the bytes that they take in the page."""

    map_html: str
    table_html: str
    size_bytes: int


def map_numbers(crack_map: CrackMap | None) -> dict[str, dict[int, str]]:
    """Return for each mapped photo the labels on the map of its cracks, by their ids in the photo."""
    numbers: dict[str, dict[int, str]] = defaultdict(dict)
    for face in crack_map.faces if crack_map else ():
        numbers |= {name: {} for name in face.photos}
        for crack in reversed(face.all_cracks):  # where a photo's crack shows two, a graded and longer one names it
            for source in crack.sources:
                numbers[source.photo][source.crack_id] = f"{crack.number}{'?' * crack.candidate}"
    return numbers


def face_sections(folder: Path, surfaces: list[Surface], budget_bytes: float) -> dict[str, FaceSection]:
    """Return the sections of as many faces as fit in `budget_bytes`, by name. The first surfaces are served first."""
    if not (faces := [(surface, surface.face) for surface in surfaces if surface.face]):
        return {}
    from crackgauge.outputs.maps.drawing import face_svg  # a folder without a map need not load it

    sections = {}
    for rank, (surface, face) in enumerate(faces):
        fair_bytes = _MOSAIC_SHARE * budget_bytes / (len(faces) - rank)
        width_mm = max(_HEIGHT_MM * face.size_px[0] / face.size_px[1], _LEAST_WIDTH_MM)
        width_mm = min(width_mm, _PAGE_WIDTH_MM if width_mm > 1.3 * _BESIDE_WIDTH_MM else _BESIDE_WIDTH_MM)
        mosaic_bytes = round(min(max(fair_bytes, _LEAST_MOSAIC_BYTES), _MOST_MOSAIC_BYTES))
        drawing = face_svg(face, folder, mosaic_bytes=mosaic_bytes, width=round(_UNITS_A_MM * width_mm))
        quantities = [(row, quantity_figures(row)) for row in face.quantities]
        map_html = macros(PARTS_TEMPLATE).face_map(surface, drawing, width_mm / _PAGE_WIDTH_MM, quantities)
        _, table_html = crack_tables(face, _ORDINARY_ROWS)
        size_bytes = len(f"{map_html}{table_html}{2 * face.name}".encode()) + 2 * FRAME_BYTES
        if size_bytes <= budget_bytes:
            sections[face.name] = FaceSection(map_html, table_html, size_bytes)
            budget_bytes -= size_bytes
        elif budget_bytes < 2 * _LEAST_MOSAIC_BYTES:
            break
    return sections
