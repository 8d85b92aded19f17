"""Knows a photo again, even resized, saved anew, turned, mirrored, or shifted by a few per cent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import cv2
import numpy as np

from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import open_photo, upright_rgb
from crackgauge.storage import fingerprint_bytes

_THUMBNAIL_PX = 64
_WAVES = 16  # along each side; the signs of their 256 amplitudes are a photo's pattern
_WINDOW = 0.8  # the share of each side that a pattern is taken from, which leaves room to shift it
_SHIFTS, _ZOOMS = (0, -0.02, 0.02, -0.04, 0.04), (1, 0.95, 1.05, 0.9, 1.1)
_SYMMETRIES = 8
_SAME_CORRELATION = 0.62  # of two patterns; that of unrelated photos scatters by 1/16 around 0
_DETAIL_PX, _NOISE_LEVELS, _NO_AMPLITUDE = 2.0, 0.5, 0.01
_COARSE = np.indices((_WAVES, _WAVES)).max(axis=0).ravel() < 7  # the waves that a shift changes least
_NEAREST, _BLOCK = 200, 64


@dataclass(frozen=True)
class _Look:
    digest: str
    thumbnail: np.ndarray


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA)


def _look(sample: Sample) -> _Look:
    if facts := sample.facts:
        small = np.frombuffer(bytes.fromhex(facts.thumbnail_hex), np.uint8)
        return _Look(facts.photo_digest, small.reshape(_THUMBNAIL_PX, _THUMBNAIL_PX))
    content = sample.photo.read_bytes()
    with open_photo(content, sample.name) as image:
        image.draft(None, (4 * _THUMBNAIL_PX, 4 * _THUMBNAIL_PX))  # a JPEG decodes much faster when small
        return _Look(fingerprint_bytes(content), thumbnail(upright_rgb(image, sample.name)))


@cache
def _waves() -> np.ndarray:
    """(zoom, shift, wave, pixel): cosines over a window, tapered so that its edges do not count as detail."""
    middles = (np.arange(_THUMBNAIL_PX) + 0.5) / _THUMBNAIL_PX - 0.5
    place = np.array([(middles - shift) / (_WINDOW * zoom) + 0.5 for zoom, shift in product(_ZOOMS, _SHIFTS)])[:, None]
    taper = np.clip(np.minimum(place, 1 - place) / 0.1, 0, 1)
    waves = np.cos(np.pi * np.arange(1, _WAVES + 1)[:, None] * place) * taper
    waves -= taper * waves.sum(axis=2, keepdims=True) / taper.sum(axis=2, keepdims=True)
    return waves.reshape(len(_ZOOMS), len(_SHIFTS), _WAVES, _THUMBNAIL_PX).astype(np.float32)


def _texture(small: np.ndarray) -> np.ndarray:
    """Of equal contrast everywhere: otherwise two plain walls with one bug hole each would look the same."""
    grey = small.astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), _DETAIL_PX)
    return detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), _DETAIL_PX) + _NOISE_LEVELS**2)


def _pattern(small: np.ndarray) -> np.ndarray:
    return (_waves()[0, 0] @ _texture(small) @ _waves()[0, 0].T > 0).ravel()


def _views(small: np.ndarray) -> np.ndarray:
    """The pattern under each symmetry, then each zoom and shift, as -1 and 1; 0 where a plain photo has none."""
    small, waves = _texture(small), _waves()
    turned = np.array([np.rot90(side, turns) for side in (small, small.T) for turns in range(4)])
    moved = (waves @ small)[:, :, None] @ waves.swapaxes(2, 3)[:, None]
    amplitudes = np.concatenate([waves[0, 0] @ turned @ waves[0, 0].T, moved.reshape(-1, _WAVES, _WAVES)])
    return (np.sign(amplitudes) * (np.abs(amplitudes) > _NO_AMPLITUDE)).reshape(len(amplitudes), -1)


def _matches(looks: Sequence[_Look], patterns: np.ndarray) -> Iterator[np.ndarray]:
    """For each look, the patterns that it fits. Shifts are tried only on those whose coarse waves are nearest."""
    signs, least = patterns.astype(np.float32) * 2 - 1, _SAME_CORRELATION * _WAVES**2
    coarse = signs[:, _COARSE]
    for start in range(0, len(looks), _BLOCK):
        views = np.array([_views(look.thumbnail) for look in looks[start : start + _BLOCK]])
        turned = views[:, :_SYMMETRIES].reshape(-1, _WAVES**2) @ signs.T
        fits = turned.reshape(len(views), _SYMMETRIES, -1).max(axis=1) > least
        nearest = np.argsort(-views[:, 0, _COARSE] @ coarse.T, axis=1, kind="stable")[:, :_NEAREST]
        for own, fit, near in zip(views, fits, nearest, strict=True):
            fit[near] |= (own[_SYMMETRIES:] @ signs[near].T).max(axis=0) > least
            found = np.flatnonzero(fit)
            yield found[:: len(found) // _NEAREST + 1]  # a video's frames would all pair with one another


def perceptual_hashes(samples: Sequence[Sample]) -> list[str]:
    """For each photo `HASH:PATTERN`: a hash of its bytes, and 256 bits of its look."""
    return [f"{look.digest}:{np.packbits(_pattern(look.thumbnail)).tobytes().hex()}" for look in map(_look, samples)]


def already_seen(samples: Sequence[Sample], marks: Sequence[str]) -> list[bool]:
    """Whether each sample's photo, or a copy of it, is among the marked ones."""
    if not marks:
        return [False] * len(samples)
    looks, digests = list(map(_look, samples)), {mark.partition(":")[0] for mark in marks}
    packed = np.frombuffer(bytes.fromhex("".join(mark.partition(":")[2] for mark in marks)), np.uint8)
    matches = _matches(looks, np.unpackbits(packed).reshape(len(marks), -1))
    return [look.digest in digests or len(found) > 0 for look, found in zip(looks, matches, strict=True)]


def copy_pairs(samples: Sequence[Sample]) -> list[tuple[int, int]]:
    """The places of every two samples that show the same, the lower first."""
    looks = list(map(_look, samples))
    matches = _matches(looks, np.array([_pattern(look.thumbnail) for look in looks]).reshape(-1, _WAVES**2))
    pairs = {(place, other) for place, found in enumerate(matches) for other in found.tolist()}
    firsts: dict[str, int] = {}
    pairs |= {(firsts.setdefault(look.digest, place), place) for place, look in enumerate(looks)}
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})


def without_duplicates(samples: Sequence[Sample]) -> list[Sample]:
    """The first of each set of copies."""
    repeats = {later for _, later in copy_pairs(samples)}
    return [sample for place, sample in enumerate(samples) if place not in repeats]
