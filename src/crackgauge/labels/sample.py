"""Defines `Sample`, a photo with its label, which is read from disk only when it is needed."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from crackgauge.errors import CrackgaugeError, DataError
from crackgauge.labels.decoding import draw_upright, exif_orientation, mask_image
from crackgauge.photos.pixels import decode_channels, open_photo, upright_rgb
from crackgauge.storage import fingerprint, fingerprint_bytes

if TYPE_CHECKING:
    from crackgauge.labels.alignment import LabelFit

SPLITS = ("train", "val", "test")
SQUARE_PX = 512
Decoder = Callable[[bytes, np.ndarray], np.ndarray]  # from a label's bytes and the photo


class ByteSource(Protocol):
    """A file, or any other object that can be read as bytes."""

    def read_bytes(self) -> bytes:
        """Return the content."""

    def __hash__(self) -> int: ...


@cache
def _members(archive: Path) -> dict[str, bytes]:
    # Read whole: forked loader workers cannot share an open archive.
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


@dataclass(frozen=True)
class ZipMember:
    """A file inside a ZIP archive, which is read without unpacking it."""

    archive: Path
    name: str

    def read_bytes(self) -> bytes:
        """Return the file's content."""
        return _members(self.archive)[self.name]

    @classmethod
    def all_in(cls, archive: Path) -> list["ZipMember"]:
        """List an archive's files, sorted by name."""
        return [cls(archive, name) for name in sorted(_members(archive))]


@dataclass(frozen=True)
class SampleFacts:
    """What the data check measured when it decoded a sample."""

    photo_digest: str
    label_digest: str  # hashes the decoded label, so it is the same in every format
    height_px: int
    width_px: int
    crack_px: list[list[int]]  # the count of crack pixels in each square of SQUARE_PX
    ignored_px: int
    was_turned: bool  # whether the label had to be rotated to match the upright photo
    thumbnail_hex: str
    alignment: "LabelFit | None" = None  # None if the label is empty or too short to judge

    @property
    def area_px(self) -> int:
        """The photo's number of pixels."""
        return self.height_px * self.width_px

    @property
    def crack_share(self) -> float:
        """The share of the photo that is labelled as crack, from 0 to 1."""
        return sum(map(sum, self.crack_px)) / self.area_px


@dataclass(frozen=True)
class Sample:
    """A photo with its label.

    Attributes:
        name: A name that is unique in its set, usually the photo's relative path.
        parent: The name of the photo that it was cropped from. Crops of one parent stay in one split.
        photo: The photo's file.
        label: The label's file, or None for a photo that is known to have no crack.
        decode_label: Turns the label file into pixels.
        split: "train", "val" or "test", if one has been assigned.
        has_map: Whether the photo is an RGBA PNG whose alpha channel is a probability map.
        box: Top, left and side in pixels, if the sample is one square of the photo.
        facts: Measurements of the whole photo, once the data check has made them.
    """

    name: str
    parent: str
    photo: ByteSource
    label: ByteSource | None
    decode_label: Decoder = mask_image
    split: str | None = None
    has_map: bool = False
    box: tuple[int, int, int] | None = None
    facts: SampleFacts | None = field(default=None, compare=False, repr=False)

    @property
    def checked(self) -> SampleFacts:
        """The sample's `SampleFacts`. Raises ValueError if it has not been through the data check."""
        if self.facts is None:
            raise ValueError(f"{self.name} has not been checked")
        return self.facts

    def _cut(self, array: np.ndarray) -> np.ndarray:
        if self.box is None:
            return array
        top, left, side = self.box
        return array[top : top + side, left : left + side].copy()

    def _pixels_and_orientation(self) -> tuple[np.ndarray, int]:
        if self.has_map:
            return decode_channels(self.photo.read_bytes(), self.name), 1
        with open_photo(self.photo.read_bytes(), self.name) as image:
            orientation = exif_orientation(image)
            return upright_rgb(image, self.name), orientation

    def read_whole(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the whole upright photo, its label, and whether the label had to be rotated. `box` is not applied."""
        pixels, orientation = self._pixels_and_orientation()
        if self.label is None:
            return pixels, np.zeros(pixels.shape[:2], np.uint8), False
        try:
            draw_on = partial(self.decode_label, self.label.read_bytes())
            label, was_turned = draw_upright(draw_on, pixels[..., :3], orientation)
        except (CrackgaugeError, ValueError) as error:
            raise DataError(f"The label of {self.name} cannot be used. {error}") from None
        if label.shape != pixels.shape[:2]:
            sizes = ("{1} x {0}".format(*array.shape) for array in (pixels, label))
            raise DataError(
                "{} is {} px when upright, but its label is {}. Give both at one size.".format(self.name, *sizes)
            )
        return pixels, label, was_turned

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels as (rows, columns, channels) bytes, and a label of SOUND, CRACK and IGNORED."""
        pixels, label, _ = self.read_whole()
        return self._cut(pixels), self._cut(label)


def subset(samples: Sequence[Sample], limit: int | None, seed: int) -> tuple[Sample, ...]:
    """Choose at most `limit` samples by a seeded hash of their names, and keep them in order."""
    chosen = set(sorted((sample.name for sample in samples), key=lambda name: fingerprint(seed, name))[:limit])
    return tuple(sample for sample in samples if sample.name in chosen)


def read_all(samples: Iterable[Sample]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each sample's pixels and label, decoding a photo only once for consecutive samples cropped from it."""
    for _, group in groupby(samples, lambda sample: (sample.photo, sample.label)):
        squares = list(group)
        pixels, label = replace(squares[0], box=None).read()
        yield from ((square._cut(pixels), square._cut(label)) for square in squares)


def content_fingerprint(samples: Iterable[Sample]) -> str:
    """Hash the samples' names, photos and labels. The result does not depend on where the set is stored."""
    of_file = cache(lambda file: file and fingerprint_bytes(file.read_bytes()))

    def digests(sample: Sample) -> tuple[str, str]:
        facts = sample.facts
        return (facts.photo_digest, facts.label_digest) if facts else (of_file(sample.photo), of_file(sample.label))

    return fingerprint([(sample.name, *digests(sample)) for sample in samples])
