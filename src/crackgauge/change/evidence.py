"""Reads both photos at each measuring point (station): whether the crack is there, and how its width has changed.

The surface beside a crack is the same at both visits, so it shows how the cameras differ in blur and contrast. The
brightness profiles across the crack are corrected for that, and most errors of a width then cancel in the difference.

A step is the spacing of a profile's samples: one pixel of the coarser photo, or several for a very wide crack.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import cv2
import numpy as np
from scipy import fft
from scipy.spatial import KDTree

from crackgauge.change.alignment import AFTER, PhotoMapping, as_grey
from crackgauge.change.light import compare_lighting, pit_darkening
from crackgauge.change.stations import NO_MATCH, PairedStations, mean_along, median_along, runs
from crackgauge.geometry import Branch
from crackgauge.photos.quality import FLAWLESS
from crackgauge.synthetic.camera import to_linear
from crackgauge.width import measure_lines
from crackgauge.width.stations import MAD_TO_DEVIATION, SPACING_PX

HALF = 94  # steps to either side of the line; 189 samples make a quick Fourier transform
ACROSS = np.arange(-HALF, HALF + 1)
FLANK = 64  # the outermost samples, which are clear of the crack
BANDS = slice(2, 17)  # the frequencies of a flank that are used; lower ones are lighting, higher ones noise
CELL_STEPS, POOLED_CELLS = 96, 2.0
DARKEST = 0.004  # light below this is the sensor's noise
MOST_BLUR_STEPS, MOST_CONTRAST_RATIO = 6.0, 1.6
# A lens blurs light and a camera sharpens grey values, and texture cannot tell which made the difference.
# Matching the blur on a tone scale between the two keeps the error small either way.
TONE_POWER = 0.66
CAMERA_SHARE = 0.8  # the camera's share of a difference in contrast; the rest is the light on the relief
COMMON_VARIANCE = 0.5  # in steps squared: hides the finest detail, where cameras differ most

POOLED_STATIONS, TRACE_STATIONS, SURFACE_STATIONS = 7, 21, 21
PLACES = np.array([-70, -58, -46, -34, 34, 46, 58, 70])[:, None]  # offsets in steps at which only texture is read
CLEAR_DEVIATIONS, CLEAR_DEPTH = 3.5, 0.07  # only a line this distinct can be called missing from the other photo
PROVEN_DEPTH = 0.1
MISSING_SHARE = 0.3  # a crack is missing if at most this share of its depth is left in the other photo
TRACE_DEVIATIONS, TRACE_DEPTH = 2.0, 0.06  # even a hairline this faint shows that the crack is there
SURFACE_STEPS = 28
SAME_SURFACE_CORRELATION, BLANK_CONTRAST = 0.25, 0.012

SURFACE_LIGHT = 0.35  # where a strip's surface is put on the grey scale
WIDEST_STEPS = 56
HAIRLINE_DEPTH = 1 - 0.15**TONE_POWER  # the darkening assumed for a crack too thin to show its interior
FLOOR_BLURS = 2, 4.5  # over these widths, in units of the blur, a crack's darkness stops depending on its width
# The parts of a change's standard deviation: a constant in steps, factors on the cameras' differences in blur and in
# contrast, and a share of the width. `benchmarks/revisits.py` checks them.
BASE_STEPS, PER_BLUR, PER_LOG_CONTRAST, PER_WIDTH = 0.16, 0.11, 0.3, 0.003
HEAVY_BLUR_STEPS = 1.8  # a greater difference in blur wipes out the texture that it is estimated from
DEEP_STEPS = 4  # a thinner crack looks pale, so the tone curve distorts it less

PIT_STATIONS, PIT_CLEARANCE_STEPS = 400, 14  # the profiles in which pits are compared, and their distance from cracks
LEAST_DETAIL_SHARE = 0.5  # a photo that keeps less of the other's fine detail is a poor view of the spot

BORDER_STEPS = 8  # both photos must show this much surface beside a crack
BATCH_STATIONS = 8000  # bounds memory, and the rows that cv2.remap is asked for


@dataclass(frozen=True, eq=False)
class Strips:
    """Brightness profiles across the crack at N measuring points in both photos, matched in blur and contrast."""

    tone: np.ndarray  # (2 visits, N, samples): the light as a share of the surface's, raised to TONE_POWER
    extra_variance: np.ndarray  # (N,): the later photo's blur variance less the earlier one's, in steps squared
    log_contrast: np.ndarray  # (N,): the log of the later photo's contrast over the earlier one's

    @property
    def blur(self) -> np.ndarray:
        """The rough standard deviation of the matched profiles' blur, in samples (steps)."""
        return np.sqrt(1 + np.abs(self.extra_variance))


def cut_strips(mapping: PhotoMapping, stations: PairedStations) -> Strips:
    """Sample the brightness profile across the crack in both photos, and equalise their blur and contrast.

    All the measuring points in `stations` must have the same sample spacing, `step_px`.
    """
    step_px = float(stations.step_px[0])
    axes = step_px * np.stack([stations.normals, stations.tangents], axis=1)
    light = np.empty((2, len(axes), len(ACROSS)), np.float32)
    for visit, frames in enumerate(mapping.frames(stations.points, axes)):
        grey = mapping.sample(visit, frames, step_px, (1, HALF))
        light[visit] = to_linear(grey.reshape(len(grey), -1)).reshape(grey.shape).mean(axis=1) + DARKEST
        beside = np.abs(np.abs(ACROSS) - stations.widths_px.max(axis=1, keepdims=True) / step_px / 2 - 12) < 7
        level = mean_along((light[visit] * beside).sum(axis=1) / beside.sum(axis=1).clip(1), stations.line, 3)
        light[visit] /= np.maximum(level, DARKEST)[:, None]
    is_shown = mapping.both_show(stations.points[:, None] + axes[:, :1] * np.array([[-HALF], [HALF]]))
    extra_variance, log_contrast = _camera_difference(light, is_shown, stations.points / step_px)
    powers = TONE_POWER * np.exp(np.outer([0.5, -0.5], CAMERA_SHARE * log_contrast)).astype(np.float32)
    variances = np.outer([1, -1], extra_variance).clip(0) + COMMON_VARIANCE
    return Strips(_blurred(light ** powers[..., None], variances), extra_variance, log_contrast)


def _camera_difference(light: np.ndarray, is_shown: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the difference in blur variance and log contrast around each point, from the flanks' spectra.

    The model is: log(later amplitude / earlier amplitude) = log contrast - extra variance * (2 pi f)² / 2.
    """
    flanks = np.log(np.stack([light[..., :FLANK], light[..., -FLANK:]], axis=2))
    flanks -= flanks.mean(axis=-1, keepdims=True)
    first, second = fft.rfft(flanks * np.hanning(FLANK).astype(np.float32))[..., BANDS]
    spectra = np.stack([np.abs(first) ** 2, np.abs(second) ** 2, (first * second.conj()).real], axis=-1)
    powers = spectra.sum(axis=2)
    # A flank that is unlike in the two photos holds a shadow's edge, an object or a new crack.
    total = powers[..., :2].sum(axis=-1) + 1e-6
    weights = is_shown * np.clip(2 * powers[..., 2] / total, 0, 1) ** 2 / total**0.5
    pooled = _pooled(np.einsum("ns,nsfk->nfk", weights, spectra).reshape(len(points), -1), points)
    ours, theirs, shared = np.moveaxis(pooled.reshape(len(points), -1, 3) + 1e-12, -1, 0)
    coherence = np.clip(np.maximum(shared, 0) ** 2 / (ours * theirs), 0, 0.9)
    trust = coherence**2 / (1 - coherence)
    terms = np.stack(np.broadcast_arrays(-0.5 * (2 * np.pi * fft.rfftfreq(FLANK)[BANDS]) ** 2, 1), axis=-1)
    normal = np.einsum("nf,fi,fj->nij", trust, terms, terms) + np.diag([1e-4, 0.5])
    fitted = np.linalg.solve(normal, ((trust * 0.5 * np.log(theirs / ours)) @ terms)[..., None])[..., 0]
    return np.clip(fitted, *np.outer([-1, 1], [MOST_BLUR_STEPS**2, np.log(MOST_CONTRAST_RATIO)])).T


def _pooled(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return, for each point, the Gaussian-weighted sum of nearby points' rows, plus a little of the overall mean."""
    x, y = ((points - points.min(axis=0)) // CELL_STEPS).astype(int).T
    cells = np.zeros((y.max() + 1, x.max() + 1, values.shape[1]), np.float32)
    np.add.at(cells, (y, x), values.astype(np.float32))
    around = cv2.GaussianBlur(cells, (0, 0), POOLED_CELLS, borderType=cv2.BORDER_CONSTANT)
    return around[y, x] + 0.1 * values.mean(axis=0)


def _blurred(rows: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Blur each row with a Gaussian of its own variance."""
    falls = -0.5 * (2 * np.pi * fft.rfftfreq(rows.shape[-1])) ** 2
    gain = np.exp(np.maximum(variance.astype(np.float32)[..., None] * falls.astype(np.float32), -30))
    return fft.irfft(fft.rfft(rows) * gain, rows.shape[-1]).clip(1e-3, None)


class Bands:
    """Averages brightness profiles over ranges of offsets (bands), which may differ from one profile to the next."""

    def __init__(self, tone: np.ndarray) -> None:
        self._sums = np.zeros((*tone.shape[:-1], tone.shape[-1] + 1), np.float32)
        np.cumsum(tone, axis=-1, out=self._sums[..., 1:])

    def mean(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return each profile's mean between two offsets from the crack's centre, which are counted in samples.

        The offsets' last axis runs over the profiles. The result has one more axis in front, for the two visits.
        """
        ends = (np.stack(np.broadcast_arrays(start, end)) + HALF + 0.5).clip(0, 2 * HALF + 0.999)
        whole, rows = ends.astype(np.intp), np.arange(self._sums.shape[1])
        below = self._sums[:, rows, whole]
        sums = below + (ends - whole) * (self._sums[:, rows, whole + 1] - below)
        return (sums[:, 1] - sums[:, 0]) / np.maximum(ends[1] - ends[0], 1e-3)

    def beside(self, middle: np.ndarray, inner: np.ndarray, breadth: float) -> np.ndarray:
        """Return each profile's mean over `breadth` samples on each side, starting `inner` samples from `middle`.

        The result's first axis is the side, left or right.
        """
        left, right = middle - inner, middle + inner
        return np.stack([self.mean(left - breadth, left), self.mean(right, right + breadth)])


class Presence(IntEnum):
    """Whether both photos show the crack at a measuring point. TOO_FINE and later members say why it is unknown."""

    IN_BOTH = 0
    IN_ONE = 1  # in the photo that reports it, and surely not in the other
    TOO_FINE = 2
    SURFACE_DIFFERS = 3
    OUT_OF_VIEW = 4
    POOR_VIEW = 5  # missing from the other photo, but that one is blurred or badly lit there


def presence(stations: PairedStations, strips: Strips, is_paler: np.ndarray) -> np.ndarray:
    """Return the `Presence` at each measuring point. The pixels decide, because the model misses pieces of cracks.

    `is_paler` marks the points at which the other photo's light makes cracks paler than that of the photo reporting it.
    """
    line, each = stations.line, np.arange(len(stations.line))
    own, other = stations.visit, 1 - stations.visit
    width = stations.widths_px[each, own] / stations.step_px
    bands = Bands(strips.tone)

    def depths(middle: np.ndarray, width: np.ndarray) -> np.ndarray:
        """Return how much darker a line of this width is than the surface beside it. A shadow's edge scores low."""
        core, sides = np.maximum(0.3 * width, 1), bands.beside(middle, width / 2 + 1 + 1.5 * strips.blur, 4)
        rises = (sides - bands.mean(middle - core, middle + core)) / sides.mean(axis=0)
        rises = np.moveaxis(mean_along(np.moveaxis(rises, -1, 0), line, 3), 0, -1)
        return 0.6 * rises.min(axis=0) + 0.4 * rises.mean(axis=0)

    def deviation(beside: np.ndarray) -> np.ndarray:
        """Estimate the standard deviation of a smoothed darkness reading, from readings of the uncracked surface."""
        pooled = np.abs(mean_along(beside.T, line, POOLED_STATIONS))
        return MAD_TO_DEVIATION * mean_along(np.median(pooled, axis=1), line, TRACE_STATIONS)

    on_line, beside = depths(np.zeros(1), width), depths(PLACES, np.minimum(width, 8))
    reported, remaining = (median_along(on_line[visit, each], line, POOLED_STATIONS) for visit in (own, other))
    is_clear = reported > np.maximum(CLEAR_DEVIATIONS * deviation(beside[1] - beside[0]), CLEAR_DEPTH)
    is_alike = (remaining > MISSING_SHARE * reported) & (reported > CLEAR_DEPTH / 2)
    is_alike &= is_clear | (remaining > 2 * MISSING_SHARE * reported)

    hairline = np.ones(len(line))
    trace = median_along(depths(np.zeros(1), hairline)[other, each], line, TRACE_STATIONS)
    texture = deviation(depths(PLACES, hairline)[other, :, each].T)
    has_trace = trace > np.maximum(TRACE_DEVIATIONS * texture, TRACE_DEPTH)
    is_same, details = _surface_likeness(strips, line, width)
    is_poor = is_paler | (np.where(other == AFTER, 1, -1) * strips.extra_variance > HEAVY_BLUR_STEPS**2)
    is_clear &= reported > PROVEN_DEPTH
    is_poor |= ~is_same[1]
    is_poor |= details[each, other] + BLANK_CONTRAST / 2 < LEAST_DETAIL_SHARE * details[each, own]
    return np.select(
        [(stations.match != NO_MATCH) | is_alike | has_trace, ~is_same[0], is_clear & is_poor, is_clear],
        [Presence.IN_BOTH, Presence.SURFACE_DIFFERS, Presence.POOR_VIEW, Presence.IN_ONE],
        Presence.TOO_FINE,
    )


def _surface_likeness(strips: Strips, line: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare the texture beside the crack at N measuring points.

    Returns:
        Whether it is alike in both photos, as it is not on a hidden or newly coated wall, shape (2, N): on the whole,
            and on each side of the crack. And the contrast of its fine detail in each photo, shape (N, 2).
    """
    near = slice(HALF - 2 * SURFACE_STEPS - 4, HALF + 2 * SURFACE_STEPS + 5)
    sums = np.cumsum(np.log(strips.tone), axis=-1)

    def smoothed(reach: int) -> np.ndarray:
        return (np.roll(sums, -reach, -1) - np.roll(sums, reach + 1, -1))[..., near] / (2 * reach + 1)

    is_same, is_blank = np.zeros((3, len(line)), bool), np.ones(len(line), bool)
    parts = np.stack([ACROSS[near] != 0, ACROSS[near] < 0, ACROSS[near] > 0], axis=1)  # both sides, and each
    for fine, coarse in ((3, 9), (1, 4)):
        from_crack = np.abs(ACROSS[near]) - (width / 2 + 2 * strips.blur + coarse)[:, None]
        is_beside = (from_crack > 0) & (from_crack < SURFACE_STEPS)
        first, second = (smoothed(fine) - smoothed(coarse)) * is_beside
        ours, theirs, shared = (a * b @ parts for a, b in ((first, first), (second, second), (first, second)))
        correlation = mean_along(shared / np.sqrt(ours * theirs + 1e-12), line, SURFACE_STATIONS)
        on_a_side = max(0.6 * SAME_SURFACE_CORRELATION, np.median(correlation[:, 0]) / 2)
        is_same |= (correlation > (SAME_SURFACE_CORRELATION, on_a_side, on_a_side)).T
        strengths = np.sqrt(np.stack([ours[:, 0], theirs[:, 0]]) / is_beside.sum(axis=1).clip(1))
        details = np.column_stack([median_along(each, line, SURFACE_STATIONS) for each in strengths])
        is_blank &= details.max(axis=1) < BLANK_CONTRAST
    return np.stack([is_same[0], is_same[1] & is_same[2]]) | is_blank, details


def matched_widths_px(stations: PairedStations, strips: Strips) -> np.ndarray:
    """Return the crack's width at N measuring points in both photos, shape (N, 2), from the blur-matched profiles."""
    lines, rough = [], _rough_width(stations)
    for run in runs(np.ones(len(rough), bool), stations.line):
        y = SPACING_PX * np.arange(run.start, run.stop + 1) - 0.5
        points = np.column_stack([np.full(len(y), HALF), y])
        lines.append(Branch(points, np.append(rough[run], rough[run][-1]), np.ones(len(y), bool)))
    photos = (as_grey(SURFACE_LIGHT * tone ** (1 / TONE_POWER)).repeat(SPACING_PX, axis=0) for tone in strips.tone)
    widths = [np.concatenate([series.width_px for series in measure_lines(photo, lines, FLAWLESS)]) for photo in photos]
    return np.column_stack(widths) * stations.step_px[:, None]


def darkening_px(stations: PairedStations, strips: Strips) -> np.ndarray:
    """Return the change in width at each measuring point, estimated without finding the crack's edges.

    Each photo's width is the total darkening across the crack, divided by the darkening at its centre.
    """
    bands, middle = Bands(strips.tone), np.zeros(1)
    half = np.minimum(stations.widths_px.max(axis=1) / stations.step_px, WIDEST_STEPS) / 2
    reach = half + 1 + strips.blur
    surface = bands.beside(middle, reach, 6).mean(axis=0)
    missing = mean_along((2 * reach * (1 - bands.mean(-reach, reach) / surface)).T, stations.line, 3)
    narrower = stations.widths_px.min(axis=1) / stations.step_px
    core = np.maximum(narrower / 2 - 2.2 * strips.blur, 0.5)
    depth = mean_along((1 - bands.mean(-core, core) / surface).T, stations.line, 15).clip(0.3)
    # A wide crack shows its interior (floor), which other light or another tone curve may darken without any growth.
    shows_floor = np.interp(narrower / strips.blur, FLOOR_BLURS, (0, 1))[:, None]
    depth = shows_floor * depth + (1 - shows_floor) * np.maximum(depth.mean(axis=1, keepdims=True), HAIRLINE_DEPTH)
    return median_along(np.diff(missing / depth)[:, 0], stations.line, 9) * stations.step_px


def camera_error_px(stations: PairedStations, strips: Strips) -> np.ndarray:
    """Return the standard deviation of the change in width that is due to the two cameras, at each measuring point.

    Neighbouring points share this error, so averaging along the crack does not reduce it.
    """
    width = _rough_width(stations)
    blur = np.sqrt(np.abs(strips.extra_variance))
    by_blur = PER_BLUR * blur * np.maximum(blur / HEAVY_BLUR_STEPS, 1) * np.clip(width / DEEP_STEPS, 0.5, 1)
    parts = by_blur, PER_LOG_CONTRAST * strips.log_contrast, PER_WIDTH * width
    return np.sqrt(BASE_STEPS**2 + np.square(parts).sum(axis=0)) * stations.step_px


def _rough_width(stations: PairedStations) -> np.ndarray:
    """Return one rough width for both photos, in profile samples, so that differing masks cannot cause a change."""
    mean_px = np.maximum(stations.widths_px.mean(axis=1), 0.8 * stations.widths_px.max(axis=1))
    return np.minimum(mean_px / stations.step_px, WIDEST_STEPS)


@dataclass(frozen=True, eq=False)
class StationEvidence:
    """What both photos show at each measuring point (station). Arrays have one row a station; NaN if out of view."""

    stations: PairedStations
    presence: np.ndarray
    widths_px: np.ndarray  # (N, 2), by visit, after the blur is matched
    darkening_px: np.ndarray
    camera_error_px: np.ndarray
    light_differs: np.ndarray  # so much that a change in the dark line proves nothing
    sharpness_differs: np.ndarray  # likewise
    shadows_differ: np.ndarray  # so much that a change in a short stretch of the line proves nothing
    reported_px: np.ndarray  # (N, 2), by visit: the width that `measure` gave
    parallax_across: np.ndarray  # the false opening that a step of unit height between the sides would cause

    def reversed(self) -> "StationEvidence":
        """Return the evidence as it would be if the two visits had come in the other order."""
        swapped = {name: getattr(self, name)[:, ::-1] for name in ("widths_px", "reported_px")}
        return replace(self, stations=self.stations.reversed(), darkening_px=-self.darkening_px, **swapped)

    def take(self, which: np.ndarray | slice) -> "StationEvidence":
        """Return the evidence at the measuring points that an index array, a mask or a slice selects."""
        return StationEvidence(
            self.stations.take(which), *(getattr(self, field.name)[which] for field in fields(self)[1:])
        )


def examine(mapping: PhotoMapping, stations: PairedStations) -> StationEvidence:
    """Return what both photos show at each measuring point (station): the crack's presence, width and darkening.

    A station of the later visit is left out if the earlier visit has a crack there, so that no place counts twice.
    """
    count = len(stations.line)
    reported_px = stations.widths_px.copy()
    reported_px[:, AFTER] *= mapping.registration.zoom / mapping.carry(stations.points, stations.tangents)[2]
    parallax = np.abs((mapping.parallax(stations.points) * stations.normals).sum(axis=1))
    lighting = compare_lighting(mapping)
    evidence = StationEvidence(
        stations,
        presence=np.full(count, Presence.OUT_OF_VIEW),
        widths_px=np.full((count, 2), np.nan),
        darkening_px=np.full(count, np.nan),
        camera_error_px=np.full(count, np.nan),
        light_differs=np.zeros(count, bool),
        sharpness_differs=np.zeros(count, bool),
        shadows_differ=np.full(count, lighting.casts_other_shadows),
        reported_px=reported_px,
        parallax_across=parallax,
    )
    is_repeat = (stations.visit == AFTER) & (stations.match != NO_MATCH)
    has_use = (
        mean_along(~is_repeat, stations.line, 2 * POOLED_STATIONS + 1) > 0
    )  # running means need the neighbours too
    reach_px = stations.widths_px.max(axis=1) / 2 + BORDER_STEPS * stations.step_px
    across = stations.normals * reach_px[:, None]
    in_view = mapping.both_show(stations.points + np.stack([across, 0 * across, -across])).all(axis=0)
    for batch in _batches(stations, has_use & in_view):
        some = _with_unbroken_lines(stations, batch)
        strips = cut_strips(mapping, some)
        darkening = _pit_darkening(mapping, some, strips, stations)
        evidence.light_differs[batch] = lighting.differs(darkening)
        evidence.sharpness_differs[batch] = np.abs(strips.extra_variance) > HEAVY_BLUR_STEPS**2
        is_paler = lighting.may_hide_cracks(darkening) & ((darkening > 0) == (some.visit == AFTER))
        evidence.presence[batch] = presence(some, strips, is_paler)
        evidence.widths_px[batch] = matched_widths_px(some, strips)
        evidence.darkening_px[batch] = darkening_px(some, strips)
        evidence.camera_error_px[batch] = camera_error_px(some, strips)
    return replace(evidence.take(~is_repeat), stations=_with_unbroken_lines(stations, np.flatnonzero(~is_repeat)))


def _pit_darkening(mapping: PhotoMapping, some: PairedStations, strips: Strips, every: PairedStations) -> np.ndarray:
    """Return the log of how much darker the later photo shows the pits around each of `some` measuring points."""
    rows, columns = slice(None, None, -(-len(some.line) // PIT_STATIONS)), np.arange(4, len(ACROSS), 9)
    step_px = some.step_px[0]
    places = some.points[rows, None] + some.normals[rows, None] * (step_px * ACROSS[columns, None])
    distance_px, nearest = KDTree(every.points).query(places)
    is_surface = distance_px > every.widths_px.max(axis=1)[nearest] / 2 + PIT_CLEARANCE_STEPS * step_px
    is_surface = (is_surface & mapping.both_show(places)).repeat(9, axis=1)
    # The strips' contrast has been matched, which hides a part of the difference.
    return pit_darkening(strips.tone[:, rows], is_surface) + CAMERA_SHARE * strips.log_contrast


def _batches(stations: PairedStations, is_wanted: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indices of the wanted measuring points, in batches that share one sample spacing (`step_px`)."""
    for step_px in np.unique(stations.step_px[is_wanted]):
        alike = np.flatnonzero(is_wanted & (stations.step_px == step_px))
        yield from np.array_split(alike, -(-len(alike) // BATCH_STATIONS))


def _with_unbroken_lines(stations: PairedStations, chosen: np.ndarray) -> PairedStations:
    """Return the chosen measuring points, with a new line number after each gap that the choice leaves."""
    is_start = (np.diff(chosen, prepend=-1) > 1) | (np.diff(stations.line[chosen], prepend=-1) != 0)
    return replace(stations.take(chosen), line=np.cumsum(is_start))
