"""Shares a photo's work among the cores, and keeps NumPy's matrix products on one thread meanwhile."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock, Semaphore
from typing import Any, TypeVar

import cv2  # loads NumPy too: the controller sees only libraries that are loaded
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Made = TypeVar("Made")
_MOST_THREADS = 6  # each may hold a whole photo
_controller = cache(ThreadpoolController)
_limit, _counting, _holders = ExitStack(), Lock(), 0


def usable_cores() -> int:
    """Return the number of cores to use: all of them, unless OMP_NUM_THREADS sets a limit."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() and int(limit) else cv2.getNumberOfCPUs()


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's own pool, since threads do not survive a fork."""
    return ThreadPoolExecutor(usable_cores())


def across_cores(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Do what `map` does, on every core that this process may use. `function` must not itself call this."""
    return _pool(os.getpid()).map(function, items)


def in_threads(
    function: Callable[[Item], Made], items: Iterable[Item], count: int | None = None
) -> Generator[Made, None, None]:
    """Yield the function's result for each item in order, from `count` threads of its own, or a few by default.

    Unlike with `across_cores`, the function may itself use every core. Closing the generator cancels the rest.
    """
    pool = ThreadPoolExecutor(count or min(usable_cores(), _MOST_THREADS))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


class SharedLock:
    """A lock that a few threads can hold together through `shared`, or that one holds alone through `with`."""

    def __init__(self, most_sharers: int) -> None:
        self._most_sharers, self._places, self._queue = most_sharers, Semaphore(most_sharers), Lock()

    def _take(self, places: int) -> None:
        with self._queue:  # whoever waits for all places is not overtaken by later sharers
            for _ in range(places):
                self._places.acquire()

    def __enter__(self) -> None:
        self._take(self._most_sharers)

    def __exit__(self, *_: object) -> None:
        self._places.release(self._most_sharers)

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Hold the lock beside other sharers."""
        self._take(1)
        try:
            yield
        finally:
            self._places.release()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside this context.

    More threads only spin between our small matrix products, and they round differently, so results would vary by
    machine. The limit holds for the whole process. The last thread to leave the context restores the old one.
    """
    global _holders
    with _counting:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _counting:
            _holders -= 1
            if not _holders:
                _limit.close()
