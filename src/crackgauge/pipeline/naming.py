"""Finds the photos that a command gives, and chooses their names in the results."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from crackgauge.errors import SettingsError
from crackgauge.photos.folders import FORMATS_READ, list_photos, name_key, page_number, passed_over, passed_over_warning
from crackgauge.pipeline.places import find_place
from crackgauge.pipeline.results_folder import PAGE_MARK, ResultsFolder, StoredPhoto, has_content, is_ours
from crackgauge.results import PhotoResult
from crackgauge.storage import fingerprint

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\s*(\.|$)", re.IGNORECASE)  # Windows' devices
_LONGEST_PART_BYTES, _DEEPEST = 120, 6


def _as_text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


class FoundInputs(NamedTuple):
    """The files found under a command's input paths. A file's name is its path below the inputs' common folder.

    Attributes:
        photos: Each photo's name, by its file.
        passed_over: The names of picture-like files that are not read, by a hash of the input that holds them.
    """

    photos: dict[Path, str]
    passed_over: dict[str, list[str]]

    @property
    def warnings(self) -> list[str]:
        """A warning that names the picture-like files which are not read, or an empty list if there are none."""
        names = [name for names in self.passed_over.values() for name in names]
        return [passed_over_warning(names)] if names else []


def find_inputs(inputs: Sequence[Path]) -> FoundInputs:
    """Search files and folders for photos. Raises `SettingsError` if a path is missing, or there is no photo."""
    if missing := [path for path in inputs if not path.exists()]:
        raise SettingsError(f"{missing[0]} does not exist.")
    inputs = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (resolving a link would rename the photo)
    roots = [path if path.is_dir() else path.parent for path in inputs]
    with suppress(ValueError):  # on different drives, each keeps its own root
        roots = [Path(os.path.commonpath(roots))] * len(roots)
    found = FoundInputs({}, {})
    for path, root in zip(inputs, roots, strict=True):
        photos, others = (list_photos(path, is_ours), passed_over(path, is_ours)) if path.is_dir() else ([path], [])
        found.photos.update({photo: _as_text(photo.relative_to(root).as_posix()) for photo in photos})
        found.passed_over[source_of(path)] = [_as_text(other.relative_to(root).as_posix()) for other in others]
    if not found.photos:
        absent = f"There are no photos in {', '.join(map(str, inputs))}."
        raise SettingsError(" ".join([absent, *found.warnings, FORMATS_READ, "To measure a video, name the file."]))
    return found


def source_of(photo: Path) -> str:
    """Return a hash of the photo's full path, which distinguishes it from another photo of the same name."""
    return fingerprint(photo.resolve())


def for_page(file_hash: str, name: str) -> str:
    """Return `file_hash` with the TIFF page number in the photo's `name` appended. Page 1 keeps the plain hash."""
    return f"{file_hash}{PAGE_MARK}{page_number(name)}" if page_number(name) > 1 else file_hash


def subfolder_of(name: str) -> str | None:
    """Return the folder part of a photo's name, if it has one."""
    return name.rpartition("/")[0] or None


def safe_name(wanted: str) -> str:
    """Turn an uploaded file's name into a relative path that every system can store."""

    def safe(part: str) -> str:
        part = re.sub(r'[\x00-\x1f<>:"|?*\ud800-\udfff]', "_", part).strip(". ")
        suffix = PurePosixPath(part).suffix[:10]
        stem = part.removesuffix(suffix).encode()[:_LONGEST_PART_BYTES].decode(errors="ignore")
        prefix = "_" if _RESERVED.match(part) else ""
        return f"{prefix}{stem}{suffix}".rstrip(". ")

    parts = list(filter(None, map(safe, re.split(r"[/\\]", wanted))))
    return "/".join(parts[-_DEEPEST:]) or "photo"


def list_entries(results: ResultsFolder) -> list[StoredPhoto]:
    """Return every photo's stored record, without its cracks and detection so that all the records fit in memory."""
    return [
        StoredPhoto(
            PhotoResult(file=result.file, error=result.error, element=result.element, probes=result.probes),
            replace(origin, finding=None, checksums={}),
        )
        for result, origin in results.load_all()
    ]


def assign_names(wanted: Mapping[Path, str], entries: Sequence[StoredPhoto]) -> dict[str, Path]:
    """Give each photo file a unique name in the results, and return the files by those names.

    A photo that is already in the results keeps its name. Any other gets its name in `wanted`, with its parent folders
    put in front if that name is taken.
    """
    name_of_source = {entry.origin.source: entry.name for entry in entries}
    content_of_name = {name_key(entry.name): entry.origin.content for entry in entries if entry.origin.source}
    names = {path: name for path in wanted if (name := name_of_source.pop(source_of(path), None))}
    in_use = set(map(name_key, names.values()))

    def is_free(name: str, path: Path) -> bool:
        """Return whether the name is unused, or belongs to a copy of this photo, as after moving a folder."""
        key = name_key(name)
        return key not in in_use and (key not in content_of_name or has_content(path, content_of_name[key]))

    for path, name in wanted.items():
        if path not in names:
            above = list(path.parts[1 : -len(Path(name).parts)])
            while not is_free(name, path):
                name = f"{_as_text(above.pop()) if above else source_of(path)}/{name}"
            names[path] = name
            in_use.add(name_key(name))
    return {names[path]: path for path in wanted}


def drop_superseded(results: ResultsFolder, others: Sequence[StoredPhoto], measured: Collection[str | None]) -> int:
    """Delete the records of photos whose files are gone, if they had failed or were just measured under a new name.

    Args:
        results: The folder.
        others: The photos that this run did not measure.
        measured: The file hashes of the photos that this run measured.

    Returns:
        How many of the `others` stay.
    """

    def is_superseded(entry: StoredPhoto) -> bool:
        origin = entry.origin
        if not origin.place or not (entry.result.error or origin.content in measured):
            return False
        if results.load(entry.name).origin.source != origin.source:
            return False  # where case is ignored, the name is by now that of the renamed photo's own record
        if not entry.result.error:
            return not has_content(results.place_of(origin), origin.content)
        # With its whole folder out of reach, the file may be on a drive that is not plugged in.
        return not results.place_of(origin) and bool(find_place(origin.place.rpartition("/")[0], results.folder))

    superseded = list(filter(is_superseded, others))
    for entry in superseded:
        results.drop(entry.name)
    return len(others) - len(superseded)
