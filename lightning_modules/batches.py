"""The batches that the modules take: those of crackgauge's DataModules, and those of any other loader."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from crackgauge.errors import DataError
from crackgauge.labels.decoding import IGNORED


class CropBatch(NamedTuple):
    """A training batch from one of crackgauge's DataModules.

    Attributes:
        images: Normalised floats of shape (N, channels, H, W).
        masks: Bytes of shape (N, 1, H, W): 0 is background, 1 is crack, and 255 is ignored in losses and scores.
    """

    images: Tensor
    masks: Tensor


class LabelledPhoto(NamedTuple):
    """A batch of one whole photo to validate, test or predict on. The module tiles and normalises it.

    Attributes:
        pixels: Bytes of shape (1, H, W, channels).
        label: Bytes of shape (1, H, W), with the values of `CropBatch.masks`.
        scene: One number, shared by all photos that were cut from the same original.
    """

    pixels: Tensor
    label: Tensor
    scene: Tensor


def unpack(batch: Any, channels: int, target_key: str) -> tuple[Tensor, Any]:
    """Return the images and the targets of a batch. The targets are None if it has none.

    Args:
        batch: A tensor of images, a sequence that starts with the images and targets, or a dict.
        channels: The number of channels that the images must have.
        target_key: The targets' key in a dict. The images are under "image".
    """
    if isinstance(batch, Mapping):
        batch = batch.get("image"), batch.get(target_key)
    images, targets, *_ = (*batch, None) if isinstance(batch, tuple | list) else (batch, None)
    if not (isinstance(images, Tensor) and images.is_floating_point() and images.shape[1:-2] == (channels,)):
        given = (
            f"{images.dtype} of shape {tuple(images.shape)}" if isinstance(images, Tensor) else type(images).__name__
        )
        raise DataError(
            f"A batch must be (images, {target_key}s), with float images of shape (N, {channels}, H, W), "
            f"but its images are {given}. Convert them in the dataset, or change the module's `channels`."
        )
    return images, targets


def as_labels(masks: Any, images: Tensor, ignore_index: int | None) -> Tensor:
    """Convert a user's masks to the shape and the values of `CropBatch.masks`.

    Args:
        masks: A tensor of any type, shaped (N, H, W) or (N, 1, H, W). Cracks are 1 or 255, and the rest is 0.
        images: The batch of images that the masks belong to.
        ignore_index: The value of the pixels that are neither learnt nor scored, if there are any.
    """
    shape = len(images), 1, *images.shape[2:]
    if not isinstance(masks, Tensor) or masks.shape not in (shape, (shape[0], *shape[2:])):
        given = tuple(masks.shape) if isinstance(masks, Tensor) else type(masks).__name__
        raise DataError(f"Images of shape {tuple(images.shape)} need masks of shape {shape}, not {given}.")
    values = masks.reshape(shape).float()
    is_ignored = torch.zeros_like(values, dtype=torch.bool) if ignore_index is None else values == ignore_index
    values = values.masked_fill(is_ignored, 0)
    lowest, highest = values.aminmax()
    # A JPEG's noise around 0 and 255 is not a class, but a mask of exactly 0, 1 and 255 has three.
    if lowest < 0 or 1.5 < highest < 128 or (highest >= 128 and values.unique().tolist()[-2:] == [1, 255]):
        raise DataError(
            f"A mask must mark cracks by 1 or by 255, and the rest by 0, but a batch holds "
            f"{', '.join(f'{value:g}' for value in values.unique()[:6].tolist())}. "
            "If one of these marks pixels to ignore, give it to the module as `ignore_index`."
        )
    return (values > (127.5 if highest >= 128 else 0.5)).byte().masked_fill(is_ignored, IGNORED)
