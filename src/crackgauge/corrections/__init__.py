"""A reviewer's corrections to a photo's result. They are stored as coordinates, so they apply to any model's cracks."""

from crackgauge.corrections.kinds import (
    Acceptance,
    Assessment,
    CopiedScale,
    Correction,
    Defect,
    Drawn,
    Exclusion,
    Join,
    ManualScale,
    MeasuringPoint,
    Reading,
    RectangleScale,
    Rejection,
    SetGrade,
    Split,
    TypedScale,
)

__all__ = [
    "Acceptance",
    "Assessment",
    "CopiedScale",
    "Correction",
    "Defect",
    "Drawn",
    "Exclusion",
    "Join",
    "ManualScale",
    "MeasuringPoint",
    "Reading",
    "RectangleScale",
    "Rejection",
    "SetGrade",
    "Split",
    "TypedScale",
]
