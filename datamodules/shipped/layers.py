"""Rendered cracks, clutter and textures to lay over real photos.

A crack or clutter layer is a pair of images: the same drawing over black and over white. Its look over any other
background follows linearly from these. Every layer depends only on a seed, an index and its size.
"""

from dataclasses import replace

import cv2
import numpy as np

from crackgauge.labels import tightening
from crackgauge.synthetic import weathering
from crackgauge.synthetic.camera import Camera
from crackgauge.synthetic.concrete import concrete
from crackgauge.synthetic.coverage import draw
from crackgauge.synthetic.lookalikes import field_clutter, graffiti, grain, lichen, split
from crackgauge.synthetic.noise import log_uniform, smooth_curve, smooth_field
from crackgauge.synthetic.random_scenes import WidthMix, plain_crack, random_crack
from crackgauge.synthetic.render import draw_crack
from crackgauge.synthetic.scene import Crack

_WIDTHS_PX: WidthMix = ((0.7, 0.25, 3.0), (0.22, 3.0, 14.0), (0.08, 14.0, 60.0))
_FILLED_WIDTHS_PX: WidthMix = ((1.0, 1.5, 20.0),)
_SHAPE_SHARES = {"plain": 0.12, "straight": 0.11, "split": 0.07, "lime": 0.09, "sealed": 0.04, "winding": 0.57}
_WEATHERING_SHARES = {weathering.damp: 0.17, weathering.rust_stained: 0.07, weathering.with_pop_outs: 0.12}
_BROKEN_SHARE, _SOFT_SHARE, _SPRAY_SHARE = 0.35, 0.2, 0.1


def _broken(rng: np.random.Generator, crack: Crack) -> Crack:
    """Return the crack faded for a few pixels at a time, as where dust closes a hairline. It is still one crack."""
    count = len(crack.gap.points_mm)
    strength = np.clip(rng.uniform(0.5, 1) + 0.7 * smooth_curve(rng, count, log_uniform(rng, 6, 40)), 0.05, 1)
    return replace(crack, gap=replace(crack.gap, strength=strength))


def _aged(rng: np.random.Generator, crack: Crack) -> Crack:
    if crack.width_mm.mean() < 4 and rng.random() < _BROKEN_SHARE:
        crack = _broken(rng, crack)
    for weather, share in _WEATHERING_SHARES.items():
        if rng.random() < share:
            crack = weather(rng, crack, 1.0)
    return crack


def _varied_cracks(rng: np.random.Generator, side_px: int) -> list[Crack]:
    """Return one crack of any kind, with its branches, for a square view at one pixel a millimetre."""
    size, shape = np.full(2, float(side_px)), rng.choice(list(_SHAPE_SHARES), p=list(_SHAPE_SHARES.values()))
    if shape in ("lime", "sealed"):
        fill = weathering.lime_filled if shape == "lime" else weathering.sealed
        return [fill(rng, part, 1.0) for part in random_crack(rng, size, 1.0, _FILLED_WIDTHS_PX)]
    if shape == "plain":
        length_px = side_px * log_uniform(rng, 0.45, 2.2)
        width_px = min(length_px / log_uniform(rng, 8, 80), 70)
        cracks = [plain_crack(rng, size, width_px, length_px, rng.uniform(0.3, 1))]
    elif shape == "straight":
        cracks = [plain_crack(rng, size, log_uniform(rng, 0.8, 30), 2 * side_px, rng.uniform(0.12, 0.4))]
    elif shape == "split":
        cracks = [split(rng, size, log_uniform(rng, 4.5, 45))]
    else:
        count = 1 + (rng.random() < 0.2)
        cracks = [part for _ in range(count) for part in random_crack(rng, size, 1.0, _WIDTHS_PX, least_wander=0.35)]
    return [_aged(rng, crack) for crack in cracks]


def under(layer: np.ndarray, light: np.ndarray, glow: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Lay a rendered `layer` over an image in linear light. Return the result, and the layer's transmittance.

    `layer` is one drawing over black and over white. `glow` scales the brightness of the layer's own paint.
    """
    black, white = layer.astype(np.float32)
    return light * (white - black) + glow * black, white[..., 1] - black[..., 1]


def _black_and_white(side_px: int) -> tuple[np.ndarray, Camera]:
    canvases = np.stack([np.full((side_px, side_px, 3), level, np.float32) for level in (0, 1)])
    return canvases, Camera.facing((side_px, side_px), 1.0)


def _blurred(canvases: np.ndarray, blur_px: float) -> np.ndarray:
    return np.stack([cv2.GaussianBlur(canvas, (0, 0), blur_px) for canvas in canvases]).astype(np.float16)


def crack_layer(seed: int, index: int, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Render one random crack, and return its layer (the drawing over black and over white) and its label mask."""
    rng, (canvases, camera) = np.random.default_rng((seed, index, 2)), _black_and_white(side_px)
    mask = np.zeros((side_px, side_px), bool)
    for crack in _varied_cracks(rng, side_px):
        draw_crack(canvases, mask, crack, camera)
    blur_px = log_uniform(rng, 1.4, 2.8) if rng.random() < _SOFT_SHARE else log_uniform(rng, 0.5, 1.4)
    return _blurred(canvases, blur_px), tightening.core_label(mask)


def _spray(rng: np.random.Generator, canvases: np.ndarray, camera: Camera) -> None:
    """Draw wide spray-paint strokes on `canvases`, with edges that break up into droplets as in a close-up photo."""
    for mark in graffiti(rng, np.array(camera.shape), log_uniform(rng, 1.5, 3)):
        draw(canvases, mark, camera)
    cover = 1 - (canvases[1] - canvases[0])[..., 1]
    droplets = smooth_field(rng, camera.shape, log_uniform(rng, 1.5, 4)) + 0.6 * smooth_field(rng, camera.shape, 8)
    speckled = np.clip(2.5 * (cover - 0.5) + 0.5 + 0.6 * droplets, 0, 0.97) * np.minimum(8 * cover, 1)
    canvases[0] *= (speckled / np.maximum(cover, 1e-3))[..., None]
    canvases[1] = canvases[0] + 1 - speckled[..., None]


def clutter_layer(seed: int, index: int, side_px: int) -> np.ndarray:
    """Render a few things that are not cracks, and return their layer (the drawing over black and over white)."""
    rng, (canvases, camera) = np.random.default_rng((seed, index, 3)), _black_and_white(side_px)
    if rng.random() < _SPRAY_SHARE:
        _spray(rng, canvases, camera)
    else:
        for mark in field_clutter(rng, np.full(2, side_px), 1.0, int(rng.integers(1, 4))):
            draw(canvases, mark, camera)
    return _blurred(canvases, log_uniform(rng, 0.5, 1.5))


def texture_layer(seed: int, index: int, side_px: int) -> np.ndarray:
    """Return a rough concrete texture to multiply an image's linear light by. It is rougher than the real patches."""
    rng = np.random.default_rng((seed, index, 4))
    if rng.random() < 0.5:
        albedo = concrete(rng, (side_px, side_px)) ** rng.uniform(1, 2.5)
    else:
        albedo = cv2.merge([(lichen if rng.random() < 0.55 else grain)(rng, side_px)] * 3)
    return cv2.GaussianBlur(albedo / albedo.mean(), (0, 0), 0.6).astype(np.float16)
