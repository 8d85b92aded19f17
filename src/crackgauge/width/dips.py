"""Find the dip (the dark trough) that a crack makes in a brightness profile, and the dip's two edges at half depth.

A profile is a row of grey values sampled across the crack. It often holds dips of several sizes, such as a hairline
inside a damp stain. Sliding windows (boxes) of many widths are therefore scored by their contrast: how much darker
each is than the surface on both sides (its flanks). Every box width at which that contrast peaks could be the crack's,
but a wide box wins only if it is as dark as an open crack of its width would be.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from crackgauge.geometry.packed import ranges

Floats = NDArray[np.float32]

BOX_WIDTHS_PX = np.unique(np.rint(2 * 1.35 ** np.arange(32)).astype(int))
# An open crack that is wide enough to show its floor is dark. So a wide box's score is weighted by its contrast:
# each of these contrasts gets the matching weight.
WIDE_CONTRASTS, WIDE_WEIGHTS = (0.3, 0.48, 0.62), (0.22, 0.5, 1.4)
HAIRLINE_BOX_PX, RESOLVED_BOX_PX = 3, 9  # the weight fades in between these two box widths
PEAK_TOLERANCE = 1.04  # a hairline in a soft stain makes only a shoulder in the contrast, which counts as a peak
# Contrast inside a dark crack is noise, so it is never divided by less than this share of the surface's brightness.
DARKEST_FLANK = 0.6
END_SAMPLES = 3
_OUTWARDS = np.array([[-1], [1]])
_END_MEAN = np.full((END_SAMPLES, 1), 1 / END_SAMPLES, np.float32)


@dataclass(frozen=True)
class DipSearch:
    """The limits of a search for the crack's dark trough (dip) in a brightness profile across the crack.

    The limits are the dip's least and greatest width, and its greatest distance from the profile's middle.
    """

    narrowest_px: float
    widest_px: float
    reach_px: float

    @classmethod
    def anywhere(cls, length_px: int) -> "DipSearch":
        """Return search limits that allow a crack of any width near the middle of a profile of this length."""
        return cls(2, 0.85 * length_px, max(2, length_px / 6))

    @classmethod
    def within(cls, mask_width_px: float) -> "DipSearch":
        """Return search limits for a crack anywhere inside its mask, from a hairline up to twice the mask's width."""
        return cls(max(2, mask_width_px / 50), 2 * mask_width_px, 0.45 * mask_width_px)


@dataclass(frozen=True)
class Dips:
    """The crack's dark trough (dip) in each of n brightness profiles across a crack.

    Arrays of shape (2, n) hold the side before the dip, then the side after it.

    Attributes:
        edges_px: Where the profile crosses half of the dip's depth, counted from the profile's first sample.
        surface: The grey value beside the dip.
        floor: The grey value at the dip's bottom.
    """

    edges_px: Floats
    surface: Floats
    floor: Floats

    @property
    def gap_px(self) -> Floats:
        """The distance between each dip's two edges: the full width of the dark trough at half its depth."""
        return self.edges_px[1] - self.edges_px[0]

    @property
    def depth(self) -> Floats:
        """How much darker each dip's bottom is than the surface beside it, from 0 (no darker) to 1 (black)."""
        surface = self.surface.mean(axis=0)
        return np.clip((surface - self.floor) / np.maximum(surface, 1e-3), 0, 1)


def profile_length_px(rough_width_px: float) -> int:
    """Return how many pixels to sample across a crack of roughly this width.

    The number is odd, and leaves room for errors in the crack's position and width, and for surface on both sides.
    """
    return 2 * max(15, round(1.4 * rough_width_px + 9)) + 1


def extend(profiles: Floats, margin: int) -> Floats:
    """Pad each row of grey values with `margin` samples at both ends, equal to the mean of that end's last few."""
    extended = np.empty((len(profiles), profiles.shape[1] + 2 * margin), np.float32)
    extended[:, :margin] = profiles[:, :END_SAMPLES] @ _END_MEAN
    extended[:, margin:-margin] = profiles
    extended[:, -margin:] = profiles[:, -END_SAMPLES:] @ _END_MEAN
    return extended


def find_dips(profiles: Floats, search: DipSearch) -> Dips:
    """Find the crack's dark trough (dip) in each row of grey values, without regard to the other rows."""
    boxes = BoxContrasts(profiles, search)
    return boxes.dips(opening_size(boxes.dark))


def opening_size(contrast: Floats) -> NDArray[np.intp]:
    """Choose the sliding window (box) width that fits the open crack, not a stain around it or a grain inside it.

    Args:
        contrast: How much darker than its surroundings the darkest box is, for each of `BOX_WIDTHS_PX` (rows) in each
            brightness profile (columns).

    Returns:
        An index into `BOX_WIDTHS_PX` for each profile.
    """
    is_peak = np.ones(contrast.shape, bool)
    is_peak[:-1] = contrast[1:] <= PEAK_TOLERANCE * contrast[:-1]
    is_peak[1:] &= ~is_peak[:-1]
    width_px = BOX_WIDTHS_PX[: len(contrast), None]
    # A wide box is scored without the darkness that a thinner line inside it adds.
    inner_px = np.maximum.accumulate(is_peak * contrast * width_px)
    own = contrast - (1 - contrast) * np.vstack([0 * inner_px[:1], inner_px[:-1]]) / width_px
    resolved = np.interp(width_px, (HAIRLINE_BOX_PX, RESOLVED_BOX_PX), (0, 1))
    score = contrast * np.interp(own, WIDE_CONTRASTS, WIDE_WEIGHTS) ** resolved
    return np.where(is_peak, score, -np.inf).argmax(axis=0)


class BoxContrasts:
    """The contrast of sliding windows (boxes) of many widths, in each of some brightness profiles across a crack.

    A box is compared with its flanks, which are short runs of samples on either side of it.

    Attributes:
        dark: For each of `BOX_WIDTHS_PX` (rows) and each profile (columns), the greatest share by which a box is
            darker than both of its flanks. It is zero for widths that were not searched.
        bright: The same for boxes that are brighter than both flanks.
    """

    def __init__(self, profiles: Floats, search: DipSearch) -> None:
        self._margin = int(search.widest_px / 2) + 8
        # Samples run down the columns, so that each step works on long contiguous rows.
        self._grey = np.ascontiguousarray(extend(profiles, self._margin).T)
        self._length, self._count = self._grey.shape
        self._columns = np.arange(self._count)
        self._level = (self._grey[0] + self._grey[-1]) / 2  # taken off before summing, to keep the sums' precision
        self._sums = np.zeros((self._length + 1, self._count), np.float32)
        np.cumsum(self._grey - self._level, axis=0, out=self._sums[1:])

        self._start, self._size, centrality = _boxes(self._length, search)
        width = BOX_WIDTHS_PX[self._size]
        guard, flank = _guard_and_flank(width)
        first, count = (
            self._start + np.array([-guard - flank, 0 * width, width + guard]),
            np.array([flank, width, flank]),
        )
        means = self._sums.take(first + count, axis=0)
        means -= self._sums.take(first, axis=0)
        means /= count[..., None].astype(np.float32)
        means += self._level
        before, inside, after = means
        # Compare with the darker flank, or a shadow's edge would pass for a crack.
        darker, least = np.minimum(before, after), DARKEST_FLANK * self._level + 1e-3
        self._darkness = (darker - inside) / np.maximum(darker, least) * centrality
        self.dark = self._best_by_size(self._darkness)
        self.bright = self._best_by_size((inside - np.maximum(before, after)) / np.maximum(inside, least) * centrality)

    def _best_by_size(self, contrast: Floats) -> Floats:
        best = np.zeros((self._size[-1] + 1, self._count), np.float32)
        for size in range(self._size[0], len(best)):
            best[size] = contrast[slice(*np.searchsorted(self._size, [size, size + 1]))].max(axis=0, initial=0)
        return best

    def dips(self, size: NDArray[np.intp]) -> Dips:
        """Return the edges and grey levels of the crack's dark trough (dip) in each brightness profile.

        The dip is taken at the darkest box whose width is `BOX_WIDTHS_PX[size]`, or one size narrower or wider.
        """
        is_near = np.abs(self._size[:, None] - size.clip(self._size[0], self._size[-1])) <= 1
        best = np.where(is_near, self._darkness, -np.inf).argmax(axis=0)
        start, width = self._start[best], BOX_WIDTHS_PX[self._size[best]]
        guard, flank = _guard_and_flank(width)
        surface = self._mean(np.array([start - guard - flank, start + width + guard]), flank)
        middle = start + (width - 1) / 2
        core = np.array([np.floor(middle - 0.5), np.floor(middle), np.ceil(middle), np.ceil(middle + 0.5)], np.intp)
        darkest = self._at(core).min(axis=0)
        # A wide crack's floor is rough, so there its darkest sample is not its level.
        roughness = ((width - 4) / 6).clip(0, 1)
        floor = darkest + roughness * (self._mean(start + 0.2 * width, 0.6 * width) - darkest)
        edges = self._edges(middle, width, ((surface + floor) / 2).astype(np.float32)) - self._margin
        return Dips(edges.astype(np.float32), surface.astype(np.float32), floor.astype(np.float32))

    def _at(self, samples: NDArray) -> Floats:
        return self._grey.take(samples.clip(0, self._length - 1) * self._count + self._columns)

    def _mean(self, first: NDArray, count: NDArray) -> NDArray:
        """Return each profile's mean grey value over `count` samples from `first`. Both may be fractional."""
        ends = np.array([first, first + count]).clip(0, self._length - 1)
        whole = ends.astype(np.intp)
        index = whole * self._count + self._columns
        below = self._sums.take(index)
        at_ends = below + (ends - whole) * (self._sums.take(index + self._count) - below)
        return (at_ends[1] - at_ends[0]) / np.maximum(ends[1] - ends[0], 1e-3) + self._level

    def _edges(self, middle: NDArray, width: NDArray, levels: Floats) -> NDArray:
        """Return the crack's two edges in each profile: where, going outwards, the grey value rises above `levels`.

        The rise must last, so a bright grain inside the crack is not taken for an edge.
        """
        inside = np.array([np.ceil(middle), np.floor(middle)], np.intp)
        limit = (0.75 * width + 2).astype(np.intp)
        steps = np.arange(limit.max() + 1)[:, None, None]
        darkness = levels - self._at(inside + _OUTWARDS * steps)
        last_dark = inside + _OUTWARDS * np.where(steps <= limit, darkness, -1).cumsum(axis=0).argmax(axis=0)
        dark, bright = levels - self._at(np.array([last_dark, last_dark + _OUTWARDS]))
        before, after = last_dark + _OUTWARDS * (dark / np.maximum(dark - bright, 1e-6)).clip(0, 1)
        return np.array([np.minimum(before, middle - 0.25), np.maximum(after, middle + 0.25)])


def _guard_and_flank(width: NDArray) -> tuple[NDArray, NDArray]:
    """Return how many blurred samples to skip beside a window of this width, and how many to average as surface."""
    return 1 + np.minimum(width // 4, 2 + width // 8), 3 + width // 4


@lru_cache(maxsize=32)
def _boxes(length: int, search: DipSearch) -> tuple[NDArray, NDArray, Floats]:
    """List the sliding windows (boxes) to try in a profile of this length.

    Returns each box's first sample, its index in `BOX_WIDTHS_PX`, and a weight that favours boxes near the middle.
    """
    sizes = np.arange(np.searchsorted(BOX_WIDTHS_PX, search.widest_px, "right"))
    sizes = sizes[min(np.searchsorted(BOX_WIDTHS_PX, search.narrowest_px), sizes[-1]) :]
    widths = BOX_WIDTHS_PX[sizes]
    centred, reach = (length - widths) / 2, search.reach_px + 0.1 * widths
    first = np.maximum(np.ceil(centred - reach).astype(int), np.add(*_guard_and_flank(widths)))
    start, owner = ranges(first, np.maximum(length - widths - 2 * first + 1, 0))
    off_centre = (start - centred[owner]) / (reach + widths / 2)[owner]
    return start, sizes[owner], (1 - 0.4 * off_centre[:, None] ** 2).astype(np.float32)
