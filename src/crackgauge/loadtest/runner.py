"""Runs a load test's two passes over the frames, and caches their results and the options in the test's folder."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from crackgauge.errors import SettingsError
from crackgauge.loadtest.footage import MAX_FRAMES, Footage, Frame, FrameInfo, FrameSelection, Moment, too_many_frames
from crackgauge.loadtest.history import LoadTestHistory, build_history
from crackgauge.loadtest.paths import lay_stations
from crackgauge.loadtest.readings import read_stations
from crackgauge.loadtest.tracking import TrackedCracks, track_cracks
from crackgauge.pipeline.measurer import METHOD_VERSION, Measurer
from crackgauge.scale import ScaleRequest, find_scale, plan_scales
from crackgauge.storage import (
    SCRATCH_PATTERN,
    atomic_file,
    atomic_folder,
    fingerprint,
    fingerprint_file,
    read_json,
    write_json,
)
from crackgauge.threads import one_blas_thread

# Stored passes are reused only by the same version of the method, so this must rise with any change to what they hold.
# tests/loadtest/test_load_command.py checks it against known outputs.
LOAD_TEST_VERSION = 1
SEQUENCES = "sequences"
_WORK, _STAMP, _LOCK = ".crackgauge-sequence", "source.json", "lock"
Arrays = Mapping[str, Any]
TrackFrames = Callable[[Iterable[Frame], str, int | None], Any]  # gives a generator, as `progress.track` does


class SequenceFolder:
    """The folder below `out` that holds one load test's outputs, its cached intermediate results and its options.

    A folder that already holds this footage's results is reused; otherwise a new name is chosen. Footage that has moved
    is recognised by its content. Nothing is written until the folder is `claimed`.

    Args:
        out: The results folder.
        source: The video, the folder of frames or, if the frames were listed, the first of them.
        files: The video, or all the frames.
    """

    def __init__(self, out: Path, source: Path, files: Sequence[Path]) -> None:
        self.name = (source.resolve() if source.is_dir() else source).name or "frames"
        self.files, self._source = files, fingerprint(source.resolve())
        names = (self.name if attempt == 1 else f"{self.name}-{attempt}" for attempt in count(1))
        self.folder = next(filter(self._can_use, (out / SEQUENCES / name for name in names)))
        self._work = self.folder / _WORK
        self.scratch, self.options_file = self._work / "scratch", self._work / "options.json"

    @cached_property
    def content(self) -> str:
        """A hash of the footage's files."""
        return fingerprint(*map(fingerprint_file, self.files), None)  # with the None, earlier versions' hashes match

    def _can_use(self, folder: Path) -> bool:
        if not (path := folder / _WORK / _STAMP).is_file():
            return not folder.exists()
        return read_json(path).get("source") == self._source or read_json(path).get("content") == self.content

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create and lock the folder. Raises `SettingsError` if another command is writing to it."""
        stamp = {"source": self._source, "content": self.content}
        if not self.folder.exists():
            with atomic_folder(self.folder) as new:
                write_json(new / _WORK / _STAMP, stamp)
        try:
            with FileLock(self._work / _LOCK, blocking=False):
                write_json(self._work / _STAMP, stamp)
                self._remove_scratch()
                self.scratch.mkdir()
                try:
                    yield
                finally:
                    self._remove_scratch()
        except Timeout:
            raise SettingsError(
                f"Another `measure` is writing to {self.folder}. Wait for it, or choose another --out."
            ) from None

    def stage(self, name: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays that `compute` gives, or that it gave in an earlier run with the same key."""
        path = self._work / f"{name}-{key}.npz"
        # A power cut can leave the file damaged.
        with suppress(FileNotFoundError, BadZipFile, EOFError, ValueError), path.open("rb") as kept:
            return dict(np.load(kept))
        arrays = compute()
        with atomic_file(path) as file:
            np.savez(file, **arrays)
        for older in set(self._work.glob(f"{name}-*.npz")) - {path}:
            older.unlink()
        return arrays

    def _remove_scratch(self) -> None:
        """Remove temporary files, including those that a killed run left."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        for leftover in (*self._work.glob(SCRATCH_PATTERN), *self.folder.glob(SCRATCH_PATTERN)):
            leftover.unlink()


class LoadTest:
    """One load test, ready to be measured. Creating it reads the first frame, so a wrong option is refused at once.

    Args:
        footage: The frames.
        selection: Which of them to measure, and which region.
        measurer: Gives the model, its sensitivity, and the user's gauges (`at`).
        request: The source of the first frame's scale.
        at_frame: The frame in which the gauges were picked. The default is the first that is measured.

    Attributes:
        box: The first and the last pixel (x, y) of the measured region.
    """

    def __init__(
        self,
        footage: Footage,
        selection: FrameSelection,
        measurer: Measurer,
        request: ScaleRequest,
        at_frame: Moment | None = None,
    ) -> None:
        self.footage, self.selection, self.measurer, self.at_frame = footage, selection, measurer, at_frame
        for moment in (selection.start, selection.end, at_frame):
            if moment and moment.is_time and footage.time_source is None:
                raise SettingsError(
                    f"The frames carry no times, so {moment} cannot be found. Give --fps, or a frame's number."
                )
        if footage.expected(selection) > MAX_FRAMES and not (selection.start or selection.end):
            raise too_many_frames(footage.name)
        with closing(footage.frames(selection)) as frames:
            self.first_frame, rgb = next((info, rgb) for info, rgb in frames if rgb is not None)
        self.size_px = rgb.shape[1], rgb.shape[0]
        self.box = selection.corner + np.array([(1, 1), selection.cropped(rgb).shape[1::-1]]) - 1
        camera = footage.camera(self.first_frame, rgb)
        (plan,) = plan_scales(request, {footage.name: camera}).by_photo.values()
        self.scale = find_scale(plan, rgb, camera)

    @contextmanager
    def frames(
        self, track: TrackFrames, description: str, total: int | None, wanted: Callable[[int], bool] = lambda _: True
    ) -> Iterator[Iterable[Frame]]:
        """Give the selected frames with a progress bar. Leaving the context stops the decoder's and bar's threads."""
        frames = self.footage.frames(self.selection, wanted)
        with closing(frames), closing(track(frames, description, total)) as tracked:
            yield tracked

    def follow(self, folder: SequenceFolder, track: TrackFrames) -> LoadTestHistory:
        """Find the cracks in one pass over the frames, measure them in a second, and return the result.

        A pass that is cached in `folder`, which must be `claimed`, is not run again. `track` shows the progress.
        """
        footage, selection, measurer = self.footage, self.selection, self.measurer
        excluded = self.scale.excluded_polygons if self.scale else ()
        settings = selection, measurer.bundle.fingerprint, measurer.sensitivity, measurer.at, self.at_frame, excluded
        footage_key = folder.content, [path.name for path in folder.files], footage.time_source
        key = fingerprint(footage_key, settings, METHOD_VERSION, LOAD_TEST_VERSION)

        def tracking() -> Arrays:
            expected = footage.expected(selection)
            with self.frames(track, "Finding cracks", expected or None) as frames:
                return track_cracks(frames, expected, selection, measurer, self.at_frame, excluded).as_arrays()

        def reading() -> Arrays:
            with self.frames(track, "Reading gauges", found.frame_count) as frames:
                infos, readings = read_stations(frames, selection, lines, found)
            return {"readings": readings, "infos": _packed([[astuple(info) for info in infos], footage.fault])}

        with one_blas_thread():
            found = TrackedCracks.from_arrays(folder.stage("survey", key, tracking))
            lines = lay_stations(found.paths, found.gauges)
            stored = folder.stage("readings", key, reading)
        infos, footage.fault = json.loads(stored["infos"].tobytes())
        return build_history(
            [FrameInfo(*info) for info in infos], stored["readings"], lines, measurer.at, self.box, self.scale
        )


def _packed(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
