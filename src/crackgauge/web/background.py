"""Runs slow work in the background once the user has paused, so that it delays no click."""

import threading
from collections.abc import Callable

from crackgauge.errors import CrackgaugeError
from crackgauge.progress import console


class DebouncedTask:
    """Work that runs once, however often it was asked for in the meantime. Set `is_due` to ask for it.

    Args:
        work: Does the work, and returns any messages for the user.
    """

    def __init__(self, work: Callable[[], list[str]]) -> None:
        self._work, self.is_due = work, False
        self._timer: threading.Timer | None = None
        self._scheduling, self._running = threading.Lock(), threading.Lock()

    def schedule(self, delay_s: float) -> None:
        """Run the work in a thread after this delay, if it is due. This cancels any earlier schedule."""
        with self._scheduling:
            if self._timer:
                self._timer.cancel()
            if self.is_due:
                self._timer = threading.Timer(delay_s, self.run_and_print)
                self._timer.daemon = True
                self._timer.start()

    def run(self) -> list[str]:
        """Wait for a run under way, then run the work if it is due and return its messages. Failed work stays due."""
        with self._running:
            if not self.is_due:
                return []
            self.is_due = False
            try:
                return self._work()
            except BaseException:
                self.is_due = True
                raise

    def run_and_print(self) -> None:
        """Like `run`, but print the messages and any error on the terminal."""
        try:
            messages = self.run()
        except (CrackgaugeError, OSError) as error:
            messages = [f"Warning: the corrections are saved, but the results do not show them yet. {error}"]
        for message in messages:
            console.print(message)
