"""Turns a label file's bytes into an array of SOUND, CRACK and IGNORED. Each decoder also gets the photo."""

import io

import cv2
import numpy as np

from crackgauge.errors import DataError
from crackgauge.photos.pixels import decode_channels, decode_rgb

SOUND, CRACK, IGNORED = 0, 1, 255
_MOST_CLASSES = 8  # a mask with more grey levels has soft edges, not classes
_JPEG_START = b"\xff\xd8"


def mask_image(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """A mask of 0 and 1, or one where cracks are bright in any colour; JPEG's ripples stay below half."""
    values = decode_channels(content, "A mask")
    if values.ndim == 2 and (values.max() <= 1 or values.dtype != np.uint8):
        return (values > values.max() / 2).astype(np.uint8)
    if values.ndim == 3 and values.shape[2] in (2, 4) and not values[..., -1].all():  # strokes on a clear layer
        return (values[..., -1] > values[..., -1].max() / 2).astype(np.uint8)
    red, green, blue = cv2.split(decode_rgb(content, "A mask"))
    brightness = np.maximum(np.maximum(red, green), blue)
    levels = np.flatnonzero(cv2.calcHist([brightness], [0], None, [256], (0, 256)))
    if 2 < len(levels) <= _MOST_CLASSES and not content.startswith(_JPEG_START):
        raise DataError(f"A mask holds several classes, {levels.tolist()}. Export cracks alone, as 255 on 0.")
    return (brightness > brightness.max() // 2).astype(np.uint8)


def white_lines(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """uav75 draws cracks in 255 and formwork in 204."""
    return (decode_rgb(content, "A mask")[..., 0] == 255).astype(np.uint8)


def instance_stack(content: bytes, rgb: np.ndarray) -> np.ndarray:
    return np.asarray(np.atleast_3d(np.load(io.BytesIO(content))).any(axis=2), np.uint8)


def crackforest_mat(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Regions 2 and 4 are cracks, 1 and 3 road. What higher numbers stand for is unknown, so they are ignored."""
    from scipy.io import loadmat

    regions = loadmat(io.BytesIO(content))["groundTruth"][0, 0]["Segmentation"]
    return np.where(regions > 4, IGNORED, np.isin(regions, (2, 4))).astype(np.uint8)


def yolo_polygons(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Lines of `class x y x y ...`, with x and y as shares of the photo's sides."""
    label = np.zeros(rgb.shape[:2], np.uint8)
    for line in content.decode("utf-8-sig").splitlines():
        if words := line.split():
            kind, *values = words
            if kind != "0":
                raise DataError(f"A YOLO label holds class {kind}. Export cracks alone, as class 0.")
            if len(values) < 6 or len(values) % 2:
                raise DataError(f"A YOLO label holds a box or a broken polygon: {line[:60]!r}. Export polygons.")
            corners = np.array(values, float).reshape(-1, 2) * label.shape[::-1] - 0.5
            cv2.fillPoly(label, [np.rint(corners * 16).astype(np.int32)], CRACK, shift=4)
    return label


def stored_label(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """A PNG that we wrote from a label."""
    return decode_channels(content, "A label")
