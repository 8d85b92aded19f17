"""Reads a whole photo: its pixels, its metadata and, for an orthophoto, its no-data regions."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from crackgauge.errors import PhotoError
from crackgauge.photos.colour import as_rgb
from crackgauge.photos.exif import CameraInfo, CaptureInfo, read_camera, read_capture
from crackgauge.photos.pixels import StoredPixels, is_tiff, open_photo, read_stored

if TYPE_CHECKING:
    from crackgauge.photos.geotiff import GeoInfo
    from crackgauge.photos.tiff import TiffImage

_FRINGE_PX = 3  # resampling and compression smear the edge of a no-data region this far
_DARK = 48
_BROAD_PX = 31


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded photo and what its file says about it.

    Attributes:
        rgb: The upright 8-bit sRGB pixels, of shape (rows, columns, 3).
        ground: An orthophoto's map position and scale.
        no_data: True where an orthophoto shows nothing. Those pixels are painted over in `rgb`.
    """

    rgb: np.ndarray
    camera: CameraInfo
    capture: CaptureInfo = field(default_factory=CaptureInfo)
    ground: "GeoInfo | None" = None
    no_data: np.ndarray | None = None

    @classmethod
    def of_array(cls, pixels: np.ndarray) -> "Photo":
        """Make a photo without metadata from a grey, RGB or RGBA array of 8 or 16 bits."""
        rgb = as_rgb(pixels)
        return cls(rgb, CameraInfo(rgb.shape[1], rgb.shape[0]))


def read_photo(path: Path, name: str) -> Photo:
    """Read a photo file. `name` is used in messages, and selects a TIFF's page. Raises `PhotoError`."""
    with open_photo(path, name) as image:
        camera, capture, stored = read_camera(image), read_capture(image), read_stored(image, name)
        photo = Photo(stored.to_rgb(), camera, capture)
        if is_tiff(image) and ("ModelPixelScaleTag" in image.page.tags or "ModelTransformationTag" in image.page.tags):
            return _as_orthophoto(photo, stored, image, name)
        return photo


def read_header(path: Path, name: str) -> CameraInfo:
    """Return a photo's size and camera without decoding it. An unreadable photo gets a size of 0 x 0."""
    with suppress(PhotoError), open_photo(path, name) as image:
        return read_camera(image)
    return CameraInfo(0, 0)


def paint_over(rgb: np.ndarray, blank: np.ndarray, fringe_px: int = _FRINGE_PX) -> np.ndarray:
    """Paint blank regions in the surface's median colour, so that their edges are not taken for cracks.

    Args:
        rgb: The photo, which is changed in place.
        blank: A uint8 mask that is nonzero in the regions to paint over.
        fringe_px: How far beyond the regions to paint.

    Returns:
        A mask that is true in and around the painted regions, where no detection may count.
    """
    painted = cv2.dilate(blank, _square(2 * fringe_px + 1))
    step = max(min(rgb.shape[:2]) // 200, 1)
    shown = rgb[::step, ::step][painted[::step, ::step] == 0]
    colour = np.median(shown, axis=0).astype(np.uint8) if len(shown) else np.uint8(128)
    np.copyto(rgb, colour, where=(painted > 0)[..., None])
    return cv2.dilate(painted, _square(2 * fringe_px + 1)) > 0


def _as_orthophoto(photo: Photo, stored: StoredPixels, image: "TiffImage", name: str) -> Photo:
    from crackgauge.photos.geotiff import read_geotiff

    if image.page.tags.valueof("Orientation", 1) != 1:
        raise PhotoError(f"{name} has both coordinates and a turn in its EXIF. Export it again without the turn.")
    ground = read_geotiff(image.page, name)
    opacity = image.read_mask() if stored.alpha is None else stored.alpha
    # An unlabelled band may be near infrared. Alpha is told from it by being almost only clear or opaque.
    sample = None if opacity is None else opacity[::7, ::7]
    is_alpha = sample is not None and np.isin(sample, (0, sample.max())).mean() > 0.9
    blank = (opacity <= opacity.max() // 2).view(np.uint8) if opacity is not None and is_alpha else None
    if blank is None or not blank.any():
        blank = _blank_by_colour(photo.rgb, stored)
    no_data = paint_over(photo.rgb, blank) if blank is not None and blank.any() else None
    capture = replace(photo.capture, position=ground.centre or photo.capture.position)
    return replace(photo, capture=capture, ground=ground, no_data=no_data)


def _blank_by_colour(rgb: np.ndarray, stored: StoredPixels) -> np.ndarray | None:
    """Return a mask of an orthophoto's no-data pixels, found by their colour, or None if no such colour is known.

    The colour is the declared no-data value, or else pure black or white if a corner of the photo has it.
    """
    if stored.no_data_value is not None:
        blank = (stored.colours == stored.no_data_value).all(axis=2).view(np.uint8) * np.uint8(255)
    elif levels := [level for level in (0, 255) if (rgb[[0, 0, -1, -1], [0, -1, 0, -1]] == level).all(axis=1).any()]:
        blank = cv2.inRange(rgb, *[(levels[0],) * 3] * 2)
    else:
        return None
    if not blank.any() or cv2.mean(rgb, blank)[0] >= _DARK:
        return blank
    # A deep crack reaches pure black too, but through dark shades, and it is seldom broad.
    shaded = cv2.dilate(cv2.subtract(cv2.inRange(rgb, (0,) * 3, (_DARK,) * 3), blank), _square(_BROAD_PX))
    padded = cv2.copyMakeBorder(blank, *[_BROAD_PX] * 4, cv2.BORDER_CONSTANT, value=255)
    broad = cv2.morphologyEx(padded, cv2.MORPH_OPEN, _square(_BROAD_PX), dst=padded)
    return cv2.bitwise_or(cv2.subtract(blank, shaded), broad[_BROAD_PX:-_BROAD_PX, _BROAD_PX:-_BROAD_PX], dst=blank)


def _square(side_px: int) -> np.ndarray:
    return np.ones((side_px, side_px), np.uint8)
