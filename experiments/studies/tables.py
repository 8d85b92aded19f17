"""`crackgauge table`: compares finished runs as Markdown, LaTeX and CSV.

It reads only the records of runs and evaluations, so it needs neither torch nor MLflow.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crackgauge import scoring
from crackgauge.errors import DataError, SettingsError
from crackgauge.experiments.evaluation.curves import Panels, curve, draw_curves
from crackgauge.experiments.studies.comparison import DECIMALS, Comparison
from crackgauge.experiments.studies.intervals import PERCENT, PairedDifference
from crackgauge.experiments.studies.notes import notes
from crackgauge.experiments.studies.rows import (
    PlannedRow,
    RowOfRuns,
    StudyManifest,
    find_label,
    group_runs,
    read_manifest,
    select,
    study_names,
)
from crackgauge.experiments.studies.score_names import STANDARD, TUNED, check_scores
from crackgauge.experiments.studies.typesetting import Bold, Cell, Column, Table, needs_more_fonts
from crackgauge.experiments.training.record import RECORD_FILE, SCORES_FILE, RunRecord, ScoreRecord, read_record
from crackgauge.outputs.spreadsheet import RoundedNumber, write_csv
from crackgauge.progress import console
from crackgauge.storage import fingerprint, write_text
from crackgauge.workspace import Workspace

_INTERVALS = ("seeds", "overall")
_SCORES_OF_ONE_SET = ("precision", "recall", "f1", "iou", "photo_f1", "centreline_iou", "ods", "ois")
_SCORES_OF_SEVERAL_SETS = ("f1", "cldice")
_COSTS = (Column("Parameters (M)", ".3g"), Column("GFLOPs", ".4g"), Column("Time (ms)", ".1f"))
# Side by side in LaTeX, besides the labels. One set's headings are long, and more would be too small to read.
_BAND_OF_ONE_SET, _BAND_OF_SEVERAL_SETS = 5, 9
_LONGEST_CONDITIONS = 80  # characters of --where in a file's name
_ON_TEST_SET = re.compile(r"\s*test_data\s*(!?)=\s*(.*?)\s*")


def _interval(difference: PairedDifference | None, kind: str) -> tuple[float, float] | None:
    """Return the (low, high) ends of a score difference's 95% interval, or None if it has no such interval.

    `kind` is "seeds" for the variation between seeds alone, or "overall" to include folds and test photos.
    """
    if difference is None or (half := difference.over_seeds if kind == "seeds" else difference.overall) is None:
        return None
    return difference.mean - half, difference.mean + half


def _signed(value: float) -> str:
    """Format with a sign and three decimals, or more where three would round to zero."""
    return f"{value:+.3f}" if abs(value) >= 0.0005 or not value else f"{value:+.1g}"


def _interval_text(ends: tuple[float, float] | None) -> str:
    return f"[{_signed(ends[0])}, {_signed(ends[1])}]" if ends else "n/a"


def _band_breaks(group_sizes: Sequence[int], most: int) -> Iterator[int]:
    """Yield the column indices at which a wide LaTeX table is split into parts (bands), set one below another.

    `group_sizes` gives the number of columns in each group that must stay together.
    """
    start = end = 1
    for count in group_sizes:
        if end + count - start > most and end > start:
            yield (start := end)
        end += count


def findings(table: Comparison, compared: Sequence[str]) -> Iterator[str]:
    """Yield a sentence for each set, row and score, saying if its difference from the baseline row is significant."""
    for name, row, score in product(table.sets, table.rows, compared):
        if not (table.baseline and (difference := table.difference(row, name, score))):
            continue
        if difference.overall is None:
            lack = "two seeds or folds" if difference.over_seeds is None else "two groups of test photos"
            finding = f"undecided, since an interval needs {lack}"
        else:
            way = "higher" if difference.mean > 0 else "lower"
            finding = way if abs(difference.mean) > difference.overall else "no difference is shown"
            finding = f"{PERCENT} interval {_interval_text(_interval(difference, 'overall'))}: {finding}"
        change = f"{table.heading(score)} {_signed(difference.mean)} over {difference.pairs} pair(s)"
        on_set = f" on {name}" if len(table.sets) > 1 else ""
        yield f"{row.label} against {table.baseline.label}{on_set}: {change}, {finding}."


class _TablePlan(NamedTuple):
    name: str  # the stem of its files
    title: str
    rows: list[RowOfRuns]
    where: Sequence[str]


def _groups(table: Comparison) -> dict[str, str]:
    """Return what stands above the columns of each set, which is nothing if there is only one."""
    return {name: name if len(table.sets) > 1 else "" for name in table.sets}


def _summary(plan: _TablePlan, table: Comparison, shown: Sequence[str], compared: Sequence[str]) -> Table:
    """Return the table for Markdown and LaTeX, whose cells are mean ± deviation, such as "0.830 ± 0.030".

    With several sets there is no room for the differences, which Markdown lists below the table and the CSV file holds.
    """
    groups, is_one = _groups(table), len(table.sets) == 1
    shown = shown or (_SCORES_OF_ONE_SET if is_one else _SCORES_OF_SEVERAL_SETS)
    compared, costs = compared if table.baseline and is_one else (), _COSTS if table.runs else ()
    columns = [Column("Model"), Column("n", "d")]
    for name, score in product(table.sets, shown):
        columns.append(Column(table.heading(score) + "*" * (score in TUNED), "s", group=groups[name]))
    for score in compared:
        headings = f"Δ {table.heading(score)}", *(f"{PERCENT}, {kind}" for kind in _INTERVALS)
        columns += [Column(heading, "s") for heading in headings]

    def cells(row: RowOfRuns) -> Iterator[Cell]:
        yield row.label
        yield f"{row.count} of {row.planned}" if row.count < (row.planned or 0) else str(row.count)
        for name, score in product(table.sets, shown):
            text = " ± ".join(f"{value:.{DECIMALS}f}" for value in table.spread(row, name, score) if value is not None)
            yield Bold(text) if table.is_best(row, name, score) else text
        for difference in (table.difference(row, table.sets[0], score) for score in compared):
            if difference:
                yield _signed(difference.mean)
                yield from (_interval_text(_interval(difference, kind)) for kind in _INTERVALS)
            else:
                yield from ("baseline" if row is table.baseline else None, None, None)
        yield from table.cost(row)[: len(costs)]

    together = [1, *([1] * len(shown) if is_one else [len(shown)] * len(groups)), *[3] * (len(compared) + bool(costs))]
    breaks = list(_band_breaks(together, _BAND_OF_ONE_SET if is_one else _BAND_OF_SEVERAL_SETS))
    rows, below = [list(cells(row)) for row in table.rows], notes(table, shown, plan.where, bool(compared))
    return Table(plan.name, plan.title, [*columns, *costs], rows, below, breaks)


def _in_full(plan: _TablePlan, table: Comparison, shown: Sequence[str], compared: Sequence[str]) -> Table:
    """Return the table for the CSV file: the requested and all standard scores, with one number in each cell."""
    standard, groups = list(filter(table.is_logged, STANDARD)), _groups(table)
    shown = list(dict.fromkeys([*standard, *shown, *compared]))
    usual = (score for score in standard if score not in TUNED)
    compared, has_best = list(dict.fromkeys([*usual, *compared])) if table.baseline else [], len(groups) > 1
    titles = {score: table.heading(score) if score in STANDARD else score for score in shown}
    spread = ("mean", "deviation", "is best")[: 2 + has_best]
    headings = [
        f"{titles[score]}{' (tuned on the test set)' * (score in TUNED)} {part}" for score in shown for part in spread
    ]
    ends = [f"{end}, {kind}" for kind in _INTERVALS for end in ("low", "high")]
    headings += [f"{titles[score]} {part}" for score in compared for part in ("difference", *ends)]

    def cells(row: RowOfRuns, name: str) -> Iterator[Cell]:
        for score in shown:
            yield from (*table.spread(row, name, score), int(table.is_best(row, name, score)))[: len(spread)]
        for difference in (table.difference(row, name, score) for score in compared):
            yield difference.mean if difference else None
            for kind in _INTERVALS:
                yield from _interval(difference, kind) or (None, None)

    columns = [Column(heading, "g", group=group) for group in groups.values() for heading in headings]
    rows = [
        [row.label, row.count, *(cell for name in groups for cell in cells(row, name)), *table.cost(row)]
        for row in table.rows
    ]
    below = notes(table, shown, plan.where, has_differences=True)
    return Table(plan.name, plan.title, [Column("Model"), Column("n"), *columns, *_COSTS], rows, below)


def _write_curves(stem: Path, panels: Panels) -> None:
    """Write the precision-recall curves as a drawing, and their points as CSV for a plot in the user's own style."""
    write_text(Path(f"{stem}.svg"), draw_curves(panels))
    rows = (
        [name, label, *(None if np.isnan(value) else RoundedNumber(float(value), 6) for value in point)]
        for name, models in panels.items()
        for label, records in models.items()
        for point in zip(scoring.THRESHOLDS, *curve(records), strict=True)
    )
    write_csv(Path(f"{stem}.csv"), ["Set", "Model", "Threshold", "Precision", "Recall"], rows)


def _write(
    workspace: Workspace, plan: _TablePlan, table: Comparison, shown: Sequence[str], compared: Sequence[str]
) -> str:
    summary, path = _summary(plan, table, shown, compared), workspace.tables.folder / plan.name
    markdown, latex = summary.as_markdown(list(findings(table, compared))), summary.as_latex()
    with workspace.tables.locked():
        write_text(Path(f"{path}.md"), markdown)
        write_text(Path(f"{path}.tex"), latex)
        if panels := table.curves():
            _write_curves(Path(f"{path}.curves"), panels)
        _in_full(plan, table, shown, compared).write_csv(Path(f"{path}.csv"))  # last: a spreadsheet may hold it open
    console.print(f"Wrote {path}.md, .tex and .csv{', and the precision-recall curves as .curves.svg' * bool(panels)}")
    if needs_more_fonts(latex):
        console.print("Plain pdfLaTeX lacks some of its letters: the top of the .tex file says what to do.")
    return markdown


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


def _every_model(workspace: Workspace, where: Sequence[str]) -> _TablePlan:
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
    return _TablePlan("runs", "Test scores", rows, where)


def _study_tables(
    workspace: Workspace, name: str, manifest: StudyManifest, where: Sequence[str]
) -> Iterator[_TablePlan]:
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
        yield _TablePlan(f"{name}-{number}" if len(tables) > 1 else name, title, rows, where)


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


def write_tables(
    out: Path,
    study: str | None = None,
    baseline: str | None = None,
    where: Sequence[str] = (),
    scores: Sequence[str] = (),
    compare: Sequence[str] = (),
) -> str:
    """Write the tables that compare finished runs to OUT/tables/NAME.md, .tex and .csv, and return the Markdown.

    Args:
        out: The folder that `train` or `study` wrote.
        study: A study's name or file. None takes every tested run and evaluation in the folder.
        baseline: The label of the row that the others are compared with. None takes the first row.
        where: Conditions on the runs' settings, each `key=value` or `key!=value`. The key `test_data` chooses sets.
        scores: The scores to show. If empty, those in the study's file, or else some common ones.
        compare: The scores whose difference from the baseline gets a confidence interval. If empty, those in the
            study's file, or else F1.
    """
    workspace, on_runs = Workspace(out), [condition for condition in where if not _ON_TEST_SET.fullmatch(condition)]
    if study:
        study = _find_study(workspace, study)
        manifest = read_manifest(workspace, study)
        scores, compare, baseline = (
            scores or manifest.scores,
            compare or manifest.compare,
            baseline or manifest.baseline,
        )
        plans = list(_study_tables(workspace, study, manifest, on_runs))
    else:
        if names := study_names(workspace):
            console.print(f"Taking every run. For a study's own table, name it: {', '.join(names)}")
        plans = [_every_model(workspace, on_runs)]
    plans = [
        _TablePlan(_file_stem(name, where), title, _on_chosen_sets(rows, where), where)
        for name, title, rows, _ in plans
    ]
    plans, compare = [plan for plan in plans if any(row.count for row in plan.rows)], compare or ["f1"]
    if not plans:
        raise DataError("No finished run meets every --where." if where else f"No run of {study} has finished yet.")
    labels = [[row.label for row in plan.rows] for plan in plans]
    tables = [
        Comparison(plan.rows, find_label(baseline or own[0], own)) for plan, own in zip(plans, labels, strict=True)
    ]
    check_scores(scores, compare, {name for table in tables for record in table.records for name in record.test_scores})
    return "\n".join(_write(workspace, plan, table, scores, compare) for plan, table in zip(plans, tables, strict=True))
