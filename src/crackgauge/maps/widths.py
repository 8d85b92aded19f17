"""Pools the widths that several photos measured at each point of a face, giving most weight to the best views."""

from dataclasses import dataclass

import numpy as np

from crackgauge.maps.merging import Merged
from crackgauge.maps.traces import Traces
from crackgauge.width.summary import Z_90

_MOST_VIEWS, _NEARLY_AS_GOOD = 5, 1.6  # a view counts if it is at most this much coarser than the best
# The share of a width's variance that differs from view to view. The rest is the method's bias on that kind of crack,
# which no number of views removes. `benchmarks/maps.py` measures it on real views.
INDEPENDENT_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Pooled:
    """The pooled widths at the points of a face's `Traces`. Only the points that were kept have figures.

    Attributes:
        widths: Three columns in the face's pixels: the width, and its 90% interval without the scale's error.
        peaks: The same for the greatest width within a few points.
        mm_per_px: The millimetres in one of the face's pixels by the photos' scales, or NaN without a scale.
        scale_error: The relative standard deviation of that scale, which all views share.
        best: The point of the photo that shows the place best.
        views: The number of photos that show a crack there.
    """

    widths: np.ndarray
    peaks: np.ndarray
    mm_per_px: np.ndarray
    scale_error: np.ndarray
    best: np.ndarray
    views: np.ndarray

    def in_mm(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Convert the `widths` or `peaks` of these points to mm, and widen their intervals by the scale's error."""
        width, low, high = rows[points].T
        below, above = np.hypot([width - low, high - width], Z_90 * width * self.scale_error[points])
        return np.column_stack([width, np.maximum(width - below, 0), width + above]) * self.mm_per_px[points, None]


def pool(traces: Traces, merged: Merged) -> Pooled:
    """Return each merged point's width, as a weighted mean, without outliers, of the views that show it best."""
    is_crack = traces.crack[merged.seen] >= 0
    kept, seen = merged.kept[is_crack], merged.seen[is_crack]
    is_unscaled = np.isnan(traces.mm_per_px)
    order = np.lexsort((traces.smear[seen], is_unscaled[seen], kept))
    kept, seen = kept[order], seen[order]
    points, starts, counts = np.unique(kept, return_index=True, return_counts=True)
    ranks = np.arange(min(_MOST_VIEWS, counts.max(initial=1)))
    views = seen[starts[:, None] + np.minimum(ranks, counts[:, None] - 1)]
    coarser = traces.smear[views] / traces.smear[views[:, :1]]
    counted = (
        (ranks < counts[:, None]) & (coarser <= _NEARLY_AS_GOOD) & (is_unscaled[views] == is_unscaled[views[:, :1]])
    )
    weights = counted / coarser**2
    weights /= weights.sum(axis=1, keepdims=True)

    def at_points(values: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(traces), *values.shape[1:]), values.dtype)
        spread[points] = values
        return spread

    return Pooled(
        widths=at_points(_pooled(traces.widths[views], weights)),
        peaks=at_points(_pooled(traces.peaks[views], weights * (traces.peaks[views, 0] > 0))),
        mm_per_px=at_points((np.where(counted, traces.mm_per_px[views], 0) * weights).sum(axis=1)),
        scale_error=at_points((traces.scale_error[views] * weights).sum(axis=1)),
        best=at_points(views[:, 0]),
        views=at_points(counts),
    )


def _pooled(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pool (points, views, 3) widths with their intervals' ends into (points, 3). A point with no weight gets zeros."""
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
    widths, low, high = rows.astype(float).transpose(2, 0, 1)
    width = _midmean(widths, weights)
    share_of_one = (weights**2).sum(axis=1)  # 1 for a single view, and 1 / n for n equal ones
    variances = (weights * np.array([widths - low, high - widths])).sum(axis=2) ** 2
    # Views that differ by more than their intervals allow widen the interval instead.
    scatter = Z_90**2 * (weights * (widths - width[:, None]) ** 2).sum(axis=1) / np.maximum(1 - share_of_one, 1e-9)
    independent = np.maximum(INDEPENDENT_SHARE * variances, scatter * (share_of_one < 1 - 1e-6))
    below, above = np.sqrt((1 - INDEPENDENT_SHARE) * variances + share_of_one * independent)
    return np.column_stack([width, np.maximum(width - below, 0), width + above])


def _midmean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's mean over the middle half of its weights, which add up to 1. One outlier hardly moves it."""
    order = values.argsort(axis=1)
    values, weights = np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1)
    ends = weights.cumsum(axis=1)
    return 2 * ((ends.clip(0.25, 0.75) - (ends - weights).clip(0.25, 0.75)) * values).sum(axis=1)
