"""SIFT keypoints, the homographies that their matches suggest, and which of many photos probably overlap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.photos.pixels import reduced
from crackgauge.registration.correlation import detail, normalised
from crackgauge.registration.transforms import stretches, transformed

THUMBNAIL_PIXELS = 500_000
COARSE_KEYPOINTS, FINE_KEYPOINTS = 500, 2500
UNIQUE_RATIO = 0.85  # Lowe's ratio test: a match must be this much nearer than the next
REPEATS = 8  # a texture may repeat this often in a photo and still be matched
FEWEST_MATCHES = 8
ROUGH_SHARE, FIT_PX = 0.03, 3.0  # the inlier limits: a share of the size for a similarity, and pixels for a homography
LARGEST_ZOOM, LARGEST_SQUEEZE = 8.0, 3.0

NEIGHBOURS, VOTE_RATIO = 5, 0.85
_KD_TREES = {"algorithm": 1, "trees": 4}


@dataclass(frozen=True, eq=False)
class Keypoints:
    """The SIFT keypoints of a photo's thumbnail, strongest first, in the thumbnail's pixels."""

    points: np.ndarray
    descriptors: np.ndarray  # 128 bytes for each point
    shape: tuple[int, int]  # of the thumbnail

    def strongest(self, count: int) -> "Keypoints":
        """Return a copy of the first `count` keypoints, which does not keep the others in memory."""
        return Keypoints(self.points[:count].copy(), self.descriptors[:count].copy(), self.shape)


def thumbnail_reduction(shape: Sequence[int]) -> float:
    """Return by how much a photo of this shape is reduced before its keypoints are found."""
    return max(1.0, (shape[0] * shape[1] / THUMBNAIL_PIXELS) ** 0.5)


def find_keypoints(thumbnail: np.ndarray, usable: np.ndarray, most_fine: int = FINE_KEYPOINTS) -> Keypoints:
    """Find keypoints where `usable` is true: coarse ones for a smooth wall, and fine ones for a rough one."""
    half = detail(reduced(thumbnail, 2), 0.7, 16)
    coarse = _sift(np.tanh(half / max(2 * half.std(), 0.02)), reduced(usable.view(np.uint8), 2), COARSE_KEYPOINTS)
    fine = _sift(normalised(detail(thumbnail, 0.6, 12), 16), usable.view(np.uint8), most_fine)
    return Keypoints(np.vstack([2 * coarse[0] + 0.5, fine[0]]), np.vstack([coarse[1], fine[1]]), thumbnail.shape)


def _sift(pattern: np.ndarray, usable: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    picture = cv2.convertScaleAbs(pattern, alpha=127, beta=128)
    found, descriptors = cv2.SIFT_create(count).detectAndCompute(picture, usable)
    if not found:
        return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8)
    order = np.argsort([-point.response * point.size**0.5 for point in found], kind="stable")
    return cv2.KeyPoint_convert(found)[order], descriptors[order].astype(np.uint8)


def root_sift(descriptors: np.ndarray) -> np.ndarray:
    """Convert SIFT descriptors to RootSIFT, whose distances tell textures apart better."""
    return np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True, dtype=np.float32), 1))


def suggest_homographies(first: Keypoints, second: Keypoints, count: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield homographies from the first thumbnail to the second, each with its number of matches.

    The first of up to `count` attempts uses only keypoints that have one clear match. Later ones also use repeating
    patterns, and leave out the matches that earlier homographies explained. The pixels must still confirm each.
    """
    if min(len(first.points), len(second.points)) <= REPEATS:
        return
    likeness = root_sift(first.descriptors) @ root_sift(second.descriptors).T
    rows, nearest, distances = np.arange(len(likeness)), [], []
    for _ in range(REPEATS + 1):
        nearest.append(likeness.argmax(axis=1))
        distances.append(np.sqrt(np.maximum(2 - 2 * likeness[rows, nearest[-1]], 0)))
        likeness[rows, nearest[-1]] = 0
    rank, row = np.nonzero(np.array(distances) < UNIQUE_RATIO * distances[-1])
    is_unique = (rank == 0) & (distances[0] < UNIQUE_RATIO * distances[1])[row]
    sources, targets = first.points[row], second.points[np.array(nearest)[rank, row]]
    is_left = np.ones(len(row), bool)
    for attempt in range(count):
        seeds = is_left & (is_unique | (attempt > 0))
        homography, fits = _grow_homography(sources, targets, seeds, ROUGH_SHARE * max(second.shape))
        matches = min(len(np.unique(np.rint(points[fits & is_left]), axis=0)) for points in (sources, targets))
        if homography is not None and matches >= FEWEST_MATCHES and _is_a_view(homography, sources[fits]):
            yield homography, matches
        elif attempt > 0 and (fits & is_left).sum() < FEWEST_MATCHES:
            return
        is_left &= ~fits


def _grow_homography(
    sources: np.ndarray, targets: np.ndarray, seeds: np.ndarray, rough_px: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return a homography, or None, and its inliers. It starts as a similarity, which resists many false matches."""
    homography, fits = None, np.zeros(len(sources), bool)
    if seeds.sum() >= 4:
        _, agreeing = cv2.estimateAffinePartial2D(
            sources[seeds], targets[seeds], ransacReprojThreshold=rough_px, maxIters=5000, confidence=0.999
        )
        fits[seeds] = agreeing.ravel()
    for reach_px in (rough_px / 2, rough_px / 2, FIT_PX):
        if fits.sum() < 4:
            return None, fits
        homography, _ = cv2.findHomography(sources[fits], targets[fits], cv2.USAC_MAGSAC, FIT_PX)
        if homography is None:
            return None, fits
        homography /= homography[2] @ (*sources[fits].mean(axis=0), 1)
        fits = np.linalg.norm(transformed(sources, homography) - targets, axis=1) < reach_px
    return homography, fits


def _is_a_view(homography: np.ndarray, points: np.ndarray) -> bool:
    """Tell whether a camera could give this homography: it must not mirror, or zoom or squeeze too much."""
    largest, smallest = stretches(homography, points.mean(axis=0))
    return bool(smallest > 1 / LARGEST_ZOOM and largest < min(LARGEST_ZOOM, LARGEST_SQUEEZE * smallest))


def count_votes(
    indexed: Sequence[Keypoints], queries: Iterable[Keypoints], neighbours: int = NEIGHBOURS, checks: int = 64
) -> Iterator[np.ndarray]:
    """For each photo of `queries`, count its keypoints that have a distinct match in each of the `indexed` photos.

    A match is distinct if it is clearly nearer than the last of a keypoint's `neighbours`. More `checks` of the index
    find more matches, more slowly.
    """
    owner, index = np.repeat(np.arange(len(indexed)), [len(each.points) for each in indexed]), None
    if len(owner) > neighbours:
        cv2.setRNGSeed(0)  # the trees are random
        descriptors = np.concatenate([root_sift(each.descriptors) for each in indexed])
        index = cv2.flann_Index(descriptors, _KD_TREES)
    for keypoints in queries:
        voted = owner[:0]
        if index is not None and len(keypoints.points):
            nearest, squares = index.knnSearch(root_sift(keypoints.descriptors), neighbours, params={"checks": checks})
            voted = owner[nearest[squares < VOTE_RATIO**2 * squares[:, -1:]]]
        yield np.bincount(voted, minlength=len(indexed))
