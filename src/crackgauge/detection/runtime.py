"""Runs ONNX files. Each call uses one thread and many calls run at once, which is faster than threads within a call."""

from pathlib import Path

import numpy as np
import onnxruntime

from crackgauge.errors import BundleError


def has_cuda() -> bool:
    """Say whether the installed ONNX Runtime can use a GPU."""
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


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
