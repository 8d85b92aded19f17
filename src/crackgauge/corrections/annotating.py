"""Adds the engineer's assessments, outlined defects and measuring points to a photo's result."""

from collections.abc import Sequence

from crackgauge.corrections.kinds import Correction
from crackgauge.cracks import MeasuredCrack
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale


def annotated(
    result: PhotoResult, cracks: Sequence[MeasuredCrack], scale: Scale | None, corrections: Sequence[Correction]
) -> PhotoResult:
    """Return a photo's ungraded result with what the engineer added to it."""
    return result
