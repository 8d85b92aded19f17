"""MOVED."""

from crackgauge.experiments.training.data import LoadedSets  # noqa: F401
