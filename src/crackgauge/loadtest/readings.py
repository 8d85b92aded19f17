"""The second pass over a load test: measures each crack at its measuring points (stations) in every frame.

There are two methods. The texture on both sides of a crack gives its opening since the first frame, as a virtual
extensometer. The crack's dark line gives its width, as in a single photo.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.geometry import Branch
from crackgauge.loadtest.footage import Frame, FrameInfo, FrameSelection
from crackgauge.loadtest.motion import SurfaceMotion
from crackgauge.loadtest.paths import (
    COURSE_PX,
    POINT_SPACING_PX,
    StationLine,
    courses,
    cracked_ground,
    median_of_three,
    spread,
    with_a_neighbour,
)
from crackgauge.loadtest.tracking import TrackedCracks
from crackgauge.photos.pixels import reduced
from crackgauge.photos.quality import PhotoQuality, assess_quality
from crackgauge.registration.correlation import softened
from crackgauge.registration.displacement import SIDES, Extensometers, across, place_patches
from crackgauge.registration.transforms import apply, as_square, closest, shrinking
from crackgauge.width import measure_lines
from crackgauge.width.dips import DipSearch, find_dips, profile_length_px
from crackgauge.width.estimator import FAINT_DEPTH

_RADIUS = 20
# The greatest error at a patch's centre, by the picture's reduction. The opening's error is about four times that.
_MOST_ERROR_PX = {1: 0.07, 2: 0.2}
_GOOD_ERROR_PX = 0.15  # an opening with a greater error is also read with large patches
_STEADYING_DEVIATIONS = 2  # smoothing may move a reading by this many of its standard deviations

_ROWS = np.array([-6, -4, -3, -1, 0, 1, 3, 4, 6])  # path points around a station whose profiles are averaged
_HAIRLINE = DipSearch(2, 5, 2)
_PLAIN_DEPTH = 0.3  # a wide line that darkens the surface by less than this share is a stain
_DEPTH_OVER_GRAIN = 4.5
_FLANK_PX = np.arange(6, 13)  # the surface is sampled this far beyond the crack's edges
_ALIKE, _LEAST_LIGHT = 1.2, 0.25

# One station in one frame. `Displacements` and `DarkLineWidths` describe the fields.
READING = np.dtype(
    [
        ("point", "f4", 2),
        *((name, "f4") for name in ("opening_px", "slip_px", "error_px", "dark_px", "dark_uncertainty_px")),
        ("is_clear", "?"),
    ]
)
_BLANK = np.array(((np.nan, np.nan), *[np.nan] * 5, False), READING)


@dataclass(frozen=True)
class Displacements:
    """How far the crack's two sides have moved since the first frame, at each measuring point (station).

    Distances are in the first frame's pixels. They are NaN where a patch of texture could not be found.
    """

    points: np.ndarray  # midway between the crack's edges, in the present frame
    opening_px: np.ndarray  # at right angles to the crack
    slip_px: np.ndarray  # along the crack; positive if, looking across it, the opposite side has moved to the right
    error_px: np.ndarray  # one standard deviation of the opening


class TextureReader:
    """Reads the opening at each measuring point from one tracked patch of texture on each side of the crack.

    Small patches are tried first, since they lie close to the crack. Large ones take over where the texture is faint.
    """

    def __init__(self, first_grey: np.ndarray, lines: Sequence[StationLine], paths: Sequence[np.ndarray]) -> None:
        self._small, self._large = (
            _PatchesOfOneSize(first_grey, lines, paths, reduction) for reduction in _MOST_ERROR_PX
        )

    def read(self, grey: np.ndarray, motion: SurfaceMotion) -> Displacements:
        """Return the opening at every measuring point in this grey frame. `motion` must have followed it already."""
        fine = self._small.read(grey, motion, np.ones(self._small.count, bool))
        if not (is_poor := ~(fine.error_px < _GOOD_ERROR_PX)).any():
            return fine
        coarse = self._large.read(grey, motion, is_poor)
        is_better = coarse.error_px < np.nan_to_num(fine.error_px, nan=np.inf)
        for name, values in vars(fine).items():
            values[is_better] = getattr(coarse, name)[is_better]
        return fine


def smoothed_openings_px(
    line: StationLine, opening_px: np.ndarray, slip_px: np.ndarray, error_px: np.ndarray
) -> np.ndarray:
    """Return the openings along one crack, each pulled towards a straight line fitted to its neighbours' openings.

    The two sides of a crack are stiff, so their parting changes evenly along it, and what scatters is noise. A true
    step, as at a branch or at the tip, is far larger than the noise and is kept.
    """
    # Row i holds every station's position and opening in the axes of station i: along and across the crack there.
    tangents, points = line.tangents @ (1, 1j), line.points @ (1, 1j)
    ahead = ((points - points[:, None]) / tangents[:, None]).real / COURSE_PX
    turn = tangents / tangents[:, None]
    parting_px = np.nan_to_num(opening_px * turn.real - slip_px * turn.imag)
    nearness = np.exp(-0.5 * ((line.at - line.at[:, None]) * POINT_SPACING_PX / COURSE_PX) ** 2)
    weights = nearness * np.nan_to_num(1 / (error_px**2 + 1e-3))
    weights /= weights.sum(axis=1, keepdims=True) + 1e-12
    mean_ahead, mean_px = (weights * ahead).sum(axis=1), (weights * parting_px).sum(axis=1)
    offsets = ahead - mean_ahead[:, None]
    slope_px = (weights * offsets * parting_px).sum(axis=1) / ((weights * offsets**2).sum(axis=1) + 1e-3)
    most_px = _STEADYING_DEVIATIONS * error_px
    return opening_px + np.clip(mean_px - slope_px * mean_ahead - opening_px, -most_px, most_px)


class _PatchesOfOneSize:
    """Follows the extensometers from frame to frame, in frames that are `reduction` times smaller."""

    def __init__(
        self, first_grey: np.ndarray, lines: Sequence[StationLine], paths: Sequence[np.ndarray], reduction: int
    ) -> None:
        self._points = np.vstack([line.points for line in lines])
        tangents = np.vstack([line.tangents for line in lines])
        cracks = np.repeat(np.arange(len(lines)), [len(line.at) for line in lines])
        offsets_px, is_clear = place_patches(self._points, tangents, cracks, cracked_ground(paths), _RADIUS * reduction)
        self.count, self._reduction, self._axes = len(cracks), reduction, np.stack([tangents, across(tangents)], axis=2)
        self._enlarging, self._reducing = np.linalg.inv(shrinking(reduction)), shrinking(reduction)
        self._homes = (self._points[:, None] + offsets_px * across(tangents)[:, None]).reshape(-1, 2)
        self._outward = (across(tangents)[:, None] * SIDES[:, None]).reshape(-1, 2)
        placings = np.dstack([self._axes.repeat(2, axis=0), apply(self._reducing[:2], self._homes)])
        self._extensometers = Extensometers(
            self._picture(first_grey),
            placings.reshape(-1, 2, 1, 2, 3),
            offsets_px / reduction,
            is_clear,
            _RADIUS,
            most_error_px=_MOST_ERROR_PX[reduction] / reduction,
        )

    def _picture(self, grey: np.ndarray) -> np.ndarray:
        return softened(reduced(grey, self._reduction))

    def read(self, grey: np.ndarray, motion: SurfaceMotion, is_wanted: np.ndarray) -> Displacements:
        patches, image = self._extensometers.patches, self._picture(grey)
        wanted = np.flatnonzero(is_wanted[:, None, None] & self._extensometers.is_usable)
        patches.release()
        guesses = motion.maps_near(self._homes, self._homes + self._outward * motion.spacing_px / 2)
        found = patches.match(image, wanted, self._reducing[:2] @ as_square(guesses[wanted]) @ self._enlarging)
        found = np.r_[found, patches.match(image, wanted, patches.maps[wanted])]
        patches.spread(image, found, wanted, 4 * _RADIUS)

        parting, to_first = self._extensometers.parting(), self._reduction / motion.zoom
        return Displacements(
            self._points + (self._axes @ parting.middle_px[..., None])[..., 0] * self._reduction,
            parting.opening_px * to_first,
            parting.slip_px * to_first,
            parting.opening_error_px * self._reduction,
        )


@dataclass(frozen=True)
class DarkLineWidths:
    """The position and width of one crack's dark line at each of its measuring points (stations), in one frame."""

    points: np.ndarray
    width_px: np.ndarray  # NaN where no crack shows
    uncertainty_px: np.ndarray  # half the 90% interval
    is_clear: np.ndarray  # the surface on both sides looks as it did at first, so nothing hides it


class DarkLineReader:
    """Finds a crack's dark line near its path in each frame, and measures its width as in a photo."""

    def __init__(self, line: StationLine, quality: PhotoQuality) -> None:
        self._line, self._quality = line, quality
        self._widest_px = line.widest_px  # the network may have missed it at its widest
        self._offset_px = np.zeros(len(line.at))  # the dark line's offset from the crack's predicted position
        self._first_flanks: np.ndarray | None = None

    def read(self, grey: np.ndarray, path: np.ndarray, is_exact: np.ndarray, light: float) -> DarkLineWidths:
        """Measure the dark line in the next frame.

        Args:
            grey: The frame.
            path: Where the surface's motion puts the crack's path in this frame.
            is_exact: True at each measuring point whose position comes from its own tracked patches.
            light: The frame's brightness, as a multiple of the first frame's.
        """
        length = profile_length_px(self._widest_px + 8)
        at, middle = self._line.at, (length - 1) // 2
        normals = across(courses(path, at))
        self._offset_px[is_exact] = 0
        rows = path.take(at[:, None] + _ROWS, axis=0, mode="clip") + (normals * self._offset_px[:, None])[:, None]
        samples = rows[:, :, None] + normals[:, None, None] * np.arange(-middle, middle + 1)[:, None]
        values = cv2.remap(
            grey,
            samples.reshape(-1, length, 2).astype(np.float32),
            None,
            cv2.INTER_LINEAR,
            None,
            cv2.BORDER_REPLICATE,
        )
        profiles = np.sort(values.reshape(len(at), len(_ROWS), -1), axis=1)[:, 2:-2].mean(axis=1, dtype=np.float32)

        wide = find_dips(profiles, DipSearch(2, 1.5 * self._widest_px + 6, 8 + 0.1 * self._widest_px))
        thin = find_dips(profiles, _HAIRLINE)
        is_plain = wide.depth > _PLAIN_DEPTH
        edges_px, depth = np.where(is_plain, wide.edges_px, thin.edges_px), np.where(is_plain, wide.depth, thin.depth)
        gap_px = edges_px[1] - edges_px[0]
        columns = np.stack([edges_px[0][:, None] - _FLANK_PX, edges_px[1][:, None] + _FLANK_PX]).round().astype(int)
        flanks = profiles[np.arange(len(at))[:, None], columns.clip(0, length - 1)] + 1
        levels = flanks.mean(axis=2)
        grain = 1.5 * np.median(np.abs(flanks[..., 3] - flanks[..., [0, 6]].mean(axis=2)) / levels)
        needed = np.maximum(FAINT_DEPTH, _DEPTH_OVER_GRAIN * grain * np.where(self._line.was_seen_at_first, 0.5, 1))

        if self._first_flanks is None:
            self._first_flanks = levels
        is_clear = (np.abs(np.log(levels / self._first_flanks / max(light, _LEAST_LIGHT))) < np.log(_ALIKE)).all(axis=0)
        reach = np.abs(normals) * (gap_px[:, None] / 2 + _FLANK_PX[0])
        is_inside = ((path[at] >= reach) & (path[at] + reach < grey.shape[::-1])).all(axis=1)
        shows = with_a_neighbour((depth > np.minimum(needed, _PLAIN_DEPTH)) & is_inside)

        width_px, uncertainty_px = np.full((2, len(at)), np.nan)
        if shows.any():
            found_px = median_of_three((self._offset_px + edges_px.mean(axis=0) - middle)[shows])
            self._offset_px = np.interp(at, at[shows], found_px)
            path = path + spread(normals * self._offset_px[:, None], at, np.arange(len(path)))
            stretch = np.arange(max(at[shows][0] + _ROWS[0], 0), min(at[shows][-1] + _ROWS[-1] + 1, len(path)))
            rough_px = np.interp(stretch, at[shows], median_of_three(gap_px[shows]))
            self._widest_px = float(np.clip(rough_px.max(), self._widest_px, 2 * self._line.widest_px + 20))
            (series,) = measure_lines(
                grey, [Branch(path[stretch], rough_px, np.interp(stretch, at, shows) >= 0.5)], self._quality
            )
            station = closest(path[at[shows]], series.points)[1]
            width_px[shows] = series.width_px[station]
            uncertainty_px[shows] = (series.high_px - series.low_px)[station] / 2
        return DarkLineWidths(path[at], width_px, uncertainty_px, is_clear & is_inside)


def station_slices(lines: Sequence[StationLine]) -> list[slice]:
    """Return, for each line of measuring points, the slice of its columns in the (frames, stations) readings."""
    stops = np.cumsum([len(line.at) for line in lines]).tolist()
    return [slice(stop - len(line.at), stop) for line, stop in zip(lines, stops, strict=True)]


class _Reader:
    """Takes the readings at all measuring points by both methods, one frame after another."""

    def __init__(self, first_grey: np.ndarray, lines: Sequence[StationLine], tracked: TrackedCracks) -> None:
        self._lines, self._tracked = lines, tracked
        self._motion = SurfaceMotion(first_grey)
        self._texture = TextureReader(first_grey, lines, tracked.paths)
        quality = assess_quality(first_grey)
        self._dark_lines = [DarkLineReader(line, quality) for line in lines]
        self._first_light = _light(first_grey)

    def read(self, index: int, grey: np.ndarray, row: np.ndarray) -> None:
        motion, tracked = self._motion, self._tracked
        if index:
            motion.follow(grey)
        motion.drift = spread(tracked.drifts.reshape(-1, 6), tracked.detected_in, np.array([index])).reshape(2, 3)
        openings, light = self._texture.read(grey, motion), _light(grey) / self._first_light
        row["slip_px"], row["error_px"] = openings.slip_px, openings.error_px
        for line, dark_line, columns in zip(self._lines, self._dark_lines, station_slices(self._lines), strict=True):
            row["opening_px"][columns] = smoothed_openings_px(
                line, openings.opening_px[columns], openings.slip_px[columns], openings.error_px[columns]
            )
            path, exact = motion.carry_line(line.path), openings.points[columns]
            if (is_held := np.isfinite(exact[:, 0])).any():
                # The stations' own patches are more accurate than the grid, so near them they set the path.
                moves = spread((exact - line.points)[is_held], line.at[is_held], np.arange(len(path)))
                is_near = np.convolve(is_held, np.ones(3))[1:-1] > 0
                path += np.interp(np.arange(len(path)), line.at, is_near)[:, None] * (line.path + moves - path)
            row["point"][columns] = path[line.at]
            if line.is_crack:
                dark = dark_line.read(grey, path, is_held, light)
                row["point"][columns] = np.where(is_held[:, None], exact, dark.points)
                row["dark_px"][columns], row["dark_uncertainty_px"][columns] = dark.width_px, dark.uncertainty_px
                row["is_clear"][columns] = dark.is_clear


def _light(grey: np.ndarray) -> float:
    step = max(max(grey.shape) // 64, 1)
    return float(np.median(grey[::step, ::step])) + 1


def read_stations(
    frames: Iterable[Frame], selection: FrameSelection, lines: Sequence[StationLine], tracked: TrackedCracks
) -> tuple[list[FrameInfo], np.ndarray]:
    """Measure the cracks at every measuring point (station) in every frame.

    Returns:
        Each frame's number and time, and the `READING`s in shape (frames, stations).
    """
    infos, reader = [], None
    readings = np.full((tracked.frame_count, sum(len(line.at) for line in lines)), _BLANK)
    for index, ((info, rgb), row) in enumerate(zip(frames, readings, strict=False)):
        infos.append(info)
        if rgb is not None and lines:
            grey = cv2.cvtColor(selection.cropped(rgb), cv2.COLOR_RGB2GRAY)
            reader = reader or _Reader(grey, lines, tracked)
            reader.read(index, grey, row)
    return infos, readings[: len(infos)]
