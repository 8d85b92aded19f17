"""Trace masks into centrelines, and measure those lines. Points are (x, y), with pixel centres at integers."""

from crackgauge.geometry.polyline import nearest_point, orientation_deg, polyline_length, resample, unit_tangents
from crackgauge.geometry.spacing import crack_spacing
from crackgauge.geometry.tracing import Branch, TracedCrack, trace_cracks

__all__ = [
    "Branch",
    "TracedCrack",
    "crack_spacing",
    "nearest_point",
    "orientation_deg",
    "polyline_length",
    "resample",
    "trace_cracks",
    "unit_tangents",
]
