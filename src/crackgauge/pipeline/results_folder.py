"""The `--out` folder of `measure`: one record for each photo, from which every output is assembled."""

import errno
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from crackgauge.corrections.log import Corrections
from crackgauge.errors import PhotoError, SettingsError
from crackgauge.photos.folders import list_photos, name_key, natural_key
from crackgauge.photos.pixels import encode
from crackgauge.pipeline.crack_names import CRACK_NAMES, names_file, read_named_lines, with_names
from crackgauge.pipeline.places import find_place
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale
from crackgauge.storage import (
    SCRATCH_PATTERN,
    fingerprint,
    fingerprint_bytes,
    fingerprint_file,
    read_json,
    set_aside,
    write_json,
    write_together,
)

# A reader of format 1 would grade the candidates of a stored detection, so it must refuse a folder that has them.
FOLDER_FORMAT = 2
RESULTS_JSON, CRACKS_CSV, REPORT_HTML = "results.json", "cracks.csv", "report.html"
_RECORDS, _MASKS, _PICTURES, _CORRECTIONS, ADDED = "records", "masks", "pictures", "corrections", "added-photos"
OWN_FOLDERS = (_RECORDS, _MASKS, _PICTURES, _CORRECTIONS, ADDED, CRACK_NAMES)
STAMP = ".crackgauge"
NOT_PHOTOS = ".crackgauge-output"  # an empty file that keeps `measure` out of the folder which holds it
PAGE_MARK = "_p"  # joins a hash of a file to the number of a page after its first
_LONGEST_NAME_BYTES = 200  # leaves room for our suffixes within a file system's 255


def is_ours(folder: Path) -> bool:
    """Return whether a folder holds crackgauge's own masks or pictures, and so must not be searched for photos."""
    return (folder.name in OWN_FOLDERS and (folder.parent / STAMP).exists()) or (folder / NOT_PHOTOS).exists()


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The inputs that a photo's stored result was made from. They are kept in its record, and appear in no output.

    Attributes:
        source: A hash of the photo's path.
        place: Where the photo lies, as `note_place` gives it.
        subfolder: Its folder below the one that the user gave.
        content: A hash of its file.
        pixels: A hash of its pixels, which stays the same when only its metadata is edited.
        settings: A hash of all that decides its result apart from corrections, or None to have it measured again.
        corrections: A hash of the corrections that the result includes.
        finding_key: A hash of all that decides its detection.
        finding: The record of its `Detection`.
        scale_plan: A hash of the options that gave its scale.
        scale: The record of its `Scale` before any correction. For a photo with none of its own, that of its face.
        scheme: The record of its `Scheme`.
        checksums: The hashes of its mask and pictures, by path.
    """

    source: str = ""
    place: str | None = None
    subfolder: str | None = None
    content: str | None = None
    pixels: str | None = None
    settings: str | None = None
    corrections: str | None = None
    finding_key: str | None = None
    finding: dict[str, Any] | None = None
    scale_plan: str | None = None
    scale: dict[str, Any] | None = None
    scheme: dict[str, Any] | None = None
    checksums: Mapping[str, str] = field(default_factory=dict)


class StoredPhoto(NamedTuple):
    """A photo's stored record: its result, and the inputs that the result was made from."""

    result: PhotoResult
    origin: Origin

    @property
    def name(self) -> str:
        """The photo's name in the results."""
        return self.result.file


def _stem(name: str) -> str:
    folder, slash, last = name.rpartition("/")
    return name if len(last.encode()) <= _LONGEST_NAME_BYTES else f"{folder}{slash}{last[:40]}~{fingerprint(last)}"


def _lies_in(path: Path, folder: Path) -> bool:
    """Compare two paths by their names alone, without reading the disk."""
    return os.path.abspath(path).startswith(os.path.abspath(folder) + os.sep)  # noqa: PTH100


def has_content(path: Path | None, content: str | None) -> bool:
    """Return whether a file exists and has this hash."""
    with suppress(OSError):
        return path is not None and fingerprint_file(path) == (content or "").partition(PAGE_MARK)[0]
    return False


class ResultsFolder:
    """Reads and writes the records, masks, pictures and corrections in a results folder. Every write is atomic."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._notes: list[str] = []

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the folder for writing. Refuse one that is busy, or in which the user's files would be overwritten."""
        self._refuse_unless_ours()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / f"{STAMP}.lock", blocking=False):
                self._delete_leftovers()
                self.remember({})
                yield
        except Timeout:
            raise SettingsError(
                f"Another `measure` or `serve` is using {self.folder}. Wait for it or stop it, or choose another --out."
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise SettingsError(
                f"There is no room left for {self.folder}. All that was finished is kept: "
                "make room, and the same command goes on from there."
            ) from None

    def _refuse_unless_ours(self) -> None:
        if self.folder.is_file():
            raise SettingsError(f"{self.folder} is a file. --out takes a folder.")
        self.settings()  # refuses a newer format
        if (self.folder / STAMP).exists():
            return
        for name in (RESULTS_JSON, CRACKS_CSV, REPORT_HTML, *OWN_FOLDERS):
            if (self.folder / name).exists():
                raise SettingsError(
                    f"{self.folder} already holds {name}, which crackgauge did not write. Choose another --out."
                )

    def _delete_leftovers(self) -> None:
        below = ((self.folder / name).rglob(SCRATCH_PATTERN) for name in OWN_FOLDERS)
        for leftover in filter(Path.is_file, chain(self.folder.glob(SCRATCH_PATTERN), *below)):
            leftover.unlink()

    def settings(self) -> dict[str, Any]:
        """Return the settings that the folder remembers between runs, as the JSON that `FolderSettings` reads."""
        try:
            stored = read_json(self.folder / STAMP)
            is_newer = stored["format"] > FOLDER_FORMAT
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {}
        if is_newer:
            raise SettingsError(f"{self.folder} was written by a newer crackgauge. Upgrade, or choose another --out.")
        return stored

    def remember(self, settings: Mapping[str, Any]) -> None:
        """Add these keys to the stored settings."""
        write_json(self.folder / STAMP, {**self.settings(), **settings, "format": FOLDER_FORMAT})

    def passed_over(self) -> list[str]:
        """Return the names of the picture-like files among the inputs that were not measured."""
        by_input = self.settings().get("passed_over", {})
        return sorted({name for names in by_input.values() for name in names}, key=natural_key)

    def note_passed_over(self, by_input: Mapping[str, Sequence[str]]) -> None:
        """Store the names of the picture-like files that were not read in each input, replacing its earlier list."""
        noted = {**self.settings().get("passed_over", {}), **by_input}
        self.remember({"passed_over": {key: names for key, names in noted.items() if names}})

    def _record_path(self, name: str) -> Path:
        return self.folder / _RECORDS / f"{_stem(name)}.json"

    def _read(self, path: Path) -> StoredPhoto:
        try:
            record = read_json(path)
            if record["scale"] and "assumption" not in record["scale"]:  # from before a scale stated one
                record["scale"] = Scale.from_record(record["scale"]).record()
            result, origin = PhotoResult.from_record(record), Origin(**record["origin"])
        except (ValueError, KeyError, TypeError, AttributeError):  # as a power cut can leave it
            name = path.relative_to(self.folder / _RECORDS).as_posix().removesuffix(".json")
            error = f"The stored result of {name} is damaged. Measure the photo again."
            return StoredPhoto(PhotoResult(file=name, error=error), Origin())
        return StoredPhoto(self.named(result, origin), origin)

    def named(self, result: PhotoResult, origin: Origin) -> PhotoResult:
        """Return a photo's result with the lifelong names that `compare` gave its cracks."""
        return with_names(result, read_named_lines(names_file(self.folder, origin.pixels)))

    def load_all(self) -> Iterator[StoredPhoto]:
        """Yield every photo measured into this folder so far, in order of name."""
        # On a memory card or a share, macOS puts a "._" file beside each of ours.
        paths = (path for path in (self.folder / _RECORDS).rglob("*.json") if not path.name.startswith("._"))
        return map(self._read, sorted(filter(Path.is_file, paths), key=natural_key))

    def has(self, name: str) -> bool:
        """Return whether the results hold a photo of this name. A name that leads out of the folder gives False."""
        with suppress(OSError, ValueError):
            path = self._record_path(name)
            return _lies_in(path, self.folder / _RECORDS) and path.is_file()
        return False

    def lookup(self, name: str) -> StoredPhoto | None:
        """Return the photo of this name, or None if there is none."""
        return self._read(self._record_path(name)) if self.has(name) else None

    def load(self, name: str) -> StoredPhoto:
        """Return the photo of this name. Raises `PhotoError` if there is none."""
        if (stored := self.lookup(name)) is None:
            raise PhotoError(f"These results hold no photo named {name}.")
        return stored

    def photo(self, name: str) -> PhotoResult:
        """Return the result of the photo of this name. Raises `PhotoError` if there is none."""
        return self.load(name).result

    def photos(self) -> Iterator[PhotoResult]:
        """Yield every photo's result, in order of name."""
        return (stored.result for stored in self.load_all())

    def is_whole(self, origin: Origin) -> bool:
        """Return whether a photo's mask and pictures are still those that were stored with its result."""
        return all(has_content(self.folder / path, checksum) for path, checksum in origin.checksums.items())

    def store(self, result: PhotoResult, pictures: Mapping[str, bytes], origin: Origin) -> PhotoResult:
        """Write a photo's result, its mask and its `pictures` (files by suffix). Return the result as it is stored."""
        stem, mask = _stem(result.file), result.mask
        paths = {suffix: f"{_PICTURES}/{stem}.{suffix}" for suffix in pictures}
        files, mask_file = {paths[suffix]: content for suffix, content in pictures.items()}, None
        if mask is not None:
            files[mask_file := f"{_MASKS}/{stem}.png"] = encode(mask.view(np.uint8) * np.uint8(255), ".png")
        result = replace(result, mask=None, mask_file=mask_file, pictures=paths, content=origin.content)
        earlier = stored.origin.checksums if (stored := self.lookup(result.file)) else {}
        checksums = {path: fingerprint_bytes(content) for path, content in files.items()}
        # A run that was killed may have written these very files, and not yet their record.
        self._set_aside_edited({*earlier, *checksums}, ours={*earlier.values(), *checksums.values()})
        self.update(result, replace(origin, checksums=checksums), files)
        replaced = set(map(name_key, files))  # after a change of case, the old name may be the new file's
        self._delete(path for path in earlier if name_key(path) not in replaced)
        return self.named(result, origin)

    def update(self, result: PhotoResult, origin: Origin, files: Mapping[str, bytes] | None = None) -> None:
        """Write a photo's record again. Any `files` are written first, so the record never names a missing file."""
        record = json.dumps(result.record() | {"origin": vars(origin)}, allow_nan=False, separators=(",", ":"))
        beside = {self.folder / path: file for path, file in (files or {}).items()}
        write_together(beside | {self._record_path(result.file): record.encode()})

    def drop(self, name: str) -> None:
        """Take a photo out of the results. Its corrections stay."""
        checksums = self.load(name).origin.checksums
        self._set_aside_edited(checksums, ours=checksums.values())
        self._delete(checksums)
        self._record_path(name).unlink()

    def _masks_and_pictures(self, paths: Iterable[str]) -> Iterator[Path]:
        """Yield the `paths` that are files in the masks or pictures folder. An untrusted record may name others."""
        for path in filter(Path.is_file, map(self.folder.joinpath, paths)):
            if any(path.resolve().is_relative_to((self.folder / ours).resolve()) for ours in (_MASKS, _PICTURES)):
                yield path

    def _set_aside_edited(self, paths: Iterable[str], ours: Collection[str]) -> None:
        """Rename the masks and pictures that a user has edited, which are those whose checksums are not in `ours`."""
        for path in self._masks_and_pictures(paths):
            if path.stat().st_size and fingerprint_file(path) not in ours:
                self._notes.append(set_aside(path, self.folder))

    def take_notes(self) -> list[str]:
        """Return a sentence for the user about each edited file that was renamed to keep it, since the last call."""
        notes, self._notes = self._notes, []
        return notes

    def _delete(self, paths: Iterable[str]) -> None:
        for path in self._masks_and_pictures(paths):
            with suppress(OSError):
                path.unlink()

    def _corrections_path(self, content: str | None) -> Path:
        return self.folder / _CORRECTIONS / Path(f"{content}.json").name

    def corrections(self, content: str | None) -> Corrections:
        """Return the corrections of the photo with this hash. Copies of a photo share them."""
        return Corrections.read(self._corrections_path(content))

    def write_corrections(self, content: str | None, corrections: Corrections) -> None:
        """Store the corrections of the photo with this hash."""
        corrections.write(self._corrections_path(content))

    def has_corrections(self) -> bool:
        """Return whether any photo has ever been corrected or reviewed."""
        return (self.folder / _CORRECTIONS).exists()

    def photo_path(self, name: str, photo_folders: Sequence[Path] = ()) -> Path:
        """Return the path of the measured photo's file: its old path, or an identical file in `photo_folders`."""
        origin = self.load(name).origin
        for path in chain([self.place_of(origin)], _likeliest_first(photo_folders, name)):
            if path and has_content(path, origin.content):
                return path
        raise PhotoError(
            f"{name} has moved or changed since it was measured. Name its folder with --photos, or measure it again."
        )

    def place_of(self, origin: Origin) -> Path | None:
        """Return the path that a photo was measured at, or None if nothing is there now."""
        return find_place(origin.place, self.folder) if origin.place else None


def _likeliest_first(folders: Sequence[Path], name: str) -> Iterator[Path]:
    yield from (folder / name for folder in folders)
    photos = [photo for folder in folders for photo in list_photos(folder, is_ours)]
    yield from sorted(photos, key=lambda photo: photo.name != name.rpartition("/")[2])
