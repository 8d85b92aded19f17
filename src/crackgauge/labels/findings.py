"""MOVED."""

from crackgauge.labels.report import Findings  # noqa: F401
