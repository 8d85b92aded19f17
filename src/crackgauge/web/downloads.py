"""The files that the Export dialog offers. Each is made when it is asked for, so that it is never out of date."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from crackgauge.errors import DataError
from crackgauge.maps.results import MAPS
from crackgauge.outputs import OUTPUTS
from crackgauge.outputs.assembly import Output, write_outputs
from crackgauge.outputs.ledger import Ledger
from crackgauge.outputs.maps import write_map_files
from crackgauge.outputs.maps.tables import QUANTITIES_CSV, write_tables
from crackgauge.outputs.spreadsheet import wants_decimal_comma
from crackgauge.review.label_export import export_labels
from crackgauge.storage import move_over
from crackgauge.web.workspace import PageBackend

_LABELS, _FACE, _ALL_MAPS = "labels/", "map-{}/", "all"


@dataclass(frozen=True)
class Download:
    """One entry of the Export dialog.

    Attributes:
        path: The file's name. A name that ends with a slash is a folder, which is sent as a ZIP file.
        words: Its description in the dialog.
        write: Writes it into a given folder, and returns any messages for the user.
        needs_map: Whether it is offered only once the folder has been mapped.
    """

    path: str
    words: str
    write: Callable[[PageBackend, Path], list[str]]
    needs_map: bool = False

    @property
    def file_name(self) -> str:
        """The name of the downloaded file."""
        return self.path.replace("/", ".zip")


def _write_output(output: Output, workspace: PageBackend, folder: Path) -> list[str]:
    title = Ledger.read(workspace.results.folder).title
    return write_outputs(workspace.results, [output], folder, title, workspace.session.photo_folders)


def _write_maps(workspace: PageBackend, folder: Path) -> list[str]:
    return write_map_files(workspace.map.current(), workspace.results, folder)


def _write_quantities(workspace: PageBackend, folder: Path) -> list[str]:
    write_tables(workspace.map.current(), folder, wants_decimal_comma())
    return []


def _write_face(name: str, workspace: PageBackend, folder: Path) -> list[str]:
    made, wanted = folder / _ALL_MAPS, folder / _FACE.format(name)
    _write_maps(workspace, made)
    wanted.mkdir()
    for path in (made / MAPS).iterdir():
        if path.stem == name and path.suffix != ".csv":
            path.rename(wanted / path.name)
    return []


def face_download(name: str) -> Download:
    """Return the download of one face's drawings. Its DXF file needs the mosaic beside it, so they are a ZIP file."""
    return Download(_FACE.format(name), f"The drawings of {name}", partial(_write_face, name))


def _write_labels(workspace: PageBackend, folder: Path) -> list[str]:
    if not export_labels(workspace.results, folder / _LABELS, workspace.session.photo_folders):
        raise DataError("No photo is marked as reviewed yet, so there are no labels.")
    return []


DOWNLOADS = {
    **{kind: Download(output.path, output.words, partial(_write_output, output)) for kind, output in OUTPUTS.items()},
    "maps": Download(f"{MAPS}/", "The map of each face for CAD, with its tables", _write_maps, needs_map=True),
    "quantities": Download(QUANTITIES_CSV, "Metres to repair, for a spreadsheet", _write_quantities, needs_map=True),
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
