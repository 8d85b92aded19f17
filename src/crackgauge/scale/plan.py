"""Choosing each photo's scale from the sources that the user gave and those that the photo holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale.checks import checked_scale
from crackgauge.scale.model import Scale
from crackgauge.scale.rectangle import Rectangle
from crackgauge.scale.sources import (
    CameraDistance,
    PixelSize,
    StatedScale,
    TwoPoints,
    georeference_scale,
    require_positive,
)
from crackgauge.scale.table import PhotoTable, read_photo_table

if TYPE_CHECKING:
    from crackgauge.photos.photo import Photo

AGREEMENT_DEVIATIONS = 3
MAX_ERROR = 0.5
# Where sources agree, the one that assumes least is used.
_PREFERENCE = ("georeference", "marker", "rectangle", "typed", "points", "distance")


@dataclass(frozen=True)
class ScaleRequest:
    """The sources of scale that the user gives for a photo or a batch. The default only looks for a printed marker.

    Attributes:
        mm_per_px: The size of a pixel on the surface.
        points: Two points (x1, y1, x2, y2) in pixels, which lie `known_distance_mm` apart.
        distance_mm: The distance from the lens to the surface.
        sensor_width_mm: The sensor's long side, for use with `distance_mm` if EXIF does not give the sensor's size.
        table: A table that gives each photo its own scale.
        same_for_all: Whether one scale holds even for photos of different sizes or cameras.
        search_marker: Whether to look for a printed marker.
        marker_ruler_mm: The real length of the marker's ruler, if the print is not true to size.
        relative_error: A relative standard deviation that replaces the uniform part of the scale's error.
        corners: Four (x, y) points in order around a rectangle on the surface.
        rectangle_mm: The lengths of that rectangle's sides, starting with the side between the first two corners.
    """

    mm_per_px: float | None = None
    points: tuple[float, float, float, float] | None = None
    known_distance_mm: float | None = None
    distance_mm: float | None = None
    sensor_width_mm: float | None = None
    table: Path | None = None
    same_for_all: bool = False
    search_marker: bool = True
    marker_ruler_mm: float | None = None
    relative_error: float | None = None
    corners: Sequence[Sequence[float]] | None = None
    rectangle_mm: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if (self.points is None) != (self.known_distance_mm is None):
            raise ScaleError("--points and --known-distance go together: two points, and the distance between them.")
        if (self.corners is None) != (self.rectangle_mm is None):
            raise ScaleError("--corners and --rectangle go together: four corners, and the lengths of two sides.")
        if self.sensor_width_mm is not None and self.distance_mm is None and self.table is None:
            raise ScaleError("--sensor-width gives a scale only with --distance, the distance to the surface.")
        if self.marker_ruler_mm is not None:
            require_positive(self.marker_ruler_mm, "--marker-ruler")
        if self.relative_error is not None and not 0 <= self.relative_error <= MAX_ERROR:
            raise ScaleError(f"--scale-error must be from 0% to {MAX_ERROR:.0%}, not {self.relative_error:.0%}.")
        self.statements()

    def statements(self) -> tuple[StatedScale, ...]:
        """Return the sources of scale in this request that apply to every photo, such as a pixel size or a distance."""
        stated: list[StatedScale] = []
        if self.mm_per_px is not None:
            stated.append(PixelSize(float(self.mm_per_px)))
        if self.points is not None and self.known_distance_mm is not None:
            stated.append(TwoPoints(self.points, self.known_distance_mm))
        if self.distance_mm is not None:
            stated.append(CameraDistance(self.distance_mm, self.sensor_width_mm))
        if self.corners is not None and self.rectangle_mm is not None:
            stated.append(Rectangle(tuple((float(x), float(y)) for x, y in self.corners), *self.rectangle_mm))
        return tuple(stated)


@dataclass(frozen=True)
class ScalePlan:
    """The user's sources of scale (`statements`) and marker options for one photo. See `ScaleRequest` for details."""

    statements: tuple[StatedScale, ...] = ()
    search_marker: bool = True
    marker_ruler_mm: float | None = None
    relative_error: float | None = None


@dataclass(frozen=True)
class ScalePlans:
    """The `ScalePlan` of each photo in a batch, with any warnings about the scale table.

    `elements` maps a photo's name to the structural element (such as a pier or deck) that the table gives it.
    """

    by_photo: dict[str, ScalePlan]
    warnings: tuple[str, ...] = ()
    elements: dict[str, str] = field(default_factory=dict)


class _Alternative(NamedTuple):
    """One candidate scale for a photo, with the user's input that gave it, or None if the photo itself did."""

    scale: Scale
    stated: StatedScale | None = None

    @property
    def description(self) -> str:
        return self.scale.description + (f" ({self.stated.origin})" if self.stated and self.stated.origin else "")


def plan_scales(request: ScaleRequest, cameras: Mapping[str, CameraInfo]) -> ScalePlans:
    """Check the user's sources of scale against a batch's metadata, and return the sources for each photo.

    Args:
        request: The sources of scale that the user gave.
        cameras: Each photo's size and metadata, by its name relative to the batch's folder.

    Raises:
        ScaleError: If one scale is given for photos of different sizes or cameras, or the table is unusable.
    """
    common = request.statements()
    if common and not request.same_for_all:
        _require_one_setup(common[0], cameras)
    table = read_photo_table(request.table, cameras, request.sensor_width_mm) if request.table else PhotoTable()
    plan = ScalePlan(common, request.search_marker, request.marker_ruler_mm, request.relative_error)
    by_photo = {name: replace(plan, statements=table.statements.get(name, ()) + common) for name in cameras}
    return ScalePlans(by_photo, tuple(table.warnings), table.elements)


def photo_scale(plan: ScalePlan, photo: "Photo") -> Scale | None:
    """Return a photo's best scale from `plan`, a printed marker or its georeference, or None if it has none."""
    return find_scale(plan, photo.rgb, photo.camera, georeference_scale(photo))


def find_scale(plan: ScalePlan, rgb: np.ndarray, camera: CameraInfo, own: Scale | None = None) -> Scale | None:
    """Return the best of a photo's scales after checking it, or None if the photo has no source of scale.

    Args:
        plan: The photo's plan from `plan_scales`.
        rgb: The upright photo.
        camera: The photo's size and metadata.
        own: The scale that the file itself carries, as an orthophoto does.

    Raises:
        ScaleError: If two sources disagree, or one is implausible or does not fit the photo.
    """
    camera = replace(camera, width_px=rgb.shape[1], height_px=rgb.shape[0])
    found = [_Alternative(stated.scale(camera), stated) for stated in plan.statements]
    if own:
        found.append(_Alternative(own))
    if plan.search_marker:
        from crackgauge.scale.marker import marker_scale  # OpenCV is slow to import

        if by_marker := marker_scale(rgb, camera, plan.marker_ruler_mm):
            found.append(_Alternative(by_marker))
    if not found:
        return None
    if plan.relative_error is not None:
        found = [_Alternative(replace(scale, base_error=plan.relative_error), stated) for scale, stated in found]
    found.sort(key=lambda one: _PREFERENCE.index(one.scale.source))
    for better, other in combinations(found, 2):
        _require_agreement(better, other)
    compared = [found[0], *(other for other in found[1:] if other.stated)]
    best = replace(
        found[0].scale,
        description=", agreeing with ".join(one.description for one in compared),
        options=tuple("--scale-table" if stated.origin else stated.option for _, stated in compared if stated),
        excluded_polygons=tuple(polygon for scale, _ in found for polygon in scale.excluded_polygons),
    )
    return checked_scale(best, rgb, camera)


def _require_agreement(better: _Alternative, other: _Alternative) -> None:
    if other.stated is None:
        return
    mm_per_px, error = other.stated.as_measured_by(better.scale)
    allowed = AGREEMENT_DEVIATIONS * math.hypot(error, other.scale.base_error) + 1e-9
    if abs(math.log(mm_per_px / other.scale.mm_per_px)) > allowed:  # false for NaN, where `better` does not reach
        way_out = ", check the marker's ruler, or ignore the marker" if better.scale.source == "marker" else ""
        raise ScaleError(
            f"Two scales disagree: {other.scale.mm_per_px:.4g} mm/px by {other.description}, "
            f"but {mm_per_px:.4g} mm/px by {better.description}. Correct or drop one{way_out}."
        )


def _require_one_setup(stated: StatedScale, cameras: Mapping[str, CameraInfo]) -> None:
    """Raise a `ScaleError` if one scale is given for photos of different sizes, cameras or lenses.

    Unreadable photos have no size, and are not compared.
    """
    examples = {camera.setup: name for name, camera in reversed(list(cameras.items())) if camera.width_px}
    for first, second in combinations(sorted(examples.values()), 2):
        if not cameras[first].can_share_scale(cameras[second]):
            raise ScaleError(
                f"One {stated.option} is given for photos that were taken or saved differently: "
                f"{first} ({cameras[first].setup}) and {second} ({cameras[second].setup}). Give each photo its own "
                "scale with --scale-table, or add --same-for-all if it really holds for all."
            )
