"""The shipped model's training crops: real cracks, and real crack-free surfaces with cracks and clutter added."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from crackgauge.datamodules.crops import Cropping, Crops, Photos
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.datamodules.shipped.layers import clutter_layer, crack_layer, texture_layer, under
from crackgauge.datamodules.shipped.scenes import Scenes
from crackgauge.datamodules.shipped.sets import SCENE_SETS, cracked_walls, of_sets, teacher
from crackgauge.datamodules.transforms import Augmentation
from crackgauge.detection.tiles import logit
from crackgauge.labels.decoding import CRACK, IGNORED, SOUND
from crackgauge.labels.sample import Sample
from crackgauge.synthetic.camera import to_bytes, to_linear, to_srgb
from crackgauge.synthetic.noise import log_uniform, smooth_field

Crop = tuple[np.ndarray, np.ndarray]  # pixels or linear light, and the label

# The share of the crops that each source gives.
_CRACKED = {
    "sdnet-decks": 0.15,
    "crack-seg": 0.13,
    "ccic-cracked": 0.03,
    "sdnet-walls/CW": 0.07,
    "cracked scenes": 0.04,
}
_CRACK_FREE = {"sdnet-walls/UW": 0.25, "ccic": 0.07, "scenes": 0.26}
_SHARES = _CRACKED | _CRACK_FREE
_ADDED_CRACK_SHARE, _TRANSPLANTED_SHARE = 0.62, 0.2
_CLUTTER_SHARE, _TEXTURE_SHARE, _PAINTED_SHARE, _STAINED_SHARE = 0.55, 0.35, 0.25, 0.14
_POOL_SIZE, _DRAWS_A_NEW_LAYER = 1500, 20
_TRIES_FOR_AN_ERROR, _ENOUGH_WRONG_PX = 3, 40
_BRIGHTEST_MEAN, _LEAST_SHOWING_SHARE = 0.7, 0.8
_HIDDEN_BELOW = 0.3  # a crack under clutter that passes less light than this is not held against the model


def _painted(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image with a coat of paint, which lowers the contrast of the surface and its cracks alike."""
    colour = np.mean(cv2.mean(light)[:3]) * np.exp(rng.normal(0, 0.3) * np.array([1, 0.3, -1]) + rng.normal(0, 0.08, 3))
    showing = log_uniform(rng, 0.25, 0.7)
    return cv2.transform(light, np.column_stack([np.eye(3) * showing, (1 - showing) * colour]))


def _stain(rng: np.random.Generator, label: np.ndarray) -> np.ndarray:
    """Return a factor on the image's linear light that adds patchy rust, dirt or lime along the labelled cracks."""
    near = cv2.GaussianBlur((label == CRACK).astype(np.float32), (0, 0), log_uniform(rng, 2, 12))
    shape = label.shape[0], label.shape[1]
    patchy = np.clip(0.8 + 0.4 * smooth_field(rng, shape, 50) + 0.25 * smooth_field(rng, shape, 6), 0, 1.5)
    absorbed = rng.choice([(0.3, 1.1, 2.2), (0.7, 0.8, 0.95), (-0.5, -0.5, -0.45)], p=(0.4, 0.4, 0.2))
    cover = np.minimum(2 * near / (near.max() + 1e-6), 1) * patchy * rng.uniform(0.3, 1.2)
    return np.exp(-cover[..., None] * absorbed.astype(np.float32))


def _is_hard(image: np.ndarray, label: np.ndarray) -> bool:
    """Return whether the teacher (the model now shipped) finds a false crack in this crop, or misses a wide one.

    A missed hairline does not count, since it may really be invisible.
    """
    found = teacher().segmenter(image[None])[0, 0] > logit(teacher().spec.threshold)
    is_wide = cv2.erode((label[0] == CRACK).view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    return int(np.where(found, label[0] == SOUND, is_wide).sum()) > _ENOUGH_WRONG_PX


def _transplanted(light: np.ndarray, donor: Crop) -> Crop:
    """Copy the real crack in `donor` onto the image `light` by its relative darkness. Return the image and label."""
    grey, label = to_linear(donor[0])[..., 1] + 1e-3, donor[1]
    near = cv2.dilate((label == CRACK).view(np.uint8), np.ones((5, 5), np.uint8))
    is_surface = (cv2.dilate(near, np.ones((5, 5), np.uint8)) == 0).astype(np.float32)
    surface = (cv2.blur(grey * is_surface, (41, 41)) + 1e-3 * grey.mean()) / (cv2.blur(is_surface, (41, 41)) + 1e-3)
    factor = 1 + cv2.blur(near.astype(np.float32), (3, 3)) * (np.minimum(grey / surface, 1.3) - 1)
    return light * factor[..., None], np.where(is_surface > 0, np.uint8(SOUND), label)


def _with_crack(surface: Crop, cracked: Crop, on_walls_only: bool) -> Crop:
    """Return the `cracked` crop, with its crack labelled only where it shows against the texture of `surface`.

    `surface` is the same crop before the crack was added. Labelling a crack that the texture hides would teach the
    model to guess. With `on_walls_only`, the crack also passes behind busy areas, such as foliage and grilles.
    """
    (before, old_label), (after, label) = surface, cracked
    green = before[..., 1] + 5e-3
    roughness = np.abs(green / cv2.blur(green, (9, 9)) - 1)
    if on_walls_only:
        showing = np.clip((0.2 - cv2.blur(roughness, (13, 13))) / 0.1, 0, 1)
        if np.sum(showing * (label == CRACK)) < _LEAST_SHOWING_SHARE * np.count_nonzero(label == CRACK):
            return surface  # what is left would look like dark scraps, and not like a crack
        after = before + showing[..., None] * (after - before)
        label = np.where(showing > 0, label, np.uint8(SOUND))
    contrast = cv2.dilate(np.abs((after[..., 1] + 5e-3) / green - 1), np.ones((15, 15), np.uint8))
    is_drowned = (label == CRACK) & (contrast < 0.04 + 1.7 * cv2.blur(roughness, (41, 41)))
    return after, np.where(label == SOUND, old_label, np.where(is_drowned, np.uint8(IGNORED), label))


def with_rendered_crack(surface: Crop, layer: Crop, on_walls_only: bool) -> Crop:
    """Lay a crack from `crack_layer` on `surface` (an image in linear light, and its label), and return the new pair.

    With `on_walls_only`, the crack is hidden behind busy areas, such as foliage.
    """
    # Lime and sealant are drawn for concrete of middling brightness, and must be lit like this surface.
    light = under(layer[0], surface[0], float(surface[0][::4, ::4].mean()) / 0.35)[0]
    return _with_crack(surface, (light, layer[1]), on_walls_only)


@lru_cache(5 * _POOL_SIZE)
def _drawn_once(make_layer: Callable[[int, int, int], Any], seed: int, index: int, side_px: int) -> Any:
    return make_layer(seed, index, side_px)


class ShippedCrops(Crops):
    """The shipped model's training crops. Each is cut from a random data set, and may get rendered additions."""

    def __init__(self, samples: Sequence[Sample], cropping: Cropping, seed: int) -> None:
        super().__init__(samples, cropping, seed)
        self.patches = {name: Photos(of_sets(samples, name)) for name in _SHARES if not name.endswith("scenes")}
        self.scenes = Scenes(of_sets(samples, *SCENE_SETS), cropping.crop_px or 0)
        self.flips = Augmentation("flips")

    def preload(self) -> None:
        """Decode every photo, and search the whole-scene photos for their cracks and for hard negatives."""
        for source in self.patches.values():
            source.preload()
        self.scenes.mine()

    def _source(self, draw: int) -> str:
        return str(np.random.default_rng((self.seed, draw, 5)).choice(list(_SHARES), p=list(_SHARES.values())))

    def __getitem__(self, draw: int) -> Crop:
        """Return the image and label of crop number `draw`.

        From crack-free patches it prefers crops that the shipped model gets wrong, since most others teach nothing.
        Real cracks are not chosen that way, because a hard one is often mislabelled.
        """
        rng, source = np.random.default_rng((self.seed, draw)), self._source(draw)
        for _ in range(_TRIES_FOR_AN_ERROR - 1 if source in _CRACK_FREE and source in self.patches else 0):
            if _is_hard(*(crop := self.drawn(draw, rng))):
                return crop
        return self.drawn(draw, rng)

    def _real_crop(self, source: str, rng: np.random.Generator) -> Crop:
        if source in self.patches:
            photos = self.patches[source]
            return self.augmentation.place(*photos[int(rng.integers(len(photos)))], rng)
        is_cracked = source in _CRACKED and len(self.scenes.crack_spots)
        return self.scenes.cracked_crop(rng) if is_cracked else self.scenes.cluttered_crop(rng)

    def pick(self, draw: int, rng: np.random.Generator) -> Crop:
        """Return one crop's pixels and label, before simulated camera effects are added."""
        source = self._source(draw)
        rgb, label = self.flips.place(*self._real_crop(source, rng), rng)
        light, is_scene = to_linear(rgb), source not in self.patches

        def pooled(make_layer: Callable[[int, int, int], Any]) -> Any:
            """Return a random layer from a cached pool, since rendering is slow. The pool is renewed as draws go on."""
            index = draw // _DRAWS_A_NEW_LAYER + int(rng.integers(_POOL_SIZE))
            return _drawn_once(make_layer, self.seed, index, len(rgb))

        if rng.random() < _TEXTURE_SHARE * (1 if source in _CRACK_FREE and not is_scene else 0.3):
            light *= pooled(texture_layer).astype(np.float32)
        if source in _CRACK_FREE and rng.random() < _ADDED_CRACK_SHARE:
            if rng.random() < _TRANSPLANTED_SHARE * (2 if is_scene else 1):
                donor = self._real_crop(str(rng.choice(["sdnet-decks", "crack-seg"])), rng)
                light, label = _with_crack((light, label), _transplanted(light, donor), is_scene)
            else:
                light, label = with_rendered_crack((light, label), pooled(crack_layer), is_scene)
        if rng.random() < _STAINED_SHARE and (label == CRACK).any():
            light *= _stain(rng, label)
        if rng.random() < _PAINTED_SHARE and source.startswith("sdnet"):
            light = _painted(light, rng)
        light, label = self.flips.place(light, label, rng)
        if rng.random() < _CLUTTER_SHARE * (0.2 if is_scene else 1):
            light, passed = under(pooled(clutter_layer), light)
            label = np.where((label == CRACK) & (passed < _HIDDEN_BELOW), np.uint8(IGNORED), label)
        exposure = log_uniform(rng, 0.35, 1.0) * min(1.6, _BRIGHTEST_MEAN / (light[::4, ::4].mean() + 1e-3))
        return self.flips.place(to_bytes(to_srgb(light * exposure)), label, rng)


class ShippedMixDataModule(SegmentationDataModule):
    """The DataModule that the shipped model is trained on, which `--data ship` selects."""

    def crops(self) -> Crops:
        """Return the training crops, with the model-labelled wall patches among their sources."""
        train = self.samples("train")
        return ShippedCrops([*train, *cracked_walls(train)], self.cropping, self.seed)
