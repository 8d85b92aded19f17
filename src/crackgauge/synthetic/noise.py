"""Smooth random curves and fields, and the random draws that the renderer shares."""

import cv2
import numpy as np


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number between `low` and `high` whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_curve(rng: np.random.Generator, count: int, period: float) -> np.ndarray:
    """Return `count` values of smooth noise with a standard deviation near 1, varying over `period` samples."""
    position = np.arange(count) / period + rng.random()
    knots = rng.standard_normal(int(position[-1]) + 2)
    index = position.astype(int)
    share = position - index
    share = share * share * (3 - 2 * share)
    return knots[index] * (1 - share) + knots[index + 1] * share


def smooth_field(rng: np.random.Generator, shape: tuple[int, int], period: float, stretch: float = 1.0) -> np.ndarray:
    """Return smooth 2-D noise with a standard deviation near 1.

    It varies over `period` pixels horizontally, and over `stretch` times as many vertically.
    """
    height, width = shape
    knots = rng.standard_normal((int(height / period / stretch) + 2, int(width / period) + 2), dtype=np.float32)
    return cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)


def normals(points: np.ndarray) -> np.ndarray:
    """Return a polyline's unit normal at each point. They point to the side of a `Stroke`'s `right_mm`."""
    dx, dy = np.gradient(points, axis=0).T
    return np.stack([-dy, dx], axis=1) / np.maximum(np.hypot(dx, dy), 1e-12)[:, None]


def walk(start: np.ndarray | tuple[float, float], headings: np.ndarray, step: float) -> np.ndarray:
    """Return the points reached by stepping from `start` along each heading, in radians."""
    moves = step * np.stack([np.cos(headings), np.sin(headings)], axis=1)
    return np.asarray(start) + np.cumsum(moves, axis=0) - moves[0]


def ragged_outline(rng: np.random.Generator, centre: np.ndarray, radius: float, raggedness: float) -> np.ndarray:
    """Return a closed outline around `centre`. It is an ellipse at a raggedness of 0, and like a coast at 0.5."""
    count = int(np.clip(raggedness * 400, 16, 160))
    harmonics = np.abs(np.fft.fftfreq(count, 1 / count)) + 1
    spectrum = raggedness * (rng.standard_normal(count) + 1j * rng.standard_normal(count)) / harmonics**1.4
    spectrum[[0, 1, -1]] = 0, 1, rng.uniform(0, 0.35)
    outline = radius * count * np.fft.ifft(spectrum) * np.exp(1j * rng.uniform(0, 7))
    return centre + np.stack([outline.real, outline.imag], axis=1)
