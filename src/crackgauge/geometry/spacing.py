"""The typical distance between neighbouring cracks."""

from collections.abc import Sequence

import numpy as np

from crackgauge.geometry.packed import PackedLines, as_complex, unit

PROBES = 256
MOST_SEGMENTS = 40_000  # denser lines are thinned out first, to bound the time
BLOCK_SEGMENTS = 16
NETWORK_SHARE = 0.25  # a crack whose own branches flank this share of it on both sides is a network


def crack_spacing(cracks: Sequence[Sequence[np.ndarray]]) -> float | None:
    """The median distance, square to a crack, to the next crack; None when no crack has a neighbour.

    Each crack is a sequence of polylines. The branches of map cracking are each other's neighbours; the side
    branches of a lone crack are not.
    """
    lines = [line for crack in cracks for line in crack]
    if len(lines) < 2:
        return None
    stride = sum(map(len, lines)) // MOST_SEGMENTS + 1
    lines = [np.concatenate([line[:-1:stride], line[-1:]]) for line in lines]
    packed, points = PackedLines([len(line) for line in lines]), as_complex(np.concatenate(lines))
    crack_of = np.repeat(np.arange(len(cracks)), [len(crack) for crack in cracks])
    # The first estimate says over what stretch a wandering crack's direction should be taken.
    rough = _median_distance(packed, points, crack_of, stretch=None)
    return rough and (_median_distance(packed, points, crack_of, stretch=rough) or rough)


def _median_distance(
    packed: PackedLines, points: np.ndarray, crack_of: np.ndarray, stretch: float | None
) -> float | None:
    home, origins, headings = _probes(packed, points, stretch)
    probe, segment, aside = _crossings(points, origins, headings)
    line_of = packed.each_point(np.arange(len(crack_of)))
    line = line_of[segment]
    on_another = (line == line_of[segment + 1]) & (line != home[probe])
    probe, line, aside = probe[on_another], line[on_another], aside[on_another]

    flank = 2 * probe + (aside > 0)
    distance, is_own = np.full(2 * PROBES, np.inf), np.zeros(2 * PROBES, bool)
    np.minimum.at(distance, flank, np.abs(aside))
    is_own[flank[(np.abs(aside) == distance[flank]) & (crack_of[line] == crack_of[home[probe]])]] = True

    is_network = np.bincount(crack_of[home], is_own[::2] & is_own[1::2]) >= NETWORK_SHARE * np.bincount(crack_of[home])
    counted = np.isfinite(distance) & (~is_own | is_network[crack_of[home]].repeat(2))
    return float(np.median(distance[counted])) if counted.any() else None


def _probes(
    packed: PackedLines, points: np.ndarray, stretch: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places spread evenly over all the lines: the line of each, its point, and the line's heading over a stretch."""
    along = np.cumsum(np.abs(np.diff(points, prepend=points[0])))
    starts, stops = along[packed.first], along[packed.last]
    drawn = np.cumsum(stops - starts)
    wanted = (np.arange(PROBES) + 0.5) / PROBES * drawn[-1]
    home = np.searchsorted(drawn, wanted)
    at = stops[home] - (drawn[home] - wanted)
    half = (stretch or drawn[-1] / PROBES) / 2
    behind, origins, ahead = np.interp(
        [np.maximum(at - half, starts[home]), at, np.minimum(at + half, stops[home])], along, points
    )
    return home, origins, unit(ahead - behind)


def _crossings(
    points: np.ndarray, origins: np.ndarray, headings: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Wherever a probe's normal passes between consecutive points: the probe, the first point, and how far aside."""
    # Only the blocks of points that come near a normal are searched.
    starts = np.arange(0, len(points) - 1, BLOCK_SEGMENTS)
    blocks = points.take(starts[:, None] + np.arange(BLOCK_SEGMENTS + 1), mode="clip")
    centres = blocks[:, BLOCK_SEGMENTS // 2]
    radii = np.abs(blocks - centres[:, None]).max(axis=1)
    turn = headings.conj()
    normals = np.column_stack([headings.real, headings.imag, -(origins * turn).real])
    centres_ahead = normals @ [centres.real, centres.imag, np.ones(len(centres))]
    probe, block = np.divmod(np.flatnonzero(np.abs(centres_ahead) <= radii), len(centres))

    offsets = (blocks[block] - origins[probe, None]) * turn[probe, None]  # real: ahead; imaginary: aside
    is_ahead = offsets.real > 0
    pair, step = np.divmod(np.flatnonzero(is_ahead[:, :-1] != is_ahead[:, 1:]), BLOCK_SEGMENTS)
    before, after = offsets[pair, step], offsets[pair, step + 1]
    aside = before.imag + (after.imag - before.imag) * before.real / (before.real - after.real)
    return probe[pair], starts[block[pair]] + step, aside
