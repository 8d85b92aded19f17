"""Checks of a scale against common sense, and against what the photo itself shows.

A drone's gimbal angle, or foreshortened texture, can reveal a slanted view. A difference in focus can reveal a scale
marker that does not lie on the surface. Often a photo reveals neither, which is why every scale states its assumption.
`benchmarks/scale_checks.py` measures how often these checks fire, rightly and wrongly.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale.model import Polygon, Scale

# Light microscopes resolve no finer than the first limit. Beyond the second, a pixel is wider than any crack.
POSSIBLE_MM_PER_PX = (0.0005, 50.0)
USUAL_MM_PER_PX = (0.002, 5.0)
MAX_GIMBAL_SLANT_DEG = 15  # three times the tilt that a scale's error already allows for
# Square-on concrete is often stretched by 20% through its finish or the light, so only more than this counts.
MAX_TEXTURE_STRETCH = 1.35
MAX_BLUR_RATIO, MIN_TELLING_BLUR_PX = 2.2, 2.0
OFF_SURFACE_FACTOR = 1.25  # assumed: the focus does not tell how far off the surface a marker is
_NINETY_PERCENT = 1.645  # standard deviations

_TILE_PX, _MOST_TILES_A_SIDE = 64, 7
_OCTAVES = ((2.5, 5), (5, 10), (10, 20))  # in cycles across a tile
_OCTAVE_GAINS = np.array([1, 1, 1.6])  # the lens blurs alike in all directions, which dilutes the finest octave
_MIN_SPECTRAL_SLOPE, _MAX_STREAKINESS = 1.25, 0.25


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
        The scale. If it is unusual, or the photo contradicts its assumption, it has `warnings` and a larger error.
        If only the texture suggests a slant, it has a larger error and its `assumption` says so.

    Raises:
        ScaleError: If no photo of cracks can have this scale.
    """
    if warning := plausibility_warning(scale.mm_per_px):
        scale = replace(scale, warnings=(*scale.warnings, warning))
    if any(marker_differs_in_focus(rgb, outline) for outline in scale.excluded_polygons):
        warning = (
            "The marker and the surface around it are not equally sharp, so the marker may not lie on the surface. "
            "Fix it flat beside the crack, and take the photo again."
        )
        return replace(_widened(scale, OFF_SURFACE_FACTOR), warnings=(*scale.warnings, warning))
    if not scale.is_uniform or scale.source == "georeference":
        return scale
    # Nearly every surface is upright or level, so any other pitch is a slant to both kinds.
    slant_deg = abs(((camera.pitch_deg or 0) + 45) % 90 - 45)
    if slant_deg > MAX_GIMBAL_SLANT_DEG:
        warning = (
            f"The camera was pitched by {camera.pitch_deg:.0f}°, which is a slant both to a wall and to a deck, so "
            "widths may read too low. Take the photo square on, or use a marker or a known rectangle."
        )
        return replace(_widened(scale, 1 / math.cos(math.radians(slant_deg))), warnings=(*scale.warnings, warning))
    if (stretch := min(texture_stretch(rgb), 2)) > MAX_TEXTURE_STRETCH:
        slant_deg = round(math.degrees(math.acos(1 / stretch)) / 5) * 5
        doubt = f"The texture suggests a slant of about {slant_deg}°, so the intervals are widened to allow for it."
        return replace(_widened(scale, stretch), assumption=f"{scale.assumption} {doubt}")
    return scale


def texture_stretch(rgb: np.ndarray) -> float:
    """Estimate how much a photo's texture is foreshortened: 1 if it is not, and 1 / cos(slant) at a slant.

    A slant moves the whole spectrum outwards along one direction, so it shows alike in every octave. The estimate is
    the least of three octaves, since shake, brush marks and stains each affect only some of them.
    """
    if min(rgb.shape[:2]) < 2 * _TILE_PX:
        return 1.0
    tops, lefts = (
        np.linspace(0, size - _TILE_PX, min(size // _TILE_PX + 1, _MOST_TILES_A_SIDE), dtype=int)
        for size in rgb.shape[:2]
    )
    tiles = np.stack([rgb[top : top + _TILE_PX, left : left + _TILE_PX] for top in tops for left in lefts])
    tiles = np.log(tiles @ np.array([0.299, 0.587, 0.114], np.float32) + 8)
    window, regression = _window_and_regression()
    spectra = np.fft.rfft2((tiles - tiles.mean(axis=(1, 2), keepdims=True)) * window).reshape(len(tiles), -1)
    # The median over the tiles ignores cracks and joints.
    _, slope, cos_2, sin_2, cos_4, sin_4 = np.median(regression @ np.log(np.abs(spectra.T) ** 2 + 1e-9), axis=-1).T
    # Flat spectra come from rough relief, whose shading follows the light. A fourth harmonic comes from streaks.
    if -slope[:2].max() < _MIN_SPECTRAL_SLOPE:
        return 1.0
    log_stretches = 2 * (cos_2 + 1j * sin_2) / np.maximum(-slope, 1)
    if np.hypot(cos_4, sin_4).mean() > _MAX_STREAKINESS * max(abs(log_stretches[1]) / 0.6, 1):
        return 1.0
    along_shared_axis = (log_stretches * np.exp(-1j * np.angle(log_stretches.sum()))).real
    return math.exp(max((along_shared_axis * _OCTAVE_GAINS).min(), 0))


@cache
def _window_and_regression() -> tuple[np.ndarray, np.ndarray]:
    """Return a tile's window, and for each octave the matrix that fits a slope and harmonics to its log spectrum."""
    frequencies = (np.fft.rfftfreq(_TILE_PX) + 1j * np.fft.fftfreq(_TILE_PX)[:, None]).ravel() * _TILE_PX
    regression = np.zeros((len(_OCTAVES), 6, len(frequencies)), np.float32)
    for fit, (low, high) in zip(regression, _OCTAVES, strict=True):
        inside = (np.abs(frequencies) >= low) & (np.abs(frequencies) < high)
        radius, angle = np.abs(frequencies[inside]), np.angle(frequencies[inside])
        harmonics = [wave(order * angle) for order in (2, 4) for wave in (np.cos, np.sin)]
        fit[:, inside] = np.linalg.pinv(np.column_stack([np.ones_like(radius), np.log(radius), *harmonics]))
    return np.outer(*[np.hanning(_TILE_PX + 2)[1:-1]] * 2).astype(np.float32), regression


def marker_differs_in_focus(rgb: np.ndarray, outline: Polygon) -> bool:
    """Return whether the marker with this outline, in pixels, is clearly sharper or softer than the surface."""
    import cv2  # slow to import

    from crackgauge.photos.quality import assess_quality

    corners = np.array(outline)
    centre, size_px = corners.mean(axis=0), np.ptp(corners, axis=0).max()
    is_card = cv2.fillPoly(np.zeros(rgb.shape[:2], np.uint8), [corners.astype(np.int32)], 1)
    light = (rgb[_square(centre, size_px / 4)][..., 1] / np.float32(255)) ** 2.2
    card_px = _edge_blur_px(np.ptp(np.percentile(light, [5, 95])), np.percentile(np.hypot(*np.gradient(light)), 99.5))
    around = _square(centre, 1.5 * size_px)
    surface_px = assess_quality(rgb[around], is_card[around] > 0).blur_px
    if max(card_px, surface_px) < max(MAX_BLUR_RATIO * min(card_px, surface_px), MIN_TELLING_BLUR_PX):
        return False
    if card_px > surface_px:
        return True
    # A smooth surface only looks blurred. Its steepest edge, such as the crack's, tells whether it really is.
    green = cv2.extractChannel(rgb, 1)
    slopes = cv2.magnitude(*(cv2.Sobel(green, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))))
    _, steepest, _, at = cv2.minMaxLoc(slopes, 1 - is_card)
    return _edge_blur_px(np.ptp(green[_square(np.array(at), 3 * surface_px)]), steepest) > 1.5 * max(card_px, 1)


def _edge_blur_px(height: float, steepest_slope: float) -> float:
    """Return the standard deviation of the Gaussian blur that gives an edge of this height this steepest slope."""
    return float(height / max(steepest_slope, 1e-6) / math.sqrt(2 * math.pi))


def _square(centre: np.ndarray, reach_px: float) -> tuple[slice, ...]:
    return tuple(slice(max(int(middle - reach_px), 0), int(middle + reach_px) + 1) for middle in centre[::-1])


def _widened(scale: Scale, factor: float) -> Scale:
    """Return the scale with a larger error, so that its 90% interval reaches lengths `factor` times as great."""
    return replace(scale, base_error=math.hypot(scale.base_error, (factor - 1) / _NINETY_PERCENT))
