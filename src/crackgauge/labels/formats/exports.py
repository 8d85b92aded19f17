"""Readers for the files that COCO, CVAT, LabelMe and Label Studio export."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from crackgauge.labels.formats.entries import Document, Entry, Format, LabelFile
from crackgauge.labels.formats.shapes import Drawing, Shape
from crackgauge.labels.layout import named_split, stem_of
from crackgauge.photos.folders import PHOTO_SUFFIXES


def _coco_shapes(annotation: dict[str, Any], name: str) -> Iterator[Shape]:
    outline = annotation.get("segmentation")
    if not outline or outline == [[]] or annotation.get("isbbox"):
        left, top, width, height = annotation["bbox"]
        yield Shape(class_name=name, kind="box", points=[(left, top), (left + width, top + height)])
    elif isinstance(outline, dict):
        counts, size_px = outline["counts"], outline["size"][::-1]
        if isinstance(counts, str):
            yield Shape(class_name=name, kind="coco", code=counts, size_px=size_px)
        else:
            yield Shape(class_name=name, kind="columns", code=",".join(map(str, counts)), size_px=size_px)
    else:
        for flat in outline if isinstance(outline[0], list) else [outline]:
            yield Shape(class_name=name, kind="polygon", points=list(zip(flat[::2], flat[1::2], strict=True)))


def _read_coco(file: LabelFile) -> Document | None:
    """Read a COCO file, whose segmentations are polygons or run lengths."""
    content = file.json
    if not isinstance(content, dict) or not {"images", "annotations"} <= content.keys():
        return None
    names = {str(category["id"]): str(category["name"]) for category in content.get("categories", ())}
    shapes: dict[str, list[Shape]] = defaultdict(list)
    for annotation in content["annotations"]:
        number = str(annotation["category_id"])
        shapes[str(annotation["image_id"])] += _coco_shapes(annotation, names.get(number, number))
    if len({str(image["id"]) for image in content["images"]}) < len(content["images"]):
        raise ValueError("two images have one id")
    # Label Studio states the size as stored, though it draws on the upright photo.
    trusts_sizes = "Label Studio" not in str(content.get("info"))
    split, entries = named_split(PurePosixPath(file.name).stem), []
    for image in content["images"]:
        own = shapes.pop(str(image["id"]), [])
        stated = (image["width"], image["height"]) if trusts_sizes and image.get("width") else None
        if len(sizes := {shape.size_px for shape in own if shape.size_px} | ({stated} if stated else set())) > 1:
            raise ValueError(f"the runs of {image['file_name']} are for another size than the image's")
        drawing = Drawing(shapes=own, size_px=next(iter(sizes), None))
        entries.append(Entry.of(file.name, drawing, [image["file_name"]], split=split))
    if shapes:
        raise ValueError(f"an annotation is for the image {next(iter(shapes))}, which is not listed")
    return Document(entries, {name: number for number, name in names.items()})


COCO = Format("coco", "COCO", ".json", _read_coco, lists_every_photo=True)


def _cvat_shape(element: Element) -> Shape:
    given: dict[str, Any] = element.attrib
    name = given["label"]
    if element.tag in ("polygon", "polyline"):
        points = [point.split(",") for point in given["points"].split(";")]
        return Shape(class_name=name, kind="polygon" if element.tag == "polygon" else "line", points=points)
    if element.tag == "mask":
        corner_px, size_px = (given["left"], given["top"]), (given["width"], given["height"])
        return Shape(class_name=name, kind="rows", code=given["rle"], corner_px=corner_px, size_px=size_px)
    if element.tag == "box" and not float(given.get("rotation", 0)):
        return Shape(class_name=name, kind="box", points=[(given["xtl"], given["ytl"]), (given["xbr"], given["ybr"])])
    return Shape(class_name=name, kind="other", code="rotated box" if element.tag == "box" else element.tag)


def _read_cvat(file: LabelFile) -> Document | None:
    """Read the XML of "CVAT for images 1.1", which has an `image` element for each photo."""
    root = fromstring(file.text)
    if root.tag != "annotations":
        return None
    if root.find("track") is not None:
        raise ValueError("it holds a video's tracks; export it as 'CVAT for images 1.1'")
    entries = []
    for image in root.findall("image"):
        given: dict[str, Any] = image.attrib
        drawn = sorted((child for child in image if child.tag != "tag"), key=lambda child: int(child.get("z_order", 0)))
        drawing = Drawing(shapes=list(map(_cvat_shape, drawn)), size_px=(given["width"], given["height"]))
        entries.append(Entry.of(file.name, drawing, [given["name"]], split=named_split(given.get("subset", ""))))
    return Document(entries, {name.text or "": "" for name in root.findall("meta//labels/label/name")})


CVAT = Format("cvat", "CVAT", ".xml", _read_cvat, lists_every_photo=True)


_KINDS: dict[str, Any] = {"polygon": "polygon", "linestrip": "line", "line": "line", "rectangle": "box"}


@dataclass(frozen=True)
class EmbeddedPhoto:
    """The photo inside a LabelMe file."""

    path: Path

    def read_bytes(self) -> bytes:
        """Return the photo's encoded bytes."""
        return base64.b64decode(LabelFile(self.path.name, self.path).json["imageData"])


def _labelme_shape(drawn: dict[str, Any]) -> Shape:
    name, kind, points = drawn["label"], drawn.get("shape_type") or "polygon", drawn["points"]
    if kind == "mask":  # a PNG of the box between its two points
        return Shape(class_name=name, kind="png", code=drawn["mask"], corner_px=(int(points[0][0]), int(points[0][1])))
    if kind not in _KINDS:
        return Shape(class_name=name, kind="other", code=kind)
    if kind == "rectangle":  # X-AnyLabeling gives all four corners
        points = [points[0], points[len(points) // 2]]
    return Shape(class_name=name, kind=_KINDS[kind], points=points)


def _read_labelme(file: LabelFile) -> Document | None:
    """Read a LabelMe file, which labels one photo and may embed it."""
    content = file.json
    if not isinstance(content, dict) or not {"shapes", "imagePath"} <= content.keys():
        return None
    size_px = (content["imageWidth"], content["imageHeight"]) if content.get("imageWidth") else None
    drawing = Drawing(shapes=list(map(_labelme_shape, content["shapes"])), size_px=size_px)
    photo = EmbeddedPhoto(file.path) if content.get("imageData") else None
    names = [content["imagePath"], file.name]
    if stem_of(names[0].replace("\\", "/")) != stem_of(file.name):
        names.reverse()  # the file was renamed with its photo, so the stated name is out of date
    return Document([Entry.of(file.name, drawing, names, embedded_photo=photo)])


LABELME = Format("labelme", "LabelMe", ".json", _read_labelme)


_CURVE_STEPS = np.linspace(0, 1, 17)[:, None]
_UNNAMED = "unnamed"
_Version = tuple[tuple[bool, str], list[dict[str, Any]]]  # one annotation of a photo: its rank, and its regions


def _is_task(task: Any) -> bool:
    if not isinstance(task, dict):
        return False
    return "annotation_id" in task or ("data" in task and bool({"annotations", "completions"} & task.keys()))


def _photo_names(data: dict[str, Any]) -> list[str]:
    """Extract photo paths from addresses such as /data/local-files/?d=a.jpg and a.jpg?signature."""
    texts = [text.replace("?d=", "/") for text in data.values() if isinstance(text, str)]
    paths = [text.partition("?")[0] for text in texts]
    return [path for path in paths if PurePosixPath(path).suffix.lower() in PHOTO_SUFFIXES]


def _curve(start: dict[str, Any], end: dict[str, Any]) -> list[Any]:
    """Return points between two vertices of a Label Studio vector: a Bézier curve, or a line without handles."""
    handles = [
        (vertex.get("isBezier") and vertex.get(handle)) or vertex
        for vertex, handle in ((start, "controlPoint2"), (end, "controlPoint1"))
    ]
    a, b, c, d = (np.array([point["x"], point["y"]], float) for point in (start, *handles, end))
    t = _CURVE_STEPS if handles != [start, end] else _CURVE_STEPS[[0, -1]]
    return ((1 - t) ** 3 * a + 3 * t * (1 - t) ** 2 * b + 3 * t**2 * (1 - t) * c + t**3 * d).tolist()


def _vector(region: dict[str, Any], name: str) -> Iterator[Shape]:
    """Yield a Label Studio vector as a polygon or as lines. Each vertex names its predecessor, so lines may branch."""
    vertices = region.get("vertices") or region["shape"]
    if region.get("closed"):
        points = [point for ends in zip(vertices, [*vertices[1:], vertices[0]], strict=True) for point in _curve(*ends)]
        yield Shape(class_name=name, kind="polygon", points=points, full_scale=100)
        return
    by_id = {vertex.get("id"): vertex for vertex in vertices}
    are_linked = any(vertex.get("prevPointId") for vertex in vertices)
    for before, vertex in zip([None, *vertices], vertices, strict=False):
        if start := by_id.get(vertex.get("prevPointId") or "") if are_linked else before:
            yield Shape(class_name=name, kind="line", points=_curve(start, vertex), full_scale=100)


def _label_studio_shapes(region: dict[str, Any]) -> Iterator[Shape]:
    names = [name for key, given in region.items() if key.endswith("labels") for name in given] or [_UNNAMED]
    for name in names:
        if "rle" in region:
            yield Shape(class_name=name, kind="brush", code=base64.b64encode(bytes(list(region["rle"]))).decode())
        elif "points" in region:
            kind: Any = "polygon" if region.get("closed", True) else "line"
            yield Shape(class_name=name, kind=kind, points=region["points"], full_scale=100)
        elif region.keys() & {"vertices", "shape"}:
            yield from _vector(region, name)
        elif "height" in region and not region.get("rotation"):
            corners = [(region["x"], region["y"]), (region["x"] + region["width"], region["y"] + region["height"])]
            yield Shape(class_name=name, kind="box", points=corners, full_scale=100)
        elif name != _UNNAMED:
            yield Shape(class_name=name, kind="other", code="rotated box, ellipse, key point or bitmask")


def _regions(annotation: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a Label Studio annotation's regions, each merged from the results that share an id.

    A separate Labels tag stores a shape and its class as two results.
    """
    regions: dict[Any, dict[str, Any]] = defaultdict(dict)
    for place, result in enumerate(annotation["result"]):
        value = result.get("value", {})
        sizes = {key: result[key] for key in ("original_width", "original_height") if key in result}
        is_whole = result.get("type", "labels").endswith("labels") and result.get("type") != "labels"
        regions[place if is_whole else result.get("id", place)] |= value | sizes
    return list(regions.values())


def _drawing(regions: list[dict[str, Any]]) -> Drawing:
    sizes = [(region["original_width"], region["original_height"]) for region in regions if "original_width" in region]
    return Drawing(
        shapes=[shape for region in regions for shape in _label_studio_shapes(region)], size_px=next(iter(sizes), None)
    )


def _read_label_studio(file: LabelFile) -> Document | None:
    """Read Label Studio's JSON or JSON-MIN export, without skipped tasks, drafts and predictions."""
    tasks = file.json if isinstance(file.json, list) else [file.json]
    if not tasks or not _is_task(tasks[0]):
        return None
    versions: dict[tuple[str, ...], list[_Version]] = defaultdict(list)
    for task in tasks:
        is_minimal = "data" not in task
        annotations = [task] if is_minimal else task.get("annotations", task.get("completions", []))
        for annotation in annotations:
            if annotation.get("was_cancelled") or (is_minimal and not task.get("annotation_id")):
                continue
            if is_minimal:
                lists = (value for value in task.values() if isinstance(value, list))
                regions = [region for value in lists for region in value if isinstance(region, dict)]
            else:
                regions = _regions(annotation)
            rank = bool(annotation.get("ground_truth")), str(annotation.get("updated_at", ""))
            versions[tuple(_photo_names(task if is_minimal else task["data"]))].append((rank, regions))
    if () in versions:
        raise ValueError("a task names no photo")
    split = named_split(PurePosixPath(file.name).stem)
    document = Document()
    for names, found in versions.items():
        _, regions = max(reversed(found), key=lambda version: version[0])
        document.entries.append(Entry.of(file.name, _drawing(regions), names, split=split))
    if repeated := sum(len(found) > 1 for found in versions.values()):
        document.notes.append(
            f"{repeated} photo(s) in {file.name} have several annotations: "
            "the ground truth, or else the latest, counts."
        )
    return document


LABEL_STUDIO = Format("label-studio", "Label Studio", ".json", _read_label_studio)
