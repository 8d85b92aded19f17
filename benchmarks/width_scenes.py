"""Rendered cracks of known width, and cameras that the width estimator was not fitted to; for width_photos.py."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from crackgauge.synthetic import Camera, Optics, Scene, View, concrete, photo_albedo, render, wandering_crack
from crackgauge.synthetic.camera import to_bytes, to_linear, to_srgb
from crackgauge.synthetic.cracks import weathered
from crackgauge.synthetic.noise import log_uniform

NARROWEST_MM, WIDEST_MM = 0.1, 9.0
MARGIN_PX = 40


@dataclass(frozen=True)
class PhoneOptics(Optics):
    """A Moffat blur with slanted shake, a filmic tone curve, local contrast and edge-preserving denoising."""

    def blur(self, light: np.ndarray) -> np.ndarray:
        y, x = np.mgrid[-8:9, -8:9] / self.blur_px
        kernel = (1 + ((x + y) ** 2 / 1.6 + (x - y) ** 2) / 8) ** -3.5
        return cv2.filter2D(light, -1, kernel / kernel.sum())

    def develop(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        x = 0.6 * self.blur(light)
        # Narkowicz's fit to the ACES film curve.
        tone = to_srgb(x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14))
        tone += 0.15 * (tone - cv2.GaussianBlur(tone, (0, 0), 12))
        return Optics(**asdict(self) | {"blur_px": 0, "contrast": 0}).develop(
            to_linear(cv2.bilateralFilter(to_bytes(tone), 5, 15, 1.5)), rng
        )


@dataclass(frozen=True)
class VideoOptics(Optics):
    """A hexagonal aperture out of focus, and a flat logarithmic tone curve."""

    def blur(self, light: np.ndarray) -> np.ndarray:
        corners = 2.2 * self.blur_px * np.exp(1j * (0.3 + np.pi / 3 * np.arange(6)))
        aperture = np.zeros((11 * 15, 11 * 15), np.float32)
        cv2.fillPoly(aperture, [np.rint(15 * np.c_[corners.real, corners.imag] + 82).astype(np.int32)], 1)
        kernel = cv2.resize(aperture, (11, 11), interpolation=cv2.INTER_AREA)
        return cv2.filter2D(light, -1, kernel / kernel.sum())

    def develop(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        tone = np.log1p(12 * np.maximum(self.blur(light), 0)) / np.log1p(12)
        return Optics(**asdict(self) | {"blur_px": 0, "contrast": 0}).develop(to_linear(to_bytes(tone)), rng)


CAMERAS = {"sRGB": Optics, "phone": PhoneOptics, "video": VideoOptics}


@dataclass(frozen=True)
class Case:
    view: View
    mm_per_px: float
    camera: str


def rendered_cases(count: int, mm_per_px: float, seed: int, backgrounds: Sequence[Path] = ()) -> Iterator[Case]:
    """One whole crack a photo. Widths are spread evenly in their logarithm; angle, surface and camera are random."""
    for index, width_mm in enumerate(np.geomspace(NARROWEST_MM, WIDEST_MM, count)):
        rng = np.random.default_rng((seed, index))
        crack = wandering_crack(
            rng,
            (0, 0),
            rng.uniform(0, 2 * np.pi),
            max(300 * mm_per_px, 9 * width_mm),
            width_mm,
            grain_mm=mm_per_px,
            floor=log_uniform(rng, 0.01, 0.25),
            wander=rng.uniform(0.4, 1.1),
            unevenness=rng.uniform(0.05, 0.25),
        )
        margin_mm = MARGIN_PX * mm_per_px + 1.5 * width_mm
        points_mm = crack.gap.points_mm - crack.gap.points_mm.min(axis=0) + margin_mm
        crack = weathered(rng, replace(crack, gap=replace(crack.gap, points_mm=points_mm)), mm_per_px)
        columns, rows = ((points_mm.max(axis=0) + margin_mm) / mm_per_px).astype(int).tolist()
        if backgrounds and index % 2:
            albedo = photo_albedo(np.asarray(Image.open(backgrounds[rng.integers(len(backgrounds))]).convert("RGB")))
        else:
            albedo = concrete(rng, (256, 256))
        name = list(CAMERAS)[index % len(CAMERAS)]
        camera = Camera.facing((rows, columns), mm_per_px, CAMERAS[name].random(rng))
        yield Case(render(Scene(albedo, mm_per_px, (crack,)), camera, seed=index), mm_per_px, name)
