"""Writes the report, tables and exports of a results folder, from its stored results alone."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from crackgauge.errors import SettingsError
from crackgauge.outputs.exports import coco_file, dxf_folder, geojson_file
from crackgauge.outputs.ledger import Ledger, publish
from crackgauge.outputs.report.document import report_file
from crackgauge.outputs.spreadsheet import wants_decimal_comma
from crackgauge.outputs.tables import CANDIDATES_CSV, PHOTOS_CSV, decimal_comma_folder, results_json, table_file
from crackgauge.outputs.writing import OutputJob, Writer
from crackgauge.pipeline.inspection import change_details, read_details
from crackgauge.pipeline.measurer import METHOD_VERSION
from crackgauge.pipeline.results_folder import CRACKS_CSV, OWN_FOLDERS, REPORT_HTML, RESULTS_JSON, ResultsFolder
from crackgauge.storage import fingerprint, fingerprint_file

_STAGING, _LOCK = ".assembling", ".crackgauge-outputs.lock"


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
    if unknown := names - {*OUTPUTS, "csv", "all", "none"}:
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
        ledger = replace(ledger, exports=chosen, title=ledger.title if title is None else title.strip())
        for output in _wanted(ledger):
            path = results.folder / output.path
            is_taken = path.is_file() if output.path.endswith("/") else path.exists()
            if is_taken and output.path not in ledger.written:
                raise SettingsError(
                    f"{results.folder} already holds {path.name}, which crackgauge did not write. "
                    "Rename it, or choose another --out."
                )
        if details:
            change_details(results.folder, details)
        if ledger != earlier:
            ledger.save(results.folder)


def _sources(results: ResultsFolder, ledger: Ledger) -> str:
    """Return a hash of every input to the outputs. Pictures and masks count only by name and modification time."""
    stored = []
    for path in sorted(path for name in OWN_FOLDERS for path in (results.folder / name).rglob("*")):
        with suppress(OSError):  # the review page may be replacing it
            stored.append((path.name, path.stat().st_mtime_ns, path.suffix == ".json" and fingerprint_file(path)))
    program = (version("crackgauge"), METHOD_VERSION, wants_decimal_comma())
    details = vars(read_details(results.folder))
    return fingerprint(stored, ledger.exports, ledger.title, details, results.passed_over(), program)


def write_outputs(results: ResultsFolder, outputs: Iterable[Output], folder: Path, title: str | None) -> list[str]:
    """Write these outputs into a folder in one pass over the results, and return notes for the user."""
    job = OutputJob(results, title, read_details(results.folder))
    with ExitStack() as writing:
        adders = [writing.enter_context(output.writer(folder / output.path, job)) for output in outputs]
        for photo in results.photos():
            for add in adders:
                add(photo)
    return job.notes


def assemble(results: ResultsFolder) -> list[str]:
    """Update a results folder's report, tables and requested exports. Return notes for the user.

    No output is replaced until all are written. If another program holds one open, the others are still replaced.
    """
    folder, staging = results.folder, results.folder / _STAGING
    with FileLock(folder / _LOCK):
        ledger = Ledger.read(folder)
        sources = _sources(results, ledger)
        if ledger.made_from == sources and ledger.is_intact(folder):
            return ledger.notes
        shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
        staging.mkdir(exist_ok=True)
        try:
            notes = write_outputs(results, _wanted(ledger), staging, ledger.title)
            troubles = publish(staging, folder, ledger)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        if not troubles and _sources(results, ledger) == sources:  # the review page may have saved a photo meanwhile
            replace(Ledger.read(folder), made_from=sources, notes=notes).save(folder)
        return notes + troubles
