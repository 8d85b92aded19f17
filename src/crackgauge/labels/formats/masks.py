"""Reads mask images, whose classes are grey values such as 255, colours such as ff0000, or palette indices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from crackgauge.errors import CrackgaugeError, DataError
from crackgauge.labels.cache import cached, in_threads
from crackgauge.labels.decoding import CRACK, IGNORED, SOUND, crackforest_mat
from crackgauge.labels.formats.classes import (
    BACKGROUND_NAMES,
    ClassRoles,
    ambiguous_class_error,
    choose_roles,
    report_roles,
    resolve_classes,
)
from crackgauge.labels.formats.entries import Document, Entry, LabelFile, collect_faults
from crackgauge.labels.layout import Listing, nnunet_channel
from crackgauge.labels.pairing import pair_by_path
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import Decoder
from crackgauge.labels.settings import LabelSettings
from crackgauge.photos.pixels import decode_channels, open_photo
from crackgauge.storage import fingerprint_bytes

MAX_CLASSES = 32  # a mask with more values has soft edges
_BLACK, _FULL, _IGNORE = "0", "255", "ignore"
_GREY = 0x010101
_VOTE_PX, _FAINTEST_JPEG = 7, 16


@dataclass(frozen=True)
class MaskClasses:
    """The classes in one mask. Only the pixels that are not black are stored, since they are few."""

    shape: tuple[int, ...]
    places: np.ndarray  # in the flattened mask
    codes: np.ndarray  # one for each place
    names: dict[int, str]  # by code
    is_paletted: bool = False  # then codes are indices


def _packed(colours: np.ndarray) -> np.ndarray:
    return colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _colour_name(packed: int) -> str:
    return str(packed // _GREY) if packed % _GREY == 0 else f"{packed:06x}"


def _paletted(indices: np.ndarray, palette: list[int], clear_index: object) -> MaskClasses:
    """Return a paletted mask's classes, named by colour, or by palette index if two classes share a colour.

    Colour is preferred because programs reorder a palette.
    """
    colours = _packed(np.pad(palette, (0, 768 - len(palette))).reshape(-1, 3))
    if isinstance(clear_index, int):
        colours[clear_index] = 0
    places = np.flatnonzero(indices != 0) if colours[0] == 0 else np.arange(indices.size)
    codes = indices.ravel()[places]
    used = sorted({0, *np.unique(codes).tolist()} if colours[0] == 0 else np.unique(codes).tolist())
    names = {index: _colour_name(int(colours[index])) for index in used}
    if len(set(names.values())) < len(names):
        names = {index: str(index) for index in used}
    return MaskClasses(indices.shape, places, codes, names, is_paletted=True)


def _without_alpha(values: np.ndarray) -> np.ndarray:
    """Return a mask without alpha: transparent pixels become black, and black strokes on a clear layer white."""
    colours, alpha = values[..., :-1], values[..., -1]
    if (is_drawn := alpha > alpha.max() // 2).all() or not alpha.any():
        return colours
    colours = colours * is_drawn[..., None]
    if is_drawn.mean() < 0.5:
        colours[is_drawn & ~colours.any(axis=2)] = 255
    return colours


def _neighbours(shape: tuple[int, ...], places: np.ndarray, counted: np.ndarray) -> np.ndarray:
    marked = np.zeros(shape, np.uint8)
    marked.ravel()[places[counted]] = 1
    return cv2.boxFilter(marked, -1, (_VOTE_PX, _VOTE_PX), normalize=False).ravel()[places]


def _binarised(shape: tuple[int, ...], places: np.ndarray, colours: np.ndarray) -> MaskClasses:
    """Threshold a JPEG or soft-edged mask at half its brightness, and give each pixel the nearest pure hue."""
    brightness = colours.max(axis=1)
    kept = brightness > brightness.max(initial=0) / 2
    codes = _packed(np.broadcast_to(colours[kept] > 0.7 * brightness[kept, None], (kept.sum(), 3))) * 255
    if len(hues := np.unique(codes)) > 1:  # JPEG's false colours at an edge are outvoted by their neighbours
        codes = hues[np.argmax([_neighbours(shape, places[kept], codes == hue) for hue in hues], axis=0)]
    return MaskClasses(shape, places[kept], codes, {hue: _colour_name(hue) for hue in np.unique(codes).tolist()})


def _is_soft(levels: np.ndarray) -> bool:
    return len(levels) > MAX_CLASSES or (len(levels) > 8 and (levels >= 128).sum() > 2)


def mask_classes(content: bytes) -> MaskClasses:
    """Decode a mask of any mode and bit depth into its classes."""
    with open_photo(content, "The mask") as image:
        mode, is_jpeg = image.mode, image.format in ("JPEG", "MPO")
        ignored_value = image.info.get(_IGNORE)  # a PNG text chunk, as in the review page's labels.zip
        if mode == "P":
            try:
                upright = ImageOps.exif_transpose(image)
            except (OSError, SyntaxError) as error:
                raise DataError(f"The mask is cut off or damaged ({error}). Copy it again.") from None
            if len(upright.getcolors() or ()) <= MAX_CLASSES:
                return _paletted(np.asarray(upright), upright.getpalette() or [], upright.info.get("transparency"))
            values = np.asarray(upright.convert("RGBA"))
    if mode == "CMYK":
        raise DataError("The mask is in CMYK. Save it as a grey or RGB PNG.")
    if mode != "P":
        values = decode_channels(content, "The mask")
    values = np.atleast_3d(values * np.uint8(255) if values.dtype == bool else values)
    if values.shape[2] in (2, 4):
        values = _without_alpha(values)
    is_grey = values.shape[2] == 1
    merged = values if is_grey else values[..., 0] | values[..., 1] | values[..., 2]
    places = np.flatnonzero(merged != 0)  # numpy searches booleans many times faster than numbers
    colours = values.reshape(-1, values.shape[2])[places]
    codes = colours[:, 0] if is_grey else _packed(colours)
    used = np.unique(codes)
    if is_jpeg and 0 < colours.max(initial=0) < _FAINTEST_JPEG:
        raise DataError("JPEG cannot keep values as close as 0 and 1 apart. Save the mask as a PNG.")
    is_fractional = values.dtype.kind == "f" and (used % 1).any()
    if is_jpeg or is_fractional or _is_soft(used if is_grey else used // _GREY):
        return _binarised(values.shape[:2], places, colours)
    names = {code: str(int(code)) if is_grey else _colour_name(code) for code in used.tolist()}
    names = {code: _IGNORE if name == ignored_value else name for code, name in names.items()}
    return MaskClasses(values.shape[:2], places, codes, names)


def read_masks(listing: Listing, faults: list[str]) -> Document | None:
    """Pair a folder's masks with its photos, or return None if it has no masks. Unreadable files go to `faults`."""
    photos = pair_by_path(listing, listing.masks) or pair_by_path(listing, listing.ending_in(".mat"))
    entries = [
        Entry(name, LabelFile.in_folder(listing.folder, name).path, paired_photo=photo)
        for name, photo in photos.items()
    ]
    return Document(entries, _nnunet_classes(listing, faults)) if entries else None


def _nnunet_classes(listing: Listing, faults: list[str]) -> dict[str, str]:
    """Map class names to mask values, from nnU-Net's dataset.json. Version 1 of that file maps values to names."""
    classes: dict[str, str] = {}
    if any(nnunet_channel(name) == 0 for name in listing.photos):
        for name in listing.ending_in("dataset.json"):
            with collect_faults(name, faults):
                for key, value in LabelFile.in_folder(listing.folder, name).json["labels"].items():
                    classes |= {str(value): key} if key.isdecimal() else {key: str(value)}
    return {name: value for name, value in classes.items() if value.isdecimal()}


def _classes_in(content: bytes) -> dict[str, str]:
    """Map each class in a mask to its palette index, or to an empty string."""
    classes = mask_classes(content)
    found = {name: str(code) if classes.is_paletted else "" for code, name in classes.names.items()}
    return ({_BLACK: ""} if len(classes.places) < np.prod(classes.shape) else {}) | found


def _choose_roles(masks: Sequence[dict[str, str]], settings: LabelSettings, findings: Findings) -> ClassRoles:
    """Decide which mask values are cracks and which are ignored, from all the masks of the set at once.

    One mask is not enough: 255 may be the crack, or the ignored value in a set whose cracks are 1.
    """
    numbers = {name: index for mask in masks for name, index in mask.items()}
    crack, ignore = resolve_classes(settings.crack, numbers), resolve_classes(settings.ignore, numbers)
    ignore |= {_IGNORE} & numbers.keys()
    background = {_BLACK} & set(numbers) or {name for name, index in numbers.items() if index == "0"}
    used = set(numbers) - background
    void = {name for name in used - crack if _FULL in (name, numbers[name])}
    others = used - ignore - void
    if not crack:
        unsure = void - ignore
        is_apart = _FULL in unsure and not any(_FULL in mask and others & mask.keys() for mask in masks)
        if not others or (others == {"1"} and is_apart):  # some masks may use 1 and others 255
            crack = others | unsure
        elif len(others) == 1 and (not unsure or (not is_apart and "1" in {*others, *map(numbers.get, others)})):
            crack = others
        else:
            raise ambiguous_class_error(used - ignore)
    # Among numbered classes 255 is ignored, as in Pascal VOC and Cityscapes.
    numbered = (numbers[name] or name for name in crack - background)
    if any(number.isdecimal() and int(number) <= MAX_CLASSES for number in numbered):
        ignore |= void - crack
    return report_roles(crack, ignore, used, findings)


@dataclass(frozen=True)
class MaskDecoder:
    """Decodes a mask file into a label, given which of its classes are cracks and which are ignored."""

    roles: ClassRoles

    def _value(self, name: str) -> int:
        return CRACK if name in self.roles.crack else IGNORED if name in self.roles.ignore else SOUND

    def __call__(self, content: bytes, rgb: np.ndarray) -> np.ndarray:
        """Decode a mask file into SOUND, CRACK and IGNORED."""
        classes = mask_classes(content)
        label = np.full(classes.shape, self._value(_BLACK), np.uint8)
        for code, name in classes.names.items():
            label.ravel()[classes.places[classes.codes == code]] = self._value(name)
        return label


def mask_decoder(
    entries: Sequence[Entry],
    declared: Mapping[str, str],
    settings: LabelSettings,
    cache: Path | None,
    findings: Findings,
) -> Decoder:
    """Read every mask to learn the set's classes, and return the decoder for them.

    Args:
        entries: The masks.
        declared: Maps class names to mask values, where the folder names its classes.
        settings: The classes that the user named.
        cache: A folder in which to keep each mask's classes.
        findings: Receives a note of which classes count as cracks and which are ignored.
    """
    if entries[0].source.lower().endswith(".mat"):
        return crackforest_mat

    def classes_in(entry: Entry) -> dict[str, str]:
        try:
            content = entry.label.read_bytes()
            return cached(cache, fingerprint_bytes(content), lambda: _classes_in(content))
        except (CrackgaugeError, OSError):
            return {}  # reported with its photo, when that is checked

    masks = list(in_threads(classes_in, entries, "Reading masks"))
    if not declared:
        return MaskDecoder(_choose_roles(masks, settings, findings))
    by_value = {value: name for name, value in declared.items()} | {_BLACK: BACKGROUND_NAMES[0]}
    names = {found: by_value.get(index or found, found) for mask in masks for found, index in mask.items()}
    roles = choose_roles(set(names.values()), declared, settings, findings)
    crack, ignore = (
        tuple(sorted(found for found in names if names[found] in role)) for role in (roles.crack, roles.ignore)
    )
    return MaskDecoder(ClassRoles(crack, ignore))
