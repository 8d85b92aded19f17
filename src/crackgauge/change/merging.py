"""Merges what several pairs of photos show of one crack (its parts) into one change, counting each stretch once."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.pairs import PairResult, photos_of
from crackgauge.change.results import Change, CrackChange
from crackgauge.change.visits import PhotoKey, VisitPhotos
from crackgauge.geometry.polyline import polyline_length, resample

_STEP_PX, _SAME_GROUND_PX = 6, 12
_MOST, _SMALLEST_COMPARED_SHARE = 0.5, 1 / 3
# The classes of a crack's stretches. Where parts disagree on a stretch, the earlier class here wins: a pair that finds
# the crack at both visits outweighs one that finds it at one.
_PRECEDENCE: tuple[tuple[Change, ...], ...] = (("grown", "unchanged"), ("new",), ("gone",), ("not_covered",))
_SHARED, _ADDED, _LOST = range(3)
_AVERAGED = ("width_before", "width_after", "width_change", "width_change_uncertainty", "slip", "slip_uncertainty")
_MEASURED_NOTES = ("wider", "wider_locally", "longer", "narrower", "shorter")
_NO_FIGURES = dict.fromkeys(field.name for field in fields(CrackChange) if field.name.endswith(("_mm", "_px")))


@dataclass(frozen=True, eq=False)
class _PlacedPart:
    """A part whose stretches are laid out as points in a frame that other parts may share: a face or a photo.

    Attributes:
        pixel: The size of the part's pixel in the frame.
        reach: How near in the frame two points must lie to be the same place.
        classes: The class of each point's stretch.
        lengths_px: The length of crack that each point stands for.
    """

    part: CrackChange
    frame: Hashable
    pixel: float
    reach: float
    points: np.ndarray
    classes: np.ndarray
    lengths_px: np.ndarray


def _frame(visits: Sequence[VisitPhotos], photo: PhotoKey) -> Hashable:
    face = visits[photo.visit - 1].faces.get(photo.file)
    return (photo.visit, face.name) if face and len(face.photos) > 1 else (photo,)


def _placed(part: CrackChange, paired: PairResult, side: int, visits: Sequence[VisitPhotos]) -> _PlacedPart:
    """Place a part's stretches on the face, or else the photo, of the earlier (0) or the later (1) visit."""
    lines = [resample(stretch.points, _STEP_PX) for stretch in part.stretches]
    counts, photo = list(map(len, lines)), paired.photos[side]
    points, pixel, error = np.concatenate(lines), 1.0, 0.0
    if side:
        points, pixel = paired.carry(points), paired.pair.zoom
    if (frame := _frame(visits, photo)) != (photo,):
        placement = visits[photo.visit - 1].faces[photo.file].placements[photo.file]
        pixel *= float(np.nanmedian(placement.resolution(points)))
        points, error = np.nan_to_num(placement.to_plane(points), nan=-1e9), placement.error
    reach = (_SAME_GROUND_PX + (part.width_before_px or part.width_after_px or 0) / 2) * pixel + 2 * error
    classes = np.repeat([stretch.change for stretch in part.stretches], counts)
    shares = np.repeat([polyline_length(line) / len(line) for line in lines], counts)
    return _PlacedPart(part, frame, pixel, reach, points, classes, shares * (part.length_px or 0) / shares.sum())


class _Parts:
    """The parts of one crack, the finest first, with the length of each that no better part covers.

    Attributes:
        own_px: Those lengths in each part's pixels, with a column for each class of `_PRECEDENCE`.
        leading: The parts that are the best view of most of what they compared.
    """

    def __init__(self, placed: Sequence[_PlacedPart]) -> None:
        placed = sorted(placed, key=lambda each: (each.part.width_change_uncertainty_px or np.inf) * each.pixel)
        self.parts, self.pixels = [each.part for each in placed], np.array([each.pixel for each in placed])
        self.own_px = np.zeros((len(placed), len(_PRECEDENCE)))
        is_most = np.zeros(self.own_px.shape, bool)
        taken: list[tuple[_PlacedPart, int, KDTree]] = []
        for column, classes in enumerate(_PRECEDENCE):
            for row, each in enumerate(placed):
                if not (is_in := np.isin(each.classes, classes)).any():
                    continue
                points, lengths_px = each.points[is_in], each.lengths_px[is_in]
                is_taken = np.zeros((len(_PRECEDENCE), len(points)), bool)
                for other, its_column, tree in taken:
                    if other is not each and other.frame == each.frame:
                        is_taken[its_column] |= tree.query(points)[0] <= max(each.reach, other.reach)
                is_most[row, column] = lengths_px[~is_taken.any(axis=0)].sum() > _MOST * lengths_px.sum()
                # A new tip starts where another part's old crack ends, and must not lose its length within reach of it.
                is_repeat = is_taken[column] if column in (_ADDED, _LOST) else is_taken.any(axis=0)
                self.own_px[row, column] = lengths_px[~is_repeat].sum()
                taken.append((each, column, KDTree(points)))
        self.leading = [part for part, leads in zip(self.parts, is_most[:, _SHARED], strict=True) if leads]
        # A stretch is added or lost only if its own pair says so, and no other pair finds most of it at both visits.
        for column, change, note in (_ADDED, "new", "longer"), (_LOST, "gone", "shorter"):
            says_so = [part.change == change or note in part.notes for part in self.parts]
            self.own_px[:, column] *= is_most[:, column] & says_so

    def _values(self, name: str, unit: str) -> np.ndarray:
        values = np.array([getattr(part, f"{name}_{unit}") for part in self.parts], float)
        return values * self.pixels if unit == "px" else values

    def figures(self) -> dict[str, float]:
        """Return the whole crack's figures, with pixels in the frame's unit, and NaN for what is unknown.

        The parts' errors may be alike, as from one lens, so an uncertainty is averaged and does not shrink.
        """
        own_px, figures = self.own_px, {}
        is_shared = own_px[:, _SHARED].any()
        lengths = self.pixels * (own_px[:, _SHARED] if is_shared else own_px.sum(axis=1))
        for unit in ("px", "mm"):
            for name in _AVERAGED:
                weights = np.isfinite(values := self._values(name, unit)) * lengths
                figures[f"{name}_{unit}"] = np.nan_to_num(values) @ weights / (weights.sum() or np.nan)
            per_px = self._values("length", unit) / [part.length_px for part in self.parts]
            figures[f"length_{unit}"] = own_px.sum(axis=1) @ per_px
            if is_shared and np.isfinite(tips := self._values("length_change_uncertainty", unit)).any():
                moved = tips[own_px[:, [_ADDED, _LOST]].any(axis=1) & np.isfinite(tips)]
                figures[f"length_change_{unit}"] = (own_px[:, _ADDED] - own_px[:, _LOST]) @ per_px
                figures[f"length_change_uncertainty_{unit}"] = np.linalg.norm(moved if len(moved) else np.nanmin(tips))
        return figures

    @property
    def compared_share(self) -> float:
        """The share of the crack's length that some part could compare."""
        lengths = self.pixels @ self.own_px
        return float(lengths[: _LOST + 1].sum() / max(lengths.sum(), 1e-9))

    def verdict(self, opening: float, uncertainty: float, every: Sequence[CrackChange]) -> tuple[Change, list[str]]:
        """Return the crack's class and notes, given its mean opening. `every` includes the parts without stretches."""
        is_shared, is_added, is_lost, _ = (self.own_px.sum(axis=0) > 0).tolist()
        if is_added and not is_shared and not any(part.before_ids and part.change != "new" for part in every):
            return "new", []
        if is_lost and not is_shared and not any(part.after_ids and part.change != "gone" for part in every):
            return "gone", []
        told = {note for part in self.leading if part.change != "not_covered" for note in part.notes}
        is_wider = opening > uncertainty and any("wider" in part.notes for part in self.parts)
        is_wider_locally = not is_wider and bool(told & {"wider", "wider_locally"})
        holds = is_wider, is_wider_locally, is_added, opening < -uncertainty, is_lost
        notes = [note for note, does in zip(_MEASURED_NOTES, holds, strict=True) if does]
        notes += sorted(told - set(_MEASURED_NOTES))
        if is_wider or is_added or any(part.change == "grown" for part in self.leading):
            return "grown", notes
        if self.compared_share < _SMALLEST_COMPARED_SHARE or all(part.change == "not_covered" for part in self.parts):
            reasons = (part.notes for part in self.parts if part.change == "not_covered")
            return "not_covered", list(next(reasons, ["out_of_view"]))
        return "unchanged", notes


def merge_changes(
    parts: Sequence[CrackChange], visits: Sequence[VisitPhotos], pairs: Mapping[tuple[PhotoKey, PhotoKey], PairResult]
) -> CrackChange:
    """Merge the changes that pairs of photos show of one crack between the same two visits.

    The result has the photos, ids, points and pixels of the part that shows the change best, and all in its `parts`.
    """
    drawn = [part for part in parts if part.stretches and part.length_px]
    if len(drawn) < 2:
        best = drawn[0] if drawn else max(parts, key=lambda part: part.length_px or 0)
        return replace(best, parts=tuple(parts) if len(parts) > 1 else ())
    side = min((0, 1), key=lambda side: len({_frame(visits, photos_of(part)[side]) for part in drawn}))
    whole = _Parts([_placed(part, pairs[photos_of(part)], side, visits) for part in drawn])
    in_frame = whole.figures()
    change, notes = whole.verdict(in_frame["width_change_px"], in_frame["width_change_uncertainty_px"], parts)
    # A change that a better view contradicts is not counted, but a person should look at it.
    doubts = [part for part in drawn if part.suspected or part.change in ("grown", "new")]
    doubts = doubts if change in ("unchanged", "not_covered") else []
    alike = doubts or [part for part in drawn if part.change == change] or drawn
    best = min(alike, key=lambda part: (not any(part is each for each in whole.leading), part.urgency))

    pixel = next(pixel for part, pixel in zip(whole.parts, whole.pixels, strict=True) if part is best)
    figures: dict[str, Any] = _NO_FIGURES | {
        name: float(value / pixel if name.endswith("_px") else value)
        for name, value in in_frame.items()
        if np.isfinite(value)
    }
    if change == "grown" and (best.local_width_change_px or "wider_locally" in notes):
        source = "local_width_change" if best.local_width_change_px else "width_change"
        for suffix in ("_mm", "_px", "_uncertainty_mm", "_uncertainty_px"):
            figures[f"local_width_change{suffix}"] = getattr(best, source + suffix)
    return replace(
        best,
        change=change,
        notes=tuple(notes),
        evidence=next((part.evidence for part in whole.parts if part.evidence), None),
        suspected=(best.suspected or "grown") if doubts else None,
        manual=any(part.manual for part in parts),
        candidate=all(part.candidate for part in parts),
        compared_share=whole.compared_share,
        parts=tuple(parts),
        **figures,
    )
