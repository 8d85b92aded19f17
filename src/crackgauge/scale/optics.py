"""A camera's focal length in pixels, from EXIF that may describe a zoomed, resized or cropped photo."""

import math
import re
from dataclasses import dataclass

from crackgauge.errors import ScaleError
from crackgauge.photos.camera import Camera

FILM_DIAGONAL_MM = math.hypot(36, 24)
TYPICAL_FOCAL_LENGTH_35MM = 28.0
# From 1/2.5 inch to medium format.
SENSOR_DIAGONALS_MM = (7.2, 7.7, 8.0, 9.0, 9.4, 11.0, 15.9, 21.6, 23.4, 26.8, 28.3, 33.5, 43.3, 54.8, 66.7)
# These write the new size into EXIF but keep the sensor's resolution, so a resized copy looks like a smaller sensor.
_EDITORS = re.compile(r"photoshop|lightroom|gimp|darktable|capture one|affinity|paint|picasa|photos|irfan|xnview", re.I)
_OTHER_WAYS = "Use a printed marker, --points or --mm-per-px"


@dataclass(frozen=True)
class FocalLength:
    px: float
    relative_error: float
    basis: str


def focal_length(camera: Camera, sensor_width_mm: float | None = None) -> FocalLength:
    """Raises ScaleError where the data leave it open."""
    long_px, short_px = max(camera.size_px), min(camera.size_px)
    recorded = camera.recorded_size_px
    if recorded and abs(short_px - long_px * recorded[1] / recorded[0]) > 1 + 0.01 * short_px:
        raise ScaleError(
            f"The photo was cropped from {recorded[0]} x {recorded[1]} pixels, "
            f"so a distance gives no scale. {_OTHER_WAYS}, or the original photo."
        )
    aspect = long_px / short_px
    if not (1.3 <= aspect <= 1.53 or 1.75 <= aspect <= 1.8):
        raise ScaleError(
            f"At {long_px} x {short_px} pixels the photo is not 4:3, 3:2 or 16:9, so it shows an unknown part "
            f"of the sensor and a distance gives no scale. {_OTHER_WAYS}."
        )
    if sensor_width_mm is not None:
        return _from_typed_sensor(camera, sensor_width_mm)
    if camera.focal_length_35mm and (camera.digital_zoom < 1.01 or _counts_zoom_in_35mm(camera)):
        return _from_35mm(camera, camera.focal_length_35mm)
    if camera.focal_length_mm and (width_mm := _recorded_sensor_width_mm(camera)):
        return _from_sensor(camera, camera.focal_length_mm, width_mm, relative_error=0.035)
    if not camera.focal_length_mm and not camera.focal_length_35mm:
        raise ScaleError(f"The photo's EXIF has no focal length, so a distance gives no scale. {_OTHER_WAYS}.")
    cause = (
        f"The photo has {camera.digital_zoom:g}x digital zoom, which its 35 mm equivalent may or may not include."
        if camera.focal_length_35mm
        else "The photo's EXIF gives no sensor size that can be trusted."
    )
    raise ScaleError(f"{cause} Give the sensor's long side, like --sensor-width 23.5mm. Or: {_OTHER_WAYS.lower()}.")


def likely_focal_length_px(camera: Camera) -> float:
    """For error estimates only, never for a scale: a usual wide lens stands in for an unknown one."""
    try:
        return focal_length(camera).px
    except ScaleError:
        return _from_35mm(camera, camera.focal_length_35mm or TYPICAL_FOCAL_LENGTH_35MM).px


def _counts_zoom_in_35mm(camera: Camera) -> bool:
    """Apple's equivalent includes digital zoom; among other makers it differs from model to model."""
    return (camera.make or "").casefold() == "apple"


def _from_35mm(camera: Camera, equivalent_mm: float) -> FocalLength:
    long_px, short_px = max(camera.size_px), min(camera.size_px)
    # A 16:9 photo is the sensor's full width, with the top and bottom of a 4:3 or 3:2 frame cut off.
    is_cut = long_px / short_px > 1.6
    diagonal_px = math.hypot(long_px, long_px / 1.41 if is_cut else short_px)
    # Makers round the figure, and some match the film's width, not its diagonal.
    error = math.hypot(0.04 if is_cut else 0.03, 0.3 / equivalent_mm)
    return FocalLength(equivalent_mm * diagonal_px / FILM_DIAGONAL_MM, error, f"{equivalent_mm:g} mm equivalent lens")


def _from_sensor(camera: Camera, lens_mm: float, width_mm: float, relative_error: float) -> FocalLength:
    zoom = f", {camera.digital_zoom:g}x digital zoom" if camera.digital_zoom > 1 else ""
    focal_px = lens_mm * camera.digital_zoom * max(camera.size_px) / width_mm
    return FocalLength(focal_px, relative_error, f"{lens_mm:g} mm lens, {width_mm:.3g} mm sensor{zoom}")


def _from_typed_sensor(camera: Camera, width_mm: float) -> FocalLength:
    if not camera.focal_length_mm:
        raise ScaleError(f"The photo's EXIF has no focal length to go with --sensor-width. {_OTHER_WAYS}.")
    typed = _from_sensor(camera, camera.focal_length_mm, width_mm, relative_error=0.02)
    if camera.focal_length_35mm:
        recorded = _from_35mm(camera, camera.focal_length_35mm)
        if all(abs(math.log(typed.px / recorded.px / zoom)) > 0.12 for zoom in (1, camera.digital_zoom)):
            raise ScaleError(
                f"--sensor-width ({typed.basis}) disagrees with the photo's EXIF ({recorded.basis}). "
                "Correct the width or leave it out."
            )
    return typed


def _recorded_sensor_width_mm(camera: Camera) -> float | None:
    if not camera.pixel_pitch_mm or not camera.recorded_size_px:
        return None
    long_px, short_px = camera.recorded_size_px
    if _EDITORS.search(camera.software or "") and long_px == max(camera.size_px):
        return None
    # With digital zoom some makers record the whole sensor, others the part in use.
    if camera.digital_zoom >= 1.01:
        return None
    diagonal_mm = camera.pixel_pitch_mm * math.hypot(long_px, max(short_px, long_px / 1.5))
    is_a_sensor = any(abs(diagonal_mm / known - 1) < 0.05 for known in SENSOR_DIAGONALS_MM)
    return camera.pixel_pitch_mm * long_px if is_a_sensor else None
