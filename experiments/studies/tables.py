"""`crackgauge table`: compares finished runs as Markdown, LaTeX and CSV.

It reads only each run's `run.json`, so it needs neither torch nor MLflow.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crackgauge import scoring
from crackgauge.errors import DataError, SettingsError
from crackgauge.experiments.studies.intervals import LEVEL, PairedComparison, PairedDifference
from crackgauge.experiments.studies.rows import (
    RowOfRuns,
    StudyManifest,
    find_label,
    read_manifest,
    require_comparable,
    rows_of,
    select,
    study_names,
)
from crackgauge.experiments.studies.typesetting import Cell, Column, Table, needs_more_fonts
from crackgauge.experiments.training.record import RECORD_FILE, RunRecord, read_record
from crackgauge.progress import console
from crackgauge.storage import fingerprint, write_text
from crackgauge.workspace import Workspace

_HEADINGS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "iou": "IoU",
    "photo_precision": "Precision per photo",
    "photo_recall": "Recall per photo",
    "photo_f1": "F1 per photo",
    "photo_iou": "IoU per photo",
    "f1_tolerant": "F1 within 2 px",
    "centreline_iou": "Centreline IoU",
    "ods": "ODS",
    "ois": "OIS",
}
_TEST_TUNED = {"ods", "ois"}
_INTERVALS = ("seeds", "overall")
_DEFAULT_SCORES = ("precision", "recall", "f1", "iou", "photo_f1", "centreline_iou", "ods", "ois")
_PERCENT = f"{LEVEL:.0%}"
_BAND_COLUMNS = 5  # side by side in LaTeX, besides the labels; more would be too small to read across a page
_LONGEST_CONDITIONS = 80  # characters of --where in a file's name


def check_scores(shown: Sequence[str], compared: Sequence[str], runs: Sequence[RunRecord] = ()) -> None:
    """Raise a SettingsError unless all the score names are known, and each of `compared` can have an interval."""
    blank = np.zeros((1, 1), np.uint8)
    from_counts = scoring.scores([scoring.photo_counts(blank > 0, blank)]).keys()
    logged = {score.removesuffix("_test_tuned") for run in runs for score in run.test_scores}
    known = sorted({*from_counts, *_TEST_TUNED, "loss", *logged})
    for score in (*shown, *compared):
        if score not in known:
            raise SettingsError(f"There is no score {score!r}. Choose from {', '.join(known)}.")
        if score in compared and score not in from_counts:
            why = "is tuned on the test set" if score in _TEST_TUNED else "is not recorded for each photo"
            raise SettingsError(f"{score} {why}, so it can have no interval. Compare f1.")


def _heading(score: str) -> str:
    return _HEADINGS.get(score, score)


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


def _band_breaks(group_sizes: Sequence[int]) -> Iterator[int]:
    """Yield the column indices at which a wide LaTeX table is split into parts (bands), set one below another.

    `group_sizes` gives the number of columns in each group that must stay together.
    """
    start = end = 1
    for count in group_sizes:
        if end + count - start > _BAND_COLUMNS:
            yield (start := end)
        end += count


def _schedule(run: RunRecord) -> str:
    settings = run.settings
    epochs = f"up to {settings['epochs']}" if settings["patience"] else settings["epochs"]
    batches = f"of {settings['steps_per_epoch']} batches" if settings["steps_per_epoch"] else "in batches"
    parts = [
        f"preset {settings['preset']}",
        f"{epochs} epoch(s) {batches} of {settings['batch_size']}",
        f"learning rate {settings['optimiser']['learning_rate']:.3g}",
        f"loss {settings['loss']}",
    ]
    if width := settings["model_options"].get("width"):
        parts.append(f"width {width}")
    if start := settings.get("start_from"):
        parts.append(f"starting from {start}")
    return ", ".join(parts)


class _RunComparison:
    """The figures and notes of one table. Each row is compared with the one labelled `baseline`."""

    def __init__(self, name: str, title: str, rows: Sequence[RowOfRuns], baseline: str, where: Sequence[str]) -> None:
        self.name, self.title, self.rows, self.where = name, title, rows, where
        self.runs = [run for row in rows for run in row.runs]
        require_comparable(self.runs)
        self.baseline = next((row for row in rows if row.label == baseline and len(rows) > 1), None)
        self.folds = {run.fold for run in self.runs}
        # Times can be compared only on one device and one size of tile.
        self.timed = Counter((run.cost.device, run.cost.tile_px) for run in self.runs).most_common(1)[0][0]
        self._paired = PairedComparison()

    def _has_every_fold(self, row: RowOfRuns) -> bool:
        return {run.fold for run in row.runs} == self.folds

    def _spread(self, row: RowOfRuns, score: str) -> tuple[float | None, float | None]:
        """Return a score's mean over a row's runs, weighting folds equally, and its standard deviation between runs.

        Both are None if the row lacks a fold or the score. The deviation is None for a single run.
        """
        key = f"{score}_test_tuned" if score in _TEST_TUNED else score
        if not self._has_every_fold(row) or any(key not in run.test_scores for run in row.runs):
            return None, None
        by_fold = [[run.test_scores[key] for run in row.runs if run.fold == fold] for fold in self.folds]
        deviation = float(np.std(np.concatenate(by_fold), ddof=1)) if len(row.runs) > 1 else None
        return float(np.mean([np.mean(values) for values in by_fold])), deviation

    def _difference(self, row: RowOfRuns, score: str) -> PairedDifference | None:
        if self.baseline is None or row is self.baseline:
            return None
        if any(self._spread(each, score)[0] is None for each in (row, self.baseline)):
            return None
        return self._paired.difference(row.runs, self.baseline.runs, score)

    def _cost(self, row: RowOfRuns) -> list[Cell]:
        costs = [run.cost for run in row.runs]
        figures = (
            [cost.parameters / 1e6 for cost in costs],
            [cost.gflops for cost in costs if cost.tile_px == self.timed[1]],
            [cost.ms_per_tile for cost in costs if (cost.device, cost.tile_px) == self.timed],
        )
        return [float(np.median(values)) if values else None for values in figures]

    def _provenance(self) -> Iterator[str]:
        first, tested = self.runs[0], len({photo.name for run in self.runs for photo in run.photos})
        limit, folds = (first.settings["split"][key] for key in ("max_test", "folds"))
        parts = [first.data, f"{tested} test photos"]
        if len(first.photos) + first.left_out == limit:
            parts.append("a seeded subset")
        if folds:
            parts.append(f"{len(self.folds)} of {folds} folds")
        yield f"Data: {', '.join(parts)}. Budget: {first.budget}."
        if self.where:
            yield f"Only runs with {', '.join(self.where)}."
        if first.left_out:
            yield "Test photos that the starting bundle had trained on are left out."
        schedules = defaultdict(list)
        for row in self.rows:
            for schedule in dict.fromkeys(map(_schedule, row.runs)):
                schedules[schedule].append(row.label)
        for schedule, labels in schedules.items():
            yield f"{'Training' if len(schedules) == 1 else '; '.join(labels)}: {schedule}."
        yield from (f"{row.label}: {row.note}." for row in self.rows if row.note)

    def _pairing(self, baseline: RowOfRuns) -> Iterator[str]:
        sources = "the folds" if len(self.folds) > 1 else "the choice of test photos"
        yield f"Δ is against {baseline.label}, paired by seed."
        if len(self.folds) > 1 and len({run.seed for run in self.runs}) == 1:
            yield f"With one seed, its {_PERCENT} interval covers only the folds."
        else:
            yield f"Its first {_PERCENT} interval covers the seeds, and the overall one also {sources}."
        if len(self.rows) > 2:
            yield "Intervals are not corrected for the number of rows."
        for row in self.rows:
            difference = self._difference(row, "f1")
            if difference and difference.pairs < max(len(row.runs), len(baseline.runs)):
                yield f"Δ of {row.label} rests on {difference.pairs} pair(s) of runs, not on all of its runs."

    def _method(self, shown: Sequence[str]) -> Iterator[str]:
        yield "Mean ± standard deviation over n runs, on the test photos; pixels are pooled unless it says per photo."
        if _TEST_TUNED & set(shown):
            yield "* Tuned on the test set: F1 at its best threshold (ODS), or the mean of each photo's best (OIS)."
        device, tile_px = self.timed
        has_maps = any(run.settings["channels"] == 4 for run in self.runs)
        maps = ", without the classifiers of a fourth channel" if has_maps else ""
        yield f"GFLOPs and time are for one tile of {tile_px} px in fp32 on {device}{maps}."
        if any((run.cost.device, run.cost.tile_px) != self.timed for run in self.runs):
            yield "Those measured on another device or size of tile are left out."
        if self.baseline:
            yield from self._pairing(self.baseline)
        if len(self.folds) == 1 and self.runs[0].has_one_structure:
            yield "The test photos all share one subfolder or group, so the scores may not hold for another structure."
        for row in self.rows:
            if not self._has_every_fold(row):
                yield f"{row.label} has no figures, since it lacks {'a fold' if row.runs else 'finished runs'}."

    def findings(self, compared: Sequence[str]) -> Iterator[str]:
        """Yield a sentence for each row and score, saying if its difference from the baseline row is significant."""
        for row in self.rows:
            for score in compared:
                if not (self.baseline and (difference := self._difference(row, score))):
                    continue
                if difference.overall is None:
                    lack = "two seeds or folds" if difference.over_seeds is None else "two groups of test photos"
                    finding = f"undecided, since an interval needs {lack}"
                else:
                    way = "higher" if difference.mean > 0 else "lower"
                    finding = way if abs(difference.mean) > difference.overall else "no difference is shown"
                    finding = f"{_PERCENT} interval {_interval_text(_interval(difference, 'overall'))}: {finding}"
                change = f"{_heading(score)} {_signed(difference.mean)} over {difference.pairs} pair(s)"
                yield f"{row.label} against {self.baseline.label}: {change}, {finding}."

    def _table(
        self, columns: Sequence[Column], cells: Callable[[RowOfRuns], Iterator[Cell]], shown: Sequence[str]
    ) -> Table:
        costs = [Column("Parameters (M)", ".3g"), Column("GFLOPs", ".4g"), Column("Time (ms)", ".1f")]
        rows = [[row.label, *cells(row), *self._cost(row)] for row in self.rows]
        notes = [*self._provenance(), *self._method(shown)]
        return Table(self.name, self.title, [Column("Model"), *columns, *costs], rows, notes)

    def summary(self, shown: Sequence[str], compared: Sequence[str]) -> Table:
        """Return the table for Markdown and LaTeX, whose cells are mean ± deviation, such as "0.830 ± 0.030"."""
        shown, compared = shown or _DEFAULT_SCORES, compared if self.baseline else ()
        headings = ["n", *(_heading(score) + "*" * (score in _TEST_TUNED) for score in shown)]
        for score in compared:
            headings += [f"Δ {_heading(score)}", *(f"{_PERCENT}, {kind}" for kind in _INTERVALS)]

        def cells(row: RowOfRuns) -> Iterator[Cell]:
            yield f"{len(row.runs)} of {row.planned}" if len(row.runs) < (row.planned or 0) else str(len(row.runs))
            for mean, deviation in (self._spread(row, score) for score in shown):
                yield None if mean is None else f"{mean:.3f}" + ("" if deviation is None else f" ± {deviation:.3f}")
            for difference in (self._difference(row, score) for score in compared):
                if difference:
                    yield _signed(difference.mean)
                    yield from (_interval_text(_interval(difference, kind)) for kind in _INTERVALS)
                else:
                    yield from ("baseline" if row is self.baseline else None, None, None)

        table = self._table([Column(text, ".3f") for text in headings], cells, shown)
        single_columns, triples = 1 + len(shown), len(compared) + 1  # n and the scores; each Δ and the costs
        return replace(table, breaks=list(_band_breaks([1] * single_columns + [3] * triples)))

    def in_full(self, shown: Sequence[str], compared: Sequence[str]) -> Table:
        """Return the table for the CSV file: the requested and all standard scores, with one number in each cell."""
        shown = list(dict.fromkeys([*_HEADINGS, *shown, *compared]))
        usual = (score for score in _HEADINGS if score not in _TEST_TUNED)
        headings, compared = ["n"], list(dict.fromkeys([*usual, *compared])) if self.baseline else []
        for score in shown:
            name = _heading(score) + " (tuned on the test set)" * (score in _TEST_TUNED)
            headings += [f"{name} mean", f"{name} deviation"]
        ends = [f"{end}, {kind}" for kind in _INTERVALS for end in ("low", "high")]
        headings += [f"{_heading(score)} {part}" for score in compared for part in ("difference", *ends)]

        def cells(row: RowOfRuns) -> Iterator[Cell]:
            yield len(row.runs)
            for score in shown:
                yield from self._spread(row, score)
            for difference in (self._difference(row, score) for score in compared):
                yield difference.mean if difference else None
                for kind in _INTERVALS:
                    yield from _interval(difference, kind) or (None, None)

        return self._table([Column(text, "g") for text in headings], cells, shown)


class _TablePlan(NamedTuple):
    name: str  # the stem of its files
    title: str
    rows: list[RowOfRuns]


def _all_runs(workspace: Workspace, where: Sequence[str]) -> _TablePlan:
    runs = [read_record(path.parent) for path in sorted(workspace.stages.glob(f"*/{RECORD_FILE}"))]
    if not runs:
        raise DataError(f"{workspace.folder} holds no tested run. Give --out the folder that `train` or `study` wrote.")
    return _TablePlan("runs", "Test scores", rows_of(select(runs, where)))


def _study_runs(workspace: Workspace, name: str, manifest: StudyManifest, where: Sequence[str]) -> Iterator[_TablePlan]:
    folders = [workspace.stages / key for row in manifest.rows for key in row.keys]
    runs = [read_record(folder) for folder in folders if (folder / RECORD_FILE).exists()]
    chosen = select(runs, where) if runs else []
    tables = list(dict.fromkeys(row.table for row in manifest.rows))
    for number, table in enumerate(tables, 1):
        rows = []
        for row in (row for row in manifest.rows if row.table == table):
            own = [run for run in chosen if run.key in row.keys]
            tuning = f"{manifest.tuning} ({'; '.join(sorted(row.tuned))})" if row.tuned else None
            if own or not where:
                rows.append(RowOfRuns(row.label, own, manifest.runs_a_row, tuning))
        title = f"{manifest.title} ({table})" if table else manifest.title
        yield _TablePlan(f"{name}-{number}" if len(tables) > 1 else name, title, rows)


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


def _write(workspace: Workspace, comparison: _RunComparison, scores: Sequence[str], compare: Sequence[str]) -> str:
    table, path = comparison.summary(scores, compare), workspace.tables.folder / comparison.name
    markdown, latex = table.as_markdown(list(comparison.findings(compare))), table.as_latex()
    with workspace.tables.locked():
        write_text(Path(f"{path}.md"), markdown)
        write_text(Path(f"{path}.tex"), latex)
        comparison.in_full(scores, compare).write_csv(Path(f"{path}.csv"))  # last, since a spreadsheet may hold it open
    console.print(f"Wrote {path}.md, .tex and .csv")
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
        study: A study's name or file. None takes every tested run in the folder.
        baseline: The label of the row that the others are compared with. None takes the first row.
        where: Conditions on the runs' settings, each `key=value` or `key!=value`.
        scores: The scores to show. If empty, those in the study's file, or else eight common ones.
        compare: The scores whose difference from the baseline gets a confidence interval. If empty, those in the
            study's file, or else F1.
    """
    workspace = Workspace(out)
    if study:
        study = _find_study(workspace, study)
        manifest = read_manifest(workspace, study)
        scores, compare = scores or manifest.scores, compare or manifest.compare
        plans = list(_study_runs(workspace, study, manifest, where))
    else:
        if names := study_names(workspace):
            console.print(f"Taking every run. For a study's own table, name it: {', '.join(names)}")
        plans = [_all_runs(workspace, where)]
    compare = compare or ["f1"]
    check_scores(scores, compare, [run for plan in plans for row in plan.rows for run in row.runs])
    plans = [plan for plan in plans if any(row.runs for row in plan.rows)]
    if not plans:
        raise DataError("No finished run meets every --where." if where else f"No run of {study} has finished yet.")
    pages = []
    for name, title, rows in plans:
        labels = [row.label for row in rows]
        comparison = _RunComparison(
            _file_stem(name, where), title, rows, find_label(baseline or labels[0], labels), where
        )
        pages.append(_write(workspace, comparison, scores, compare))
    return "\n".join(pages)
