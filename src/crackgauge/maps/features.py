"""The keypoints and pictures by which the photos of a results folder are matched, and the cache that keeps them."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import cv2
import numpy as np

from crackgauge.errors import PhotoError, ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.photos.photo import read_header, read_photo
from crackgauge.photos.pixels import decode_rgb, reduced
from crackgauge.pipeline.results_folder import ResultsFolder, StoredPhoto
from crackgauge.registration.keypoints import Keypoints, find_keypoints
from crackgauge.registration.transforms import shrinking, transformed
from crackgauge.scale.model import Polygon, half_diagonal_px
from crackgauge.scale.optics import focal_length, likely_focal_length_px
from crackgauge.storage import fingerprint, read_json, write_bytes, write_json

# Cached work is reused only by the same version. It must rise with any change to matching or adjusting.
FACES_VERSION = 1
CACHE = ".crackgauge-faces"
_PLAIN = "plain.jpg"  # the reduced copy that is stored with every result
_PICTURE_SIDE_PX = 1800
_SEARCHED_PIXELS, _MOST_KEYPOINTS = 250_000, 4500
DISTANT_REDUCTION = 4
_SMALLEST_SIDE_PX = 32
_CRACK_POINTS = 1500
_LONG_CRACK_SHARE, _WANDER_SHARE = 0.08, 0.0007  # of the photo's longer side
UNKNOWN_FOCAL_ERROR = 0.7
_PICTURES_IN_MEMORY, _FEATURES_IN_MEMORY = 48, 200


@dataclass(frozen=True)
class PhotoFacts:
    """What a face needs to know of one measured photo. It is far smaller than the photo's result.

    Attributes:
        name: Its name in the results.
        content: The hash of its file.
        picture: The path of its reduced copy in the results folder.
        markers: The outlines of printed markers, which look the same on any wall.
        scale: The record of its scale after corrections, if it has one.
        stored_scale: The record of its scale before corrections.
        hand_scale_kind: The kind of correction that set its scale, if one did.
    """

    name: str
    content: str | None
    element: str | None
    size_px: tuple[int, int]
    picture: str | None
    markers: tuple[Polygon, ...]
    scale: dict[str, Any] | None
    stored_scale: dict[str, Any] | None
    hand_scale_kind: str | None

    @classmethod
    def of(cls, stored: StoredPhoto) -> "PhotoFacts":
        """Take the facts from a photo's record."""
        result, origin = stored
        return cls(
            result.file,
            result.content or origin.content,
            result.element,
            result.size_px,
            result.pictures.get(_PLAIN),
            tuple((origin.scale or {}).get("excluded_polygons", ())),
            result.scale,
            origin.scale,
            (result.hand_scale or {}).get("kind"),
        )

    @cached_property
    def key(self) -> str:
        """A hash of all that decides how the photo matches others. Copies of a photo share it."""
        return fingerprint(self.content, self.markers, FACES_VERSION)


@dataclass(frozen=True)
class Lens:
    """What is known of a camera before the adjustment. Photos with equal lenses share a focal length and distortion.

    Attributes:
        setup: The camera, its zoom and its photos' size, in words.
        focal: The likely focal length, over half the photo's diagonal.
        focal_error: The standard deviation of its logarithm.
    """

    setup: str
    focal: float
    focal_error: float

    @classmethod
    def of(cls, camera: CameraInfo) -> "Lens":
        """Return what a photo's metadata say of its lens. Without them it is taken to be a moderate wide angle."""
        with suppress(ScaleError):
            known = focal_length(camera)
            return cls(camera.setup, known.px / half_diagonal_px(camera.size_px), 2 * known.relative_error)
        return cls(camera.setup, likely_focal_length_px(camera) / half_diagonal_px(camera.size_px), UNKNOWN_FOCAL_ERROR)


@dataclass(frozen=True, eq=False)
class Features:
    """The keypoints of one photo.

    Attributes:
        near: Those of a copy that is `reduction` times smaller than the photo.
        distant: Those of a copy that is `DISTANT_REDUCTION` times smaller again, as an overview would show the place.
        crack_points: (N, 2) pixels of the photo that lay on its long, wandering cracks when it was first mapped.
    """

    near: Keypoints
    distant: Keypoints
    reduction: float
    crack_points: np.ndarray
    lens: Lens


class FaceCache:
    """Reads a results folder's pictures, and keeps the slow steps of finding faces. It is thread-safe.

    The cache may be deleted at any time. A folder that cannot be written to is mapped without it.

    Args:
        results: The results folder.
        photo_folders: Where to look for a photo if it has moved and its stored picture is missing too.
    """

    def __init__(self, results: ResultsFolder, photo_folders: Sequence[Path] = ()) -> None:
        self.results, self.folder, self._photo_folders = results, results.folder / CACHE, photo_folders
        self._photos: dict[str, PhotoFacts] = {}
        self._grey = lru_cache(_PICTURES_IN_MEMORY)(self._read_grey)
        self._features = lru_cache(_FEATURES_IN_MEMORY)(self._read_features)

    def read(self, name: str) -> dict[str, Any]:
        """Return what was stored under this name, or nothing if it is missing or damaged."""
        with suppress(OSError, ValueError):
            return dict(read_json(self.folder / f"{name}.json"))
        return {}

    def write(self, name: str, content: dict[str, Any]) -> None:
        """Store JSON under this name."""
        with suppress(OSError):
            write_json(self.folder / f"{name}.json", content)

    def keep_only(self, pattern: str, stems: set[str]) -> None:
        """Delete the cached files that match a pattern, but for those with these stems."""
        for path in self.folder.glob(pattern):
            if path.stem not in stems:
                with suppress(OSError):
                    path.unlink()

    def picture(self, photo: PhotoFacts) -> tuple[np.ndarray, int]:
        """Return a reduced RGB copy of a photo, and how many times smaller it is. Raises `PhotoError`."""
        with suppress(OSError, PhotoError):
            rgb = decode_rgb((self.results.folder / (photo.picture or "")).read_bytes(), photo.name)
            return rgb, max(round(max(photo.size_px) / max(rgb.shape)), 1)
        reduction = -(-max(photo.size_px) // _PICTURE_SIDE_PX)
        rgb = read_photo(self.results.photo_path(photo.name, self._photo_folders), photo.name).rgb
        return reduced(rgb, reduction), reduction

    def grey(self, photo: PhotoFacts) -> tuple[np.ndarray, int]:
        """Return `picture` in grey."""
        self._photos.setdefault(photo.key, photo)
        return self._grey(photo.key)

    def features(self, photo: PhotoFacts) -> Features:
        """Return a photo's keypoints, and find them if they are not cached. Raises `PhotoError`."""
        self._photos.setdefault(photo.key, photo)
        return self._features(photo.key)

    def _read_grey(self, key: str) -> tuple[np.ndarray, int]:
        rgb, reduction = self.picture(self._photos[key])
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), reduction

    def _read_features(self, key: str) -> Features:
        path = self.folder / "keypoints" / f"{key}.npz"
        try:
            with path.open("rb") as file:
                arrays = dict(np.load(file))
        except (OSError, ValueError, EOFError, BadZipFile):
            arrays = self._find_features(self._photos[key])
            np.savez(content := io.BytesIO(), **arrays)
            with suppress(OSError):
                write_bytes(path, content.getvalue())
        near, distant = (
            Keypoints(arrays[f"{view}_points"], arrays[f"{view}_descriptors"], tuple(arrays[f"{view}_shape"]))
            for view in ("near", "distant")
        )
        lens = Lens(str(arrays["setup"]), float(arrays["focal"]), float(arrays["focal_error"]))
        return Features(near, distant, float(arrays["reduction"]), arrays["crack_points"], lens)

    def _find_features(self, photo: PhotoFacts) -> dict[str, Any]:
        grey, stored_reduction = self.grey(photo)
        reduction = max((grey.size / _SEARCHED_PIXELS) ** 0.5, 1)
        lines = [line for crack in self.results.photo(photo.name).cracks for line in crack.branches]
        lines = [line for line in lines if _wanders(line, max(photo.size_px))]
        on_cracks = np.concatenate([np.zeros((0, 2)), *lines])
        camera = CameraInfo(*photo.size_px)
        with suppress(PhotoError):  # a photo that has moved is mapped without its metadata
            camera = read_header(self.results.photo_path(photo.name, self._photo_folders), photo.name)
        arrays = vars(Lens.of(camera)) | {
            "reduction": stored_reduction * reduction,
            "crack_points": on_cracks[:: len(on_cracks) // _CRACK_POINTS + 1],
        }
        for view, further in ("near", reduction), ("distant", reduction * DISTANT_REDUCTION):
            found = Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8), (1, 1))
            if min(grey.shape) / further >= _SMALLEST_SIDE_PX:
                small = reduced(grey, further)
                usable = np.ones(small.shape, np.uint8)
                for outline in photo.markers:
                    corners = transformed(np.array(outline), shrinking(stored_reduction * further))
                    cv2.fillPoly(usable, [np.rint(corners).astype(np.int32)], 0)
                found = find_keypoints(small, usable.view(bool), _MOST_KEYPOINTS)
            arrays |= {f"{view}_{name}": values for name, values in vars(found).items()}
        return arrays


def _wanders(line: np.ndarray, side_px: int) -> bool:
    """Tell whether a line is long and crooked, unlike the joints, holes and card edges that pass for cracks."""
    if np.ptp(line, axis=0).max() < _LONG_CRACK_SHARE * side_px:
        return False
    centred = line - line.mean(axis=0)
    along, across = np.linalg.svd(centred, full_matrices=False).Vh @ centred.T
    curve = np.vander(along / side_px, 3)  # a lens bends a straight line
    return bool(np.std(across - curve @ np.linalg.lstsq(curve, across)[0]) > _WANDER_SHARE * side_px)
