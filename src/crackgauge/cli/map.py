"""The command `crackgauge map`."""

from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli import output_options


@output_options.with_details
def map(
    folder: Annotated[Path, typer.Argument(metavar="RESULTS", help="The --out folder of `measure`.")],
    classes: Annotated[
        str | None,
        typer.Option(
            metavar="WIDTHS",
            help="The limits of the width classes that metres are counted in, like '0.1, 0.3, 1 mm'. "
            "RESULTS remembers them. Default, or 'scheme': the grading scheme's limits.",
        ),
    ] = None,
    photos: Annotated[
        list[Path] | None, typer.Option(metavar="FOLDER", help="Where photos that were measured have moved to.")
    ] = None,
    export: output_options.Export = None,
    title: output_options.Title = None,
    details: output_options.Details = output_options.NO_DETAILS,
) -> None:
    """Join overlapping photos into one crack map for each face, with the metres to repair by width.

    Adds map.json, and a drawing of each face in RESULTS/maps. Later corrections and photos update them.
    """
    from crackgauge.maps.results import MAPS
    from crackgauge.outputs.maps.running import map_results, summary_lines
    from crackgauge.pipeline.results_folder import REPORT_HTML

    crack_map = map_results(
        folder,
        classes,
        photo_folders=photos or (),
        exports=export or (),
        title=title,
        details=details,
        shows_progress=True,
    )
    print(*summary_lines(crack_map), "", sep="\n")
    print(f'To check and correct the cracks: crackgauge serve "{folder}"')
    print(f"Drawings and quantities: {(folder / MAPS).resolve()}")
    print(f"Report: {(folder / REPORT_HTML).resolve()}")
