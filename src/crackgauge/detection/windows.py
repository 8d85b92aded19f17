"""Runs a network at full size only where a smaller view of the photo hints at a crack.

Cracks are thin, so a fixed grid of tiles would spend most of its time on the sound concrete beside them. Here the
hints are covered with windows, whose sizes and places follow the cracks.
"""

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from crackgauge.detection.spec import SIZE_STEP_PX, InferenceSettings, Tiling
from crackgauge.detection.tiles import Network, RunEach, tile_logits

Window = tuple[slice, slice]  # its rows and its columns
_CELL_PX = SIZE_STEP_PX
# Each window is charged as this many more cells. That favours a few large windows, in which the network sees enough
# of a faint hairline to recognise it. It was chosen on the validation scenes.
_WINDOW_COST_CELLS = 30


def _cover(rows: np.ndarray, columns: np.ndarray, most_cells: int) -> tuple[float, list[Window]]:
    """Return the cost of covering these grid cells, and windows that do it, of at most `most_cells` a side.

    The cells' bounding box is halved again and again, and the halves are kept wherever they cost less than the whole.
    """
    top, bottom, left, right = int(rows.min()), int(rows.max()) + 1, int(columns.min()), int(columns.max()) + 1
    height, width = bottom - top, right - left
    places, start, side = (rows, top, height) if height > width else (columns, left, width)
    cost = (height + 1) * (width + 1) + _WINDOW_COST_CELLS if side <= most_cells else math.inf
    whole = cost, [np.s_[top:bottom, left:right]]
    if cost <= len(rows) + 2 * _WINDOW_COST_CELLS:  # no two windows could cost less
        return whole
    is_first = places < start + (side // 2 if side <= most_cells else math.ceil(side / most_cells) // 2 * most_cells)
    (cost_a, first), (cost_b, second) = (
        _cover(rows[part], columns[part], most_cells) for part in (is_first, ~is_first)
    )
    return whole if cost <= cost_a + cost_b else (cost_a + cost_b, first + second)


def windows_over(hints: np.ndarray, factor: int, tiling: Tiling) -> list[Window]:
    """Return windows that do not overlap, and that cover every hint and 16 px around it.

    `hints` is a mask of the photo, with sides `factor` times shorter. With its margin, no window is larger than a tile.
    """
    half_cells = np.zeros([2 * math.ceil(factor * side / _CELL_PX) for side in hints.shape], np.uint8)
    rows, columns = np.divmod(np.flatnonzero(hints), hints.shape[1])
    half_cells[2 * factor * rows // _CELL_PX, 2 * factor * columns // _CELL_PX] = 1
    # A cell is wanted if one of its own halves, or one next to it, holds a hint.
    rows, columns = np.nonzero(cv2.dilate(half_cells, np.ones((4, 4), np.uint8), anchor=(1, 1))[::2, ::2])
    in_cells = _cover(rows, columns, (tiling.tile_px - tiling.overlap_px) // _CELL_PX)[1] if len(rows) else []
    return [(_in_pixels(down), _in_pixels(across)) for down, across in in_cells]


def _in_pixels(cells: slice) -> slice:
    return slice(cells.start * _CELL_PX, cells.stop * _CELL_PX)


def _with_margin(span: slice, margin_px: int, size_px: int) -> slice:
    """Return the span with a margin on each side. At the photo's edge, the other side gets what does not fit."""
    length_px = span.stop - span.start + 2 * margin_px
    start = max(min(span.start - margin_px, size_px - length_px), 0)
    return slice(start, start + length_px)


def window_logits(
    logits_of: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, window: Window, tiling: Tiling
) -> np.ndarray:
    """Return a window's logits. `logits_of` is given the window's pixels with a margin of half the tiles' overlap."""
    rows, columns = (_with_margin(window[axis], tiling.overlap_px // 2, pixels.shape[axis]) for axis in (0, 1))
    down, across = (
        slice(own.start - seen.start, own.stop - seen.start) for own, seen in zip(window, (rows, columns), strict=True)
    )
    return logits_of(pixels[rows, columns])[down, across]


def segment_windows(
    network: Network, pixels: np.ndarray, hints: np.ndarray, settings: InferenceSettings, run_each: RunEach = map
) -> np.ndarray:
    """Return one logit for each pixel of a photo. It is minus infinity where no hint is near.

    Args:
        network: Takes a normalised batch of tiles, and returns their logits.
        pixels: The photo, as bytes of shape (rows, columns, channels).
        hints: A mask of the photo at half its size.
        settings: Their tiling gives the largest window, and the margin that the network sees around each.
        run_each: `map`, or a function like it that runs the windows in threads.
    """
    logits, tiling = np.full(pixels.shape[:2], -np.inf, np.float32), settings.tiling
    logits_of = partial(tile_logits, network, normalisation=settings.normalisation)

    def fill(window: Window) -> None:
        logits[window] = window_logits(logits_of, pixels, window, tiling)

    list(run_each(fill, windows_over(hints, 2, tiling)))
    return logits
