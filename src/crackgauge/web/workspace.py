"""The server's state: a review session, and the background work that keeps the folder's files up to date with it."""

import shutil
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from crackgauge.errors import CrackgaugeError
from crackgauge.grading import Scheme
from crackgauge.maps.mapping import update_map
from crackgauge.maps.results import CrackMap
from crackgauge.outputs import ask_for, assemble
from crackgauge.outputs.assembly import MAP
from crackgauge.outputs.ledger import Ledger
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.results import PhotoResult
from crackgauge.review.open_photo import OpenPhoto
from crackgauge.review.session import ADDED_AT_ONCE, ReviewSession
from crackgauge.threads import SharedLock
from crackgauge.web.background import DebouncedTask
from crackgauge.web.map_task import MapTask, OnProgress
from crackgauge.web.views import View, photo_view, summary_view

_RECORDS_DELAY_S = 3
_OUTPUTS_DELAY_S, _OUTPUTS_DELAY_PER_PHOTO_S = 8, 0.1  # outputs that take longer to write wait for a longer pause
_MAX_UNSAVED_PHOTOS = 2  # each holds its pixels in memory


class PageBackend:
    """Applies the page's requests to a `ReviewSession`. Call `close` at the end.

    A correction is stored at once. The photo's record and pictures, and then the report and tables, are written in the
    background when the user pauses.

    Attributes:
        run: A new id for each start of the server, by which a page from an earlier start is recognised.
        scratch: The folder for uploads and downloads on their way. If a crash leaves it behind, the next start
            rewrites the report and tables.
        summaries: What the photo list shows of each photo, by name.
        uploads: The files that are arriving or being measured.
        map: The folder's crack map, which is made when the page first asks for it.
    """

    def __init__(self, session: ReviewSession) -> None:
        self.session, self.results = session, session.results
        self.run = uuid.uuid4().hex[:8]
        self.scratch = self.results.folder / ".serving"
        self.summaries: dict[str, View] = {}
        self.uploads: set[Path] = set()
        self._unsaved: dict[str, OpenPhoto] = {}
        self._records, self._outputs = DebouncedTask(self._save_records), DebouncedTask(self._write_outputs)
        self.map = MapTask(self._update_map)
        self._editing, self._measuring = threading.Lock(), SharedLock(ADDED_AT_ONCE)
        self._outputs.is_due = self.scratch.exists()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)
        for name in session.added.unmeasured():
            session.measure(name)
        self._outputs.run_and_print()
        self._read_summaries()

    @property
    def is_mapped(self) -> bool:
        """Whether the folder has been mapped, so that its outputs include the map."""
        return MAP in Ledger.read(self.results.folder).exports

    def view(self, photo: PhotoResult, can_undo: bool = False) -> View:
        """Return a result in the form that the page takes, and update its summary."""
        scheme = Scheme.from_record(photo.grading) if photo.grading else self.session.settings.scheme_of(photo.element)
        view = photo_view(photo, scheme, can_undo)
        self.summaries[photo.file] = view["summary"]
        return view

    def open(self, name: str) -> OpenPhoto:
        """Open a photo. This counts as activity, so background work waits a little longer."""
        self._schedule(name)
        return self.session.open(name)

    def edit(self, name: str, change: Callable[[OpenPhoto], object]) -> View:
        """Call `change` on the open photo, and return the photo as it is afterwards."""
        if len(self._unsaved) > _MAX_UNSAVED_PHOTOS:  # as when one scale is given to many photos
            self._records.run()
        photo = self.open(name)
        with self._editing:
            change(photo)
            self._unsaved[photo.name] = photo
            self._records.is_due = True
            self.changed(photo.name)
            return self.view(photo.result, photo.can_undo)

    def add(self, wanted_name: str, file: Path) -> View:
        """Store an uploaded file, measure it unless it has a result already, and return the view of its first page."""
        with self._measuring.shared():
            pages = self.session.measure(self.session.added.receive(wanted_name, file))
        self.changed()
        views = [self.view(page) for page in pages]
        return views[0]

    def discard(self, name: str) -> None:
        """Take a photo out of the results."""
        with self._measuring:
            self._records.run()
            self.session.discard(name)
            self.summaries.pop(name, None)
        self.changed()

    def set_scheme(self, scheme: Scheme | None, element: str | None) -> None:
        """Set the grading scheme of a structural element, or of the whole folder if None, and regrade the photos."""
        with self._measuring:
            self._records.run()
            self.session.set_scheme(scheme, element)
            self._read_summaries()
        self.changed()

    def save_all(self) -> list[str]:
        """Save every photo's result with its latest corrections, and return a message for each where that failed.

        In a mapped folder, a scale that was set in one photo also reaches the other photos of its face.
        """
        faults = self._save_corrected()
        if self.is_mapped:
            with suppress(CrackgaugeError):  # the outputs that need the map report that
                self.map.current()
        return faults

    def _save_corrected(self) -> list[str]:
        self._records.run()
        return self.session.save_all()  # duplicates of a photo share its corrections, and copied scales follow

    def close(self) -> None:
        """Write any unsaved results, the report and the tables, and remove the scratch folder if that succeeded."""
        self._outputs.run_and_print()
        if not self._outputs.is_due:
            shutil.rmtree(self.scratch, ignore_errors=True)

    def _read_summaries(self) -> None:
        summaries = {photo.file: summary_view(photo) for photo in self.results.photos()}
        with self._editing:
            self.summaries = summaries | {name: summary_view(photo.result) for name, photo in self._unsaved.items()}

    def changed(self, name: str | None = None) -> None:
        """Have the report and tables written again after a pause. `name` is the photo that the user is working on."""
        self._outputs.is_due = self.map.is_due = True
        self._schedule(name)

    def _schedule(self, current: str | None) -> None:
        """Restart the timers. A photo that the user has left is saved at once, which frees its memory."""
        has_left = any(name != current for name in list(self._unsaved))
        self._records.schedule(0 if has_left else _RECORDS_DELAY_S)
        self._outputs.schedule(_OUTPUTS_DELAY_S + _OUTPUTS_DELAY_PER_PHOTO_S * len(self.summaries))

    def _save_records(self) -> list[str]:
        for name, photo in list(self._unsaved.items()):
            saved = photo.result
            photo.save()
            with self._editing:
                if photo.result is saved:
                    del self._unsaved[name]
        return []

    def _update_map(self, on_progress: OnProgress) -> CrackMap:
        with self._measuring:  # mapping rewrites the records of the photos that get their face's scale
            self._save_corrected()
            crack_map = update_map(self.results, draw_pictures, self.session.photo_folders, on_progress=on_progress)
            self.session.follow_stored_scales()
            self._read_summaries()
        if not self.is_mapped:  # only now, so that stopping the server does not wait for a first map
            ask_for(self.results, [MAP])
            self._outputs.is_due = True
            self._schedule(None)
        return crack_map

    def _write_outputs(self) -> list[str]:
        messages = self.save_all() + assemble(self.results, self.session.photo_folders) + self.results.take_notes()
        if Ledger.read(self.results.folder).is_behind:  # a spreadsheet program has a table open, so try again later
            self._outputs.is_due = True
        return messages
