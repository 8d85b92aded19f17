"""MOVED."""

from crackgauge.labels.splits import SplitStore as Memory  # noqa: F401
