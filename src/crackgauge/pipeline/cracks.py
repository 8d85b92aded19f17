"""Turns one traced crack and its widths into figures, in pixels and, where there is a scale, in millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crackgauge.geometry import TracedCrack, nearest_point, orientation_deg, polyline_length
from crackgauge.grading import Grade, Scheme
from crackgauge.results import CrackResult, ProbeResult
from crackgauge.scale import Scale
from crackgauge.width import Width, WidthSeries, summarise, width_at

PROBE_REACH_PX = 10
EXTRAPOLATED, BEYOND_SCALE = "scale_extrapolated", "beyond_scale"
_STORED_STEP = 3  # of the centreline's points, which lie a pixel apart


@dataclass(frozen=True)
class MeasuredCrack:
    traced: TracedCrack
    widths: Sequence[WidthSeries]  # one for each branch
    confidence: float

    @property
    def lines_px(self) -> list[np.ndarray]:
        return [branch.points for branch in self.traced.branches]

    def lines_mm(self, scale: Scale | None) -> list[np.ndarray] | None:
        """None without a scale, or where the crack runs towards the surface's horizon."""
        lines = self.lines_px
        on_surface = scale.to_mm(np.concatenate(lines)) if scale else None
        if on_surface is None or np.isnan(on_surface).any():
            return None
        return np.split(on_surface, np.cumsum([len(line) for line in lines[:-1]], dtype=int))


def _interval(width: Width) -> tuple[float, float]:
    return width.low, width.high


def describe_crack(
    number: int, crack: MeasuredCrack, scale: Scale | None, scheme: Scheme
) -> tuple[CrackResult, Grade | None]:
    lines, lines_mm = crack.lines_px, crack.lines_mm(scale)
    in_px = summarise(crack.widths)
    result = CrackResult(
        id=number,
        confidence=crack.confidence,
        length_px=sum(map(polyline_length, lines)),
        width_mean_px=in_px.mean.value,
        width_mean_interval_px=_interval(in_px.mean),
        width_max_px=in_px.maximum.value,
        width_max_interval_px=_interval(in_px.maximum),
        width_max_at=in_px.maximum_at,
        orientation_deg=orientation_deg(lines),
        flags=tuple(dict.fromkeys((*in_px.maximum.flags, *in_px.mean.flags))),
        branches=tuple(np.vstack([line[:-1:_STORED_STEP], line[-1:]]) for line in lines),
    )
    if scale is None or lines_mm is None:
        return replace(result, flags=result.flags + (BEYOND_SCALE,) * (scale is not None)), None

    points, tangents = (
        np.concatenate([getattr(series, name) for series in crack.widths]) for name in ("points", "tangents")
    )
    in_mm = summarise(crack.widths, scale.mm_per_px_across(points, tangents), scale.relative_error(points))
    grade = scheme.grade(in_mm.maximum.value, *_interval(in_mm.maximum))
    return replace(
        result,
        length_mm=sum(map(polyline_length, lines_mm)),
        width_mean_mm=in_mm.mean.value,
        width_mean_interval_mm=_interval(in_mm.mean),
        width_max_mm=in_mm.maximum.value,
        width_max_interval_mm=_interval(in_mm.maximum),
        width_max_at=in_mm.maximum_at,
        grade=grade.label,
        grade_rank=grade.rank,
        borderline=grade.borderline,
        flags=result.flags + (EXTRAPOLATED,) * bool(scale.is_extrapolated(points).any()),
    ), grade


def probe(x: float, y: float, cracks: Sequence[MeasuredCrack], scale: Scale | None) -> ProbeResult:
    """The width at the nearest centreline point, if that crack's edge is within reach."""
    branches = [
        (number, branch, series)
        for number, crack in enumerate(cracks, 1)
        for branch, series in zip(crack.traced.branches, crack.widths, strict=True)
    ]
    if not branches:
        return ProbeResult(x=x, y=y)
    line, index, distance_px = nearest_point([branch.points for _, branch, _ in branches], x, y)
    number, branch, series = branches[line]
    station = series.nearest(*branch.points[index])
    in_px = width_at(series, station)
    if distance_px - in_px.value / 2 > PROBE_REACH_PX:
        return ProbeResult(x=x, y=y)
    point, tangent = series.points[[station]], series.tangents[[station]]
    result = ProbeResult(
        x=x,
        y=y,
        crack_id=number,
        measured_at=(float(point[0, 0]), float(point[0, 1])),
        width_px=in_px.value,
        uncertainty_px=(in_px.high - in_px.low) / 2,
        interval_px=_interval(in_px),
        flags=in_px.flags,
    )
    if scale is None or not scale.covers(point)[0]:
        return result
    in_mm = width_at(series, station, scale.mm_per_px_across(point, tangent)[0], scale.relative_error(point)[0])
    return replace(
        result,
        width_mm=in_mm.value,
        uncertainty_mm=(in_mm.high - in_mm.low) / 2,
        interval_mm=_interval(in_mm),
        flags=in_px.flags + (EXTRAPOLATED,) * bool(scale.is_extrapolated(point)[0]),
    )
