"""Adjusts all the photos of one surface together, so that errors do not add up, and tells whether it is flat.

Each photo gets a homography onto one plane, and each camera a focal length and a radial distortion. Tie points fix
the homographies only up to a common perspective. That is settled by asking that each photo be a view that its camera
could have taken, and weakly that it be square on. Photos that no camera gives, such as those that an editor has
warped, weaken the first demand until they are only square on on average.

Positions in a photo are normalised as in `Projection`: 0 at its centre, with a radius of 1 at its corners.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from crackgauge.maps.features import UNKNOWN_FOCAL_ERROR, Lens
from crackgauge.maps.flatness import Misfits
from crackgauge.maps.links import MOST_TIES, Link
from crackgauge.maps.solver import Terms, solve
from crackgauge.maps.ties import (
    OUTLIER,
    ROUGH_TIE,
    TILT,
    Ties,
    as_pairs,
    foreshortening,
    graph_of,
    projected,
    rough_places,
    side_by_side,
)

# Standard deviations, in normalised units where they have any.
_DISTORTION = 0.03
_LEAST_TIE = 0.0003
_LEAST_STRETCH, _FIRST_STRETCH, _ANY_STRETCH = 0.002, 0.004, 0.1
_ANY_CHANGE = 3.0


@dataclass(frozen=True, eq=False)
class Surface:
    """The adjusted photos of one surface, with no scale yet. Each array has a row for each photo unless it says not.

    Attributes:
        homographies: From each photo, with its distortion undone, to a plane of no particular size or direction.
        distortions: The coefficient of the squared radius.
        errors: How far nine tie points in ten lie from their partners, over half the photo's diagonal.
        lens_of: The index of each photo's lens.
        lenses: A row for each lens: its likely log focal length, the error of that, and its adjusted log focal length.
        stretch_error: How far the photos typically are from views that a camera could take, as a relative stretch.
        pairs: A row for each overlap, with the indices of its two photos.
        contradicting: For each overlap, whether it contradicts the others.
        is_flat: Whether one plane explains the overlaps.
    """

    homographies: np.ndarray
    distortions: np.ndarray
    errors: np.ndarray
    lens_of: np.ndarray
    lenses: np.ndarray
    stretch_error: float
    pairs: np.ndarray
    contradicting: np.ndarray
    is_flat: bool

    @property
    def reference(self) -> int:
        """The index of the photo with the most overlaps."""
        return int(np.bincount(self.pairs.ravel()).argmax())

    def hops_from(self, photos: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return how many overlaps lie between each photo and the nearest of these, and which one that is."""
        graph = graph_of(self.pairs, len(self.homographies))
        hops, _, nearest = dijkstra(graph, False, photos, return_predecessors=True, unweighted=True, min_only=True)
        return hops, nearest

    def record(self) -> dict[str, Any]:
        """Return the surface as JSON."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Surface":
        """Read what `record` returned."""
        parts: list[Any] = [record[each.name] for each in fields(cls)]
        parts = [np.array(part) if isinstance(part, list) else part for part in parts]
        return cls(*parts)


def view_misfits(homographies: np.ndarray, focals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare photos with the views that a camera could take of the plane.

    Args:
        homographies: The (N, 3, 3) mappings from photos to the plane.
        focals: Each photo's focal length, over half its diagonal.

    Returns:
        Each photo's stretch beyond its camera's foreshortening, as two components, and the plane's slope in it.
    """
    scaled = homographies / homographies[:, 2:, 2:]
    slopes = scaled[:, 2, :2]
    jacobians = scaled[:, :2, :2] - scaled[:, :2, 2:] * slopes[:, None]
    (a, b), (c, d) = (jacobians @ foreshortening(slopes, focals)).transpose(1, 2, 0)
    across, down = a * a + c * c, b * b + d * d
    return np.column_stack([across - down, 2 * (a * b + c * d)]) / (across + down)[:, None], slopes


def adjust(
    sizes_px: Sequence[tuple[int, int]], lenses: Sequence[Lens], links: Mapping[tuple[int, int], Link]
) -> Surface:
    """Place photos on one plane.

    Args:
        sizes_px: Each photo's width and height.
        lenses: Each photo's lens.
        links: The overlaps by the indices of their photos. They must connect all the photos.
    """
    count, ties = len(sizes_px), Ties.of(sizes_px, links)
    problem = _Problem(ties, lenses)
    # The ties are first fitted almost by themselves, which shows their noise and any curvature.
    free, tie_error = problem.start, 4 * ROUGH_TIE
    for _ in range(2):
        free = problem.solved(free, tie_error, _ANY_STRETCH)
        tie_error = max(1.5 * float(np.median(abs(problem.gaps(free)))), _LEAST_TIE)
    values, stretch_error = free, _FIRST_STRETCH
    for _ in range(2):
        values = problem.solved(free if stretch_error > _FIRST_STRETCH else values, tie_error, stretch_error)
        stretches = problem.stretches(values)
        # The median of a two-component error is 1.18 deviations, and the plane and a lens take five of the 2 N.
        typical = float(np.median(stretches)) / 1.18 * (count / max(count - 2.5, count / 2)) ** 0.5
        stretch_error = max(typical, _LEAST_STRETCH)

    lens_of, likely, focal_errors = problem.lens_of, problem.likely, problem.focal_errors
    homographies, distortions, log_focals = problem.unpacked(values)
    alone = problem.rough_misfits
    if stretch_error > _LEAST_STRETCH:  # only then do they matter, and the lens's distortion would hide a corner
        _, alone = rough_places(ties.undistorted(distortions[ties.pairs]), lens_of, likely, focal_errors)
    folded_shares = np.array([link.folded_share for link in links.values()])
    are_originals = bool((focal_errors < UNKNOWN_FOCAL_ERROR).all())
    misfits = Misfits(ties, problem.gaps(free), folded_shares, alone, stretches, are_originals)
    distances = abs(problem.gaps(values))
    if not (is_flat := misfits.is_flat()):  # laying the photos side by side as they are unrolls a column
        (homographies, distances), distortions = side_by_side(ties.pairs, ties.ours, ties.theirs), np.zeros(count)
    return Surface(
        homographies / homographies[:, 2:, 2:],
        distortions,
        ties.errors(distances),
        lens_of,
        np.column_stack([likely, focal_errors, log_focals]),
        stretch_error,
        ties.pairs,
        misfits.contradicting() & is_flat,
        is_flat,
    )


class _Problem:
    """The unknowns and terms of an adjustment.

    The unknowns are eight changes to each photo's rough homography, each lens's distortion, and each lens's log focal
    length.
    """

    def __init__(self, ties: Ties, lenses: Sequence[Lens]) -> None:
        distinct = {lens: index for index, lens in enumerate(dict.fromkeys(lenses))}
        self._ties, self.lens_of = ties, np.array([distinct[lens] for lens in lenses])
        self.likely, self.focal_errors = np.array([(np.log(lens.focal), lens.focal_error) for lens in distinct]).T
        self._rough, self.rough_misfits = rough_places(ties, self.lens_of, self.likely, self.focal_errors)
        self._between = np.linalg.inv(self._rough[ties.pairs[:, 1]]) @ self._rough[ties.pairs[:, 0]]
        self._between /= np.abs(self._between[:, 2:, 2:])
        self._own = np.arange(8 * len(lenses)).reshape(-1, 8)
        self._distortion_at, self._focal_at = self._own.size + np.arange(2 * len(distinct)).reshape(2, -1)
        distortions = self._distortion_at[self.lens_of[ties.pairs]]
        self._of_links = np.column_stack([self._own[ties.pairs].reshape(-1, 16), distortions])
        self._of_photos = np.column_stack([self._own, self._focal_at[self.lens_of]])
        self.start = np.concatenate([np.zeros(self._own.size + len(distinct)), self.likely])

    def solved(self, values: np.ndarray, tie_error: float, stretch_error: float) -> np.ndarray:
        """Return the unknowns that fit best, if ties and cameras' views have these standard deviations."""
        weights = np.sqrt(self._ties.counts / MOST_TIES)[:, None] / tie_error
        tilts = np.exp(self.likely[self.lens_of, None]) / TILT
        terms = [
            Terms(lambda own: as_pairs(self._gaps(own) * weights), self._of_links, OUTLIER),
            Terms(lambda own: self._views(own)[0][:, None] / stretch_error, self._of_photos, OUTLIER),
            Terms(lambda own: (self._views(own)[1] * tilts)[:, None], self._of_photos),
            Terms.near(self._own, 0, _ANY_CHANGE),  # holds the plane's size and direction, which nothing else does
            Terms.near(self._distortion_at, 0, _DISTORTION),
            Terms.near(self._focal_at, self.likely, self.focal_errors),
        ]
        return solve(terms, values, most_steps=8)

    def gaps(self, values: np.ndarray) -> np.ndarray:
        """Return the complex gap between the two points of each tie, in the second photo."""
        return self._gaps(values[self._of_links])

    def stretches(self, values: np.ndarray) -> np.ndarray:
        """Return how far each photo is from a view that its camera could take."""
        return np.asarray(np.linalg.norm(self._views(values[self._of_photos])[0], axis=1))

    def unpacked(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each photo's homography and distortion, and each lens's log focal length."""
        homographies = self._rough @ _changes(values[self._own])
        return homographies, values[self._distortion_at][self.lens_of], values[self._focal_at]

    def _gaps(self, own: np.ndarray) -> np.ndarray:
        ties = self._ties.undistorted(own[:, 16:])
        mappings = np.linalg.inv(_changes(own[:, 8:16])) @ self._between @ _changes(own[:, :8])
        return np.asarray(projected(ties.ours, mappings) - ties.theirs)

    def _views(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return view_misfits(self._rough @ _changes(own[:, :8]), np.exp(own[:, 8]))


def _changes(unknowns: np.ndarray) -> np.ndarray:
    return np.asarray(np.eye(3) + np.column_stack([unknowns, np.zeros(len(unknowns))]).reshape(-1, 3, 3))
