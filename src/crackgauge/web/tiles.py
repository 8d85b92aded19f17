"""Cuts the tiles and thumbnails that the page asks for."""

import cv2
import numpy as np

from crackgauge.errors import PhotoError
from crackgauge.outputs.pages import decode_reduced
from crackgauge.photos.pixels import encode

TILE_PX = 512
_THUMBNAIL_PX = 210  # the longer side
_JPEG_QUALITY = 94  # hairline cracks must survive it


def _reduced(rgb: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(rgb, [-(-side // factor) for side in rgb.shape[1::-1]], interpolation=cv2.INTER_AREA)


def tile(rgb: np.ndarray, level: int, column: int, row: int) -> bytes:
    """Return one tile as a JPEG. Level 0 has the photo's own pixels, and each further level half the resolution."""
    span_px = TILE_PX << level
    part = rgb[row * span_px : (row + 1) * span_px, column * span_px : (column + 1) * span_px]
    if not part.size:
        raise PhotoError("This tile lies outside the photo.")
    return encode(_reduced(part, 1 << level), ".jpg", _JPEG_QUALITY)


def thumbnail(preview: bytes) -> bytes:
    """Return a small JPEG of a stored preview, for the photo list."""
    return encode(decode_reduced(preview, _THUMBNAIL_PX), ".jpg")
