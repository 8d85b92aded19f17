"""MOVED."""

from crackgauge.experiments.config import load_yaml  # noqa: F401
