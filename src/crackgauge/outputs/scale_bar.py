"""Places a scale bar of a round length, which is true where it is drawn even if the photo's scale varies."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crackgauge.results import PhotoResult
from crackgauge.scale import Scale

_SHARE_OF_WIDTH = 0.2
_EVEN_WITHIN = 0.05


@dataclass(frozen=True)
class ScaleBar:
    """A bar that runs to the right from (x, y), in the photo's pixels."""

    x: float
    y: float
    length_px: float
    label: str
    varies: bool = False  # the scale is different elsewhere in the photo


def round_length(longest: float, unit: str) -> tuple[float, str]:
    """Return the greatest length up to `longest` that is 1, 2 or 5 times a power of ten, and its label."""
    power = 10 ** math.floor(math.log10(longest))
    length = power * max(step for step in (1, 2, 5) if step == 1 or step * power <= longest)
    return length, f"{length / 1000:g} m" if unit == "mm" and length >= 1000 else f"{length:g} {unit}"


def scale_bar(photo: PhotoResult) -> ScaleBar:
    """Return the photo's scale bar, placed at the bottom left or at the nearest point that the scale covers."""
    return _scale_bar(*photo.size_px, Scale.from_record(photo.scale) if photo.scale else None)


@lru_cache(maxsize=64)  # the photos of a batch mostly share their size and scale
def _scale_bar(width_px: int, height_px: int, scale: Scale | None) -> ScaleBar:
    margin_px = min(0.03 * max(width_px, height_px), 0.2 * min(width_px, height_px))
    start, longest_px = np.array([margin_px, height_px - margin_px]), _SHARE_OF_WIDTH * width_px
    if not scale:
        return ScaleBar(start[0], start[1], *round_length(longest_px, "px"))
    covered = scale.covered_grid()
    if not scale.covers([start, start + np.array([longest_px, 0])]).all():
        start = covered[np.linalg.norm(covered - start, axis=1).argmin()]
    steps_px = np.linspace(0, longest_px, 17)
    on_surface = scale.projection.to_mm(start + np.outer(steps_px, (1, 0)))
    reach_mm = np.linalg.norm(on_surface - on_surface[0], axis=1)
    known = np.isfinite(reach_mm)
    length_mm, label = round_length(reach_mm[known].max(), "mm")
    sampled = scale.mm_per_px_range(covered[::17])
    varies = bool(np.nanmax(sampled) > (1 + _EVEN_WITHIN) * np.nanmin(sampled))
    return ScaleBar(start[0], start[1], float(np.interp(length_mm, reach_mm[known], steps_px[known])), label, varies)
