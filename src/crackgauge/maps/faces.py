"""Groups the photos of a results folder into faces, and places each photo on its face."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from crackgauge.maps.placement import Face, FaceScale, Placement
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.scale import Scale
from crackgauge.scale.model import Projection

__all__ = ["Face", "FaceScale", "Placement", "find_faces"]


def find_faces(results: ResultsFolder, photo_folders: Sequence[Path] = (), shows_progress: bool = False) -> list[Face]:
    """Return the faces of a results folder. Every photo that was measured is on exactly one."""
    faces = []
    for number, photo in enumerate((photo for photo in results.photos() if not photo.error), 1):
        scale = Scale.from_record(photo.scale) if photo.scale else None
        projection = scale.projection if scale else Projection.uniform(1.0, photo.size_px)
        name = re.sub(r"\W+", "-", f"{PurePosixPath(photo.element or 'face').name}-{number}")
        source = FaceScale((photo.file,), scale.description, scale.base_error, scale.warnings) if scale else None
        placement = Placement(photo.file, projection, scale=scale)
        left, top = placement.footprint.min(axis=0)
        placements = {photo.file: placement.moved(np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]))}
        faces.append(Face(name, photo.element, placements, photo.file, source))
    return faces
