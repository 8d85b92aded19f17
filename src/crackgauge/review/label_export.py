"""Reviewed photos as labels for training: `images/` and `masks/`, with the same names in both."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from crackgauge.corrections import Exclusion
from crackgauge.corrections.log import Corrections
from crackgauge.grading import find_scheme
from crackgauge.photos.no_data import paint_over
from crackgauge.photos.photo import Photo, read_photo
from crackgauge.photos.pixels import encode
from crackgauge.pipeline.finding import Finding
from crackgauge.pipeline.results_folder import NOT_PHOTOS, Origin, ResultsFolder
from crackgauge.pipeline.survey import Survey
from crackgauge.scale import Scale
from crackgauge.storage import write_bytes, write_together


def export_labels(results: ResultsFolder, folder: Path, photo_folders: Sequence[Path] = ()) -> int:
    """Gives their number. A photo that is no longer marked as reviewed leaves the folder."""
    exported = set()
    for record, origin in results.all_stored():
        if record["error"] or origin.content in exported:
            continue
        # With the content in its name, a file is never somebody else's.
        stem = re.sub(r"\W", "_", PurePosixPath(record["file"]).stem)[:40]
        mask_path, image_path = (folder / part / f"{stem}_{origin.content}.png" for part in ("masks", "images"))
        corrections = results.corrections(origin.content)
        if corrections.reviewed is None:
            image_path.unlink(missing_ok=True)
            mask_path.unlink(missing_ok=True)
            continue
        photo = read_photo(results.photo_path(record["file"], photo_folders), record["file"])
        mask = _label(photo, origin, corrections)
        write_bytes(folder / NOT_PHOTOS, b"")
        write_together({mask_path: encode(mask, ".png"), image_path: encode(photo.rgb, ".png")})
        exported.add(origin.content)
    return len(exported)


def _label(photo: Photo, origin: Origin, corrections: Corrections) -> np.ndarray:
    """What the reviewer saw, whatever a later model found. Paints the photo over where a region is excluded."""
    scale = Scale.from_record(origin.scale) if origin.scale else None
    survey = Survey(photo, Finding.from_record(corrections.reviewed or {}), scale)
    mask = np.asarray(survey.outcome(find_scheme(), (), corrections).completed().mask)
    # Nobody said that an excluded region has no cracks, so it must not teach that.
    excluded = np.zeros(mask.shape, np.uint8)
    for correction in corrections.applied:
        if isinstance(correction, Exclusion):
            cv2.fillPoly(excluded, [np.rint(correction.polygon).astype(np.int32)], 1)
    if excluded.any():
        paint_over(photo.rgb, excluded, fringe_px=0)
    return (mask & (excluded == 0)) * np.uint8(255)
