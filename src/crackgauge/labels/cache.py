"""Stores the results of slow checks under a hash of their input. The cache may be deleted at any time."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from crackgauge import threads
from crackgauge.progress import track
from crackgauge.storage import fingerprint, read_json, write_json, write_text

CACHE_TAG = "CACHEDIR.TAG"
_VERSION = 2  # raise it whenever a stored result would change
_THREADS = 4
Item = TypeVar("Item")
Result = TypeVar("Result")


def tag_as_cache(folder: Path) -> None:
    """Mark a folder so that backup programs, and the search for labelled photos, skip it."""
    if not (folder / CACHE_TAG).exists():
        write_text(folder / CACHE_TAG, "Signature: 8a477f597d28d172789f06886806bc55\n")


def cached(cache: Path | None, key: Any, work: Callable[[], Any]) -> Any:
    """Return the JSON value stored under `key` in the folder `cache`, or else compute it with `work` and store it."""
    if cache is None:
        return work()
    path = cache / "checked" / f"{fingerprint(_VERSION, key)}.json"
    with suppress(OSError, ValueError):
        return read_json(path)
    result = work()
    with suppress(OSError):  # another process may be storing the same result
        write_json(path, result)
    return result


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], description: str) -> Iterator[Result]:
    """Map `work` over `items` in a few threads, in order, with a progress bar. Decoding releases the GIL."""
    with closing(threads.in_threads(work, items, min(_THREADS, os.cpu_count() or 1))) as results:
        yield from track(results, description, len(items))
