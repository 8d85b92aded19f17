"""The built-in augmentation, and users' own transforms. No other module imports albumentations."""

import inspect
import random
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Literal

import albumentations as albu
import cv2
import numpy as np
from typing_extensions import override

from crackgauge.detection.spec import Normalisation
from crackgauge.errors import SettingsError
from crackgauge.labels.decoding import CRACK
from crackgauge.lightning_modules.own_code import call_checked, can_call, find_in

Strength = Literal["none", "flips", "mild", "strong", "close"]
# `close` zooms in farthest, to make wide cracks, of which most sets have few.
_ZOOMS = {"mild": (0.75, 1.33), "strong": (0.45, 1.6), "close": (0.6, 2.2)}


class _Crop(albu.DualTransform):
    """Places, turns and zooms a square crop in one warp, so that its cost does not grow with the photo."""

    def __init__(self, side_px: int, crack_share: float, zoom: tuple[float, float] | None) -> None:
        super().__init__(p=1.0)
        self.side_px, self.crack_share, self.zoom = side_px, crack_share, zoom

    @override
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

    @override
    def apply(self, img: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return self._warp(img, params["to_photo"], cv2.INTER_LINEAR)

    @override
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


def _run(steps: Callable[..., Any], rng: np.random.Generator, **targets: np.ndarray) -> Any:
    if isinstance(steps, albu.Compose):  # left to their own seeds, forked workers would repeat each other
        steps.set_random_state(rng, random.Random(int(rng.integers(2**63))))
    return steps(**targets)


class Augmentation:
    """The built-in augmentation. It uses only the random generator that it is given, so each crop is reproducible.

    Args:
        strength: Which effects to apply; docs/settings.md lists them under `augment`.
        crop_px: The side of the crop, in pixels. None keeps the whole photo.
        crack_share: The probability that the crop is placed on a crack.
    """

    def __init__(self, strength: Strength, crop_px: int | None = None, crack_share: float = 0.0) -> None:
        crop = [_Crop(crop_px, crack_share, _ZOOMS.get(strength))] if crop_px else []
        flips = [] if strength == "none" else [albu.SquareSymmetry()]
        self._geometry = albu.Compose([*crop, *flips])
        self._camera = albu.Compose(_camera_effects(strength))

    def place(self, pixels: np.ndarray, label: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Crop, zoom, turn and flip a photo (H, W, channels) together with its label (H, W)."""
        placed = _run(self._geometry, rng, image=pixels, mask=label)
        return np.ascontiguousarray(placed["image"]), np.ascontiguousarray(placed["mask"])

    def expose(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the crop with random changes of exposure, colour, blur and noise. A fourth channel is unchanged."""
        if not self._camera.transforms:
            return pixels
        rgb = _run(self._camera, rng, image=np.ascontiguousarray(pixels[..., :3]))["image"]
        return rgb if pixels.shape[2] == 3 else np.dstack([rgb, pixels[..., 3]])


class UserTransform:
    """Applies a user's transform to a crop and its label.

    A fourth channel is passed as part of the mask, so it gets geometric changes but no colour changes. `Normalize` and
    `ToTensorV2` are skipped, because the DataModule does both afterwards, exactly as validation and inference do.

    Args:
        transform: An albumentations transform, or a callable that takes and returns `image` and `mask` as one does.
        normalisation: The normalisation that the model uses.
    """

    def __init__(self, transform: Any, normalisation: Normalisation) -> None:
        if isinstance(transform, albu.BasicTransform | albu.BaseCompose):
            transform = copy(transform) if isinstance(transform, albu.Compose) else albu.Compose([transform])
            transform.transforms = [step for step in transform.transforms if not _is_redundant(step, normalisation)]
        elif not callable(transform) or not can_call(getattr(transform, "forward", transform), image=None, mask=None):
            raise SettingsError(
                "`transform` must be an albumentations transform, or a callable that takes `image=` and `mask=` "
                f"and returns both in a dict. It is a {type(transform).__name__}."
            )
        self.transform = transform

    def __call__(
        self, pixels: np.ndarray, label: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the transformed pixels (H, W, channels) and label (H, W)."""
        has_map = pixels.shape[2] == 4
        mask = np.dstack([label, pixels[..., 3]]) if has_map else label.copy()
        result = _run(self.transform, rng, image=pixels[..., :3].copy(), mask=mask)
        rgb, mask = (np.asarray(result.get(key) if isinstance(result, dict) else None) for key in ("image", "mask"))
        if rgb.dtype != np.uint8 or rgb.shape != (*mask.shape[:2], 3):
            raise SettingsError(
                "`transform` must return a dict whose image is uint8 of shape (H, W, 3), with a mask of the same size. "
                f"It gave an image of {rgb.dtype} {rgb.shape}. The DataModule normalises and converts it afterwards."
            )
        pixels, label = (np.dstack([rgb, mask[..., 1]]), mask[..., 0]) if has_map else (rgb, mask)
        return np.ascontiguousarray(pixels, np.uint8), np.ascontiguousarray(label, np.uint8)


def _is_redundant(step: Any, normalisation: Normalisation) -> bool:
    if not isinstance(step, albu.Normalize):
        return isinstance(step, albu.ToTensorV2)
    given = (np.multiply(values, step.max_pixel_value / 255) for values in (step.mean, step.std))
    ours = normalisation.mean[:3], normalisation.std[:3]
    if step.normalization != "standard" or not all(map(np.allclose, given, ours)):
        raise SettingsError(
            "The transform's Normalize differs from the one that validation and bundles would use. Give the module "
            "the same values, as normalisation={'mean': ..., 'std': ...}, or remove Normalize."
        )
    return True


def compose(steps: Sequence[tuple[str, dict[str, Any]]]) -> Any:
    """Build one augmentation transform from the name and keyword options of each step.

    A name is a class of albumentations, or `module:name` for a transform or for a class or function that makes one.
    """
    built = []
    for name, options in steps:
        found = find_in(albu, name)
        is_factory = inspect.isclass(found) or (inspect.isfunction(found) and not can_call(found, image=0, mask=0))
        built.append(call_checked(found, name, **options) if is_factory else found)
    return built[0] if len(built) == 1 else albu.Compose(built)
