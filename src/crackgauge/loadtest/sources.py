"""Reads frames from a series of photos or from a video."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import count, pairwise
from pathlib import Path

import cv2
import numpy as np

from crackgauge.errors import PhotoError, SettingsError
from crackgauge.loadtest.containers import ends_early
from crackgauge.loadtest.footage import MAX_FRAMES, Footage, FrameInfo, Undecoded
from crackgauge.photos.exif import CameraInfo, read_capture
from crackgauge.photos.photo import read_header
from crackgauge.photos.pixels import open_photo, page_names, shared_bit_depth, upright_rgb

MAX_FRAME_MEGAPIXELS, MAX_FRAME_SIDE_PX = 120, 30_000
_SPARE_FRAMES, _SPARE_SHARE = 2, 0.02  # a video's stated length may be wrong by this much
# FFmpeg would print its own account of a damaged file.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class PhotoSeries(Footage):
    """Photos as the frames of one test. Each page of a TIFF is a frame.

    Args:
        name: What to call the test.
        paths: The photos, in order.
        frames_per_s: Their rate. Without it, the times come from EXIF.
    """

    def __init__(self, name: str, paths: Sequence[Path], frames_per_s: float | None = None) -> None:
        pages = [(path, page) for path in paths for page in page_names(path, path.name)]
        self.name, self.frame_count = name, len(pages)
        numbers = _numbers_in_names([path for path, _ in pages]) or range(len(pages))
        times_s: Sequence[float | None]
        if frames_per_s:
            times_s, self.time_source = [(n - numbers[0]) / frames_per_s for n in numbers], f"--fps {frames_per_s:g}"
        else:
            times_s = _exif_times_s([path for path, _ in pages])
            self.time_source = None if times_s[0] is None else "the photos' EXIF"
        self._infos = [FrameInfo(*known) for known in zip(numbers, times_s, (page for _, page in pages), strict=True)]
        self._pages = dict(zip(numbers, pages, strict=True))
        self._bits = shared_bit_depth(paths)

    def camera(self, info: FrameInfo, rgb: np.ndarray) -> CameraInfo:
        """Return what a frame's EXIF says of the camera."""
        return read_header(*self._pages[info.number])

    def _every_frame(self) -> Iterator[Undecoded]:
        return ((info, partial(self._decoded, *self._pages[info.number])) for info in self._infos)

    def _decoded(self, path: Path, name: str) -> np.ndarray:
        with open_photo(path, name) as image:
            if image.width * image.height > MAX_FRAME_MEGAPIXELS * 1e6 or max(image.size) > MAX_FRAME_SIDE_PX:
                raise PhotoError(
                    f"{name} has over {MAX_FRAME_MEGAPIXELS} megapixels or {MAX_FRAME_SIDE_PX:,} px a side."
                )
            return upright_rgb(image, name, self._bits)


def _numbers_in_names(paths: Sequence[Path]) -> list[int] | None:
    """Return frame numbers from names like run2_0017_cam1.tif, or None unless just one number varies, and rises."""
    parts = [re.findall(r"\d+", path.stem) for path in paths]
    if len({len(numbers) for numbers in parts}) > 1:
        return None
    varying = [list(map(int, column)) for column in zip(*parts, strict=True) if len(set(column)) > 1]
    # A long number is a clock's reading, which jumps from 59 to 100.
    is_count = len(varying) == 1 and all(a < b for a, b in pairwise(varying[0])) and varying[0][-1] < MAX_FRAMES
    return varying[0] if is_count else None


def _exif_times_s(paths: Sequence[Path]) -> list[float | None]:
    """Return each photo's seconds since the first. All are None unless the first has a time and the times differ."""

    def taken_at(path: Path) -> datetime | None:
        with suppress(PhotoError), open_photo(path, path.name) as image:
            return read_capture(image).time
        return None

    if (began := taken_at(paths[0])) is None:
        return [None] * len(paths)
    times_s = [
        (taken - began).total_seconds() if taken and bool(taken.tzinfo) == bool(began.tzinfo) else None
        for taken in map(taken_at, paths)
    ]
    known = [(time_s, path.name) for time_s, path in zip(times_s, paths, strict=True) if time_s is not None]
    for (earlier_s, earlier), (later_s, later) in pairwise(known):
        if later_s < earlier_s:
            raise SettingsError(
                f"By name {later} follows {earlier}, but by its EXIF it was taken {earlier_s - later_s:g} s before. "
                "Rename the frames in their true order or, if the camera's clock is at fault, give --fps."
            )
    return times_s if known[-1][0] > 0 else [None] * len(paths)


class Video(Footage):
    """A video file as footage. `frames_per_s` replaces its timestamps, for a time lapse or slow motion."""

    def __init__(self, path: Path, frames_per_s: float | None = None) -> None:
        self.name, self.source, self._frames_per_s = path.name, path, frames_per_s
        self.time_source = "the video's timestamps" if frames_per_s is None else f"--fps {frames_per_s:g}"
        capture = self._opened()
        self.frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self._mean_rate = capture.get(cv2.CAP_PROP_FPS)
        capture.release()

    def _opened(self) -> cv2.VideoCapture:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        # An absolute path cannot be taken for an address or for a device.
        capture = cv2.VideoCapture(str(self.source.resolve()), cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise PhotoError(f"{self.name} is not a video in a known format, or is cut off or damaged. Copy it again.")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture

    def _every_frame(self) -> Iterator[Undecoded]:
        """Yield each frame once the next is decoded, because the last one of a cut-off file is not whole."""
        capture, held, first_s, latest_s = self._opened(), None, 0.0, -1.0
        stretch = _stretch(capture)
        try:
            for number in count():
                is_read, bgr = capture.read()
                if not is_read:
                    break
                if held:
                    yield held
                time_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                first_s = first_s if number else time_s  # in an AVI, the decoder's delay is added to every time
                stamp_s = round(time_s - first_s, 6) if time_s > latest_s else None
                info = FrameInfo(number, number / self._frames_per_s if self._frames_per_s else stamp_s)
                held, latest_s = (info, partial(_as_played, bgr, stretch)), max(time_s, latest_s)
        finally:
            capture.release()
        if ends_early(self.source) or self._lacks_frames(number, latest_s):
            stated = f" of about {self.frame_count:,}" * (self.frame_count > number + 1)
            whole = f"only {max(number - 1, 0):,}{stated} frames are whole"
            self.fault = f"{self.name} is cut off or damaged: {whole}. Copy it again."
        elif held:
            yield held

    def _lacks_frames(self, decoded: int, latest_s: float) -> bool:
        """Tell whether the decoder stopped short, as it does in a file of the right length that is damaged within."""
        # Some formats count their frames and others state a duration, which differ at a variable rate.
        missing = self.frame_count - max(decoded, latest_s * self._mean_rate + 1)
        if missing <= max(_SPARE_FRAMES, _SPARE_SHARE * self.frame_count):
            return False
        # A stated duration may be that of the sound, which can outlast the pictures. Only an AVI always counts frames.
        is_all = self.source.suffix.lower() != ".avi" and len(key_frames(self.source)) <= decoded
        return not (is_all or self._is_trimmed(decoded))

    def _is_trimmed(self, decoded: int) -> bool:
        """Tell whether the missing frames were trimmed off the start without re-encoding, which only hides them."""
        capture = self._opened()
        starts_between_keys = capture.grab() and capture.get(cv2.CAP_PROP_FRAME_TYPE) != ord("I")
        capture.release()
        is_key = key_frames(self.source) if starts_between_keys else []
        return len(is_key) == self.frame_count and not any(is_key[1 : len(is_key) - decoded])


def key_frames(path: Path) -> list[bool]:
    """Tell, for each frame that a video file holds, whether it is a key frame. Nothing is decoded."""
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    is_key = [bool(capture.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME)) for _ in iter(capture.grab, False)]
    capture.release()
    return is_key


def _stretch(capture: cv2.VideoCapture) -> tuple[float, float]:
    """Return the factors in x and y that make a frame's pixels square. Camcorders store 1440 columns for 1920."""
    width, height = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    ratio = width / height if min(width, height) > 0 else 1
    return (1, ratio) if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90 else (ratio, 1)


def _as_played(bgr: np.ndarray, stretch: tuple[float, float]) -> np.ndarray:
    rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    return rgb if stretch == (1, 1) else cv2.resize(rgb, None, None, *stretch, cv2.INTER_CUBIC)
