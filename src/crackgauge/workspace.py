"""The `--out` folder. Stages are named by their inputs, so finished work is found again and stale work never is."""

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
    folder: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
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
        """What a killed process was writing."""
        for path in list(self.folder.rglob(SCRATCH_PATTERN)):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def once(self, work: Callable[[Path], Any], is_intact: Callable[[], bool] = lambda: True) -> Any:
        """What `work` returned for this folder, now or in an earlier run. Work that was stopped is called again."""
        result = self.folder / _RESULT
        with self.locked():
            if not (result.exists() and is_intact()):
                write_json(result, work(self.folder))
            return read_json(result)


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.stages = self.folder / "stages"
        self.bundles = self.folder / "bundles"
        self.tables = Stage(self.folder / "tables")

    @property
    def optuna_url(self) -> str:
        from sqlalchemy import URL

        return URL.create("sqlite", database=(self.folder / "optuna.db").as_posix()).render_as_string()

    def stage(self, name: str, *inputs: Any) -> Stage:
        plain = re.sub(r"[^\w.-]", "_", name)
        return Stage(self.stages / f"{plain}-{fingerprint(*inputs)}")
