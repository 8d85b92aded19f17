"""Turns a label file's bytes into an array of SOUND, CRACK and IGNORED. Each decoder also gets the photo."""

import io
import zlib
from collections.abc import Iterator

import cv2
import numpy as np

from crackgauge.errors import DataError
from crackgauge.photos.pixels import decode_channels, decode_rgb
from crackgauge.tables import decode_text

SOUND, CRACK, IGNORED = 0, 1, 255


def mask_image(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """A mask that is known to hold cracks alone, bright on black; JPEG's ripples stay below half."""
    red, green, blue = cv2.split(decode_rgb(content, "A mask"))
    brightness = np.maximum(np.maximum(red, green), blue)
    return (brightness > brightness.max() // 2).astype(np.uint8)


def white_lines(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """uav75 draws cracks in 255 and formwork in 204."""
    return (decode_rgb(content, "A mask")[..., 0] == 255).astype(np.uint8)


def instance_stack(content: bytes, rgb: np.ndarray) -> np.ndarray:
    return np.asarray(np.atleast_3d(np.load(io.BytesIO(content))).any(axis=2), np.uint8)


def crackforest_mat(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Regions 2 and 4 are cracks, 1 and 3 road. What higher numbers stand for is unknown, so they are ignored."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        regions = loadmat(io.BytesIO(content))["groundTruth"][0, 0]["Segmentation"]
    except (LookupError, OSError, MatReadError, NotImplementedError, zlib.error):
        raise DataError("It is not a .mat file as CrackForest's are. Save the mask as a PNG.") from None
    return np.where(regions > 4, IGNORED, np.isin(regions, (2, 4))).astype(np.uint8)


def yolo_rows(content: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Lines of `class x y x y ...`, as the class and rows of x and y, which are shares of the photo's sides."""
    for line in decode_text(content, "A YOLO label").splitlines():
        if words := line.split():
            kind, *values = map(float, words)
            if len(values) < 4 or len(values) % 2 or not kind.is_integer() or not all(-1 < v < 2 for v in values):
                raise ValueError(f"{line[:60]!r} is not a class followed by x and y between 0 and 1")
            yield str(int(kind)), np.reshape(values, (-1, 2))


def yolo_polygons(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """For a set of one class, drawn as Ultralytics does: with every pixel that an outline touches."""
    label = np.zeros(rgb.shape[:2], np.uint8)
    for _, shares in yolo_rows(content):
        corners = shares * label.shape[::-1] - 0.5
        cv2.fillPoly(label, [np.rint(corners * 16).astype(np.int32)], CRACK, shift=4)
    return label


def stored_label(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """A PNG that we wrote from a label."""
    return decode_channels(content, "A label")
