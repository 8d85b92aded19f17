"""The files that the Export dialog offers. Each is made when it is asked for, so that it is never out of date."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from crackgauge.errors import DataError
from crackgauge.outputs import OUTPUTS
from crackgauge.outputs.assembly import Output, write_outputs
from crackgauge.outputs.ledger import Ledger
from crackgauge.review.label_export import export_labels
from crackgauge.storage import move_over
from crackgauge.web.workspace import PageBackend

_LABELS = "labels/"


@dataclass(frozen=True)
class Download:
    """One entry of the Export dialog.

    Attributes:
        path: The file's name. A name that ends with a slash is a folder, which is sent as a ZIP file.
        words: Its description in the dialog.
        write: Writes it into a given folder, and returns any messages for the user.
    """

    path: str
    words: str
    write: Callable[[PageBackend, Path], list[str]]

    @property
    def file_name(self) -> str:
        """The name of the downloaded file."""
        return self.path.replace("/", ".zip")


def _write_output(output: Output, workspace: PageBackend, folder: Path) -> list[str]:
    return write_outputs(workspace.results, [output], folder, Ledger.read(workspace.results.folder).title)


def _write_labels(workspace: PageBackend, folder: Path) -> list[str]:
    if not export_labels(workspace.results, folder / _LABELS, workspace.session.photo_folders):
        raise DataError("No photo is marked as reviewed yet, so there are no labels.")
    return []


DOWNLOADS = {
    **{kind: Download(output.path, output.words, partial(_write_output, output)) for kind, output in OUTPUTS.items()},
    "labels": Download(_LABELS, "Reviewed photos as labels, for training", _write_labels),
}


def prepare(workspace: PageBackend, download: Download) -> list[str]:
    """Write an export file into the workspace's scratch folder, and return any messages for the user."""
    # The page waits for its own uploads, but another tab or tablet may be adding photos too.
    notes = ["Photos are still being added, and this file lacks them. Export again later."] if workspace.uploads else []
    with TemporaryDirectory(dir=workspace.scratch) as scratch:
        made = Path(scratch, download.path)
        notes += workspace.save_all() + download.write(workspace, Path(scratch))
        if parts := sorted(part for part in made.rglob("*") if part.is_file()):
            made = Path(scratch, download.file_name)
            with zipfile.ZipFile(made, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for part in parts:
                    is_compressed = part.suffix == ".png"
                    archive.write(part, part.relative_to(scratch), zipfile.ZIP_STORED if is_compressed else None)
        if not made.is_file():
            raise DataError(" ".join(notes) or f"There is nothing to put in {download.file_name}.")
        move_over(made, workspace.scratch / download.file_name)
    return notes
