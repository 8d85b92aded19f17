"""The typical distance between neighbouring cracks."""

from collections.abc import Sequence

import numpy as np

from crackgauge.geometry.polyline import arc_lengths, points_at

PROBES = 256
MOST_SEGMENTS = 40_000  # denser lines are thinned out first, to bound the time
NETWORK_SHARE = 0.25  # a crack whose own branches flank this share of it on both sides is a network


def crack_spacing(cracks: Sequence[Sequence[np.ndarray]]) -> float | None:
    """The median distance, square to a crack, to the next crack; None when no crack has a neighbour.

    Each crack is a sequence of polylines. The branches of map cracking are each other's neighbours; the side
    branches of a lone crack are not.
    """
    lines = [np.asarray(line, float) for crack in cracks for line in crack]
    if len(lines) < 2:
        return None
    stride = sum(map(len, lines)) // MOST_SEGMENTS + 1
    lines = [np.concatenate([line[:-1:stride], line[-1:]]) for line in lines]
    crack_of = np.repeat(np.arange(len(cracks)), [len(crack) for crack in cracks])
    # The first estimate says over what stretch a wandering crack's direction should be taken.
    rough = _median_distance(lines, crack_of, stretch=None)
    return rough and (_median_distance(lines, crack_of, stretch=rough) or rough)


def _median_distance(lines: list[np.ndarray], crack_of: np.ndarray, stretch: float | None) -> float | None:
    points = np.concatenate(lines)
    counts = np.array([len(line) for line in lines])
    line_of, last = np.repeat(np.arange(len(lines)), counts), np.cumsum(counts) - 1
    is_segment = np.diff(line_of) == 0
    along = arc_lengths(points)
    starts, stops = along[last - counts + 1], along[last]

    drawn = np.cumsum(stops - starts)
    wanted = (np.arange(PROBES) + 0.5) / PROBES * drawn[-1]
    home = np.searchsorted(drawn, wanted)
    at = stops[home] - (drawn[home] - wanted)
    half = (stretch or drawn[-1] / PROBES) / 2
    behind, origins, ahead = np.split(
        points_at(
            points, np.concatenate([np.maximum(at - half, starts[home]), at, np.minimum(at + half, stops[home])])
        ),
        3,
    )

    distance, hit_crack = np.full((PROBES, 2), np.inf), np.full((PROBES, 2), -1)
    for probe, (origin, chord) in enumerate(zip(origins, ahead - behind, strict=True)):
        side = points @ chord - origin @ chord
        crossed = np.flatnonzero(((side[:-1] > 0) != (side[1:] > 0)) & is_segment)
        crossed = crossed[line_of[crossed] != home[probe]]
        share = (side[crossed] / (side[crossed] - side[crossed + 1]))[:, None]
        offsets = points[crossed] * (1 - share) + points[crossed + 1] * share - origin
        on_left = offsets @ (chord[1], -chord[0]) > 0
        for flank, here in enumerate((on_left, ~on_left)):
            if here.any():
                distances = np.hypot(*offsets[here].T)
                distance[probe, flank] = distances.min()
                hit_crack[probe, flank] = crack_of[line_of[crossed[here][distances.argmin()]]]

    own = hit_crack == crack_of[home, None]
    networks = np.bincount(crack_of[home], own.all(axis=1)) >= NETWORK_SHARE * np.bincount(crack_of[home])
    counted = np.isfinite(distance) & (~own | networks[crack_of[home], None])
    return float(np.median(distance[counted])) if counted.any() else None
