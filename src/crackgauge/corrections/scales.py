"""Turns the scales that a reviewer set by hand into a photo's scale."""

from collections.abc import Sequence
from dataclasses import replace

from crackgauge.corrections.kinds import CopiedScale, HandScale, ManualScale, TypedScale
from crackgauge.corrections.log import Effect
from crackgauge.errors import ScaleError
from crackgauge.geometry import polyline_length
from crackgauge.photos.photo import Photo
from crackgauge.scale import PixelSize, Rectangle, Scale, TwoPoints, checked_scale, copied_scale


def corrected_scale(
    scales: Sequence[HandScale], photo: Photo, own: Scale | None
) -> tuple[Scale | None, dict[str, Effect]]:
    """Return the last usable scale set by hand, or else the photo's `own`, and each correction's effect by id."""
    effects = {stated.id: Effect(True, "A later scale replaces it.") for stated in scales}
    for stated in reversed(scales):
        try:
            scale = _hand_scale(stated, photo, own)
        except ScaleError as error:
            effects[stated.id] = Effect(False, str(error))
        else:
            instead = f", in place of {own.mm_per_px:.4g}" if own else ""
            return scale, effects | {stated.id: Effect(True, f"{scale.mm_per_px:.4g} mm a pixel{instead}.")}
    return own, effects


def _hand_scale(stated: HandScale, photo: Photo, own: Scale | None) -> Scale:
    """Return the scale that a reviewer's correction sets. `own` is the photo's scale before any correction."""
    camera = photo.camera
    if isinstance(stated, CopiedScale):
        if sorted(stated.size_px) != sorted(camera.size_px):
            raise ScaleError(f"{stated.source} has another size in pixels, so its scale does not hold for this photo.")
        description = f"{stated.mm_per_px:.4g} mm per pixel, copied by hand from {stated.source}"
        return checked_scale(
            copied_scale(stated.mm_per_px, stated.relative_error, camera, description), photo.rgb, camera
        )
    if isinstance(stated, TypedScale):
        scale = PixelSize(stated.mm_per_px).scale(camera)
    elif isinstance(stated, ManualScale):
        scale = TwoPoints((*stated.points[0], *stated.points[1]), stated.distance_mm).scale(camera)
        if own and own.source == "georeference":  # its pixels may be oblong, and it has no tilt
            factor = stated.distance_mm / polyline_length(own.to_mm(stated.points))
            projection, mm_per_px = own.projection.scaled(factor), own.mm_per_px * factor
            scale = replace(scale, projection=projection, mm_per_px=mm_per_px, deviations=())
    else:
        scale = Rectangle(stated.corners, stated.width_mm, stated.height_mm).scale(camera)
    scale = checked_scale(scale, photo.rgb, camera)
    return replace(scale, source="manual", description=f"{scale.description}, set by hand")
