"""Turns the raw readings of a load test into its result: each crack's and each gauge's figures in every frame.

The readings are taken at measuring points (stations) along each crack. A gauge is one station, reported on its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from crackgauge.geometry.polyline import arc_lengths, runs
from crackgauge.loadtest.footage import FrameInfo
from crackgauge.loadtest.paths import SURE_OPENING_PX, StationLine, median_of_three, station_bounds, with_a_neighbour
from crackgauge.loadtest.readings import station_slices
from crackgauge.registration.transforms import LocalScale
from crackgauge.scale import Scale
from crackgauge.width.summary import Z_90

FigureSeries = dict[str, np.ndarray]  # by names that end in their unit, such as width_px and width_mm

SOURCES = (None, "texture", "darkness")
LOST, TEXTURE, DARKNESS = range(3)
THINNEST_PX = 0.2  # a narrower gap is not counted as a crack
_OPEN_DEVIATIONS = 3.5
_INTERPOLATION_ERROR_PX, _COURSE_ERROR_RAD, _ZOOM_ERROR = 0.03, 0.02, 0.002
_UNSEEN_PX = 0.5  # where no dark line shows, a crack may be this wide
_UNMISTAKABLE_PX = 2
_SURE_GROWTH_PX, _SURE_GROWTH_SHARE = 0.7, 0.2  # a dark line has surely widened beyond the sum of these
_PARTED_SHARE = 0.25  # texture that follows a crack parts by at least this share of its widening
_SURE_TEXTURE_PX = 0.2  # with a greater error, the texture's reading is blended with the dark line's
_RAGGEDNESS = 0.04  # the share by which a ragged crack's own width differs from its opening

# A crack has begun once it stays open for so many frames, or its texture has surely parted at so many stations.
_LASTING_FRAMES, _PARTED_STATIONS = 3, 3
_LEAST_COVERAGE = 0.8  # a crack has figures in a frame only if this share of its stations is read
_STRAY_RATIO = 1.15  # a station's width is capped at this multiple of the median of it and its neighbours
_AUTOMATIC_GAUGES, _STATIONS_A_GAUGE = 3, 4
# A line that was there from the start, and never opens, is no crack if less than this share of the detections saw it.
_SELDOM = 0.25


@dataclass(frozen=True, eq=False)
class CrackHistory:
    """One crack's width and length throughout a load test. Each series has one value a frame, or NaN if unknown."""

    id: int
    candidate: bool  # the network was never sure of it, and the texture beside it never parted
    first: int  # the index of the frame in which it is first open; 0 if it was there before
    path: np.ndarray  # in the first frame's pixels
    at: np.ndarray  # the indices in the path of its measuring points (stations)
    points: np.ndarray  # (frames, stations, 2): the stations' pixels in each frame
    open_widths: np.ndarray  # (frames, stations), in the history's unit; NaN where closed or lost
    figures: FigureSeries  # width_max, width_mean and length

    def greatest(self, figure: str) -> float:
        """Return the greatest value of a figure, such as "width_max_mm", over all the frames."""
        return float(np.nanmax(self.figures[figure], initial=0))


@dataclass(frozen=True, eq=False)
class GaugeHistory:
    """The position, width and slip at one point of the specimen (a virtual gauge) in each frame; NaN if unknown."""

    id: str
    crack_id: int | None
    at: tuple[float, float] | None  # as the user gave it; None for an automatic gauge
    points: np.ndarray
    source: np.ndarray  # indices of `SOURCES`
    figures: FigureSeries  # width, uncertainty and slip


@dataclass(frozen=True, eq=False)
class LoadTestHistory:
    """The result of a load test: its frames, cracks and gauges."""

    frames: Sequence[FrameInfo]
    cracks: list[CrackHistory]  # in the order in which they began
    gauges: list[GaugeHistory]
    scale: Scale | None
    candidates: Sequence[CrackHistory] = ()  # for a person to check; they set no headline figure

    @property
    def unit(self) -> str:
        """The unit to show figures in: "mm" if there is a scale, and otherwise "px"."""
        return "mm" if self.scale else "px"

    @property
    def numbers(self) -> np.ndarray:
        """Each frame's number."""
        return np.array([info.number for info in self.frames])

    @property
    def times_s(self) -> np.ndarray:
        """Each frame's time since the footage began, or NaN."""
        return np.array([info.time_s for info in self.frames], float)

    @property
    def first_cracking(self) -> int | None:
        """The index of the frame in which the first new crack is open, if one opens."""
        return min((crack.first for crack in self.cracks if crack.first), default=None)


@dataclass(frozen=True)
class StationWidths:
    """The widths at one crack's measuring points (stations), as arrays of shape (frames, stations).

    The figures are NaN where `source` is `LOST`, which means that neither method gave a reading.
    """

    width_px: np.ndarray
    uncertainty_px: np.ndarray  # half the 90% interval
    slip_px: np.ndarray  # only the texture gives it
    source: np.ndarray
    is_open: np.ndarray


def choose_widths(readings: np.ndarray, was_seen_at_first: np.ndarray) -> StationWidths:
    """Return the width in each frame at each measuring point (station) of a crack, by the better of two methods.

    One method is how far the texture on the two sides has moved apart. The other is the width of the crack's dark line.

    Args:
        readings: The crack's `READING`s, in shape (frames, stations).
        was_seen_at_first: For each station, whether the network saw the crack in the first frame.
    """
    opening_px, slip_px, dark_px = readings["opening_px"], readings["slip_px"], readings["dark_px"]
    is_held, shows = np.isfinite(opening_px), np.isfinite(dark_px)
    is_clear = readings["is_clear"] | is_held
    by_texture = is_held & _texture_parts(readings)
    # The first frame matches itself, whatever it shows.
    by_texture[0] &= by_texture[1:].any(axis=0)
    first_px, first_uncertainty_px = _first_widths(readings, by_texture & shows, was_seen_at_first)
    from_texture_px = np.maximum(first_px + opening_px, 0)
    # Faint or compressed texture may tell less than the crack's darkness does.
    dark_doubt_px = np.where(shows, _dark_uncertainty_px(readings), _UNSEEN_PX)
    by_texture &= Z_90 * readings["error_px"] < np.maximum(
        np.where(shows, dark_doubt_px, from_texture_px / 2), _UNSEEN_PX
    )
    by_texture &= ~(from_texture_px < _PARTED_SHARE * dark_px - _UNMISTAKABLE_PX)  # a patch has stuck to the backdrop

    is_textureless = is_held.sum(axis=0) <= is_clear.sum(axis=0) / 2
    was_plain = np.logical_or.accumulate(is_clear & (dark_px > _UNMISTAKABLE_PX))
    is_sound = is_held | (is_textureless & ~was_plain)  # a distinct crack that vanishes is more likely hidden than shut
    by_darkness = ~by_texture & is_clear & (shows | is_sound)

    error_px = np.hypot(readings["error_px"], _INTERPOLATION_ERROR_PX)
    whole_error_px = np.hypot(error_px, np.hypot(_COURSE_ERROR_RAD * slip_px, _ZOOM_ERROR * opening_px))
    excess = Z_90**2 * np.maximum(error_px**2 - _SURE_TEXTURE_PX**2, 0)
    leaning_px = (
        np.nan_to_num((dark_px - from_texture_px) * excess / (excess + dark_doubt_px**2)) * readings["is_clear"]
    )
    choices = [by_texture, by_darkness]
    width_px = np.select(choices, [from_texture_px + leaning_px, np.nan_to_num(dark_px)], np.nan)
    uncertainties = [np.hypot(Z_90 * whole_error_px, first_uncertainty_px), dark_doubt_px]
    # A narrow opening needs less evidence if the crack was there before, or if a dark line confirms it.
    deviations = np.select([~by_texture | (first_px > 0), shows], [0, _OPEN_DEVIATIONS / 2], _OPEN_DEVIATIONS)
    is_open = width_px >= np.fmax(THINNEST_PX, deviations * error_px)
    return StationWidths(
        width_px,
        np.select(choices, uncertainties, np.nan),
        np.where(by_texture, slip_px, np.nan),
        (TEXTURE * by_texture + DARKNESS * by_darkness).astype(np.uint8),
        is_open,
    )


def _texture_parts(readings: np.ndarray) -> bool:
    """Tell whether the crack's two sides move apart as its dark line widens. If not, the texture cannot measure it."""
    if len(readings) < 2:
        return False
    opening_px = readings["opening_px"]
    dark_px = median_of_three(np.nan_to_num(readings["dark_px"]))
    is_held, stations = np.isfinite(opening_px), np.arange(readings.shape[1])
    least = np.where(is_held, dark_px, np.inf).argmin(axis=0), stations
    most = np.where(is_held, dark_px, -np.inf).argmax(axis=0), stations
    growth_px = dark_px[most] - dark_px[least]
    has_grown = growth_px > _SURE_GROWTH_PX + _SURE_GROWTH_SHARE * dark_px[least]
    has_parted = opening_px[most] - opening_px[least] > _PARTED_SHARE * growth_px
    return bool(has_grown.sum() < 2 or has_parted[has_grown].mean() >= 0.5)


def _first_widths(readings: np.ndarray, by_both: np.ndarray, was_seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each station's width in the first frame, and its uncertainty. It is zero for a crack that opens later.

    The texture gives only the change since the first frame. So each frame that also shows the dark line gives the first
    width as the difference of the two, and the frames are weighted by their accuracy.
    """
    doubt_px = _dark_uncertainty_px(readings)
    weights = np.where(by_both, 1 / doubt_px**2, 0)
    weights /= np.maximum(weights.sum(axis=0), 1e-12)
    first_px = np.nansum(weights * (readings["dark_px"] - readings["opening_px"]), axis=0)
    # A streak in the cement may lie where a crack later runs, but not for long.
    showed = np.isfinite(readings["dark_px"][0])
    is_long = np.convolve(showed & (first_px > THINNEST_PX), np.ones(5))[2:-2] >= 4
    was_cracked = showed & (was_seen | (np.convolve(is_long, np.ones(5))[2:-2] > 0))
    # The frames share a camera and a crack, so their errors do not average out.
    return np.maximum(first_px, THINNEST_PX) * was_cracked, np.nansum(weights * doubt_px, axis=0) * was_cracked


def _dark_uncertainty_px(readings: np.ndarray) -> np.ndarray:
    return np.hypot(readings["dark_uncertainty_px"], Z_90 * _RAGGEDNESS * readings["dark_px"])


def _local_scales(line: StationLine, corner: np.ndarray, scale: Scale | None) -> dict[str, LocalScale]:
    """Return the first frame's scale at a line's stations, by unit. Millimetres, if known, come last."""
    ones = np.ones(len(line.at))
    local_scales = {"px": LocalScale(ones, ones, 0 * ones)}
    if scale:
        local_scales["mm"] = LocalScale.at(line.points + corner, line.tangents, scale)
    return local_scales


def _last_known(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return a (frames, stations) array with each unknown value replaced by the last known one in its column."""
    rows = np.maximum.accumulate(is_known * np.arange(len(values), dtype=np.int32)[:, None])
    return np.take_along_axis(values, rows, axis=0)


def _first_open(is_open: np.ndarray, has_parted: np.ndarray, is_seen: np.ndarray) -> int | None:
    """Return the frame from which a crack is open, or None. Frames in which it is hidden do not count."""
    seen = np.flatnonzero(is_seen)
    for spell in runs(is_open[seen]):
        if spell.stop - spell.start >= _LASTING_FRAMES or spell.stop == len(seen) or has_parted[seen[spell]].any():
            return int(seen[spell.start]) if spell.start else 0  # 0 if it was never seen closed
    return None


class _LineHistory:
    """The widths at one line of measuring points (stations) in all frames. It gives the crack's and gauges' figures."""

    def __init__(self, line: StationLine, readings: np.ndarray, box: np.ndarray, scale: Scale | None) -> None:
        self.line, self.widths = line, choose_widths(readings, line.was_seen_at_first)
        self._corner, self._local_scales = box[0], _local_scales(line, box[0], scale)
        self._points = readings["point"] + box[0].astype(np.float32)
        self._is_known = known = self.widths.source != LOST
        is_due = ((self._points >= box[0]) & (self._points <= box[1])).all(axis=2) & (known.mean(axis=0) >= 0.5)
        self._is_seen = known.any(axis=1) & (known.sum(axis=1) >= _LEAST_COVERAGE * (known | is_due).sum(axis=1))
        # A station without a reading keeps its last state, open or closed.
        self._is_open = with_a_neighbour(_last_known(self.widths.is_open, known))
        is_parted = readings["opening_px"] > SURE_OPENING_PX
        has_parted = (is_parted & self._is_open).sum(axis=1) >= _PARTED_STATIONS
        self.first = _first_open(self._is_open.sum(axis=1) > 0, has_parted, self._is_seen)
        if self.first == 0 and line.seen_share < _SELDOM and not is_parted.any():
            self.first = None
        self.is_candidate = not line.is_graded and not has_parted.any()
        self._is_open[: self.first] = False
        # A dark line that came and went before the crack began was noise.
        self.widths.width_px[: self.first][self.widths.source[: self.first] == DARKNESS] = 0

    def crack(self, id: int) -> CrackHistory:
        read_px = np.nan_to_num(_last_known(self.widths.width_px, self._is_known))
        steady_px = np.minimum(read_px, _STRAY_RATIO * median_of_three(read_px, axis=1))
        counts, figures = self._is_open & self._is_known, {}
        stretch_px = np.diff(arc_lengths(self.line.path)[station_bounds(self.line.at, len(self.line.path))])
        for unit, local_scale in self._local_scales.items():
            width, stretch = steady_px * local_scale.across * counts, stretch_px * local_scale.along
            figures[f"width_max_{unit}"] = width.max(axis=1)
            figures[f"width_mean_{unit}"] = width @ stretch / np.maximum(counts @ stretch, 1e-9)
            figures[f"length_{unit}"] = self._is_open @ stretch
        figures = {name: np.where(self._is_seen, values, np.nan) for name, values in figures.items()}
        open_widths = np.where(counts, width, np.nan).astype(np.float32)
        path = self.line.path + self._corner
        return CrackHistory(
            id, self.is_candidate, self.first or 0, path, self.line.at, self._points, open_widths, figures
        )

    def gauge(self, station: int, id: str, crack_id: int | None, at: tuple[float, float] | None = None) -> GaugeHistory:
        widths, figures = self.widths, {}
        for unit, local_scale in self._local_scales.items():
            width_px, across = widths.width_px[:, station], float(local_scale.across[station])
            uncertainty_px = np.hypot(
                widths.uncertainty_px[:, station], Z_90 * float(local_scale.error[station]) * width_px
            )
            figures[f"width_{unit}"] = width_px * across
            figures[f"uncertainty_{unit}"] = uncertainty_px * across
            figures[f"slip_{unit}"] = widths.slip_px[:, station] * float(local_scale.along[station])
        points = np.where(self._is_known[:, station, None], self._points[:, station], np.nan)
        return GaugeHistory(id, crack_id, at, points, widths.source[:, station].copy(), figures)

    def automatic_stations(self) -> list[int]:
        """Return the indices of up to three well-measured points for gauges, spread from the crack's widest end."""
        opened = np.flatnonzero(self._is_open.any(axis=0))
        widest_px = np.nan_to_num(self.widths.width_px[:, opened]).max(axis=0)
        if widest_px[: len(opened) // 2].sum() < widest_px[(len(opened) + 1) // 2 :].sum():
            opened = opened[::-1]
        merit = self._is_known.mean(axis=0) + (self.widths.source == TEXTURE).mean(axis=0)
        stretches = np.array_split(opened, int(np.clip(len(opened) // _STATIONS_A_GAUGE, 1, _AUTOMATIC_GAUGES)))
        return [int(part[(merit[part] - np.linspace(-1, 1, len(part)) ** 2).argmax()]) for part in stretches]


def build_history(
    infos: Sequence[FrameInfo],
    readings: np.ndarray,
    lines: Sequence[StationLine],
    at: Sequence[tuple[float, float]],
    box: np.ndarray,
    scale: Scale | None,
) -> LoadTestHistory:
    """Work out the figures of every crack and gauge.

    Args:
        infos: The frames that were measured.
        readings: A `READING` for each frame and each measuring point (station), in shape (frames, stations).
        lines: The lines that those stations lie on.
        at: The pixels (x, y) at which the user asked for gauges.
        box: The first and the last pixel (x, y) of the measured region.
        scale: The first frame's scale, if there is one.
    """
    read = [
        _LineHistory(line, readings[:, columns], box, scale)
        for line, columns in zip(lines, station_slices(lines), strict=True)
    ]
    cracked = sorted(
        (each for each in read if each.first is not None), key=lambda each: (each.is_candidate, each.first or 0)
    )
    ids = {each: id for id, each in enumerate(cracked, 1)}
    gauges = []
    for index, point in enumerate(at):
        # A gauge far from any crack has a vertical and a horizontal line. The one that opens more is reported.
        places = [(each, station) for each in read for gauge, station in each.line.gauges if gauge == index]
        each, station = max(places, key=lambda on: np.nan_to_num(on[0].widths.width_px[:, on[1]], nan=-1).max())
        gauges.append(each.gauge(station, f"P{index + 1}", ids.get(each), point))
    cracks: list[CrackHistory] = []
    candidates: list[CrackHistory] = []
    for each, id in ids.items():
        (candidates if each.is_candidate else cracks).append(each.crack(id))
        named = zip([] if each.is_candidate else each.automatic_stations(), ascii_lowercase, strict=False)
        gauges += [each.gauge(station, f"{id}{letter}", id) for station, letter in named]
    return LoadTestHistory(infos, cracks, gauges, scale, candidates)
