"""Simulate brightness profiles across cracks of known width, as seen through many kinds of camera.

The width network learns from these alone, so the ranges here are all that it knows of cracks, concrete and cameras.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crackgauge.width.dips import Floats

OVERSAMPLING = 3
MARGIN_PX = 8  # the filters wrap around; this much is cut from each end


@dataclass(frozen=True)
class SimulatedCracks:
    """Simulated brightness profiles across cracks, with the true width and blur of each profile.

    `profiles` has the shape (cracks, stations, samples), where a station is a measuring point along a crack.
    """

    profiles: Floats
    width_px: Floats
    blur_px: Floats


class _Draws:
    """A source of random numbers that broadcast over arrays of shape (cracks, stations, samples).

    A method draws one number for each crack or, if `each` is true, for each measuring point (station) of each crack.
    """

    def __init__(self, rng: np.random.Generator, cracks: int, stations: int) -> None:
        self.rng, self.cracks, self.stations = rng, cracks, stations

    def uniform(self, low: float, high: float, each: bool = False) -> NDArray:
        return low + (high - low) * self.rng.random((self.cracks, self.stations if each else 1, 1), np.float32)

    def log_uniform(self, low: float, high: float, each: bool = False) -> NDArray:
        return low * (high / low) ** self.uniform(0, 1, each)

    def chance(self, share: float, each: bool = False) -> NDArray:
        return self.uniform(0, 1, each) < share

    def normal(self, samples: int = 1) -> NDArray:
        return self.rng.standard_normal((self.cracks, self.stations, samples), np.float32)

    def side(self) -> NDArray:
        return np.sign(self.uniform(-1, 1))

    def field(self, samples: int, grain_px: NDArray) -> NDArray:
        """Return noise of unit variance, with most of its power at scales above `grain_px`."""
        frequency = np.fft.rfftfreq(samples).astype(np.float32)
        gain = (1 + (2 * np.pi * grain_px * frequency) ** 2) ** -self.uniform(0.35, 1)
        gain /= np.sqrt((gain**2).mean(axis=-1, keepdims=True))
        return _filtered(self.normal(samples), gain)


def simulate_cracks(
    rng: np.random.Generator, widths_px: NDArray, stations: int, length_px: int, off_centre_px: float
) -> SimulatedCracks:
    """Simulate brightness profiles across cracks. One crack's profiles share a camera, a surface and a crack floor.

    Args:
        rng: The source of randomness.
        widths_px: Each crack's typical width. The widths of its profiles vary around that.
        stations: The number of measuring points along each crack, each of which gives one profile.
        length_px: The number of samples in a profile.
        off_centre_px: The greatest distance of the crack from a profile's middle.
    """
    draw = _Draws(rng, len(widths_px), stations)
    typical_px = widths_px.astype(np.float32)[:, None, None]
    variation = draw.uniform(0.03, 0.45) / (1 + typical_px / 25)
    width_px = typical_px * np.exp(variation * np.clip(draw.normal(), -1.8, 1.8))
    samples = 16 * int(np.ceil((length_px + 2 * MARGIN_PX) / 16))
    pixels = (np.arange(samples * OVERSAMPLING, dtype=np.float32) - OVERSAMPLING // 2) / OVERSAMPLING
    across_px = pixels - (MARGIN_PX + (length_px - 1) / 2) - off_centre_px * draw.uniform(-1, 1, each=True)
    # Some pictures were mixed and blurred as grey values, not as light: resized ones, and many renders.
    gamma = np.where(draw.chance(0.12), 1, np.where(draw.chance(0.6), 2.2, draw.uniform(1.2, 2.6)))
    stark = draw.chance(0.2)  # an open, nearly black crack, through a contrasty curve and sharpening
    gamma = np.where(stark, np.float32(2.2), gamma)
    steepness = np.where((gamma > 1.7) & draw.chance(0.45), draw.uniform(1.0, 1.6), 1)
    steepness = np.where(stark, draw.uniform(1.4, 2.0), steepness)
    light = _scene(draw, across_px, width_px, gamma, stark)
    light, lens_px = _through_lens(draw, light, typical_px)
    grey, processing_px = _developed(draw, light, gamma, steepness, stark)
    truths = np.broadcast_arrays(width_px, np.hypot(lens_px, processing_px))
    return SimulatedCracks(grey[..., MARGIN_PX : MARGIN_PX + length_px], *(truth[..., 0] for truth in truths))


def _filtered(values: NDArray, gain: NDArray) -> NDArray:
    return np.fft.irfft(np.fft.rfft(values) * gain, values.shape[-1])


def _gaussian(frequency: NDArray, sigma_px: NDArray) -> NDArray:
    return np.exp(np.maximum(-2 * (np.pi * sigma_px * frequency) ** 2, -30))


def _band(across_px: NDArray, width_px: NDArray, soft_px: NDArray | float = 1 / OVERSAMPLING) -> NDArray:
    """Return the share of each sample that is covered by a strip of this width, centred where `across_px` is zero."""
    return np.clip((width_px / 2 - np.abs(across_px)) / soft_px + 0.5, 0, np.minimum(1, width_px / soft_px))


def _scene(draw: _Draws, across_px: NDArray, width_px: NDArray, gamma: NDArray, stark: NDArray) -> NDArray:
    """Return the linear light that leaves the surface at each position across the crack. Plain concrete gives 1.

    Random contrasts are chosen as grey values, and converted to linear light with `gamma`.
    """
    samples = across_px.shape[-1] // OVERSAMPLING
    outside_px = np.abs(across_px) - width_px / 2
    texture = draw.log_uniform(0.01, 0.13) * draw.field(samples, draw.log_uniform(0.4, 8))
    shade = np.repeat(texture, OVERSAMPLING, axis=-1)

    halo_px = draw.log_uniform(1.5, 10) + 0.3 * width_px
    halo = draw.chance(0.25) * draw.uniform(-0.22, 0.06) * draw.uniform(0.5, 1.3, each=True)
    shade += halo / (1 + (outside_px.clip(min=0) / halo_px) ** 2) ** 2
    # A damp or rusty band, which need not be centred on the crack.
    damp_px = draw.log_uniform(1, 25) * draw.uniform(0.7, 1.3, each=True)
    damp = draw.chance(0.25) * draw.uniform(0.08, 0.55) * draw.uniform(0.8, 1.15, each=True)
    beside_px = across_px - draw.uniform(-0.7, 0.7) * damp_px
    shade -= damp * _band(beside_px, width_px + 2 * damp_px, 0.5 + damp_px * draw.log_uniform(0.15, 1.5))
    lip_px = draw.log_uniform(0.4, 2) + draw.uniform(0, 0.1) * width_px
    lip = draw.chance(0.25) * draw.uniform(0, 0.25) * draw.uniform(0.3, 1.3, each=True)
    shade += lip * _band(across_px - draw.side() * (width_px + lip_px) / 2, lip_px)
    chip_px = draw.uniform(0.1, 0.6, each=True) * width_px**0.7
    chip = draw.chance(0.25) * draw.chance(0.4, each=True) * draw.uniform(0.05, 0.35, each=True)
    shade -= chip * _band(across_px - np.sign(draw.normal()) * (width_px + chip_px) / 2, chip_px)
    shadow_at_px = draw.chance(0.7) * (width_px / 2 + 6) * draw.normal()
    shadow = draw.chance(0.14) * draw.uniform(-0.6, 0.6) * draw.uniform(0, 1)
    shade += shadow * np.clip((across_px - shadow_at_px) / draw.log_uniform(0.5, 12), -0.5, 0.5)
    # A pit, or another crack.
    other_px = draw.log_uniform(0.4, 5, each=True)
    other_at_px = np.sign(draw.normal()) * ((width_px + other_px) / 2 + draw.uniform(2, 14, each=True))
    other = (draw.uniform(0, 1, each=True) < draw.log_uniform(0.02, 0.7)) * draw.uniform(0, 1, each=True) ** 2
    surface = np.exp(gamma * shade) * (1 - other * _band(across_px - other_at_px, other_px))

    # Open cracks are nearly black; shallow, dusty or filled ones are not, and wide ones let light in.
    palest = np.where(stark, 0.3, np.where(draw.chance(0.4), 0.4, 0.56) + 0.1 * np.minimum(width_px / 10, 1))
    floor = (0.05 + (palest - 0.05) * draw.uniform(0, 1)) * np.exp(draw.uniform(0, 0.2) * draw.normal())
    rubble = draw.chance(0.6) * draw.uniform(0, 0.25) * draw.field(samples, draw.log_uniform(0.5, 8))
    lit_wall = draw.chance(0.3) * draw.uniform(-0.7, 0.7) * np.clip(2 * across_px / width_px, -1, 1)
    floor = np.minimum(floor * np.exp(np.repeat(rubble, OVERSAMPLING, axis=-1) + lit_wall), 0.85) ** gamma
    dust = draw.chance(0.3) * draw.uniform(0, 0.25) * np.abs(draw.normal()).clip(max=2.5) / (1 + (width_px / 5) ** 2)
    floor = np.where(draw.chance(0.5), floor * surface, floor)
    floor += ~stark * dust * (surface - floor)
    return surface + (floor - surface) * _band(across_px, width_px)


def _through_lens(draw: _Draws, light: NDArray, typical_px: NDArray) -> tuple[NDArray, NDArray]:
    """Blur the light as a lens would. Return the light on each pixel, and the blur's standard deviation in pixels."""
    frequency = np.fft.rfftfreq(light.shape[-1], 1 / OVERSAMPLING).astype(np.float32)
    soft = draw.uniform(0, 1) < np.clip(0.15 + 0.07 * typical_px, 0, 0.45)
    sigma_px = np.where(soft, draw.log_uniform(0.8, 2.6), draw.log_uniform(0.35, 1.1))
    sigma_px = np.where(draw.chance(0.07) & (typical_px > 1.5), draw.log_uniform(2, 6), sigma_px)
    # Part of the variance may come from defocus or shake, which spread light evenly; a disc is nearly two boxes.
    even = draw.chance(0.35) * draw.uniform(0.3, 0.95)
    second = draw.chance(0.65) * 0.15
    gain = _gaussian(frequency, sigma_px * np.sqrt(1 - even)) * np.sinc(frequency)
    for share in (second, 1 - second):
        gain *= np.sinc(frequency * sigma_px * np.sqrt(12 * even * share)).astype(np.float32)
    flare = draw.chance(0.35) * draw.uniform(0, 0.2)
    gain *= 1 - flare + flare * _gaussian(frequency, sigma_px * draw.uniform(2, 5))
    return _filtered(light, gain)[..., OVERSAMPLING // 2 :: OVERSAMPLING], np.sqrt(sigma_px**2 + 1 / 12)


def _developed(
    draw: _Draws, light: NDArray, gamma: NDArray, steepness: NDArray, stark: NDArray
) -> tuple[NDArray, NDArray]:
    """Apply a camera's tone curve, noise, smoothing and sharpening. Return the grey values and the smoothing's blur."""
    exposed = (light * draw.uniform(0.35, 0.8) ** gamma).clip(min=0)
    toe = draw.chance(0.5) * 0.055 * (gamma > 1.7)  # as in sRGB
    grey = np.clip((1 + toe) * (exposed + (toe / (1 + toe)) ** gamma) ** (1 / gamma) - toe, 1e-4, 0.9999)
    grey = 1 / (1 + ((1 - grey) / grey) ** steepness)
    lifted = ~stark * draw.chance(0.15) * draw.uniform(0, 0.1)
    grey = 255 * (lifted + (1 - lifted) * grey) + draw.log_uniform(0.3, 4) * draw.normal(light.shape[-1])

    frequency = np.fft.rfftfreq(light.shape[-1]).astype(np.float32)
    # Denoising, resizing, and averaging along a ragged edge all blur grey values.
    smoothing_px = draw.chance(0.6) * draw.uniform(0.1, 0.5) * draw.uniform(0.6, 1.4, each=True)
    smoothing_px = np.where(draw.chance(0.04), draw.log_uniform(0.6, 2.5), smoothing_px)
    amount = (stark | draw.chance(0.6)) * draw.uniform(0.1, 1.2)
    gain = _gaussian(frequency, smoothing_px) * (1 + amount * (1 - _gaussian(frequency, draw.log_uniform(0.6, 2.2))))
    grey = np.clip(_filtered(grey, gain), 0, 255)
    return (grey + 0.25 * draw.normal(grey.shape[-1])).clip(min=0).astype(np.float32), smoothing_px
