"""Take the two measurements of Rao et al. (2022) from a crack's mask: a horizontal pixel row, and a vertical length."""

import cv2
import numpy as np

ROW_PX = 100
SPECK_PX = 40  # covers a bug hole of 4 mm; Rao et al. say only that noise is removed


def row_columns(x: float, row_px: int = ROW_PX, photo_px_per_row_px: float = 1.0) -> np.ndarray:
    """Return the photo's x coordinate for each of `row_px` samples of a horizontal row centred on `x`.

    The samples lie `photo_px_per_row_px` apart, which gives the row the scale that the width regressor expects.
    """
    return round(x) + (np.arange(row_px) - row_px // 2) * photo_px_per_row_px


def mask_row(
    mask: np.ndarray, x: float, y: float, row_px: int = ROW_PX, photo_px_per_row_px: float = 1.0
) -> np.ndarray:
    """Return the 0s and 1s of the mask's horizontal row around (x, y). Beyond the photo's edges the row is 0."""
    columns = np.rint(row_columns(x, row_px, photo_px_per_row_px)).astype(int)
    inside = (columns >= 0) & (columns < mask.shape[1])
    return ((mask[round(y), columns * inside] > 0) & inside).astype(np.float32)


def vertical_extent_px(mask: np.ndarray) -> int:
    """Return the distance from the mask's top to its bottom, after small specks are removed."""
    _, _, pieces, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    pieces = pieces[1:][pieces[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) >= SPECK_PX]
    tops, heights = pieces[:, cv2.CC_STAT_TOP], pieces[:, cv2.CC_STAT_HEIGHT]
    return int((tops + heights).max() - tops.min()) if len(pieces) else 0
