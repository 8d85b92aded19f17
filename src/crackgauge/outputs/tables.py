"""Writes `results.json`, and the CSV tables of cracks, candidates, other defects and photos."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from crackgauge.outputs.spreadsheet import RoundedNumber, csv_rows, wants_decimal_comma
from crackgauge.outputs.writing import AddPhoto, OutputJob, json_list
from crackgauge.pipeline.results_folder import CRACKS_CSV
from crackgauge.results import RESULTS_FORMAT, CrackResult, DefectResult, PhotoResult
from crackgauge.width import MAXIMUM_NAME

PHOTOS_CSV, CANDIDATES_CSV, DEFECTS_CSV = "photo-summary.csv", "candidates.csv", "other-defects.csv"
# A crack's lifelong names and all that the engineer said of it, which every export with cracks carries.
ENGINEER_COLUMNS = (
    *("name", "other_names", "graded_width_mm", "set_width_mm", "set_grade", "measured_grade", "set_reason"),
    *("note", "recommendation"),
)
_WIDTHS = [f"width_{kind}{end}" for kind in ("mean", "max") for end in ("", "_low", "_high")]
_PLACE = ["element", "captured_at", "latitude", "longitude"]
_SCALE = ["mm_per_px", "scale_source", "scheme"]
_CRACK_COLUMNS = [
    *("file", "id", "length_mm", *(f"{name}_mm" for name in _WIDTHS)),
    *("reading_mm", "grade", "borderline", "manual", "confidence", "flags"),
    *(*_PLACE, *_SCALE, "too_blurred", "reviewed"),
    *("width_max_x", "width_max_y", "orientation_deg", "branches", "length_px", *(f"{name}_px" for name in _WIDTHS)),
    *("widenings", "widening_max_mm", *ENGINEER_COLUMNS),
]
_CANDIDATE_COLUMNS = [{"grade": "grade_if_accepted", "reading_mm": "candidate"}.get(key, key) for key in _CRACK_COLUMNS]
_PHOTO_COLUMNS = [
    *("file", "verdict", "borderline", "cracks", "width_max_mm", "width_max_low_mm", "width_max_high_mm"),
    *("reading_max_mm", "smallest_width_mm", "spacing_mm", "too_blurred", "error"),
    *(*_PLACE, *_SCALE, "model", "reviewed"),
    *("manual_cracks", "corrections", "unmatched_corrections", "readings", "width_max_px"),
    *("candidates", "verdict_reason", "retake_reason", "scale_assumption", "sensitivity"),
    *("graded_width_max_mm", "measured_verdict", "other_defects"),
]
_DEFECT_COLUMNS = [
    *("file", "defect", "kind", "area_mm2", "area_low_mm2", "area_high_mm2", "note", "x", "y", "area_px2"),
    *(*_PLACE, "mm_per_px", "scale_source", "reviewed"),
]
# No column has exactly three decimals; `spreadsheet.DECIMALS` says why.
_DECIMALS = {"latitude": 7, "longitude": 7, "mm_per_px": 6, "confidence": 2, "orientation_deg": 1} | dict.fromkeys(
    ("width_max_x", "width_max_y", "length_px", *(f"{name}_px" for name in _WIDTHS), "x", "y", "area_px2"), 2
)


def photo_facts(photo: PhotoResult) -> dict[str, Any]:
    """Return the columns that describe a photo, which are also repeated in each of its cracks' rows."""
    names = ("file", "element", "captured_at", "scale_source", "mm_per_px", "scheme", "too_blurred", "reviewed")
    place = {name: photo.position.get(name) if photo.position else None for name in ("latitude", "longitude")}
    return {name: getattr(photo, name) for name in names} | place


def crack_facts(crack: CrackResult) -> dict[str, Any]:
    """Return a crack's table columns. A candidate (doubtful crack) has `grade_if_accepted` in place of a grade."""
    names = ("id", "candidate", "borderline", "manual", "confidence", "orientation_deg", "reading_mm")
    facts = {name: getattr(crack, name) for name in (*names, "length_mm", "length_px", *ENGINEER_COLUMNS)}
    for kind, unit in product(("width_mean", "width_max"), ("mm", "px")):
        low, high = getattr(crack, f"{kind}_interval_{unit}") or (None, None)
        facts[f"{kind}_{unit}"] = getattr(crack, f"{kind}_{unit}")
        facts |= {f"{kind}_low_{unit}": low, f"{kind}_high_{unit}": high}
    return facts | {
        "grade": None if crack.candidate else crack.grade,
        "grade_if_accepted": crack.grade if crack.candidate else None,
        "width_max_x": crack.width_max_at[0],
        "width_max_y": crack.width_max_at[1],
        "widenings": len(crack.widenings),
        "widening_max_mm": crack.widenings[0].width_mm if crack.widenings else None,
        "branches": len(crack.branches),
        "flags": " ".join(crack.flags),
        "other_names": " ".join(crack.other_names),
        "set_grade": crack.set_grade if crack.has_set_grade else None,
    }


def defect_facts(number: int, defect: DefectResult) -> dict[str, Any]:
    """Return the table columns of a photo's defect, such as a spall. `number` counts the photo's defects from 1."""
    (low, high), (x, y) = defect.area_interval_mm2 or (None, None), defect.polygon.mean(axis=0).tolist()
    facts = {name: getattr(defect, name) for name in ("kind", "area_mm2", "area_px2", "note")}
    return {"defect": f"D{number}", **facts, "area_low_mm2": low, "area_high_mm2": high, "x": x, "y": y}


def _summary_facts(photo: PhotoResult) -> dict[str, Any]:
    widest = max(photo.cracks, key=lambda crack: (crack.width_max_mm or 0, crack.width_max_px), default=None)
    names = ("verdict", "verdict_reason", "retake_reason", "smallest_width_mm", "spacing_mm", "error", "model")
    return {
        **(crack_facts(widest) if widest else {}),
        **photo_facts(photo),
        **{name: getattr(photo, name) for name in (*names, "sensitivity")},
        "borderline": photo.verdict_borderline,
        "cracks": None if photo.error else len(photo.cracks),
        "candidates": None if photo.error else len(photo.candidates),
        "manual_cracks": sum(crack.manual for crack in photo.cracks),
        "corrections": len(photo.corrections),
        "unmatched_corrections": sum(not correction["matched"] for correction in photo.corrections),
        "readings": len(photo.readings),
        "reading_max_mm": max((reading.width_mm for reading in photo.readings), default=None),
        "scale_assumption": photo.scale and photo.scale["assumption"],
        "graded_width_max_mm": max((crack.graded_width_mm or 0 for crack in photo.cracks), default=0) or None,
        "measured_verdict": photo.measured_verdict,
        "other_defects": len(photo.defects),
    }


def _crack_rows(photo: PhotoResult, cracks: Iterable[CrackResult]) -> Iterator[dict[str, Any]]:
    shared = photo_facts(photo)
    return (shared | crack_facts(crack) for crack in cracks)


def _defect_rows(photo: PhotoResult) -> Iterator[dict[str, Any]]:
    return (photo_facts(photo) | defect_facts(*numbered) for numbered in enumerate(photo.defects, 1))


# Each table's columns, and the rows that one photo adds to it.
_TABLES: dict[str, tuple[list[str], Callable[[PhotoResult], Iterable[dict[str, Any]]]]] = {
    CRACKS_CSV: (_CRACK_COLUMNS, lambda photo: _crack_rows(photo, photo.cracks)),
    CANDIDATES_CSV: (_CANDIDATE_COLUMNS, lambda photo: _crack_rows(photo, photo.candidates)),
    PHOTOS_CSV: (_PHOTO_COLUMNS, lambda photo: [_summary_facts(photo)]),
    DEFECTS_CSV: (_DEFECT_COLUMNS, _defect_rows),
}


@contextmanager
def table_file(path: Path, job: OutputJob, decimal_comma: bool = False) -> Iterator[AddPhoto]:
    """Write the table that `path` names, such as `cracks.csv`."""
    columns, rows_of = _TABLES[path.name]
    with csv_rows(path, columns, decimal_comma) as add_row:

        def add(photo: PhotoResult) -> None:
            for row in rows_of(photo):
                add_row(
                    RoundedNumber(row.get(key), _DECIMALS[key]) if key in _DECIMALS else row.get(key) for key in columns
                )

        yield add


@contextmanager
def decimal_comma_folder(folder: Path, job: OutputJob) -> Iterator[AddPhoto]:
    """Write copies of the CSV tables with decimal commas. The main tables use decimal points on every computer."""
    with ExitStack() as writing:
        adders = [writing.enter_context(table_file(folder / name, job, decimal_comma=True)) for name in _TABLES]

        def add(photo: PhotoResult) -> None:
            for add_to_table in adders:
                add_to_table(photo)

        yield add
    if wants_decimal_comma():
        job.notes.append(f"This computer writes 0,25, so its spreadsheet needs the tables in {folder.name}/.")


@contextmanager
def results_json(path: Path, job: OutputJob) -> Iterator[AddPhoto]:
    """Write `results.json`, with each photo's whole result on a line of its own."""
    head = {"format": RESULTS_FORMAT, "width_max_is": MAXIMUM_NAME, "passed_over": job.results.passed_over()}
    inspection: dict[str, Any] = {"title": job.title or None, **vars(job.details)}
    capture_times = set()
    with json_list(path, head, "photos", {"inspection": inspection}) as add_record:

        def add(photo: PhotoResult) -> None:
            capture_times.add(photo.captured_at)
            add_record(photo.record())

        yield add
        inspection["inspection_days"] = job.details.inspection_days(capture_times)
