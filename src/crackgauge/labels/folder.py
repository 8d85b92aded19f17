"""Reads a folder of photos and masks.

FOLDER/images + FOLDER/masks              split by us
FOLDER/train/images + FOLDER/train/masks  split by the user; also images/train, or train_img + train_lab
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from crackgauge.errors import DataError
from crackgauge.labels.decoding import mask_image, yolo_polygons
from crackgauge.labels.sample import Sample
from crackgauge.photos.folders import list_photos

_PHOTO_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "frames"}
_LABEL_WORDS = {"mask", "masks", "lab", "label", "labels", "gt", "groundtruth"}
_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
# `wall-3` and Roboflow's `wall_jpg.rf.HASH` both come from the photo `wall`.
_CROP_SUFFIX = re.compile(r"(?<=.)(-\d{1,3})?(_\w+)?\.rf\.\w+$|(?<=.)-\d{1,3}$")


def _folder_words(relative: Path) -> list[str]:
    return re.split(r"[/_\- ]", relative.parent.as_posix().lower())


def _pairing_key(relative: Path) -> tuple[str, ...]:
    """What a photo and its label share: the path without the words that tell them apart."""
    words = [word for word in _folder_words(relative) if word not in _PHOTO_WORDS | _LABEL_WORDS]
    return (*words, re.sub(r"[_-](mask|label|gt)$", "", relative.stem.lower()))


def _by_key(folder: Path, paths: list[Path]) -> dict[tuple[str, ...], Path]:
    found: dict[tuple[str, ...], Path] = {}
    for path in paths:
        if (twin := found.setdefault(_pairing_key(path.relative_to(folder)), path)) != path:
            raise DataError(f"{twin} and {path} have one name, so photos and labels cannot be paired. Rename one.")
    return found


def read_folder(
    folder: Path, decode_label: Callable[[bytes, np.ndarray], np.ndarray] | None = None, label_suffix: str | None = None
) -> list[Sample]:
    """Pairs photos with labels by name. Labels are masks or YOLO polygons, unless a decoder is given."""

    def lies_in(path: Path, words: set[str]) -> bool:
        return bool(words.intersection(_folder_words(path.relative_to(folder))))

    images = list_photos(folder)
    photos = _by_key(
        folder, [path for path in images if lies_in(path, _PHOTO_WORDS) and not lies_in(path, _LABEL_WORDS)]
    )
    if not photos:
        raise DataError(
            f"{folder} has no labelled photos. Put photos in images/ and masks of the same names in masks/."
        )
    masks = [] if label_suffix else [path for path in images if lies_in(path, _LABEL_WORDS)]
    others = [path for path in sorted(folder.rglob(f"*{label_suffix or '.txt'}")) if lies_in(path, _LABEL_WORDS)]
    labels = _by_key(folder, masks or others)
    if unpaired := [path for key, path in photos.items() if key not in labels]:
        raise DataError(
            f"{len(unpaired)} photo(s) have no label, the first {unpaired[0]}. "
            "A photo without cracks needs an all-black mask; otherwise take it out."
        )

    samples = []
    for key, path in photos.items():
        relative = path.relative_to(folder)
        split = next((_SPLIT_WORDS[word] for word in _folder_words(relative) if word in _SPLIT_WORDS), None)
        parent = "/".join([*(word for word in key[:-1] if word not in _SPLIT_WORDS), _CROP_SUFFIX.sub("", key[-1])])
        decode = decode_label or (mask_image if masks else yolo_polygons)
        samples.append(Sample(relative.as_posix(), parent, path, labels[key], decode, split))
    if len({sample.parent for sample in samples}) == 1 < len(samples):  # photo-1 to photo-600 are no crops
        return [replace(sample, parent=sample.name) for sample in samples]
    return samples
