"""The map from a photo's pixels to millimetres on a flat surface."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Projection:
    """Radial lens distortion is undone, then a homography applied.

    Both act on coordinates that are 0 at the photo's centre and 1 from it at the corners. The homography, row by
    row, has a denominator of 1 where the scale was taken; elsewhere it is that distance over the distance there.
    """

    size_px: tuple[int, int]
    homography: tuple[float, ...]
    distortion: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def uniform(cls, mm_per_px: float, size_px: tuple[int, int]) -> "Projection":
        """Keeps the origin at pixel (0, 0)."""
        step_mm = mm_per_px * half_diagonal_px(size_px)
        x_mm, y_mm = (mm_per_px * centre_px(size_px)).tolist()
        return cls(size_px, (step_mm, 0.0, x_mm, 0.0, step_mm, y_mm, 0.0, 0.0, 1.0))

    def scaled(self, factor: float) -> "Projection":
        return replace(self, homography=(*(factor * entry for entry in self.homography[:6]), *self.homography[6:]))

    def to_mm(self, points: ArrayLike) -> np.ndarray:
        x, y, nearness = self._homogeneous(points)
        return np.column_stack([x, y]) / np.where(nearness > 0, nearness, np.nan)[:, None]

    def nearness(self, points: ArrayLike) -> np.ndarray:
        """Falls to 0 at the surface's horizon."""
        return self._homogeneous(points)[2]

    def jacobians(self, points: ArrayLike) -> np.ndarray:
        """(N, 2, 2): the columns are the millimetres moved on the surface per pixel in x and in y."""
        at = as_points(points)
        return np.stack([self.to_mm(at + half) - self.to_mm(at - half) for half in np.eye(2) / 2], axis=-1)

    def _homogeneous(self, points: ArrayLike) -> np.ndarray:
        x, y = centred(points, self.size_px).T
        radius_squared = x * x + y * y
        stretch = 1 + radius_squared * (self.distortion[0] + radius_squared * self.distortion[1])
        return np.reshape(self.homography, (3, 3)) @ np.stack([x * stretch, y * stretch, np.ones_like(x)])


def as_points(points: ArrayLike) -> np.ndarray:
    return np.asarray(points, dtype=np.float64).reshape(-1, 2)


def centre_px(size_px: tuple[int, int]) -> np.ndarray:
    return (np.array(size_px) - 1) / 2


def half_diagonal_px(size_px: tuple[int, int]) -> float:
    return math.hypot(*size_px) / 2


def centred(points: ArrayLike, size_px: tuple[int, int]) -> np.ndarray:
    return (as_points(points) - centre_px(size_px)) / half_diagonal_px(size_px)
