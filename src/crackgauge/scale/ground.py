"""MOVED."""

from crackgauge.scale.sources import georeference_scale as ground_scale  # noqa: F401
