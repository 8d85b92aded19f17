"""Trains, tests and exports one model: `python experiments/run.py --model enet --channels 4`."""

from crackgauge.cli import run_alone
from crackgauge.cli.train import train

if __name__ == "__main__":
    run_alone(train)
