"""The one path from a photo's pixels to its logits, for validation, testing, `evaluate` and `measure`."""

import numpy as np

from crackgauge.detection.passes import Passes, at_three_sizes
from crackgauge.detection.second_look import look_again
from crackgauge.detection.spec import InferenceSettings
from crackgauge.detection.tiles import Network, RunEach, segment

_SMALL_PHOTO_PX = 1e6  # has too few tiles to gain from smaller ones


def predict(network: Network, pixels: np.ndarray, settings: InferenceSettings, run_each: RunEach = map) -> Passes:
    """Run the network over a whole photo. The result's `logits` has one value for each pixel."""

    def everywhere(picture: np.ndarray) -> np.ndarray:
        return segment(network, picture, settings.tiling, settings.normalisation, run_each=run_each)

    def within(picture: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if settings.tiling.resize_px:
            return everywhere(picture)
        tiling = settings.tiling.following_cracks() if wanted.size > _SMALL_PHOTO_PX else settings.tiling
        logits = segment(network, picture, tiling, settings.normalisation, wanted, run_each)
        look_again(logits, network, picture, tiling, settings.normalisation, settings.threshold, run_each)
        return logits

    if settings.deciding.reduced_passes:
        return at_three_sizes(everywhere, within, pixels, settings.threshold)
    return Passes(everywhere(pixels))
