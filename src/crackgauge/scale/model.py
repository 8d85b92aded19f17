"""A photo's scale: the mapping from its pixels to millimetres on a flat surface, and the error of that mapping.

Points are (N, 2) arrays of (x, y) in the upright photo, with pixel centres at integers. Sizes are (width, height).
"""

import math
import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Source = Literal["typed", "points", "distance", "rectangle", "marker", "georeference", "manual", "face"]
Polygon = tuple[tuple[float, float], ...]

TYPED_ERROR = 0.01
LENS_DISTORTION = 0.02  # the standard deviation of the share by which an unknown lens moves the photo's corners
# Over five times as far away as the marker, the surface is too close to its horizon for a scale to mean anything.
MIN_NEARNESS = 0.2
SQUARE_ON_ASSUMPTION = "The camera is assumed to face a flat surface squarely."
ASSUMPTIONS = {
    "points": "The camera is assumed to face a flat surface squarely, with both points on that surface.",
    "rectangle": "The rectangle is assumed to lie flat on the cracked surface, and that surface to be flat.",
    "marker": "The marker is assumed to lie flat on the cracked surface, and that surface to be flat.",
    "georeference": "The surface is assumed to lie in the plane of the orthophoto.",
    "face": "The surface is assumed to be flat from the photo that has the scale to this one.",
}
_GRID_STEPS = 33
_DIRECTIONS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(6) * np.pi / 6])
_OPTION_IN_DESCRIPTION = re.compile(r" \((--[a-z-]+)\)")


@dataclass(frozen=True)
class Projection:
    """A mapping from pixels to millimetres that undoes radial lens distortion and then applies a homography.

    Both steps act on normalised coordinates, which are 0 at the photo's centre and have a radius of 1 at its corners.

    Attributes:
        homography: The 3 x 3 matrix, row by row. Its denominator is 1 at the point where the scale was taken.
        distortion: The coefficients of the squared radius and of its square.
    """

    size_px: tuple[int, int]
    homography: tuple[float, ...]
    distortion: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def uniform(cls, mm_per_px: float, size_px: tuple[int, int]) -> "Projection":
        """Return the projection that multiplies pixel coordinates by `mm_per_px`."""
        step_mm = mm_per_px * half_diagonal_px(size_px)
        x_mm, y_mm = (mm_per_px * centre_px(size_px)).tolist()
        return cls(size_px, (step_mm, 0.0, x_mm, 0.0, step_mm, y_mm, 0.0, 0.0, 1.0))

    def scaled(self, factor: float) -> "Projection":
        """Return a projection in which every length is `factor` times as great."""
        return replace(self, homography=(*(factor * entry for entry in self.homography[:6]), *self.homography[6:]))

    def followed_by(self, change: np.ndarray) -> "Projection":
        """Return a projection that applies this one, and then the 3 x 3 homography `change` on the surface."""
        return replace(self, homography=tuple((change @ np.reshape(self.homography, (3, 3))).ravel().tolist()))

    def to_mm(self, points: ArrayLike) -> np.ndarray:
        """Return the points' positions on the surface in millimetres, or NaN beyond its horizon."""
        on_surface, nearness = self._projected(points)
        return np.column_stack(on_surface / _before_horizon(nearness))

    def nearness(self, points: ArrayLike) -> np.ndarray:
        """Return each point's relative inverse depth, which is 1 where the scale was measured and 0 at the horizon.

        It is the camera's distance to where the scale was measured, divided by its distance to the point.
        """
        return self._projected(points)[1]

    def jacobians(self, points: ArrayLike) -> np.ndarray:
        """Return (N, 2, 2) matrices whose columns are the millimetres moved on the surface per pixel in x and y."""
        matrix, at = np.reshape(self.homography, (3, 3)), centred(points, self.size_px).T
        on_surface, nearness = self._projected(points)
        nearness = _before_horizon(nearness)
        # The points run along the last axis, so that NumPy works on long rows.
        jacobians = (matrix[:2, :2, None] - (on_surface / nearness)[:, None] * matrix[2, :2, None]) / nearness
        if any(self.distortion):  # the chain rule, through at * stretch(at)
            radius_squared = at[0] ** 2 + at[1] ** 2
            stretch_slope = 2 * self.distortion[0] + 4 * self.distortion[1] * radius_squared
            outwards = jacobians[:, 0] * at[0] + jacobians[:, 1] * at[1]
            jacobians = jacobians * self._stretch(radius_squared) + outwards[:, None] * (stretch_slope * at)
        return (jacobians / half_diagonal_px(self.size_px)).transpose(2, 0, 1)

    def pixel_sizes(self, points: ArrayLike) -> np.ndarray:
        """Return an (N, 2) array of the least and greatest mm per pixel at each point, over all directions."""
        (a, b), (c, d) = self.jacobians(points).transpose(1, 2, 0)
        conformal, mirrored = np.hypot(a + d, c - b) / 2, np.hypot(a - d, c + b) / 2
        return np.column_stack([np.abs(conformal - mirrored), conformal + mirrored])

    def _stretch(self, radius_squared: np.ndarray) -> np.ndarray:
        return 1 + radius_squared * (self.distortion[0] + radius_squared * self.distortion[1])

    def _projected(self, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the homography's numerators, of shape (2, N), and its denominator."""
        matrix, at = np.reshape(self.homography, (3, 3)), centred(points, self.size_px).T
        if any(self.distortion):
            at = at * self._stretch(at[0] ** 2 + at[1] ** 2)
        projected = matrix[:, :2] @ at + matrix[:, 2:]
        return projected[:2], projected[2]


@dataclass(frozen=True)
class Scale:
    """Converts a photo's pixels to millimetres. Its methods give NaN at points that the scale does not cover.

    Attributes:
        source: The kind of evidence that the scale comes from.
        description: That evidence in words, for a report.
        mm_per_px: The size of a pixel at the place where the scale was taken.
        base_error: The relative standard deviation that is the same all over the photo.
        deviations: For each independent unknown, such as a tilt or the lens, the projection with that unknown moved
            by one standard deviation. They give the part of the error that varies over the photo.
        supported_mm: Circles (x, y, radius) on the surface around a marker or rectangle. Outside them the scale is
            extrapolated.
        excluded_polygons: The outlines of markers in pixels, inside which no crack is reported.
        assumption: A sentence that says what the scale takes for granted, because one photo cannot prove it.
        warnings: Sentences that say why the scale is in doubt. With any warning, the photo gets no firm grade.
        options: The command-line options that gave the scale.
        known_between_px: The two points whose distance gave the scale, if it comes from two points.
    """

    source: Source
    description: str
    mm_per_px: float
    projection: Projection
    base_error: float
    deviations: tuple[Projection, ...] = ()
    supported_mm: tuple[tuple[float, float, float], ...] = ()
    excluded_polygons: tuple[Polygon, ...] = ()
    assumption: str = ""
    warnings: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    known_between_px: Polygon = ()

    def __post_init__(self) -> None:
        if not self.assumption:
            object.__setattr__(self, "assumption", ASSUMPTIONS.get(self.source, SQUARE_ON_ASSUMPTION))

    @classmethod
    def uniform(cls, mm_per_px: float, size_px: tuple[int, int], error: float = TYPED_ERROR) -> "Scale":
        """Return a user-typed scale of `mm_per_px` all over the photo, with relative standard deviation `error`."""
        description = f"typed {mm_per_px:g} mm per pixel"
        return cls("typed", description, mm_per_px, Projection.uniform(mm_per_px, size_px), error)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether a pixel measures `mm_per_px` everywhere and in every direction."""
        return self.projection == Projection.uniform(self.mm_per_px, self.projection.size_px)

    def covers(self, points: ArrayLike) -> np.ndarray:
        """Return whether the scale applies at each point: at most five times as far away as where it was measured."""
        return self.projection.nearness(points) >= MIN_NEARNESS

    def to_mm(self, points: ArrayLike) -> np.ndarray:
        """Return the points' positions on the surface in millimetres."""
        on_surface = self.projection.to_mm(points)
        on_surface[~self.covers(points)] = np.nan
        return on_surface

    def mm_per_px_across(self, points: ArrayLike, tangents: ArrayLike) -> np.ndarray:
        """Return the millimetres of true width per pixel of width, for cracks that pass `points` along `tangents`."""
        if self.is_uniform:  # exact, so that rounding does not choose between equally wide points of a crack
            return np.full(len(as_points(points)), self.mm_per_px)
        ((a, b), (c, d)), (x, y) = self._jacobians(points), as_points(tangents).T
        # A strip's area scales by the determinant and its length by the stretch along it; width is their ratio.
        stretch = np.sqrt(((a * x + b * y) ** 2 + (c * x + d * y) ** 2) / (x * x + y * y))
        return np.abs(a * d - b * c) / stretch

    def relative_error(self, points: ArrayLike) -> np.ndarray:
        """Return the relative standard deviation of a short length at each point, in the least certain direction."""
        variance = np.where(self.covers(points), self.base_error**2, np.nan)[None]
        if self.deviations:
            (a, b), (c, d) = self._jacobians(points)
            # For each direction on the surface, the pixel step that moves one millimetre.
            step_x, step_y = (_DIRECTIONS @ (np.array(row) / (a * d - b * c)) for row in ([d, -b], [-c, a]))
            for deviation in self.deviations:
                (a, b), (c, d) = deviation.jacobians(points).transpose(1, 2, 0)
                moved_mm = np.sqrt((a * step_x + b * step_y) ** 2 + (c * step_x + d * step_y) ** 2)
                # If a deviation puts the point beyond the horizon, nothing is known there.
                variance = variance + np.where(np.isnan(moved_mm), 1.0, (moved_mm - 1) ** 2)
        return np.sqrt(variance.max(axis=0))

    def is_extrapolated(self, points: ArrayLike) -> np.ndarray:
        """Return whether each point is far from every printed marker or known rectangle that the scale comes from.

        A scale from any other source is never extrapolated.
        """
        if not self.supported_mm:
            return np.zeros(len(as_points(points)), dtype=bool)
        circles = np.array(self.supported_mm)
        return ~(np.linalg.norm(self.to_mm(points)[:, None] - circles[:, :2], axis=2) <= circles[:, 2]).any(axis=1)

    def mm_per_px_range(self, points: ArrayLike) -> np.ndarray:
        """Return an (N, 2) array of the least and greatest mm per pixel at each point, over all directions."""
        return np.where(self.covers(points)[:, None], self.projection.pixel_sizes(points), np.nan)

    @cached_property
    def coarsest_mm_per_px(self) -> float:
        """The greatest mm per pixel in any direction, anywhere in the photo that the scale applies to."""
        if self.is_uniform:
            return self.mm_per_px
        coarsest = self.mm_per_px_range(self.covered_grid())[:, 1].max(initial=self.mm_per_px)
        return float(f"{coarsest:.9g}")

    @cached_property
    def covered_area_mm2(self) -> float:
        """The area of surface, in mm², in the part of the photo that the scale applies to."""
        width_px, height_px = self.projection.size_px
        if self.is_uniform:
            return width_px * height_px * self.mm_per_px**2
        cells = _grid((np.arange(_GRID_STEPS) + 0.5) / _GRID_STEPS, self.projection.size_px)
        (a, b), (c, d) = self._jacobians(cells)
        return float(np.nansum(np.abs(a * d - b * c)) * width_px * height_px / len(cells))

    def covered_grid(self) -> np.ndarray:
        """Return a grid of (x, y) pixels over the whole photo, without those where the scale does not apply."""
        grid = _grid(np.linspace(0, 1, _GRID_STEPS), self.projection.size_px)
        return grid[self.covers(grid)]

    def record(self) -> dict[str, Any]:
        """Return the scale as a dictionary that can be stored as JSON and read by `from_record`."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Scale":
        """Rebuild a scale from its stored form, such as the `scale` field of a photo's result."""
        if "options" not in record:  # version 0.1.0 wrote the options into the description
            parts = _OPTION_IN_DESCRIPTION.split(record["description"])
            record = record | {"description": "".join(parts[::2]), "options": parts[1::2]}
        return cls(**{name: _frozen(value) for name, value in record.items()})

    def _jacobians(self, points: ArrayLike) -> np.ndarray:
        """Return the Jacobians with shape (2, 2, N), so that they unpack into their four entries."""
        return np.where(self.covers(points), self.projection.jacobians(points).transpose(1, 2, 0), np.nan)


def as_points(points: ArrayLike) -> np.ndarray:
    """Return one point or many as an (N, 2) array of floats."""
    return np.asarray(points, dtype=np.float64).reshape(-1, 2)


def centre_px(size_px: tuple[int, int]) -> np.ndarray:
    """Return the (x, y) of a photo's centre."""
    return (np.array(size_px) - 1) / 2


def half_diagonal_px(size_px: tuple[int, int]) -> float:
    """Return the distance from a photo's centre to its corners."""
    return math.hypot(*size_px) / 2


def centred(points: ArrayLike, size_px: tuple[int, int]) -> np.ndarray:
    """Return pixel coordinates normalised so that the photo's centre is 0 and its corners have a radius of 1."""
    # NumPy is several times as fast along two long rows as along many short ones.
    return (np.asfortranarray(as_points(points)) - centre_px(size_px)) / half_diagonal_px(size_px)


def _before_horizon(nearness: np.ndarray) -> np.ndarray:
    return np.where(nearness > 0, nearness, np.nan)


def _grid(shares: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    return np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2) * size_px - 0.5


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return Projection(**{name: _frozen(part) for name, part in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
