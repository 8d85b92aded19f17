"""One labelled photo, read when it is needed."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from crackgauge.errors import CrackgaugeError, DataError
from crackgauge.labels.decoding import mask_image
from crackgauge.photos.pixels import decode_channels, decode_rgb
from crackgauge.storage import fingerprint, fingerprint_bytes

SPLITS = ("train", "val", "test")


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
class Sample:
    name: str  # unique in its set
    parent: str  # the photo that it was cut from
    photo: Path | ZipMember
    label: Path | ZipMember | None  # None where the set says that the photo has no crack
    decode_label: Callable[[bytes, np.ndarray], np.ndarray] = mask_image
    split: str | None = None  # where the set itself decides
    has_map: bool = False  # the photo is one of our PNGs, with a probability map for alpha
    box: tuple[int, int, int] | None = None  # top, left and side, where the sample is one square of the photo

    def _cut(self, array: np.ndarray) -> np.ndarray:
        if self.box is None:
            return array
        top, left, side = self.box
        return array[top : top + side, left : left + side].copy()

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels, and a label of SOUND, CRACK and IGNORED."""
        pixels = (decode_channels if self.has_map else decode_rgb)(self.photo.read_bytes(), self.name)
        if self.label is None:
            label = np.zeros(pixels.shape[:2], np.uint8)
        else:
            try:
                label = self.decode_label(self.label.read_bytes(), pixels[..., :3])
            except (CrackgaugeError, ValueError) as error:
                raise DataError(f"The label of {self.name} cannot be used. {error}") from None
        if label.shape != pixels.shape[:2]:
            sizes = ("{1} x {0}".format(*array.shape) for array in (pixels, label))
            raise DataError("{} is {} px when upright, but its label is {}.".format(self.name, *sizes))
        return self._cut(pixels), self._cut(label)


def read_all(samples: Iterable[Sample]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each sample's `read`, decoding a photo once for the squares that follow one another in it."""
    for _, group in groupby(samples, lambda sample: (sample.photo, sample.label)):
        squares = list(group)
        pixels, label = replace(squares[0], box=None).read()
        yield from ((square._cut(pixels), square._cut(label)) for square in squares)


def content_fingerprint(samples: Iterable[Sample]) -> str:
    """Changes with any photo or label, but not with where the set lies."""
    of_file = cache(lambda file: file and fingerprint_bytes(file.read_bytes()))
    return fingerprint([(sample.name, of_file(sample.photo), of_file(sample.label)) for sample in samples])
