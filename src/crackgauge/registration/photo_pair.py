"""Registers two photos of one surface, so that each point of one can be found in the other.

The mapping is a homography plus a smooth field of shifts, which follows a curved surface. Keypoints propose it, and
patches of texture must confirm it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from crackgauge.errors import CrackgaugeError, PhotoError
from crackgauge.photos.pixels import reduced
from crackgauge.registration.correlation import best_shift, contrast, detail, normalised
from crackgauge.registration.keypoints import Keypoints, find_keypoints, suggest_homographies, thumbnail_reduction
from crackgauge.registration.transforms import shrinking, spread_points, stretches, transformed, warped

LONGEST_SIDE_PX = 32_766  # of a picture that cv2.remap takes

HYPOTHESES = 6
PATCH_PX, REACH_PX, CELLS = 32, 8, 300  # the size, search range and number of the tie points' patches
TIE_CORRELATION, TIE_AGREEMENT_PX = 0.4, 2.0
CLEAR_CONTRAST = 0.012  # a patch with less contrast may find no match even in a true overlap
FEWEST_TIES, SMALLEST_TIED_SHARE = 6, 0.2
MOST_PASSES = 5
RIVAL_SHARE = 0.85  # a placement with this share of the best correlation cannot be ruled out by texture alone
FEWEST_CRACK_POINTS, CRACK_LEAD = 30, 1.5
LENS_TIES, LENS_SHARE = 30, 0.5  # a lens must explain this share of the misfit, which an opened crack does not mimic


def require_size(rgb: np.ndarray, name: str) -> None:
    """Raise `PhotoError` if a photo is too long to be resampled."""
    if max(rgb.shape) > LONGEST_SIDE_PX:
        raise PhotoError(f"{name} has a side of over {LONGEST_SIDE_PX:,} px. Cut it into parts to compare it.")


@dataclass(frozen=True, eq=False)
class SurfacePhoto:
    """A photo as registration needs it. All geometry is in its own pixels.

    Attributes:
        name: What to call it in messages.
        rgb: Its pixels, in colour or in grey.
        crack_lines: Its cracks' centrelines, which decide between placements if the texture repeats.
        markers: Polygons around scale markers. No keypoint lies on them, since a card is the same wherever it is put.
        excluded: Further polygons in which the surface does not count as shown.
        known_keypoints: Its `keypoints`, if they were found before.
    """

    name: str
    rgb: np.ndarray
    crack_lines: Sequence[np.ndarray] = ()
    markers: Sequence[ArrayLike] = ()
    excluded: Sequence[ArrayLike] = ()
    known_keypoints: Keypoints | None = None

    def __post_init__(self) -> None:
        require_size(self.rgb, self.name)

    @cached_property
    def grey(self) -> np.ndarray:
        """The photo in grey."""
        return self.rgb if self.rgb.ndim == 2 else cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def to_thumbnail(self) -> np.ndarray:
        """The homography from the photo's pixels to the thumbnail's."""
        return shrinking(thumbnail_reduction(self.rgb.shape))

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A grey copy that is small enough to be searched whole."""
        return reduced(self.grey, thumbnail_reduction(self.rgb.shape))

    @cached_property
    def keypoints(self) -> Keypoints:
        """The thumbnail's keypoints."""
        return self.known_keypoints or find_keypoints(self.thumbnail, ~self._on_thumbnail(self.markers))

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Tell whether each point lies in the photo, and neither under a marker nor in an excluded region."""
        inside = ((points >= 0) & (points <= np.array(self.grey.shape[::-1]) - 1)).all(axis=-1)
        on_thumbnail = np.rint(transformed(points, self.to_thumbnail))
        x, y = np.moveaxis(np.clip(on_thumbnail, 0, np.array(self.thumbnail.shape[::-1]) - 1).astype(int), -1, 0)
        return inside & ~self._hidden[y, x]

    @cached_property
    def _hidden(self) -> np.ndarray:
        return self._on_thumbnail([*self.markers, *self.excluded])

    def _on_thumbnail(self, polygons: Sequence[ArrayLike]) -> np.ndarray:
        canvas = np.zeros(self.thumbnail.shape, np.uint8)
        for polygon in polygons:
            cv2.fillPoly(canvas, [np.rint(transformed(np.array(polygon), self.to_thumbnail)).astype(np.int32)], 1)
        return canvas.view(bool)


class NoOverlap(CrackgaugeError):
    """Two photos do not show the same surface, or it cannot be told where."""


@dataclass(frozen=True, eq=False)
class Registration:
    """The mapping between the pixels of a first photo (`before`) and a second (`after`)."""

    homography: np.ndarray  # from the first photo's pixels to the second's
    zoom: float = 1.0  # the second photo's pixels for one of the first's, in the middle of the overlap
    # A (2, rows, columns) grid of shifts that are added to x and y before the homography, and the map to its cells.
    shifts_px: np.ndarray = field(default_factory=lambda: np.zeros((2, 1, 1)))
    to_cells: np.ndarray = field(default_factory=lambda: np.eye(3))
    error_px: float = 0.0  # in the first photo; the true position is rarely farther off
    ties: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # the tie points, in the first photo
    ties_after: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # where the second photo shows them
    patches: int = 0  # how many were tried, with texture or without
    tied_share: float = 0.0  # the share of the textured overlap that has tie points
    correlation: float = 0.0

    def to_after(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) points of the first photo into the second."""
        return transformed(points + self.shift(points), self.homography)

    def to_before(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) points of the second photo into the first."""
        found = shifted = transformed(points, np.linalg.inv(self.homography))
        for _ in range(3):
            found = shifted - self.shift(found)
        return found

    def shift(self, points: np.ndarray) -> np.ndarray:
        """Return the shift (x, y) that is added before the homography, at each point of the first photo."""
        cells = np.moveaxis(transformed(points, self.to_cells), -1, 0)[::-1]
        return np.stack([map_coordinates(part, cells, order=1, mode="nearest") for part in self.shifts_px], axis=-1)

    @cached_property
    def distortion(self) -> float:
        """The difference between the two photos' lens distortions, or 0 if the tie points do not clearly show one.

        Beyond what a tilt or a gentle curve explains, a point that is r pixels from any centre in the first photo seems
        to have moved outwards by this times r³.
        """
        if len(self.ties) < LENS_TIES:
            return 0.0
        moves = (transformed(self.ties_after, np.linalg.inv(self.homography)) - self.ties) @ (1, 1j)
        places = (self.ties - self.ties.mean(axis=0)) @ (1, 1j)
        x, y = places.real, places.imag
        smooth = np.linalg.qr(np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y]))[0]
        moves, lens = (each - smooth @ (smooth.T @ each) for each in (moves, np.abs(places) ** 2 * places))
        shared, lens_size, moves_size = (np.vdot(*each).real for each in ((lens, moves), (lens, lens), (moves, moves)))
        return float(shared / lens_size) if shared**2 > LENS_SHARE * lens_size * moves_size else 0.0


def register(before: SurfacePhoto, after: SurfacePhoto) -> Registration:
    """Find the mapping between two photos of one surface.

    Raises:
        NoOverlap: If the photos' texture confirms no mapping, or several that cannot be told apart.
    """
    if np.array_equal(before.grey, after.grey):  # a copy of a blank photo has no keypoints
        return Registration(np.eye(3))
    placements: list[Registration] = []
    for between_thumbnails, _ in suggest_homographies(before.keypoints, after.keypoints, HYPOTHESES):
        homography = np.linalg.inv(after.to_thumbnail) @ between_thumbnails @ before.to_thumbnail
        middle = _overlap(before, after, homography).mean(axis=0, keepdims=True)
        if np.isfinite(middle).all() and not any(_is_near(each, homography, middle, after) for each in placements):
            zoom = float(np.abs(stretches(homography, middle[0]).prod()) ** 0.5)
            placed = with_tie_points(Registration(homography, zoom), before, after)
            if len(placed.ties) >= FEWEST_TIES and placed.tied_share >= SMALLEST_TIED_SHARE:
                placements.append(placed)
    if not placements:
        raise NoOverlap(
            f"{before.name} and {after.name} do not overlap: no part of the surface was recognised in both. "
            "Give sharp photos of the same place, from within about 35 degrees and twice the distance."
        )
    best = _chosen(placements, before, after)
    # Each pass starts from the last one's field, and so follows a curved or stepped surface a little farther.
    for _ in range(MOST_PASSES):
        if best.tied_share > 0.97 or len((further := with_tie_points(best, before, after)).ties) <= 1.02 * len(
            best.ties
        ):
            break
        best = further
    return best


def _overlap(before: SurfacePhoto, after: SurfacePhoto, homography: np.ndarray) -> np.ndarray:
    """Return a grid of points of the first photo that both show, or one NaN point if there are none."""
    grid = spread_points(before.grey.shape)
    shared = grid[after.shows(transformed(grid, homography))]
    return shared if len(shared) else np.full((1, 2), np.nan)


def _is_near(placed: Registration, homography: np.ndarray, point: np.ndarray, after: SurfacePhoto) -> bool:
    """Tell whether a homography nearly repeats a known registration, as on another part of a curved surface."""
    points = point + np.array([[0, 0], [1, 0], [0, 1]]) * PATCH_PX / after.to_thumbnail[0, 0] / placed.zoom
    apart_px = np.linalg.norm(placed.to_after(points) - transformed(points, homography), axis=1).max()
    return bool(apart_px * after.to_thumbnail[0, 0] < 3 * REACH_PX)


def with_tie_points(start: Registration, before: SurfacePhoto, after: SurfacePhoto, cells: int = CELLS) -> Registration:
    """Refine a registration by matching about `cells` patches. Those that move like their neighbours are tie points."""
    zoom = start.zoom * after.to_thumbnail[0, 0] / before.to_thumbnail[0, 0]
    first, to_frame = reduced(before.thumbnail, max(1 / zoom, 1)), shrinking(max(1 / zoom, 1)) @ before.to_thumbnail
    from_frame, from_after = np.linalg.inv(to_frame), shrinking(max(zoom, 1)) @ after.to_thumbnail
    second, inside = warped(
        reduced(after.thumbnail, max(zoom, 1)),
        lambda points: transformed(start.to_after(transformed(points, from_frame)), from_after),
        first.shape,
    )
    details = [detail(picture, 0.9, 4) for picture in (first, second)]
    patterns = [np.pad(normalised(each, 6), REACH_PX) for each in details]
    clearness = np.minimum(np.maximum(*(contrast(each, 8) for each in details)) / CLEAR_CONTRAST, 1) ** 4

    pitch = max(PATCH_PX * 3 // 4, round((inside.sum() / cells) ** 0.5))
    tops, lefts = (np.arange(0, max(side - PATCH_PX, 0) + 1, pitch) for side in first.shape)
    found, weights = np.zeros((len(tops), len(lefts), 3)), np.zeros((len(tops), len(lefts)))
    for row, column in np.ndindex(weights.shape):
        y, x, side = tops[row], lefts[column], PATCH_PX + 2 * REACH_PX
        if min(first.shape) >= PATCH_PX and inside[y : y + PATCH_PX, x : x + PATCH_PX].all():
            ours, theirs = (pattern[y : y + side, x : x + side] for pattern in patterns)
            found[row, column] = best_shift(ours[REACH_PX:-REACH_PX, REACH_PX:-REACH_PX], theirs)
            weights[row, column] = clearness[y + PATCH_PX // 2, x + PATCH_PX // 2]
    is_tie = _with_neighbours(found[..., :2], found[..., 2] > TIE_CORRELATION)
    if not is_tie.any():
        return start

    middle = (PATCH_PX - 1) / 2
    centres = np.dstack(np.meshgrid(lefts, tops)) + middle
    moved = transformed(centres + _smoothed(found[..., :2], is_tie), from_frame)
    shifts_px = moved + start.shift(moved) - transformed(centres, from_frame)
    return replace(
        start,
        shifts_px=np.moveaxis(shifts_px, -1, 0),
        to_cells=np.array([[1, 0, -middle], [0, 1, -middle], [0, 0, pitch]]) / pitch @ to_frame,
        error_px=TIE_AGREEMENT_PX * from_frame[0, 0],
        ties=transformed(centres[is_tie], from_frame),
        ties_after=start.to_after(transformed((centres + found[..., :2])[is_tie], from_frame)),
        patches=int(np.count_nonzero(weights)),
        tied_share=float(is_tie.sum() / np.maximum(weights, is_tie).sum()),
        correlation=float(np.average(found[..., 2], weights=weights)),
    )


def _with_neighbours(shifts_px: np.ndarray, is_good: np.ndarray) -> np.ndarray:
    """Return a mask of the good grid cells whose shift agrees with at least two of the eight around them."""
    padded = np.pad(np.where(is_good, shifts_px @ (1, 1j), np.nan), 1, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))
    return (np.abs(around - around[..., 1:2, 1:2]) < TIE_AGREEMENT_PX).sum(axis=(2, 3)) >= 3


def _smoothed(shifts_px: np.ndarray, is_tie: np.ndarray) -> np.ndarray:
    """Smooth the grid of shifts, and fill the cells that have no tie point from the nearest that do."""
    weighted = np.dstack([shifts_px, np.ones(is_tie.shape)]) * is_tie[..., None]
    near, wider, far = (cv2.GaussianBlur(weighted, (0, 0), cells) for cells in (0.6, 1.5, 5))
    sums = near + 1e-2 * wider + 1e-4 * far
    return sums[..., :2] / (sums[..., 2:] + 1e-9)


def _chosen(placements: list[Registration], before: SurfacePhoto, after: SurfacePhoto) -> Registration:
    """Return the best of several registrations, as a repeating texture gives them.

    The one in which the cracks coincide clearly best wins, or else the one whose texture fits best. If both photos have
    cracks, and neither the cracks nor the fit can tell, `NoOverlap` is raised.
    """
    fits = [each.correlation * len(each.ties) / (len(each.ties) + 2 * FEWEST_TIES) for each in placements]
    best = placements[fits.index(max(fits))]
    if len(placements) > 1 and before.crack_lines and after.crack_lines:
        ours, theirs = np.concatenate(before.crack_lines), KDTree(np.concatenate(after.crack_lines))
        on_cracks = [
            np.count_nonzero(theirs.query(each.to_after(ours))[0] < 2 + each.error_px * each.zoom / 2)
            * (fit > max(fits) / 2)
            for each, fit in zip(placements, fits, strict=True)
        ]
        runner_up, most = sorted(on_cracks)[-2:]
        if most >= max(FEWEST_CRACK_POINTS, CRACK_LEAD * runner_up):
            return placements[on_cracks.index(most)]
        rivals = (each for each, fit in zip(placements, fits, strict=True) if fit > RIVAL_SHARE * max(fits))
        if any(_contradicts(rival, best) for rival in rivals):
            raise NoOverlap(
                f"It cannot be told where {before.name} and {after.name} overlap: the surface's pattern repeats, "
                "and no crack marks the place. Take photos that also show something that occurs only once."
            )
    return best


def _contradicts(rival: Registration, best: Registration) -> bool:
    """Tell whether two registrations map the same part differently. Those for two faces of a pier do not conflict."""
    patch_px, claimed = PATCH_PX / TIE_AGREEMENT_PX * best.error_px, rival.to_after(rival.ties)
    is_elsewhere = np.linalg.norm(best.to_after(rival.ties) - claimed, axis=1) > patch_px * best.zoom / 2
    is_taken = KDTree(best.ties).query(rival.ties)[0] < patch_px / 2
    is_taken |= KDTree(best.to_after(best.ties)).query(claimed)[0] < patch_px * best.zoom / 2
    return bool((is_elsewhere & is_taken).mean() > 1 / 3)
