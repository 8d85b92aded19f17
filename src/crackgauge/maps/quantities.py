"""Repair quantities: the length of cracks in each width class, by stretch and by whole cracks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crackgauge.grading import Limit, Scheme, element_key
from crackgauge.maps.results import STORED_STEP, ElementQuantities, FaceMap, MapCrack, Quantity
from crackgauge.results import Unit

_SUMMED = ("length_mm", "whole_length_mm", "cracks", "candidate_length_mm")


@dataclass(frozen=True)
class WidthClasses:
    """The ranges of width between rising `limits`. They have `grades` if the limits are a grading scheme's."""

    limits: tuple[Limit, ...]
    grades: tuple[str, ...] = ()

    @classmethod
    def of(cls, scheme: Scheme) -> "WidthClasses":
        """Return the classes between a grading scheme's limits."""
        return cls(scheme.limits, () if scheme.name == "own" else scheme.labels)

    @classmethod
    def of_face(cls, face: FaceMap) -> "WidthClasses | None":
        """Return the classes that a face's quantities were counted in, or None if its widths are in pixels."""
        if face.classes is None:
            return None
        return cls(tuple(Limit(**limit) for limit in face.classes["limits"]), tuple(face.classes["grades"]))

    def index(self, widths_mm: ArrayLike) -> np.ndarray:
        """Return the class of each width, from 0 for the narrowest."""
        return np.sum([limit.is_reached_by(np.asarray(widths_mm)) for limit in self.limits], axis=0)

    def empty_rows(self, unit: Unit = "mm") -> list[Quantity]:
        """Return a row for each class, with its name and bounds but no figures."""
        edges = [limit.width_mm for limit in self.limits]
        texts = [f"{edge:.4g}" for edge in edges]
        labels = [
            f"{'under' if self.limits[0].reached_at_equal else 'up to'} {texts[0]} {unit}",
            *(f"{low} to {high} {unit}" for low, high in pairwise(texts)),
            f"{'from' if self.limits[-1].reached_at_equal else 'over'} {texts[-1]} {unit}",
        ]
        return [
            Quantity(label=label, grade=self.grades[index] if self.grades else None, from_mm=low, to_mm=high)
            for index, (label, low, high) in enumerate(zip(labels, [0.0, *edges], [*edges, None], strict=True))
        ]


def segment_classes(crack: MapCrack, classes: WidthClasses, unit: Unit = "mm") -> list[np.ndarray]:
    """Return, for each branch of a crack, the width class of each segment between two of its points.

    No stretch counts as wider than the crack's greatest width, and a width that the engineer set rescales them all.
    """
    greatest = getattr(crack, f"width_max_{unit}")
    factor = (crack.graded_width_mm or 0) / greatest if unit == "mm" and crack.set_width_mm and greatest else 1
    return [
        classes.index(factor * np.minimum(getattr(along, f"width_{unit}"), greatest))[nearest_stations(points)]
        for points, along in zip(crack.branches, crack.along, strict=True)
    ]


def nearest_stations(points: np.ndarray) -> np.ndarray:
    """Return, for each segment of a branch, the index in its `along` of the nearest measuring point (station)."""
    return np.rint((np.arange(len(points) - 1) + 0.4) / STORED_STEP).astype(int)


def stretch_lengths_mm(crack: MapCrack, classes: WidthClasses) -> np.ndarray:
    """Return the length of a crack's stretches in each width class. They add up to its length."""
    steps = np.concatenate([np.hypot(*np.diff(points, axis=0).T) for points in crack.branches])
    lengths = np.bincount(np.concatenate(segment_classes(crack, classes)), steps, len(classes.limits) + 1)
    return lengths * (crack.length_mm or 0) / (lengths.sum() or 1)


def quantities_of(cracks: Iterable[MapCrack], classes: WidthClasses) -> tuple[Quantity, ...]:
    """Return the quantities of these cracks and candidates (doubtful cracks), which must have lengths in mm."""
    stretches, doubtful, whole, counts = np.zeros((4, len(classes.limits) + 1))
    for crack in cracks:
        if crack.candidate:
            doubtful += stretch_lengths_mm(crack, classes)
            continue
        stretches += stretch_lengths_mm(crack, classes)
        widest = classes.index(crack.graded_width_mm or 0)
        whole[widest] += crack.length_mm
        counts[widest] += 1
    columns = zip(stretches.tolist(), whole.tolist(), counts.astype(int).tolist(), doubtful.tolist(), strict=True)
    return tuple(
        replace(row, **dict(zip(_SUMMED, figures, strict=True)))
        for row, figures in zip(classes.empty_rows(), columns, strict=True)
    )


def summed(faces: Sequence[FaceMap]) -> tuple[Quantity, ...]:
    """Add up the quantities of those faces that have lengths in mm. Classes with other bounds stay apart."""
    by_class = defaultdict(list)
    for row in (row for face in faces if face.unit == "mm" for row in face.quantities):
        by_class[row.from_mm, row.to_mm, row.grade].append(row)

    def sums(rows: list[Quantity]) -> dict[str, Any]:
        return {name: sum(getattr(row, name) for row in rows) for name in _SUMMED}

    return tuple(replace(rows[0], **sums(rows)) for rows in by_class.values())


def by_element(faces: Sequence[FaceMap]) -> tuple[ElementQuantities, ...]:
    """Add up the quantities of each structural element's faces. Faces that name no element are summed together."""
    groups = defaultdict(list)
    for face in faces:
        if face.unit == "mm":
            groups[element_key(face.element or "")].append(face)
    return tuple(
        ElementQuantities(element=group[0].element, faces=tuple(face.name for face in group), quantities=summed(group))
        for group in groups.values()
    )
