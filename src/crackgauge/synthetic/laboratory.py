"""Films a beam as a laboratory does: with a pen grid, notes, voids and wires on it, under uneven and changing light."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackgauge.synthetic.beam import Beam, bending_beam
from crackgauge.synthetic.camera import Camera, Optics
from crackgauge.synthetic.clutter import band, holes, patchy, pen_marks, stains, writing
from crackgauge.synthetic.concrete import quilted_albedo
from crackgauge.synthetic.cracks import weathered
from crackgauge.synthetic.noise import normals, ragged_outline, smooth_curve, smooth_field, walk
from crackgauge.synthetic.render import View, render
from crackgauge.synthetic.scene import Crack, Ink, Mark, Patch, Stroke
from crackgauge.synthetic.weathering import with_pop_outs

Rng = np.random.Generator
_WIDE_MM = 1.5
_PEN_LAG = 0.08  # the share of the test by which the pen follows the crack's tip


@dataclass(frozen=True)
class FilmedBeam:
    """A beam in a laboratory, of which a frame can be rendered at any time from 0 to 1.

    Attributes:
        beam: The beam, with its crack and gauges, and the marks that never change.
        camera: The camera at rest.
        jags_mm: How far the aggregate pushes the crack sideways, at each of its points.
        trace: The line that a technician draws beside the crack, as far as the crack has climbed.
        wires: The leads of strain gauges, which hang in front of the beam.
    """

    beam: Beam
    camera: Camera
    jags_mm: np.ndarray
    trace: Crack
    wires: tuple[Stroke, ...]

    def _jagged(self, crack: Crack) -> Crack:
        """Return the open part of the crack, with the same jags in both edges so that its width is unchanged."""
        gap, jags_mm = crack.gap, self.jags_mm[: len(crack.width_mm)]
        # A wide stroke cannot turn sharply, so there the jags move from its centreline into its edges.
        in_edges_mm = jags_mm * np.clip(crack.width_mm / _WIDE_MM, 0, 1)
        points = gap.points_mm + normals(gap.points_mm) * (jags_mm - in_edges_mm)[:, None]
        edges = {"left_mm": gap.left_mm - in_edges_mm, "right_mm": gap.right_mm + in_edges_mm}
        return Crack(replace(gap, points_mm=points, **edges))

    def frame(self, time: float, seed: int) -> tuple[View, np.ndarray]:
        """Render one frame, and return it with the (x, y) pixels of the beam's two gauges.

        `seed` sets what changes between frames: shake, focus, flicker, the wires' sway and a passing shadow.
        """
        rng, scene, optics = np.random.default_rng(seed), self.beam.scene, self.camera.optics
        side_mm = self.camera.shape[0] * scene.mm_per_texel
        centre_px = np.array(self.camera.shape) / 2
        shake = np.vstack([cv2.getRotationMatrix2D(centre_px.tolist(), rng.normal(0, 0.2), 1), (0, 0, 1)])
        shake[:2, 2] += rng.normal(0, 0.008, 2) * centre_px
        drift = np.exp(rng.normal(0, (0.3, 0.12)))
        optics = replace(optics, blur_px=optics.blur_px * drift[0], exposure=optics.exposure * drift[1])
        camera = Camera(self.camera.shape, shake @ self.camera.homography, optics)

        traced = self.trace.at(time - _PEN_LAG)
        pen = [band(traced.gap.points_mm, self.trace.width_mm[0], traced.gap.ink)] if traced else []
        foreground: list[Mark] = []
        for wire in self.wires:
            points, width_mm = wire.points_mm + rng.normal(0, 0.015 * side_mm, 2), 2 * wire.left_mm[0]
            foreground += [band(points, width_mm, Ink.shade(0.45), 2.5 * width_mm, None, width_mm)]
            foreground += [replace(wire, points_mm=points)]
        if rng.random() < 0.3:
            outline = ragged_outline(rng, rng.random(2) * side_mm, 0.35 * side_mm, 0.3)
            foreground.append(Patch(outline, Ink.shade(rng.uniform(0.25, 0.6)), 0.02 * side_mm))
        cracks = (self._jagged(opened),) if (opened := scene.cracks[0].at(time)) else ()
        scene = replace(scene, cracks=cracks, clutter=(*scene.clutter, *pen), foreground=tuple(foreground))
        return render(scene, camera, time, seed), camera.to_px(self.beam.gauge_points_mm)


def _pen_grid(rng: Rng, side_mm: float) -> list[Mark]:
    """Return the ruled lines by which a laboratory locates cracks, 20 to 35 mm apart."""
    pitch_mm, width_mm = rng.uniform(20, 35), rng.uniform(0.3, 0.9)
    ink, along_mm = Ink.paint(np.full(3, 0.02), rng.uniform(0.6, 0.9)), np.linspace(-5, side_mm + 5, 200)
    lines: list[Mark] = []
    for axes in (np.s_[:], np.s_[::-1]):
        for at_mm in np.arange(rng.uniform(0, pitch_mm), side_mm, pitch_mm):
            points = np.column_stack([along_mm, at_mm + 0.1 * smooth_curve(rng, len(along_mm), 12)])
            lines.append(band(points[:, axes], width_mm, ink, 0, patchy(rng, len(along_mm), 0.3)))
    return lines


def _trace(rng: Rng, crack: Crack, grain_mm: float) -> Crack:
    """Return a felt pen's line beside the crack. It follows the larger bends, and grows as the crack does."""
    points = cv2.blur(crack.gap.points_mm, (1, 2 * int(3 / grain_mm) + 1), borderType=cv2.BORDER_REPLICATE)
    points[:, 0] += rng.choice([-1, 1]) * (np.linspace(crack.width_mm.max(), 0, len(points)) / 2 + rng.uniform(2, 4))
    return Crack(band(points, rng.uniform(0.5, 1.0), Ink.paint(np.array([0.02, 0.02, 0.04]), 0.8)), (), crack.opens_at)


def _wire(rng: Rng, side_mm: float) -> Stroke:
    """Return a thin lead that hangs across the view, and so across the crack."""
    headings = rng.uniform(-0.9, 0.9) + 0.35 * smooth_curve(rng, 400, 120)
    points = walk((0, 0), headings, 2.2 * side_mm / 400)
    colour = np.array([[0.01, 0.01, 0.01], [0.25, 0.02, 0.02], [0.6, 0.6, 0.55]])[rng.choice(3, p=[0.6, 0.2, 0.2])]
    return band(points - points[200] + rng.uniform(0.2, 0.8, 2) * side_mm, rng.uniform(0.6, 1.4), Ink.paint(colour))


def filmed_beam(
    rng: Rng, side_px: int, px_per_mm: float, final_width_mm: float, surface: Sequence[np.ndarray] = ()
) -> FilmedBeam:
    """Make a random beam in a laboratory, whose crack ends up `final_width_mm` wide at its lower gauge.

    Args:
        rng: The source of randomness.
        side_px: The side of the square frames.
        px_per_mm: The frames' scale.
        final_width_mm: The crack's width at the lower gauge, at time 1.
        surface: Crack-free RGB photos of one real surface. Without any, the concrete is rendered too.
    """
    beam, grain_mm, side_mm = bending_beam(rng, side_px, px_per_mm, final_width_mm), 1 / px_per_mm, side_px / px_per_mm
    size_mm, (crack,) = np.full(2, side_mm), beam.scene.cracks
    albedo = quilted_albedo(rng, surface, side_px) if len(surface) else beam.scene.albedo
    lamp = np.exp(np.linspace(-0.6, 0.3, side_px) + 0.2 * smooth_field(rng, (side_px, side_px), side_px / 3))
    albedo = albedo * np.rot90(lamp, int(rng.integers(4)))[..., None].astype(np.float32)

    # The lamp reaches into the crack, so its floor is not black. The voids and chips at its edges predate it.
    count, floor = len(crack.width_mm), albedo.mean(axis=(0, 1)) * rng.uniform(0.06, 0.16)
    lit = np.clip(0.97 + 0.03 * smooth_curve(rng, count, 80), 0, 1)
    crack = replace(crack, gap=replace(crack.gap, ink=Ink.paint(floor), strength=lit))
    jags_mm = sum(0.09 * period_mm * smooth_curve(rng, count, 2 * period_mm * px_per_mm) for period_mm in (0.8, 3.0))
    thin = replace(crack, gap=replace(crack.gap, left_mm=crack.gap.left_mm / 8, right_mm=crack.gap.right_mm / 8))
    edges = with_pop_outs(rng, with_pop_outs(rng, weathered(rng, thin, grain_mm), grain_mm), grain_mm).trimmings
    marks = [
        mark for draw in (stains, holes, holes, holes, pen_marks, writing) for mark in draw(rng, size_mm, grain_mm)
    ]
    chips = [mark for mark in edges if isinstance(mark, Patch)]  # the strokes would show the crack before it opens
    clutter = (*beam.scene.clutter, *marks, *chips, *_pen_grid(rng, side_mm))
    return FilmedBeam(
        replace(beam, scene=replace(beam.scene, albedo=albedo, cracks=(crack,), clutter=clutter)),
        Camera.facing((side_px, side_px), grain_mm, replace(Optics.random(rng), blur_px=rng.uniform(0.9, 1.6))),
        np.asarray(jags_mm),
        _trace(rng, crack, grain_mm),
        tuple(_wire(rng, side_mm) for _ in range(3)),
    )
