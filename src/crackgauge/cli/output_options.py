"""The options for the report and exports. All are saved in the results folder, and apply to later runs there."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from types import MappingProxyType
from typing import Annotated, Any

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
        "--title", metavar="TEXT", help="The report's heading. Default: the structure.", rich_help_panel=_PANEL
    ),
]

# The details of an inspection that were given on the command line, as typed, by `inspection.DETAIL_NAMES`.
Details = Mapping[str, str]
NO_DETAILS: Details = MappingProxyType({})
_DETAIL_OPTIONS = {
    "structure": ("TEXT", "The bridge, building or wall that was inspected."),
    "client": ("TEXT", "Who the report is for."),
    "reference": ("TEXT", "The job's or the report's number."),
    "inspector": ("NAME", "Who took the photos."),
    "inspected_on": ("DATE", "Like 2026-05-03. Default: the photos' own dates."),
    "reported_on": ("DATE", "The report's date, or 'today'."),
    "temperature": ("DEGREES", "During the inspection, like 12 (Celsius) or '54 F'."),
    "signatory": ("NAME", "Who signs the report."),
    "signatory_role": ("TEXT", "That person's position, qualification or licence number."),
    "conclusion": ("TEXT", "The engineer's assessment, for the first page."),
}


def with_details(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each detail of an inspection, such as `--client`.

    The command's last parameter must be `details: Details = NO_DETAILS`. It receives the options that were given,
    which are checked before the command starts.
    """

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        typed = {name: text for name in _DETAIL_OPTIONS if (text := options.pop(name, None)) is not None}
        if typed:
            from crackgauge.pipeline.inspection import InspectionDetails

            InspectionDetails().changed(typed)
        command(*arguments, **options, details=typed)

    parameters = [each for each in inspect.signature(command).parameters.values() if each.name != "details"]
    for name, (metavar, words) in _DETAIL_OPTIONS.items():
        option = typer.Option(metavar=metavar, help=words, rich_help_panel="Details of the inspection")
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=None, annotation=Annotated[str | None, option]))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
