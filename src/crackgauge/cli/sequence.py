"""Runs `crackgauge measure` on a load test: a video or a folder of frames."""

from pathlib import Path

import typer

from crackgauge.change.remembered import RememberedOptions
from crackgauge.cli.sequence_options import SequenceOptions, is_video
from crackgauge.errors import SettingsError
from crackgauge.loadtest.footage import Footage, FrameSelection, Moment, parse_rate, parse_region
from crackgauge.loadtest.history import LoadTestHistory
from crackgauge.loadtest.load_log import ClockAlignment, read_load_log
from crackgauge.loadtest.runner import LoadTest, SequenceFolder
from crackgauge.loadtest.sources import PhotoSeries, Video
from crackgauge.outputs.loadtest.report import PAGE, notices, write_outputs
from crackgauge.outputs.wording import counted, width_text
from crackgauge.photos.folders import list_photos, natural_key, passed_over, passed_over_warning
from crackgauge.pipeline.settings import MeasureOptions
from crackgauge.progress import console, track
from crackgauge.scale import ScaleRequest


def _source_and_files(inputs: list[Path]) -> tuple[Path, list[Path]]:
    """Return the path that names a load test (its video, folder or first frame), and the files that hold its frames."""
    if missing := [path for path in inputs if not path.exists()]:
        raise SettingsError(f"{missing[0]} does not exist.")
    if len(inputs) > 1 and any(is_video(path) or path.is_dir() for path in inputs):
        raise SettingsError("A load test is one video, or one folder of frames. Run `measure` once for each.")
    if not inputs[0].is_dir():
        files = sorted(set(inputs), key=natural_key)
        return files[0], files
    if unread := passed_over(inputs[0], lambda _: True):
        console.print(f"Warning: {passed_over_warning([path.name for path in unread])}")
    return inputs[0], list_photos(inputs[0], lambda _: True)


def _footage(folder: SequenceFolder, fps: str | None) -> Footage:
    files, frames_per_s = folder.files, None if fps is None else parse_rate(fps)
    if files and is_video(files[0]):
        return Video(files[0], frames_per_s)
    if not files or (photos := PhotoSeries(folder.name, files, frames_per_s)).frame_count < 2:
        raise SettingsError(f"A sequence needs two frames or more, in one folder; {folder.name} gives {len(files)}.")
    return photos


def _moment(text: str | None, option: str) -> Moment | None:
    return None if text is None else Moment.parse(text, option)


def _clocks(options: SequenceOptions, footage: Footage) -> ClockAlignment | None:
    if options.load is None:
        if any((options.load_column, options.time_column, options.load_offset, options.load_event)):
            raise SettingsError("The options for the testing machine's log need the log itself: add --load CSV.")
        return None
    log = read_load_log(options.load, options.load_column, options.time_column)
    for warning in log.warnings:
        console.print(f"Warning: {warning}")
    return ClockAlignment.of(log, options.load_offset, options.load_event, footage.time_source is not None)


def _headline(history: LoadTestHistory) -> str:
    frames = counted(len(history.frames), "frame")
    if not history.cracks:
        return f"no {'sure ' * bool(history.candidates)}cracks found in {frames}"
    widest = max(crack.greatest(f"width_max_{history.unit}") for crack in history.cracks)
    began = "already cracked in the first"
    if all(crack.first for crack in history.cracks):
        began = f"the first opens in frame {history.frames[history.cracks[0].first].number}"
    return (
        f"{counted(len(history.cracks), 'crack')} in {frames}, up to {width_text(widest)} {history.unit} wide; {began}"
    )


def measure_sequence(
    inputs: list[Path], out: Path, stated: MeasureOptions, request: ScaleRequest, options: SequenceOptions
) -> None:
    """Measure the cracks in a load test's video or frames, and write the results under `out`.

    An option that is not given keeps the value saved by the previous run on the same test. Exits with 1 if the video is
    cut off or a frame is unreadable, after measuring the readable frames.
    """
    folder = SequenceFolder(out, *_source_and_files(inputs))
    typed = vars(options) | {"model": stated.model, "sensitivity": stated.sensitivity, "at": stated.at or None}
    remembered = RememberedOptions(folder.options_file, request, typed | {"sequence": None}, stated.forget)
    options, measurer = (
        SequenceOptions(**remembered.of(SequenceOptions)),
        MeasureOptions(**remembered.of(stated)).measurer(),
    )
    if remembered.notice:
        console.print(remembered.notice)
    selection = FrameSelection(
        _moment(options.start, "--start"),
        _moment(options.end, "--end"),
        1 if options.step is None else options.step,
        None if options.region is None else parse_region(options.region),
    )
    footage = _footage(folder, options.fps)
    clocks = _clocks(options, footage)
    test = LoadTest(footage, selection, measurer, remembered.request, _moment(options.at_frame, "--at-frame"))
    with folder.claimed():
        history = test.follow(folder, track)
        console.print(f"{footage.name}: {_headline(history)}")
        loading = clocks.loading(history) if clocks else None
        unwritten = write_outputs(folder, test, history, loading, track)
        remembered.save()
    for warning in (*notices(test, history, loading), *unwritten):
        console.print(f"Warning: {warning}")
    print(f"Report: {(folder.folder / PAGE).resolve()}")
    if footage.fault or any(info.error for info in history.frames):
        raise typer.Exit(1)
