"""Aligns two registered photos to a fraction of a pixel along their cracks, and samples both at the same points."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgauge.photos.pixels import reduced
from crackgauge.registration.correlation import best_shift, detail, normalised
from crackgauge.registration.keypoints import Keypoints
from crackgauge.registration.photo_pair import Registration, SurfacePhoto, register
from crackgauge.registration.transforms import shrinking, transformed
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale
from crackgauge.synthetic.camera import to_bytes, to_linear, to_srgb

_WHITE = 65_535
_WORD_OF_BYTE = np.rint(to_linear(np.arange(256, dtype=np.uint8)) * _WHITE).astype(np.uint16)

SITE_PITCH, PATCH_HALF, SPARE_REACH = 48, 32, 3  # in steps, which are pixels of the coarser photo
SITE_CORRELATION = 0.35
NEIGHBOURS = 5
SMALLEST_REDUCTION = 1.5  # below this, the photo's own blur prevents aliasing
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


class Alignment:
    """The mapping between two visits' photos, refined by matching patches at places (sites) along the cracks.

    Points are in the earlier photo's pixels unless a method says otherwise.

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
        return self.photos[BEFORE].shows(points) & self.photos[AFTER].shows(self.to_after(points))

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

    def sample(self, visit: int, frames: np.ndarray, step_px: float, half_sizes: tuple[int, int]) -> np.ndarray:
        """Cut a grey patch around each of N `frames` from the photo `BEFORE` or `AFTER`.

        The result has shape (N, rows, columns), with `half_sizes` samples to each side of the middle. A frame's first
        axis runs along the rows, and both axes must be about `step_px` long.
        """
        reduction = step_px * (self.registration.zoom if visit == AFTER else 1)
        grey = self.photos[visit].grey
        if reduction >= SMALLEST_REDUCTION:
            if (visit, reduction) not in self._reduced:
                self._reduced[visit, reduction] = _reduced_in_linear_light(grey, reduction)
            grey = self._reduced[visit, reduction]
            frames = np.hstack([frames[:, :2] / reduction, transformed(frames[:, 2:], shrinking(reduction))])
        rows, columns = np.mgrid[-half_sizes[0] : half_sizes[0] + 1, -half_sizes[1] : half_sizes[1] + 1]
        offsets = np.column_stack([columns.ravel(), rows.ravel(), np.ones(rows.size)]).astype(np.float32)
        x, y = (frames[..., axis].clip(-1e5, 1e5).astype(np.float32) @ offsets.T for axis in range(2))
        return cv2.remap(grey, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).reshape(-1, *rows.shape)

    def _tie(self, on_cracks: np.ndarray) -> None:
        """Measure and store the shift that the registration leaves between the photos, at places along the cracks."""
        _, chosen = np.unique(on_cracks // (SITE_PITCH * self.step_px), axis=0, return_index=True)
        sites, reach = on_cracks[chosen], round(self.registration.error_px / self.step_px) + SPARE_REACH
        found = np.zeros((len(sites), 3))
        frames = self.frames(sites, np.broadcast_to(self.step_px * np.eye(2), (len(sites), 2, 2)))
        for site in range(len(sites)):
            ours, theirs = (
                normalised(
                    detail(self.sample(visit, each[[site]], self.step_px, (PATCH_HALF + reach,) * 2)[0], 1.0, 5), 8
                )
                for visit, each in enumerate(frames)
            )
            found[site] = best_shift(ours[reach:-reach, reach:-reach], theirs)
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


def align(before: Visit, after: Visit) -> Alignment:
    """Find the mapping between two visits' photos. Raises `NoOverlap` if they show different places."""
    return Alignment(before, after, register(before.photo, after.photo))


def _nearest(sites: KDTree, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return sites.query(points, range(1, min(NEIGHBOURS, sites.n) + 1))
