"""The claims of paper 2 in `docs/reproducing.md`, and the effects of the fourth channel by which they are tested."""

from collections.abc import Iterator, Sequence

import numpy as np

from crackgauge.experiments.papers.report import published
from crackgauge.experiments.papers.report.claims import (
    Claim,
    Estimate,
    Scores,
    average,
    claims_table,
    combined,
    difference,
    estimate_cell,
)
from crackgauge.experiments.papers.report.figures import Figure, embedded, panels
from crackgauge.experiments.papers.report.published import OUT_OF_FOLD_MODELS, PAPER2_MODELS
from crackgauge.experiments.papers.report.results import Results
from crackgauge.experiments.studies.typesetting import Cell, Column, Table

_MOST_HELPED = ("enet", "fastfcn")
_LEAST_CLAIMED_PERCENT = 15.74  # the paper gives 15.74 to 25.91% for those two
_BEST_CLASSIFIER = "mobilenetv2"
_SCORES = {"iou": "IoU", "f1": "F1", "precision": "Precision", "recall": "Recall"}


def _gain(results: Results, model: str, score: str, variant: str = "4ch") -> Scores:
    """Return a segmenter's test score with the fourth channel, minus that without."""
    return difference(*(results.test_scores(f"paper2/{model}/{kind}", score) for kind in (variant, "3ch")))


def _published_gain(models: Sequence[str], score: str) -> float:
    pairs = [published.BY_CHANNELS[score][model][3:5] for model in models]
    return float(np.mean([four - three for three, four in pairs]))


def _claims(results: Results) -> Iterator[Claim]:
    def gain(models: Sequence[str], score: str) -> Scores:
        return average([_gain(results, model, score) for model in models])

    for score, name in _SCORES.items():
        name = name if score in ("iou", "f1") else name.lower()
        text, measure = f"The map raises {name}.", f"The change in {name}, as a mean of the six segmenters"
        yield Claim(text, measure, gain(PAPER2_MODELS, score), _published_gain(PAPER2_MODELS, score))

    rest = [model for model in PAPER2_MODELS if model not in _MOST_HELPED]
    lead = difference(gain(_MOST_HELPED, "iou"), gain(rest, "iou"))
    paper = _published_gain(_MOST_HELPED, "iou") - _published_gain(rest, "iou")
    yield Claim("ENet and FastFCN gain most.", "Their mean change in IoU, minus that of the other four", lead, paper)

    before = average([results.test_scores(f"paper2/{model}/3ch", "iou") for model in _MOST_HELPED])
    percent = combined(lambda change, base: 100 * change / base.clip(min=1e-9), gain(_MOST_HELPED, "iou"), before)
    paper = float(np.mean([published.BY_CHANNELS["iou"][model][5] for model in _MOST_HELPED]))
    text = "Their IoU rises by 16% or more."
    yield Claim(text, "Their relative change in IoU, in %", percent, paper, "+.1f", bar=_LEAST_CLAIMED_PERCENT)

    losses = {name: results.metric(f"paper2/classifiers/{name}", "val_by_loss/loss") for name in published.CLASSIFIERS}
    others = [name for name in losses if name != _BEST_CLASSIFIER]
    rival = min(others, key=lambda name: np.mean(list(losses[name].values()) or np.inf))
    paper = published.CLASSIFIERS[_BEST_CLASSIFIER][0] - min(published.CLASSIFIERS[name][0] for name in others)
    lead, measure = difference(losses[_BEST_CLASSIFIER], losses[rival]), f"Its validation loss, minus that of {rival}"
    yield Claim("MobileNetV2 is the best of the five classifiers.", measure, lead, paper, is_below=True)

    is_short = results.budget != "paper"
    four = average([results.metric(f"paper2/{model}/4ch", "test/iou") for model in PAPER2_MODELS])
    yolo = results.score("paper2/yolo", "test/iou")
    paper = float(np.mean([published.BY_CHANNELS["iou"][model][4] for model in PAPER2_MODELS])) - published.YOLO["iou"]
    yield Claim(
        "With the map, the segmenters match or beat YOLO11x-seg.",
        "Their mean IoU, minus that of one run of YOLO",
        {} if isinstance(yolo, str) else {seed: iou - yolo for seed, iou in four.items()},
        paper,
        obstacle="this budget trains a small YOLO briefly" if results.budget == "cpu" else None,
    )

    epochs = [
        difference(*(results.metric(f"paper2/{model}/{kind}", "val_by_iou/epoch") for kind in ("4ch", "3ch")))
        for model in PAPER2_MODELS
    ]
    yield Claim(
        "The map does not lengthen training.",
        "The change in the epoch of highest IoU, as a mean of the six",
        {} if is_short else average(epochs),
        _published_gain(PAPER2_MODELS, "epoch"),
        "+.0f",
        is_below=True,
        obstacle="short runs have a fixed length" if is_short else None,
    )


def claims(results: Results) -> Table:
    """Return the table of the claims of the paper on probability maps, each with our verdict."""
    runs = [run for model in PAPER2_MODELS for run in results.runs(f"paper2/{model}")]
    return claims_table("paper2-claims", list(_claims(results)), results.budget, results.provenance(runs))


def summary(results: Results, notes: list[str]) -> Table:
    """Return each segmenter's IoU without and with the fourth channel, and the changes in its other scores."""
    rows: list[list[Cell]] = []
    for model in PAPER2_MODELS:
        steps = [f"paper2/{model}/{channels}ch" for channels in (4, 3)]
        best = difference(*(results.metric(step, "test/best_f1_test_tuned") for step in steps))
        changes = map(Estimate.of, [*(_gain(results, model, score) for score in ("precision", "recall", "f1")), best])
        rows.append(
            [
                model,
                *(results.score(step, "test/iou") for step in reversed(steps)),
                estimate_cell(_gain(results, model, "iou"), "+.3f"),
                _published_gain([model], "iou"),
                *(change.mean if change else None for change in changes),
            ]
        )
    columns = [
        Column("Segmenter"),
        Column("IoU, 3 channels", ".3f"),
        Column("IoU, 4 channels", ".3f"),
        Column("Change (95% interval)"),
        Column("Change", "+.3f", is_published=True),
        *(Column(f"Change in {name}", "+.3f") for name in ("precision", "recall", "F1", "best F1")),
    ]
    method = "Figures are means over seeds. Best F1 is at the threshold that suits each run's test photos, and not 0.5."
    return Table("paper2-summary", "Summary of the fourth channel's effect", columns, rows, [*notes, method])


def out_of_fold(results: Results, provenance: str) -> Table:
    """Return the effect of training on maps from classifiers that never saw the photo."""
    rows: list[list[Cell]] = []
    for name, maps, variant in (("Saw it", "in-fold", "4ch"), ("Never saw it", "out-of-fold", "out-of-fold")):
        misses = [results.score(f"paper2/maps/{maps}", f"missed_percent/{split}") for split in ("train", "test")]
        changes = [
            estimate_cell(_gain(results, model, score, variant), "+.3f")
            for model in OUT_OF_FOLD_MODELS
            for score in ("recall", "f1")
        ]
        rows.append([name, *misses, *changes])
    columns = [
        Column("The classifiers that map a training photo"),
        Column("Missed in training (%)", ".1f"),
        Column("Missed in testing (%)", ".1f"),
        *(Column(f"{model}: change in {score}") for model in OUT_OF_FOLD_MODELS for score in ("recall", "F1")),
    ]
    method = (
        "Missed is the share of crack pixels at which the map is below 0.5. Out of fold, each half of the training "
        "photos gets its maps from classifiers trained on the other half. Changes are against 3 channels, with 95% "
        "intervals."
    )
    return Table(
        "paper2-out-of-fold", "Maps from classifiers that never saw the photo", columns, rows, [provenance, method]
    )


def effects(results: Results, provenance: str) -> Iterator[Figure]:
    """Yield a plot of the fourth channel's effect on each segmenter, seed by seed, beside the published effect."""
    if not any(_gain(results, model, "iou") for model in PAPER2_MODELS):
        return
    plot, axes = panels(1, 3, 3.3, 3.0)
    for panel, score in zip(axes[0], ("iou", "precision", "recall"), strict=True):
        for place, model in enumerate(PAPER2_MODELS):
            gains = _gain(results, model, score)
            if (estimate := Estimate.of(gains)) and estimate.margin is not None:
                panel.errorbar(estimate.mean, place, xerr=estimate.margin, fmt="none", color="#9db8d9", linewidth=5)
            seeds = panel.scatter([gain[0] for gain in gains.values()], [place] * len(gains), 14, "#0b3c75", zorder=3)
            paper = panel.scatter(_published_gain([model], score), place, 40, "#b3541e", marker="x", zorder=3)
        panel.axvline(0, color="grey", linewidth=0.7)
        panel.set(xlabel=f"{_SCORES[score]}, 4 channels minus 3", yticks=[], ylim=(len(PAPER2_MODELS) - 0.5, -0.5))
    axes[0, 0].set_yticks(range(len(PAPER2_MODELS)), PAPER2_MODELS)
    labels = ["One of our seeds; the bar is the 95% interval", "The paper, on its own photos"]
    plot.legend([seeds, paper], labels, loc="outside upper center", ncols=2, frameon=False)
    yield embedded("paper2-effects", "The fourth channel's effect", plot, [provenance])
