"""`crackgauge study`, `table` and `mlflow-ui`: the commands that compare many runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli.training_options import Out, Scheduler, importing_train_extra
from crackgauge.errors import DataError


def study(
    file: Annotated[Path, typer.Argument(help="A YAML file of models, settings, seeds and folds.")],
    out: Out = Path("runs"),
    budget: Annotated[str | None, typer.Option(help="smoke, cpu or paper, in place of the file's.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Jobs at a time. Default: one for each GPU, or one.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Check every job and list the rows; train nothing.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Train every run that a study's YAML file lists, and tabulate their scores.

    Run the same command again to continue an interrupted study.
    """
    with importing_train_extra():
        from crackgauge.experiments.studies.running import run_study

    run_study(file, out, budget=budget, jobs=jobs, scheduler=scheduler, check=check)


def table(
    study: Annotated[str | None, typer.Argument(help="A study's name or file. Default: every run in OUT.")] = None,
    out: Out = Path("runs"),
    baseline: Annotated[str | None, typer.Option(help="The row to compare with. Default: the first.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Take only such runs, as in budget=cpu, model!=enet or test_data=cfd.",
        ),
    ] = None,
    score: Annotated[list[str] | None, typer.Option(help="Any test score to show, such as f1, miou or ods.")] = None,
    compare: Annotated[list[str] | None, typer.Option(help="A score to give an interval for. Default: f1.")] = None,
) -> None:
    """Compare finished training runs, in Markdown, LaTeX and CSV tables in OUT/tables."""
    from crackgauge.experiments.studies.tables import write_tables

    print(write_tables(out, study, baseline, where or (), score or (), compare or ()))


def mlflow_ui(out: Out = Path("runs"), port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Browse the training runs in MLflow's web interface.

    OUT may be a folder that was copied from another computer.
    """
    with importing_train_extra():
        from crackgauge.experiments.tracking import has_store, open_tracker, users_uri

    if (users_uri() or "").startswith("http"):
        raise DataError("MLFLOW_TRACKING_URI names a server, which shows the runs itself: open it in a browser.")
    if not has_store(out):
        raise DataError(f"{out} holds no MLflow store. Give --out the folder that `train` or `study` wrote.")
    tracker = open_tracker(out)
    print(f"Once the server has started, open http://127.0.0.1:{port}{tracker.main_view()}", flush=True)
    # The UI would otherwise start a dozen job runners, and fetch a catalogue of language models.
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    environment = {**quiet, **os.environ, "MLFLOW_BACKEND_STORE_URI": tracker.uri}
    command = [sys.executable, "-P", "-m", "mlflow", "ui", "--workers", "1", "--port", str(port)]
    with subprocess.Popen(command, env=environment) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())  # or the server would outlive this command
        raise typer.Exit(server.wait())
