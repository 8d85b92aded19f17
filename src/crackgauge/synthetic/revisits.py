"""Renders two visits to one wall, with another viewpoint, light and camera, and cracks that change in known ways."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np

from crackgauge.synthetic.camera import Camera, Optics, to_linear
from crackgauge.synthetic.cracks import wandering_crack, weathered
from crackgauge.synthetic.noise import log_uniform, smooth_field
from crackgauge.synthetic.render import render
from crackgauge.synthetic.scene import Crack, Scene, Stroke

# A crack that "opened" has pushed its two sides apart. One that "widened" has only lost its edges.
Fate = Literal["unchanged", "opened", "widened", "widened_locally", "lengthened", "new", "gone"]
MM_PER_PX = 0.1
SHAPE = (528, 704)
WIDENING_MM, LOCAL_STRETCH_MM, LENGTHENING_MM = 0.1, 15.0, 10.0
_CRACK_MM, _LANE_MM = 52.0, 14.0


@dataclass(frozen=True)
class Viewpoint:
    """Where the second camera stands, relative to the first, which faces the wall."""

    tilt_deg: float = 0.0
    tilt_towards_deg: float = 0.0
    roll_deg: float = 0.0
    distance: float = 1.0
    aim: tuple[float, float] = (0.0, 0.0)  # from the first photo's centre, as shares of its width and height

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Viewpoint":
        """Return a viewpoint up to 20 degrees and 30% in distance away. One in five is rolled by any angle."""
        roll_deg = rng.uniform(-180, 180) if rng.random() < 0.2 else rng.uniform(-15, 15)
        x, y = rng.uniform(-0.06, 0.06, 2)
        return cls(rng.uniform(0, 20), rng.uniform(0, 360), roll_deg, rng.uniform(0.7, 1.3), (x, y))

    def homography(self, shape: tuple[int, int]) -> np.ndarray:
        """Return the homography from the first photo's pixels to the second's, for a lens as wide as a phone's."""
        size = np.array(shape[::-1], float)
        focal_px, (x, y) = 0.8 * size.max(), size * (0.5 + np.array(self.aim))
        tilt, towards, roll = np.radians([self.tilt_deg, self.tilt_towards_deg, self.roll_deg])
        turns = np.array([0, 0, roll]), tilt * np.array([np.cos(towards), np.sin(towards), 0])
        pose = cv2.Rodrigues(turns[0])[0] @ cv2.Rodrigues(turns[1])[0]
        pose[:, 2] = 0, 0, focal_px * self.distance
        lens = np.array([[focal_px, 0, size[0] / 2], [0, focal_px, size[1] / 2], [0, 0, 1]])
        return lens @ pose @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]])


@dataclass(frozen=True)
class Revisit:
    """Two rendered RGB photos of one wall, with the true cracks and the true mapping between them."""

    before: np.ndarray
    after: np.ndarray
    homography: np.ndarray  # from the first photo's pixels to the second's
    lines_px: tuple[np.ndarray, ...]  # each crack at its longest, in the first photo
    masks: tuple[np.ndarray, np.ndarray]


def daylight(rng: np.random.Generator, relief: np.ndarray) -> np.ndarray:
    """Return RGB gains for uneven, tinted light from one side, which shades the surface's relief."""
    dy, dx = np.gradient(relief)
    towards = rng.uniform(0, 2 * np.pi)
    shade = rng.uniform(0, 0.06) * (np.cos(towards) * dx + np.sin(towards) * dy)
    shade += rng.uniform(0, 0.2) * smooth_field(rng, relief.shape, 0.6 * max(relief.shape))
    return (np.exp(shade)[..., None] * rng.uniform(0.9, 1.1, 3)).astype(np.float32)


def _crack_in_lane(rng: np.random.Generator, centre_mm: np.ndarray, width_mm: float) -> Crack:
    floor = log_uniform(rng, 0.02, 0.25)
    while True:
        crack = wandering_crack(rng, (0, 0), 0, _CRACK_MM, width_mm, floor=floor, unevenness=rng.uniform(0.1, 0.25))
        points = crack.gap.points_mm @ (1, 1j)
        points = (points - points.mean()) * np.exp(-1j * np.angle(points[-1] - points[0]))
        if np.abs(points.imag).max() < 0.42 * _LANE_MM - width_mm:
            placed = replace(crack.gap, points_mm=np.column_stack([points.real, points.imag]) + centre_mm)
            return weathered(rng, Crack(placed), MM_PER_PX)


def _at_both_visits(crack: Crack, fate: Fate, widening_mm: float) -> tuple[Crack | None, Crack | None]:
    gap = crack.gap
    along_mm = np.linspace(0, _CRACK_MM, len(gap.points_mm))
    if fate == "lengthened":
        tip = np.clip((_CRACK_MM - LENGTHENING_MM - along_mm) / 2, 0, 1)
        shorter = replace(gap, left_mm=gap.left_mm * tip, right_mm=gap.right_mm * tip)
        return replace(crack, gap=shorter), crack
    if fate in ("opened", "widened", "widened_locally"):
        share = np.clip((LOCAL_STRETCH_MM / 2 - np.abs(along_mm - _CRACK_MM / 2)) / 2 + 1, 0, 1)
        half_mm = widening_mm / 2 * (share if fate == "widened_locally" else 1)
        return crack, replace(crack, gap=replace(gap, left_mm=gap.left_mm + half_mm, right_mm=gap.right_mm + half_mm))
    return None if fate == "new" else crack, None if fate == "gone" else crack


def _lowered(crack: Crack | None, by_mm: float) -> Crack | None:
    """Move a crack down the wall, with its chips and halos."""
    if crack is None or not by_mm:
        return crack

    def moved(mark: Any) -> Any:
        name = "points_mm" if isinstance(mark, Stroke) else "outline_mm"
        return replace(mark, **{name: getattr(mark, name) + np.array([0, by_mm])})

    return Crack(moved(crack.gap), tuple(map(moved, crack.trimmings)))


def with_one_side_moved(picture: np.ndarray, line: np.ndarray, shift_px: np.ndarray) -> np.ndarray:
    """Return a picture in which all that lies on one side of a crack has moved, so that the crack opens.

    Args:
        picture: A photo, or a surface's albedo.
        line: The crack's centreline from end to end. It is continued straight to the picture's edges.
        shift_px: How far to move (x, y). The side that moves is the one to which this points.
    """
    far = 2 * sum(picture.shape[:2])
    along = (line[-1] - line[0]) / np.linalg.norm(line[-1] - line[0]) * far
    aside = along[::-1] * (-1, 1)
    aside *= np.sign(aside @ shift_px)
    outline = np.vstack([line[0] - along, line, line[-1] + along, line[-1] + along + aside, line[0] - along + aside])
    is_moved = np.zeros(picture.shape[:2], np.uint8)
    cv2.fillPoly(is_moved, [np.rint((outline + shift_px / 2) * 16).astype(np.int32)], 1, shift=4)
    moved = cv2.warpAffine(
        picture, np.c_[np.eye(2), shift_px], is_moved.shape[::-1], None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT_101
    )
    return cv2.copyTo(moved, is_moved, picture.copy())


def render_revisit(
    rng: np.random.Generator,
    albedo: np.ndarray,
    cracks: Sequence[tuple[Fate, float]],
    viewpoint: Viewpoint,
    optics: tuple[Optics, Optics],
    widening_mm: float = WIDENING_MM,
) -> Revisit:
    """Render two visits to a wall with up to three cracks side by side, at `MM_PER_PX`.

    Args:
        rng: The source of randomness.
        albedo: The surface, at one texel for each pixel of the first photo. A small one is mirrored, and so repeats.
        cracks: For each crack, what becomes of it, and its first width in millimetres.
        viewpoint: Where the second camera stands.
        optics: The two cameras.
        widening_mm: By how much the cracks that widen do so.
    """
    rows, columns = SHAPE
    margin = max(SHAPE) // 2
    spare = [max(side + 2 * margin - have, 0) for side, have in zip(SHAPE, albedo.shape, strict=False)]
    albedo = cv2.copyMakeBorder(albedo, 0, spare[0], 0, spare[1], cv2.BORDER_REFLECT_101)
    relief = smooth_field(rng, albedo.shape[:2], 3.0)
    # Neither camera's pixels lie on the texels, so that resampling softens the surface alike in both.
    to_first = np.vstack([cv2.getRotationMatrix2D((columns / 2, rows / 2), 1.0, 1.0), (0, 0, 1)])
    to_first = to_first @ np.array([[1 / MM_PER_PX, 0, -margin], [0, 1 / MM_PER_PX, -margin], [0, 0, 1]])
    homography = viewpoint.homography(SHAPE)
    cameras = Camera(SHAPE, to_first, optics[0]), Camera(SHAPE, homography @ to_first, optics[1])

    centre_mm = (np.array([columns, rows]) / 2 + margin) * MM_PER_PX
    lanes_mm = (np.arange(len(cracks)) - (len(cracks) - 1) / 2) * _LANE_MM
    whole = [
        _crack_in_lane(rng, centre_mm + np.array([0, lane_mm]), width_mm)
        for lane_mm, (_, width_mm) in zip(lanes_mm, cracks, strict=True)
    ]
    states = [_at_both_visits(crack, fate, widening_mm) for crack, (fate, _) in zip(whole, cracks, strict=True)]
    surfaces, drop_mm = [albedo, albedo], 0.0
    for lane, (fate, _) in enumerate(cracks):
        own_mm = widening_mm * (fate == "opened")
        if own_mm:
            line = whole[lane].gap.points_mm / MM_PER_PX
            surfaces[1] = with_one_side_moved(surfaces[1], line, np.array([0, own_mm / MM_PER_PX]))
        states[lane] = states[lane][0], _lowered(states[lane][1], drop_mm + own_mm / 2)
        drop_mm += own_mm
    views = []
    for visit, camera in enumerate(cameras):
        standing = tuple(filter(None, (state[visit] for state in states)))
        views.append(render(Scene(surfaces[visit] * daylight(rng, relief), MM_PER_PX, standing), camera, seed=visit))
    lines_px = tuple(cameras[0].to_px(crack.gap.points_mm) for crack in whole)
    return Revisit(views[0].rgb, views[1].rgb, homography, lines_px, (views[0].mask, views[1].mask))


def photograph_again(rng: np.random.Generator, rgb: np.ndarray, viewpoint: Viewpoint, optics: Optics) -> np.ndarray:
    """Photograph a photo as if it were a flat print, from another viewpoint and in another light."""
    shape = rgb.shape[:2]
    light = to_linear(rgb) * daylight(rng, smooth_field(rng, shape, 3.0))
    homography, beyond = viewpoint.homography(shape), cv2.mean(light)
    seen = cv2.warpPerspective(light, homography, shape[::-1], flags=cv2.INTER_CUBIC, borderValue=beyond)
    return optics.develop(seen, rng)


def relit(rng: np.random.Generator, rgb: np.ndarray, flash: bool = False) -> np.ndarray:
    """Return a photo as if it were taken in other daylight, or with a flash.

    A flash is brightest in the middle, and shines into cracks and pits, so that they lose much of their darkness.
    """
    shape, light = rgb.shape[:2], to_linear(rgb)
    if flash:
        filled = cv2.morphologyEx(light, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
        light += rng.uniform(0.25, 0.5) * (cv2.blur(filled, (5, 5)) - light).clip(0)
        y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
        light *= (1 / (1 + rng.uniform(0.1, 0.5) * (x * x + y * y)) ** 1.5).astype(np.float32)[..., None]
    else:
        light *= daylight(rng, smooth_field(rng, shape, 3.0))
    optics = Optics(blur_px=0, exposure=rng.uniform(0.7, 1.1), contrast=rng.uniform(-0.1, 0.3), sharpening=0)
    return optics.develop(light, rng)
