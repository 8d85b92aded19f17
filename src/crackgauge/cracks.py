"""A traced crack with its widths, and its figures in pixels and millimetres, as a whole or at one point."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from crackgauge.geometry import TracedCrack, nearest_point, orientation_deg
from crackgauge.geometry.polyline import arc_lengths
from crackgauge.results import Along, CrackResult, ProbeResult, WideningResult
from crackgauge.scale import Scale
from crackgauge.width import WidthSeries, summarise, width_at
from crackgauge.width.dips import profile_length_px
from crackgauge.width.stations import Stations, sample_profiles
from crackgauge.width.summary import WidthSummary, intervals_at

EXTRAPOLATED, BEYOND_SCALE = "scale_extrapolated", "beyond_scale"
ACCEPTED, KEPT_FROM_REVIEW, GRADED_BY_READING = "accepted", "kept_from_review", "graded_by_reading"
DRAWN, EXTENDED, NOT_SNAPPED, TRIMMED, JOINED, SPLIT = "drawn", "extended", "not_snapped", "trimmed", "joined", "split"
PROBE_REACH_PX = 10
# Centreline points lie 1 px apart, and the points where widths are measured (stations) 3 px apart.
_STORED_STEP = 3  # a result keeps every third of each


@dataclass(frozen=True, eq=False)
class MeasuredCrack:
    """A traced crack or candidate (doubtful crack) with its widths, at full resolution and in pixels."""

    number: int
    traced: TracedCrack
    widths: Sequence[WidthSeries]  # one for each branch
    confidence: float
    changes: tuple[str, ...] = ()  # flags for what corrections did to it
    is_candidate: bool = False
    parts: tuple[int, ...] = ()  # if a person joined it from several cracks, which of them each branch was in

    @cached_property
    def accepted(self) -> "MeasuredCrack":
        """A copy of this candidate (doubtful crack) that is graded, and flagged as accepted by a person."""
        return replace(self, is_candidate=False, changes=(*self.changes, ACCEPTED))

    @property
    def lines_px(self) -> list[np.ndarray]:
        """The centreline of each branch."""
        return [branch.points for branch in self.traced.branches]

    @cached_property
    def points(self) -> np.ndarray:
        """The centreline points of all branches, as one (N, 2) array."""
        return np.concatenate(self.lines_px)

    @cached_property
    def widest_mask_px(self) -> float:
        """The crack's greatest width in the model's mask, a rougher figure than the width measured from the photo."""
        return max(float(branch.mask_width_px.max()) for branch in self.traced.branches)

    @cached_property
    def _bounds(self) -> tuple[float, ...]:
        margin_px = self.widest_mask_px
        return *(self.points.min(axis=0) - margin_px).tolist(), *(self.points.max(axis=0) + margin_px).tolist()

    def may_reach(self, low: Sequence[float], high: Sequence[float]) -> bool:
        """Return False if the crack certainly lies outside the box with these (x, y) corners."""
        left, top, right, bottom = self._bounds
        return left <= high[0] and top <= high[1] and right >= low[0] and bottom >= low[1]

    @cached_property
    def arcs_px(self) -> list[np.ndarray]:
        """For each branch, the distance along the centreline from its first point to each of its points."""
        return list(map(arc_lengths, self.lines_px))

    def summary(self, mm_per_px: ArrayLike = 1.0, scale_error: ArrayLike = 0.0) -> WidthSummary:
        """Return the mean and the greatest width. The arguments are those of `summarise`.

        A joined crack is as wide as its widest part. Taken as a whole, a short and wide part would pass for a pit.
        """
        whole = summarise(self.widths, mm_per_px, scale_error)
        if len(set(self.parts)) < 2:
            return whole
        part_of = np.repeat(self.parts, [len(series.points) for series in self.widths])
        scales, errors = (np.broadcast_to(values, len(part_of)) for values in (mm_per_px, scale_error))
        summaries = [
            summarise(
                [series for series, own in zip(self.widths, self.parts, strict=True) if own == part],
                scales[part_of == part],
                errors[part_of == part],
            )
            for part in sorted(set(self.parts))
        ]
        widest = max(summaries, key=lambda summary: summary.maximum.value)
        low, high = (max(getattr(summary.maximum, end) for summary in summaries) for end in ("low", "high"))
        widenings = [widening for summary in summaries for widening in summary.widenings]
        return replace(
            widest,
            mean=whole.mean,
            maximum=replace(widest.maximum, low=low, high=high),
            widenings=tuple(sorted(widenings, key=lambda widening: -widening.width)),
        )

    @cached_property
    def in_pixels(self) -> CrackResult:
        """The crack's figures without a scale or a grade."""
        lines, widths = self.lines_px, self.summary()
        return CrackResult(
            id=self.number,
            candidate=self.is_candidate,
            confidence=self.confidence,
            length_px=sum(float(arc[-1]) for arc in self.arcs_px),
            width_mean_px=widths.mean.value,
            width_mean_interval_px=(widths.mean.low, widths.mean.high),
            width_max_px=widths.maximum.value,
            width_max_interval_px=(widths.maximum.low, widths.maximum.high),
            width_max_at=widths.maximum_at,
            orientation_deg=orientation_deg(lines),
            flags=tuple(dict.fromkeys((*widths.maximum.flags, *widths.mean.flags, *self.changes))),
            manual=any(change != KEPT_FROM_REVIEW for change in self.changes),
            widenings=tuple(
                WideningResult(at=each.at, width_px=each.width, length_px=each.length) for each in widths.widenings
            ),
            branches=tuple(line[_stored(len(line))] for line in lines),
            along=tuple(map(_along, self.widths)),
        )


def _split(rows: np.ndarray, counts: Iterable[int]) -> Iterator[np.ndarray]:
    return (rows[start:stop] for start, stop in pairwise(accumulate(counts, initial=0)))


def _stored(count: int) -> np.ndarray:
    """Return the indices of the points that a result keeps, out of `count`: every third, and the last."""
    return np.minimum(np.arange(0, count + _STORED_STEP - 1, _STORED_STEP), count - 1)


def _along(series: WidthSeries) -> Along:
    kept = _stored(len(series.points))
    (x, y), (width, low, high) = series.points[kept].T, intervals_at(series, kept)
    distance = (np.cumsum(series.length_px) - series.length_px / 2)[kept]
    return Along(x=x, y=y, flags=series.flags[kept], distance_px=distance, width_px=width, low_px=low, high_px=high)


def lines_on_surface(cracks: Sequence[MeasuredCrack], scale: Scale) -> list[list[np.ndarray] | None]:
    """Return each crack's centrelines in millimetres, or None for a crack that the scale does not cover."""
    if not cracks:
        return []
    on_surface = scale.to_mm(np.concatenate([crack.points for crack in cracks]))
    by_crack = _split(on_surface, (len(crack.points) for crack in cracks))
    return [
        None if np.isnan(points).any() else list(_split(points, map(len, crack.lines_px)))
        for crack, points in zip(cracks, by_crack, strict=True)
    ]


def describe_cracks(cracks: Sequence[MeasuredCrack], scale: Scale | None) -> list[CrackResult]:
    """Return the cracks' figures, in millimetres too if there is a scale. They are not yet graded."""
    if scale is None or not cracks:
        return [crack.in_pixels for crack in cracks]
    # One call for all stations is much faster than one for each crack.
    points = np.concatenate([series.points for crack in cracks for series in crack.widths])
    tangents = np.concatenate([series.tangents for crack in cracks for series in crack.widths])
    answers = scale.mm_per_px_across(points, tangents), scale.relative_error(points), scale.is_extrapolated(points)
    counts = [sum(len(series.points) for series in crack.widths) for crack in cracks]
    by_crack = _split(np.column_stack(answers), counts)
    return list(map(_in_millimetres, cracks, lines_on_surface(cracks, scale), by_crack))


def _in_millimetres(crack: MeasuredCrack, lines_mm: list[np.ndarray] | None, stations: np.ndarray) -> CrackResult:
    """Return the crack's figures with millimetres added, or flagged `BEYOND_SCALE` if the scale does not cover it.

    `stations` has a row for each measuring point: mm per pixel, the scale's relative error, and whether the scale is
    extrapolated there.
    """
    result = crack.in_pixels
    if lines_mm is None or np.isnan(stations).any():
        return replace(result, flags=(*result.flags, BEYOND_SCALE))
    widths = crack.summary(stations[:, 0], stations[:, 1])
    by_branch = _split(stations, [len(series.points) for series in crack.widths])
    along, length_mm, widenings = [], 0.0, {widening.at: widening for widening in widths.widenings}
    for in_px, series, here, arc_px, line_mm in zip(
        result.along, crack.widths, by_branch, crack.arcs_px, lines_mm, strict=True
    ):
        kept, arc_mm = _stored(len(here)), arc_lengths(line_mm)
        width, low, high = intervals_at(series, kept, here[kept, 0], here[kept, 1])
        distance = np.interp(in_px.distance_px, arc_px, arc_mm)
        along.append(replace(in_px, distance_mm=distance, width_mm=width, low_mm=low, high_mm=high))
        length_mm += float(arc_mm[-1])
    return replace(
        result,
        length_mm=length_mm,
        width_mean_mm=widths.mean.value,
        width_mean_interval_mm=(widths.mean.low, widths.mean.high),
        width_max_mm=widths.maximum.value,
        width_max_interval_mm=(widths.maximum.low, widths.maximum.high),
        width_max_at=widths.maximum_at,
        flags=(*result.flags, EXTRAPOLATED) if stations[:, 2].any() else result.flags,
        widenings=tuple(
            replace(in_px, width_mm=widenings[in_px.at].width, length_mm=widenings[in_px.at].length)
            for in_px in result.widenings
        ),
        along=tuple(along),
    )


@dataclass(frozen=True)
class Section:
    """The crack width at a requested point, with the brightness profile across the crack there.

    The lists are empty if no crack is near the point.
    """

    result: ProbeResult
    offsets_px: list[float] = field(default_factory=list)  # from `result.measured_at`, along the normal
    grey: list[float] = field(default_factory=list)
    normal: tuple[float, float] | None = None


def _nearest_station(
    x: float, y: float, cracks: Sequence[MeasuredCrack], reach_px: float
) -> tuple[int, WidthSeries, int] | None:
    """Return the crack's number, the branch's widths and the index of the measuring point (station) nearest (x, y).

    Return None if the nearest crack's edge is more than `reach_px` away.
    """
    box = (x - reach_px, y - reach_px), (x + reach_px, y + reach_px)
    branches = [
        (crack.number, line, series)
        for crack in cracks
        if crack.may_reach(*box)
        for line, series in zip(crack.lines_px, crack.widths, strict=True)
    ]
    if not branches:
        return None
    branch, index, distance_px = nearest_point([line for _, line, _ in branches], x, y)
    number, line, series = branches[branch]
    station = series.nearest(*line[index])
    return (number, series, station) if distance_px - series.width_px[station] / 2 <= reach_px else None


def probe(
    x: float, y: float, cracks: Sequence[MeasuredCrack], scale: Scale | None, reach_px: float = PROBE_REACH_PX
) -> ProbeResult:
    """Return the width at the centreline point nearest to (x, y), if a crack's edge lies within `reach_px`."""
    nearest = _nearest_station(x, y, cracks, reach_px)
    return _read(x, y, *nearest, scale) if nearest else ProbeResult(x=x, y=y)


def section(
    rgb: np.ndarray, x: float, y: float, cracks: Sequence[MeasuredCrack], scale: Scale | None, reach_px: float
) -> Section:
    """Return the crack width nearest to (x, y), as `probe` does, with the photo's grey values across the crack."""
    if not (nearest := _nearest_station(x, y, cracks, reach_px)):
        return Section(ProbeResult(x=x, y=y))
    _, series, station = nearest
    here, no = [station], np.zeros(1, bool)
    place = series.points[here], series.tangents[here], series.length_px[here], series.width_px[here]
    stations = Stations(np.zeros(1, np.intp), *place, ~no, no)
    (grey,) = sample_profiles(rgb, stations, profile_length_px(series.width_px[station]))
    offsets_px = np.arange(len(grey)) - (len(grey) - 1) / 2
    normal_x, normal_y = stations.normals[0].tolist()
    result = _read(x, y, *nearest, scale)
    return Section(result, offsets_px.tolist(), grey.astype(float).round(1).tolist(), (normal_x, normal_y))


def _read(x: float, y: float, number: int, series: WidthSeries, station: int, scale: Scale | None) -> ProbeResult:
    in_px, point, tangent = width_at(series, station), series.points[[station]], series.tangents[[station]]
    result = ProbeResult(
        x=x,
        y=y,
        crack_id=number,
        measured_at=(float(point[0, 0]), float(point[0, 1])),
        width_px=in_px.value,
        uncertainty_px=(in_px.high - in_px.low) / 2,
        interval_px=(in_px.low, in_px.high),
        flags=in_px.flags,
    )
    if scale is None or not scale.covers(point)[0]:
        return result
    in_mm = width_at(series, station, scale.mm_per_px_across(point, tangent)[0], scale.relative_error(point)[0])
    return replace(
        result,
        width_mm=in_mm.value,
        uncertainty_mm=(in_mm.high - in_mm.low) / 2,
        interval_mm=(in_mm.low, in_mm.high),
        flags=(*in_px.flags, EXTRAPOLATED) if scale.is_extrapolated(point)[0] else in_px.flags,
    )
