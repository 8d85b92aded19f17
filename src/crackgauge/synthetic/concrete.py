"""Surfaces to render on: procedural concrete, or a crack-free photo."""

from collections.abc import Sequence
from itertools import product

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


def quilted_albedo(rng: np.random.Generator, photos: Sequence[np.ndarray], side_px: int) -> np.ndarray:
    """Blend small crack-free photos of one surface into a square albedo, at their own resolution and without seams."""
    patch_px = min(side for photo in photos for side in photo.shape[:2])
    step_px = patch_px - patch_px // 4
    ramp = np.minimum(np.arange(1, patch_px + 1), np.arange(patch_px, 0, -1)).clip(max=patch_px // 4)
    weight = np.outer(ramp, ramp).astype(np.float32)[..., None]
    patches = [photo_albedo(photo[:patch_px, :patch_px]) + np.float32(1e-3) for photo in photos]
    grain, power = (np.zeros((side_px + patch_px, side_px + patch_px, 3), np.float32) for _ in range(2))
    for top, left in product(range(0, side_px, step_px), repeat=2):
        patch = np.log(np.rot90(patches[rng.integers(len(patches))], int(rng.integers(4))))
        where = np.s_[top : top + patch_px, left : left + patch_px]
        grain[where] += weight * (patch - patch.mean(axis=(0, 1)))
        power[where] += weight**2  # dividing by its root keeps the contrast where two patches blend
    colour = np.mean([patch.mean(axis=(0, 1)) for patch in patches], axis=0)
    return colour * np.exp(grain[:side_px, :side_px] / np.sqrt(power[:side_px, :side_px]))
