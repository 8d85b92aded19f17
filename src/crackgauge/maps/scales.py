"""Stores a face's scale in the results of its photos, so that those without a scale of their own are graded too.

Such a scale has the source "face". It is derived and never counts as a photo's own, so it follows a source that is
changed or removed. A photo whose own scale contradicts its face keeps that scale, with a warning and a larger error.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crackgauge.errors import CrackgaugeError
from crackgauge.grading import Scheme
from crackgauge.maps.features import PhotoFacts
from crackgauge.maps.placement import Face
from crackgauge.maps.plane import OwnScale
from crackgauge.maps.workers import OnProgress, Workers
from crackgauge.photos.photo import read_photo
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.registration.transforms import spread_points
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale

_CONTRADICTED = "The overlap with other photos contradicts this photo's scale"
_NINETY_PERCENT = 1.645  # standard deviations
_SAME_SIZE, _SAME_ERROR = 0.002, 0.1  # a smaller relative change is not worth measuring a photo again
_LARGE_PX = 60_000_000


def own_scale(photo: PhotoFacts) -> OwnScale | None:
    """Return the scale that a photo has by itself, without anything that its face has added."""
    if not (scale := _without_face(photo.scale)):
        return None
    is_measured = scale.source == "georeference" or not scale.is_uniform or photo.hand_scale_kind == "scale"
    rank = 0 if is_measured or scale.source == "points" else 2 if photo.hand_scale_kind == "copied_scale" else 1
    return OwnScale(scale, rank)


def _without_face(record: dict[str, Any] | None) -> Scale | None:
    if not record or record["source"] == "face":
        return None
    scale = Scale.from_record(record)
    if scale.warnings and scale.warnings[-1].startswith(_CONTRADICTED):
        return replace(scale, warnings=scale.warnings[:-1], deviations=scale.deviations[:-1])
    return scale


def _contradicted(scale: Scale, ratio: float) -> Scale:
    """Return a scale with a warning, and with an interval that reaches lengths `ratio` times as great."""
    warning = (
        f"{_CONTRADICTED}: by theirs, its lengths would be {abs(ratio - 1):.0%} {'greater' if ratio > 1 else 'less'}. "
        "Give one photo a marker or a known length, and the others no scale."
    )
    moved = scale.projection.scaled(1 + (round(ratio, 2) - 1) / _NINETY_PERCENT)
    return replace(scale, warnings=(*scale.warnings, warning), deviations=(*scale.deviations, moved))


def share_scales(
    results: ResultsFolder,
    faces: Sequence[Face],
    draw_pictures: Callable[[np.ndarray, PhotoResult], Mapping[str, bytes]],
    photo_folders: Sequence[Path] = (),
    shows_progress: bool = False,
    on_progress: OnProgress | None = None,
) -> list[str]:
    """Bring every photo's stored scale up to date with its face, and measure and grade again those that change.

    Args:
        results: The results folder.
        faces: Its faces, as `find_faces` has just given them.
        draw_pictures: Returns the picture files to store beside a result, by file suffix.
        photo_folders: Where to look for photos that have moved since they were measured.
        shows_progress: Whether to show a progress bar.
        on_progress: Is told what is being done, in words, and how many of how many photos are finished.

    Returns:
        A sentence for each photo that could not be measured again, such as one whose file is gone.
    """
    changes: list[tuple[PhotoFacts, Scale | None]] = []
    for face in faces:
        for name, placement in face.placements.items():
            photo = face.facts[name]
            if photo.hand_scale_kind:  # which hides the stored scale
                continue
            if (wanted := _without_face(photo.stored_scale)) is None:
                wanted = placement.scale
            elif face.scale and name in face.scale.disagreements:
                wanted = _contradicted(wanted, face.scale.disagreements[name])
            if not _is_same(wanted, Scale.from_record(photo.stored_scale) if photo.stored_scale else None):
                changes.append((photo, wanted))

    def rescale(change: tuple[PhotoFacts, Scale | None]) -> str | None:
        try:
            _rescale(results, change[0].name, change[1], draw_pictures, photo_folders)
        except CrackgaugeError as error:
            return f"{change[0].name} is not graded by the present scale of its face. {error}"
        return None

    large = [change for change in changes if math.prod(change[0].size_px) > _LARGE_PX]  # one at a time
    usual = [change for change in changes if math.prod(change[0].size_px) <= _LARGE_PX]
    notes = Workers(shows_progress, on_progress).map(rescale, usual, "Scaling photos")
    return list(filter(None, [*notes, *map(rescale, large)]))


def _is_same(wanted: Scale | None, stored: Scale | None) -> bool:
    if wanted is None or stored is None or wanted.source != "face":
        return wanted == stored
    if (wanted.source, wanted.description, wanted.warnings) != (stored.source, stored.description, stored.warnings):
        return False
    grid = spread_points(wanted.projection.size_px[::-1], 3)
    return np.allclose(wanted.mm_per_px_range(grid), stored.mm_per_px_range(grid), _SAME_SIZE, 0, True) and np.allclose(
        wanted.relative_error(grid), stored.relative_error(grid), _SAME_ERROR, 0, True
    )


def _rescale(
    results: ResultsFolder,
    name: str,
    scale: Scale | None,
    draw_pictures: Callable[[np.ndarray, PhotoResult], Mapping[str, bytes]],
    photo_folders: Sequence[Path],
) -> None:
    """Measure a photo's stored detection again under another scale, with its corrections, and store the result."""
    photo = read_photo(results.photo_path(name, photo_folders), name)
    earlier, origin = results.load(name)
    analysis = PhotoAnalysis(photo, Detection.from_record(origin.finding or {}), scale)
    corrections, at = results.corrections(origin.content), [(probe.x, probe.y) for probe in earlier.probes]
    result = analysis.draft(Scheme.from_record(origin.scheme or {}), at, corrections).completed()
    result = replace(result, file=name, element=earlier.element)
    origin = replace(origin, scale=scale.record() if scale else None, corrections=corrections.fingerprint)
    results.store(result, draw_pictures(photo.rgb, result), origin)
