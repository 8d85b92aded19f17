"""The parts of a synthetic scene. Positions are (x, y) in millimetres on the surface, and light is linear RGB."""

from dataclasses import dataclass, replace

import numpy as np

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Ink:
    """How a drawn shape changes the linear RGB light under it, which becomes `light * tint + glow`.

    A stain has only a tint. Opaque paint has a tint of zero, and its colour as the glow.
    """

    tint: Colour
    glow: Colour = (0.0, 0.0, 0.0)

    @classmethod
    def shade(cls, factor: float) -> "Ink":
        """Return a colourless ink that multiplies the light by this factor."""
        return cls((factor, factor, factor))

    @classmethod
    def paint(cls, colour: np.ndarray, opacity: float = 1.0) -> "Ink":
        """Return an ink that covers the surface with this linear RGB colour, at an opacity from 0 to 1."""
        red, green, blue = colour * opacity
        return cls((1 - opacity,) * 3, (red, green, blue))


@dataclass(frozen=True)
class Stroke:
    """A ribbon to draw along a polyline, which extends `left_mm` and `right_mm` to the two sides of each point."""

    points_mm: np.ndarray
    left_mm: np.ndarray
    right_mm: np.ndarray
    ink: Ink
    strength: np.ndarray | None = None  # 0 to 1 at each point
    softness_mm: float = 0.0


@dataclass(frozen=True)
class Patch:
    """A filled polygon to draw, whose edge is blurred over `softness_mm`."""

    outline_mm: np.ndarray
    ink: Ink
    softness_mm: float = 0.0


Mark = Stroke | Patch


@dataclass(frozen=True)
class Crack:
    """One unbranched synthetic crack. `gap` is the opening itself, which defines the true width.

    `trimmings` are chips, bright edges and damp halos. They are drawn, but are not part of the width.
    """

    gap: Stroke
    trimmings: tuple[Mark, ...] = ()
    opens_at: np.ndarray | None = None  # when the tip passes each point; every point is fully open at time 1

    @property
    def width_mm(self) -> np.ndarray:
        """The width of the gap at each of its points."""
        return self.gap.left_mm + self.gap.right_mm

    def opening(self, time: float) -> np.ndarray:
        """Return each point's width at `time` (0 to 1), as a fraction of its final width."""
        if self.opens_at is None:
            return np.ones(len(self.gap.points_mm))
        return np.clip((time - self.opens_at) / (1 - self.opens_at), 0, 1)

    def at(self, time: float) -> "Crack | None":
        """Return the crack as far as it has opened at `time` (0 to 1), or None before it starts."""
        if self.opens_at is None:
            return self
        opening = self.opening(time)
        is_open, gap = opening > 0, self.gap
        if is_open.sum() < 2:
            return None
        opened = replace(
            gap,
            points_mm=gap.points_mm[is_open],
            left_mm=(gap.left_mm * opening)[is_open],
            right_mm=(gap.right_mm * opening)[is_open],
            strength=None if gap.strength is None else gap.strength[is_open],
        )
        return Crack(opened)


@dataclass(frozen=True)
class Scene:
    """A flat surface with its cracks and clutter, ready to render.

    Texel (0, 0) of the albedo lies at the origin, and the albedo is mirrored beyond its edges. Cracks are drawn over
    the `clutter`, and the `foreground` over the cracks. A crack's mask goes on behind the foreground.
    """

    albedo: np.ndarray
    mm_per_texel: float
    cracks: tuple[Crack, ...] = ()
    clutter: tuple[Mark, ...] = ()
    foreground: tuple[Mark, ...] = ()
