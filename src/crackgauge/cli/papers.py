"""The commands `crackgauge reproduce`, `report` and `sweep`, which repeat three published papers' experiments."""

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


def reproduce(
    out: Out = Path("runs"),
    budget: Budget = None,
    only: Annotated[
        list[str] | None, typer.Option(help="Run only the steps whose names contain this, such as paper2 or enet.")
    ] = None,
    beams: Annotated[
        Path | None, typer.Option(help="Your own beam test for paper 1. Default: the rendered stand-in.")
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(
            min=1, help="Seeds for each network. A claim's verdict needs several. Default: 3 under paper, else 1."
        ),
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    no_pretrained: NoPretrained = False,
    devices: Devices = None,
    nodes: Nodes = None,
) -> None:
    """Repeat the experiments of the three papers that crackgauge implements.

    It writes OUT/report.html. Run the same command again to continue an interrupted run.
    """
    with importing_train_extra():
        from crackgauge.experiments.papers.reproduction import Reproduction

    flags = {"pretrained": False if no_pretrained else None, "devices": devices, "nodes": nodes}
    failures = Reproduction(out, budget, beams, seeds, config, assignments or (), flags).run(only or ())
    report(out)
    if failures:
        raise CrackgaugeError(
            f"{len(failures)} step(s) failed, and the same command tries them again: {', '.join(failures)}"
        )


def report(out: Out = Path("runs")) -> None:
    """Rebuild the report and tables of `reproduce` from the runs stored in MLflow."""
    with importing_train_extra():
        from crackgauge.experiments.papers.report import write_report

    print(f"Report: {write_report(out.resolve())}")


def sweep(
    regressor: Annotated[str, typer.Option(help="rf, nn, svr, gbr or xgbr.")],
    segmenter: Annotated[
        str | None, typer.Option(help="Sweep on this network's mask rows, training it first if needed.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="A folder of beam frames, or width-profiles in place of a segmenter.")
    ] = None,
    out: Out = Path("runs"),
    budget: Budget = None,
    storage: Annotated[
        str | None, typer.Option(help="An Optuna storage URL or a .log file. Default: OUT/optuna.db.")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="Processes that score grid points.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    no_pretrained: NoPretrained = False,
) -> None:
    """Run the hyperparameter grid search for one crack-width regressor.

    The regressors and their grids are those of Rao et al. (2022), which the options call paper 1.
    """
    with importing_train_extra():
        from crackgauge.experiments.papers.beam_widths import PROFILES, sweep_regressor
        from crackgauge.experiments.settings import resolve

    if (data == PROFILES) == bool(segmenter):
        raise CrackgaugeError("A sweep needs either --segmenter NAME or --data width-profiles.")
    beams = {key: value for key, value in {"storage": storage, "sweep_workers": workers}.items() if value is not None}
    settings = resolve(
        config,
        assignments or (),
        model=segmenter or "unet-slim",  # on profiles, only the budget and the seed matter
        preset="paper1",
        data=data,
        budget=budget,
        beams=beams,
        pretrained=False if no_pretrained else None,
    )
    scores = sweep_regressor(regressor, settings, out)
    print(", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
