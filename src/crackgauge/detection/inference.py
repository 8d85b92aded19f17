"""The one path from a photo's pixels to its logits, for validation, testing, `evaluate` and `measure`.

With multi-scale inference the network sees the photo at three sizes: hairlines show at full size, soft cracks at half
size, and wide cracks at quarter size.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from crackgauge.detection.linking import link_pieces
from crackgauge.detection.spec import InferenceSettings
from crackgauge.detection.tiles import Network, RunEach, logit, resize, segment
from crackgauge.detection.tta import blend_mirrored, blend_mirrored_windows
from crackgauge.detection.windows import segment_windows

_STRIP_ROWS = 64
_SMALL_PHOTO_PX = 1e6  # shows so little of a crack that it needs whole tiles, and is quick even if it is seen twice


@dataclass(frozen=True)
class Prediction:
    """A segmentation network's crack logits for one photo.

    Attributes:
        logits: One for each pixel. They are minus infinity where the photo was skipped as blank.
        reduced: The logits for the photo at smaller sizes, by the factor that it was reduced by.
    """

    logits: np.ndarray
    reduced: Mapping[int, np.ndarray] = field(default_factory=dict)


def _halved(pixels: np.ndarray) -> np.ndarray:
    """Halve a picture exactly, so that every scale lies on one grid. An odd last row or column is repeated."""
    rows, columns = pixels.shape[:2]
    if rows % 2 or columns % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
    return resize(pixels, (pixels.shape[0] // 2, pixels.shape[1] // 2))


def _raise(logits: np.ndarray, reduced: np.ndarray, factor: int, weight: float, level: float) -> None:
    """Raise `logits` in place towards the `reduced` logits, predicted at 1/`factor` size, wherever those are higher.

    Logits are never lowered, because hairline cracks do not show at the smaller size.
    """
    for top in range(0, len(reduced), _STRIP_ROWS):
        above = min(top, 1)
        strip = reduced[top - above : top + _STRIP_ROWS + 1]
        if strip.max() > level:
            own = logits[factor * top : factor * (top + _STRIP_ROWS)]
            enlarged = cv2.resize(strip, None, fx=factor, fy=factor)[factor * above :][: len(own), : own.shape[1]]
            np.maximum(own, cv2.addWeighted(own, 1 - weight, enlarged, weight, 0) if weight < 1 else enlarged, out=own)


def _full_size(
    network: Network, pixels: np.ndarray, hints: np.ndarray, settings: InferenceSettings, run_each: RunEach
) -> np.ndarray:
    """Return the logits at full size, leaving out what lies far from the `hints` of the half-size photo."""
    if 4 * hints.size > _SMALL_PHOTO_PX and not settings.tiling.resize_px:
        logits, blend = segment_windows(network, pixels, hints, settings, run_each), blend_mirrored_windows
    else:
        wanted = cv2.resize(hints.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        logits = segment(network, pixels, settings.tiling, settings.normalisation, wanted, run_each)
        blend = blend_mirrored
    if settings.deciding.tta_share and not settings.tiling.resize_px:
        blend(logits, network, pixels, settings, run_each)
    return logits


def _multi_scale(network: Network, pixels: np.ndarray, settings: InferenceSettings, run_each: RunEach) -> Prediction:
    steps, level, halved = settings.deciding, logit(settings.threshold), _halved(pixels)
    half, quarter = (
        segment(network, smaller, settings.tiling, settings.normalisation, run_each=run_each)
        for smaller in (halved, _halved(halved))
    )
    del halved
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (steps.wide_px // 4,) * 2)
    wide, doubt_level = cv2.morphologyEx(quarter, cv2.MORPH_OPEN, disc), level - steps.doubt_margin
    hints = half > doubt_level
    hints[::2, ::2] |= wide > doubt_level  # the middle of a very wide crack shows only at quarter size
    logits = _full_size(network, pixels, hints, settings, run_each)
    _raise(logits, half, 2, steps.half_weight, level)
    _raise(logits, wide, 4, steps.quarter_weight, level)
    return Prediction(logits, {2: half, 4: quarter})


def predict(network: Network, pixels: np.ndarray, settings: InferenceSettings, run_each: RunEach = map) -> Prediction:
    """Run a network over a whole photo.

    Args:
        network: Takes a normalised batch of tiles, and returns their logits.
        pixels: The photo, as bytes of shape (rows, columns, channels).
        settings: The tiling, the scales and the linking, as a model bundle stores them.
        run_each: `map`, or a function like it that runs the tiles in threads.
    """
    if settings.deciding.reduced_passes:
        prediction = _multi_scale(network, pixels, settings, run_each)
    else:
        prediction = Prediction(segment(network, pixels, settings.tiling, settings.normalisation, run_each=run_each))
    if settings.deciding.linking:
        link_pieces(prediction.logits, settings.threshold, settings.deciding.linking)
    return prediction
