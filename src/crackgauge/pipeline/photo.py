"""MOVED."""

from crackgauge.pipeline.measurer import Measurer as Gauge  # noqa: F401
from crackgauge.scale import photo_scale  # noqa: F401
