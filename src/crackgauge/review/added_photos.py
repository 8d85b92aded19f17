"""Photos that were dropped on the page. The results folder keeps them, as a browser does not say where they lie."""

from dataclasses import replace
from itertools import chain, count
from pathlib import Path, PurePosixPath
from threading import Lock

from crackgauge.errors import PhotoError
from crackgauge.photos.folders import FORMATS_READ, PHOTO_SUFFIXES, list_photos, name_key
from crackgauge.photos.pixels import open_photo
from crackgauge.pipeline.naming import list_entries, safe_name
from crackgauge.pipeline.results_folder import ADDED, ResultsFolder, has_content
from crackgauge.storage import fingerprint_file, move_over

_DISCARDED = ".discarded"


class AddedPhotos:
    def __init__(self, results: ResultsFolder) -> None:
        self._results, self._folder = results, results.folder / ADDED
        self._contents: dict[str, str | None] | None = None  # of every photo by name, read when first needed
        self._naming = Lock()

    def path(self, name: str) -> Path:
        return self._folder / name

    def unmeasured(self) -> list[str]:
        names = (path.relative_to(self._folder).as_posix() for path in list_photos(self._folder))
        return [name for name in names if not self._results.has(name)]

    def receive(self, wanted_name: str, file: Path) -> str:
        """Takes the file over, and gives its name in the results: that of an equal photo, or else a free one."""
        wanted = PurePosixPath(safe_name(wanted_name))
        if wanted.suffix.lower() not in PHOTO_SUFFIXES:
            raise PhotoError(f"{wanted} is not a photo. {FORMATS_READ}")
        with open_photo(file, str(wanted)):
            content = fingerprint_file(file)
        with self._naming:
            contents = self._known_contents()
            name = next((name for name, known in contents.items() if known == content), None)
            if name is None:
                name = _free_name(wanted, set(map(name_key, contents)))
                move_over(file, self.path(name))
                contents[name] = content
            elif (stored := self._results.find(name)) and not has_content(
                self._results.place_of(stored.origin), content
            ):
                move_over(file, self.path(name))  # a photo that had gone missing is back
                self._results.rewrite(stored.record, replace(stored.origin, place=f"{ADDED}/{name}"))
            else:
                file.unlink()
            return name

    def discard(self, name: str) -> None:
        """Drops any photo's record. An added photo may be the only copy, so its file is only put out of sight."""
        with self._naming:
            record, origin = self._results.stored(name)
            path = self.path(record["file"])
            if path.is_file() and self._results.place_of(origin) == path.resolve():
                move_over(path, self._folder / _DISCARDED / f"{fingerprint_file(path)} {path.name}")
            self._results.drop(name)
            self._contents = None

    def _known_contents(self) -> dict[str, str | None]:
        if self._contents is None:
            self._contents = {entry.name: entry.origin.content for entry in list_entries(self._results)}
            self._contents |= {name: fingerprint_file(self.path(name)) for name in self.unmeasured()}
        return self._contents


def _free_name(wanted: PurePosixPath, taken_keys: set[str]) -> str:
    numbered = (wanted.with_stem(f"{wanted.stem} ({number})") for number in count(2))
    return next(name for name in map(str, chain([wanted], numbered)) if name_key(name) not in taken_keys)
