"""Point transforms between pictures (3 x 3 homographies and 2 x 3 affine maps), and from pixels to millimetres."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.scale import Scale


def shrinking(reduction: float) -> np.ndarray:
    """Return the homography from a picture's pixels to those of a copy that is `reduction` times smaller."""
    offset = 0.5 / reduction - 0.5
    return np.array([[1 / reduction, 0, offset], [0, 1 / reduction, offset], [0, 0, 1]])


def similarity(factor: complex, shift: complex = 0) -> np.ndarray:
    """Return the homography that multiplies each point x + iy by `factor`, and adds `shift`."""
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])


def transformed(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """Apply a homography to (..., 2) points. Points beyond the horizon land far outside any photo."""
    moved = points @ homography[:, :2].T + homography[:, 2]
    return np.where(moved[..., 2:] > 1e-6, moved[..., :2] / np.maximum(moved[..., 2:], 1e-6), -1e9)


def stretches(homography: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return a homography's largest and smallest magnification at a point. A mirror makes the second negative."""
    origin, *neighbours = transformed(point + np.array([[0, 0], [1, 0], [0, 1]]), homography)
    jacobian = np.array(neighbours) - origin
    return np.linalg.svd(jacobian, compute_uv=False) * (1, np.sign(np.linalg.det(jacobian)))


def apply(maps: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply affine maps of shape (..., 2, 3) to points of shape (..., 2)."""
    return (maps[..., :2] @ points[..., None])[..., 0] + maps[..., 2]


def as_square(maps: np.ndarray) -> np.ndarray:
    """Turn affine maps of shape (..., 2, 3) into 3 x 3 matrices, which can be multiplied and inverted."""
    return np.concatenate([maps, np.broadcast_to([0, 0, 1], (*maps.shape[:-2], 1, 3))], axis=-2)


def spread_points(shape: tuple[int, ...], count: int = 48) -> np.ndarray:
    """Return `count` x `count` points (x, y), evenly spread over a picture of this shape."""
    shares = (np.arange(count) + 0.5) / count
    return np.dstack(np.meshgrid(shares * shape[1], shares * shape[0])).reshape(-1, 2) - 0.5


def warped(
    pixels: np.ndarray, source_of: Callable[[np.ndarray], np.ndarray], shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Resample a picture through a smooth mapping.

    Args:
        pixels: The source picture.
        source_of: Takes (..., 2) points of the result, and gives their positions in the source.
        shape: The result's rows and columns.

    Returns:
        The new picture, and a mask of its pixels that lie inside the source.
    """
    # The map is smooth, so it is computed at every few pixels. Resizing takes those for the middles of blocks.
    block = 8
    x, y = np.meshgrid(*((np.arange(-1, side // block + 2) + 0.5) * block - 0.5 for side in shape[::-1]))
    sources = cv2.resize(source_of(np.dstack([x, y])).clip(-1e5, 1e5).astype(np.float32), None, fx=block, fy=block)
    sources = np.ascontiguousarray(sources[block : block + shape[0], block : block + shape[1]])
    inside = cv2.inRange(sources, (-0.5, -0.5), (pixels.shape[1] - 0.5, pixels.shape[0] - 0.5)) > 0
    return cv2.remap(pixels, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), inside


def nearest(points: np.ndarray, among: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to, and the indices of, each point's `count` nearest neighbours, nearest first."""
    squares, indices = cv2.batchDistance(
        points.astype(np.float32), among.astype(np.float32), -1, normType=cv2.NORM_L2SQR, K=min(count, len(among))
    )
    return np.sqrt(squares), indices


def closest(points: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance to, and the index of, each point's nearest neighbour in `among`."""
    distances, indices = nearest(points, among, 1)
    return distances[:, 0], indices[:, 0]


@dataclass(frozen=True, eq=False)
class LocalScale:
    """Millimetres per pixel across and along a crack at each of its points, and their relative error."""

    across: np.ndarray
    along: np.ndarray
    error: np.ndarray

    @classmethod
    def at(cls, points: np.ndarray, tangents: np.ndarray, scale: Scale | None) -> "LocalScale":
        """Evaluate a scale at N x 2 points with these unit tangents. The values are NaN where there is no scale."""
        if scale is None:
            return cls(*np.full((3, len(points)), np.nan))
        along = np.linalg.norm(scale.to_mm(points + tangents / 2) - scale.to_mm(points - tangents / 2), axis=1)
        return cls(scale.mm_per_px_across(points, tangents), along, scale.relative_error(points))
