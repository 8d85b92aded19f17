"""What a person changes in a photo's result. Corrections are geometry, so they hold for any model's cracks."""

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
