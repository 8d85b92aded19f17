"""Reads the masks or probability maps that any method has saved, so that they are scored as a model's would be."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from crackgauge.detection.spec import Probability, Strict
from crackgauge.detection.tiles import resize, sigmoid
from crackgauge.errors import DataError
from crackgauge.experiments.evaluation.probability_maps import FOLDER, INDEX_FILE, WHITE, MapIndex
from crackgauge.experiments.evaluation.scores import ScorableModel
from crackgauge.experiments.evaluation.sets import PhotosToScore
from crackgauge.labels.layout import folded, pairing_key
from crackgauge.labels.report import Findings
from crackgauge.photos.pixels import decode_channels, decode_rgb, open_photo
from crackgauge.progress import track
from crackgauge.storage import fingerprint, fingerprint_file

_JPEG = (".jpg", ".jpeg")
_SUFFIXES = {".png", ".tif", ".tiff", ".bmp", ".webp", ".npy", *_JPEG}
_SEPARATOR = re.compile(r"[_\-. ]")
_DEFAULT_THRESHOLD = 0.5
_JPEG_NOISE_LEVELS = 8
_OVERSHOOT = 0.1  # how far cubic resizing can carry a probability outside 0 to 1
_SAME_SHAPE = 0.02  # the relative difference between two aspect ratios that rounding can explain
_MASK, _LOGITS = "masks", "logits"
Scale = float | str  # the value that stands for a probability of 1, or else _MASK or _LOGITS


class PredictionOptions(Strict):
    """How to read a folder of saved predictions. docs/evaluating.md describes each option."""

    threshold: Probability | None = None
    files: str = Field(default="*", min_length=1)
    missing: Literal["refuse", "skip", "empty"] = "refuse"
    cracks: Literal["bright", "dark"] | None = None


def _stems_within(stem: str) -> Iterator[tuple[str, str]]:
    """Yield each part of a file's stem that lies between separators, longest first, with what is left around it."""
    cuts = [-1, *(found.start() for found in _SEPARATOR.finditer(stem)), len(stem)]
    for before, after in sorted(combinations(cuts, 2), key=lambda pair: pair[0] - pair[1]):
        yield stem[before + 1 : after], f"{stem[: before + 1]}*{stem[after:]}"


def _stem(name: str) -> str:
    return folded(PurePosixPath(name).stem)


def _shared_folders(photo: str, file: str) -> int:
    return len(set(pairing_key(photo)[:-1]) & set(pairing_key(file)[:-1]))


def pair_files(photos: Sequence[str], others: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """Return the prediction's file for each photo that has one.

    A file belongs to the photo with the longest name that its own name holds, in any letter case, as `IMG_7_pred.png`
    holds `img_7`.

    Args:
        photos: The names of the photos to score.
        others: The names of the set's other photos, whose files must not be taken for those of `photos`.
        files: The paths of the files, relative to their folder.
    """
    namesakes, by_stem = defaultdict(list), defaultdict(list)
    for photo in (*photos, *others):
        namesakes[_stem(photo)].append(photo)
    found = {file: next((part for part in _stems_within(_stem(file)) if part[0] in namesakes), None) for file in files}
    uses = Counter(part[1] for part in found.values() if part)
    for file, part in found.items():
        # `wall-2.png` is more likely another photo's than that of `wall`, unless most files are named so.
        if part and (not re.search(r"\d", part[1]) or 2 * uses[part[1]] > len(photos)):
            by_stem[part[0]].append(file)
    paired: dict[str, str] = {}
    for photo in photos:
        fits = {file: _shared_folders(photo, file) for file in by_stem[_stem(photo)]}
        for file in list(fits):  # `train/1.png` is the prediction of `train/1.jpg`, even if `test/1.jpg` has none
            if any(_shared_folders(other, file) > fits[file] for other in namesakes[_stem(photo)]):
                del fits[file]
        best = [file for file, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            pattern = re.sub(re.escape(PurePosixPath(photo).stem), "*", best[-1], count=1, flags=re.IGNORECASE)
            raise DataError(
                f"{photo} could be paired with any of {Findings().listed(best)}. "
                f"Choose the predictions with a pattern, such as --files '{pattern}'."
            )
        if best:
            paired[photo] = best[0]
    owners: dict[str, str] = {}
    for photo, file in paired.items():
        if owners.setdefault(file, photo) != photo:
            raise DataError(
                f"{file} could be the prediction of {owners[file]} or of {photo}. "
                "Save the predictions in subfolders that are named as the photos' are."
            )
    return paired


def _array_values(content: bytes, name: str) -> np.ndarray:
    try:
        values = np.squeeze(np.load(io.BytesIO(content)))
    except (ValueError, EOFError, OSError):
        raise DataError(f"{name} is not a NumPy array of numbers.") from None
    if values.ndim == 3 and 2 in (values.shape[0], values.shape[2]) and values.dtype.kind in "biuf":
        sound, crack = (values if len(values) == 2 else np.moveaxis(values, 2, 0)).astype(np.float32)
        return crack if np.allclose(sound + crack, 1, atol=0.01) else sigmoid(crack - sound)  # softmax, or logits
    return values


def _picture_values(content: bytes, name: str) -> np.ndarray:
    with open_photo(content, name) as image:
        has_palette = image.mode == "P"
    values = decode_rgb(content, name) if has_palette else decode_channels(content, name)
    if values.ndim == 2:
        return values
    colour = values[..., : 1 if values.shape[2] == 2 else 3]
    if values.shape[2] in (2, 4) and np.ptp(values[..., -1]):
        return values[..., -1]  # drawn on a transparent background
    channels = cv2.split(np.ascontiguousarray(colour))
    brightness = np.maximum.reduce(channels)
    noise = _JPEG_NOISE_LEVELS if name.lower().endswith(_JPEG) else 0
    if (brightness - np.minimum.reduce(channels)).max() <= noise:
        return brightness
    low, high = brightness.min(), brightness.max()
    if not ((brightness == low) | (brightness == high)).all():
        raise DataError(f"{name} is a colour picture, such as an overlay or a heat map. Save the prediction in grey.")
    return ((brightness == high) & (low < high)) * np.uint8(WHITE)  # a mask in two colours


def _values(path: Path) -> np.ndarray:
    """Return a file's numbers as they are stored, as (rows, columns)."""
    decode = _array_values if path.suffix.lower() == ".npy" else _picture_values
    values = decode(path.read_bytes(), path.name)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise DataError(f"{path.name} holds {values.dtype} of shape {values.shape}, not one number for each pixel.")
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise DataError(f"{path.name} holds NaN, which is no prediction.")
    return values


@dataclass(frozen=True)
class _Survey:
    """What a first reading of one file shows."""

    kind: tuple[bool, str]  # whether it is a JPEG, and its type; files of one kind share a scale
    shape: tuple[int, ...]
    low: float
    high: float
    median: float
    is_mask: bool  # whether it holds only 0 and one whole number above it

    @classmethod
    def of(cls, path: Path) -> "_Survey":
        values = _values(path)
        low, high = float(values.min()), float(values.max())
        is_mask = low >= 0 and high.is_integer() and bool(((values == 0) | (values == high)).all())
        kind, median = (path.suffix.lower() in _JPEG, values.dtype.name), np.median(values[::7, ::7].astype(float))
        return cls(kind, values.shape, low, high, float(median), is_mask)


def _scale(files: Sequence[_Survey]) -> Scale:
    """Tell how files of one kind store a probability. One file alone could mislead, since it may show no crack."""
    (is_jpeg, dtype), low, high = files[0].kind, min(file.low for file in files), max(file.high for file in files)
    if is_jpeg and 0 < high < _JPEG_NOISE_LEVELS:
        raise DataError("These JPEGs seem to hold masks of 0 and 1, which JPEG destroys. Save them as PNGs.")
    if not is_jpeg and all(file.is_mask for file in files):
        return _MASK
    if low < -_OVERSHOOT:
        return _LOGITS
    whites = (1, WHITE, 65535) if dtype.startswith("float") else (WHITE, 65535)
    if not (fitting := [white for white in whites if high <= white * (1 + _OVERSHOOT)]):
        raise DataError(f"The predictions reach {high:g}, so they are no probabilities. Save values from 0 to 1.")
    return fitting[0]


def _probabilities(values: np.ndarray, scale: Scale) -> np.ndarray:
    if isinstance(scale, str):
        return sigmoid(values.astype(float)) if scale == _LOGITS else (values > 0).astype(float)
    return np.clip(values.astype(float) / scale, 0, 1)


def _fitted(probabilities: np.ndarray, shape: tuple[int, ...], file: str, is_fixed_size: bool) -> np.ndarray:
    """Resize a prediction to its photo. Only a method that gives every photo one size may have changed its shape."""
    (rows, columns), (height, width) = probabilities.shape, shape
    is_stretched = abs(np.log(rows * width / (columns * height))) > _SAME_SHAPE
    is_turned = abs(np.log(rows * height / (columns * width))) <= _SAME_SHAPE
    if is_stretched and (is_turned or not is_fixed_size):
        cause = "turned, as happens when a photo's EXIF orientation is ignored" if is_turned else "cropped or padded"
        raise DataError(
            f"{file} is {columns} x {rows} px, but its photo is {width} x {height}, so it seems {cause}. "
            "Save it at the size of the upright photo."
        )
    return probabilities if probabilities.shape == shape else resize(probabilities, shape)


class SavedPredictions:
    """A folder of one method's predictions, paired with the photos of one set.

    Args:
        folder: The folder. If it has a subfolder with the set's name, only that is read.
        photos: The photos to score.
        options: How to read the files.

    Attributes:
        photos: The photos that will be scored, which are fewer if those without a prediction are skipped.
        paths: The prediction's file for each of them that has one, by the photo's name.
    """

    def __init__(self, folder: Path, photos: PhotosToScore, options: PredictionOptions) -> None:
        if not folder.is_dir():
            raise DataError(f"{folder} is not a folder of predictions.")
        self._name, self._options = folder.resolve().name, options
        folder = next(
            (own for own in folder.iterdir() if own.is_dir() and folded(own.name) == folded(photos.name)), folder
        )
        folder = folder / FOLDER if (folder / FOLDER / INDEX_FILE).exists() else folder
        self._index = MapIndex.read(folder) if (folder / INDEX_FILE).exists() else None
        files = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file()]
        files = [file for file in files if PurePosixPath(file).suffix.lower() in _SUFFIXES and "/." not in f"/{file}"]
        files = [file for file in files if fnmatchcase(folded(file), folded(options.files))]

        wanted = photos.samples
        if self._index:  # our own run may have tested a split or a subset of the set
            wanted = tuple(sample for sample in wanted if sample.name in self._index.files) or wanted
        names = [sample.name for sample in wanted]
        paired = pair_files(names, [sample.name for sample in photos.whole_set], files)
        self._missing = [name for name in names if name not in paired]
        if not paired:
            held = f"such as {files[0]}" if files else "none"
            raise DataError(
                f"No file in {folder} is named after a photo of {photos.name}, such as {names[0]}. "
                f"It holds {len(files)} picture(s) or .npy file(s) to choose from, {held}."
            )
        if self._missing and options.missing == "refuse":
            raise DataError(
                f"{len(self._missing)} of {len(names)} photo(s) of {photos.name} have no prediction in {folder}: "
                f"{Findings().listed(self._missing)}. If the method saves nothing where it finds no crack, add "
                "--missing empty. To score only the other photos, add --missing skip."
            )
        self.photos = photos.only([sample for sample in wanted if sample.name in paired or options.missing == "empty"])
        self.paths = {name: folder / file for name, file in paired.items()}

    def fingerprint(self) -> str:
        """Return a hash of the files and of how they are read."""
        files = {name: fingerprint_file(path) for name, path in self.paths.items()}
        return fingerprint(files, self._options.model_dump(), self._index and self._index.threshold)

    def _scales(self, surveys: Mapping[str, _Survey]) -> dict[str, Scale]:
        if self._index:
            return dict.fromkeys(surveys, WHITE)
        kinds = {own.kind for own in surveys.values()}
        by_kind = {kind: _scale([own for own in surveys.values() if own.kind == kind]) for kind in kinds}
        scales = {name: by_kind[own.kind] for name, own in surveys.items()}
        usual = [_probabilities(np.array(own.median), scales[name]) for name, own in surveys.items()]
        if np.median(usual) > _DEFAULT_THRESHOLD and not self._options.cracks:
            raise DataError(
                "Most pixels of these predictions are bright. If they show dark cracks on white, add --cracks dark. "
                "If the method does call most pixels crack, add --cracks bright."
            )
        highest = max(_probabilities(np.array(own.high), scales[name]) for name, own in surveys.items())
        if 0 < highest <= _DEFAULT_THRESHOLD and not self._options.threshold:
            raise DataError(
                f"These predictions reach only {max(own.high for own in surveys.values()):g}, a probability of "
                f"{highest:.2g}, so nothing would count as crack. If they are class numbers or percentages, save them "
                "as 0 to 255. Otherwise give the method's --threshold."
            )
        return scales

    def _note(self, scales: Sequence[Scale], threshold: float) -> str:
        origin = "as given" if self._options.threshold else "the model's own" if self._index else "the default"
        parts = ["saved masks" if set(scales) == {_MASK} else f"saved probabilities above {threshold:g} ({origin})"]
        if self._missing and self._options.missing == "empty":
            parts.append(f"{len(self._missing)} missing file(s) count as no crack")
        if not self._index:
            parts.append("training data not known")
        return "; ".join(parts)

    def model(self) -> ScorableModel:
        """Check every file, and return a stand-in for a model that answers each photo with its saved prediction."""
        surveys = {name: _Survey.of(self.paths[name]) for name in track(list(self.paths), "Reading predictions")}
        scales, is_fixed_size = self._scales(surveys), len({own.shape for own in surveys.values()}) == 1
        threshold = self._options.threshold or (self._index.threshold if self._index else _DEFAULT_THRESHOLD)

        def run(name: str, rgb: np.ndarray) -> tuple[np.ndarray, None]:
            if name not in self.paths:
                return np.full(rgb.shape[:2], -np.inf, np.float32), None
            found = _probabilities(_values(self.paths[name]), scales[name])
            found = _fitted(found, rgb.shape[:2], self.paths[name].name, is_fixed_size).clip(0, 1)
            with np.errstate(divide="ignore"):
                logits = np.log(found / (1 - found)).astype(np.float32)
            return -logits if self._options.cracks == "dark" else logits, None

        return ScorableModel(self._name, threshold, (), run, self._note(list(scales.values()), threshold))


def require_apart(folders: Sequence[SavedPredictions]) -> None:
    """Raise a DataError if one file would be scored as the prediction of photos in two sets."""
    for first, second in combinations(folders, 2):
        if shared := set(first.paths.values()) & set(second.paths.values()):
            raise DataError(
                f"{min(shared).name} could belong to {first.photos.name} or to {second.photos.name}. "
                "Put each set's predictions in a subfolder with the set's name."
            )
