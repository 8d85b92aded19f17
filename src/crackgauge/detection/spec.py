"""What `bundle.json` holds. Training settings reuse these parts, so a bundle runs as it was tested."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

BUNDLE_FORMAT = 1
DEFAULT_SENSITIVITY = 0.5
SIZE_STEP_PX = 32  # every network takes sides that are multiples of this
SidePx = Annotated[int, Field(gt=0, multiple_of=SIZE_STEP_PX)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Precision = Literal["fp32", "int8"]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # never a path out of the bundle


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Normalisation(Strict):
    """Per channel, on 0..1: ImageNet's for RGB, then the probability map's."""

    mean: tuple[float, ...] = (0.485, 0.456, 0.406, 0.5)
    std: tuple[float, ...] = (0.229, 0.224, 0.225, 0.25)


class Tiling(Strict):
    resize_px: SidePx | None = None  # squeeze each photo to this square first; None is native resolution
    tile_px: SidePx = 512
    overlap_px: int = Field(default=64, ge=0, multiple_of=SIZE_STEP_PX)  # blended across; 0 butts tiles together

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if 2 * self.overlap_px > self.tile_px:
            raise ValueError("overlap_px can be at most half of tile_px")
        return self

    def following_cracks(self) -> Self:
        """With small tiles, so that more can be skipped. Smaller still, they would show the network too little."""
        return self.model_copy(update={"tile_px": max(min(self.tile_px, 256), 2 * self.overlap_px)})


class Postprocessing(Strict):
    """How `measure` goes from pixels to the cracks that it reports."""

    min_length_px: int = Field(default=20, ge=0)
    reduced_passes: bool = False  # look at half and quarter size first, for soft and wide cracks and to skip tiles
    smoothing_px: float = Field(default=0, ge=0, le=5)  # of the outlines, against spurs and pinholes
    false_alarms: Probability | None = None  # fit a judge that flags this share of the crack-free validation photos


class Judge(Strict):
    """A perceptron with one tanh layer, from a candidate's features to its confidence."""

    ranges: dict[str, tuple[float, float]]  # by feature: what it learnt from, and so all that it is shown
    hidden_weights: dict[str, tuple[float, ...]]
    hidden_bias: tuple[float, ...]
    output_weights: tuple[float, ...]
    output_bias: float
    threshold: Probability


class WindowClassifier(Strict):
    file: FileName
    window_px: int = Field(ge=2, multiple_of=2)
    input_px: int = Field(gt=0)


class RowRegressor(Strict):
    """Paper 1's width regressor, which knows rows of one length at one scale."""

    file: FileName
    name: str
    row_px: int = Field(gt=0)
    px_per_mm: float = Field(gt=0)


class DataCredit(Strict):
    name: str
    licence: str
    credit: str


class InferenceSettings(Strict):
    """All that decides a photo's logits, apart from the network itself."""

    normalisation: Normalisation = Normalisation()
    tiling: Tiling
    threshold: Probability
    deciding: Postprocessing = Postprocessing()


class BundleSpec(InferenceSettings):
    format: Literal[1] = 1
    network: str
    network_options: dict[str, Any] = {}
    channels: Literal[3, 4]
    judge: Judge | None = None
    segmenters: dict[Precision, FileName] = Field(min_length=1)
    weights: FileName
    classifiers: tuple[WindowClassifier, ...] = ()
    regressor: RowRegressor | None = None
    budget: str
    training_data: tuple[DataCredit, ...]
    training_photos: FileName | None = None  # a mark of each photo that it or its forebears trained or validated on
    started_from: str | None = None  # the name of the bundle that it was fine-tuned from
    scores: dict[str, float]
    checksums: dict[FileName, str]
