"""The command `crackgauge compare`."""

from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli import scale_options as options


def compare(
    visits: Annotated[
        list[Path],
        typer.Argument(
            metavar="VISIT1 VISIT2 [VISIT3]...",
            help="The visits, the earliest first: results folders, or single photos.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Gets changes.html, changes.csv, register.csv and changes.json.")
    ],
    date: Annotated[
        list[str] | None,
        typer.Option(metavar="N=DATE", help="The date of visit N, as 1=2026-05-03. Default: the visit's own."),
    ] = None,
    temperature: Annotated[
        list[str] | None, typer.Option(metavar="N=DEGREES", help="The temperature at visit N, as 1=12 or 2=54F.")
    ] = None,
    photos: Annotated[
        list[Path] | None, typer.Option(metavar="FOLDER", help="Where photos that were measured have moved to.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="Finds the cracks in single photos. Default: gaugenet.")
    ] = None,
    sensitivity: Annotated[float | None, typer.Option(help="As for `measure`, with single photos.")] = None,
    mm_per_px: options.MmPerPx = None,
    points: options.Points = None,
    known_distance: options.KnownDistance = None,
    distance: options.Distance = None,
    corners: options.Corners = None,
    rectangle: options.RectangleSize = None,
    sensor_width: options.SensorWidth = None,
    same_for_all: options.SameForAll = False,
    search_marker: options.SearchMarker = True,
    marker_ruler: options.MarkerRuler = None,
    scale_error: options.ScaleErrorShare = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Ignore the options that DIR remembers from comparing these visits before.")
    ] = False,
) -> None:
    """Compare visits: say which cracks are new, grown, unchanged or gone, and follow each over the years.

    Each crack gets a name for life, which the visits' own reports then show too. The scale options describe VISIT1.
    """
    from crackgauge.change.remembered import RememberedOptions
    from crackgauge.errors import SettingsError
    from crackgauge.outputs.changes import writing
    from crackgauge.outputs.changes.words import summary_lines, unpaired_text
    from crackgauge.progress import console, track

    if len(visits) < 2:
        raise SettingsError("Give at least two visits to compare, the earliest first.")
    request = options.scale_request(
        mm_per_px=mm_per_px,
        points=points,
        known_distance=known_distance,
        distance=distance,
        corners=corners,
        rectangle=rectangle,
        sensor_width=sensor_width,
        same_for_all=same_for_all,
        search_marker=search_marker,
        marker_ruler=marker_ruler,
        scale_error=scale_error,
    )
    stated = {"model": model, "sensitivity": sensitivity}
    remembered = RememberedOptions(writing.options_file(out, *visits[:2]), request, stated, forget)
    if remembered.notice:
        console.print(remembered.notice)
    if forget:
        writing.forget_details(out)
    comparison = writing.compare(
        *visits,
        out=out,
        scale=remembered.request,
        model=remembered.values.get("model"),
        sensitivity=remembered.values.get("sensitivity"),
        photo_folders=photos or (),
        dates=_by_visit(date, "--date", "2026-05-03"),
        temperatures=_by_visit(temperature, "--temperature", "12"),
        track=track,
    )
    remembered.save()
    for note in (*(unpaired_text(photo, len(visits)) for photo in comparison.unpaired), *comparison.warnings):
        console.print(note)
    print(*summary_lines(comparison), sep="\n")
    print(f"Report: {(out / writing.CHANGES_HTML).resolve()}")


def _by_visit(texts: list[str] | None, option: str, example: str) -> dict[int, str]:
    """Read options such as "2=12", which give one visit a value."""
    from crackgauge.errors import SettingsError

    parts = [text.partition("=") for text in texts or ()]
    if wrong := ["".join(part) for part in parts if not (part[0].strip().isdecimal() and part[1])]:
        raise SettingsError(f"{option} {wrong[0]} names no visit. Put its number first, as in {option} 2={example}.")
    return {int(number): value for number, _, value in parts}
