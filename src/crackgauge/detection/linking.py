"""Joins the pieces of one crack across faint stretches and small occlusions.

Two pieces are joined when the tip of one points at the other, and the network's logits along the best path between
them, summed over the path, fall only a little short of the threshold. So a long gap must nearly show a crack, while a
short one, such as where a cable crosses, may show nothing.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.detection.candidates import CELL_PX, Candidates
from crackgauge.detection.spec import Linking
from crackgauge.detection.tiles import logit

_TIP_PX = 28  # a piece's direction is that of its last stretch of this length
_STEP_PX = 2  # along a path
_TURN_COSTS = np.array([0.5, 0, 0.5])  # of a step to the left, straight on and to the right
_GREATEST_SHORTFALL = 7.0  # in logits; capped, since an object in front of a crack hides it entirely


@dataclass(frozen=True)
class _End:
    """The point where one piece of a crack comes nearest to another piece, with its direction there."""

    point: complex
    heading: complex  # outward; its length is one at a tip, and near zero on the piece's side

    @classmethod
    def near(cls, cell: np.ndarray, logits: np.ndarray, level: float, pieces: np.ndarray) -> "_End":
        reach = _TIP_PX // CELL_PX
        top, left = np.maximum(cell - reach, 0) * CELL_PX
        bottom, right = (cell + reach + 1) * CELL_PX
        rows, columns = np.nonzero(logits[top:bottom, left:right] > level)
        is_own = pieces[(rows + top) // CELL_PX, (columns + left) // CELL_PX] == pieces[tuple(cell)]
        points = (columns + left + 1j * (rows + top))[is_own]
        distances_px = np.abs(points - complex(*(cell[::-1] + 0.5) * CELL_PX - 0.5))
        point = points[distances_px <= CELL_PX].mean()
        behind = point - points[distances_px <= _TIP_PX]
        spread_px = np.abs(behind).mean() + 0.5
        return cls(point, behind.mean() / spread_px)

    def aim_at(self, other: "_End") -> float:
        """Return one for a tip that points straight at the other end, and zero for a side or a tip turned away."""
        gap = other.point - self.point
        return max((self.heading * gap.conjugate()).real / max(abs(gap), 1), 0)


def _nearest_cells(pieces: np.ndarray, reach_px: float) -> np.ndarray:
    """Return the two nearest grid cells of each pair of neighbouring crack pieces.

    The array has shape (pairs, 2, 2), and its last axis holds a cell's row and column.
    """
    distance, nearest = cv2.distanceTransformWithLabels(
        (pieces == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    cells, width = np.flatnonzero(pieces), pieces.shape[1]
    within = np.flatnonzero(distance[:-1].ravel() <= reach_px / CELL_PX / 2)
    ends = cells[np.hstack([nearest.ravel()[[within, within + step]] for step in (1, width)]) - 1]
    ends = ends[:, pieces.flat[ends[0]] != pieces.flat[ends[1]]]
    points = np.stack(np.divmod(ends.T, width), axis=2)
    order = np.argsort(np.hypot(*(points[:, 0] - points[:, 1]).T), kind="stable")
    low, high = np.sort(pieces.flat[ends[:, order]], axis=0).astype(np.int64)
    return points[order[np.sort(np.unique(low * len(cells) + high, return_index=True)[1])]]


def _best_path(logits: np.ndarray, level: float, start: complex, stop: complex, limit: float) -> np.ndarray | None:
    """Return the most crack-like path from `start` to `stop`, or None if its summed shortfall is over `limit`.

    The shortfall is how far the logits lie below `level`. Points are complex numbers, x + iy.
    """
    steps = max(round(abs(stop - start) / _STEP_PX), 1)
    side, step = steps // 3 + 1, (stop - start) / steps
    grid = start + step * (np.arange(steps + 1)[:, None] + 1j * np.arange(-side, side + 1))
    rows, columns = (
        np.rint(part).clip(0, size - 1).astype(int)
        for part, size in zip((grid.imag, grid.real), logits.shape, strict=True)
    )
    # The small second term keeps the path straight where nothing shows.
    cost = (level - logits[rows, columns]).clip(0, _GREATEST_SHORTFALL) + 0.02 * np.abs(np.arange(-side, side + 1))
    if cost[1:].min(axis=1).sum() * abs(step) > limit:  # no path can cost less, and most gaps end here
        return None
    total = np.full((steps + 1, 2 * side + 3), np.inf)
    total[0, side + 1] = 0
    for index in range(1, steps + 1):
        before = total[index - 1]
        total[index, 1:-1] = cost[index] + np.minimum(
            before[1:-1], np.minimum(before[:-2], before[2:]) + _TURN_COSTS[0]
        )
    if total[-1, side + 1] * abs(step) > limit:
        return None
    lanes = [side]
    for before in total[-2::-1]:
        lanes.append(lanes[-1] - 1 + int(np.argmin(before[lanes[-1] : lanes[-1] + 3] + _TURN_COSTS)))
    return grid[np.arange(steps + 1), lanes[::-1]]


def _draw(logits: np.ndarray, path: np.ndarray, value: float) -> None:
    points = np.rint(np.column_stack([path.real, path.imag])).astype(np.int32)
    left, top = np.maximum(points.min(axis=0) - 2, 0)
    right, bottom = points.max(axis=0) + 3
    window = logits[top:bottom, left:right]
    line = cv2.polylines(np.zeros(window.shape, np.uint8), [points - (left, top)], False, 1, 2)
    np.maximum(window, value, out=window, where=line > 0)


def link_pieces(logits: np.ndarray, threshold: float, linking: Linking) -> None:
    """Join each crack's pieces in place, by raising `logits` above the threshold on a thin line across each gap."""
    found, level = Candidates.above(logits, threshold), logit(threshold)
    if len(found) < 2:
        return
    length_px, crack_of = found.axes_px[0], np.arange(len(found))
    paths = []
    for cells in _nearest_cells(found.labels, linking.max_gap_px):
        one, other = pair = found.labels[tuple(cells.T)] - 1
        gap_px = CELL_PX * np.hypot(*(cells[0] - cells[1]))
        if crack_of[one] == crack_of[other] or gap_px > linking.max_gap_share * length_px[pair].sum():
            continue
        start, stop = (_End.near(cell, logits, level, found.labels) for cell in cells)
        aim = (start.aim_at(stop) ** 2 + stop.aim_at(start) ** 2) / 2
        if (path := _best_path(logits, level, start.point, stop.point, linking.max_shortfall * aim)) is not None:
            crack_of[crack_of == crack_of[other]] = crack_of[one]
            paths.append(path)
    for path in paths:
        _draw(logits, path, level + 0.5)
