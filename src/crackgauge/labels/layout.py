"""What a path in a labelled folder tells: whether it is a photo's or a label's, its split, and its parent photo."""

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
_SHORT_LABEL_WORD = "lab"  # as in train_lab; but a folder of photos from a laboratory may be called so too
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
_MASK_SUFFIX = re.compile(r"[_.-](mask|label|gt)$")
# `wall-3` and Roboflow's `wall_jpg.rf.HASH` both come from the photo `wall`.
_CROP_SUFFIX = re.compile(r"(?<=.)(-\d{1,3})?(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.\w+$|(?<=.)-\d{1,3}$")


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _words(text: str) -> list[str]:
    return re.split(r"[/_\-. ]", folded(text).replace("ground_truth", "gt"))


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def stem_of(name: str) -> str:
    return folded(PurePosixPath(name).stem)


def is_in_photo_folder(name: str) -> bool:
    return not _PHOTO_WORDS.isdisjoint(_words(folder_of(name)))


def has_mask_suffix(name: str) -> bool:
    return bool(_MASK_SUFFIX.search(stem_of(name)))


def mask_signs(name: str, has_photo_folders: bool) -> int:
    """How often the path speaks of a mask: twice in `masks/a_gt.png`. `lab` does so only beside such as `img`."""
    counts_lab = has_photo_folders and not is_in_photo_folder(name)
    signs = _LABEL_WORDS | {_SHORT_LABEL_WORD} if counts_lab else _LABEL_WORDS
    return sum(word in signs for word in _words(folder_of(name))) + has_mask_suffix(name)


def named_split(part: str) -> str | None:
    """`train`, `val_img` and `instances_test2017` name a split; by themselves, `load-test` and `test1` do not."""
    words = [re.sub(r"(?<=[a-z])20\d\d$", "", word) for word in _words(part)]
    rest = [word for word in words if word not in _ROLE_WORDS | _FILLER_WORDS]
    return SPLIT_WORDS.get(rest[0]) if len(rest) == 1 else None


def split_of(name: str) -> str | None:
    """That of the outermost folder that names one."""
    return next(filter(None, map(named_split, name.split("/")[:-1])), None)


def _own_stem(name: str) -> str:
    return _MASK_SUFFIX.sub("", stem_of(name))


def pairing_key(name: str) -> tuple[str, ...]:
    """What a photo and its label share: the path without the words that tell them apart."""
    words = _words(folder_of(name))
    return *(SPLIT_WORDS.get(word, word) for word in words if word not in _ROLE_WORDS | {""}), _own_stem(name)


def subfolders(name: str) -> list[str]:
    """The folders that the user sorted a photo into, but for those that tell its role or its split."""
    parts = (part for part in name.split("/")[:-1] if not named_split(part))
    return [folded(part) for part in parts if not set(_words(part)) <= _ROLE_WORDS | _FILLER_WORDS]


def shared_start(paths: Sequence[Sequence[str]]) -> int:
    """How many parts all the paths have in common."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def plain_name(name: str) -> str:
    """The same however the set is laid out, so that each format of one set is split alike."""
    return "/".join([*subfolders(name), _own_stem(name)])


def parents(names: Sequence[str]) -> list[str]:
    """The photo that each was cut from, as far as its name tells. `photo-1` to `photo-600` are no crops."""
    guessed = [_CROP_SUFFIX.sub("", plain_name(name)) for name in names]
    numbered = {parent for parent, count in Counter(guessed).items() if count > max(2 * len(names) / 3, 1)}
    return [plain_name(name) if parent in numbered else parent for name, parent in zip(names, guessed, strict=True)]


MAX_FILES = 300_000
# A folder with all the files of one of these was written by crackgauge, so its pictures are not the user's photos.
_OUR_FILES = ((CACHE_TAG,), (f"cache/{CACHE_TAG}",), ("mlflow.db",), ("results.json", "cracks.csv"))


@dataclass(frozen=True)
class Listing:
    """Names are paths from the folder, with forward slashes, in natural order."""

    folder: Path
    photos: tuple[str, ...]  # each needs a label
    masks: tuple[str, ...]
    maybe_photos: tuple[str, ...]  # outside images/ and the like, or masks of no photo: their labels will tell
    others: tuple[str, ...]  # all but pictures
    our_folders: tuple[str, ...]  # not looked into

    def ending_in(self, *suffixes: str) -> list[str]:
        return [name for name in self.others if name.lower().endswith(suffixes)]


def _refuse_locked(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise DataError(f"The folder {error.filename} cannot be read. Get access to it, or move it out of the set.")


def _is_ours(folder: Path) -> bool:
    return any(all((folder / file).exists() for file in files) for files in _OUR_FILES)


def _walk(folder: Path) -> tuple[list[str], list[str]]:
    """The files, and the folders that were passed over as ours."""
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
    """Those whose paths speak of a mask, but for photos in a folder that does so by chance, such as `Ann Arbor`.

    Such a photo gives itself away by its own mask, whose path says so once more.
    """
    has_photo_folders = any(is_in_photo_folder(name) and not mask_signs(name, False) for name in pictures)
    signs = {name: mask_signs(name, has_photo_folders) for name in pictures}
    twins = defaultdict(list)
    for name in sorted(pictures, key=signs.__getitem__):
        twins[pairing_key(name)].append(name)
    photo_folders = {folder_of(first) for first, *rest in twins.values() if rest and signs[first] < signs[rest[0]]}
    return {
        name for name in pictures if has_mask_suffix(name) or (signs[name] and folder_of(name) not in photo_folders)
    }


def list_folder(folder: Path) -> Listing:
    """Photos lie in folders such as images/, or, where there is none, anywhere that masks do not."""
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
