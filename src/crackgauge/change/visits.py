"""The photos, results, scales, map and date of each visit that is compared."""

import base64
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crackgauge.change.alignment import Visit
from crackgauge.change.cache import Cache
from crackgauge.change.results import VisitSummary
from crackgauge.errors import CrackgaugeError, PhotoError, ScaleError, SettingsError
from crackgauge.geometry.polyline import unit_tangents
from crackgauge.grading import Scheme
from crackgauge.maps.placement import Face
from crackgauge.maps.results import MapCrack, read_map
from crackgauge.photos.photo import Photo, read_header, read_photo
from crackgauge.pipeline.inspection import InspectionDetails, read_details
from crackgauge.pipeline.measurer import METHOD_VERSION, Measurer
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.registration.keypoints import Keypoints
from crackgauge.registration.photo_pair import require_size
from crackgauge.registration.transforms import LocalScale
from crackgauge.results import CrackResult, PhotoResult
from crackgauge.scale import Scale, ScaleRequest, find_scale, photo_scale, plan_scales
from crackgauge.storage import fingerprint_bytes, fingerprint_file
from crackgauge.threads import in_threads

SAME_SCALE_WITHIN = 0.05
LONGEST_VISIT_DAYS = 31  # photos that span more have no one date
TrackSteps = Callable[[Sequence[Any], str], Iterable[Any]]
Source = str | os.PathLike | np.ndarray


class PhotoKey(NamedTuple):
    """A photo among all the visits."""

    visit: int
    file: str


class CrackKey(NamedTuple):
    """A crack or candidate (doubtful crack) of one photo, by the id that its visit's report shows."""

    visit: int
    file: str
    id: int

    @property
    def photo(self) -> PhotoKey:
        """The photo that shows it."""
        return PhotoKey(self.visit, self.file)


class VisitPhotos:
    """All that one visit holds. It keeps every photo's result, but the pixels of only the last one read.

    Attributes:
        number: Its place among the visits, from 1.
        role: What messages call it: "BEFORE", "AFTER" or "visit 3".
        folder: Its results folder, or None if it was given as one photo.
        results: The result of each photo that was measured, by the photo's name.
        cracks: The cracks and candidates (doubtful cracks) of all those photos.
        pixels: A hash of each of those photos' pixels.
        errors: Why a photo cannot be used, by its name.
        scales: Each photo's own scale, or else one that the command gave or that an earlier visit lent it.
        schemes: Each photo's grading scheme, which it has even if it was measured without a scale.
        details: Its date and temperature, as far as a person gave them.
    """

    def __init__(
        self, number: int, role: str, read_rgb: Callable[[str], np.ndarray], cache: Cache, folder: Path | None = None
    ) -> None:
        self.number, self.role, self.folder, self._read_rgb, self._cache = number, role, folder, read_rgb, cache
        self.results: dict[str, PhotoResult] = {}
        self.pixels: dict[str, str] = {}
        self.errors: dict[str, str] = {}
        self.scales: dict[str, Scale] = {}
        self.schemes: dict[str, Scheme] = {}
        self.details = read_details(folder) if folder else InspectionDetails()
        self.cracks: dict[CrackKey, CrackResult] = {}
        self._keypoints: dict[str, Keypoints] = {}
        self._keypoint_keys: dict[str, str] = {}
        self._last_read: tuple[str, np.ndarray] | None = None

    def add(self, result: PhotoResult, pixels: str) -> None:
        """Add a photo's result, or replace it."""
        self.results[result.file], self.pixels[result.file] = result, pixels
        self.cracks |= zip(self.keys(result.file), result.all_cracks, strict=True)
        if result.scale and result.file not in self.scales:
            self.scales[result.file] = Scale.from_record(result.scale)
        markers = self.scales[result.file].excluded_polygons if result.scale else ()
        self._keypoint_keys[result.file] = self._cache.key(pixels, markers)

    def keys(self, file: str) -> list[CrackKey]:
        """Return the keys of a photo's cracks and candidates."""
        return [CrackKey(self.number, file, crack.id) for crack in self.results[file].all_cracks]

    def scaled_crack(self, key: CrackKey) -> CrackResult:
        """Return a crack as the visit's report gives it, with millimetres added if its photo got its scale later."""
        crack, scale = self.cracks[key], self.scales.get(key.file)
        return _with_scale(crack, scale) if scale and not self.results[key.file].scale else crack

    def open(self, file: str) -> Visit:
        """Read a photo, and return it with its result. Raises `PhotoError` if its file is gone."""
        if (read := self._last_read) is None or read[0] != file:
            read = self._last_read = file, self._read_rgb(file)
        result = self.results[file]
        if not result.scale and (scale := self.scales.get(file)):
            result = replace(result, scale=scale.record(), mm_per_px=scale.mm_per_px)
        return Visit(read[1], result, self._keypoints.get(file))

    def keypoints(self, track: TrackSteps) -> dict[str, Keypoints]:
        """Return the keypoints of the photos that can be read, and note why the others cannot."""
        if missing := [file for file in self.results if file not in self._keypoints and file not in self.errors]:
            with closing(in_threads(self._read_keypoints, missing)) as finished:
                for _ in track(missing, f"Reading {self.role}"):
                    next(finished)
        return {file: self._keypoints[file] for file in self.results if file in self._keypoints}

    def _read_keypoints(self, file: str) -> None:
        try:
            stored = self._cache.get(self._keypoint_keys[file], "keypoints", partial(self._packed, file))
        except PhotoError as error:
            self.errors[file] = str(error)
            return
        points, descriptors = (base64.b64decode(stored[name]) for name in ("points", "descriptors"))
        self._keypoints[file] = Keypoints(
            np.frombuffer(points, "<f4").reshape(-1, 2),
            np.frombuffer(descriptors, np.uint8).reshape(-1, 128),
            tuple(stored["shape"]),
        )

    def _packed(self, file: str) -> dict[str, Any]:
        found = self.open(file).photo.keypoints
        arrays = {"points": found.points.astype("<f4"), "descriptors": found.descriptors}
        packed = {name: base64.b64encode(each.tobytes()).decode() for name, each in arrays.items()}
        return {"shape": found.shape, **packed}

    @cached_property
    def map_cracks(self) -> Mapping[CrackKey, Sequence[MapCrack]] | None:
        """The cracks on the visit's map that each photo's crack is a part of, or None if it has no map."""
        if not self.folder or not (crack_map := read_map(self.folder)):
            return None
        found: dict[CrackKey, list[MapCrack]] = {}
        for crack in (crack for face in crack_map.faces for crack in face.all_cracks):
            for key in {CrackKey(self.number, source.photo, source.crack_id) for source in crack.sources}:
                if key in self.cracks:
                    found.setdefault(key, []).append(crack)
        return found

    @cached_property
    def faces(self) -> Mapping[str, Face]:
        """The mapped face (a surface that overlapping photos show) of each photo that is on one."""
        from crackgauge.maps.faces import find_faces  # slow to import

        with suppress(CrackgaugeError, OSError):  # an archived visit, whose photos cannot be placed again
            if self.folder and self.map_cracks is not None:
                return {photo: face for face in find_faces(ResultsFolder(self.folder)) for photo in face.photos}
        return {}

    @property
    def days(self) -> tuple[str, str] | None:
        """The first and the last day of the visit, as YYYY-MM-DD, or None if they are unknown."""
        return self.details.inspection_days(result.captured_at for result in self.results.values())

    def summary(self) -> VisitSummary:
        """Return the visit's date, temperature and size."""
        first, last = self.days or (None, None)
        is_dated = first and last and (date.fromisoformat(last) - date.fromisoformat(first)).days <= LONGEST_VISIT_DAYS
        return VisitSummary(
            number=self.number,
            date=first if is_dated else None,
            temperature_c=self.details.temperature_c,
            photos=len({*self.results, *self.errors}),
            is_mapped=self.map_cracks is not None,
        )

    def give_scale(self, request: ScaleRequest, photo_folders: Sequence[Path]) -> None:
        """Give the command's scale to the folder's photos that were measured without one.

        Raises:
            ScaleError: If a photo was measured at another scale.
        """
        if not self.folder or not (request.statements() or request.table):
            return
        results, request = ResultsFolder(self.folder), replace(request, search_marker=False)

        def given() -> dict[str, Any]:
            cameras = {}
            for file in self.results:
                with suppress(PhotoError):
                    cameras[file] = read_header(results.photo_path(file, photo_folders), file)
            plans = plan_scales(request, cameras).by_photo
            scales = {file: find_scale(plans[file], self._read_rgb(file), camera) for file, camera in cameras.items()}
            return {file: scale and scale.record() for file, scale in scales.items()}

        key = self._cache.key(vars(request), request.table and fingerprint_file(request.table), self.pixels)
        if len(records := self._cache.read(key, "scales") or {}) < len(self.results):  # a photo may have come back
            self._cache.write(key, "scales", records := records | given())
        for file, scale in ((file, Scale.from_record(record)) for file, record in records.items() if record):
            if abs(math.log(scale.mm_per_px / self.scales.setdefault(file, scale).mm_per_px)) > SAME_SCALE_WITHIN:
                raise ScaleError(
                    f"{file} was measured at {self.scales[file].mm_per_px:.4g} mm/px, not at the {scale.mm_per_px:.4g} "
                    f"given now. Leave the scale out, with --forget if it was remembered, or measure {self.role} again "
                    "with it."
                )


def _with_scale(crack: CrackResult, scale: Scale) -> CrackResult:
    """Add the length and widths in millimetres to a crack that was measured in pixels, if the scale reaches it."""
    points = np.concatenate(crack.branches)
    local = LocalScale.at(points, np.concatenate([*map(unit_tangents, crack.branches)]), scale)
    if not np.isfinite(local.along + local.across).all():
        return crack
    at_widest = float(local.across[np.linalg.norm(points - crack.width_max_at, axis=1).argmin()])
    low_px, high_px = crack.width_max_interval_px
    return replace(
        crack,
        length_mm=crack.length_px * float(local.along.mean()),
        width_mean_mm=crack.width_mean_px * float(local.across.mean()),
        width_max_mm=crack.width_max_px * at_widest,
        width_max_interval_mm=(low_px * at_widest, high_px * at_widest),
    )


def folder_visit(number: int, role: str, folder: Path, photo_folders: Sequence[Path], cache: Cache) -> VisitPhotos:
    """Read a visit from its results folder. Its photos are read only when they are needed."""
    results = ResultsFolder(folder)

    def read_rgb(file: str) -> np.ndarray:
        return read_photo(results.photo_path(file, photo_folders), file).rgb

    visit = VisitPhotos(number, role, read_rgb, cache, folder)
    for result, origin in results.load_all() if results.settings() else ():
        if result.error:
            visit.errors[result.file] = result.error
        else:
            visit.add(result, str(origin.pixels))
            if scheme := result.grading or origin.scheme:
                visit.schemes[result.file] = Scheme.from_record(scheme)
    if not visit.results and not visit.errors:
        raise SettingsError(
            f"{folder} holds no results. Run `crackgauge measure PHOTOS --out FOLDER` for each visit, "
            "then compare those folders."
        )
    return visit


def photo_visit(
    number: int, role: str, source: Source, request: ScaleRequest, measurer: Measurer, cache: Cache
) -> VisitPhotos:
    """Measure a visit that is given as one photo. It is named without its folders, which no output may disclose."""
    if isinstance(source, np.ndarray):
        name, photo = role, Photo.of_array(source)
    else:
        name = os.fsencode(Path(source).name).decode(errors="replace")
        photo = read_photo(Path(source), name)
    require_size(photo.rgb, name)
    (plan,) = plan_scales(request, {name: photo.camera}).by_photo.values()
    scale, pixels = photo_scale(plan, photo), fingerprint_bytes(photo.rgb.tobytes())
    method = METHOD_VERSION, measurer.bundle.fingerprint, measurer.sensitivity
    key = cache.key(method, pixels, photo.capture.time, scale and scale.record())
    record = cache.get(key, "result", lambda: measurer.measure(photo, scale).record())
    visit = VisitPhotos(number, role, lambda file: photo.rgb, cache)
    visit.add(replace(PhotoResult.from_record(record), file=name), pixels)
    visit.schemes[name] = measurer.scheme
    return visit
