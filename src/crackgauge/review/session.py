"""Reviews a results folder: opens and adds photos, and sets their grading schemes and structural elements."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from threading import RLock
from weakref import WeakValueDictionary

from crackgauge.errors import DataError, PhotoError, ScaleError
from crackgauge.grading import Scheme, element_key, find_scheme, grade_photo, innermost_key
from crackgauge.photos.photo import read_header
from crackgauge.photos.pixels import page_names
from crackgauge.pipeline.batch import DrawPictures, PhotoJob, Recorder
from crackgauge.pipeline.measurer import Measurer
from crackgauge.pipeline.naming import subfolder_of
from crackgauge.pipeline.results_folder import ResultsFolder, StoredPhoto
from crackgauge.pipeline.settings import FolderSettings
from crackgauge.results import PhotoResult
from crackgauge.review.added_photos import AddedPhotos
from crackgauge.review.open_photo import OpenPhoto
from crackgauge.review.scale_copies import copy_of_scale, is_outdated, scale_copied_from, with_copies_updated
from crackgauge.scale import ScaleRequest, plan_scales
from crackgauge.threads import SharedLock

ADDED_AT_ONCE = 2  # one photo is traced and stored while the network runs on the other
_MAX_OPEN_PHOTOS, _MAX_OPEN_PX = 2, 120_000_000


class ReviewSession:
    """All that a reviewer can do to a results folder. It is thread-safe.

    Args:
        results: The folder. The caller holds `results.claimed()` for as long as the session is used.
        draw_pictures: Draws the pictures that are stored beside a photo's result.
        photo_folders: Where to look for photos that have moved since they were measured.
        model: The model bundle that measures added photos. By default it is the one that the folder remembers.
        request: The sources of scale for added photos. A scale that was typed for earlier photos is never used.

    Attributes:
        settings: The folder's model and grading schemes.
        added: The photos that were dropped on the page.
    """

    def __init__(
        self,
        results: ResultsFolder,
        draw_pictures: DrawPictures,
        photo_folders: Sequence[Path] = (),
        *,
        model: Path | None = None,
        request: ScaleRequest | None = None,
    ) -> None:
        self.results, self.photo_folders, self._draw_pictures = results, tuple(photo_folders), draw_pictures
        self._model, self._request = model, request or ScaleRequest()
        self.settings, self.added = FolderSettings.read(results), AddedPhotos(results)
        if model:
            self.settings = self.settings.with_model(model, results)
            self.settings.write(results)
        self._measurer: Measurer | None = None  # loaded when the first photo is added
        self._open: WeakValueDictionary[str, OpenPhoto] = WeakValueDictionary()
        self._recent: deque[OpenPhoto] = deque(maxlen=_MAX_OPEN_PHOTOS)  # keeps them from being collected
        self._opening, self._measuring = RLock(), SharedLock(ADDED_AT_ONCE)

    def photo_path(self, name: str) -> Path:
        """Return the photo's file. Raises `PhotoError` if it has moved or changed."""
        return self.results.photo_path(name, self.photo_folders)

    def result(self, name: str) -> PhotoResult:
        """Return the photo's latest result, without loading its pixels."""
        return photo.result if (photo := self._open.get(name)) else self.results.photo(name)

    def open(self, name: str) -> OpenPhoto:
        """Return the photo, ready to be corrected. Its stored detection is measured again, without the model."""
        photo = self._open.get(name) or self._load(name)
        photo.change_log()
        if photo not in list(self._recent):
            self._recent.append(photo)
        return photo

    def _load(self, name: str) -> OpenPhoto:
        import_module("crackgauge.corrections.applying")  # slow, so it should not wait until the first click
        with self._opening:
            stored = self.results.load(name)
            if stored.result.error:
                raise PhotoError(stored.result.error)
            name, (width_px, height_px) = stored.result.file, stored.result.size_px
            if (photo := self._open.get(name)) is None:
                if width_px * height_px * _MAX_OPEN_PHOTOS > _MAX_OPEN_PX:
                    self._recent.clear()
                photo = self._open[name] = OpenPhoto(self.results, stored, self.photo_path(name), self._draw_pictures)
            return photo

    def follow_stored_scales(self) -> None:
        """Give every open photo the scale that mapping has since stored for it."""
        with self._opening:
            photos = list(self._open.values())
        for photo in photos:
            photo.follow_stored_scale()

    def update_copied_scale(self, name: str) -> None:
        """If this photo uses a copy of another's scale, and that scale has changed since, bring the copy up to date."""
        result = self.result(name)
        source_name = scale_copied_from(result)
        if source_name and self.results.has(source_name) and is_outdated(result, source := self.result(source_name)):
            photo = self.open(name)
            photo.change_log(lambda log: with_copies_updated(log, source))
            photo.save()

    def save_all(self) -> list[str]:
        """Bring every stored result up to date with its corrections, and every copied scale with its source.

        Returns:
            A message for each photo where that failed.
        """
        faults: list[str] = []

        @contextmanager
        def noting_faults(name: str) -> Iterator[None]:
            try:
                yield
            except (PhotoError, DataError, ScaleError) as error:
                faults.append(f"The results of {name} may lack its latest corrections or scale. {error}")

        copies = []
        for result, origin in self.results.load_all() if self.results.has_corrections() else ():
            if result.error:
                continue
            with noting_faults(result.file):
                corrections = self.results.corrections(origin.content)
                is_behind = corrections.fingerprint != origin.corrections
                if is_behind or (corrections.steps and not self.results.is_whole(origin)):
                    result = self.open(result.file).save()
                if scale_copied_from(result):
                    copies.append(result.file)
        for name in copies:  # only now is every source up to date
            with noting_faults(name):
                self.update_copied_scale(name)
        return faults

    def copy_scale(self, source: str, target: str) -> PhotoResult:
        """Give the photo `target` the scale of the photo `source`. Raises `ScaleError` if it cannot hold there."""
        cameras = read_header(self.photo_path(source), source), read_header(self.photo_path(target), target)
        return self.open(target).correct(copy_of_scale(self.result(source), self.result(target), cameras))

    def take_back_scale(self, source: str, target: str) -> PhotoResult:
        """Remove from the photo `target` every copy of the scale of the photo `source`."""
        photo = self.open(target)
        for made in photo.result.corrections:
            if made["kind"] == "copied_scale" and made["source"] == source:
                photo.remove(made["id"])
        return photo.result

    def set_scheme(self, scheme: Scheme | None, element: str | None = None) -> None:
        """Choose a grading scheme, and regrade the photos that it applies to.

        Args:
            scheme: The scheme. None takes away an element's own scheme, or gives the folder the default one.
            element: The structural element that it is for. None stands for all photos whose element has no scheme.
        """
        key = element_key(element or "") or None
        with self._measuring, self._opening:
            others = {other: own for other, own in self.settings.element_schemes.items() if other != key}
            if key is None:
                self.settings = replace(self.settings, scheme=scheme or find_scheme())
            else:
                self.settings = replace(self.settings, element_schemes=others | ({key: scheme} if scheme else {}))
            self.settings.write(self.results)
            for stored in self.results.load_all():
                if not stored.result.error and self.scheme_applies(element, stored.result.element):
                    self._regrade(stored, stored.result.element)

    def scheme_applies(self, chosen_for: str | None, element: str | None) -> bool:
        """Return whether a grading scheme chosen for `chosen_for` would grade the photos of `element`.

        Both name structural elements, such as "pier 1". A `chosen_for` of None stands for the whole folder.
        """
        key = element_key(chosen_for or "") or None
        keys = {**self.settings.element_schemes, **({key: self.settings.scheme} if key else {})}
        return (innermost_key(element, keys) or None) == key

    def set_element(self, name: str, element: str | None) -> None:
        """Move a photo to another structural element, or to none, and grade it with that element's scheme."""
        with self._measuring, self._opening:
            self._regrade(self.results.load(name), element)

    def _regrade(self, stored: StoredPhoto, element: str | None) -> None:
        (result, origin), scheme = stored, self.settings.scheme_of(element)
        if result.error:
            raise PhotoError(result.error)
        if photo := self._open.get(result.file):
            photo.regrade(scheme, element)
            photo.save()
        elif (Scheme.from_record(origin.scheme or {}), result.element) != (scheme, element):
            regraded = grade_photo(replace(result, element=element), scheme)
            self.results.update(regraded, replace(origin, scheme=scheme.record(), settings=None))

    def measure(self, name: str) -> list[PhotoResult]:
        """Measure a photo stored by `self.added.receive`, unless it has a result. Return each page's result."""
        with self._measuring.shared():
            path = self.added.path(name)
            pages = page_names(path, name) if path.is_file() else [name]
            return [self.result(page) if self.results.has(page) else self._measure(page, path) for page in pages]

    def _measure(self, name: str, path: Path) -> PhotoResult:
        self._measurer = self._measurer or self.settings.measurer(self.results, self._model)
        measurer = replace(self._measurer, scheme=self.settings.scheme, element_schemes=self.settings.element_schemes)
        plans = plan_scales(self._request, {name: (camera := read_header(path, name))})
        size_px = camera.width_px * camera.height_px
        job = PhotoJob(name, path, plans.by_photo[name], subfolder_of(name), plans.elements.get(name), size_px)
        return Recorder(self.results, measurer, self._draw_pictures).measure(job)

    def discard(self, name: str) -> None:
        """Take a photo out of the results. Its file and its corrections are kept."""
        with self._measuring, self._opening:
            if photo := self._open.pop(self.results.photo(name).file, None):
                photo.close()
            self.added.discard(name)
