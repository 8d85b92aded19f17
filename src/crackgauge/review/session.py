"""A results folder under review. Its user holds `results.claimed()`, and may call it from any thread."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from threading import Lock, RLock
from weakref import WeakValueDictionary

from crackgauge.errors import DataError, PhotoError
from crackgauge.grading import Scheme, element_key, lies_in, scheme_of
from crackgauge.pipeline.batch import header_of
from crackgauge.pipeline.naming import subfolder_of
from crackgauge.pipeline.photo import Gauge
from crackgauge.pipeline.recording import DrawPictures, Job, Recorder
from crackgauge.pipeline.remembered import (
    WHOLE_FOLDER,
    remember_choice,
    remember_gauge,
    remember_schemes,
    remembered_gauge,
    remembered_schemes,
)
from crackgauge.pipeline.results_folder import Origin, Record, ResultsFolder
from crackgauge.pipeline.verdicts import graded_fields
from crackgauge.review.added_photos import AddedPhotos
from crackgauge.review.label_export import export_labels
from crackgauge.review.open_photo import OpenPhoto
from crackgauge.scale import ScaleRequest, plan_scales

_KEPT_OPEN, _KEPT_OPEN_PX = 2, 120_000_000


class ReviewSession:
    """`gauge` and `request` serve added photos alone. A scale that was typed for earlier photos never does."""

    def __init__(
        self,
        results: ResultsFolder,
        draw_pictures: DrawPictures,
        photo_folders: Sequence[Path] = (),
        *,
        gauge: Gauge | None = None,
        request: ScaleRequest | None = None,
    ) -> None:
        self.results, self._draw_pictures, self._photo_folders = results, draw_pictures, tuple(photo_folders)
        self._gauge, self._request = gauge, request or ScaleRequest()
        if gauge:
            remember_gauge(results, gauge)
        self._scheme, self._by_element = remembered_schemes(results)
        self._open: WeakValueDictionary[str, OpenPhoto] = WeakValueDictionary()
        self._recent: deque[OpenPhoto] = deque(maxlen=_KEPT_OPEN)
        self._added = AddedPhotos(results)
        self._opening, self._measuring = RLock(), Lock()

    def photo_path(self, name: str) -> Path:
        return self.results.photo_path(name, self._photo_folders)

    def open(self, name: str) -> OpenPhoto:
        """Traces and measures the stored finding again; the network does not run."""
        if (photo := self._open.get(name)) is None:
            photo = self._opened(name)
        photo.refresh()
        if photo not in list(self._recent):
            self._recent.append(photo)
        return photo

    def _opened(self, name: str) -> OpenPhoto:
        import_module("crackgauge.corrections.applying")  # now, and not at the first click
        with self._opening:
            stored = self.results.stored(name)
            if stored.record["error"]:
                raise PhotoError(stored.record["error"])
            name, (width_px, height_px) = stored.record["file"], stored.record["size_px"]
            if (photo := self._open.get(name)) is None:
                if width_px * height_px * _KEPT_OPEN > _KEPT_OPEN_PX:
                    self._recent.clear()
                photo = self._open[name] = OpenPhoto(self.results, stored, self.photo_path(name), self._draw_pictures)
            return photo

    def save_all(self) -> list[str]:
        """Brings every record up to its corrections, as after a crash. Gives a sentence for each where that failed."""
        faults = []
        for record, origin in self.results.all_stored() if self.results.has_corrections() else ():
            try:
                if record["error"]:
                    continue
                corrections = self.results.corrections(origin.content)
                is_behind = corrections.fingerprint != origin.corrections
                if is_behind or (corrections.steps and not self.results.is_whole(origin)):
                    self.open(record["file"]).save()
            except (PhotoError, DataError) as error:
                faults.append(f"The results of {record['file']} may lack its latest corrections. {error}")
        return faults

    def scheme_of(self, element: str | None = None) -> Scheme:
        return scheme_of(element, self._by_element, self._scheme)

    def set_scheme(self, scheme: Scheme, element: str | None = None) -> None:
        """For one element, or for all that have none of their own. Grades the stored figures again."""
        key = element_key(element or WHOLE_FOLDER)
        with self._measuring, self._opening:
            if key == WHOLE_FOLDER:
                self._scheme = scheme
            else:
                self._by_element = self._by_element | {key: scheme}
            remember_choice(self.results, key, scheme)
            remember_schemes(self.results, self._scheme, self._by_element)
            for record, origin in self.results.all_stored():
                if not record["error"] and (key == WHOLE_FOLDER or lies_in(record["element"], key)):
                    self._regrade(record, origin)

    def _regrade(self, record: Record, origin: Origin) -> None:
        scheme = self.scheme_of(record["element"])
        if photo := self._open.get(record["file"]):
            photo.regrade(scheme)
            photo.save()
        elif Scheme.from_record(origin.scheme or {}) != scheme:
            verdict, grades = graded_fields(scheme, record, record["cracks"])
            cracks = [crack | grade for crack, grade in zip(record["cracks"], grades, strict=True)]
            regraded = replace(origin, scheme=scheme.record(), settings=None)
            self.results.rewrite(record | verdict | {"cracks": cracks}, regraded)

    def receive(self, wanted_name: str, file: Path) -> str:
        """Takes a dropped photo over, and gives the name under which `measure` knows it."""
        return self._added.receive(wanted_name, file)

    def unmeasured(self) -> list[str]:
        """Photos that were received before a stop."""
        return self._added.unmeasured()

    def measure(self, name: str) -> Record:
        """Measures a received photo, unless it has a record already."""
        with self._measuring:
            if self.results.has(name) or name not in self.unmeasured():
                return self.results.record(name)
            self._gauge = self._gauge or remembered_gauge(self.results)
            gauge = replace(self._gauge, scheme=self._scheme, element_schemes=self._by_element)
            path = self._added.path(name)
            plans = plan_scales(self._request, {name: header_of(path)})
            job = Job(name, path, plans.by_photo[name], subfolder_of(name), plans.elements.get(name))
            return Recorder(self.results, gauge, self._draw_pictures).record(job)

    def discard(self, name: str) -> None:
        """Takes a photo out of the results. Its corrections stay, and so does the file: an added one is set aside."""
        with self._measuring, self._opening:
            if photo := self._open.pop(self.results.record(name)["file"], None):
                photo.close()
            self._added.discard(name)

    def export_labels(self, folder: Path) -> int:
        return export_labels(self.results, folder, self._photo_folders)
