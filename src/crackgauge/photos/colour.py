"""Converting stored pixel values to 8-bit sRGB, by their bit depth and their ICC profile."""

from functools import lru_cache

import cv2
import numpy as np

from crackgauge.errors import PhotoError

_SENSOR_BITS = (8, 10, 12, 14)
_HOT_PIXEL_SHARE = 1e-4
_STRIP_PX = 500_000
# Greys, and greys tinted as far as concrete is. A profile that leaves these alone makes no difference to a width.
_TINTS = np.array([[0, 0, 0], [12, 0, -12], [-12, 0, 12]])
_PROBE = (np.arange(16, 241, 16)[:, None, None] + _TINTS).astype(np.uint8)
_GREY_TOLERANCE, _TINT_TOLERANCE = 1, 6
_SPACES = {b"GRAY": "gray", b"RGB ": "rgb", b"CMYK": "cmyk"}


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert a grey, RGB or RGBA array of 8 or 16 bits to 8-bit RGB. Raises `PhotoError` for any other array."""
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
    if not is_image or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
        raise PhotoError(
            "A photo must be a uint8 or uint16 array of shape (rows, columns) or (rows, columns, 3), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    colours = np.atleast_3d(pixels)[..., :3]
    return to_srgb(colours, bits_in_use(colours))


def bits_in_use(samples: np.ndarray, no_data_value: int | None = None) -> int:
    """Return the smallest of 8, 10, 12, 14 and 16 bits that holds the pixel values.

    A few hot pixels and the no-data value are ignored.
    """
    if samples.dtype.itemsize == 1:
        return 8
    step = max(int((samples.size / 1e6) ** 0.5), 1)
    values = samples[::step, ::step]
    values = values[values != no_data_value]
    return next((bits for bits in _SENSOR_BITS if (values >= 2**bits).sum() <= _HOT_PIXEL_SHARE * values.size), 16)


def to_srgb(samples: np.ndarray, bits: int = 8, profile: bytes | None = None, is_inverted: bool = False) -> np.ndarray:
    """Convert stored values to an 8-bit sRGB array of shape (rows, columns, 3).

    Args:
        samples: Integers of shape (rows, columns, 1) for grey, (rows, columns, 3) for RGB, or 4 channels for CMYK.
        bits: The bit depth whose greatest value stands for white.
        profile: The file's ICC profile. Without one that can be applied, the values are taken to be sRGB already.
        is_inverted: Whether zero stands for white.
    """
    bands = samples.shape[2]
    space = _space_to_convert(profile, bands) if profile else None
    if samples.dtype == np.uint8 and bands < 4 and (bits, space, is_inverted) == (8, None, False):
        return np.ascontiguousarray(samples) if bands == 3 else cv2.cvtColor(samples, cv2.COLOR_GRAY2RGB)
    white = 2**bits - 1
    rgb = np.empty((*samples.shape[:2], 3), np.uint8)
    step = max(_STRIP_PX // samples.shape[1], 1)  # in strips, an orthophoto needs no further copies
    for top in range(0, len(samples), step):
        strip = samples[top : top + step]
        strip = strip if (strip.dtype, bits) == (np.uint8, 8) else np.clip(strip.astype(np.int32), 0, white)
        strip = white - strip if is_inverted else strip
        if profile and space:
            strip = strip if strip.dtype == np.uint8 else (strip * (65535 / white)).astype(np.uint16)
            strip = _apply_profile(strip, profile, space)
        else:
            strip = strip >> (bits - 8) if bits >= 8 else strip * 255 // white
            if bands == 4:
                strip = np.rint((255 - strip[..., :3]) * (1 - strip[..., 3:] / 255))
        rgb[top : top + step] = (
            cv2.cvtColor(strip.astype(np.uint8), cv2.COLOR_GRAY2RGB) if strip.shape[2] == 1 else strip
        )
    return rgb


def gamma_profile(gamma: float) -> bytes:
    """Return an ICC profile with sRGB's primaries, in which light is the stored value to the power of `gamma`."""
    import imagecodecs

    primaries = (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)
    return imagecodecs.cms_profile("rgb", whitepoint=(0.3127, 0.329, 1), primaries=primaries, gamma=gamma)


@lru_cache(maxsize=16)
def _space_to_convert(profile: bytes, bands: int) -> str | None:
    """Return an ICC profile's colour space, or None if the pixels should be used without conversion.

    That is so for an unusable profile, and for one that barely differs from sRGB on grey concrete, such as Display P3.
    """
    space = _SPACES.get(profile[16:20])
    if (space, bands) not in (("gray", 1), ("rgb", 1), ("rgb", 3), ("cmyk", 4)):
        return None
    probe = np.dstack([_PROBE, _PROBE])[..., :bands]
    try:
        converted = _apply_profile(probe, profile, str(space))
    except RuntimeError:  # viewers also ignore a broken profile
        return None
    change = np.abs(converted - probe[..., :3].astype(int))
    return space if bands == 4 or change[:, 0].max() > _GREY_TOLERANCE or change.max() > _TINT_TOLERANCE else None


def _apply_profile(samples: np.ndarray, profile: bytes, space: str) -> np.ndarray:
    import imagecodecs

    if samples.shape[2] == 1:  # a table of every value is faster
        values = np.arange(np.iinfo(samples.dtype).max + 1, dtype=samples.dtype)[None]
        source, flags = values if space == "gray" else np.dstack([values] * 3), imagecodecs.CMS.FLAGS.NOOPTIMIZE
    else:
        source, flags = np.ascontiguousarray(samples), None
    srgb = imagecodecs.cms_profile("srgb")
    rgb = imagecodecs.cms_transform(
        source, profile, srgb, colorspace=space, outcolorspace="rgb", outdtype=np.uint8, flags=flags
    )
    return rgb[0, samples[..., 0]] if samples.shape[2] == 1 else rgb
