"""Finds the stretches of a crack that run along other lines, or that lie inside an outline."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgauge.corrections.kinds import Branches
from crackgauge.cracks import MeasuredCrack
from crackgauge.geometry import Branch, resample
from crackgauge.geometry.polyline import runs

# Two tracings of one crack lie this close: in pixels, or as a share of its width where that is more.
_SAME_LINE_PX, _SAME_LINE_WIDTHS = 3.0, 0.4
_LAPSE_PX = 8  # two tracings may part for this long around a grain
# How long a branch must stay close to count as the same line, in multiples of the same-line distance above. Lines
# that cross stay close for 12 such distances only if they meet at under 10 degrees.
_FOLLOWING, _FOLLOWING_TO_AN_END, _CROSSING = 12, 4, 3
_MOST = 0.8
_SAME_CRACK_PX = 4.0  # two models' tracings of one crack lie this close, or within half its width
TIPS_SHARE = 0.2  # of a crack's length; two models may differ by less than this at its tips


class Lines:
    """A set of polylines with a spatial index, for finding where a crack's branches run along them."""

    def __init__(self, lines: Sequence[np.ndarray]) -> None:
        even = [resample(line, 1) for line in lines]
        self.points = np.concatenate(even)
        self._from_an_end_px = np.concatenate(
            [np.minimum(steps, steps[::-1]) for steps in map(np.arange, map(len, even))]
        )
        self.box = (
            (self.points.min(axis=0) - _SAME_LINE_PX).tolist(),
            (self.points.max(axis=0) + _SAME_LINE_PX).tolist(),
        )
        self._tree = KDTree(self.points, balanced_tree=False)

    def nearest(self, points: np.ndarray, within_px: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's distance to the lines, and the index of the nearest of `self.points`.

        The distance is infinite beyond `within_px`.
        """
        return self._tree.query(points, distance_upper_bound=within_px)

    def comes_near(self, points: np.ndarray, within_px: float) -> bool:
        """Return whether any of these points is near the lines. For speed, only every fourth is tried."""
        return bool(np.isfinite(self.nearest(points[::4], within_px)[0]).any())

    def have_beside(self, branch: Branch, within_px: float) -> bool:
        """Return whether the whole branch runs beside the lines, without going past an end or filling a gap."""
        distance_px, index = self.nearest(branch.points, within_px)
        return bool(np.isfinite(distance_px).all() and np.median(self._from_an_end_px[index]) > _SAME_LINE_PX)

    def followed_by(self, branch: Branch) -> np.ndarray:
        """Return a mask of the branch's points where it follows these lines, rather than crossing or passing them."""
        close_px = np.maximum(_SAME_LINE_PX, _SAME_LINE_WIDTHS * branch.mask_width_px)
        is_close = self.nearest(branch.points, close_px.max() + 1)[0] <= close_px
        if not is_close.any():
            return is_close
        count, follows = len(is_close), np.zeros(len(is_close), bool)
        for lapse in runs(~is_close):
            is_close[lapse] = lapse.start > 0 and lapse.stop < count and lapse.stop - lapse.start <= _LAPSE_PX
        for run in runs(is_close):
            distances = _FOLLOWING_TO_AN_END if run.start == 0 or run.stop == count else _FOLLOWING
            most_of_these_px = max(_MOST * len(self.points), _CROSSING * close_px[run].mean())
            needed_px = min(distances * close_px[run].mean(), _MOST * count, most_of_these_px)
            follows[run] = run.stop - run.start >= needed_px
        return follows

    def followed_px(self, branches: Sequence[Branch]) -> int:
        """Return the length in pixels over which the branches follow these lines."""
        return sum(int(self.followed_by(branch).sum()) for branch in branches)


@lru_cache(maxsize=256)
def lines_along(branches: Branches) -> Lines:
    """Return the lines of a correction. They are kept, since each later correction of the photo needs them again."""
    return Lines(list(map(np.array, branches)))


def is_traced_by(crack: MeasuredCrack, lines: Lines) -> bool:
    """Return whether a crack and some lines run together for half the length of the shorter."""
    shorter_px = min(len(crack.points), len(lines.points))
    return crack.may_reach(*lines.box) and lines.followed_px(crack.traced.branches) >= shorter_px / 2


def is_apart(crack: MeasuredCrack, points: np.ndarray, others: Lines | None) -> np.ndarray:
    """Return a mask of the crack's `points` that lie too far from the `others` lines to be the same crack."""
    if others is None:
        return np.ones(len(points), bool)
    return np.isinf(others.nearest(points, max(_SAME_CRACK_PX, crack.widest_mask_px / 2))[0])


class Region:
    """The pixels inside a polygon."""

    def __init__(self, polygon: np.ndarray, size_px: tuple[int, int]) -> None:
        self.corners = np.rint(polygon).astype(np.int32)
        self._last = np.subtract(size_px, 1)
        low, high = (np.clip(corner, 0, self._last) for corner in (self.corners.min(axis=0), self.corners.max(axis=0)))
        self.box = low.tolist(), high.tolist()
        self._inside = np.zeros((high - low + 3)[::-1], np.uint8)  # with a blank rim, for all that lies beyond
        cv2.fillPoly(self._inside[1:-1, 1:-1], [self.corners], 1, offset=(-low).tolist())

    def holds(self, branch: Branch) -> np.ndarray:
        """Return a mask of the branch's points that lie inside the polygon."""
        pixels = np.clip(np.rint(branch.points), 0, self._last) - self.box[0] + 1
        x, y = np.clip(pixels, 0, np.subtract(self._inside.shape[::-1], 1)).astype(int).T
        return self._inside[y, x] > 0
