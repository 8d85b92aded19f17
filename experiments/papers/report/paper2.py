"""Builds our versions of Tables 1 and 3 to 8, and Figures 2 and 3, of paper 2 in `docs/reproducing.md`.

That paper gives segmenters a crack probability map as a fourth channel.
"""

from collections.abc import Iterator

import numpy as np

from crackgauge.experiments.papers.report import paper2_claims, published
from crackgauge.experiments.papers.report.figures import Figure, picture_grid
from crackgauge.experiments.papers.report.published import PAPER2_MODELS
from crackgauge.experiments.papers.report.results import Results
from crackgauge.experiments.studies.typesetting import Cell, Column, Table, beside_paper, interleave
from crackgauge.scoring import PER_PHOTO_SCORES

TITLE = (
    "Paper 2: Integration of probability maps into machine learning models "
    "for enhanced crack segmentation in concrete bridges"
)
_OTHER_DATA = (
    "The published figures are on the authors' 470 photos, which are not available, so ours do not reproduce them."
)
_TABLES = {
    "precision": (3, "Precision"),
    "recall": (4, "Recall"),
    "f1": (5, "F1"),
    "iou": (6, "IoU"),
    "loss": (7, "Loss"),
    "epoch": (8, "Epoch saved"),
}


def _change(results: Results, before: str, after: str, metric: str) -> list[Cell]:
    """Return four table cells on how `metric` changes from experiment `before` to experiment `after`.

    They are the mean change, its standard deviation over seeds, the number of seeds, and the change in per cent.
    """
    old, new = results.metric(before, metric), results.metric(after, metric)
    if not (seeds := [seed for seed in old if seed in new]):
        return [None] * 4
    changes, base = [new[seed] - old[seed] for seed in seeds], float(np.mean([old[seed] for seed in seeds]))
    change = float(np.mean(changes))
    return [
        change,
        float(np.std(changes, ddof=1)) if len(seeds) > 1 else None,
        len(seeds),
        100 * change / base if base else None,
    ]


def _classifiers(results: Results) -> Table:
    metrics = [f"val_by_{monitor}/{score}" for monitor in ("loss", "f1") for score in ("loss", "f1")]
    rows = [
        [name, *interleave([results.score(f"paper2/classifiers/{name}", metric) for metric in metrics], paper)]
        for name, paper in published.CLASSIFIERS.items()
    ]
    columns = [
        Column("Classifier"),
        *beside_paper(".4f", "Loss, saved by loss", "F1, saved by loss", "Loss, saved by F1", "F1, saved by F1"),
    ]
    runs = results.runs("paper2/classifiers")
    notes = [
        results.provenance(runs),
        results.recipes(runs),
        "Scores are on the validation fragments, as in the paper.",
        _OTHER_DATA,
    ]
    return Table("paper2-table1", "Table 1. Fragment classifiers", columns, rows, notes)


def _yolo_recipe(results: Results) -> Iterator[str]:
    if run := results.run("paper2/yolo"):
        params = run.data.params
        start = "COCO" if params["pretrained"] == "True" else "random"
        yield (
            f"{params['model']}: from {start} weights, up to {params['epochs']} epoch(s) in batches of "
            f"{params['batch_size']}, photos resized to {params['image_size']} px, adamw at {params['learning_rate']}, "
            "one seed. Its confidence threshold is chosen on the validation photos. "
            "The paper's figure is for yolo11x-seg."
        )


def _by_channels(results: Results, score: str, notes: list[str]) -> Table:
    (number, title), form = _TABLES[score], ".1f" if score == "epoch" else ".4f"
    has_means = score in PER_PHOTO_SCORES
    rows: list[list[Cell]] = []
    for model in PAPER2_MODELS:
        steps, figures = [f"paper2/{model}/{channels}ch" for channels in (3, 4)], published.BY_CHANNELS[score][model]
        for monitor, (*paper, paper_change) in (("loss", figures[:3]), ("iou", figures[3:])):
            prefix = f"{'val' if score == 'epoch' else 'test'}_by_{monitor}/"
            ours = [results.score(step, prefix + score) for step in steps]
            means: list[Cell] = [results.score(step, f"{prefix}photo_{score}") for step in steps] if has_means else []
            change = _change(results, steps[0], steps[1], prefix + score)
            rows.append([model, monitor, *interleave(ours, paper), *change, paper_change, *means])
    columns = [
        Column("Segmenter"),
        Column("Saved by"),
        *beside_paper(form, "3 channels", "4 channels"),
        Column("Change", f"+{form}"),
        Column("Standard deviation", form),
        Column("Seeds", ".0f"),
        *beside_paper("+.2f", "Change (%)"),
    ]
    if has_means:
        columns += [Column(f"Mean of photos, {channels} channels", form) for channels in (3, 4)]
    if score in published.YOLO:
        ours = [results.score("paper2/yolo", "epoch" if score == "epoch" else f"test/{score}")]
        means = [results.score("paper2/yolo", f"test/photo_{score}"), None] if has_means else []
        name = run.data.params["model"] if (run := results.run("paper2/yolo")) else "yolo11x-seg"
        rows.append([name, "mAP", *ours, published.YOLO[score], *[None] * 7, *means])
        notes = [*notes, *_yolo_recipe(results)]
    if score in ("precision", "recall"):
        notes = [*notes, "The paper's figure for YOLO repeats FastFCN's to four digits."]
    if score == "f1":
        notes = [
            *notes,
            "The paper's F1 is not that of its precision and recall, so it may be a mean over photos or batches.",
        ]
    return Table(f"paper2-table{number}", f"Table {number}. {title}", columns, rows, notes)


def _tolerant(results: Results, notes: list[str]) -> Table:
    steps = [(model, f"paper2/{model}/{channels}ch", channels) for model in PAPER2_MODELS for channels in (3, 4)]
    rows: list[list[Cell]] = [
        [model, channels, *(results.score(step, f"test/{score}") for score in ("f1", "f1_tolerant", "centreline_iou"))]
        for model, step, channels in steps
    ]
    columns = [
        Column("Segmenter"),
        Column("Channels", ".0f"),
        *(Column(name, ".4f") for name in ("F1", "F1 within 2 px", "Centreline IoU")),
    ]
    return Table("paper2-tolerant", "Scores with a tolerance at the edge, saved by IoU", columns, rows, notes[:2])


def _maps(results: Results) -> Iterator[Figure]:
    if run := results.run("paper2/ensemble"):
        names = results.data(run, "maps/names.json")
        files = ["photo.jpg", *(f"{place}.png" for place in range(len(names["maps"])))]
        rows = [[results.picture(run, f"maps/{number}/{file}") for file in files] for number in range(names["photos"])]
        yield picture_grid(
            "paper2-figure2",
            "Figure 2. Probability maps of test photos",
            ["photo", *names["maps"]],
            rows,
            [results.provenance([run])],
        )


def _masks(results: Results) -> Iterator[Figure]:
    pairs = {model: [results.runs(f"paper2/{model}/{channels}ch") for channels in (3, 4)] for model in PAPER2_MODELS}
    runs = {model: [seeds[0] for seeds in pair] for model, pair in pairs.items() if all(pair)}
    if not runs:
        return
    first, rows = next(iter(runs.values()))[1], []
    for index in range(0, len(results.data(first, "examples/names.json")), 3):
        for place, file in enumerate(("photo.jpg", "map.png")):
            overlays = [results.picture(pair[place], f"examples/{index}/overlay.jpg") for pair in runs.values()]
            rows.append([results.picture(first, f"examples/{index}/{file}"), *overlays])
    legend = "Rows alternate between 3 and 4 channels. Green is crack found, red is false crack, and blue is missed."
    yield picture_grid(
        "paper2-figure3",
        "Figure 3. Test photos without and with the map",
        ["input", *runs],
        rows,
        [results.provenance([first]), legend],
    )


def tables_and_figures(results: Results) -> Iterator[Table | Figure]:
    """Yield our versions of the tables and figures of the paper on probability maps, in the report's order."""
    runs = [run for model in PAPER2_MODELS for run in results.runs(f"paper2/{model}")]
    tested = "Our scores pool the test split at full size; the paper's are on the split that chose its checkpoints."
    notes = [results.provenance(runs), results.recipes(runs), tested, _OTHER_DATA]
    yield paper2_claims.summary(results, notes)
    yield from paper2_claims.effects(results, notes[0])
    yield paper2_claims.out_of_fold(results, notes[0])
    yield _classifiers(results)
    yield from _maps(results)
    for score in _TABLES:
        yield _by_channels(results, score, notes)
    yield _tolerant(results, notes)
    yield from _masks(results)
