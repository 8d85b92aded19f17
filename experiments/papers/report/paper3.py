"""Builds the table of scores and the training curves for the U-Net of paper 3 (Yeganehfallah et al., 2024).

The one page that we have of the paper gives no results to compare with.
"""

from collections.abc import Iterator

from crackgauge.experiments.papers.report.claims import SHARE, Claim, claims_table
from crackgauge.experiments.papers.report.figures import Figure, embedded, panels
from crackgauge.experiments.papers.report.results import Results
from crackgauge.experiments.studies.typesetting import Cell, Column, Table

TITLE = "Paper 3: U-Net on CrackSeg9k and CFD (Yeganehfallah et al., Procedia Structural Integrity 62, 2024, 201-208)"
_STEP = "paper3/unet"
_SCORES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "iou": "IoU",
    "f1_tolerant": "F1 within 2 px",
    "centreline_iou": "Centreline IoU",
}
_CURVES = {"Loss": ("train/loss", "val/loss"), "Validation score": ("val/f1", "val/f1_tolerant", "val/iou")}


def claims(results: Results) -> Table:
    """Return the table of the one claim on the page that we have of Yeganehfallah et al. (2024)."""
    text, scores = "A U-Net can outline cracks.", results.test_scores(_STEP, "f1")
    claim = Claim(text, "Its F1", scores, form=".3f", obstacle="the page gives no figure to test", possible=SHARE)
    return claims_table("paper3-claims", [claim], results.budget, results.provenance(results.runs(_STEP)))


def tables_and_figures(results: Results) -> Iterator[Table | Figure]:
    """Yield the table of test scores and the training curves for the U-Net of Yeganehfallah et al. (2024)."""
    runs = results.runs(_STEP)
    notes = [results.provenance(runs), results.recipes(runs), "There is no published figure to compare with."]
    columns = [Column("Segmenter"), *(Column(heading, ".4f") for heading in _SCORES.values())]
    row: list[Cell] = ["unet", *(results.score(_STEP, f"test/{score}") for score in _SCORES)]
    yield Table("paper3-scores", "Test scores", columns, [row], notes)
    if runs:
        plot, axes = panels(1, len(_CURVES), 5)
        for panel, (label, metrics) in zip(axes[0], _CURVES.items(), strict=True):
            for metric in metrics:
                panel.plot(*results.curve(runs[0], metric).T, marker=".", label=metric)
            panel.set(xlabel="Step", ylabel=label)
            panel.legend(frameon=False)
        yield embedded("paper3-curves", "Training curves", plot, notes[:1])
