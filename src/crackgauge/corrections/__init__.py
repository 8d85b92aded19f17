"""A reviewer's corrections to a photo's result. They are stored as coordinates, so they apply to any model's cracks."""

from crackgauge.corrections.kinds import (
    Acceptance,
    CopiedScale,
    Correction,
    Drawn,
    Exclusion,
    ManualScale,
    Reading,
    RectangleScale,
    Rejection,
    TypedScale,
)

__all__ = [
    "Acceptance",
    "CopiedScale",
    "Correction",
    "Drawn",
    "Exclusion",
    "ManualScale",
    "Reading",
    "RectangleScale",
    "Rejection",
    "TypedScale",
]
