"""A simulated camera: its view of the surface, and the blur, noise and compression that it adds."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from crackgauge.synthetic.noise import log_uniform


def _srgb_to_linear(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


_LINEAR_OF_BYTE = _srgb_to_linear(np.arange(256) / 255).astype(np.float32)
# Indexed by the square root of the light, so that the shadows keep their steps.
_ROOT_STEPS = 4095
_SRGB_OF_ROOT = np.interp((np.arange(_ROOT_STEPS + 1) / _ROOT_STEPS) ** 2, _LINEAR_OF_BYTE, np.arange(256) / 255)
_SRGB_OF_ROOT = _SRGB_OF_ROOT.astype(np.float32)


def to_linear(srgb_bytes: np.ndarray) -> np.ndarray:
    """Turn sRGB bytes into linear light from 0 to 1."""
    return cv2.LUT(srgb_bytes, _LINEAR_OF_BYTE)


def to_srgb(light: np.ndarray) -> np.ndarray:
    """Turn linear light into sRGB values from 0 to 1."""
    return _SRGB_OF_ROOT.take((np.sqrt(np.clip(light, 0, 1)) * _ROOT_STEPS + 0.5).astype(np.intp))


def to_bytes(values: np.ndarray) -> np.ndarray:
    """Turn values from 0 to 1 into bytes."""
    return cv2.convertScaleAbs(np.maximum(values, 0), alpha=255)


@dataclass(frozen=True)
class Optics:
    """A camera's lens, sensor and encoder. The defaults are those of a good, sharp photo."""

    blur_px: float = 0.7  # the Gaussian's standard deviation, beyond the pixel's own area
    exposure: float = 1.0
    noise: float = 0.008  # the shot noise's standard deviation at full light
    contrast: float = 0.0  # the share of an S-curve on top of sRGB's tone curve
    sharpening: float = 0.3
    jpeg_quality: int | None = 92

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Optics":
        """Return random optics, from the range of cameras that inspectors use."""
        return cls(
            blur_px=log_uniform(rng, 0.45, 1.4),
            exposure=log_uniform(rng, 0.6, 1.3),
            noise=log_uniform(rng, 0.003, 0.025),
            contrast=rng.uniform(-0.1, 0.5),
            sharpening=max(rng.uniform(-0.3, 1.0), 0.0),
            jpeg_quality=int(rng.integers(70, 98)),
        )

    def blur(self, light: np.ndarray) -> np.ndarray:
        """Blur a linear image as the lens does."""
        return cv2.GaussianBlur(light, (0, 0), self.blur_px) if self.blur_px else light

    def develop(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Turn a linear RGB image into the 8-bit photo that this camera would save."""
        light = np.maximum(self.blur(light) * self.exposure, 0)
        grain = rng.standard_normal((*light.shape[:2], 1), dtype=np.float32)
        tone = to_srgb(light + self.noise * np.sqrt(light + 0.005) * grain)
        tone += self.contrast * (tone * tone * (3 - 2 * tone) - tone)
        tone += self.sharpening * (tone - cv2.GaussianBlur(tone, (0, 0), 1.0))
        rgb = to_bytes(tone)
        if self.jpeg_quality is None:
            return rgb
        _, jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])
        return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)


@dataclass(frozen=True)
class Camera:
    """A simulated camera: its photo's size, the homography from the flat surface to the photo, and its optics."""

    shape: tuple[int, int]  # rows, columns
    homography: np.ndarray  # millimetres on the surface to pixels
    optics: Optics = field(default_factory=Optics)

    @classmethod
    def facing(cls, shape: tuple[int, int], mm_per_px: float, optics: Optics | None = None) -> "Camera":
        """Return a camera that faces the surface squarely, with the surface's origin at pixel (0, 0)."""
        return cls(shape, np.diag([1 / mm_per_px, 1 / mm_per_px, 1.0]), optics or Optics())

    def to_px(self, points_mm: np.ndarray) -> np.ndarray:
        """Project (x, y) points on the surface into the photo."""
        return cv2.perspectiveTransform(np.asarray(points_mm, float)[None], self.homography)[0]

    def px_per_mm(self, point_mm: np.ndarray) -> float:
        """Return the pixels per millimetre around one point of the surface, as a geometric mean over x and y."""
        origin, *neighbours = self.to_px(point_mm + np.array([[0, 0], [1, 0], [0, 1]]))
        return float(np.sqrt(abs(np.linalg.det(np.array(neighbours) - origin))))
