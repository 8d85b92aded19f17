"""Adds the engineer's assessments, outlined defects and measuring points to a photo's result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from crackgauge.corrections.kinds import Assessment, Correction, Defect, MeasuringPoint
from crackgauge.corrections.log import Effect, cracks_named
from crackgauge.corrections.overlap import TIPS_SHARE, Lines, is_apart, is_traced_by, lines_along
from crackgauge.cracks import EXTENDED, GRADED_BY_READING, JOINED, MeasuredCrack, probe
from crackgauge.results import PARTLY_ASSESSED, CrackResult, DefectResult, PhotoResult, PointResult
from crackgauge.scale import Scale

_LEAST_PX = 12  # a shorter stretch that no assessment covers is only a difference between two tracings
_WIDEST_REACH_PX = 10  # how far two tracings may lie apart at the point where a width was set, beside half its width
_OUTLINE_STEP_PX = 20  # a lens bends straight edges, so an outline is put on the surface in steps this short
_Z_90 = 1.645


class _Cover(NamedTuple):
    """An assessment that lies on a crack, and its lines."""

    assessment: Assessment
    lines: Lines


def annotated(
    result: PhotoResult, cracks: Sequence[MeasuredCrack], scale: Scale | None, corrections: Sequence[Correction]
) -> PhotoResult:
    """Return a photo's ungraded result with what the engineer added to it.

    Args:
        result: The result, whose `corrections` get the effects of these additions.
        cracks: The cracks and candidates that it describes, after all other corrections.
        scale: The scale after corrections.
        corrections: All that apply to the photo, oldest first.
    """
    assessments = [each for each in corrections if isinstance(each, Assessment)]
    outlined = [each for each in corrections if isinstance(each, Defect)]
    fixed = [each for each in corrections if isinstance(each, MeasuringPoint)]
    if not (assessments or outlined or fixed):
        return result
    covers = _covers(cracks, assessments)
    assessed = {
        crack.id: _assessed(crack, *covers[crack.id]) if crack.id in covers else crack for crack in result.all_cracks
    }
    points = tuple(
        PointResult(**point.model_dump(exclude={"kind", "made_at"}), measured=probe(point.x, point.y, cracks, scale))
        for point in fixed
    )
    defects, effects = _defects(outlined, result.size_px, scale)
    for point in points:
        on = point.measured.crack_id
        effects[point.id] = Effect(bool(on), f"On crack {on}." if on else "No crack is here.")._asdict()
    for assessment in assessments:
        numbers = [number for number, (_, on) in covers.items() if any(each.assessment is assessment for each in on)]
        effect = _effect(assessment, [assessed[number] for number in numbers])
        effects[assessment.id] = effect._asdict() | {"crack_ids": numbers}
    return replace(
        result,
        cracks=tuple(assessed[crack.id] for crack in result.cracks),
        candidates=tuple(assessed[crack.id] for crack in result.candidates),
        measuring_points=points,
        defects=defects,
        corrections=tuple(made | effects.get(made["id"], {}) for made in result.corrections),
    )


def _covers(
    cracks: Sequence[MeasuredCrack], assessments: Sequence[Assessment]
) -> dict[int, tuple[MeasuredCrack, list[_Cover]]]:
    """Return each assessed crack with its assessments, by its number. Of two on one stretch, the later one counts."""
    latest_first = [_Cover(assessment, lines_along(assessment.branches)) for assessment in reversed(assessments)]
    covers = {}
    for crack in cracks:
        own: list[_Cover] = []
        for cover in latest_first:
            if is_traced_by(crack, cover.lines):
                covered = crack.points[~is_apart(crack, crack.points, cover.lines)]
                if len(covered) and _is_outside(crack, covered, own).mean() > 0.5:
                    own.insert(0, cover)
        if own:
            covers[crack.number] = crack, own
    return covers


def _is_outside(crack: MeasuredCrack, points: np.ndarray, covers: Sequence[_Cover]) -> np.ndarray:
    """Return a mask of the crack's `points` that none of these assessments covers."""
    return np.all([np.ones(len(points), bool), *(is_apart(crack, points, cover.lines) for cover in covers)], axis=0)


def _reaches_beyond(crack: MeasuredCrack, result: CrackResult, covers: Sequence[_Cover]) -> bool:
    """Return whether a part of the crack that matters lies outside these assessments.

    Any part that a person added matters. Another model's longer tips matter only if they hold the greatest width.
    """
    outside = _is_outside(crack, crack.points, covers)
    if outside.sum() < _LEAST_PX:
        return False
    was_added_to = JOINED in crack.changes or EXTENDED in crack.changes
    return was_added_to or outside.mean() > TIPS_SHARE or _is_outside(crack, np.array([result.width_max_at]), covers)[0]


def _widest_outside_mm(crack: MeasuredCrack, result: CrackResult, covers: Sequence[_Cover]) -> float:
    """Return the greatest measured width outside these assessments, or 0 without a scale."""
    if result.width_max_mm is None:
        return 0.0
    stations = np.concatenate([np.column_stack([along.x, along.y, along.width_mm]) for along in result.along])  # type: ignore[list-item]
    stations = np.vstack([stations, (*result.width_max_at, result.width_max_mm)])
    return min(stations[_is_outside(crack, stations[:, :2], covers), 2].max(initial=0), result.width_max_mm)


def _set_width_mm(crack: MeasuredCrack, result: CrackResult, assessment: Assessment) -> float:
    """Return the greatest width that an assessment gives this crack, or 0 if it gives none.

    If the assessed crack is now in several parts, the one that holds its widest point has the set width. To the others
    the set width is only an upper limit.
    """
    if assessment.width_mm is None:
        return 0.0
    from_widest_px = np.linalg.norm(crack.points - assessment.widest_at, axis=1).min()
    holds_widest = from_widest_px <= _WIDEST_REACH_PX + result.width_max_px / 2
    return assessment.width_mm if holds_widest or (result.width_max_mm or 0) > assessment.width_mm else 0.0


def _sentences(texts: Sequence[str]) -> str:
    return "\n".join(filter(None, dict.fromkeys(texts)))


def _assessed(result: CrackResult, crack: MeasuredCrack, covers: Sequence[_Cover]) -> CrackResult:
    """Return a crack's figures with its assessments. What was set never makes a part that was not assessed milder."""
    assessments = [cover.assessment for cover in covers]
    result = replace(
        result,
        note=_sentences([each.note for each in assessments]),
        recommendation=_sentences([each.recommendation for each in assessments]),
    )
    if result.candidate:
        return result
    width_mm, is_partial = max(_set_width_mm(crack, result, each) for each in assessments), False
    with_width = [cover for cover in covers if cover.assessment.width_mm]
    if width_mm and _reaches_beyond(crack, result, with_width):
        is_partial = _widest_outside_mm(crack, result, with_width) > width_mm
        width_mm *= not is_partial
    grade = max((each.grade for each in assessments if each.grade), key=lambda each: each.rank, default=None)
    if grade and not is_partial:
        is_partial = _reaches_beyond(crack, result, [cover for cover in covers if cover.assessment.grade])
    flags = (*result.flags, PARTLY_ASSESSED) if is_partial else result.flags
    if not (width_mm or grade):
        return replace(result, flags=flags)
    return replace(
        result,
        set_width_mm=width_mm or None,
        set_grade=grade.label if grade else None,
        set_grade_scheme=grade.scheme if grade else None,
        set_reason=_sentences([each.reason for each in assessments if each.grade or (width_mm and each.width_mm)]),
        flags=tuple(flag for flag in flags if not (width_mm and flag == GRADED_BY_READING)),
        manual=True,
    )


def _effect(assessment: Assessment, cracks: Sequence[CrackResult]) -> Effect:
    if not cracks:
        return Effect(False, "No crack is found here, or a later assessment replaces this one.")
    effect = f"On {cracks_named([crack.id for crack in cracks])}."
    if assessment.width_mm and not any(crack.set_width_mm for crack in cracks):
        return Effect(False, f"{effect} The crack has changed, so the measured width counts again. Assess it again.")
    if any((crack.reading_mm or 0) > (crack.set_width_mm or np.inf) for crack in cracks):
        effect += " A hand gauge read more than the width that is set."
    return Effect(True, effect)


def _defects(
    outlined: Sequence[Defect], size_px: tuple[int, int], scale: Scale | None
) -> tuple[tuple[DefectResult, ...], dict[str, dict]]:
    """Return the defects' areas, and each outline's effect by its id."""
    photo = shapely.box(-0.5, -0.5, size_px[0] - 0.5, size_px[1] - 0.5)
    counted: dict[str, shapely.Geometry] = {}
    results, effects = [], {}
    for defect in outlined:
        # A hand's outline may cross itself, and every loop of it counts.
        loops = shapely.polygonize([shapely.node(shapely.LineString([*defect.polygon, defect.polygon[0]]))])
        whole = shapely.union_all(shapely.get_parts(loops)).intersection(photo)
        earlier = counted.get(defect.defect, shapely.Polygon())
        own, counted[defect.defect] = whole.difference(earlier), whole.union(earlier)
        if own.area < 1:
            why = "It lies inside an earlier outline of its kind." if whole.area >= 1 else "It encloses nothing."
            effects[defect.id] = Effect(False, why)._asdict()
            continue
        result = DefectResult(
            id=defect.id, kind=defect.defect, polygon=np.array(defect.polygon), area_px2=own.area, note=defect.note
        )
        results.append(result := _with_area_mm2(result, own, scale) if scale else result)
        effect = f"{result.area_px2:,.0f} px²." if result.area_mm2 is None else f"{result.area_mm2:,.0f} mm²."
        if scale and result.area_mm2 is None:
            effect += " The scale does not reach all of it."
        if whole.area - own.area >= 1:
            effect += " What lies inside an earlier outline is not counted again."
        effects[defect.id] = Effect(True, effect)._asdict()
    return tuple(results), effects


def _with_area_mm2(result: DefectResult, region: shapely.Geometry, scale: Scale) -> DefectResult:
    region = region.segmentize(_OUTLINE_STEP_PX)
    if not scale.covers(outline := shapely.get_coordinates(region)).all():
        return result
    area_mm2 = shapely.transform(region, scale.to_mm).area
    error = _Z_90 * float(scale.relative_error(outline).mean())
    interval = area_mm2 * max(1 - error, 0) ** 2, area_mm2 * (1 + error) ** 2
    return replace(result, area_mm2=area_mm2, area_interval_mm2=interval)
