"""Draws a face as one picture, from the reduced copies of its photos that the results folder holds."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from crackgauge.errors import PhotoError
from crackgauge.maps.features import FaceCache, PhotoFacts
from crackgauge.maps.placement import Face, Placement
from crackgauge.maps.workers import Workers
from crackgauge.photos.pixels import encode, reduced
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.registration.transforms import shrinking, transformed, warped
from crackgauge.scale.model import centre_px
from crackgauge.storage import fingerprint, write_bytes

MOST_PIXELS, LONGEST_SIDE_PX = 6_000_000, 8000
_STORED_SIDE_PX = 1400  # of a typical reduced copy
_BLANK = 255
_JPEG_QUALITY = 80
_AT_ONCE = 8
_SEAM_SHARPNESS = 6  # the power of a pixel's distance from its photo's edge, which is its weight
_GAIN_LIMITS = (0.6, 1.6)


def mosaic_file(results: ResultsFolder, face: Face, photo_folders: Sequence[Path] = ()) -> Path | None:
    """Return a cached JPEG of a face, whose edges lie at (0, 0) and at `face.size` on its plane.

    The result is None if none of its photos can be read. It is drawn again only if the photos' places have changed.
    """
    cache = FaceCache(results, photo_folders)
    places = [
        (face.facts[each.photo].key, (each.footprint[::16] / face.size).round(4).tolist())
        for each in face.placements.values()
    ]
    path = cache.folder / "mosaics" / f"{face.name}.{fingerprint(places)}.jpg"
    if not path.is_file():
        if (rgb := draw_mosaic(face, cache)) is None:
            return None
        write_bytes(path, encode(rgb, ".jpg", _JPEG_QUALITY))
        cache.keep_only(f"mosaics/{face.name}.*.jpg", {path.stem})
    return path


def draw_mosaic(face: Face, cache: FaceCache) -> np.ndarray | None:
    """Return a face as an RGB picture of at most `MOST_PIXELS`, or None if none of its photos can be read.

    Each place comes from the photo that shows it nearest its middle, with narrow seams, so that a crack is not doubled.
    A close-up is preferred to an overview. Each photo's exposure is matched to those that were drawn before it.
    """
    placements = list({face.facts[each.photo].key: each for each in face.placements.values()}.values())
    resolutions = np.array([each.resolution(centre_px(each.size_px))[0] for each in placements])
    stored = resolutions * [max(max(each.size_px) / _STORED_SIDE_PX, 1) for each in placements]
    size = np.array(face.size)
    step = max(np.median(stored), (size.prod() / MOST_PIXELS) ** 0.5, size.max() / LONGEST_SIDE_PX)
    columns, rows = np.maximum(size // step, 1).astype(int)
    steps = size / (columns, rows)

    def on_plane(placement: Placement) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray] | None:
        with suppress(PhotoError):
            return _warp(placement, face.facts[placement.photo], cache, steps, (rows, columns))
        return None

    mosaic, total = np.full((rows, columns, 3), _BLANK, np.uint8), np.zeros((rows, columns), np.float32)
    first = face.placements[face.reference].footprint.mean(axis=0)
    order = np.argsort([np.linalg.norm(each.footprint.mean(axis=0) - first) for each in placements])
    preferences = np.clip(np.median(resolutions) / resolutions, 0.1, 10).astype(np.float32) ** _SEAM_SHARPNESS
    for batch in np.split(order, range(_AT_ONCE, len(order), _AT_ONCE)):
        for index, drawn in zip(batch, Workers().map(on_plane, [placements[each] for each in batch]), strict=True):
            if drawn:
                box, rgb, weights = drawn
                weights *= preferences[index]
                rgb = _exposed_like(rgb, mosaic[box], (total[box] > 0) & (weights > 0))
                total[box] += weights
                share = weights / (total[box] + np.float32(1e-36))
                mosaic[box] = cv2.blendLinear(mosaic[box], rgb, 1 - share, share)
    return mosaic if total.any() else None


def _warp(
    placement: Placement, photo: PhotoFacts, cache: FaceCache, steps: np.ndarray, shape: tuple[int, int]
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
    """Return the part of the mosaic that a photo covers, the photo's colours there, and their weights."""
    low = np.clip(placement.footprint.min(axis=0) // steps, 0, np.array(shape[::-1]) - 1).astype(int)
    high = np.clip(placement.footprint.max(axis=0) // steps + 1, low + 1, shape[::-1]).astype(int)
    rgb, reduction = cache.picture(photo)
    further = max(int(steps.mean() / placement.resolution(centre_px(placement.size_px))[0] / reduction + 0.3), 1)
    rgb, to_picture = reduced(rgb, further), shrinking(reduction * further)

    def source_of(points: np.ndarray) -> np.ndarray:
        return transformed(placement.to_photo((points + low + 0.5) * steps), to_picture).reshape(points.shape)

    across, down = (1 - np.abs(np.linspace(-0.99, 0.99, side, dtype=np.float32)) for side in rgb.shape[1::-1])
    centrality = cv2.convertScaleAbs(np.sqrt(np.outer(down, across)), alpha=255)
    drawn, inside = warped(np.dstack([rgb, centrality]), source_of, tuple((high - low)[::-1]))
    weights = cv2.LUT(drawn[..., 3], (np.linspace(0.05, 1, 256, dtype=np.float32) ** (2 * _SEAM_SHARPNESS))) * inside
    return np.s_[low[1] : high[1], low[0] : high[0]], np.ascontiguousarray(drawn[..., :3]), weights


def _exposed_like(rgb: np.ndarray, earlier: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Return a photo with nearly the colour of what is already drawn, but not quite, so that errors die away."""
    if not is_shared.any():
        return rgb
    ours, theirs = (np.array(cv2.mean(each, is_shared.view(np.uint8))) + 1 for each in (rgb, earlier))
    return cv2.multiply(rgb, tuple(np.clip((theirs / ours) ** 0.85, *_GAIN_LIMITS)))
