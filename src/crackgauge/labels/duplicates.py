"""Finds photos that show the same surface, so that a model is not scored on a copy of a photo that it trained on.

Two methods work together. A perceptual hash recognises the same view after it is resized, saved again, turned by
quarters, mirrored or shifted by a few per cent. It is so small that a model bundle stores one per training photo.
Keypoint matching needs both photos, and also recognises overlapping views and copies that are cropped, sheared or
turned by any angle.
"""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress, product
from pathlib import Path

import cv2
import numpy as np

from crackgauge.labels.cache import cached, in_threads
from crackgauge.labels.layout import roboflow_source
from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import open_photo, upright_rgb
from crackgauge.storage import fingerprint_bytes

_THUMBNAIL_PX = 64
_DETAIL_PX, _NOISE_LEVELS = 2.0, 0.5

_WAVES = 16  # cosines along each side; a hash holds the signs of their 256 amplitudes
_WINDOW = 0.8  # the share of each side that is hashed, which leaves room to shift it
_SHIFTS, _ZOOMS = (0, -0.02, 0.02, -0.04, 0.04), (1, 0.95, 1.05, 0.9, 1.1)
_SYMMETRIES = 8
_SAME_HASH_CORRELATION = 0.62  # the correlation of unrelated photos' hashes scatters by 1/16 around 0
_NO_AMPLITUDE = 0.01
_COARSE = np.indices((_WAVES, _WAVES)).max(axis=0).ravel() < 7  # the waves that a shift changes least
_NEAREST_HASHES, _BLOCK = 200, 64

_KEYPOINT_SIDE_PX, _KEYPOINTS = 192, 200  # keypoints are found in a copy with the area of this square
_NEIGHBOURS, _MIN_VOTES, _MAX_CANDIDATES = 4, 4, 8
_RATIO, _MIN_MATCHES = 0.8, 8
_MIN_OVERLAP, _SAME_TEXTURE_CORRELATION = 0.2, 0.5
# A SIFT descriptor has 4 x 4 cells of 8 directions. This order of its values describes the mirror image.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()

Pair = tuple[int, int]


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    """Shrink an RGB photo to the grey square from which its perceptual hash is computed."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA)


def perceptual_hashes(samples: Sequence[Sample]) -> list[str]:
    """Return `DIGEST:BITS` for each photo: a digest of its bytes and its 256-bit perceptual hash, in hexadecimal."""
    return [f"{digest}:{np.packbits(_hash(small)).tobytes().hex()}" for digest, small in map(_identify, samples)]


def already_seen(samples: Sequence[Sample], hashes: Sequence[str]) -> list[bool]:
    """Tell for each sample whether its photo, or a near-duplicate, is among `hashes`, from `perceptual_hashes`."""
    if not hashes or not samples:
        return [False] * len(samples)
    digests, thumbnails = zip(*map(_identify, samples), strict=True)
    known = {text.partition(":")[0] for text in hashes}
    packed = np.frombuffer(bytes.fromhex("".join(text.partition(":")[2] for text in hashes)), np.uint8)
    matches = _matching_hashes(thumbnails, np.unpackbits(packed).reshape(len(hashes), -1))
    return [digest in known or len(found) > 0 for digest, found in zip(digests, matches, strict=True)]


def duplicate_pairs(samples: Sequence[Sample]) -> list[Pair]:
    """Return the indices of every two samples whose perceptual hashes match, the lower index first."""
    if not samples:
        return []
    digests, thumbnails = zip(*map(_identify, samples), strict=True)
    matches = _matching_hashes(thumbnails, np.array(list(map(_hash, thumbnails))))
    pairs = {(index, other) for index, found in enumerate(matches) for other in found.tolist()}
    firsts: dict[str, int] = {}
    pairs |= {(firsts.setdefault(digest, index), index) for index, digest in enumerate(digests)}
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})


def without_duplicates(samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples in order, without any whose photo is a near-duplicate of an earlier one."""
    repeats = {later for _, later in duplicate_pairs(samples)}
    return [sample for index, sample in enumerate(samples) if index not in repeats]


def overlapping_pairs(samples: Sequence[Sample], others: Sequence[Sample], cache_folder: Path | None) -> list[Pair]:
    """Find photos that share at least a fifth of their view, by matching keypoints or Roboflow's file names.

    An approximate nearest-neighbour index proposes a few candidates for each photo, so that the cost grows about
    linearly with the photos. Of a photo's many overlapping neighbours, only the best eight are therefore reported.

    Args:
        samples: The photos to look up.
        others: The photos to search. They may be the same as `samples`.
        cache_folder: Where to keep keypoints and results for the next call, if anywhere.

    Returns:
        Pairs of an index into `samples` and an index into `others`.
    """

    def search() -> list[Pair]:
        unique = list({sample.photo: sample for sample in (*samples, *others)}.values())
        found = in_threads(partial(_keypoints, cache_folder=cache_folder), unique, "Looking for overlaps")
        by_photo = dict(zip((sample.photo for sample in unique), found, strict=True))
        return list(_overlaps(*([by_photo[sample.photo] for sample in side] for side in (samples, others))))

    if not samples or not others:
        return []
    key = "overlaps", [[_identify(sample)[0] for sample in side] for side in (samples, others)]
    sources = {roboflow_source(other.name): index for index, other in enumerate(others)}
    named = [(index, roboflow_source(sample.name)) for index, sample in enumerate(samples)]
    pairs = {(index, sources[source]) for index, source in named if source and source in sources}
    pairs |= {(first, second) for first, second in cached(cache_folder, key, search)}
    return sorted((first, second) for first, second in pairs if samples[first] is not others[second])


def leaked(
    scored: Sequence[Sample], whole_set: Sequence[Sample], hashes: Sequence[str], cache_folder: Path | None
) -> list[bool]:
    """Tell which samples must not be scored because the model has seen them, a copy or an overlapping view.

    Args:
        scored: The samples that are to be scored.
        whole_set: All samples of their set, including `scored`.
        hashes: The perceptual hashes of the model's training and validation photos. If there are none, the model is
            taken to have seen the set's own training and validation splits, apart from the scored samples.
        cache_folder: Where to keep keypoints and results for the next call, if anywhere.
    """
    if hashes:
        seen = list(compress(whole_set, already_seen(whole_set, hashes)))
    else:
        names = {sample.name for sample in scored}
        seen = [sample for sample in whole_set if sample.split in ("train", "val") and sample.name not in names]
    overlapping = {index for index, _ in overlapping_pairs(scored, seen, cache_folder)}
    is_copy = already_seen(scored, hashes or perceptual_hashes(seen))
    return [found or index in overlapping for index, found in enumerate(is_copy)]


def _small_photo(sample: Sample, side_px: int) -> np.ndarray:
    with open_photo(sample.photo.read_bytes(), sample.name) as image:
        image.draft(None, (side_px, side_px))  # a JPEG decodes much faster at a reduced size
        return upright_rgb(image, sample.name)


def _identify(sample: Sample) -> tuple[str, np.ndarray]:
    """Return the digest of the photo's bytes and its thumbnail."""
    if facts := sample.facts:
        small = np.frombuffer(bytes.fromhex(facts.thumbnail_hex), np.uint8)
        return facts.photo_digest, small.reshape(_THUMBNAIL_PX, _THUMBNAIL_PX)
    return fingerprint_bytes(sample.photo.read_bytes()), thumbnail(_small_photo(sample, 4 * _THUMBNAIL_PX))


def _texture(grey: np.ndarray, detail_px: float = _DETAIL_PX) -> np.ndarray:
    """Return a grey picture's fine detail, with its local contrast normalised.

    Without the normalisation, two plain walls with one bug hole (air pocket) each would look the same.
    """
    grey = grey.astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), detail_px)
    return detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), detail_px) + _NOISE_LEVELS**2)


@cache
def _waves() -> np.ndarray:
    """Return the perceptual hash's cosine basis, as an array of (zoom, shift, frequency, pixel).

    The cosines are tapered, so that the edges of the hashed window do not count as detail.
    """
    middles = (np.arange(_THUMBNAIL_PX) + 0.5) / _THUMBNAIL_PX - 0.5
    place = np.array([(middles - shift) / (_WINDOW * zoom) + 0.5 for zoom, shift in product(_ZOOMS, _SHIFTS)])[:, None]
    taper = np.clip(np.minimum(place, 1 - place) / 0.1, 0, 1)
    waves = np.cos(np.pi * np.arange(1, _WAVES + 1)[:, None] * place) * taper
    waves -= taper * waves.sum(axis=2, keepdims=True) / taper.sum(axis=2, keepdims=True)
    return waves.reshape(len(_ZOOMS), len(_SHIFTS), _WAVES, _THUMBNAIL_PX).astype(np.float32)


def _hash(small: np.ndarray) -> np.ndarray:
    return (_waves()[0, 0] @ _texture(small) @ _waves()[0, 0].T > 0).ravel()


def _hash_variants(small: np.ndarray) -> np.ndarray:
    """Return a thumbnail's perceptual hashes: a row for each rotation and mirroring, then for each zoom and shift.

    Each bit is -1 or 1, or 0 where the thumbnail is too plain to give it a sign.
    """
    small, waves = _texture(small), _waves()
    turned = np.array([np.rot90(side, turns) for side in (small, small.T) for turns in range(4)])
    moved = (waves @ small)[:, :, None] @ waves.swapaxes(2, 3)[:, None]
    amplitudes = np.concatenate([waves[0, 0] @ turned @ waves[0, 0].T, moved.reshape(-1, _WAVES, _WAVES)])
    return (np.sign(amplitudes) * (np.abs(amplitudes) > _NO_AMPLITUDE)).reshape(len(amplitudes), -1)


def _matching_hashes(thumbnails: Sequence[np.ndarray], hashes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, for each thumbnail, the indices of the perceptual hashes that it matches.

    Zooms and shifts are tried only against the hashes that are nearest in their low frequencies.
    """
    signs, least = hashes.astype(np.float32) * 2 - 1, _SAME_HASH_CORRELATION * _WAVES**2
    coarse = signs[:, _COARSE]
    for start in range(0, len(thumbnails), _BLOCK):
        variants = np.array(list(map(_hash_variants, thumbnails[start : start + _BLOCK])))
        turned = variants[:, :_SYMMETRIES].reshape(-1, _WAVES**2) @ signs.T
        fits = turned.reshape(len(variants), _SYMMETRIES, -1).max(axis=1) > least
        nearest = np.argsort(-variants[:, 0, _COARSE] @ coarse.T, axis=1, kind="stable")[:, :_NEAREST_HASHES]
        for own, fit, near in zip(variants, fits, nearest, strict=True):
            fit[near] |= (own[_SYMMETRIES:] @ signs[near].T).max(axis=0) > least
            found = np.flatnonzero(fit)
            yield found[:: len(found) // _NEAREST_HASHES + 1]  # a video's frames would all pair with one another


@dataclass(frozen=True, eq=False)
class _Keypoints:
    points: np.ndarray  # x and y, in pixels of the thumbnail
    descriptors: np.ndarray
    thumbnail: np.ndarray


def _keypoints(sample: Sample, cache_folder: Path | None) -> _Keypoints:
    def detect() -> list[str]:
        grey = cv2.cvtColor(_small_photo(sample, 2 * _KEYPOINT_SIDE_PX), cv2.COLOR_RGB2GRAY)
        size = np.ceil(np.array(grey.shape[::-1]) * min(_KEYPOINT_SIDE_PX / np.sqrt(grey.size), 1)).astype(int)
        texture = _texture(cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA), 3 * _DETAIL_PX)
        levels = np.clip(128 + 40 * texture, 0, 255).astype(np.uint8)
        found, descriptors = cv2.SIFT.create(_KEYPOINTS).detectAndCompute(levels, None)
        points = (np.reshape([point.pt for point in found], (-1, 2)) + 0.5) * _THUMBNAIL_PX / size - 0.5
        arrays = points.astype("<f4"), np.asarray(descriptors if found else [], np.uint8)
        return [base64.b64encode(array.tobytes()).decode() for array in arrays]

    digest, small = _identify(sample)
    points, descriptors = map(base64.b64decode, cached(cache_folder, ("keypoints", digest), detect))
    return _Keypoints(
        np.frombuffer(points, "<f4").reshape(-1, 2), np.frombuffer(descriptors, np.uint8).reshape(-1, 128), small
    )


def _overlaps(photos: Sequence[_Keypoints], others: Sequence[_Keypoints]) -> Iterator[Pair]:
    owners = np.repeat(np.arange(len(others)), [len(other.points) for other in others])
    if len(owners) < _MIN_MATCHES:
        return
    indexed = np.concatenate([other.descriptors for other in others], dtype=np.float32)
    cv2.setRNGSeed(0)  # the index's trees are random
    index = cv2.flann.Index(indexed, {"algorithm": 1, "trees": 2})
    for number, photo in enumerate(photos):
        if len(photo.points) < _MIN_MATCHES:
            continue
        found = set()
        for order in (np.arange(128), _MIRRORED):
            descriptors = photo.descriptors[:, order].astype(np.float32, order="C")
            neighbours, distances = index.knnSearch(descriptors, _NEIGHBOURS + 1, params={"checks": 24})
            # A match counts only if it is clearly nearer than the farthest neighbour, which stands for chance.
            voted, votes = np.unique(owners[neighbours[distances < _RATIO**2 * distances[:, -1:]]], return_counts=True)
            for rank in np.argsort(-votes, kind="stable")[: _MAX_CANDIDATES + 1]:
                other = others[voted[rank]]
                if votes[rank] >= _MIN_VOTES and other is not photo and _do_overlap(photo, descriptors, other):
                    found.add(int(voted[rank]))
        yield from ((number, other) for other in sorted(found))


def _do_overlap(photo: _Keypoints, descriptors: np.ndarray, other: _Keypoints) -> bool:
    """Tell whether two photos overlap, by fitting a homography to their keypoints and comparing the aligned textures.

    The textures must agree too, since a shared watermark alone gives matching keypoints.
    """
    nearest = cv2.BFMatcher().knnMatch(descriptors, other.descriptors.astype(np.float32), 2)
    matches = [two[0] for two in nearest if len(two) == 2 and two[0].distance < _RATIO * two[1].distance]
    if len(matches) < _MIN_MATCHES:
        return False
    starts, ends = photo.points[[m.queryIdx for m in matches]], other.points[[m.trainIdx for m in matches]]
    homography, inliers = cv2.findHomography(starts, ends, cv2.RANSAC, 1.0, maxIters=300)
    if homography is None or inliers.sum() < _MIN_MATCHES:
        return False
    warp = partial(cv2.warpPerspective, M=homography, dsize=other.thumbnail.shape)
    shared = warp(np.ones_like(photo.thumbnail)) > 0
    if shared.mean() < _MIN_OVERLAP:
        return False
    first = _texture(warp(photo.thumbnail, borderMode=cv2.BORDER_REPLICATE))[shared]
    second = _texture(other.thumbnail)[shared]
    return bool(first @ second > _SAME_TEXTURE_CORRELATION * np.sqrt((first @ first) * (second @ second)))
