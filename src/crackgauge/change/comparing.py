"""Compares any number of visits, given as photos or as results folders."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from crackgauge.change.cache import Cache
from crackgauge.change.families import find_families
from crackgauge.change.history import crack_histories, point_histories
from crackgauge.change.naming import Naming
from crackgauge.change.pairs import OnPair, Pairing, PairResult
from crackgauge.change.results import Comparison, CrackChange, PhotoPair, UnpairedPhoto
from crackgauge.change.sightings import PhotoNetwork
from crackgauge.change.visits import PhotoKey, Source, TrackSteps, VisitPhotos, folder_visit, photo_visit
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.spec import DEFAULT_SENSITIVITY
from crackgauge.errors import SettingsError
from crackgauge.grading import find_scheme
from crackgauge.pipeline.measurer import Measurer
from crackgauge.scale import ScaleRequest
from crackgauge.storage import read_json, write_json
from crackgauge.threads import one_blas_thread

GIVEN_DETAILS = "visit-details.json"
_TELLING_DEGREES = 8  # a difference in temperature that can move a crack by more than a comparison's uncertainty


def compare(
    before: Source,
    after: Source,
    *later: Source | float | None,
    mm_per_px: float | None = None,
    scale: ScaleRequest | None = None,
    model: str | os.PathLike | None = None,
    sensitivity: float | None = None,
    photo_folders: Sequence[str | os.PathLike] = (),
    dates: Mapping[int, Any] | None = None,
    temperatures: Mapping[int, Any] | None = None,
    on_pair: OnPair = lambda compared: None,
    track: TrackSteps = lambda steps, description: steps,
    cache: Cache | None = None,
) -> Comparison:
    """Find out which cracks are new, grown, unchanged, gone or not covered, and follow each over the visits.

    Args:
        before: The first visit: a folder that `crackgauge measure` wrote, or a photo as a path or an RGB or grey array.
        after: The second visit.
        later: Any further visits, in order. A number at the end is taken for `mm_per_px`.
        mm_per_px: The size of the first visit's pixels. Without it the scale comes from `scale` or from the photo
            itself. With no scale, the result is in pixels. Later visits need no scale.
        scale: Any other source of the first visit's scale.
        model: The model bundle that finds the cracks in single photos. The default is the shipped model.
        sensitivity: How readily the model reports a crack, as for `measure`. It applies only to single photos.
        photo_folders: Where to look for photos that have moved since they were measured.
        dates: Dates by a visit's number, such as `{1: "2026-05-03"}`, in place of those that the visits hold.
        temperatures: Temperatures in the same way, in degrees Celsius or as text such as "54 F".
        on_pair: Is called with each pair of photos that is computed, while their pixels are in memory.
        track: Wraps the long loops, to show progress. It gets the steps and a description.
        cache: Keeps finished pairs. If it has a folder, the cracks' names are stored there and in the visits' folders.
            Otherwise stored names are used, but nothing is written.

    Returns:
        Each crack's latest change, the largest growth first, and its history.

    Raises:
        NoOverlap: If no photo of one visit shows the same place as a photo of another.
        CrackgaugeError: If a photo, a folder or an option cannot be used. The message names the cause.
    """
    sources: list[Any] = [before, after, *later]
    if later and isinstance(later[-1], Real | None):
        mm_per_px = sources.pop() if mm_per_px is None else mm_per_px
    request, cache = scale or ScaleRequest(), cache or Cache()
    if mm_per_px is not None:
        request = replace(request, mm_per_px=mm_per_px)
    with one_blas_thread():
        visits = _read_visits(sources, request, model, sensitivity, list(map(Path, photo_folders)), cache)
        given = _give_details(visits, {"inspected_on": dates or {}, "temperature": temperatures or {}}, cache.folder)
        pairing = Pairing(visits, cache, on_pair, track)
        pairing.require_partners(visits)
        naming = Naming(visits, pairing.pairs, cache.folder)
        unpaired, uncovered = _left_out(visits, pairing.pairs)
        families = find_families(visits, pairing.pairs, uncovered)
    network, summaries = PhotoNetwork(visits, pairing.pairs), tuple(visit.summary() for visit in visits)
    pairs, last = [paired.pair for paired in pairing.pairs], len(visits)
    warnings = [*_date_warnings(visits, pairs), *_photo_warnings(visits, pairs), *naming.warnings]
    if cache.folder:
        if given:
            write_json(cache.folder / GIVEN_DETAILS, given)
        warnings += (
            f"The folder of {visit.role} cannot be written to, so its own report does not get the cracks' names. "
            "They are kept with the other visits and with this comparison."
            for visit in naming.save()
        )
    changes: list[CrackChange] = []
    for family in (family for family in families if last in family.changes):
        merged = family.changes[last]
        is_mapped = any(visits[number - 1].map_cracks is not None for number in (merged.before_visit, last))
        changes += [merged] if is_mapped else family.parts[last]
    changes.sort(key=lambda change: change.urgency)
    return Comparison(
        cracks=tuple(change for change in changes if not change.candidate),
        candidates=tuple(change for change in changes if change.candidate),
        pairs=tuple(pairs),
        unpaired=tuple(unpaired),
        warnings=tuple(warnings),
        visits=summaries,
        register=crack_histories(network, families, summaries),
        points=point_histories(network, families, summaries),
        structure=next(filter(None, (visit.details.structure for visit in visits[::-1])), None),
    )


def _read_visits(
    sources: Sequence[Source],
    request: ScaleRequest,
    model: str | os.PathLike | None,
    sensitivity: float | None,
    photo_folders: Sequence[Path],
    cache: Cache,
) -> list[VisitPhotos]:
    paths = [Path(source) for source in sources if not isinstance(source, np.ndarray)]
    if missing := [path for path in [*paths, *photo_folders] if not path.exists()]:
        raise SettingsError(f"{missing[0]} does not exist.")
    numbers = range(1, len(sources) + 1)
    roles = ["BEFORE", "AFTER"] if len(sources) == 2 else [f"visit {number}" for number in numbers]
    if folders := [path for path in paths if path.is_dir()]:
        if len(folders) < len(sources):
            raise SettingsError(
                f"{folders[0]} is a folder, but another visit is a photo. Compare two photos, or two results folders, "
                "or more of one kind."
            )
        if model is not None or sensitivity is not None:
            raise SettingsError(
                "Results folders hold their cracks already. Give --model and --sensitivity to `measure`."
            )
        visits = [folder_visit(*each, photo_folders, cache) for each in zip(numbers, roles, folders, strict=True)]
        visits[0].give_scale(request, photo_folders)
        return visits
    sensitivity = DEFAULT_SENSITIVITY if sensitivity is None else sensitivity
    measurer = Measurer(Bundle(Path(model or SHIPPED)), find_scheme(None, None), sensitivity=sensitivity)

    def measured(number: int) -> VisitPhotos:
        # A marker in a later photo must be found too, because it hides the surface.
        own = request if number == 1 else ScaleRequest(search_marker=request.search_marker)
        return photo_visit(number, roles[number - 1], sources[number - 1], own, measurer, cache)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(measured, numbers))


def _give_details(
    visits: Sequence[VisitPhotos], stated: Mapping[str, Mapping[int, Any]], folder: Path | None
) -> dict[str, dict[str, str]]:
    """Give the visits the dates and temperatures that were stated now or earlier, and return them all for storing.

    They are stored by a visit's first photo, so that they stay with the visit if the order changes.
    """
    given: dict[str, dict[str, str]] = {}
    with suppress(FileNotFoundError, ValueError):
        given = read_json(folder / GIVEN_DETAILS) if folder else {}
    keys = {visit.number: next(iter(visit.pixels.values()), "") for visit in visits}
    for name, values in stated.items():
        for number, value in values.items():
            if number not in keys:
                raise SettingsError(f"There is no visit {number}. The visits are numbered from 1 to {len(visits)}.")
            text = value.date().isoformat() if isinstance(value, datetime) else str(value)
            typed = visits[0].details.changed({name: text})  # so that "today" is stored as a date
            given.setdefault(keys[number], {})[name] = getattr(typed, name) or ""
    for visit in visits:
        visit.details = visit.details.changed(
            {name: text or None for name, text in given.get(keys[visit.number], {}).items()}
        )
    return given


def _left_out(
    visits: Sequence[VisitPhotos], pairs: Sequence[PairResult]
) -> tuple[list[UnpairedPhoto], list[CrackChange]]:
    """Return the photos that have no partner, and a "not covered" change for each crack that has none on one side."""
    unpaired: list[UnpairedPhoto] = []
    changes: list[CrackChange] = []
    paired = {photo for each in pairs for photo in each.photos}
    next_to = {(photo, other.visit) for each in pairs for photo, other in (each.photos, each.photos[::-1])}
    for visit in visits:
        for file in {**visit.results, **visit.errors}:
            if (photo := PhotoKey(visit.number, file)) not in paired or file in visit.errors:
                reason = visit.errors.get(file) or "No photo of another visit shows this place."
                side: Any = "after" if visit is visits[-1] else "before"
                unpaired.append(UnpairedPhoto(visit=side, visit_number=visit.number, file=file, reason=reason))
            for side, other in ("before", visit.number + 1), ("after", visit.number - 1):
                if file in visit.results and 1 <= other <= len(visits) and (photo, other) not in next_to:
                    changes += _without_partner(visit, file, side, other)
    return unpaired, changes


def _without_partner(visit: VisitPhotos, file: str, side: str, other: int) -> Iterator[CrackChange]:
    for crack in (crack for crack in map(visit.scaled_crack, visit.keys(file)) if not crack.candidate):
        fields: dict[str, Any] = {f"{side}_file": file, f"{side}_ids": (crack.id,), "manual": crack.manual}
        fields |= {f"width_{side}_px": crack.width_mean_px, f"width_{side}_mm": crack.width_mean_mm}
        fields |= {"length_px": crack.length_px, "length_mm": crack.length_mm}
        fields |= {"before_visit": min(visit.number, other), "after_visit": max(visit.number, other)}
        yield CrackChange(change="not_covered", notes=("no_partner",), **fields)


def _date_warnings(visits: Sequence[VisitPhotos], pairs: Sequence[PhotoPair]) -> Iterator[str]:
    """Yield a sentence if the dates contradict the visits' order, if a visit has no one date, or if it was colder."""
    effect = "If the visits are swapped, new cracks are called gone and no growth is found."
    dated = [(visit.role, day) for visit in visits if (day := visit.summary().date)]
    by_clock = (pair for pair in pairs if not visits[pair.before_visit - 1].details.inspected_on)
    by_clock = (pair for pair in by_clock if not visits[pair.after_visit - 1].details.inspected_on)
    if swapped := next(((first, second) for first, second in pairwise(dated) if first[1] > second[1]), None):
        (first, first_day), (second, second_day) = swapped
        yield (
            f"The dates contradict the order given, so no rate is worked out: {first} is dated {first_day}, and "
            f"{second} {second_day}. {effect}"
        )
    elif pair := next(filter(_is_swapped, by_clock), None):
        yield (
            f"By the cameras' clocks, {pair.before_file} of {visits[pair.before_visit - 1].role} was taken after "
            f"{pair.after_file} of {visits[pair.after_visit - 1].role}. {effect}"
        )
    for visit in visits:
        if (days := visit.days) and not visit.summary().date:
            yield (
                f"The photos of {visit.role} were taken from {days[0]} to {days[1]}, so it has no date. "
                f"Give one with --date {visit.number}=YYYY-MM-DD."
            )
    earlier_c, later_c = (visit.details.temperature_c for visit in visits[-2:])
    if earlier_c is not None and later_c is not None and abs(later_c - earlier_c) >= _TELLING_DEGREES:
        way, effect = ("colder", "open") if later_c < earlier_c else ("warmer", "close")
        yield (
            f"The last visit was {abs(later_c - earlier_c):.0f} °C {way} than the one before it. "
            f"That alone can {effect} a crack."
        )


def _is_swapped(pair: PhotoPair) -> bool:
    if not pair.before_captured_at or not pair.after_captured_at:
        return False
    times = list(map(datetime.fromisoformat, (pair.before_captured_at, pair.after_captured_at)))
    if not all(time.tzinfo for time in times):
        times = [time.replace(tzinfo=None) for time in times]
    return times[0] > times[1]


def _photo_warnings(visits: Sequence[VisitPhotos], pairs: Sequence[PhotoPair]) -> Iterator[str]:
    for visit in visits:
        own = [pair for pair in pairs if pair.before_visit == visit.number]
        if twice := [pair for pair in own if pair.same_photo]:
            later = visits[twice[0].after_visit - 1].role
            yield f"For {_some(twice)}, {later} holds the very same photo as {visit.role}, so no change can show there."
    if unscaled := [pair for pair in pairs if pair.mm_per_px is None]:
        role = visits[unscaled[0].before_visit - 1].role
        unscaled = [pair for pair in unscaled if pair.before_visit == unscaled[0].before_visit]
        yield f"There is no scale for {_some(unscaled)} of {role}, so changes there are in pixels."


def _some(pairs: Sequence[PhotoPair]) -> str:
    names = {pair.before_file for pair in pairs}
    return min(names) + f" and {len(names) - 1} more" * (len(names) > 1)
