"""The result of comparing two visits. `changes.json` holds the same fields, which `docs/change.md` describes.

Points are (x, y) in the earlier photo, and pixels are that photo's. Without a scale every `_mm` field is None.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

CHANGES_FORMAT = 1
Change = Literal["new", "grown", "gone", "not_covered", "unchanged"]
CHANGES: tuple[Change, ...] = ("grown", "new", "gone", "not_covered", "unchanged")  # as outputs order them
Evidence = Literal["texture", "dark_line"]


@dataclass(frozen=True)
class Stretch:
    """A part of a crack's centreline, and what became of it."""

    change: Change
    points: np.ndarray = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Movement:
    """How a crack's two sides have moved at one place. Each `_uncertainty` is 2.5 standard deviations."""

    at: tuple[float, float]
    evidence: Evidence  # the dark line gives no slip
    opening_mm: float | None = None
    opening_uncertainty_mm: float | None = None
    slip_mm: float | None = None  # positive if, looking across the crack, the opposite side has moved to the right
    slip_uncertainty_mm: float | None = None
    opening_px: float | None = None
    opening_uncertainty_px: float | None = None
    slip_px: float | None = None
    slip_uncertainty_px: float | None = None


@dataclass(frozen=True, kw_only=True)
class CrackChange:
    """What became of one crack between two visits. A change counts only if it exceeds its `_uncertainty` field."""

    change: Change
    notes: tuple[str, ...] = ()  # how it grew, or why it is not covered
    evidence: Evidence | None = None  # what `width_change_mm` was read from
    suspected: Literal["new", "grown", "gone"] | None = None  # a change too doubtful to count
    before_file: str | None = None
    after_file: str | None = None
    before_ids: tuple[int, ...] = ()  # several, where the model found one crack in pieces
    after_ids: tuple[int, ...] = ()
    manual: bool = False
    candidate: bool = False  # neither visit grades it, so a person should check that it is a crack
    compared_share: float = 0.0
    at: tuple[float, float] | None = None  # where it changed most
    after_at: tuple[float, float] | None = None  # that place in the later photo
    width_before_mm: float | None = None
    width_after_mm: float | None = None
    width_change_mm: float | None = None
    width_change_uncertainty_mm: float | None = None
    local_width_change_mm: float | None = None
    local_width_change_uncertainty_mm: float | None = None
    slip_mm: float | None = None  # the whole crack's mean
    slip_uncertainty_mm: float | None = None
    length_mm: float | None = None
    length_change_mm: float | None = None
    length_change_uncertainty_mm: float | None = None
    width_before_px: float | None = None
    width_after_px: float | None = None
    width_change_px: float | None = None
    width_change_uncertainty_px: float | None = None
    local_width_change_px: float | None = None
    local_width_change_uncertainty_px: float | None = None
    slip_px: float | None = None
    slip_uncertainty_px: float | None = None
    length_px: float | None = None
    length_change_px: float | None = None
    length_change_uncertainty_px: float | None = None
    stretches: tuple[Stretch, ...] = field(default=(), repr=False)
    movements: tuple[Movement, ...] = field(default=(), repr=False)  # along the crack

    @property
    def is_to_check(self) -> bool:
        """Whether a person should check this: a doubtful change, or a doubtful line that seems new or grown."""
        return self.suspected is not None or (self.candidate and self.change in ("new", "grown"))

    @property
    def urgency(self) -> tuple[Any, ...]:
        """A sort key that puts the largest growth first, and doubtful lines (candidates) last."""
        widening = max(
            self.width_change_mm or self.width_change_px or 0,
            self.local_width_change_mm or self.local_width_change_px or 0,
        )
        return self.candidate, CHANGES.index(self.change), -widening * (self.change == "grown"), -(self.length_px or 0)


@dataclass(frozen=True, kw_only=True)
class PhotoPair:
    """Two photos, one of each visit, that were compared."""

    before_file: str
    after_file: str
    before_captured_at: str | None
    after_captured_at: str | None
    mm_per_px: float | None
    scale: str | None  # where it came from
    same_photo: bool
    overlap: float  # the share of the earlier photo that the later one shows
    zoom: float  # the later photo's pixels for one of the earlier photo's
    homography: tuple[tuple[float, ...], ...]  # the best plane mapping from the earlier photo to the later


@dataclass(frozen=True, kw_only=True)
class UnpairedPhoto:
    """A photo that could not be compared, and why."""

    visit: Literal["before", "after"]
    file: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `crackgauge.compare`.

    `cracks` holds the cracks that at least one visit grades. `candidates` holds the lines that the model doubts, and
    that neither visit grades.
    """

    cracks: tuple[CrackChange, ...]
    pairs: tuple[PhotoPair, ...]
    unpaired: tuple[UnpairedPhoto, ...] = ()
    warnings: tuple[str, ...] = ()
    candidates: tuple[CrackChange, ...] = ()

    def count(self, change: Change) -> int:
        """Return how many of the `cracks` have this class."""
        return sum(crack.change == change for crack in self.cracks)
