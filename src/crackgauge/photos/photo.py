"""A photo in memory, with all that its file says of it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image

from crackgauge.errors import PhotoError
from crackgauge.photos.exif import CameraInfo, CaptureInfo, read_camera, read_capture
from crackgauge.photos.no_data import blank_by_colour, paint_over
from crackgauge.photos.pixels import as_rgb, open_photo, upright_rgb

if TYPE_CHECKING:
    from crackgauge.photos.geotiff import Ground

_PIXEL_SCALE_TAG, _TRANSFORMATION_TAG, _NO_DATA_TAG = 33550, 34264, 42113


@dataclass(frozen=True, eq=False)
class Photo:
    rgb: np.ndarray
    camera: CameraInfo
    capture: CaptureInfo = field(default_factory=CaptureInfo)
    ground: "Ground | None" = None  # of an orthophoto
    no_data: np.ndarray | None = None  # True where an orthophoto shows nothing

    @classmethod
    def of_array(cls, pixels: np.ndarray) -> "Photo":
        rgb = as_rgb(pixels)
        return cls(rgb, CameraInfo(rgb.shape[1], rgb.shape[0]))


def read_photo(path: Path, name: str) -> Photo:
    with open_photo(path, name) as image:
        tags = dict(getattr(image, "tag_v2", {}))
        is_orthophoto = _PIXEL_SCALE_TAG in tags or _TRANSFORMATION_TAG in tags
        if is_orthophoto and tags.get(ExifTags.Base.Orientation, 1) != 1:
            raise PhotoError(f"{name} has both coordinates and a turn in its EXIF. Export it again without the turn.")
        camera, capture = read_camera(image), read_capture(image)
        photo = Photo(upright_rgb(image, name), camera, capture)
        if not is_orthophoto:
            return photo
        blank = _transparent(image)
    return _as_orthophoto(photo, path, name, blank, _no_data_level(tags))


def _transparent(image: Image.Image) -> np.ndarray | None:
    return (np.asarray(image.getchannel("A")) < 128).view(np.uint8) if "A" in image.getbands() else None


def _no_data_level(tags: dict) -> int | None:
    """On our 0..255."""
    text, bits = str(tags.get(_NO_DATA_TAG, "")).strip("\0 "), np.max(tags.get(ExifTags.Base.BitsPerSample, 8))
    return int(text) >> max(int(bits) - 8, 0) if text.isdecimal() and int(text) < 2 ** int(bits) else None


def _as_orthophoto(photo: Photo, path: Path, name: str, blank: np.ndarray | None, level: int | None) -> Photo:
    from crackgauge.photos.geotiff import read_ground, read_mask

    ground = read_ground(path, name, photo.camera.size_px)
    if blank is None and (mask := read_mask(path, photo.rgb.shape[:2])) is not None:
        blank = (mask == 0).view(np.uint8)
    if blank is None or not blank.any():
        blank = blank_by_colour(photo.rgb, level)
    no_data = paint_over(photo.rgb, blank) if blank is not None and blank.any() else None
    capture = replace(photo.capture, position=ground.centre or photo.capture.position)
    return replace(photo, capture=capture, ground=ground, no_data=no_data)
