"""Saves a model's predicted crack probabilities as one grey PNG for each photo, under the photo's name."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from pydantic import ValidationError

from crackgauge import scoring
from crackgauge.detection.spec import Strict
from crackgauge.errors import DataError
from crackgauge.labels.layout import folded
from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import decode_channels, write_image
from crackgauge.storage import write_json

FOLDER, INDEX_FILE = "predictions", "predictions.json"
WHITE = 255


class MapIndex(Strict):
    """`predictions.json`, which describes a folder of probability maps that crackgauge wrote."""

    format: Literal[1] = 1
    threshold: float  # the model's own, which was not chosen on these photos
    files: dict[str, str]  # each photo's file in the folder, by the photo's name and in the order of scoring

    @classmethod
    def read(cls, folder: Path) -> "MapIndex":
        """Read the index of a folder of probability maps."""
        try:
            return cls.model_validate_json((folder / INDEX_FILE).read_bytes())
        except ValidationError:
            raise DataError(f"{folder / INDEX_FILE} is damaged, or from a newer crackgauge.") from None


def grey_levels(logits: np.ndarray, threshold: float) -> np.ndarray:
    """Return probabilities as bytes, where 255 is 1, each within one level of its true value.

    Rounding never carries a pixel across `threshold` or one of `scoring.THRESHOLDS`, so no score changes.
    """
    steps = (np.arange(WHITE) + 0.5) / WHITE  # steps[k] parts level k from level k + 1
    for bar in (*scoring.THRESHOLDS, threshold):
        steps[np.searchsorted(np.arange(WHITE + 1) / WHITE, bar, "right") - 1] = bar
    bars = np.log(steps / (1 - steps)).astype(logits.dtype)
    levels, is_lit = np.zeros(logits.shape, np.uint8), logits > bars[0]
    levels[is_lit] = np.searchsorted(bars, logits[is_lit])
    return levels


def _file_names(photos: Sequence[str]) -> list[str]:
    """Name each map `STEM.png`. If two photos share a stem, all keep their folders and suffix, as in `a/1.jpg.png`."""
    stems = [PurePosixPath(photo).stem for photo in photos]
    is_flat = max(Counter(map(folded, stems)).values()) == 1
    return [f"{name}.png" for name in (stems if is_flat else photos)]


class MapWriter:
    """Replaces `folder` by one model's probability maps of `samples`, and an index that states its `threshold`."""

    def __init__(self, folder: Path, samples: Sequence[Sample], threshold: float) -> None:
        names, self._folder = [sample.name for sample in samples], folder
        self._index = MapIndex(threshold=threshold, files=dict(zip(names, _file_names(names), strict=True)))
        shutil.rmtree(self._folder, ignore_errors=True)
        write_json(self._folder / INDEX_FILE, self._index.model_dump())

    def add(self, sample: Sample, logits: np.ndarray) -> None:
        """Save one photo's logits, of shape (H, W), as probabilities."""
        write_image(self._folder / self._index.files[sample.name], grey_levels(logits, self._index.threshold))


def read_mask(folder: Path, index: int) -> np.ndarray:
    """Return the bool mask of the photo that was scored in place `index`, from a folder of probability maps."""
    maps = MapIndex.read(folder)
    path = folder / list(maps.files.values())[index]
    return (np.arange(WHITE + 1) / WHITE > maps.threshold)[decode_channels(path.read_bytes(), path.name)]
