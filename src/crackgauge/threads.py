"""Keeps NumPy's matrix products on one thread while a photo is measured."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import numpy  # noqa: F401  # the controller sees only libraries that are loaded
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_limit, _counting, _holders = ExitStack(), Lock(), 0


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
