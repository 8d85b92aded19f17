"""Find the dark dip in each brightness profile, and its two edges at half depth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

LADDER_RATIO = 1.35
# Of two dips of like depth the wider is more surely no grain, but a faint stain must not beat a hairline.
WIDTH_PREFERENCE, SURE_WIDTH_PX = 0.2, 16
END_SAMPLES = 3
SHELF_PX, SHELF_LEVEL = 6, 0.2  # a shelf is wider than blur, and above this share of the way up from the floor


@dataclass(frozen=True)
class Search:
    """Which dips to consider: how wide they look, and how far from the profile's middle they lie."""

    narrowest_px: float
    widest_px: float
    reach_px: float

    @classmethod
    def anywhere(cls, length_px: int) -> "Search":
        return cls(2, 0.85 * length_px, max(2, length_px / 6))

    @classmethod
    def near(cls, rough_width_px: float) -> "Search":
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
    extended[:, :margin] = profiles[:, :END_SAMPLES].mean(axis=1, keepdims=True)
    extended[:, margin:-margin] = profiles
    extended[:, -margin:] = profiles[:, -END_SAMPLES:].mean(axis=1, keepdims=True)
    return extended


def find_dips(profiles: Floats, search: Search, rough_width_px: NDArray | None = None) -> Dips:
    """A rough width for each profile, if given, decides whether a dark shelf beside a wide crack is part of it."""
    margin = int(search.widest_px) + 8
    # Samples run down the columns, so that each step below works on long contiguous rows.
    grey = np.ascontiguousarray(extend(profiles, margin).T)
    sums = np.zeros((len(grey) + 1, len(profiles)), np.float32)
    np.cumsum(grey - grey[margin], axis=0, out=sums[1:])
    start, width = _best_boxes(sums, search)
    columns = np.arange(len(profiles))

    def mean(first: NDArray, count: NDArray | float) -> NDArray:
        """The mean over `count` samples from the boundary `first`; both may be fractions."""
        ends = np.clip(np.stack([first, first + count]), 0, len(grey) - 1)
        whole = ends.astype(np.intp)
        below = sums[whole, columns]
        at_ends = below + (ends - whole) * (sums[whole + 1, columns] - below)
        return (at_ends[1] - at_ends[0]) / np.maximum(ends[1] - ends[0], 1e-3) + grey[margin]

    guard, flank = _guard_and_flank(width)
    surface = mean(np.stack([start - guard - flank, start + width + guard]), flank)
    middle = start + (width - 1) / 2
    core = np.stack([np.floor(middle - 0.5), np.floor(middle), np.ceil(middle), np.ceil(middle + 0.5)])
    darkest = grey[core.astype(np.intp), columns].min(axis=0)
    # A wide crack's floor is rough, so there its darkest sample is not its level.
    roughness = np.clip((width - 4) / 6, 0, 1)
    floor = darkest + roughness * (mean(start + 0.2 * width, 0.6 * width) - darkest)

    def edges_at(share: float) -> NDArray:
        levels = (floor + share * (surface - floor)).astype(np.float32)
        before = _edge(grey, np.ceil(middle).astype(np.intp), -1, levels[0], width)
        after = _edge(grey, np.floor(middle).astype(np.intp), 1, levels[1], width)
        return np.stack([np.minimum(before, middle - 0.25), np.maximum(after, middle + 0.25)])

    edges = edges_at(0.5)
    gap = edges[1] - edges[0]
    if rough_width_px is not None and (gap > rough_width_px + SHELF_PX).any():
        # A stain or a chip, darker than half depth: the crack ends at an earlier step, and the shelf is its surface.
        inner = edges_at(SHELF_LEVEL)
        nearer = np.abs(inner[1] - inner[0] - rough_width_px) < (gap - rough_width_px) / 2
        shelf = nearer & (gap > rough_width_px + SHELF_PX) & (np.abs(edges - inner) > SHELF_PX)
        surface = np.where(shelf, mean(inner + np.array([[-4.5], [2.5]]), 3), surface)
        edges = edges_at(0.5)
    return Dips((edges - margin).astype(np.float32), surface.astype(np.float32), floor.astype(np.float32))


def _guard_and_flank(width: NDArray) -> tuple[NDArray, NDArray]:
    """The samples skipped beside a box, where its edge is blurred, and those then taken as sound surface."""
    return 1 + np.minimum(width // 4, 2 + width // 8), 3 + width // 4


def _best_boxes(sums: Floats, search: Search) -> tuple[NDArray, NDArray]:
    """The first sample and the width of the box that is darkest against both of its flanks."""
    length = len(sums) - 1
    scores, starts, widths = [], [], []
    ladder = np.array(search.ladder_px())
    for width, guard, flank in np.column_stack([ladder, *_guard_and_flank(ladder)]).tolist():
        centred = (length - width) / 2
        reach = search.reach_px + 0.15 * width
        first = max(int(np.ceil(centred - reach)), guard + flank)
        last = length - width - first
        flanks = sums[flank:] - sums[:-flank]
        before = flanks[first - guard - flank : last - guard - flank + 1]
        after = flanks[first + width + guard : last + width + guard + 1]
        inside = sums[first + width : last + width + 1] - sums[first : last + 1]
        # Mostly the darker flank, or a shadow's edge would pass for a crack.
        contrast = (0.8 * np.minimum(before, after) + 0.1 * (before + after)) / flank - inside / width
        start = np.arange(first, last + 1)
        off_centre = (start - centred) / (reach + width / 2)
        preference = min(width, SURE_WIDTH_PX) ** WIDTH_PREFERENCE * (1 - 0.5 * off_centre**2)
        scores.append(contrast * preference.astype(np.float32)[:, None])
        starts.append(start)
        widths.append(np.full(len(start), width))
    best = np.concatenate(scores).argmax(axis=0)
    return np.concatenate(starts)[best], np.concatenate(widths)[best]


def _edge(grey: Floats, inside: NDArray, outwards: int, level: Floats, width: NDArray) -> NDArray:
    """Where each profile rises through its level for good: a bright grain inside the crack does not end it."""
    columns = np.arange(grey.shape[1])
    limit = (0.75 * width + 2).astype(np.intp)
    steps = np.arange(limit.max() + 2)[:, None]
    darkness = level - grey[np.clip(inside + outwards * steps, 0, len(grey) - 1), columns]
    last_dark = np.where(steps <= limit, darkness, -1).cumsum(axis=0)[:-1].argmax(axis=0)
    dark, bright = darkness[last_dark, columns], darkness[last_dark + 1, columns]
    return inside + outwards * (last_dark + np.clip(dark / np.maximum(dark - bright, 1e-6), 0, 1))
