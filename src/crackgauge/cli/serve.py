"""`crackgauge serve`: opens the review page for a results folder."""

import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crackgauge.cli import scale_options as options
from crackgauge.errors import SettingsError

if TYPE_CHECKING:
    from crackgauge.pipeline.results_folder import ResultsFolder


def _refuse_photos(results: "ResultsFolder") -> None:
    """Refuse a folder of photos, which would open as an empty page and have results written into it."""
    from crackgauge.photos.folders import list_photos
    from crackgauge.pipeline.results_folder import STAMP, is_ours

    folder = results.folder
    if folder.is_file() or (not (folder / STAMP).exists() and list_photos(folder, is_ours)):
        raise SettingsError(
            f'{folder} is not a results folder. Run `crackgauge measure "{folder}" --out results` and then '
            "`crackgauge serve results`, or run `crackgauge serve` alone and drop the photos on the page."
        )


def serve(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="The --out folder of `measure`, or a new folder to start in.")
    ] = Path("results"),
    photos: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", exists=True, file_okay=False, help="Where measured photos have moved to."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="For dropped photos. Default: the folder's last model.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="This computer's network address, to use the page on a tablet.")
    ] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="Default: one that is free.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in the browser.")] = True,
    marker_ruler: options.MarkerRuler = None,
) -> None:
    """Check and correct measured cracks on a local web page, and add more photos."""
    from crackgauge.outputs.pictures import draw_pictures
    from crackgauge.pipeline.results_folder import REPORT_HTML, ResultsFolder
    from crackgauge.review.session import ReviewSession
    from crackgauge.web.server import ServerAddress, listen, run
    from crackgauge.web.workspace import PageBackend

    results, request = ResultsFolder(folder), options.scale_request(marker_ruler=marker_ruler)
    _refuse_photos(results)
    with listen(host, port) as listener, results.claimed():
        workspace = PageBackend(ReviewSession(results, draw_pictures, photos or (), model=model, request=request))
        address = ServerAddress.at(*listener.getsockname()[:2])
        print(f"Reviewing {folder} at {address.url}", flush=True)
        if address.secret:
            print("Whoever has this address can see and change the results. The connection is not encrypted.")
        print("Corrections are saved as you make them. Ctrl+C stops.", flush=True)
        if browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=(address.url,), daemon=True).start()
        run(workspace, listener, address.secret)
    if (report := folder / REPORT_HTML).exists():
        print(f"Report: {report.resolve()}")
