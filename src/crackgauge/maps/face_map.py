"""Makes the map of one face from its photos' results: its cracks, grade, quantities, density and other defects."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
import shapely

from crackgauge.geometry.spacing import crack_spacing, pattern_spacing
from crackgauge.grading import Scheme, find_scheme, grade_photo
from crackgauge.maps.cracks import face_cracks
from crackgauge.maps.evidence import DISPUTED
from crackgauge.maps.numbering import Numbers, number_cracks
from crackgauge.maps.placement import Face
from crackgauge.maps.quantities import WidthClasses, quantities_of
from crackgauge.maps.results import FaceMap, MapCrack, MapDefect, Quantity
from crackgauge.maps.traces import View
from crackgauge.results import PhotoResult

_TOUCH_PX = 8
_MOST_OF_FACE = 0.98


def map_face(
    face: Face,
    photos: Mapping[str, PhotoResult],
    classes: WidthClasses | None = None,
    numbers: Numbers | None = None,
) -> FaceMap:
    """Merge the cracks of a face's photos, grade them, and count their quantities.

    Args:
        face: The face, with the place of each photo on it.
        photos: The results of its photos, by name.
        classes: The width classes of the quantities. The default is the limits of the photos' grading scheme.
        numbers: The numbers that the face's cracks were given earlier. It is brought up to date.
    """
    views, mm_per_px = views_of(face, photos)
    gradings = (photos[name].grading for name in (face.reference, *face.photos))
    grading = next(filter(None, gradings), find_scheme().record() if mm_per_px else None)
    scheme = Scheme.from_record(grading) if grading else None
    found = face_cracks(views, mm_per_px, scheme)
    numbered = sorted(zip(number_cracks(found, {} if numbers is None else numbers), found, strict=True))
    found = [replace(crack, id=f"{face.name}-{number}") for number, crack in numbered]
    cracks = tuple(crack for crack in found if not crack.candidate)
    length_px, size_px = sum(crack.length_px for crack in cracks), np.divide(face.size, views[0].step)
    spacing_px = crack_spacing([crack.branches for crack in cracks], size_px.min() if len(views) > 1 else np.inf)
    mapped = FaceMap(
        name=face.name,
        element=face.element,
        photos=face.photos,
        outlines=tuple(shapely.get_coordinates(view.outline.simplify(view.typical_pixel)) for view in views),
        size_px=tuple(size_px.tolist()),
        mm_per_px=mm_per_px,
        is_flat=face.is_flat,
        notes=tuple(dict.fromkeys((*face.notes, *_scale_warnings(face, views), *_notes(found, views)))),
        grading=grading,
        grade_reason="The face has no scale, so its widths are in pixels.",
        length_px=float(length_px),
        spacing_px=spacing_px if face.is_flat else None,
        cracks=cracks,
        candidates=tuple(crack for crack in found if crack.candidate),
        defects=_defects(views, mm_per_px),
        quantities=(Quantity(label="all widths", cracks=len(cracks)),),
    )
    if not scheme:
        return mapped
    classes = classes or WidthClasses.of(scheme)
    if any(view.scale for view in views) and all(crack.along[0].width_mm is not None for crack in found):
        mapped = replace(mapped, classes=asdict(classes))
    if mm_per_px:
        area_mm2 = _area_px2(views) * mm_per_px**2
        free = [line for crack in cracks if not crack.set_grade for line in crack.branches]
        cell_px = pattern_spacing(free, _TOUCH_PX)
        mapped = replace(
            mapped,
            area_mm2=area_mm2,
            length_mm=length_px * mm_per_px,
            density_m_per_m2=1000 * length_px * mm_per_px / area_mm2 if area_mm2 else None,
            spacing_mm=spacing_px and spacing_px * mm_per_px,
            pattern_spacing_mm=cell_px and cell_px * mm_per_px,
            quantities=quantities_of(found, classes),
        )
    return _graded(mapped, scheme, views, _scale_warnings(face, views))


def views_of(face: Face, photos: Mapping[str, PhotoResult]) -> tuple[list[View], float | None]:
    """Return a face's photos with their places, and the millimetres in one of the face's pixels if it has a scale.

    The face's pixels are as large as those in the middle of its reference photo.
    """
    reference, mm_per_px = face.placements[face.reference], None
    if face.scale:
        middle = reference.to_photo(reference.footprint.mean(axis=0))
        mm_per_px = float(f"{reference.resolution(middle)[0]:.6g}")
    contradicted = face.scale.disagreements if face.scale else ()
    photos = {**photos, **{name: _in_pixels(photos[name]) for name in contradicted}}
    return [View(photos[name], placed, mm_per_px or 1.0) for name, placed in face.placements.items()], mm_per_px


def _in_pixels(photo: PhotoResult) -> PhotoResult:
    """Return a photo's result without its own scale, so that its widths are converted by its face's."""
    cracks = [replace(crack, width_max_mm=None) for crack in photo.all_cracks]
    count = len(photo.cracks)
    return replace(
        photo, scale=None, smallest_width_mm=None, cracks=tuple(cracks[:count]), candidates=tuple(cracks[count:])
    )


def _scale_warnings(face: Face, views: Sequence[View]) -> tuple[str, ...]:
    return face.scale.warnings if face.scale else tuple(each for view in views for each in view.photo.scale_warnings)


def _notes(cracks: Sequence[MapCrack], views: Sequence[View]) -> list[str]:
    notes = [
        f"{crack.id} was rejected in one photo, but accepted, drawn or assessed in another, so it stays on the map."
        for crack in cracks
        if DISPUTED in crack.flags
    ]
    notes += [
        f"What the engineer set for {crack.id} covers only a part of it. The rest is up to "
        f"{crack.unassessed_width_mm:.2f} mm wide and still grades it, until it is assessed in its own photos too."
        for crack in cracks
        if crack.unassessed_width_mm
    ]
    for view in views:
        lines = [line for crack in view.photo.cracks for line in crack.branches]
        if lines and np.isnan(view.to_face(np.concatenate(lines))).any():
            notes.append(f"{view.photo.file} sees a part of its cracks too obliquely for them to be mapped from it.")
    return notes


def _area_px2(views: Sequence[View]) -> float:
    photo = views[0].photo
    if len(views) == 1 and photo.georeference and photo.length_per_area_per_mm:  # an orthophoto has blank parts
        return sum(crack.length_mm or 0 for crack in photo.cracks) / photo.length_per_area_per_mm / views[0].step ** 2
    return shapely.union_all([view.examined for view in views]).area


def _coarsest_needed(views: Sequence[View]) -> PhotoResult:
    """Return the poorest photo among the best ones that together show nearly all of the face."""
    ranked = sorted(views, key=lambda view: (view.photo.smallest_width_px or np.inf) * view.typical_pixel)

    def area(last: int) -> float:
        return shapely.union_all([view.outline for view in ranked[: last + 1]]).area

    return ranked[bisect_left(range(len(ranked) - 1), _MOST_OF_FACE * area(len(ranked)), key=area)].photo


def _graded(face: FaceMap, scheme: Scheme, views: Sequence[View], warnings: tuple[str, ...]) -> FaceMap:
    """Grade the face as if it were one photo, as poor as the poorest that it needs. Then allow for map cracking."""
    photo = _coarsest_needed(views)
    if photo.smallest_width_mm is None and face.mm_per_px:
        view = next(view for view in views if view.photo is photo)
        photo = replace(photo, smallest_width_mm=(photo.smallest_width_px or 1) * view.typical_pixel * face.mm_per_px)
    elif photo.smallest_width_mm is None:  # on a face that is not flat, only some photos may have a scale
        photo = next((view.photo for view in views if view.photo.scale), photo)
    excluded_share = min(view.photo.excluded_share for view in views)
    whole = replace(photo, cracks=face.cracks, candidates=face.candidates, excluded_share=excluded_share)
    whole = grade_photo(replace(whole, scale={"warnings": warnings}), scheme)
    face = replace(
        face,
        cracks=cast("tuple[MapCrack, ...]", whole.cracks),
        candidates=cast("tuple[MapCrack, ...]", whole.candidates),
        grade=whole.verdict if whole.verdict_status == "graded" else None,
        grade_rank=whole.verdict_rank,
        borderline=whole.verdict_borderline,
        grade_reason=whole.verdict_reason or "",
    )
    if face.pattern_spacing_mm and (rank := scheme.pattern_rank(face.pattern_spacing_mm)) > (face.grade_rank or 0):
        by_width = f"By width alone it would be {face.grade or 'not assessable'}."
        reason = f"The grade of its map cracking, whose cells measure {face.pattern_spacing_mm:.0f} mm. {by_width}"
        face = replace(face, grade=scheme.labels[rank], grade_rank=rank, grade_reason=reason)
    return face


def _defects(views: Sequence[View], mm_per_px: float | None) -> tuple[MapDefect, ...]:
    """Return the outlined defects on the face. Outlines of one kind that overlap become one defect."""
    by_kind = defaultdict(list)
    for view in views:
        for defect in view.photo.defects:
            by_kind[defect.kind].append((view.region(defect.polygon), view.photo.file, defect))
    defects = []
    for outlined in by_kind.values():
        for part in shapely.get_parts(shapely.union_all([region for region, _, _ in outlined])):
            inside = [each for each in outlined if (each[0] & part).area > 0]
            if not inside:
                continue
            _, photo, first = max(inside, key=lambda each: each[0].area)
            area_mm2, interval = part.area * mm_per_px**2 if mm_per_px else None, None
            if area_mm2 and first.area_mm2 and first.area_interval_mm2:
                interval = tuple(end * area_mm2 / first.area_mm2 for end in first.area_interval_mm2)
            own: dict[str, Any] = {"polygon": np.array(part.exterior.coords)[:-1], "area_px2": part.area}
            note = "\n".join(dict.fromkeys(each.note for _, _, each in inside if each.note))
            own |= {"area_mm2": area_mm2, "area_interval_mm2": interval, "note": note}
            defects.append(MapDefect(**vars(first) | own, photo=photo))
    return tuple(defects)
