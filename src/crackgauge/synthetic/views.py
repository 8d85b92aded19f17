"""Cuts a picture of a whole wall into overlapping, tilted and relit photos, whose true places are known.

Positions on the wall are pixels of that picture. The wall may be bent, to stand for a round column or a corner.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from crackgauge.synthetic.camera import Optics, to_linear

# Gives the angle in radians by which the wall has turned away from the camera, at each x from the picture's middle.
Bend = Callable[[np.ndarray], np.ndarray]
FOCAL_SHARE = 0.65  # the focal length over the photo's diagonal, as of a 28 mm lens
_BLOCK_PX = 8  # the mapping is smooth, so it is computed at every few pixels


@dataclass(frozen=True, eq=False)
class WallView:
    """A photo of part of a wall. `to_wall` maps (N, 2) pixels of the photo to pixels of the wall's picture."""

    rgb: np.ndarray
    to_wall: Callable[[ArrayLike], np.ndarray]

    @property
    def wall_px_per_px(self) -> float:
        """The size of the photo's central pixel on the wall, as a geometric mean over both directions."""
        origin, *neighbours = self.to_wall((np.array(self.rgb.shape[1::-1]) - 1) / 2 + [[0, 0], [1, 0], [0, 1]])
        return float(abs(np.linalg.det(np.array(neighbours) - origin)) ** 0.5)


def camera_view(
    wall: np.ndarray,
    aim: ArrayLike,
    shape: tuple[int, int],
    rng: np.random.Generator,
    *,
    wall_px_per_px: float = 1.0,
    turn_deg: ArrayLike = (0, 0, 0),
    distortion: float = 0.0,
    bend: Bend = np.zeros_like,
) -> WallView:
    """Photograph a wall with a pinhole camera, in random light.

    Args:
        wall: The wall's RGB picture. Beyond its edges the wall is blank.
        aim: The point (x, y) of the wall in the middle of the photo.
        shape: The photo's rows and columns.
        rng: Draws the light and the noise.
        wall_px_per_px: The size on the wall that the photo's central pixel would have if the camera were square on.
        turn_deg: The camera's turn from square on, about the wall's x, y and normal.
        distortion: The share by which the photo's corners show more than an ideal lens would.
        bend: The wall's shape. The default is flat.
    """
    centre, diagonal_px = (np.array(shape[::-1]) - 1) / 2, float(np.hypot(*shape))
    focal_px, (aim_x, aim_y) = FOCAL_SHARE * diagonal_px, np.asarray(aim, float)
    along = np.arange(-2.0 * wall.shape[1], 3.0 * wall.shape[1])
    heading = bend(along - wall.shape[1] / 2)
    section = np.cumsum(np.exp(1j * (heading - np.interp(aim_x, along, heading))))  # x + iz, with z into the wall
    rotation = cv2.Rodrigues(np.radians(np.asarray(turn_deg, float)))[0]
    eye = -rotation[:, 2] * focal_px * wall_px_per_px
    section -= np.interp(aim_x, along, section) + complex(eye[0], eye[2])
    bearings = np.arctan2(section.real, section.imag)
    hidden = np.flatnonzero(np.diff(bearings, append=-np.inf) <= 0)  # where the wall faces away from the camera
    seen = slice(hidden[along[hidden] < aim_x].max(initial=0), hidden[along[hidden] > aim_x].min())

    def to_wall(points: ArrayLike) -> np.ndarray:
        offsets = np.reshape(points, (-1, 2)) - centre
        offsets = offsets * (1 + distortion * (offsets**2).sum(axis=1, keepdims=True) / (diagonal_px / 2) ** 2)
        x, y, z = rotation @ np.column_stack([offsets, np.full(len(offsets), focal_px)]).T
        met = np.interp(np.arctan2(x, z), bearings[seen], along[seen], left=along[0], right=along[-1])
        return np.column_stack([met, aim_y + eye[1] + y * np.interp(met, along, np.abs(section)) / np.hypot(x, z)])

    return WallView(_photographed(wall, to_wall, shape, wall_px_per_px, rng), to_wall)


def warped_view(
    wall: np.ndarray, aim: ArrayLike, shape: tuple[int, int], rng: np.random.Generator, shift_share: float = 0.06
) -> WallView:
    """Return a crop around `aim` whose corners are each moved at random, by up to this share of its size.

    No real camera gives such a view, but an editor's perspective correction does.
    """
    size = np.array(shape[::-1], float)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (size - 1)
    on_wall = corners - (size - 1) / 2 + aim + rng.uniform(-shift_share, shift_share, (4, 2)) * size
    homography = cv2.getPerspectiveTransform(corners.astype(np.float32), on_wall.astype(np.float32))

    def to_wall(points: ArrayLike) -> np.ndarray:
        return cv2.perspectiveTransform(np.asarray(points, float).reshape(1, -1, 2), homography)[0]

    return WallView(_photographed(wall, to_wall, shape, 1.0, rng), to_wall)


def wall_views(
    wall: np.ndarray,
    rows: int,
    columns: int,
    rng: np.random.Generator,
    *,
    overlap: float = 0.4,
    tilt_deg: float = 15.0,
    distortion: float = 0.0,
    bend: Bend = np.zeros_like,
    is_warped: bool = False,
    square_on: int | None = None,
) -> list[WallView]:
    """Photograph a whole wall in a grid of hand-held views, row by row, at about the picture's own resolution.

    Args:
        wall: The wall's RGB picture.
        rows: The number of views from top to bottom.
        columns: The number of views from left to right.
        rng: Draws each view's distance, tilt and light.
        overlap: The share of a view's side that its neighbour shows too.
        tilt_deg: The most that a camera is tilted about each axis of the wall.
        distortion: The lens's distortion, as for `camera_view`.
        bend: The wall's shape. The default is flat.
        is_warped: Whether to make each view with `warped_view` in place of a camera.
        square_on: The index of a view that is taken exactly square on, at one pixel for each of the wall's.
    """
    counts = np.array([columns, rows])
    size = np.array(wall.shape[1::-1]) / (1 + (counts - 1) * (1 - overlap))
    shape, views = (round(size[1]), round(size[0])), []
    for index, (row, column) in enumerate(np.ndindex(rows, columns)):
        aim = size * (0.5 + (1 - overlap) * np.array([column, row])) - 0.5
        turn_deg, zoom = rng.uniform(-1, 1, 3) * (tilt_deg, tilt_deg, 5), rng.uniform(0.95, 1.15)
        if index == square_on:
            turn_deg, zoom = np.zeros(3), 1.0
        views.append(
            warped_view(wall, aim, shape, rng)
            if is_warped and index != square_on
            else camera_view(
                wall, aim, shape, rng, wall_px_per_px=zoom, turn_deg=turn_deg, distortion=distortion, bend=bend
            )
        )
    return views


def _photographed(
    wall: np.ndarray,
    to_wall: Callable[[ArrayLike], np.ndarray],
    shape: tuple[int, int],
    wall_px_per_px: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample the wall through a mapping, under uneven light of a random colour, and develop the photo."""
    x, y = np.meshgrid(*((np.arange(-1, side // _BLOCK_PX + 2) + 0.5) * _BLOCK_PX - 0.5 for side in shape[::-1]))
    sources = to_wall(np.dstack([x, y])).reshape(*x.shape, 2).astype(np.float32)
    sources = cv2.resize(sources, None, fx=_BLOCK_PX, fy=_BLOCK_PX)[_BLOCK_PX:, _BLOCK_PX:][: shape[0], : shape[1]]
    if wall_px_per_px > 1.3:  # sampling points would alias
        wall = cv2.GaussianBlur(wall, (0, 0), 0.35 * wall_px_per_px)
    blank = wall[::16, ::16].mean(axis=(0, 1)).tolist()
    light = to_linear(cv2.remap(wall, np.ascontiguousarray(sources), None, cv2.INTER_CUBIC, borderValue=blank))
    lighting = rng.uniform(0.75, 1.15) * np.exp(rng.normal(0, 0.12, (2, 2, 1)) + rng.normal(0, 0.04, 3))
    light *= cv2.resize(lighting.astype(np.float32), shape[::-1])
    return Optics(blur_px=0.0, noise=0.005, sharpening=0.0).develop(light, rng)
