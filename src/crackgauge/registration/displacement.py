"""Virtual extensometers: how far the two sides of a crack have moved apart and along, read from their texture.

Load tests and comparisons of visits both use them. An extensometer is a row of square patches on each side of a crack,
at right angles to it. `PatchTracker` finds each patch in another picture. The surface's motion is then carried from the
patches to the crack from both sides, and the jump between the two is the crack's opening and slip.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from crackgauge.registration.correlation import PatchTracker
from crackgauge.registration.transforms import apply

SIDES = np.array([-1, 1])
CLEARANCE_PX = 5  # between a crack's edge and its patches
_WIDEST_BRAID = 4  # in patch radii: how far a crack's strands and branches may push its patches aside


def across(tangents: np.ndarray) -> np.ndarray:
    """Turn unit tangents by 90 degrees into normals."""
    return tangents[..., ::-1] * (-1, 1)


def has_both_sides(is_there: np.ndarray) -> np.ndarray:
    """Tell which extensometers have a patch on each side. `is_there` has the shape (N, 2 sides, patches)."""
    return np.asarray(np.all(is_there.any(axis=2), axis=1))


@dataclass(frozen=True, eq=False)
class CrackedGround:
    """Points along every known crack, which no patch may cover. Each array has one row a point."""

    points: np.ndarray
    half_width_px: np.ndarray
    crack: np.ndarray  # a number for each crack


def place_patches(
    points: np.ndarray, tangents: np.ndarray, cracks: np.ndarray, ground: CrackedGround, radius_px: int, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Place a row of square patches on each side of N points on cracks.

    A row starts beyond the crack's edge, and beyond any further strand of the same crack that leaves no room for a
    patch. So the reading of a braided crack is the sum of its strands. A row ends at the next crack.

    Args:
        points: Where the extensometers cross their cracks.
        tangents: The cracks' unit directions there.
        cracks: The number of each point's own crack, as in `ground`.
        ground: Where all the cracks lie.
        radius_px: Half a patch's side.
        count: How many patches a row has.

    Returns:
        Two arrays of shape (N, 2 sides, count): how far each patch's centre lies from its point along the normal; and
            whether the surface from the crack to the patch's far side is free of other cracks.
    """
    reach_px, rows_px = radius_px + CLEARANCE_PX, (2 * radius_px + 1) * np.arange(count)
    lips_px, room_px = np.zeros((len(points), 2)), np.full((len(points), 2), np.inf)
    if len(ground.points):
        farthest_px = _WIDEST_BRAID * radius_px + 2 * reach_px + rows_px[-1] + 2 * ground.half_width_px.max()
        for row, near in enumerate(KDTree(ground.points).query_ball_point(points, farthest_px)):
            along, aside = np.stack([tangents[row], across(tangents[row])]) @ (ground.points[near] - points[row]).T
            is_abreast = np.abs(along) < reach_px
            abreast = np.array(near, int)[is_abreast]
            half_px, is_own = ground.half_width_px[abreast], ground.crack[abreast] == cracks[row]
            for column, side in enumerate(SIDES):
                lips_px[row, column], room_px[row, column] = _free_span_px(
                    side * aside[is_abreast], half_px, is_own, 2 * reach_px, _WIDEST_BRAID * radius_px
                )
    offsets_px = lips_px[..., None] + reach_px + rows_px
    return offsets_px * SIDES[:, None], offsets_px + reach_px <= room_px[..., None]


def _free_span_px(
    aside_px: np.ndarray, half_px: np.ndarray, is_own: np.ndarray, needed_px: float, widest_px: float
) -> tuple[float, float]:
    """Return the distances from a crack at which the uncracked surface on one side of it begins and ends."""
    inner_px, outer_px = aside_px - half_px, aside_px + half_px
    lip_px = 0.0
    while (further_px := outer_px[is_own & (inner_px < lip_px + needed_px)].max(initial=0)) > lip_px:
        lip_px = further_px
    if lip_px > widest_px + half_px[is_own].max(initial=0):
        return lip_px, 0.0
    return lip_px, inner_px[np.where(is_own, outer_px > lip_px, aside_px > 0)].min(initial=np.inf)


@dataclass(frozen=True, eq=False)
class Parting:
    """How the two sides of a crack have moved at N extensometers, in pixels. NaN where a side was not found."""

    middle_px: np.ndarray  # (N, 2): the shift of the point midway between the crack's edges, along and across
    opening_px: np.ndarray  # at right angles to the crack
    slip_px: np.ndarray  # along the crack; positive if, looking across it, the opposite side has moved to the right
    opening_error_px: np.ndarray  # one standard deviation
    slip_error_px: np.ndarray


class Extensometers:
    """Rows of tracked patches on both sides of cracks, whose relative motion gives the cracks' opening and slip.

    Args:
        first: The picture against which motion is measured, prepared for `PatchTracker`.
        placings: Shape (N, 2 sides, count, 2, 3): each patch's axes along and across its crack, and its centre.
        offsets_px: Each patch's distance from its crack, from `place_patches`.
        is_clear: Which patches may be used.
        radius: Half a patch's side.
        tracking: Further arguments of `PatchTracker`.

    Attributes:
        patches: The tracker of all the patches. The caller matches it to a picture, and then reads `parting`.
        is_usable: For each patch, whether it is worth looking for.
    """

    def __init__(
        self,
        first: np.ndarray,
        placings: np.ndarray,
        offsets_px: np.ndarray,
        is_clear: np.ndarray,
        radius: int,
        **tracking: Any,
    ) -> None:
        self.patches = PatchTracker(first, placings.reshape(-1, 2, 3), radius, **tracking)
        is_usable = self.patches.is_usable.reshape(is_clear.shape) & is_clear
        self.is_usable = is_usable & has_both_sides(is_usable)[:, None, None]
        self._axes, self._offsets_px = placings[..., :2], offsets_px
        self._lips = placings[..., 2] - offsets_px[..., None] * placings[..., 1]

    def parting(self, strain: float = 0.0, floor_px: float = 0.0) -> Parting:
        """Return how each crack's sides have moved, from the patches as they were last found.

        A surface never seems to move quite rigidly: a lens distorts it, and it bends, swells and is seen in
        perspective. So a straight line is fitted to the motion of each side, and only the jump between the two lines
        counts.

        Args:
            strain: By how much the surface may stretch beyond what the patches' own maps say, as a standard deviation.
            floor_px: An error that every patch has, however well it matches.
        """
        patches, shape = self.patches, self._offsets_px.shape
        maps, is_held = patches.maps.reshape(*shape, 2, 3), patches.is_held.reshape(shape)
        moves_px = (self._axes.mT @ (apply(maps, self._lips) - self._lips)[..., None])[..., 0]
        variances = patches.error_px(self._lips.reshape(-1, 2)).reshape(*shape, 2) ** 2 + floor_px**2
        middle_px, jump_px, error_px = _fit_jump(moves_px, variances, is_held, self._offsets_px, strain)
        # The crack turns with the surface, and opening and slip are measured in its present direction.
        turned = ((self._axes.mT @ maps[..., :2] @ self._axes[..., :1])[..., 0] @ (1, 1j) * is_held).sum(axis=(1, 2))
        jump = jump_px @ (1, 1j) * np.exp(-1j * np.angle(turned))
        return Parting(middle_px, jump.imag, -jump.real, error_px[:, 1], error_px[:, 0])


def _fit_jump(
    moves_px: np.ndarray, variances: np.ndarray, is_held: np.ndarray, offsets_px: np.ndarray, strain: float
) -> np.ndarray:
    """Fit two lines to each extensometer's moves against distance, for each of the two directions of motion.

    Returns:
        Shape (3, N, 2): the lines' mean at the crack, the jump between them there, and that jump's standard deviation.
    """
    count = len(offsets_px)
    halves = np.broadcast_to(SIDES[:, None] / 2, offsets_px.shape)
    # The terms: the mean, the jump, the slope that both sides share, and the fold by which their slopes differ.
    terms = np.stack([np.ones(offsets_px.shape), halves, strain * offsets_px, strain * np.abs(offsets_px)], axis=-1)
    terms, prior = terms.reshape(count, 1, -1, 4), np.diag([1e-12, 1e-12, 1, 1])
    moves_px = moves_px.reshape(count, -1, 2).mT[..., None]
    weights = (is_held[..., None] / (variances + 1e-6)).reshape(count, -1, 2).mT[..., None]
    is_read = has_both_sides(is_held)
    covariance = np.linalg.inv(terms.mT @ (weights * terms) + prior + np.eye(4) * ~is_read[:, None, None, None])
    fitted = covariance @ terms.mT @ (weights * moves_px)
    # Patches that stray from the lines lie on a bump, an object or an unknown crack, and the jump is then less sure.
    spare = np.maximum(is_held.sum(axis=(1, 2)) - 4, 0)[:, None]
    misfit = ((weights * (moves_px - terms @ fitted) ** 2).sum(axis=(2, 3)) + 1) / (spare + 1)
    error_px = np.sqrt(covariance[..., 1, 1] * np.maximum(misfit, 1))
    return np.where(is_read[:, None], np.stack([fitted[..., 0, 0], fitted[..., 1, 0], error_px]), np.nan)
