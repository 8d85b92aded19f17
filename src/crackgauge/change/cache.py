"""Keeps the costly steps of a comparison in its output folder, so that a further visit does not repeat them."""

import json
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from crackgauge.change.classification import COMPARISON_VERSION
from crackgauge.storage import fingerprint, read_json, write_text


class Cache:
    """Stores JSON values by a hash of their inputs.

    Args:
        folder: The comparison's working folder. With None, nothing is kept.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self._folder, self._used = folder, folder and folder / "cache", set[str]()
        self._program = version("crackgauge"), COMPARISON_VERSION

    def key(self, *inputs: Any) -> str:
        """Return the key of the values that this version of the program makes from some inputs, and keep them."""
        self._used.add(key := fingerprint(self._program, inputs))
        return key

    def read(self, key: str, kind: str) -> Any:
        """Return a stored value, or None if it is missing or damaged. One key may have values of several kinds."""
        with suppress(FileNotFoundError, ValueError):
            return self._folder and read_json(self._folder / f"{key}.{kind}.json")
        return None

    def write(self, key: str, kind: str, value: Any) -> None:
        """Store a value."""
        if self._folder:
            write_text(self._folder / f"{key}.{kind}.json", json.dumps(value, separators=(",", ":")))

    def get(self, key: str, kind: str, compute: Callable[[], Any]) -> Any:
        """Return a stored value, after computing and storing it if it is missing."""
        if (value := self.read(key, kind)) is None:
            self.write(key, kind, value := compute())
        return value

    def drop_unused(self) -> None:
        """Delete the values whose keys this comparison did not ask for."""
        for path in self._folder.glob("*.json") if self._folder else ():
            if path.name.partition(".")[0] not in self._used:
                path.unlink(missing_ok=True)
