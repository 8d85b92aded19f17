"""`crackgauge measure`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from crackgauge.cli import scale_options as options
from crackgauge.errors import SettingsError


def _point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.strip("() ").split(","))
    except ValueError:
        x = y = math.nan
    if not math.isfinite(x + y):
        raise SettingsError(f"--at takes a pixel as X,Y, like 420,300, not {text!r}.")
    return x, y


def _headline(photo: dict[str, Any]) -> str:
    if photo["error"]:
        return f"FAILED: {photo['error']}"
    if not (cracks := photo["cracks"]):
        return photo["verdict"] if photo["scale"] else "no cracks found"
    widths_mm = [crack["width_max_mm"] for crack in cracks if crack["width_max_mm"] is not None]
    widest = f"{max(widths_mm):.2f} mm" if widths_mm else f"{max(crack['width_max_px'] for crack in cracks):.1f} px"
    verdict = photo["verdict"] + " (borderline)" * photo["verdict_borderline"]
    return f"{len(cracks)} crack{'s' * (len(cracks) > 1)}, up to {widest} wide; {verdict}"


def measure(
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO|FOLDER...", help="Folders are searched at any depth.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets results.json, cracks.csv, report.html and masks.")],
    at: Annotated[list[str] | None, typer.Option(metavar="X,Y", help="Also give the width at this pixel.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="A bundle from training. Default: gaugenet.")
    ] = None,
    sensitivity: Annotated[float, typer.Option(help="Towards 1 reports more doubtful cracks, towards 0 fewer.")] = 0.5,
    mm_per_px: options.MmPerPx = None,
    points: options.Points = None,
    known_distance: options.KnownDistance = None,
    distance: options.Distance = None,
    sensor_width: options.SensorWidth = None,
    scale_table: options.ScaleTable = None,
    same_for_all: options.SameForAll = False,
    search_marker: options.SearchMarker = True,
    marker_ruler: options.MarkerRuler = None,
    scale_error: options.ScaleErrorShare = None,
    scheme: options.SchemeName = None,
    limits: options.Limits = None,
) -> None:
    """Find, measure and grade the cracks in photos. Exits with 1 if any photo failed."""
    from crackgauge.detection.bundle import SHIPPED, Bundle
    from crackgauge.grading import find_scheme
    from crackgauge.outputs import assemble
    from crackgauge.outputs.overlay import draw_overlay
    from crackgauge.pipeline.batch import Batch, find_inputs
    from crackgauge.pipeline.photo import Gauge
    from crackgauge.pipeline.results_folder import REPORT_HTML, ResultsFolder
    from crackgauge.progress import console, track

    request = options.scale_request(
        mm_per_px=mm_per_px,
        points=points,
        known_distance=known_distance,
        distance=distance,
        sensor_width=sensor_width,
        scale_table=scale_table,
        same_for_all=same_for_all,
        search_marker=search_marker,
        marker_ruler=marker_ruler,
        scale_error=scale_error,
    )
    gauge = Gauge(Bundle(model or SHIPPED), find_scheme(scheme, limits), tuple(map(_point, at or ())), sensitivity)
    inputs, results = find_inputs(photos), ResultsFolder(out)
    failed = unscaled = 0
    with results.claimed():
        batch = Batch(inputs, results, gauge, request)
        for warning in batch.warnings:
            console.print(f"Warning: {warning}")
        for photo in track(batch.run(draw_overlay), "Measuring", len(batch.photos)):
            console.print(f"{photo['file']}: {_headline(photo)}")
            failed += bool(photo["error"])
            unscaled += not photo["error"] and not photo["scale"]
        assemble(results)
    if unscaled:
        console.print(
            f"{unscaled} photo(s) have no scale, so they are in pixels. `measure --help` lists the ways to give one."
        )
    print(f"Report: {(out / REPORT_HTML).resolve()}")
    if failed:
        console.print(f"{failed} of {len(batch.photos)} photos could not be measured.")
        raise typer.Exit(1)
