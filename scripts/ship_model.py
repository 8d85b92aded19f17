"""Trains the shipped model through `run.py`, and copies its bundle into the package: `make shipped-model`."""

import shutil
import subprocess
import sys
from pathlib import Path

from crackgauge.detection.bundle import SHIPPED
from crackgauge.experiments.settings import PRESETS, resolve
from crackgauge.experiments.training import train

if __name__ == "__main__":
    out, config = Path(sys.argv[1]), PRESETS / "shipped.yaml"
    subprocess.run([sys.executable, PRESETS.parent / "run.py", "--config", config, "--out", out], check=True)
    bundle = train(resolve(config), out).bundle  # finds the run that has just finished
    shutil.rmtree(SHIPPED, ignore_errors=True)
    shutil.copytree(bundle, SHIPPED)
    print(f"Shipped {bundle.name}. Score it with benchmarks/shipped_accuracy.py, and rewrite docs/model-card.md.")
