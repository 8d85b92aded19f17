"""MOVED."""

from crackgauge.lightning_modules.onnx_export import quantise  # noqa: F401
