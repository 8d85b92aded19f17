"""Renders a scene as a photo, with the exact mask, centrelines and widths of its cracks."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.synthetic.camera import Camera
from crackgauge.synthetic.coverage import draw, draw_coverage, stroke_coverage
from crackgauge.synthetic.scene import Crack, Scene

# A narrower gap takes less light than the texture around it does, so masks leave it out.
VISIBLE_WIDTH_PX = 0.2


@dataclass(frozen=True)
class TrueCrack:
    """The part of one crack that lies in the photo: its centreline, its width at each point, and its length."""

    points_px: np.ndarray
    width_mm: np.ndarray
    length_mm: float


@dataclass(frozen=True)
class View:
    """A rendered photo with its exact ground truth: the crack mask, and each crack's centreline and widths."""

    rgb: np.ndarray
    mask: np.ndarray  # pixels at least half covered, and a line of one pixel along thinner cracks
    cracks: tuple[TrueCrack, ...]


def draw_crack(light: np.ndarray, mask: np.ndarray, crack: Crack, camera: Camera) -> TrueCrack:
    """Draw one crack on a linear RGB image and on its mask, in place, and return its true centreline and widths."""
    for mark in crack.trimmings:
        draw(light, mark, camera)
    coverage = stroke_coverage(crack.gap, camera)
    draw_coverage(light, coverage, crack.gap.ink)
    covered = coverage.share >= 0.5
    mask[coverage.rows[covered], coverage.columns[covered]] = True

    points = camera.to_px(crack.gap.points_mm)
    seen = ((points > -0.5) & (points < np.array(camera.shape[::-1]) - 0.5)).all(axis=1)
    visible = np.flatnonzero(crack.width_mm * camera.px_per_mm(crack.gap.points_mm[0]) >= VISIBLE_WIDTH_PX)
    if len(visible):
        line = np.rint(points[visible[0] : visible[-1] + 1] * 16).astype(np.int32)
        cv2.polylines(mask.view(np.uint8), [line], False, 1, shift=4)
    steps_mm = np.hypot(*np.diff(crack.gap.points_mm, axis=0).T)
    return TrueCrack(points[seen], crack.width_mm[seen], float(steps_mm[seen[1:] & seen[:-1]].sum()))


def _surface(scene: Scene, camera: Camera) -> np.ndarray:
    albedo = scene.albedo
    texels_per_px = 1 / (scene.mm_per_texel * camera.px_per_mm(np.zeros(2)))
    if texels_per_px > 1.2:  # warping samples points, so a far camera would alias
        albedo = cv2.GaussianBlur(albedo, (0, 0), 0.35 * texels_per_px)
    to_px = camera.homography @ np.diag([scene.mm_per_texel, scene.mm_per_texel, 1.0])
    return cv2.warpPerspective(albedo, to_px, camera.shape[::-1], borderMode=cv2.BORDER_REFLECT_101)


def render(scene: Scene, camera: Camera, time: float = 1.0, seed: int = 0) -> View:
    """Render a scene as a photo with ground truth. `time` runs from 0 to 1 as cracks open; `seed` sets sensor noise."""
    light = _surface(scene, camera)
    mask = np.zeros(camera.shape, bool)
    for mark in scene.clutter:
        draw(light, mark, camera)
    standing = filter(None, (crack.at(time) for crack in scene.cracks))
    cracks = [draw_crack(light, mask, crack, camera) for crack in standing]
    for mark in scene.foreground:
        draw(light, mark, camera)
    rgb = camera.optics.develop(light, np.random.default_rng(seed))
    return View(rgb, mask, tuple(crack for crack in cracks if crack.length_mm > 0))
