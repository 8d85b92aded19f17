"""Copies one photo's scale to another that was taken the same way, and updates the copy when its source changes."""

import math
from dataclasses import replace

from crackgauge.corrections import CopiedScale
from crackgauge.corrections.log import Corrections
from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale
from crackgauge.scale.model import centre_px


def can_share_scale(photo: PhotoResult) -> bool:
    """Return whether a scale may be copied from or to this photo.

    It may not if the photo failed, or has a marker, a rectangle or a georeference, which hold for one photo only.
    """
    is_rectangle = photo.scale_source == "rectangle" or (photo.hand_scale or {}).get("kind") == "rectangle_scale"
    return not (photo.error or photo.georeference or photo.scale_source == "marker" or is_rectangle)


def scale_copied_from(photo: PhotoResult) -> str | None:
    """Return the name of the photo whose scale this one uses, if it uses a copy."""
    return (photo.hand_scale or {}).get("source")


def copy_of_scale(source: PhotoResult, target: PhotoResult, cameras: tuple[CameraInfo, CameraInfo]) -> CopiedScale:
    """Return the correction that gives `target` the scale of `source`.

    Args:
        source: The photo that has the scale.
        target: The photo that is to get it.
        cameras: The source's and the target's camera. If either has no data, they are assumed to be alike.

    Raises:
        ScaleError: If the source has no scale to give, or the photos were taken differently.
    """
    if not can_share_scale(target):
        raise ScaleError(f"{target.file} failed, or has a marker, a rectangle or a georeference of its own.")
    if not (figures := _figures_to_copy(source)):
        raise ScaleError(f"{source.file} has no scale to give. Set one by two points or by a pixel's size.")
    if all(camera.has_data for camera in cameras) and cameras[0].setup != cameras[1].setup:
        raise ScaleError(
            f"{target.file} was taken differently ({cameras[1].setup}) from {source.file} ({cameras[0].setup}). "
            "Set its own scale."
        )
    return CopiedScale(source=source.file, size_px=source.size_px, **figures)


def is_outdated(photo: PhotoResult, source: PhotoResult) -> bool:
    """Return whether the scale that `photo` copied from `source` is no longer the one that `source` has."""
    if source.error:  # nothing is known of its scale, so the copy stands
        return False
    figures = _figures_to_copy(source)
    return not figures or not math.isclose(figures["mm_per_px"], (photo.hand_scale or {})["mm_per_px"])


def with_copies_updated(corrections: Corrections, source: PhotoResult) -> Corrections:
    """Return a photo's corrections with each copy of `source`'s scale updated, or removed if that scale is gone.

    The steps are rewritten in place, so that Undo can never bring back a scale that is known to be wrong.
    """
    figures = _figures_to_copy(source)
    copies = {
        step.subject.id
        for step in corrections.steps
        if isinstance(step.subject, CopiedScale) and step.subject.source == source.file
    }
    steps = []
    for step in corrections.steps:
        is_copy = isinstance(step.subject, CopiedScale) and step.subject.id in copies
        if is_copy and figures:
            steps.append(replace(step, subject=step.subject.model_copy(update=figures)))
        elif figures or not (is_copy or (step.action == "remove" and step.subject in copies)):
            steps.append(step)
    return Corrections(tuple(steps))


def _figures_to_copy(source: PhotoResult) -> dict | None:
    """Return the photo's `mm_per_px` and `relative_error`, or None if it has no scale of its own to be copied."""
    if not source.scale or source.scale_source == "face" or not can_share_scale(source) or scale_copied_from(source):
        return None
    scale = Scale.from_record(source.scale)
    return {"mm_per_px": scale.mm_per_px, "relative_error": float(scale.relative_error(centre_px(source.size_px))[0])}
