"""The layout of the `--out` folder that training writes.

Each piece of work is cached in its own folder (a stage), named by a hash of its inputs, so no cached result is stale.
"""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from crackgauge.progress import console
from crackgauge.storage import SCRATCH_PATTERN, fingerprint, read_json, write_json

_RESULT = "result.json"


@dataclass(frozen=True)
class Stage:
    """A stage is the folder that caches the outputs of one piece of work, such as a training run."""

    folder: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the stage's folder and hold its file lock, first waiting for any other process that holds the lock."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            console.print(f"Waiting for another process to finish {self.folder.name}")
            lock.acquire()
        try:
            self._clear_scratch()
            yield
        finally:
            lock.release()

    def _clear_scratch(self) -> None:
        """Delete the temporary files and folders that a killed process left half written."""
        for path in list(self.folder.rglob(SCRATCH_PATTERN)):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def once(self, work: Callable[[Path], Any], is_intact: Callable[[], bool] = lambda: True) -> Any:
        """Call `work` with the folder unless it has already finished there, and return its result as JSON values.

        Work that was interrupted is done again, and so is work for which `is_intact` returns False.
        """
        result = self.folder / _RESULT
        with self.locked():
            if not (result.exists() and is_intact()):
                write_json(result, work(self.folder))
            return read_json(result)


class Workspace:
    """The paths in an `--out` folder: cached work (stages), model bundles and tables. Each is created on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.stages = self.folder / "stages"
        self.bundles = self.folder / "bundles"
        self.tables = Stage(self.folder / "tables")

    def stage(self, name: str, *inputs: Any) -> Stage:
        """Return the cache folder (stage) for work of this name with these inputs, which must be JSON-like values."""
        plain = re.sub(r"[^\w.-]", "_", name)
        return Stage(self.stages / f"{plain}-{fingerprint(*inputs)}")
