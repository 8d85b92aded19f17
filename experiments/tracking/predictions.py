"""Saves a run's predicted test probabilities in its cache (stage) folder, and logs pictures of a few to MLflow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crackgauge.detection.tiles import logit
from crackgauge.experiments.evaluation.pictures import error_masks, overlay, shrunk
from crackgauge.experiments.evaluation.probability_maps import FOLDER, INDEX_FILE, MapWriter, read_mask
from crackgauge.experiments.tracking.runs import TrackedRun
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import decode_channels

_EXAMPLE_COUNT = 6
_LONGEST_SIDE_PX = 640


def example_indices(count: int) -> list[int]:
    """Return the indices of up to six of `count` test photos to show, evenly spread and never picked by score."""
    return sorted({int((place + 0.5) * count / _EXAMPLE_COUNT) for place in range(_EXAMPLE_COUNT)})


def read_prediction(folder: Path, index: int) -> np.ndarray:
    """Return the bool mask predicted for test photo `index`, counted from 0, from a run's cache (stage) folder."""
    maps = folder / FOLDER
    if (numbered := maps / f"{index:05}.png").exists() and not (maps / INDEX_FILE).exists():
        return decode_channels(numbered.read_bytes(), numbered.name) > 0  # version 0.1 saved masks, by number
    return read_mask(maps, index)


class PredictionLog:
    """Saves the probabilities that a segmenter predicts for its test photos.

    Args:
        run: The MLflow run, which gets the pictures under `examples/`.
        samples: The test photos, in the order in which they are tested.
        folder: The run's cache (stage) folder, which gets the probability maps under `predictions/`.
        threshold: The probability above which a pixel is crack.
    """

    def __init__(self, run: TrackedRun, samples: Sequence[Sample], folder: Path, threshold: float) -> None:
        self._run, self._samples, self._threshold = run, samples, threshold
        self._maps, self._examples = MapWriter(folder / FOLDER, samples, threshold), example_indices(len(samples))
        run.log_data([samples[index].name for index in self._examples], "examples/names.json")

    def add(self, index: int, pixels: np.ndarray, label: np.ndarray, logits: np.ndarray) -> None:
        """Save the `logits` of test photo `index`, whose uint8 `pixels` are (height, width, 3 or 4)."""
        self._maps.add(self._samples[index], logits)
        if index not in self._examples:
            return
        rgb, mask = np.ascontiguousarray(pixels[..., :3]), logits > logit(self._threshold)
        pictures = {
            "photo.jpg": rgb,
            "overlay.jpg": overlay(rgb, error_masks(mask, label), _LONGEST_SIDE_PX),
            "label.png": (label == CRACK) * np.uint8(255),
            "prediction.png": mask * np.uint8(255),
        }
        if pixels.shape[2] == 4:
            pictures["map.png"] = np.ascontiguousarray(pixels[..., 3])
        for file, picture in pictures.items():
            self._run.log_image(shrunk(picture, _LONGEST_SIDE_PX), f"examples/{self._examples.index(index)}/{file}")
