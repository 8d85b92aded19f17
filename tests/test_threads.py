import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import crackgauge
from crackgauge.threads import SharedLock, one_blas_thread


def blas_threads():
    counts = [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]
    return min(counts) if counts else pytest.skip("Apple's BLAS has no limit on its threads to set")


def test_the_callers_limit_comes_back_when_the_last_of_two_overlapping_users_leaves():
    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == 1
        second.__exit__(None, None, None)
        assert blas_threads() == 2


def test_figures_do_not_depend_on_the_callers_threads(wall):
    figures = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            result = crackgauge.measure(wall.rgb, 0.1)
        figures.append((result.blur_px, [crack.width_max_mm for crack in result.cracks]))
    assert figures[0] == figures[1]


def test_sharers_hold_a_lock_together_and_never_beside_its_sole_holder():
    lock, both, events = SharedLock(2), Barrier(3, timeout=30), []

    def share():
        with lock.shared():
            both.wait()
            time.sleep(0.05)
            events.append("shared")

    with ThreadPoolExecutor(2) as pool:
        sharers = [pool.submit(share) for _ in range(2)]
        both.wait()
        with lock:
            events.append("alone")
    assert [each.exception() for each in sharers] == [None, None] and events == ["shared", "shared", "alone"]
