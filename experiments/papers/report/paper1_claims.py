"""The claims of paper 1 (Rao et al., 2022), and a summary of the results by which they are tested.

Where a claim is that one method is the best, we compare it with the best of the others. That rival is chosen by
validation or cross-validation, so that the test frames choose nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np

from crackgauge.experiments.papers.report import published
from crackgauge.experiments.papers.report.claims import (
    SHARE,
    Claim,
    Scores,
    average,
    claims_table,
    difference,
    estimate_cell,
)
from crackgauge.experiments.papers.report.published import PAPER1_MODELS, REGRESSORS, WIDTH_ERRORS
from crackgauge.experiments.papers.report.results import Results
from crackgauge.experiments.studies.typesetting import Cell, Column, Table, beside_paper, interleave

PROPOSED, FOREST = "attention-r2unet", "rf"
_BEST_ON_LENGTH = "attention-unet"
_PUBLISHED_ERRORS = ("rmse", "mae", "r2", "max_error")
T = TypeVar("T")
Pair = tuple[str, str]  # a segmenter and a regressor


def _without_each(frames: np.ndarray, error: Callable[[np.ndarray], float]) -> np.ndarray:
    """Return `error` of all rows, and then of the rows without each frame's. It gets a mask of the rows to use."""
    return np.array([error(frames != frame) for frame in (None, *np.unique(frames))])


def _width_errors(results: Results, pair: Pair, name: str) -> Scores:
    """Return a pair's `mae`, `r2` or `max_error` on the test frames. A maximum cannot be jackknifed."""
    scores: Scores = {}
    for seed, run in results.by_seed(f"paper1/{pair[0]}/{pair[1]}").items():
        table = {column: np.array(values) for column, values in results.data(run, "widths.json").items()}
        tested = table["is_test"]
        truth_mm, errors_mm = table["width_mm"][tested], np.abs(table["predicted_mm"] - table["width_mm"])[tested]
        frames = np.cumsum(table["location"] == 1)[tested]
        scores[seed] = _width_error(name, truth_mm, errors_mm, frames)
    return scores


def _width_error(name: str, truth_mm: np.ndarray, errors_mm: np.ndarray, frames: np.ndarray) -> np.ndarray:
    if name == "max_error":
        return np.array([errors_mm.max()])
    with np.errstate(all="ignore"):  # a few frames of one width have no R²
        if name == "r2":
            return _without_each(frames, lambda rows: 1 - np.mean(errors_mm[rows] ** 2) / truth_mm[rows].var())
        return _without_each(frames, lambda rows: errors_mm[rows].mean())


def _length_errors(results: Results, model: str) -> Scores:
    scores: Scores = {}
    for seed, run in results.by_seed(f"paper1/{model}/lengths").items():
        frames = results.data(run, "lengths.json")["frames"]
        errors_mm = np.array([abs(frame["found_mm"] - frame["length_mm"]) for frame in frames])
        scores[seed] = _width_error("mae", errors_mm, errors_mm, np.arange(len(frames)))
    return scores


def _lowest(results: Results, choices: Iterable[T], steps: Callable[[T], list[str]], metric: str, sign: int = 1) -> T:
    """Return the choice whose steps have the lowest mean `metric`, or the highest if `sign` is -1."""

    def mean(choice: T) -> float:
        scores = [results.score(f"paper1/{step}", metric) for step in steps(choice)]
        return np.inf if any(isinstance(score, str) for score in scores) else sign * float(np.mean(np.array(scores)))

    return min(choices, key=mean)


def _best_on_widths(
    results: Results, text: str, error: str, groups: dict[str, list[Pair]], claimed: str, measure: str
) -> Claim:
    """Return the claim that the pairs in `groups[claimed]` have a lower mean `error` than those of any other group."""
    others = [name for name in groups if name != claimed]
    rival = _lowest(results, others, lambda name: ["/".join(pair) for pair in groups[name]], "cv_mae")
    ours = [average([_width_errors(results, pair, error) for pair in groups[name]]) for name in (claimed, rival)]
    place = _PUBLISHED_ERRORS.index(error)
    paper = {name: float(np.mean([WIDTH_ERRORS[pair][place] for pair in pairs])) for name, pairs in groups.items()}
    lead = paper[claimed] - min(paper[name] for name in others)
    return Claim(text, f"{measure}, minus that of {rival}", difference(*ours), lead, "+.2f", is_below=True)


def _claims(results: Results) -> Iterator[Claim]:
    best = partial(_best_on_widths, results)
    pairs = {" + ".join(pair): [pair] for pair in product(PAPER1_MODELS, REGRESSORS)}
    text = "Attention R2U-Net with a random forest has the lowest largest width error of the 25 pairs."
    yield best(text, "max_error", pairs, f"{PROPOSED} + {FOREST}", "Its largest error in mm")
    models = {model: [(model, name) for name in REGRESSORS] for model in PAPER1_MODELS}
    text = "Attention R2U-Net's masks give the best widths."
    yield best(text, "mae", models, PROPOSED, "Its mean error in mm over the five regressors")
    regressors = {name: [(model, name) for model in PAPER1_MODELS] for name in REGRESSORS}
    text = "The random forest is the best regressor."
    yield best(text, "mae", regressors, FOREST, "Its mean error in mm over the five segmenters")

    others = [model for model in PAPER1_MODELS if model != PROPOSED]
    rival = _lowest(results, others, lambda model: [f"{model}/segmenter"], "val/f1", -1)
    accuracy = [results.test_scores(f"paper1/{model}/segmenter", "pa") for model in (PROPOSED, rival)]
    lead = published.SEGMENTATION[PROPOSED][0] - max(published.SEGMENTATION[model][0] for model in others)
    text = "Attention R2U-Net has the highest pixel accuracy."
    yield Claim(text, f"Its pixel accuracy, minus that of {rival}", difference(*accuracy), lead, "+.4f")

    others = [model for model in PAPER1_MODELS if model != _BEST_ON_LENGTH]
    rival = _lowest(results, others, lambda model: [f"{model}/segmenter"], "val/f1", -1)
    lengths = [_length_errors(results, model) for model in (_BEST_ON_LENGTH, rival)]
    paper = {model: float(np.mean([beam[1] for beam in beams])) for model, beams in published.LENGTH_ERRORS.items()}
    lead = paper[_BEST_ON_LENGTH] - min(paper[model] for model in others)
    text, measure = "Attention U-Net gives the best crack lengths.", f"Its mean error in mm, minus that of {rival}"
    yield Claim(text, measure, difference(*lengths), lead, "+.1f", is_below=True)

    headline = {
        "mae": ("a mean width error of {:g} mm", "Its mean error in mm", (0, np.inf)),
        "max_error": ("a largest width error of {:g} mm", "Its largest error in mm", (0, np.inf)),
        "r2": ("an R² of {:g}", "Its R²", (-np.inf, 1)),
    }
    for error, (figure, measure, possible) in headline.items():
        paper_error = WIDTH_ERRORS[PROPOSED, FOREST][_PUBLISHED_ERRORS.index(error)]
        text = f"Attention R2U-Net with a random forest has {figure.format(paper_error)}."
        scores = _width_errors(results, (PROPOSED, FOREST), error)
        yield Claim(text, measure, scores, paper_error, ".2f", obstacle="ours are other beams", possible=possible)


def claims(results: Results) -> Table:
    """Return the table of the claims of Rao et al. (2022), each with our verdict."""
    runs = [run for model in PAPER1_MODELS for run in results.runs(f"paper1/{model}/segmenter")]
    return claims_table("paper1-claims", list(_claims(results)), results.budget, results.provenance(runs))


def summary(results: Results, notes: list[str]) -> Table:
    """Return each segmenter's scores, and the paper's headline width errors for it with a random forest."""
    rows: list[list[Cell]] = []
    for model in PAPER1_MODELS:
        step, (_, mae, r2, largest) = f"paper1/{model}", WIDTH_ERRORS[model, FOREST]
        widths = [results.score(f"{step}/{FOREST}", f"test/{error}") for error in ("mae", "max_error", "r2")]
        rows.append(
            [
                model,
                estimate_cell(results.test_scores(f"{step}/segmenter", "f1"), ".2f", SHARE),
                results.score(f"{step}/segmenter", "test/pa"),
                *interleave(widths, (mae, largest, r2)),
                results.score(f"{step}/{FOREST}", "unseen_beam/mae"),
                results.score(f"{step}/lengths", "length/mae"),
            ]
        )
    columns = [
        Column("Segmenter"),
        Column("F1 (95% interval)"),
        Column("Pixel accuracy", ".3f"),
        *beside_paper(".2f", "Mean width error (mm)", "Largest (mm)", "R²"),
        Column("Mean on a beam left out (mm)", ".2f"),
        Column("Mean length error (mm)", ".1f"),
    ]
    return Table("paper1-summary", "Summary, with a random forest as the regressor", columns, rows, notes)
