"""Adds the marks of water, frost and repairs to a synthetic crack, without changing its true width.

Each function takes a random generator, the crack, and `grain_mm`, the finest detail to draw (usually one pixel).
"""

from dataclasses import replace

import numpy as np

from crackgauge.synthetic.noise import log_uniform, normals, ragged_outline, smooth_curve
from crackgauge.synthetic.scene import Crack, Ink, Mark, Patch, Stroke


def _with_marks(crack: Crack, *marks: Mark) -> Crack:
    return replace(crack, trimmings=(*crack.trimmings, *marks))


def _band(rng: np.random.Generator, crack: Crack, reach_mm: float, ink: Ink, softness_mm: float) -> Stroke:
    """Return an uneven stroke along a crack, which extends about `reach_mm` beyond each of the crack's edges."""
    gap, count = crack.gap, len(crack.gap.points_mm)
    step_mm = float(np.hypot(*(gap.points_mm[1] - gap.points_mm[0])))
    period = max(4 * reach_mm / step_mm, 20)
    left_mm, right_mm = (
        edge_mm + reach_mm * np.exp(0.35 * smooth_curve(rng, count, period)) for edge_mm in (gap.left_mm, gap.right_mm)
    )
    strength = np.clip(0.9 + 0.25 * smooth_curve(rng, count, 2 * period), 0, 1)
    return Stroke(gap.points_mm, left_mm, right_mm, ink, strength, softness_mm)


def damp(rng: np.random.Generator, crack: Crack, grain_mm: float) -> Crack:
    """Return the crack with damp, darker concrete on both sides, in a strip far wider than a thin crack."""
    reach_mm = grain_mm * log_uniform(rng, 3, 22)
    ink = Ink.shade(rng.uniform(0.3, 0.75))
    return _with_marks(crack, _band(rng, crack, reach_mm, ink, reach_mm * log_uniform(rng, 0.15, 1)))


def rust_stained(rng: np.random.Generator, crack: Crack, grain_mm: float) -> Crack:
    """Return the crack with the concrete on both sides stained orange or brown."""
    reach_mm = grain_mm * log_uniform(rng, 3, 30)
    red, green, blue = np.exp(-np.array([0.3, 1.1, 2.2]) * rng.uniform(0.4, 1.5))
    return _with_marks(crack, _band(rng, crack, reach_mm, Ink((red, green, blue)), reach_mm * rng.uniform(0.5, 1.5)))


def lime_filled(rng: np.random.Generator, crack: Crack, grain_mm: float) -> Crack:
    """Return the crack filled with lime, which is brighter than the concrete, sometimes with a pale film beside it."""
    gain, warmth = rng.uniform(1.15, 1.6), rng.uniform(0, 0.25)
    red, green, blue = rng.uniform(0.3, 0.5) * np.array([1, 1 - warmth / 4, 1 - warmth])
    lime = Ink((gain / 2, gain / 2, gain / 2), (red, green, blue))
    strength = np.clip(0.95 + 0.2 * smooth_curve(rng, len(crack.gap.points_mm), 40), 0.3, 1)
    filled = Crack(replace(crack.gap, ink=lime, strength=strength))
    if rng.random() < 0.5:
        return filled
    reach_mm = grain_mm * log_uniform(rng, 2, 12)
    return _with_marks(filled, _band(rng, crack, reach_mm, Ink.shade(rng.uniform(1.05, 1.25)), 1.5 * reach_mm))


def sealed(rng: np.random.Generator, crack: Crack, grain_mm: float) -> Crack:
    """Return the crack filled with a smooth grey or tan sealant, a little of which is smeared over its edges."""
    brightness = rng.uniform(0.07, 0.14) if rng.random() < 0.6 else rng.uniform(0.55, 0.75)
    colour = brightness * np.exp(rng.uniform(-0.05, 0.3) * np.array([1, 0.3, -1]))
    reach_mm = grain_mm * log_uniform(rng, 1, 6)
    smear = _band(rng, crack, reach_mm, Ink.paint(colour, rng.uniform(0.1, 0.35)), reach_mm)
    return Crack(replace(crack.gap, ink=Ink.paint(colour, 0.92), strength=None), (smear,))


def with_pop_outs(rng: np.random.Generator, crack: Crack, grain_mm: float) -> Crack:
    """Return the crack with one to three dark pits at its edges, each several times as wide as a thin crack."""
    points, marks = crack.gap.points_mm, list[Mark]()
    for index in rng.integers(len(points) // 5, 4 * len(points) // 5, rng.integers(1, 4)):
        radius_mm = 0.6 * crack.width_mm[index] + grain_mm * log_uniform(rng, 4, 18)
        centre = points[index] + normals(points)[index] * radius_mm * rng.uniform(-0.7, 0.7)
        marks.append(Patch(ragged_outline(rng, centre, radius_mm, 0.25), Ink.shade(log_uniform(rng, 0.06, 0.45))))
    return _with_marks(crack, *marks)
