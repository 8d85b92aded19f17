"""Writes the report, tables, map and exports of a results folder, from its stored results."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from crackgauge.errors import CrackgaugeError, SettingsError
from crackgauge.outputs.exports import coco_file, dxf_folder, geojson_file
from crackgauge.outputs.ledger import Ledger, publish
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.outputs.report.document import report_file
from crackgauge.outputs.spreadsheet import wants_decimal_comma
from crackgauge.outputs.tables import (
    CANDIDATES_CSV,
    DEFECTS_CSV,
    PHOTOS_CSV,
    decimal_comma_folder,
    results_json,
    table_file,
)
from crackgauge.outputs.writing import OutputJob, Writer
from crackgauge.pipeline.inspection import change_details, read_details
from crackgauge.pipeline.measurer import METHOD_VERSION
from crackgauge.pipeline.results_folder import CRACKS_CSV, OWN_FOLDERS, REPORT_HTML, RESULTS_JSON, ResultsFolder
from crackgauge.storage import fingerprint, fingerprint_file

if TYPE_CHECKING:
    from crackgauge.maps.results import CrackMap

_STAGING, _LOCK = ".assembling", ".crackgauge-outputs.lock"
MAP = "map"  # what `ask_for` takes to have a folder mapped from then on
_MAP_PATHS = ["map.json", "maps/"]


@dataclass(frozen=True)
class Output:
    """One file or folder that can be made from the results, with the `words` that describe it to the user."""

    path: str  # in the results folder; a folder's ends with a slash
    words: str
    writer: Writer
    is_export: bool = False  # written only once it was asked for


OUTPUTS = {
    "report": Output(REPORT_HTML, "The report, in one file", report_file),
    "cracks": Output(CRACKS_CSV, "A row for each graded crack, for a spreadsheet", table_file),
    "candidates": Output(CANDIDATES_CSV, "A row for each candidate to check, for a spreadsheet", table_file),
    "defects": Output(DEFECTS_CSV, "A row for each spall or other defect, for a spreadsheet", table_file),
    "photos": Output(PHOTOS_CSV, "A row for each photo, for a spreadsheet", table_file),
    "json": Output(RESULTS_JSON, "Everything, for programs", results_json),
    "dxf": Output("dxf/", "A drawing of each photo in millimetres, for CAD", dxf_folder, True),
    "geojson": Output("cracks.geojson", "Cracks on the map, for GIS", geojson_file, True),
    "coco": Output("coco.json", "Crack outlines, for labelling tools", coco_file, True),
    "decimal-comma": Output("decimal-comma/", "The tables with semicolons and 0,25", decimal_comma_folder, True),
}
EXPORTS = tuple(name for name, output in OUTPUTS.items() if output.is_export)


def _wanted(ledger: Ledger) -> list[Output]:
    return [output for name, output in OUTPUTS.items() if not output.is_export or name in ledger.exports]


def _export_names(typed: Iterable[str]) -> set[str]:
    names = {name for text in typed for name in text.casefold().replace(",", " ").replace(";", " ").split()}
    if unknown := names - {*OUTPUTS, MAP, "csv", "all", "none"}:
        raise SettingsError(f"There is no export {min(unknown)!r}. Choose from {', '.join(EXPORTS)}, all and none.")
    return names


def ask_for(
    results: ResultsFolder,
    exports: Iterable[str] = (),
    title: str | None = None,
    details: Mapping[str, str | None] | None = None,
) -> None:
    """Record in a results folder the report's title and details and further exports, for `assemble` to write.

    Args:
        results: The folder.
        exports: Names from `EXPORTS`. 'all' is every one, and 'none' drops those that were asked for earlier.
            `MAP` has the folder mapped, and neither of those two affects it.
        title: The report's heading. None keeps the earlier one.
        details: The details of the inspection that change, as for `InspectionDetails.changed`.

    Raises:
        SettingsError: An export is unknown, a detail cannot be read, or one of the user's files has an output's name.
    """
    names = _export_names(exports)
    with FileLock(results.folder / _LOCK):
        ledger = earlier = Ledger.read(results.folder)
        if "none" not in names:
            names |= set(ledger.exports)
        if wants_decimal_comma():
            names.add("decimal-comma")
        chosen = [name for name in EXPORTS if names & {name, "all"}]
        chosen += [MAP] if MAP in (*names, *ledger.exports) else []
        ledger = replace(ledger, exports=chosen, title=ledger.title if title is None else title.strip())
        for name in [output.path for output in _wanted(ledger)] + _MAP_PATHS * (MAP in chosen):
            path = results.folder / name
            is_taken = path.is_file() if name.endswith("/") else path.exists()
            if is_taken and name not in ledger.written:
                raise SettingsError(
                    f"{results.folder} already holds {path.name}, which crackgauge did not write. "
                    "Rename it, or choose another --out."
                )
        change_details(results.folder, details or {})  # a damaged file is thus named before any photo is measured
        if ledger != earlier:
            ledger.save(results.folder)


def _current_map(
    results: ResultsFolder, ledger: Ledger, photo_folders: Sequence[Path], shows_progress: bool = False
) -> tuple[CrackMap | None, list[str]]:
    """Bring a mapped folder's map up to date, and return it with notes for the user. Another folder has no map.

    A map that cannot be made costs no other output. It is then left out, since the earlier one may be wrong by now.
    """
    if MAP not in ledger.exports:
        return None, []
    from crackgauge.maps.mapping import update_map  # slow to import

    try:
        return update_map(results, draw_pictures, photo_folders, shows_progress), []
    except CrackgaugeError as error:
        return None, [f"The map could not be brought up to date, so it is left out. {error}"]


def _sources(results: ResultsFolder, ledger: Ledger, crack_map: CrackMap | None) -> str:
    """Return a hash of every input to the outputs. Pictures and masks count only by name and modification time."""
    stored = []
    for path in sorted(path for name in OWN_FOLDERS for path in (results.folder / name).rglob("*")):
        with suppress(OSError):  # the review page may be replacing it
            stored.append((path.name, path.stat().st_mtime_ns, path.suffix == ".json" and fingerprint_file(path)))
    program = (version("crackgauge"), METHOD_VERSION, wants_decimal_comma())
    details = vars(read_details(results.folder))
    faces = crack_map and [results.settings().get("map_classes"), *((f.made_from, f.mosaic) for f in crack_map.faces)]
    return fingerprint(stored, ledger.exports, ledger.title, details, faces, results.passed_over(), program)


def _write(job: OutputJob, outputs: Iterable[Output], folder: Path) -> list[str]:
    """Write these outputs into a folder in one pass over the results, and return notes for the user."""
    with ExitStack() as writing:
        adders = [writing.enter_context(output.writer(folder / output.path, job)) for output in outputs]
        for photo in job.results.photos():
            for add in adders:
                add(photo)
    return job.notes


def write_outputs(
    results: ResultsFolder,
    outputs: Sequence[Output],
    folder: Path,
    title: str | None,
    photo_folders: Sequence[Path] = (),
) -> list[str]:
    """Write some outputs into another folder than the results, as for a download, and return notes for the user."""
    crack_map, notes = None, list[str]()
    if OUTPUTS["report"] in outputs:
        with FileLock(results.folder / _LOCK):
            crack_map, notes = _current_map(results, Ledger.read(results.folder), photo_folders)
    return _write(OutputJob(results, title, read_details(results.folder), crack_map, notes), outputs, folder)


def assemble(results: ResultsFolder, photo_folders: Sequence[Path] = (), shows_progress: bool = False) -> list[str]:
    """Update a results folder's report, tables and requested exports, and its map if it has one.

    No output is replaced until all are written. If another program holds one open, the others are still replaced.

    Args:
        results: The folder.
        photo_folders: Where photos may have moved to. A photo is read again only if the map gives it a new scale.
        shows_progress: Whether mapping shows its progress in the terminal.

    Returns:
        Notes for the user.
    """
    folder, staging = results.folder, results.folder / _STAGING
    with FileLock(folder / _LOCK):
        ledger = Ledger.read(folder)
        crack_map, notes = _current_map(results, ledger, photo_folders, shows_progress)  # may change stored results
        sources = _sources(results, ledger, crack_map)
        if ledger.made_from == sources and ledger.is_intact(folder):
            return ledger.notes
        shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
        staging.mkdir(exist_ok=True)
        try:
            job = OutputJob(results, ledger.title, read_details(folder), crack_map, notes)
            notes = _write(job, _wanted(ledger), staging)
            if crack_map:
                from crackgauge.outputs.maps import write_map_files

                notes += write_map_files(crack_map, results, staging)
            troubles = publish(staging, folder, ledger)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        # The review page may have saved a photo meanwhile.
        if not troubles and _sources(results, ledger, crack_map) == sources:
            replace(Ledger.read(folder), made_from=sources, notes=notes).save(folder)
        return notes + troubles
