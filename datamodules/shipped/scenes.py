"""Crops of whole-scene photos, taken mostly where the teacher (the model now shipped) finds a false crack."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackgauge.datamodules.crops import Photos
from crackgauge.datamodules.shipped.sets import teacher_logits
from crackgauge.detection.tiles import resize, sigmoid
from crackgauge.labels.decoding import CRACK, SOUND
from crackgauge.labels.sample import Sample
from crackgauge.progress import track

# The scenes are small, wide views. These zooms cover what each scale of inference sees of an inspector's large photo.
_ZOOMS = (0.5, 1.0, 1.9)
_CELL_PX, _SPOTS_A_VIEW, _LEAST_ERROR_PX = 32, 10, 1.5
_MINED_SHARE, _TURNED_SHARE = 0.75, 0.5


class Scenes:
    """Cuts square training crops out of labelled whole-scene photos.

    The places to crop (spots) are kept as rows of photo index, x, y and zoom.
    """

    def __init__(self, samples: Sequence[Sample], side_px: int) -> None:
        self.photos, self.side_px = Photos(samples, room_bytes=4 << 30), side_px
        self.false_spots, self.crack_spots, self.false_shares = np.empty((0, 4)), np.empty((0, 4)), np.empty(0)

    def mine(self) -> None:
        """Find the places to crop: each scene's labelled cracks, and the shipped model's worst false alarms by zoom."""
        false_spots, crack_spots, errors_px = [], [], []
        for index in track(range(len(self.photos)), "Mining scenes"):
            rgb, label = self.photos[index]
            cracked = np.argwhere(label == CRACK)
            crack_spots += [(index, x, y, 1.3) for y, x in cracked[:: max(len(cracked) // 20, 50)]]
            for zoom in _ZOOMS:
                false = np.maximum(sigmoid(teacher_logits(rgb, zoom)) - 0.02, 0) * (label == SOUND)
                cells = resize(false, tuple(side // _CELL_PX for side in label.shape)) * (_CELL_PX * zoom) ** 2
                for cell in np.argsort(-cells, axis=None)[:_SPOTS_A_VIEW]:
                    if cells.flat[cell] > _LEAST_ERROR_PX:
                        y, x = (np.array(np.unravel_index(cell, cells.shape)) + 0.5) / cells.shape * label.shape
                        false_spots.append((index, x, y, zoom))
                        errors_px.append(cells.flat[cell])
        self.false_spots, self.crack_spots = np.array(false_spots), np.array(crack_spots)
        weights = np.minimum(errors_px, 200, dtype=float) ** 0.7
        self.false_shares = weights / weights.sum()

    def cracked_crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels and label of a crop around a real crack."""
        return self._around(rng, *rng.choice(self.crack_spots))

    def cluttered_crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels and label of a crop around a false alarm or, less often, of any place."""
        if len(self.false_spots) and rng.random() < _MINED_SHARE:
            return self._around(rng, *rng.choice(self.false_spots, p=self.false_shares))
        index = int(rng.integers(len(self.photos)))
        y, x = rng.random(2) * self.photos[index][1].shape
        return self._around(rng, index, x, y, rng.choice([1.0, 1.9, 2.6]))

    def _around(
        self, rng: np.random.Generator, index: float, x: float, y: float, zoom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        rgb, label = self.photos[int(index)]
        zoom *= np.exp(rng.uniform(-0.35, 0.35))
        turn_deg = rng.uniform(0, 90) if rng.random() < _TURNED_SHARE else 0
        room_px = round(self.side_px * (np.cos(np.radians(turn_deg)) + np.sin(np.radians(turn_deg))))
        reach_px = min(round(room_px / zoom), *label.shape)
        corner = (y, x) + rng.uniform(-0.35, 0.35, 2) * self.side_px / zoom - reach_px / 2
        top, left = np.clip(corner, 0, np.array(label.shape) - reach_px).astype(int)
        window, size = np.s_[top : top + reach_px, left : left + reach_px], (room_px, room_px)
        pixels = cv2.resize(rgb[window], size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        label = cv2.resize(label[window], size, interpolation=cv2.INTER_NEAREST_EXACT)
        turn = cv2.getRotationMatrix2D(((room_px - 1) / 2,) * 2, turn_deg, 1)
        turn[:, 2] -= (room_px - self.side_px) / 2
        size, border = (self.side_px, self.side_px), cv2.BORDER_REFLECT_101
        return (
            cv2.warpAffine(pixels, turn, size, flags=cv2.INTER_CUBIC, borderMode=border),
            cv2.warpAffine(label, turn, size, flags=cv2.INTER_NEAREST, borderMode=border),
        )
