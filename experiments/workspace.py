"""The `--out` folder. Stages are named by their inputs, so finished work is found again and stale work never is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from crackgauge.progress import console
from crackgauge.storage import fingerprint, read_json, write_json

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
            yield
        finally:
            lock.release()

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
        self.bundles = self.folder / "bundles"
        self.optuna_url = f"sqlite:///{(self.folder / 'optuna.db').as_posix()}"

    def stage(self, name: str, *inputs: Any) -> Stage:
        return Stage(self.folder / "stages" / f"{name}-{fingerprint(*inputs)}")
