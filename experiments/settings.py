"""A run is one validated settings object: the preset, then a file, then flags."""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from crackgauge.datamodules.transforms import Strength
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.spec import SIZE_STEP_PX, Postprocessing, Probability, SidePx, Strict, Tiling
from crackgauge.errors import SettingsError
from crackgauge.experiments.config import load_yaml
from crackgauge.experiments.export.bundles import open_bundle
from crackgauge.experiments.training import hardware
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.lightning_modules.losses import LOSS_NAMES
from crackgauge.lightning_modules.networks import HUBLESS_WEIGHTS, SEGMENTERS, check_name, has_pretrained
from crackgauge.lightning_modules.networks.stock import fixed_side_px
from crackgauge.lightning_modules.optimisation import Optimisation

PRESETS = Path(__file__).parent / "presets"
PRESET_NAMES = ("paper1", "paper2", "paper3", "gauge", "finetune")
BUDGETS = ("smoke", "cpu", "paper")
ClassifierName = Literal["mobilenetv2", "mobilenetv3-small", "mobilenetv3-large", "alexnet", "shufflenetv2"]
RegressorName = Literal["rf", "nn", "svr", "gbr", "xgbr"]


class Schedule(Strict):
    """How one network is fitted."""

    optimiser: Optimisation = Optimisation()
    batch_size: int = Field(ge=1)  # over all devices
    epochs: int = Field(ge=1)
    steps_per_epoch: int | None = Field(default=None, ge=1)  # None is one pass over the training set
    patience: int | None = Field(default=None, ge=1)  # stop after this many epochs in which no kept score improves


class EnsembleMember(Strict):
    classifier: ClassifierName
    kept_by: Literal["loss", "f1"]
    window_px: int = Field(ge=8, multiple_of=2)
    int8: bool = False


class FourthChannel(Schedule):
    fragment_sizes_px: tuple[int, ...]
    min_crack_share: Probability
    input_px: SidePx
    ensemble: tuple[EnsembleMember, ...] = Field(min_length=1)
    folds: int = Field(default=1, ge=1)  # above 1, a training photo's map comes from classifiers that never saw it


class Rendering(Strict):
    photos: int = Field(ge=3)
    side_px: int = Field(ge=64)
    backgrounds: str | None = None  # a folder of crack-free photos; None takes the public ones if they are there


class BeamTest(Strict):
    """Paper 1's beams: the stand-in's size, and the regressors that are fitted to any such test."""

    frames_per_beam: int = Field(default=50, ge=10, multiple_of=5)
    frame_px: int = Field(default=1024, ge=128)
    extra_patches: int = Field(default=2333, ge=0)
    held_out: str | None = None  # a beam that the segmenter must not see
    retrain_without_each: bool = False  # when a beam is left out, train the segmenter and sweep again too
    regressors: tuple[RegressorName, ...] = ("rf", "nn", "svr", "gbr", "xgbr")
    # An Optuna storage URL; None is OUT/optuna.db. It may hold a password, so it is never saved or logged.
    storage: str | None = Field(default=None, exclude=True)
    sweep_workers: int = Field(default=1, ge=1)


class RunSettings(Schedule):
    model: str
    preset: Literal["paper1", "paper2", "paper3", "gauge", "finetune"]
    budget: Literal["smoke", "cpu", "paper"]
    channels: Literal[3, 4] = 3
    model_options: dict[str, Any] = Field(default_factory=dict)
    pretrained: bool = True
    start_from: str | None = None  # a bundle's folder, or "shipped"
    start_share: float = Field(default=0.0, ge=0, lt=1)  # of that bundle's weights in those that are kept
    seed: int = Field(default=0, ge=0, lt=2**32)

    data: str = "rendered"
    labels: LabelSettings = LabelSettings()
    split: SplitSettings = SplitSettings()
    rendered: Rendering
    beams: BeamTest = BeamTest()
    crop_px: SidePx | None = None
    crack_share: float = Field(default=0.0, ge=0, le=1)
    augment: Strength = "none"
    fourth_channel: FourthChannel

    loss: str = "bce"
    loss_options: dict[str, Any] = Field(default_factory=dict)
    crack_weight: float = Field(default=1.0, gt=0)
    side_weight: float = Field(default=1.0, ge=0)
    # A checkpoint is kept and tested for each; the first becomes the bundle.
    keep_by: tuple[Literal["loss", "iou", "f1", "f1_tolerant", "best_f1", "centreline_iou"], ...] = Field(min_length=1)
    threshold: Probability | None = 0.5  # None takes the one with the best F1 on validation
    tiling: Tiling = Tiling()
    deciding: Postprocessing = Postprocessing()
    export: bool = True
    int8: bool = False
    trained_by: str | None = None  # the fingerprint of earlier training code, whose run is then taken as it is

    devices: int = Field(default=1, ge=1)
    nodes: int = Field(default=1, ge=1)
    precision: Literal["32-true", "16-mixed", "bf16-mixed"]
    workers: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _can_be_batched(self) -> Self:
        if not self.crop_px and not self.tiling.resize_px:
            raise ValueError("set crop_px or tiling.resize_px, so that photos can be batched")
        if self.deciding.false_alarms and self.data != "ship":
            raise ValueError("deciding.false_alarms fits a judge, which needs the crack-free patches of --data ship")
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
        return self.devices * self.nodes

    def can_share_among(self, processes: int) -> bool:
        return self.batch_size % processes == 0 and (
            self.channels == 3 or self.fourth_channel.batch_size % processes == 0
        )

    def parent(self) -> Bundle | None:
        return open_bundle(self.start_from) if self.start_from else None

    def forgoes_weights(self, network: str) -> bool:
        return self.budget == "cpu" and network in HUBLESS_WEIGHTS

    def starts_pretrained(self, network: str) -> bool:
        return self.pretrained and not self.start_from and has_pretrained(network) and not self.forgoes_weights(network)


def default_budget() -> str:
    return "paper" if hardware.has_gpu() else "cpu"


def _machine_defaults() -> dict[str, Any]:
    if hardware.has_gpu():
        return {"precision": hardware.default_precision(), "workers": 4}
    return {"precision": "bf16-mixed" if hardware.cpu_has_bf16() else "32-true"}


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge(base[key], value) if both_groups else value
    return merged


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = load_yaml(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise SettingsError(f"The settings in {path} cannot be read: {error}") from None
    if not isinstance(content, dict | None):
        raise SettingsError(f"{path} must hold lines of `key: value`.")
    return content or {}


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """`a.b=1` as {"a": {"b": 1}}."""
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
    """Each file gives `settings`, `models` and `data`, first for every budget and then under `budgets` for one."""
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


def _explain(error: ValidationError) -> str:
    lines = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"])) or "settings"
        unknown = fault["type"] == "extra_forbidden"
        lines.append(
            f"{key}: there is no such setting (docs/settings.md lists them)" if unknown else f"{key}: {fault['msg']}"
        )
    return "\n".join(lines)


def _inherited(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """What a fine-tuned model takes from the bundle that it starts from."""
    if not chosen.get("start_from"):
        if chosen.get("preset") == "finetune":
            raise SettingsError("The finetune preset needs a bundle to start from, such as --from shipped.")
        return {}
    if "data" not in chosen:
        raise SettingsError("Fine-tuning needs labelled photos: add --data FOLDER.")
    spec = open_bundle(str(chosen["start_from"])).spec
    if ":" in spec.network and "model" not in chosen:  # a bundle alone never makes us import anything
        raise SettingsError(f"That bundle's network is code of its maker's. To import it, add --model {spec.network}")
    network = {"model": spec.network, "channels": spec.channels}
    for key, value in network.items():
        if chosen.get(key, value) != value and not (key == "model" and ":" in spec.network):
            raise SettingsError(f"That bundle's {key} is {value}, and fine-tuning cannot change it. Drop --{key}.")
    return network | {
        "model_options": spec.network_options,
        "tiling": spec.tiling.model_dump(),
        "threshold": spec.threshold,  # one or two validation photos are too few to choose it anew
        "deciding": spec.deciding.model_dump() | {"false_alarms": None},  # its judge is inherited, not fitted anew
        "int8": "int8" in spec.segmenters,
        **({"crop_px": None} if spec.tiling.resize_px else {}),
    }


def resolve(config: Path | None = None, assignments: Sequence[str] = (), **flags: Any) -> RunSettings:
    """Flags that are None were not given."""
    given = {key: value for key, value in flags.items() if value is not None}
    chosen = reduce(_merge, [given, *map(_parse_assignment, assignments)], _read_yaml(config) if config else {})
    inherited = _inherited(chosen)
    model = check_name(chosen.get("model", inherited.get("model")))
    own_preset = SEGMENTERS[model].paper if model in SEGMENTERS else "gauge"
    preset = chosen.setdefault("preset", "finetune" if inherited else own_preset)
    budget = chosen.setdefault("budget", default_budget())
    for key, choices in (("preset", PRESET_NAMES), ("budget", BUDGETS)):
        if chosen[key] not in choices:
            raise SettingsError(f"--{key} takes {', '.join(choices)}, not {chosen[key]!r}.")
    layers = _preset_layers(preset, budget, model, str(chosen.get("data", RunSettings.model_fields["data"].default)))
    # The weights fix the network's options, so a preset's must not mingle with them.
    layers += [{"model_options": None}, inherited] if inherited else []
    try:
        return RunSettings(**reduce(_merge, [*layers, chosen], _machine_defaults()))
    except ValidationError as error:
        raise SettingsError(_explain(error)) from None
