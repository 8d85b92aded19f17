"""Measures many photos into a results folder, redoing only what has changed since the last run."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock

import numpy as np

from crackgauge.corrections.kinds import HandScale
from crackgauge.corrections.log import Corrections
from crackgauge.errors import BundleError, ClusterError, CrackgaugeError, PhotoError, ScaleError, SettingsError
from crackgauge.grading import Scheme, innermost_key, lies_in
from crackgauge.photos.folders import page_name, page_number
from crackgauge.photos.photo import Photo, read_header, read_photo
from crackgauge.photos.pixels import open_photo, page_names
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.pipeline.measurer import METHOD_VERSION, Measurer
from crackgauge.pipeline.naming import (
    FoundInputs,
    assign_names,
    drop_superseded,
    for_page,
    list_entries,
    source_of,
    subfolder_of,
)
from crackgauge.pipeline.places import note_place
from crackgauge.pipeline.results_folder import Origin, ResultsFolder, StoredPhoto
from crackgauge.pipeline.settings import FolderSettings, MeasureOptions
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale, ScalePlan, ScaleRequest, photo_scale, plan_scales
from crackgauge.storage import fingerprint, fingerprint_file
from crackgauge.threads import in_threads, one_blas_thread, usable_cores

DrawPictures = Callable[[np.ndarray, PhotoResult], Mapping[str, bytes]]
_LARGE_PX = 60_000_000  # no two photos above this size are in memory together
_MOST_PX_IN_FLIGHT = 2 * _LARGE_PX  # the limit for all smaller photos together
_HASHED_ROW_STEP = 8
_QUICKLY_HASHED_BYTES = 100_000_000
_PHOTOS_OWN_SCALES = ("marker", "georeference", "face")
_NOTHING = StoredPhoto(PhotoResult(), Origin())
_room_for_large = Lock()


@dataclass(frozen=True)
class PhotoJob:
    """One photo to measure.

    Attributes:
        name: Its name in the results.
        path: Its file.
        plan: The sources of scale that the command gives for it.
        subfolder: Its folder below the one that the user gave.
        element: Its structural element (pier, deck), if a table names one. Otherwise the subfolder is the element.
        size_px: Its number of pixels, or 0 if that is not known.
    """

    name: str
    path: Path
    plan: ScalePlan
    subfolder: str | None = None
    element: str | None = None
    size_px: int = 0


@dataclass(frozen=True)
class Recorder:
    """Measures single photos into a results folder.

    A photo that was measured before keeps its scale, structural element, grading scheme and `--at` points, unless the
    command states others.

    Attributes:
        results: The results folder, which the caller has locked with `claimed`.
        measurer: The model and the folder's settings.
        draw_pictures: Returns the picture files to store beside a result, by file suffix.
        options: What the command stated.
        known: The folder's stored photos by file hash, so that a renamed photo keeps its settings too.
    """

    results: ResultsFolder
    measurer: Measurer
    draw_pictures: DrawPictures
    options: MeasureOptions = field(default_factory=MeasureOptions)
    known: Mapping[str | None, StoredPhoto] = field(default_factory=dict)

    def measure(self, job: PhotoJob, fault: PhotoError | None = None) -> PhotoResult:
        """Measure and store one photo, unless its stored result is up to date, and return the result.

        A photo that fails gives a result with `error` set. Only faults that would stop every photo are raised:
        `BundleError`, `ClusterError` and `OSError`. With `fault`, the photo is not measured, but fails for that reason.
        """
        earlier = self.results.lookup(job.name) or _NOTHING
        before, subfolder = earlier.origin, _subfolder(job, earlier.origin)
        source, place = for_page(source_of(job.path), job.name), note_place(job.path, self.results.folder)
        origin = Origin(source=source, place=place, subfolder=subfolder)
        element = job.element or subfolder
        try:
            origin = replace(origin, content=_content_of(job))
            remembered = earlier if before.content == origin.content else self.known.get(origin.content, earlier)
            remembered = _NOTHING if self.options.forget else remembered
            if not job.element and remembered.result.element != remembered.origin.subfolder:
                element = remembered.result.element  # a table or a reviewer gave it
            measurer = self._measurer_for(element, remembered)
            scaled_as = remembered.origin if _keeps_scale(job.plan, remembered.origin) else None
            origin = _keyed(origin, job.plan, scaled_as, measurer, element)
            if not self._still_holds(earlier, job.name, origin):
                if fault:
                    raise fault
                with _room_for_large if job.size_px > _LARGE_PX else nullcontext():
                    return self._measure_anew(job, measurer, element, origin, before, scaled_as)
            if (before.source, before.place) != (source, place):  # the file has moved
                self.results.update(earlier.result, replace(before, source=source, place=place))
            return earlier.result
        except (BundleError, ClusterError, OSError):
            raise
        except Exception as error:
            failed = PhotoResult(file=job.name, error=_cause(error, job.name), element=element)
            if before.finding and not _is_readable(job.path):  # keep the stored result: a drive may be unplugged
                return failed
            # The corrections and the scale that these pixels had still apply once the fault is mended.
            had = before if before.content == origin.content else Origin()
            origin = replace(origin, settings=None, pixels=had.pixels, scale=had.scale, scale_plan=had.scale_plan)
            return self.results.store(failed, {}, origin)

    def _measurer_for(self, element: str | None, remembered: StoredPhoto) -> Measurer:
        """Return a measurer with this photo's scheme and `--at` points: the command's, or else the remembered ones."""
        result, origin = remembered
        key = innermost_key(element, self.measurer.element_schemes)
        is_stated = key in self.options.element_schemes if key else self.options.scheme is not None
        scheme = self.measurer.scheme_of(element)
        if origin.scheme and result.element == element and not is_stated:
            scheme = Scheme.from_record(origin.scheme)
        at = self.options.at or tuple((probe.x, probe.y) for probe in result.probes)
        return replace(self.measurer, scheme=scheme, element_schemes={}, at=at)

    def _still_holds(self, earlier: StoredPhoto, name: str, origin: Origin) -> bool:
        return (
            earlier.origin.settings == origin.settings
            and earlier.origin.corrections == self.results.corrections(origin.content).fingerprint
            and earlier.name == name  # where case is ignored, another spelling finds the same record
            and self.results.is_whole(earlier.origin)
        )

    def _measure_anew(
        self,
        job: PhotoJob,
        measurer: Measurer,
        element: str | None,
        origin: Origin,
        before: Origin,
        scaled_as: Origin | None,
    ) -> PhotoResult:
        photo, corrections = read_photo(job.path, job.name), self.results.corrections(origin.content)
        pixels = f"{photo.camera.size_px} {zlib.crc32(photo.rgb[::_HASHED_ROW_STEP].tobytes())}"
        if before.content != origin.content and not corrections.steps:
            # Writing a star rating or GPS tag into the file changes its hash, but must not lose its corrections.
            corrections = self.results.corrections(before.content)
            corrections = corrections if before.pixels == pixels else corrections.outdated()
            if corrections.steps:
                self.results.write_corrections(origin.content, corrections)
        if scaled_as and (scaled_as.content == origin.content or scaled_as.pixels == pixels):
            scale = _kept_scale(scaled_as, job.plan)
        else:  # an earlier scale, if there was one, belonged to other pixels
            scale, origin = _own_scale(job.plan, photo, corrections), _keyed(origin, job.plan, None, measurer, element)
        is_detected = before.finding and before.finding_key == origin.finding_key
        detection = Detection.from_record(before.finding or {}) if is_detected else measurer.detect(photo)
        result = replace(measurer.conclude(PhotoAnalysis(photo, detection, scale), element, corrections), file=job.name)
        origin = replace(
            origin,
            pixels=pixels,
            corrections=corrections.fingerprint,
            finding=detection.record(),
            scale=scale.record() if scale else None,
        )
        return self.results.store(result, self.draw_pictures(photo.rgb, result), origin)


def _subfolder(job: PhotoJob, before: Origin) -> str | None:
    """Return the subfolder to record for a photo.

    A photo that was measured as part of a larger folder tree keeps its earlier, longer subfolder.
    """
    is_inner = not job.subfolder or (before.subfolder or "").endswith(f"/{job.subfolder}")
    return before.subfolder if is_inner else job.subfolder


def _keyed(
    origin: Origin, plan: ScalePlan, scaled_as: Origin | None, measurer: Measurer, element: str | None
) -> Origin:
    """Return `origin` with the hashes of every input that decides the photo's result, apart from corrections.

    `scaled_as` is the earlier record whose scale the photo keeps, if any.
    """
    plan_key = fingerprint(plan, scaled_as is not None)
    if scaled_as and plan == ScalePlan():
        plan_key = scaled_as.scale_plan or plan_key
    scheme = measurer.scheme.record()
    detection_key = fingerprint(origin.content, measurer.bundle.fingerprint, measurer.sensitivity, METHOD_VERSION)
    settings = fingerprint(detection_key, plan_key, scheme, measurer.at, element)
    return replace(origin, finding_key=detection_key, scale_plan=plan_key, scheme=scheme, settings=settings)


def _keeps_scale(plan: ScalePlan, before: Origin) -> bool:
    """Return whether a photo keeps the scale from an earlier command, because `plan` states no new one."""
    if plan.statements:
        return False
    if before.scale and before.scale["source"] not in _PHOTOS_OWN_SCALES:
        return True
    # A marker's scale also depends on options. Where the record does not say which they were, they may have mattered.
    had_options = before.scale_plan != fingerprint(plan, False) if before.scale_plan else bool(before.scale)
    return plan == ScalePlan() and had_options


def _kept_scale(before: Origin, plan: ScalePlan) -> Scale | None:
    scale = Scale.from_record(before.scale) if before.scale else None
    return replace(scale, base_error=plan.relative_error) if scale and plan.relative_error is not None else scale


def _own_scale(plan: ScalePlan, photo: Photo, corrections: Corrections) -> Scale | None:
    """Return the photo's scale before corrections.

    If that scale is faulty, return None where a reviewer has set another by hand, and otherwise raise `ScaleError`.
    """
    try:
        return photo_scale(plan, photo)
    except ScaleError:
        if any(isinstance(correction, HandScale) for correction in corrections.applied):
            return None
        raise


def _content_of(job: PhotoJob) -> str:
    try:
        if job.path.stat().st_size > _QUICKLY_HASHED_BYTES:
            with open_photo(job.path, job.name):  # refuses an oversized photo before it is read through
                pass
        return for_page(fingerprint_file(job.path), job.name)
    except OSError as error:
        raise PhotoError(f"{job.name} cannot be read: {error.strerror}.") from None


def _is_readable(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.read(1)
        return True
    return False


def _cause(error: Exception, name: str) -> str:
    if isinstance(error, MemoryError):
        return f"There is too little memory for {name}. Close other programs, or cut it into parts."
    return str(error) if isinstance(error, CrackgaugeError) else f"Measuring {name} failed: {type(error).__name__}."


def photos_in_flight(sizes_px: Sequence[int], cores: int) -> int:
    """Return how many photos of these pixel counts to measure at once.

    The network uses every core, but decoding, tracing and writing use one, so more cores need more photos. Small
    photos gain nothing from that, because their time is spent in Python, which runs one thread at a time.
    """
    usual_px = [size_px for size_px in sizes_px if 0 < size_px <= _LARGE_PX] or [_LARGE_PX]
    megapixels = round(sum(usual_px) / len(usual_px) / 1e6)
    return max(min(cores // 2, megapixels, _MOST_PX_IN_FLIGHT // max(usual_px)), 2)


def measure_here(recorder: Recorder, jobs: Sequence[PhotoJob]) -> Iterator[PhotoResult]:
    """Measure photos on this machine's cores, and yield their results in order."""
    count = photos_in_flight([job.size_px for job in jobs], usable_cores())
    with one_blas_thread():
        yield from in_threads(recorder.measure, jobs, count)


MeasureAll = Callable[[Recorder, Sequence[PhotoJob]], Iterator[PhotoResult]]


def _pages(path: Path, name: str) -> list[str]:
    return page_names(path, name) if path.suffix.lower() in (".tif", ".tiff") else [name]


class Batch:
    """One run of `measure` over many photos.

    Before anything is changed, creating it checks the model, the scale, and that each structural element with a
    grading scheme of its own has a photo.

    Args:
        inputs: The files, as `find_inputs` gives them.
        results: The results folder, which the caller has locked with `claimed`.
        options: The command-line options that were given, apart from those for the scale.
        request: The options that set the millimetres per pixel, such as `--distance`.

    Attributes:
        jobs: The photos to measure. Each page of a TIFF is one.
        remembers: Whether the options of an earlier run fill in for those that are unstated.
        warnings: Sentences for the user about the scale table.
        earlier_photos: After `run`, the number of photos from earlier runs that the folder also holds.
    """

    def __init__(
        self, inputs: FoundInputs, results: ResultsFolder, options: MeasureOptions, request: ScaleRequest
    ) -> None:
        self._results, self._options, self._inputs = results, options, inputs
        self._settings = FolderSettings.read(results).with_options(options, results)
        self._measurer = self._settings.measurer(results, options.model)
        _ = self._measurer.bundle.segmenter  # refuses a damaged model
        entries = list_entries(results)
        self.remembers = bool(entries) and not options.forget
        cameras = {
            page: read_header(path, page) for path, given in inputs.photos.items() for page in _pages(path, given)
        }
        plans = plan_scales(request, cameras)
        self.jobs: list[PhotoJob] = []
        for name, path in assign_names(inputs.photos, entries).items():
            for page in _pages(path, inputs.photos[path]):
                own_name, camera = page_name(name, page_number(page)), cameras[page]
                element, size_px = plans.elements.get(page), camera.width_px * camera.height_px
                self.jobs.append(PhotoJob(own_name, path, plans.by_photo[page], subfolder_of(page), element, size_px))
        self.warnings, self.earlier_photos = plans.warnings, 0
        names = {job.name for job in self.jobs}
        self._others = [entry for entry in entries if entry.name not in names]
        self._known = {entry.origin.content: entry for entry in entries}
        self._require_elements(
            {job.element or job.subfolder for job in self.jobs} | {each.result.element for each in entries}
        )

    def _require_elements(self, elements: set[str | None]) -> None:
        """Refuse an `--element-scheme` for a structural element that no photo has, which is probably a typing error."""
        for key in self._options.element_schemes:
            if not any(lies_in(element, key) for element in elements):
                known = ", ".join(sorted(filter(None, elements))[:20]) or "none; use subfolders or --photo-table"
                raise SettingsError(f"--element-scheme: no photo is of the element {key}. The elements are: {known}.")

    def run(self, draw_pictures: DrawPictures, measure_all: MeasureAll = measure_here) -> Iterator[PhotoResult]:
        """Yield each photo's result once it is stored. A photo that fails has an `error`, and the rest go on.

        `measure_all` decides where the photos are measured.
        """
        self._settings.write(self._results)
        self._results.note_passed_over(self._inputs.passed_over)
        recorder = Recorder(self._results, self._measurer, draw_pictures, self._options, self._known)
        measured_contents = set()
        for result in measure_all(recorder, self.jobs):
            if not result.error:
                measured_contents.add(result.content)
            yield result
        self.earlier_photos = drop_superseded(self._results, self._others, measured_contents)
