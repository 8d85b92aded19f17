"""A results folder under review. Corrections are stored at once; records and outputs follow when the user pauses."""

import shutil
import threading
import uuid
from collections.abc import Callable
from pathlib import Path

from crackgauge.grading import Scheme
from crackgauge.outputs import assemble
from crackgauge.outputs.fields import Fields, fields_of
from crackgauge.outputs.ledger import Ledger
from crackgauge.review.open_photo import OpenPhoto
from crackgauge.review.session import ReviewSession
from crackgauge.web.deferred import Deferred
from crackgauge.web.views import View, line_view, photo_view

RECORDS_PAUSE_S = 3
OUTPUTS_PAUSE_S, OUTPUTS_PAUSE_A_PHOTO_S = 8, 0.1  # the longer they take to write, the longer a pause they wait for
_MOST_UNSAVED = 2  # photos, each with its pixels in memory


def _fields(photo: OpenPhoto) -> Fields:
    return fields_of(photo.result) | {"content": photo.content}


class Desk:
    """The caller holds the folder's claim, and calls `close` at the end."""

    def __init__(self, review: ReviewSession) -> None:
        self.review, self.results = review, review.results
        self.run = uuid.uuid4().hex[:8]
        self.scratch = self.results.folder / ".serving"  # uploads and downloads on their way
        self._unsaved: dict[str, OpenPhoto] = {}
        self._records, self._outputs = Deferred(self._save_records), Deferred(self._write_outputs)
        self._editing, self._measuring = threading.Lock(), threading.Lock()
        if self.scratch.exists():  # the last run was cut short
            shutil.rmtree(self.scratch, ignore_errors=True)
            self._outputs.ask()
        self.scratch.mkdir(exist_ok=True)
        for name in review.unmeasured():
            review.measure(name)
        self._outputs.finish_unattended()
        self._lines = self._read_lines()

    def lines(self) -> list[View]:
        return list(self._lines.values())

    def content_of(self, name: str) -> str | None:
        return self._lines.get(name, {}).get("content")

    def fields(self, name: str) -> Fields:
        """As the photo stands now, without the wait for opening it."""
        photo = self._unsaved.get(name)
        return _fields(photo) if photo else self.results.record(name)

    def view(self, photo: Fields, can_undo: bool = False) -> View:
        graded_by = photo["grading"] and Scheme.from_record(photo["grading"])
        view = photo_view(photo, graded_by or self.review.scheme_of(photo["element"]), can_undo)
        self._lines[view["file"]] = view["line"]
        return view

    def view_of(self, photo: OpenPhoto) -> View:
        return self.view(_fields(photo), photo.can_undo)

    def open(self, name: str) -> OpenPhoto:
        self._schedule(name)
        return self.review.open(name)

    def edit(self, name: str, change: Callable[[OpenPhoto], object]) -> View:
        if len(self._unsaved) > _MOST_UNSAVED:  # as when one scale is given to many
            self._records.finish()
        photo = self.open(name)
        with self._editing:
            change(photo)
            self._unsaved[photo.name] = photo
            self._records.ask()
            self._changed(photo.name)
            return self.view_of(photo)

    def add(self, wanted_name: str, file: Path) -> View:
        """Takes the file over, and measures it unless the folder has that photo already."""
        with self._measuring:
            name = self.review.receive(wanted_name, file)
            self.review.measure(name)
        self._changed()
        return self.view(self.fields(name))

    def discard(self, name: str) -> None:
        with self._measuring:
            self._records.finish()
            self.review.discard(name)
            self._lines.pop(name, None)
        self._changed()

    def set_scheme(self, scheme: Scheme, element: str | None) -> None:
        with self._measuring:
            self._records.finish()
            self.review.set_scheme(scheme, element)
            self._lines = self._read_lines()
        self._changed()

    def settle(self) -> list[str]:
        """Brings every record up to its corrections, and says where that failed."""
        self._records.finish()
        return self.review.save_all()  # a copy of a photo shares its corrections

    def close(self) -> None:
        """If this fails, the scratch folder stays and tells the next run to catch up."""
        self._outputs.finish_unattended()
        if not self._outputs.is_due:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def _read_lines(self) -> dict[str, View]:
        return {record["file"]: line_view(record) for record in self.results.records()}

    def _changed(self, name: str | None = None) -> None:
        self._outputs.ask()
        self._schedule(name)

    def _schedule(self, name: str | None) -> None:
        """A photo that the user has left is saved at once, which frees its memory."""
        has_left = any(unsaved != name for unsaved in list(self._unsaved))
        self._records.start_in(0 if has_left else RECORDS_PAUSE_S)
        self._outputs.start_in(OUTPUTS_PAUSE_S + OUTPUTS_PAUSE_A_PHOTO_S * len(self._lines))

    def _save_records(self) -> list[str]:
        for name, photo in list(self._unsaved.items()):
            saved = photo.result
            photo.save()
            with self._editing:
                if photo.result is saved:
                    del self._unsaved[name]
        return []

    def _write_outputs(self) -> list[str]:
        notes = self.settle() + assemble(self.results) + self.results.take_notes()
        if Ledger.read(self.results.folder).is_behind:  # a spreadsheet holds one open, so try again later
            self._outputs.ask()
        return notes
