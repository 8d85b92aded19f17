"""Writes a map's CSV tables: the quantities of each face and element, and a row for each face and crack."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from crackgauge.maps.results import CrackMap, FaceMap, MapCrack, Quantity
from crackgauge.outputs.spreadsheet import RoundedNumber, write_csv
from crackgauge.outputs.tables import ENGINEER_COLUMNS, crack_facts
from crackgauge.results import DefectKind

QUANTITIES_CSV = "quantities.csv"
_QUANTITY = ["class", "grade", "from_mm", "to_mm", "by_stretch_m", "by_whole_crack_m", "whole_cracks", "candidates_m"]
_FACE = [
    *("face", "element", "photos", "is_flat", "grade", "borderline", "grade_reason", "cracks", "candidates"),
    *("length_m", "width_max_mm", "area_m2", "density_m_per_m2", "spacing_mm", "pattern_spacing_mm"),
    *(f"{kind}_m2" for kind in get_args(DefectKind)),
    "notes",
]
_CRACK = [
    *("id", "face", "element", "length_mm", "width_mean_mm", "width_max_mm", "width_max_low_mm", "width_max_high_mm"),
    *("reading_mm", "grade", "borderline", "manual", "flags", *ENGINEER_COLUMNS),
    *("x_mm", "y_mm", "orientation_deg", "photo", "photo_crack", "photos", "length_px", "width_max_px"),
]
_DECIMALS = {"orientation_deg": 1, "length_px": 2, "width_max_px": 2}


def _metres(length_mm: float | None) -> float | None:
    return None if length_mm is None else length_mm / 1000


def _quantity(row: Quantity) -> list[Any]:
    lengths = _metres(row.length_mm), _metres(row.whole_length_mm)
    return [row.label, row.grade, row.from_mm, row.to_mm, *lengths, row.cracks, _metres(row.candidate_length_mm)]


def _face(face: FaceMap) -> list[Any]:
    has_lengths = face.unit == "mm"
    areas = [sum(each.area_mm2 or 0 for each in face.defects if each.kind == kind) for kind in get_args(DefectKind)]
    return [
        *(face.name, face.element, len(face.photos), face.is_flat, face.grade, face.borderline, face.grade_reason),
        *(len(face.cracks), len(face.candidates), _metres(face.length_mm)),
        max((crack.graded_width_mm or 0 for crack in face.cracks), default=0) or None,
        *(_metres(_metres(face.area_mm2)), face.density_m_per_m2, face.spacing_mm, face.pattern_spacing_mm),
        *(area_mm2 / 1e6 if has_lengths else None for area_mm2 in areas),
        " ".join(face.notes),
    ]


def _crack(face: FaceMap, crack: MapCrack) -> list[Any]:
    (x, y), first = crack.width_max_at, crack.sources[0]
    facts: dict[str, Any] = crack_facts(crack) | {"face": face.name, "element": face.element, "grade": crack.grade}
    facts |= {
        "photo": first.photo,
        "photo_crack": first.crack_id,
        "photos": len({each.photo for each in crack.sources}),
    }
    if face.mm_per_px:
        facts |= {"x_mm": x * face.mm_per_px, "y_mm": (face.size_px[1] - y) * face.mm_per_px}
    return [RoundedNumber(facts[key], _DECIMALS[key]) if key in _DECIMALS else facts.get(key) for key in _CRACK]


def _tables(crack_map: CrackMap) -> Iterator[tuple[str, list[str], Iterator[list[Any]]]]:
    faces = crack_map.faces
    by_face = ([face.name, face.element, *_quantity(row)] for face in faces for row in face.quantities)
    yield QUANTITIES_CSV, ["face", "element", *_QUANTITY], by_face
    sums = ([each.element, len(each.faces), *_quantity(row)] for each in crack_map.elements for row in each.quantities)
    yield "quantities-by-element.csv", ["element", "faces", *_QUANTITY], sums
    yield "faces.csv", _FACE, map(_face, faces)
    yield "cracks.csv", _CRACK, (_crack(face, crack) for face in faces for crack in face.cracks)
    columns = ["grade_if_accepted" if name == "grade" else name for name in _CRACK]
    yield "candidates.csv", columns, (_crack(face, crack) for face in faces for crack in face.candidates)


def write_tables(crack_map: CrackMap, folder: Path, decimal_comma: bool = False) -> None:
    """Write the map's tables into a folder. With `decimal_comma`, semicolons separate the cells."""
    for name, header, rows in _tables(crack_map):
        write_csv(folder / name, header, rows, decimal_comma)
