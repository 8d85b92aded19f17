"""The public data sets whose licences let us ship a model trained on them, with their labels made consistent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from crackgauge.detection.bundle import Bundle
from crackgauge.detection.tiles import resize, segment, sigmoid
from crackgauge.labels import tightening
from crackgauge.labels.public_sets import PUBLIC_SETS, read_patches, read_scenes, screened_cracks
from crackgauge.labels.sample import Sample

SCENE_SETS = ("streets", "spalls")
SHIP_SETS = ("sdnet-decks", "crack-seg", "sdnet-walls", "ccic", *SCENE_SETS)
_PATCH_ZOOMS, _SCENE_ZOOMS = (1, 0.5, 1, 0.75, 1.25, 0.625), (1, 1.4)

# The teacher is the model that is shipped when training starts. It labels photos without masks, and finds hard crops.
teacher = cache(Bundle)


def teacher_logits(rgb: np.ndarray, zoom: float, quarter_turns: int = 0) -> np.ndarray:
    """Return the shipped model's logits for a zoomed and rotated view of a photo, mapped back to the photo's grid."""
    view = np.rot90(resize(rgb, (int(zoom * rgb.shape[0]), int(zoom * rgb.shape[1]))), quarter_turns)
    spec = teacher().spec
    logits = segment(teacher().segmenter, np.ascontiguousarray(view), spec.tiling, spec.normalisation)
    return resize(np.ascontiguousarray(np.rot90(logits, -quarter_turns)), rgb.shape)


def _probabilities(rgb: np.ndarray, zooms: Sequence[float]) -> list[np.ndarray]:
    return [sigmoid(teacher_logits(rgb, zoom, turns)) for turns, zoom in enumerate(zooms)]


def _wall_label(content: bytes, rgb: np.ndarray) -> np.ndarray:
    return tightening.agreed_core(_probabilities(rgb, _PATCH_ZOOMS))


def _scene_label(points: list[tuple[int, int]], content: bytes, rgb: np.ndarray) -> np.ndarray:
    return tightening.screened_core(np.mean(_probabilities(rgb, _SCENE_ZOOMS), axis=0), points)


def _scenes(name: str) -> list[Sample]:
    """Return every photo of the named scene set. Those that may show a crack get a model-made label, the rest none."""
    return [
        scene if points is None else replace(scene, label=scene.photo, decode_label=partial(_scene_label, points))
        for scene in read_scenes(name, PUBLIC_SETS[name].path)
        for points in [screened_cracks().get(f"{name}/{scene.name}")]
    ]


def read_ship_sets() -> dict[str, list[Sample]]:
    """Return the samples of each set by its name. A sample without a label is crack-free."""
    sets = {name: PUBLIC_SETS[name].read() for name in SHIP_SETS}
    for name, decode in (("sdnet-decks", tightening.narrowed_instances), ("crack-seg", tightening.polygon_cores)):
        sets[name] = [replace(sample, decode_label=decode) for sample in sets[name]]
    cracked = read_patches("Positive", PUBLIC_SETS["ccic"].path)
    sets["ccic-cracked"] = [
        replace(patch, label=patch.photo, decode_label=tightening.long_dark_core) for patch in cracked
    ]
    return sets | {name: _scenes(name) for name in SCENE_SETS}


def cracked_walls(samples: Sequence[Sample]) -> list[Sample]:
    """Return the cracked `sdnet-walls` patches cut from the same photos as `samples`, labelled by the model."""
    walls, parents = PUBLIC_SETS["sdnet-walls"], {sample.parent for sample in samples}
    return [
        replace(patch, name=f"{walls.name}/{patch.name}", label=patch.photo, decode_label=_wall_label)
        for patch in read_patches("CW", walls.path)
        if f"{walls.name}/{patch.parent}" in parents
    ]


def of_sets(samples: Sequence[Sample], *names: str) -> list[Sample]:
    """Return the samples that come from the named data sets, or from named subfolders such as `sdnet-walls/UW`."""
    return [sample for sample in samples if sample.name.startswith(tuple(f"{name}/" for name in names))]
