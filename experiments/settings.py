"""A run's settings: a preset, then a file, then flags, merged and validated. docs/settings.md describes each key."""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, model_validator

from crackgauge.datamodules.rendered import BeamSettings, Rendering
from crackgauge.datamodules.transforms import Strength
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.spec import SIZE_STEP_PX, Postprocessing, Probability, SidePx, Strict, Tiling
from crackgauge.errors import SettingsError
from crackgauge.experiments.config import load_yaml, merge
from crackgauge.experiments.export.bundles import open_bundle
from crackgauge.experiments.training import hardware
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.lightning_modules.losses import LOSS_NAMES
from crackgauge.lightning_modules.networks import HUBLESS_WEIGHTS, SEGMENTERS, check_name, has_pretrained
from crackgauge.lightning_modules.networks.stock import fixed_side_px
from crackgauge.lightning_modules.optimisation import Optimisation
from crackgauge.lightning_modules.own_code import validated
from crackgauge.scoring import MAX_TOLERANCE_PX, TOLERANCE_PX
from crackgauge.tables import decode_text

PRESETS = Path(__file__).parent / "presets"
PRESET_NAMES = ("paper1", "paper2", "paper3", "gauge", "finetune")
BUDGETS = ("smoke", "cpu", "paper")
ClassifierName = Literal["mobilenetv2", "mobilenetv3-small", "mobilenetv3-large", "alexnet", "shufflenetv2"]
RegressorName = Literal["rf", "nn", "svr", "gbr", "xgbr"]


class Schedule(Strict):
    """The optimiser, batch size and length of one network's training."""

    optimiser: Optimisation = Optimisation()
    batch_size: int = Field(ge=1)  # over all devices
    epochs: int = Field(ge=1)
    steps_per_epoch: int | None = Field(default=None, ge=1)  # None is one pass over the training set
    patience: int | None = Field(default=None, ge=1)  # stop after this many epochs with no better monitored score


class EnsembleMember(Strict):
    """One of the classifiers that make the fourth input channel: its network, checkpoint and sliding window size."""

    classifier: ClassifierName
    kept_by: Literal["loss", "f1"]
    window_px: int = Field(ge=8, multiple_of=2)
    int8: bool = False


class FourthChannel(Schedule):
    """The settings of the classifiers that make the fourth input channel, a map of crack probability.

    They say how training squares (fragments) are cut from the photos, and how the classifiers are trained and combined.
    """

    fragment_sizes_px: tuple[int, ...]
    min_crack_share: Probability
    input_px: SidePx
    ensemble: tuple[EnsembleMember, ...] = Field(min_length=1)
    folds: int = Field(default=1, ge=1)  # above 1, a training photo's map comes from classifiers that never saw it


class BeamTest(BeamSettings):
    """The `beams` settings: the data of a beam load test, and the sweep of crack-width regressors after training."""

    retrain_without_each: bool = False  # when a beam is left out, train the segmenter and sweep again too
    regressors: tuple[RegressorName, ...] = ("rf", "nn", "svr", "gbr", "xgbr")
    # An Optuna storage URL; None is OUT/optuna.db. It may hold a password, so it is never saved or logged.
    storage: str | None = Field(default=None, exclude=True)
    sweep_workers: int = Field(default=1, ge=1)


class Component(Strict):
    """A callback, a metric or a step of a transform: its class's name or `module:callable`, and its keywords."""

    name: str
    options: dict[str, Any] = Field(default_factory=dict)


def _as_components(given: Any) -> Any:
    """Expand the shorthands for a list of components: a bare name has no options, and one item needs no list."""
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [{"name": item} if isinstance(item, str) else item for item in items]


Components = Annotated[tuple[Component, ...], BeforeValidator(_as_components)]
NamedComponent = Annotated[
    Component, BeforeValidator(lambda given: {"name": given} if isinstance(given, str) else given)
]


class RunSettings(Schedule):
    """Everything that decides one training run. Make one with `resolve`."""

    model: str
    preset: Literal["paper1", "paper2", "paper3", "gauge", "finetune"]
    budget: Literal["smoke", "cpu", "paper"]
    channels: Literal[3, 4] = 3
    model_options: dict[str, Any] = Field(default_factory=dict)
    pretrained: bool = True
    start_from: str | None = None  # a bundle's folder, or "shipped"
    start_share: float = Field(default=0.0, ge=0, lt=1)  # the starting weights' share in the saved blend
    seed: int = Field(default=0, ge=0, lt=2**32)

    data: str = "rendered"
    labels: LabelSettings = LabelSettings()
    split: SplitSettings = SplitSettings()
    rendered: Rendering
    beams: BeamTest = BeamTest()
    crop_px: SidePx | None = None
    crack_share: float = Field(default=0.0, ge=0, le=1)
    augment: Strength = "none"
    transform: Components = ()
    fourth_channel: FourthChannel

    loss: str = "bce"
    loss_options: dict[str, Any] = Field(default_factory=dict)
    crack_weight: float = Field(default=1.0, gt=0)
    side_weight: float = Field(default=1.0, ge=0)
    # The best checkpoint by each of these scores is saved and tested. That of the first score is exported.
    keep_by: tuple[Literal["loss", "iou", "f1", "f1_tolerant", "best_f1", "centreline_iou"], ...] = Field(min_length=1)
    threshold: Probability | None = 0.5  # None takes the threshold with the best F1 on validation
    tolerance_px: int = Field(default=TOLERANCE_PX, ge=0, le=MAX_TOLERANCE_PX)  # of the test's `_tolerant` scores
    metrics: dict[str, NamedComponent] = Field(default_factory=dict)  # torchmetrics metrics, by their scores' names
    tiling: Tiling = Tiling()
    deciding: Postprocessing = Postprocessing()
    trainer: dict[str, Any] = Field(default_factory=dict)  # further arguments of Lightning's Trainer
    callbacks: Components = ()
    export: bool = True
    int8: bool = False
    trained_by: str | None = None  # an earlier version of the training code, whose run is reused, not retrained

    devices: int = Field(default=1, ge=1)
    nodes: int = Field(default=1, ge=1)
    precision: Literal["32-true", "16-mixed", "bf16-mixed"]
    workers: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _can_be_batched(self) -> Self:
        if not self.crop_px and not self.tiling.resize_px:
            raise ValueError("set crop_px or tiling.resize_px, so that photos can be batched")
        if self.deciding.false_alarms and self.data != "ship":
            raise ValueError(
                "deciding.false_alarms fits a candidate classifier, which needs the crack-free patches of --data ship"
            )
        if self.channels == 4 and self.data == "ship":
            raise ValueError("the ship mix is composited anew for every crop, so it has no probability maps")
        return self

    @model_validator(mode="after")
    def _loss_is_known(self) -> Self:
        if self.loss not in LOSS_NAMES and ":" not in self.loss:
            raise ValueError(f"loss takes {', '.join(LOSS_NAMES)} or module:callable, not {self.loss!r}")
        if self.loss in LOSS_NAMES and self.loss_options:
            raise ValueError(f"loss_options go to a loss of your own, and {self.loss} has none")
        return self

    @property
    def processes(self) -> int:
        """The number of training processes over all nodes."""
        return self.devices * self.nodes

    def can_share_among(self, processes: int) -> bool:
        """Return whether the batch sizes of the segmenter and of any classifiers are multiples of `processes`."""
        return self.batch_size % processes == 0 and (
            self.channels == 3 or self.fourth_channel.batch_size % processes == 0
        )

    def own_code(self) -> list[str]:
        """List every `module:callable` in these settings that training depends on."""
        names = [self.model, self.loss, self.optimiser.name, self.optimiser.schedule]
        return [name for name in names + [item.name for item in (*self.transform, *self.callbacks)] if ":" in name]

    def parent(self) -> Bundle | None:
        """Return the model bundle that this run fine-tunes, or None if it is not a fine-tuning run."""
        return open_bundle(self.start_from) if self.start_from else None

    def starts_pretrained(self, network: str) -> bool:
        """Return whether this segmenter or classifier starts from ImageNet weights in this run."""
        is_skipped = self.budget == "cpu" and network in HUBLESS_WEIGHTS
        return self.pretrained and not self.start_from and has_pretrained(network) and not is_skipped


def default_budget() -> str:
    """Return the default size of a run: `paper` (the full schedule) with a GPU, and otherwise `cpu` (a short run)."""
    return "paper" if hardware.training_machine().has_gpu else "cpu"


def _machine_defaults() -> dict[str, Any]:
    machine = hardware.training_machine()
    return {"precision": machine.precision} | ({"workers": 4} if machine.has_gpu else {})


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = load_yaml(decode_text(path.read_bytes(), path.name))
    except (OSError, yaml.YAMLError) as error:
        raise SettingsError(f"The settings in {path} cannot be read: {error}") from None
    if not isinstance(content, dict | None):
        raise SettingsError(f"{path} must hold lines of `key: value`.")
    return content or {}


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """Parse `a.b=1` as {"a": {"b": 1}}."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise SettingsError(f"--set takes key=value, such as epochs=20, not {assignment!r}.")
    try:
        value: Any = text if key == "trained_by" else load_yaml(text)  # YAML would read some hashes as numbers
    except yaml.YAMLError:
        raise SettingsError(f"The value in --set {assignment} cannot be read. A list looks like [1, 2].") from None
    return reduce(lambda inner, name: {name: inner}, reversed(key.strip().split(".")), value)


@cache
def _read_preset(name: str) -> dict[str, Any]:
    return _read_yaml(PRESETS / f"{name}.yaml")


def _preset_layers(preset: str, budget: str, model: str, data: str) -> list[dict[str, Any]]:
    """Return the dicts of settings that a preset gives this run, from lowest to highest priority.

    common.yaml comes before the preset's file. In each, the `settings`, `models` and `data` sections for all budgets
    come before those for this `budget`.
    """
    layers = []
    for file in map(_read_preset, ("common", preset)):
        for section in (file, file["budgets"].get(budget, {})):
            layers += [section.get("settings", {}), section.get("models", {}).get(model, {})]
            layers.append(section.get("data", {}).get(data, {}))
            if model in SEGMENTERS and SEGMENTERS[model].narrowable and "narrow_to" in section:
                layers.append({"model_options": {"width": section["narrow_to"]}})
    if "/" in model and ":" not in model and (side_px := fixed_side_px(model)) and side_px % SIZE_STEP_PX == 0:
        layers.append({"crop_px": side_px, "tiling": {"tile_px": side_px}})
    return layers


def _inherited(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that a fine-tuning run takes from the model bundle that it starts from."""
    if not chosen.get("start_from"):
        if chosen.get("preset") == "finetune":
            raise SettingsError("The finetune preset needs a bundle to start from, such as --from shipped.")
        return {}
    if "data" not in chosen:
        raise SettingsError("Fine-tuning needs labelled photos: add --data FOLDER.")
    spec = open_bundle(str(chosen["start_from"])).spec
    if ":" in spec.network and "model" not in chosen:  # a bundle alone must never cause an import
        raise SettingsError(f"That bundle's network is code of its maker's. To import it, add --model {spec.network}")
    network = {"model": spec.network, "channels": spec.channels}
    for key, value in network.items():
        if chosen.get(key, value) != value and not (key == "model" and ":" in spec.network):
            raise SettingsError(f"That bundle's {key} is {value}, and fine-tuning cannot change it. Drop --{key}.")
    return network | {
        "model_options": spec.network_options,
        "tiling": spec.tiling.model_dump(),
        "threshold": spec.threshold,  # one or two validation photos are too few to choose it anew
        "deciding": spec.deciding.model_dump() | {"false_alarms": None},  # the candidate classifier is inherited
        "int8": "int8" in spec.segmenters,
        **({"crop_px": None} if spec.tiling.resize_px else {}),
    }


def resolve(config: Path | None = None, assignments: Sequence[str] = (), **flags: Any) -> RunSettings:
    """Merge and validate a run's settings. Each source below overrides the preset and the sources before it.

    Args:
        config: A YAML file of settings.
        flags: Top-level settings, such as `model="enet"`. Those that are None are ignored.
        assignments: Strings such as `optimiser.learning_rate=0.001`, as `--set` takes them.
    """
    given = {key: value for key, value in flags.items() if value is not None}
    chosen = reduce(merge, [given, *map(_parse_assignment, assignments)], _read_yaml(config) if config else {})
    inherited = _inherited(chosen)
    model = check_name(chosen.get("model", inherited.get("model")))
    own_preset = SEGMENTERS[model].paper if model in SEGMENTERS else "gauge"
    preset = chosen.setdefault("preset", "finetune" if inherited else own_preset)
    budget = chosen.setdefault("budget", default_budget())
    for key, choices in (("preset", PRESET_NAMES), ("budget", BUDGETS)):
        if chosen[key] not in choices:
            raise SettingsError(f"--{key} takes {', '.join(choices)}, not {chosen[key]!r}.")
    layers = _preset_layers(preset, budget, model, str(chosen.get("data", RunSettings.model_fields["data"].default)))
    # The weights fix the network's options, so they replace a preset's instead of being merged with them.
    layers += [{"model_options": None}, inherited] if inherited else []
    return validated(RunSettings, reduce(merge, [*layers, chosen], _machine_defaults()), "")
