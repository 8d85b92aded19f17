"""Paper 1's splits for `SegmentationDataModule`: patches of 256 px to train and validate on, whole frames to test."""

from dataclasses import replace

from crackgauge.detection.probability_map import window_starts
from crackgauge.errors import DataError
from crackgauge.labels.beams import Beams
from crackgauge.labels.sample import Sample, subset
from crackgauge.labels.settings import SplitSettings
from crackgauge.labels.splits import Splits, split_samples
from crackgauge.photos.camera import read_camera
from crackgauge.photos.pixels import open_photo

PATCH_PX = 256


def cut_patches(sample: Sample) -> list[Sample]:
    """Squares side by side; the last in each direction lies flush with the edge."""
    with open_photo(sample.photo.read_bytes(), sample.name) as image:
        camera = read_camera(image)
    tops, lefts = (window_starts(size, PATCH_PX, PATCH_PX) for size in (camera.height_px, camera.width_px))
    return [
        replace(sample, name=f"{sample.name}@{left},{top}", box=(top, left, PATCH_PX), split=None)
        for top in tops
        for left in lefts
    ]


def beam_splits(beams: Beams, rule: SplitSettings, held_out: str | None = None) -> Splits:
    """With a beam `held_out`, none of its frames is learnt from, and only its own are tested."""
    if held_out and held_out not in beams.names:
        raise DataError(f"There is no beam {held_out!r} to hold out: the beams are {', '.join(beams.names)}.")
    learnt = [frame.sample for frame in beams.frames if not frame.is_test and frame.beam != held_out]
    patches = [*beams.patches, *(patch for sample in learnt for patch in cut_patches(sample))]
    tested = [held_out] if held_out else beams.names
    limit = rule.max_test and max(rule.max_test // len(tested), 1)
    test = [
        sample
        for beam in tested
        for sample in subset(
            [frame.sample for frame in beams.frames if frame.is_test and frame.beam == beam], limit, rule.seed
        )
    ]
    return split_samples([*patches, *test], rule.model_copy(update={"max_test": None, "max_photos": None}))
