"""Photos' results that are written down instead of measured, so that the truth about a face is known exactly."""

from dataclasses import replace

import numpy as np

from crackgauge.geometry import polyline_length, resample
from crackgauge.geometry.polyline import arc_lengths, runs
from crackgauge.grading import find_scheme, grade_photo
from crackgauge.maps.face_map import map_face
from crackgauge.maps.placement import Face, FaceScale, Placement
from crackgauge.results import Along, CrackResult, PhotoResult
from crackgauge.scale import Scale
from crackgauge.scale.model import Projection

SIZE_PX, MM_PER_PX = (1000, 800), 0.2


def wander(start, end, seed=0):
    """A crooked line in millimetres on the wall."""
    line = resample(np.array([start, end], float), 0.2)
    (dx, dy), along = np.subtract(end, start), np.linalg.norm(line - start, axis=1)
    phases = np.random.default_rng(seed).uniform(0, 7, 2)
    aside = 2 * np.sin(along / 13 + phases[0]) + 0.5 * np.sin(along / 3.1 + phases[1])
    return line + np.outer(aside, [-dy, dx]) / np.hypot(dx, dy)


def part(line, left=-np.inf, right=np.inf):
    return line[(line[:, 0] >= left) & (line[:, 0] <= right)]


class Shot:
    """One square-on photo whose top left corner lies at `corner` on the wall. Its placement is off by `misfit` mm."""

    def __init__(self, name, corner=(0, 0), mm_per_px=MM_PER_PX, misfit=(0, 0), **facts):
        self.name, self.corner, self.mm_per_px, self.misfit = name, np.array(corner, float), mm_per_px, misfit
        self.facts, self.cracks, self.corrections = facts, [], []

    def pixels(self, line):
        return (np.asarray(line) - self.corner) / self.mm_per_px

    def _pieces(self, line):
        pixels = resample(self.pixels(line), 3)
        inside = ((pixels >= 0) & (pixels < SIZE_PX)).all(axis=1)
        return [pixels[run] for run in runs(inside) if run.stop - run.start > 3]

    def sees(self, *lines, width_mm=0.5, **fields):
        """Add one crack with these branches. `width_mm` may be a function of x on the wall."""
        branches = [piece for line in lines for piece in self._pieces(line)]
        if not branches:
            return self
        along, half_px = [], 0.5
        for points in branches:
            x, y = points[::3].T
            in_mm = width_mm(x * self.mm_per_px + self.corner[0]) if callable(width_mm) else np.full(len(x), width_mm)
            in_px, distance = in_mm / self.mm_per_px, arc_lengths(points)[::3]
            rows = {"width_px": in_px, "low_px": np.maximum(in_px - half_px, 0), "high_px": in_px + half_px}
            along.append(Along(x=x, y=y, flags=np.zeros(len(x), int), distance_px=distance, **rows))
        widths, x, y = (np.concatenate([getattr(each, name) for each in along]) for name in ("width_px", "x", "y"))
        figures = {"length_px": sum(map(polyline_length, branches))}
        for name, width in {"width_mean": float(widths.mean()), "width_max": float(widths.max())}.items():
            figures |= {f"{name}_px": width, f"{name}_interval_px": (max(width - half_px, 0), width + half_px)}
        for name, value in list(figures.items()):
            scaled = np.multiply(value, self.mm_per_px).tolist()
            figures[name.replace("_px", "_mm")] = tuple(scaled) if "interval" in name else scaled
        place = {"width_max_at": (x[widths.argmax()], y[widths.argmax()]), "orientation_deg": 0.0}
        usual = {"id": len(self.cracks) + 1, "confidence": 0.9, "flags": (), "along": tuple(along)}
        self.cracks.append(CrackResult(**usual | figures | place | fields, branches=tuple(branches)))
        return self

    def corrects(self, kind, line):
        shape = {"polygon": self.pixels(line).tolist()}
        shape = shape if kind == "exclusion" else {"branches": [piece.tolist() for piece in self._pieces(line)]}
        self.corrections.append({"kind": kind, "matched": True, **shape})
        return self

    def result(self, scaled=True):
        unscaled = {name: None for name in vars(self.cracks[0]) if name.endswith("_mm")} if self.cracks else {}
        cracks = [crack if scaled else replace(crack, **unscaled) for crack in self.cracks]
        scale = {"mm_per_px": self.mm_per_px, "smallest_width_mm": 0.4 * self.mm_per_px}
        scale["scale"] = Scale.uniform(self.mm_per_px, SIZE_PX).record()
        photo = PhotoResult(
            **{"file": self.name, "size_px": SIZE_PX, "blur_px": 1.0, "smallest_width_px": 0.4} | self.facts,
            cracks=tuple(crack for crack in cracks if not crack.candidate),
            candidates=tuple(crack for crack in cracks if crack.candidate),
            corrections=tuple(self.corrections),
            **(scale if scaled else {}),
        )
        return grade_photo(photo, find_scheme())

    def placement(self, unit_mm):
        (x, y), factor = (self.corner + self.misfit) / unit_mm, self.mm_per_px / unit_mm
        placed = Placement(
            self.name, Projection.uniform(factor, SIZE_PX), error=float(np.hypot(*self.misfit)) / unit_mm
        )
        return placed.moved(np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]))


def mapped(*shots, scaled=True, is_flat=True, **options):
    has_lengths = scaled and is_flat
    error = max(np.hypot(*shot.misfit) for shot in shots) / (1 if has_lengths else MM_PER_PX)
    placements = {shot.name: replace(shot.placement(1 if has_lengths else MM_PER_PX), error=error) for shot in shots}
    scale = FaceScale((shots[0].name,), "typed", 0.01) if has_lengths else None
    face = Face("wall", "pier", placements, shots[0].name, scale, is_flat)
    return map_face(face, {shot.name: shot.result(scaled) for shot in shots}, **options)
