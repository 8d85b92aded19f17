"""The HTTP API of the review page. A GET changes nothing. A photo's name, being any text, goes in the query string."""

import uuid
from collections import Counter
from typing import Annotated, Literal

import anyio
from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel
from pydantic_core import to_json

from crackgauge.corrections.kinds import Point
from crackgauge.errors import DataError, PhotoError, SettingsError
from crackgauge.grading import SCHEMES, element_key, find_scheme, innermost_key
from crackgauge.outputs.colours import BAND_EDGES, LINE_COLOURS, LINE_WEIGHTS
from crackgauge.outputs.pictures import PLAIN, stored_picture
from crackgauge.photos.folders import FORMATS_READ, PHOTO_SUFFIXES, RAW_SUFFIXES, natural_key
from crackgauge.pipeline.results_folder import OWN_FOLDERS, STAMP
from crackgauge.scale import RECTANGLE_SIZES_MM
from crackgauge.scale.units import parse_length_mm
from crackgauge.web import guard, tiles
from crackgauge.web.downloads import DOWNLOADS, Download, face_download, prepare
from crackgauge.web.messages import without_options
from crackgauge.web.views import probe_view, scheme_view
from crackgauge.web.workspace import PageBackend

router = APIRouter(prefix="/api")


async def _workspace(request: Request, run: str | None = None) -> PageBackend:
    """Return the workspace. Refuse a POST from a page loaded before a restart, whose crack numbers may be stale."""
    workspace = request.app.state.workspace
    if request.method == "POST" and run not in (None, workspace.run):
        raise HTTPException(409, "crackgauge was restarted, so this was not done. The page is catching up.")
    return workspace


WorkspaceArg = Annotated[PageBackend, Depends(_workspace)]


async def _download(workspace: WorkspaceArg, kind: str, face: str | None = None) -> Download:
    if kind == "face" and face:
        return face_download(workspace.map.face(face).name)
    if kind not in DOWNLOADS:
        raise DataError(f"There is no export {kind!r}. Choose from {', '.join(DOWNLOADS)}.")
    return DOWNLOADS[kind]


DownloadArg = Annotated[Download, Depends(_download)]
Index = Annotated[int, Query(ge=0)]
Level = Annotated[int, Query(ge=0, le=12)]


async def _checked_name(workspace: WorkspaceArg, name: str, content: str | None = None) -> str:
    """Return the photo's name, after checking that `content`, if given, is still its hash.

    The browser caches a picture by its address, so an address must never serve another photo's picture.
    """
    if content is not None and content != workspace.summaries.get(name, {}).get("content"):
        raise PhotoError(f"{name} is no longer the photo that the page shows.")
    return name


CheckedName = Annotated[str, Depends(_checked_name)]


class SchemeChoice(BaseModel):
    """A request to set the grading scheme of one structural element (pier, deck), or of the whole folder.

    It gives a scheme's name or the user's own width limits. With neither, the scheme is removed.
    """

    scheme: str | None = None
    limits: str | None = None
    element: str | None = None


def json_response(content: object) -> Response:
    """Return a JSON response, encoded in one call. FastAPI's own encoder would visit every number in Python."""
    return Response(to_json(content), media_type="application/json")


def jpeg_response(content: bytes) -> Response:
    """Return a JPEG response that the browser may keep, so its address must never serve another picture."""
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400, immutable"})


def _preview(workspace: PageBackend, name: str) -> bytes:
    if not (picture := stored_picture(workspace.results.folder, workspace.results.photo(name), PLAIN)):
        raise PhotoError(f"{name} has no picture.")
    return picture


@router.get("/folder")
def folder(workspace: WorkspaceArg) -> Response:
    """Return a summary of every photo, and the choices and limits that the page needs to know."""
    offered = {kind: each for kind, each in DOWNLOADS.items() if workspace.is_mapped or not each.needs_map}
    exports = [{"kind": kind, "words": each.words, "file": each.file_name} for kind, each in offered.items()]
    return json_response(
        {
            "name": workspace.results.folder.resolve().name,
            "run": workspace.run,
            "photos": list(workspace.summaries.values()),
            "schemes": list(map(scheme_view, SCHEMES.values())),
            "exports": exports,
            "rectangle_sizes_mm": RECTANGLE_SIZES_MM,
            "colours": LINE_COLOURS,
            "line_weights": LINE_WEIGHTS,
            "band_edges": BAND_EDGES,
            "tile_px": tiles.TILE_PX,
            "upload_limit_bytes": guard.UPLOAD_LIMIT_BYTES,
            "photo_suffixes": sorted(PHOTO_SUFFIXES),
            "raw_suffixes": sorted(RAW_SUFFIXES),
            "formats_read": FORMATS_READ,
            "stamp": STAMP,
            "own_folders": OWN_FOLDERS,
        }
    )


@router.get("/photo")
def photo(workspace: WorkspaceArg, name: str) -> Response:
    """Return a photo's result, without loading its pixels."""
    return json_response(workspace.view(workspace.session.result(name)))


@router.get("/preview")
def preview(workspace: WorkspaceArg, name: CheckedName) -> Response:
    """Return the stored, reduced picture of a photo."""
    return jpeg_response(_preview(workspace, name))


@router.get("/thumbnail")
def thumbnail(workspace: WorkspaceArg, name: CheckedName) -> Response:
    """Return a photo's thumbnail, for the page's list of photos."""
    return jpeg_response(tiles.thumbnail(_preview(workspace, name)))


@router.get("/tile")
def tile(workspace: WorkspaceArg, name: CheckedName, level: Level, column: Index, row: Index) -> Response:
    """Return one tile of a photo, for zooming in."""
    return jpeg_response(tiles.tile(workspace.open(name).rgb, level, column, row))


@router.get("/length")
def length(text: str, unit: Literal["mm", "cm", "m", "in", "ft"]) -> Response:
    """Parse a typed length as the commands do. `unit` applies unless the text has its own."""
    try:
        return json_response({"mm": parse_length_mm(text, unit)})
    except ValueError:
        raise DataError("Type a length above zero, like 0.3 or 100, with no separator for thousands.") from None


@router.get("/schemes")
def schemes(workspace: WorkspaceArg, name: str) -> Response:
    """List the scopes that can have a grading scheme, each with its present scheme and its number of photos.

    A scope is the whole folder or a structural element, such as "pier 1/north" or its parent "pier 1".
    """
    session, own = workspace.session, workspace.session.settings.element_schemes
    counts = Counter(summary["element"] for summary in list(workspace.summaries.values()) if not summary["error"])
    paths = [element.split("/") for element in counts if element]
    elements = ["/".join(path[:depth]) for path in paths for depth in range(1, len(path) + 1)]
    names = {key: key for key in own} | {element_key(element): element for element in elements if element_key(element)}
    result = session.result(name)
    current = innermost_key(result.element, own) or None
    scopes: list[tuple[str | None, str | None]] = [
        (None, None),
        *((key, names[key]) for key in sorted(names, key=natural_key)),
    ]
    return json_response(
        [
            {
                "element": element,
                "scheme": (scheme := own.get(key) if key else session.settings.scheme) and scheme_view(scheme),
                "photo_count": sum(count for other, count in counts.items() if session.scheme_applies(element, other)),
                "grades_this_photo": key == current,
            }
            for key, element in scopes
        ]
    )


@router.post("/scheme")
def set_scheme(workspace: WorkspaceArg, choice: SchemeChoice) -> Response:
    """Choose or remove a grading scheme, and regrade the photos that it applies to."""
    if choice.limits is not None and not choice.limits.strip(" ,;"):
        raise SettingsError("Type your limits, like 0.1, 0.3 mm or 0.012 in.")
    is_removal = choice.scheme is None and choice.limits is None
    workspace.set_scheme(None if is_removal else find_scheme(choice.scheme, choice.limits), choice.element)
    return json_response({})


@router.post("/element")
def set_element(workspace: WorkspaceArg, name: str, element: Annotated[str, Query(max_length=200)] = "") -> Response:
    """Assign a photo to a structural element. An existing name that differs only in case or spacing is reused."""
    known = {element_key(each["element"] or ""): each["element"] for each in list(workspace.summaries.values())}
    chosen = known.get(element_key(element), " ".join(element.split())) if element_key(element) else None
    return json_response(workspace.edit(name, lambda opened: workspace.session.set_element(opened.name, chosen)))


@router.post("/photos")
async def upload(workspace: WorkspaceArg, name: str, request: Request) -> Response:
    """Add and measure the photo in the request's body, which is written to the disk as it arrives."""
    path = workspace.scratch / uuid.uuid4().hex
    workspace.uploads.add(path)
    try:
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        return json_response(await run_in_threadpool(workspace.add, name, path))
    finally:
        workspace.uploads.discard(path)
        path.unlink(missing_ok=True)


@router.post("/discard")
def discard(workspace: WorkspaceArg, name: str) -> Response:
    """Take a photo out of the results."""
    workspace.discard(name)
    return json_response({})


@router.post("/open")
def open_photo(workspace: WorkspaceArg, name: str) -> Response:
    """Load a photo into memory, bring a copied scale up to date, and return the photo's result."""
    opened = workspace.open(name)
    workspace.session.update_copied_scale(name)
    return json_response(workspace.view(opened.result, opened.can_undo))


@router.post("/probe")
def probe(workspace: WorkspaceArg, name: str, crack: int, point: Annotated[Point, Body()]) -> Response:
    """Return a crack's width and brightness profile at a point on it, or null if the crack is no longer there."""
    opened = workspace.open(name)
    found = next((each for each in opened.result.all_cracks if each.id == crack), None)
    section = opened.probe(*point, crack)
    return json_response(probe_view(section, found) if found and section.grey else None)


@router.post("/export")
def export(workspace: WorkspaceArg, wanted: DownloadArg) -> Response:
    """Make the export file that `download` will send, and return any messages for the user."""
    return json_response({"notes": list(map(without_options, prepare(workspace, wanted)))})


@router.get("/download")
def download(workspace: WorkspaceArg, wanted: DownloadArg) -> Response:
    """Send the file that `export` has made."""
    if not (path := workspace.scratch / wanted.file_name).is_file():
        raise DataError(f"{wanted.file_name} has not been made yet. Choose it under Export.")
    return FileResponse(path, media_type="application/octet-stream", filename=wanted.file_name)
