"""The pictures that are stored with a result, so that every output can be made without the photo."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crackgauge.outputs.overlay import NUMBERED_CANDIDATES, annotate
from crackgauge.photos.pixels import encode, reduced
from crackgauge.results import CrackResult, PhotoResult, as_record

OVERLAY, PLAIN, CLOSE_UPS, CANDIDATE_CLOSE_UPS = "overlay.jpg", "plain.jpg", "close-ups.jpg", "candidates.jpg"
LONGEST_SIDE_PX = 1800
MAX_CLOSE_UPS = 100  # for one photo; its widest cracks get them
JPEG_QUALITY = 78
TILE_WIDTH_PX, TILE_HEIGHT_PX = 208, 144  # whole JPEG blocks, so that cutting a tile out again loses next to nothing
_WIDTHS_IN_VIEW = 4
_BEYOND_PHOTO = (226, 229, 233)


@dataclass(frozen=True)
class CloseUpWindow:
    """The part of a photo that a crack's close-up shows: its top left corner, and photo pixels per close-up pixel."""

    left: int
    top: int
    reduction: int


def close_up_window(crack: CrackResult, size_px: tuple[int, int]) -> CloseUpWindow:
    """Return the close-up's window around a crack's widest point, shifted to stay inside a photo of `size_px`."""
    reduction = 1 + int(as_record(crack.width_max_px) * _WIDTHS_IN_VIEW / TILE_HEIGHT_PX)
    left, top = (
        max(min(round(as_record(centre)) - side * reduction // 2, extent - side * reduction), 0)
        for centre, side, extent in zip(crack.width_max_at, (TILE_WIDTH_PX, TILE_HEIGHT_PX), size_px, strict=True)
    )
    return CloseUpWindow(left, top, reduction)


def _close_up(rgb: np.ndarray, crack: CrackResult) -> np.ndarray:
    window = close_up_window(crack, (rgb.shape[1], rgb.shape[0]))
    part = rgb[window.top :, window.left :][: TILE_HEIGHT_PX * window.reduction, : TILE_WIDTH_PX * window.reduction]
    tile = reduced(part, window.reduction)[:TILE_HEIGHT_PX, :TILE_WIDTH_PX]
    below, beside = TILE_HEIGHT_PX - tile.shape[0], TILE_WIDTH_PX - tile.shape[1]
    return cv2.copyMakeBorder(tile, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=_BEYOND_PHOTO)


def draw_pictures(rgb: np.ndarray, photo: PhotoResult) -> dict[str, bytes]:
    """Return a result's JPEG files by suffix, without metadata: the overlay, the shrunk photo and stacked close-ups."""
    plain = reduced(rgb, -(-max(rgb.shape[:2]) // LONGEST_SIDE_PX))
    pictures = {OVERLAY: annotate(plain, photo), PLAIN: plain}
    for suffix in (CLOSE_UPS, CANDIDATE_CLOSE_UPS):
        if cracks := with_close_ups(photo, suffix):
            pictures[suffix] = np.vstack([_close_up(rgb, crack) for crack in cracks])
    return {suffix: encode(pixels, ".jpg", JPEG_QUALITY) for suffix, pixels in pictures.items()}


def with_close_ups(photo: PhotoResult, suffix: str) -> list[CrackResult]:
    """Return the cracks that have a close-up in the stored picture with this file suffix, from its top down.

    They go by their stored widths and not by grade, since a photo can be graded again without drawing it again.
    """

    def widest_first(crack: CrackResult) -> tuple[float, float, int]:
        width_mm = max(crack.width_max_mm or 0.0, crack.reading_mm or 0.0)
        return -as_record(width_mm), -as_record(crack.width_max_px), crack.id

    cracks, most = (photo.cracks, MAX_CLOSE_UPS) if suffix == CLOSE_UPS else (photo.candidates, NUMBERED_CANDIDATES)
    return sorted(cracks, key=widest_first)[:most]


def stored_picture(folder: Path, photo: PhotoResult, suffix: str) -> bytes | None:
    """Read one of a stored result's pictures. Return None if it has no such picture, or the user deleted it."""
    try:
        return (folder / photo.pictures[suffix]).read_bytes()
    except (KeyError, FileNotFoundError):
        return None
