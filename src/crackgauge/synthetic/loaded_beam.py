"""Renders a loaded beam that sags, strains, shifts and opens at its cracks, in front of a still backdrop.

A point of the beam (a material point) is identified by its position, in millimetres, at time 0. Three steps carry it to
its place at a later time: the cracks open, the beam bends, and the whole moves. Each step has an exact inverse, which
is used to draw the picture.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.synthetic.camera import Camera
from crackgauge.synthetic.clutter import holes
from crackgauge.synthetic.concrete import concrete
from crackgauge.synthetic.coverage import draw
from crackgauge.synthetic.cracks import wandering_crack
from crackgauge.synthetic.render import VISIBLE_WIDTH_PX

Field = np.ndarray
_FLOOR = 0.05  # the light inside a crack, as a share of the surface's
_CLIMBING_SHARE = 0.3  # a crack's tip reaches its final height within this share of the crack's life
_HINGE_MM = 5.0  # the length of beam over which a crack's kink is rounded
_CURVATURE_PER_MM = 4e-5  # at time 1: a strain of 0.2% at the faces of a beam 100 mm deep


@dataclass(frozen=True)
class WedgeCrack:
    """A crack that is widest at the beam's underside. Its tip climbs as the time runs from `starts_at` to 1."""

    points_mm: np.ndarray  # from its final tip down to the soffit
    final_mouth_mm: float
    starts_at: float = 0.0

    def x_mm(self, y_mm: Field) -> Field:
        """Return the crack's x at each height, in the unloaded beam."""
        return np.interp(y_mm, self.points_mm[:, 1], self.points_mm[:, 0])

    def wedge(self, time: float) -> tuple[float, float]:
        """Return the tip's y in millimetres, and the angle in radians by which the sides have parted."""
        age = max(time - self.starts_at, 0) / (1 - self.starts_at)
        final_tip_mm, soffit_mm = self.points_mm[[0, -1], 1].tolist()
        height_mm = (soffit_mm - final_tip_mm) * min(age / _CLIMBING_SHARE, 1) ** 0.5
        return soffit_mm - height_mm, self.final_mouth_mm * age / height_mm if age else 0.0

    def gap_mm(self, y_mm: Field, time: float) -> Field:
        """Return the crack's opening, measured along the beam's axis, at each height."""
        tip_mm, angle = self.wedge(time)
        return angle * np.maximum(y_mm - tip_mm, 0)


@dataclass(frozen=True)
class LoadedBeam:
    """A beam under load, which can be photographed at any time from 0 to 1, and whose true figures are known."""

    albedo: np.ndarray
    backdrop: np.ndarray
    mm_per_texel: float
    faces_mm: tuple[float, float]  # the y of its top and of its soffit
    cracks: tuple[WedgeCrack, ...]  # from left to right
    travel_mm: tuple[float, float]  # at time 1
    turn_rad: float

    @property
    def _centre_mm(self) -> tuple[float, float]:
        return self.albedo.shape[1] * self.mm_per_texel / 2, sum(self.faces_mm) / 2

    def _stretch(self, y: Field, time: float) -> Field:
        return 1 + _CURVATURE_PER_MM * time * (y - self._centre_mm[1])

    def _sag_mm(self, x: Field, time: float) -> Field:
        sag = -_CURVATURE_PER_MM * time / 2 * (x - self._centre_mm[0]) ** 2
        for crack in self.cracks:
            sag -= crack.wedge(time)[1] / 2 * np.hypot(x - float(crack.points_mm[0, 0]), _HINGE_MM)
        return sag

    def _rigid(self, time: float) -> np.ndarray:
        turned = cv2.getRotationMatrix2D(self._centre_mm, np.degrees(self.turn_rad * time), 1)
        turned[:, 2] += np.multiply(self.travel_mm, time)
        return np.vstack([turned, (0, 0, 1)])

    def moved_mm(self, points_mm: np.ndarray, time: float) -> np.ndarray:
        """Return where points of the unloaded beam lie at `time`. A point on a crack stays in the middle of its gap."""
        x, y = np.asarray(points_mm, float).T
        sides = [np.sign((x - crack.x_mm(y)).round(9)) for crack in self.cracks]
        x = x + sum(side * crack.gap_mm(y, time) / 2 for side, crack in zip(sides, self.cracks, strict=True))
        x = self._centre_mm[0] + (x - self._centre_mm[0]) * self._stretch(y, time)
        return np.column_stack([x, y + self._sag_mm(x, time), np.ones_like(x)]) @ self._rigid(time)[:2].T

    def width_mm(self, crack: WedgeCrack, y_mm: float, time: float, course_mm: float) -> float:
        """Return a crack's true opening at a height, at right angles to the line fitted to `course_mm` of the crack."""
        along_mm = np.cumsum(np.hypot(*np.gradient(crack.points_mm, axis=0).T))
        is_near = np.abs(along_mm - np.interp(y_mm, crack.points_mm[:, 1], along_mm)) <= course_mm / 2
        course = self.moved_mm(crack.points_mm[is_near], time)
        normal = np.linalg.eigh(np.cov(course.T))[1][:, 0]
        left, right = self.moved_mm(
            np.array([crack.x_mm(np.array(y_mm)), y_mm]) + np.outer([-1e-6, 1e-6], [1, 0]), time
        )
        return abs(float((right - left) @ normal))

    def length_mm(self, crack: WedgeCrack, time: float) -> float:
        """Return the length of the part of a crack that is wide enough to show at the texture's own resolution."""
        shows = crack.gap_mm(crack.points_mm[:, 1], time) >= VISIBLE_WIDTH_PX * self.mm_per_texel
        return float(np.hypot(*np.diff(crack.points_mm[shows], axis=0).T).sum())

    def photo(self, camera: Camera, time: float, seed: int = 0) -> np.ndarray:
        """Render the RGB frame at `time`. The camera should see about one texel a pixel; `seed` sets only the noise."""
        to_mm, time = np.linalg.inv(camera.homography), float(time)  # a NumPy scalar would double every array
        pixels = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in camera.shape[::-1])))
        x, y = cv2.split(cv2.perspectiveTransform(pixels, np.linalg.inv(self._rigid(time)) @ to_mm))
        y = y - self._sag_mm(x, time)
        x = self._centre_mm[0] + (x - self._centre_mm[0]) / self._stretch(y, time)
        pixel_mm = 1 / camera.px_per_mm(np.array(self._centre_mm))
        x, in_gap = self._closed_up(x, y, time, pixel_mm)
        light = self._sampled(self.albedo, x, y) * (1 - (1 - _FLOOR) * in_gap)[..., None]
        on_beam = np.clip(np.minimum(y - self.faces_mm[0], self.faces_mm[1] - y) / pixel_mm + 0.5, 0, 1)
        behind = self._sampled(self.backdrop, *cv2.split(cv2.perspectiveTransform(pixels, to_mm)))
        light = cv2.blendLinear(light, behind, on_beam, 1 - on_beam)
        return camera.optics.develop(light, np.random.default_rng(seed))

    def _closed_up(self, x: Field, y: Field, time: float, pixel_mm: float) -> tuple[Field, Field]:
        """Return each pixel's x with the cracks closed again, and the share of its area that lies in a crack."""
        halves = [(crack.gap_mm(y, time) / 2).astype(np.float32) for crack in self.cracks]
        material_x, in_gap = x.copy(), np.zeros_like(x)
        for index, (crack, half) in enumerate(zip(self.cracks, halves, strict=True)):
            across = x - crack.x_mm(y).astype(np.float32) - sum(halves[:index]) + sum(halves[index + 1 :])
            material_x -= np.clip(across, -half, half)
            in_gap += np.clip((half - across) / pixel_mm + 0.5, 0, 1) - np.clip((-half - across) / pixel_mm + 0.5, 0, 1)
        return material_x, in_gap

    def _sampled(self, texture: np.ndarray, x: Field, y: Field) -> np.ndarray:
        columns, rows = x / self.mm_per_texel, y / self.mm_per_texel
        # Cubic interpolation would misplace the texture by up to a twentieth of a pixel.
        return cv2.remap(texture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)


def loaded_beam(
    rng: np.random.Generator,
    shape: tuple[int, int],
    px_per_mm: float,
    final_mouths_mm: tuple[float, ...],
    texture: float = 1.0,
) -> LoadedBeam:
    """Make a random beam whose cracks start one after another, from the left.

    Args:
        rng: The source of randomness.
        shape: The view's rows and columns.
        px_per_mm: The view's scale.
        final_mouths_mm: Each crack's width at the beam's underside at time 1.
        texture: Scales the surface's contrast. At 0 it is as even as paint.
    """
    grain_mm = 1 / px_per_mm
    width_mm, height_mm = size_mm = np.array(shape[::-1]) * grain_mm
    top_mm, soffit_mm = 0.04 * height_mm, 0.92 * height_mm
    cracks = []
    for index, mouth_mm in enumerate(final_mouths_mm):
        start = ((index + 1 + rng.uniform(-0.15, 0.15)) / (len(final_mouths_mm) + 1) * width_mm, soffit_mm)
        length_mm = rng.uniform(0.8, 0.92) * (soffit_mm - top_mm)
        path = wandering_crack(rng, start, -np.pi / 2, length_mm, grain_mm, grain_mm=grain_mm, wander=0.6).gap
        cracks.append(WedgeCrack(path.points_mm[::-1], mouth_mm, 0.5 * index / len(final_mouths_mm)))

    albedo = concrete(rng, shape)
    for pore in (mark for _ in range(3) for mark in holes(rng, size_mm, grain_mm / 2)):
        draw(albedo, pore, Camera.facing(shape, grain_mm))
    mean = albedo.mean(axis=(0, 1))
    return LoadedBeam(
        albedo=mean + np.float32(texture) * (albedo - mean),
        backdrop=concrete(rng, shape) * np.float32(0.4),
        mm_per_texel=grain_mm,
        faces_mm=(float(top_mm), float(soffit_mm)),
        cracks=tuple(cracks),
        travel_mm=(rng.uniform(-0.03, 0.03) * height_mm, rng.uniform(0.03, 0.06) * height_mm),
        turn_rad=rng.uniform(-0.02, 0.02),
    )
