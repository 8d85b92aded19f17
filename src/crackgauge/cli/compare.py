"""The command `crackgauge compare`."""

from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli import scale_options as options


def compare(
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help="The earlier photo, or its visit's results folder.")],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="The later one.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets changes.html, changes.csv and changes.json.")],
    photos: Annotated[
        list[Path] | None, typer.Option(metavar="FOLDER", help="Where photos that were measured have moved to.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="Finds the cracks in two photos. Default: gaugenet.")
    ] = None,
    sensitivity: Annotated[float | None, typer.Option(help="As for `measure`, with two photos.")] = None,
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
        bool, typer.Option("--forget", help="Ignore the options that DIR remembers from comparing the same two before.")
    ] = False,
) -> None:
    """Compare two visits, and say which cracks are new, grown, unchanged or gone.

    A crack that cannot be compared is listed as not covered. The scale options describe BEFORE.
    """
    from crackgauge.change.comparing import compare as compare_sources
    from crackgauge.change.remembered import RememberedOptions
    from crackgauge.errors import SettingsError
    from crackgauge.outputs.changes.pictures import PairGallery
    from crackgauge.outputs.changes.report import CHANGES_HTML, headline, options_file, write_changes
    from crackgauge.progress import console, track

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
    if out.is_file():
        raise SettingsError(f"{out} is a file. --out takes a folder.")
    stated = {"model": model, "sensitivity": sensitivity}
    remembered = RememberedOptions(options_file(out, before, after), request, stated, forget)
    if remembered.notice:
        console.print(remembered.notice)
    gallery = PairGallery()
    comparison = compare_sources(
        before,
        after,
        scale=remembered.request,
        model=remembered.values.get("model"),
        sensitivity=remembered.values.get("sensitivity"),
        photo_folders=photos or (),
        on_pair=gallery.add,
        track=track,
    )
    for photo in comparison.unpaired:
        console.print(f"{photo.file} of {photo.visit.upper()} is not compared. {photo.reason}")
    for note in (*comparison.warnings, *write_changes(out, comparison, gallery)):
        console.print(note)
    remembered.save()
    print(headline(comparison))
    print(f"Report: {(out / CHANGES_HTML).resolve()}")
