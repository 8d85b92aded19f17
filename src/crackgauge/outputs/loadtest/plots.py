"""Lays out a load test's line plots, which the page's template writes as SVG.

The page moves a cursor over them as the video plays, and seeks in the video at a click. Both need the position of each
frame in the plot, which a picture from a plotting library would not give.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackgauge.geometry.polyline import runs

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 300, 52, 506, 12, 256
_COLOURS = ("#14539a", "#d9530b", "#1d7a46", "#a23bb8", "#b88700", "#0e9bb0", "#c22a25", "#5a6675", "#7a4a21")
_MOST_STRETCHES, _MOST_TICKS = 400, 7


@dataclass(frozen=True)
class PlotLine:
    """One named line of a plot."""

    name: str
    x: np.ndarray  # one value a frame
    y: np.ndarray


@dataclass(frozen=True)
class PlotAxis:
    """An axis with round ticks, and its place in the SVG."""

    label: str
    ticks: list[float]
    start: float  # where its first and last ticks are drawn
    stop: float

    @classmethod
    def fitting(cls, label: str, values: np.ndarray, start: float, stop: float, from_zero: bool = True) -> "PlotAxis":
        """Return an axis that holds the values, drawn from `start` to `stop`."""
        known = np.r_[values[np.isfinite(values)], [0] * from_zero]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0, 0)
        span = high - low or 1
        power = 10 ** math.floor(math.log10(span / _MOST_TICKS))
        step = power * next(each for each in (1, 2, 5, 10) if span / (each * power) <= _MOST_TICKS)
        first = math.floor(low / step + 0.02)  # noise about zero earns no tick of its own
        last = max(math.ceil(high / step - 0.02), first + 1)
        return cls(label, [round(index * step, 9) for index in range(first, last + 1)], start, stop)

    def place(self, values: np.ndarray | float) -> np.ndarray:
        """Return the SVG coordinates of values."""
        share = (np.asarray(values) - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return (self.start + share * (self.stop - self.start)).round(1)


@dataclass(frozen=True)
class LinePlot:
    """All that the template needs to draw one plot."""

    title: str
    x: PlotAxis
    y: PlotAxis
    lines: list[tuple[str, str, str]]  # name, colour, SVG path
    cursor: list[float | None]  # the SVG x of each frame of the video, or its y if `is_upright`
    is_upright: bool
    cracking: float | None  # the same coordinate for the frame of first cracking


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """Return an SVG path that breaks where a value is unknown. A long line is thinned, but keeps its extremes."""
    parts, stretch = [], -(-len(x) // _MOST_STRETCHES)
    for run in runs(np.isfinite(x + y)):
        start, stop = run.start, run.stop
        kept = {start, stop - 1}
        for first in range(start, stop, stretch):
            for values in (x[first : min(first + stretch, stop)], y[first : min(first + stretch, stop)]):
                kept |= {first + int(values.argmin()), first + int(values.argmax())}
        parts.append("M" + " ".join(f"{x[index]:g},{y[index]:g}" for index in sorted(kept)) + "h0")
    return "".join(parts)


def plot(
    title: str,
    labels: tuple[str, str],
    series: Sequence[PlotLine],
    shown: np.ndarray,
    cracking: int | None,
    is_upright: bool = False,
) -> LinePlot:
    """Lay out a line plot.

    Args:
        title: Its heading.
        labels: The labels of the x and y axes.
        series: The lines. They share their x values or, with `is_upright`, their y values.
        shown: The indices of the frames that the video shows.
        cracking: The index of the frame in which the first crack opens, if one does.
        is_upright: Whether the test advances up the y axis, as in a plot of load against width.
    """
    x = PlotAxis.fitting(labels[0], np.concatenate([each.x for each in series]), LEFT, RIGHT, from_zero=is_upright)
    y = PlotAxis.fitting(labels[1], np.concatenate([each.y for each in series]), BOTTOM, TOP)
    lines = [
        (each.name, _COLOURS[index % len(_COLOURS)], _path(x.place(each.x), y.place(each.y)))
        for index, each in enumerate(series)
    ]
    shared = [
        None if math.isnan(at) else at for at in (y.place(series[0].y) if is_upright else x.place(series[0].x)).tolist()
    ]
    return LinePlot(
        title,
        x,
        y,
        lines,
        [shared[index] for index in shown],
        is_upright,
        None if cracking is None else shared[cracking],
    )
