"""MOVED."""

from crackgauge.labels.splits import split_checked  # noqa: F401
