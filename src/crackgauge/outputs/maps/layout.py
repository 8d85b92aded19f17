"""What a face's SVG and DXF drawings share: its cracks cut into width classes, their colours, and their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from crackgauge.geometry import resample
from crackgauge.grading import Limit
from crackgauge.maps.quantities import WidthClasses, nearest_stations, segment_classes
from crackgauge.maps.results import FaceMap, MapCrack, Source
from crackgauge.outputs.wording import width_text
from crackgauge.results import Unit

CANDIDATE_COLOUR, DEFECT_COLOUR = "#4b5563", "#8b5a2b"
# From narrow to wide. All are dark enough for white paper, and the lines also thicken, for grey prints.
_RAMP = ("#1259d6", "#0097a7", "#2e9e3f", "#f08c00", "#e4570e", "#d4111e", "#a0189c")
_CHOSEN = {2: (0, 5), 3: (0, 3, 5), 4: (0, 2, 3, 5), 5: (0, 2, 3, 5, 6), 6: (0, 1, 2, 3, 5, 6)}
_PIXEL_CLASSES = WidthClasses(tuple(Limit(width_px) for width_px in (1, 2, 4, 8)))
_CELLS_A_LETTER = 2
_DISTANCES = (1.0, 2.2, 3.6, 6.0, 9.0)  # from a crack to its label, in letters
_DIRECTIONS = ((1, -1), (-1, -1), (1, 1), (-1, 1), (0, -1), (0, 1), (1, 0), (-1, 0))
_COVERED_LINE_COST, _MOST_COST = 1.5, 12


@dataclass(frozen=True)
class Stretch:
    """A part of a crack in one width class that one photo shows best. `at` is a pixel of that photo on it."""

    width_class: int
    points: np.ndarray
    source: Source
    at: tuple[int, int]


class Classes:
    """The width classes in which a face is drawn: those of its quantities, or pixels if it has no scale."""

    def __init__(self, face: FaceMap) -> None:
        in_mm = WidthClasses.of_face(face)
        self._classes = in_mm or _PIXEL_CLASSES
        self.unit: Unit = "mm" if in_mm else "px"
        self.rows = self._classes.empty_rows(self.unit)
        ramp = np.array([list(bytes.fromhex(colour[1:])) for colour in _RAMP])
        places = _CHOSEN.get(len(self.rows), np.linspace(0, len(ramp) - 1, len(self.rows)))
        mixed = np.column_stack([np.interp(places, np.arange(len(ramp)), channel) for channel in ramp.T])
        self.colours = [f"#{bytes(colour).hex()}" for colour in mixed.round().astype(np.uint8)]

    def stretches(self, crack: MapCrack, by_photo: bool = False) -> Iterator[Stretch]:
        """Cut a crack's branches where the width class changes and, if `by_photo`, where the best view does."""
        by_branch = segment_classes(crack, self._classes, self.unit)
        for points, along, classes in zip(crack.branches, crack.along, by_branch, strict=True):
            stations = nearest_stations(points)
            cuts = np.flatnonzero((np.diff(classes) != 0) | (by_photo & (np.diff(along.source[stations]) != 0))) + 1
            for start, stop in pairwise([0, *cuts.tolist(), len(classes)]):
                middle = stations[(start + stop) // 2]
                at = int(along.photo_x[middle]), int(along.photo_y[middle])
                yield Stretch(int(classes[start]), points[start : stop + 1], crack.sources[along.source[middle]], at)


def by_importance(cracks: Sequence[MapCrack]) -> list[MapCrack]:
    """Sort cracks for labelling: by grade, and then by their length times their width. Candidates come last."""
    return sorted(
        cracks, key=lambda crack: (crack.candidate, -(crack.grade_rank or 0), -crack.length_px * crack.width_max_px)
    )


def width_label(face: FaceMap, crack: MapCrack) -> str:
    """Return the width that grades a crack, with its unit."""
    if crack.graded_width_mm is None:
        return f"{crack.width_max_px:.1f} px"
    return f"{width_text(crack.graded_width_mm, face.limits_mm)} mm"


def label_text(face: FaceMap, crack: MapCrack, has_unit: bool = True) -> tuple[str, str]:
    """Return what a drawing calls a crack, and the words after that: its width, and what a person set."""
    width = width_label(face, crack)
    is_set = crack.set_width_mm is not None and crack.set_width_mm == crack.graded_width_mm
    source = " set" if is_set else " gauge" * crack.is_graded_by_reading
    words = f": {width if has_unit else width.split()[0]}{source}{f', {crack.grade}' * crack.has_set_grade}"
    return f"{crack.name or crack.number}{'?' * crack.candidate}", words


class LabelPlacer:
    """Finds room for labels on a drawing, where they cover no other label and as little of the lines as possible.

    Args:
        size: The drawing's width and height, in its own unit with y down.
        letter: The height of a letter in that unit.
        lines: The (N, 2) lines that are drawn.
    """

    def __init__(self, size: Sequence[float], letter: float, lines: Sequence[np.ndarray]) -> None:
        self._letter, self._cell = letter, letter / _CELLS_A_LETTER
        self._lines = np.zeros(np.floor(np.divide(size, self._cell)).astype(int)[::-1] + 1, bool)
        self._taken = np.zeros_like(self._lines)
        for line in lines:
            self._lines[self._cells(resample(line, self._cell / 2))] = True

    def _cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = np.clip(points // self._cell, 0, np.array(self._lines.shape[::-1]) - 1).astype(int).T
        return y, x

    def place(self, anchor: Sequence[float], size: Sequence[float]) -> tuple[np.ndarray, np.ndarray] | None:
        """Reserve a box of this size near a point. Return its top left corner and its nearest point, or None."""
        at, extent, choices = np.array(anchor), np.array(size), []
        for distance, direction in product(_DISTANCES, map(np.array, _DIRECTIONS)):
            foot = at + direction / np.hypot(*direction) * distance * self._letter
            corner = foot + (direction - 1) / 2 * extent
            (left, top), (right, bottom) = (np.array([corner, corner + extent]) // self._cell).astype(int)
            if min(left, top) < 0 or right >= self._lines.shape[1] - 1 or bottom >= self._lines.shape[0] - 1:
                continue
            box, leader = (
                np.s_[top : bottom + 1, left : right + 1],
                self._cells(np.linspace(at, foot, 2 + int(3 * distance))[2:]),
            )
            if not self._taken[box].any() and not self._taken[leader].any():
                choices.append((distance + _COVERED_LINE_COST * self._lines[box].sum(), corner, foot, box, leader))
                if choices[-1][0] == distance:
                    break
        if not choices or (best := min(choices, key=lambda choice: choice[0]))[0] > _MOST_COST:
            return None
        _, corner, foot, box, leader = best
        self._taken[box] = self._taken[leader] = self._taken[self._cells(at[None])] = True
        return corner, foot
