"""The `--out` folder of training. Work is cached in stages that are named by their inputs, so none is ever stale."""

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
    """The folder that holds the outputs of one piece of work."""

    folder: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and hold its lock, waiting for any other process that has it."""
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
        """Delete what a killed process was writing."""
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
    """The layout of an `--out` folder. Nothing is created until it is needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.stages = self.folder / "stages"
        self.bundles = self.folder / "bundles"
        self.tables = Stage(self.folder / "tables")

    def stage(self, name: str, *inputs: Any) -> Stage:
        """Return the stage for work of this name with these inputs, which must be JSON-like values."""
        plain = re.sub(r"[^\w.-]", "_", name)
        return Stage(self.stages / f"{plain}-{fingerprint(*inputs)}")
