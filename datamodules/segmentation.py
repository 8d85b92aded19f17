"""The DataModule for labelled photos: crops to train on, whole photos to validate and test on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset

from crackgauge.datamodules.loading import SharedDataModule, Shuffle
from crackgauge.datamodules.squares import validation_squares
from crackgauge.datamodules.tiles import TiledPhoto, tiled_photos
from crackgauge.datamodules.transforms import Augmentation, Strength
from crackgauge.detection.spec import Normalisation
from crackgauge.detection.tiles import normalise, resize
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import Sample, read_all
from crackgauge.labels.splits import Splits
from crackgauge.progress import track

_CACHE_BYTES = 2 << 30  # for each process
_TRIES_FOR_A_CRACK = 4
_TILED_ABOVE_PHOTO_PX, _TILED_ABOVE_SET_PX = 2e6, 250e6
_WINDOW_CROPS = {"mild": 1.6, "strong": 2.3, "close": 2.0}  # room for the augmentation to zoom out and turn


@dataclass(frozen=True)
class Cropping:
    crop_px: int | None
    resize_px: int | None = None
    crack_share: float = 0.0  # of the crops, placed on a crack on purpose
    augment: Strength = "none"


@dataclass(frozen=True)
class LargePhotos:
    """What is done about a set that does not fit in memory, or is too large to validate on in each epoch."""

    cache: Path
    val_megapixels: float | None = None


class Photos:
    """Decoded samples, kept in memory as far as they fit."""

    def __init__(self, samples: Sequence[Sample], resize_px: int | None = None, room_bytes: int = _CACHE_BYTES) -> None:
        self.samples, self.resize_px, self.room_bytes = samples, resize_px, room_bytes
        self._kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._kept_bytes = 0

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self._kept[index] if index in self._kept else self._keep(index, *self.samples[index].read())

    def preload(self) -> None:
        """Decodes before training what would otherwise be waited for during it, and again in each worker."""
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


class _ByScene:
    """Photos, each with the number of the parent that it was cut from."""

    def __init__(self, photos: Photos) -> None:
        self.photos = photos
        self.scenes = np.unique([sample.parent for sample in photos.samples], return_inverse=True)[1].tolist()

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray, int]:
        return *self.photos[index], self.scenes[index]


class Crops(Dataset):
    """Indexed by the number of the draw."""

    def __init__(self, samples: Sequence[Sample], cropping: Cropping, seed: int) -> None:
        self.photos, self.cropping, self.seed = Photos(samples, cropping.resize_px), cropping, seed
        self.shuffle = Shuffle(len(samples), seed)
        self.augmentation = Augmentation(cropping.augment, cropping.crop_px, cropping.crack_share)

    def preload(self) -> None:
        self.photos.preload()

    def pick(self, draw: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pixels, label = self.photos[self.shuffle(draw)]
        for _ in range(_TRIES_FOR_A_CRACK if rng.random() < self.cropping.crack_share else 0):
            if (label == CRACK).any():
                break
            pixels, label = self.photos[int(rng.integers(len(self.photos)))]
        return self.augmentation.place(pixels, label, rng)

    def drawn(self, draw: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pixels, label = self.pick(draw, rng)
        return normalise(self.augmentation.expose(pixels, rng), Normalisation()), label[None]

    def __getitem__(self, draw: int) -> tuple[np.ndarray, np.ndarray]:
        return self.drawn(draw, np.random.default_rng((self.seed, draw)))


class TiledCrops(Crops):
    """Reads only a window around each crop, so neither time nor memory grows with the photos."""

    def __init__(self, samples: Sequence[Sample], cropping: Cropping, seed: int, cache: Path) -> None:
        super().__init__(samples, cropping, seed)
        self.cache = cache
        self.window_px = round((cropping.crop_px or 0) * _WINDOW_CROPS.get(cropping.augment, 1))
        self.anywhere, self.on_crack = (Augmentation(cropping.augment, cropping.crop_px, share) for share in (0, 1))

    @cached_property
    def tiled(self) -> list[TiledPhoto]:
        return tiled_photos(self.photos.samples, self.cache)

    def preload(self) -> None:
        _ = self.tiled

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


def _is_large(samples: Sequence[Sample]) -> bool:
    area_px = sum(sample.checked.area_px for sample in samples)
    return area_px > min(_TILED_ABOVE_SET_PX, _TILED_ABOVE_PHOTO_PX * len(samples))


class SegmentationDataModule(SharedDataModule):
    def __init__(
        self,
        splits: Splits,
        cropping: Cropping,
        batch_size: int,
        steps_per_epoch: int | None = None,
        workers: int = 0,
        seed: int = 0,
        large: LargePhotos | None = None,
    ) -> None:
        super().__init__(batch_size, steps_per_epoch, workers)
        self.splits, self.cropping, self.seed, self.large = splits, cropping, seed, large

    def samples(self, split: str) -> Sequence[Sample]:
        return self.splits[split]

    def crops(self) -> Crops:
        samples = self.samples("train")
        if self.large and not self.cropping.resize_px and _is_large(samples):
            return TiledCrops(samples, self.cropping, self.seed, self.large.cache)
        return Crops(samples, self.cropping, self.seed)

    def train_dataloader(self) -> DataLoader:
        crops = self.crops()
        crops.preload()
        if isinstance(crops, TiledCrops):  # tiles are decoded beside the training, not between its steps
            self.workers = max(self.workers, 1)
        return self.training_loader(crops, len(self.splits.train))

    def val_dataloader(self) -> DataLoader:
        samples = self.samples("val")
        if self.large and self.large.val_megapixels and not self.cropping.resize_px:
            samples = validation_squares(samples, self.large.val_megapixels)
        photos = Photos(samples)
        if any(sample.box for sample in samples):  # one by one, each square would decode its whole photo
            photos.preload()
        return self.scoring_loader(_ByScene(photos), None)

    def test_dataloader(self) -> DataLoader:
        return self.scoring_loader(_ByScene(Photos(self.samples("test"), room_bytes=0)), None)
