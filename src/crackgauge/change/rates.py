"""Fits a steady yearly rate to the changes that were measured between visits, where the visits support one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from crackgauge.change.results import Rate, VisitSummary
from crackgauge.results import Unit

DEVIATIONS = 2.5  # every uncertainty of a change is this many standard deviations
FEWEST_VISITS = 3  # two visits always lie on a line
FEWEST_DAYS_WITHOUT_TEMPERATURES = 330  # within one year, the seasons alone can open a crack steadily
# The standard deviation of how far a crack may open for each degree of cooling. Concrete shrinks by 0.01 mm on each
# metre, and cracks lie up to a few metres apart. Without a scale, any amount is possible.
THERMAL_PER_DEGREE: dict[Unit, float] = {"mm": 0.01, "px": 10.0}
_DAYS_A_YEAR = 365.25


@dataclass(frozen=True)
class Total:
    """The sum of the changes from the visit `since` up to another visit.

    Attributes:
        steps: The uncertainty of each change in the sum, by the number of the visit that it ends at.
    """

    since: int
    value: float
    steps: dict[int, float]

    @property
    def uncertainty(self) -> float:
        """The uncertainty of the sum."""
        return float(np.linalg.norm([*self.steps.values()]))

    def minus(self, other: "Total") -> "Total":
        """Return the change from another visit's total to this one. The steps that both hold cancel."""
        own = {number: (self.steps | other.steps)[number] for number in self.steps.keys() ^ other.steps.keys()}
        return Total(self.since, self.value - other.value, own)


def add_up(steps: Mapping[int, tuple[int, float, float]], seen: Sequence[int] = ()) -> dict[int, Total]:
    """Return the total change at each visit.

    Args:
        steps: By a later visit's number: the earlier visit's number, the change between the two, and its uncertainty.
        seen: Further visits. One that no step leads to starts a new total.
    """
    totals = {number: Total(number, 0.0, {}) for number in seen}
    for number, (earlier, value, uncertainty) in sorted(steps.items()):
        start = totals.setdefault(earlier, Total(earlier, 0.0, {}))
        totals[number] = Total(start.since, start.value + value, {**start.steps, number: uncertainty})
    return totals


def are_in_order(visits: Sequence[VisitSummary]) -> bool:
    """Tell whether the dated visits were given in the order of their dates."""
    dates = [visit.date for visit in visits if visit.date]
    return dates == sorted(dates)


def fit_rate(totals: Mapping[int, Total], visits: Sequence[VisitSummary], unit: Unit, is_thermal: bool) -> Rate:
    """Return the yearly rate of a width or a length, or the reason that there is none.

    Args:
        totals: The change up to each visit. Only the visits that are linked to the latest measured one count.
        visits: All the visits, with their dates and temperatures.
        unit: The unit of `totals`.
        is_thermal: Whether temperature moves the figure, as it does a width.
    """
    since = max(((number, total.since) for number, total in totals.items() if total.steps), default=(0, None))[1]
    dated = [visit for visit in visits if visit.date and visit.number in totals and totals[visit.number].since == since]
    if not are_in_order(visits):
        return Rate(why_not="dates_contradict")
    if len({visit.date for visit in dated}) < FEWEST_VISITS:
        return Rate(why_not="too_few_visits")
    with_temperature = [visit for visit in dated if visit.temperature_c is not None]
    allows = is_thermal and len({visit.date for visit in with_temperature}) >= FEWEST_VISITS
    used = with_temperature if allows else dated
    days = np.array([date.fromisoformat(visit.date or "").toordinal() for visit in used], float)
    chosen = [totals[visit.number] for visit in used]
    rate, uncertainty = _slope(chosen, days / _DAYS_A_YEAR)
    has_trend = abs(rate) > uncertainty
    if allows:
        thermal = THERMAL_PER_DEGREE[unit] * np.array([visit.temperature_c for visit in used])
        rate, uncertainty = _slope(chosen, days / _DAYS_A_YEAR, thermal)
    if abs(rate) <= uncertainty:
        return Rate(why_not="temperature" if has_trend else "no_trend", allows_for_temperature=allows)
    if is_thermal and not allows and np.ptp(days) < FEWEST_DAYS_WITHOUT_TEMPERATURES:
        return Rate(why_not="too_short")
    figures: dict[str, Any] = {f"per_year_{unit}": rate, f"per_year_uncertainty_{unit}": uncertainty}
    return Rate(allows_for_temperature=allows, **figures)


def _slope(totals: Sequence[Total], years: np.ndarray, thermal: np.ndarray | None = None) -> tuple[float, float]:
    """Return the slope of totals against time by generalised least squares, and its uncertainty.

    Totals share the errors of the steps that they share. `thermal` is one standard deviation of what temperature may
    add at each visit. Scatter beyond these errors widens the uncertainty.
    """
    steps = {number: uncertainty for total in totals for number, uncertainty in total.steps.items()}
    errors = np.array([[total.steps.get(number, 0) / DEVIATIONS for number in steps] for total in totals])
    if thermal is not None:
        errors = np.column_stack([errors, thermal])
    errors, years = errors[1:] - errors[0], years[1:] - years[0]
    changes = np.array([total.value - totals[0].value for total in totals[1:]])
    weights = np.linalg.inv(errors @ errors.T + 1e-12 * np.eye(len(years)))
    precision = years @ weights @ years
    slope = years @ weights @ changes / precision
    misfit = changes - slope * years
    scatter = max(misfit @ weights @ misfit / (len(years) - 1), 1)
    return float(slope), float(DEVIATIONS * np.sqrt(scatter / precision))
