"""Saves a run's predicted test masks in its cache (stage) folder, and logs pictures of a few to MLflow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crackgauge.experiments.evaluation.pictures import error_masks, overlay, shrunk
from crackgauge.experiments.tracking.runs import TrackedRun
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import decode_channels, write_image

_EXAMPLE_COUNT = 6
_LONGEST_SIDE_PX = 640


def example_indices(count: int) -> list[int]:
    """Return the indices of up to six of `count` test photos to show, evenly spread and never picked by score."""
    return sorted({int((place + 0.5) * count / _EXAMPLE_COUNT) for place in range(_EXAMPLE_COUNT)})


def _prediction_path(folder: Path, index: int) -> Path:
    return folder / "predictions" / f"{index:05}.png"


def read_prediction(folder: Path, index: int) -> np.ndarray:
    """Return the bool mask predicted for test photo `index`, counted from 0, from a run's cache (stage) folder."""
    path = _prediction_path(folder, index)
    return decode_channels(path.read_bytes(), path.name) > 0


class PredictionLog:
    """Saves the masks that a segmenter predicts for its test photos.

    Args:
        run: The MLflow run, which gets the pictures under `examples/`.
        samples: The test photos, in the order in which they are tested.
        folder: The run's cache (stage) folder, which gets the masks under `predictions/`.
    """

    def __init__(self, run: TrackedRun, samples: Sequence[Sample], folder: Path) -> None:
        self._run, self._folder, self._examples = run, folder, example_indices(len(samples))
        run.log_data([samples[index].name for index in self._examples], "examples/names.json")

    def add(self, index: int, pixels: np.ndarray, label: np.ndarray, mask: np.ndarray) -> None:
        """Save the bool `mask` of test photo `index`, whose uint8 `pixels` are (height, width, 3 or 4)."""
        write_image(_prediction_path(self._folder, index), mask * np.uint8(255))
        if index not in self._examples:
            return
        rgb = np.ascontiguousarray(pixels[..., :3])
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
