"""The scale from the four corners of a rectangle of known size, which also corrects for a slanted view."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale.model import LENS_DISTORTION, Projection, Scale, as_points, centred, half_diagonal_px
from crackgauge.scale.optics import FILM_DIAGONAL_MM, focal_length
from crackgauge.scale.sources import CLICK_ERROR_PX, KNOWN_DISTANCE_ERROR, StatedScale, require_inside, require_positive

RECTANGLE_SIZES_MM = {
    "Bank card": (85.6, 53.98),
    "A4 sheet": (297.0, 210.0),
    "A5 sheet": (210.0, 148.0),
    "US Letter sheet": (279.4, 215.9),
}
MIN_SIDE_PX = 20
CORNER_ERROR = 0.002  # of the diagonal, as a standard deviation: real corners are rounded, chipped or lifted
SUPPORTED_SIDES = 1.25  # the scale counts as extrapolated beyond this many long sides from the rectangle's centre
MAX_SLANT_DEG = 65
MAX_MISFIT = 4  # standard deviations
_FOCAL_LENGTHS_35MM = np.geomspace(13, 400, 24)


@dataclass(frozen=True)
class Rectangle(StatedScale):
    """A rectangle of known size that lies on the surface, such as a card, a sheet or a formwork panel.

    Attributes:
        corners: Four (x, y) points in pixels, in order around the rectangle in either direction.
        width_mm: The length of the side between the first two corners. If the photo shows clearly that this side is
            `height_mm` long instead, the two lengths are exchanged.
        height_mm: The length of the other side.
    """

    corners: tuple[tuple[float, float], ...]
    width_mm: float
    height_mm: float
    origin: str = ""
    option = "--corners"

    def __post_init__(self) -> None:
        require_positive(self.width_mm, "The rectangle's width")
        require_positive(self.height_mm, "The rectangle's height")
        if np.shape(self.corners) != (4, 2) or not np.isfinite(self.corners).all():
            raise ScaleError("A rectangle needs four corners, each with an x and a y.")
        sides = self._sides_px
        if np.abs(sides).min() < MIN_SIDE_PX:
            raise ScaleError(f"Each side of the rectangle must be at least {MIN_SIDE_PX} pixels long.")
        turns = np.sin(np.angle(np.roll(sides, -1) / sides))
        if not ((turns > 0.1).all() or (turns < -0.1).all()):
            raise ScaleError("These four corners do not outline a rectangle. Give them in order around it.")

    @property
    def _sides_px(self) -> np.ndarray:
        """The vector from each corner to the next, as a complex number."""
        corners = as_points(self.corners) @ [1, 1j]
        return np.roll(corners, -1) - corners

    def scale(self, camera: CameraInfo) -> Scale:
        """Return the scale whose homography maps the four corners onto the rectangle, with its error estimate."""
        corners, size_px = as_points(self.corners), camera.size_px
        require_inside(corners, camera)
        error_px = math.hypot(CLICK_ERROR_PX, CORNER_ERROR * math.dist(corners[0], corners[2]))
        corners_mm, warnings = self._place_on_surface(camera, error_px)
        projection = _through_corners(corners, corners_mm, size_px)
        nudges = error_px * np.eye(8).reshape(8, 4, 2)
        deviations = [_through_corners(corners + nudge, corners_mm, size_px) for nudge in nudges]
        return Scale(
            "rectangle",
            f"four corners of a {self.width_mm:g} x {self.height_mm:g} mm rectangle",
            _mm_per_px_at(projection, corners.mean(axis=0)),
            projection,
            KNOWN_DISTANCE_ERROR,
            (*deviations, _through_corners(corners, corners_mm, size_px, LENS_DISTORTION)),
            supported_mm=((0.0, 0.0, SUPPORTED_SIDES * max(self.width_mm, self.height_mm)),),
            warnings=warnings,
        )

    def as_measured_by(self, other: Scale) -> tuple[float, float]:
        """Return `other`'s mm per pixel at the rectangle's centre, averaged over directions, and its relative error."""
        centre = as_points(self.corners).mean(axis=0)
        return _mm_per_px_at(other.projection, centre), float(other.relative_error(centre)[0])

    def _place_on_surface(self, camera: CameraInfo, error_px: float) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return the corners in millimetres, and a warning if it is unclear which side has which length.

        A homography fits any four corners, but a real camera usually fits only the right order of the two lengths.
        """
        given = self._corners_mm(self.width_mm, self.height_mm)
        exchanged = self._corners_mm(self.height_mm, self.width_mm)
        least_slant_deg = partial(_least_slant_deg, as_points(self.corners), camera, error_px)
        slant_deg, other_slant_deg = least_slant_deg(given), least_slant_deg(exchanged)
        if math.isinf(slant_deg) and math.isinf(least_slant_deg(given, allow_crop=True)):
            if math.isfinite(other_slant_deg):
                return exchanged, ()
            size = f"{self.width_mm:g} x {self.height_mm:g} mm"
            return given, (f"The four corners do not fit a camera's view of a flat {size} rectangle. Check them.",)
        if other_slant_deg < slant_deg and abs(self.width_mm / self.height_mm - 1) > 0.01:
            doubt = (
                f"The side between the first two corners is taken to be {self.width_mm:g} mm long, "
                f"but it looks more like the {self.height_mm:g} mm side. Check the order of the corners."
            )
            return given, (doubt,)
        return given, ()

    def _corners_mm(self, first_side_mm: float, second_side_mm: float) -> np.ndarray:
        """Return the corners in mm around the origin, rotated and ordered to match the photo's orientation."""
        first, second, third, _ = self._sides_px
        handedness = np.sign(np.angle(second / first))
        corners = np.array([-1, 1, 1, -1]) * first_side_mm + 1j * handedness * np.array([-1, -1, 1, 1]) * second_side_mm
        return (corners / 2 * np.exp(1j * np.angle(first - third))).view(np.float64).reshape(4, 2)


def _mm_per_px_at(projection: Projection, point: np.ndarray) -> float:
    return float(np.sqrt(abs(np.linalg.det(projection.jacobians(point)[0]))))


def _through_corners(
    corners_px: np.ndarray, corners_mm: np.ndarray, size_px: tuple[int, int], distortion: float = 0.0
) -> Projection:
    """Return the projection that takes four pixels exactly to four points on the surface, through a given lens."""
    import cv2  # slow to import

    seen = centred(corners_px, size_px)
    seen = seen * (1 + distortion * (seen**2).sum(axis=1, keepdims=True))
    homography = cv2.getPerspectiveTransform(seen.astype(np.float32, "C"), corners_mm.astype(np.float32))
    homography /= homography[2] @ [*seen.mean(axis=0), 1]
    return Projection(size_px, tuple(homography.ravel().tolist()), (distortion, 0.0))


def _least_slant_deg(
    corners_px: np.ndarray, camera: CameraInfo, error_px: float, corners_mm: np.ndarray, allow_crop: bool = False
) -> float:
    """Return the least camera slant, in degrees, at which the rectangle would appear at `corners_px`.

    The result is infinity if no view within `MAX_SLANT_DEG` fits.
    """
    import cv2

    reach_px, axes = half_diagonal_px(camera.size_px), [(0.0, 0.0)]
    try:
        focal_lengths = focal_length(camera).px / reach_px * np.array([0.9, 0.95, 1, 1.05, 1.1])
    except ScaleError:
        focal_lengths = _FOCAL_LENGTHS_35MM / (FILM_DIAGONAL_MM / 2)
        if allow_crop:  # then the optical axis need not pass through the photo's centre
            axes = [(x, y) for x in (-0.35, 0, 0.35) for y in (-0.35, 0, 0.35)]
    seen = np.ascontiguousarray(centred(corners_px, camera.size_px))
    # An unknown lens moves the corners of a rectangle that fills the photo by far more than a click does.
    tolerance = MAX_MISFIT * math.hypot(error_px / reach_px, LENS_DISTORTION / 16 * np.ptp(seen, axis=0).max() ** 2)
    on_plane, slants_deg = np.column_stack([corners_mm, np.zeros(4)]), []
    for focal, (x, y) in product(focal_lengths, axes):
        lens = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
        _, turns, shifts, _ = cv2.solvePnPGeneric(on_plane, seen, lens, None, flags=cv2.SOLVEPNP_IPPE)
        for turn, shift in zip(turns, shifts, strict=True):
            turn, shift = cv2.solvePnPRefineLM(on_plane, seen, lens, None, turn, shift)
            misfit = np.linalg.norm(cv2.projectPoints(on_plane, turn, shift, lens, None)[0][:, 0] - seen)
            facing = abs(cv2.Rodrigues(turn)[0][:, 2] @ shift.ravel()) / np.linalg.norm(shift)
            if misfit < tolerance and facing > math.cos(math.radians(MAX_SLANT_DEG)):
                slants_deg.append(math.degrees(math.acos(min(facing, 1))))
    return min(slants_deg, default=math.inf)
