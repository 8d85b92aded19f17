"""The schema of a model bundle's `bundle.json`. Training reuses these classes, so a model runs as it was tested."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

BUNDLE_FORMAT = 2
DEFAULT_SENSITIVITY = 0.5
SIZE_STEP_PX = 32  # every network takes sides that are multiples of this
SidePx = Annotated[int, Field(gt=0, multiple_of=SIZE_STEP_PX)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Precision = Literal["fp32", "int8"]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # never a path out of the bundle


class Strict(BaseModel):
    """Settings that cannot be changed once made, and that refuse unknown keys and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Normalisation(Strict):
    """The mean and standard deviation of each input channel, on a scale of 0 to 1.

    The defaults are ImageNet's for RGB, and then those of a four-channel model's crack probability map.
    """

    mean: tuple[float, ...] = (0.485, 0.456, 0.406, 0.5)
    std: tuple[float, ...] = (0.229, 0.224, 0.225, 0.25)


class Tiling(Strict):
    """How a photo is cut into tiles for the network.

    Attributes:
        resize_px: The side of a square to squeeze each photo to first, or None for its own resolution.
        tile_px: The side of a tile.
        overlap_px: The width of the strip across which neighbouring tiles are blended.
    """

    resize_px: SidePx | None = None
    tile_px: SidePx = 512
    overlap_px: int = Field(default=64, ge=0, multiple_of=SIZE_STEP_PX)

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if 2 * self.overlap_px > self.tile_px:
            raise ValueError("overlap_px can be at most half of tile_px")
        return self


class Linking(Strict):
    """The limits on the gaps that are closed to join the pieces of a crack.

    Attributes:
        max_gap_px: The longest gap that is closed.
        max_gap_share: The longest gap that is closed, as a share of the two pieces' lengths together.
        max_shortfall: How far the logits may lie below the threshold, summed over the gap's length in pixels, between
            two tips that point straight at each other. Less is allowed where they do not.
    """

    max_gap_px: float = Field(default=160, gt=0)
    max_gap_share: float = Field(default=0.6, gt=0)
    max_shortfall: float = Field(default=400, gt=0)


class Postprocessing(Strict):
    """The settings of the steps that turn a network's logits into the reported cracks.

    Attributes:
        reduced_passes: Whether to use multi-scale inference, which also runs the photo at half and quarter size. The
            next five settings apply only then.
        doubt_margin: A half-size logit is a hint of a crack if it lies less than this below the threshold. At full
            size, whatever is far from every hint is skipped.
        tta_share: The greatest share of a large photo that gets test-time augmentation. Zero turns it off.
        half_weight: The weight of the half-size logits, wherever they are the higher ones.
        quarter_weight: The weight of the quarter-size logits, wherever they are the higher ones.
        wide_px: The quarter-size logits add only cracks that are at least this wide.
        linking: How the pieces of a crack are joined, or None to leave them apart.
        min_length_px: Shorter cracks are dropped.
        smoothing_px: The blur that takes spurs and pinholes out of the outlines.
        false_alarms: If set, training fits a `CandidateClassifier`, with a threshold at which this share of the
            crack-free validation patches show a graded crack.
    """

    reduced_passes: bool = False
    doubt_margin: float = Field(default=4, gt=0)
    tta_share: float = Field(default=0.35, ge=0, le=1)
    half_weight: float = Field(default=0.5, ge=0, le=1)
    quarter_weight: float = Field(default=1, ge=0, le=1)
    wide_px: int = Field(default=28, ge=4)
    linking: Linking | None = None
    min_length_px: int = Field(default=20, ge=0)
    smoothing_px: float = Field(default=0, ge=0, le=5)
    false_alarms: Probability | None = None

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        """Read the settings of a bundle or checkpoint from when large photos were seen in a grid of small tiles."""
        is_old = isinstance(stored, dict) and "fine_tile_px" in stored
        return {key: value for key, value in stored.items() if key != "fine_tile_px"} if is_old else stored


class CandidateClassifier(Strict):
    """A perceptron with one tanh layer, which gives the confidence that a group of predicted pixels is a real crack.

    Attributes:
        ranges: For each feature, the range of values seen in training. Features are clipped to it.
        hidden_weights: For each feature, its weight in each hidden unit.
        hidden_bias: The bias of each hidden unit.
        output_weights: The weight of each hidden unit in the logit of the confidence.
        output_bias: That logit's bias.
        threshold: From this confidence on, a crack is graded.
        listed_from: From this confidence on, an ungraded crack is listed as a candidate to check. None lists none.
        sure_from: From this confidence on a crack is sure, as the photo's most confident one always is. Any other
            crack becomes a candidate if it is clearly wider than every sure one. None turns this rule off.
    """

    ranges: dict[str, tuple[float, float]]
    hidden_weights: dict[str, tuple[float, ...]]
    hidden_bias: tuple[float, ...]
    output_weights: tuple[float, ...]
    output_bias: float
    threshold: Probability
    listed_from: Probability | None = None
    sure_from: Probability | None = None


class WindowClassifier(Strict):
    """One of the sliding-window classifiers whose crack probability is a four-channel model's fourth input channel.

    It sees windows `window_px` a side, resized to `input_px`.
    """

    file: FileName
    window_px: int = Field(ge=2, multiple_of=2)
    input_px: int = Field(gt=0)


class RowRegressor(Strict):
    """A model that predicts a crack's width from one row of pixels across it (paper 1 in `docs/reproducing.md`).

    It is valid only for rows `row_px` long, at a scale of `px_per_mm`.
    """

    file: FileName
    name: str
    row_px: int = Field(gt=0)
    px_per_mm: float = Field(gt=0)


class DataCredit(Strict):
    """A data set that a model learnt from, with its licence and the people who made it."""

    name: str
    licence: str
    credit: str


class InferenceSettings(Strict):
    """The settings that decide a photo's logits, apart from the network itself.

    `threshold` is the probability above which a pixel is crack.
    """

    normalisation: Normalisation = Normalisation()
    tiling: Tiling
    threshold: Probability
    deciding: Postprocessing = Postprocessing()


class BundleSpec(InferenceSettings):
    """The contents of a model bundle's `bundle.json`, as `docs/formats.md` describes. Format 1 only has fewer keys."""

    format: Literal[1, 2] = 2
    network: str
    network_options: dict[str, Any] = {}
    channels: Literal[3, 4]
    judge: CandidateClassifier | None = None
    segmenters: dict[Precision, FileName] = Field(min_length=1)
    weights: FileName
    classifiers: tuple[WindowClassifier, ...] = ()
    regressor: RowRegressor | None = None
    budget: str
    training_data: tuple[DataCredit, ...]
    training_photos: FileName | None = None  # perceptual hashes of every photo that it has trained or validated on
    started_from: str | None = None  # the name of the bundle that it was fine-tuned from
    scores: dict[str, float]
    checksums: dict[FileName, str]
