"""Writes a load test's `report.html`, `sequence.csv` and `sequence.json`, and has its video drawn."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from crackgauge.loadtest.history import DARKNESS, LOST, SOURCES, TEXTURE, CrackHistory, GaugeHistory, LoadTestHistory
from crackgauge.loadtest.load_log import FrameLoads
from crackgauge.loadtest.paths import GAUGE_REACH_PX
from crackgauge.loadtest.runner import LoadTest, SequenceFolder, TrackFrames
from crackgauge.outputs.ledger import Ledger, publish
from crackgauge.outputs.loadtest import plots
from crackgauge.outputs.loadtest.plots import LinePlot, PlotLine, plot
from crackgauge.outputs.loadtest.video import MOST_GAUGES_SHOWN, AnnotatedVideo, shown_gauges, write_video
from crackgauge.outputs.pages import embed, write_page
from crackgauge.outputs.spreadsheet import DECIMALS, wants_decimal_comma, write_csv
from crackgauge.outputs.wording import counted
from crackgauge.storage import atomic_file

SEQUENCE_FORMAT = 1
_CRACK_FIGURES, _GAUGE_FIGURES = ("width_max", "width_mean", "length"), ("width", "uncertainty", "slip")

JSON, CSV, CSV_DECIMAL_COMMA = "sequence.json", "sequence.csv", "sequence-decimal-comma.csv"
PAGE, VIDEO = "report.html", "annotated.webm"


def _listed(values: np.ndarray) -> list[Any]:
    """Convert a series to a list for JSON, in which NaN becomes null."""
    listed = (values.astype(float).round(DECIMALS) + 0.0).astype(object)  # adding zero clears a zero's sign
    listed[np.isnan(values)] = None
    return listed.tolist()


def _in_both_units(figures: dict[str, np.ndarray], names: tuple[str, ...]) -> dict[str, np.ndarray | None]:
    return {f"{name}_{unit}": figures.get(f"{name}_{unit}") for unit in ("mm", "px") for name in names}


def _moment_record(index: int | None, history: LoadTestHistory, loading: FrameLoads | None) -> dict[str, Any] | None:
    if index is None:
        return None
    info, load = history.frames[index], _listed(loading.load[[index]])[0] if loading else None
    return {"frame": info.number, "time_s": info.time_s, "file": info.file, "load": load}


def _write_json(path: Path, test: LoadTest, history: LoadTestHistory, loading: FrameLoads | None) -> None:
    def crack_record(crack: CrackHistory) -> dict[str, Any]:
        return {
            "id": crack.id,
            "already_cracked": not crack.first,
            "first_open": _moment_record(crack.first, history, loading),
            "path": np.vstack([crack.path[:-1:2], crack.path[-1:]]).round(1),
            **_in_both_units(crack.figures, _CRACK_FIGURES),
        }

    infos = history.frames
    record = {
        "format": SEQUENCE_FORMAT,
        "file": test.footage.name,
        "error": test.footage.fault,
        "size_px": test.size_px,
        "region": test.selection.region,
        "model": test.measurer.bundle.name,
        "sensitivity": test.measurer.sensitivity,
        "mm_per_px": history.scale and history.scale.mm_per_px,
        "scale": history.scale and history.scale.record(),
        "time_source": test.footage.time_source,
        "load": loading and {name: getattr(loading, name) for name in ("file", "unit", "alignment", "offset_s")},
        "first_cracking": _moment_record(history.first_cracking, history, loading),
        "frames": {
            "frame": [info.number for info in infos],
            "time_s": [info.time_s for info in infos],
            "load": loading and loading.load,
            "file": [info.file for info in infos] if infos[0].file else None,
            "error": [info.error for info in infos],
        },
        "cracks": list(map(crack_record, history.cracks)),
        "candidates": list(map(crack_record, history.candidates)),
        "gauges": [
            {
                "id": gauge.id,
                "crack_id": gauge.crack_id,
                "at": gauge.at,
                "x": gauge.points[:, 0],
                "y": gauge.points[:, 1],
                **_in_both_units(gauge.figures, _GAUGE_FIGURES),
                "source": [SOURCES[source] for source in gauge.source],
            }
            for gauge in history.gauges
        ],
    }
    # Piece by piece, so that only one series is ever a list.
    pieces = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_listed).iterencode(record)
    with atomic_file(path) as file:
        file.writelines(piece.encode(errors="replace") for piece in pieces)


def _write_csv(path: Path, history: LoadTestHistory, loading: FrameLoads | None, decimal_comma: bool = False) -> None:
    """Write one row for each frame, so that a spreadsheet can plot any column against another."""
    unit, columns = history.unit, {"time_s": history.times_s}
    if loading:
        columns[f"load_{loading.unit}" if loading.unit else "load"] = loading.load
    for gauge in history.gauges:
        columns |= {f"gauge_{gauge.id}_{name}_{unit}": gauge.figures[f"{name}_{unit}"] for name in _GAUGE_FIGURES}
    for crack in (*history.cracks, *history.candidates):
        kind = "candidate" if crack.candidate else "crack"
        columns |= {f"{kind}_{crack.id}_{name}_{unit}": crack.figures[f"{name}_{unit}"] for name in _CRACK_FIGURES}

    def rows() -> Iterator[list[Any]]:
        for index, info in enumerate(history.frames):
            yield [info.number, *(float(values[index]) for values in columns.values()), info.file, info.error]

    write_csv(path, ["frame", *columns, "file", "error"], rows(), decimal_comma)


def notices(test: LoadTest, history: LoadTestHistory, loading: FrameLoads | None) -> list[str]:
    """Return sentences on what a reader must know before trusting the figures."""
    notes = [test.footage.fault] if test.footage.fault else []
    if errors := [info.error for info in history.frames if info.error]:
        notes.append(f"{counted(len(errors), 'frame')} could not be measured. {errors[0]}")
    if history.scale is None:
        notes.append("There is no scale, so figures are in pixels. `measure --help` lists the ways to give one.")
    if test.footage.time_source is None:
        notes.append("The frames carry no times, so they are counted by number. --fps gives their rate.")
    if loading and (outside := int(np.isnan(loading.load).sum())):
        notes.append(f"{loading.file} gives no load for {counted(outside, 'frame')}.")
    if history.scale:
        notes += history.scale.warnings
    if history.candidates:
        notes.append(f"To check: {counted(len(history.candidates), 'candidate')}, listed under the report's cracks.")
    if alone := [gauge.id for gauge in history.gauges if gauge.crack_id is None]:
        notes.append(f"No crack was found within {GAUGE_REACH_PX} px of gauge {', '.join(alone)}.")
    return notes


def _plots(history: LoadTestHistory, loading: FrameLoads | None, shown: np.ndarray) -> list[LinePlot]:
    unit, gauges, cracking = history.unit, shown_gauges(history), history.first_cracking
    is_timed = np.isfinite(history.times_s).mean() > 0.5
    clock, when = ("Time, s", history.times_s) if is_timed else ("Frame", history.numbers.astype(float))
    cracks = sorted(history.cracks, key=lambda crack: -crack.greatest("width_max_px"))
    cracks = sorted(cracks[:MOST_GAUGES_SHOWN], key=lambda crack: crack.id)

    def of_cracks(figure: str) -> list[PlotLine]:
        return [PlotLine(f"Crack {crack.id}", when, crack.figures[f"{figure}_{unit}"]) for crack in cracks]

    widths = [PlotLine(gauge.id, when, gauge.figures[f"width_{unit}"]) for gauge in gauges]
    wanted = [("Width at the gauges", (clock, f"Width, {unit}"), widths, False)]
    if loading:
        load = f"Load, {loading.unit}" if loading.unit else "Load"
        against = [PlotLine(each.name, each.y, loading.load) for each in widths]
        wanted.append(("Load against width", (f"Width, {unit}", load), against, True))
        wanted.append(("Load", (clock, load), [PlotLine(loading.file, when, loading.load)], False))
    wanted.append(("Greatest width", (clock, f"Width, {unit}"), of_cracks("width_max"), False))
    wanted.append(("Length", (clock, f"Length, {unit}"), of_cracks("length"), False))
    return [
        plot(title, labels, series, shown, cracking, upright) for title, labels, series, upright in wanted if series
    ]


def _peak(values: np.ndarray) -> int | None:
    return None if np.isnan(values).all() else int(np.nanargmax(np.abs(values)))


def _gauge_row(gauge: GaugeHistory, history: LoadTestHistory, loading: FrameLoads | None) -> dict[str, Any]:
    width, uncertainty = (gauge.figures[f"{name}_{history.unit}"] for name in ("width", "uncertainty"))
    peak = _peak(width)
    shares = np.bincount(gauge.source, minlength=3) / len(gauge.source)
    return {
        "gauge": gauge,
        "width": None if peak is None else width[peak],
        "interval": None
        if peak is None
        else (max(width[peak] - uncertainty[peak], 0), width[peak] + uncertainty[peak]),
        "when": _moment_record(peak, history, loading),
        "shares": {"texture": shares[TEXTURE], "darkness": shares[DARKNESS], "lost": shares[LOST]},
    }


def _write_page(
    path: Path, test: LoadTest, history: LoadTestHistory, loading: FrameLoads | None, video: AnnotatedVideo
) -> None:
    cracks = [
        {
            "crack": crack,
            "first": _moment_record(crack.first, history, loading),
            **{name: crack.greatest(f"{name}_{history.unit}") for name in ("width_max", "length")},
        }
        for crack in (*history.cracks, *history.candidates)
    ]
    write_page(
        path,
        "sequence.html",
        test=test,
        history=history,
        loading=loading,
        notices=notices(test, history, loading),
        first_cracking=_moment_record(history.first_cracking, history, loading),
        peak_load=loading and _moment_record(_peak(loading.load), history, loading),
        cracks=cracks[: len(history.cracks)],
        candidates=cracks[len(history.cracks) :],
        gauges=[_gauge_row(gauge, history, loading) for gauge in history.gauges],
        plots=_plots(history, loading, video.indices),
        frame=plots,
        video=video,
        poster=embed(video.poster),
        files={"video": VIDEO, "csv": CSV, "json": JSON},
    )


def write_outputs(
    folder: SequenceFolder, test: LoadTest, history: LoadTestHistory, loading: FrameLoads | None, track: TrackFrames
) -> list[str]:
    """Write a load test's report, tables and video, and return warnings.

    Earlier outputs are replaced only once the new ones are complete. A file that the user has edited is kept.
    """
    scratch, warnings = folder.scratch, []
    video = write_video(scratch / VIDEO, test, history, loading, track)
    _write_json(scratch / JSON, test, history, loading)
    _write_csv(scratch / CSV, history, loading)
    if wants_decimal_comma():
        _write_csv(scratch / CSV_DECIMAL_COMMA, history, loading, decimal_comma=True)
    _write_page(scratch / PAGE, test, history, loading, video)
    if not video.is_written:
        warnings.append(f"{VIDEO} could not be written: the disk is full, or this build of OpenCV lacks VP8.")
        (scratch / VIDEO).unlink(missing_ok=True)
    return warnings + publish(scratch, folder.folder, Ledger.read(folder.folder))
