"""Builds our versions of Tables 1 to 7 and Figures 4 to 10 of paper 1 (Rao et al., 2022).

A further table scores the paper's width regressors on real brightness profiles.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import PurePosixPath
from statistics import mean, median, stdev
from typing import Any

import numpy as np

from crackgauge.experiments.papers.report import paper1_claims, published
from crackgauge.experiments.papers.report.figures import Figure, embedded, escape_maths, panels, picture_grid
from crackgauge.experiments.papers.report.paper1_claims import PROPOSED
from crackgauge.experiments.papers.report.published import PAPER1_MODELS, REGRESSORS, WIDTH_ERRORS
from crackgauge.experiments.papers.report.results import Results
from crackgauge.experiments.studies.typesetting import Cell, Column, Table, beside_paper, interleave

TITLE = "Paper 1: Attention recurrent residual U-Net for predicting pixel-level crack widths in concrete surfaces"
_OTHER_DATA = "The published figures are on the authors' beams. Those are not available, so ours cannot reproduce them."
_OVER_SEEDS = "Tables give means over the seeds, and pictures show the first seed."
_ERRORS = {"rmse": "RMSE (mm)", "mae": "MAE (mm)", "r2": "R²", "max_error": "Maximum error (mm)"}
_MODEL = Column("Segmenter")


def _image_counts(splits: dict[str, Any], notes: list[str]) -> Table:
    beams = list(splits["test"]["by_beam"])
    rows: list[list[Cell]] = []
    for name, (count, per_beam) in published.IMAGE_COUNTS.items():
        parts = [splits[part] for part in name.split(" and ")]
        ours = [sum(part["count"] for part in parts), *(sum(part["by_beam"][beam] for part in parts) for beam in beams)]
        height, width = parts[0]["shape"]
        rows.append([name, f"{width} x {height}", *interleave(ours, [count, *[per_beam] * len(beams)])])
    columns = [Column("Split"), Column("Size"), *beside_paper(".0f", "Images", *beams)]
    return Table("paper1-table1", "Table 1. Images", columns, rows, notes)


def _crack_pixels(splits: dict[str, Any], notes: list[str]) -> Table:
    rows: list[list[Cell]] = []
    for split, paper in published.CRACK_PERCENT.items():
        ours = 100 * splits[split]["crack_share"]
        rows.append([split, ours, paper, 100 - ours, 100 - paper])
    columns = [Column("Split"), *beside_paper(".2f", "Crack (%)", "Not crack (%)")]
    return Table("paper1-table2", "Table 2. Crack pixels", columns, rows, notes)


def _width_statistics(locations: list[dict[str, Any]], notes: list[str]) -> Table:
    beams = dict.fromkeys(row["beam"] for row in locations)
    rows: list[list[Cell]] = []
    for split, beam in product(("train", "test"), beams):
        widths = [row["width_mm"] for row in locations if row["beam"] == beam and row["is_test"] == (split == "test")]
        if len(widths) > 1:
            ours = [len(widths), mean(widths), stdev(widths), median(widths), max(widths)]
            rows.append([split, beam, *interleave(ours, published.WIDTH_STATISTICS.get((split, beam), [None] * 5))])
    columns = [
        Column("Split"),
        Column("Beam"),
        *beside_paper(".0f", "Samples"),
        *beside_paper(".2f", "Mean", "Deviation", "Median", "Maximum"),
    ]
    return Table("paper1-table3", "Table 3. Crack widths (mm)", columns, rows, notes)


def _segmentation(results: Results, notes: list[str]) -> Table:
    scores = ("pa", "mpa", "miou", "fwiou")
    rows: list[list[Cell]] = []
    for model in PAPER1_MODELS:
        for suffix, name, paper in (
            ("", "strict", [None] * 4),
            ("_tolerant", "within 2 px", published.SEGMENTATION[model]),
        ):
            *ours, f1 = (
                results.score(f"paper1/{model}/segmenter", f"test/{score}{suffix}") for score in (*scores, "f1")
            )
            rows.append([model, name, *interleave(ours, paper), f1])
    columns = [_MODEL, Column("Match"), *beside_paper(".4f", "PA", "mPA", "mIoU", "FwIoU"), Column("F1", ".4f")]
    doubt = (
        "The published table contradicts the paper's Table 2: at 1.52% crack pixels, a PA of 0.9366 caps mIoU at 0.565."
    )
    return Table("paper1-table4", "Table 4. Segmentation of the test frames", columns, rows, [*notes, doubt])


def _widths(results: Results, notes: list[str]) -> Iterator[Table]:
    names = [_MODEL, Column("Regressor")]

    def errors(model: str, regressor: str, split: str) -> list[Cell]:
        return [results.score(f"paper1/{model}/{regressor}", f"{split}/{error}") for error in _ERRORS]

    method = (
        "Settings are chosen by cross-validation over groups of five consecutive training frames, and all test frames, "
        "never a subset, are scored once. Only the tiles that a row crosses are segmented, which changes no row."
    )
    leak = "Training and test frames come from the same videos, as in the paper; the next table leaves a beam out."
    rows: list[list[Cell]] = []
    for (model, regressor), paper in WIDTH_ERRORS.items():
        cv_mae = results.score(f"paper1/{model}/{regressor}", "cv_mae")
        rows.append([model, regressor, *interleave(errors(model, regressor, "test"), paper), cv_mae])
    columns = [*names, *beside_paper(".2f", *_ERRORS.values()), Column("Cross-validated MAE (mm)", ".2f")]
    yield Table("paper1-table5", "Table 5. Width errors", columns, rows, [*notes, method, leak])

    refitted = (
        "The segmenter is trained, and the regressor chosen and fitted, without the beam that is scored."
        if any(run.data.params.get("retrain_without_each") == "True" for run in results.runs("paper1"))
        else "Only the regressor is fitted again without the beam that is scored: "
        "the segmenter and the choice of settings have seen it."
    )
    columns = [*names, *(Column(heading, ".2f") for heading in _ERRORS.values())]
    rows = [[*pair, *errors(*pair, "unseen_beam")] for pair in WIDTH_ERRORS]
    yield Table("paper1-table5-unseen-beam", "Table 5, leaving one beam out", columns, rows, [notes[0], refitted])


def _best_pairs(results: Results, notes: list[str]) -> Table:
    rows: list[list[Cell]] = []
    for model, paper in published.BEST_PAIRS.items():
        errors = {name: results.score(f"paper1/{model}/{name}", "cv_mae") for name in REGRESSORS}
        best = min(((error, name) for name, error in errors.items() if isinstance(error, float)), default=(0, None))[1]
        ours = [
            results.score(f"paper1/{model}/segmenter", "parameters"),
            best,
            results.score(f"paper1/{model}/{best}", "test/max_error"),
        ]
        rows.append([model, *interleave(ours, paper), results.score(f"paper1/{model}/lengths", "seconds_per_patch")])
    columns = [
        _MODEL,
        *beside_paper(",.0f", "Parameters"),
        *beside_paper("", "Regressor"),
        *beside_paper(".2f", _ERRORS["max_error"]),
        Column("Seconds per patch", ".3f"),
    ]
    choice = (
        "Our regressor is chosen by cross-validation, the paper's by its test error. "
        "A patch is 256 px, in eager fp32 on the CPU."
    )
    return Table("paper1-table6", "Table 6. Size and best regressor", columns, rows, [*notes, choice])


def _lengths(results: Results, notes: list[str]) -> Table:
    shown = ("rmse", "mae", "r2")
    rows: list[list[Cell]] = []
    for model in PAPER1_MODELS:
        step, paper = f"paper1/{model}/lengths", dict(zip(published.BEAMS, published.LENGTH_ERRORS[model], strict=True))
        if not (seeds := [results.data(run, "lengths.json")["by_beam"] for run in results.runs(step)]):
            rows.append([model, results.why_missing(step), *[None] * 7])
            continue
        for beam, errors in seeds[0].items():
            ours = [mean(seed[beam][error] for seed in seeds) if error in errors else "n/a" for error in shown]
            rows.append([model, beam, errors["frames"], *interleave(ours, paper.get(beam, [None] * 3))])
    columns = [_MODEL, Column("Beam"), Column("Frames", ".0f"), *beside_paper(".3f", *(_ERRORS[key] for key in shown))]
    method = "Length is the mask's vertical extent once specks are removed."
    return Table("paper1-table7", "Table 7. Length errors", columns, rows, [*notes, method])


def _profiles(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [name, *(results.score(f"profiles/{name}", f"test/{error}") for error in _ERRORS)] for name in REGRESSORS
    ]
    columns = [Column("Regressor"), *(Column(heading, ".3f") for heading in _ERRORS.values())]
    notes = [
        results.provenance(results.runs("profiles")),
        "Nested cross-validation over runs of neighbouring files. The paper has no such table.",
    ]
    return Table("paper1-real-profiles", "The five regressors on real brightness profiles", columns, rows, notes)


def _width_distribution(widths: list[dict[str, Any]], notes: list[str]) -> Figure:
    beams = list(dict.fromkeys(row["beam"] for row in widths))
    plot, axes = panels(1, len(beams), height_in=2.4)
    for panel, beam in zip(axes[0], beams, strict=True):
        parts = [
            [row["width_mm"] for row in widths if row["beam"] == beam and row["is_test"] == tested]
            for tested in (False, True)
        ]
        panel.hist(parts, bins=12, label=["train", "test"])
        panel.set(title=escape_maths(beam), xlabel="Width (mm)", ylabel="Samples")
    axes[0, 0].legend(frameon=False)
    return embedded("paper1-figure4", "Figure 4. Crack widths by beam", plot, notes)


def _masks(results: Results, notes: list[str]) -> Iterator[Figure]:
    runs = {model: run for model in PAPER1_MODELS if (run := results.run(f"paper1/{model}/segmenter"))}
    if not runs:
        return
    first = next(iter(runs.values()))
    beam_of = [PurePosixPath(name).parent.name for name in results.data(first, "examples/names.json")]
    for number, beam in zip((5, 6, 7), dict.fromkeys(beam_of), strict=False):
        rows = [
            [results.picture(first, f"examples/{index}/{file}") for file in ("photo.jpg", "label.png")]
            + [results.picture(run, f"examples/{index}/prediction.png") for run in runs.values()]
            for index in range(len(beam_of))
            if beam_of[index] == beam
        ]
        yield picture_grid(
            f"paper1-figure{number}",
            f"Figure {number}. Test frames of beam {beam}",
            ["frame", "label", *runs],
            rows,
            notes,
        )


def _predictions(results: Results, notes: list[str]) -> Iterator[Figure]:
    runs = {name: run for name in REGRESSORS if (run := results.run(f"paper1/{PROPOSED}/{name}"))}
    if not runs:
        return
    tables = {
        name: {column: np.array(values) for column, values in results.data(run, "widths.json").items()}
        for name, run in runs.items()
    }
    for number, grouping in ((8, "beam"), (9, "location")):
        plot, axes = panels(1, len(runs), 2.6, 2.9)
        for panel, (name, table) in zip(axes[0], tables.items(), strict=True):
            for group in np.unique(table[grouping]):
                shown = table["is_test"] & (table[grouping] == group)
                panel.scatter(
                    table["width_mm"][shown],
                    table["predicted_mm"][shown],
                    s=14,
                    label=escape_maths(f"{grouping} {group}"),
                )
            panel.axline((0, 0), slope=1, color="grey", linewidth=0.7)
            ours, paper = runs[name].data.metrics.get("test/r2", np.nan), WIDTH_ERRORS[PROPOSED, name][2]
            panel.set_title(f"{name}: R² {ours:.2f} (paper {paper:.2f})", fontsize=10)
            panel.set_xlabel("True width (mm)")
        axes[0, 0].set_ylabel("Predicted width (mm)")
        axes[0, 0].legend(frameon=False, fontsize=8)
        yield embedded(
            f"paper1-figure{number}", f"Figure {number}. Test widths from {PROPOSED}, by {grouping}", plot, notes
        )


def _error_and_time(results: Results, notes: list[str]) -> Iterator[Figure]:
    def figures(step: str, metric: str) -> list[float]:
        scores = (results.score(f"paper1/{model}/{step}", metric) for model in PAPER1_MODELS)
        return [np.nan if isinstance(score, str) else score for score in scores]

    if not results.runs("paper1"):
        return
    plot, ((errors, times),) = panels(1, 2, 6, 3.6)
    places = np.arange(len(PAPER1_MODELS))
    for offset, name in enumerate(REGRESSORS, -2):
        errors.barh(places + 0.16 * offset, figures(name, "test/max_error"), 0.16, label=name)
        paper = [WIDTH_ERRORS[model, name][3] for model in PAPER1_MODELS]
        errors.plot(
            paper, places + 0.16 * offset, "k|", markersize=5, label="paper" if name == REGRESSORS[-1] else None
        )
    times.barh(places, figures("lengths", "seconds_per_patch"), 0.6, color="grey")
    for panel, label in ((errors, "Maximum width error (mm)"), (times, "Seconds per patch of 256 px")):
        panel.set(yticks=places, yticklabels=PAPER1_MODELS, xlabel=label, ylim=(len(places) - 0.5, -0.5))
    errors.legend(frameon=False, fontsize=8)
    paper_times = "The paper's laptop took about 0.2 s a patch for its U-Net and 0.8 s for its Attention R2U-Net."
    yield embedded("paper1-figure10", "Figure 10. Error and time", plot, [*notes, paper_times])


def tables_and_figures(results: Results) -> Iterator[Table | Figure]:
    """Yield our versions of the tables and figures of Rao et al. (2022), in the report's order."""
    segmenters = [run for model in PAPER1_MODELS for run in results.runs(f"paper1/{model}/segmenter")]
    notes = [results.provenance(segmenters), results.recipes(segmenters), _OVER_SEEDS, _OTHER_DATA]
    yield paper1_claims.summary(results, notes)
    if run := results.run("paper1/data"):
        data, data_notes = results.data(run, "data.json"), [results.provenance([run]), _OTHER_DATA]
        yield _image_counts(data["splits"], data_notes)
        yield _crack_pixels(data["splits"], data_notes)
        yield _width_statistics(data["widths"], data_notes)
        yield _width_distribution(data["widths"], data_notes[:1])
    yield _segmentation(results, notes)
    yield from _masks(results, notes[:1])
    yield from _widths(results, notes)
    yield from _predictions(results, notes[:1])
    yield _best_pairs(results, notes)
    yield from _error_and_time(results, notes[:2])
    yield _lengths(results, notes)
    yield _profiles(results)
