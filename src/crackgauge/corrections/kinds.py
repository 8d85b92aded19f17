"""The kinds of correction. Points are (x, y) in the upright photo."""

import uuid
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_POINTS = 20_000  # of a line or outline made by hand
Point = tuple[Annotated[float, Field(ge=-1e6, le=1e6)], Annotated[float, Field(ge=-1e6, le=1e6)]]


class _Made(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:8], pattern=r"^[0-9a-z]{1,32}$")
    made_at: str = Field(default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds"))
    note: str = Field(default="", max_length=1000)


class Rejection(_Made):
    """A reviewer's correction that removes any crack along these lines as false."""

    kind: Literal["rejection"] = "rejection"
    branches: tuple[Annotated[tuple[Point, ...], Field(min_length=2)], ...] = Field(min_length=1)


class Acceptance(_Made):
    """A reviewer's correction that confirms the crack along these lines, so that even a doubtful one is graded."""

    kind: Literal["acceptance"] = "acceptance"
    branches: tuple[Annotated[tuple[Point, ...], Field(min_length=2)], ...] = Field(min_length=1)


class Exclusion(_Made):
    """A reviewer's correction that excludes the inside of this polygon from measurement."""

    kind: Literal["exclusion"] = "exclusion"
    polygon: tuple[Point, ...] = Field(min_length=3, max_length=MAX_POINTS)


class Drawn(_Made):
    """A line that a reviewer drew along a crack. The crack is looked for within `reach_px` of the line."""

    kind: Literal["drawn"] = "drawn"
    points: tuple[Point, ...] = Field(min_length=2, max_length=MAX_POINTS)
    reach_px: float = Field(default=20, ge=2, le=300)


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
Correction = Annotated[Rejection | Acceptance | Exclusion | Drawn | HandScale | Reading, Field(discriminator="kind")]
