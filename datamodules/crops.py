"""The training datasets: random crops of labelled photos, which are held in memory or read from tiles on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from torch.utils.data import Dataset
from typing_extensions import override

from crackgauge.datamodules.base import Shuffle
from crackgauge.datamodules.tiles import TiledPhoto, tiled_photos
from crackgauge.datamodules.transforms import Augmentation, Strength, UserTransform
from crackgauge.detection.spec import Normalisation
from crackgauge.detection.tiles import normalise, resize
from crackgauge.errors import SettingsError
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import Sample, read_all
from crackgauge.progress import track

_CACHE_BYTES = 2 << 30  # for each process
_TRIES_FOR_A_CRACK = 4
# The side of the region read around a crop, in crop sides. It leaves room for the augmentation to zoom out and rotate.
_WINDOW_CROPS = {"mild": 1.6, "strong": 2.3, "close": 2.0}


@dataclass(frozen=True)
class Cropping:
    """How training crops are cut and augmented. `SegmentationDataModule` documents each field."""

    crop_px: int | None
    resize_px: int | None = None
    crack_share: float = 0.0
    augment: Strength = "none"

    def __post_init__(self) -> None:
        if self.augment not in get_args(Strength):
            raise SettingsError(
                f"augment takes {', '.join(get_args(Strength))}. Give a transform of your own as `transform`."
            )
        if not 0 <= self.crack_share <= 1 or any(
            side is not None and side < 1 for side in (self.crop_px, self.resize_px)
        ):
            raise SettingsError("crack_share must be from 0 to 1, and crop_px and resize_px at least 1 or None.")


class Photos:
    """A sequence of decoded (pixels, label) pairs, which keeps as many in memory as fit.

    Args:
        samples: The labelled photos.
        resize_px: The side of a square to which each photo is resized, if any.
        room_bytes: The memory that the decoded photos may take.
    """

    def __init__(self, samples: Sequence[Sample], resize_px: int | None = None, room_bytes: int = _CACHE_BYTES) -> None:
        self.samples, self.resize_px, self.room_bytes = samples, resize_px, room_bytes
        self._kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._kept_bytes = 0

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self._kept[index] if index in self._kept else self._keep(index, *self.samples[index].read())

    def preload(self) -> None:
        """Decode the photos now, so that training does not wait for them and workers do not each decode them again."""
        for index, (pixels, label) in enumerate(track(read_all(self.samples), "Loading photos", len(self))):
            if self._kept_bytes >= self.room_bytes:
                break
            self._keep(index, pixels, label)

    def _keep(self, index: int, pixels: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.resize_px:
            square = (self.resize_px, self.resize_px)
            pixels, label = resize(pixels, square), cv2.resize(label, square, interpolation=cv2.INTER_NEAREST_EXACT)
        if self._kept_bytes < self.room_bytes:
            self._kept[index] = pixels, label
            self._kept_bytes += pixels.nbytes + label.nbytes
        return pixels, label


class Crops(Dataset):
    """An endless dataset of (image, label) crops, indexed by each crop's serial number (its draw).

    A crop depends only on `seed` and that number. A subclass changes where crops come from by overriding `pick`.

    Attributes:
        transform: The user's transform, which is applied to each crop after the built-in augmentation.
        normalisation: The mean and standard deviation by which a crop is normalised.
    """

    def __init__(self, samples: Sequence[Sample], cropping: Cropping, seed: int) -> None:
        self.photos, self.cropping, self.seed = Photos(samples, cropping.resize_px), cropping, seed
        self.shuffle = Shuffle(len(samples), seed)
        self.augmentation = Augmentation(cropping.augment, cropping.crop_px, cropping.crack_share)
        self.transform: UserTransform | None = None
        self.normalisation = Normalisation()

    def preload(self) -> None:
        """Decode the training photos now, so that the first batches do not wait for them."""
        self.photos.preload()

    def pick(self, draw: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Choose a photo and cut a crop from it. Return its pixels (H, W, channels) and label (H, W), as bytes."""
        pixels, label = self.photos[self.shuffle(draw)]
        for _ in range(_TRIES_FOR_A_CRACK if rng.random() < self.cropping.crack_share else 0):
            if (label == CRACK).any():
                break
            pixels, label = self.photos[int(rng.integers(len(self.photos)))]
        return self.augmentation.place(pixels, label, rng)

    def drawn(self, draw: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return training crop number `draw`, augmented and normalised: image (channels, H, W) and label (1, H, W)."""
        pixels, label = self.pick(draw, rng)
        pixels = self.augmentation.expose(pixels, rng)
        if self.transform:
            pixels, label = self.transform(pixels, label, rng)
        return normalise(pixels, self.normalisation), label[None]

    def __getitem__(self, draw: int) -> tuple[np.ndarray, np.ndarray]:
        return self.drawn(draw, np.random.default_rng((self.seed, draw)))


class TiledCrops(Crops):
    """Training crops from photos stored as tiles on disk, so that time and memory do not grow with photo size."""

    def __init__(self, samples: Sequence[Sample], cropping: Cropping, seed: int, cache: Path) -> None:
        super().__init__(samples, cropping, seed)
        self.cache = cache
        self.window_px = round((cropping.crop_px or 0) * _WINDOW_CROPS.get(cropping.augment, 1))
        self.anywhere, self.on_crack = (Augmentation(cropping.augment, cropping.crop_px, share) for share in (0, 1))

    @cached_property
    def tiled(self) -> list[TiledPhoto]:
        """The photos as tiles on disk, which are written on first use."""
        return tiled_photos(self.photos.samples, self.cache)

    @override
    def preload(self) -> None:
        _ = self.tiled

    @override
    def pick(self, draw: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        photo, wants_crack = self.tiled[self.shuffle(draw)], rng.random() < self.cropping.crack_share
        for _ in range(_TRIES_FOR_A_CRACK if wants_crack else 0):
            if len(photo.crack_points):
                break
            photo = self.tiled[rng.integers(len(self.tiled))]
        slack_px = np.maximum(np.array(photo.shape) - self.window_px, 0)
        if wants_crack and len(photo.crack_points):
            corner = rng.choice(photo.crack_points) - rng.uniform(0.1, 0.9, 2) * self.window_px
        else:
            corner = rng.random(2) * (slack_px + 1)
        top, left = np.clip(corner, 0, slack_px).astype(int).tolist()
        return (self.on_crack if wants_crack else self.anywhere).place(*photo.window(top, left, self.window_px), rng)
