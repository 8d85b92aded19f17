"""Test-time augmentation: the cracked parts of a photo are predicted again, mirrored.

The network makes different errors on a mirrored image, so the mean of both predictions has fewer gaps and false pieces.
"""

from functools import partial
from itertools import pairwise, product

import cv2
import numpy as np

from crackgauge.detection.spec import InferenceSettings, Tiling
from crackgauge.detection.tiles import Network, RunEach, logit, tile_logits, tile_starts
from crackgauge.detection.windows import Window, window_logits, windows_over

_TRUSTED_FROM_PX = 40  # from a seam
_BLANK_LOGIT = -10.0  # stands in for a skipped tile
Cell = tuple[slice, slice]


def _trust(size_px: int, seams: np.ndarray) -> np.ndarray:
    """Return a blending weight for each pixel along one axis: almost zero on a tile seam, and one elsewhere."""
    trust, places = np.ones(size_px, np.float32), np.arange(size_px)
    for seam in seams:
        near = slice(max(seam - _TRUSTED_FROM_PX, 0), seam + _TRUSTED_FROM_PX)
        trust[near] *= ((places[near] - seam) / _TRUSTED_FROM_PX) ** 2
    return trust + 0.01


def _axis(size_px: int, tiling: Tiling) -> tuple[list[slice], np.ndarray]:
    """Return the second prediction's tile spans along one axis, and each pixel's weight against the first prediction.

    Each span straddles one seam between the first prediction's tiles.
    """
    first_seams = np.array(tile_starts(size_px, tiling)[1:]) + tiling.overlap_px // 2
    second_seams = (first_seams[1:] + first_seams[:-1]) // 2
    spans = [slice(*ends) for ends in pairwise([0, *second_seams.tolist(), size_px])]
    return spans, _trust(size_px, second_seams) / _trust(size_px, first_seams)


def _mirrored(picture: np.ndarray) -> np.ndarray:
    """Mirror about the rising diagonal, which changes every direction and is its own inverse."""
    return cv2.flip(cv2.transpose(picture), -1)


def _mirrored_logits(network: Network, settings: InferenceSettings, pixels: np.ndarray) -> np.ndarray:
    return _mirrored(tile_logits(network, _mirrored(pixels), settings.normalisation))


def blend_mirrored(
    logits: np.ndarray, network: Network, pixels: np.ndarray, settings: InferenceSettings, run_each: RunEach = map
) -> None:
    """Predict the tiles that hold a crack again, mirrored, and blend the result into `logits` in place.

    The second tiles straddle the first tiles' seams, so a wide crack that runs along a seam is seen whole.
    `logits` must have been predicted with the tiling in `settings`.
    """
    (row_spans, row_weights), (column_spans, column_weights) = (_axis(side, settings.tiling) for side in logits.shape)

    def blend(cell: Cell) -> None:
        second = _mirrored_logits(network, settings, pixels[cell])
        weight = np.outer(row_weights[cell[0]], column_weights[cell[1]])
        logits[cell] = (np.nan_to_num(logits[cell], neginf=_BLANK_LOGIT) + weight * second) / (1 + weight)

    level = logit(settings.threshold)
    list(run_each(blend, [cell for cell in product(row_spans, column_spans) if logits[cell].max() > level]))


def blend_mirrored_windows(
    logits: np.ndarray, network: Network, pixels: np.ndarray, settings: InferenceSettings, run_each: RunEach = map
) -> None:
    """Predict windows around a large photo's cracks again, mirrored, and average the result into `logits` in place.

    If they would cover more than `tta_share` of the photo, the most uncertain ones are taken.
    """
    level, steps = logit(settings.threshold), settings.deciding
    windows = windows_over(logits > level, 1, settings.tiling)
    windows.sort(key=lambda window: -np.mean(np.abs(logits[window][::2, ::2] - level) < steps.doubt_margin))
    count = np.count_nonzero(np.cumsum([logits[window].size for window in windows]) <= steps.tta_share * logits.size)

    def blend(window: Window) -> None:
        first = logits[window]
        second = window_logits(partial(_mirrored_logits, network, settings), pixels, window, settings.tiling)
        first[:] = np.where(np.isneginf(first), second, (first + second) / 2)

    list(run_each(blend, windows[:count]))
