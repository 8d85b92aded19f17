"""The `crackgauge evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crackgauge.cli.label_options import (
    AllowMisfits,
    CrackClass,
    IgnoreClass,
    LabelFormat,
    LinePx,
    SkipUnlabelled,
    labelling_from,
)
from crackgauge.cli.training_options import importing_train_extra
from crackgauge.errors import SettingsError

if TYPE_CHECKING:
    from crackgauge.experiments.evaluation.scores import Evaluation, ScorableModel
    from crackgauge.experiments.evaluation.sets import PhotosToScore


def _on_predictions(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Saved predictions")


def _open_model(model: str) -> "ScorableModel":
    from crackgauge.experiments.evaluation.scores import bundle_model
    from crackgauge.experiments.export.bundles import open_bundle

    if Path(model).suffix.lower() != ".ckpt" or not Path(model).is_file():
        return bundle_model(open_bundle(model))
    with importing_train_extra():
        from crackgauge.experiments.evaluation.checkpoint_model import checkpoint_model

    return checkpoint_model(Path(model))


def _own_metrics(given: list[str]) -> dict[str, str]:
    if not given:
        return {}
    if not all("=" in text for text in given):
        raise SettingsError("--metric takes NAME=CLASS, such as mcc=BinaryMatthewsCorrCoef or mine=module:callable.")
    with importing_train_extra():
        from crackgauge.experiments.evaluation.checkpoint_model import check_metrics

    metrics = {name.strip(): metric.strip() for name, _, metric in (text.partition("=") for text in given)}
    check_metrics(metrics)
    return metrics


def _print_scores(photos: "PhotosToScore", result: "Evaluation") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from crackgauge.experiments.evaluation.page import score_table

    header, *rows = score_table(result)
    table = Table(header[0], *(Column(title, justify="right") for title in header[1:]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    model, of_all = result.model, f" of {photos.subset_of}" if photos.subset_of else ""
    seen = (
        f"{result.left_out} left out as seen in training"
        if model.seen_hashes
        else f"{model.note}; no photo was checked against its training photos"
    )
    scored = f"{len(result.photos)}{of_all} photo(s) of {photos.name} (split: {photos.split})"
    print(f"{model.name} on {scored}; {seen}")
    Console().print(table)


def evaluate(
    data: Annotated[list[str], typer.Option(help="A labelled folder, or a public set's name. Give it for each set.")],
    model: Annotated[
        str | None, typer.Argument(help="A bundle's folder, a run's .ckpt file, or shipped, which is the default.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Gets a folder under evaluations/ for each model and set.")] = Path("runs"),
    split: Annotated[
        str | None, typer.Option(help="train, val, test or all. Default: the set's own test split, or else all.")
    ] = None,
    max_photos: Annotated[int | None, typer.Option(min=1, help="Score a seeded subset of each set.")] = None,
    name: Annotated[str | None, typer.Option(help="The model's row in `crackgauge table`.")] = None,
    seed: Annotated[int | None, typer.Option(help="Its training seed, if one --name stands for several runs.")] = None,
    tolerance_px: Annotated[int, typer.Option(min=0, max=50, help="For the tolerant F1, ODS and OIS.")] = 2,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME=CLASS", help="Add a torchmetrics metric, or module:callable.")
    ] = None,
    worst: Annotated[int, typer.Option(min=0, max=100, help="How many of the worst photos the page shows.")] = 12,
    predictions: Annotated[
        Path | None, _on_predictions("Score this folder of masks or probability maps, in place of a model.")
    ] = None,
    threshold: Annotated[float | None, _on_predictions("The probability above which is crack. Default: 0.5.")] = None,
    files: Annotated[str | None, _on_predictions("Read only the files that match, such as '*_fused.png'.")] = None,
    missing: Annotated[str | None, _on_predictions("For a photo without one: refuse (default), skip or empty.")] = None,
    cracks: Annotated[str | None, _on_predictions("bright, or dark for black cracks on white.")] = None,
    crack: CrackClass = None,
    ignore: IgnoreClass = None,
    line_px: LinePx = None,
    label_format: LabelFormat = None,
    skip_unlabelled: SkipUnlabelled = False,
    allow_misfits: AllowMisfits = False,
) -> None:
    """Score a trained model, or any method's saved predictions, on labelled photos, and show the worst of them.

    The model is an exported model bundle, a training checkpoint, or the model that ships with crackgauge.
    """
    from pydantic import ValidationError

    from crackgauge.experiments.evaluation.command import Evaluator, pair_model, pair_predictions
    from crackgauge.experiments.evaluation.saved_predictions import PredictionOptions
    from crackgauge.experiments.evaluation.sets import read_photos

    reading = {"threshold": threshold, "files": files, "missing": missing, "cracks": cracks}
    reading = {key: value for key, value in reading.items() if value is not None}
    if predictions and model:
        raise SettingsError("Give either a model or --predictions.")
    if reading and not predictions:
        raise SettingsError(f"--{min(reading)} is for --predictions, and does not apply to a model.")
    if seed is not None and not name:
        raise SettingsError("--seed tells apart the runs of one row, so give the row a --name too.")
    try:
        options = PredictionOptions.model_validate(reading)
    except ValidationError as error:
        raise SettingsError("\n".join(f"--{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())) from None

    def read_sets() -> list["PhotosToScore"]:
        labelling = labelling_from(crack, ignore, line_px, label_format, skip_unlabelled, allow_misfits)
        return [read_photos(each, labelling, out / "cache", split, max_photos) for each in dict.fromkeys(data)]

    metrics = _own_metrics(metric or [])
    if predictions:
        pairings = pair_predictions(predictions, options, read_sets())
    else:
        pairings = pair_model(_open_model(model or "shipped"), read_sets(), out / "cache")
    evaluator = Evaluator(out, name, seed, tolerance_px, metrics, worst, saves_predictions=not predictions)
    for photos, result, page in evaluator.run(pairings):
        _print_scores(photos, result)
        print(f"Page: {page}\n")
    print(f"`crackgauge table --out {out}` sets these scores beside those of other models.")
