"""MOVED."""

from crackgauge.pipeline.analysis import Detection as Finding  # noqa: F401
