"""Reads a study's YAML file, and expands it into table rows and the settings of each of their runs."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, field_validator, model_validator

from crackgauge.detection.spec import Strict
from crackgauge.errors import SettingsError
from crackgauge.experiments.config import dotted, is_within, load_yaml
from crackgauge.experiments.evaluation.saved_predictions import PredictionOptions
from crackgauge.experiments.settings import RunSettings, resolve
from crackgauge.experiments.studies.rows import find_label, settings_text
from crackgauge.experiments.training.identity import SCORING_ONLY
from crackgauge.labels.settings import LabelSettings
from crackgauge.tables import decode_text

ValidationScore = Literal["f1", "iou", "f1_tolerant", "best_f1", "photo_f1", "photo_iou", "centreline_iou", "loss"]
Values = Annotated[list[Any], Field(min_length=1)]

# Runs that differ in one of these have other photos or another budget, so they never share a table.
_PER_TABLE = ("data", "labels", "split", "rendered", "beams", "budget")
_SET_BY_STUDY = {"seed": "seeds", "split.folds": "folds", "split.fold": "folds"}
_GIVEN = {"bundle", "predictions"}
_LOSS = ("loss", "loss_options", "crack_weight", "side_weight")


class Range(Strict):
    """The range of numbers from which hyperparameter tuning draws a setting's value, both ends included."""

    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None

    @model_validator(mode="after")
    def _can_be_sampled(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range starts above 0 and has no step")
        if self.step is not None and self.step <= 0:
            raise ValueError("step must be above 0")
        return self


SearchSpace = dict[str, Range | Values]


def extremes(space: SearchSpace) -> Iterator[dict[str, Any]]:
    """Yield `{setting: value}` for each listed choice and each end of a range, to be validated before tuning."""
    for key, values in space.items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            yield {key: value}


class Tuning(Strict):
    """A study's `tune` section: the settings to search, and the validation score that picks the best trial."""

    settings: SearchSpace = Field(default_factory=dict)
    trials: int = Field(default=20, ge=1)
    by: ValidationScore = "f1"
    prune: bool = True


class StudyModel(Strict, extra="allow"):
    """One entry under `models` in a study's file: training settings, and under `tune` any to search for this model."""

    tune: SearchSpace = Field(default_factory=dict)


class GivenModel(PredictionOptions):
    """An entry under `models` that is scored but not trained: a model bundle, or a folder of saved predictions."""

    bundle: str | None = None
    predictions: str | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.bundle) == bool(self.predictions) or (self.bundle and self.model_fields_set != {"bundle"}):
            raise ValueError("give either predictions, with the options for reading them, or a bundle alone")
        return self


class TestData(Strict, coerce_numbers_to_str=True):
    """One entry under `test_data` in a study's file: a set on which every model is scored."""

    data: str
    name: str | None = None
    split: str | None = None
    max_photos: int | None = Field(default=None, ge=1)
    labels: LabelSettings | None = None  # None takes the `labels` settings of the training set

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, entry: Any) -> Any:
        return entry if isinstance(entry, dict) else {"data": entry}

    @property
    def title(self) -> str:
        """The set's name in the table."""
        return self.name or Path(os.path.abspath(self.data)).name  # noqa: PTH100  (a link keeps its own name)


class StudyFile(Strict, coerce_numbers_to_str=True):
    """The content of a study's file. docs/studies.md describes each key."""

    title: str = "Test scores"
    settings: dict[str, Any] = Field(default_factory=dict)
    models: dict[str, StudyModel] = Field(min_length=1)
    given: dict[str, GivenModel] = Field(default_factory=dict)  # moved here from `models` when the file is read
    vary: dict[str, Values] = Field(default_factory=dict)
    seeds: tuple[int, ...] = Field(default=(0, 1, 2), min_length=1)
    folds: int | None = Field(default=None, ge=2)
    test_data: tuple[TestData, ...] = ()
    tune: Tuning = Tuning()
    baseline: str | None = None
    compare: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _given_apart(cls, content: Any) -> Any:
        if not isinstance(models := content.get("models"), dict):
            return content
        given = {label: own for label, own in models.items() if isinstance(own, dict) and own.keys() & _GIVEN}
        if given and len(given) == len(models):
            raise ValueError("a study needs a model to train. `evaluate` and `table` compare those that are trained")
        return content | {"models": {label: own for label, own in models.items() if label not in given}, "given": given}

    @field_validator("models", mode="before")
    @classmethod
    def _by_label(cls, models: Any) -> Any:
        if isinstance(models, str | list):
            models = {str(name): name for name in ([models] if isinstance(models, str) else models)}
        if not isinstance(models, dict):
            return models
        return {label: {"model": model} if isinstance(model, str) else model or {} for label, model in models.items()}

    @field_validator("seeds", mode="before")
    @classmethod
    def _counted(cls, seeds: Any) -> Any:
        return range(seeds) if isinstance(seeds, int) else seeds

    @field_validator("seeds")
    @classmethod
    def _each_once(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    @field_validator("test_data")
    @classmethod
    def _named_apart(cls, entries: tuple[TestData, ...]) -> tuple[TestData, ...]:
        titles = [entry.title for entry in entries]
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise ValueError(f"two sets are named {twice[0]}. Name each, as in {{data: FOLDER, name: Bridges}}")
        return entries

    @property
    def given_baseline(self) -> str | None:
        """The label of the baseline, if that is a model which the study does not train."""
        return self.baseline if self.baseline in self.given else None

    @property
    def own_scores(self) -> list[str]:
        """The names of the user's own metrics, under the setting `metrics`."""
        return list(dict.fromkeys(key.split(".")[1] for key in dotted(self.settings) if key.startswith("metrics.")))

    @field_validator("compare", "scores", "test_data", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> Any:
        return [names] if isinstance(names, str | dict) else names


def _explain(error: ValidationError) -> str:
    lines: dict[str, str] = {}
    for fault in error.errors():
        # pydantic reports an error for each type in a union, under that type's name. Only the first is kept.
        key = ".".join(str(part) for part in fault["loc"] if "[" not in str(part) and part not in ("int", "float"))
        key = re.sub(r"^given\.|^$", "models.", key).removesuffix(".")
        if fault["type"] == "extra_forbidden":
            hint = ", and training settings go under `settings`" * (len(fault["loc"]) == 1)
            lines[key] = f"there is no such key: docs/studies.md lists them{hint}"
        elif not any(is_within(known, key) for known in lines):
            lines[key] = fault["msg"].removeprefix("Value error, ")
    return "\n".join(f"{key}: {message}" for key, message in lines.items())


def read_study(path: Path) -> StudyFile:
    """Read a study's YAML file, or raise a SettingsError that names each wrong key."""
    try:
        content = load_yaml(decode_text(path.read_bytes(), path.name))
    except (OSError, yaml.YAMLError) as error:
        raise SettingsError(f"The study {path} cannot be read: {error}") from None
    if not isinstance(content, dict):
        raise SettingsError(f"{path} must hold lines of `key: value`: docs/studies.md has examples.")
    try:
        return StudyFile.model_validate(content)
    except ValidationError as error:
        raise SettingsError(f"{path}:\n{_explain(error)}") from None


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, default_flow_style=True).removesuffix("...\n").strip()


@dataclass(frozen=True)
class Variant:
    """One row of a study's table: a model with one combination of the varied settings.

    Attributes:
        label: The row's name in its table.
        table: The varied settings that name its table, such as "budget=cpu". It is empty unless the study varies the
            data or the budget.
        chosen: The row's fixed settings, by dotted name.
        space: The settings to tune, each with its range or choices.
    """

    label: str
    table: str
    chosen: Mapping[str, Any]
    space: SearchSpace

    @property
    def name(self) -> str:
        """The row's label followed by the settings that name its table, which is unique within the study."""
        return ", ".join(filter(None, [self.label, self.table]))

    def settings(self, seed: int = 0, fold: int | None = None, tuned: Mapping[str, Any] | None = None) -> RunSettings:
        """Return the settings of the row's run with this seed, fold and values of the tuned settings."""
        chosen = {**self.chosen, **dotted(tuned or {}), "seed": seed} | ({} if fold is None else {"split.fold": fold})
        return resolve(None, [f"{key}={_as_yaml(value)}" for key, value in chosen.items()])


def _check_keys(study: StudyFile, label: str, own: Mapping[str, Any], space: SearchSpace) -> None:
    varied = {key for name, values in study.vary.items() for value in values for key in dotted({name: value})}
    if key := min({*dotted(study.settings), *own, *varied} & _SET_BY_STUDY.keys(), default=None):
        raise SettingsError(f"A study sets {key} itself: give `{_SET_BY_STUDY[key]}` at the top of the file.")
    if scoring := [key for key in (*own, *varied, *space) if is_within(key, *SCORING_ONLY)]:
        raise SettingsError(f"Every row must be scored alike, so give {scoring[0]} under `settings`.")
    if key := min(varied & {*own, *space}, default=None):
        other = "tuned" if key in space else f"set by {label}"
        raise SettingsError(f"{key} is under `vary`, so it cannot also be {other}.")
    for key in space:
        if is_within(key, *_PER_TABLE, "seed", "model", "preset"):
            raise SettingsError(f"{key} cannot be tuned, since trials must be comparable. Put it under `vary`.")
        if study.tune.by == "loss" and is_within(key, *_LOSS):
            raise SettingsError(f"{key} changes what the loss means, so `tune.by` must be another score, such as f1.")


def _cross(study: StudyFile, flags: Mapping[str, Any]) -> Iterator[Variant]:
    common = {"export": False} | dotted(study.settings) | ({"split.folds": study.folds} if study.folds else {})
    for label, model in study.models.items():
        own = dotted(model.model_extra or {})
        space = {key: values for key, values in study.tune.settings.items() if key not in own} | model.tune
        _check_keys(study, label, own, space)
        for values in product(*study.vary.values()):
            varied = dotted(dict(zip(study.vary, values, strict=True)))
            per_table = {key: value for key, value in varied.items() if is_within(key, *_PER_TABLE)}
            rest = {key: value for key, value in varied.items() if key not in per_table}
            chosen = common | own | varied | dict(flags)
            if not chosen.get("start_from"):
                chosen.setdefault("model", label)
            yield Variant(
                ", ".join(filter(None, [label, settings_text(rest)])), settings_text(per_table), chosen, space
            )


def plan(study: StudyFile, flags: Mapping[str, Any]) -> dict[str, list[Variant]]:
    """Return the rows of each table of a study, by the table's name and with the baseline row first.

    `flags` are settings from the command line, which override the file's.
    """
    if key := min(flags.keys() & study.vary.keys(), default=None):
        raise SettingsError(f"The study varies {key}, so --{key} cannot set it.")
    tables: dict[str, list[Variant]] = {}
    for variant in _cross(study, flags):
        tables.setdefault(variant.table, []).append(variant)
    for table, variants in tables.items():
        labels = [variant.label for variant in variants]
        baseline = variants.pop(
            labels.index(find_label(labels[0] if study.given_baseline else study.baseline or labels[0], labels))
        )
        try:
            # Presets split differently, and rows can be compared only on one split.
            split = dotted(baseline.settings().model_dump(mode="json", include={"split", "rendered"}))
        except SettingsError as error:
            raise SettingsError(f"{baseline.name}: {error}") from None
        tables[table] = [replace(variant, chosen=split | dict(variant.chosen)) for variant in (baseline, *variants)]
    return tables
