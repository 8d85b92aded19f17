"""The DataModule that trains crack classifiers on fragments: small squares of photos, half of them cracked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset
from typing_extensions import override

from crackgauge.datamodules.base import DATA_VERSION, BaseDataModule, Shuffle
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.detection.spec import Normalisation
from crackgauge.detection.tiles import normalise, resize
from crackgauge.errors import DataError
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import Sample, read_all
from crackgauge.progress import track

_SPARES_PER_PHOTO = 8


@dataclass(frozen=True)
class Fragments:
    """A dataset of small squares of photos (fragments), as (normalised image, label) with 1.0 for a crack, else 0.0.

    Attributes:
        pixels: Bytes of shape (count, input_px, input_px, 3).
        cracked: Whether each fragment shows a crack.
        size_px: The side of each fragment in its photo, before it was resized.
    """

    pixels: np.ndarray
    cracked: np.ndarray
    size_px: np.ndarray

    def __len__(self) -> int:
        return len(self.cracked)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.float32]:
        return normalise(self.pixels[index], Normalisation()), np.float32(self.cracked[index])


def _corners(label: np.ndarray, size_px: int, min_crack_share: float) -> tuple[np.ndarray, np.ndarray]:
    """Divide a label into squares, and return the top-left corners of the cracked and of the crack-free ones."""
    rows, columns = np.array(label.shape) // size_px
    squares = label[: rows * size_px, : columns * size_px].reshape(rows, size_px, columns, size_px)
    cracked = (squares == CRACK).sum(axis=(1, 3)) >= min_crack_share * size_px**2
    return np.argwhere(cracked) * size_px, np.argwhere(~squares.any(axis=(1, 3))) * size_px


def cut_fragments(
    samples: Sequence[Sample], sizes_px: Sequence[int], min_crack_share: float, input_px: int, seed: int
) -> Fragments:
    """Return every cracked square (fragment) of the photos, and a crack-free square of the same size for each.

    A crack-free square comes from the same photo if that photo has enough, and otherwise from another photo.
    `FragmentDataModule` documents the arguments.
    """
    rng = np.random.default_rng(seed)
    cracked, paired, spare = ({size: list[np.ndarray]() for size in sizes_px} for _ in range(3))
    for rgb, label in track(read_all(samples), "Cutting fragments", len(samples)):
        for size in sizes_px:
            with_crack, without = _corners(label, size, min_crack_share)
            without, count = rng.permutation(without), len(with_crack)
            for kept, corners in (
                (cracked, with_crack),
                (paired, without[:count]),
                (spare, without[count:][:_SPARES_PER_PHOTO]),
            ):
                kept[size] += [
                    resize(rgb[top : top + size, left : left + size], (input_px, input_px)) for top, left in corners
                ]

    fragments = []
    for size in sizes_px:
        sound = paired[size] + [spare[size][index] for index in rng.permutation(len(spare[size]))]
        pairs = zip(cracked[size], sound, strict=False)
        fragments += [
            (pixels, is_cracked, size) for pair in pairs for pixels, is_cracked in zip(pair, (True, False), strict=True)
        ]
    return Fragments(
        np.array([pixels for pixels, _, _ in fragments], np.uint8).reshape(-1, input_px, input_px, 3),
        np.array([is_cracked for _, is_cracked, _ in fragments], bool),
        np.array([size for _, _, size in fragments], int),
    )


class _Draws(Dataset):
    def __init__(self, fragments: Fragments, seed: int) -> None:
        self.fragments, self.shuffle = fragments, Shuffle(len(fragments), seed)

    def __getitem__(self, draw: int) -> tuple[np.ndarray, np.float32]:
        return self.fragments[self.shuffle(draw)]


class FragmentDataModule(BaseDataModule):
    """Gives a `ClassificationModule` batches of (images, labels): squares of labelled photos, half of them cracked.

    Each split's squares (fragments) come from that split's photos alone, and are cut once.

    Args:
        data: A folder of labelled photos, a public set's name such as `deepcrack`, or None for rendered photos.
        batch_size: The size of a training batch over all devices together.
        sizes_px: The sides of the squares that are cut, in pixels.
        min_crack_share: The share of crack pixels from which a square counts as cracked. The 0.1 of paper 2 in
            docs/reproducing.md suits wide cracks only. A square counts as uncracked only if it has no crack pixel.
        input_px: The side to which every square is resized.
        options: `workers`, `steps_per_epoch`, `seed`, `labels`, `split`, `rendered` and `out`, as in `BaseDataModule`.
    """

    def __init__(
        self,
        data: str | Path | LabelledSet | None = None,
        batch_size: int = 64,
        *,
        sizes_px: Sequence[int] = (32, 64, 128, 256),
        min_crack_share: float = 0.03,
        input_px: int = 64,
        **options: Any,
    ) -> None:
        super().__init__(data, batch_size, **options)
        self.sizes_px, self.min_crack_share, self.input_px = tuple(sizes_px), min_crack_share, input_px

    def fragments(self, split: str) -> Fragments:
        """Return the labelled squares (fragments) of the split `train`, `val` or `test`, cutting them on first use."""
        cutting = self.sizes_px, self.min_crack_share, self.input_px, self.split.seed
        stage = self.workspace.stage("fragments", self.labelled_set.fingerprint, split, cutting, DATA_VERSION)
        path = stage.folder / "fragments.npz"
        stage.once(lambda _: np.savez(path, **vars(cut_fragments(self.splits[split], *cutting))))
        with np.load(path) as stored:
            fragments = Fragments(**stored)
        if not fragments:
            raise DataError(
                f"The {split} photos give no pair of fragments, one with {self.min_crack_share:.0%} crack pixels and "
                "one with none. Lower min_crack_share, or cut smaller fragments."
            )
        return fragments

    @override
    def train_dataloader(self) -> DataLoader:
        fragments = self.fragments("train")
        return self.training_loader(_Draws(fragments, self.seed), len(fragments))

    @override
    def val_dataloader(self) -> DataLoader:
        return self.scoring_loader(self.fragments("val"), self.batch_size)

    @override
    def test_dataloader(self) -> DataLoader:
        return self.scoring_loader(self.fragments("test"), self.batch_size)

    @override
    def predict_dataloader(self) -> DataLoader:
        return DataLoader(self.fragments("test"), batch_size=self.batch_size)  # type: ignore[arg-type]
