"""A camera's focal length in pixels, from metadata that may describe a zoomed, resized or cropped photo."""

import math
import re
from dataclasses import dataclass

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo

FILM_DIAGONAL_MM = math.hypot(36, 24)
TYPICAL_FOCAL_LENGTH_35MM = 28.0
# From 1/2.5 inch to medium format.
SENSOR_DIAGONALS_MM = (7.2, 7.7, 8.0, 9.0, 9.4, 11.0, 15.9, 21.6, 23.4, 26.8, 28.3, 33.5, 43.3, 54.8, 66.7)
# Two estimates of a focal length that differ by more than this share cannot describe the same photo.
MAX_MISMATCH = 0.12
# These programs write the new size into EXIF when they crop or resize, and leave the lens's tags unchanged.
_EDITORS = re.compile(
    r"photoshop|lightroom|gimp|darktable|capture one|affinity|paint|picasa|photos|irfan|xnview|snapseed", re.I
)
# One-inch sensors come in both shapes. These are the 3:2 ones in drones and compact cameras.
_ONE_INCH_3_BY_2 = re.compile(r"FC6310|FC6510|FC3411|L1D-20c|XT705|DSC-RX|ZV-1|PowerShot", re.I)
_OTHER_WAYS = "Use a printed marker, two points, a known rectangle or the size of a pixel"


@dataclass(frozen=True)
class FocalLength:
    """A focal length in pixels, its relative standard deviation, and in words what it was worked out from."""

    px: float
    relative_error: float
    basis: str


def focal_length(camera: CameraInfo, sensor_width_mm: float | None = None) -> FocalLength:
    """Work out the focal length in pixels from the best evidence in a photo's metadata.

    Args:
        camera: The photo's size and metadata.
        sensor_width_mm: The long side of the whole sensor, if the user gave it.

    Raises:
        ScaleError: If the photo may have been cropped, or its metadata do not determine the focal length.
    """
    _require_whole_frame(camera)
    if sensor_width_mm is not None:
        return _from_typed_sensor(camera, sensor_width_mm)
    is_zoomed = camera.digital_zoom >= 1.01
    if camera.calibrated_focal_length_px and not is_zoomed:
        return _from_calibration(camera, camera.calibrated_focal_length_px)
    if _EDITORS.search(camera.software or "") and not _is_original_size(camera):
        cause = f"The photo was saved by {camera.software}, which may have cropped it, so EXIF gives no sensor size."
    # Apple's equivalent includes digital zoom. Among other makers, that differs from model to model.
    elif camera.focal_length_35mm and (not is_zoomed or (camera.make or "").casefold() == "apple"):
        return _from_35mm(camera, camera.focal_length_35mm)
    # With digital zoom, some makers record the resolution of the whole sensor and others that of the part in use.
    elif camera.focal_length_mm and not is_zoomed and (width_mm := _recorded_sensor_width_mm(camera)):
        return _from_sensor(camera, camera.focal_length_mm, width_mm, relative_error=0.035)
    elif camera.focal_length_35mm:
        cause = f"The photo has {camera.digital_zoom:g}x digital zoom, which its 35 mm equivalent may not include."
    elif camera.focal_length_mm:
        cause = "The photo's EXIF gives no sensor size that can be trusted."
    else:
        raise ScaleError(f"The photo's EXIF has no focal length, so a distance gives no scale. {_OTHER_WAYS}.")
    raise ScaleError(f"{cause} If it is not cropped, give the sensor width, like 23.5mm. Or: {_OTHER_WAYS.lower()}.")


def likely_focal_length_px(camera: CameraInfo) -> float:
    """Return the focal length in pixels, or a typical wide lens's if it is unknown. Use it only to estimate errors."""
    try:
        return focal_length(camera).px
    except ScaleError:
        return _from_35mm(camera, camera.focal_length_35mm or TYPICAL_FOCAL_LENGTH_35MM).px


def _require_whole_frame(camera: CameraInfo) -> None:
    long_px, short_px = max(camera.size_px), min(camera.size_px)
    recorded = camera.recorded_size_px or (long_px, short_px)
    if camera.is_cropped:
        cause = "The photo was cropped"
    # Raw converters trim a few border pixels. Otherwise, a crop to the same shape looks just like a resized copy.
    elif abs(long_px / recorded[0] - 1) > 0.01 or abs(short_px / recorded[1] - 1) > 0.01:
        cause = f"The photo was cropped or resized from {recorded[0]} x {recorded[1]} to {long_px} x {short_px} pixels"
    elif not (1.3 <= long_px / short_px <= 1.53 or 1.75 <= long_px / short_px <= 1.8):
        cause = f"At {long_px} x {short_px} pixels the photo is not 4:3, 3:2 or 16:9 and may have been cropped"
    else:
        return
    raise ScaleError(
        f"{cause}. It shows an unknown part of the sensor, so a distance gives no scale. "
        f"{_OTHER_WAYS}, or the original photo."
    )


def _is_original_size(camera: CameraInfo) -> bool:
    """Return whether the photo has as many pixels as the sensor, by its pixel pitch and the lens's crop factor."""
    if not (camera.pixel_pitch_mm and camera.focal_length_mm and camera.focal_length_35mm):
        return False
    by_pitch_px = camera.focal_length_mm / camera.pixel_pitch_mm
    return abs(math.log(by_pitch_px / _from_35mm(camera, camera.focal_length_35mm).px)) < 0.05


def _from_calibration(camera: CameraInfo, focal_px: float) -> FocalLength:
    """Return the maker's calibrated focal length, or raise a `ScaleError` if the photo's size does not fit it.

    The calibration is in sensor pixels, so it also holds for camera modes that use only part of the sensor.
    """
    if camera.calibrated_centre_px:  # every mode keeps the sensor's full width or its full height
        sides = zip(sorted(camera.size_px), sorted(camera.calibrated_centre_px), strict=True)
        fits = abs(max(side_px / (2 * centre_px) for side_px, centre_px in sides) - 1) < 0.03
    else:
        equivalent = camera.focal_length_35mm
        fits = not equivalent or abs(math.log(focal_px / _from_35mm(camera, equivalent).px)) < MAX_MISMATCH
    if not fits:
        raise ScaleError(
            "The photo's size does not fit the camera's calibration. It was cropped or resized, "
            f"so a distance gives no scale. {_OTHER_WAYS}, or the original photo."
        )
    return FocalLength(focal_px, 0.015, f"calibrated focal length of {focal_px:.0f} pixels")


def _sensor_aspects(camera: CameraInfo) -> tuple[float, ...]:
    """Return the aspect ratios that the whole sensor may have, judging by its size."""
    if camera.focal_length_mm and camera.focal_length_35mm:
        diagonal_mm = FILM_DIAGONAL_MM * camera.focal_length_mm / camera.focal_length_35mm
        if 25 < diagonal_mm < 48 or _ONE_INCH_3_BY_2.search(camera.model or ""):  # APS-C to full frame
            return (3 / 2,)
        if 15 < diagonal_mm < 17:
            return 4 / 3, 3 / 2
    aspect = max(camera.size_px) / min(camera.size_px)
    return (aspect,) if aspect < 1.4 else (4 / 3, 3 / 2)


def _from_35mm(camera: CameraInfo, equivalent_mm: float) -> FocalLength:
    """Return the focal length in pixels from its 35 mm equivalent.

    The equivalent describes the whole sensor, even in a camera mode that crops the sensor's sides or top.
    """
    long_px, short_px = max(camera.size_px), min(camera.size_px)
    diagonals_px = [max(long_px / aspect, short_px) * math.hypot(aspect, 1) for aspect in _sensor_aspects(camera)]
    least_px, most_px = min(diagonals_px), max(diagonals_px)
    # Makers round the figure, and some match the film's width instead of its diagonal.
    error = math.hypot(0.03, 0.3 / equivalent_mm, math.log(most_px / least_px) / 2)
    focal_px = equivalent_mm * math.sqrt(least_px * most_px) / FILM_DIAGONAL_MM
    return FocalLength(focal_px, error, f"{equivalent_mm:g} mm equivalent lens")


def _from_sensor(camera: CameraInfo, lens_mm: float, width_mm: float, relative_error: float) -> FocalLength:
    zoom = f", {camera.digital_zoom:g}x digital zoom" if camera.digital_zoom > 1 else ""
    focal_px = lens_mm * camera.digital_zoom * max(camera.size_px) / width_mm
    return FocalLength(focal_px, relative_error, f"{lens_mm:g} mm lens, {width_mm:.3g} mm sensor{zoom}")


def _from_typed_sensor(camera: CameraInfo, width_mm: float) -> FocalLength:
    if not camera.focal_length_mm:
        raise ScaleError(f"The photo's EXIF has no focal length to go with the sensor width. {_OTHER_WAYS}.")
    long_px, short_px = max(camera.size_px), min(camera.size_px)
    # Users type the data sheet's width, of which a 4:3 frame on a 3:2 sensor uses only a part.
    used_share = min(long_px / short_px / min(_sensor_aspects(camera)), 1)
    typed = _from_sensor(camera, camera.focal_length_mm, width_mm * used_share, relative_error=0.02)
    if camera.focal_length_35mm:
        recorded = _from_35mm(camera, camera.focal_length_35mm)
        if all(abs(math.log(typed.px / recorded.px / zoom)) > MAX_MISMATCH for zoom in (1, camera.digital_zoom)):
            raise ScaleError(
                f"The sensor width ({typed.basis}) disagrees with the photo's EXIF ({recorded.basis}). "
                "Correct the width or leave it out."
            )
    return typed


def _recorded_sensor_width_mm(camera: CameraInfo) -> float | None:
    """Return the sensor's width from EXIF's pixel pitch, or None unless that gives a standard sensor size."""
    if not camera.pixel_pitch_mm or not camera.recorded_size_px:
        return None
    long_px, short_px = camera.recorded_size_px
    diagonal_mm = camera.pixel_pitch_mm * math.hypot(long_px, max(short_px, long_px / 1.5))
    is_a_sensor = any(abs(diagonal_mm / known - 1) < 0.05 for known in SENSOR_DIAGONALS_MM)
    return camera.pixel_pitch_mm * long_px if is_a_sensor else None
