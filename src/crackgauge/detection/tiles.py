"""Runs a network over a photo of any size, in overlapping tiles."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import cv2
import numpy as np

from crackgauge.detection.spec import SIZE_STEP_PX, Normalisation, Tiling

# Normalised (batch, channels, rows, columns) to logits.
Network = Callable[[np.ndarray], np.ndarray]
# `map`, or one like it that uses threads.
RunEach = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
Span = tuple[slice, np.ndarray]
Tile = tuple[Span, Span]  # its rows and its columns
# Small tiles share a call until they fill a square of this side, since each call reads all of a network's weights.
_BATCH_SIDE_PX = 384


def normalise(pixels: np.ndarray, normalisation: Normalisation) -> np.ndarray:
    """Turn bytes of shape (rows, columns, channels) into the network's floats of shape (channels, rows, columns)."""
    planes = np.empty((pixels.shape[2], *pixels.shape[:2]), np.float32)
    levels = np.arange(256, dtype=np.float32) / 255
    for plane, source, mean, std in zip(planes, cv2.split(pixels), normalisation.mean, normalisation.std, strict=False):
        cv2.LUT(source, (levels - mean) / std, plane)
    return planes


def resize(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a picture to these rows and columns, without aliasing."""
    shrinks = shape[0] * shape[1] < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (shape[1], shape[0]), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def tile_starts(size: int, tiling: Tiling) -> range:
    """Return where each tile starts along an axis of this many pixels."""
    return range(0, max(size - tiling.overlap_px, 1), tiling.tile_px - tiling.overlap_px)


def _batch_logits(network: Network, tiles: Sequence[np.ndarray], normalisation: Normalisation) -> np.ndarray:
    """Return the logits of several tiles of one shape, which are padded to a size that the network takes."""
    height, width = tiles[0].shape[:2]
    padding = 0, -height % SIZE_STEP_PX, 0, -width % SIZE_STEP_PX, cv2.BORDER_REFLECT_101
    planes = [normalise(cv2.copyMakeBorder(tile, *padding), normalisation) for tile in tiles]
    return network(np.stack(planes) if len(planes) > 1 else planes[0][None])[:, 0, :height, :width]


def tile_logits(network: Network, tile: np.ndarray, normalisation: Normalisation) -> np.ndarray:
    """Return the logits of one tile."""
    return _batch_logits(network, [tile], normalisation)[0]


def _spans(size: int, tiling: Tiling) -> list[Span]:
    """Return each tile's slice along one axis, with blending weights that add up to one at every pixel."""
    overlap = tiling.overlap_px
    # A tile's outermost pixels have seen padding, so their weight is zero.
    rise = np.clip(2 * (np.arange(overlap, dtype=np.float32) + 0.5) / max(overlap, 1) - 0.5, 0, 1)
    spans = []
    for start in tile_starts(size, tiling):
        stop = min(start + tiling.tile_px, size)
        weights = np.ones(stop - start, np.float32)
        if start > 0:
            weights[:overlap] = rise
        if stop < size:
            weights[len(weights) - overlap :] = 1 - rise
        spans.append((slice(start, stop), weights))
    return spans


def segment(
    network: Network,
    pixels: np.ndarray,
    tiling: Tiling,
    normalisation: Normalisation,
    wanted: np.ndarray | None = None,
    run_each: RunEach = map,
) -> np.ndarray:
    """Return one logit for each pixel of a photo, at a single scale.

    Args:
        network: Takes a normalised batch of tiles, and returns their logits.
        pixels: The photo, as bytes of shape (rows, columns, channels).
        tiling: The size and overlap of the tiles.
        normalisation: How bytes become the network's input.
        wanted: If given, a tile in which this mask has no pixel is skipped, and its logits are minus infinity.
        run_each: `map`, or a function like it that runs the tiles in threads.
    """
    if tiling.resize_px:
        squeezed = resize(pixels, (tiling.resize_px, tiling.resize_px))
        native = tiling.model_copy(update={"resize_px": None})
        return resize(segment(network, squeezed, native, normalisation, run_each=run_each), pixels.shape)

    logits = np.zeros(pixels.shape[:2], np.float32)
    by_shape: dict[tuple[int, int], list[Tile]] = defaultdict(list)
    for rows, columns in product(_spans(pixels.shape[0], tiling), _spans(pixels.shape[1], tiling)):
        if wanted is None or wanted[rows[0], columns[0]].any():
            by_shape[len(rows[1]), len(columns[1])].append((rows, columns))
        else:
            logits[rows[0], columns[0]] = -np.inf
    count = max(_BATCH_SIDE_PX // tiling.tile_px, 1) ** 2
    batches = [tiles[first : first + count] for tiles in by_shape.values() for first in range(0, len(tiles), count)]

    def weighted_logits(batch: list[Tile]) -> np.ndarray:
        answers = _batch_logits(network, [pixels[rows, columns] for (rows, _), (columns, _) in batch], normalisation)
        for answer, ((_, row_weights), (_, column_weights)) in zip(answers, batch, strict=True):
            answer *= row_weights[:, None]
            answer *= column_weights
        return answers

    for batch, answers in zip(batches, run_each(weighted_logits, batches), strict=True):
        for (rows, columns), answer in zip(batch, answers, strict=True):
            logits[rows[0], columns[0]] += answer
    return logits


def logit(probability: float) -> float:
    """Return the logarithm of a probability's odds."""
    return float(np.log(probability / (1 - probability)))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities of logits, which may be infinite."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
