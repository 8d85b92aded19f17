"""Aligns two registered photos to a fraction of a pixel along their cracks, and samples both at the same points."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgauge.photos.pixels import reduced
from crackgauge.registration.correlation import best_shift, detail, normalised
from crackgauge.registration.displacement import across
from crackgauge.registration.keypoints import Keypoints
from crackgauge.registration.photo_pair import Registration, SurfacePhoto, register
from crackgauge.registration.transforms import shrinking, transformed
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale
from crackgauge.synthetic.camera import to_bytes, to_linear, to_srgb

_WHITE = 65_535
_WORD_OF_BYTE = np.rint(to_linear(np.arange(256, dtype=np.uint8)) * _WHITE).astype(np.uint16)

SITE_PITCH, PATCH_HALF, SPARE_REACH = 56, 26, 3  # in steps, which are pixels of the coarser photo
SITE_CORRELATION = 0.35
NEIGHBOURS = 5
FLAT_STEPS = np.array([-160, -120, -80, -40, 40, 80, 120, 160])
SMALLEST_REDUCTION = 1.5  # below this, the photo's own blur prevents aliasing
FOCAL_SHARE = 0.8  # the focal length that is assumed, as a share of a photo's longer side: a phone's
BEFORE, AFTER = 0, 1


def as_grey(light: np.ndarray) -> np.ndarray:
    """Convert linear light on 0..1 to 8-bit grey values."""
    return to_bytes(to_srgb(light))


def _reduced_in_linear_light(grey: np.ndarray, reduction: float) -> np.ndarray:
    """Shrink a grey picture by averaging light, as a lens does, so that a crack keeps its width."""
    return as_grey(np.arange(_WHITE + 1)[None] / _WHITE)[0][reduced(cv2.LUT(grey, _WORD_OF_BYTE), reduction)]


class Visit:
    """A photo of one visit together with its result, in which the corrections are already applied.

    Attributes:
        cracks: The graded cracks, and the doubtful lines (candidates). Both are compared, so that a candidate which
            becomes a graded crack does not count as new.
        rejected_lines: The centrelines that a reviewer rejected.
    """

    def __init__(self, rgb: np.ndarray, result: PhotoResult, keypoints: Keypoints | None = None) -> None:
        self.result, self.cracks = result, result.all_cracks
        self.scale = Scale.from_record(result.scale) if result.scale else None
        rejections = (each for each in result.corrections if each["kind"] == "rejection")
        self.rejected_lines = [np.array(line, float) for each in rejections for line in each["branches"]]
        lines = [branch for crack in self.cracks for branch in crack.branches]
        excluded = [each["polygon"] for each in result.corrections if each["kind"] == "exclusion"]
        markers = self.scale.excluded_polygons if self.scale else ()
        self.photo = SurfacePhoto(result.file, rgb, lines, markers, excluded, keypoints)


class PhotoMapping:
    """The mapping between two visits' photos, refined by matching patches at places (sites) along the cracks.

    Everything that reads the photos through a mapping takes its first visit for the earlier one, `BEFORE`, whatever the
    dates; see `Alignment`. Points are in that photo's pixels unless a method says otherwise.

    Attributes:
        step_px: The size of the coarser photo's pixel. Lengths "in steps" count these.
    """

    def __init__(self, before: Visit, after: Visit, registration: Registration) -> None:
        self.visits, self.photos, self.registration = (before, after), (before.photo, after.photo), registration
        self.step_px = max(1.0, 1 / registration.zoom)
        self._reduced: dict[tuple[int, float], np.ndarray] = {}
        self._sites: KDTree | None = None
        lines = [*before.photo.crack_lines, *map(registration.to_before, after.photo.crack_lines)]
        on_cracks = np.concatenate([np.zeros((0, 2)), *lines])
        self._tie(on_cracks[self.both_show(on_cracks)])

    def to_after(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) points into the later photo."""
        return self.registration.to_after(points + self._shift(points))

    def to_before(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) points of the later photo into the earlier one."""
        rough = self.registration.to_before(points)
        return rough - self._shift(rough)

    def both_show(self, points: np.ndarray) -> np.ndarray:
        """Tell whether both photos show the surface at each point."""
        return self.photos[BEFORE].shows(points) & self.photos[AFTER].shows(self.registration.to_after(points))

    def frames(self, points: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a local coordinate frame at each of N points, as it lies in each photo.

        Args:
            points: Shape (N, 2).
            axes: Shape (N, 2, 2): two vectors at each point.

        Returns:
            For each photo, an array of shape (N, 3, 2) that holds the two axes and then the origin.
        """
        shifted = points + self._shift(points)
        origins = self.registration.to_after(shifted)[:, None]
        ahead, behind = (self.registration.to_after(shifted[:, None] + sign * PATCH_HALF * axes) for sign in (1, -1))
        return np.hstack([axes, points[:, None]]), np.hstack([(ahead - behind) / (2 * PATCH_HALF), origins])

    def carry(self, points: np.ndarray, tangents: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return points on cracks, their tangents and the zoom across them, as they are in the later photo."""
        frames = self.frames(points, np.stack([across(tangents), tangents], axis=1))[AFTER]
        zoom_across = np.abs(np.linalg.det(frames[:, :2])) / np.linalg.norm(frames[:, 1], axis=1).clip(1e-6)
        return frames[:, 2], frames[:, 1], zoom_across.clip(1e-6)

    def parallax(self, points: np.ndarray) -> np.ndarray:
        """Return how far (x, y) each point would seem to move between the photos if it stood one pixel proud.

        The vectors lie along the epipolar direction. They come from the two cameras' positions, which the homography
        gives for an assumed focal length. They are zero if the camera only turned.
        """
        first, second = (_lens(*photo.grey.shape) for photo in self.photos)
        between = np.linalg.inv(second) @ self.registration.homography @ first
        # Of the poses that fit, the true one is that in which the surface faces the camera most squarely.
        poses = zip(*cv2.decomposeHomographyMat(between, np.eye(3))[1:], strict=True)
        turn, move, normal = max(poses, key=lambda pose: pose[2][2, 0])
        rays = np.column_stack([points, np.ones(len(points))]) @ np.linalg.inv(first).T
        camera, on_surface = -(turn.T @ move)[:, 0], rays / (rays @ normal).clip(0.1)
        slide = (on_surface - camera) / (1 - camera @ normal) - on_surface
        return np.nan_to_num(slide[:, :2] - rays[:, :2] * slide[:, 2:])

    def flat_frames(self, points: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return frames as `frames` does, but whose axes follow the surface beside a crack and not its opening.

        The registration stretches where a crack has opened. So the stretch is taken at several distances along the
        first axis on both sides, and their median is used.
        """
        ours, theirs = self.frames(points, axes)
        places = points[:, None, None] + (FLAT_STEPS[:, None] * axes[:, None, 0])[:, :, None]
        ahead, behind = (self.registration.to_after(places + sign * 16 * axes[:, None]) for sign in (1, -1))
        theirs[:, :2] = np.median(ahead - behind, axis=1) / 32
        return ours, theirs

    def sample(self, visit: int, frames: np.ndarray, step_px: float, half_sizes: tuple[int, int]) -> np.ndarray:
        """Cut a thin grey strip around each of N `frames` from the photo `BEFORE` or `AFTER`, keeping it sharp.

        The result has shape (N, rows, columns), with `half_sizes` samples to each side of the middle. A frame's first
        axis runs along the rows, and both axes must be about `step_px` long.
        """
        grey, frames = self._at_spacing(visit, frames, step_px)
        rows, columns = np.mgrid[-half_sizes[0] : half_sizes[0] + 1, -half_sizes[1] : half_sizes[1] + 1]
        offsets = np.column_stack([columns.ravel(), rows.ravel(), np.ones(rows.size)]).astype(np.float32)
        x, y = (frames[..., axis].astype(np.float32) @ offsets.T for axis in range(2))
        return cv2.remap(grey, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).reshape(-1, *rows.shape)

    def tiles(self, visit: int, frames: np.ndarray, step_px: float, half_sizes: tuple[int, int]) -> list[np.ndarray]:
        """Cut larger patches as `sample` does, for matching. Interpolation is linear, since cubic biases a shift."""
        grey, frames = self._at_spacing(visit, frames, step_px)
        rows, columns = half_sizes
        to_photo = frames.mT @ np.array([[1, 0, -columns], [0, 1, -rows], [0, 0, 1]])
        size, flags = (2 * columns + 1, 2 * rows + 1), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return [cv2.warpAffine(grey, each, size, None, flags, cv2.BORDER_REPLICATE) for each in to_photo]

    def _at_spacing(self, visit: int, frames: np.ndarray, step_px: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a photo in grey, reduced if samples `step_px` apart would alias, and the frames in its pixels."""
        reduction = step_px * (self.registration.zoom if visit == AFTER else 1)
        grey = self.photos[visit].grey
        if reduction >= SMALLEST_REDUCTION:
            if (visit, reduction) not in self._reduced:
                self._reduced[visit, reduction] = _reduced_in_linear_light(grey, reduction)
            grey = self._reduced[visit, reduction]
            frames = np.hstack([frames[:, :2] / reduction, transformed(frames[:, 2:], shrinking(reduction))])
        return grey, frames.clip(-1e5, 1e5)

    def _tie(self, on_cracks: np.ndarray) -> None:
        """Measure and store the shift that the registration leaves between the photos, at places along the cracks."""
        _, chosen = np.unique(on_cracks // (SITE_PITCH * self.step_px), axis=0, return_index=True)
        sites, reach = on_cracks[chosen], round(self.registration.error_px / self.step_px) + SPARE_REACH
        frames = self.frames(sites, np.broadcast_to(self.step_px * np.eye(2), (len(sites), 2, 2)))
        ours, theirs = (
            (
                normalised(detail(tile, 1.0, 5), 8)
                for tile in self.tiles(visit, frames[visit], self.step_px, (half,) * 2)
            )
            for visit, half in ((BEFORE, PATCH_HALF), (AFTER, PATCH_HALF + reach))
        )
        found = np.reshape(list(map(best_shift, ours, theirs)), (-1, 3))
        if (is_tied := found[:, 2] > SITE_CORRELATION).any():
            self._sites, self._shifts_px = KDTree(sites[is_tied]), found[is_tied, :2] * self.step_px
            distances_px, nearest = _nearest(self._sites, sites[is_tied])
            around = np.where(distances_px[..., None] < 3 * SITE_PITCH * self.step_px, self._shifts_px[nearest], np.nan)
            self._shifts_px = np.nanmedian(around, axis=1)

    def _shift(self, points: np.ndarray) -> np.ndarray:
        """Return the extra shift (x, y) at each point, interpolated from those that `_tie` measured; zero far away."""
        if self._sites is None:
            return np.zeros(points.shape)
        distances_px, nearest = _nearest(self._sites, points)
        weights = np.exp(-np.square(distances_px / (SITE_PITCH * self.step_px)))[..., None]
        return (weights * self._shifts_px[nearest]).sum(axis=-2) / (weights.sum(axis=-2) + 1e-4)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Two visits' photos in the order of their dates, and the mapping between them. Make it with `align`.

    The photos themselves decide which of them the `mapping` has first. So both orders of a pair are worked out from the
    very same readings, and reversing a pair reverses each change exactly.

    Attributes:
        is_reversed: Whether the `mapping` has the later visit first.
    """

    mapping: PhotoMapping
    is_reversed: bool = False

    @property
    def visits(self) -> tuple[Visit, Visit]:
        """The earlier visit and the later."""
        first, second = self.mapping.visits
        return (second, first) if self.is_reversed else (first, second)

    @property
    def photos(self) -> tuple[SurfacePhoto, SurfacePhoto]:
        """The earlier photo and the later."""
        return self.visits[BEFORE].photo, self.visits[AFTER].photo

    @property
    def registration(self) -> Registration:
        """The homography from the earlier photo to the later, and their zoom. `to_after` is more exact."""
        plane = self.mapping.registration
        return Registration(np.linalg.inv(plane.homography), 1 / plane.zoom) if self.is_reversed else plane

    @property
    def step_px(self) -> float:
        """The size of the coarser photo's pixel, in the earlier photo's pixels."""
        return max(1.0, 1 / self.registration.zoom)

    def to_after(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) points of the earlier photo into the later one."""
        return self.mapping.to_before(points) if self.is_reversed else self.mapping.to_after(points)

    def to_before(self, points: np.ndarray) -> np.ndarray:
        """Map (..., 2) points of the later photo into the earlier one."""
        return self.mapping.to_after(points) if self.is_reversed else self.mapping.to_before(points)

    def both_show(self, points: np.ndarray) -> np.ndarray:
        """Tell whether both photos show the surface at each point of the earlier one."""
        return self.photos[BEFORE].shows(points) & self.photos[AFTER].shows(self.to_after(points))


def align(before: Visit, after: Visit) -> Alignment:
    """Find the mapping between two visits' photos. Raises `NoOverlap` if they show different places."""
    is_reversed = zlib.crc32(after.photo.thumbnail.data) < zlib.crc32(before.photo.thumbnail.data)
    first, second = (after, before) if is_reversed else (before, after)
    return Alignment(PhotoMapping(first, second, register(first.photo, second.photo)), is_reversed)


def _lens(rows: int, columns: int) -> np.ndarray:
    """Return the camera matrix that is assumed for a photo of this size."""
    focal_px = FOCAL_SHARE * max(rows, columns)
    return np.array([[focal_px, 0, columns / 2], [0, focal_px, rows / 2], [0, 0, 1]])


def _nearest(sites: KDTree, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return sites.query(points, range(1, min(NEIGHBOURS, sites.n) + 1))
