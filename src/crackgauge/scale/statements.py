"""MOVED."""

from crackgauge.scale.sources import PixelSize as Typed  # noqa: F401
from crackgauge.scale.sources import TwoPoints, tilt_and_lens_deviations  # noqa: F401
