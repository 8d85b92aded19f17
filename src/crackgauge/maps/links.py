"""Decides whether two photos overlap, and finds the tie points (points that both show) if they do.

Keypoints only propose an overlap. The surface's own grain must confirm it over most of its area, which tie holes, a
card or a gauge cannot do. The cracks must not contradict it, and no other overlap may fit about as well.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from crackgauge.maps.features import DISTANT_REDUCTION, FaceCache, PhotoFacts
from crackgauge.photos.pixels import reduced
from crackgauge.registration.confirmation import CrackEvidence, crack_evidence, grain_likeness
from crackgauge.registration.keypoints import suggest_homographies
from crackgauge.registration.photo_pair import PATCH_PX, REACH_PX, Registration, SurfacePhoto, with_tie_points
from crackgauge.registration.transforms import shrinking, spread_points, stretches, transformed

# "quick" uses the strongest keypoints, and "thorough" all. "close-up" seeks the first photo inside the second.
Effort = Literal["quick", "thorough", "close-up"]
Refusal = Literal["unlike", "unconfirmed", "other cracks", "repeats"]
QUICK_KEYPOINTS, THOROUGH_KEYPOINTS = 1200, 3000
MOST_TIES = 64
_HYPOTHESES = 3
_COMPARED_PIXELS, _PATCHES = 130_000, 100
_FEWEST_TIES = 6
_LEAST_TEXTURED_SHARE, _LEAST_SHARE = 0.6, 0.45  # of the patches with clear texture, and of all, that must be ties
_GROWTH_PASSES, _GROWN_SHARE = 4, 0.85
_FEWEST_CURVED_TIES, _CURVED_SHARE, _CURVED_GAIN = 20, 0.3, 1.4
_RIVAL_SHARE = 0.85  # of the best likeness
_LEAST_LIKENESS = 0.12
_FOLD_STRAIN = 0.12


@dataclass(frozen=True, eq=False)
class Link:
    """A confirmed overlap of two photos.

    Attributes:
        ties: Rows of (x, y) in the first photo and (x, y) in the second.
        folded_share: The share of the overlap that lies on a second plane, at an angle to that of the ties.
    """

    ties: np.ndarray
    folded_share: float = 0.0


class _Fit(NamedTuple):
    """One proposed overlap, as the pixels judge it. Points are in the pixels of the whole photos."""

    ties: np.ndarray
    homography: np.ndarray
    patch_px: float  # the side of a tie point's patch in the first photo
    area_px: float  # of all those patches
    likeness: float = 0.0  # of the grain at the tie points
    is_confirmed: bool = False
    cracks: CrackEvidence = "none"


def link_photos(first: PhotoFacts, second: PhotoFacts, cache: FaceCache, effort: Effort) -> Link | Refusal:
    """Return the overlap of two photos, or the reason why none is accepted."""
    ours, theirs = cache.features(first), cache.features(second)
    if effort == "close-up":
        keypoints, reduction = (ours.distant, theirs.near), ours.reduction * DISTANT_REDUCTION
    else:
        count = QUICK_KEYPOINTS if effort == "quick" else THOROUGH_KEYPOINTS
        keypoints, reduction = (ours.near.strongest(count), theirs.near.strongest(count)), ours.reduction
    fits: list[_Fit] = []
    for proposed, _ in suggest_homographies(*keypoints, _HYPOTHESES):
        homography = np.linalg.inv(shrinking(theirs.reduction)) @ proposed @ shrinking(reduction)
        if not any(_repeats(fit, homography) for fit in fits) and (fit := _judge(first, second, homography, cache)):
            fits.append(fit)
    if not (confirmed := [fit for fit in fits if fit.is_confirmed]):
        return "unconfirmed" if any(len(fit.ties) >= _FEWEST_TIES for fit in fits) else "unlike"
    if not (possible := [fit for fit in confirmed if fit.cracks != "differ"]):
        return "other cracks"
    best = max(possible, key=lambda fit: (fit.cracks == "agree", fit.likeness * fit.area_px**0.25))
    for rival in possible:
        is_as_good = rival.cracks == best.cracks and rival.likeness > _RIVAL_SHARE * best.likeness
        if rival is not best and is_as_good and _contradicts(rival, best):
            return "repeats"
    folded = [fit.area_px for fit in fits if fit is not best and _is_folded(fit, best)]
    chosen = np.linspace(0, len(best.ties) - 1, min(len(best.ties), MOST_TIES), dtype=int)
    return Link(best.ties[chosen].round(2), sum(folded) / (sum(folded) + best.area_px))


def _repeats(fit: _Fit, homography: np.ndarray) -> bool:
    """Tell whether a homography only proposes again what a confirmed fit has already found."""
    found = transformed(fit.ties[:, 2:], np.linalg.inv(homography))
    apart_px = np.linalg.norm(found - fit.ties[:, :2], axis=1)
    return fit.is_confirmed and bool((apart_px < fit.patch_px * REACH_PX / PATCH_PX).mean() > 0.5)


def _contradicts(rival: _Fit, best: _Fit) -> bool:
    """Tell whether two fits map the same part differently. Those for two planes claim different parts."""
    is_elsewhere = np.linalg.norm(
        transformed(rival.ties[:, 2:], np.linalg.inv(best.homography)) - rival.ties[:, :2], axis=1
    )
    return bool(((is_elsewhere > best.patch_px / 2) & _is_taken(rival, best)).mean() > 1 / 3)


def _is_taken(other: _Fit, best: _Fit) -> np.ndarray:
    """Tell which of a fit's tie points lie, in either photo, on a part that the best fit explains."""
    back = np.linalg.inv(best.homography)
    here = np.stack([other.ties[:, :2], transformed(other.ties[:, 2:], back)])
    apart_px = np.linalg.norm(here[:, :, None] - best.ties[:, :2], axis=-1)
    return np.asarray(apart_px.min(axis=(0, 2)) < 0.75 * best.patch_px)


def _is_folded(other: _Fit, best: _Fit) -> bool:
    """Tell whether a fit lies on another plane at an angle to the best fit's. A step between two is only a shift."""
    if other.likeness < _LEAST_LIKENESS or other.cracks == "differ" or _is_taken(other, best).mean() > 1 / 2:
        return False
    relative = np.linalg.inv(best.homography) @ other.homography
    return bool(np.abs(stretches(relative, other.ties[:, :2].mean(axis=0)) - 1).max() > _FOLD_STRAIN)


def _judge(first: PhotoFacts, second: PhotoFacts, homography: np.ndarray, cache: FaceCache) -> _Fit | None:
    """Compare the pixels of a proposed overlap. Return None if it is too small or too slanted to compare."""
    ours, theirs = spread_points(first.size_px[::-1]), spread_points(second.size_px[::-1])
    ours = np.concatenate([ours, transformed(theirs, np.linalg.inv(homography))])
    theirs = transformed(ours, homography)
    is_shared = ((ours >= 0) & (ours < first.size_px) & (theirs >= 0) & (theirs < second.size_px)).all(axis=1)
    if is_shared.sum() < _FEWEST_TIES:
        return None
    ours, theirs = ours[is_shared], theirs[is_shared]
    zoom = float(np.abs(stretches(homography, ours.mean(axis=0)).prod()) ** 0.5)
    # Both parts are reduced to one resolution, at which the coarser stored picture still has every pixel.
    finest = max(cache.grey(first)[1], cache.grey(second)[1] / zoom)
    reduction = max(finest, (np.ptp(ours, axis=0).prod() / _COMPARED_PIXELS) ** 0.5)
    if np.ptp(ours, axis=0).min() < PATCH_PX * reduction or np.ptp(theirs, axis=0).min() < PATCH_PX * reduction * zoom:
        return None
    before, to_before = _part(first, ours, reduction, cache)
    after, to_after = _part(second, theirs, reduction * zoom, cache)
    between = to_after @ homography @ np.linalg.inv(to_before)
    placed = on_plane = with_tie_points(Registration(between), before, after, _PATCHES)
    # Each further pass starts from the last one's ties, and so follows a lens or a curved surface a little farther.
    for _ in range(_GROWTH_PASSES):
        if len(placed.ties) < _FEWEST_TIES or placed.tied_share > _GROWN_SHARE:
            break
        if len((further := with_tie_points(placed, before, after, _PATCHES)).ties) <= len(placed.ties):
            break
        placed = further
    is_shown = before.shows(placed.ties) & after.shows(placed.ties_after)
    ties = np.hstack(
        [transformed(placed.ties, np.linalg.inv(to_before)), transformed(placed.ties_after, np.linalg.inv(to_after))]
    )[is_shown]
    area_px = np.ptp(ours, axis=0).prod() * len(ties) / max(placed.patches, 1)
    fit = _Fit(ties, homography, max(PATCH_PX * reduction, (area_px / max(len(ties), 1)) ** 0.5), area_px)
    if len(ties) < _FEWEST_TIES:
        return fit
    share, textured_share = len(ties) / placed.patches, placed.tied_share * len(ties) / len(placed.ties)
    is_covered = share >= _LEAST_SHARE and textured_share >= _LEAST_TEXTURED_SHARE
    # A card is flat. Ties that spread far beyond the first plane show a curved surface.
    is_curved = share >= _CURVED_SHARE and len(ties) >= max(_FEWEST_CURVED_TIES, _CURVED_GAIN * len(on_plane.ties))
    (overall, at_ties), cracks = grain_likeness(placed, before, after), crack_evidence(placed, before, after)
    is_confirmed = (is_covered and (overall > _LEAST_LIKENESS or cracks == "agree")) or (
        is_curved and at_ties > _LEAST_LIKENESS
    )
    return fit._replace(likeness=at_ties, is_confirmed=is_confirmed, cracks=cracks)


def _part(photo: PhotoFacts, points: np.ndarray, reduction: float, cache: FaceCache) -> tuple[SurfacePhoto, np.ndarray]:
    """Return the part of a photo around some points, reduced, and the homography from the photo's pixels to it."""
    grey, stored_reduction = cache.grey(photo)
    margin_px = max(photo.size_px) / 96  # half the distance between the points
    left, top = np.maximum((points.min(axis=0) - margin_px) // stored_reduction, 0).astype(int)
    right, bottom = ((points.max(axis=0) + margin_px) // stored_reduction + 1).astype(int)
    further = max(reduction / stored_reduction, 1)
    to_part = shrinking(further) @ np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ shrinking(stored_reduction)
    on_cracks = transformed(cache.features(photo).crack_points, to_part)
    markers = [transformed(np.array(outline), to_part) for outline in photo.markers]
    return SurfacePhoto(photo.name, reduced(grey[top:bottom, left:right], further), [on_cracks], markers), to_part
