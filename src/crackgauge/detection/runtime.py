"""Runs ONNX files. Each call uses one thread and many calls run at once, which is faster than threads within a call."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from crackgauge.errors import BundleError


def has_cuda() -> bool:
    """Say whether the installed ONNX Runtime can use a GPU."""
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


def usable_cores() -> int:
    """Return the number of cores to use: all of them, unless OMP_NUM_THREADS sets a limit."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdigit() and int(limit) else cv2.getNumberOfCPUs()


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's own pool, since threads do not survive a fork."""
    return ThreadPoolExecutor(usable_cores())


def across_cores(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Do what `map` does, on every core that this process may use."""
    return _pool(os.getpid()).map(function, items)


class OnnxFunction:
    """A network with one input and one output, read from the ONNX file at `path` unless its `content` is given."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        providers = ["CUDAExecutionProvider"] * has_cuda() + ["CPUExecutionProvider"]
        try:
            self._session = onnxruntime.InferenceSession(content or path.read_bytes(), options, providers)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise BundleError(f"{path} cannot be loaded: {error}") from None
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the network on one batch."""
        return self._session.run(None, {self._input: batch})[0]
