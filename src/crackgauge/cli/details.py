"""The `crackgauge details` command."""

from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli import output_options
from crackgauge.errors import SettingsError


@output_options.with_details
def details(
    folder: Annotated[Path, typer.Argument(metavar="RESULTS", help="The --out folder of `measure`.")],
    export: output_options.Export = None,
    title: output_options.Title = None,
    details: output_options.Details = output_options.NO_DETAILS,
) -> None:
    """Set the report's structure, client, dates and signature block, without measuring again.

    Details that you leave out stay as they are, and an empty text ("") removes one.
    """
    from crackgauge.outputs import ask_for, assemble
    from crackgauge.pipeline.inspection import DETAIL_NAMES, read_details
    from crackgauge.pipeline.results_folder import REPORT_HTML, STAMP, ResultsFolder
    from crackgauge.progress import console

    results = ResultsFolder(folder)
    if not (folder / STAMP).is_file() or next(results.photos(), None) is None:
        raise SettingsError(f"{folder} holds no measured photos. Give the --out folder of `crackgauge measure`.")
    results.settings()  # refuses a folder of a newer format
    ask_for(results, export or (), title, details)
    for warning in assemble(results):
        console.print(f"Warning: {warning}")
    stored = read_details(folder)
    for name in DETAIL_NAMES:
        console.print(f"{name.replace('_', ' ').capitalize()}: {getattr(stored, name) or '(not given)'}")
    print(f"Report: {(folder / REPORT_HTML).resolve()}")
