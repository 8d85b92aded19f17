"""MOVED: results are typed, and have these as properties."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from crackgauge.outputs.wording import width_text
from crackgauge.pipeline.analysis import GRADED_BY_READING
from crackgauge.results import PhotoResult

Fields = Mapping[str, Any]


class GradedWidth(NamedTuple):
    value: float
    interval: list[float] | None  # a hand gauge's reading has none
    unit: str
    limits: list[float]

    @property
    def text(self) -> str:
        return f"{width_text(self.value, self.limits)} {self.unit}"


def fields_of(result: PhotoResult) -> dict[str, Any]:
    """Its arrays stay as they are: rounding and listing every station is what makes a record slow."""
    return vars(result) | {
        "cracks": [vars(crack) | {"along": list(map(vars, crack.along))} for crack in result.cracks],
        "probes": list(map(vars, result.probes)),
        "readings": [vars(reading) | {"measured": vars(reading.measured)} for reading in result.readings],
    }


def unit_of(photo: Fields) -> str:
    return "mm" if photo["scale"] else "px"


def crack_unit(crack: Fields) -> str:
    """Pixels even in a photo with a scale, if the crack lies beyond that scale's reach."""
    return "px" if crack["width_max_mm"] is None else "mm"


def limits_of(photo: Fields, unit: str = "mm") -> list[float]:
    """Those of its scheme. Pixels have none."""
    return [limit["width_mm"] for limit in photo["grading"]["limits"]] if photo["grading"] and unit == "mm" else []


def graded_width(photo: Fields, crack: Fields) -> GradedWidth:
    """What a crack is graded and ranked by: its greatest width, or a greater reading."""
    if GRADED_BY_READING in crack["flags"]:
        return GradedWidth(crack["reading_mm"], None, "mm", limits_of(photo))
    unit = crack_unit(crack)
    return GradedWidth(crack[f"width_max_{unit}"], crack[f"width_max_interval_{unit}"], unit, limits_of(photo, unit))


def scale_source(photo: Fields) -> str | None:
    return photo["scale"] and photo["scale"]["source"]


def hand_scale(photo: Fields) -> Fields | None:
    """The correction that gives the photo its scale. Earlier ones are still listed, and count for nothing."""
    kinds = ("scale", "typed_scale", "copied_scale")
    scales = [made for made in photo["corrections"] if made["kind"] in kinds and made["matched"]]
    return scales[-1] if scales else None
