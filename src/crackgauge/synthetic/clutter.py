"""Generates synthetic clutter: things on concrete that are not cracks.

Each kind is a function of a random generator, the view's size (`size_mm`) and the size of a pixel (`grain_mm`). It
returns the shapes to draw (marks), each a `Stroke` or a `Patch`.
"""

from collections.abc import Callable

import numpy as np

from crackgauge.synthetic.noise import log_uniform, normals, ragged_outline, smooth_curve, walk
from crackgauge.synthetic.scene import Ink, Mark, Patch, Stroke

Rng = np.random.Generator


def line_across(
    rng: Rng, size_mm: np.ndarray, grain_mm: float, bend: float = 0.0, period_px: float = 300
) -> np.ndarray:
    """Return a line right across the view, with a point every two pixels. It is straight unless `bend` is set."""
    count = int(np.hypot(*size_mm) / grain_mm)
    heading = rng.choice([0, np.pi / 2]) + rng.normal(0, 0.05) if rng.random() < 0.6 else rng.uniform(0, np.pi)
    points = walk((0, 0), heading + bend * smooth_curve(rng, count, period_px / 2), 2 * grain_mm)
    return points - points[count // 2] + rng.uniform(0.05, 0.95, 2) * size_mm


def band(
    points: np.ndarray,
    width_mm: float | np.ndarray,
    ink: Ink,
    offset_mm: float = 0.0,
    strength: np.ndarray | None = None,
    softness_mm: float = 0.0,
) -> Stroke:
    """Return a stroke of this width along the points, or `offset_mm` to one side of them."""
    half_mm = np.broadcast_to(width_mm / 2, len(points))
    return Stroke(points + offset_mm * normals(points), half_mm, half_mm, ink, strength, softness_mm)


def patchy(rng: Rng, count: int, spread: float) -> np.ndarray:
    """Return `count` opacities from 0 to 1 for a stroke that fades in places. A larger `spread` fades it more."""
    return np.clip(1 - spread * np.abs(smooth_curve(rng, count, log_uniform(rng, 3, 30))), 0, 1)


def random_colour(rng: Rng) -> np.ndarray:
    """Return a random linear RGB colour, which is often near black or white."""
    if rng.random() < 0.35:
        return np.full(3, rng.choice([log_uniform(rng, 0.005, 0.08), rng.uniform(0.5, 0.9)], p=[0.7, 0.3]))
    return rng.random(3) ** 2.2 * 0.7


def _one_side(points: np.ndarray, size_mm: np.ndarray) -> np.ndarray:
    """Return the outline of all that lies to one side of a line."""
    away = normals(points[[0, -1]])[0] * 3 * size_mm.max()
    return np.vstack([points, points[-1] + away, points[0] + away])


def joint(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of a straight joint in concrete, with one brightly lit edge."""
    points = line_across(rng, size_mm, grain_mm)
    width_mm = grain_mm * log_uniform(rng, 1, 30)
    edge_mm = width_mm + grain_mm * min(width_mm / grain_mm / 4, rng.uniform(0, 1)) * smooth_curve(rng, len(points), 2)
    return [
        band(points, width_mm * rng.uniform(0.3, 1), Ink.shade(rng.uniform(0.9, 1.5)), offset_mm=0.8 * width_mm),
        band(points, np.abs(edge_mm), Ink.shade(log_uniform(rng, 0.05, 0.7)), 0, patchy(rng, len(points), 0.2)),
    ]


def formwork(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of parallel seams between formwork boards, each board with its own tone."""
    first, pitch_mm = line_across(rng, size_mm, grain_mm, bend=0.01), grain_mm * log_uniform(rng, 15, 150)
    marks: list[Mark] = []
    for board in range(-int(rng.integers(3)), int(rng.integers(1, 4))):
        points = first + normals(first) * pitch_mm * (board + rng.normal(0, 0.1))
        points = points + normals(points) * grain_mm * rng.uniform(0, 0.6) * smooth_curve(rng, len(points), 3)[:, None]
        width_mm = grain_mm * log_uniform(rng, 0.6, 4) * np.exp(0.35 * smooth_curve(rng, len(points), 4))
        marks.append(Patch(_one_side(points, size_mm), Ink.shade(rng.uniform(0.87, 1.14))))
        marks.append(band(points, width_mm, Ink.shade(rng.uniform(0.12, 0.8)), 0, patchy(rng, len(points), 0.5)))
    return marks


def holes(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of bug holes (air pockets) and form-tie holes, lit from one side."""
    marks: list[Mark] = []
    radius_mm, light = grain_mm * log_uniform(rng, 1.5, 28), rng.normal(0, 0.25, 2)
    for _ in range(rng.integers(1, 3 + int(40 * grain_mm / radius_mm))):
        radius = radius_mm * log_uniform(rng, 0.4, 1.3)
        outline = ragged_outline(rng, rng.random(2) * size_mm, radius, rng.uniform(0.02, 0.4))
        marks.append(Patch(outline + light * radius, Ink.shade(rng.uniform(1.0, 1.4))))
        marks.append(Patch(outline, Ink.shade(log_uniform(rng, 0.04, 0.6))))
    return marks


def stains(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return patches of damp, rust, lime or flaking paint, with hard or soft edges."""
    marks: list[Mark] = []
    for _ in range(rng.integers(1, 4)):
        outline = ragged_outline(
            rng, rng.random(2) * size_mm, grain_mm * log_uniform(rng, 15, 160), rng.uniform(0.2, 0.5)
        )
        red, green, blue = log_uniform(rng, 0.3, 1.5) * np.exp(rng.normal(0.08, 0.15) * np.array([1, 0, -1.5]))
        ink = Ink((red, green, blue)) if rng.random() < 0.75 else Ink.paint(random_colour(rng), rng.uniform(0.4, 0.95))
        marks.append(Patch(outline, ink, grain_mm * rng.choice([0, 1, log_uniform(rng, 2, 20)])))
    return marks


def runs(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shape of one soft streak, as running water or spray paint leaves."""
    points = line_across(rng, size_mm, grain_mm, bend=log_uniform(rng, 0.03, 0.8), period_px=120)
    width_mm = grain_mm * log_uniform(rng, 4, 40)
    ink = Ink.shade(log_uniform(rng, 0.35, 1.3)) if rng.random() < 0.6 else Ink.paint(random_colour(rng), 0.85)
    swelling = np.exp(0.25 * smooth_curve(rng, len(points), 15))
    return [band(points, width_mm * swelling, ink, 0, patchy(rng, len(points), 0.3), width_mm * rng.uniform(0.5, 1))]


def pen_marks(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return smooth strokes of constant width, as a pen, a pencil, chalk or a scratch leaves."""
    ink, width_mm = Ink.paint(random_colour(rng), rng.uniform(0.35, 0.95)), grain_mm * log_uniform(rng, 0.8, 10)
    marks: list[Mark] = []
    for _ in range(rng.integers(1, 5)):
        count = int(log_uniform(rng, 30, 400))
        turning = log_uniform(rng, 0.001, 0.08) * smooth_curve(rng, count, rng.uniform(25, 80))
        points = walk(rng.random(2) * size_mm, rng.uniform(0, 7) + np.cumsum(turning), grain_mm)
        marks.append(band(points, width_mm, ink, 0, patchy(rng, count, rng.uniform(0, 0.4))))
    return marks


def writing(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return strokes with loops and corners, like digits written beside a crack or sprayed letters."""
    height_mm, is_sprayed = grain_mm * log_uniform(rng, 20, 220), rng.random() < 0.35
    width_mm = max(height_mm * (rng.uniform(0.08, 0.2) if is_sprayed else log_uniform(rng, 0.015, 0.1)), grain_mm)
    ink = Ink.paint(random_colour(rng) * rng.choice([0.1, 1]), rng.uniform(0.45, 1))
    count, corner = int(height_mm / grain_mm * 2.5), rng.uniform(0, 0.7, 2) * size_mm
    marks: list[Mark] = []
    for letter in range(rng.integers(1, 6)):
        turning = rng.uniform(0, 7) / count * (rng.normal() + smooth_curve(rng, count, count / 3))
        turning[rng.integers(count, size=rng.integers(3))] += rng.uniform(-2.6, 2.6)
        shake = 0.06 * smooth_curve(rng, count, 8)  # a pen jolts over rough concrete
        points = walk((0, 0), rng.uniform(0, 7) + np.cumsum(turning) + shake, grain_mm)
        points += corner + np.array([letter * 0.8 * height_mm, 0]) - points.mean(axis=0)
        swelling = np.exp(0.15 * smooth_curve(rng, count, 20))
        marks.append(band(points, width_mm * swelling, ink, 0, patchy(rng, count, 0.2), 0.6 * width_mm * is_sprayed))
    return marks


def cable(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of a wire, cable or pipe, with its shadow and highlight."""
    points = line_across(rng, size_mm, grain_mm, bend=rng.uniform(0, 0.3))
    width_mm, colour = grain_mm * log_uniform(rng, 1.5, 70), random_colour(rng) * rng.choice([0.1, 1])
    return [
        band(points, width_mm, Ink.shade(rng.uniform(0.3, 0.9)), width_mm * rng.uniform(0.3, 2), None, width_mm),
        band(points, width_mm, Ink.paint(colour)),
        band(points, width_mm / 4, Ink.paint(colour + rng.uniform(0, 0.15)), -width_mm / 5, None, width_mm / 4),
    ]


def grid(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return evenly spaced lines, like a fence, a mesh or the lines on a crack-width gauge card."""
    centre, direction = rng.random(2) * size_mm, np.exp(1j * rng.uniform(0, np.pi))
    pitch_mm, count = grain_mm * log_uniform(rng, 7, 60), int(rng.integers(3, 8))
    ink, width_mm = Ink.paint(random_colour(rng)), pitch_mm * rng.uniform(0.05, 0.3)
    marks: list[Mark] = []
    for axis in (direction, direction * 1j)[: rng.integers(1, 3)]:
        for index in range(count):
            ends = axis * pitch_mm * (np.array([-count, count]) / 2 + 1j * (index - count / 2))
            marks.append(band(centre + np.stack([ends.real, ends.imag], axis=1), width_mm, ink))
    return marks


def shadow(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of a shadow's edge or a structure's edge, sometimes with a dark line along it."""
    points = line_across(rng, size_mm, grain_mm, bend=rng.choice([0, 0, 0.15]))
    ink = Ink.shade(log_uniform(rng, 0.03, 0.7)) if rng.random() < 0.7 else Ink.paint(random_colour(rng))
    marks: list[Mark] = [Patch(_one_side(points, size_mm), ink, grain_mm * rng.choice([0, log_uniform(rng, 1, 15)]))]
    if rng.random() < 0.3:
        marks.append(band(points, grain_mm * log_uniform(rng, 1, 8), Ink.shade(rng.uniform(0.1, 0.6))))
    return marks


_SHARES: dict[Callable[[Rng, np.ndarray, float], list[Mark]], float] = {
    joint: 0.12,
    formwork: 0.15,
    holes: 0.12,
    stains: 0.15,
    runs: 0.07,
    pen_marks: 0.09,
    writing: 0.1,
    cable: 0.08,
    grid: 0.04,
    shadow: 0.08,
}


def random_clutter(rng: Rng, size_mm: np.ndarray, grain_mm: float, kinds: int) -> tuple[Mark, ...]:
    """Return the shapes of `kinds` random items of clutter, such as joints, stains and cables."""
    makers = list(_SHARES)
    chosen = rng.choice(len(makers), kinds, p=list(_SHARES.values()))
    return tuple(mark for index in chosen for mark in makers[index](rng, size_mm, grain_mm))
