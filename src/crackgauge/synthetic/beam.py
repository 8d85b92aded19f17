"""Renders a beam in three-point bending from the side: one crack opens at the underside (soffit) and climbs."""

from dataclasses import dataclass, replace

import numpy as np

from crackgauge.synthetic.clutter import holes
from crackgauge.synthetic.concrete import concrete
from crackgauge.synthetic.cracks import wandering_crack
from crackgauge.synthetic.scene import Crack, Scene

_UNCRACKED_SHARE = 0.12  # of the test's duration


@dataclass(frozen=True)
class Beam:
    """A beam with two gauges on its one crack. The crack is a widening dark line; the surface stays still."""

    scene: Scene
    gauges: tuple[int, int]  # the crack's points at two thirds and at one third of its final height

    @property
    def gauge_points_mm(self) -> np.ndarray:
        """The positions of the two gauges."""
        return self.scene.cracks[0].gap.points_mm[list(self.gauges)]

    def widths_mm(self, time: float) -> np.ndarray:
        """Return the crack's true width at both gauges, at a time from 0 to 1."""
        crack = self.scene.cracks[0]
        return (crack.width_mm * crack.opening(time))[list(self.gauges)]


def loading_times(frames: int) -> np.ndarray:
    """Return the scene's time, from 0 to 1, at each frame. The crack appears after a pause and opens ever faster."""
    return np.clip((np.linspace(0, 1, frames) - _UNCRACKED_SHARE) / (1 - _UNCRACKED_SHARE), 0, 1) ** 1.5


def bending_beam(rng: np.random.Generator, side_px: int, px_per_mm: float, final_width_mm: float) -> Beam:
    """Make a square view of a beam, whose crack ends up `final_width_mm` wide at its lower gauge."""
    grain_mm, side_mm = 1 / px_per_mm, side_px / px_per_mm
    start = (rng.uniform(0.35, 0.65) * side_mm, side_mm + final_width_mm)
    length_mm = 0.92 * side_mm + final_width_mm
    gap = wandering_crack(
        rng, start, -np.pi / 2, length_mm, final_width_mm, grain_mm=grain_mm, wander=0.6, unevenness=0.1
    ).gap
    height_mm = side_mm - gap.points_mm[:, 1]
    height = height_mm / height_mm.max()
    upper, lower = (int(np.abs(height - share).argmin()) for share in (2 / 3, 1 / 3))
    # The halves turn about the top, so the gap is a wedge.
    wedge = 1.01 - height
    wedge *= final_width_mm / (wedge * (gap.left_mm + gap.right_mm))[lower]
    opens_at = 0.3 * np.linspace(0, 1, len(height)) ** 2
    crack = Crack(replace(gap, left_mm=gap.left_mm * wedge, right_mm=gap.right_mm * wedge), opens_at=opens_at)
    pores = tuple(mark for _ in range(3) for mark in holes(rng, np.full(2, side_mm), grain_mm / 2))
    return Beam(Scene(concrete(rng, (side_px, side_px)), grain_mm, (crack,), pores), (upper, lower))
