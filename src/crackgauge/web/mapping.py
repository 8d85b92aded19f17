"""The part of the review page's API that maps the folder, and gives each face's drawing and quantities."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query
from fastapi.responses import Response

from crackgauge.errors import DataError
from crackgauge.maps.results import FaceMap, MapCrack
from crackgauge.outputs.maps.drawing import face_svg
from crackgauge.outputs.maps.layout import Classes, by_importance, width_label
from crackgauge.outputs.ranking import tone
from crackgauge.results import as_record
from crackgauge.storage import fingerprint
from crackgauge.web.api import WorkspaceArg, jpeg_response, json_response
from crackgauge.web.map_task import MapTask
from crackgauge.web.messages import without_options
from crackgauge.web.views import View, attributes

router = APIRouter(prefix="/api")
Side = Annotated[int, Query(ge=100, le=8000)]
_MOST_LISTED = 200  # of a face's cracks; the drawing has them all


def _status(task: MapTask) -> Response:
    """Return the progress of the run under way, or else its error or its faces."""
    if progress := task.progress:
        return json_response({"progress": dict(zip(("words", "done", "total"), progress, strict=True))})
    if (crack_map := task.crack_map) is None:
        return json_response({"error": task.error or "This folder is not mapped yet."})
    return json_response({"faces": [attributes(face, "name photos grade") for face in crack_map.faces]})


def _crack_view(face: FaceMap, crack: MapCrack) -> View:
    return attributes(crack, "id candidate grade borderline measured_grade") | {
        "label": crack.name or str(crack.number),  # as in the drawing
        "width": width_label(face, crack),
        "measured_mm": crack.set_width_mm and as_record(crack.width_max_mm),
        "length": as_record(getattr(crack, f"length_{face.unit}")) if face.is_flat else None,
        "tone": tone(face, crack.grade_rank),
    }


def _face_view(face: FaceMap) -> View:
    classes = Classes(face)
    figures = "area_mm2 length_mm density_m_per_m2 spacing_mm quantities"
    return attributes(face, f"name element photos unit is_flat grade grade_reason borderline {figures}") | {
        "tone": tone(face, face.grade_rank),
        "notes": list(map(without_options, face.notes)),
        "key": [{"label": row.label, "colour": each} for row, each in zip(classes.rows, classes.colours, strict=True)],
        "defects": [attributes(defect, "kind area_px2 area_mm2") for defect in face.defects],
        "crack_count": len(face.cracks),
        "candidate_count": len(face.candidates),
        "cracks": [_crack_view(face, crack) for crack in by_importance(face.all_cracks)[:_MOST_LISTED]],
    }


@router.post("/map")
def update(workspace: WorkspaceArg) -> Response:
    """Start to map the folder, or to bring its map up to date, and return what `status` does."""
    workspace.map.start()
    return _status(workspace.map)


@router.get("/map")
def status(workspace: WorkspaceArg) -> Response:
    """Return the `progress` of the mapping while it runs, and afterwards its `faces` or its `error`."""
    return _status(workspace.map)


@router.get("/face")
def face(workspace: WorkspaceArg, name: str, width: Side, height: Side) -> Response:
    """Return a face's figures, and its drawing for a picture of at most this size in screen pixels."""
    found = workspace.map.face(name)
    zoom = min(width / found.size_px[0], height / found.size_px[1])
    # The browser keeps a picture by its address, so the address changes whenever the mosaic does.
    mosaic_url = f"api/mosaic?{urlencode({'name': name, 'version': fingerprint(found.mosaic)})}"
    drawing = {
        "svg": face_svg(found, workspace.results.folder, mosaic_url=mosaic_url, width=width, height=height),
        "size": [width, found.size_px[1] * zoom],
        "mm_per_unit": found.mm_per_px and found.mm_per_px / zoom,
    }
    return json_response(_face_view(found) | drawing)


@router.get("/mosaic")
def mosaic(workspace: WorkspaceArg, name: str) -> Response:
    """Return the picture that lies under a face's drawing."""
    if not (path := workspace.map.face(name).mosaic):
        raise DataError(f"The face {name} has no picture.")
    return jpeg_response((workspace.results.folder / path).read_bytes())
