"""The scale from printed markers: a fit of perspective and lens distortion to their corners, and the fit's error.

Corners are found to a small part of a pixel, so most of the error comes from a card that is slightly curled or lifted.
Curl and lift enter the fit as correlated noise, and the fit's covariance propagates that error over the whole photo.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale.card import BOARD_REACH
from crackgauge.scale.card_search import DetectedCard, find_cards
from crackgauge.scale.model import LENS_DISTORTION, Projection, Scale, centred, half_diagonal_px
from crackgauge.scale.optics import likely_focal_length_px

# Standard deviations.
PRINT_ERROR = 0.003  # of the size, after a check with a ruler
PRINT_STRETCH = 0.001  # of one side against the other
PRINT_JITTER_MM = 0.01
CARD_LIFT_MM = 0.5
CARD_TILT_RAD = math.radians(0.3)
CARD_CURL = 0.003  # the height of its edge over half its width
LINE_OF_SIGHT_ERROR = 0.15
DISTORTION_ERRORS = np.array([LENS_DISTORTION, LENS_DISTORTION / 3])

SUPPORTED_BOARD_WIDTHS = 1.25
PRINT_SIZE_LIMITS = (0.65, 1.5)
# A further card adds a homography's eight degrees of freedom, of which three only say where it lies.
CHECKS_PER_CARD = 5
MAX_DISAGREEMENT = 3.5  # standard deviations


def marker_scale(rgb: np.ndarray, camera: CameraInfo, ruler_mm: float | None = None) -> Scale | None:
    """Return the scale that the printed markers in a photo give, or None if the photo shows no marker.

    Args:
        rgb: The upright photo.
        camera: The photo's size and metadata. The focal length only affects the error estimate.
        ruler_mm: The real length of the printed ruler, if the print is not true to size.

    Raises:
        ScaleError: If several markers do not lie on one plane, or `ruler_mm` does not fit the card.
    """
    detections = find_cards(rgb)
    if not detections:
        return None
    cards = [_FlatCard(detected, ruler_mm, camera) for detected in detections]
    fit = _Fit(cards, camera)
    disagreement = _disagreement(fit, cards, camera)
    if disagreement > MAX_DISAGREEMENT:
        raise ScaleError(
            f"The markers {' and '.join(card.place for card in cards)} disagree: they are not on one plane, or "
            "not printed alike. Photograph each surface with its own marker, "
            "or ignore the marker and give another scale."
        )
    projection = fit.projection
    corrected = f", ruler measured as {ruler_mm:g} mm" if ruler_mm else ""
    return Scale(
        source="marker",
        description=("printed marker" if len(cards) == 1 else f"{len(cards)} printed markers") + corrected,
        mm_per_px=math.sqrt(abs(np.linalg.det(projection.jacobians(cards[0].centre_px)[0]))),
        projection=projection,
        base_error=PRINT_ERROR,
        deviations=fit.deviations(widening=max(1.0, disagreement)),
        supported_mm=tuple(card.support_mm(projection) for card in cards),
        excluded_polygons=tuple(
            tuple(map(tuple, found.outline_px.astype(float).round(1).tolist())) for found in detections
        ),
    )


class _FlatCard:
    """One printed marker's corners, the homography fitted to those corners alone, and their error covariance."""

    def __init__(self, detected: DetectedCard, ruler_mm: float | None, camera: CameraInfo) -> None:
        card = detected.card
        print_size = ruler_mm / card.ruler_mm if ruler_mm else 1.0
        if not PRINT_SIZE_LIMITS[0] <= print_size <= PRINT_SIZE_LIMITS[1]:
            raise ScaleError(
                f"The marker's ruler is given as {ruler_mm:g} mm, but the photo shows the {card.name} marker, "
                f"whose ruler is {card.ruler_mm} mm at true size. Give the printed length from 0 to {card.ruler_mm}."
            )
        self.half_width_mm = BOARD_REACH * card.square_mm * print_size
        self.corners_mm = detected.corners_squares * card.square_mm * print_size
        self.corners_px = detected.corners_px
        self.centre_px = self.corners_px.mean(axis=0)
        self.place = "at ({:.0f}, {:.0f})".format(*self.centre_px)
        homography = cv2.findHomography(centred(self.corners_px, camera.size_px), self.corners_mm)[0]
        self.homography = homography / (homography[2] @ [*centred(self.centre_px, camera.size_px)[0], 1])
        self.whitening = np.linalg.inv(np.linalg.cholesky(self._covariance(camera)))

    def support_mm(self, projection: Projection) -> tuple[float, float, float]:
        x, y = projection.to_mm(self.centre_px)[0].tolist()
        return x, y, SUPPORTED_BOARD_WIDTHS * 2 * self.half_width_mm

    def misfit(self, projection: Projection, is_origin: bool) -> np.ndarray:
        """Return the whitened residuals between the marker's projected corners and its printed ones.

        The first marker (`is_origin`) fixes the coordinates. Any other is first aligned by a shift and a rotation.
        """
        seen, printed = projection.to_mm(self.corners_px) @ [1, 1j], self.corners_mm @ [1, 1j]
        if not is_origin:
            seen = seen - seen.mean()
            seen = seen * np.exp(1j * np.angle(np.vdot(seen, printed - printed.mean()))) + printed.mean()
        return self.whitening @ (seen - printed).view(np.float64)

    def _covariance(self, camera: CameraInfo) -> np.ndarray:
        u, v = self.corners_mm.T / self.half_width_mm
        tilt_mm, curl_mm = CARD_TILT_RAD * self.half_width_mm, CARD_CURL * self.half_width_mm
        heights = np.stack(
            [CARD_LIFT_MM + 0 * u, tilt_mm * u, tilt_mm * v, *(curl_mm * np.stack([u * u, u * v, v * v]))]
        )
        # A raised corner seems to lie where the line of sight through it meets the surface.
        shifts = (heights[:, :, None] * self._sight_slopes(camera)).reshape(len(heights), -1)
        strains = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [0, 0]]]) * PRINT_STRETCH
        stretches = (self.corners_mm @ strains).reshape(len(strains), -1)
        return (
            shifts.T @ shifts
            + stretches.T @ stretches
            + np.kron(heights.T @ heights, np.eye(2)) * LINE_OF_SIGHT_ERROR**2
            + np.eye(2 * len(u)) * (self._scatter_mm(camera, u, v) ** 2 + PRINT_JITTER_MM**2)
        )

    def _sight_slopes(self, camera: CameraInfo) -> np.ndarray:
        """Return how far each corner's line of sight moves along the surface per millimetre of height."""
        focal = likely_focal_length_px(camera) / half_diagonal_px(camera.size_px)
        pose = np.linalg.inv(self.homography) / [[focal], [focal], [1]]
        x_axis, y_axis, origin = (pose / np.linalg.norm(pose[:, :2], axis=0).mean()).T
        eye = np.linalg.solve(np.column_stack([x_axis, y_axis, np.cross(x_axis, y_axis)]), -origin)
        return (self.corners_mm - eye[:2]) / abs(eye[2])

    def _scatter_mm(self, camera: CameraInfo, u: np.ndarray, v: np.ndarray) -> float:
        """Return the corners' noise as a standard deviation in mm, without the smooth effects of curl and the lens."""
        alone = Projection(camera.size_px, tuple(self.homography.ravel()))
        residuals = alone.to_mm(self.corners_px) - self.corners_mm
        smooth = np.column_stack([u**i * v**j for i in range(3) for j in range(3 - i)])
        return float(np.std(residuals - smooth @ np.linalg.lstsq(smooth, residuals)[0], ddof=2 * smooth.shape[1]))


class _Fit:
    """A Gauss-Newton fit of eight perspective and two lens parameters, starting from the first card's homography."""

    def __init__(self, cards: list[_FlatCard], camera: CameraInfo) -> None:
        self._cards, self._size_px = cards, camera.size_px
        self._parameters = np.zeros(10)
        for _ in range(8):
            self._jacobian = _differentiate(self._residuals_at, self._parameters)
            if not np.isfinite(self._jacobian).all():  # a card beyond the first one's horizon
                break
            self._parameters -= np.linalg.lstsq(self._jacobian, self._residuals_at(self._parameters))[0]
        self.projection = self._projection_at(self._parameters)
        self.chi_squared = float(np.sum(self._residuals_at(self._parameters) ** 2))

    def deviations(self, widening: float) -> tuple[Projection, ...]:
        """Return the projections that lie `widening` standard deviations along each principal axis of the error."""
        _, strengths, axes = np.linalg.svd(self._jacobian, full_matrices=False)
        return tuple(self._projection_at(self._parameters + step) for step in widening * axes / strengths[:, None])

    def _projection_at(self, parameters: np.ndarray) -> Projection:
        # A correction in the first card's own frame keeps the eight unknowns of like size.
        origin = self._cards[0]
        units = np.array([origin.half_width_mm, origin.half_width_mm, 1])
        correction = np.eye(3) + np.append(parameters[:8], 0).reshape(3, 3) * units[:, None] / units
        first, second = parameters[8:].tolist()
        return Projection(self._size_px, tuple((correction @ origin.homography).ravel().tolist()), (first, second))

    def _residuals_at(self, parameters: np.ndarray) -> np.ndarray:
        projection = self._projection_at(parameters)
        misfits = [card.misfit(projection, card is self._cards[0]) for card in self._cards]
        return np.concatenate([*misfits, parameters[8:] / DISTORTION_ERRORS])


def _disagreement(together: _Fit, cards: list[_FlatCard], camera: CameraInfo) -> float:
    """Return how much worse the markers fit one shared plane than separate planes, in standard deviations."""
    if len(cards) == 1:
        return 0.0
    rise = together.chi_squared - sum(_Fit([card], camera).chi_squared for card in cards)
    return math.sqrt(max(rise, 0) / CHECKS_PER_CARD / (len(cards) - 1)) if math.isfinite(rise) else math.inf


def _differentiate(function: Callable[[np.ndarray], np.ndarray], at: np.ndarray, step: float = 1e-7) -> np.ndarray:
    here = function(at)
    return np.column_stack([(function(at + nudge) - here) / step for nudge in step * np.eye(len(at))])
