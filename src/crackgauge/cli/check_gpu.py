"""The `crackgauge check-gpu` command."""

from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli.training_options import importing_train_extra


def check_gpu(
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run only this check: a network, export, measure or ddp.")
    ] = None,
    small: Annotated[bool, typer.Option("--small", help="Use tiny sizes, which also run without a GPU.")] = False,
    log: Annotated[Path, typer.Option(metavar="FILE", help="Gets the checks' own output.")] = Path("check-gpu.log"),
) -> None:
    """Try every network, DDP, an export and a measurement on this machine's GPUs, and report memory and speed.

    Needs no data and downloads nothing. Exits with 1 if a check failed.
    """
    with importing_train_extra():
        from crackgauge.experiments.training import gpu_check

    print(gpu_check.describe_machine(), flush=True)
    results = gpu_check.check_gpu(log, only or (), small, lambda result: print(result.line(), flush=True))
    if failed := [result.name for result in results if result.status == "FAILED"]:
        print(f"{len(failed)} of {len(results)} checks failed: {', '.join(failed)}. Their tracebacks are in {log}")
        raise typer.Exit(1)
    print(f"None of the {len(results)} checks failed.")
