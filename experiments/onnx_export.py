"""MOVED."""

from crackgauge.lightning_modules.onnx_export import (
    ATTEMPTS,  # noqa: F401
    FATAL_ONLY,  # noqa: F401
    INPUT,  # noqa: F401
    OPSET,  # noqa: F401
    OUTPUT,  # noqa: F401
    TOLERANCE,  # noqa: F401
    ExportError,  # noqa: F401
    export_onnx,  # noqa: F401
)
