"""The shipped model's training crops: real cracks, and real crack-free places with cracks and clutter laid on."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackgauge.datamodules.augmentation import Augmentation
from crackgauge.datamodules.segmentation import Cropping, Crops, Photos, SegmentationDataModule
from crackgauge.datamodules.shipped.layers import clutter_layer, crack_layer, layer_index, texture_layer
from crackgauge.datamodules.shipped.scenes import Scenes
from crackgauge.datamodules.shipped.sets import SCENE_SETS, cracked_walls, of_sets, teacher
from crackgauge.detection.tiles import logit
from crackgauge.labels.decoding import CRACK, IGNORED, SOUND
from crackgauge.labels.sample import Sample
from crackgauge.synthetic.camera import to_bytes, to_linear, to_srgb
from crackgauge.synthetic.noise import log_uniform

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
_CLUTTER_SHARE, _TEXTURE_SHARE, _PAINTED_SHARE = 0.55, 0.35, 0.25
_TRIES_FOR_AN_ERROR, _ENOUGH_WRONG_PX = 3, 40
_BRIGHTEST_MEAN, _LEAST_SHOWING_SHARE = 0.7, 0.8
_HIDDEN_BELOW = 0.3  # a crack under clutter that passes less light than this is not held against the model


def _painted(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a coat of paint, which evens out the surface and its cracks alike."""
    colour = np.mean(cv2.mean(light)[:3]) * np.exp(rng.normal(0, 0.3) * np.array([1, 0.3, -1]) + rng.normal(0, 0.08, 3))
    showing = log_uniform(rng, 0.25, 0.7)
    return cv2.transform(light, np.column_stack([np.eye(3) * showing, (1 - showing) * colour]))


def _is_hard(image: np.ndarray, label: np.ndarray) -> bool:
    """Say whether the teacher invents a crack here, or misses a wide one. A hairline may really not show."""
    found = teacher().segmenter(image[None])[0, 0] > logit(teacher().spec.threshold)
    is_wide = cv2.erode((label[0] == CRACK).view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    return int(np.where(found, label[0] == SOUND, is_wide).sum()) > _ENOUGH_WRONG_PX


def _transplanted(light: np.ndarray, donor: Crop) -> Crop:
    """Darken the light as a real crack darkens the surface around it."""
    grey, label = to_linear(donor[0])[..., 1] + 1e-3, donor[1]
    near = cv2.dilate((label == CRACK).view(np.uint8), np.ones((5, 5), np.uint8))
    is_surface = (cv2.dilate(near, np.ones((5, 5), np.uint8)) == 0).astype(np.float32)
    surface = (cv2.blur(grey * is_surface, (41, 41)) + 1e-3 * grey.mean()) / (cv2.blur(is_surface, (41, 41)) + 1e-3)
    factor = 1 + cv2.blur(near.astype(np.float32), (3, 3)) * (np.minimum(grey / surface, 1.3) - 1)
    return light * factor[..., None], np.where(is_surface > 0, np.uint8(SOUND), label)


def with_crack(surface: Crop, cracked: Crop, on_walls_only: bool) -> Crop:
    """Take the crack from `cracked`, and label only as much of it as shows against the surface's texture.

    Asking for a crack that the texture drowns would teach the model to guess. With `on_walls_only`, the crack also
    passes behind busy things, such as foliage and grilles.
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


def _under(layer: np.ndarray, light: np.ndarray, glow: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the light under a layer, and the share of it that the layer passes."""
    black, white = layer.astype(np.float32)
    return light * (white - black) + glow * black, white[..., 1] - black[..., 1]


class ShippedCrops(Crops):
    """Each draw picks a source by its share, and builds a crop on it."""

    def __init__(self, samples: Sequence[Sample], cropping: Cropping, seed: int) -> None:
        super().__init__(samples, cropping, seed)
        self.patches = {name: Photos(of_sets(samples, name)) for name in _SHARES if not name.endswith("scenes")}
        self.scenes = Scenes(of_sets(samples, *SCENE_SETS), cropping.crop_px or 0)
        self.flips = Augmentation("flips")

    def preload(self) -> None:
        """Decode every photo, and mine the scenes."""
        for source in self.patches.values():
            source.preload()
        self.scenes.mine()

    def _source(self, draw: int) -> str:
        return str(np.random.default_rng((self.seed, draw, 5)).choice(list(_SHARES), p=list(_SHARES.values())))

    def __getitem__(self, draw: int) -> Crop:
        """Prefer hard crops of crack-free patches, since most teach nothing. A hard real crack is often mislabelled."""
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
        """Return one crop's pixels and label, before the camera's effects."""
        source = self._source(draw)
        rgb, label = self.flips.place(*self._real_crop(source, rng), rng)
        light, is_scene = to_linear(rgb), source not in self.patches

        def pooled() -> tuple[int, int, int]:
            return self.seed, layer_index(draw, rng), len(rgb)

        if rng.random() < _TEXTURE_SHARE * (1 if source in _CRACK_FREE and not is_scene else 0.3):
            light *= texture_layer(*pooled()).astype(np.float32)
        if source in _CRACK_FREE and rng.random() < _ADDED_CRACK_SHARE:
            if rng.random() < _TRANSPLANTED_SHARE * (2 if is_scene else 1):
                cracked = _transplanted(light, self._real_crop(str(rng.choice(["sdnet-decks", "crack-seg"])), rng))
            else:
                layer, crack_label = crack_layer(*pooled())
                # Lime and sealant are drawn for concrete of middling brightness, and must be lit like this surface.
                cracked = _under(layer, light, float(light[::4, ::4].mean()) / 0.35)[0], crack_label
            light, label = with_crack((light, label), cracked, is_scene)
        if rng.random() < _PAINTED_SHARE and source.startswith("sdnet"):
            light = _painted(light, rng)
        light, label = self.flips.place(light, label, rng)
        if rng.random() < _CLUTTER_SHARE * (0.2 if is_scene else 1):
            light, passed = _under(clutter_layer(*pooled()), light)
            label = np.where((label == CRACK) & (passed < _HIDDEN_BELOW), np.uint8(IGNORED), label)
        exposure = log_uniform(rng, 0.35, 1.0) * min(1.6, _BRIGHTEST_MEAN / (light[::4, ::4].mean() + 1e-3))
        return self.flips.place(to_bytes(to_srgb(light * exposure)), label, rng)


class ShippedMixDataModule(SegmentationDataModule):
    """The DataModule of `--data ship`."""

    def crops(self) -> Crops:
        """Return the training crops, with the model-labelled wall patches among their sources."""
        train = self.samples("train")
        return ShippedCrops([*train, *cracked_walls(train)], self.cropping, self.seed)
