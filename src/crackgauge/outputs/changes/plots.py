"""Lays out the plots of a crack's width and length against date, which the page's template writes as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from crackgauge.change.rates import are_in_order
from crackgauge.change.results import History, VisitSummary
from crackgauge.outputs.loadtest.plots import PlotAxis

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 340, 190, 40, 332, 22, 156
_INSET, _LABEL_ROOM = 30, 58  # the room beside the first and last visit, and the least between two labels
Place = tuple[float, float]


@dataclass(frozen=True)
class HistoryPlot:
    """All that the template needs to draw one plot. Every number is an SVG coordinate.

    Attributes:
        labels: For each labelled visit, its x, its date or number, and its temperature.
        line: The SVG path through the values. It breaks where the changes were not followed.
        dots: For each value, its x and y, and the ends of the uncertainty of its change.
        intervals: For each width, its x and the ends of its 90% interval.
        readings: The hand-gauge readings.
        limits: The y and the label of each width limit in view.
    """

    axis: PlotAxis
    labels: list[tuple[float, str, str]]
    line: str
    dots: list[tuple[float, float, float, float]]
    intervals: list[tuple[float, float, float]]
    readings: list[Place]
    limits: list[tuple[float, str]]


def _visit_places(visits: Sequence[VisitSummary]) -> np.ndarray:
    """Return each visit's x: by its date if all have different dates in order, and otherwise evenly spaced."""
    dates = [visit.date for visit in visits if visit.date]
    is_dated = len(set(dates)) == len(visits) and are_in_order(visits)
    days = np.array([date.fromisoformat(day).toordinal() for day in dates] if is_dated else range(len(visits)))
    return np.interp(days, (days[0], days[-1]), (LEFT + _INSET, RIGHT - _INSET)).round(1)


def _labels(visits: Sequence[VisitSummary], places: np.ndarray) -> list[tuple[float, str, str]]:
    labels: list[tuple[float, str, str]] = []
    for visit, x in zip(visits[::-1], places[::-1].tolist(), strict=True):
        if not labels or labels[-1][0] - x >= _LABEL_ROOM:
            degrees = "" if visit.temperature_c is None else f"{visit.temperature_c:z.0f} °C"
            is_own = visit.date and sum(other.date == visit.date for other in visits) == 1
            labels.append((x, f"{visit.date}" if is_own else f"visit {visit.number}", degrees))
    return labels


def history_plot(history: History, name: str, visits: Sequence[VisitSummary]) -> HistoryPlot | None:
    """Lay out the plot of a history's "width" or "length", or return None if it has nothing to show."""
    unit, places, change = history.unit, _visit_places(visits), "opening" if name == "width" else "length_change"
    shown = [entry for entry in history.entries if getattr(entry, f"{name}_{unit}") is not None]
    is_gauged = name == "width" and unit == "mm"
    readings = [(entry.visit, entry.reading_mm) for entry in history.entries if entry.reading_mm and is_gauged]
    if len(shown) + len(readings) < 2:
        return None
    values = np.array([getattr(entry, f"{name}_{unit}") for entry in shown])
    errors = np.array([getattr(entry, f"{change}_uncertainty_{unit}") or 0 for entry in shown])
    intervals = [(entry.visit, *ends) for entry in shown if (ends := getattr(entry, f"{name}_interval_{unit}", None))]
    low, high = np.maximum(values - errors, 0), values + errors
    held = np.r_[low, high, [end for _, *ends in intervals for end in ends], [each for _, each in readings]]
    held = np.r_[held, held.max() * 1.02 + 1e-3, held.min() * 0.98]
    axis = PlotAxis.fitting(f"{name.capitalize()}, {unit}", held, BOTTOM, TOP, from_zero=False)

    def y(value: float) -> float:
        return float(axis.place(value))

    xs = [float(places[entry.visit - 1]) for entry in shown]
    is_joined = [getattr(entry, f"{change}_{unit}") is not None or entry.change == "new" for entry in shown]
    return HistoryPlot(
        axis,
        _labels(visits, places),
        "".join(f"{'L' if index and is_joined[index] else 'M'}{x},{y(values[index])}" for index, x in enumerate(xs)),
        [(x, *map(y, each)) for x, *each in zip(xs, values, low, high, strict=True)],  # type: ignore[misc]
        [(float(places[number - 1]), y(bottom), y(top)) for number, bottom, top in intervals],
        [(float(places[number - 1]), y(reading)) for number, reading in readings],
        [(y(mm), f"{mm:.3g}") for mm in history.limits_mm if is_gauged and axis.ticks[0] < mm < axis.ticks[-1]],
    )
