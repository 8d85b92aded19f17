"""Stores large photos on disk as small tiles, so that a crop decodes only the pixels around it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from crackgauge.errors import DataError
from crackgauge.labels.cache import in_threads
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import Sample
from crackgauge.storage import atomic_file, fingerprint

_TILE_PX = 128
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 98, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
_JPEG_BYTES_PER_PX, _PNG_BYTES_PER_PX = 1.0, 2.0  # roughly, of concrete
_CRACK_POINTS = 2000


def _is_jpeg(sample: Sample) -> bool:
    """Return whether to store a photo's tiles as JPEG, which is so for a three-channel JPEG photo. Others use PNG."""
    return sample.name.lower().endswith(_JPEG_SUFFIXES) and not sample.has_map


def _write(sample: Sample, path: Path) -> None:
    """Write one photo's tile file: byte offsets, some crack pixels' positions, then each tile's pixels and label."""
    pixels, label = sample.read()
    coding = (".jpg", _JPEG) if _is_jpeg(sample) else (".png", ())
    pieces = []
    for top, left in product(*(range(0, side, _TILE_PX) for side in label.shape)):
        tile = np.s_[top : top + _TILE_PX, left : left + _TILE_PX]
        # OpenCV takes the first channel for blue, which matters only to how JPEG weighs them.
        pieces.append(cv2.imencode(coding[0], _swapped(pixels[tile]), coding[1])[1].tobytes())
        pieces.append(cv2.imencode(".png", label[tile])[1].tobytes() if label[tile].any() else b"")
    cracked = np.flatnonzero(label == CRACK)
    with atomic_file(path) as file:
        np.save(file, np.cumsum([0, *map(len, pieces)]))
        np.save(file, np.column_stack(np.unravel_index(cracked[:: len(cracked) // _CRACK_POINTS + 1], label.shape)))
        file.writelines(pieces)


def _swapped(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.shape[2] == 3 else pixels


@dataclass(frozen=True)
class TiledPhoto:
    """One photo and its label, as a file of tiles.

    Attributes:
        path: The file.
        shape: The photo's height and width, in pixels.
        starts: The offset in bytes of each tile's pixels and of its label.
        crack_points: The rows and columns of up to 2000 crack pixels.
    """

    path: Path
    shape: tuple[int, int]
    starts: np.ndarray
    crack_points: np.ndarray

    @classmethod
    def open(cls, path: Path, shape: tuple[int, int]) -> "TiledPhoto":
        """Open the tile file of a photo of `shape` (height, width), reading only the index at the file's start."""
        with path.open("rb") as file:
            starts, crack_points = np.load(file), np.load(file)
            return cls(path, shape, starts + file.tell(), crack_points)

    def window(self, top: int, left: int, side_px: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels and label of the square with this top-left corner and side, clipped to the photo."""
        rows, columns = (
            range(start // _TILE_PX, -(-min(start + side_px, size) // _TILE_PX))
            for start, size in zip((top, left), self.shape, strict=True)
        )
        across = -(-self.shape[1] // _TILE_PX)
        with self.path.open("rb") as file:

            def piece(number: int) -> np.ndarray | None:
                file.seek(self.starts[number])
                content = np.frombuffer(file.read(self.starts[number + 1] - self.starts[number]), np.uint8)
                return cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if len(content) else None

            def tile(number: int) -> tuple[np.ndarray, np.ndarray]:
                pixels, label = piece(2 * number), piece(2 * number + 1)
                if pixels is None:
                    raise DataError(f"{self.path} is damaged. Delete it, and it is written again.")
                return pixels, np.zeros(pixels.shape[:2], np.uint8) if label is None else label

            grid = [[tile(row * across + column) for column in columns] for row in rows]
        pixels, label = (np.vstack([np.hstack([tile[part] for tile in row]) for row in grid]) for part in (0, 1))
        inside = np.s_[top % _TILE_PX : top % _TILE_PX + side_px, left % _TILE_PX : left % _TILE_PX + side_px]
        return _swapped(pixels[inside]), label[inside]


def tiled_photos(samples: Sequence[Sample], cache: Path) -> list[TiledPhoto]:
    """Return each sample as a file of tiles under `cache`, writing any that are missing. All runs share the files."""
    folder = cache / "tiles"
    folder.mkdir(parents=True, exist_ok=True)
    keys = ((sample.checked.photo_digest, sample.checked.label_digest, _is_jpeg(sample)) for sample in samples)
    paths = [folder / f"{fingerprint(key, _TILE_PX, _JPEG)}.tiles" for key in keys]
    with FileLock(folder / ".lock"):
        missing = {path: sample for path, sample in zip(paths, samples, strict=True) if not path.exists()}
        needed_bytes = sum(
            sample.checked.area_px * (_JPEG_BYTES_PER_PX if _is_jpeg(sample) else _PNG_BYTES_PER_PX)
            for sample in missing.values()
        )
        if needed_bytes > shutil.disk_usage(folder).free:
            raise DataError(
                f"The photos' tiles need about {needed_bytes / 1e9:.1f} GB in {folder}, which has less free. "
                "Make room, or give an --out on another disk."
            )
        if missing:
            list(in_threads(lambda path: _write(missing[path], path), list(missing), "Cutting photos into tiles"))
    shapes = ((sample.checked.height_px, sample.checked.width_px) for sample in samples)
    return list(map(TiledPhoto.open, paths, shapes))
