"""A face, which is one surface that overlapping photos show, and the place of each photo on it.

The face's plane is the surface seen square on, with x to the right and y down from the top left of all that the photos
show. Its unit is the millimetre if the face has a scale, and otherwise about one pixel of the reference photo.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from crackgauge.registration.transforms import transformed
from crackgauge.results import Unit
from crackgauge.scale import Scale
from crackgauge.scale.model import MIN_NEARNESS, Projection, as_points, centre_px, half_diagonal_px

if TYPE_CHECKING:
    from crackgauge.maps.features import PhotoFacts

_OUTLINE_STEPS = 16  # along each side of a photo
_UNDISTORTING_STEPS = 6
_FARTHEST_RADIUS = 1.5  # a lens model says nothing far outside its photo, whose corners have a radius of 1


@dataclass(frozen=True, eq=False)
class Placement:
    """Maps one photo's pixels to its face's plane, and back.

    Attributes:
        photo: The photo's name in the results.
        projection: The mapping from its pixels to the plane.
        error: How far apart this photo and its neighbours place one point, in the plane's unit. Nine points in ten
            lie nearer. It is 0 for a photo that stands alone.
        scale: The photo's scale by the face, which gives its `relative_error`, or None if the face has no scale.
    """

    photo: str
    projection: Projection
    error: float = 0.0
    scale: Scale | None = None

    @property
    def size_px(self) -> tuple[int, int]:
        """The photo's width and height."""
        return self.projection.size_px

    def to_plane(self, points: ArrayLike) -> np.ndarray:
        """Map (N, 2) pixels to the plane. A pixel that looks at the surface's horizon gives NaN."""
        on_plane = self.projection.to_mm(points)
        on_plane[self.projection.nearness(points) < MIN_NEARNESS] = np.nan
        return on_plane

    def to_photo(self, points: ArrayLike) -> np.ndarray:
        """Map (N, 2) points of the plane to pixels. Points that the photo does not show land outside it."""
        straight = transformed(as_points(points), np.linalg.inv(np.reshape(self.projection.homography, (3, 3))))
        first, second = self.projection.distortion
        if first or second:
            wanted = np.clip(np.hypot(*straight.T), 1e-9, _FARTHEST_RADIUS)
            radius = np.minimum(wanted, 1)
            for _ in range(_UNDISTORTING_STEPS):  # Newton's method
                slope = np.maximum(1 + 3 * first * radius**2 + 5 * second * radius**4, 0.3)
                radius = radius - (radius * (1 + first * radius**2 + second * radius**4) - wanted) / slope
                radius = radius.clip(0, _FARTHEST_RADIUS)
            straight = straight * (radius / wanted)[:, None]
        return straight * half_diagonal_px(self.size_px) + centre_px(self.size_px)

    def shows(self, points: ArrayLike, margin_px: float = 0.0) -> np.ndarray:
        """Tell whether each point of the plane lies in the photo, at least `margin_px` from its edge."""
        pixels = self.to_photo(points) + 0.5
        inside = ((pixels >= margin_px) & (pixels <= np.array(self.size_px) - margin_px)).all(axis=1)
        return inside & (self.projection.nearness(pixels) >= MIN_NEARNESS)

    def resolution(self, points: ArrayLike) -> np.ndarray:
        """Return the size on the plane of the photo's pixels at these (N, 2) pixels, in their coarsest direction."""
        return self.projection.pixel_sizes(points)[:, 1]

    def moved(self, change: np.ndarray) -> "Placement":
        """Return this placement after the plane has been shifted, turned or enlarged by a 3 x 3 matrix."""
        factor = abs(np.linalg.det(change[:2, :2])) ** 0.5
        projection = self.projection.followed_by(change)
        return replace(self, projection=projection, error=self.error * factor)

    @cached_property
    def footprint(self) -> np.ndarray:
        """The outline on the plane of what the photo shows, as the (N, 2) corners of a polygon."""
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * self.size_px - 0.5
        outline = np.linspace(corners[:-1], corners[1:], _OUTLINE_STEPS, endpoint=False, axis=1).reshape(-1, 2)
        nearness = self.projection.nearness(outline)
        # The part of the outline that is too near the horizon moves towards the nearest point.
        is_far, nearest = nearness < 1.01 * MIN_NEARNESS, nearness.argmax()
        share = (nearness[nearest] - 1.01 * MIN_NEARNESS) / (nearness[nearest] - nearness[is_far])
        outline[is_far] = outline[nearest] + share[:, None] * (outline[is_far] - outline[nearest])
        return self.projection.to_mm(outline)


@dataclass(frozen=True)
class FaceScale:
    """Says where a face's millimetres come from.

    Attributes:
        photos: The photos whose own scales give it.
        description: That evidence in words, for a report.
        relative_error: The relative standard deviation of a length, at a typical place on the face.
        warnings: Sentences that say why it is in doubt, such as that two photos' scales disagree.
        disagreements: For each photo whose own scale contradicts the face's, the face's lengths over its own.
    """

    photos: tuple[str, ...]
    description: str
    relative_error: float
    warnings: tuple[str, ...] = ()
    disagreements: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Face:
    """One surface, and the photos that show it. A photo that overlaps no other is a face by itself.

    Attributes:
        name: A name that no other face of the folder has, and that is safe as a file's name.
        element: The structural element (pier, deck) of its photos.
        placements: The place of each photo, by the photo's name.
        reference: The photo that the others were placed around. The plane is about as upright as this photo.
        scale: The source of its millimetres, or None if no photo has a scale or the face is not flat.
        is_flat: False for a round column or a corner. Its placements are then rough, and give no true lengths.
        notes: Sentences for the user, such as why a photo stands alone.
        facts: What was stored of each photo when the face was found, by the photo's name.
    """

    name: str
    element: str | None
    placements: Mapping[str, Placement]
    reference: str
    scale: FaceScale | None = None
    is_flat: bool = True
    notes: tuple[str, ...] = ()
    facts: Mapping[str, "PhotoFacts"] = field(default_factory=dict, repr=False)

    @property
    def photos(self) -> tuple[str, ...]:
        """The names of its photos."""
        return tuple(self.placements)

    @property
    def unit(self) -> Unit:
        """The plane's unit: millimetres if the face has a scale, and otherwise pixels."""
        return "mm" if self.scale else "px"

    @cached_property
    def size(self) -> tuple[float, float]:
        """The width and height of all that the photos show, in the plane's unit."""
        width, height = np.concatenate([placement.footprint for placement in self.placements.values()]).max(axis=0)
        return float(width), float(height)
