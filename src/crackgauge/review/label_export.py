"""Exports reviewed photos as training labels: the folders `images/` and `masks/`, with the same names in both."""

import io
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from crackgauge.corrections import Exclusion
from crackgauge.corrections.log import Corrections
from crackgauge.grading import find_scheme
from crackgauge.photos.photo import Photo, paint_over, read_photo
from crackgauge.photos.pixels import encode
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.pipeline.results_folder import NOT_PHOTOS, Origin, ResultsFolder
from crackgauge.scale import Scale
from crackgauge.storage import write_bytes, write_together

# The grey for "ignore" lies just below half, so a program that simply thresholds the mask sees no crack there.
CRACK_GREY, IGNORED_GREY = 255, 127
_CANDIDATE_MARGIN_PX = 3


def export_labels(results: ResultsFolder, folder: Path, photo_folders: Sequence[Path] = ()) -> int:
    """Write each reviewed photo with its mask, and delete those of photos that are no longer marked as reviewed.

    In a mask, cracks are 255 and sound surface is 0. Doubtful lines (candidates) that were neither accepted nor
    rejected are 127, and the PNG's text field `ignore` says that this value is to be ignored.

    Args:
        results: The results folder.
        folder: Where to write the labels.
        photo_folders: Where to look for photos that have moved since they were measured.

    Returns:
        The number of photos written.
    """
    exported = set()
    for result, origin in results.load_all():
        if result.error or origin.content in exported:
            continue
        # The photo's hash in the name keeps a file from ever overwriting another photo's.
        stem = re.sub(r"\W", "_", PurePosixPath(result.file).stem)[:40]
        mask_path, image_path = (folder / part / f"{stem}_{origin.content}.png" for part in ("masks", "images"))
        corrections = results.corrections(origin.content)
        if corrections.reviewed is None:
            image_path.unlink(missing_ok=True)
            mask_path.unlink(missing_ok=True)
            continue
        photo = read_photo(results.photo_path(result.file, photo_folders), result.file)
        mask = _reviewed_mask(photo, origin, corrections)
        _blank_exclusions(photo.rgb, mask, corrections)
        write_bytes(folder / NOT_PHOTOS, b"")
        write_together({mask_path: _encode_mask(mask), image_path: encode(photo.rgb, ".png")})
        exported.add(origin.content)
    return len(exported)


def _reviewed_mask(photo: Photo, origin: Origin, corrections: Corrections) -> np.ndarray:
    """Return the label mask from the detection that the reviewer saw and corrected, not from a later model's."""
    scale = Scale.from_record(origin.scale) if origin.scale else None
    analysis = PhotoAnalysis(photo, Detection.from_record(corrections.reviewed or {}), scale)
    draft = analysis.draft(find_scheme(), (), corrections)
    mask = np.zeros(photo.rgb.shape[:2], np.uint8)
    for crack in draft.cracks:
        if crack.is_candidate:
            cv2.fillPoly(mask, crack.traced.outlines, IGNORED_GREY)
            cv2.polylines(mask, crack.traced.outlines, True, IGNORED_GREY, 2 * _CANDIDATE_MARGIN_PX)
    mask[draft.completed().mask] = CRACK_GREY
    return mask


def _blank_exclusions(rgb: np.ndarray, mask: np.ndarray, corrections: Corrections) -> None:
    """Paint over excluded regions in place. They may hold cracks, so a model must not learn them as sound surface."""
    excluded = np.zeros(mask.shape, np.uint8)
    for correction in corrections.applied:
        if isinstance(correction, Exclusion):
            cv2.fillPoly(excluded, [np.rint(correction.polygon).astype(np.int32)], 1)
    if excluded.any():
        paint_over(rgb, excluded, fringe_px=0)
        mask[excluded > 0] = 0


def _encode_mask(mask: np.ndarray) -> bytes:
    text, file = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text("ignore", str(IGNORED_GREY))
    Image.fromarray(mask).save(file, "PNG", pnginfo=text, compress_level=1)
    return file.getvalue()
