"""Tracks the specimen's surface from frame to frame.

A coarse grid of patches is followed by image correlation. Any other point moves with the patches nearest to it, so the
motion may bend, and may tear at a crack.
"""

import cv2
import numpy as np

from crackgauge.loadtest.paths import POINT_SPACING_PX, courses, median_of_three, spread
from crackgauge.photos.pixels import reduced
from crackgauge.registration.correlation import PatchTracker, softened
from crackgauge.registration.displacement import across
from crackgauge.registration.transforms import apply, as_square, closest, nearest, shrinking

_WORKING_SIDE_PX, _LEAST_REDUCTION = 700, 2  # reducing also quietens the sensor's noise
_RADIUS, _PATCHES_ACROSS, _MOST_ERROR = 8, 30, 0.3  # these and the search are in pixels of the reduced frame
_SEARCHES_A_FRAME, _SEARCH_REACH, _SEARCH_CORRELATION = 4, 100, 0.75
_VOTERS = 5  # a point moves with the median of this many patches
_KNOT_SPACING_PX = 16


class SurfaceMotion:
    """Tracks where each point of the specimen lies in the present frame.

    A point of the specimen (a material point) is identified by its pixel in the first frame.

    Attributes:
        spacing_px: The distance between the patches of the tracked grid.
        zoom: How much larger the surface appears than in the first frame.
    """

    def __init__(self, first_grey: np.ndarray) -> None:
        self._reduction = max(-(-max(first_grey.shape) // _WORKING_SIDE_PX), _LEAST_REDUCTION)
        self._last = reduced(first_grey, self._reduction)
        self._spacing = max(2 * _RADIUS + 4, max(self._last.shape) / _PATCHES_ACROSS)
        self.spacing_px = self._spacing * self._reduction
        axes = [np.linspace(12, side - 13, max(round((side - 25) / self._spacing), 1) + 1) for side in self._last.shape]
        homes = np.stack(np.meshgrid(*axes[::-1]), axis=-1).reshape(-1, 2, 1).round()
        placings = np.concatenate([np.tile(np.eye(2), (len(homes), 1, 1)), homes], axis=2)
        self._grid = PatchTracker(softened(self._last), placings, _RADIUS, _MOST_ERROR)
        self._searches = np.zeros(len(homes))  # how often each has been searched for since it was last found
        self._enlarging = np.linalg.inv(shrinking(self._reduction))
        # Where the surface is too even to follow, only a crack's own shape shows how it moved.
        # `tracking` estimates that motion, and stores it here as an affine map.
        self.drift = np.eye(2, 3)
        self._publish()

    def _publish(self) -> None:
        """Update the full-size positions, maps and zoom from the patches that were found in the reduced frame."""
        held = self._grid.is_held
        self._homes = apply(self._enlarging[:2], self._grid.homes[held])
        self._maps = self._enlarging[:2] @ as_square(self._grid.maps[held]) @ np.linalg.inv(self._enlarging)
        self._centres = apply(self._maps, self._homes)
        self._shift = np.median(self._centres - self._homes, axis=0) if held.any() else np.zeros(2)
        self.zoom = float(np.sqrt(np.median(np.linalg.det(self._maps[..., :2])))) if held.any() else 1.0

    def follow(self, grey: np.ndarray) -> None:
        """Update the motion by finding the tracked patches in the next grey frame."""
        grid, small = self._grid, reduced(grey, self._reduction)
        image, before = softened(small), grid.centres.astype(np.float32)
        # Optical flow assumes constant brightness, so the last frame is scaled to match this one.
        relit = cv2.convertScaleAbs(self._last, alpha=cv2.mean(small)[0] / max(cv2.mean(self._last)[0], 1))
        was_held, guesses = np.flatnonzero(grid.is_held), grid.maps.copy()
        if len(was_held):
            criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.1
            flowed = cv2.calcOpticalFlowPyrLK(
                relit, small, before[was_held], None, winSize=(16, 16), maxLevel=3, criteria=criteria
            )[0]
            guesses[was_held, :, 2] += flowed - before[was_held]
        grid.release()
        every, reach = np.arange(len(guesses)), 2.5 * self._spacing
        grid.spread(image, grid.match(image, was_held, guesses[was_held]), every, reach)
        grid.spread(image, self._search(image), every, reach)
        self._release_strays()
        self._last = small
        last_shift = self._shift
        self._publish()
        if not grid.is_held.any():
            self._shift = last_shift

    def _search(self, image: np.ndarray) -> np.ndarray:
        """Search widely for a few lost patches, and return those found. The specimen may have moved while hidden."""
        grid = self._grid
        self._searches[grid.is_held] = 0
        lost = np.flatnonzero(~grid.is_held)
        scattered = lost * 0.618034 % 1
        chosen = lost[np.argsort(self._searches[lost] + scattered)[: min(_SEARCHES_A_FRAME, len(lost) // 8)]]
        self._searches[chosen] += 1
        guesses, is_alike = grid.maps[chosen], np.zeros(len(chosen), bool)
        for row, (index, centre) in enumerate(zip(chosen, grid.centres[chosen], strict=True)):
            left, top = corner = np.maximum(centre - _SEARCH_REACH, 0).astype(int)
            window = image[top : top + 2 * _SEARCH_REACH, left : left + 2 * _SEARCH_REACH]
            if min(window.shape) > 2 * _RADIUS:
                _, score, _, place = cv2.minMaxLoc(
                    cv2.matchTemplate(window, grid.pictures[index], cv2.TM_CCOEFF_NORMED)
                )
                guesses[row, :, 2] += corner + place + _RADIUS - centre
                is_alike[row] = score > _SEARCH_CORRELATION
        return grid.match(image, chosen[is_alike], guesses[is_alike])

    def _release_strays(self) -> None:
        """Mark a patch as lost if no neighbour's motion agrees with its own, since one pore looks like another."""
        grid = self._grid
        if len(held := np.flatnonzero(grid.is_held)):
            distance, others = (columns[:, 1:] for columns in nearest(grid.homes[held], grid.homes[held], 7))
            misses = apply(grid.maps[held[others]], grid.homes[held, None]) - grid.centres[held, None]
            agrees = (np.linalg.norm(misses, axis=2) < 0.1 * distance) & (distance < 3 * self._spacing)
            grid.is_held[held] = agrees.any(axis=1)

    @property
    def deformation_px(self) -> float:
        """How far the surface's motion departs from a single affine map."""
        if len(self._homes) < _VOTERS:
            return 0.0
        basis = np.column_stack([self._homes, np.ones(len(self._homes))])
        misses = basis @ np.linalg.lstsq(basis, self._centres)[0] - self._centres
        return float(np.percentile(np.hypot(*misses.T), 95))

    def is_textureless(self, points: np.ndarray, now: bool = False) -> bool:
        """Tell whether most of these points have no tracked patch nearby.

        The points are pixels of the first frame or, with `now`, of the present frame.
        """
        if not len(self._homes):
            return True
        return bool(np.median(closest(points, self._centres if now else self._homes)[0]) > 1.5 * self.spacing_px)

    def _textureless_map(self) -> np.ndarray:
        return self.drift @ as_square(np.column_stack([np.eye(2), self._shift]))

    def maps_near(self, points: np.ndarray, beside: np.ndarray, now: bool = False) -> np.ndarray:
        """Return an affine map for each of N points, which takes it from the first frame to the present one.

        Each point moves as the surface does at the matching row of `beside`, such as a place on one side of a crack.
        With `now`, both arrays are pixels of the present frame, and the maps lead back to the first.
        """
        if not len(self._homes):
            maps = np.tile(self._textureless_map(), (len(points), 1, 1, 1))
        else:
            maps = self._maps[nearest(beside, self._centres if now else self._homes, _VOTERS)[1]]
        if now:
            maps = np.linalg.inv(as_square(maps))[..., :2, :]
        linear, moved = np.median(maps[..., :2], axis=1), np.median(apply(maps, points[:, None]), axis=1)
        return np.concatenate([linear, moved[..., None] - linear @ points[..., None]], axis=2)

    def carry_line(self, points: np.ndarray, width_px: float = 0.0, now: bool = False) -> np.ndarray:
        """Map a crack's centreline from the first frame to the present one, keeping it midway between the edges.

        With `now`, the points are pixels of the present frame, and are mapped back to the first.
        """
        knots = _knots(points)
        if self.is_textureless(points[knots], now):
            return apply(cv2.invertAffineTransform(self._textureless_map()) if now else self._textureless_map(), points)
        moves = self._moves_of_lips(points, knots, width_px, now).mean(axis=0)
        return points + spread(median_of_three(moves), knots, np.arange(len(points)))

    def parting_px(self, points: np.ndarray) -> float:
        """Return the median distance by which the two sides of a line, given in the first frame, have moved apart."""
        knots = _knots(points)
        if self.is_textureless(points[knots]):
            return 0.0
        left, right = self._moves_of_lips(points, knots, 0.0, now=False)
        return float(np.median(((right - left) * across(courses(points, knots))).sum(axis=1)))

    def _moves_of_lips(self, points: np.ndarray, knots: np.ndarray, width_px: float, now: bool) -> np.ndarray:
        """Return how a line's points at the indices `knots` move with each side's surface, as (2 sides, knots, 2)."""
        # A crack ends at the specimen's edge, and what lies beyond does not move with it.
        inset = min(int(self.spacing_px / POINT_SPACING_PX), (len(points) - 1) // 2)
        inner = np.clip(knots, inset, len(points) - 1 - inset)
        aside = across(courses(points, inner)) * (self.spacing_px + width_px / 2)
        both, beside = np.tile(points[knots], (2, 1)), np.vstack([points[inner] - aside, points[inner] + aside])
        return (apply(self.maps_near(both, beside, now), both) - both).reshape(2, -1, 2)


def _knots(points: np.ndarray) -> np.ndarray:
    """Return the indices of the few points of a line at which its motion is worked out."""
    count = 2 + len(points) * POINT_SPACING_PX // _KNOT_SPACING_PX
    return np.unique(np.linspace(0, len(points) - 1, count).round().astype(int))
