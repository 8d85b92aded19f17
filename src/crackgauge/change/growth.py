"""One crack's changes of width and of length, each with the uncertainty that it must exceed to be called."""

from dataclasses import dataclass

import numpy as np

from crackgauge.change.evidence import Evidence
from crackgauge.change.presence import Presence
from crackgauge.change.stations import mean_along, median_along, runs
from crackgauge.width.stations import MAD_TO_DEVIATION

# A long crack has many stretches, so chance is given less room in each than in the whole.
WHOLE_DEVIATIONS, LOCAL_DEVIATIONS = 2.5, 4.5
LOCAL_MARGIN = 1.1  # the cameras' error also varies along a crack, with its width and darkness
LOCAL_STATIONS = 33
FEWEST_STATIONS = 5
ALIKE_STATIONS = 9  # neighbours this near share their profiles, and count as one reading
TIP_STEPS = 18  # and the crack's width: how far a tip may seem to move between two photos


@dataclass(frozen=True)
class Figure:
    value: float = np.nan
    uncertainty: float = np.nan

    @property
    def is_growth(self) -> bool:
        return self.value > self.uncertainty

    @property
    def is_loss(self) -> bool:
        return self.value < -self.uncertainty


def central_mean(values: np.ndarray) -> float:
    """Without the highest and the lowest tenth, where junctions, holes and chips lie."""
    spare = len(values) // 10
    return float(np.sort(values)[spare : len(values) - spare].mean())


def _two_opinions(evidence: Evidence) -> np.ndarray:
    return np.stack([np.diff(evidence.widths_px)[:, 0], evidence.darkening_px])


def _uncertainty_px(opinions: np.ndarray, camera_px: np.ndarray, chance_px: np.ndarray) -> np.ndarray:
    """The two opinions usually lie within the cameras' error of each other; beyond that, one of them is wrong."""
    quarrel_px = np.maximum(np.abs(opinions[1] - opinions[0]) - 2 * camera_px, 0) / 2
    return np.hypot(WHOLE_DEVIATIONS * np.hypot(camera_px, quarrel_px), chance_px)


def whole_widening_px(shared: Evidence) -> Figure:
    """The mean change over stations that both photos show."""
    if len(shared.presence) < FEWEST_STATIONS:
        return Figure()
    opinions = _two_opinions(shared)
    means = np.array(list(map(central_mean, opinions)))
    change = opinions.mean(axis=0)
    scatter_px = MAD_TO_DEVIATION * np.median(np.abs(change - np.median(change)))
    # A short crack cannot show its own scatter.
    scatter_px = np.hypot(scatter_px, shared.camera_error_px.mean())
    chance_px = WHOLE_DEVIATIONS * scatter_px / max(len(change) / ALIKE_STATIONS, 1) ** 0.5
    return Figure(float(means.mean()), float(_uncertainty_px(means, shared.camera_error_px.mean(), chance_px)))


def local_widening_px(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The change over the stretch around each station, and its uncertainty; NaN where there is no such stretch."""
    stretch = np.zeros(len(evidence.presence), int)
    for number, run in enumerate(runs(evidence.presence == Presence.IN_BOTH, evidence.stations.line), 1):
        stretch[run] = number * (run.stop - run.start >= LOCAL_STATIONS)
    change_px, uncertainty_px = np.full((2, len(stretch)), np.nan)
    if (is_long := stretch > 0).any():
        shared, line = evidence.take(is_long), stretch[is_long]
        opinions = _two_opinions(shared)
        medians = np.stack([median_along(opinion, line, LOCAL_STATIONS) for opinion in opinions])
        strays_px = np.abs((opinions - medians).mean(axis=0))
        scatter_px = 1.5 * mean_along(strays_px, line, 2 * LOCAL_STATIONS + 1)
        chance_px = LOCAL_DEVIATIONS * scatter_px / (LOCAL_STATIONS / ALIKE_STATIONS) ** 0.5
        change_px[is_long] = medians.mean(axis=0)
        uncertainty_px[is_long] = _uncertainty_px(medians, LOCAL_MARGIN * shared.camera_error_px, chance_px)
    return change_px, uncertainty_px


def tip_uncertainty_px(evidence: Evidence) -> float:
    return float(TIP_STEPS * evidence.stations.step_px.min() + np.median(evidence.stations.widths_px))


def lone_stretches(evidence: Evidence) -> np.ndarray:
    """Stations on stretches that one photo surely lacks, and that are longer than a tip is uncertain."""
    is_lone = np.zeros(len(evidence.presence), bool)
    for run in runs(evidence.presence == Presence.IN_ONE, evidence.stations.line):
        stretch = evidence.take(run)
        is_lone[run] = stretch.stations.length_px.sum() > tip_uncertainty_px(stretch)
    return is_lone
