"""Computes a four-channel model's extra input: each pixel's crack probability, from sliding-window classifiers.

This is the method of paper 2 in `docs/reproducing.md`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from crackgauge.detection.spec import Normalisation
from crackgauge.detection.tiles import Network, RunEach, normalise, resize, sigmoid
from crackgauge.threads import across_cores


@dataclass(frozen=True)
class Member:
    """One crack classifier of a sliding-window ensemble. It sees windows `window_px` a side, resized to `input_px`."""

    network: Network
    window_px: int
    input_px: int
    batch_size: int = 16  # small enough that a CPU keeps the activations in its cache
    run_each: RunEach = across_cores


def window_starts(size: int, window_px: int, step_px: int | None = None) -> list[int]:
    """Return where windows start along an axis: half a window or `step_px` apart, with the last at the far edge."""
    last = max(size - window_px, 0)
    return [*range(0, last, step_px or window_px // 2), last]


def _batch(windows: Sequence[np.ndarray], input_px: int, normalisation: Normalisation) -> np.ndarray:
    """Resize and normalise windows as one tall picture, which is far quicker than one at a time."""
    planes = normalise(np.concatenate([resize(window, (input_px, input_px)) for window in windows]), normalisation)
    return np.ascontiguousarray(planes.reshape(3, -1, input_px, input_px).swapaxes(0, 1))


def _averaging_matrix(size: int, window_px: int) -> np.ndarray:
    """Return the (pixels, windows) matrix that averages, along one axis, the windows that cover each pixel."""
    offsets = np.arange(size)[:, None] - np.array(window_starts(size, window_px))
    covers = ((offsets >= 0) & (offsets < window_px)).astype(np.float32)
    return covers / covers.sum(axis=1, keepdims=True)


def member_map(rgb: np.ndarray, member: Member, normalisation: Normalisation) -> np.ndarray:
    """Return one classifier's probability of a crack at each of the photo's pixels."""
    side = member.window_px
    tops, lefts = (window_starts(size, side) for size in rgb.shape[:2])
    windows = [rgb[top : top + side, left : left + side] for top, left in product(tops, lefts)]
    batches = [windows[first : first + member.batch_size] for first in range(0, len(windows), member.batch_size)]
    logits = list(member.run_each(lambda batch: member.network(_batch(batch, member.input_px, normalisation)), batches))
    probabilities = sigmoid(np.concatenate(logits)).reshape(len(tops), len(lefts))
    down, across = (_averaging_matrix(size, side) for size in rgb.shape[:2])
    return down @ (probabilities @ across.T)


def with_probability_map(rgb: np.ndarray, members: Sequence[Member], normalisation: Normalisation) -> np.ndarray:
    """Return the photo with a fourth channel: the classifiers' mean crack probability, scaled to 0 to 255."""
    total = sum(member_map(rgb, member, normalisation) for member in members)
    return np.dstack([rgb, cv2.convertScaleAbs(total, alpha=255 / len(members))])
