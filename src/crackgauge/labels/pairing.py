"""Finds the photo that a label belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from crackgauge.errors import DataError
from crackgauge.labels.decoding import mask_image
from crackgauge.labels.formats.entries import Entry
from crackgauge.labels.layout import (
    Listing,
    folded,
    folder_of,
    list_folder,
    pairing_key,
    parents,
    shared_start,
    split_of,
    stem_of,
)
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import Decoder, Sample
from crackgauge.photos.folders import natural_key

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's
Fit = tuple[int, ...]  # how well a photo answers to what a label says of it; the greater, the better


def by_pairing_key(names: Sequence[str]) -> dict[tuple[str, ...], str]:
    """For files that pair up by their own paths, as masks do."""
    found: dict[tuple[str, ...], str] = {}
    for name in names:
        if (twin := found.setdefault(pairing_key(name), name)) != name:
            raise DataError(f"{twin} and {name} have one name, so photos and labels cannot be paired. Rename one.")
    return found


def pair_by_path(listing: Listing, labels: Sequence[str]) -> dict[str, str | None]:
    """Each label file with the photo of its name, if any; nothing at all if none has one."""
    wanted, is_label = set(map(pairing_key, labels)), set(labels)
    photos = by_pairing_key([name for name in listing.photos if pairing_key(name) in wanted])
    wanted -= photos.keys()
    outside = (name for name in listing.maybe_photos if name not in is_label)
    photos |= by_pairing_key([name for name in outside if pairing_key(name) in wanted])
    return {name: photos.get(key) for key, name in by_pairing_key(labels).items()} if photos else {}


def _parts(path: str) -> list[str]:
    return folded(path).replace("\\", "/").split("/")


def _letters(file: str) -> str:
    """What is left of a name after a web upload, which changes spaces and drops brackets."""
    return re.sub(r"[\W_]", "", PurePosixPath(_UPLOAD_PREFIX.sub("", file)).stem)


class PhotoIndex:
    """For label files and tables, which name a photo as some other computer knew it."""

    def __init__(self, photos: Sequence[str], maybe_photos: Sequence[str] = ()) -> None:
        self._is_doubtful = set(maybe_photos)
        self._by_file, self._by_stem, self._by_letters = (defaultdict[str, list[str]](list) for _ in range(3))
        for photo in (*photos, *maybe_photos):
            file = _parts(photo)[-1]
            self._by_file[file].append(photo)
            self._by_stem[PurePosixPath(file).stem].append(photo)
            self._by_letters[_letters(file)].append(photo)

    def _namesakes(self, file: str) -> tuple[int, list[str]]:
        """How closely they are named alike, and the photos."""
        is_upload = _UPLOAD_PREFIX.match(file)
        tried = (
            self._by_file.get(file),
            self._by_file.get(_UPLOAD_PREFIX.sub("", file)),
            self._by_stem.get(file) or self._by_stem.get(PurePosixPath(file).stem),
            self._by_letters.get(_letters(file)) if is_upload else None,
        )
        return next(((-looseness, found) for looseness, found in enumerate(tried) if found), (0, []))

    def find(self, stated: str, source: str = "", split: str | None = None) -> tuple[str, Fit] | None:
        """The photo, and how well it fits. Among namesakes the stated folders decide, then nearness to `source`."""
        for parts in (_parts(stated), _parts(unquote(stated))):
            likeness, photos = self._namesakes(parts[-1])
            if photos:
                break
        else:
            return None

        def fit(photo: str) -> Fit:
            own = _parts(photo)
            return (
                likeness,
                shared_start([own[-2::-1], parts[-2::-1]]),
                split is not None and split == split_of(photo),
                stem_of(source) in own[:-1],
                pairing_key(photo) == pairing_key(source),
                shared_start([own[:-1], _parts(source)[:-1]]),
                photo not in self._is_doubtful,
                own == parts,
            )

        best, *others = sorted(photos, key=fit, reverse=True)
        if others and fit(others[0]) == fit(best):
            if best in self._is_doubtful:  # such as the overlay and the mask of a photo that is missing
                return None
            raise DataError(f"{source} names {stated}, which may be {best} or {others[0]}. Give its folder too.")
        return best, fit(best)


def _claim(entry: Entry, index: PhotoIndex) -> tuple[str, Fit] | None:
    if entry.paired_photo:
        return entry.paired_photo, ()
    for name in entry.photo_names:
        if found := index.find(name, entry.source, entry.split):
            return found
    return (entry.source, ()) if entry.embedded_photo else None


def _best_claims(
    listing: Listing, entries: Sequence[Entry], findings: Findings
) -> tuple[dict[str, Entry], list[Entry]]:
    """The entry of each photo, and those without one. Of two claims the better wins: the other's photo is missing."""
    index = PhotoIndex(listing.photos, listing.maybe_photos)
    paired: dict[str, Entry] = {}
    fits: dict[str, Fit] = {}
    stray = []
    for entry in entries:
        if not (claim := _claim(entry, index)):
            stray.append(entry)
            continue
        photo, fit = claim
        rival = paired.get(photo)
        if rival is None:
            paired[photo], fits[photo] = entry, fit
        elif fit == fits[photo] or entry.photo_names == rival.photo_names:
            findings.errors.append(f"{photo} has two labels, in {rival.source} and in {entry.source}. Remove one.")
        elif fit > fits[photo]:
            paired[photo], fits[photo] = entry, fit
            stray.append(rival)
        else:
            stray.append(entry)
    return paired, stray


def _more_photos(listing: Listing, paired: dict[str, Entry]) -> set[str]:
    """The doubtful pictures that are photos after all, since labels were made in their folder.

    Not so where the folder's other pictures are named like the photos. Those are overlays or masks, and the one that
    a label fits only stands in for a photo that is missing.
    """
    stems = set(map(stem_of, listing.photos))
    unclaimed = (name for name in (*listing.maybe_photos, *listing.masks) if name not in paired)
    of_namesakes = {folder_of(name) for name in unclaimed if stem_of(name) in stems}
    labelled = {folder_of(name) for name in listing.maybe_photos if name in paired} - of_namesakes
    return {name for name in listing.maybe_photos if folder_of(name) in labelled}


def pair_entries(listing: Listing, entries: Sequence[Entry], findings: Findings) -> dict[str, Entry | None]:
    """Every photo, in natural order, with its entry if it has one. What is left over goes to `findings`."""
    paired, stray = _best_claims(listing, entries, findings)
    photos = {*listing.photos, *_more_photos(listing, paired)}
    label_files = {entry.source for entry in entries}
    left_out = [name for name in listing.maybe_photos if name not in photos and name not in label_files]
    stray += [paired.pop(name) for name in left_out if name in paired]
    if left_out:
        findings.notes.append(
            f"{len(left_out)} picture(s) outside the photos' folders are left out, such as {left_out[0]}."
        )
    if stray:
        named = [f"{entry.photo_names[0]} in {entry.source}" if entry.photo_names else entry.source for entry in stray]
        if not paired:
            raise DataError(
                f"None of the {len(stray)} label(s) has its photo, such as {named[0]}. Add them to the folder."
            )
        findings.warnings.append(f"{len(stray)} label(s) have no photo: {findings.listed(named)}.")
    in_order = sorted(photos | paired.keys(), key=lambda name: (natural_key(name), name))
    return {name: paired.get(name) for name in in_order}


def read_folder(folder: Path, decode_label: Decoder = mask_image, label_suffix: str | None = None) -> list[Sample]:
    """Pairs photos by name with masks, or with files that end in `label_suffix`."""
    listing = list_folder(folder)
    labels = by_pairing_key(listing.ending_in(label_suffix) if label_suffix else listing.masks)
    photos = list(by_pairing_key(listing.photos).values())
    if not photos:
        raise DataError(f"{folder} holds no photos.")
    if unpaired := [name for name in photos if pairing_key(name) not in labels]:
        raise DataError(f"{len(unpaired)} photo(s) in {folder} have no label, the first {unpaired[0]}.")
    return [
        Sample(name, parent, folder / name, folder / labels[pairing_key(name)], decode_label, split_of(name))
        for name, parent in zip(photos, parents(photos), strict=True)
    ]
