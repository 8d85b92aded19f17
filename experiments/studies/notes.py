"""The notes under a table of results, which say what its figures rest on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from crackgauge.experiments.studies.comparison import Comparison
from crackgauge.experiments.studies.intervals import PERCENT
from crackgauge.experiments.studies.rows import RowOfRuns
from crackgauge.experiments.studies.score_names import TUNED
from crackgauge.experiments.training.record import RunRecord, ScoreRecord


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
    elif run.started_pretrained is not None:
        parts.append(f"from {'pretrained' if run.started_pretrained else 'random'} weights")
    return ", ".join(parts)


def _photos(records: Sequence[ScoreRecord]) -> str:
    first = records[0]
    text = f"{len({photo.name for record in records for photo in record.photos})} test photos"
    if isinstance(first, RunRecord) and len(first.photos) + first.left_out == first.settings["split"]["max_test"]:
        return f"{text}, a seeded subset"
    return f"{text} of {first.subset_of}" if first.subset_of else text


def _data(table: Comparison) -> str:
    """Return the sentences that name the data and the training budget, which LaTeX puts in the caption."""
    first = table.runs[0] if table.runs else None
    folds = f", {len(table.folds)} of {count} folds" if first and (count := first.settings["split"]["folds"]) else ""
    budget = f" Budget: {first.budget}." if first else ""
    if len(table.sets) == 1 and (not first or table.sets == [first.data]):
        return f"Data: {table.sets[0]}, {_photos(table.records)}{folds}.{budget}"
    tested = ", ".join(f"{name} ({_photos(table.on(name))})" for name in table.sets)
    return f"{f'Trained on {first.data}{folds}. ' if first else ''}Tested on {tested}.{budget}"


def _provenance(table: Comparison) -> Iterator[str]:
    for name in table.sets:
        if left_out := max(record.left_out for record in table.on(name)):
            yield f"{left_out} more photo(s) of {name} are left out, since they were seen in training."
    schedules = defaultdict(list)
    for row in table.rows:
        for schedule in dict.fromkeys(map(_schedule, row.runs)):
            schedules[schedule].append(row.label)
    for schedule, labels in schedules.items():
        yield f"{'Training' if len(set(labels)) == len(table.rows) else '; '.join(labels)}: {schedule}."
    for row in table.rows:
        own = [row.note, *(record.note for records in row.results.values() for record in records)]
        yield from (f"{row.label}: {note}." for note in dict.fromkeys(own) if note)


def _method(table: Comparison, shown: Sequence[str]) -> Iterator[str]:
    yield "Mean ± standard deviation over n runs, on the test photos; pixels are pooled unless it says per photo."
    if len(table.rows) > 1:
        yield "The best mean of each column is bold, however small its lead."
    if set(TUNED) & set(shown):
        ods = "the mean of the photos' F1 at the best threshold for all" if table.has_curves else "the best pooled F1"
        yield f"* Tuned on the test set: ODS is {ods}, and OIS the mean of each photo's best F1."
    if table.timed:
        has_maps = any(run.settings["channels"] == 4 for run in table.runs)
        maps = ", without the classifiers of a fourth channel" if has_maps else ""
        yield f"GFLOPs and time are for one tile of {table.timed[1]} px in fp32 on {table.timed[0]}{maps}."
    if any((run.cost.device, run.cost.tile_px) != table.timed for run in table.runs):
        yield "Those measured on another device or size of tile are left out."


def _pairing(table: Comparison, baseline: RowOfRuns) -> Iterator[str]:
    sources = "the folds" if len(table.folds) > 1 else "the choice of test photos"
    yield f"Δ is against {baseline.label}, paired by seed."
    if len(table.folds) > 1 and len({run.seed for run in table.runs}) == 1:
        yield f"With one seed, its {PERCENT} interval covers only the folds."
    else:
        yield f"Its first {PERCENT} interval covers the seeds, and the overall one also {sources}."
    if (len(table.rows) - 1) * len(table.sets) > 1:
        yield f"Intervals are not corrected for the number of rows{' and sets' * (len(table.sets) > 1)}."
    for row in table.rows:
        pairs = [found.pairs for name in table.sets if (found := table.difference(row, name, "f1"))]
        if pairs and min(pairs) < max(row.count, baseline.count):
            yield f"Δ of {row.label} rests on {min(pairs)} pair(s) of runs, not on all of its runs."


def _gaps(table: Comparison, shown: Sequence[str]) -> Iterator[str]:
    for name in table.sets:
        of_set = f" of {name}" if len(table.sets) > 1 else ""
        if len(table.folds) == 1 and table.on(name)[0].has_one_structure:
            yield (
                f"The test photos{of_set} all share one subfolder or group, "
                "so the scores may not hold for another structure."
            )
    for label, name in table.other_photos:
        yield f"{label} has no figures on {name}, since it was scored on other photos of that set."
    for row in table.rows:
        if not row.count and all(label != row.label for label, _ in table.other_photos):
            yield f"{row.label} has no figures, since it lacks finished runs."
        elif any(records and not table.has_every_fold(records) for records in row.results.values()):
            yield f"{row.label} has no figures, since it lacks a fold."
        else:
            fewer = {name: len(records) for name, records in row.results.items() if 0 < len(records) < row.count}
            yield from (f"{row.label} has only {count} run(s) on {name}." for name, count in fewer.items())
    if any(record.tolerance_px != table.tolerance_px for record in table.records):
        yield f"Scores with another tolerance than {table.tolerance_px} px are left out."
    if "ods" in shown and table.has_curves and not all(record.curve for record in table.records):
        yield "An earlier version defined ODS otherwise, so its runs have none here. Repeat their command to rescore."


def notes(table: Comparison, shown: Sequence[str], where: Sequence[str], has_differences: bool) -> list[str]:
    """Return the notes of a table that shows the scores `shown` for the runs that meet the conditions `where`."""
    return [
        _data(table),
        *([f"Only runs with {', '.join(where)}."] if where else []),
        *_provenance(table),
        *_method(table, shown),
        *(_pairing(table, table.baseline) if table.baseline and has_differences else ()),
        *_gaps(table, shown),
    ]
