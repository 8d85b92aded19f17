"""The commands `crackgauge train` and `crackgauge fetch-weights`."""

from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli.training_options import (
    Assignments,
    Budget,
    Config,
    Devices,
    Nodes,
    NoPretrained,
    Out,
    importing_train_extra,
)
from crackgauge.errors import CrackgaugeError


def train(
    model: Annotated[
        str | None, typer.Option(help="A network's name, decoder/encoder, or module:callable for your own.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", help="Fine-tune this bundle: its folder, or shipped.")
    ] = None,
    channels: Annotated[int | None, typer.Option(help="3, or 4 to add paper 2's probability map.")] = None,
    data: Annotated[str | None, typer.Option(help="A folder or a public set's name. Default: rendered photos.")] = None,
    out: Out = Path("runs"),
    preset: Annotated[
        str | None, typer.Option(help="paper1, paper2, paper3, gauge or finetune. Default: the model's own.")
    ] = None,
    budget: Budget = None,
    seed: Annotated[
        int | None, typer.Option(help="For weights, order and augmentation. Splits have split.seed.")
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    no_pretrained: NoPretrained = False,
    devices: Devices = None,
    nodes: Nodes = None,
) -> None:
    """Train a crack segmenter, test it, and export it as a model bundle.

    The bundle is a folder that `crackgauge measure --model` can use.
    """
    with importing_train_extra():
        from crackgauge.experiments.settings import resolve

    settings = resolve(
        config,
        assignments or (),
        model=model,
        start_from=start_from,
        channels=channels,
        data=data,
        preset=preset,
        budget=budget,
        seed=seed,
        pretrained=False if no_pretrained else None,
        devices=devices,
        nodes=nodes,
    )
    with importing_train_extra():  # only now, so that a wrong setting is refused sooner
        from crackgauge.experiments.training.commands import train as train_run

    trained = train_run(settings, out)
    scores = trained.test_scores
    print(
        f"Test scores on {len(trained.record.photos)} photo(s) of {trained.record.data}, budget {settings.budget}: "
        f"F1 {scores['f1']:.3f}, within 2 px {scores['f1_tolerant']:.3f}, "
        f"IoU {scores['iou']:.3f}, centreline IoU {scores['centreline_iou']:.3f}"
    )
    print(f"Checkpoint: {trained.checkpoint}")
    print(f"No bundle: {trained.no_bundle_reason}" if trained.no_bundle_reason else f"Bundle: {trained.bundle}")


def fetch_weights() -> None:
    """Download all pretrained weights now, to train later on machines that are offline."""
    with importing_train_extra():
        from crackgauge.experiments.papers import yolo
        from crackgauge.lightning_modules.networks import fetch_pretrained_weights

    failures = fetch_pretrained_weights()
    if yolo.is_available():
        print(f"YOLO's weights: {yolo.fetch_yolo_weights()}")
    if failures:
        raise CrackgaugeError("\n".join(f"{name}: {reason}" for name, reason in failures.items()))
    print("The encoders' weights are in the caches under HF_HOME and TORCH_HOME.")
