"""Records where a photo or model bundle lies without revealing folder names, so that a results folder can be shared.

The recorded text, a "place", is usually the path from the results folder, with a short hash for each folder's name. It
is found again by listing those folders, and so survives moving the photos and the results together. Where that cannot
work, as across drives, the folder is noted in the user's cache, and the place holds only the key to that note.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from crackgauge.storage import fingerprint, write_bytes

_PRIVATE = "private:"
_HASHED = re.compile(r"\?[0-9a-f]{4}")  # enough to tell neighbours apart, and too little to confirm a guessed name


def _hashed(name: str) -> str:
    return f"?{fingerprint(unicodedata.normalize('NFC', name))[:4]}"


def _private_note(key: str) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("crackgauge") / "places" / Path(key).name


def note_place(path: Path, results: Path) -> str:
    """Return text that locates `path` from the `results` folder and hides outside folders' names. See `find_place`."""
    path, results = path.resolve(), results.resolve()
    if path.is_relative_to(results):
        return path.relative_to(results).as_posix()
    if route := _route(path.parent, results):
        return f"{route}/{path.name}"
    key = fingerprint(path.parent)
    with suppress(OSError):  # then the user names the folder when it is needed
        if not _private_note(key).exists():
            write_bytes(_private_note(key), os.fsencode(path.parent))
    return f"{_PRIVATE}{key}/{path.name}"


@lru_cache(maxsize=256)
def _route(folder: Path, results: Path) -> str | None:
    """Return the path from `results` to `folder` with each name hashed, or None unless it leads only there."""
    if folder.parts[:2] != results.parts[:2]:
        return None
    parts = [part if part == ".." else _hashed(part) for part in Path(os.path.relpath(folder, results)).parts]
    return "/".join(parts) if list(_follow(results, parts)) == [folder] else None


def _follow(start: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Yield each existing path that `parts` lead to from `start`. A part is a name, a hashed name or ".."."""
    with suppress(OSError):
        if not parts:
            yield start.resolve(strict=True)
        elif _HASHED.fullmatch(parts[0]):
            for folder in start.iterdir():
                if _hashed(folder.name) == parts[0]:
                    yield from _follow(folder, parts[1:])
        else:
            yield from _follow(start.parent if parts[0] == ".." else start / parts[0], parts[1:])


def find_place(place: str, results: Path) -> Path | None:
    """Return the path that `note_place` noted, or None if nothing is there any more."""
    start, parts = results.resolve(), place.split("/")
    if place.startswith(_PRIVATE):
        try:
            start = Path(os.fsdecode(_private_note(parts.pop(0).removeprefix(_PRIVATE)).read_bytes()))
        except OSError:
            return None
    return next(_follow(start, parts), None)
