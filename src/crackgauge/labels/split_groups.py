"""MOVED."""

from crackgauge.labels.splits import find_structures  # noqa: F401
