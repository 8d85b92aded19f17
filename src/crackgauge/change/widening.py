"""Estimates one crack's change in width from its texture and from its dark line, and decides which of the two counts.

The texture beside a crack shows how far its sides have moved, under any light. The dark line also shows edges that have
worn away, and needs no texture, but light and focus change it too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.evidence import Presence, StationEvidence
from crackgauge.change.opening import fit_opening
from crackgauge.change.results import Evidence
from crackgauge.change.stations import mean_along, median_along, runs
from crackgauge.change.texture import PITCH, TextureReadings
from crackgauge.width.stations import MAD_TO_DEVIATION

# The standard deviations that a change must exceed, for a whole crack and for one stretch of it. A crack has many
# stretches that could exceed the limit by chance, so their limit is higher.
WHOLE_DEVIATIONS, LOCAL_DEVIATIONS = 2.5, 4.5
LOCAL_MARGIN = 1.25  # the cameras' error also varies along a crack, with its width and darkness
LOCAL_STATIONS = 33
FEWEST_STATIONS = 5
ALIKE_STATIONS = 9  # neighbours this near share their profiles, and count as one reading
VAGUEST_STEPS = 1.5  # texture that leaves the opening more uncertain than this is too poor to call a crack unchanged
POOR_TEXTURE = 2  # texture that is this many times less certain than the dark line gives way to it
HIGHEST_STEP = 40  # in pixels of the coarser photo: a parallax that needs a higher step between the sides is ruled out
LEAST_PARALLAX = 0.03  # the cameras' positions are known no better than this
UNSEEN_STEPS = 0.6, 1.0  # the least and the most of a true movement that the dark line may fail to show
HIDDEN_BY_LIGHT = 0.5  # the share of a dark line's width that another light or focus may hide
MOST_PARALLAX = 0.38  # from viewpoints farther apart across it, about 21 degrees, a crack's walls hide its depths
STEP_MARGIN = 2.5  # not every step is unmasked
RISER_STEPS = 2.5  # a line wider than this may be the riser of a step that is higher in proportion


@dataclass(frozen=True, eq=False)
class ChangeEstimate:
    """A change in pixels, and the uncertainty that it must exceed to count. Both are NaN if it is unknown."""

    value: float = np.nan
    uncertainty: float = np.nan

    @property
    def is_known(self) -> bool:
        """Whether there is a value."""
        return bool(np.isfinite(self.value))

    @property
    def is_change(self) -> bool:
        """Whether the value has surely risen or fallen."""
        return abs(self.value) > self.uncertainty

    @property
    def is_growth(self) -> bool:
        """Whether the value has surely risen."""
        return self.value > self.uncertainty


@dataclass(frozen=True, eq=False)
class Widening:
    """A crack's change in width by one kind of evidence, in pixels.

    Attributes:
        local_px: The change over the stretch around each measuring point, NaN where unknown. Shape (N, 2): the opening,
            and the slip, which only the texture gives.
        local_error_px: The standard deviations of `local_px`.
        local_limit_px: What the opening over each stretch must exceed to count as growth.
    """

    evidence: Evidence
    local_px: np.ndarray
    local_error_px: np.ndarray
    local_limit_px: np.ndarray
    whole: ChangeEstimate = field(default_factory=ChangeEstimate)
    slip: ChangeEstimate = field(default_factory=ChangeEstimate)

    @classmethod
    def unknown(cls, evidence: Evidence, count: int) -> "Widening":
        """Return a widening with no figures, for a crack with `count` measuring points."""
        return cls(evidence, np.full((count, 2), np.nan), np.full((count, 2), np.nan), np.full(count, np.nan))

    def with_error(self, whole_px: float, local_px: np.ndarray) -> "Widening":
        """Return a copy whose openings have a further error, given as standard deviations."""
        return replace(
            self,
            whole=replace(self.whole, uncertainty=float(np.hypot(self.whole.uncertainty, WHOLE_DEVIATIONS * whole_px))),
            local_error_px=np.hypot(self.local_error_px, local_px[:, None]),
            local_limit_px=np.hypot(self.local_limit_px, LOCAL_DEVIATIONS * local_px),
        )

    @property
    def is_wider(self) -> np.ndarray:
        """Whether the stretch around each measuring point has surely widened."""
        return self.local_px[:, 0] > self.local_limit_px


@dataclass(frozen=True, eq=False)
class Weighed:
    """The outcome of weighing the texture against the dark line.

    Attributes:
        best: The evidence that counts for the crack as a whole. Its figures are unknown if neither does.
        local: The evidence that shows a stretch to have widened, if either does.
        has_worn: Whether the dark line has widened by more than the crack's sides have moved.
        is_suspect: Whether evidence that does not count shows growth, so that a person should look.
        obstacle: The note that says why neither evidence counts, or None.
    """

    best: Widening
    local: Widening | None = None
    has_worn: bool = False
    is_suspect: bool = False
    obstacle: str | None = None


class CrackWitnesses:
    """What the texture and the dark line each say of one crack's width, before they are weighed.

    Args:
        evidence: What both photos show at the crack's measuring points.
        readings: Its extensometers' readings.
        step_px: The unit of those readings.

    Attributes:
        parallax: The false opening that a step of unit height between the crack's sides would cause.
        obstacle: The note that says why a change in the dark line would prove nothing, or None if it would.
        is_refuted: Whether the sides seem to have moved, but the dark line lacks the change that this would cause.
        step_height_px: The height of the step that explains such a false movement, or else 0.
    """

    def __init__(self, evidence: StationEvidence, readings: TextureReadings, step_px: float) -> None:
        self.line, self.texture = _by_dark_line(evidence), _by_texture(evidence, readings, step_px)
        self.evidence, self.step_px, self.reading_count = evidence, step_px, len(readings.points)
        self.parallax = float(np.hypot(evidence.parallax_across.mean(), LEAST_PARALLAX))
        shared = evidence.take(evidence.presence == Presence.IN_BOTH)
        obstacles = (note for note, where in _obstacles(shared).items() if 2 * where.sum() > len(where))
        self.obstacle = next(obstacles, None)
        hidden_px = HIDDEN_BY_LIGHT * np.median(shared.stations.widths_px) if self.obstacle else 0.0
        self.is_refuted, self.step_height_px = self._cross_check(float(hidden_px))

    def _cross_check(self, hidden_px: float) -> tuple[bool, float]:
        """Return `is_refuted` and `step_height_px`. The light may hide `hidden_px` of a change in the dark line."""
        moved, seen = self.texture.whole, self.line.whole
        if not moved.is_change:
            return False, 0.0
        size_px, slack_px = abs(moved.value), np.hypot(seen.uncertainty, hidden_px)
        may_be_step = size_px < HIGHEST_STEP * self.parallax * self.step_px
        if not seen.is_known:
            return may_be_step, 0.0
        # A true movement changes the dark line by as much. If the line goes the other way, that is the light's doing.
        lacking_px = size_px - np.clip(np.sign(moved.value) * seen.value, 0, size_px)
        allowed_px = np.clip(seen.uncertainty / self.step_px, *UNSEEN_STEPS) * self.step_px + hidden_px
        trust = moved.uncertainty**2 / (moved.uncertainty**2 + slack_px**2)  # the dark line's weight in a mean of both
        is_outvoted = size_px - trust * lacking_px < moved.uncertainty * (1 - trust) ** 0.5
        if not (is_outvoted or (may_be_step and lacking_px > max(allowed_px, size_px / 2))):
            return False, 0.0
        proven_px = max(lacking_px**2 - (moved.uncertainty**2 + slack_px**2) / 2, 0) ** 0.5
        return True, float(may_be_step * proven_px / self.parallax)


def step_height_px(cracks: Sequence[CrackWitnesses]) -> float:
    """Return how high the steps at the cracks in one pair of photos are, if the dark line has unmasked several.

    The dark line cannot unmask every step: the riser of a high one is itself seen as a dark line, and it too widens as
    the camera moves. But such steps come together, as where the cover is lifting off the bars.
    """
    counts, heights_px = np.array([(crack.reading_count, crack.step_height_px) for crack in cracks]).T
    return float(STEP_MARGIN * np.average(heights_px, weights=counts)) if np.count_nonzero(heights_px) > 1 else 0.0


def weigh(crack: CrackWitnesses, height_px: float) -> Weighed:
    """Decide what a crack's change in width is. The rules treat opening and closing alike.

    Args:
        crack: What each kind of evidence says.
        height_px: The standard deviation of a step between the crack's sides, from `step_height_px`.
    """
    count, obstacle = len(crack.evidence.presence), crack.obstacle
    height_px *= max(1, np.median(crack.evidence.stations.widths_px) / crack.step_px / RISER_STEPS)
    local_error_px = height_px * np.hypot(crack.evidence.parallax_across, LEAST_PARALLAX)
    line, texture = (
        each.with_error(height_px * crack.parallax, local_error_px) for each in (crack.line, crack.texture)
    )
    if crack.is_refuted:  # the step that shifted one side also shows more or less of its riser, as part of the line
        line = line.with_error(abs(texture.whole.value) / 2, np.zeros(count))
    if crack.is_refuted or not (texture.whole.is_change or texture.whole.uncertainty < VAGUEST_STEPS * crack.step_px):
        texture = Widening.unknown("texture", count)
    # An object or a bump beside the crack spoils a few readings, so the dark line must bear out a local opening.
    is_seen = line.local_px[:, 0] > texture.local_px[:, 0] / 3
    texture = replace(texture, local_limit_px=np.where(is_seen, texture.local_limit_px, np.inf))
    line_shows_growth = line.whole.is_growth or bool(line.is_wider.any())
    if obstacle:
        line = Widening.unknown("dark_line", count)

    is_line_better = line.whole.is_change or POOR_TEXTURE * line.whole.uncertainty < texture.whole.uncertainty
    best = line if not texture.whole.is_known or (is_line_better and not texture.whole.is_change) else texture
    local = next((each for each in (texture, line) if each.is_wider.any()), None)
    worn_px = line.whole.value - texture.whole.value
    has_worn = line.whole.is_growth and worn_px > np.hypot(line.whole.uncertainty, texture.whole.uncertainty)
    if best.whole.is_known:
        return Weighed(best, local, has_worn, is_suspect=line.whole.is_growth)
    return Weighed(best, is_suspect=line_shows_growth, obstacle="viewpoint_differs" if crack.is_refuted else obstacle)


def _obstacles(evidence: StationEvidence) -> dict[str, np.ndarray]:
    """Return, by note, the measuring points at which a change in the dark line would prove nothing."""
    return {
        "sharpness_differs": evidence.sharpness_differs,
        "light_differs": evidence.light_differs,
        "viewpoint_differs": evidence.parallax_across > MOST_PARALLAX,
    }


def _by_texture(evidence: StationEvidence, readings: TextureReadings, step_px: float) -> Widening:
    """Return the movement of a crack's sides: as a whole, and around each measuring point."""
    if (opening := fit_opening(readings, float(np.median(evidence.stations.widths_px)) / step_px)) is None:
        return Widening.unknown("texture", len(evidence.presence))
    distance, nearest = KDTree(readings.points).query(evidence.stations.points / step_px)
    to_px = np.where(distance < PITCH, step_px, np.nan)[:, None]
    local_px, error_px = opening.local[nearest] * to_px, opening.local_error[nearest] * to_px
    whole, slip = map(ChangeEstimate, opening.whole * step_px, WHOLE_DEVIATIONS * opening.whole_error * step_px)
    return Widening("texture", local_px, error_px, LOCAL_DEVIATIONS * error_px[:, 0], whole, slip)


def _by_dark_line(evidence: StationEvidence) -> Widening:
    """Return the change in the dark line's width: over the whole crack, and over each long enough stretch of it."""
    is_shared, stretch = evidence.presence == Presence.IN_BOTH, np.zeros(len(evidence.presence), int)
    for number, run in enumerate(runs(is_shared, evidence.stations.line), 1):
        stretch[run] = number * (run.stop - run.start >= LOCAL_STATIONS)
    widening = Widening.unknown("dark_line", len(stretch))
    if (is_long := stretch > 0).any():
        shared, line = evidence.take(is_long), stretch[is_long]
        estimates, camera_px = _two_estimates(shared), LOCAL_MARGIN * shared.camera_error_px
        medians = np.stack([median_along(estimate, line, LOCAL_STATIONS) for estimate in estimates])
        strays_px = np.abs((estimates - medians).mean(axis=0))
        chance_px = 1.5 * mean_along(strays_px, line, 2 * LOCAL_STATIONS + 1) / (LOCAL_STATIONS / ALIKE_STATIONS) ** 0.5
        steady_px = _steady_error_px(medians, camera_px)
        widening.local_px[is_long, 0] = medians.mean(axis=0)
        widening.local_error_px[is_long, 0] = np.hypot(steady_px, chance_px)
        limit_px = np.hypot(WHOLE_DEVIATIONS * steady_px, LOCAL_DEVIATIONS * chance_px)
        is_unsafe = np.any([shared.shadows_differ, *_obstacles(shared).values()], axis=0)
        widening.local_limit_px[is_long] = np.where(is_unsafe, np.inf, limit_px)
    return replace(widening, whole=_whole_by_dark_line(evidence.take(is_shared)))


def _whole_by_dark_line(shared: StationEvidence) -> ChangeEstimate:
    """Estimate the mean change in the dark line's width, from the measuring points at which both photos show it."""
    if len(shared.presence) < FEWEST_STATIONS:
        return ChangeEstimate()
    estimates, camera_px = _two_estimates(shared), shared.camera_error_px.mean()
    means, change = np.array(list(map(central_mean, estimates))), estimates.mean(axis=0)
    scatter_px = MAD_TO_DEVIATION * np.median(np.abs(change - np.median(change)))
    # A short crack has too few stations to estimate its scatter, so the cameras' error is added as a floor.
    chance_px = np.hypot(scatter_px, camera_px) / max(len(change) / ALIKE_STATIONS, 1) ** 0.5
    error_px = np.hypot(_steady_error_px(means, camera_px), chance_px)
    return ChangeEstimate(float(means.mean()), float(WHOLE_DEVIATIONS * error_px))


def central_mean(values: np.ndarray) -> float:
    """Return the mean without the highest and the lowest tenth, where junctions, holes and chips lie."""
    spare = len(values) // 10
    return float(np.sort(values)[spare : len(values) - spare].mean())


def _two_estimates(evidence: StationEvidence) -> np.ndarray:
    """Return the change in width at each measuring point twice: from the crack's edges, and from its darkening."""
    return np.stack([np.diff(evidence.widths_px)[:, 0], evidence.darkening_px])


def _steady_error_px(estimates: np.ndarray, camera_px: np.ndarray) -> np.ndarray:
    """Return the error that no averaging reduces: the cameras', and the disagreement between the two estimates."""
    return np.hypot(camera_px, np.maximum(np.abs(estimates[1] - estimates[0]) - 2 * camera_px, 0) / 2)
