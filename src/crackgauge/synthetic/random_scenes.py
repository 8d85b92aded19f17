"""Generates whole random scenes of cracked concrete, as training data for a user who has no labelled photos."""

from dataclasses import replace

import numpy as np

from crackgauge.synthetic.camera import Camera, Optics
from crackgauge.synthetic.clutter import random_clutter
from crackgauge.synthetic.concrete import concrete, photo_albedo
from crackgauge.synthetic.cracks import side_branch, wandering_crack, weathered
from crackgauge.synthetic.noise import log_uniform
from crackgauge.synthetic.render import View, render
from crackgauge.synthetic.scene import Crack, Scene

MM_PER_PX = 0.1
# (share of cracks, narrowest, widest in pixels)
WidthMix = tuple[tuple[float, float, float], ...]
EVERY_WIDTH: WidthMix = ((0.1, 0.3, 1.0), (0.4, 1.0, 4.0), (0.45, 4.0, 20.0), (0.05, 20.0, 100.0))


def random_crack(
    rng: np.random.Generator, size_mm: np.ndarray, grain_mm: float, widths: WidthMix, least_wander: float = 0.55
) -> list[Crack]:
    """Return a crack that crosses the view or ends in it, followed by its side branches."""
    _, narrowest_px, widest_px = widths[rng.choice(len(widths), p=[share for share, _, _ in widths])]
    width_mm = grain_mm * log_uniform(rng, narrowest_px, widest_px)
    heading, reach_mm = rng.uniform(0, 2 * np.pi), float(np.hypot(*size_mm))
    ends_in_view = rng.random() < 0.3
    trunk = wandering_crack(
        rng,
        (0, 0),
        heading,
        reach_mm * (rng.uniform(0.9, 1.1) if ends_in_view else 1.7),
        width_mm,
        grain_mm=grain_mm,
        taper=(0, 0.3 if ends_in_view else 0),
        floor=log_uniform(rng, 0.02, 0.3) if width_mm < 5 * grain_mm else log_uniform(rng, 0.006, 0.15),
        wander=rng.uniform(least_wander, 1.4),
        unevenness=rng.uniform(0.12, 0.4),
    )
    points = trunk.gap.points_mm
    shift = rng.uniform(0.25, 0.75, 2) * size_mm - points[int(len(points) * (0.65 if ends_in_view else 0.5))]
    trunk = Crack(replace(trunk.gap, points_mm=points + shift))
    branches = [side_branch(rng, trunk, reach_mm * rng.uniform(0.15, 0.5), grain_mm) for _ in range(rng.poisson(0.6))]
    return [weathered(rng, crack, grain_mm) for crack in (trunk, *branches)]


def plain_crack(
    rng: np.random.Generator, size_mm: np.ndarray, width_mm: float, length_mm: float, wander: float
) -> Crack:
    """Return an even, clean crack with blunt ends through the middle of a view whose scale is 1 mm per pixel."""
    floor, unevenness = log_uniform(rng, 0.01, 0.3), rng.uniform(0.04, 0.25)
    gap = wandering_crack(
        rng,
        (0, 0),
        rng.uniform(0, 7),
        length_mm,
        width_mm,
        grain_mm=1,
        floor=floor,
        wander=wander,
        unevenness=unevenness,
    ).gap
    return Crack(replace(gap, points_mm=gap.points_mm - gap.points_mm[len(gap.points_mm) // 2] + size_mm / 2))


def random_photo(
    seed: int | tuple[int, ...],
    shape: tuple[int, int] = (384, 512),
    background: np.ndarray | None = None,
    widths: WidthMix = EVERY_WIDTH,
) -> View:
    """Render one or two cracks among clutter, at `MM_PER_PX`.

    Args:
        seed: The same seed gives the same photo.
        shape: The photo's rows and columns.
        background: A crack-free RGB photo to draw on. The default is procedural concrete.
        widths: The mix of crack widths, as rows of (share of the cracks, least width, greatest width) in pixels.
    """
    rng = np.random.default_rng(seed)
    size_mm = np.array(shape[::-1]) * MM_PER_PX
    scene = Scene(
        albedo=concrete(rng, shape) if background is None else photo_albedo(background),
        mm_per_texel=MM_PER_PX,
        cracks=tuple(
            part for _ in range(rng.choice([1, 1, 2])) for part in random_crack(rng, size_mm, MM_PER_PX, widths)
        ),
        clutter=random_clutter(rng, size_mm, MM_PER_PX, int(rng.integers(4))),
    )
    return render(scene, Camera.facing(shape, MM_PER_PX, Optics.random(rng)), seed=int(rng.integers(2**31)))
