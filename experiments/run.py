"""Trains, tests and exports one model: `python experiments/run.py --model enet --channels 4`."""

import sys
from pathlib import Path

from crackgauge.cli import run_alone
from crackgauge.cli.train import train

if __name__ == "__main__":
    # Python looks in a script's own folder first, where our modules would hide a user's of the same name.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    run_alone(train)
