"""Finds the loose ends that point at each other across a small gap."""

import numpy as np

from crackgauge.geometry.centring import Centrelines, steps
from crackgauge.geometry.strands import ranges, unit

GAP_PX = 14.0  # the longest gap between hairlines
GAP_WIDTHS = 2.0  # and how much longer it may be between wider pieces
AIM = np.tan(np.radians(35))


def pair_loose_ends(lines: Centrelines, loose: np.ndarray) -> list[int]:
    """For each end, the end across the gap, or -1. The shortest, best aimed gaps are taken first."""
    strands, ends = lines.strands, np.flatnonzero(loose)
    width_px, length_px = strands.mean(lines.width_px)[ends // 2], strands.counts[ends // 2]
    tips = lines.points[strands.ends[ends]]
    behind = strands.shift(strands.ends[ends], strands.inward[ends] * (steps(width_px) + 14))
    heading = unit(tips - lines.points[behind])
    limit_px = GAP_PX + GAP_WIDTHS * width_px

    a, b = _nearby(tips, limit_px)
    gap = tips[b] - tips[a]
    from_a, from_b = gap / heading[a], -gap / heading[b]  # real: ahead of the tip; imaginary: to its side
    ahead, aside = np.minimum(from_a.real, from_b.real), (np.abs(from_a.imag) + np.abs(from_b.imag)) / 2
    fits = (
        (np.abs(gap) <= np.minimum(np.minimum(limit_px[a], limit_px[b]), length_px[a] + length_px[b]))
        & (ahead > -1)
        & (aside <= AIM * ahead + 2 + np.minimum(width_px[a], width_px[b]) / 4)
        & ((heading[a] / heading[b]).real < -0.3)
    )
    order = np.argsort((np.abs(gap) + 2 * aside)[fits])
    partner = [-1] * len(loose)
    for one, other in zip(ends[a[fits][order]].tolist(), ends[b[fits][order]].tolist(), strict=True):
        if partner[one] < 0 and partner[other] < 0:
            partner[one], partner[other] = other, one
    return partner


def _nearby(points: np.ndarray, limit_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Index pairs (a < b) that include every b within a's limit, found by sorting the points into bands."""
    band_px, stride = 16, 2 * (points.real.max(initial=0) + limit_px.max(initial=0))
    keys = points.imag // band_px * stride + points.real
    order = np.argsort(keys)
    top, bottom = (((points.imag + side * limit_px) // band_px).astype(int) for side in (-1, 1))
    band, asker = ranges(top, bottom - top + 1)
    centre = band * stride + points.real[asker]
    low, high = (np.searchsorted(keys[order], centre + side * limit_px[asker]) for side in (-1, 1))
    found, query = ranges(low, high - low)
    a, b = asker[query], order[found]
    return a[a < b], b[a < b]
