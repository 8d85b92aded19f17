"""The commands that need the `train` extra."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from crackgauge.errors import CrackgaugeError

Out = Annotated[Path, typer.Option(help="Holds mlflow.db, optuna.db, cached stages, checkpoints and bundles.")]
Budget = Annotated[
    str | None, typer.Option(help="smoke (seconds), cpu (minutes) or paper. Default: paper with a GPU, else cpu.")
]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings, laid over the preset.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as optimiser.learning_rate=0.001."),
]
Devices = Annotated[int | None, typer.Option(help="GPUs on each node, or CPU processes.")]
Nodes = Annotated[int | None, typer.Option(help="Nodes of a SLURM job.")]
NoPretrained = Annotated[bool, typer.Option("--no-pretrained", help="Start from random weights; download nothing.")]


def _require_train_extra() -> None:
    if not all(map(find_spec, ("torch", "lightning", "mlflow"))):
        raise CrackgaugeError('Training needs the train extra. In a clone of crackgauge, run: pip install ".[train]"')


def train(
    model: Annotated[str | None, typer.Option(help="A network's name, or module:callable for your own.")] = None,
    channels: Annotated[int | None, typer.Option(help="3, or 4 to add paper 2's probability map.")] = None,
    data: Annotated[str | None, typer.Option(help="A folder or a public set's name. Default: rendered photos.")] = None,
    out: Out = Path("runs"),
    preset: Annotated[
        str | None, typer.Option(help="paper1, paper2, paper3 or gauge. Default: the model's own.")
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
    """Train a segmenter, test it, and export it as a bundle."""
    _require_train_extra()
    from crackgauge.experiments import training
    from crackgauge.experiments.settings import resolve

    settings = resolve(
        config,
        assignments or (),
        model=model,
        channels=channels,
        data=data,
        preset=preset,
        budget=budget,
        seed=seed,
        pretrained=False if no_pretrained else None,
        devices=devices,
        nodes=nodes,
    )
    trained = training.train(settings, out)
    scores = trained.test_scores
    print(
        f"Test scores on {settings.data} data, budget {settings.budget}: F1 {scores['f1']:.3f}, "
        f"within 2 px {scores['f1_tolerant']:.3f}, IoU {scores['iou']:.3f}, centreline IoU {scores['centreline_iou']:.3f}"
    )
    print(f"Bundle: {trained.bundle}")
