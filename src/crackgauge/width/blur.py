"""How blurred a photo is, and the thinnest crack that it could therefore show."""

from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

SHARPEST_PX, BLURRIEST_PX = 0.6, 8.0
THINNEST_PX = 1 / 3
VISIBLE_DEPTH = 0.1
GREY_PER_LIGHT = 0.6  # a camera's tone curve turns 1% less light into about this many percent less grey
Blur = TypeVar("Blur", float, NDArray)


def photo_blur_px(image: NDArray[np.uint8]) -> float:
    """The standard deviation of the blur in the photo's sharper parts."""
    height, width = image.shape[:2]
    middle = image[max(height // 2 - 256, 0) : height // 2 + 256, max(width // 2 - 256, 0) : width // 2 + 256]
    grey = (middle if middle.ndim == 2 else cv2.cvtColor(middle, cv2.COLOR_RGB2GRAY)).astype(np.float32)
    fine, coarse = (np.var(cv2.Laplacian(cv2.GaussianBlur(grey, None, sigma), -1)) + 1e-9 for sigma in (1, 2))
    ratio = max(np.sqrt(fine / coarse), 1.001)
    return float(np.clip(np.sqrt(max((4 - ratio) / (ratio - 1), 0)), SHARPEST_PX, BLURRIEST_PX))


def smallest_width_px(blur_px: Blur) -> Blur:
    """The thinnest black crack that still darkens the surface by a tenth, and never less than a third of a pixel.

    Blur spreads a thin crack's missing light into a bell, whose peak is width / (sqrt(2 pi) blur).
    """
    return np.maximum(THINNEST_PX, VISIBLE_DEPTH / GREY_PER_LIGHT * (2 * np.pi) ** 0.5 * blur_px)
