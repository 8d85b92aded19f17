"""Place measuring points (stations) along cracks, sample the photo across the crack at each, and smooth the results."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np
from numpy.typing import NDArray

from crackgauge.geometry.polyline import arc_lengths
from crackgauge.geometry.tracing import Branch
from crackgauge.width.dips import Floats

MAD_TO_DEVIATION = 1.4826  # turns a median absolute deviation into a normal distribution's standard deviation
SPACING_PX = 3
SPACING_WIDTHS = 0.05  # a wide crack changes slowly, so its stations lie a share of its width apart
ROWS_PX = np.array([-1, 0, 1], np.float32)  # a profile is the mean of parallel rows at these offsets along the crack
TILE_PX = 8192  # cv2.remap takes no picture with a side of 32767 or more
CUBIC_REACH_PX = 3


@dataclass(frozen=True)
class Stations:
    """The measuring points (stations) along some crack centrelines, stored one line after another.

    Every array has one row for each station.

    Attributes:
        line: The number of the station's line.
        points: The station's (x, y) position.
        tangents: The line's unit direction there.
        length_px: The length of line that the station stands for.
        rough_width_px: The mask's width there.
        measurable: False near junctions, and where the line bridges a gap in the mask.
        at_blunt_end: True so near a wide crack's end that a profile across the crack may pass out through that end.
    """

    line: NDArray[np.intp]
    points: NDArray
    tangents: NDArray
    length_px: NDArray
    rough_width_px: NDArray
    measurable: NDArray[np.bool_]
    at_blunt_end: NDArray[np.bool_]

    @property
    def normals(self) -> NDArray:
        """The unit vector at right angles to the centreline at each measuring point."""
        return self.tangents[:, ::-1] * (-1, 1)

    def take(self, which: NDArray | slice) -> "Stations":
        """Return the measuring points (stations) that these indices, booleans or this slice select."""
        return Stations(*(getattr(self, field.name)[which] for field in fields(self)))


def place_stations(lines: Sequence[Branch]) -> Stations:
    """Cut each centreline into stretches of about 3 px, and put a measuring point (station) in the middle of each.

    Every line gets at least one station. On a very wide crack the stretches are longer.
    """
    points = np.concatenate([line.points for line in lines], dtype=float)
    rough_px = np.concatenate([line.mask_width_px for line in lines], dtype=float)
    last = np.cumsum([len(line.points) for line in lines]) - 1
    first = np.append(0, last[:-1] + 1)
    # All the lines are laid end to end, so that one interpolation serves them all.
    along_px = arc_lengths(points)
    spacing_px = np.maximum(SPACING_PX, SPACING_WIDTHS * (rough_px[1:] + rough_px[:-1]) / 2)
    along = np.append(0, np.cumsum(np.diff(along_px) / spacing_px))

    extent = along[last] - along[first]
    counts = np.maximum(np.round(extent), 1).astype(np.intp)
    line = np.repeat(np.arange(len(lines)), counts)
    rank = np.arange(len(line)) - (np.cumsum(counts) - counts)[line]
    bounds = along[first][line] + (rank + np.array([[0], [1]])) * (extent / counts)[line]
    start_px, end_px = np.interp(bounds, along, along_px)
    middle_px = (start_px + end_px) / 2

    rough_px = np.interp(middle_px, along_px, rough_px)
    chord_px = middle_px + np.array([[-1], [0], [1]]) * np.maximum(4, rough_px / 2)
    chord_px = np.clip(chord_px, along_px[first][line], along_px[last][line])
    behind, at, ahead = np.stack([np.interp(chord_px, along_px, coordinate) for coordinate in points.T], axis=-1)
    tangents = ahead - behind
    tangents[~tangents.any(axis=1)] = (1, 0)
    tangents /= np.hypot(tangents[:, :1], tangents[:, 1:])
    measurable = np.interp(middle_px, along_px, np.concatenate([line.measurable for line in lines])) > 0.5
    from_end_px = np.minimum(middle_px - along_px[first][line], along_px[last][line] - middle_px)
    return Stations(line, at, tangents, end_px - start_px, rough_px, measurable, from_end_px < rough_px / 4)


def sample_profiles(image: NDArray[np.uint8], stations: Stations, length_px: int) -> Floats:
    """Return a brightness profile at right angles to the crack at each measuring point (station).

    A profile has `length_px` grey values, 1 px apart. Each value is the mean of three samples, 1 px apart along the
    crack. Beyond the photo, its border pixels are repeated.
    """
    profiles = np.empty((len(stations.line), length_px), np.float32)
    across_px = np.arange(length_px, dtype=np.float32) - (length_px - 1) / 2
    size = np.array(image.shape[1::-1])
    tiles = (stations.points // TILE_PX) @ (1, 1j)
    reach_px = length_px // 2 + CUBIC_REACH_PX + 1
    for tile in set(tiles.tolist()):
        here = tiles == tile
        points = stations.points[here]
        corner = np.clip(points.min(axis=0) - reach_px, 0, size - 1).astype(int)
        right, bottom = np.clip(points.max(axis=0) + reach_px + 1, 1, size).astype(int)
        centres = (points - corner).T[:, None] + stations.tangents[here].T[:, None] * ROWS_PX[:, None]
        offsets = stations.normals[here].T.astype(np.float32)[:, None, :, None] * across_px
        x, y = (centres.astype(np.float32)[..., None] + offsets).reshape(2, -1, length_px)
        crop = image[corner[1] : bottom, corner[0] : right]
        rows = cv2.remap(crop, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        mean = rows.reshape(len(ROWS_PX), -1, *rows.shape[1:]).mean(axis=0, dtype=np.float32)
        profiles[here] = mean if image.ndim == 2 else _grey(mean)
    return profiles


def _grey(rgb: Floats) -> Floats:
    """Convert RGB to grey as the mean of the luma and the brightest channel.

    This keeps rust and moss pale: unlike a crack, they are not dark in every channel.
    """
    red, green, blue = np.moveaxis(rgb, -1, 0)
    return (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) + np.maximum(np.maximum(red, green), blue)) / 2


def station_windows(line: NDArray, size: int) -> tuple[NDArray, NDArray]:
    """Return the first index and the length of a window of up to `size` measuring points (stations) around each one.

    `line` gives each station's line number. A window never includes stations of another line.
    """
    start, end = np.searchsorted(line, line), np.searchsorted(line, line, side="right")
    count = np.minimum(size, end - start)
    return np.clip(np.arange(len(line)) - size // 2, start, end - count), count


def running_mean(values: NDArray, first: NDArray, count: NDArray) -> NDArray:
    """Return the mean of `values[first : first + count]` for each window that `station_windows` gives."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, dtype=float, out=sums[1:])
    return ((sums[first + count] - sums[first]).T / count).T


def running_median(values: NDArray, first: NDArray, count: NDArray) -> NDArray:
    """Return, for each row of `values`, the median of `row[first : first + count]` for each window."""
    steps = np.arange(count.max())
    padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.inf)
    ranked = np.sort(padded[:, np.where(steps < count[:, None], first[:, None] + steps, -1)], axis=-1)
    windows = np.arange(len(first))
    return (ranked[:, windows, (count - 1) // 2] + ranked[:, windows, count // 2]) / 2
