"""Builds the cracks of a face's map: their branches, lengths and widths, and what the engineer said of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from crackgauge.cracks import BEYOND_SCALE
from crackgauge.geometry import orientation_deg
from crackgauge.geometry.polyline import runs
from crackgauge.grading import Scheme
from crackgauge.maps.evidence import CANDIDATE, UNCONFIRMED, weigh
from crackgauge.maps.merging import merge
from crackgauge.maps.results import STORED_STEP, MapAlong, MapCrack, Source
from crackgauge.maps.traces import Traces, View, trace_table
from crackgauge.maps.widths import pool
from crackgauge.pipeline.crack_names import oldest_first
from crackgauge.results import PARTLY_ASSESSED, CrackResult
from crackgauge.width.estimator import WidthFlag, flag_names
from crackgauge.width.openings import PIT_SPAN, STAIN_SPAN
from crackgauge.width.summary import BORROWED, OPEN_SHARE

_OVERHANG_POINTS = 20  # another view follows the same stretch by up to this much further
_WIDTH_FLAGS = flag_names(sum(WidthFlag))
_WIDTH_FIGURES = [f"width_{kind}{part}" for kind in ("mean", "max") for part in ("", "_interval")]


def face_cracks(views: Sequence[View], mm_per_px: float | None, scheme: Scheme | None) -> list[MapCrack]:
    """Return the cracks and the candidates (doubtful cracks) of a face, without their ids and grades.

    Args:
        views: The face's photos.
        mm_per_px: The size of one of the face's pixels, or None if it has no true lengths.
        scheme: The grading scheme, or None if none of its photos was graded.
    """
    if not (traces := trace_table(views)):
        return []
    builder = _Builder(views, traces, mm_per_px)
    return [builder.crack(group, branches, scheme) for group, branches in builder.branches().items()]


class _Builder:
    def __init__(self, views: Sequence[View], traces: Traces, mm_per_px: float | None) -> None:
        self.traces, self.mm_per_px, self.is_alone = traces, mm_per_px, len(views) == 1
        self.photo_cracks = [(view, crack) for view in views for crack in view.photo.all_cracks]
        self.merged = merged = merge(views, traces)
        self.verdicts, self.pooled = weigh(views, traces, merged), pool(traces, merged)
        is_crack = traces.crack[merged.seen] >= 0
        kept, seen = merged.kept[is_crack], merged.seen[is_crack]
        order = np.lexsort((seen, self.verdicts.group[kept]))
        self._groups, self._seen = self.verdicts.group[kept[order]], seen[order]  # the sightings, group by group
        self._sighted = np.bincount(traces.crack[seen])
        is_set = np.array([_is_set(crack) for _, crack in self.photo_cracks], bool)
        self._is_assessed = np.bincount(kept[is_set[traces.crack[seen]]], minlength=len(traces)) > 0

    def branches(self) -> dict[int, list[np.ndarray]]:
        """Return the branches of each group, longest first, as indices of points. Pieces that meet are chained."""
        xy, group, lines = self.merged.xy, self.verdicts.group, defaultdict(list)
        for piece in self.merged.pieces:
            for run in runs((group[piece[:-1]] == group[piece[1:]]) & (group[piece[1:]] >= 0)):
                points = piece[run.start : run.stop + 1]
                lines[group[points[0]]].append(np.column_stack([xy[points], points]))  # the index travels as z
        chained = {
            key: shapely.get_parts(shapely.line_merge(shapely.MultiLineString(parts))) for key, parts in lines.items()
        }
        return {
            key: [np.array(line.coords)[:, 2].astype(int) for line in sorted(parts, key=lambda line: -line.length)]
            for key, parts in chained.items()
            if len(parts)
        }

    def crack(self, group: int, branches: list[np.ndarray], scheme: Scheme | None) -> MapCrack:
        """Return the crack of one group, with all its figures but its grade."""
        traces, pooled, xy = self.traces, self.pooled, self.merged.xy
        steps = [np.linalg.norm(np.diff(xy[line], axis=0), axis=1) * traces.detour[line[1:]] for line in branches]
        points, length_px = np.concatenate(branches), float(sum(map(np.sum, steps)))
        lengths = np.concatenate([np.r_[step, 0] + np.r_[0, step] for step in steps]) / 2
        peaks = self._counted_peaks(branches, steps)
        widest = points[_middle_of_greatest(peaks)]
        sources, held, ranks = self._sources(group, pooled.best[widest])
        _, first = self.photo_cracks[index := traces.crack[pooled.best[widest]]]

        figures = self._widths(points, lengths, points[peaks > 0], widest)
        if len(sources) == 1 and len(points) >= self._sighted[index]:  # one photo's crack, as it is there
            units = ("mm",) if first.unit == "mm" else ("px",) * self.is_alone
            figures |= {f"{name}_{unit}": getattr(first, f"{name}_{unit}") for name in _WIDTH_FIGURES for unit in units}
        has_mm = bool(np.isfinite(pooled.mm_per_px[points]).all())
        is_candidate = bool(self.verdicts.status[widest] == CANDIDATE)
        flags = [
            *(flag for flag in first.flags if flag in _WIDTH_FLAGS),
            *(flag for crack in held for flag in crack.flags if flag not in (*_WIDTH_FLAGS, BEYOND_SCALE)),
            *(
                flag
                for flag, at in self.verdicts.flags.items()
                if at[points].any() and (is_candidate or flag != UNCONFIRMED)
            ),
            *[BEYOND_SCALE] * ("width_max_mm" in figures and not has_mm),
        ]
        crack = MapCrack(
            id="",
            candidate=is_candidate,
            confidence=max(self.photo_cracks[each][1].confidence for each in ranks),
            length_px=length_px,
            length_mm=length_px * self.mm_per_px if self.mm_per_px else None,
            width_max_at=tuple(xy[widest].tolist()),
            orientation_deg=orientation_deg(xy[line] for line in branches),
            flags=tuple(dict.fromkeys(flags)),
            manual=any(crack.manual for crack in held),
            branches=tuple(xy[line] for line in branches),
            along=tuple(self._along(line, step, ranks, has_mm) for line, step in zip(branches, steps, strict=True)),
            sources=sources,
            **figures,
            **_remarks(held),
        )
        return self._assessed(crack, held, points[peaks > 0], scheme)

    def _counted_peaks(self, branches: list[np.ndarray], steps: list[np.ndarray]) -> np.ndarray:
        """Return the greatest width near each point of these branches, or 0 where it must not grade the crack.

        As in a photo, a short side branch that is wider than the long ones does not count. Nor does a stretch that
        other good views miss, or each further photo would be one more chance of a false maximum.
        """
        pooled, points = self.pooled, np.concatenate(branches)
        peaks = pooled.peaks[points, 0]
        if np.isfinite(pooled.mm_per_px[points]).any():
            peaks = np.nan_to_num(peaks * pooled.mm_per_px[points])
        lengths = np.array(list(map(np.sum, steps)))
        needed = [
            max(STAIN_SPAN.least_px * self.traces.pixel[line[0]], PIT_SPAN.widths * pooled.peaks[line, 0].max())
            for line in branches
        ]
        is_long = np.repeat(lengths >= np.minimum(needed, lengths.max()), list(map(len, branches)))
        is_doubted = self.verdicts.flags[UNCONFIRMED][points] & (self.verdicts.status[points] != CANDIDATE)
        for is_counted in (is_long, ~is_doubted):
            peaks = peaks * is_counted if (peaks * is_counted).any() else peaks
        return peaks if peaks.any() else np.ones(len(points))

    def _widths(self, points: np.ndarray, lengths: np.ndarray, counted: np.ndarray, widest: int) -> dict[str, Any]:
        """Return the fields of a crack's mean and greatest width. `lengths` are what each point stands for."""
        pooled = self.pooled
        figures: dict[str, Any] = {}
        flags = self.traces.flags[pooled.best[points]]
        is_open = flags & WidthFlag.FILLED == 0
        weights = (lengths + 1e-9) * (is_open if lengths @ is_open > OPEN_SHARE * lengths.sum() else 1)
        weights = weights * np.where((flags & BORROWED > 0) | ~np.isin(points, counted), 1e-3, 1)
        by_unit = {"px": lambda rows, at: rows[at], "mm": pooled.in_mm}
        for unit, convert in by_unit.items():
            widths = convert(pooled.widths, points)
            if not (is_known := np.isfinite(widths[:, 0])).any():
                continue
            peak = convert(pooled.peaks if pooled.peaks[widest, 0] else pooled.widths, np.array([widest]))[0]
            mean = np.minimum(np.average(widths[is_known], axis=0, weights=weights[is_known]), peak).tolist()
            greatest, _, high = peak.tolist()
            low = min(float(np.nanmax(convert(pooled.peaks, counted)[:, 1])), greatest)
            figures |= {f"width_mean_{unit}": mean[0], f"width_mean_interval_{unit}": tuple(mean[1:])}
            # A stretch that did not count may still be real, so the interval reaches its width.
            high = max(high, float(np.nanmax(convert(pooled.peaks, points)[:, 0])))
            figures |= {f"width_max_{unit}": greatest, f"width_max_interval_{unit}": (low, high)}
        return figures

    def _sources(self, group: int, best: int) -> tuple[tuple[Source, ...], list[CrackResult], dict[int, int]]:
        """Return the photos' cracks that show a group, those of them that lie mostly in it, and each one's rank.

        The first is the one that holds the point `best`. The others follow from the finest view to the coarsest.
        """
        traces = self.traces
        seen = self._seen[slice(*np.searchsorted(self._groups, [group, group + 1]))]
        cracks, starts = np.unique(traces.crack[seen], return_index=True)
        by_crack = dict(zip(cracks.tolist(), np.split(seen, starts[1:]), strict=True))
        order = sorted(by_crack, key=lambda index: (index != traces.crack[best], traces.smear[by_crack[index]].min()))
        sources, held = [], []
        for index in order:
            view, crack = self.photo_cracks[index]
            at = best if index == order[0] else by_crack[index][_middle_of_greatest(traces.peaks[by_crack[index], 0])]
            share = len(by_crack[index]) / self._sighted[index]
            place = tuple(traces.in_photo[at].tolist())
            sources.append(
                Source(photo=view.photo.file, crack_id=crack.id, at=place, length_px=share * crack.length_px)
            )
            held += [crack] * int(share > 0.5)
        return tuple(sources), held, {index: rank for rank, index in enumerate(order)}

    def _along(self, line: np.ndarray, steps: np.ndarray, ranks: dict[int, int], has_mm: bool) -> MapAlong:
        stored = np.minimum(np.arange(0, len(line) + STORED_STEP - 1, STORED_STEP), len(line) - 1)
        pooled, points, distance = self.pooled, line[stored], np.r_[0, np.cumsum(steps)][stored]
        best, (x, y) = pooled.best[points], self.merged.xy[points].T
        names = ("width", "low", "high")
        figures = {f"{name}_px": row for name, row in zip(names, pooled.widths[points].T, strict=True)}
        if has_mm:
            figures |= {
                f"{name}_mm": row for name, row in zip(names, pooled.in_mm(pooled.widths, points).T, strict=True)
            }
        return MapAlong(
            x=x,
            y=y,
            flags=self.traces.flags[best],
            distance_px=distance,
            distance_mm=distance * self.mm_per_px if self.mm_per_px else None,
            source=np.array([ranks[index] for index in self.traces.crack[best].tolist()]),
            photo_x=self.traces.in_photo[best, 0].round().astype(int),
            photo_y=self.traces.in_photo[best, 1].round().astype(int),
            views=pooled.views[points],
            **figures,
        )

    def _assessed(
        self, crack: MapCrack, held: list[CrackResult], counted: np.ndarray, scheme: Scheme | None
    ) -> MapCrack:
        """Return the crack with the width and grade that the engineer set in its photos; the worst, if they differ.

        They hold over the other views' measurements. Only a stretch beyond the assessed cracks still counts,
        if it is of a worse grade.
        """
        assessed = [each for each in held if _is_set(each)]
        if not assessed or not scheme:
            return crack
        by_grade = max(
            (each for each in assessed if each.set_grade), key=lambda each: each.grade_rank or 0, default=None
        )
        crack = replace(
            crack,
            set_width_mm=max(each.set_width_mm or 0 for each in assessed) or None,
            set_grade=by_grade.set_grade if by_grade else None,
            set_grade_scheme=by_grade.set_grade_scheme if by_grade else None,
            set_reason=_joined([each.set_reason for each in assessed]),
        )
        unseen = counted[~self._is_assessed[counted]]
        unseen_mm = float(np.nan_to_num(self.pooled.in_mm(self.pooled.peaks, unseen)[:, 0]).max(initial=0))
        set_rank = max(each.grade_rank or 0 for each in assessed)
        if len(unseen) < _OVERHANG_POINTS or scheme.grade(unseen_mm, unseen_mm, unseen_mm).rank <= set_rank:
            return crack
        return replace(
            crack, unassessed_width_mm=unseen_mm, flags=tuple(dict.fromkeys((*crack.flags, PARTLY_ASSESSED)))
        )


def _is_set(crack: CrackResult) -> bool:
    return bool(crack.set_width_mm or crack.set_grade)


def _middle_of_greatest(values: np.ndarray) -> int:
    """Return the index in the middle of the first run of greatest values."""
    run = runs(values >= values.max() * (1 - 1e-5))[0]
    return (run.start + run.stop - 1) // 2


def _joined(texts: Sequence[str]) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))


def _remarks(held: Sequence[CrackResult]) -> dict[str, Any]:
    """Return the names, notes and greatest hand-gauge reading of the photos' cracks that make up a map's crack."""
    names = oldest_first(name for crack in held for name in (crack.name, *crack.other_names))
    return {
        "name": names[0] if names else None,
        "other_names": names[1:],
        "note": _joined([crack.note for crack in held]),
        "recommendation": _joined([crack.recommendation for crack in held]),
        "reading_mm": max((crack.reading_mm or 0 for crack in held), default=0) or None,
    }
