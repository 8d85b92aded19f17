"""Gives an adjusted surface its millimetres and its final tilt, from the scales that some of its photos have.

Five unknowns change the plane: its size, two components of stretch and two of perspective. They are fitted to the
cameras' views and to the scales together, and their covariance gives the error of each photo's new scale.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from crackgauge.maps.adjustment import Surface, view_misfits
from crackgauge.maps.ties import TILT
from crackgauge.registration.transforms import similarity, spread_points
from crackgauge.scale import Scale
from crackgauge.scale.model import Projection, centre_px, half_diagonal_px

# Relative standard deviations.
_PLACING_ERROR = 0.002  # of a length that is compared between a photo's own scale and the plane
_HOP_ERROR = 0.004  # that each overlap adds, on a surface with a little relief
_AGREEMENT_DEVIATIONS, _LEAST_DISAGREEMENT = 3, 0.03
_CONTRADICTION = 13.3  # the chi-squared of four unknowns that chance exceeds once in a hundred times
_WARPED_STRETCH = 0.02
_PLANE_UNKNOWNS = 5
_MOST_TILT_SOURCES = 12


@dataclass(frozen=True, eq=False)
class OwnScale:
    """A scale that a photo has by itself.

    Attributes:
        rank: 0 if it was measured on the surface, 1 if it was stated, and 2 if it was copied from another photo. Only
            the scales of the best rank give a face its size, and the rest are checked against them.
    """

    scale: Scale
    rank: int

    @property
    def knows_tilt(self) -> bool:
        """Whether it gives the surface's tilt too, as a marker, a rectangle or an orthophoto does."""
        return not self.scale.is_uniform or self.scale.source == "georeference"

    @property
    def centre_px(self) -> np.ndarray:
        """The pixel at which it holds best."""
        if self.scale.known_between_px:
            return np.asarray(np.mean(self.scale.known_between_px, axis=0))
        if not self.scale.supported_mm:
            return centre_px(self.scale.projection.size_px)
        grid = spread_points(self.scale.projection.size_px[::-1])
        return np.asarray(
            grid[np.nanargmin(np.linalg.norm(self.scale.to_mm(grid) - self.scale.supported_mm[0][:2], axis=1))]
        )

    def comparison(self) -> tuple[Callable[[Projection], np.ndarray], np.ndarray]:
        """Return a function that tells how a projection differs from this scale, and the covariance of its result.

        The result holds the log ratio of each length that the scale knows.
        """
        scale, centre = self.scale, self.centre_px
        if self.knows_tilt:  # short lengths in three directions, at four places around the marker
            reach_px = 0.15 * half_diagonal_px(scale.projection.size_px)
            if scale.supported_mm:
                reach_px = min(0.25 * scale.supported_mm[0][2] / scale.mm_per_px, 3 * reach_px)
            places = centre + reach_px * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
            steps = np.array([[1, 0.5, -0.5], [0, 0.75**0.5, 0.75**0.5]])

        def log_lengths(projection: Projection) -> np.ndarray:
            if self.knows_tilt:
                return np.asarray(np.log(np.linalg.norm(projection.jacobians(places) @ steps, axis=1)).ravel())
            if scale.known_between_px:
                return np.log([math.dist(*projection.to_mm(scale.known_between_px))])
            sizes = np.log(projection.pixel_sizes(centre)[0])
            # A distance gives the pixel's size in the one direction that a tilt does not foreshorten.
            return sizes[:1] if scale.source == "distance" else sizes.mean(keepdims=True)

        known = log_lengths(scale.projection)
        covariance = scale.base_error**2 + _PLACING_ERROR**2 * np.eye(len(known))
        for deviation in scale.deviations if self.knows_tilt else ():
            moved = np.nan_to_num(log_lengths(deviation) - known, nan=1)
            covariance += np.outer(moved, moved)
        return lambda projection: np.nan_to_num(log_lengths(projection) - known, nan=10), covariance


@dataclass(frozen=True, eq=False)
class ScaledPlane:
    """A surface in millimetres.

    Attributes:
        scales: The scale of each photo. All map to the same plane.
        sources: The photos whose own scales gave its size.
        nearest: For each photo, the nearest of those.
        hops: The number of overlaps between each photo and that one.
        disagreements: For each photo whose own scale contradicts the plane, the plane's lengths over its own.
        is_settled: Whether most of the best scales agree. Otherwise the size is their mean, and in doubt.
    """

    scales: list[Scale]
    sources: list[int]
    nearest: np.ndarray
    hops: np.ndarray
    disagreements: dict[int, float]
    is_settled: bool


def projections_of(surface: Surface, sizes_px: Sequence[tuple[int, int]]) -> list[Projection]:
    """Return the mapping of each photo to the surface's plane."""
    return [
        Projection(size_px, tuple(homography.ravel().tolist()), (distortion, 0.0))
        for size_px, homography, distortion in zip(
            sizes_px, surface.homographies, surface.distortions.tolist(), strict=True
        )
    ]


def scale_plane(surface: Surface, sizes_px: Sequence[tuple[int, int]], own: Mapping[int, OwnScale]) -> ScaledPlane:
    """Give a flat surface its millimetres.

    Args:
        surface: The adjusted photos.
        sizes_px: Their widths and heights.
        own: The scales that at least one of them has, by the photo's index.
    """
    projections = projections_of(surface, sizes_px)
    compared = {photo: each.comparison() for photo, each in own.items()}
    hop_error = math.hypot(_HOP_ERROR, float(np.median(surface.errors)))

    def log_ratios(change: np.ndarray) -> dict[int, float]:
        return {
            photo: float(differ(projections[photo].followed_by(change)).mean())
            for photo, (differ, _) in compared.items()
        }

    def disagreeing(ratios: Mapping[int, float], sources: list[int], middle: float) -> set[int]:
        hops, _ = surface.hops_from(sources[:1])
        errors = {photo: math.sqrt(covariance.mean()) for photo, (_, covariance) in compared.items()}
        known = min(errors[photo] for photo in sources) ** 2 + surface.stretch_error**2 / len(sizes_px)
        return {
            photo
            for photo, ratio in ratios.items()
            if abs(ratio - middle)
            > max(
                _AGREEMENT_DEVIATIONS * math.sqrt(errors[photo] ** 2 + known + hops[photo] * hop_error**2),
                _LEAST_DISAGREEMENT,
            )
        }

    best_rank = min(each.rank for each in own.values())
    best = [photo for photo, each in own.items() if each.rank == best_rank]
    ratios = log_ratios(np.eye(3))
    median = np.median([ratios[photo] for photo in best])
    best.sort(key=lambda photo: abs(ratios[photo] - median))
    plane = _Plane(surface, projections, own, compared)
    # One scale sets the tilt and size at which the others are judged, so that a wrong one cannot bend the plane.
    change, deviations = plane.fit(best[:1])
    ratios = log_ratios(change)
    outliers = disagreeing(ratios, best, ratios[best[0]])
    sources = [photo for photo in best if photo not in outliers]
    # Figures that were stated for photos from different distances say nothing of which distance was meant.
    is_settled = 2 * len(sources) > len(best) if best_rank == 0 else len(sources) >= 0.8 * len(best)
    if not is_settled:
        sources = best
    elif len(sources) > 1:
        change, deviations = plane.fit(sources)
    ratios = log_ratios(change)
    middle = float(np.mean([ratios[photo] for photo in sources]))
    spread = float(np.std([ratios[photo] for photo in sources], ddof=len(sources) > 1))
    if not is_settled:
        resize = similarity(complex(math.exp(-middle)))
        change, deviations, ratios = (
            resize @ change,
            [resize @ each for each in deviations],
            log_ratios(resize @ change),
        )
        outliers = {photo for photo in outliers | set(best) if abs(ratios[photo]) > _LEAST_DISAGREEMENT / 2}
    hops, nearest = surface.hops_from(sources)
    scales = []
    for photo, projection in enumerate(projections):
        placed = _normalised(projection.followed_by(change))
        mm_per_px = math.sqrt(abs(np.linalg.det(placed.jacobians(centre_px(placed.size_px))[0])))
        # The fit's covariance counts every source as independent, but one ruler or rangefinder may have given them all.
        shared = own[nearest[photo]].scale.base_error * math.sqrt(1 - 1 / len(sources))
        error = math.sqrt(hops[photo] * hop_error**2 + max(shared, spread) ** 2)
        moved = tuple(_normalised(projection.followed_by(each)) for each in deviations)
        scales.append(Scale("face", "", mm_per_px, placed, error, moved))
    return ScaledPlane(
        scales, sorted(sources), nearest, hops, {each: math.exp(ratios[each]) for each in sorted(outliers)}, is_settled
    )


def _normalised(projection: Projection) -> Projection:
    """Return the same mapping with a nearness of 1 at the photo's centre."""
    return replace(projection, homography=tuple(entry / projection.homography[8] for entry in projection.homography))


class _Plane:
    """Fits the change of a surface's plane that suits both the cameras' views and some scales."""

    def __init__(
        self,
        surface: Surface,
        projections: Sequence[Projection],
        own: Mapping[int, OwnScale],
        compared: Mapping[int, tuple[Callable[[Projection], np.ndarray], np.ndarray]],
    ) -> None:
        self._surface, self._projections, self._own, self._compared = surface, projections, own, compared
        centres = surface.homographies[:, :2, 2] @ [1, 1j]
        radius = abs(centres - centres.mean()).max() + np.median(np.linalg.norm(surface.homographies[:, :2, 0], axis=1))
        self._to_unit = similarity(complex(1 / radius), -centres.mean() / radius)

    def _change(self, values: np.ndarray) -> np.ndarray:
        log_size, stretch, shear, *slopes = values[:_PLANE_UNKNOWNS]
        size = math.exp(np.clip(log_size, -50, 50))
        return np.asarray(
            [[size * (1 + stretch), size * shear, 0], [size * shear, size * (1 - stretch), 0], [*slopes, 1]]
            @ self._to_unit
        )

    def _unknowns(self, photo: int) -> np.ndarray:
        """Return the unknowns of the plane that one photo's own scale takes for granted."""
        projection = self._projections[photo]
        theirs, ours = (np.reshape(each.homography, (3, 3)) for each in (self._own[photo].scale.projection, projection))
        change = theirs @ np.linalg.inv(self._to_unit @ ours)
        change /= change[2, 2]
        _, sizes, axes = np.linalg.svd(change[:2, :2] - change[:2, 2:] * change[2, :2])
        (across, shear), (_, down) = axes.T @ np.diag(sizes / sizes.mean()) @ axes
        return np.array([math.log(sizes.mean()), (across - down) / 2, shear, *change[2, :2]])

    def fit(self, sources: Sequence[int]) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the change of the plane, and those that lie one standard deviation along each axis of its error."""
        surface, first = self._surface, sources[0]
        likely, focal_errors, adjusted = surface.lenses.T
        # A face with many lenses has enough views to keep their focal lengths as they are.
        is_free = np.arange(len(likely)) < 4
        sources = sources[:: len(sources) // _MOST_TILT_SOURCES + 1]
        whitening = [np.linalg.inv(np.linalg.cholesky(self._compared[photo][1])) for photo in sources]

        def residuals(values: np.ndarray) -> np.ndarray:
            change, log_focals = self._change(values), np.concatenate([values[_PLANE_UNKNOWNS:], adjusted[~is_free]])
            stretches, slopes = view_misfits(
                change @ surface.homographies, np.exp(log_focals.clip(-5, 6))[surface.lens_of]
            )
            stretches /= surface.stretch_error
            softened = stretches / (1 + (stretches**2).sum(axis=1, keepdims=True) / 9) ** 0.25
            of_scales = (
                matrix @ self._compared[photo][0](self._projections[photo].followed_by(change))
                for photo, matrix in zip(sources, whitening, strict=True)
            )
            tilts = slopes * np.exp(likely[surface.lens_of, None]) / TILT
            return np.concatenate([softened.ravel(), tilts.ravel(), (log_focals - likely) / focal_errors, *of_scales])

        theirs = self._unknowns(first)
        ours = np.zeros(_PLANE_UNKNOWNS)
        ours[0] = -self._compared[first][0](self._projections[first].followed_by(self._to_unit)).mean()
        is_possible = math.hypot(*theirs[3:]) < 1  # or else its horizon may cross the face
        starts = [ours, theirs] if is_possible and self._own[first].knows_tilt else [ours]
        found = min(
            (least_squares(residuals, [*start, *adjusted[is_free]], x_scale=0.1, max_nfev=40) for start in starts),
            key=lambda each: each.cost,
        )
        values = found.x
        if is_possible and len(self._own) == 1 and not self._own[first].knows_tilt:
            # The scale was given for a photo that is square on. That stands unless the other views contradict it.
            square = least_squares(
                lambda rest: residuals(np.insert(rest, 1, theirs[1:])), np.delete(values, [1, 2, 3, 4]), max_nfev=10
            )
            # Warped views also leave their own scatter uncertain, so they must contradict it twice as clearly.
            if 2 * (square.cost - found.cost) < _CONTRADICTION * (2 if surface.stretch_error > _WARPED_STRETCH else 1):
                values = np.insert(square.x, 1, theirs[1:])
        covariance = np.linalg.pinv(found.jac.T @ found.jac)[:_PLANE_UNKNOWNS, :_PLANE_UNKNOWNS]
        steps = np.linalg.cholesky(covariance + 1e-14 * np.eye(_PLANE_UNKNOWNS)).T
        return self._change(values), [self._change(values[:_PLANE_UNKNOWNS] + step) for step in steps]
