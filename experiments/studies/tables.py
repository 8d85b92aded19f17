"""`crackgauge table`: compares finished runs as Markdown, LaTeX and CSV.

It reads only the records of runs and evaluations, so it needs neither torch nor MLflow.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from crackgauge import scoring
from crackgauge.experiments.evaluation.curves import Panels, curve, draw_curves
from crackgauge.experiments.studies.collecting import TablePlan, find_tables
from crackgauge.experiments.studies.comparison import DECIMALS, Comparison
from crackgauge.experiments.studies.intervals import PERCENT, PairedDifference
from crackgauge.experiments.studies.notes import notes
from crackgauge.experiments.studies.rows import (
    RowOfRuns,
)
from crackgauge.experiments.studies.score_names import STANDARD, TUNED, check_scores
from crackgauge.experiments.studies.typesetting import Bold, Cell, Column, Table, needs_more_fonts
from crackgauge.outputs.spreadsheet import RoundedNumber, write_csv
from crackgauge.progress import console
from crackgauge.storage import write_text
from crackgauge.workspace import Workspace

_INTERVALS = ("seeds", "overall")
_SCORES_OF_ONE_SET = ("precision", "recall", "f1", "iou", "photo_f1", "centreline_iou", "ods", "ois")
_SCORES_OF_SEVERAL_SETS = ("f1", "cldice")
_COSTS = (Column("Parameters (M)", ".3g"), Column("GFLOPs", ".4g"), Column("Time (ms)", ".1f"))
# Side by side in LaTeX, besides the labels. One set's headings are long, and more would be too small to read.
_BAND_OF_ONE_SET, _BAND_OF_SEVERAL_SETS = 5, 12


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


def _groups(table: Comparison) -> dict[str, str]:
    """Return what stands above the columns of each set, which is nothing if there is only one."""
    return {name: name if len(table.sets) > 1 else "" for name in table.sets}


def _summary(plan: TablePlan, table: Comparison, shown: Sequence[str], compared: Sequence[str]) -> Table:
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


def _in_full(plan: TablePlan, table: Comparison, shown: Sequence[str], compared: Sequence[str]) -> Table:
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
    workspace: Workspace, plan: TablePlan, table: Comparison, shown: Sequence[str], compared: Sequence[str]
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
    workspace = Workspace(out)
    manifest, plans = find_tables(workspace, study, where)
    if manifest:
        scores, compare = scores or manifest.scores, compare or manifest.compare
        if all(
            any(row.label == manifest.baseline for row in plan.rows) for plan in plans
        ):  # --where may have dropped it
            baseline = baseline or manifest.baseline
    tables, compare = [Comparison(plan.rows, baseline) for plan in plans], compare or ["f1"]
    check_scores(scores, compare, {name for table in tables for record in table.records for name in record.test_scores})
    return "\n".join(_write(workspace, plan, table, scores, compare) for plan, table in zip(plans, tables, strict=True))
