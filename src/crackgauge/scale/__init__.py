"""Millimetres for pixels: from a typed figure, two points, a distance, a table or a printed marker."""

from crackgauge.scale.model import Scale
from crackgauge.scale.plan import ScalePlan, ScalePlans, ScaleRequest, find_scale, plan_scales

__all__ = ["Scale", "ScalePlan", "ScalePlans", "ScaleRequest", "find_scale", "plan_scales"]
