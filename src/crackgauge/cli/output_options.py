"""The `--export` and `--title` options. Both are saved in the results folder, and apply to later runs there."""

from typing import Annotated

import typer

_PANEL = "Report and exports"

Export = Annotated[
    list[str] | None,
    typer.Option(
        "--export",
        metavar="FORMAT,...",
        help="Also write dxf, geojson, coco, decimal-comma or all, and keep them up to date. 'none' stops that.",
        rich_help_panel=_PANEL,
    ),
]
Title = Annotated[
    str | None,
    typer.Option(
        "--title", metavar="TEXT", help="The report's heading, like the structure's name.", rich_help_panel=_PANEL
    ),
]
