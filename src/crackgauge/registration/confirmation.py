"""Evidence that two registered photos show the same piece of surface, and not only the same pattern.

Joints, tie holes and printed cards look alike on any wall. The faint grain between them, and a wandering crack, occur
only once. Both photos must have about the same resolution.
"""

from typing import Literal

import cv2
import numpy as np

from crackgauge.registration.correlation import contrast, detail
from crackgauge.registration.photo_pair import Registration, SurfacePhoto
from crackgauge.registration.transforms import warped

CrackEvidence = Literal["agree", "differ", "none"]
_BOLD_DEVIATIONS, _BOLD_REACH_PX = 4.0, 3
_LEAST_GRAIN = 0.002  # of log brightness
_WINDOW_PX, _LEAST_QUIET_SHARE = 33, 0.1
_FEWEST_CRACK_PX, _CLEAR_CONTRASTS, _SEEN_DARKNESS, _SEEN_SHARE = 60, 3.0, 0.35, 0.3


def grain_likeness(placed: Registration, before: SurfacePhoto, after: SurfacePhoto) -> tuple[float, float]:
    """Correlate the two photos' finest texture in small windows, leaving out all that is bold in either.

    Returns:
        The median correlation over the whole overlap, and that at the tie points. Different walls give about 0.
    """
    second, inside = warped(after.grey, placed.to_after, before.grey.shape)
    ours, theirs = (detail(grey, 0.7, 1) for grey in (before.grey, second))
    is_bold = ~inside
    for grain in ours, theirs:
        sizes = np.abs(grain)
        # The lower quartile of a normal variable's size is 0.32 deviations, and a large card does not raise it much.
        deviation = max(np.quantile(sizes[::3, ::3][inside[::3, ::3]], 0.25) / 0.32, _LEAST_GRAIN)
        is_bold |= sizes > _BOLD_DEVIATIONS * deviation
    quiet = 1 - cv2.dilate(is_bold.view(np.uint8), np.ones((2 * _BOLD_REACH_PX + 1,) * 2, np.uint8)).astype(np.float32)
    both, own, other, share = (
        cv2.blur(quiet * values, (_WINDOW_PX,) * 2)[::4, ::4] for values in (ours * theirs, ours**2, theirs**2, 1)
    )
    likeness = np.where(
        inside[::4, ::4] & (share > _LEAST_QUIET_SHARE), both / np.sqrt(abs(own * other) + 1e-16), np.nan
    )
    x, y = (placed.ties // 4).astype(int).T
    overall, at_ties = (each[np.isfinite(each)] for each in (likeness, likeness[y, x]))
    return float(np.median(overall)) if len(overall) else 0.0, float(np.median(at_ties)) if len(at_ties) else 0.0


def crack_evidence(placed: Registration, before: SurfacePhoto, after: SurfacePhoto) -> CrackEvidence:
    """Tell whether each photo shows a dark line where the other has a clear crack, or "none" if neither has one.

    The model need not have found a crack in both. Any crack that both show outweighs one that only one shows, which
    may be a cable or a shadow.
    """
    shares_seen = []
    for photo, partner, carried in (before, after, placed.to_after), (after, before, placed.to_before):
        points = 2 * np.unique(np.rint(np.concatenate(photo.crack_lines) / 2), axis=0)  # about 2 px apart
        points = points[photo.shows(points) & partner.shows(carried(points))]
        if 2 * len(points) < _FEWEST_CRACK_PX:
            continue
        ours, theirs = (detail(each.grey, 0.7, 4) for each in (photo, partner))
        darkness, seen = _darkness(ours, points), _darkness(theirs, carried(points))
        is_clear = darkness > _CLEAR_CONTRASTS * np.median(contrast(ours, 8)[::4, ::4])
        if 2 * is_clear.sum() >= _FEWEST_CRACK_PX:
            shares_seen.append((seen > _SEEN_DARKNESS * darkness)[is_clear].mean())
            if shares_seen[-1] >= _SEEN_SHARE:
                return "agree"
    return "differ" if shares_seen else "none"


def _darkness(details: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return how dark a band-passed picture is at its darkest within a pixel of each point."""
    x, y = np.rint(points).astype(int).T
    return np.asarray(-cv2.erode(details, np.ones((3, 3), np.uint8))[y, x])
