"""Maps the results folder in the background, and keeps the latest map for the page."""

import threading
from collections.abc import Callable

from crackgauge.errors import CrackgaugeError, DataError
from crackgauge.maps.results import CrackMap, FaceMap
from crackgauge.web.messages import without_options

OnProgress = Callable[[str, int, int], None]


class MapTask:
    """The map as the page sees it. Set `is_due` whenever the results change, and call `start` to catch up.

    Args:
        work: Returns the map of the results as they are now, and reports its progress as words, done and total.

    Attributes:
        crack_map: The latest map, or None if there is none yet or the last attempt failed.
        progress: The words, the finished steps and all the steps of the run under way, or None if there is none.
        error: Why the last attempt failed, or None.
    """

    def __init__(self, work: Callable[[OnProgress], CrackMap]) -> None:
        self._work, self.is_due = work, True
        self.crack_map: CrackMap | None = None
        self.progress: tuple[str, int, int] | None = None
        self.error: str | None = None
        self._starting, self._running = threading.Lock(), threading.Lock()

    def start(self) -> None:
        """Bring the map up to date in a thread, unless it is up to date or that thread is running."""
        with self._starting:
            if self.is_due and not self.progress:
                self.progress = ("Saving your corrections", 0, 0)
                threading.Thread(target=self._run_in_background, daemon=True).start()

    def current(self) -> CrackMap:
        """Return the map with every correction so far, waiting for it if need be."""
        with self._running:
            if self.is_due or self.crack_map is None:
                self.is_due = False
                try:
                    self.crack_map, self.error = self._work(self._note_progress), None
                except BaseException:
                    self.crack_map, self.is_due = None, True  # the earlier map may be wrong by now
                    raise
            return self.crack_map

    def face(self, name: str) -> FaceMap:
        """Return the face of this name in the latest map."""
        faces = crack_map.faces if (crack_map := self.crack_map) else ()
        if (face := next((each for each in faces if each.name == name), None)) is None:
            raise DataError(f"The map no longer has a face named {name}. Open the map again.")
        return face

    def _note_progress(self, words: str, done: int, total: int) -> None:
        if self.progress:
            self.progress = (words, done, total)

    def _run_in_background(self) -> None:
        try:
            self.current()
            while self.is_due:  # a correction arrived during the work
                self.current()
        except CrackgaugeError as error:
            self.error = without_options(str(error))
        except BaseException:
            self.error = "The map could not be made. The window that runs crackgauge says why."
            raise
        finally:
            self.progress = None
