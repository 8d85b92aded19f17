"""What a photo's EXIF and XMP metadata say about the camera, and about when and where the photo was taken.

DPI and altitude are never read as a scale, because neither tells the distance to the surface.
"""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

from crackgauge.errors import PhotoError
from crackgauge.results import Position

_Tag, _Gps = ExifTags.Base, ExifTags.GPS
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_QUARTER_TURNS = (5, 6, 7, 8)
_BAD_TAG_ERRORS = (OSError, ValueError, SyntaxError, TypeError, KeyError, ZeroDivisionError)


@dataclass(frozen=True)
class CameraInfo:
    """The size of the upright photo, and what its metadata say about the camera. Unknown values are None.

    Attributes:
        software: The program that last saved the file.
        focal_length_35mm: The focal length, in millimetres, that would give the same view on 35 mm film.
        pixel_pitch_mm: The size of a pixel on the sensor.
        recorded_size_px: The long and short side that EXIF records. Many programs leave it unchanged when they
            resize or crop a photo.
        calibrated_focal_length_px: The focal length from the maker's calibration, which DJI drones record.
        calibrated_centre_px: The (x, y) of the optical axis in that calibration.
        pitch_deg: The angle of the optical axis above the horizontal, from a gimbal or a tilt sensor.
        is_cropped: Whether the metadata show that the photo is only a part of what the camera saw.
    """

    width_px: int
    height_px: int
    make: str | None = None
    model: str | None = None
    software: str | None = None
    focal_length_mm: float | None = None
    focal_length_35mm: float | None = None
    digital_zoom: float = 1.0
    pixel_pitch_mm: float | None = None
    recorded_size_px: tuple[int, int] | None = None
    calibrated_focal_length_px: float | None = None
    calibrated_centre_px: tuple[float, float] | None = None
    pitch_deg: float | None = None
    is_cropped: bool = False

    @property
    def size_px(self) -> tuple[int, int]:
        """The upright photo's width and height."""
        return self.width_px, self.height_px

    @property
    def has_data(self) -> bool:
        """Whether the metadata name a camera or give a focal length."""
        return any((self.make, self.model, self.focal_length_mm, self.focal_length_35mm))

    @property
    def setup(self) -> str:
        """The camera, lens, zoom and photo size, in words."""
        parts = (
            " ".join(filter(None, (self.make, self.model))),
            self.focal_length_mm and f"{self.focal_length_mm:g} mm lens",
            self.focal_length_35mm and f"{self.focal_length_35mm:g} mm equivalent",
            self.digital_zoom > 1 and f"{self.digital_zoom:g}x digital zoom",
            f"{max(self.size_px)} x {min(self.size_px)} pixels",
        )
        return ", ".join(str(part) for part in parts if part)

    def can_share_scale(self, other: "CameraInfo") -> bool:
        """Return whether both photos have the same camera setup, so that one distance gives both the same mm per pixel.

        If either photo has no camera metadata, only their sizes are compared.
        """
        if self.has_data and other.has_data:
            return self.setup == other.setup
        return sorted(self.size_px) == sorted(other.size_px)


@dataclass(frozen=True)
class CaptureInfo:
    """When and where a photo was taken. The time has a time zone only if the camera recorded one."""

    time: datetime | None = None
    position: Position | None = None


def read_camera(image: Image.Image) -> CameraInfo:
    """Read the camera's settings from an opened image without decoding its pixels. Damaged EXIF is a `PhotoError`."""
    try:
        tags = _read_tags(image)
    except _BAD_TAG_ERRORS as error:
        raise PhotoError(f"The photo's EXIF is damaged ({error}). Copy it again, or save it without EXIF.") from None
    # Pillow's own TIFF reader already reports the upright size.
    is_turned = tags.get(_Tag.Orientation) in _QUARTER_TURNS and not hasattr(image, "tag_v2")
    width_px, height_px = image.size[::-1] if is_turned else image.size

    resolution = _positive(tags.get(_Tag.FocalPlaneXResolution))
    unit_mm = _MM_PER_RESOLUTION_UNIT.get(tags.get(_Tag.FocalPlaneResolutionUnit, 2))
    recorded = [int(_positive(tags.get(tag)) or 0) for tag in (_Tag.ExifImageWidth, _Tag.ExifImageHeight)]
    xmp = _read_xmp(image)
    centre_x, centre_y = (_positive(xmp.get(f"drone-dji:CalibratedOpticalCenter{axis}")) for axis in "XY")
    return CameraInfo(
        width_px,
        height_px,
        make=_text(tags.get(_Tag.Make)),
        model=_text(tags.get(_Tag.Model)),
        software=_text(tags.get(_Tag.Software)),
        focal_length_mm=_positive(tags.get(_Tag.FocalLength)),
        focal_length_35mm=_positive(tags.get(_Tag.FocalLengthIn35mmFilm)),
        digital_zoom=max(_positive(tags.get(_Tag.DigitalZoomRatio)) or 1.0, 1.0),
        pixel_pitch_mm=unit_mm / resolution if unit_mm and resolution else None,
        recorded_size_px=(max(recorded), min(recorded)) if all(recorded) else None,
        calibrated_focal_length_px=_positive(xmp.get("drone-dji:CalibratedFocalLength")),
        calibrated_centre_px=(centre_x, centre_y) if centre_x and centre_y else None,
        pitch_deg=_number(xmp.get("drone-dji:GimbalPitchDegree", tags.get(_Tag.CameraElevationAngle))),
        is_cropped=xmp.get("crs:HasCrop", "").casefold() == "true",
    )


def read_capture(image: Image.Image) -> CaptureInfo:
    """Read the time and GPS position from an opened image. A damaged or unset tag reads as None."""
    try:
        tags, gps = _read_tags(image), Image.Image.getexif(image).get_ifd(ExifTags.IFD.GPSInfo)
    except _BAD_TAG_ERRORS:
        return CaptureInfo()
    return CaptureInfo(_time(tags), _position(gps))


def _read_tags(image: Image.Image) -> dict[int, Any]:
    # The PNG plugin's own getexif would decode the whole image, in case EXIF follows the pixels.
    exif = Image.Image.getexif(image)
    return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}


def _read_xmp(image: Image.Image) -> dict[str, str]:
    """Return DJI's and Camera Raw's XMP properties, which may be written as attributes or as elements."""
    packet = image.info.get("xmp") or b""
    text = packet.decode(errors="replace") if isinstance(packet, bytes) else str(packet)
    return dict(re.findall(r"""(?<!/)((?:drone-dji|crs):\w{1,60})(?:=["']|>)([^"'<]*)""", text))


def _time(tags: dict[int, Any]) -> datetime | None:
    """Return the capture time from DateTimeOriginal, or None. The DateTime tag only gives the file's last edit."""
    try:
        year, month, day, hour, minute, second = re.findall(r"\d+", tags[_Tag.DateTimeOriginal])[:6]
        fraction = re.match(r"\d+", str(tags.get(_Tag.SubsecTimeOriginal, "")).strip())
        offset = re.match(r"[+-]\d\d:\d\d", str(tags.get(_Tag.OffsetTimeOriginal, "")))
        clock = f"{hour}:{minute}:{second}.{fraction[0] if fraction else 0}"
        return datetime.fromisoformat(f"{year}-{month}-{day}T{clock}{offset[0] if offset else ''}")
    except _BAD_TAG_ERRORS:
        return None


def _position(gps: dict[int, Any]) -> Position | None:
    def degrees(tag: int, side_tag: int, signs: dict[str, int]) -> float:
        size = sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
        return round(signs[gps[side_tag][:1].upper()] * size, 8)

    try:
        latitude = degrees(_Gps.GPSLatitude, _Gps.GPSLatitudeRef, {"N": 1, "S": -1})
        longitude = degrees(_Gps.GPSLongitude, _Gps.GPSLongitudeRef, {"E": 1, "W": -1})
        altitude_m = float(gps.get(_Gps.GPSAltitude, "nan"))
    except _BAD_TAG_ERRORS:
        return None
    has_fix = (latitude or longitude) and gps.get(_Gps.GPSStatus) != "V"  # without one, cameras write zeros or "void"
    if not (has_fix and abs(latitude) <= 90 and abs(longitude) <= 180):
        return None
    altitude_m *= -1 if gps.get(_Gps.GPSAltitudeRef) in (1, b"\x01") else 1
    return Position(
        latitude=latitude, longitude=longitude, altitude_m=round(altitude_m, 2) if abs(altitude_m) < 1e5 else None
    )


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except _BAD_TAG_ERRORS:
        return None


def _positive(value: Any) -> float | None:
    """Return a number above zero, or None. Cameras write 0 or 0/0 for a value that they do not know."""
    return max(_number(value) or 0, 0) or None


def _text(value: Any) -> str | None:
    return (value.strip("\0 ") or None) if isinstance(value, str) else None
