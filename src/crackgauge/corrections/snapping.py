"""Snaps a roughly drawn stroke to the centreline of the dark line beside it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d, median_filter

from crackgauge.geometry import Branch, resample
from crackgauge.geometry.polyline import arc_lengths
from crackgauge.width.dips import DipSearch, find_dips, profile_length_px
from crackgauge.width.estimator import FAINT_DEPTH
from crackgauge.width.stations import SPACING_PX, Stations, place_stations, sample_profiles

# A line's depth is how much darker it is than the surface beside it, as a share of that surface's brightness.
_WIDTHS_PX = np.array([1, 3, 5, 9, 15, 25, 41, 67, 109, 177, 287])  # the line widths that are tried
_MAX_WIDTH_PX = 70  # or twice the stroke's reach, if that is more
_WIDTH_PENALTY = 0.035  # depth lost for each doubling of width, so that a stain does not pass for a crack
_MAX_SHIFT_PX = 7  # how far the line may move sideways from one measuring point (station) to the next
_SHIFT_PENALTY = 0.012  # depth lost for each pixel of such a move
_DISTANCE_PENALTY = 0.03  # depth lost at the edge of the reach, so that the nearer of two similar cracks wins
_TEXTURE_RATIO, _SURE_DEPTH = 2.6, 0.2  # a line stands out at this multiple of the texture's depth, or this depth
# A line is accepted if it stands out at `_SURE_SHARE` of its stations. `_MIN_SHARE` is enough if it also runs steadily
# and is deeper than the concrete's dark grains.
_SURE_SHARE, _MIN_SHARE = 0.8, 0.4
_MAX_MEAN_SHIFT_PX, _GRAIN_RATIO = 1.75, 1.5
_BESIDE_PX = 6  # the texture is sampled at least this far from the line
_HAIRLINE_PX = 3.0  # the width that is assumed for a stroke with no line under it
_CHUNK_STATIONS = 2000  # limits the memory that a long stroke takes


@dataclass(frozen=True)
class Snapped:
    """The centreline found for a drawn stroke. If `is_on_a_line` is False, it is the stroke itself, as drawn."""

    branch: Branch
    is_on_a_line: bool


def snap(rgb: np.ndarray, stroke: np.ndarray, reach_px: float) -> Snapped:
    """Find the dark line that a stroke follows.

    Args:
        rgb: The photo.
        stroke: N x 2 points (x, y) in pixels, all inside the photo.
        reach_px: How far from the stroke the line may lie.
    """
    guide = _stations(_smoothed(resample(stroke, 1), reach_px / 2))
    half_px = int(np.ceil(1.2 * reach_px))  # smoothing cut the stroke's corners
    depth, width_px = _darkest_lines(rgb, guide, half_px)
    if (path := _follow(depth)) is not None:
        rows = np.arange(len(path))
        kept = _without_overshoot(depth[rows, path], round(2 * reach_px / SPACING_PX))
        points = (guide.points + guide.normals * (path[:, None] - half_px))[kept]
        if len(points) > 1:
            rough_px = float(np.median(width_px[rows, path][kept]))
            return Snapped(_centred(rgb, _smoothed(resample(points, 1), max(2, rough_px / 2)), rough_px), True)
    return Snapped(_branch(stroke, np.full(len(stroke), _HAIRLINE_PX)), False)


def _smoothed(points: np.ndarray, sigma: float) -> np.ndarray:
    """Smooth evenly spaced points, leaving both ends where they are."""
    margin = int(3 * sigma) + 1
    extended = np.pad(points, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    return gaussian_filter1d(extended, sigma, axis=0)[margin:-margin]


def _branch(points: np.ndarray, width_px: np.ndarray) -> Branch:
    even = resample(points, 1)
    return Branch(even, np.interp(arc_lengths(even), arc_lengths(points), width_px), np.ones(len(even), bool))


def _stations(points: np.ndarray) -> Stations:
    return place_stations([Branch(points, np.zeros(len(points)), np.ones(len(points), bool))])


def _profiles(rgb: np.ndarray, stations: Stations, length_px: int) -> np.ndarray:
    starts = range(0, len(stations.line), _CHUNK_STATIONS)
    chunks = (stations.take(slice(start, start + _CHUNK_STATIONS)) for start in starts)
    return np.concatenate([sample_profiles(rgb, chunk, length_px) for chunk in chunks])


def _darkest_lines(rgb: np.ndarray, guide: Stations, half_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the relative darkness and width of the best-fitting line, at each `guide` point and offset across it."""
    widths = _WIDTHS_PX[max(_MAX_WIDTH_PX, 2 * half_px) >= _WIDTHS_PX]
    margin = int(widths[-1]) + 8
    profiles = _profiles(rgb, guide, 2 * (half_px + margin) + 1)
    sums = np.pad(np.cumsum(profiles, axis=1), ((0, 0), (1, 0)))

    def mean(start: int, count: int) -> np.ndarray:
        first, last = margin + start, margin + start + 2 * half_px + 1
        return (sums[:, first + count : last + count] - sums[:, first:last]) / count

    depths = []
    for width in widths.tolist():
        edge, flank = width // 2 + 2 + width // 8, 3 + width // 4
        surface = np.minimum(mean(1 - edge - flank, flank), mean(edge, flank))  # else a shadow's edge would count
        depths.append(
            (surface - mean(-(width // 2), width)) / (surface + 8) - _WIDTH_PENALTY * np.log2(max(width / 3, 1))
        )
    stacked = np.stack(depths, dtype=np.float32)
    return stacked.max(axis=0), widths[stacked.argmax(axis=0)]


def _best_path(gain: np.ndarray) -> np.ndarray:
    """Return the column in each row that maximises the total gain, less a penalty for moving sideways (Viterbi)."""
    moves = np.arange(-_MAX_SHIFT_PX, _MAX_SHIFT_PX + 1)
    cost = _SHIFT_PENALTY * (np.hypot(moves, SPACING_PX) - SPACING_PX)
    totals = np.full((len(gain), gain.shape[1] + 2 * _MAX_SHIFT_PX), -np.inf)
    inner, windows = totals[:, _MAX_SHIFT_PX:-_MAX_SHIFT_PX], sliding_window_view(totals, gain.shape[1], axis=1)
    inner[0] = gain[0]
    for row in range(1, len(gain)):
        inner[row] = gain[row] + (windows[row - 1] - cost[:, None]).max(axis=0)
    path = [int(inner[-1].argmax())]
    for before in totals[-2::-1]:
        path.append(path[-1] + int((before[path[-1] : path[-1] + len(moves)] - cost).argmax()) - _MAX_SHIFT_PX)
    return np.array(path[::-1])


def _follow(depth: np.ndarray) -> np.ndarray | None:
    """Return the dark line's column in each row of `depth`, or None if no path is darker than the nearby texture."""
    rows, columns = np.arange(len(depth)), np.arange(depth.shape[1])
    gain = depth - _DISTANCE_PENALTY * np.linspace(-1, 1, len(columns)) ** 2
    path = _best_path(gain)
    texture = depth[np.abs(columns - path[:, None]) > min(_BESIDE_PX, len(columns) // 4)]
    needed = np.clip(_TEXTURE_RATIO * np.quantile(texture, 0.85), FAINT_DEPTH, _SURE_DEPTH)
    # A line right under the stroke is the one meant, even with a darker one in reach.
    middle = columns[round(0.3 * len(columns)) : -round(0.3 * len(columns))]
    if np.isin(path, middle).mean() < 0.7:
        close = middle[_best_path(gain[:, middle])]
        is_other = np.median(np.abs(close - path)) > _BESIDE_PX and np.isin(close, middle[[0, -1]]).mean() < 0.05
        if is_other and np.mean(depth[rows, close] > needed) >= 0.75:
            return close
    share = np.mean(depth[rows, path] > needed)
    is_line = share >= _SURE_SHARE or (share >= _MIN_SHARE and _is_more_than_grains(path, depth[rows, path], texture))
    return path if is_line else None


def _is_more_than_grains(path: np.ndarray, depth: np.ndarray, texture: np.ndarray) -> bool:
    """Tell whether a path is a real line: it must run steadily, and be clearly darker than the concrete's grains."""
    usual, grains = np.quantile(texture, [0.5, 0.9])
    is_steady = np.abs(np.diff(path)).mean() <= _MAX_MEAN_SHIFT_PX
    return bool(is_steady and np.median(depth) - usual >= _GRAIN_RATIO * (grains - usual))


def _without_overshoot(depth: np.ndarray, most: int) -> slice:
    """Return the slice of points to keep, dropping up to `most` at each end that lie beyond the crack's tip."""
    on_line = np.flatnonzero(median_filter(depth, 3) >= 0.3 * np.median(depth))
    if not len(on_line):
        return slice(None)
    return slice(min(on_line[0], most), max(on_line[-1] + 1, len(depth) - most))


def _centred(rgb: np.ndarray, points: np.ndarray, rough_px: float) -> Branch:
    """Move the line midway between the edges that the width measurement finds."""
    stations, rough_px = _stations(points), max(rough_px, 5)
    length_px = profile_length_px(1.3 * rough_px)
    dips = find_dips(_profiles(rgb, stations, length_px), DipSearch(2, 2 * rough_px + 2, 2 + 0.2 * rough_px))
    window = 3 + 2 * int(rough_px / 8)
    shift_px = median_filter(dips.edges_px.mean(axis=0) - (length_px - 1) / 2, window)
    centres = stations.points + stations.normals * shift_px[:, None]
    # Stations lie in the middle of their stretches, so the line goes on beyond the outer ones.
    ends = centres[[0, -1]] + stations.tangents[[0, -1]] * [[-SPACING_PX], [SPACING_PX]]
    line = np.clip(np.vstack([ends[0], centres, ends[1]]), 0, np.array(rgb.shape[1::-1]) - 1)
    branch = _branch(line, np.pad(median_filter(dips.gap_px, 3 * window), 1, "edge"))
    return _branch(_smoothed(branch.points, max(1.5, rough_px / 4)), np.maximum(branch.mask_width_px, 2))
