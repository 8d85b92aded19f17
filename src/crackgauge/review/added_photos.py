"""Photos that were dropped on the review page. They are copied, since a browser does not give their paths."""

from dataclasses import replace
from itertools import chain, count
from pathlib import Path, PurePosixPath
from threading import RLock

from crackgauge.errors import PhotoError
from crackgauge.photos.folders import FORMATS_READ, PHOTO_SUFFIXES, list_photos, name_key, without_page
from crackgauge.photos.photo import read_photo
from crackgauge.photos.pixels import open_photo
from crackgauge.pipeline.naming import list_entries, safe_name
from crackgauge.pipeline.results_folder import ADDED, ResultsFolder, has_content
from crackgauge.storage import fingerprint_file, move_over

_DISCARDED = ".discarded"
_COMPARED_BYTES = 4096


class AddedPhotos:
    """The `added-photos` subfolder of a results folder."""

    def __init__(self, results: ResultsFolder) -> None:
        self._results, self._folder = results, results.folder / ADDED
        self._contents: dict[str, str | None] | None = None  # every photo's hash by name, read when first needed
        self._naming = RLock()

    def path(self, name: str) -> Path:
        """Return where an added photo of this name is kept."""
        return self._folder / without_page(name)

    def unmeasured(self) -> list[str]:
        """Return the names of the files that were received but have no result, as a crash can leave them."""
        names = (path.relative_to(self._folder).as_posix() for path in list_photos(self._folder))
        return [name for name in names if not self._is_in_results(name)]

    def receive(self, wanted_name: str, file: Path) -> str:
        """Move an uploaded file into the folder, without ever overwriting another photo.

        Args:
            wanted_name: The file's name as the browser gave it, which may be any text.
            file: The upload. It is moved or deleted.

        Returns:
            The photo's name in the results. This is a new name, unless the results already hold the same photo, or a
            damaged copy that the upload replaces.
        """
        wanted = PurePosixPath(safe_name(wanted_name))
        if wanted.suffix.lower() not in PHOTO_SUFFIXES:
            raise PhotoError(f"{wanted} is not a photo that can be measured. {FORMATS_READ}")
        with open_photo(file, str(wanted)):
            content = fingerprint_file(file)
        with self._naming:
            name = next((name for name, known in self._known_contents().items() if known == content), None)
            if name is None:
                if name := self._damaged_copy(wanted, file):
                    self.discard(name)
                name = name or _free_name(wanted, set(map(name_key, self._known_contents())))
                move_over(file, self.path(name))
                self._known_contents()[name] = content
            elif (stored := self._results.lookup(name)) and not has_content(
                self._results.place_of(stored.origin), content
            ):
                move_over(file, self.path(name))  # a photo that had gone missing is back
                self._results.update(stored.result, replace(stored.origin, place=f"{ADDED}/{without_page(name)}"))
            else:
                file.unlink()
            return name

    def discard(self, name: str) -> None:
        """Remove a photo from the results, whether or not it was added on the page.

        An added photo's file may be the only copy, so it is moved to a hidden folder instead of being deleted.
        """
        with self._naming:
            result, origin = self._results.load(name)
            path = self.path(result.file)
            self._results.drop(name)
            self._contents = None
            is_added = path.is_file() and (not origin.place or self._results.place_of(origin) == path.resolve())
            if is_added and not self._is_in_results(without_page(result.file)):
                move_over(path, self._folder / _DISCARDED / f"{fingerprint_file(path)} {path.name}")

    def _is_in_results(self, name: str) -> bool:
        """Return whether the file has a result. For a multi-page TIFF, a result for any page counts."""
        return self._results.has(name) or any(without_page(entry.name) == name for entry in list_entries(self._results))

    def _known_contents(self) -> dict[str, str | None]:
        if self._contents is None:
            self._contents = {entry.name: entry.origin.content for entry in list_entries(self._results)}
            self._contents |= {name: fingerprint_file(self.path(name)) for name in self.unmeasured()}
        return self._contents

    def _damaged_copy(self, wanted: PurePosixPath, file: Path) -> str | None:
        """Return the name of an unreadable photo in the results that the upload should replace, or None.

        It must have the upload's file name. If it lies in another folder, its first bytes must also match the upload's.
        """
        for name in self._known_contents():
            if name_key(PurePosixPath(name).name) != name_key(wanted.name):
                continue
            stored = self._results.lookup(name)
            if not stored or not stored.result.error:
                continue
            path = self._results.place_of(stored.origin)
            is_same = name_key(name) == name_key(str(wanted)) or (path and _start(file).startswith(_start(path)))
            if is_same and not (path and _is_readable(path, name)):
                return name
        return None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_COMPARED_BYTES)


def _is_readable(path: Path, name: str) -> bool:
    try:
        read_photo(path, name)
    except PhotoError:
        return False
    return True


def _free_name(wanted: PurePosixPath, taken_keys: set[str]) -> str:
    numbered = (wanted.with_stem(f"{wanted.stem} ({number})") for number in count(2))
    return next(name for name in map(str, chain([wanted], numbered)) if name_key(name) not in taken_keys)
