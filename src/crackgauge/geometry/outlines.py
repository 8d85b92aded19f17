"""Redraw the outlines that define a crack's pixels, when branches are drawn, removed or trimmed."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackgauge.geometry.polyline import runs
from crackgauge.geometry.tracing import Branch, TracedCrack

SLACK_PX = 4  # a mask is ragged, so a line that is painted to cover it is this much wider


def _paint(canvas: np.ndarray, corner: np.ndarray, branches: Sequence[Branch], slack_px: float, value: int) -> None:
    for branch in branches:
        points = np.rint(branch.points - corner).astype(np.int32)
        radii = np.rint((branch.mask_width_px + slack_px - 1) / 2).astype(int)
        for radius in np.unique(radii).tolist():
            pieces = [points[max(run.start - 1, 0) : run.stop] for run in runs(radii == radius)]
            cv2.polylines(canvas, pieces, False, value, max(2 * radius, 1))


def _traced(canvas: np.ndarray, corner: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner.tolist())[0])


def _canvas(points: np.ndarray, margin_px: float, size_px: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    low = np.clip(points.min(axis=0) - margin_px, 0, np.subtract(size_px, 1)).astype(int)
    high = np.clip(points.max(axis=0) + margin_px + 1, 1, size_px).astype(int)
    return np.zeros((high - low)[::-1], np.uint8), low


def outlines_with(
    cracks: Sequence[TracedCrack], drawn: Sequence[Branch], size_px: tuple[int, int]
) -> tuple[np.ndarray, ...]:
    """Return the outlines of these cracks together with the drawn branches, in a photo of `size_px` (width, height)."""
    corners = [outline.reshape(-1, 2) for crack in cracks for outline in crack.outlines]
    points = np.concatenate([*corners, *(branch.points for branch in drawn)])
    canvas, corner = _canvas(points, max(branch.mask_width_px.max() for branch in drawn) + 1, size_px)
    for crack in cracks:
        cv2.fillPoly(canvas, crack.outlines, 1, offset=(-corner).tolist())
    _paint(canvas, corner, drawn, 0, 1)
    return _traced(canvas, corner)


def outlines_without(
    crack: TracedCrack, kept: Sequence[Branch], removed: Sequence[Branch], polygon: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """Return a crack's outlines after erasing the pixels that only `removed` branches cover, and all in `polygon`."""
    canvas, corner = crack.mask.view(np.uint8), np.array([crack.box[1].start, crack.box[0].start])
    gone = np.zeros(canvas.shape, np.uint8)
    _paint(gone, corner, removed, 3 * SLACK_PX, 1)
    _paint(gone, corner, kept, SLACK_PX, 0)
    if polygon is not None:
        cv2.fillPoly(gone, [polygon], 1, offset=(-corner).tolist())
    return _traced(cv2.subtract(canvas, gone, dst=canvas), corner)


def trimmed(crack: TracedCrack, tails_px: Sequence[tuple[float, float]]) -> TracedCrack:
    """Return the crack with its branches shortened. `tails_px` has the lengths to cut from each branch's two ends."""
    branches, bodies, tails = [], [], []
    for branch, (start_px, end_px) in zip(crack.branches, tails_px, strict=True):
        start, stop = round(start_px), len(branch.points) - round(end_px)  # the points lie a pixel apart
        rest = branch.part(slice(start, stop)) if start_px or end_px else branch
        branches.append(rest)
        bodies.append(_inset(rest, at_start=start_px > 0, at_end=end_px > 0))
        tails += [branch.part(slice(start)), branch.part(slice(stop, None))]
    branches.sort(key=lambda branch: -len(branch.points))
    return TracedCrack(tuple(branches), outlines_without(crack, bodies, tails) or crack.outlines)


def _inset(branch: Branch, at_start: bool, at_end: bool) -> Branch:
    """Return the branch shortened by about half its width at each end that was cut.

    The pixels to keep are painted as a thick line with round caps, which would otherwise reach past the cut.
    """
    count = len(branch.points)
    first, last = (min(round((width_px + SLACK_PX) / 2), count // 3) for width_px in branch.mask_width_px[[0, -1]])
    return branch.part(slice(first if at_start else 0, count - last if at_end else count))
