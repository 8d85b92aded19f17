"""Test-time augmentation: the cracked parts of a small photo are predicted again, mirrored and across the tiles' seams.

The network makes different errors on a mirrored image, so the mean of both predictions has fewer gaps and false pieces.
The second tiles straddle the first tiles' seams, so a wide crack that runs along a seam is seen whole.
"""

from itertools import pairwise, product

import cv2
import numpy as np

from crackgauge.detection.spec import InferenceSettings, Tiling
from crackgauge.detection.tiles import Network, RunEach, logit, tile_logits, tile_starts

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


def blend_mirrored(
    logits: np.ndarray, network: Network, pixels: np.ndarray, settings: InferenceSettings, run_each: RunEach = map
) -> None:
    """Predict the tiles that hold a crack again, mirrored, and blend the result into `logits` in place.

    `logits` must have been predicted with the tiling in `settings`.
    """
    (row_spans, row_weights), (column_spans, column_weights) = (_axis(side, settings.tiling) for side in logits.shape)

    def blend(cell: Cell) -> None:
        second = _mirrored(tile_logits(network, _mirrored(pixels[cell]), settings.normalisation))
        weight = np.outer(row_weights[cell[0]], column_weights[cell[1]])
        logits[cell] = (np.nan_to_num(logits[cell], neginf=_BLANK_LOGIT) + weight * second) / (1 + weight)

    level = logit(settings.threshold)
    list(run_each(blend, [cell for cell in product(row_spans, column_spans) if logits[cell].max() > level]))
