"""MOVED."""

from crackgauge.labels.pairing import read_folder  # noqa: F401
