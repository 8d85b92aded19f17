"""Runs the slow steps of mapping on every core, and tells how far they have come."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from crackgauge.progress import track
from crackgauge.threads import one_blas_thread, usable_cores

Item = TypeVar("Item")
Made = TypeVar("Made")
OnProgress = Callable[[str, int, int], None]
_MOST_THREADS = 6  # each may hold a whole photo


def in_threads(function: Callable[[Item], Made], items: Sequence[Item]) -> Generator[Made, None, None]:
    """Yield the function's result for each item in order, while working on a few at once."""
    pool = ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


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
