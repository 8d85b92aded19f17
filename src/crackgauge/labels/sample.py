"""One labelled photo, read when it is needed."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Protocol

import numpy as np

from crackgauge.errors import CrackgaugeError, DataError
from crackgauge.labels.decoding import exif_orientation, landed, mask_image
from crackgauge.photos.pixels import decode_channels, open_photo, upright_rgb
from crackgauge.storage import fingerprint, fingerprint_bytes

SPLITS = ("train", "val", "test")
SQUARE_PX = 512
Decoder = Callable[[bytes, np.ndarray], np.ndarray]  # from a label's bytes and the photo


class ByteSource(Protocol):
    """A file, or whatever gives bytes as one does."""

    def read_bytes(self) -> bytes: ...

    def __hash__(self) -> int: ...


@cache
def _members(archive: Path) -> dict[str, bytes]:
    # Read whole: forked loader workers cannot share an open archive.
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


@dataclass(frozen=True)
class ZipMember:
    archive: Path
    name: str

    def read_bytes(self) -> bytes:
        return _members(self.archive)[self.name]

    @classmethod
    def all_in(cls, archive: Path) -> list["ZipMember"]:
        return [cls(archive, name) for name in sorted(_members(archive))]


@dataclass(frozen=True)
class SampleFacts:
    """What the check learnt by decoding a sample once."""

    photo_digest: str
    label_digest: str  # of the decoded label, so it is the same in every format
    height_px: int
    width_px: int
    crack_px: list[list[int]]  # in each square of SQUARE_PX
    ignored_px: int
    was_turned: bool  # the label was drawn on the pixels as they are stored
    thumbnail_hex: str

    @property
    def area_px(self) -> int:
        return self.height_px * self.width_px

    @property
    def crack_share(self) -> float:
        return sum(map(sum, self.crack_px)) / self.area_px


@dataclass(frozen=True)
class Sample:
    name: str  # unique in its set
    parent: str  # the photo that it was cut from
    photo: ByteSource
    label: ByteSource | None  # None where the set says that the photo has no crack
    decode_label: Decoder = mask_image
    split: str | None = None  # where the set itself decides
    has_map: bool = False  # the photo is one of our PNGs, with a probability map for alpha
    box: tuple[int, int, int] | None = None  # top, left and side, where the sample is one square of the photo
    facts: SampleFacts | None = field(default=None, compare=False, repr=False)  # of the whole photo, once it is checked

    @property
    def checked(self) -> SampleFacts:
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
        """The upright photo, its label, and whether that had to be turned."""
        pixels, orientation = self._pixels_and_orientation()
        if self.label is None:
            return pixels, np.zeros(pixels.shape[:2], np.uint8), False
        try:
            draw_on = partial(self.decode_label, self.label.read_bytes())
            label, was_turned = landed(draw_on, pixels[..., :3], orientation)
        except (CrackgaugeError, ValueError) as error:
            raise DataError(f"The label of {self.name} cannot be used. {error}") from None
        if label.shape != pixels.shape[:2]:
            sizes = ("{1} x {0}".format(*array.shape) for array in (pixels, label))
            raise DataError(
                "{} is {} px when upright, but its label is {}. Give both at one size.".format(self.name, *sizes)
            )
        return pixels, label, was_turned

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels, and a label of SOUND, CRACK and IGNORED."""
        pixels, label, _ = self.read_whole()
        return self._cut(pixels), self._cut(label)


def subset(samples: Sequence[Sample], limit: int | None, seed: int) -> tuple[Sample, ...]:
    """At most `limit` samples, in their own order."""
    chosen = set(sorted((sample.name for sample in samples), key=lambda name: fingerprint(seed, name))[:limit])
    return tuple(sample for sample in samples if sample.name in chosen)


def read_all(samples: Iterable[Sample]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each sample's `read`, decoding a photo once for the squares that follow one another in it."""
    for _, group in groupby(samples, lambda sample: (sample.photo, sample.label)):
        squares = list(group)
        pixels, label = replace(squares[0], box=None).read()
        yield from ((square._cut(pixels), square._cut(label)) for square in squares)


def content_fingerprint(samples: Iterable[Sample]) -> str:
    """Changes with any photo or label, but not with where the set lies."""
    of_file = cache(lambda file: file and fingerprint_bytes(file.read_bytes()))

    def digests(sample: Sample) -> tuple[str, str]:
        facts = sample.facts
        return (facts.photo_digest, facts.label_digest) if facts else (of_file(sample.photo), of_file(sample.label))

    return fingerprint([(sample.name, *digests(sample)) for sample in samples])
