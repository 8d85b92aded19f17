"""Decodes a label file into an array of SOUND, CRACK and IGNORED that is aligned with the upright photo.

A decoder takes the label file's bytes and the RGB photo, and returns that array as (rows, columns) bytes.
"""

import io
import zlib
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from PIL import ExifTags, Image

from crackgauge.errors import DataError
from crackgauge.photos.pixels import decode_channels, decode_rgb
from crackgauge.tables import decode_text

SOUND, CRACK, IGNORED = 0, 1, 255


def mask_image(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode a mask of bright cracks on black. The threshold at half brightness removes JPEG's ringing."""
    red, green, blue = cv2.split(decode_rgb(content, "A mask"))
    brightness = np.maximum(np.maximum(red, green), blue)
    return (brightness > brightness.max() // 2).astype(np.uint8)


def white_lines(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode a mask of the public set `uav75`, in which 255 is a crack and 204 is a formwork line."""
    return (decode_rgb(content, "A mask")[..., 0] == 255).astype(np.uint8)


def instance_stack(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode a NumPy file that holds one mask for each crack, as (rows, columns, cracks)."""
    return np.asarray(np.atleast_3d(np.load(io.BytesIO(content))).any(axis=2), np.uint8)


def crackforest_mat(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode a CrackForest .mat file: regions 2 and 4 are cracks, 1 and 3 are road, and any others are ignored."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        regions = loadmat(io.BytesIO(content))["groundTruth"][0, 0]["Segmentation"]
    except (LookupError, OSError, MatReadError, NotImplementedError, zlib.error):
        raise DataError("It is not a .mat file as CrackForest's are. Save the mask as a PNG.") from None
    return np.where(regions > 4, IGNORED, np.isin(regions, (2, 4))).astype(np.uint8)


def yolo_rows(content: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each line of a YOLO label as its class and its (x, y) points, as fractions of the photo's size."""
    for line in decode_text(content, "A YOLO label").splitlines():
        if words := line.split():
            kind, *values = map(float, words)
            if len(values) < 4 or len(values) % 2 or not kind.is_integer() or not all(-1 < v < 2 for v in values):
                raise ValueError(f"{line[:60]!r} is not a class followed by x and y between 0 and 1")
            yield str(int(kind)), np.reshape(values, (-1, 2))


def yolo_polygons(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode a one-class YOLO label as Ultralytics does: every pixel that a polygon touches is a crack."""
    label = np.zeros(rgb.shape[:2], np.uint8)
    for _, shares in yolo_rows(content):
        corners = shares * label.shape[::-1] - 0.5
        cv2.fillPoly(label, [np.rint(corners * 16).astype(np.int32)], CRACK, shift=4)
    return label


def stored_label(content: bytes, rgb: np.ndarray) -> np.ndarray:
    """Decode a PNG that already holds SOUND, CRACK and IGNORED."""
    return decode_channels(content, "A label")


# For each EXIF orientation: whether the stored pixels are transposed to stand upright, and which axes are then flipped.
_TURNS = {2: (False, (1,)), 3: (False, (0, 1)), 4: (False, (0,))}
_TURNS |= {5: (True, ()), 6: (True, (1,)), 7: (True, (0, 1)), 8: (True, (0,))}
_PROBES, _BESIDE_PX = 5000, (8, 24)
_CLEARLY_DARKER_LEVELS = 2.0


def exif_orientation(image: Image.Image) -> int:
    """Return the photo's EXIF orientation from 1 to 8, without decoding its pixels."""
    try:  # PNG's own getexif would decode the pixels
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (OSError, ValueError, SyntaxError):  # decoding the photo reports it
        return 1
    return orientation if orientation in _TURNS else 1


def _darkness(label: np.ndarray, rgb: np.ndarray) -> float:
    """Return how many grey levels darker the labelled cracks are than the surface beside them."""
    if not len(cracked := np.flatnonzero(label == CRACK)):
        return 0.0
    places = np.array(np.unravel_index(cracked[:: len(cracked) // _PROBES + 1], label.shape))
    last = np.array(label.shape)[:, None] - 1
    steps = [reach * np.array(way)[:, None] for reach in _BESIDE_PX for way in ((0, 1), (0, -1), (1, 0), (-1, 0))]
    beside = np.mean([rgb[tuple(np.clip(places + step, 0, last))].mean() for step in steps])
    return float(beside - rgb[tuple(places)].mean())


def draw_upright(
    draw_on: Callable[[np.ndarray], np.ndarray], rgb: np.ndarray, orientation: int
) -> tuple[np.ndarray, bool]:
    """Align a label with a photo that EXIF rotates. Some tools label the upright photo, others its stored pixels.

    If the label's size matches only one of those two orientations, that one is used. If it matches both, as after a
    180° rotation, the label is rotated only if it then lies on clearly darker pixels.

    Args:
        draw_on: Decodes the label for a given RGB photo.
        rgb: The upright photo.
        orientation: The photo's EXIF orientation.

    Returns:
        The label, and whether it had to be rotated.
    """
    as_drawn = draw_on(rgb)
    if orientation == 1:
        return as_drawn, False
    is_transposed, flipped = _TURNS[orientation]
    unflipped = np.flip(rgb, flipped)
    on_stored = draw_on(unflipped.swapaxes(0, 1) if is_transposed else unflipped)
    turned = np.flip(on_stored.T if is_transposed else on_stored, flipped)
    if turned.shape != rgb.shape[:2]:
        return as_drawn, False
    to_beat = 2 * max(_darkness(as_drawn, rgb), 0) + _CLEARLY_DARKER_LEVELS if as_drawn.shape == turned.shape else None
    if to_beat is not None and _darkness(turned, rgb) < to_beat:
        return as_drawn, False
    return np.ascontiguousarray(turned), True
