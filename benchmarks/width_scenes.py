"""Rendered cracks of known width for the width benchmarks, and cameras that the estimator was not fitted to."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from crackgauge.synthetic import (
    Camera,
    Optics,
    Scene,
    View,
    concrete,
    photo_albedo,
    render,
    wandering_crack,
    weathering,
)
from crackgauge.synthetic.camera import to_bytes, to_linear, to_srgb
from crackgauge.synthetic.cracks import weathered
from crackgauge.synthetic.noise import log_uniform

MARGIN_PX = 40


@dataclass(frozen=True)
class PhoneOptics(Optics):
    """A Moffat blur with slanted shake, a filmic tone curve, local contrast and edge-preserving denoising."""

    def blur(self, light: np.ndarray) -> np.ndarray:
        """Blur linear light."""
        y, x = np.mgrid[-8:9, -8:9] / self.blur_px
        kernel = (1 + ((x + y) ** 2 / 1.6 + (x - y) ** 2) / 8) ** -3.5
        return cv2.filter2D(light, -1, kernel / kernel.sum())

    def develop(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the 8-bit photo of a linear image."""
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
        """Blur linear light."""
        corners = 2.2 * self.blur_px * np.exp(1j * (0.3 + np.pi / 3 * np.arange(6)))
        aperture = np.zeros((11 * 15, 11 * 15), np.float32)
        cv2.fillPoly(aperture, [np.rint(15 * np.c_[corners.real, corners.imag] + 82).astype(np.int32)], 1)
        kernel = cv2.resize(aperture, (11, 11), interpolation=cv2.INTER_AREA)
        return cv2.filter2D(light, -1, kernel / kernel.sum())

    def develop(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the 8-bit photo of a linear image."""
        tone = np.log1p(12 * np.maximum(self.blur(light), 0)) / np.log1p(12)
        return Optics(**asdict(self) | {"blur_px": 0, "contrast": 0}).develop(to_linear(to_bytes(tone)), rng)


CAMERAS = {"sRGB": Optics, "phone": PhoneOptics, "video": VideoOptics}


WEATHERINGS = {
    "damp": weathering.damp,
    "rust-stained": weathering.rust_stained,
    "pop-outs": weathering.with_pop_outs,
    "lime-filled": weathering.lime_filled,
    "sealed": weathering.sealed,
}
SHAPES = {"straight": {"wander": 0.1}, "tapered": {"taper": (0.5, 0.5)}, "short": {"taper": (0.3, 0.3)}}


@dataclass(frozen=True)
class RenderedCase:
    """One rendered photo of one crack, with its truth, its scale and the name of its camera."""

    view: View
    mm_per_px: float
    camera: str


def real_backgrounds() -> list[Path]:
    """List the real crack-free patches under `$CRACKGAUGE_DATA`, or none if it is not set."""
    data = os.environ.get("CRACKGAUGE_DATA")
    return [path for part in ("sdnet-walls/UW", "ccic/Negative") if data for path in sorted(Path(data, part).glob("*"))]


def rendered_cases(
    widths_mm: Sequence[float], mm_per_px: float, seed: int, backgrounds: Sequence[Path] = (), kind: str = "plain"
) -> Iterator[RenderedCase]:
    """Render one whole crack for each width, with a random angle, surface and camera.

    `kind` may name one of `WEATHERINGS` or `SHAPES`. With `backgrounds`, every second crack lies on one of them.
    """
    for index, width_mm in enumerate(widths_mm):
        rng = np.random.default_rng((seed, index))
        least_px, least_widths = (60, 5) if kind == "short" else (300, 9)
        heading_rad, length_mm = rng.uniform(0, 2 * np.pi), max(least_px * mm_per_px, least_widths * width_mm)
        shape = {
            "floor": log_uniform(rng, 0.01, 0.25),
            "wander": rng.uniform(0.4, 1.1),
            "unevenness": rng.uniform(0.05, 0.25),
        } | SHAPES.get(kind, {})
        crack = wandering_crack(rng, (0, 0), heading_rad, length_mm, width_mm, grain_mm=mm_per_px, **shape)
        margin_mm = MARGIN_PX * mm_per_px + 1.5 * width_mm
        points_mm = crack.gap.points_mm - crack.gap.points_mm.min(axis=0) + margin_mm
        crack = weathered(rng, replace(crack, gap=replace(crack.gap, points_mm=points_mm)), mm_per_px)
        if kind in WEATHERINGS:
            crack = WEATHERINGS[kind](rng, crack, mm_per_px)
        columns, rows = ((points_mm.max(axis=0) + margin_mm) / mm_per_px).astype(int).tolist()
        if backgrounds and index % 2:
            albedo = photo_albedo(np.asarray(Image.open(backgrounds[rng.integers(len(backgrounds))]).convert("RGB")))
        else:
            albedo = concrete(rng, (256, 256))
        name = list(CAMERAS)[index % len(CAMERAS)]
        camera = Camera.facing((rows, columns), mm_per_px, CAMERAS[name].random(rng))
        yield RenderedCase(render(Scene(albedo, mm_per_px, (crack,)), camera, seed=index), mm_per_px, name)
