"""Simple photos of cracks whose widths are known exactly."""

import cv2
import numpy as np
import pytest
from hypothesis import strategies as st

from crackgauge.synthetic import Optics
from crackgauge.width import measure_along, summarise

OPTICS = Optics(blur_px=0.6, noise=0.004, contrast=0.6, sharpening=0.5, jpeg_quality=None)
widths = st.floats(np.log(0.5), np.log(60)).map(np.exp)
seeds = st.integers(0, 1000)


def cover(distance_px, width_px):
    return np.clip(width_px / 2 - np.abs(distance_px) + 0.5, 0, np.minimum(width_px, 1))


def photo(covered, seed=0, optics=OPTICS, shade=1.0):
    light = (0.3 * shade * (1 - 0.97 * covered)).astype(np.float32)
    return optics.develop(cv2.merge([light] * 3), np.random.default_rng(seed))


def straight(width_px, angle=0.3, size=240, **options):
    """A photo of a straight crack through its middle, and a line along it."""
    along = np.array([np.cos(angle), np.sin(angle)])
    y, x = np.mgrid[:size, :size] - size / 2
    line = size / 2 + np.outer(np.arange(-60, 61), along)
    return photo(cover(y * along[0] - x * along[1], width_px), **options), line


def profile(width_px, seed=0, length=None):
    length = length or int(31 + 2 * width_px)
    across = np.arange(length) - length / 2 + np.random.default_rng(seed).uniform(-1, 1)
    return photo(np.tile(cover(across, width_px), (5, 1)), seed)[..., 1].mean(axis=0)


def mean_px(*arguments):
    return summarise([measure_along(*arguments)]).mean.value


def close_to(width_px):
    return pytest.approx(width_px, abs=min(0.4 * width_px, 0.7))
