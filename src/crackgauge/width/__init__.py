"""Measure crack widths from a photo's grey values, each with a 90% interval. `docs/widths.md` gives the method."""

from crackgauge.width.estimator import ProfileWidth, WidthFlag, flag_names, profile_width
from crackgauge.width.series import WidthSeries, measure_along, measure_lines
from crackgauge.width.summary import MAXIMUM_NAME, Widening, Width, WidthSummary, summarise, width_at
from crackgauge.width.tips import measure_cracks

__all__ = [
    "MAXIMUM_NAME",
    "ProfileWidth",
    "Widening",
    "Width",
    "WidthFlag",
    "WidthSeries",
    "WidthSummary",
    "flag_names",
    "measure_along",
    "measure_cracks",
    "measure_lines",
    "profile_width",
    "summarise",
    "width_at",
]
