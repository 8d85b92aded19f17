"""Crops and augmentation. The only module that knows albumentations."""

import random
from typing import Any, Literal

import albumentations as albu
import cv2
import numpy as np

from crackgauge.labels.decoding import CRACK

Strength = Literal["none", "flips", "mild", "strong", "close"]
_ZOOMS = {"mild": (0.75, 1.33), "strong": (0.45, 1.6), "close": (0.6, 2.2)}  # a set has few wide cracks


class _Crop(albu.DualTransform):
    """Places, turns and zooms a square crop in one warp, so that its cost does not grow with the photo."""

    def __init__(self, side_px: int, crack_share: float, zoom: tuple[float, float] | None) -> None:
        super().__init__(p=1.0)
        self.side_px, self.crack_share, self.zoom = side_px, crack_share, zoom

    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        rng, label = self.random_generator, data["mask"]
        zoom = np.exp(rng.uniform(*np.log(self.zoom))) if self.zoom else 1.0
        turn_deg = rng.uniform(0, 360) if self.zoom and rng.random() < 0.6 else 0.0
        size, reach = np.array(label.shape[1::-1]), self.side_px / zoom
        slack = np.maximum(size - reach, 0)
        corner = rng.random(2) * slack
        if rng.random() < self.crack_share and len(cracked := np.flatnonzero(label[::2] == CRACK)):
            half_row, column = divmod(rng.choice(cracked), size[0])
            corner = np.clip((column, 2 * half_row) - rng.uniform(0.1, 0.9, 2) * reach, 0, slack)
        middle = (self.side_px - 1) / 2
        to_photo = cv2.getRotationMatrix2D((middle, middle), turn_deg, 1 / zoom)
        to_photo[:, 2] += np.rint(corner + (reach - self.side_px) / 2)
        return {"to_photo": to_photo}

    def _warp(self, array: np.ndarray, to_photo: np.ndarray, interpolation: int) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(array, to_photo, (self.side_px,) * 2, flags=flags, borderMode=cv2.BORDER_REFLECT_101)

    def apply(self, img: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return self._warp(img, params["to_photo"], cv2.INTER_LINEAR)

    def apply_to_mask(self, mask: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return self._warp(mask, params["to_photo"], cv2.INTER_NEAREST)


def _camera_effects(strength: Strength) -> list[albu.BasicTransform | albu.BaseCompose]:
    if strength == "mild":
        return [albu.RandomBrightnessContrast(0.12, 0.25, p=0.8), albu.RandomGamma((75, 135), p=0.4)]
    if strength not in _ZOOMS:
        return []
    return [
        albu.RandomGamma((65, 160), p=0.5),
        albu.RandomBrightnessContrast(0.12, (-0.4, 0.3), p=0.7),
        albu.MultiplicativeNoise((0.72, 1.15), per_channel=True, p=0.35),  # one gain a channel: a tint
        albu.ToGray(p=0.05),
        albu.OneOf(
            [
                albu.GaussianBlur(sigma_limit=(0.4, 1.5), p=0.5),
                albu.MotionBlur((3, 5), allow_shifted=False, p=0.2),
                albu.Sharpen((0.1, 0.5), (1.0, 1.0), p=0.3),
            ],
            p=0.55,
        ),
        albu.GaussNoise((0.004, 0.03), per_channel=False, p=0.35),
        albu.ImageCompression(quality_range=(45, 95), p=0.4),
    ]


class Augmentation:
    """Both steps draw only from the generator that they are given, so a sample depends on nothing else."""

    def __init__(self, strength: Strength, crop_px: int | None = None, crack_share: float = 0.0) -> None:
        crop = [_Crop(crop_px, crack_share, _ZOOMS.get(strength))] if crop_px else []
        flips = [] if strength == "none" else [albu.SquareSymmetry()]
        self._geometry = albu.Compose([*crop, *flips])
        self._camera = albu.Compose(_camera_effects(strength))

    @staticmethod
    def _run(steps: albu.Compose, rng: np.random.Generator, **targets: np.ndarray) -> dict[str, np.ndarray]:
        steps.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        return steps(**targets)

    def place(self, pixels: np.ndarray, label: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Crops, turns and flips every channel with the label."""
        placed = self._run(self._geometry, rng, image=pixels, mask=label)
        return np.ascontiguousarray(placed["image"]), np.ascontiguousarray(placed["mask"])

    def expose(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Changes light and camera for RGB alone: a probability map is no colour."""
        if not self._camera.transforms:
            return pixels
        rgb = self._run(self._camera, rng, image=np.ascontiguousarray(pixels[..., :3]))["image"]
        return rgb if pixels.shape[2] == 3 else np.dstack([rgb, pixels[..., 3]])
