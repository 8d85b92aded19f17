"""Describes any tool's annotations as shapes with a class, and rasterises them.

Every format is drawn by COCO's rule: a pixel is inside a shape if its centre is.
"""

import base64
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from crackgauge.errors import DataError
from crackgauge.labels.decoding import CRACK, IGNORED, SOUND, mask_image
from crackgauge.labels.formats.classes import BACKGROUND_NAMES, ClassRoles
from crackgauge.photos.pixels import MAX_MEGAPIXELS

Side = Annotated[int, Field(gt=0)]


class Shape(BaseModel):
    """One annotation. (0, 0) is the top left corner of the first pixel."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    class_name: str
    kind: Literal["polygon", "line", "box", "rows", "columns", "coco", "brush", "png", "other"]
    points: list[tuple[float, float]] = []  # a box has two opposite corners
    full_scale: float | None = None  # the value of a whole side, such as 100 if points are in per cent
    code: str = ""  # pixels, encoded as `kind` says; for `other`, what the tool calls the shape
    corner_px: tuple[int, int] = (0, 0)  # left and top of the encoded pixels
    size_px: tuple[Side, Side] | None = None  # their width and height

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "Shape":
        _refuse_huge(self.size_px)
        return self


class Drawing(BaseModel):
    """All the shapes on one photo."""

    shapes: list[Shape]  # from bottom to top
    size_px: tuple[Side, Side] | None = None  # the photo's width and height, as the tool saw them

    @model_validator(mode="after")
    def _fits_in_memory(self) -> "Drawing":
        _refuse_huge(self.size_px)
        return self


def _refuse_huge(size_px: tuple[int, int] | None) -> None:
    if size_px and size_px[0] * size_px[1] > MAX_MEGAPIXELS * 1e6:
        raise ValueError(f"a label has over {MAX_MEGAPIXELS} megapixels")


_BRUSH_CHANNELS = 4


def _require(covered_px: int, width_px: int, height_px: int) -> None:
    if covered_px != width_px * height_px:
        raise DataError(f"Its runs cover {covered_px} pixels, not {width_px} x {height_px}. Export it again.")


def from_lengths(lengths: list[int], width_px: int, height_px: int, by_columns: bool) -> np.ndarray:
    """Decode alternating off and on run lengths into a boolean mask. COCO's go by columns, CVAT's by rows."""
    _require(sum(lengths) if min(lengths, default=0) >= 0 else -1, width_px, height_px)
    flat = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    return flat.reshape((height_px, width_px), order="F" if by_columns else "C")


def coco_lengths(code: str) -> list[int]:
    """Decompress COCO's run lengths. pycocotools would fill a truncated code with uninitialised memory.

    A number is written in characters from "0" up, five bits each and the lowest first. The sixth bit says that more
    follow, and the last one's fifth is the sign. From the fourth on, a number is the change since two runs before.
    """
    lengths: list[int] = []
    number = bits = 0
    for character in code.encode():
        digit = character - 48
        number, bits = number | (digit & 31) << bits, bits + 5
        if bits > 60:
            raise DataError("Its compressed runs are damaged. Export it again.")
        if not digit & 32:
            number -= (1 << bits) if digit & 16 else 0
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = bits = 0
    return lengths


def from_brush(packed: bytes, width_px: int, height_px: int) -> np.ndarray:
    """Decode a Label Studio brush stroke, which is the alpha channel of a run-length coded RGBA canvas.

    The header gives the count of values (32 bits), their size (5) and four sizes of a length (4 each). Each run
    then says whether it repeats one value (1), which size its length has (2), its length, and its value or values.
    """
    bits = (np.unpackbits(np.frombuffer(packed, np.uint8)) + ord("0")).tobytes()
    place = 0

    def take(count: int) -> int:
        nonlocal place
        if (place := place + count) > len(bits):
            raise DataError("Its brush stroke is cut off. Export it again.")
        return int(bits[place - count : place], 2)

    total, value_bits, length_bits = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    _require(total // _BRUSH_CHANNELS, width_px, height_px)
    alpha, start = np.zeros(width_px * height_px, np.uint8), 0
    while start < total:
        repeats = take(1)
        stop = min(start + 1 + take(length_bits[take(2)]), total)
        if not repeats:
            values = [take(value_bits) & 255 for _ in range(start, stop)][3 - start % _BRUSH_CHANNELS :: 4]
            alpha[start // _BRUSH_CHANNELS : stop // _BRUSH_CHANNELS] = values
        elif value := take(value_bits) & 255:
            alpha[start // _BRUSH_CHANNELS : stop // _BRUSH_CHANNELS] = value
        start = stop
    return (alpha > alpha.max() // 2).reshape(height_px, width_px)


MAX_OUTLINE_PX = 5_000_000  # of all the shapes on one photo
_ROUND = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(12) * np.pi / 6])
_NEAR = np.ones((5, 5), np.uint8)
Patch = tuple[np.ndarray, int, int]  # pixels, left, top


def _filled(polygons: list[np.ndarray], size_px: np.ndarray) -> Patch:
    """Fill polygons within their bounding box, which is much faster than on the whole of a large photo."""
    from pycocotools import mask as coco

    # pycocotools rounds to fifths of a pixel. Doing so before the shift keeps ties from falling otherwise.
    polygons = [np.floor(5 * polygon + 0.5) / 5 for polygon in polygons]
    corners = np.concatenate(polygons)
    start = np.clip(np.floor(corners.min(axis=0)) - 1, 0, size_px - 1).astype(int)
    width_px, height_px = np.clip(np.ceil(corners.max(axis=0)) + 1, start + 1, size_px).astype(int) - start
    encoded = coco.frPyObjects([(polygon - start).ravel().tolist() for polygon in polygons], height_px, width_px)
    return np.ascontiguousarray(coco.decode(coco.merge(encoded))), start[0], start[1]


def _polygon(corners: np.ndarray, size_px: np.ndarray) -> Patch:
    """Fill a polygon. Where it is too thin to hold a pixel's centre, as around a hairline, draw its outline."""
    inside, left, top = _filled([corners], size_px)
    outline = cv2.polylines(np.zeros_like(inside), [np.floor(corners - (left, top)).astype(np.int32)], True, 1)
    bare = (outline > cv2.dilate(inside, _NEAR)).view(np.uint8)
    return inside | (outline & cv2.dilate(bare, _NEAR)), left, top


def _line(points: np.ndarray, width_px: float, size_px: np.ndarray) -> Patch:
    pieces = [point + _ROUND * width_px / 2 for point in points]
    for start, end in pairwise(points):
        if length := np.hypot(*(end - start)):
            aside = (end - start)[::-1] * (1, -1) * width_px / 2 / length
            pieces.append(np.array([start + aside, end + aside, end - aside, start - aside]))
    return _filled(pieces, size_px)


def _encoded(shape: Shape, size_px: np.ndarray) -> Patch:
    width_px, height_px = shape.size_px or size_px.tolist()
    if shape.kind == "png":
        pixels = mask_image(base64.b64decode(shape.code), np.empty(0))
    elif shape.kind == "brush":
        pixels = from_brush(base64.b64decode(shape.code), width_px, height_px)
    else:
        lengths = coco_lengths(shape.code) if shape.kind == "coco" else list(map(int, shape.code.split(",")))
        pixels = from_lengths(lengths, width_px, height_px, by_columns=shape.kind != "rows")
    return pixels, *shape.corner_px


def _points_px(shape: Shape, size_px: np.ndarray) -> np.ndarray:
    points = np.reshape(shape.points, (-1, 2))
    # Rounded, so that a share lands where the pixel coordinate that it stands for does.
    return np.round(points * size_px / shape.full_scale, 3) if shape.full_scale else points


@dataclass(frozen=True)
class Painter:
    """Decodes a stored `Drawing` into a label, drawing polylines `line_px` wide."""

    roles: ClassRoles
    line_px: float

    def _patch(self, shape: Shape, size_px: np.ndarray) -> Patch:
        if shape.kind == "other" or (shape.kind == "box" and shape.class_name in self.roles.crack):
            raise DataError(
                f"{shape.class_name} is marked with a {shape.code or 'box'}, which does not tell its pixels. "
                "Use a polygon, a polyline or a brush."
            )
        if not shape.points:
            return _encoded(shape, size_px)
        points = _points_px(shape, size_px)
        if shape.kind == "box":
            return _filled([np.stack([points[[0, 1, 1, 0], 0], points[[0, 0, 1, 1], 1]], axis=1)], size_px)
        if shape.kind == "line" or len(points) < 3:
            return _line(points, self.line_px, size_px)
        return _polygon(points, size_px)

    def _layers(self, drawing: Drawing) -> list[tuple[Shape, int]]:
        """Return the shapes in painting order, each with its label value.

        A background shape erases the shapes below it, and ignored shapes are painted last.
        """
        values = dict.fromkeys(BACKGROUND_NAMES, SOUND) | dict.fromkeys(self.roles.crack, CRACK)
        values |= dict.fromkeys(self.roles.ignore, IGNORED)
        drawn = [shape for shape in drawing.shapes if shape.class_name in values and (shape.points or shape.code)]
        return sorted(((shape, values[shape.class_name]) for shape in drawn), key=lambda layer: layer[1] == IGNORED)

    def __call__(self, content: bytes, rgb: np.ndarray) -> np.ndarray:
        """Paint a drawing, given as JSON, at the size that it states or else at the photo's."""
        drawing = Drawing.model_validate_json(content)
        size_px, layers = np.array(drawing.size_px or rgb.shape[1::-1]), self._layers(drawing)
        outlines = [np.abs(np.diff(_points_px(shape, size_px), axis=0, prepend=0)).sum() for shape, _ in layers]
        if sum(outlines) > MAX_OUTLINE_PX:
            raise DataError(f"Its outlines run for over {MAX_OUTLINE_PX:,} px, the limit for one photo.")
        label = np.zeros(size_px[::-1], np.uint8)
        for shape, value in layers:
            pixels, left, top = self._patch(shape, size_px)
            pixels = pixels[max(-top, 0) :, max(-left, 0) :]
            window = label[max(top, 0) :, max(left, 0) :][: pixels.shape[0], : pixels.shape[1]]
            window[pixels[: window.shape[0], : window.shape[1]] > 0] = value
        return label
