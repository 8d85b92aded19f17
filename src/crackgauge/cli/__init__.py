"""The `crackgauge` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import sys
from collections.abc import Callable

import typer

from crackgauge.cli.check_gpu import check_gpu
from crackgauge.cli.compare import compare
from crackgauge.cli.data import data
from crackgauge.cli.demo import demo
from crackgauge.cli.details import details
from crackgauge.cli.evaluate import evaluate
from crackgauge.cli.map import map
from crackgauge.cli.marker import marker
from crackgauge.cli.measure import measure
from crackgauge.cli.papers import report, reproduce, sweep
from crackgauge.cli.serve import serve
from crackgauge.cli.study import mlflow_ui, study, table
from crackgauge.cli.train import fetch_weights, train
from crackgauge.errors import CrackgaugeError


def _run(app: typer.Typer) -> None:
    gc.set_threshold(20_000)  # imports and results make many objects, and next to no garbage with cycles
    atexit.register(gc.freeze)  # skips Python's final garbage collection, a seventh of a short run
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot encode every letter of a path
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (CrackgaugeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _app(*commands: Callable[..., None], help: str | None = None) -> typer.Typer:
    app = typer.Typer(help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for command in commands:
        app.command()(command)
    return app


def run_alone(command: Callable[..., None]) -> None:
    """Run one command as a whole program, for the scripts in `experiments/`."""
    _run(_app(command))


def main() -> None:
    """Run the command that the arguments name. An error that the user can act on exits with status 2."""
    measuring = measure, map, serve, details, compare, marker, demo
    training = train, evaluate, study, table, sweep, reproduce, report, mlflow_ui, fetch_weights, check_gpu
    app = _app(*measuring, *training, help="Find concrete cracks in photos and measure them in millimetres.")
    app.add_typer(data, name="data")
    _run(app)
