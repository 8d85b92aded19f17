"""A crack's own width at each station: whether a dark line lies on its path, and if so how wide it is."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.change.sequences.lines import across, closest, courses, median_of_three, spread, with_a_neighbour
from crackgauge.change.sequences.stations import StationLine
from crackgauge.geometry import Branch
from crackgauge.width import measure_lines
from crackgauge.width.dips import DipSearch, find_dips, profile_length_px
from crackgauge.width.estimator import FAINT_DEPTH

_ROWS = np.array([-6, -4, -3, -1, 0, 1, 3, 4, 6])  # path points around a station, whose median is its profile
_HAIRLINE = DipSearch(2, 5, 2)
_PLAIN_DEPTH = 0.3  # a wide dip that is paler than this is a cloud in the cement
_DEPTH_OVER_GRAIN = 4.5
_FLANK_PX = np.arange(6, 13)  # beyond the lips
_ALIKE, _LEAST_LIGHT = 1.2, 0.25


@dataclass(frozen=True)
class Darkness:
    """One row a station."""

    points: np.ndarray
    width_px: np.ndarray  # NaN where no crack shows
    uncertainty_px: np.ndarray  # half the 90% interval
    is_clear: np.ndarray  # the surface on both sides looks as it did at first, so nothing hides it


class DarkLine:
    def __init__(self, line: StationLine) -> None:
        self._line = line
        self._widest_px = line.widest_px  # the network may have missed it at its widest
        self._offset_px = np.zeros(len(line.at))  # from where the surface's motion puts the crack
        self._first_flanks: np.ndarray | None = None

    def read(self, grey: np.ndarray, path: np.ndarray, is_exact: np.ndarray, light: float) -> Darkness:
        """`path` is where the crack should now be: exactly so at some stations. `light` is 1 in the first frame."""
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
            (series,) = measure_lines(grey, [Branch(path[stretch], rough_px, np.interp(stretch, at, shows) >= 0.5)])
            station = closest(path[at[shows]], series.points)[1]
            width_px[shows] = series.width_px[station]
            uncertainty_px[shows] = (series.high_px - series.low_px)[station] / 2
        return Darkness(path[at], width_px, uncertainty_px, is_clear & is_inside)
