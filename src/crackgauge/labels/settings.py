"""The `labels.*` and `split.*` settings of a run."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _as_names(given: Any) -> Any:
    """Accept a single class without brackets, and a number such as YAML's `crack: 2`."""
    return () if given is None else tuple(map(str, given if isinstance(given, list | tuple) else [given]))


ClassNames = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


class LabelSettings(BaseModel):
    """How to read a folder's labels. A class is given by name, or in a mask by value or colour (2, ff0000)."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    crack: ClassNames = ()  # needed only where the labels leave it in doubt
    ignore: ClassNames = ()  # neither learnt from nor scored
    line_px: float = Field(default=3.0, ge=1, le=200)  # how wide a polyline is drawn
    format: str | None = None  # needed only where a folder holds several
    skip_unlabelled: bool = False  # leave out photos that have no label, instead of refusing the folder
    allow_misfits: bool = False  # accept labels that seem not to fit their photos


class SplitSettings(BaseModel):
    """How to divide a set into training, validation and test photos."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seed: int = 0
    val_share: float = Field(default=0.15, gt=0, lt=1)
    test_share: float = Field(default=0.15, gt=0, lt=1)
    folds: int | None = Field(default=None, ge=2, le=100)  # cross-validation
    fold: int = Field(default=0, ge=0)
    table: str | None = None  # a CSV of photo, split and group; None takes the folder's splits.csv if it has one
    group_by: str = "auto"  # auto, subfolder, photo, none, or a column of the table
    max_photos: int | None = Field(default=None, ge=3)  # each limit takes a seeded subset
    max_val: int | None = Field(default=None, ge=1)
    max_test: int | None = Field(default=None, ge=1)
    val_megapixels: float | None = Field(default=64, ge=1)  # past this, each epoch validates on squares of the photos

    @property
    def is_plain(self) -> bool:
        """Whether no table or grouping is asked for, so that a public set keeps its fixed splits."""
        return self.table is None and self.group_by == "auto"

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        if self.fold >= (self.folds or 1):
            raise ValueError("fold counts from 0 and must be below folds")
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share must leave a share to train on")
        return self
