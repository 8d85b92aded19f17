"""Draws shapes anti-aliased by pixel coverage, so that a crack 0.3 px wide blocks 30% of a pixel's light."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgauge.synthetic.camera import Camera
from crackgauge.synthetic.noise import normals
from crackgauge.synthetic.scene import Ink, Mark, Patch, Stroke

_SAMPLE_STEP_PX = 0.5
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Coverage:
    """The pixels that a drawn shape touches, with the fraction of each that it covers and its opacity there."""

    rows: np.ndarray
    columns: np.ndarray
    share: np.ndarray  # of each pixel's area
    strength: np.ndarray | float = 1.0


def stroke_coverage(stroke: Stroke, camera: Camera) -> Coverage:
    """Return the pixels that a stroke touches in this camera's view, and the fraction of each that it covers."""
    points = camera.to_px(stroke.points_mm)
    outward_mm, outward_px = normals(stroke.points_mm), normals(points)
    px_per_mm = ((camera.to_px(stroke.points_mm + outward_mm) - points) * outward_px).sum(axis=1)
    strength = np.ones(len(points)) if stroke.strength is None else stroke.strength
    ramp_px = max(1.0, stroke.softness_mm * float(px_per_mm.mean()))

    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])
    stations = np.linspace(0, along[-1], int(along[-1] / _SAMPLE_STEP_PX) + 2)
    x, y, left, right, strength = (
        np.interp(stations, along, values)
        for values in (*points.T, stroke.left_mm * px_per_mm, stroke.right_mm * px_per_mm, strength)
    )
    line = np.stack([x, y], axis=1)

    band = np.zeros(camera.shape, np.uint8)
    reach_px = max(np.abs(left).max(), np.abs(right).max()) + ramp_px / 2 + 2
    cv2.polylines(band, [np.rint(line[::2]).astype(np.int32)], False, 1, int(2 * reach_px))
    rows, columns = np.divmod(np.flatnonzero(band.view(bool)), camera.shape[1])
    pixels = np.stack([columns, rows], axis=1)
    distance, nearest = KDTree(line, balanced_tree=False).query(pixels)
    across = ((pixels - line[nearest]) * normals(line)[nearest]).sum(axis=1)
    is_at_end = (nearest == 0) | (nearest == len(line) - 1)
    beyond_end = np.where(is_at_end, np.sqrt(np.maximum(distance**2 - across**2, 0)), -np.inf)

    def inside(margin_px: np.ndarray) -> np.ndarray:
        return np.clip(margin_px / ramp_px + 0.5, 0, 1)

    share = (inside(right[nearest] - across) - inside(-left[nearest] - across)) * inside(-beyond_end)
    return Coverage(rows, columns, share, strength[nearest])


def _tint(light: np.ndarray, ink: Ink, share: np.ndarray) -> np.ndarray:
    tint, glow = np.array(ink.tint, np.float32), np.array(ink.glow, np.float32)
    return light + share[..., None].astype(np.float32) * (light * (tint - 1) + glow)


def draw_coverage(light: np.ndarray, coverage: Coverage, ink: Ink) -> None:
    """Apply `ink` to the pixels of a linear RGB image that `coverage` lists, in proportion to it and in place."""
    where = (..., coverage.rows, coverage.columns, slice(None))
    light[where] = _tint(light[where], ink, coverage.share * coverage.strength)


def _draw_patch(light: np.ndarray, patch: Patch, camera: Camera) -> None:
    outline = camera.to_px(patch.outline_mm)
    softness_px = patch.softness_mm * camera.px_per_mm(patch.outline_mm[0]) if patch.softness_mm else 0.0
    margin = 2 * softness_px + 2
    x0, y0 = np.maximum(outline.min(axis=0) - margin, 0).astype(int)
    x1, y1 = np.minimum(outline.max(axis=0) + margin, camera.shape[::-1]).astype(int)
    if x0 >= x1 or y0 >= y1:
        return
    share = np.zeros((y1 - y0, x1 - x0), np.uint8)
    corners = np.rint((outline - (x0, y0)) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(share, [corners], 255, cv2.LINE_AA, _SUBPIXEL_BITS)
    box = (int(softness_px) * 2 + 1,) * 2
    share = cv2.blur(cv2.blur(share.astype(np.float32) / 255, box), box)
    light[..., y0:y1, x0:x1, :] = _tint(light[..., y0:y1, x0:x1, :], patch.ink, share)


def draw(light: np.ndarray, mark: Mark, camera: Camera) -> None:
    """Draw a stroke or a patch (`mark`) on a linear RGB image, or on a stack of such images, in place."""
    if isinstance(mark, Patch):
        _draw_patch(light, mark, camera)
    else:
        draw_coverage(light, stroke_coverage(mark, camera), mark.ink)
