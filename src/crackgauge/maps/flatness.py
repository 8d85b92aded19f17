"""Tells from an adjustment's misfits whether a surface is flat, and which of its overlaps contradict the rest.

Three things betray a surface that is not flat. A curve leaves gaps between tie points that change smoothly across each
overlap. An edge puts one overlap on two planes. And around a corner, each overlap fits two cameras and a plane, but no
one plane fits all the cameras. A step, a kerb or a plant on a flat surface does none of these.
"""

from dataclasses import dataclass

import numpy as np

from crackgauge.maps.ties import Ties, as_pairs

_NEIGHBOURS = 6
_BENT_STRAIN, _FOLDED_SHARE, _BENT_LINKS = 0.025, 0.3, 0.3
_SMOOTH_SHARE, _SMOOTH_STRAIN = 0.5, 0.01
_CLEAR_STRETCH, _ODD_STRETCH, _IMPOSSIBLE_STRETCH = 0.035, 0.08, 0.25
_CORNER_RATIO, _WORST_RATIO, _FEWEST_AROUND_CORNER = 15, 20, 4
_FARTHEST_GAP = 0.02  # over half the photo's diagonal
_OUTLYING = 8  # times what is typical


@dataclass(frozen=True, eq=False)
class Misfits:
    """What one plane leaves unexplained.

    Attributes:
        ties: The overlaps.
        gaps: The complex gap at each tie point, when photos need not be views that a camera could take.
        folded_shares: The share of each overlap that lies on a second plane.
        alone: Each overlap's misfit, as a share of its size, to two cameras' views of a plane of its own.
        stretches: How far each photo is from a view that its camera could take of the common plane.
        are_originals: Whether the photos' metadata show that they are cameras' whole frames.
    """

    ties: Ties
    gaps: np.ndarray
    folded_shares: np.ndarray
    alone: np.ndarray
    stretches: np.ndarray
    are_originals: bool

    def is_flat(self) -> bool:
        """Tell whether one plane explains most of the photos."""
        rows = zip(self.ties.theirs, self.gaps, self.ties.counts, strict=True)
        strains, smooth_shares = np.array([_bending(points[:count], gaps[:count]) for points, gaps, count in rows]).T
        if ((strains > _BENT_STRAIN) | (self.folded_shares > _FOLDED_SHARE)).mean() >= _BENT_LINKS:
            return False
        if (stretch := np.quantile(self.stretches, 0.75, method="lower")) < _CLEAR_STRETCH:
            return True
        # No camera took these views of a plane. They may still be warped crops of a flat one.
        is_curved = np.median(smooth_shares) > _SMOOTH_SHARE and np.median(strains) > _SMOOTH_STRAIN
        # Crops are warped all alike, while a corner leaves the overlaps on either side of it exact.
        is_corner = len(self.stretches) >= _FEWEST_AROUND_CORNER and (
            stretch > _CORNER_RATIO * np.median(self.alone)
            or self.alone.max() > _WORST_RATIO * np.quantile(self.alone, 0.25)
            or (self.are_originals and stretch > _ODD_STRETCH)
        )
        return not (is_curved or is_corner or np.median(self.stretches) > _IMPOSSIBLE_STRETCH)

    def contradicting(self) -> np.ndarray:
        """Tell for each overlap of a flat surface whether it is false, or leads to photos of another plane."""
        gaps = np.median(abs(self.gaps), axis=1)
        is_odd = self.stretches > max(_ODD_STRETCH, _OUTLYING * np.median(self.stretches))
        # One odd photo alone may only have been cropped or zoomed.
        is_beyond = is_odd & (self.stretches > _IMPOSSIBLE_STRETCH)
        is_beyond[self.ties.pairs[is_odd[self.ties.pairs].all(axis=1)]] = True
        leads_beyond = is_beyond[self.ties.pairs].sum(axis=1) == 1
        return np.asarray(leads_beyond | (gaps > max(_FARTHEST_GAP, _OUTLYING * np.median(gaps))))


def _bending(points: np.ndarray, gaps: np.ndarray) -> tuple[float, float]:
    """Return how fast an overlap's gaps typically change between neighbouring ties, and how smooth they are.

    The rate is the surface's slope away from the plane, times the angle between the two views. The smoothness is the
    share of the gaps' variance that a quadratic explains.
    """
    near = np.argsort(abs(points[:, None] - points), axis=1)[:, :_NEIGHBOURS]
    around = as_pairs(points[near] - points[near].mean(axis=1, keepdims=True))
    slopes = np.linalg.pinv(around, rcond=0.2) @ as_pairs(gaps[near])
    x, y = as_pairs(points - points.mean()).T
    quadratic = np.column_stack([x**0, x, y, x * x, x * y, y * y])
    left = gaps - quadratic @ np.linalg.lstsq(quadratic, gaps)[0]
    noise = (abs(left) ** 2).sum() / max(len(gaps) - 6, 1) + 1e-10
    smooth_share = 1 - noise / ((abs(gaps) ** 2).mean() + 1e-10) if len(gaps) > 12 else 0.0
    return float(np.median(np.linalg.norm(slopes, axis=(1, 2)))), float(smooth_share)
