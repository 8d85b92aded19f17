"""MOVED."""

from crackgauge.sweeps.search import grouped_folds  # noqa: F401
