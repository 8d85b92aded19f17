"""`results.json` and `cracks.csv`."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crackgauge.pipeline.results_folder import Record
from crackgauge.results import RESULTS_FORMAT
from crackgauge.storage import atomic_file, write_bytes
from crackgauge.width import MAXIMUM_NAME

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_results_json(path: Path, records: Iterable[Record]) -> None:
    """One photo a line, so that memory does not grow with the folder."""
    with atomic_file(path) as file:
        file.write(f'{{"format": {RESULTS_FORMAT}, "width_max_is": {json.dumps(MAXIMUM_NAME)}, "photos": ['.encode())
        for index, record in enumerate(records):
            file.write(f"{',' * bool(index)}\n{json.dumps(record, ensure_ascii=False)}".encode())
        file.write(b"\n]}\n")


def as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _columns(unit: str) -> list[str]:
    widths = [f"width_{kind}{end}_{unit}" for kind in ("mean", "max") for end in ("", "_low", "_high")]
    return [f"length_{unit}", *widths]


def _figures(crack: Record, unit: str) -> list[float | None]:
    figures = [crack[f"length_{unit}"]]
    for kind in ("mean", "max"):
        figures += [crack[f"width_{kind}_{unit}"], *(crack[f"width_{kind}_interval_{unit}"] or (None, None))]
    return [figure and round(figure, 3) for figure in figures]


def write_cracks_csv(path: Path, records: Iterable[Record]) -> None:
    text = io.StringIO()
    table = csv.writer(text)
    place = ["width_max_x", "width_max_y", "orientation_deg", "branches"]
    table.writerow(
        [
            "file",
            "id",
            *_columns("mm"),
            "grade",
            "borderline",
            "confidence",
            "flags",
            *place,
            "mm_per_px",
            *_columns("px"),
        ]
    )
    for photo in records:
        for crack in photo["cracks"]:
            judged = [
                crack["grade"],
                "yes" if crack["borderline"] else "",
                crack["confidence"],
                " ".join(crack["flags"]),
            ]
            placed = [
                *(round(value, 1) for value in (*crack["width_max_at"], crack["orientation_deg"])),
                len(crack["branches"]),
            ]
            row = [
                photo["file"],
                crack["id"],
                *_figures(crack, "mm"),
                *judged,
                *placed,
                photo["mm_per_px"],
                *_figures(crack, "px"),
            ]
            table.writerow(map(as_cell, row))
    write_bytes(path, text.getvalue().encode("utf-8-sig"))  # without the mark, Excel misreads any letter beyond ASCII
