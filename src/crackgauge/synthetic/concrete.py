"""Surfaces to render on: procedural concrete, or a crack-free photo."""

import cv2
import numpy as np

from crackgauge.synthetic.camera import to_linear
from crackgauge.synthetic.noise import log_uniform, smooth_field


def concrete(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return random concrete as a linear RGB albedo: mottled, sandy, and sometimes with streaks, stones and pores."""
    grain, clouds = log_uniform(rng, 0.015, 0.11), log_uniform(rng, 0.015, 0.07)
    shade = grain * smooth_field(rng, shape, rng.uniform(1.0, 2.2))
    shade += 0.6 * grain * smooth_field(rng, shape, 4.0)
    for period in (9, 22, 60, 170):
        shade += clouds * rng.uniform(0.5, 1.3) * smooth_field(rng, shape, period)
    if rng.random() < 0.35:  # rain or boards
        shade += rng.uniform(0.02, 0.08) * smooth_field(rng, shape, log_uniform(rng, 3, 25), stretch=20)
    if rng.random() < 0.4:  # aggregate that shows through
        stones = smooth_field(rng, shape, log_uniform(rng, 3, 14)) + 0.3 * smooth_field(rng, shape, 2.5)
        shade += rng.uniform(0.1, 0.5) * np.sign(stones) * np.clip(3 * (np.abs(stones) - rng.uniform(0.8, 1.6)), 0, 1)
    for _ in range(rng.integers(3)):  # pores, with a lit rim on one side
        pores = np.clip(3 * (smooth_field(rng, shape, log_uniform(rng, 2, 9)) - rng.uniform(2.1, 2.9)), 0, 1)
        shade += 0.25 * np.roll(pores, (2, 1), axis=(0, 1)) - rng.uniform(0.7, 2.0) * pores

    warmth = rng.normal(0.05, 0.1) + 0.025 * smooth_field(rng, shape, 90)
    light = rng.uniform(0.18, 0.55) * np.exp(shade)
    return cv2.merge([light * (1 + warmth), light * (1 + 0.2 * warmth), light * (1 - warmth)])


def photo_albedo(rgb: np.ndarray) -> np.ndarray:
    """Convert a crack-free 8-bit sRGB photo to a linear RGB albedo, on which cracks can be rendered."""
    return to_linear(np.ascontiguousarray(rgb))
