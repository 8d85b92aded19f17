"""Runs the slow steps of mapping on every core, and tells how far they have come."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from crackgauge.progress import track
from crackgauge.threads import in_threads, one_blas_thread

Item = TypeVar("Item")
Made = TypeVar("Made")
OnProgress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Workers:
    """Applies functions to many items in threads.

    Attributes:
        shows_progress: Whether to show progress bars.
        on_progress: Is told what is being done, in words, and how many of how many items are finished.
    """

    shows_progress: bool = False
    on_progress: OnProgress | None = None

    @one_blas_thread()
    def map(self, function: Callable[[Item], Made], items: Sequence[Item], words: str = "") -> list[Made]:
        """Return the function's result for each item. `words` say what is being done."""
        results, made = in_threads(function, items), []
        with closing(results):
            for result in track(results, words, len(items)) if self.shows_progress and words and items else results:
                made.append(result)
                if self.on_progress and words:
                    self.on_progress(words, len(made), len(items))
        return made
