"""Converting pixels to millimetres, by a typed figure, known points, a distance, a marker or a georeference."""

from crackgauge.scale.checks import checked_scale, plausibility_warning
from crackgauge.scale.model import Scale
from crackgauge.scale.plan import ScalePlan, ScalePlans, ScaleRequest, find_scale, photo_scale, plan_scales
from crackgauge.scale.rectangle import RECTANGLE_SIZES_MM, Rectangle
from crackgauge.scale.sources import CameraDistance, PixelSize, TwoPoints, copied_scale

__all__ = [
    "RECTANGLE_SIZES_MM",
    "CameraDistance",
    "PixelSize",
    "Rectangle",
    "Scale",
    "ScalePlan",
    "ScalePlans",
    "ScaleRequest",
    "TwoPoints",
    "checked_scale",
    "copied_scale",
    "find_scale",
    "photo_scale",
    "plan_scales",
    "plausibility_warning",
]
