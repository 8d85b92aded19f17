"""Finds the same photo under two names, even resized or compressed again."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import decode_rgb
from crackgauge.progress import track

_THUMBNAIL_PX = 32
_SAME_CORRELATION = 0.95


def _signature(sample: Sample) -> np.ndarray:
    """A thumbnail's detail: its shading alone would make all plain concrete look alike."""
    grey = cv2.cvtColor(decode_rgb(sample.photo.read_bytes(), sample.name), cv2.COLOR_RGB2GRAY).astype(np.float32)
    thumbnail = cv2.resize(grey, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
    detail = (thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), 2)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-3)


def without_duplicates(samples: Sequence[Sample]) -> list[Sample]:
    """The first of each set of copies."""
    signatures = np.stack([_signature(sample) for sample in track(samples, "Looking for duplicates")])
    repeats = np.tril(signatures @ signatures.T > _SAME_CORRELATION, -1).any(axis=1)
    return [sample for sample, is_repeat in zip(samples, repeats, strict=True) if not is_repeat]
