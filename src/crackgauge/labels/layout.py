"""Lists a labelled folder, and reads from each path whether it is a photo or a mask, its split and its parent photo."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from crackgauge.errors import DataError
from crackgauge.labels.cache import CACHE_TAG
from crackgauge.photos.folders import PHOTO_SUFFIXES, is_system_file, natural_key

_PHOTO_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "frames", "jpegimages"}
_LABEL_WORDS = {"mask", "masks", "label", "labels", "gt", "groundtruth", "ann", "annotations", "segmentationclass"}
_SHORT_LABEL_WORD = "lab"  # as in train_lab, though it may also mean a laboratory
_ROLE_WORDS = _PHOTO_WORDS | _LABEL_WORDS | {_SHORT_LABEL_WORD}
_FILLER_WORDS = {"", ".", "set", "data", "dir", "split", "coco", "instances"}
SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_NNUNET_FOLDER, _NNUNET_SPLITS = re.compile(r"\b(images|labels)(tr|ts)\b"), {"tr": "train", "ts": "test"}
_NNUNET_PHOTO = re.compile(r"(?:^|/)images(tr|ts)/[^/]+_(\d{4})\.\w+$")
_MASK_SUFFIX = re.compile(r"[_.-](mask|label|gt)$")
# `wall-3` and Roboflow's `wall_jpg.rf.HASH` both come from the photo `wall`.
_CROP_SUFFIX = re.compile(r"(?<=.)(-\d{1,3})?(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.\w+$|(?<=.)-\d{1,3}$")


def folded(text: str) -> str:
    """Return text case-folded and in Unicode NFC, for comparisons that ignore case and composition."""
    return unicodedata.normalize("NFC", text).casefold()


def _words(text: str) -> list[str]:
    spelled_out = _NNUNET_FOLDER.sub(lambda found: f"{found[1]}_{_NNUNET_SPLITS[found[2]]}", folded(text))
    return re.split(r"[/_\-. ]", spelled_out.replace("ground_truth", "gt"))


def folder_of(name: str) -> str:
    """Return the folder part of a relative path, or an empty string."""
    return name.rpartition("/")[0]


def stem_of(name: str) -> str:
    """Return the file's name without its suffix, normalised for comparison."""
    return folded(PurePosixPath(name).stem)


def is_in_photo_folder(name: str) -> bool:
    """Tell whether a file lies under a folder such as `images/`."""
    return not _PHOTO_WORDS.isdisjoint(_words(folder_of(name)))


def has_mask_suffix(name: str) -> bool:
    """Tell whether a file is named like `a_mask.png`."""
    return bool(_MASK_SUFFIX.search(stem_of(name)))


def count_mask_words(name: str, has_photo_folders: bool) -> int:
    """Count the words in a path that suggest a mask: `masks/a_gt.png` has two.

    The word `lab`, as in `train_lab`, counts only if the set has photo folders and this file lies outside them.
    """
    counts_lab = has_photo_folders and not is_in_photo_folder(name)
    signs = _LABEL_WORDS | {_SHORT_LABEL_WORD} if counts_lab else _LABEL_WORDS
    return sum(word in signs for word in _words(folder_of(name))) + has_mask_suffix(name)


def named_split(part: str) -> str | None:
    """Return the split that a name such as `val_img` or `instances_test2017` states, or None, as for `load-test`."""
    words = [re.sub(r"(?<=[a-z])20\d\d$", "", word) for word in _words(part)]
    rest = [word for word in words if word not in _ROLE_WORDS | _FILLER_WORDS]
    return SPLIT_WORDS.get(rest[0]) if len(rest) == 1 else None


def split_of(name: str) -> str | None:
    """Return "train", "val" or "test" from the outermost folder in a path that names a split, or else None."""
    return next(filter(None, map(named_split, name.split("/")[:-1])), None)


def nnunet_channel(name: str) -> int | None:
    """Return the channel's number if the path is that of an nnU-Net photo, such as `imagesTr/wall_0000.png`."""
    found = _NNUNET_PHOTO.search(folded(name))
    return int(found[2]) if found else None


def _photo_stem(name: str) -> str:
    stem = stem_of(name)
    return stem.removesuffix("_0000") if nnunet_channel(name) == 0 else _MASK_SUFFIX.sub("", stem)


def pairing_key(name: str) -> tuple[str, ...]:
    """Return the key that a photo's path and its label's path share, without words such as `images` and `masks`."""
    words = _words(folder_of(name))
    return *(SPLIT_WORDS.get(word, word) for word in words if word not in _ROLE_WORDS | {""}), _photo_stem(name)


def subfolders(name: str) -> list[str]:
    """List the folders in a path that name neither a role, such as `images`, nor a split."""
    parts = (part for part in name.split("/")[:-1] if not named_split(part))
    return [folded(part) for part in parts if not set(_words(part)) <= _ROLE_WORDS | _FILLER_WORDS]


def common_prefix_length(paths: Sequence[Sequence[str]]) -> int:
    """Count the leading parts that all the paths share."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def roboflow_source(name: str) -> str | None:
    """Return the photo that a Roboflow file such as `wall_jpg.rf.HASH.jpg` is an augmented copy of, or else None."""
    source, marker, _ = canonical_name(name).partition(".rf.")
    return source if marker else None


def canonical_name(name: str) -> str:
    """Return a photo's path without its extension and without folders such as `images/` and `train/`.

    The result is the same in every label format, so a set is split alike in all of them.
    """
    return "/".join([*subfolders(name), _photo_stem(name)])


def parents(names: Sequence[str]) -> list[str]:
    """Guess from each file name which larger photo (parent) it was cropped from: `wall-1` and `wall-2` give `wall`.

    If over two thirds of the names share a parent, as `photo-1` to `photo-600` do, each counts as its own parent.
    """
    guessed = [_CROP_SUFFIX.sub("", canonical_name(name)) for name in names]
    numbered = {parent for parent, count in Counter(guessed).items() if count > max(2 * len(names) / 3, 1)}
    return [canonical_name(name) if parent in numbered else parent for name, parent in zip(names, guessed, strict=True)]


MAX_FILES = 300_000
# A folder with all the files of one of these was written by crackgauge, so its pictures are not the user's photos.
_OUR_FILES = ((CACHE_TAG,), (f"cache/{CACHE_TAG}",), ("mlflow.db",), ("results.json", "cracks.csv"))


@dataclass(frozen=True)
class Listing:
    """The files of a labelled folder, as relative paths with forward slashes, in natural order."""

    folder: Path
    photos: tuple[str, ...]  # each needs a label
    masks: tuple[str, ...]
    maybe_photos: tuple[str, ...]  # other pictures, which count as photos only if labels name them
    others: tuple[str, ...]  # every file that is not a picture
    our_folders: tuple[str, ...]  # skipped, because crackgauge wrote them

    def ending_in(self, *suffixes: str) -> list[str]:
        """List the files, other than pictures, that have one of these suffixes."""
        return [name for name in self.others if name.lower().endswith(suffixes)]


def _refuse_locked(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise DataError(f"The folder {error.filename} cannot be read. Get access to it, or move it out of the set.")


def _is_ours(folder: Path) -> bool:
    return any(all((folder / file).exists() for file in files) for files in _OUR_FILES)


def _walk(folder: Path) -> tuple[list[str], list[str]]:
    """Return the files, and the folders that were skipped because crackgauge wrote them."""
    names: list[str] = []
    ours, visited = [], set()
    for place, folders, files in os.walk(folder, onerror=_refuse_locked, followlinks=True):
        here = Path(place)
        if here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        prefix = "" if here == folder else f"{here.relative_to(folder).as_posix()}/"
        visible = sorted(name for name in folders if not is_system_file(name))
        folders[:] = [name for name in visible if not _is_ours(here / name)]
        ours += [prefix + name for name in sorted(set(visible) - set(folders))]
        names += [prefix + name for name in files if not is_system_file(name)]
        if len(names) > MAX_FILES:
            raise DataError(f"{folder} holds over {MAX_FILES:,} files, the limit for a labelled set. Give a subfolder.")
    return sorted(names, key=natural_key), ours


def _masks_among(pictures: Sequence[str]) -> set[str]:
    """Find the pictures whose paths suggest a mask.

    A folder of photos may suggest one by chance, as `Ann Arbor` does. Such a folder is recognised because its
    photos have counterparts whose paths hold more of the words that suggest a mask.
    """
    has_photo_folders = any(is_in_photo_folder(name) and not count_mask_words(name, False) for name in pictures)
    signs = {name: count_mask_words(name, has_photo_folders) for name in pictures}
    twins = defaultdict(list)
    for name in sorted(pictures, key=signs.__getitem__):
        twins[pairing_key(name)].append(name)
    photo_folders = {folder_of(first) for first, *rest in twins.values() if rest and signs[first] < signs[rest[0]]}
    return {
        name for name in pictures if has_mask_suffix(name) or (signs[name] and folder_of(name) not in photo_folders)
    }


def list_folder(folder: Path) -> Listing:
    """List a labelled folder's files, sorted into photos, masks and others.

    The photos are the pictures under folders such as `images/`. Without such a folder they may lie anywhere.
    """
    names, our_folders = _walk(folder)
    pictures = [name for name in names if PurePosixPath(name).suffix.lower() in PHOTO_SUFFIXES]
    masks = _masks_among(pictures)
    if len(masks) == len(pictures):  # such as LabelMe's photos in a folder called annotations
        masks = set()
    unmasked = [name for name in pictures if name not in masks]
    photos = list(filter(is_in_photo_folder, unmasked)) or unmasked
    keys = set(map(pairing_key, unmasked)) if masks else set()
    certain = {*photos, *(name for name in masks if has_mask_suffix(name) or pairing_key(name) in keys)}
    is_picture = set(pictures)
    return Listing(
        folder,
        photos=tuple(photos),
        masks=tuple(name for name in pictures if name in masks),
        maybe_photos=tuple(name for name in pictures if name not in certain),
        others=tuple(name for name in names if name not in is_picture),
        our_folders=tuple(our_folders),
    )
