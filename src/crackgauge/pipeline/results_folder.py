"""The `--out` folder of `measure`: one atomic record a photo, from which everything else is assembled."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from crackgauge.errors import SettingsError
from crackgauge.photos.folders import natural_key
from crackgauge.photos.pixels import write_image
from crackgauge.results import RESULTS_FORMAT, PhotoResult, as_record
from crackgauge.storage import fingerprint, fingerprint_file, read_json, write_text

Record = dict[str, Any]
RESULTS_JSON, CRACKS_CSV, REPORT_HTML = "results.json", "cracks.csv", "report.html"
_RECORDS, _MASKS, _OVERLAYS = _FOLDERS = "records", "masks", "overlays"
_STAMP = ".crackgauge"


def is_ours(folder: Path) -> bool:
    """Whether a folder holds our masks or overlays, which are no photos to measure."""
    return folder.name in _FOLDERS and (folder.parent / _STAMP).exists()


def _source_of(photo: Path) -> str:
    """Tells one file from another of the same name, without giving its path away."""
    return fingerprint(photo.resolve())


class ResultsFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuses a folder that is busy, or where we would overwrite somebody else's files."""
        stamp = self.folder / _STAMP
        taken = [name for name in (RESULTS_JSON, CRACKS_CSV, REPORT_HTML, *_FOLDERS) if (self.folder / name).exists()]
        if taken and not stamp.exists():
            raise SettingsError(
                f"{self.folder} already holds {taken[0]}, which crackgauge did not write. Choose another --out."
            )
        if stamp.exists() and int(stamp.read_text()) > RESULTS_FORMAT:
            raise SettingsError(f"{self.folder} was written by a newer crackgauge. Upgrade, or choose another --out.")
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / f"{_STAMP}.lock", blocking=False):
                write_text(stamp, f"{RESULTS_FORMAT}\n")
                yield
        except Timeout:
            raise SettingsError(
                f"Another `measure` is writing to {self.folder}. Wait for it, or choose another --out."
            ) from None

    def _record_path(self, name: str) -> Path:
        return self.folder / _RECORDS / f"{name}.json"

    def records(self) -> Iterator[Record]:
        """Every photo measured into this folder so far, by name."""
        return map(read_json, sorted((self.folder / _RECORDS).rglob("*.json"), key=natural_key))

    def assign_names(self, wanted: Mapping[Path, str]) -> dict[str, Path]:
        """A photo keeps the name that it has here. Where another photo has its name, folders are put before it."""
        name_of_source, content_of_name = {}, {}
        for record in self.records():
            name_of_source[record["source"]] = record["file"]
            content_of_name[record["file"].casefold()] = record["content"]  # Windows and macOS ignore case
        names = {path: name for path in wanted if (name := name_of_source.get(_source_of(path)))}
        in_use = {name.casefold() for name in names.values()}

        def is_free(name: str, path: Path) -> bool:
            """A copy of the photo that has the name, as after moving a folder, takes its place."""
            key = name.casefold()
            return key not in in_use and (key not in content_of_name or content_of_name[key] == fingerprint_file(path))

        for path, name in wanted.items():
            if path not in names:
                above = list(path.parts[1 : -len(Path(name).parts)])
                while not is_free(name, path):
                    name = f"{above.pop() if above else _source_of(path)}/{name}"
                names[path] = name
                in_use.add(name.casefold())
        return {names[path]: path for path in wanted}

    def current(self, name: str, key: str) -> Record | None:
        """The photo's record, if it is whole and was made from the same photo and settings."""
        path = self._record_path(name)
        if not path.exists() or (record := read_json(path))["fingerprint"] != key:
            return None
        return record if all((self.folder / record[part]).exists() for part in ("mask", "overlay")) else None

    def save(
        self,
        name: str,
        photo: Path,
        content: str | None,
        key: str | None,
        result: PhotoResult,
        overlay: np.ndarray | None,
    ) -> Record:
        record = as_record(replace(result, file=name, mask=None))
        record |= {"overlay": None, "source": _source_of(photo), "content": content, "fingerprint": key}
        self._record_path(name).unlink(missing_ok=True)  # a stop now must not leave the old record over new pictures
        if result.mask is not None and overlay is not None:
            record |= {"mask": f"{_MASKS}/{name}.png", "overlay": f"{_OVERLAYS}/{name}.jpg"}
            write_image(self.folder / record["mask"], result.mask.view(np.uint8) * np.uint8(255))
            write_image(self.folder / record["overlay"], overlay)
        write_text(self._record_path(name), json.dumps(record, ensure_ascii=False, allow_nan=False))
        return record
