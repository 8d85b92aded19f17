"""Gives one photo's scale to another that was taken alike, and takes it back."""

from crackgauge.corrections import CopiedScale
from crackgauge.errors import ScaleError
from crackgauge.outputs.fields import Fields, scale_source
from crackgauge.photos.camera import Camera
from crackgauge.review.open_photo import OpenPhoto
from crackgauge.scale import Scale
from crackgauge.scale.projection import centre_px


def has_one_scale(photo: Fields) -> bool:
    """Whether its scale is, or would be, one figure. A marker's and an orthophoto's are more, and their own."""
    return not (photo["error"] or photo["georeference"] or scale_source(photo) == "marker")


def copied_scale(source: Fields, target: Fields, cameras: tuple[Camera, Camera]) -> CopiedScale:
    """`cameras` are the source's and the target's. Files with no camera data are taken at the user's word."""
    for photo in (source, target):
        if not has_one_scale(photo):
            raise ScaleError(f"{photo['file']} failed, or has a marker or a georeference, so it shares no scale.")
    if not source["scale"]:
        raise ScaleError(f"{source['file']} has no scale to give. Set it first.")
    if all(camera.has_data for camera in cameras) and cameras[0].setup != cameras[1].setup:
        raise ScaleError(
            f"{target['file']} was taken differently ({cameras[1].setup}) from {source['file']} ({cameras[0].setup}). "
            "Set its own scale."
        )
    scale = Scale.from_record(source["scale"])
    error = float(scale.relative_error(centre_px(source["size_px"]))[0])
    return CopiedScale(
        source=source["file"], size_px=source["size_px"], mm_per_px=scale.mm_per_px, relative_error=error
    )


def take_back(photo: OpenPhoto, source: str) -> None:
    for made in photo.result.corrections:
        if made["kind"] == "copied_scale" and made["source"] == source:
            photo.remove(made["id"])
