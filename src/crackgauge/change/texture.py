"""Reads how each crack's two sides have moved between two visits, from the texture of the surface beside it.

The surface beside each extensometer (see `registration.displacement`) is cut from both photos as a tile, at one scale
and with the lighting filtered out. The tiles are cut through a plain affine mapping: one that bent to fit the photos
would take up a part of the very opening that is to be measured.

A step is the spacing of a tile's samples: one pixel of the coarser photo.
"""

from dataclasses import dataclass, fields, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.alignment import AFTER, BEFORE, PhotoMapping
from crackgauge.change.stations import PairedStations
from crackgauge.registration.correlation import best_shift, detail
from crackgauge.registration.displacement import CrackedGround, Extensometers, across, has_both_sides, place_patches

RADIUS, PATCHES, MARGIN = 16, 3, 3  # in steps: a tile holds a row of patches, and a margin for them to move in
PITCH = 2 * RADIUS + 1  # between patches, and between extensometers
FINEST, COARSEST = 1.0, 3.0  # the sizes of detail that are kept
HALO, HALO_SHARE = 2, 0.55  # a crack's blur, chips and stain reach this many steps, plus this share of its width
STRONGEST = 4  # detail is clipped at this many times a tile's mean, so that one shadow or spall does not decide
LEAST_CORRELATION, MOST_ERROR, LEAST_ERROR = 0.3, 0.5, 0.015  # of one patch
STRAIN = 0.012  # by how much the surface beside a crack may stretch beyond the registration, as a standard deviation
# An extensometer whose patches match worse than this share of the best ones' is searched for, within this many steps.
LOST_SHARE, SEARCH_STEPS, FOUND_CORRELATION = 0.6, 6, 0.45
DITHER = np.array([0.618, 0.414])  # multiples of these fill the range from 0 to 1 evenly
FEWEST_READINGS = 3  # fewer cannot show whether one of them has gone astray
BATCH = 128  # extensometers whose tiles make one picture; bounds memory, and the rows that cv2.remap takes


@dataclass(frozen=True, eq=False)
class TextureReadings:
    """What the extensometers read. Each array has one row an extensometer, and lengths are in steps."""

    crack: np.ndarray
    points: np.ndarray
    tangents: np.ndarray
    parallax: np.ndarray  # (N, 2): how far a point that stands one step proud of the surface seems to move
    parting: np.ndarray  # (N, 2): the opening, and the slip
    error: np.ndarray  # (N, 2): their standard deviations

    def take(self, which: np.ndarray | slice) -> "TextureReadings":
        """Return the readings that an index array, a mask or a slice selects."""
        return TextureReadings(*(getattr(self, field.name)[which] for field in fields(self)))

    def reversed(self) -> "TextureReadings":
        """Return the readings as they would be if the two visits had come in the other order."""
        return replace(self, parting=-self.parting)


def read_texture(mapping: PhotoMapping, stations: PairedStations, cracks: np.ndarray) -> TextureReadings:
    """Place extensometers along the cracks, and return the readings of those whose texture both photos show.

    Args:
        mapping: The two photos.
        stations: The measuring points on the cracks of both visits.
        cracks: For each measuring point, a number that is the same on all detections of one real crack.
    """
    step_px = mapping.step_px
    ground = CrackedGround(
        stations.points / step_px, HALO + HALO_SHARE * stations.widths_px.max(axis=1) / step_px, cracks
    )
    chosen, tangents = _spaced(ground, mapping.both_show(stations.points))
    offsets, is_clear = place_patches(ground.points[chosen], tangents, cracks[chosen], ground, RADIUS, PATCHES)
    points, axes = stations.points[chosen], step_px * np.stack([across(tangents), tangents], axis=1)
    centres = points[:, None, None] + offsets[..., None] * axes[:, None, None, 0]
    corners = RADIUS * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) @ axes
    is_clear &= mapping.both_show(centres[..., None, :] + corners[:, None, None]).all(axis=-1)
    is_usable = has_both_sides(is_clear)
    usable = np.flatnonzero(is_usable & (np.bincount(cracks[chosen], is_usable)[cracks[chosen]] >= FEWEST_READINGS))
    found = np.full((len(chosen), 5), [*[np.nan] * 4, 0])

    def read(wanted: np.ndarray, reach: np.ndarray, least_correlation: float) -> None:
        for some in (wanted[start : start + BATCH] for start in range(0, len(wanted), BATCH)):
            values = _read(mapping, points[some], axes[some], offsets[some], is_clear[some], reach[some].max())
            is_better = values[:, 4] > np.maximum(found[some, 4] / LOST_SHARE, least_correlation)
            found[some[is_better]] = values[is_better]

    read(usable, np.zeros(len(chosen)), 0)
    if len(usable):
        # Sides that have moved by several steps are not found from where the registration puts them.
        widening = np.abs(np.diff(stations.widths_px[chosen])[:, 0]) / step_px
        best = np.quantile(found[usable, 4], 0.75)
        is_lost = np.where(widening > MARGIN, FOUND_CORRELATION, LOST_SHARE * best * (best > 0.7)) > found[:, 4]
        read(usable[is_lost[usable]], SEARCH_STEPS + widening, FOUND_CORRELATION)
    readings = TextureReadings(
        cracks[chosen], ground.points[chosen], tangents, mapping.parallax(points), found[:, :2], found[:, 2:4]
    )
    return readings.take(found[:, 4] > 0)


def _spaced(ground: CrackedGround, is_wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of points that lie a patch apart on each crack, and the crack's direction around each."""
    tree, is_free, chosen, angles = KDTree(ground.points), is_wanted.copy(), [], []
    for index in np.flatnonzero(is_wanted).tolist():
        if is_free[index]:
            near = np.array(tree.query_ball_point(ground.points[index], PITCH - 1))
            near = near[ground.crack[near] == ground.crack[index]]
            is_free[near] = False
            around = ground.points[near] @ (1, 1j)
            chosen.append(index)
            angles.append(np.angle(((around - around.mean()) ** 2).sum()) / 2)  # squaring makes opposites agree
    return np.array(chosen, int), np.column_stack([np.cos(angles), np.sin(angles)])


def _read(
    mapping: PhotoMapping, points: np.ndarray, axes: np.ndarray, offsets: np.ndarray, is_clear: np.ndarray, reach: float
) -> np.ndarray:
    """Read one batch of extensometers, after a search within `reach` steps unless that is zero.

    Returns:
        A row for each: the opening, the slip, their errors, and the patches' mean correlation, which is 0 if unread.
    """
    middles = offsets.mean(axis=2)
    frames = [each.repeat(2, axis=0) for each in mapping.flat_frames(points, axes)]
    for each in frames:
        each[:, 2] += middles.reshape(-1, 1) * each[:, 0]
    shifts = _searched(mapping, frames, is_clear, int(reach / 2) + 1) if reach else np.zeros((middles.size, 2))
    # Interpolating between samples exaggerates a small shift, unless the shifts are spread over a whole step.
    shifts += np.arange(len(points)).repeat(2)[:, None] * DITHER % 1 - 0.5
    frames[AFTER][:, 2] += (shifts[:, None] @ frames[AFTER][:, :2])[:, 0]
    rows, columns = RADIUS + MARGIN, PATCHES * PITCH // 2 + MARGIN
    first, second = (
        _tiles(mapping, visit, each, 1, (rows, columns), is_clear).reshape(-1, 2 * columns + 1)
        for visit, each in enumerate(frames)
    )
    placings = np.zeros((*offsets.shape, 2, 3))
    placings[..., :2] = [[0, 1], [1, 0]]  # a crack runs down the picture of tiles
    placings[..., 0, 2] = np.rint(columns + offsets - middles[..., None])
    placings[..., 1, 2] = rows + (2 * rows + 1) * np.arange(middles.size).reshape(-1, 2, 1)
    tracking = {"most_error_px": MOST_ERROR, "least_correlation": LEAST_CORRELATION, "only_shifts": True}
    extensometers = Extensometers(first, placings, offsets, is_clear, RADIUS, **tracking)
    patches, wanted = extensometers.patches, np.flatnonzero(extensometers.is_usable)
    patches.release()
    patches.match(second, wanted, patches.maps[wanted])
    patches.is_held &= np.abs(patches.maps[..., 2]).max(axis=1) < MARGIN
    patches.settle(second)
    patches.maps[..., 2] += shifts.repeat(PATCHES, axis=0)
    # The rest of a lens's distortion is alike on both sides of a crack, but this part would pass for an opening.
    patches.maps[:, 0, 2] -= mapping.registration.distortion * mapping.step_px**2 * offsets.ravel() ** 3
    parting = extensometers.parting(STRAIN, LEAST_ERROR)
    correlation = (patches.correlation * patches.is_held).reshape(len(points), -1).sum(axis=1)
    correlation *= np.isfinite(parting.opening_px) / is_clear.sum(axis=(1, 2))
    errors = parting.opening_error_px, parting.slip_error_px
    return np.column_stack([parting.opening_px, parting.slip_px, *errors, correlation])


def _tiles(
    mapping: PhotoMapping, visit: int, frames: np.ndarray, steps: int, halves: tuple[int, int], is_clear: np.ndarray
) -> np.ndarray:
    """Cut a tile around each frame, with samples `steps` apart, and keep only the fine pattern of its clear part.

    The rest is left blank, since a crack there would cast a halo far stronger than the texture through the filter.
    """
    frames = frames * np.array([[steps], [steps], [1]])
    grey = mapping.tiles(visit, frames, steps * mapping.step_px, halves)
    patterns = np.zeros((len(grey), *grey[0].shape), np.float32)
    for tile, clear, pattern in zip(grey, _clear_columns(is_clear, steps), patterns, strict=True):
        fine = detail(tile[:, clear], FINEST, COARSEST)
        pattern[:, clear] = fine / (STRONGEST * cv2.norm(fine, cv2.NORM_L1) / fine.size + 1e-4)
    return np.tanh(patterns, out=patterns)


def _clear_columns(is_clear: np.ndarray, steps: int) -> list[slice]:
    """Return the columns of each tile that are clear of other cracks. Its own crack lies at its end, or its start."""
    lost = ((PATCHES - is_clear.sum(axis=2)) * PITCH // steps).tolist()
    return [columns for first, second in lost for columns in (slice(first, None), slice(-second or None))]


def _searched(mapping: PhotoMapping, frames: list[np.ndarray], is_clear: np.ndarray, reach: int) -> np.ndarray:
    """Search at half the resolution for each tile's clear patches, and return their shift (across, along) in steps."""
    reach = min(reach, 2 * RADIUS)
    rows, columns = RADIUS // 2, PATCHES * PITCH // 4
    first = _tiles(mapping, BEFORE, frames[BEFORE], 2, (rows, columns), is_clear)
    second = _tiles(mapping, AFTER, frames[AFTER], 2, (rows + reach, columns + reach), is_clear)
    pairs = zip(first, second, _clear_columns(is_clear, 2), strict=True)
    return 2 * np.array([best_shift(ours[:, clear], theirs[:, clear])[:2] for ours, theirs, clear in pairs])
