"""Collects the stored results of a study, or of a whole folder of runs, into the rows and test sets of tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crackgauge.errors import DataError, SettingsError
from crackgauge.experiments.studies.rows import (
    PlannedRow,
    RowOfRuns,
    StudyManifest,
    group_runs,
    read_manifest,
    select,
    study_names,
)
from crackgauge.experiments.training.record import RECORD_FILE, SCORES_FILE, RunRecord, ScoreRecord, read_record
from crackgauge.progress import console
from crackgauge.storage import fingerprint
from crackgauge.workspace import Workspace

_LONGEST_CONDITIONS = 80  # characters of --where in a file's name
_ON_TEST_SET = re.compile(r"\s*test_data\s*(!?)=\s*(.*?)\s*")


class TablePlan(NamedTuple):
    """One table to write: the stem of its files' names, its title, its rows, and the conditions that chose them."""

    name: str
    title: str
    rows: list[RowOfRuns]
    where: Sequence[str]


def _read_oldest_first(paths: Iterable[Path]) -> list[ScoreRecord]:
    return [ScoreRecord.read(path) for path in sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path))]


def _evaluated_models(evaluations: Sequence[ScoreRecord], taken: Iterable[str]) -> dict[str, list[ScoreRecord]]:
    """Group evaluations by model, under its name and, if another row has that name too, part of its key."""
    models = defaultdict(list)
    for record in evaluations:
        models[record.model, record.key].append(record)
    uses = Counter([*taken, *(name for name, _ in models)])
    return {name + f", {key[:8]}" * (uses[name] > 1): own for (name, key), own in sorted(models.items())}


def _by_set(models: Mapping[str, Sequence[ScoreRecord]], runs: Sequence[RunRecord]) -> dict[str, dict[str, list]]:
    """Sort each model's records into columns by the photos that were scored. A later one replaces an earlier one."""
    names = {run.test_fingerprint: run.data for run in runs}  # the folds of a cross-validation share a column
    columns: dict[str, dict[str, dict[tuple, ScoreRecord]]] = {label: defaultdict(dict) for label in models}
    for label, records in models.items():
        for record in records:
            if record.test_fingerprint not in names:
                sized = f"{record.data}, {len(record.photos)} photos"
                choices = record.data, sized, f"{sized}, {record.test_fingerprint[:8]}"
                names[record.test_fingerprint] = next(name for name in choices if name not in names.values())
            columns[label][names[record.test_fingerprint]][record.fold, record.seed] = record
    return {label: {name: list(own.values()) for name, own in sets.items()} for label, sets in columns.items()}


def _every_model(workspace: Workspace, where: Sequence[str]) -> TablePlan:
    runs = [read_record(path.parent) for path in sorted(workspace.stages.glob(f"*/{RECORD_FILE}"))]
    found = [*runs, *_read_oldest_first(workspace.folder.glob(f"evaluations/*/{SCORES_FILE}"))]
    if not found:
        raise DataError(
            f"{workspace.folder} holds no tested run. Give --out the folder that `train`, `study` or `evaluate` wrote."
        )
    chosen = select(found, where)
    runs = [run for run in chosen if isinstance(run, RunRecord)]
    trained, models = group_runs(runs), dict[str, list[ScoreRecord]]()
    for label, own in trained.items():
        further = (path for run in own for path in (workspace.stages / run.key).glob(f"tests/*/{SCORES_FILE}"))
        models[label] = [*own, *_read_oldest_first(further)]
    models |= _evaluated_models([record for record in chosen if not isinstance(record, RunRecord)], trained)
    rows = [RowOfRuns(label, trained.get(label, ()), results) for label, results in _by_set(models, runs).items()]
    return TablePlan("runs", "Test scores", rows, where)


def _study_tables(
    workspace: Workspace, name: str, manifest: StudyManifest, where: Sequence[str]
) -> Iterator[TablePlan]:
    def results(row: PlannedRow) -> dict[str, list[ScoreRecord]]:
        stored = {name: [workspace.folder / path for path in paths] for name, paths in row.records.items()}
        found = {
            name: [
                (RunRecord if path.name == RECORD_FILE else ScoreRecord).read(path) for path in paths if path.exists()
            ]
            for name, paths in stored.items()
        }
        return found or {
            runs[key].data: [runs[key] for key in row.keys if key in runs] for key in row.keys if key in runs
        }

    keys = (key for row in manifest.rows for key in row.keys if (workspace.stages / key / RECORD_FILE).exists())
    runs = {key: read_record(workspace.stages / key) for key in keys}
    scored = [(row, results(row)) for row in manifest.rows]
    given = [record for row, own in scored if not row.keys for records in own.values() for record in records]
    chosen = {record.key for record in select([*runs.values(), *given], where)} if runs or given else set()
    tables = list(dict.fromkeys(row.table for row in manifest.rows))
    for number, table in enumerate(tables, 1):
        rows = []
        for row, own in (pair for pair in scored if pair[0].table == table):
            kept = {name: [record for record in records if record.key in chosen] for name, records in own.items()}
            tuning = f"{manifest.tuning} ({'; '.join(sorted(row.tuned))})" if row.tuned else None
            planned = None if row.records and not row.keys else manifest.runs_a_row
            if any(kept.values()) or not where:
                rows.append(
                    RowOfRuns(row.label, [runs[key] for key in row.keys if key in chosen], kept, planned, tuning)
                )
        title = f"{manifest.title} ({table})" if table else manifest.title
        yield TablePlan(f"{name}-{number}" if len(tables) > 1 else name, title, rows, where)


def _on_chosen_sets(rows: Sequence[RowOfRuns], conditions: Sequence[str]) -> list[RowOfRuns]:
    """Keep the test sets that `test_data=NAME` and `test_data!=NAME` allow, and the rows that were scored on them."""
    names, chosen = list(dict.fromkeys(name for row in rows for name in row.results)), defaultdict(list)
    for negation, name in (found.groups() for found in map(_ON_TEST_SET.fullmatch, conditions) if found):
        if names and name not in names:
            raise SettingsError(f"No model was scored on {name!r}. The test sets are: {'; '.join(names)}.")
        chosen[negation].append(name)
    kept = [name for name in chosen[""] or names if name not in chosen["!"]]
    cut = [replace(row, results={name: row.results.get(name, ()) for name in kept}) for row in rows]
    return [row for row in cut if row.count or not (chosen[""] or chosen["!"])]


def _find_study(workspace: Workspace, study: str) -> str:
    """Return the stored name of a study, given its name or its YAML file.

    The suffix that --budget adds, such as "-cpu", may be left out if the study was run at only one budget.
    """
    names, stems = study_names(workspace), (study, Path(study).stem)
    for stem in stems:
        if stem in names:
            return stem
    budgeted = [name for name in names if re.sub("-(smoke|cpu|paper)$", "", name) in stems]
    if len(budgeted) == 1:
        return budgeted[0]
    held = f"It holds {', '.join(names)}." if names else "Name the folder of runs with --out."
    raise DataError(f"{workspace.folder} holds no study named {study}. {held}")


def _file_stem(name: str, where: Sequence[str]) -> str:
    """Return `name` with the --where conditions added, so that a filtered table never overwrites the full one."""
    if not where:
        return name
    conditions = "-".join(sorted(where)).replace("!=", "-not-").replace("=", "-")
    plain = re.sub(r"[^\w.-]", "_", conditions)
    return f"{name}-where-{plain if len(plain) <= _LONGEST_CONDITIONS else fingerprint(conditions)}"


def find_tables(
    workspace: Workspace, study: str | None, where: Sequence[str]
) -> tuple[StudyManifest | None, list[TablePlan]]:
    """Return a study's manifest and its tables or, without a study, None and one table of every run and evaluation.

    `where` holds conditions on the runs' settings or on `test_data`, each `key=value` or `key!=value`.
    """
    manifest, on_runs = None, [condition for condition in where if not _ON_TEST_SET.fullmatch(condition)]
    if study:
        study = _find_study(workspace, study)
        manifest = read_manifest(workspace, study)
        plans = list(_study_tables(workspace, study, manifest, on_runs))
    else:
        if names := study_names(workspace):
            console.print(f"Taking every run. For a study's own table, name it: {', '.join(names)}")
        plans = [_every_model(workspace, on_runs)]
    plans = [
        TablePlan(_file_stem(name, where), title, _on_chosen_sets(rows, where), where) for name, title, rows, _ in plans
    ]
    if not (plans := [plan for plan in plans if any(row.count for row in plan.rows)]):
        raise DataError("No finished run meets every --where." if where else f"No run of {study} has finished yet.")
    return manifest, plans
