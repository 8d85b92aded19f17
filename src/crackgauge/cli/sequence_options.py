"""The options of `measure` for a load test."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated

import typer

from crackgauge.errors import SettingsError

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv"}


def _option(flag: str, metavar: str | None, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel="Load tests")


IsSequence = Annotated[bool, _option("--sequence", None, "The photos are frames of one test. A video needs no flag.")]
Start = Annotated[str | None, _option("--start", "WHEN", "The first frame, like 120, or its time, like 5s or 1:30.")]
End = Annotated[str | None, _option("--end", "WHEN", "The last frame, or its time.")]
Step = Annotated[int | None, _option("--step", "N", "Measure every Nth frame.")]
Region = Annotated[str | None, _option("--region", "X1,Y1,X2,Y2", "Look only between these two corners.")]
Fps = Annotated[str | None, _option("--fps", "RATE", "The true rate, like 2 or 1/30, if the frames do not tell it.")]
AtFrame = Annotated[
    str | None, _option("--at-frame", "WHEN", "The frame whose pixels --at names. Default: the first measured.")
]
Load = Annotated[Path | None, _option("--load", "CSV", "The testing machine's log: load, with time or frame.")]
LoadColumn = Annotated[str | None, _option("--load-column", "NAME", "The load's heading, if it is an unusual one.")]
TimeColumn = Annotated[str | None, _option("--time-column", "NAME", "The time's heading, if it is an unusual one.")]
LoadOffset = Annotated[
    str | None, _option("--load-offset", "TIME", "What the machine's clock read as filming began, like 12.5s or -3s.")
]
LoadEvent = Annotated[
    str | None, _option("--load-event", "WHEN=TIME", "One moment on both clocks, like 340=71.2s or crack=peak.")
]


@dataclass(frozen=True)
class SequenceOptions:
    """The command-line options for a load test, as they were typed. An option that was not given is None."""

    sequence: bool = False
    start: str | None = None
    end: str | None = None
    step: int | None = None
    region: str | None = None
    fps: str | None = None
    at_frame: str | None = None
    load: Path | None = None
    load_column: str | None = None
    time_column: str | None = None
    load_offset: str | None = None
    load_event: str | None = None

    def apply_to(self, inputs: list[Path]) -> bool:
        """Return whether the inputs are a load test: a video, or photos given with `--sequence`.

        Raises:
            SettingsError: If they are ordinary photos, but a load test's option was given.
        """
        if self.sequence or any(map(is_video, inputs)):
            return True
        for option in fields(self):
            if getattr(self, option.name) is not option.default:
                raise SettingsError(
                    f"--{option.name.replace('_', '-')} is for a load test. Give a video, or add --sequence if the "
                    "photos are frames of one test."
                )
        return False


def is_video(path: Path) -> bool:
    """Tell by its suffix whether a file is a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()
