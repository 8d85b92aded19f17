"""Find the dark dip in each brightness profile, and its two edges at half depth."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from crackgauge.geometry.packed import ranges

Floats = NDArray[np.float32]

LADDER_RATIO = 1.35
# Of two dips of like depth the wider is more surely no grain, but a faint stain must not beat a hairline.
WIDTH_PREFERENCE, SURE_WIDTH_PX = 0.2, 16
END_SAMPLES = 3
SHELF_PX, SHELF_LEVEL = 6, 0.2  # a shelf is wider than blur, and above this share of the way up from the floor
_OUTWARDS = np.array([[-1], [1]])
_END_MEAN = np.full((END_SAMPLES, 1), 1 / END_SAMPLES, np.float32)


@dataclass(frozen=True)
class DipSearch:
    """Which dips to consider: how wide they look, and how far from the profile's middle they lie."""

    narrowest_px: float
    widest_px: float
    reach_px: float

    @classmethod
    def anywhere(cls, length_px: int) -> "DipSearch":
        return cls(2, 0.85 * length_px, max(2, length_px / 6))

    @classmethod
    def near(cls, rough_width_px: float) -> "DipSearch":
        """Around a mask's width, which says little below 5 px and may be a third off above."""
        return cls(max(2, 0.25 * rough_width_px), 1.6 * rough_width_px + 2, 2 + 0.1 * rough_width_px)

    def ladder_px(self) -> list[int]:
        rungs = 1 + int(np.ceil(np.log(self.widest_px / self.narrowest_px) / np.log(LADDER_RATIO)))
        return sorted({round(width) for width in np.geomspace(self.narrowest_px, self.widest_px, rungs)})


@dataclass(frozen=True)
class Dips:
    """One dip a profile. Arrays of shape (2, n) hold the side before the dip, then the side after it."""

    edges_px: Floats
    surface: Floats
    floor: Floats

    @property
    def gap_px(self) -> Floats:
        return self.edges_px[1] - self.edges_px[0]

    @property
    def depth(self) -> Floats:
        """The share of the surface's brightness that the floor lacks."""
        surface = self.surface.mean(axis=0)
        return np.clip((surface - self.floor) / np.maximum(surface, 1e-3), 0, 1)


def profile_length_px(rough_width_px: float) -> int:
    """An odd length that holds the crack, an error in its place and width, and sound surface on both sides."""
    return 2 * max(15, round(1.2 * rough_width_px + 11)) + 1


def extend(profiles: Floats, margin: int) -> Floats:
    """Continue each profile on both sides at the level of its last few samples."""
    extended = np.empty((len(profiles), profiles.shape[1] + 2 * margin), np.float32)
    extended[:, :margin] = profiles[:, :END_SAMPLES] @ _END_MEAN
    extended[:, margin:-margin] = profiles
    extended[:, -margin:] = profiles[:, -END_SAMPLES:] @ _END_MEAN
    return extended


class _Columns:
    """Profiles side by side: their samples run down the columns, so that each step works on long contiguous rows."""

    def __init__(self, profiles: Floats) -> None:
        self.grey = np.ascontiguousarray(profiles.T)
        self.length, self.count = self.grey.shape
        self.every = np.arange(self.count)
        self.base = profiles[:, 0]  # taken off before summing, to keep the sums' precision
        self.sums = np.zeros((self.length + 1, self.count), np.float32)
        np.cumsum(self.grey - self.base, axis=0, out=self.sums[1:])

    def at(self, samples: NDArray, columns: NDArray) -> Floats:
        return self.grey.take(samples.clip(0, self.length - 1) * self.count + columns)

    def mean(self, first: NDArray, count: NDArray | float) -> NDArray:
        """The mean over `count` samples from the boundary `first`; both may be fractions."""
        ends = np.array([first, first + count]).clip(0, self.length - 1)
        whole = ends.astype(np.intp)
        index = whole * self.count + self.every
        below = self.sums.take(index)
        at_ends = below + (ends - whole) * (self.sums.take(index + self.count) - below)
        return (at_ends[1] - at_ends[0]) / np.maximum(ends[1] - ends[0], 1e-3) + self.base

    def edges(self, columns: NDArray, middle: NDArray, width: NDArray, levels: NDArray) -> NDArray:
        """Where these profiles rise through their two levels for good: a bright grain in a crack does not end it."""
        inside = np.array([np.ceil(middle), np.floor(middle)], np.intp)
        limit = (0.75 * width + 2).astype(np.intp)
        steps = np.arange(limit.max() + 1)[:, None, None]
        levels = levels.astype(np.float32)
        darkness = levels - self.at(inside + _OUTWARDS * steps, columns)
        last_dark = inside + _OUTWARDS * np.where(steps <= limit, darkness, -1).cumsum(axis=0).argmax(axis=0)
        dark, bright = levels - self.at(np.array([last_dark, last_dark + _OUTWARDS]), columns)
        before, after = last_dark + _OUTWARDS * (dark / np.maximum(dark - bright, 1e-6)).clip(0, 1)
        return np.array([np.minimum(before, middle - 0.25), np.maximum(after, middle + 0.25)])


def find_dips(profiles: Floats, search: DipSearch, rough_width_px: NDArray | None = None) -> Dips:
    """A rough width for each profile, if given, decides whether a dark shelf beside a wide crack is part of it."""
    margin = int(search.widest_px) + 8
    grey = _Columns(extend(profiles, margin))
    start, width = _best_boxes(grey.sums, search)
    guard, flank = _guard_and_flank(width)
    surface = grey.mean(np.array([start - guard - flank, start + width + guard]), flank)
    middle = start + (width - 1) / 2
    core = np.array([np.floor(middle - 0.5), np.floor(middle), np.ceil(middle), np.ceil(middle + 0.5)], np.intp)
    darkest = grey.at(core, grey.every).min(axis=0)
    # A wide crack's floor is rough, so there its darkest sample is not its level.
    roughness = ((width - 4) / 6).clip(0, 1)
    floor = darkest + roughness * (grey.mean(start + 0.2 * width, 0.6 * width) - darkest)

    def edges_at(share: float, columns: NDArray) -> NDArray:
        levels = floor + share * (surface - floor)
        return grey.edges(columns, middle[columns], width[columns], levels[:, columns])

    edges = edges_at(0.5, grey.every)
    gap = edges[1] - edges[0]
    if rough_width_px is not None and len(too_wide := np.flatnonzero(gap > rough_width_px + SHELF_PX)):
        # A stain or a chip, darker than half depth: the crack ends at an earlier step, and the shelf is its surface.
        inner = edges.copy()
        inner[:, too_wide] = edges_at(SHELF_LEVEL, too_wide)
        fits_better = np.abs(inner[1] - inner[0] - rough_width_px) < (gap - rough_width_px) / 2
        has_shelf = fits_better & (np.abs(edges - inner) > SHELF_PX)
        if has_shelf.any():
            surface = np.where(has_shelf, grey.mean(inner + np.array([[-4.5], [2.5]]), 3), surface)
            edges[:, too_wide] = edges_at(0.5, too_wide)
    return Dips((edges - margin).astype(np.float32), surface.astype(np.float32), floor.astype(np.float32))


def _guard_and_flank(width: NDArray) -> tuple[NDArray, NDArray]:
    """The samples skipped beside a box, where its edge is blurred, and those then taken as sound surface."""
    return 1 + np.minimum(width // 4, 2 + width // 8), 3 + width // 4


@lru_cache(maxsize=32)
def _boxes(length: int, search: DipSearch) -> tuple[NDArray, NDArray, Floats]:
    """The first sample and the width of every box to try, and a weight that prefers wide and central ones."""
    ladder = np.array(search.ladder_px())
    centred, reach = (length - ladder) / 2, search.reach_px + 0.15 * ladder
    first = np.maximum(np.ceil(centred - reach).astype(int), np.add(*_guard_and_flank(ladder)))
    start, rung = ranges(first, np.maximum(length - ladder - 2 * first + 1, 0))
    width = ladder[rung]
    off_centre = (start - centred[rung]) / (reach[rung] + width / 2)
    preference = np.minimum(width, SURE_WIDTH_PX) ** WIDTH_PREFERENCE * (1 - 0.5 * off_centre**2)
    return start, width, preference.astype(np.float32)


def _best_boxes(sums: Floats, search: DipSearch) -> tuple[NDArray, NDArray]:
    """The first sample and the width of the box that is darkest against both of its flanks."""
    start, width, preference = _boxes(len(sums) - 1, search)
    guard, flank = _guard_and_flank(width)
    first, count = np.array([start - guard - flank, start, start + width + guard]), np.array([flank, width, flank])
    means = sums.take(first + count, axis=0)
    means -= sums.take(first, axis=0)
    means /= count[..., None].astype(np.float32)
    before, inside, after = means
    # Mostly the darker flank, or a shadow's edge would pass for a crack.
    contrast = 0.8 * np.minimum(before, after) + 0.1 * (before + after) - inside
    best = (contrast * preference[:, None]).argmax(axis=0)
    return start[best], width[best]


Search = DipSearch  # MOVED
