"""Runs an ONNX file as a plain function."""

import os
from pathlib import Path

import numpy as np
import onnxruntime

from crackgauge.errors import BundleError


def has_cuda() -> bool:
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


class OnnxFunction:
    """One array in, one out."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
        # Idle threads would spin on the cores that decoding and tracing need between two runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = ["CUDAExecutionProvider"] * has_cuda() + ["CPUExecutionProvider"]
        try:
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise BundleError(f"{path} cannot be loaded: {error}") from None
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input: batch})[0]
