"""Decides which training runs may share a results table, and which of them form one row.

Runs are grouped by their settings, or by a study's manifest (`study.json`), which lists the runs of each row.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, ValidationError

from crackgauge.detection.spec import Strict
from crackgauge.errors import DataError, SettingsError
from crackgauge.experiments.config import dotted, is_within
from crackgauge.experiments.training.record import RunRecord, ScoreRecord
from crackgauge.storage import write_json
from crackgauge.workspace import Workspace

_MANIFEST = "study.json"
_REPEATS = ("seed", "split.fold")
# These settings change no score, or act only through the data's fingerprint, which `require_comparable` checks.
_IGNORED = (
    *("devices", "nodes", "workers", "export", "int8", "trained_by", "tolerance_px", "metrics"),
    *("deciding.min_length_px", "deciding.smoothing_px", "deciding.false_alarms"),
    *("data", "labels", "split", "rendered", "beams"),
)
_FINGERPRINTS = {"source": "source_fingerprint", "code": "code_fingerprint"}
Record = TypeVar("Record", bound=ScoreRecord)


@dataclass(frozen=True)
class RowOfRuns:
    """One row of a table: a model, and its scores on each test set.

    Attributes:
        label: The row's name.
        runs: Its training runs, which differ only in seed and fold. A model that was trained elsewhere has none.
        results: The scores of each run, by the name of the test set.
        planned: The number of runs that it has once its study is finished.
        note: What the table must say about it.
    """

    label: str
    runs: Sequence[RunRecord]
    results: Mapping[str, Sequence[ScoreRecord]]
    planned: int | None = None
    note: str | None = None

    @property
    def count(self) -> int:
        """The number of runs that have been scored."""
        return max(map(len, self.results.values()), default=0)


def _text(value: Any) -> str:
    """Format a setting's value as a user would type it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def settings_text(settings: Mapping[str, Any]) -> str:
    """Format settings as `key=value, key=value`."""
    return ", ".join(f"{key}={_text(value)}" for key, value in dotted(settings).items())


def _plain(text: str) -> str:
    return "".join(text.casefold().split())


def find_label(wanted: str, labels: Sequence[str]) -> str:
    """Return the row label that equals `wanted`, or else the only label with all of its comma-separated parts.

    For example, "channels=3" finds "enet, channels=3". Raise a SettingsError unless exactly one label matches.
    """
    parts = set(_plain(wanted).split(","))
    for found in (
        [label for label in labels if label == wanted],
        [label for label in labels if parts == set(_plain(label).split(","))],
        [label for label in labels if parts <= set(_plain(label).split(","))],
    ):
        if len(set(found)) == 1:
            return found[0]
    listed = "".join(f"\n  {label}" for label in labels)
    raise SettingsError(f"The baseline must name exactly one row, and {wanted!r} does not. The rows are:{listed}")


def _facts(run: ScoreRecord) -> dict[str, Any]:
    if not isinstance(run, RunRecord):
        return {"model": run.model} | ({} if run.seed is None else {"seed": run.seed})
    fingerprints = {name: getattr(run, field) for name, field in _FINGERPRINTS.items()}
    return dotted(run.settings) | fingerprints | {"photos": run.data_fingerprint, "data": run.data, "fold": run.fold}


def _equals(value: Any, text: str) -> bool:
    try:
        return value == float(text) or _text(value) == text
    except ValueError:
        return _plain(_text(value)) == _plain(text)


def select(runs: Sequence[Record], conditions: Iterable[str]) -> list[Record]:
    """Return the runs that meet all `key=value` and `key!=value` conditions. A repeated `key=` accepts each value.

    An evaluation has no settings but `model` and `seed`, and meets any condition on another one.
    """
    facts, wanted, unwanted = [_facts(run) for run in runs], defaultdict(list), []
    for condition in conditions:
        left, equals, text = (part.strip() for part in condition.partition("="))
        key = left.removesuffix("!").strip()
        if not equals or not any(key in known for known in facts):
            raise SettingsError(f"--where takes SETTING=VALUE or SETTING!=VALUE, and no run has a setting {key!r}.")
        if left.endswith("!"):
            unwanted.append((key, text))
        else:
            wanted[key].append(text)
    return [
        run
        for run, known in zip(runs, facts, strict=True)
        if all(
            any(_equals(known.get(key), text) for text in texts)
            for key, texts in wanted.items()
            if key in known or isinstance(run, RunRecord)
        )
        and not any(_equals(known.get(key), text) for key, text in unwanted)
    ]


def require_comparable(runs: Sequence[RunRecord]) -> None:
    """Raise a DataError unless the runs can share a table.

    They must have the same training budget, and either the same data split or folds of the same cross-validation.
    """
    splits = {(run.fold, run.data_fingerprint, run.test_fingerprint): run for run in runs}
    rules = {(run.data, repr(run.settings["split"] | {"fold": 0})) for run in runs}
    folds = Counter(fold for fold, _, _ in splits)
    are_folds = None not in folds and max(folds.values(), default=0) == 1 and len(rules) == 1
    if len({run.budget for run in runs}) > 1:
        fault = "have different budgets"
    elif len(splits) > 1 and not are_folds:
        fault = "were trained or tested on different photos, labels or splits"
    else:
        return
    kinds = Counter((run.budget, run.data_fingerprint, run.data, run.fold, len(run.photos)) for run in runs)
    lines = [
        f"  {count} run(s) on {data}{f', fold {fold}' * (fold is not None)} ({tested} test photos): "
        f"--where budget={budget} --where photos={photos}"
        for (budget, photos, data, fold, tested), count in kinds.most_common()
    ]
    advice = "Choose among them with --where, or train them in one study, which gives every model the same split."
    raise DataError("\n".join([f"These runs {fault}, so they cannot share a table.", *lines, advice]))


def _recipe(run: RunRecord) -> dict[str, Any]:
    unused = ("fourth_channel",) if run.settings["channels"] == 3 else ()
    return {
        key: value
        for key, value in _facts(run).items()
        if not is_within(key, *_REPEATS, *_IGNORED, *unused, "photos", "fold")
    }


def _differences(recipe: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the settings in which one row (`recipe`) differs from the `others`, for use in its label.

    Fingerprints of the code are included only to tell apart rows whose settings are all equal.
    """

    def differs(key: str, among: Sequence[Mapping[str, Any]]) -> bool:
        # Three channels have no `fourth_channel`, and an older version may lack a setting. Neither is a difference.
        may_lack = is_within(key, "fourth_channel")
        having = (other for other in among if key in other or not (may_lack or other["code"] != recipe["code"]))
        return any(other.get(key) != recipe[key] for other in having)

    keys = [key for key in recipe if key not in _FINGERPRINTS]
    alike = [other for other in others if other["preset"] == recipe["preset"]]  # a preset stands for all that it sets
    twins = [other for other in alike if not any(differs(key, [other]) for key in keys)]
    named = ["preset"] if differs("preset", others) else []
    named += [key for key in keys if differs(key, alike)]
    return {key: recipe[key] for key in [*named, *(key for key in _FINGERPRINTS if differs(key, twins))]}


def group_runs(runs: Sequence[RunRecord]) -> dict[str, list[RunRecord]]:
    """Group runs that differ only in seed and fold, under a label of their model and distinguishing settings."""
    require_comparable(runs)
    repeats: dict[str, dict[tuple, RunRecord]] = defaultdict(dict)
    for run in runs:  # two ways to ask for the same split give two runs, which must not count as two seeds
        repeats[repr(sorted(_recipe(run).items()))][run.fold, run.seed] = run
    groups = [list(group.values()) for group in repeats.values()]
    recipes, rows = [_recipe(group[0]) for group in groups], {}
    for recipe, group in zip(recipes, groups, strict=True):
        apart = _differences(recipe, [other for other in recipes if other["model"] == recipe["model"]])
        rows[", ".join(filter(None, [recipe["model"], settings_text(apart)]))] = group
    return dict(sorted(rows.items()))


class PlannedRow(Strict):
    """One row of a study's table, as the study's manifest (`study.json`) lists it."""

    label: str
    table: str
    keys: list[str]  # the keys of its runs, finished or not; a tuned row gets them when its tuning ends
    tuned: list[str]  # the best trial's settings, for each fold
    # By test set, the files of the row's scores, relative to the folder of runs. Version 0.1 stored only `keys`.
    records: dict[str, list[str]] = Field(default_factory=dict)


class StudyManifest(Strict):
    """A study's `study.json`, which lists the runs of each row. It holds no path, so its folder can be moved."""

    format: Literal[1] = 1
    title: str
    rows: list[PlannedRow]
    baseline: str | None = None  # None is the first row of each table
    runs_a_row: int
    tuning: str
    scores: tuple[str, ...]
    compare: tuple[str, ...]

    def save(self, folder: Path) -> None:
        """Write the manifest into the study's folder."""
        write_json(folder / _MANIFEST, self.model_dump())


def study_folder(workspace: Workspace, name: str) -> Path:
    """Return the folder that holds a study's manifest (`study.json`) and logs."""
    return workspace.folder / "studies" / name


def study_names(workspace: Workspace) -> list[str]:
    """Return the names of the studies that have been run in a workspace."""
    return sorted(path.parent.name for path in workspace.folder.glob(f"studies/*/{_MANIFEST}"))


def read_manifest(workspace: Workspace, name: str) -> StudyManifest:
    """Read the named study's manifest (`study.json`), which lists the runs of each table row."""
    path = study_folder(workspace, name) / _MANIFEST
    try:
        return StudyManifest.model_validate_json(path.read_bytes())
    except ValidationError:
        raise DataError(f"{path} is damaged, or from a newer crackgauge. Running the study writes it again.") from None
