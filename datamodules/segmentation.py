"""The DataModule for labelled photos: crops to train on, and whole photos to validate, test and predict on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate
from typing_extensions import override

from crackgauge.datamodules.base import DATA_VERSION, BaseDataModule
from crackgauge.datamodules.crops import Cropping, Crops, Photos, TiledCrops
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.datamodules.transforms import Strength, UserTransform
from crackgauge.errors import DataError
from crackgauge.labels.duplicates import perceptual_hashes
from crackgauge.labels.sample import SQUARE_PX, Sample
from crackgauge.lightning_modules.batches import CropBatch, LabelledPhoto
from crackgauge.lightning_modules.provenance import Provenance

_TILED_ABOVE_PHOTO_PX, _TILED_ABOVE_SET_PX = 2e6, 250e6


class SegmentationDataModule(BaseDataModule):
    """Gives labelled photos to a `SegmentationModule`, or to any other LightningModule.

    A training batch is (images, masks), as `CropBatch` describes. The other loaders give one `LabelledPhoto` at a
    time, and `predict_dataloader` gives the test photos.

    Args:
        data: A folder of labelled photos, a public set's name such as `deepcrack`, or None for rendered photos.
        batch_size: The size of a training batch over all devices together.
        crop_px: The side of a training crop, in pixels. None trains on whole photos.
        workers: The number of loader processes for each device.
        transform: An albumentations transform, or any callable that takes and returns `image` and `mask` as one
            does. It gets each training crop as bytes, after `augment` and before normalisation.
        augment: The built-in augmentation: `none`, `flips`, `mild`, `strong` or `close`.
        crack_share: The share of the crops that are placed on a crack, from 0 to 1.
        resize_px: The side of a square to resize each training photo to. The module's `tiling.resize_px` must match.
        options: `steps_per_epoch`, `seed`, `labels`, `split`, `rendered` and `out`, as in `BaseDataModule`.
    """

    def __init__(
        self,
        data: str | Path | LabelledSet | None = None,
        batch_size: int = 8,
        crop_px: int | None = 256,
        workers: int = 0,
        transform: Any = None,
        *,
        augment: Strength = "flips",
        crack_share: float = 0.7,
        resize_px: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(data, batch_size, workers, **options)
        self.cropping = Cropping(crop_px, resize_px, crack_share, augment)
        self.transform: Callable[..., Any] | None = transform

    def samples(self, split: str) -> Sequence[Sample]:
        """Return the samples that are loaded for `train`, `val` or `test`."""
        return self.splits[split]

    def crops(self) -> Crops:
        """Return the training dataset. Large photos are read from tiles on disk, and the others from memory."""
        samples, cache = self.samples("train"), self.labelled_set.tile_cache
        if cache and self.cropping.crop_px and not self.cropping.resize_px and _is_large(samples):
            return TiledCrops(samples, self.cropping, self.seed, cache)
        return Crops(samples, self.cropping, self.seed)

    def provenance(self) -> Provenance:
        """Return the training and validation photos' perceptual hashes, and the data sets' licences and authors.

        `SegmentationModule` stores them in its checkpoints and exported model bundles.
        """
        photos = list({sample.photo: sample for sample in (*self.splits.train, *self.splits.val)}.values())
        stage = self.workspace.stage("hashes", self.labelled_set.fingerprint, DATA_VERSION)
        return Provenance(tuple(stage.once(lambda _: perceptual_hashes(photos))), self.labelled_set.credits)

    @override
    def train_dataloader(self) -> DataLoader:
        crops, module = self.crops(), self.trainer and self.trainer.lightning_module
        if hasattr(module, "inference_settings"):  # crops must be normalised and resized as in inference
            inference = module.inference_settings()  # type: ignore[union-attr,operator]
            crops.normalisation = inference.normalisation
            if inference.tiling.resize_px != self.cropping.resize_px:
                raise DataError("The DataModule's resize_px must equal the module's tiling.resize_px.")
        if self.transform is not None:
            crops.transform = UserTransform(self.transform, crops.normalisation)
        crops.preload()
        if isinstance(crops, TiledCrops):  # a worker decodes tiles while the network trains
            self.workers = max(self.workers, 1)
        return self.training_loader(crops, len(self.splits.train), _collate_crops)

    @override
    def val_dataloader(self) -> DataLoader:
        samples, megapixels = self.samples("val"), self.labelled_set.val_megapixels
        if megapixels and not self.cropping.resize_px:
            samples = _validation_squares(samples, megapixels)
        photos = Photos(samples)
        if any(sample.box for sample in samples):  # read one by one, each square would decode its whole photo
            photos.preload()
        return self.scoring_loader(_WholePhotos(photos), 1)

    @override
    def test_dataloader(self) -> DataLoader:
        return self.scoring_loader(_WholePhotos(Photos(self.samples("test"), room_bytes=0)), 1)

    @override
    def predict_dataloader(self) -> DataLoader:
        # Under DDP, Lightning adds a sampler that repeats nothing.
        return DataLoader(_WholePhotos(Photos(self.samples("test"), room_bytes=0)))


class _WholePhotos(Dataset):
    def __init__(self, photos: Photos) -> None:
        self.photos = photos
        self.scenes = np.unique([sample.parent for sample in photos.samples], return_inverse=True)[1].tolist()

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> LabelledPhoto:
        return LabelledPhoto(*map(torch.tensor, (*self.photos[index], self.scenes[index])))


def _collate_crops(crops: list[tuple[np.ndarray, np.ndarray]]) -> CropBatch:
    if len({image.shape for image, _ in crops}) > 1:
        raise DataError("Photos of different sizes cannot form a batch. Set crop_px, or crop them in your transform.")
    return CropBatch(*default_collate(crops))


def _is_large(samples: Sequence[Sample]) -> bool:
    area_px = sum(sample.checked.area_px for sample in samples)
    return area_px > min(_TILED_ABOVE_SET_PX, _TILED_ABOVE_PHOTO_PX * len(samples))


def _validation_squares(samples: Sequence[Sample], megapixels: float) -> Sequence[Sample]:
    """Return the validation samples if they total at most `megapixels`, or else a fixed subset of squares from them.

    The squares are sorted by their number of crack pixels, and taken at even steps. Cracks are then as rare among them
    as in the whole set, so a threshold that suits the squares suits whole photos.
    """
    area_px = sum(sample.checked.area_px for sample in samples)
    if area_px <= megapixels * 1e6:
        return samples
    squares = [
        (index, row * SQUARE_PX, column * SQUARE_PX, crack_px)
        for index, sample in enumerate(samples)
        for (row, column), crack_px in np.ndenumerate(sample.checked.crack_px)
    ]
    shuffled = np.random.default_rng(0).permutation(np.array(squares))
    ordered = shuffled[np.argsort(shuffled[:, 3], kind="stable")]
    count = max(round(len(squares) * megapixels * 1e6 / area_px), 2)
    chosen = ordered[((np.arange(count) + 0.5) * len(squares) / count).astype(int)]
    if not chosen[:, 3].any():
        chosen[-1] = ordered[-1]
    return [replace(samples[index], box=(top, left, SQUARE_PX)) for index, top, left, _ in sorted(chosen.tolist())]
