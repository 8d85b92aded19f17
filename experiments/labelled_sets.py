"""MOVED."""

from crackgauge.experiments.training.data import ship_splits  # noqa: F401
