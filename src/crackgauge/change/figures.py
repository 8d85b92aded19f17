"""Turns one crack's estimates into the numeric fields of its `CrackChange`, in pixels and in millimetres.

The estimates are in the pixels of whichever photo the `PhotoMapping` has first. The fields are in the earlier photo's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crackgauge.change.alignment import AFTER, BEFORE, Alignment
from crackgauge.change.evidence import StationEvidence
from crackgauge.change.results import Change, Movement
from crackgauge.change.stations import PairedStations
from crackgauge.change.widening import WHOLE_DEVIATIONS, ChangeEstimate, Widening, central_mean
from crackgauge.registration.transforms import LocalScale

MOVEMENT_STATIONS = 16  # between the places at which the movement is listed
Fields = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Places:
    """Where measuring points lie in each photo, and how lengths convert there. Arrays have one row a point."""

    points: np.ndarray  # in the earlier photo
    after_points: np.ndarray
    strides: np.ndarray  # the vector along the crack, in the earlier photo, that each point stands for
    # (N, 2): what one pixel of the estimates is in the earlier photo's pixels, and in millimetres.
    across: np.ndarray
    along: np.ndarray
    scale_error: np.ndarray

    @classmethod
    def of(cls, alignment: Alignment, stations: PairedStations) -> "Places":
        """Locate measuring points that are given in the pixels of the mapping's first photo."""
        points, along, across = alignment.mapping.carry(stations.points, stations.tangents)
        after_points = stations.points
        if not alignment.is_reversed:
            points, after_points, along, across = after_points, points, stations.tangents, np.ones(len(points))
        stretch = np.linalg.norm(along, axis=1).clip(1e-6)
        scale = LocalScale.at(points, along / stretch[:, None], alignment.visits[BEFORE].scale)
        units = np.column_stack([across, across * scale.across]), np.column_stack([stretch, stretch * scale.along])
        return cls(points, after_points, along * stations.length_px[:, None], *units, scale.error)

    def take(self, which: np.ndarray) -> "Places":
        """Return the places that an index array selects."""
        return Places(*(values[which] for values in vars(self).values()))


class CrackFigures:
    """Converts one crack's figures. Each method returns fields of `CrackChange` or `Movement` by name."""

    def __init__(self, places: Places, evidence: StationEvidence) -> None:
        self._places, self._evidence = places, evidence

    def length(self) -> Fields:
        """Return the length that either visit shows."""
        return _in_both_units("length", self._evidence.stations.length_px @ self._places.along)

    def own_widths(self, change: Change) -> Fields:
        """Return the widths that `measure` gave, for a crack that cannot be compared with the other visit."""
        fields: Fields = {}
        for visit, name in (BEFORE, "width_before"), (AFTER, "width_after"):
            if change != ("new", "gone")[visit] and (is_own := self._evidence.stations.visit == visit).any():
                widths = self._evidence.reported_px[is_own, visit, None] * self._places.across[is_own]
                fields |= _in_both_units(name, widths.mean(axis=0))
        return fields

    def widening(self, widening: Widening, where: np.ndarray) -> Fields:
        """Return both visits' widths, the change between them and the slip, over the measuring points `where`."""
        if not (whole := widening.whole).is_known:
            return {}
        # One width is as `measure` reported it. The other follows from the change, which is more accurate than either.
        visit = BEFORE if (self._evidence.stations.visit[where] == BEFORE).any() else AFTER
        before_px = max(central_mean(self._evidence.reported_px[where, visit]) - whole.value * visit, 0.0)
        across = self._places.across[where].mean(axis=0)
        return {
            "evidence": widening.evidence,
            **_in_both_units("width_before", before_px * across),
            **_in_both_units("width_after", max(before_px + whole.value, 0.0) * across),
            **self.change("width_change", whole, where),
            **self.change("slip", widening.slip, where, is_along=True),
        }

    def movements(self, widening: Widening, middle: int) -> tuple[Movement, ...]:
        """Return the opening and slip at evenly spaced places along the crack, wherever they are known.

        A crack that is too short for local figures gets those of the whole, at the measuring point `middle`.
        """

        def movement(station: int, opening: ChangeEstimate, slip: ChangeEstimate) -> Movement:
            fields = self.change("opening", opening, [station]) | self.change("slip", slip, [station], is_along=True)
            return Movement(at=tuple(self._places.points[station].tolist()), evidence=widening.evidence, **fields)

        stations = np.flatnonzero(np.isfinite(widening.local_px[:, 0]))[MOVEMENT_STATIONS // 2 :: MOVEMENT_STATIONS]
        if not len(stations) and widening.whole.is_known:
            return (movement(middle, widening.whole, widening.slip),)
        uncertainty_px = WHOLE_DEVIATIONS * widening.local_error_px
        return tuple(movement(at, *map(ChangeEstimate, widening.local_px[at], uncertainty_px[at])) for at in stations)

    def change(self, name: str, estimate: ChangeEstimate, where: Any, is_along: bool = False) -> Fields:
        """Return a change and its uncertainty, at the scale of the measuring points `where`.

        Both visits share one scale, so its error is a share of the change. It cannot turn a change into none, and so
        never raises the uncertainty of a sure change as far as the change itself.
        """
        with_scale = np.hypot(
            estimate.uncertainty, WHOLE_DEVIATIONS * self._places.scale_error[where].mean() * estimate.value
        )
        if estimate.is_change:
            with_scale = min(with_scale, (abs(estimate.value) + estimate.uncertainty) / 2)
        units = (self._places.along if is_along else self._places.across)[where].mean(axis=0)
        return _in_both_units(name, estimate.value * units) | _in_both_units(
            f"{name}_uncertainty", (estimate.uncertainty, with_scale) * units
        )


def _in_both_units(name: str, values: np.ndarray) -> Fields:
    return {
        f"{name}_{unit}": float(value) if np.isfinite(value) else None
        for unit, value in zip(("px", "mm"), values, strict=True)
    }
