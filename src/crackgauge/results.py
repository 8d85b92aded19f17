"""What measuring gives. `docs/formats.md` describes each field; `results.json` holds them under the same names.

Points are (x, y) in the upright photo. Intervals are 90% and include the scale's error. Without a scale every
`_mm` is None, and its `_px` twin stands alone.
"""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

RESULTS_FORMAT = 1
_SIGNIFICANT_DIGITS = 6
Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class CrackResult:
    id: int
    confidence: float
    length_px: float
    width_mean_px: float
    width_mean_interval_px: Interval
    width_max_px: float
    width_max_interval_px: Interval
    width_max_at: tuple[float, float]
    length_mm: float | None = None
    width_mean_mm: float | None = None
    width_mean_interval_mm: Interval | None = None
    width_max_mm: float | None = None
    width_max_interval_mm: Interval | None = None
    orientation_deg: float
    grade: str | None = None
    grade_rank: int | None = None
    borderline: bool = False
    flags: tuple[str, ...]
    branches: tuple[np.ndarray, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    x: float
    y: float
    crack_id: int | None = None
    measured_at: tuple[float, float] | None = None
    width_px: float | None = None
    uncertainty_px: float | None = None  # half the interval
    interval_px: Interval | None = None
    width_mm: float | None = None
    uncertainty_mm: float | None = None
    interval_mm: Interval | None = None
    regressor_width_mm: float | None = None  # by paper 1's row regressor, where the bundle has one
    flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PhotoResult:
    file: str | None = None
    error: str | None = None
    size_px: tuple[int, int] | None = None  # width, height
    mm_per_px: float | None = None
    scale: dict[str, Any] | None = field(default=None, repr=False)
    model: str | None = None
    scheme: str | None = None
    verdict: str | None = None
    verdict_reason: str | None = None
    verdict_borderline: bool = False
    blur_px: float | None = None
    smallest_width_px: float | None = None
    smallest_width_mm: float | None = None
    spacing_px: float | None = None
    spacing_mm: float | None = None
    length_per_area_per_px: float | None = None
    length_per_area_per_mm: float | None = None
    mask: np.ndarray | None = field(default=None, repr=False)  # True on reported cracks; in files, the PNG's path
    cracks: tuple[CrackResult, ...] = ()
    probes: tuple[ProbeResult, ...] = ()


def as_record(value: Any) -> Any:
    """A result as JSON-ready values, with no more digits than mean something."""
    if is_dataclass(value):
        return {part.name: as_record(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, np.ndarray):
        return value.round(2).tolist()
    if isinstance(value, tuple):
        return [as_record(item) for item in value]
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") if isinstance(value, float) else value
