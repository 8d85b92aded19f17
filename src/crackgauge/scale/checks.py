"""Checks of a scale against common sense, and against what the photo itself shows."""

import math
from dataclasses import replace

import numpy as np

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale.model import Scale

# Light microscopes resolve no finer than the first limit. Beyond the second, a pixel is wider than any crack.
POSSIBLE_MM_PER_PX = (0.0005, 50.0)
USUAL_MM_PER_PX = (0.002, 5.0)
MAX_GIMBAL_SLANT_DEG = 15  # three times the tilt that a scale's error already allows for
_NINETY_PERCENT = 1.645  # standard deviations


def plausibility_warning(mm_per_px: float) -> str | None:
    """Return a warning if a pixel of this size is unusual in a photo of cracks. Raise `ScaleError` if it is absurd."""
    low, high = POSSIBLE_MM_PER_PX
    if not low <= mm_per_px <= high:
        raise ScaleError(
            f"The scale: mm per pixel must be from {low:g} to {high:g}, so {mm_per_px:.4g} is not plausible "
            "for a photo of cracks. Check the figures and their units."
        )
    if mm_per_px > USUAL_MM_PER_PX[1]:
        return f"The scale of {mm_per_px:.4g} mm per pixel is unusually coarse. Check that it is not pixels per mm."
    if mm_per_px < USUAL_MM_PER_PX[0]:
        return f"The scale of {mm_per_px:.4g} mm per pixel is as fine as a microscope's. Check its unit."
    return None


def checked_scale(scale: Scale, rgb: np.ndarray, camera: CameraInfo) -> Scale:
    """Check a scale against the photo that it is for.

    Args:
        scale: A scale from any source.
        rgb: The upright photo.
        camera: What the photo's metadata say.

    Returns:
        The scale, with `warnings` and a larger error if it is unusual or the photo contradicts its assumption.

    Raises:
        ScaleError: If no photo of cracks can have this scale.
    """
    if warning := plausibility_warning(scale.mm_per_px):
        scale = _doubted(scale, warning)
    if scale.is_uniform and scale.source != "georeference" and camera.pitch_deg is not None:
        # Nearly every surface is upright or level, so any other pitch is a slant to both kinds.
        slant_deg = abs((camera.pitch_deg + 45) % 90 - 45)
        if slant_deg > MAX_GIMBAL_SLANT_DEG:
            evidence = f"The camera was pitched by {camera.pitch_deg:.0f}°, which is a slant to a wall and to a deck."
            scale = _doubted(scale, f"{evidence} {_RETAKE}", 1 / math.cos(math.radians(slant_deg)))
    return scale


_RETAKE = "Widths may read too low. Take the photo square on, or use a marker or the corners of a known rectangle."


def _doubted(scale: Scale, warning: str, factor: float = 1.0) -> Scale:
    """Add a warning, and widen the error until the 90% interval reaches lengths that are `factor` times as great."""
    error = math.hypot(scale.base_error, (factor - 1) / _NINETY_PERCENT)
    return replace(scale, base_error=error, warnings=(*scale.warnings, warning))
