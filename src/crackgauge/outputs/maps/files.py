"""Writes `map.json` and the `maps` folder. A face that has not changed is not drawn again."""

import io
import shutil
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from crackgauge.maps.results import CACHE, MAP_FORMAT, MAP_JSON, MAPS, CrackMap, FaceMap
from crackgauge.outputs.ledger import Ledger
from crackgauge.outputs.maps.drawing import face_svg
from crackgauge.outputs.maps.dxf import face_dxf
from crackgauge.outputs.maps.tables import write_tables
from crackgauge.outputs.wording import counted
from crackgauge.outputs.writing import json_list
from crackgauge.pipeline.results_folder import NOT_PHOTOS, ResultsFolder
from crackgauge.results import as_record
from crackgauge.storage import fingerprint, write_bytes

_SVG_WIDTH, _SVG_MOSAIC_BYTES = 1000, 1_000_000


def write_map_files(crack_map: CrackMap, results: ResultsFolder, folder: Path) -> list[str]:
    """Write the map of a results folder into `folder`, and return notes for the user on what is left out."""
    maps, cache, used = folder / MAPS, results.folder / CACHE / "drawings", set()
    write_bytes(maps / NOT_PHOTOS, b"")

    with json_list(
        folder / MAP_JSON, {"format": MAP_FORMAT}, "faces", {"elements": as_record(crack_map.elements)}
    ) as add:
        for face in crack_map.faces:
            add(as_record(replace(face, mosaic=face.mosaic and f"{MAPS}/{face.name}.jpg")))
    for face in crack_map.faces:
        mosaic = shutil.copyfile(results.folder / face.mosaic, maps / f"{face.name}.jpg") if face.mosaic else None
        for suffix in (".svg", ".dxf") if face.mm_per_px else (".svg",):
            cached = cache / f"{fingerprint(version('crackgauge'), face.made_from, face.mosaic)}{suffix}"
            if not cached.is_file():
                write_bytes(cached, _svg(face, results.folder) if suffix == ".svg" else _dxf(face, mosaic))
            shutil.copyfile(cached, maps / f"{face.name}{suffix}")
            used.add(cached)
    for stale in set(cache.glob("*")) - used:
        stale.unlink()
    write_tables(crack_map, maps)
    if "decimal-comma" in Ledger.read(results.folder).exports:
        write_tables(crack_map, folder / "decimal-comma" / MAPS, decimal_comma=True)
    left_out = counted(sum(face.unit == "px" for face in crack_map.faces), "face")
    notes = [f"The DXF drawings and the quantities leave out {left_out} with no scale or not flat."]
    return [*crack_map.warnings, *notes * any(face.unit == "px" for face in crack_map.faces)]


def _svg(face: FaceMap, folder: Path) -> bytes:
    return face_svg(face, folder, _SVG_MOSAIC_BYTES, width=_SVG_WIDTH).encode()


def _dxf(face: FaceMap, mosaic: Path | None) -> bytes:
    drawing, text = face_dxf(face, mosaic), io.StringIO()
    drawing.write(text)
    return drawing.encode(text.getvalue())
