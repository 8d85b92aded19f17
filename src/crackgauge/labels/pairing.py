"""Pairs each label with its photo, by the label file's path or by the photo name that the file states."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from crackgauge.errors import DataError
from crackgauge.labels.decoding import mask_image
from crackgauge.labels.formats.entries import Entry
from crackgauge.labels.layout import (
    Listing,
    common_prefix_length,
    folded,
    folder_of,
    list_folder,
    pairing_key,
    parents,
    split_of,
    stem_of,
)
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import Decoder, Sample
from crackgauge.photos.folders import natural_key

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before a photo's name
_Key = tuple[str, ...]
MatchRank = tuple[int, ...]  # how well a photo matches the path that a label states; greater is better


def by_pairing_key(names: Sequence[str], key: Callable[[str], _Key] = pairing_key) -> dict[_Key, str]:
    """Index files by `pairing_key`, and raise a DataError if two of them share a key."""
    found: dict[_Key, str] = {}
    for name in names:
        if (twin := found.setdefault(key(name), name)) != name:
            raise DataError(f"{twin} and {name} have one name, so photos and labels cannot be paired. Rename one.")
    return found


def pair_by_path(listing: Listing, labels: Sequence[str]) -> dict[str, str | None]:
    """Map each label file to the photo of the same name, or to None. The result is empty if no label has a photo."""
    is_label = set(labels)
    outside = [name for name in listing.maybe_photos if name not in is_label]
    present = set(map(pairing_key, (*listing.photos, *outside))) if labels else set()
    exact = set(map(pairing_key, labels))

    def label_key(name: str) -> _Key:
        *folders, stem = key = pairing_key(name)
        bare = (*folders, folded(unquote(_UPLOAD_PREFIX.sub("", stem))))
        return bare if key not in present and bare in present and bare not in exact else key

    wanted = set(map(label_key, labels))
    photos = by_pairing_key([name for name in listing.photos if pairing_key(name) in wanted])
    wanted -= photos.keys()
    photos |= by_pairing_key([name for name in outside if pairing_key(name) in wanted])
    return {name: photos.get(key) for key, name in by_pairing_key(labels, label_key).items()} if photos else {}


def _parts(path: str) -> list[str]:
    return folded(path).replace("\\", "/").split("/")


def _letters(file: str) -> str:
    """Reduce a name to what survives a web upload, which changes spaces and drops brackets."""
    return re.sub(r"[\W_]", "", PurePosixPath(_UPLOAD_PREFIX.sub("", file)).stem)


class PhotoIndex:
    """Looks up photos by the paths that label files and tables state, which may come from another computer."""

    def __init__(self, photos: Sequence[str], maybe_photos: Sequence[str] = ()) -> None:
        self._is_doubtful = set(maybe_photos)
        self._by_file, self._by_stem, self._by_letters = (defaultdict[str, list[str]](list) for _ in range(3))
        for photo in (*photos, *maybe_photos):
            file = _parts(photo)[-1]
            self._by_file[file].append(photo)
            self._by_stem[PurePosixPath(file).stem].append(photo)
            self._by_letters[_letters(file)].append(photo)

    def _same_name(self, file: str) -> tuple[int, list[str]]:
        """Return how exactly a file name matches (0 is exact, lower is looser), and the photos that match so."""
        is_upload = _UPLOAD_PREFIX.match(file)
        tried = (
            self._by_file.get(file),
            self._by_file.get(_UPLOAD_PREFIX.sub("", file)),
            self._by_stem.get(file) or self._by_stem.get(PurePosixPath(file).stem),
            self._by_letters.get(_letters(file)) if is_upload else None,
        )
        return next(((-looseness, found) for looseness, found in enumerate(tried) if found), (0, []))

    def find(self, stated: str, source: str = "", split: str | None = None) -> tuple[str, MatchRank] | None:
        """Find the photo that a path refers to.

        Args:
            stated: The path or address, as it was written.
            source: The file that states the path. Among photos of one name, the one whose folders best match the stated
                path wins, and then the one nearest to this file.
            split: The split that the file gives the photo, if any.

        Returns:
            The photo and the rank of the match, or None if there is no such photo.
        """
        for parts in (_parts(stated), _parts(unquote(stated))):
            likeness, photos = self._same_name(parts[-1])
            if photos:
                break
        else:
            return None

        def fit(photo: str) -> MatchRank:
            own = _parts(photo)
            return (
                likeness,
                common_prefix_length([own[-2::-1], parts[-2::-1]]),
                split is not None and split == split_of(photo),
                stem_of(source) in own[:-1],
                pairing_key(photo) == pairing_key(source),
                common_prefix_length([own[:-1], _parts(source)[:-1]]),
                photo not in self._is_doubtful,
                own == parts,
            )

        best, *others = sorted(photos, key=fit, reverse=True)
        if others and fit(others[0]) == fit(best):
            if best in self._is_doubtful:  # such as the overlay and the mask of a photo that is missing
                return None
            raise DataError(f"{source} names {stated}, which may be {best} or {others[0]}. Give its folder too.")
        return best, fit(best)


def _claim(entry: Entry, index: PhotoIndex) -> tuple[str, MatchRank] | None:
    if entry.paired_photo:
        return entry.paired_photo, ()
    for name in entry.photo_names:
        if found := index.find(name, entry.source, entry.split):
            return found
    return (entry.source, ()) if entry.embedded_photo else None


def _best_claims(
    listing: Listing, entries: Sequence[Entry], findings: Findings
) -> tuple[dict[str, Entry], list[Entry]]:
    """Return each photo's label entry, and the entries without a photo. Of two for one photo, the closer match wins."""
    index = PhotoIndex(listing.photos, listing.maybe_photos)
    paired: dict[str, Entry] = {}
    fits: dict[str, MatchRank] = {}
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
    """Return the pictures outside the photo folders that count as photos, because their folder has a labelled picture.

    A folder whose other pictures are named like the photos holds overlays or masks, and does not count.
    """
    stems = set(map(stem_of, listing.photos))
    unclaimed = (name for name in (*listing.maybe_photos, *listing.masks) if name not in paired)
    of_namesakes = {folder_of(name) for name in unclaimed if stem_of(name) in stems}
    labelled = {folder_of(name) for name in listing.maybe_photos if name in paired} - of_namesakes
    return {name for name in listing.maybe_photos if folder_of(name) in labelled}


def pair_entries(listing: Listing, entries: Sequence[Entry], findings: Findings) -> dict[str, Entry | None]:
    """Map every photo, in natural order, to its label entry or None. Labels without a photo go to `findings`."""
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
    ordered = sorted(photos | paired.keys(), key=lambda name: (natural_key(name), name))
    return {name: paired.get(name) for name in ordered}


def read_folder(folder: Path, decode_label: Decoder = mask_image, label_suffix: str | None = None) -> list[Sample]:
    """Pair the photos and labels of a folder whose format is known, such as a public set, without checking them.

    Args:
        folder: The folder.
        decode_label: The decoder for its labels.
        label_suffix: The suffix of the label files, if they are not pictures.
    """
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
