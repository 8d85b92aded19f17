"""Applies a reviewer's corrections to a photo's cracks, oldest first. Untouched branches keep their widths."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from crackgauge.corrections.kinds import (
    MAX_POINTS,
    Acceptance,
    Assessment,
    Branches,
    Correction,
    Drawn,
    Exclusion,
    HandScale,
    Join,
    Reading,
    Rejection,
    Reshaping,
    Split,
)
from crackgauge.corrections.log import Effect, cracks_named
from crackgauge.corrections.overlap import TIPS_SHARE, Lines, Region, is_apart, is_traced_by, lines_along
from crackgauge.corrections.regrouping import joined_outlines, split_by
from crackgauge.corrections.scales import corrected_scale
from crackgauge.corrections.snapping import Snapped, snap
from crackgauge.cracks import (
    DRAWN,
    EXTENDED,
    JOINED,
    KEPT_FROM_REVIEW,
    NOT_SNAPPED,
    TRIMMED,
    MeasuredCrack,
    probe,
)
from crackgauge.errors import DataError
from crackgauge.geometry import Branch, TracedCrack, nearest_point, polyline_length, resample
from crackgauge.geometry.outlines import outlines_with, outlines_without
from crackgauge.geometry.polyline import runs
from crackgauge.photos.photo import Photo
from crackgauge.photos.quality import PhotoQuality
from crackgauge.scale import Scale
from crackgauge.width import WidthSeries, measure_lines

SHORTEST_STROKE_PX, LONGEST_STROKE_PX = 10, 50_000
# After a cut, a shorter remnant of a branch, or of a crack, is dropped: two tracings of one crack differ by that much.
_SHORTEST_PIECE_PX, _SHORTEST_REST_PX = 12, 20
_JOINING_PX = 6
Cracks = tuple[MeasuredCrack, ...]


def _cut(branch: Branch, is_gone: np.ndarray) -> tuple[list[Branch], list[Branch]]:
    """Split a branch at the points that `is_gone` marks, and return the pieces kept and the pieces removed."""
    if not is_gone.any():
        return [branch], []
    is_gone = is_gone.copy()
    for run in runs(~is_gone):
        is_gone[run] = run.stop - run.start < _SHORTEST_PIECE_PX
    return [branch.part(run) for run in runs(~is_gone)], [branch.part(run) for run in runs(is_gone)]


def _length_px(branches: Sequence[Branch]) -> float:
    return sum(polyline_length(branch.points) for branch in branches)


def graded(cracks: Sequence[MeasuredCrack]) -> Cracks:
    """Return the cracks that are graded, leaving out the candidates (doubtful cracks)."""
    return tuple(crack for crack in cracks if not crack.is_candidate)


def _lines_of(cracks: Sequence[MeasuredCrack]) -> Lines:
    return Lines([line for crack in cracks for line in crack.lines_px])


def _accepted_along(cracks: Cracks, lines: Lines) -> tuple[Cracks, list[int]]:
    """Accept the candidates (doubtful cracks) that follow `lines`. Return all cracks, and the accepted numbers."""
    numbers = [crack.number for crack in cracks if crack.is_candidate and is_traced_by(crack, lines)]
    return tuple(crack.accepted if crack.number in numbers else crack for crack in cracks), numbers


def _free_number(cracks: Cracks, least: int) -> int:
    return max([least, *(crack.number + 1 for crack in cracks)])


def _exchanged(cracks: Cracks, old: Sequence[MeasuredCrack], new: Sequence[MeasuredCrack]) -> Cracks:
    """Return the cracks with `new` in place of `old`, in order of number."""
    return tuple(sorted((*(crack for crack in cracks if crack not in old), *new), key=lambda crack: crack.number))


def _joined_parts(sources: Sequence[MeasuredCrack], branches: Sequence[Branch]) -> tuple[int, ...]:
    """Return `MeasuredCrack.parts` for a joined crack: for each branch, the crack that it was before any join."""
    known: dict[Branch, int] = {}
    for source in sources:
        first, parts = max(known.values(), default=-1) + 1, source.parts or [0] * len(source.widths)
        known |= {branch: first + part for branch, part in zip(source.traced.branches, parts, strict=True)}
    lines, parts = [branch.points for branch in known], list(known.values())
    return tuple(
        known[branch] if branch in known else parts[nearest_point(lines, *branch.points[len(branch.points) // 2])[0]]
        for branch in branches
    )


def missing_from(others: Sequence[MeasuredCrack], cracks: Sequence[MeasuredCrack]) -> set[MeasuredCrack]:
    """Return the `cracks` that lie mostly away from all the `others`."""
    lines = _lines_of(others) if others else None
    return {crack for crack in cracks if is_apart(crack, crack.points, lines).mean() > 0.5}


class Corrector:
    """Applies a reviewer's corrections to one photo. Steps are cached, so a new one recomputes only what it touches.

    Args:
        photo: The photo, in which new and cut branches are measured.
        quality: The photo's blur and exposure, which widen the intervals of those branches' widths.
        cracks: The cracks and candidates that the model found, numbered from 1.
        scale: The photo's scale before any correction.
    """

    def __init__(
        self, photo: Photo, quality: PhotoQuality, cracks: Sequence[MeasuredCrack], scale: Scale | None
    ) -> None:
        self._photo, self._quality, self._found, self._scale = photo, quality, tuple(cracks), scale
        self._snapped: dict[Drawn, Snapped] = {}
        self._steps: list[tuple[Correction, Cracks, Effect]] = []
        self._trimmed: dict[tuple[int, MeasuredCrack], MeasuredCrack | None] = {}
        self._joined: dict[tuple[Drawn, Cracks, int], tuple[Cracks, MeasuredCrack | None]] = {}

    def apply(
        self, corrections: Sequence[Correction], reviewed: Cracks = ()
    ) -> tuple[Cracks, Scale | None, dict[str, Effect]]:
        """Apply a photo's corrections.

        Args:
            corrections: All of them, oldest first.
            reviewed: An earlier model's cracks that a reviewer saw and did not reject. They stay graded.

        Returns:
            The cracks and candidates that remain, the scale, and each correction's effect by its id.
        """
        steps = [
            each
            for each in corrections
            if isinstance(each, Reshaping) or (isinstance(each, Assessment) and each.sets_a_value)
        ]
        cracks, last_number, effects = self._reshaped(steps)
        if reviewed:
            cracks = self._with_reviewed(cracks, reviewed, last_number)
        for reading in corrections:
            if isinstance(reading, Reading):
                on = probe(reading.x, reading.y, cracks, None).crack_id
                cracks = tuple(each.accepted if each.number == on and each.is_candidate else each for each in cracks)
                effects[reading.id] = Effect(bool(on), f"On crack {on}." if on else "No crack is here.")
        scales = [each for each in corrections if isinstance(each, HandScale)]
        scale, scale_effects = corrected_scale(scales, self._photo, self._scale)
        return cracks, scale, effects | scale_effects

    def _reshaped(self, corrections: Sequence[Reshaping | Assessment]) -> tuple[Cracks, int, dict[str, Effect]]:
        """Return the cracks after these corrections, the highest crack number used, and each one's effect by id."""
        cracks, last_number, effects = self._found, len(self._found), {}
        for index, correction in enumerate(corrections):
            if index == len(self._steps) or self._steps[index][0] != correction:
                # The steps after this one started from other cracks, so they are forgotten.
                exclusions = [earlier for earlier in corrections[:index] if isinstance(earlier, Exclusion)]
                self._steps[index:] = [(correction, *self._step(cracks, correction, last_number + 1, exclusions))]
            _, cracks, effects[correction.id] = self._steps[index]
            last_number = max([last_number + isinstance(correction, Drawn), *(crack.number for crack in cracks)])
        return cracks, last_number, effects

    def _step(
        self, cracks: Cracks, correction: Reshaping | Assessment, number: int, exclusions: Sequence[Exclusion] = ()
    ) -> tuple[Cracks, Effect]:
        """Apply one correction, and return the cracks and its effect.

        A crack that the correction adds gets `number`, and loses any part inside the earlier `exclusions`.
        """
        if isinstance(correction, Rejection):
            lines = Lines(list(map(np.array, correction.branches)))
            return self._without(cracks, hash(correction), lines.box, lines.followed_by, None)
        if isinstance(correction, Exclusion):
            region = Region(np.array(correction.polygon), self._photo.camera.size_px)
            return self._without(cracks, hash(correction), region.box, region.holds, region.corners)
        if isinstance(correction, Split):
            return self._with_split(cracks, np.array(correction.points), number)
        if isinstance(correction, Join):
            return self._with_joined(cracks, correction, number, exclusions)
        if isinstance(correction, Drawn):
            added, effect = self._with_drawn(cracks, correction, number)
        else:
            added, effect = self._with_accepted(cracks, correction.branches, number)
        left = added
        for exclusion in exclusions:
            left, _ = self._step(left, exclusion, number)
        if left == added:
            return added, effect
        if sum(len(crack.points) for crack in graded(left)) <= sum(len(crack.points) for crack in graded(cracks)):
            return cracks, Effect(False, "It lies in an excluded region, so it is not measured.")
        return left, Effect(effect.matched, f"{effect.effect} The part in an excluded region is not measured.")

    def _with_joined(
        self, cracks: Cracks, join: Join, number: int, exclusions: Sequence[Exclusion]
    ) -> tuple[Cracks, Effect]:
        """Make one graded crack of those along the join's parts. A part that the model misses is measured as drawn."""
        for part in join.parts:
            acceptance = Acceptance(id=join.id, made_at="", branches=part)
            cracks, _ = self._step(cracks, acceptance, _free_number(cracks, number), exclusions)
        lines = list(map(lines_along, join.parts))
        parts = [crack for crack in graded(cracks) if any(is_traced_by(crack, each) for each in lines)]
        if len(parts) < 2:
            return cracks, Effect(bool(parts), "They are one crack already." if parts else "No crack is found here.")
        branches = [branch for part in parts for branch in part.traced.branches]
        outlines, confidence = joined_outlines([part.traced for part in parts]), max(part.confidence for part in parts)
        whole = self._assembled(parts[0].number, parts, branches, outlines, confidence, (JOINED,))
        effect = f"Joins {cracks_named([part.number for part in parts])} as crack {whole.number}."
        return _exchanged(cracks, parts, [whole]), Effect(True, effect)

    def _with_split(self, cracks: Cracks, line: np.ndarray, number: int) -> tuple[Cracks, Effect]:
        """Split each crack that the line crosses. Its longest part keeps its number."""
        effects, why_not = [], "The line crosses no crack, so nothing is split."
        for crack in [crack for crack in cracks if crack.may_reach(line.min(axis=0), line.max(axis=0))]:
            if not (parts := split_by(crack, line)):
                continue
            if len(parts) == 1:
                why_not = (
                    f"Crack {crack.number} is not split: the line is too near its end, or its two sides meet "
                    "elsewhere. Draw one line across every place where they meet."
                )
                continue
            first = _free_number(cracks, number)
            numbers = [crack.number, *range(first, first + len(parts) - 1)]
            parts = [replace(part, number=own) for own, part in zip(numbers, parts, strict=True)]
            cracks = _exchanged(cracks, [crack], parts)
            effects.append(f"Splits crack {crack.number} into {cracks_named(numbers)}.")
        return cracks, Effect(bool(effects), " ".join(effects) or why_not)

    def _with_accepted(self, cracks: Cracks, branches: Branches, number: int) -> tuple[Cracks, Effect]:
        lines = lines_along(branches)
        cracks, accepted = _accepted_along(cracks, lines)
        if accepted:
            return cracks, Effect(True, f"Accepts {cracks_named(accepted)}.")
        if known := [crack.number for crack in cracks if is_traced_by(crack, lines)]:
            return cracks, Effect(True, f"Already graded as {cracks_named(known)}.")
        # A later model no longer finds the crack, so its accepted centreline is measured as if it had been drawn.
        before = cracks
        for branch in branches:
            with suppress(DataError):  # a twig that is too short to measure
                stroke = Drawn(id="0", made_at="", points=branch[:MAX_POINTS], reach_px=4)
                cracks, _ = self._with_drawn(cracks, stroke, _free_number(cracks, number))
        if added := [crack.number for crack in cracks if crack not in before]:
            return cracks, Effect(
                True, f"The model finds nothing here, so the line is measured as {cracks_named(added)}."
            )
        return cracks, Effect(False, "No crack is found here.")

    def _with_reviewed(self, cracks: Cracks, reviewed: Cracks, last_number: int) -> Cracks:
        """Return `cracks` with every `reviewed` crack graded, even one that the current model doubts or misses."""
        seen = [Lines(crack.lines_px) for crack in reviewed]
        all_seen = _lines_of(reviewed)

        def kept(crack: MeasuredCrack, number: int) -> MeasuredCrack:
            changes = dict.fromkeys((*crack.changes, KEPT_FROM_REVIEW))
            return replace(crack, number=number, is_candidate=False, changes=tuple(changes))

        cracks = tuple(
            kept(crack, crack.number)
            if crack.is_candidate and any(is_traced_by(crack, lines) for lines in (all_seen, *seen))
            else crack
            for crack in cracks
        )
        found = _lines_of(graded(cracks)) if graded(cracks) else None
        lost = filter(None, (self._lost_part(crack, found) for crack in reviewed))
        return cracks + tuple(kept(crack, number) for number, crack in enumerate(lost, last_number + 1))

    def _lost_part(self, crack: MeasuredCrack, found: Lines | None) -> MeasuredCrack | None:
        """Return the part of a reviewed crack that is no longer found, if it is long or holds the greatest width."""
        has_lost_widest = is_apart(crack, np.array([crack.in_pixels.width_max_at]), found)[0]
        if not has_lost_widest and is_apart(crack, crack.points, found).mean() < TIPS_SHARE:
            return None
        rest = self._trim(crack, lambda branch: ~is_apart(crack, branch.points, found), None)
        return rest and replace(rest, changes=crack.changes)

    def _without(
        self, cracks: Cracks, key: int, box: tuple, is_gone: Callable[[Branch], np.ndarray], polygon: np.ndarray | None
    ) -> tuple[Cracks, Effect]:
        left: dict[MeasuredCrack, MeasuredCrack | None] = {}
        for crack in cracks:
            if crack.may_reach(*box) and (key, crack) not in self._trimmed:
                self._trimmed[key, crack] = self._trim(crack, is_gone, polygon)
            left[crack] = self._trimmed.get((key, crack), crack)
        removed = [crack.number for crack, rest in left.items() if rest is None]
        trimmed = [crack.number for crack, rest in left.items() if rest not in (None, crack)]
        parts = [f"Removes {cracks_named(removed)}."] if removed else []
        if trimmed:
            parts.append(f"Removes a part of {cracks_named(trimmed)}; the rest is still measured.")
        return tuple(filter(None, left.values())), Effect(bool(parts), " ".join(parts) or "No crack is found here.")

    def _trim(
        self, crack: MeasuredCrack, is_gone: Callable[[Branch], np.ndarray], polygon: np.ndarray | None
    ) -> MeasuredCrack | None:
        cuts = [_cut(branch, is_gone(branch)) for branch in crack.traced.branches]
        kept, removed = ([piece for cut in cuts for piece in cut[side]] for side in (0, 1))
        if not removed:
            return crack
        if _length_px(kept) < _SHORTEST_REST_PX:
            return None
        outlines = outlines_without(crack.traced, kept, removed, polygon)
        return (
            self._assembled(crack.number, [crack], kept, outlines, crack.confidence, (TRIMMED,)) if outlines else None
        )

    def _assembled(
        self,
        number: int,
        sources: Sequence[MeasuredCrack],
        branches: Sequence[Branch],
        outlines: tuple[np.ndarray, ...],
        confidence: float,
        changes: tuple[str, ...],
    ) -> MeasuredCrack:
        """Build a crack from `branches`, reusing the widths of the `sources` cracks and measuring only new branches."""
        widths: dict[Branch, WidthSeries] = {}
        for source in sources:
            widths |= zip(source.traced.branches, source.widths, strict=True)
        new = [branch for branch in branches if branch not in widths]
        widths |= zip(new, measure_lines(self._photo.rgb, new, self._quality), strict=True)
        ordered = tuple(sorted(branches, key=lambda branch: -len(branch.points)))
        changes = tuple(dict.fromkeys((*(flag for source in sources for flag in source.changes), *changes)))
        if EXTENDED in changes:  # the model found a part of it
            changes = tuple(flag for flag in changes if flag != DRAWN)
        traced = TracedCrack(ordered, outlines)
        is_candidate = any(source.is_candidate for source in sources)
        series, parts = (
            [widths[branch] for branch in ordered],
            _joined_parts(sources, ordered) if JOINED in changes else (),
        )
        return MeasuredCrack(number, traced, series, confidence, changes, is_candidate, parts)

    def _snap(self, drawn: Drawn) -> Snapped:
        if drawn not in self._snapped:
            if polyline_length(np.array(drawn.points)) > LONGEST_STROKE_PX:
                raise DataError(f"The line is over {LONGEST_STROKE_PX:,} pixels long. Draw it in parts.")
            stroke = resample(np.array(drawn.points), 1)
            is_inside = np.all((stroke >= 0) & (stroke <= np.subtract(self._photo.camera.size_px, 1)), axis=1)
            longest = max(runs(is_inside), key=lambda run: run.stop - run.start, default=slice(0, 0))
            if longest.stop - longest.start < SHORTEST_STROKE_PX:
                raise DataError(f"Under {SHORTEST_STROKE_PX} pixels of the line lie in the photo. Draw a longer one.")
            self._snapped[drawn] = snap(self._photo.rgb, stroke[longest], drawn.reach_px)
        return self._snapped[drawn]

    def _with_drawn(self, cracks: Cracks, drawn: Drawn, number: int) -> tuple[Cracks, Effect]:
        snapped = self._snap(drawn)
        stroke = Lines([snapped.branch.points])
        reach_px = 2 * _JOINING_PX + snapped.branch.mask_width_px.max()
        cracks, accepted = _accepted_along(cracks, stroke)
        near = tuple(
            crack for crack in graded(cracks) if stroke.comes_near(crack.points, reach_px + crack.widest_mask_px)
        )
        if (drawn, near, number) not in self._joined:
            self._joined[drawn, near, number] = self._join(snapped, drawn.reach_px, near, number)
        parts, whole = self._joined[drawn, near, number]
        numbers = [part.number for part in parts]
        if whole is None and accepted:
            return cracks, Effect(True, f"Accepts {cracks_named(accepted)}.")
        if whole is None:
            return cracks, Effect(True, f"Already measured as {cracks_named(numbers)}, so nothing is added.")
        effect = f"Extends {cracks_named(numbers)}." if parts else f"Adds crack {whole.number}."
        effect += "" if snapped.is_on_a_line else " No dark line lies near it, so it is measured as drawn."
        return _exchanged(cracks, parts, [whole]), Effect(snapped.is_on_a_line, effect)

    def _join(
        self, snapped: Snapped, stray_px: float, near: Cracks, number: int
    ) -> tuple[Cracks, MeasuredCrack | None]:
        """Return the cracks that a drawn line follows or ends on, and one crack that merges them with the line.

        The merged crack is None if the line adds nothing to them.
        """
        branch, lines = snapped.branch, {crack: Lines(crack.lines_px) for crack in near}
        follows = {crack: line.followed_by(branch) for crack, line in lines.items()}
        pieces, _ = _cut(branch, np.any([np.zeros(len(branch.points), bool), *follows.values()], axis=0))
        parts = {crack for crack in near if follows[crack].any()}
        # Where the snapped line takes a detour beside a crack that it follows, it is still that crack.
        pieces = [
            piece
            for piece in pieces
            if not any(lines[crack].have_beside(piece, 1.2 * stray_px + crack.widest_mask_px / 2) for crack in parts)
        ]
        for crack, line in lines.items():
            reach_px = _JOINING_PX + max(np.median(series.width_px) for series in crack.widths) / 2
            for index, piece in enumerate(pieces):
                is_clear = np.isinf(line.nearest(piece.points, reach_px)[0])
                pieces[index] = replace(piece, measurable=piece.measurable & is_clear)  # a junction reads too wide
                if not is_clear[[0, -1]].all():
                    parts.add(crack)
        sources = tuple(crack for crack in near if crack in parts)
        if not pieces:
            return sources, None
        branches = [*(branch for crack in sources for branch in crack.traced.branches), *pieces]
        outlines = outlines_with([crack.traced for crack in sources], pieces, self._photo.camera.size_px)
        made = EXTENDED if any(DRAWN not in source.changes for source in sources) else DRAWN
        changes = (made,) if snapped.is_on_a_line else (made, NOT_SNAPPED)
        return sources, self._assembled(
            sources[0].number if sources else number, sources, branches, outlines, 1.0, changes
        )
