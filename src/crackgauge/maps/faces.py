"""Groups the photos of a results folder into faces, and places each photo on its face."""

import cmath
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from glob import escape
from itertools import count
from pathlib import Path

import numpy as np

from crackgauge.grading import element_key
from crackgauge.maps.adjustment import Surface
from crackgauge.maps.features import FaceCache, PhotoFacts
from crackgauge.maps.grouping import Group, group_photos
from crackgauge.maps.placement import Face, FaceScale, Placement
from crackgauge.maps.plane import OwnScale, ScaledPlane, projections_of, scale_plane
from crackgauge.maps.scales import own_scale
from crackgauge.maps.workers import OnProgress, Workers
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.registration.transforms import similarity
from crackgauge.scale import Scale
from crackgauge.scale.model import Projection, centre_px, half_diagonal_px
from crackgauge.threads import one_blas_thread

__all__ = ["Face", "FaceScale", "Placement", "find_faces"]

_LONGEST_NAME, _MOST_NAMED = 40, 4
_NOT_FLAT = (
    "This face is not flat: its photos fit no single plane, as on a round column or around a corner. The map gives no "
    "lengths for it, and no scale is carried between its photos. Put each flat side's photos in a folder of its own."
)
_UNREADABLE = "Neither the photo nor its stored picture can be read, so it was not compared with the others."
_NO_OVERLAP = "No part of this photo was recognised in another. Let neighbouring photos overlap by a third or more."
_REFUSALS = {
    "unconfirmed": "Part of it looks like {}, but the surface around that part differs, so the two were not joined.",
    "other cracks": "Its surface looks like that of {}, but the cracks differ, so the two were not joined.",
    "repeats": "It may overlap {}, but the surface's pattern repeats and no crack marks the place. "
    "Take photos that also show something that occurs only once.",
    "misfit": "It seems to overlap {}, but does not fit on one plane with it. If the two meet at a corner, exclude "
    "from each photo the part that lies around the corner, since lengths there are false.",
}


@one_blas_thread()
def find_faces(
    results: ResultsFolder,
    photo_folders: Sequence[Path] = (),
    shows_progress: bool = False,
    on_progress: OnProgress | None = None,
) -> list[Face]:
    """Return the faces of a results folder, in the order of their first photos' names.

    Every photo that was measured is on exactly one face. Photos of different structural elements are never on the
    same. Matches are cached in the folder, so a correction or a new scale matches no photo again.

    Args:
        results: The results folder.
        photo_folders: Where to look for photos that have moved since they were measured.
        shows_progress: Whether to show progress bars.
        on_progress: Is told what is being done, in words, and how many of how many steps are finished.
    """
    photos = [PhotoFacts.of(stored) for stored in results.load_all() if not stored.result.error]
    by_element = defaultdict(list)
    for photo in photos:
        by_element[element_key(photo.element or "")].append(photo)
    cache = FaceCache(results, photo_folders)
    grouped = group_photos(list(by_element.values()), cache, Workers(shows_progress, on_progress))
    faces = []
    for of_element, groups in zip(by_element.values(), grouped, strict=True):
        copies = defaultdict(list)
        for photo in of_element:
            copies[photo.key].append(photo)
        faces += [_face(group, copies) for group in groups]

    position = {photo.name: index for index, photo in enumerate(photos)}
    faces = [
        replace(
            face, placements={name: face.placements[name] for name in sorted(face.photos, key=position.__getitem__)}
        )
        for face in faces
    ]
    return _named(sorted(faces, key=lambda face: position[face.photos[0]]), cache)


def _named(faces: Sequence[Face], cache: FaceCache) -> list[Face]:
    """Name faces after their elements, as "pier-1". A name stays with the face that has most of its earlier photos."""
    stems = [
        re.sub(r"[\W_]+", "-", element_key(face.element or ""))[-_LONGEST_NAME:].strip("-") or "face" for face in faces
    ]
    keys = [
        [f"{stem} {photo.content}" for photo in face.facts.values()] for face, stem in zip(faces, stems, strict=True)
    ]
    earlier, names = cache.read("names"), dict[int, str]()
    claims = Counter((index, earlier[key]) for index, own in enumerate(keys) for key in own if key in earlier)
    taken = set()
    for (index, name), _ in claims.most_common():
        if index not in names and name not in taken and re.fullmatch(rf"{stems[index]}-\d+", str(name)):
            taken.add(names.setdefault(index, name))
    numbers = defaultdict[str, count](lambda: count(1))
    for index, stem in enumerate(stems):
        while index not in names:
            if (name := f"{stem}-{next(numbers[stem])}") not in taken:
                names[index] = name
    if (current := {key: names[index] for index, own in enumerate(keys) for key in own}) != earlier:
        cache.write("names", current)
        for name in set(map(str, earlier.values())) - set(current.values()):
            cache.keep_only(f"mosaics/{escape(Path(name).name)}.*.jpg", set())
    return [replace(face, name=names[index]) for index, face in enumerate(faces)]


def _face(group: Group, copies: Mapping[str, Sequence[PhotoFacts]]) -> Face:
    """Return a group of photos as a face, still without a name. `copies` holds the photos of each key."""
    members, surface = [copies[key] for key in group.keys], group.surface
    own: dict[int, OwnScale] = {}
    names = [photos[0].name for photos in members]
    for index, photos in enumerate(members):
        if scaled := [(given, photo.name) for photo in photos if (given := own_scale(photo))]:
            own[index], names[index] = min(scaled, key=lambda each: each[0].rank)

    sizes_px, source = [photos[0].size_px for photos in members], None
    scales: Sequence[Scale | None] = [None] * len(members)
    if surface is None and own:
        alone = own[0].scale
        source = FaceScale((names[0],), alone.description, _typical_error([alone]), alone.warnings)
        projections, scales = [alone.projection], [alone]
    elif surface is None:
        projections = [Projection.uniform(1.0, sizes_px[0])]
    elif own and surface.is_flat:
        plane = scale_plane(surface, sizes_px, own)
        source, scales = _described(plane, own, names)
        projections = [scale.projection for scale in plane.scales]
    else:
        projections = projections_of(surface, sizes_px)

    placements = {}
    for index, (photos, projection, scale) in enumerate(zip(members, projections, scales, strict=True)):
        error = surface.errors[index] * half_diagonal_px(projection.size_px) * abs(_step(projection)) if surface else 0
        for photo in photos:
            is_copied = scale and scale.source != "face" and photo.name != names[index]
            of_copy = replace(scale, source="face", options=()) if scale and is_copied else scale
            placements[photo.name] = Placement(photo.name, projection, float(error), of_copy)
    reference = surface.reference if surface else 0
    return Face(
        "",
        members[0][0].element,
        _laid_out(placements, projections, surface, is_in_mm=source is not None),
        names[reference],
        source,
        surface is None or surface.is_flat,
        _notes(group, copies),
        {photo.name: photo for photos in members for photo in photos},
    )


def _step(projection: Projection) -> complex:
    """Return the size and direction on the plane of one pixel's step to the right, at the photo's centre."""
    (a, b), (c, d) = projection.jacobians(centre_px(projection.size_px))[0]
    return cmath.rect(math.sqrt(abs(a * d - b * c)), math.atan2(c - b, a + d))


def _laid_out(
    placements: Mapping[str, Placement], projections: Sequence[Projection], surface: Surface | None, is_in_mm: bool
) -> dict[str, Placement]:
    """Turn the plane as upright as most of its photos, give it its unit, and put its origin at the top left."""
    factor = 1 + 0j
    if surface:
        steps = np.array(list(map(_step, projections)))
        directions = steps / abs(steps)
        is_alike = (directions[:, None] * directions.conj()).real > math.cos(math.radians(20))
        usual = directions[is_alike[is_alike.sum(axis=1).argmax()]].sum()
        factor = abs(usual) / usual / (1 if is_in_mm else abs(steps[surface.reference]))
    corner = (np.concatenate([each.footprint for each in placements.values()]) @ [1, 1j]) * factor
    change = similarity(factor, -complex(corner.real.min(), corner.imag.min()))
    return {name: placement.moved(change) for name, placement in placements.items()}


def _described(plane: ScaledPlane, own: Mapping[int, OwnScale], names: Sequence[str]) -> tuple[FaceScale, list[Scale]]:
    """Put into words where a plane's scale comes from and why it is in doubt, for the face and for each photo."""
    doubts = [warning for photo in plane.sources for warning in own[photo].scale.warnings]
    sources = _listed(names[photo] for photo in plane.sources)
    if not plane.is_settled:
        ratios = [1, *plane.disagreements.values()]
        doubts.append(
            f"The scales of {sources} disagree by up to {max(ratios) / min(ratios) - 1:.0%}, as when one figure is "
            "given for photos from different distances. The face has their mean. "
            "Give one photo a marker or a known length, and the others no scale."
        )
    warnings = tuple(dict.fromkeys(doubts))
    scales = []
    for scale, nearest, hops in zip(plane.scales, plane.nearest, plane.hops.tolist(), strict=True):
        way = f"carried over {hops:.0f} overlap{'s' * (hops != 1)} from {names[nearest]}"
        scales.append(replace(scale, description=f"{way} ({own[nearest].scale.description})", warnings=warnings))
    if plane.is_settled and plane.disagreements:
        differing = _listed(f"{names[photo]} ({1 / ratio - 1:+.0%})" for photo, ratio in plane.disagreements.items())
        warnings += (f"The scale of {differing} disagrees with that of {sources}, and the map does not use it.",)
    evidence = _listed(dict.fromkeys(own[photo].scale.description for photo in plane.sources))
    source = FaceScale(
        tuple(sorted(names[photo] for photo in plane.sources)),
        f"{evidence}, in {sources}",
        _typical_error(scales),
        warnings,
        {names[photo]: ratio for photo, ratio in plane.disagreements.items()},
    )
    return source, scales


def _typical_error(scales: Sequence[Scale]) -> float:
    some = scales[:: len(scales) // 20 + 1]
    return float(np.median([scale.relative_error(scale.covered_grid()[::50]).mean() for scale in some]))


def _listed(parts: Iterable[str]) -> str:
    *first, last = words = sorted(parts)
    if len(words) > _MOST_NAMED:
        first, last = words[: _MOST_NAMED - 1], f"{len(words) - _MOST_NAMED + 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def _notes(group: Group, copies: Mapping[str, Sequence[PhotoFacts]]) -> tuple[str, ...]:
    """Return sentences that say why a face is not flat, or why it was not joined to another."""
    if group.is_unreadable:
        return (_UNREADABLE,)
    notes = [_NOT_FLAT] if group.surface and not group.surface.is_flat else []
    if group.refused and not (group.surface and group.refused[1] == "unconfirmed"):
        notes.append(_REFUSALS[group.refused[1]].format(copies[group.refused[0]][0].name))
    elif group.surface is None and len(copies) > 1:
        notes.append(_NO_OVERLAP)
    return tuple(notes)
