"""Atomic writes, after which a file is either whole or absent, and short hashes that name cached work."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

from crackgauge.errors import FileInUse

FINGERPRINT_DIGITS = 16
SCRATCH_PATTERN = f".{'[0-9a-f]' * 12}.partial"  # what a killed writer leaves behind
_PAUSES_S = (0.01, 0.05, 0.2, 0.5)


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex[:12]}.partial")


def move_over(scratch: Path, path: Path) -> None:
    """Move the finished file `scratch` to `path`. Retry briefly, as Windows refuses while a virus scanner reads it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for pause_s in _PAUSES_S:
        try:
            scratch.replace(path)
            return
        except PermissionError:
            time.sleep(pause_s)
    raise FileInUse(f"{path.name} is open in another program, or is read-only. Close it and run this again.")


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` in one step unless the `with` block raises. Missing folders are created."""
    scratch = _scratch_beside(path)
    try:
        with scratch.open("wb") as file:
            yield file
        move_over(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, durable: bool = False) -> None:
    """Write a file atomically. `durable` waits for the disk, so that the file survives a power cut."""
    with atomic_file(path) as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Write several files, replacing the old ones in order only once all are written, in case the disk fills up."""
    with ExitStack() as written:
        for path in reversed(list(contents)):
            file = written.enter_context(atomic_file(path))
            file.write(contents[path])
            file.close()


def set_aside(path: Path, folder: Path) -> str:
    """Rename a file that the user has edited to `NAME (edited)`, so that it is not overwritten.

    Returns a message for the user, which gives the file's path relative to `folder`.
    """
    labels = chain(["edited"], (f"edited {number}" for number in count(2)))
    names = (path.with_stem(f"{path.stem} ({label})") for label in labels)
    kept = path.rename(next(name for name in names if not name.exists()))
    return f"{path.relative_to(folder).as_posix()} was changed by another program, so it is kept as '{kept.name}'."


def is_writable(folder: Path) -> bool:
    """Tell whether a folder may be written to. One that is marked read-only may not, even by an administrator."""
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & 0o222)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    """Write indented JSON atomically. NaN and infinity are refused."""
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file."""
    return json.loads(path.read_bytes())


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that is renamed to `path`, which must not exist, unless the `with` block raises."""
    scratch = _scratch_beside(path)
    scratch.mkdir()
    try:
        yield scratch
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def fingerprint(*values: Any) -> str:
    """Return a short hash of JSON-like values, which is the same in every process."""
    return fingerprint_bytes(json.dumps(values, sort_keys=True, default=str).encode())


def fingerprint_bytes(content: bytes) -> str:
    """Return a short hash of some bytes."""
    return hashlib.sha256(content).hexdigest()[:FINGERPRINT_DIGITS]


def fingerprint_file(path: Path) -> str:
    """Return a short hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:FINGERPRINT_DIGITS]
