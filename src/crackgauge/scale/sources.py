"""The simple sources of a scale: a pixel's size, two points, a distance, another photo and a georeference."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale.checks import plausibility_warning
from crackgauge.scale.model import LENS_DISTORTION, Projection, Scale, centre_px, half_diagonal_px
from crackgauge.scale.optics import focal_length, likely_focal_length_px

if TYPE_CHECKING:
    from crackgauge.photos.photo import Photo

# Standard deviations, relative unless they name a unit.
TILT_RAD = math.radians(5)  # about each axis, for a camera that is aimed squarely by eye
FORESHORTENING_ERROR = math.sqrt(3) * TILT_RAD**2 / 2  # the root mean square of 1 / cos(tilt) - 1
CLICK_ERROR_PX = 1.0
KNOWN_DISTANCE_ERROR = 0.003
RANGE_ERROR, RANGE_ERROR_MM = 0.01, 5.0
COPY_ERROR = 0.02  # assumed: no two photos are taken from quite the same distance
GEOREFERENCE_ERROR = 0.005  # assumed: the survey behind the file, and a deck's slope

MIN_POINTS_APART_PX = 10


class StatedScale(ABC):
    """A source of scale that the user states as a fact, such as a pixel's size, two points or a distance.

    Attributes:
        origin: The table and line that the fact comes from, or empty if it was given directly.
        option: The command-line option that gives this kind of fact.
    """

    origin: str
    option: ClassVar[str]

    @abstractmethod
    def scale(self, camera: CameraInfo) -> Scale:
        """Return the scale for a photo. Raises `ScaleError` if the fact does not fit that photo."""

    @abstractmethod
    def as_measured_by(self, other: Scale) -> tuple[float, float]:
        """Return the mm per pixel that `other` gives at the place where this fact holds, and its relative error."""


@dataclass(frozen=True)
class PixelSize(StatedScale):
    """The millimetres that one pixel covers on the surface, all over the photo."""

    mm_per_px: float
    origin: str = ""
    option = "--mm-per-px"

    def __post_init__(self) -> None:
        plausibility_warning(self.mm_per_px)

    def scale(self, camera: CameraInfo) -> Scale:
        """Return a scale of `mm_per_px` all over the photo."""
        return Scale.uniform(self.mm_per_px, camera.size_px)

    def as_measured_by(self, other: Scale) -> tuple[float, float]:
        """Return the mm per pixel of `other` that is closest to this one, and `other`'s least relative error.

        The whole photo is searched, since a typed figure does not say where in the photo it holds.
        """
        grid = other.covered_grid()
        ranges = other.mm_per_px_range(grid)
        closest = np.clip(self.mm_per_px, ranges[:, 0].min(), ranges[:, 1].max())
        return float(closest), float(other.relative_error(grid).min())


@dataclass(frozen=True)
class TwoPoints(StatedScale):
    """Two points (x1, y1, x2, y2) in pixels that lie `apart_mm` apart on the surface."""

    points: tuple[float, float, float, float]
    apart_mm: float
    origin: str = ""
    option = "--points"

    def __post_init__(self) -> None:
        require_positive(self.apart_mm, "The known distance")
        if not MIN_POINTS_APART_PX <= self._apart_px < math.inf:
            raise ScaleError(f"The two points must be at least {MIN_POINTS_APART_PX} pixels apart.")
        plausibility_warning(self.apart_mm / self._apart_px)

    @property
    def _ends(self) -> np.ndarray:
        return np.reshape(self.points, (2, 2))

    @property
    def _apart_px(self) -> float:
        return math.dist(*self._ends)

    def scale(self, camera: CameraInfo) -> Scale:
        """Return a uniform scale whose error grows with the distance from the two points."""
        require_inside(self._ends, camera)
        mm_per_px = self.apart_mm / self._apart_px
        error = math.hypot(math.sqrt(2) * CLICK_ERROR_PX / self._apart_px, KNOWN_DISTANCE_ERROR, FORESHORTENING_ERROR)
        # However the camera was tilted, the two points are still the known distance apart.
        deviations = tuple(
            moved.scaled(self.apart_mm / math.dist(*moved.to_mm(self._ends)))
            for moved in tilt_and_lens_deviations(mm_per_px, camera, likely_focal_length_px(camera))
        )
        description = f"two points {self.apart_mm:g} mm apart"
        projection, ends = Projection.uniform(mm_per_px, camera.size_px), tuple(map(tuple, self._ends.tolist()))
        return Scale("points", description, mm_per_px, projection, error, deviations, known_between_px=ends)

    def as_measured_by(self, other: Scale) -> tuple[float, float]:
        """Return `other`'s mean mm per pixel between this scale's two points, and its uncertainty as a fraction."""
        apart_mm = math.dist(*other.to_mm(self._ends))
        return apart_mm / self._apart_px, float(other.relative_error(self._ends).mean())


@dataclass(frozen=True)
class CameraDistance(StatedScale):
    """The distance from the lens to the surface at the photo's centre, and optionally the sensor's long side."""

    distance_mm: float
    sensor_width_mm: float | None = None
    origin: str = ""
    option = "--distance"

    def __post_init__(self) -> None:
        require_positive(self.distance_mm, "The distance to the surface")
        if self.sensor_width_mm is not None and not 1 <= self.sensor_width_mm <= 130:
            raise ScaleError(f"The sensor width must be from 1 to 130 mm, not {self.sensor_width_mm:g} mm.")

    def scale(self, camera: CameraInfo) -> Scale:
        """Return a uniform scale from the distance and the focal length in the photo's metadata."""
        focal = focal_length(camera, self.sensor_width_mm)
        lens_mm = camera.focal_length_mm or 0.0
        if self.distance_mm < max(3 * lens_mm, 20):
            raise ScaleError(f"{self.distance_mm:g} mm is too close for a scale. Check the unit, or use two points.")
        # This is the thin-lens formula. Real lenses depart from it as they focus closer, by about half its correction.
        mm_per_px = (self.distance_mm - lens_mm) / focal.px
        range_error = math.hypot(RANGE_ERROR, math.hypot(RANGE_ERROR_MM, lens_mm / 2) / self.distance_mm)
        return Scale(
            "distance",
            f"{self.distance_mm:g} mm from the surface, {focal.basis}",
            mm_per_px,
            Projection.uniform(mm_per_px, camera.size_px),
            math.hypot(focal.relative_error, range_error, FORESHORTENING_ERROR),
            tilt_and_lens_deviations(mm_per_px, camera, focal.px),
        )

    def as_measured_by(self, other: Scale) -> tuple[float, float]:
        """Return `other`'s mm per pixel at the photo's centre, and its relative error.

        The value is taken in the one direction that a tilt of the camera does not foreshorten.
        """
        centre = centre_px(other.projection.size_px)
        return float(other.mm_per_px_range(centre)[0, 0]), float(other.relative_error(centre)[0])


def copied_scale(mm_per_px: float, relative_error: float, camera: CameraInfo, description: str) -> Scale:
    """Return a scale copied from another photo taken from the same distance, with 2% more error in quadrature.

    Args:
        mm_per_px: The other photo's scale.
        relative_error: That scale's relative standard deviation.
        camera: This photo's camera.
        description: Words for the report that name the other photo.
    """
    return Scale(
        "manual",
        description,
        mm_per_px,
        Projection.uniform(mm_per_px, camera.size_px),
        math.hypot(relative_error, COPY_ERROR),
        tilt_and_lens_deviations(mm_per_px, camera, likely_focal_length_px(camera)),
        assumption="The camera is assumed to face a flat surface squarely, from as far away as in the other photo.",
    )


def georeference_scale(photo: "Photo") -> Scale | None:
    """Return an orthophoto's own scale, whose pixels may be oblong or skewed, or None for any other photo."""
    if photo.ground is None or photo.ground.steps_mm is None:
        return None
    # The QR decomposition turns the ground so that x runs along the photo's rows.
    steps_mm, size_px = np.linalg.qr(photo.ground.steps_mm).R, photo.camera.size_px
    steps_mm *= np.sign(np.diag(steps_mm))[:, None]
    affine = np.column_stack([steps_mm * half_diagonal_px(size_px), steps_mm @ centre_px(size_px)])
    across_mm, down_mm = np.diag(steps_mm).tolist()
    return Scale(
        "georeference",
        f"the orthophoto's coordinates in {photo.ground.system}: {across_mm:.4g} x {down_mm:.4g} mm a pixel",
        math.sqrt(across_mm * down_mm),
        Projection(size_px, (*affine.ravel().tolist(), 0.0, 0.0, 1.0)),
        GEOREFERENCE_ERROR,
    )


def tilt_and_lens_deviations(mm_per_px: float, camera: CameraInfo, focal_px: float) -> tuple[Projection, ...]:
    """Return three projections for estimating the error of a scale that assumes a square-on view.

    Each departs from that view by one standard deviation: of tilt about one axis, of tilt about the other, and of lens
    distortion.
    """
    step_mm = mm_per_px * half_diagonal_px(camera.size_px)
    slope = math.tan(TILT_RAD) * half_diagonal_px(camera.size_px) / focal_px
    return tuple(
        Projection(camera.size_px, (step_mm, 0.0, 0.0, 0.0, step_mm, 0.0, slope_x, slope_y, 1.0), (lens, 0.0))
        for slope_x, slope_y, lens in [(slope, 0.0, 0.0), (0.0, slope, 0.0), (0.0, 0.0, LENS_DISTORTION)]
    )


def require_positive(value: float, what: str) -> None:
    """Raise a `ScaleError` that names `what` unless the value is finite and above zero."""
    if not 0 < value < math.inf:
        raise ScaleError(f"{what} must be a number above zero, not {value:g}.")


def require_inside(points: np.ndarray, camera: CameraInfo) -> None:
    """Raise a `ScaleError` unless every (x, y) point lies in the photo."""
    if (points < -0.5).any() or (points > camera.size_px).any():
        raise ScaleError(
            f"A point lies outside the photo, which is {camera.width_px} x {camera.height_px} pixels when upright. "
            "Give x from the left and y from the top."
        )
