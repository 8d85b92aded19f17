"""Every output of a results folder, made from its records alone."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from crackgauge.errors import SettingsError
from crackgauge.outputs.coco import coco_file
from crackgauge.outputs.dxf import dxf_folder
from crackgauge.outputs.geojson import geojson_file
from crackgauge.outputs.ledger import Ledger, publish
from crackgauge.outputs.report import report_file
from crackgauge.outputs.spreadsheet import wants_decimal_comma
from crackgauge.outputs.tables import PHOTOS_CSV, cracks_csv, decimal_comma_folder, photos_csv, results_json
from crackgauge.outputs.writing import Job, Writer
from crackgauge.pipeline.measurer import METHOD_VERSION
from crackgauge.pipeline.results_folder import CRACKS_CSV, OWN_FOLDERS, REPORT_HTML, RESULTS_JSON, ResultsFolder
from crackgauge.storage import fingerprint, fingerprint_file

_STAGING, _LOCK = ".assembling", ".crackgauge-outputs.lock"


@dataclass(frozen=True)
class Output:
    path: str  # in the results folder; a folder's ends with a slash
    words: str
    writer: Writer
    is_export: bool = False  # written only once it was asked for


OUTPUTS = {
    "report": Output(REPORT_HTML, "The report, in one file", report_file),
    "cracks": Output(CRACKS_CSV, "A row a crack, for a spreadsheet", cracks_csv),
    "photos": Output(PHOTOS_CSV, "A row a photo, for a spreadsheet", photos_csv),
    "json": Output(RESULTS_JSON, "Everything, for programs", results_json),
    "dxf": Output("dxf/", "A drawing a photo in millimetres, for CAD", dxf_folder, True),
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


def ask_for(results: ResultsFolder, exports: Iterable[str] = (), title: str | None = None) -> None:
    """From now on, `assemble` also writes these exports: 'all' is every one, and 'none' drops the earlier ones.

    Refuses if somebody else's file has an output's name.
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
        if ledger != earlier:
            ledger.save(results.folder)


def _sources(results: ResultsFolder, ledger: Ledger) -> str:
    """A fingerprint of all that the outputs are made from. Pictures and masks count by their times alone."""
    stored = []
    for path in sorted(path for name in OWN_FOLDERS for path in (results.folder / name).rglob("*")):
        with suppress(OSError):  # the page may be replacing it
            stored.append((path.name, path.stat().st_mtime_ns, path.suffix == ".json" and fingerprint_file(path)))
    program = (version("crackgauge"), METHOD_VERSION, wants_decimal_comma())
    return fingerprint(stored, ledger.exports, ledger.title, program)


def write_outputs(results: ResultsFolder, outputs: Iterable[Output], folder: Path, title: str | None) -> list[str]:
    """In one pass over the records. Returns what the user should be told."""
    job = Job(results, title)
    with ExitStack() as writing:
        adders = [writing.enter_context(output.writer(folder / output.path, job)) for output in outputs]
        for record in results.records():
            for add in adders:
                add(record)
    return job.notes


def assemble(results: ResultsFolder) -> list[str]:
    """Bring every output that was ever asked for up to date. Returns what the user should be told.

    No output is replaced until all are whole, and one that another program holds open costs no other.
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
        if not troubles and _sources(results, ledger) == sources:  # the page may have saved a photo meanwhile
            replace(Ledger.read(folder), made_from=sources, notes=notes).save(folder)
        return notes + troubles
