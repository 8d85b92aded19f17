"""Pictures for judging a model by eye: its errors drawn over a photo, and a close-up of each photo's widest crack."""

from pathlib import PurePosixPath

import cv2
import numpy as np

from crackgauge import scoring
from crackgauge.detection.tiles import resize
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.results import CrackResult

COLOURS = {"found": (0, 230, 140), "missed": (30, 110, 255), "invented": (255, 70, 30)}
_SPOT_CELL_PX, _SPOT_SHAPE = 32, (400, 600)
_LONGEST_SIDE_PX = 900
_TILE_PX, _TILES_A_ROW = 200, 6
ErrorView = tuple[str, np.ndarray, np.ndarray]  # a caption, a part of the photo, and the same with its errors


def error_masks(mask: np.ndarray, label: np.ndarray) -> dict[str, np.ndarray]:
    """Return masks of the "found", "missed" and "invented" crack pixels of a predicted `mask`, against `label`.

    As in centreline IoU, a predicted crack that lies a few pixels off its label counts as found.
    """
    truth, scored = label == CRACK, mask & (label != IGNORED)
    near_truth, near_mask = (scoring.near(pixels, scoring.CENTRELINE_TOLERANCE_PX) for pixels in (truth, mask))
    return {"found": scored & near_truth, "missed": truth & ~near_mask, "invented": scored & ~near_truth}


def shrunk(pixels: np.ndarray, longest_side_px: int) -> np.ndarray:
    """Return the picture, shrunk if its longest side exceeds `longest_side_px`."""
    factor = min(longest_side_px / max(pixels.shape[:2]), 1)
    return resize(pixels, tuple(max(round(side * factor), 1) for side in pixels.shape[:2]))


def overlay(rgb: np.ndarray, errors: dict[str, np.ndarray], longest_side_px: int) -> np.ndarray:
    """Draw `error_masks` over the photo. They are drawn after shrinking, so that a hairline keeps its colour."""
    picture = shrunk(rgb, longest_side_px).copy()
    for name, pixels in errors.items():
        picture[shrunk(pixels * np.uint8(255), longest_side_px) > 0] = COLOURS[name]
    return picture


def worst_spot(errors: dict[str, np.ndarray], shape: tuple[int, int]) -> tuple[slice, slice]:
    """Return the window of this shape that holds the most wrong pixels."""
    wrong = (errors["missed"] | errors["invented"]) * np.uint8(255)
    cells = resize(wrong, tuple(max(side // _SPOT_CELL_PX, 1) for side in wrong.shape)).astype(np.float32)
    sums = cv2.GaussianBlur(cells, (0, 0), min(shape) / _SPOT_CELL_PX / 3)
    middle = (np.array(np.unravel_index(sums.argmax(), sums.shape)) + 0.5) * _SPOT_CELL_PX
    top, left = np.clip(middle - np.array(shape) / 2, 0, np.maximum(np.array(wrong.shape) - shape, 0)).astype(int)
    return np.s_[top : top + shape[0], left : left + shape[1]]


def error_views(rgb: np.ndarray, mask: np.ndarray, label: np.ndarray) -> list[ErrorView]:
    """Return (caption, photo, photo with errors drawn) for the whole photo and, if it is large, for its worst spot.

    The worst spot is the window with the most wrong pixels, shown at full size.
    """
    errors = error_masks(mask, label)
    boxes = {"The whole photo": np.s_[:, :]}
    if max(label.shape) > 1.5 * _LONGEST_SIDE_PX:
        rows, columns = spot = worst_spot(errors, _SPOT_SHAPE)
        boxes[f"Its worst spot, from x = {columns.start}, y = {rows.start}"] = spot
    return [
        (
            caption,
            shrunk(rgb[box], _LONGEST_SIDE_PX).copy(),  # a view would keep the whole photo in memory
            overlay(rgb[box], {name: pixels[box] for name, pixels in errors.items()}, _LONGEST_SIDE_PX),
        )
        for caption, box in boxes.items()
    ]


def grading_tile(rgb: np.ndarray, name: str, widest: CrackResult | None, is_on_crack: bool) -> np.ndarray:
    """Return a captioned close-up of where a photo's widest crack is measured, or the whole photo if it has none."""
    middle, colour = _TILE_PX // 2, COLOURS["found" if is_on_crack else "invented" if widest else "missed"]
    if widest:
        zoom = min(_TILE_PX / (6 * widest.width_max_px + 1), 1)
        x, y = widest.width_max_at
        to_tile = np.array([[zoom, 0, middle - zoom * x], [0, zoom, middle - zoom * y]])
        tile = cv2.warpAffine(rgb, to_tile, (_TILE_PX, _TILE_PX))
        cv2.circle(tile, (middle, middle), round(zoom * widest.width_max_px / 2) + 12, colour, 1, cv2.LINE_AA)
    else:
        tile = resize(rgb, (_TILE_PX, _TILE_PX)).copy()
    tile = cv2.copyMakeBorder(tile, 0, 22, 0, 0, cv2.BORDER_CONSTANT)
    caption = f"{widest.width_max_px:.1f} px" if widest else "no crack"
    cv2.putText(
        tile, f"{caption}  {PurePosixPath(name).stem[:16]}", (4, _TILE_PX + 15), 0, 0.42, colour, 1, cv2.LINE_AA
    )
    return cv2.copyMakeBorder(tile, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=colour)


def grading_sheet(tiles: list[np.ndarray]) -> np.ndarray:
    """Lay out `grading_tile`s as one contact sheet."""
    across = min(len(tiles), _TILES_A_ROW)
    padded = tiles + [np.full_like(tiles[0], 255)] * (-len(tiles) % across)
    return np.vstack([np.hstack(padded[start : start + across]) for start in range(0, len(padded), across)])
