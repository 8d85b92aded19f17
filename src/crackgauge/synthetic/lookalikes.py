"""Synthetic clutter, cracks and surfaces that fool a detector most. Only the shipped model's training uses them."""

import cv2
import numpy as np

from crackgauge.synthetic.clutter import Rng, band, line_across, patchy, random_clutter, random_colour
from crackgauge.synthetic.noise import log_uniform, normals, ragged_outline, smooth_curve, smooth_field, walk
from crackgauge.synthetic.scene import Crack, Ink, Mark, Patch, Stroke

_LOOKALIKE_SHARE = 0.5


def _rough(rng: Rng, count: int) -> np.ndarray:
    return 0.6 * smooth_curve(rng, count, rng.uniform(1.2, 3)) + 0.7 * smooth_curve(rng, count, rng.uniform(4, 14))


def groove(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of joints with crumbled edges, which are as rough as a crack but run straight."""
    points, marks = line_across(rng, size_mm, grain_mm), list[Mark]()
    for _ in range(rng.integers(1, 4)):
        half_px, light = log_uniform(rng, 0.5, 14), log_uniform(rng, 0.02, 0.7)
        is_open = half_px > 1.7 and light < 0.25  # with ragged edges too, it would be a wide crack
        roughness_px = (0.1 * half_px if is_open else min(half_px, 2.2)) * rng.uniform(0.3, 0.9)
        left, right = (grain_mm * np.abs(half_px + roughness_px * _rough(rng, len(points))) for _ in range(2))
        beside_mm = grain_mm * log_uniform(rng, 3, 40)
        marks.append(Stroke(points, 0 * left, right + beside_mm, Ink.shade(log_uniform(rng, 0.45, 1.5))))
        marks.append(Stroke(points, left, right, Ink.shade(light), patchy(rng, len(points), rng.uniform(0, 0.6))))
        points = points + normals(points) * (beside_mm + 2 * grain_mm * half_px)
    return marks


def split(rng: Rng, size_mm: np.ndarray, width_mm: float) -> Crack:
    """Return a wide crack that runs nearly straight across the view. Only its ragged edges tell it from a joint."""
    points = line_across(rng, size_mm, 0.5, bend=log_uniform(rng, 0.02, 0.25), period_px=12 * width_mm)
    count, raggedness = len(points), rng.uniform(0.18, 0.45)

    def unevenness(*periods: float) -> np.ndarray:
        return raggedness * np.sum([smooth_curve(rng, count, max(width_mm * each, 1.5)) for each in periods], axis=0)

    sideways_mm = 0.6 * width_mm * unevenness(1.2, 4)
    left, right = (width_mm / 2 * np.exp(0.6 * unevenness(0.2, 0.6, 2)) for _ in range(2))
    ink = Ink.shade(log_uniform(rng, 0.006, 0.15))
    return Crack(Stroke(points + normals(points) * sideways_mm[:, None], left, right, ink))


def flakes(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return patches where paint or plaster has flaked off, each with a shadow along one side."""
    marks: list[Mark] = []
    shadow_mm = grain_mm * rng.normal(0, 1.3, 2)
    for _ in range(rng.integers(1, 4)):
        outline = ragged_outline(rng, rng.random(2) * size_mm, grain_mm * log_uniform(rng, 12, 130), 0.45)
        tone, depth = log_uniform(rng, 0.4, 0.75) ** rng.choice([1, -0.7]), rng.uniform(0.55, 0.9)
        marks += [Patch(outline + shadow_mm, Ink.shade(depth)), Patch(outline, Ink.shade(tone / depth))]
    return marks


def graffiti(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return dark strokes of spray paint or marker pen, which swell and fade along their length."""
    marks: list[Mark] = []
    width_mm = grain_mm * log_uniform(rng, 3, 45)
    ink = Ink.paint(random_colour(rng) * rng.choice([0.03, 0.1, 0.5]), rng.uniform(0.8, 1))
    for _ in range(rng.integers(1, 4)):
        count = int(np.clip(width_mm / grain_mm * rng.uniform(8, 30), 80, 900))
        turning = rng.uniform(0, 5) / count * smooth_curve(rng, count, count / 4)
        turning[rng.integers(count, size=rng.integers(3))] += rng.uniform(-2.6, 2.6)
        points = walk((0, 0), rng.uniform(0, 7) + np.cumsum(turning), grain_mm)
        points += rng.uniform(0.1, 0.9, 2) * size_mm - points[count // 2]
        swelling = np.exp(0.25 * smooth_curve(rng, count, count / 8) + 0.03 * smooth_curve(rng, count, 3))
        fading = np.clip(1 - 0.15 * np.abs(smooth_curve(rng, count, count / 8)), 0, 1)
        marks.append(band(points, width_mm * swelling, ink, 0, fading, width_mm * rng.uniform(0.3, 0.9)))
    return marks


def _rounded_box(rng: Rng, centre_mm: np.ndarray, half_mm: np.ndarray, heading: complex) -> np.ndarray:
    """Return the outline of a random shape between an ellipse and a rectangle with sharp corners."""
    turn, power = np.exp(2j * np.pi * np.arange(48) / 48), log_uniform(rng, 0.05, 1)
    along, across = (np.sign(part) * np.abs(part) ** power for part in (turn.real, turn.imag))
    outline = heading * (half_mm[0] * along + 1j * half_mm[1] * across)
    return centre_mm + np.stack([outline.real, outline.imag], axis=1)


def fitting(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of a clamp, bracket or sticker: a few regular parts, each with a hard shadow."""
    marks: list[Mark] = []
    centre_mm, heading = rng.uniform(0.1, 0.9, 2) * size_mm, np.exp(1j * rng.uniform(0, np.pi))
    extent_mm, shadow_mm = grain_mm * log_uniform(rng, 8, 70), grain_mm * log_uniform(rng, 0.7, 6) * rng.normal(size=2)
    colour, shadow = random_colour(rng) * rng.choice([0.03, 0.2, 1]), Ink.shade(log_uniform(rng, 0.03, 0.5))
    for _ in range(rng.integers(2, 6)):
        half_mm = extent_mm * rng.uniform(0.3, 1) * np.array([1, log_uniform(rng, 0.25, 0.9)])
        turned = heading * rng.choice([1, 1j, np.exp(1j * rng.uniform(0, np.pi))])
        outline = _rounded_box(rng, centre_mm + 0.45 * extent_mm * rng.normal(size=2), half_mm, turned)
        marks += [Patch(outline + shadow_mm, shadow), Patch(outline, Ink.paint(colour * log_uniform(rng, 0.4, 1.1)))]
    return marks


def foliage(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shapes of a heap of leaves, litter or stones, whose shadows form a net of dark lines."""
    centre_mm, reach_mm = rng.random(2) * size_mm, grain_mm * log_uniform(rng, 25, 120)
    leaf_mm = reach_mm * log_uniform(rng, 0.1, 0.35)
    colour = np.array([0.1, 0.17, 0.04]) if rng.random() < 0.5 else np.array([0.25, 0.2, 0.15])
    marks: list[Mark] = [Patch(ragged_outline(rng, centre_mm, reach_mm, 0.3), Ink.shade(log_uniform(rng, 0.03, 0.3)))]
    for _ in range(int(min(1.5 * (reach_mm / leaf_mm) ** 2, 60))):
        outline = ragged_outline(rng, centre_mm + 0.6 * reach_mm * rng.normal(size=2), leaf_mm, 0.2)
        marks.append(Patch(outline, Ink.paint(colour * log_uniform(rng, 0.3, 2))))
    return marks


def chalk(rng: Rng, size_mm: np.ndarray, grain_mm: float) -> list[Mark]:
    """Return the shape of a chalk line or a scuff. It is as bright as a lime-filled crack, but smooth and even."""
    points = line_across(rng, size_mm, grain_mm, bend=log_uniform(rng, 0.05, 0.7), period_px=log_uniform(rng, 60, 200))
    width_mm = grain_mm * log_uniform(rng, 1.5, 14) * np.exp(0.08 * smooth_curve(rng, len(points), 10))
    ink = Ink.paint(np.array([1, 1, rng.uniform(0.6, 1)]) * rng.uniform(0.6, 0.95), log_uniform(rng, 0.15, 0.9))
    return [band(points, width_mm, ink, 0, patchy(rng, len(points), rng.uniform(0, 0.4)))]


_SHARES = {groove: 0.33, flakes: 0.16, graffiti: 0.19, fitting: 0.14, foliage: 0.05, chalk: 0.13}


def field_clutter(rng: Rng, size_mm: np.ndarray, grain_mm: float, kinds: int) -> tuple[Mark, ...]:
    """Return the shapes of `kinds` random items of clutter, about half of which look like cracks."""
    alike = rng.binomial(kinds, _LOOKALIKE_SHARE)
    makers = [list(_SHARES)[index] for index in rng.choice(len(_SHARES), alike, p=list(_SHARES.values()))]
    marks = [mark for make in makers for mark in make(rng, size_mm, grain_mm)]
    return (*marks, *random_clutter(rng, size_mm, grain_mm, kinds - alike))


def lichen(rng: Rng, side_px: int) -> np.ndarray:
    """Return a square map of brightness multipliers that adds clustered dark specks, like lichen."""
    shape = (side_px, side_px)
    specks = smooth_field(rng, shape, log_uniform(rng, 1.8, 5)) + 0.6 * smooth_field(rng, shape, 9)
    cover = np.clip(specks + 0.7 * smooth_field(rng, shape, 70) + rng.uniform(-0.8, 0.5), 0, 1.5)
    return np.exp(-rng.uniform(0.4, 1.3) * cover)


def grain(rng: Rng, side_px: int) -> np.ndarray:
    """Return a square map of brightness multipliers that adds wood grain, or its imprint in concrete, at any angle."""
    shape = (3 * side_px // 2,) * 2
    period_px = log_uniform(rng, 2, 9)
    fibres = smooth_field(rng, shape, period_px, rng.uniform(8, 30)) + 0.3 * smooth_field(rng, shape, 2.5)
    turn = cv2.getRotationMatrix2D((shape[0] / 2,) * 2, rng.uniform(0, 180) * (rng.random() < 0.6), 1)
    turn[:, 2] -= side_px / 4
    return np.exp(-log_uniform(rng, 0.08, 0.45) * np.maximum(cv2.warpAffine(fibres, turn, (side_px,) * 2), -0.5))
