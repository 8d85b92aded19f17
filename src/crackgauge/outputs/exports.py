"""Writes cracks and defects for other programs: DXF for CAD, GeoJSON for GIS, and COCO for labelling tools.

Each format's library is imported only when that format is written.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from crackgauge.outputs.ranking import tone
from crackgauge.outputs.tables import ENGINEER_COLUMNS, crack_facts, defect_facts, photo_facts
from crackgauge.outputs.wording import DEFECT_WORDS, area_text, counted, name_text, setting_text, width_text
from crackgauge.outputs.writing import AddPhoto, OutputJob, json_list
from crackgauge.photos.pixels import decode_channels
from crackgauge.pipeline.results_folder import has_content
from crackgauge.results import CrackResult, Georeference, PhotoResult
from crackgauge.scale import Scale

if TYPE_CHECKING:
    from ezdxf.document import Drawing
    from pyproj import Transformer

_REAL, _SHORT_INTEGER, _INTEGER = 1040, 1070, 1071  # DXF's group codes for data attached to an entity
APPLICATION, LABELS, OUTLINE, CANDIDATES, DASHED = "CRACKGAUGE", "Labels", "Photo", "To check", "MANUAL"
NOTES = "Notes"
_COLOUR_INDEX = {"good": 3, "fair": 30, "poor": 1}
_GREY_INDEX, _MAGENTA_INDEX, _CYAN_INDEX = 8, 6, 4
_LETTERS_ACROSS = 110
_DEGREE_DECIMALS = 10  # a hundredth of a millimetre, so that a crack keeps its shape
_COCO_HEAD = {
    "info": {"description": "Cracks found by crackgauge, in photos turned upright by their EXIF tag"},
    "licenses": [],
}
_COCO_CATEGORIES = {name: number for number, name in enumerate(("crack", "candidate", *DEFECT_WORDS), 1)}
_COCO_ATTRIBUTES = (
    *("candidate", "manual", "grade", "grade_if_accepted", "scale_source"),
    *("length_mm", "width_mean_mm", "width_max_mm", "width_max_px", "reading_mm", *ENGINEER_COLUMNS),
)


def layer_name(grade: str) -> str:
    """Return text without the characters that the name of a DXF layer cannot hold."""
    return re.sub(r"""[<>/\\":;?*|,=`\x00-\x1f]""", "_", grade)[:255]


def literal(text: str) -> str:
    """Escape text, in which CAD would read ^J, %%d, \\U+0041 and %<...>% as codes."""
    plain = re.sub(r"[\x00-\x1f]", " ", text).replace("^", "^ ")
    return re.sub(r"%(?=[%<])|\\", lambda code: f"{code[0]}\u200b", plain)


def engineer_lines(crack: CrackResult, limits_mm: Sequence[float]) -> list[str]:
    """Return what the engineer set, noted and recommended for a crack, as the lines of a drawing's notes."""
    told = {"Reason": crack.set_reason, "Note": crack.note, "Recommendation": crack.recommendation}
    parts = [setting_text(crack, limits_mm), *(f"{heading}: {text}" for heading, text in told.items() if text)]
    return [line for part in filter(None, parts) for line in textwrap.wrap(f"{crack.id}: {part}", _LETTERS_ACROSS)]


def _dxf_label(crack: CrackResult, limits_mm: Sequence[float]) -> str:
    words = [f"{crack.id} {name_text(crack)}".strip() + f": {width_text(crack.figure('width_max'), limits_mm)} mm"]
    for source, width_mm in (("hand gauge", crack.reading_mm), ("set to", crack.set_width_mm)):
        words += [f"{source} {width_text(width_mm, limits_mm)} mm"] if width_mm else []
    words += [f"set to {crack.grade}"] * crack.has_set_grade
    words += ["candidate"] if crack.candidate else ["borderline"] * crack.borderline + ["manual"] * crack.manual
    return ", ".join(words)


def _flattening(scale: Scale) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """Return a function from photo pixels to DXF millimetres, and the outline in the DXF of the area that has a scale.

    The drawing is oriented like the photo, however the scale marker was turned: y is up, and the origin at lower left.
    """
    covered = scale.covered_grid()
    (a, b), (c, d) = scale.projection.jacobians(covered.mean(axis=0))[0]
    rightwards = np.array([a, c]) / np.hypot(a, c)
    upwards = np.sign(a * d - b * c) * np.array([rightwards[1], -rightwards[0]])
    axes = np.column_stack([rightwards, upwards])
    spread = scale.to_mm(covered) @ axes
    origin = spread.min(axis=0)
    hull = cv2.convexHull((spread - origin).astype(np.float32))
    outline = cv2.approxPolyDP(hull, float(hull.max()) / 2000, True)[:, 0]
    return lambda points: scale.to_mm(points) @ axes - origin, outline


def _drawing(photo: PhotoResult, scale: Scale, cracks: Sequence[CrackResult]) -> "Drawing":
    import ezdxf

    flatten, outline = _flattening(scale)
    size_mm = outline.max(axis=0).astype(float)
    letter_mm = size_mm.max() / _LETTERS_ACROSS
    drawing = ezdxf.new("R2010", units=ezdxf.units.MM)
    drawing.appids.add(APPLICATION)
    drawing.linetypes.add(DASHED, [1.5 * letter_mm, letter_mm, -0.5 * letter_mm], description="Manual __ __ __")
    drawing.layers.add(LABELS)
    drawing.layers.add(OUTLINE, color=_GREY_INDEX)
    drawing.set_modelspace_vport(1.2 * size_mm.max(), (size_mm / 2).tolist())
    space = drawing.modelspace()

    def write(text: str, x: float, y: float, layer: str) -> None:
        space.add_text(literal(text), height=letter_mm, dxfattribs={"layer": layer, "insert": (x, y)})

    space.add_lwpolyline(outline.tolist(), "xy", close=True, dxfattribs={"layer": OUTLINE})
    source = f"Scale{' (manual)' * (photo.scale_source == 'manual')}: {scale.description}"
    captions = photo.file, photo.element, source, scale.assumption, *scale.warnings, photo.scheme
    notes = [line for crack in cracks for line in engineer_lines(crack, photo.limits_mm)]
    for number, defect in enumerate(photo.defects, 1):
        if defect.area_mm2 is not None and np.isfinite(corners := flatten(defect.polygon)).all():
            if (layer := DEFECT_WORDS[defect.kind]) not in drawing.layers:
                drawing.layers.add(layer, color=_CYAN_INDEX)
            space.add_lwpolyline(corners.round(4).tolist(), "xy", close=True, dxfattribs={"layer": layer})
            x, y = corners.mean(axis=0).tolist()
            write(f"D{number}: {layer}, {area_text(defect.area_mm2, 'mm')}", x, y, layer)
            notes += textwrap.wrap(f"D{number}: {defect.note}", _LETTERS_ACROSS) if defect.note else []
    if notes:
        drawing.layers.add(NOTES)
    below = [(text, OUTLINE) for text in captions if text] + [(text, NOTES) for text in notes]
    for line, (text, layer) in enumerate(below, 1):
        write(text, 0, -2 * line * letter_mm, layer)
    for crack in cracks:
        layer = CANDIDATES if crack.candidate else layer_name(crack.grade or "")
        if layer not in drawing.layers:
            colour = _MAGENTA_INDEX if crack.candidate else _COLOUR_INDEX[tone(photo, crack.grade_rank)]
            drawing.layers.add(layer, color=colour)
        style = {"layer": layer, "linetype": DASHED, "flags": ezdxf.const.LWPOLYLINE_PLINEGEN}
        width_mm = crack.figure("width_max")
        figures = [width_mm, *crack.figure("width_max_interval"), crack.width_mean_mm, crack.length_mm]
        attached = [(_INTEGER, crack.id), *((_REAL, each) for each in figures), (_SHORT_INTEGER, int(crack.manual))]
        for branch in crack.branches:
            polyline = space.add_lwpolyline([], dxfattribs=style if crack.manual else {"layer": layer})
            # Adding points the usual way copies all earlier ones for each.
            polyline.lwpoints.set(np.pad(flatten(branch).round(4), ((0, 0), (0, 3))))
            polyline.set_xdata(APPLICATION, attached)
        x, y = (flatten(np.array(crack.width_max_at))[0] + letter_mm / 2).tolist()
        write(_dxf_label(crack, photo.limits_mm), x, y, layer if crack.candidate else LABELS)
    return drawing


@contextmanager
def dxf_folder(folder: Path, job: OutputJob) -> Iterator[AddPhoto]:
    """Write a DXF drawing for each photo: its crack centrelines in millimetres, with a layer for each grade."""
    unscaled: list[int] = []

    def add(photo: PhotoResult) -> None:
        if missing := sum(crack.unit == "px" for crack in photo.cracks):
            unscaled.append(missing)
        cracks = [crack for crack in photo.all_cracks if crack.unit == "mm"]
        if photo.scale and photo.mask_file and (cracks or photo.defects):
            path = (folder / photo.mask_file.partition("/")[2]).with_suffix(".dxf")  # a name that is known to fit
            path.parent.mkdir(parents=True, exist_ok=True)
            _drawing(photo, Scale.from_record(photo.scale), cracks).saveas(path)

    yield add
    if unscaled:
        job.notes.append(
            f"DXF is in millimetres, so it leaves out {counted(sum(unscaled), 'crack')} without a scale, "
            f"in {counted(len(unscaled), 'photo')}."
        )


@lru_cache(maxsize=8)
def _to_wgs84(crs: str) -> "Transformer | None":
    """Return a transformer to longitude and latitude, or None for a site's own grid, which has no place on earth."""
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(crs, "OGC:CRS84", always_xy=True)
    except ProjError:
        return None


def _on_earth(lines_px: Sequence[np.ndarray], georeference: Georeference | None) -> list[list[list[float]]] | None:
    if not georeference or not (transformer := _to_wgs84(georeference["crs"])):
        return None
    matrix = np.reshape(georeference["transform"], (2, 3))
    lines = [
        np.column_stack(transformer.transform(*(matrix[:, :2] @ np.transpose(branch) + matrix[:, 2:])))
        for branch in lines_px
    ]
    return [line.round(_DEGREE_DECIMALS).tolist() for line in lines] if np.isfinite(np.vstack(lines)).all() else None


def _place(photo: PhotoResult, shape: str, lines_px: Sequence[np.ndarray]) -> tuple[str | None, dict[str, Any] | None]:
    """Return what locates a crack or an outline on the earth, and its GeoJSON geometry."""
    if lines := _on_earth(lines_px, photo.georeference):
        if shape == "Polygon":
            x, y = (np.array(lines[0]) - lines[0][0]).T
            ring = lines[0] if x[:-1] @ y[1:] > x[1:] @ y[:-1] else lines[0][::-1]  # GeoJSON's run anticlockwise
            lines = [[*ring, ring[0]]]
        return "georeference", {"type": shape, "coordinates": lines}
    if position := photo.position:
        return "camera", {"type": "Point", "coordinates": [position["longitude"], position["latitude"]]}
    return None, None


@contextmanager
def geojson_file(path: Path, job: OutputJob) -> Iterator[AddPhoto]:
    """Write a GeoJSON feature for each crack, candidate (doubtful crack) and other defect, in longitude and latitude.

    A feature has no geometry if its photo has neither a georeference nor a GPS position.
    """
    placed: Counter[str | None] = Counter()
    numbers = count(1)
    with json_list(path, {"type": "FeatureCollection"}, "features") as add_feature:

        def add(photo: PhotoResult) -> None:
            shared = photo_facts(photo)

            def feature(facts: dict[str, Any], shape: str, lines_px: Sequence[np.ndarray]) -> str | None:
                located_by, geometry = _place(photo, shape, lines_px)
                facts = shared | facts | {"located_by": located_by}
                add_feature({"type": "Feature", "id": next(numbers), "geometry": geometry, "properties": facts})
                return located_by

            for crack in photo.all_cracks:
                facts = crack_facts(crack) | {"kind": "crack"}
                facts["crack_id"] = facts.pop("id")  # GIS programs take an `id` to be unique in the file
                placed[feature(facts, "MultiLineString", crack.branches)] += 1
            for number, defect in enumerate(photo.defects, 1):
                feature(defect_facts(number, defect), "Polygon", [defect.polygon])

        yield add
    if placed["camera"]:
        job.notes.append(
            f"{path.name} shows {counted(placed['camera'], 'crack')} as a point where the camera stood: "
            "only an orthophoto gives a crack's own course on the map."
        )
    if placed[None]:
        job.notes.append(
            f"{path.name} lists {counted(placed[None], 'crack')} without a geometry, "
            "from photos with neither a georeference nor a GPS position."
        )


def _pixels_by_crack(mask: np.ndarray, cracks: Sequence[CrackResult]) -> list[np.ndarray]:
    """Split a mask into each crack's pixels, as ascending indices counted down the columns.

    A connected patch goes to the crack whose centreline runs through it. If several or none do, each of its pixels goes
    to the nearest centreline.
    """
    from scipy.spatial import KDTree

    lines = [np.vstack(crack.branches) for crack in cracks]
    points, point_owners = np.vstack(lines), np.repeat(np.arange(len(lines)), list(map(len, lines)))
    by_column = cv2.transpose(mask)
    patch_count, patches = cv2.connectedComponents(by_column)
    x, y = np.rint(points).astype(int).clip(0, np.array(patches.shape) - 1).T
    patch, owner = np.unique([patches[x, y], point_owners], axis=1)
    sole_owner = np.full(patch_count, -1)
    sole_owner[patch] = np.where(np.bincount(patch)[patch] == 1, owner, -1)

    pixels = np.flatnonzero(by_column)
    owners = sole_owner[patches.ravel()[pixels]]
    shared = np.column_stack(np.divmod(pixels[owners < 0], len(mask)))
    owners[owners < 0] = point_owners[KDTree(points).query(shared)[1]]
    ends = np.cumsum(np.bincount(owners, minlength=len(cracks)))
    return np.split(pixels[np.argsort(owners, kind="stable")], ends[:-1])


def _shape(pixels: np.ndarray, height: int, width: int) -> dict[str, Any]:
    """Return a crack's COCO segmentation, area and box. It uses run lengths, as a polygon would fill enclosed areas."""
    from pycocotools import mask as rle

    last = np.flatnonzero(np.diff(pixels) > 1)
    edges = np.column_stack([pixels[np.r_[0, last + 1]], pixels[np.r_[last, -1]] + 1]).ravel()
    counts = np.trim_zeros(np.diff(edges, prepend=0, append=height * width), "b").tolist()
    packed = rle.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return {
        "segmentation": {"size": [height, width], "counts": packed["counts"].decode()},
        "area": len(pixels),
        "bbox": rle.toBbox(packed).tolist(),
        "iscrowd": 0,
    }


def _pixels_drawn(lines: Sequence[np.ndarray], size_px: tuple[int, int], width_px: float | None) -> np.ndarray:
    """Return the column-major indices of the pixels under lines of this width, or with None, inside outlines.

    This stands in for the masks of candidates (doubtful cracks) and other defects, which are not stored.
    """
    points, thickness = np.rint(np.vstack(lines)).astype(int), max(round(width_px or 0), 1)
    low, high = np.clip([points.min(0) - thickness, points.max(0) + thickness + 1], 0, size_px)
    canvas = np.zeros(np.maximum(high - low, 1)[::-1], np.uint8)
    shifted = [(np.rint(line) - low).astype(np.int32) for line in lines]
    if width_px is None:
        cv2.fillPoly(canvas, shifted, 1)
    else:
        cv2.polylines(canvas, shifted, False, 1, thickness)
    x, y = np.nonzero(canvas.T)
    return (x + low[0]) * size_px[1] + y + low[1]


def _annotations(photo: PhotoResult, mask_path: Path) -> Iterator[tuple[str, np.ndarray, float, dict[str, Any]]]:
    """Yield the category, pixels, score and attributes of each of a photo's cracks, candidates and other defects."""
    by_crack = [_pixels_drawn(each.branches, photo.size_px, each.width_mean_px) for each in photo.candidates]
    if photo.cracks:
        by_crack[:0] = _pixels_by_crack(decode_channels(mask_path.read_bytes(), mask_path.name), photo.cracks)
    for crack, pixels in zip(photo.all_cracks, by_crack, strict=True):
        facts = photo_facts(photo) | crack_facts(crack)
        attributes = {"crack_id": crack.id} | {name: facts[name] for name in _COCO_ATTRIBUTES}
        yield "candidate" if crack.candidate else "crack", pixels, crack.confidence, attributes
    for number, defect in enumerate(photo.defects, 1):
        yield defect.kind, _pixels_drawn([defect.polygon], photo.size_px, None), 1.0, defect_facts(number, defect)


@contextmanager
def coco_file(path: Path, job: OutputJob) -> Iterator[AddPhoto]:
    """Write COCO instance segmentation, with an annotation for each crack, candidate (doubtful crack) and defect."""
    images: list[dict[str, Any]] = []
    tail, used, numbers = {"images": images}, {"crack"}, count(1)
    with json_list(path, _COCO_HEAD, "annotations", tail) as add_annotation:

        def add(photo: PhotoResult) -> None:
            if not photo.mask_file:
                return
            mask_path, (width, height) = job.results.folder / photo.mask_file, photo.size_px
            if not has_content(mask_path, job.results.load(photo.file).origin.checksums.get(photo.mask_file)):
                job.notes.append(
                    f"{path.name} leaves out {photo.file}: its mask is gone or was edited. Measure it again."
                )
                return
            image = {"id": len(images) + 1, "file_name": photo.file, "width": width, "height": height}
            images.append(image | {"reviewed": photo.reviewed})
            for kind, pixels, score, attributes in _annotations(photo, mask_path):
                if len(pixels):
                    used.add(kind)
                    annotation = {"id": next(numbers), "image_id": image["id"], "category_id": _COCO_CATEGORIES[kind]}
                    add_annotation(
                        annotation | _shape(pixels, height, width) | {"score": score, "attributes": attributes}
                    )

        yield add
        tail["categories"] = [
            {"id": number, "name": name, "supercategory": "damage"}
            for name, number in _COCO_CATEGORIES.items()
            if name in used
        ]
