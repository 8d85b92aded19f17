"""The kinds of correction. Points are (x, y) in the upright photo."""

import uuid
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from crackgauge.results import DefectKind

MAX_POINTS = 20_000  # of a line or outline made by hand
NO_REASON = "Give a reason for the width or the grade that you set."
Point = tuple[Annotated[float, Field(ge=-1e6, le=1e6)], Annotated[float, Field(ge=-1e6, le=1e6)]]
Branches = Annotated[tuple[Annotated[tuple[Point, ...], Field(min_length=2)], ...], Field(min_length=1)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class _Made(_Strict):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:8], pattern=r"^[0-9a-z]{1,32}$")
    made_at: str = Field(default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds"))
    note: Text = ""


class Rejection(_Made):
    """A reviewer's correction that removes any crack along these lines as false."""

    kind: Literal["rejection"] = "rejection"
    branches: Branches


class Acceptance(_Made):
    """A reviewer's correction that confirms the crack along these lines, so that even a doubtful one is graded."""

    kind: Literal["acceptance"] = "acceptance"
    branches: Branches


class Exclusion(_Made):
    """A reviewer's correction that excludes the inside of this polygon from measurement."""

    kind: Literal["exclusion"] = "exclusion"
    polygon: tuple[Point, ...] = Field(min_length=3, max_length=MAX_POINTS)


class Drawn(_Made):
    """A line that a reviewer drew along a crack. The crack is looked for within `reach_px` of the line."""

    kind: Literal["drawn"] = "drawn"
    points: tuple[Point, ...] = Field(min_length=2, max_length=MAX_POINTS)
    reach_px: float = Field(default=20, ge=2, le=300)


class Join(_Made):
    """A reviewer's correction that makes one crack of several. `parts` has the centrelines of each of them."""

    kind: Literal["join"] = "join"
    parts: tuple[Branches, ...] = Field(min_length=2)


class Split(_Made):
    """A line that a reviewer drew across a crack, to make separate cracks of what lies on either side."""

    kind: Literal["split"] = "split"
    points: tuple[Point, ...] = Field(min_length=2, max_length=MAX_POINTS)


class SetGrade(_Strict):
    """A grade that the engineer chose, with its rank in the grading scheme that has the title `scheme`."""

    label: Text
    rank: int = Field(ge=0)
    scheme: Text


class Assessment(_Made):
    """What the engineer says of the crack along these lines: a note, a recommendation, a width or a grade.

    Attributes:
        widest_at: Where the crack was widest. If it is split later, a set width stays with the part that lies there.
        width_mm: The crack's greatest width, in place of the measured one.
        grade: The crack's grade, in place of the one that its width gives.
        reason: Why the width or the grade is set. Neither can be set without one.
        replaces: The ids of the earlier assessments that this one takes back.
    """

    kind: Literal["assessment"] = "assessment"
    branches: Branches
    widest_at: Point
    recommendation: Text = ""
    width_mm: float | None = Field(default=None, gt=0, le=1e4)
    grade: SetGrade | None = None
    reason: Text = ""
    replaces: tuple[str, ...] = ()

    @property
    def sets_a_value(self) -> bool:
        """Whether it sets a width or a grade. That also accepts a candidate (doubtful crack)."""
        return bool(self.width_mm or self.grade)

    @model_validator(mode="after")
    def _needs_a_reason(self) -> Self:
        if self.sets_a_value and not self.reason:
            raise ValueError(NO_REASON)
        return self


class Defect(_Made):
    """The outline of a defect other than a crack, whose area is measured."""

    kind: Literal["defect"] = "defect"
    defect: DefectKind
    polygon: tuple[Point, ...] = Field(min_length=3, max_length=MAX_POINTS)


class MeasuringPoint(_Made):
    """A named point (x, y) on a crack, whose width is reported, and followed from visit to visit."""

    kind: Literal["point"] = "point"
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]
    x: float
    y: float


class ManualScale(_Made):
    """A scale from two points that are a known distance apart."""

    kind: Literal["scale"] = "scale"
    points: tuple[Point, Point]
    distance_mm: float = Field(gt=0, le=1e7)


class TypedScale(_Made):
    """A scale typed in as the size of a pixel."""

    kind: Literal["typed_scale"] = "typed_scale"
    mm_per_px: float = Field(gt=0)


class CopiedScale(_Made):
    """A scale copied from another photo that was taken in the same way."""

    kind: Literal["copied_scale"] = "copied_scale"
    source: str = Field(max_length=1000)  # that photo's name
    size_px: tuple[int, int]  # and its size
    mm_per_px: float = Field(gt=0, le=1e6)
    relative_error: float = Field(ge=0, le=1)


class RectangleScale(_Made):
    """A scale from the four corners of a rectangle of known size, in order around it. It corrects for perspective."""

    kind: Literal["rectangle_scale"] = "rectangle_scale"
    corners: tuple[Point, Point, Point, Point]
    width_mm: float = Field(gt=0, le=1e7)
    height_mm: float = Field(gt=0, le=1e7)


class Reading(_Made):
    """A crack width read from a hand gauge at (x, y). A candidate (doubtful crack) at that point is accepted too."""

    kind: Literal["reading"] = "reading"
    x: float
    y: float
    width_mm: float = Field(gt=0, le=1e4)


# The last scale that is set by hand replaces every other source of scale.
HandScale = ManualScale | TypedScale | CopiedScale | RectangleScale
# These change which cracks there are, so each acts on the cracks that the earlier ones left.
Reshaping = Rejection | Acceptance | Exclusion | Drawn | Join | Split
Correction = Annotated[
    Reshaping | HandScale | Reading | Assessment | Defect | MeasuringPoint, Field(discriminator="kind")
]
