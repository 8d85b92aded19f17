"""Measures many photos into a results folder and writes its report, on this machine or on a cluster."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from crackgauge.grading import find_scheme
from crackgauge.outputs import ask_for, assemble
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.pipeline.analysis import Point
from crackgauge.pipeline.batch import Batch, MeasureAll, measure_here
from crackgauge.pipeline.naming import find_inputs
from crackgauge.pipeline.results_folder import REPORT_HTML, ResultsFolder
from crackgauge.pipeline.settings import MeasureOptions
from crackgauge.progress import console, track
from crackgauge.results import PhotoResult
from crackgauge.review.session import ReviewSession
from crackgauge.scale import ScaleRequest


@dataclass
class MeasuredFolder:
    """What one run over many photos did.

    Attributes:
        results: The results folder. Its `photos()` yields the result of each photo in it.
        count: How many photos the run was given.
        failed: For each photo that could not be measured, by name, the reason.
        warnings: Sentences for the user, which have also been printed.
        remembered: Whether the options of an earlier run filled in for those that were left out.
        earlier_photos: How many photos from earlier runs the folder also holds.
    """

    results: ResultsFolder
    count: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    remembered: bool = False
    earlier_photos: int = 0

    @property
    def report(self) -> Path:
        """The report's file."""
        return (self.results.folder / REPORT_HTML).resolve()


def measure_into(
    photos: Sequence[Path],
    out: Path,
    options: MeasureOptions,
    request: ScaleRequest,
    exports: Iterable[str] = (),
    title: str | None = None,
    details: Mapping[str, str] | None = None,
    scheduler: Any = None,
    on_photo: Callable[[PhotoResult], None] = lambda photo: None,
) -> MeasuredFolder:
    """Do what `measure_photos` does, with options that are already parsed. `on_photo` gets each stored result."""
    inputs, done = find_inputs(photos), MeasuredFolder(results := ResultsFolder(out))
    workers_notes: list[str] = []

    def warn(warnings: Iterable[str]) -> None:
        for warning in warnings:
            console.print(f"Warning: {warning}")
            done.warnings.append(warning)

    with ExitStack() as stack:
        measure_all: MeasureAll = measure_here
        if scheduler is not None:
            from crackgauge.cluster.connection import connect
            from crackgauge.cluster.photos import LIBRARIES, measure_on_cluster

            cluster = stack.enter_context(connect(scheduler, LIBRARIES))
            measure_all = partial(measure_on_cluster, cluster, workers_notes.extend)
        with results.claimed():
            ask_for(results, exports, title, details)
            batch = Batch(inputs, results, options, request)
            warn(batch.warnings)
            for photo in track(batch.run(draw_pictures, measure_all), "Measuring", len(batch.jobs)):
                on_photo(photo)
                if photo.error:
                    done.failed[photo.file] = photo.error
            stack.close()  # the rest needs no cluster
            faults = ReviewSession(results, draw_pictures).save_all()
            warn([*inputs.warnings, *faults, *workers_notes, *results.take_notes(), *assemble(results)])
    return replace(done, count=len(batch.jobs), remembered=batch.remembers, earlier_photos=batch.earlier_photos)


def measure_photos(
    photos: str | os.PathLike | Iterable[str | os.PathLike],
    out: str | os.PathLike,
    mm_per_px: float | None = None,
    *,
    at: Sequence[Point] = (),
    model: str | os.PathLike | None = None,
    scale: ScaleRequest | None = None,
    scheme: str | None = None,
    limits: str | Sequence[float] | None = None,
    sensitivity: float | None = None,
    exports: Iterable[str] = (),
    title: str | None = None,
    scheduler: Any = None,
) -> MeasuredFolder:
    """Measure photos into a results folder and write its report, as `crackgauge measure` does.

    Photos whose stored results are up to date are skipped. Options that are left out stay as the folder remembers them.

    Args:
        photos: A photo or a folder, or several. Folders are searched at any depth.
        out: The results folder.
        mm_per_px: The millimetres that one pixel spans.
        at: Pixels (x, y) at which to probe the width.
        model: The folder of a model bundle.
        scale: Any other source of scale.
        scheme: The name of a grading scheme.
        limits: Your own width limits in place of a scheme, in millimetres or as text with a unit.
        sensitivity: From 0 to 1. A higher one lowers the confidence that a crack needs to be graded or listed.
        exports: Further files to write, such as "dxf" and "geojson".
        title: The report's heading.
        scheduler: A Dask scheduler's address, or a Dask cluster object, whose workers then measure the photos.

    Returns:
        The results folder, its report, and the photos that could not be measured.

    Raises:
        CrackgaugeError: An option, the folder or the cluster cannot be used. The message names the cause.
    """
    paths = [Path(photos)] if isinstance(photos, str | os.PathLike) else [Path(photo) for photo in photos]
    named_scheme = None if scheme is None and limits is None else find_scheme(scheme, limits)
    options = MeasureOptions(None if model is None else Path(model), sensitivity, named_scheme, at=tuple(at))
    options.measurer()  # refuses a wrong model or sensitivity before the folder is touched
    request = scale or ScaleRequest()
    if mm_per_px is not None:
        request = replace(request, mm_per_px=mm_per_px)
    exports = [exports] if isinstance(exports, str) else exports
    return measure_into(paths, Path(out), options, request, exports, title, scheduler=scheduler)
