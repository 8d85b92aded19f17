"""Runs a comparison into a folder, and writes its page, its tables and `changes.json` there."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import fields, replace
from datetime import date
from pathlib import Path
from typing import Any

from crackgauge.change import comparing
from crackgauge.change.cache import Cache
from crackgauge.change.pairs import ComparedPair
from crackgauge.change.results import CHANGES_FORMAT, Comparison, CrackChange, HistoryEntry
from crackgauge.errors import CrackgaugeError, SettingsError
from crackgauge.outputs.assembly import assemble
from crackgauge.outputs.changes.page import write_changes_page
from crackgauge.outputs.changes.pictures import PairGallery
from crackgauge.outputs.ledger import Ledger, publish
from crackgauge.outputs.spreadsheet import wants_decimal_comma, write_csv
from crackgauge.pipeline.places import note_place
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.results import as_record
from crackgauge.storage import fingerprint, is_writable, write_text

CHANGES_HTML, CHANGES_JSON = "changes.html", "changes.json"
_WORK = ".crackgauge-changes"
_CHANGE_FIGURES = [field.name for field in fields(CrackChange) if field.name.endswith(("_mm", "_px"))]
_ENTRY_FIGURES = [field.name for field in fields(HistoryEntry) if field.name.endswith(("_mm", "_px"))]
_RATE_FIGURES = ("per_year_mm", "per_year_uncertainty_mm", "per_year_px", "per_year_uncertainty_px", "why_not")


class _ChangesLedger(Ledger):
    """The list of files that `compare` wrote. It is separate from `measure`'s, so both can write to one folder."""

    @classmethod
    def read(cls, folder: Path) -> Ledger:
        return super().read(folder / _WORK)

    def save(self, folder: Path) -> None:
        super().save(folder / _WORK)


def options_file(folder: Path, first: Path, second: Path) -> Path:
    """Return the file in which an output folder remembers the options for comparisons that start with two visits."""
    if folder.is_file():
        raise SettingsError(f"{folder} is a file. --out takes a folder.")
    return folder / _WORK / f"options-{fingerprint(*(note_place(path, folder) for path in (first, second)))}.json"


def forget_details(folder: Path) -> None:
    """Make an output folder forget the dates and temperatures that earlier comparisons were given."""
    (folder / _WORK / comparing.GIVEN_DETAILS).unlink(missing_ok=True)


def compare(*visits: Any, out: str | os.PathLike | None = None, **options: Any) -> Comparison:
    """Compare visits: find out which cracks are new, grown, unchanged or gone, and follow each over the years.

    Args:
        visits: Two or more, the earliest first. Each is a folder that `crackgauge measure` wrote, or a photo as a path
            or an array. A number after them is taken for `mm_per_px`.
        out: A folder for the page, the tables and `changes.json`. With it, the cracks' names are stored, the visits'
            own reports are updated to show them, and a later call reuses the work. Without it nothing is written.
        options: `mm_per_px` or `scale` for the first visit; `model` and `sensitivity` for single photos;
            `photo_folders` for photos that have moved; and `dates` and `temperatures` by a visit's number, from 1.
            `crackgauge.change.comparing.compare` describes each.

    Returns:
        Each crack's latest change in `cracks`, and its history in `register`.

    Raises:
        CrackgaugeError: If a photo, a folder or an option cannot be used. The message names the cause.
    """
    if out is None:
        return comparing.compare(*visits, **options)
    if (out := Path(out)).is_file():
        raise SettingsError(f"{out} is a file. --out takes a folder.")
    given = [*visits, options.get("before"), options.get("after")]
    folders = [ResultsFolder(Path(each)) for each in given if isinstance(each, str | os.PathLike)]
    folders = [each for each in folders if each.folder.is_dir() and each.settings() and is_writable(each.folder)]
    cache, is_new, on_pair = Cache(out / _WORK), not out.exists(), options.pop("on_pair", None)
    gallery, ledger = PairGallery(cache), _ChangesLedger.read(out)

    def draw(compared: ComparedPair) -> None:
        gallery.add(compared)
        if on_pair:
            on_pair(compared)

    _assemble([each for each in folders if (each.folder / "map.json").exists()])  # a map may predate a correction
    try:
        comparison = comparing.compare(*visits, cache=cache, on_pair=draw, **options)
    except CrackgaugeError:
        if is_new:
            shutil.rmtree(out, ignore_errors=True)
        raise
    with tempfile.TemporaryDirectory(dir=out / _WORK) as scratch:
        _write_files(Path(scratch), comparison, gallery)
        notes = publish(Path(scratch), out, ledger)
    cache.drop_unused()
    return replace(comparison, warnings=(*comparison.warnings, *notes, *_assemble(folders)))


def _assemble(folders: list[ResultsFolder]) -> list[str]:
    """Bring visits' own reports, maps and exports up to date, and return a note for each that fails."""
    notes = []
    for results in folders:
        try:
            assemble(results)
        except (CrackgaugeError, OSError) as error:
            notes.append(f"The report in {results.folder} could not be updated with the cracks' names. {error}")
    return notes


def _write_files(folder: Path, comparison: Comparison, gallery: PairGallery) -> None:
    record = {"format": CHANGES_FORMAT} | as_record(comparison)
    write_text(folder / CHANGES_JSON, json.dumps(record, ensure_ascii=False, allow_nan=False) + "\n")
    for name, rows in ("changes", _change_rows), ("register", _register_rows):
        header, *body = rows(comparison)
        write_csv(folder / f"{name}.csv", header, body)
        if wants_decimal_comma():
            write_csv(folder / f"{name}-decimal-comma.csv", header, body, decimal_comma=True)
    write_changes_page(folder / CHANGES_HTML, comparison, gallery)


def _listed(items: Any) -> str:
    return " ".join(map(str, items))


def _change_rows(comparison: Comparison) -> Iterator[list[Any]]:
    """Yield the header of `changes.csv`, and a row for each latest change. Later columns are added at the end."""
    first = ["change", "notes", "before_file", "after_file", "before_ids", "after_ids", "manual", "compared_share"]
    slips = [name for name in _CHANGE_FIGURES if name.startswith("slip")]
    last = [name for name in _CHANGE_FIGURES if name not in slips]
    last += ["candidate", "name", "before_visit", "after_visit", "evidence", "suspected", *slips]
    yield ["number", *first, "x", "y", *last]
    for number, crack in enumerate(comparison.cracks + comparison.candidates, 1):
        cells = {name: _listed(value) if isinstance(value := getattr(crack, name), tuple) else value for name in first}
        yield [number, *cells.values(), *(crack.at or (None, None)), *(getattr(crack, name) for name in last)]


def _register_rows(comparison: Comparison) -> Iterator[list[Any]]:
    """Yield the header of `register.csv`, and a row for each crack or measuring point at each visit."""
    plain = ["temperature_c", "change", "compared_with", "since", "evidence", "grade"]
    figures = [part for name in _ENTRY_FIGURES for part in _interval_columns(name)]
    rates = [f"{kind}_rate_{name}" for kind in ("width", "length") for name in _RATE_FIGURES]
    about = ["name", "kind", "other_names", "crack", "attention", "limit_mm"]
    yield [*about, "visit", "date", *plain, "notes", "files", "ids", "map_ids", *figures, *rates]
    for history in comparison.register + comparison.points:
        named: list[Any] = [history.name, "point" if history.is_point else "crack", _listed(history.other_names)]
        named += [history.crack, _listed(history.attention), history.limit_mm]
        rated = [getattr(rate, name) for rate in (history.width_rate, history.length_rate) for name in _RATE_FIGURES]
        for entry in history.entries:
            # As a date, and not as text, a spreadsheet can plot against it.
            row = [
                entry.visit,
                entry.date and date.fromisoformat(entry.date),
                *(getattr(entry, name) for name in plain),
            ]
            row.append(_listed(entry.notes))
            row += (" | ".join(str(getattr(each, name)) for each in entry.references) for name in ("file", "id"))
            row.append(_listed(dict.fromkeys(each.map_id for each in entry.references if each.map_id)))
            for name in _ENTRY_FIGURES:
                row += (getattr(entry, name) or (None, None)) if "interval" in name else [getattr(entry, name)]
            yield [*named, *row, *rated]


def _interval_columns(name: str) -> list[str]:
    return [name.replace("interval", end) for end in ("low", "high")] if "interval" in name else [name]
