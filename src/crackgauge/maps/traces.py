"""Lays the cracks of a face's photos on the face, as one table of centreline points with the widths measured there.

Positions and widths are in the face's pixels. A photo's own pixels are called photo pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import shapely
from scipy.ndimage import maximum_filter1d

from crackgauge.cracks import ACCEPTED, DRAWN, EXTENDED, JOINED
from crackgauge.geometry import resample
from crackgauge.geometry.packed import as_complex, unit
from crackgauge.geometry.polyline import arc_lengths
from crackgauge.maps.placement import Placement
from crackgauge.results import CrackResult, PhotoResult
from crackgauge.scale import Scale
from crackgauge.width.estimator import WidthFlag

STEP_PX = 3  # photo pixels between the stored points of a centreline
BORDER_PX = 32  # photo pixels; this near its edge, a photo misses cracks and cuts off their surroundings
_HEADING_POINTS = 4  # a line's direction is taken between the points this far before and after
_PEAK_POINTS = 7  # two views place the same widest spot within this many points
_LEAST_BLUR_PX = 1.0  # the pixel itself limits a sharper photo
_BORDER_PENALTY, _UNSEEN_PENALTY = 1.5, 3.0
# A width with these flags was not read at its point. A view that tells a pit from the opening is as good as any.
_UNSEEN = int(WidthFlag.AT_BORDER | WidthFlag.NOT_MEASURABLE)
_ON_LINE_PX = 4
_BY_A_PERSON = {ACCEPTED, DRAWN, EXTENDED, JOINED}


@dataclass(frozen=True, eq=False)
class View:
    """A photo with its place on a face, whose pixels each measure `step` in the unit of the face's plane."""

    photo: PhotoResult
    placement: Placement
    step: float

    def to_face(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) photo pixels to the face. A pixel that looks at the surface's horizon gives NaN."""
        return self.placement.to_plane(points) / self.step

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        """Map (N, 2) points of the face to photo pixels."""
        return self.placement.to_photo(points * self.step)

    def pixel(self, points: np.ndarray) -> np.ndarray:
        """Return the size on the face of these photo pixels, in their coarsest direction."""
        return self.placement.resolution(points) / self.step

    def region(self, polygon: Sequence | np.ndarray) -> shapely.Geometry:
        """Return the part of the face that the photo shows inside a polygon of photo pixels."""
        in_reach = shapely.Polygon(self.placement.to_photo(self.placement.footprint)).buffer(0)
        inside = shapely.make_valid(shapely.Polygon(polygon)).buffer(0) & in_reach
        bent = inside.segmentize(max(self.photo.size_px) / 16)  # the lens bends a straight side
        return shapely.transform(bent, lambda points: self.placement.projection.to_mm(points) / self.step).buffer(0)

    @property
    def blur_px(self) -> float:
        """The photo's blur in photo pixels."""
        return max(self.photo.blur_px or 0, _LEAST_BLUR_PX)

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The photo's border on the face."""
        return shapely.Polygon(self.placement.footprint / self.step).buffer(0)

    @cached_property
    def examined(self) -> shapely.Geometry:
        """The part of the face that the photo shows, without what a reviewer excluded in it."""
        polygons = [made["polygon"] for made in self.photo.corrections if made["kind"] == "exclusion"]
        return self.outline - shapely.union_all(list(map(self.region, polygons))) if polygons else self.outline

    @cached_property
    def typical_pixel(self) -> float:
        """The size on the face of a photo pixel in the middle of what the photo shows."""
        return float(self.pixel(self.to_photo(shapely.get_coordinates(self.outline.centroid)))[0])

    @cached_property
    def scale(self) -> Scale | None:
        """The scale that the photo's widths were measured with, or else the face's."""
        return Scale.from_record(self.photo.scale) if self.photo.scale else self.placement.scale

    def is_vouched_for(self, crack: CrackResult) -> bool:
        """Return whether a person accepted, drew, gauged or assessed this crack of the photo."""
        if _BY_A_PERSON & set(crack.flags) or crack.reading_mm or crack.set_width_mm or crack.set_grade:
            return True
        if crack.candidate or self._accepted.is_empty:
            return False
        return bool(shapely.contains_xy(self._accepted, np.concatenate(crack.branches)).mean() > 0.5)

    @cached_property
    def _accepted(self) -> shapely.Geometry:
        strip = shapely.MultiLineString(self.lines_of("acceptance")).buffer(_ON_LINE_PX)
        shapely.prepare(strip)
        return strip

    def lines_of(self, kind: str) -> list[np.ndarray]:
        """Return the lines, in photo pixels, of the photo's corrections of one kind: "rejection" or "acceptance"."""
        made = (correction for correction in self.photo.corrections if correction["kind"] == kind)
        return [np.array(branch, float) for correction in made for branch in correction["branches"]]


@dataclass(frozen=True, eq=False)
class Traces:
    """The points of every centreline in a face's photos, line after line and photo after photo.

    Attributes:
        xy: Each point's place on the face.
        in_photo: Its photo pixel.
        heading: The direction of its line, as a complex number of length one.
        view: The index of its photo.
        line: The index of its line.
        crack: The index of its crack among all the photos' cracks and candidates, or -1 on a rejected line.
        pixel: The size of a photo pixel there.
        detour: The crack's measured length, over the length of its stored points' polyline.
        smear: How coarsely the photo shows the width there, by its resolution, slant, blur and border.
        widths: Three columns: the width, and the ends of its 90% interval without the scale's error.
        peaks: The same for the greatest width within a few points. It is 0 where a photo's grade would not count it.
        mm_per_px: The photo's millimetres for one of the face's pixels, or NaN without a scale.
        scale_error: The relative standard deviation of that scale.
        flags: `WidthFlag` bits.
    """

    xy: np.ndarray
    in_photo: np.ndarray
    heading: np.ndarray
    view: np.ndarray
    line: np.ndarray
    crack: np.ndarray
    pixel: np.ndarray
    detour: np.ndarray
    smear: np.ndarray
    widths: np.ndarray
    peaks: np.ndarray
    mm_per_px: np.ndarray
    scale_error: np.ndarray
    flags: np.ndarray

    def __len__(self) -> int:
        return len(self.xy)

    def of_view(self, view: int) -> np.ndarray:
        """Return the indices of one photo's points."""
        return np.arange(*np.searchsorted(self.view, [view, view + 1]))


def trace_table(views: Sequence[View]) -> Traces | None:
    """Return the points of all the views' cracks, candidates and rejected lines, or None if there are none."""
    tables: list[Traces] = []
    cracks = 0
    for index, view in enumerate(views):
        if table := _placed(view, index, cracks, tables[-1].line[-1] + 1 if tables else 0):
            tables.append(table)
        cracks += len(view.photo.all_cracks)
    if not tables:
        return None
    return Traces(*(np.concatenate([getattr(table, column.name) for table in tables]) for column in fields(Traces)))


def _in_photo(view: View) -> list[np.ndarray]:
    """Return an array for each line of a photo, in photo pixels.

    Its columns are x, y, the crack's index, the detour, the width with its interval's two ends, and the flags.
    """
    lines = []
    for index, crack in enumerate(view.photo.all_cracks):
        arcs = list(map(arc_lengths, crack.branches))
        detour = crack.length_px / (sum(arc[-1] for arc in arcs) or 1)
        for points, arc, along in zip(crack.branches, arcs, crack.along, strict=True):
            station = np.interp(arc * detour, along.distance_px, np.arange(len(along.x)))
            rows = along.width_px, along.low_px, along.high_px
            widths = [np.interp(station, np.arange(len(along.x)), row) for row in rows]
            flags = along.flags[station.round().astype(int)]
            lines.append(np.column_stack([points, np.tile([index, detour], (len(arc), 1)), *widths, flags]))
    for line in view.lines_of("rejection"):
        points = resample(line, STEP_PX)
        lines.append(np.column_stack([points, np.tile([-1, 1, 0, 0, 0, 0], (len(points), 1))]))
    return lines


def _placed(view: View, index: int, first_crack: int, first_line: int) -> Traces | None:
    if not (lines := _in_photo(view)):
        return None
    rows = np.concatenate(lines)
    xy, line = view.to_face(rows[:, :2]), np.repeat(np.arange(len(lines)), list(map(len, lines)))
    is_placed = np.isfinite(xy[:, 0])
    if not is_placed.any():
        return None
    line = np.unique((line + np.cumsum(~is_placed))[is_placed], return_inverse=True)[1]
    rows, xy = rows[is_placed], xy[is_placed]
    in_photo, crack, flags = rows[:, :2], rows[:, 2].astype(int), rows[:, 7].astype(np.uint8)

    at = np.arange(len(line))
    before = np.maximum(at - _HEADING_POINTS, np.searchsorted(line, line))
    after = np.minimum(at + _HEADING_POINTS, np.searchsorted(line, line, "right") - 1)
    tangents = in_photo[after] - in_photo[before]
    tangents[~tangents.any(axis=1)] = 1, 0
    across = view.placement.projection.jacobians(in_photo) / view.step
    stretch = np.linalg.norm(across @ tangents[..., None], axis=(1, 2)) / np.linalg.norm(tangents, axis=1)
    across = np.abs(np.linalg.det(across)) / stretch  # a strip's area over its length
    mm_per_px, scale_error = np.full(len(at), np.nan), np.zeros(len(at))
    if view.scale:
        mm_per_px = view.scale.mm_per_px_across(in_photo, tangents) / across
        scale_error = np.nan_to_num(view.scale.relative_error(in_photo))
    widths = rows[:, 4:7] * across[:, None]

    is_at_border = np.minimum(in_photo, view.photo.size_px - in_photo).min(axis=1) < BORDER_PX
    penalty = np.where(flags & _UNSEEN, _UNSEEN_PENALTY, np.where(is_at_border, _BORDER_PENALTY, 1))
    return Traces(
        xy=xy,
        in_photo=in_photo.astype(np.float32),
        heading=unit(as_complex(xy[after] - xy[before])).astype(np.complex64),
        view=np.full(len(at), index, np.int32),
        line=line + first_line,
        crack=np.where(crack < 0, -1, crack + first_crack),
        pixel=view.pixel(in_photo).astype(np.float32),
        detour=rows[:, 3].astype(np.float32),
        smear=(across * view.blur_px * penalty).astype(np.float32),
        widths=widths.astype(np.float32),
        peaks=_peaks(view.photo, crack, line, in_photo, widths, across, mm_per_px).astype(np.float32),
        mm_per_px=mm_per_px,
        scale_error=scale_error.astype(np.float32),
        flags=flags,
    )


def _peaks(
    photo: PhotoResult,
    crack: np.ndarray,
    line: np.ndarray,
    in_photo: np.ndarray,
    widths: np.ndarray,
    across: np.ndarray,
    mm_per_px: np.ndarray,
) -> np.ndarray:
    """Return the greatest width near each point, so that each crack's greatest is the one that its photo gives."""
    peaks = widths.copy()
    for own in np.split(np.arange(len(crack)), np.flatnonzero(np.diff(crack)) + 1):
        if crack[own[0]] < 0:
            continue
        result = photo.all_cracks[crack[own[0]]]
        widest = own[np.linalg.norm(in_photo[own] - result.width_max_at, axis=1).argmin()]
        greatest = np.array([result.width_max_px, *result.width_max_interval_px]) * across[widest]
        if result.width_max_mm and greatest[0] and np.isfinite(mm_per_px[widest]):
            greatest *= result.width_max_mm / mm_per_px[widest] / greatest[0]
        # A stored point that is wider still lies on a stub or a filled stretch, which the photo does not count.
        peaks[own[widths[own, 0] > 1.02 * greatest[0] + 0.01]] = 0
        peaks[own] = np.minimum(peaks[own], greatest)
        peaks[widest] = greatest
    spread = np.arange(len(line)) + line * _PEAK_POINTS  # keeps the filter from reaching into the next line
    padded = np.zeros((spread[-1] + 1, 3))
    padded[spread] = peaks
    return maximum_filter1d(padded, _PEAK_POINTS, axis=0)[spread]
