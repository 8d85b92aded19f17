"""The frames of a load test, and the options that choose among them: start, end, step and region."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from crackgauge.errors import PhotoError, SettingsError
from crackgauge.photos.exif import CameraInfo
from crackgauge.tables import parse_number

HOUR_S, DAY_S = 3600.0, 86_400.0
SECONDS_PER_UNIT = (
    dict.fromkeys(("ms", "msec"), 0.001)
    | dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0)
    | dict.fromkeys(("min", "mins", "minutes"), 60.0)
    | dict.fromkeys(("h", "hr", "hrs", "hours"), HOUR_S)
    | dict.fromkeys(("d", "days"), DAY_S)
)
SMALLEST_SIDE_PX = 64
_TIME_SLACK_S = 1e-6

MAX_FRAMES = 100_000  # the most that one run measures


def parse_seconds(text: str, unit_s: float = 1.0, decimal_mark: str | None = ".") -> float:
    """Read a time such as 12.5, 12,5 s, 2min, 1:30 or 14:02:07.5, and return it in seconds.

    A bare number counts units of `unit_s` seconds. If that unit is an hour or more, 1:30 is an hour and a half.

    Raises:
        ValueError: If the text is not a time.
    """
    text = text.strip().casefold()
    if clock := re.fullmatch(r"(-?)(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)", text):
        seconds = 3600 * int(clock[2] or 0) + 60 * int(clock[3]) + float(clock[4].replace(",", "."))
        seconds *= 60 if clock[2] is None and unit_s >= HOUR_S else 1
        return -seconds if clock[1] else seconds
    if (with_unit := re.fullmatch(r"(.*\d)\s*([a-z]+)", text)) and with_unit[2] in SECONDS_PER_UNIT:
        text, unit_s = with_unit[1], SECONDS_PER_UNIT[with_unit[2]]
    return unit_s * parse_number(text, decimal_mark)


def typed_seconds(text: str, option: str) -> float:
    """Read the time that was typed after an option, or raise a `SettingsError` that names the option."""
    try:
        return parse_seconds(text, decimal_mark=None if "," in text else ".")
    except ValueError as error:
        raise SettingsError(f"{option} takes a time like 12.5s, 2min or 1:30, but {error}.") from None


@dataclass(frozen=True)
class Moment:
    """A point in the footage. `value` is a frame's number or, if `is_time`, the seconds since the first frame."""

    value: float
    is_time: bool = False

    @classmethod
    def parse(cls, text: str, option: str) -> "Moment":
        """Read a frame number such as 120, or a time such as 5s, that was typed after an option."""
        if text.strip().isdecimal():
            return cls(int(text))
        if not re.search(r"[:a-zA-Z]", text):
            raise SettingsError(f"{option} {text} is not a frame number. If it is a time, write {text}s.")
        return cls(typed_seconds(text, option), is_time=True)

    def __str__(self) -> str:
        return f"{self.value:g} s" if self.is_time else f"frame {self.value:.0f}"

    def compare(self, number: int, time_s: float | None) -> int:
        """Return -1, 0 or 1 for a frame before, at or after this moment. An unknown time counts as before."""
        position = time_s if self.is_time else number
        if position is None:
            return -1
        return (position > self.value + _TIME_SLACK_S) - (position < self.value - _TIME_SLACK_S)


@dataclass(frozen=True)
class FrameSelection:
    """Which frames are measured, and which part of each."""

    start: Moment | None = None
    end: Moment | None = None  # included
    step: int = 1
    region: tuple[int, int, int, int] | None = None  # left, top, right, bottom

    def __post_init__(self) -> None:
        if self.step < 1:
            raise SettingsError(f"--step must be 1 or more, not {self.step}.")
        if self.start and self.end and self.start.is_time == self.end.is_time and self.start.value > self.end.value:
            raise SettingsError(f"--start ({self.start}) lies after --end ({self.end}). Swap them.")

    @property
    def corner(self) -> np.ndarray:
        """The region's top left pixel (x, y) in the whole frame."""
        return np.maximum(self.region[:2] if self.region else (0, 0), 0)

    def cropped(self, rgb: np.ndarray) -> np.ndarray:
        """Return the region of a frame, or raise `SettingsError` if too little of it is left."""
        height, width = rgb.shape[:2]
        left, top, right, bottom = np.maximum(self.region or (0, 0, width, height), 0)
        if min((part := rgb[top:bottom, left:right]).shape[:2]) < SMALLEST_SIDE_PX:
            raise SettingsError(
                f"{'--region leaves' if self.region else 'There are only'} {part.shape[1]} x {part.shape[0]} px of "
                f"the {width} x {height} px frames. At least {SMALLEST_SIDE_PX} x {SMALLEST_SIDE_PX} are needed."
            )
        return part


def parse_region(text: str) -> tuple[int, int, int, int]:
    """Read the two corners of `--region`, and return left, top, right and bottom."""
    try:
        x1, y1, x2, y2 = (round(float(part)) for part in re.split(r"[,;\s()\[\]]+", text) if part)
    except (ValueError, OverflowError):
        raise SettingsError(f"--region takes two corners, like 400,0,1500,1080, not {text!r}.") from None
    return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)


def parse_rate(text: str) -> float:
    """Read `--fps`, such as 25 or 1/30, and return frames a second."""
    try:
        frames, _, seconds = text.replace(",", ".").partition("/")
        rate = parse_number(frames, ".") / parse_seconds(seconds or "1")
    except (ValueError, ZeroDivisionError):
        rate = 0
    if rate <= 0:
        raise SettingsError(f"--fps takes frames a second, like 25, or 1/30 for one every 30 s, not {text!r}.")
    return rate


@dataclass(frozen=True, slots=True)
class FrameInfo:
    """A frame's number and time, its file name if it is a photo, and the error message if it cannot be read."""

    number: int
    time_s: float | None  # since the footage began
    file: str | None = None
    error: str | None = None


Frame = tuple[FrameInfo, np.ndarray | None]  # RGB, or None for a frame that has an error or was not wanted
Undecoded = tuple[FrameInfo, Callable[[], np.ndarray]]  # the function decodes the frame


class Footage(ABC):
    """A source of upright frames, each with its own number and time.

    Attributes:
        time_source: Where the times come from, in words, or None if the frames have no times.
        fault: Why the footage is incomplete. This is known only once the last frame has been read.
    """

    name: str
    frame_count: int  # 0 if the file does not say
    time_source: str | None
    fault: str | None = None

    @abstractmethod
    def _every_frame(self) -> Iterator[Undecoded]: ...

    def camera(self, info: FrameInfo, rgb: np.ndarray) -> CameraInfo:
        """Return what is known of the camera that took a frame."""
        return CameraInfo(rgb.shape[1], rgb.shape[0])

    def expected(self, selection: FrameSelection) -> int:
        """Estimate how many frames the selection holds. The estimate errs on the high side."""
        span = self.frame_count
        if selection.end and not selection.end.is_time:
            first = selection.start.value if selection.start and not selection.start.is_time else 0
            span = min(span, int(selection.end.value - first) + 1)
        return -(-span // selection.step)

    def frames(
        self, selection: FrameSelection, wanted: Callable[[int], bool] = lambda _: True
    ) -> Generator[Frame, None, None]:
        """Yield each selected frame's details and RGB pixels, while a thread decodes the next frame.

        `wanted` gets a frame's index in the selection. If it returns False, the frame's pixels are None.
        """
        selected = self._selected(selection, wanted)
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, selected, None)
            while frame := coming.result():
                coming = reader.submit(next, selected, None)
                yield frame

    def _selected(self, selection: FrameSelection, wanted: Callable[[int], bool]) -> Iterator[Frame]:
        passed, last = 0, None
        shape: tuple[int, ...] = ()
        for info, decode in self._every_frame():
            last = info
            if not passed and selection.start and selection.start.compare(info.number, info.time_s) < 0:
                continue
            if selection.end and selection.end.compare(info.number, info.time_s) > 0:
                break
            index, skipped = divmod(passed, selection.step)
            passed += 1
            if index >= MAX_FRAMES:
                raise too_many_frames(self.name)
            if skipped:
                continue
            try:
                rgb = decode() if wanted(index) else None
                if rgb is not None and (shape := shape or rgb.shape) != rgb.shape:
                    raise PhotoError(f"{info.file} is not {shape[1]} x {shape[0]} px, as the first frame is.")
            except PhotoError as error:
                if not index:
                    raise PhotoError(f"The first frame cannot be used: {error} Or begin later, with --start.") from None
                info, rgb = replace(info, error=str(error)), None
            yield info, rgb
        if last is None:
            raise PhotoError(f"{self.name} holds no frame that can be read. Copy it again, or save it as H.264 MP4.")
        if not passed:
            raise SettingsError(
                f"No frame of {self.name} lies between --start and --end; it reaches frame {last.number}."
            )


def too_many_frames(name: str) -> SettingsError:
    """Return the error for footage of more than `MAX_FRAMES` selected frames."""
    return SettingsError(f"{name} has over {MAX_FRAMES:,} frames to measure. Choose fewer with --step, or --end.")
