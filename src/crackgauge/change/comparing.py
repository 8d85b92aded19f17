"""Compares two visits, given as two photos or as two results folders."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np

from crackgauge.change.alignment import Alignment, Visit, align
from crackgauge.change.classification import compare_cracks
from crackgauge.change.results import Comparison, CrackChange, PhotoPair, UnpairedPhoto
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.spec import DEFAULT_SENSITIVITY
from crackgauge.errors import PhotoError, ScaleError, SettingsError
from crackgauge.geometry.polyline import unit_tangents
from crackgauge.grading import find_scheme
from crackgauge.photos.exif import CameraInfo
from crackgauge.photos.photo import Photo, read_photo
from crackgauge.pipeline.measurer import Measurer
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.registration.keypoints import Keypoints, PairCoverage, propose_pair, shortlist
from crackgauge.registration.photo_pair import NoOverlap, require_size
from crackgauge.registration.transforms import LocalScale, spread_points
from crackgauge.results import CrackResult
from crackgauge.scale import Scale, ScalePlan, ScaleRequest, find_scale, photo_scale, plan_scales
from crackgauge.threads import one_blas_thread

SAME_SCALE_WITHIN = 0.05
TrackSteps = Callable[[Sequence[Any], str], Iterable[Any]]
Source = str | os.PathLike | np.ndarray


@dataclass(frozen=True, eq=False)
class ComparedPair:
    """The result for one pair of photos. Its `alignment` holds both, so that pictures can be drawn from it."""

    pair: PhotoPair
    cracks: tuple[CrackChange, ...]
    alignment: Alignment


OnPair = Callable[[ComparedPair], None]


def compare_visits(before: Visit, after: Visit) -> ComparedPair:
    """Compare the cracks in two photos, doubtful ones included. Raises `NoOverlap` if they show different places."""
    alignment = align(before, after)
    registration = alignment.registration
    pair = PhotoPair(
        before_file=before.photo.name,
        after_file=after.photo.name,
        before_captured_at=before.result.captured_at,
        after_captured_at=after.result.captured_at,
        mm_per_px=before.scale.mm_per_px if before.scale else None,
        scale=before.scale.description if before.scale else None,
        same_photo=np.array_equal(before.photo.grey, after.photo.grey),
        overlap=float(alignment.both_show(spread_points(before.photo.grey.shape)).mean()),
        zoom=registration.zoom,
        homography=tuple(map(tuple, registration.homography.tolist())),
    )
    return ComparedPair(pair, tuple(compare_cracks(alignment)), alignment)


def _warnings(pairs: Sequence[PhotoPair]) -> tuple[str, ...]:
    warnings = []
    if swapped := next(filter(_is_swapped, pairs), None):
        warnings.append(
            f"By the cameras' clocks, {swapped.before_file} of BEFORE was taken after {swapped.after_file} of AFTER. "
            "If the visits are swapped, new cracks are called gone and no growth is found."
        )
    if twice := {pair.before_file for pair in pairs if pair.same_photo}:
        warnings.append(f"AFTER holds the very same photo as BEFORE for {_some(twice)}, so no change can show there.")
    if unscaled := {pair.before_file for pair in pairs if pair.mm_per_px is None}:
        warnings.append(f"There is no scale for {_some(unscaled)} of BEFORE, so changes there are in pixels.")
    return tuple(warnings)


def _some(names: set[str]) -> str:
    return min(names) + f" and {len(names) - 1} more" * (len(names) > 1)


def _is_swapped(pair: PhotoPair) -> bool:
    if not pair.before_captured_at or not pair.after_captured_at:
        return False
    times = list(map(datetime.fromisoformat, (pair.before_captured_at, pair.after_captured_at)))
    if not all(time.tzinfo for time in times):
        times = [time.replace(tzinfo=None) for time in times]
    return times[0] > times[1]


class _VisitFolder:
    """One visit's results folder. It keeps every photo's keypoints, but the pixels of only the last one read."""

    def __init__(self, visit: Literal["before", "after"], folder: Path, photo_folders: Sequence[Path]) -> None:
        self.visit, self.results, self._photo_folders = visit, ResultsFolder(folder), photo_folders
        self.errors = {photo.file: photo.error for photo in self.results.photos()}
        if not self.results.settings() or not self.errors:
            raise SettingsError(
                f"{folder} holds no results. Run `crackgauge measure PHOTOS --out FOLDER` for each visit, "
                "then compare those two folders."
            )
        self.keypoints: dict[str, Keypoints] = {}
        self.cameras: dict[str, CameraInfo] = {}
        self.plans: dict[str, ScalePlan] = {}
        self._paths: dict[str, Path] = {}
        self._last_read: tuple[str, np.ndarray] | None = None

    def find_all_keypoints(self, track: TrackSteps) -> None:
        for name in track([name for name, error in self.errors.items() if not error], f"Reading {self.visit.upper()}"):
            try:
                self._paths[name] = self.results.photo_path(name, self._photo_folders)
                photo = read_photo(self._paths[name], name)
                self._last_read, self.cameras[name] = (name, photo.rgb), photo.camera
                self.keypoints[name] = Visit(photo.rgb, self.results.photo(name)).photo.keypoints
            except PhotoError as error:
                self.errors[name] = str(error)
        if not self.keypoints:
            raise PhotoError(f"No photo of {self.results.folder} can be used. {next(iter(self.errors.values()))}")

    def open(self, name: str) -> Visit:
        """Read a photo with its result, and give it the command's scale if it was measured without one."""
        if self._last_read is None or self._last_read[0] != name:
            self._last_read = name, read_photo(self._paths[name], name).rgb
        rgb, result = self._last_read[1], self.results.photo(name)
        if name in self.plans and (given := find_scale(self.plans[name], rgb, self.cameras[name])):
            if not result.mm_per_px:
                result = replace(result, scale=given.record(), mm_per_px=given.mm_per_px)
            elif abs(math.log(given.mm_per_px / result.mm_per_px)) > SAME_SCALE_WITHIN:
                raise ScaleError(
                    f"{name} was measured at {result.mm_per_px:.4g} mm/px, not at the {given.mm_per_px:.4g} given "
                    "now. Leave the scale out, with --forget if it was remembered, or measure BEFORE again with it."
                )
        return Visit(rgb, result, self.keypoints[name])

    def left_out(self, name: str) -> tuple[UnpairedPhoto, list[CrackChange]]:
        """Return why a photo was not compared, and a "not covered" entry for each of its graded cracks."""
        reason = self.errors[name] or "No photo of the other visit shows this place."
        result, changes = self.results.photo(name), []
        scale = self.open(name).scale if result.cracks and not result.scale and name in self.plans else None
        for crack in (_with_scale(crack, scale) if scale else crack for crack in result.cracks):
            fields: dict[str, Any] = {f"{self.visit}_file": name, f"{self.visit}_ids": (crack.id,)}
            fields |= {f"width_{self.visit}_px": crack.width_mean_px, f"width_{self.visit}_mm": crack.width_mean_mm}
            fields |= {"length_px": crack.length_px, "length_mm": crack.length_mm, "manual": crack.manual}
            changes.append(CrackChange(change="not_covered", notes=("no_partner",), **fields))
        return UnpairedPhoto(visit=self.visit, file=name, reason=reason), changes


def _with_scale(crack: CrackResult, scale: Scale) -> CrackResult:
    """Add the length and mean width in millimetres to a crack that was measured in pixels, if the scale reaches it."""
    local = LocalScale.at(np.concatenate(crack.branches), np.concatenate([*map(unit_tangents, crack.branches)]), scale)
    length_mm, width_mm = crack.length_px * float(local.along.mean()), crack.width_mean_px * float(local.across.mean())
    return replace(crack, length_mm=length_mm, width_mean_mm=width_mm) if math.isfinite(length_mm + width_mm) else crack


def _compare_folders(
    before: Path, after: Path, request: ScaleRequest, photo_folders: Sequence[Path], on_pair: OnPair, track: TrackSteps
) -> Comparison:
    """Pair the photos of two results folders by what they show, and compare each pair."""
    first, second = folders = _VisitFolder("before", before, photo_folders), _VisitFolder("after", after, photo_folders)
    first.find_all_keypoints(track)
    first.plans = plan_scales(replace(request, search_marker=False), first.cameras).by_photo
    second.find_all_keypoints(track)
    shortlisted = track(shortlist(first.keypoints, second.keypoints), "Pairing")
    found = (propose_pair(names, first.keypoints[names[0]], second.keypoints[names[1]]) for names in shortlisted)
    coverage, refusal = PairCoverage(), None
    pairs: list[PhotoPair] = []
    cracks: list[CrackChange] = []
    for likely in track(sorted(filter(None, found), key=lambda likely: -likely.matches), "Comparing"):
        if coverage.gains_by(likely):
            try:
                compared = compare_visits(first.open(likely.before), second.open(likely.after))
            except NoOverlap as error:
                refusal = refusal or error
                continue
            coverage.add(likely)
            pairs.append(compared.pair)
            cracks += compared.cracks
            on_pair(compared)
    if not pairs:
        raise NoOverlap(f"The photos of {before} do not overlap those of {after}. {refusal or ''}".strip())
    cracks, unpaired = _without_covered(cracks), []
    for visit, folder in enumerate(folders):
        for photo, its_cracks in (folder.left_out(name) for name in folder.errors if not coverage.has(visit, name)):
            unpaired.append(photo)
            cracks += its_cracks
    return _comparison(cracks, pairs, unpaired)


def _comparison(
    changes: Sequence[CrackChange], pairs: Sequence[PhotoPair], unpaired: Sequence[UnpairedPhoto] = ()
) -> Comparison:
    changes = sorted(changes, key=lambda change: change.urgency)
    return Comparison(
        cracks=tuple(change for change in changes if not change.candidate),
        candidates=tuple(change for change in changes if change.candidate),
        pairs=tuple(pairs),
        unpaired=tuple(unpaired),
        warnings=_warnings(pairs),
    )


def _without_covered(cracks: list[CrackChange]) -> list[CrackChange]:
    """Return the changes, without each "not covered" entry whose crack another pair of photos already lists."""
    kept, listed = [], set[tuple[Any, ...]]()
    for crack in sorted(cracks, key=lambda crack: crack.change == "not_covered"):
        names = {("before", crack.before_file, number) for number in crack.before_ids}
        names |= {("after", crack.after_file, number) for number in crack.after_ids}
        if crack.change != "not_covered" or not names <= listed:
            kept.append(crack)
        listed |= names
    return kept


def compare(
    before: Source,
    after: Source,
    mm_per_px: float | None = None,
    *,
    scale: ScaleRequest | None = None,
    model: str | os.PathLike | None = None,
    sensitivity: float | None = None,
    photo_folders: Sequence[str | os.PathLike] = (),
    on_pair: OnPair = lambda compared: None,
    track: TrackSteps = lambda steps, description: steps,
) -> Comparison:
    """Find out which cracks are new, grown, unchanged, gone or not covered since an earlier visit.

    Args:
        before: The earlier photo, as a path or an RGB or grey array; or a folder that `crackgauge measure` wrote.
        after: The later photo, or the later visit's folder.
        mm_per_px: The size of the earlier photo's pixels. Without it the scale comes from `scale` or from the photo
            itself. With no scale, the result is in pixels. The later photo needs no scale.
        scale: Any other source of the earlier photo's scale.
        model: The model bundle that finds the cracks in two photos. The default is the shipped model.
        sensitivity: How readily the model reports a crack, as for `measure`. It applies only to two photos.
        photo_folders: Where to look for photos that have moved since they were measured.
        on_pair: Is called with each pair of photos while their pixels are in memory.
        track: Wraps the long loops, to show progress. It gets the steps and a description.

    Returns:
        Each crack's class and its changes in width and length, the largest growth first.

    Raises:
        NoOverlap: If no photo of one visit shows the same place as a photo of the other.
        CrackgaugeError: If a photo, a folder or an option cannot be used. The message names the cause.
    """
    request = scale or ScaleRequest()
    if mm_per_px is not None:
        request = replace(request, mm_per_px=mm_per_px)
    paths = [Path(source) for source in (before, after) if not isinstance(source, np.ndarray)]
    searched = list(map(Path, photo_folders))
    if missing := [path for path in paths + searched if not path.exists()]:
        raise SettingsError(f"{missing[0]} does not exist.")
    folders = [path for path in paths if path.is_dir()]
    if len(folders) == 1:
        raise SettingsError(f"Only {folders[0]} is a folder. Compare two photos, or two results folders.")
    if folders and (model is not None or sensitivity is not None):
        raise SettingsError("Results folders hold their cracks already. Give --model and --sensitivity to `measure`.")
    with one_blas_thread():
        if folders:
            return _compare_folders(folders[0], folders[1], request, searched, on_pair, track)
        sensitivity = DEFAULT_SENSITIVITY if sensitivity is None else sensitivity
        measurer = Measurer(Bundle(Path(model or SHIPPED)), find_scheme(None, None), sensitivity=sensitivity)
        # A marker in the later photo gives no scale, but must be found because it hides the surface.
        requests = request, ScaleRequest(search_marker=request.search_marker)
        names = _name(before, "BEFORE"), _name(after, "AFTER")
        with ThreadPoolExecutor(2) as pool:
            visits = list(pool.map(_measured, (before, after), names, requests, (measurer, measurer)))
        compared = compare_visits(*visits)
    on_pair(compared)
    return _comparison(compared.cracks, [compared.pair])


def _name(source: Source, role: str) -> str:
    """Return a photo's file name without its folders, which the outputs must not disclose."""
    return role if isinstance(source, np.ndarray) else os.fsencode(Path(source).name).decode(errors="replace")


def _measured(source: Source, name: str, request: ScaleRequest, measurer: Measurer) -> Visit:
    photo = Photo.of_array(source) if isinstance(source, np.ndarray) else read_photo(Path(source), name)
    require_size(photo.rgb, name)
    (plan,) = plan_scales(request, {name: photo.camera}).by_photo.values()
    result = measurer.measure(photo, photo_scale(plan, photo))
    return Visit(photo.rgb, replace(result, file=name, mask=None))
