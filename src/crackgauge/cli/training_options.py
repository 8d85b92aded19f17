"""The options and import helpers that the commands of the `train` extra share."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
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
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Share the work among a Dask scheduler's workers, which share this disk."),
]


def require_train_extra() -> None:
    """Raise an error that says how to install the `train` extra, if it is missing."""
    if not all(map(find_spec, ("torch", "lightning", "mlflow"))):
        raise CrackgaugeError('Training needs the train extra. Run: pip install "crackgauge[train]"')


@contextmanager
def importing_train_extra() -> Iterator[None]:
    """Check that the `train` extra is installed, and turn garbage collection off inside the `with` block.

    The training libraries import much faster without it.
    """
    require_train_extra()
    if "lightning" in sys.modules:  # freezing a second time would keep earlier work's garbage for ever
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
