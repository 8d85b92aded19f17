"""Cracks that wander, taper, chip and branch."""

from dataclasses import replace

import numpy as np

from crackgauge.synthetic.noise import log_uniform, normals, ragged_outline, smooth_curve, walk
from crackgauge.synthetic.scene import Crack, Ink, Mark, Patch, Stroke

_BENDS = ((0.33, 1), (0.3, 3), (0.2, 12))  # the spread of the heading in radians, at three scales


def wandering_crack(
    rng: np.random.Generator,
    start_mm: np.ndarray | tuple[float, float],
    heading_rad: float,
    length_mm: float,
    width_mm: float,
    *,
    grain_mm: float = 0.1,
    taper: tuple[float, float] = (0.0, 0.0),
    floor: float = 0.05,
    wander: float = 1.0,
    unevenness: float = 0.2,
) -> Crack:
    """Return a clean, unbranched crack that wanders at three scales.

    Args:
        rng: The random generator that decides the crack's shape.
        start_mm: Where it starts on the surface, as (x, y).
        heading_rad: Its mean direction. Zero is along x.
        length_mm: Its length along all its bends.
        width_mm: Its typical width.
        grain_mm: Its finest detail, usually one pixel.
        taper: The share of its length over which each of its two ends closes.
        floor: The brightness inside the crack, as a fraction of the surface's brightness.
        wander: How much it bends. Zero is straight.
        unevenness: The relative spread of its width.
    """
    step_mm = grain_mm / 2
    count = max(int(length_mm / step_mm), 8)
    # Bends are no tighter than the crack is wide, so that its width stays well defined.
    bend = max(rng.uniform(3, 8) * grain_mm, 1.5 * width_mm) / step_mm
    turns = np.sum([spread * smooth_curve(rng, count, bend * scale) for spread, scale in _BENDS], axis=0)
    points = walk(start_mm, heading_rad + wander * turns, step_mm)

    progress = np.linspace(0, 1, count)
    half_mm = width_mm / 2 * np.exp(unevenness * smooth_curve(rng, count, 5 * bend))
    for share, distance in zip(taper, (progress, 1 - progress), strict=True):
        if share:
            half_mm *= np.clip(distance / share, 0.01, 1) ** 0.7
    sand = 0.4 * min(1.0, 6 * grain_mm / width_mm)  # grains of sand do not grow with the crack
    left_mm, right_mm = (
        half_mm * np.exp(unevenness * (0.6 * smooth_curve(rng, count, bend / 2) + sand * smooth_curve(rng, count, 6)))
        for _ in range(2)
    )
    return Crack(Stroke(points, left_mm, right_mm, Ink.shade(floor)))


def weathered(rng: np.random.Generator, crack: Crack, grain_mm: float) -> Crack:
    """Return a crack with uneven darkness and, at random, chips, a bright edge or a halo. Its width is unchanged."""
    gap, width_mm = crack.gap, float(np.median(crack.width_mm))
    count = len(gap.points_mm)
    trimmings: list[Mark] = []
    if rng.random() < 0.25:
        reach_mm = width_mm + grain_mm * rng.uniform(3, 14)
        halo = reach_mm * np.exp(0.3 * smooth_curve(rng, count, 60))
        tint = rng.uniform(0.6, 0.92) if rng.random() < 0.75 else rng.uniform(1.1, 1.5)  # damp, or leached lime
        trimmings.append(Stroke(gap.points_mm, halo, halo[::-1], Ink.shade(tint), softness_mm=reach_mm))
    if rng.random() < 0.4:
        lip_mm = (0.25 * width_mm + min(width_mm, grain_mm) * rng.uniform(0.3, 1.5)) * np.exp(
            0.4 * smooth_curve(rng, count, 16)
        )
        lit = np.clip(0.6 + 0.5 * smooth_curve(rng, count, 30), 0, 1)
        trimmings.append(
            Stroke(gap.points_mm, 0 * lip_mm, gap.right_mm + lip_mm, Ink.shade(rng.uniform(1.1, 1.6)), lit)
        )
    if rng.random() < 0.6:
        edges = gap.points_mm + normals(gap.points_mm) * (gap.right_mm * rng.choice([-1, 1], count))[:, None]
        for index in rng.integers(count, size=rng.poisson(count / (120 + 8 * width_mm / grain_mm))):
            radius_mm = (0.3 * crack.width_mm[index] + grain_mm) * log_uniform(rng, 0.5, 1.8)
            outline = ragged_outline(rng, edges[index], radius_mm, 0.3)
            trimmings.append(Patch(outline, Ink.shade(rng.uniform(0.35, 0.85))))
    # Dust and debris fill a thin crack in places; a wide one only lightens a little.
    spread = rng.uniform(0.02, 0.3) if width_mm < 4 * grain_mm else rng.uniform(0.0, 0.07)
    strength = np.clip(1 - spread * np.abs(smooth_curve(rng, count, log_uniform(rng, 10, 60))), 0.15, 1)
    return replace(crack, gap=replace(gap, strength=strength), trimmings=tuple(trimmings))


def side_branch(rng: np.random.Generator, trunk: Crack, length_mm: float, grain_mm: float) -> Crack:
    """Return a thinner crack that branches from the crack `trunk` at an angle and tapers to zero width."""
    points = trunk.gap.points_mm
    index = int(rng.uniform(0.2, 0.8) * len(points))
    dx, dy = points[-1] - points[0]
    heading = np.arctan2(dy, dx) + rng.choice([-1, 1]) * rng.uniform(0.5, 1.4)
    width_mm = max(trunk.width_mm[index] * rng.uniform(0.25, 0.8), 0.3 * grain_mm)
    floor = trunk.gap.ink.tint[0]
    return wandering_crack(
        rng, points[index], heading, length_mm, width_mm, grain_mm=grain_mm, taper=(0, 0.5), floor=floor
    )
