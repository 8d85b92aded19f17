"""Draws the annotated video. It is VP8 in WebM, which browsers play and OpenCV's wheels can write."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from crackgauge.loadtest.history import GaugeHistory, LoadTestHistory
from crackgauge.loadtest.load_log import FrameLoads
from crackgauge.loadtest.paths import spread, station_bounds
from crackgauge.loadtest.runner import LoadTest, TrackFrames
from crackgauge.loadtest.sources import key_frames
from crackgauge.outputs.colours import LINE_COLOURS, as_rgb, width_band
from crackgauge.outputs.overlay import draw_label
from crackgauge.outputs.wording import width_text

MOST_VIDEO_FRAMES, MOST_GAUGES_SHOWN = 1500, 9
_LONGEST_SIDE_PX, _SMALLEST_WIDTH_PX = 864, 400  # encoding costs more than measuring; the caption needs the width
_RATES = 4, 30
_WHITE = 255, 255, 255
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class AnnotatedVideo:
    """What the report needs to know of the annotated video: the frames shown, their rate, and a poster image."""

    indices: np.ndarray  # of the frames that it shows
    frames_per_s: float
    poster: np.ndarray  # RGB
    is_written: bool


def shown_gauges(history: LoadTestHistory) -> list[GaugeHistory]:
    """Choose the gauges to draw: the user's, and then as many of those on the widest cracks as there is room for."""
    widest = {crack.id: crack.greatest("width_max_px") for crack in history.cracks}
    automatic = [gauge for gauge in history.gauges if gauge.at is None]
    chosen = sorted(automatic, key=lambda gauge: (gauge.id[-1], -widest[gauge.crack_id or 0]))
    chosen = chosen[: max(MOST_GAUGES_SHOWN - (len(history.gauges) - len(automatic)), 0)]
    return [gauge for gauge in history.gauges if gauge.at is not None or gauge in chosen]


class _Painter:
    """Draws the cracks, the gauges and a caption on each frame."""

    def __init__(self, test: LoadTest, history: LoadTestHistory, loading: FrameLoads | None) -> None:
        self._test, self._history, self._loading, self._gauges = test, history, loading, shown_gauges(history)
        size = test.box[1] - test.box[0] + 1
        factor = min(max(_SMALLEST_WIDTH_PX / size[0], 1), _LONGEST_SIDE_PX / size.max())
        self.size = tuple(max(round(side * factor / 2), 1) * 2 for side in size.tolist())  # codecs want even sides
        self._factors = self.size / size

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return (points - self._test.box[0] + 0.5) * self._factors - 0.5

    def paint(self, index: int, rgb: np.ndarray | None) -> np.ndarray:
        picture = np.zeros((*self.size[::-1], 3), np.uint8)
        if rgb is not None:
            picture = cv2.resize(self._test.selection.cropped(rgb), self.size, interpolation=cv2.INTER_AREA)
        self._paint_cracks(picture, index)
        unit = self._history.unit
        for gauge in reversed(self._gauges):  # so that the user's gauges are drawn on top
            is_waiting = gauge.at is None and index < self._history.cracks[(gauge.crack_id or 0) - 1].first
            if not math.isnan(width := gauge.figures[f"width_{unit}"][index]):
                x, y = np.rint(self._placed(gauge.points[index])).astype(int).tolist()
                reach = 7 + round(gauge.figures["width_px"][index] * self._factors[0] / 2)
                cv2.circle(picture, (x, y), reach, _WHITE, 1 if is_waiting else 2, cv2.LINE_AA)
                if not is_waiting:
                    draw_label(picture, f"{gauge.id}: {width_text(width)} {unit}", x + reach + 4, y + 10)
        draw_label(picture, self._caption(index), 0, 0)
        return picture

    def _paint_cracks(self, picture: np.ndarray, index: int) -> None:
        for crack in self._history.cracks:
            widths = crack.open_widths[index]
            if np.isnan(widths).all():
                continue
            moves = spread(crack.points[index] - crack.path[crack.at], crack.at, np.arange(len(crack.path)))
            line = np.rint(self._placed(crack.path + moves) * 2**_SUBPIXEL_BITS).astype(np.int32)
            bounds = pairwise(station_bounds(crack.at, len(line)))
            for (start, stop), width, band in zip(bounds, widths, width_band(widths, self._history.unit), strict=True):
                if not math.isnan(width):
                    colour = as_rgb(LINE_COLOURS[band])
                    cv2.polylines(picture, [line[start : stop + 1]], False, colour, 2, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _caption(self, index: int) -> str:
        info, parts = self._history.frames[index], []
        if info.time_s is not None:
            parts.append(f"{info.time_s:.2f} s")
        if self._loading and not math.isnan(load := self._loading.load[index]):
            parts.append(f"{load:z.{0 if self._loading.unit in ('N', 'lbf') else 2}f} {self._loading.unit or '(load)'}")
        return "   ".join([f"frame {info.number}", *parts, *["unreadable"] * bool(info.error)])


@contextmanager
def _silenced_stderr() -> Iterator[None]:
    """Hide OpenCV's false warning that WebM has no tag for VP8, which no log level turns off."""
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)


def write_video(
    path: Path, test: LoadTest, history: LoadTestHistory, loading: FrameLoads | None, track: TrackFrames
) -> AnnotatedVideo:
    """Write the video with cracks and gauges drawn on it. A long test is thinned to evenly spaced frames."""
    count, times_s = len(history.frames), history.times_s[np.isfinite(history.times_s)]
    indices = np.unique(np.linspace(0, count - 1, min(count, MOST_VIDEO_FRAMES)).round().astype(int))
    duration_s = np.ptp(times_s) if len(times_s) else 0
    rate = round(float(np.clip((len(indices) - 1) / (duration_s or 10), *_RATES)))
    painter, shown = _Painter(test, history, loading), set(indices.tolist())
    total_px = sum((np.nan_to_num(crack.figures["width_max_px"]) for crack in history.cracks), np.zeros(count))
    poster_index = max(reversed(indices), key=lambda index: total_px[index])  # the last frame with widest cracks
    with _silenced_stderr():
        writer = cv2.VideoWriter(
            str(path.resolve()), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"VP80"), rate, painter.size
        )
    try:
        with test.frames(track, "Drawing the video", count, shown.__contains__) as frames:
            for index, (_, rgb) in enumerate(frames):
                if index in shown:
                    picture = painter.paint(index, rgb)
                    writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
                    if index == poster_index:
                        poster = picture
    finally:
        writer.release()
    # The writer says nothing of a full disk.
    return AnnotatedVideo(indices, rate, poster, len(key_frames(path)) == len(indices))
