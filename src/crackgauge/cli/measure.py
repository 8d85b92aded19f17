"""The `crackgauge measure` command."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crackgauge.cli import output_options
from crackgauge.cli import scale_options as options
from crackgauge.cli import sequence_options as filming
from crackgauge.cli.training_options import Scheduler
from crackgauge.errors import SettingsError

if TYPE_CHECKING:
    from crackgauge.pipeline.settings import MeasureOptions
    from crackgauge.results import PhotoResult
    from crackgauge.scale import ScaleRequest

_MOST_NAMED = 3


def _point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.strip("() ").split(","))
    except ValueError:
        x = y = math.nan
    if not math.isfinite(x + y):
        raise SettingsError(f"--at takes a pixel as X,Y, like 420,300, not {text!r}.")
    return x, y


@output_options.with_details
def measure(
    photos: Annotated[
        list[Path], typer.Argument(metavar="PHOTO|FOLDER|VIDEO...", help="Folders are searched at any depth.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets results.json, cracks.csv, report.html and masks.")],
    at: Annotated[list[str] | None, typer.Option(metavar="X,Y", help="Also give the width at this pixel.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="A bundle from training, or gaugenet, the default.")
    ] = None,
    sensitivity: Annotated[
        float | None,
        typer.Option(help="Towards 1, less confident cracks are graded and listed to check. Default: 0.5."),
    ] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Use the defaults, not the options that --out remembers from earlier runs.")
    ] = False,
    scheduler: Scheduler = None,
    mm_per_px: options.MmPerPx = None,
    points: options.Points = None,
    known_distance: options.KnownDistance = None,
    corners: options.Corners = None,
    rectangle: options.RectangleSize = None,
    distance: options.Distance = None,
    sensor_width: options.SensorWidth = None,
    scale_table: options.ScaleTable = None,
    same_for_all: options.SameForAll = False,
    search_marker: options.SearchMarker = True,
    marker_ruler: options.MarkerRuler = None,
    scale_error: options.ScaleErrorShare = None,
    scheme: options.SchemeName = None,
    limits: options.Limits = None,
    element_scheme: options.ElementSchemes = None,
    export: output_options.Export = None,
    title: output_options.Title = None,
    sequence: filming.IsSequence = False,
    start: filming.Start = None,
    end: filming.End = None,
    step: filming.Step = None,
    region: filming.Region = None,
    fps: filming.Fps = None,
    at_frame: filming.AtFrame = None,
    load: filming.Load = None,
    load_column: filming.LoadColumn = None,
    time_column: filming.TimeColumn = None,
    load_offset: filming.LoadOffset = None,
    load_event: filming.LoadEvent = None,
    details: output_options.Details = output_options.NO_DETAILS,
) -> None:
    """Find, measure and grade the cracks in photos, or follow them through a video.

    Exits with 1 if a photo or frame could not be measured.
    """
    from crackgauge.detection.bundle import SHIPPED
    from crackgauge.grading import find_scheme, parse_element_schemes
    from crackgauge.pipeline.settings import MeasureOptions

    request = options.scale_request(
        mm_per_px=mm_per_px,
        points=points,
        known_distance=known_distance,
        corners=corners,
        rectangle=rectangle,
        distance=distance,
        sensor_width=sensor_width,
        scale_table=scale_table,
        same_for_all=same_for_all,
        search_marker=search_marker,
        marker_ruler=marker_ruler,
        scale_error=scale_error,
    )
    probes, by_element = tuple(map(_point, at or ())), parse_element_schemes(element_scheme or ())
    model = SHIPPED if model == Path(SHIPPED.name) and not model.exists() else model
    named_scheme = None if scheme is None and limits is None else find_scheme(scheme, limits)
    stated = MeasureOptions(model, sensitivity, named_scheme, by_element, probes, forget)
    stated.measurer()  # refuses a wrong model or sensitivity before the folder is touched
    test = filming.SequenceOptions(
        sequence, start, end, step, region, fps, at_frame, load, load_column, time_column, load_offset, load_event
    )
    if test.apply_to(photos):
        from crackgauge.cli.sequence import measure_sequence

        for_photos = {"scheme": scheme, "limits": limits, "element-scheme": element_scheme, "export": export}
        for_photos |= {"title": title} | {name.replace("_", "-"): text for name, text in details.items()}
        if given := [name for name, value in for_photos.items() if value]:
            raise SettingsError(f"--{given[0]} is for photos: a load test is not graded, and has outputs of its own.")
        if scheduler is not None:
            raise SettingsError(
                "--scheduler is for photos: a load test's frames are followed in order, on one machine."
            )
        measure_sequence(photos, out, stated, request, test)
    else:
        _measure_photos(photos, out, stated, request, export or [], title, details, scheduler)


def _measure_photos(
    photos: list[Path],
    out: Path,
    stated: "MeasureOptions",
    request: "ScaleRequest",
    exports: list[str],
    title: str | None,
    details: output_options.Details,
    scheduler: str | None,
) -> None:
    from crackgauge.measuring import measure_into
    from crackgauge.outputs.ranking import headline
    from crackgauge.progress import console

    summary = _RunSummary()

    def show(photo: "PhotoResult") -> None:
        line = headline(photo)
        console.print(f"{photo.file}: {options.with_option_names(line) if photo.error else line}")
        summary.add(photo)

    done = measure_into(photos, out, stated, request, exports, title, details, scheduler, show)
    for line in summary.lines():
        console.print(line)
    if done.remembered:
        console.print("Options that you left out are as in the earlier run. To start from the defaults, add --forget.")
    if done.earlier_photos:
        console.print(f"The results also hold {done.earlier_photos} photo(s) from earlier runs, as measured then.")
    console.print(f'To check and correct the cracks: crackgauge serve "{out}"')
    if done.count + done.earlier_photos > 1 and not (out / "map.json").exists():
        console.print(f'If photos overlap, to join them into one map and count each crack once: crackgauge map "{out}"')
    print(f"Report: {done.report}")
    if done.failed:
        console.print(f"{len(done.failed)} of {done.count} photos could not be measured.")
        raise typer.Exit(1)


class _RunSummary:
    """Counts the models, grading schemes, scales and warnings of a run, for its closing summary."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._used: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, photo: "PhotoResult") -> None:
        if photo.error:
            return
        self.counts.update(unscaled=not photo.scale, candidates=len(photo.candidates))
        self._used["Model"][f"{photo.model}, at sensitivity {photo.sensitivity}"] += 1
        self._used["Scheme"].update([photo.scheme] if photo.scheme else [])
        if photo.scale:
            self._used["Scale"][photo.scale["description"]] += 1
            self._used["Assumed"][photo.scale["assumption"]] += 1
            self._used["Warning"].update(map(options.with_option_names, photo.scale_warnings))

    def lines(self) -> Iterator[str]:
        for heading, uses in self._used.items():
            for text, count in uses.most_common(_MOST_NAMED):
                yield f"{heading}: {text}" + (f" ({count} photo(s))" if len(uses) > 1 or heading == "Warning" else "")
            if len(uses) > _MOST_NAMED:
                yield f"{heading}: {len(uses) - _MOST_NAMED} more, which the report gives for each photo."
        if unscaled := self.counts["unscaled"]:
            yield f"{unscaled} photo(s) have no scale, so they are in pixels. `measure --help` says how to give one."
        if candidates := self.counts["candidates"]:
            yield f"{candidates} doubtful candidate(s) are not graded until you accept them."
