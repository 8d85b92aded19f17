"""MOVED."""

from crackgauge.scale.model import Projection, as_points, centre_px, centred, half_diagonal_px  # noqa: F401
