"""Paper 1's measurements, both from the mask alone: a row across the crack for a regressor, and a length."""

import cv2
import numpy as np

ROW_PX = 100
SPECK_PX = 40  # ours, to cover a bug hole of 4 mm: the paper says only that noise is removed


def row_columns(x: float, row_px: int = ROW_PX, photo_px_per_row_px: float = 1.0) -> np.ndarray:
    """Where in the photo each value of a row lies. A regressor knows one scale, so other photos' rows are stretched."""
    return round(x) + (np.arange(row_px) - row_px // 2) * photo_px_per_row_px


def mask_row(
    mask: np.ndarray, x: float, y: float, row_px: int = ROW_PX, photo_px_per_row_px: float = 1.0
) -> np.ndarray:
    """The 0s and 1s of a horizontal row centred on a point. Beyond the photo's edges there is no crack."""
    columns = np.rint(row_columns(x, row_px, photo_px_per_row_px)).astype(int)
    inside = (columns >= 0) & (columns < mask.shape[1])
    return ((mask[round(y), columns * inside] > 0) & inside).astype(np.float32)


def vertical_extent_px(mask: np.ndarray) -> int:
    """From the top to the bottom of what is left when specks are removed."""
    _, _, pieces, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    pieces = pieces[1:][pieces[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) >= SPECK_PX]
    tops, heights = pieces[:, cv2.CC_STAT_TOP], pieces[:, cv2.CC_STAT_HEIGHT]
    return int((tops + heights).max() - tops.min()) if len(pieces) else 0
