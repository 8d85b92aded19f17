"""Keeps the map of a results folder up to date. A face is merged again only when one of its photos has changed."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from crackgauge.errors import SettingsError
from crackgauge.grading import Limit, find_scheme
from crackgauge.maps.face_map import map_face
from crackgauge.maps.faces import Face, find_faces
from crackgauge.maps.mosaic import mosaic_file
from crackgauge.maps.quantities import WidthClasses, by_element
from crackgauge.maps.results import CACHE, CrackMap, FaceMap
from crackgauge.maps.scales import share_scales
from crackgauge.pipeline.batch import DrawPictures
from crackgauge.pipeline.results_folder import ResultsFolder, StoredPhoto
from crackgauge.progress import track
from crackgauge.results import as_record
from crackgauge.storage import fingerprint, read_json, write_text

MAP_VERSION = 1  # raise it when the same photos would give another map
MOST_CLASS_LIMITS = 11
_CLASSES = "map_classes"


def remember_classes(results: ResultsFolder, classes: str | Sequence[float]) -> None:
    """Store the width classes that a folder's quantities are counted in.

    Args:
        results: The folder.
        classes: The limits between the classes, as text with a unit such as '0.1, 0.3 mm' or as numbers in
            millimetres. 'scheme' goes back to the limits of the grading scheme.
    """
    limits_mm = None
    if not (isinstance(classes, str) and classes.strip().casefold() == "scheme"):
        try:
            limits_mm = [limit.width_mm for limit in find_scheme(limits=classes).limits]
        except SettingsError as error:
            raise SettingsError(str(error).replace("--limits", "--classes")) from None
        if len(limits_mm) > MOST_CLASS_LIMITS:
            raise SettingsError(f"--classes takes at most {MOST_CLASS_LIMITS} limits, not {len(limits_mm)}.")
    results.remember({_CLASSES: limits_mm})


def update_map(
    results: ResultsFolder,
    draw_pictures: DrawPictures,
    photo_folders: Sequence[Path] = (),
    shows_progress: bool = False,
    on_progress: Callable[[str, int, int], None] = lambda words, done, total: None,
) -> CrackMap:
    """Return the map of a results folder as its photos now are. No output is written.

    Args:
        results: The folder. A face's scale is stored in those of its photos that have none.
        draw_pictures: Draws the stored pictures of a photo that gains a scale.
        photo_folders: Where to look for photos that have moved since they were measured.
        shows_progress: Whether to show progress bars.
        on_progress: Is told what is being done, in words, and how many of how many steps are finished.
    """
    with FileLock(results.folder / f"{CACHE}.lock"):
        faces = find_faces(results, photo_folders, shows_progress, on_progress)
        warnings = share_scales(results, faces, draw_pictures, photo_folders, shows_progress, on_progress)
        limits_mm = results.settings().get(_CLASSES)
        classes = WidthClasses(tuple(map(Limit, limits_mm))) if limits_mm else None
        maps: list[FaceMap] = []
        for face in track(faces, "Merging cracks") if shows_progress else faces:
            on_progress("Merging cracks", len(maps), len(faces))
            picture = mosaic_file(results, face, photo_folders)
            mosaic = picture.relative_to(results.folder).as_posix() if picture else None
            maps.append(replace(_cached_map(results, face, classes), mosaic=mosaic))
        for stale in set((results.folder / CACHE).glob("*.json")) - {_cache_file(results, face) for face in faces}:
            stale.unlink()
    return CrackMap(faces=tuple(maps), elements=by_element(maps), warnings=tuple(warnings))


def _cache_file(results: ResultsFolder, face: Face) -> Path:
    return results.folder / CACHE / f"{fingerprint(face.name)}.json"


def _inputs(photo: StoredPhoto) -> tuple:
    """Return what tells whether a photo's result has changed, without the cost of hashing all its cracks."""
    result = photo.result
    cracks = [(each.id, each.name, each.other_names, each.length_px, each.grade) for each in result.all_cracks]
    return (
        vars(replace(photo.origin, finding=None)),
        result.scale,
        result.grading,
        result.reviewed,
        result.corrections,
        cracks,
    )


def _cached_map(results: ResultsFolder, face: Face, classes: WidthClasses | None) -> FaceMap:
    photos, path = [results.load(name) for name in face.photos], _cache_file(results, face)
    places = [(name, placed.projection, placed.error, placed.scale) for name, placed in face.placements.items()]
    about = face.name, face.element, face.reference, face.scale, face.is_flat, face.notes
    key, numbers = fingerprint(MAP_VERSION, about, places, classes, list(map(_inputs, photos))), {}
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):  # a damaged file is made again
        cached = read_json(path)
        numbers = cached["numbers"]
        if cached["face"]["made_from"] == key:
            return FaceMap.from_record(cached["face"])
    mapped = map_face(face, {photo.name: photo.result for photo in photos}, classes, numbers)
    text = json.dumps({"face": as_record(replace(mapped, made_from=key)), "numbers": numbers}, allow_nan=False)
    write_text(path, text)
    return FaceMap.from_record(json.loads(text)["face"])  # rounded, as it will be when it is read again
