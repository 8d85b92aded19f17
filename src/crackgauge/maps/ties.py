"""The tie points of many overlaps as arrays, and a first placing of their photos that needs no starting guess.

Points are complex numbers x + iy, normalised as in `Projection`: 0 at a photo's centre, and of size 1 at its corners.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from crackgauge.maps.links import MOST_TIES, Link
from crackgauge.maps.solver import Terms, solve
from crackgauge.registration.transforms import similarity
from crackgauge.scale.model import centred

# Standard deviations.
TILT = 0.35  # of the tangent of a hand-held camera's tilt about one axis
ROUGH_TIE = 0.004  # of a tie point, before the lens's distortion is known
OUTLIER = 3.0  # a residual counts for less beyond this many
_ROUGH_FOCAL = 0.2
_ROUGH_TIES = 16
_LEAST_NEARNESS = 0.05


@dataclass(frozen=True, eq=False)
class Ties:
    """The tie points of all overlaps. Each array has a row for each overlap.

    Attributes:
        pairs: The indices of its two photos. The second is the one that shows the overlap smaller.
        ours: `MOST_TIES` points in the first photo. A short row is filled with copies.
        theirs: The same points in the second photo.
        counts: The number of points that are not copies.
    """

    pairs: np.ndarray
    ours: np.ndarray
    theirs: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, sizes_px: Sequence[tuple[int, int]], links: Mapping[tuple[int, int], Link]) -> "Ties":
        """Gather the ties of some links, between photos of these widths and heights."""
        pairs, rows = [], []
        for pair, link in links.items():
            in_each = np.hsplit(link.ties[np.arange(MOST_TIES) % len(link.ties)], 2)
            points = [centred(part, sizes_px[photo]) @ [1, 1j] for photo, part in zip(pair, in_each, strict=True)]
            step = 1 if points[0].std() >= points[1].std() else -1
            pairs.append(pair[::step])
            rows.append(points[::step])
        ours, theirs = np.array(rows).transpose(1, 0, 2).copy()
        return cls(np.array(pairs), ours, theirs, np.array([len(link.ties) for link in links.values()]))

    def undistorted(self, distortions: np.ndarray) -> "Ties":
        """Return the ties as ideal lenses would show them. `distortions` has two coefficients for each overlap."""
        ours, theirs = (
            points * (1 + coefficients[:, None] * (points.real**2 + points.imag**2))
            for points, coefficients in zip((self.ours, self.theirs), distortions.T, strict=True)
        )
        return replace(self, ours=ours, theirs=theirs)

    def errors(self, distances: np.ndarray) -> np.ndarray:
        """Return for each photo the distance that nine of its ties in ten stay within, from those in second photos."""
        zooms = self.ours.std(axis=1, keepdims=True) / self.theirs.std(axis=1, keepdims=True)
        photos = self.pairs.T.ravel()
        rows = np.concatenate([distances * zooms, distances])[np.argsort(photos, kind="stable")]
        return np.array([np.quantile(own, 0.9) for own in np.split(rows, np.cumsum(np.bincount(photos))[:-1])])


def rough_places(
    ties: Ties, lens_of: np.ndarray, log_focals: np.ndarray, focal_errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Place photos as the views that cameras take of a plane.

    Chained homographies soon cross the horizon of the first photo. So each photo's tilt is found first, as the one at
    which it differs from its neighbours only by a shift, a turn and a zoom. Those can be chained safely.

    Args:
        ties: The overlaps, which connect all the photos.
        lens_of: The index of each photo's lens.
        log_focals: The logarithm of each lens's likely focal length, over half the photo's diagonal.
        focal_errors: The standard deviations of those.

    Returns:
        Each photo's homography to the plane, and each overlap's typical misfit as a share of its size.
    """
    count, some = len(lens_of), np.linspace(0, MOST_TIES - 1, _ROUGH_TIES, dtype=int)
    own, focal_at = np.arange(2 * count).reshape(count, 2), 2 * count + np.arange(len(log_focals))
    of_photos = np.column_stack([own, focal_at[lens_of]])
    of_links, ours, theirs = of_photos[ties.pairs].reshape(-1, 6), ties.ours[:, some], ties.theirs[:, some]

    def square_on(unknowns: np.ndarray) -> np.ndarray:
        homographies = np.tile(np.eye(3), (len(unknowns), 1, 1))
        homographies[:, :2, :2] = foreshortening(unknowns[:, :2], np.exp(unknowns[:, 2]), power=-1)
        homographies[:, 2, :2] = unknowns[:, :2]
        return homographies

    def rectified(unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return projected(ours, square_on(unknowns[:, :3])), projected(theirs, square_on(unknowns[:, 3:]))

    def gaps(unknowns: np.ndarray) -> np.ndarray:
        here, there = rectified(unknowns)
        factors, shifts = _similarities(here, there)
        return np.asarray((factors * here + shifts - there) / there.std(axis=1, keepdims=True))

    weights = theirs.std(axis=1, keepdims=True) / ROUGH_TIE
    terms = [
        Terms(lambda unknowns: as_pairs(gaps(unknowns) * weights), of_links, OUTLIER),
        Terms.near(own, 0, np.repeat(TILT / np.exp(log_focals[lens_of]), 2)),
        Terms.near(focal_at, log_focals, np.minimum(focal_errors, _ROUGH_FOCAL)),
    ]
    values = solve(terms, np.concatenate([np.zeros(own.size), log_focals]), most_steps=12)
    places, _ = side_by_side(ties.pairs, *rectified(values[of_links]))
    return places @ square_on(values[of_photos]), np.median(abs(gaps(values[of_links])), axis=1)


def side_by_side(pairs: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Place photos by shifting, turning and zooming each onto a neighbour, outwards from the one with most overlaps.

    Returns each photo's homography, and the distance that is left between the two points of each tie.
    """
    factors, shifts = _similarities(ours, theirs)
    steps = {}
    for (first, second), factor, shift in zip(pairs.tolist(), factors[:, 0], shifts[:, 0], strict=True):
        steps[first, second] = similarity(factor, shift)
        steps[second, first] = np.linalg.inv(steps[first, second])
    order, parents = breadth_first_order(graph_of(pairs, pairs.max() + 1), np.bincount(pairs.ravel()).argmax(), False)
    places = np.tile(np.eye(3), (len(order), 1, 1))
    for photo in order[1:]:
        places[photo] = places[parents[photo]] @ steps[photo, parents[photo]]
    return places, abs(factors * ours + shifts - theirs)


def _similarities(here: np.ndarray, there: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each row of points the factor and the shift that best take them from here to there."""
    around = here - here.mean(axis=1, keepdims=True)
    factors = (around.conj() * there).sum(axis=1, keepdims=True) / (abs(around) ** 2).sum(axis=1, keepdims=True)
    return factors, (there - factors * here).mean(axis=1, keepdims=True)


def foreshortening(slopes: np.ndarray, focals: np.ndarray, power: int = 1) -> np.ndarray:
    """Return the 2 x 2 squeezes that cameras apply to a plane at their photos' centres, or with -1 the inverses.

    A plane whose nearness changes across the photo by `slopes` is tilted by the tangent t = focal x slope. It is then
    foreshortened by sqrt(1 + t²) in that direction.
    """
    tilts = slopes * focals[:, None]
    secants = np.sqrt(1 + (tilts**2).sum(axis=1))[:, None, None]
    along = tilts[:, :, None] * tilts[:, None] / (1 + secants)
    return np.asarray(np.eye(2) - along / secants if power == 1 else np.eye(2) + along)


def graph_of(pairs: np.ndarray, count: int) -> Any:
    """Return the (N, 2) pairs among `count` photos as a sparse matrix."""
    return coo_array((np.ones(len(pairs)), tuple(pairs.T.astype(np.int32))), (count, count)).tocsr()


def projected(points: np.ndarray, homographies: np.ndarray) -> np.ndarray:
    """Apply a homography to each row of points."""
    above, below = (homographies[:, 0] + 1j * homographies[:, 1]).T[..., None], homographies[:, 2].T[..., None]
    x, y = points.real, points.imag
    nearness = np.maximum(below[0] * x + below[1] * y + below[2], _LEAST_NEARNESS)
    return np.asarray((above[0] * x + above[1] * y + above[2]) * (1 / nearness))


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Return complex points as (..., 2) real ones."""
    return np.ascontiguousarray(points).view(np.float64).reshape(*points.shape, 2)
