"""A small wall whose cracks open by known amounts, photographed and measured at any number of visits."""

from functools import cache

import cv2
import numpy as np

from crackgauge.detection.postprocess import CrackMap
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import concrete
from crackgauge.synthetic.camera import to_bytes, to_srgb
from crackgauge.synthetic.views import camera_view

MM_PER_PX, SHAPE, WIDTH_PX = 0.1, (420, 760), 2.4
LEFT, MIDDLE, RIGHT = (200, 210), (380, 210), (560, 210)


@cache
def _albedo(seed):
    """Grain is added so that even a small photo has keypoints, and no pore is as dark as a crack."""
    rng = np.random.default_rng(seed)
    grain = cv2.GaussianBlur(rng.normal(0, 1, SHAPE).astype(np.float32), (0, 0), 1.3)[..., None]
    albedo = concrete(rng, SHAPE)
    return (0.4 * albedo / albedo.mean() * np.exp(0.7 * grain)).clip(0.25, 0.8).astype(np.float32)


def course(y, x):
    """The y of the crack of height `y` at x."""
    return y + 9 * np.sin(x / 37 + y) + 4 * np.sin(x / 13)


def wall(cracks, seed=1):
    """Each crack is (y, first x, last x, opening in px). All below a crack moves down by its opening."""
    y, x = np.indices(SHAPE, np.float32)
    moved, dark = np.zeros(SHAPE, np.float32), np.zeros(SHAPE, np.float32)
    for height, start, stop, opening in sorted(cracks):
        below = y - moved - course(height, x) + WIDTH_PX / 2
        gap = (np.minimum(below + 0.5, WIDTH_PX + opening) - np.maximum(below - 0.5, 0)).clip(0, 1)
        dark += gap * ((x >= start) & (x <= stop))
        moved += opening * (below > (WIDTH_PX + opening) / 2)
    surface = cv2.remap(_albedo(seed), x, y - moved, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return to_bytes(to_srgb(surface * (1 - 0.96 * dark.clip(0, 1))[..., None]))


def photograph(path, picture, aim=MIDDLE, shape=(330, 440), turn=(0, 0, 0), seed=0):
    view = camera_view(picture, aim, shape, np.random.default_rng(seed), turn_deg=turn)
    write_image(path, view.rgb)
    return view


def dark_lines(missed=()):
    """Stands in for `Bundle.detect`, so that no test hangs on the model's weights. `missed` holds slices of a photo."""

    def detect(bundle, rgb, *_):
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        found = cv2.dilate(np.uint8(255) * (grey < 0.62 * cv2.medianBlur(grey, 21)), np.ones((2, 2), np.uint8))
        for region in missed:
            found[region] = 0
        return CrackMap(found, 200)

    return detect
