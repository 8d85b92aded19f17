"""Builds small labelled folders for the tests of the data check and of the splits."""

from functools import cache

import cv2
import numpy as np

from crackgauge.photos.pixels import write_image
from crackgauge.storage import fingerprint
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack


def add(folder, *names, under="", like=None, cracked=True):
    """Photos that differ by name, or that are smaller copies of the one called `like`."""
    for name in names:
        rng = np.random.default_rng(int(fingerprint(like or name), 16))
        rgb = cv2.resize(rng.integers(90, 200, (24, 24, 3), np.uint8), (96, 96), interpolation=cv2.INTER_CUBIC)
        mask = cv2.line(np.zeros((96, 96), np.uint8), (0, int(rng.integers(96))), (95, 40), 255 * cracked, 2)
        rgb[mask > 0] = 30
        side = (80, 80) if like else (96, 96)
        write_image(folder / under / f"images/{name}.jpg", cv2.resize(rgb, side))
        write_image(folder / under / f"masks/{name}.png", cv2.resize(mask, side, interpolation=cv2.INTER_NEAREST))
    return folder


def numbered(stop, start=0, pattern="IMG_{}"):
    return [pattern.format(number) for number in range(start, stop)]


@cache
def wall(seed, width_mm=0.3):
    """A rendered photo of 240 x 144 px at 0.1 mm a pixel, and the mask of the crack that crosses it."""
    rng, shape = np.random.default_rng(seed), (144, 240)
    crack = wandering_crack(rng, (-1, 2 + 3.5 * (seed % 4)), 0.25 - 0.15 * (seed % 4), 28, width_mm, unevenness=0.1)
    view = render(Scene(concrete(rng, shape), 0.1, (crack,)), Camera.facing(shape, 0.1), seed=seed)
    return view.rgb, view.mask.astype(np.uint8) * 255


def save(folder, name, rgb, mask):
    write_image(folder / f"images/{name}.jpg", np.ascontiguousarray(rgb))
    write_image(folder / f"masks/{name}.png", np.ascontiguousarray(mask))


def augmented(rgb, mask, degrees=17):
    """Mirrored, rotated, enlarged and darkened, as a training set's export may be."""
    turn = cv2.getRotationMatrix2D((120, 72), degrees, 1.15)
    rgb, mask = (cv2.warpAffine(array, turn, (240, 144))[:, ::-1] for array in (rgb, mask))
    return (rgb * 0.8).astype(np.uint8), (mask > 127).astype(np.uint8) * 255


def add_overlapping(folder, walls):
    """Three views of each wall, such as DSC20 to DSC22, of which neighbours overlap by 77%."""
    for seed in range(walls):
        for step in range(3):
            save(folder, f"DSC{seed}{step}", *(array[:, 37 * step :][:, :160] for array in wall(seed)))
    return folder
