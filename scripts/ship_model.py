"""Train the shipped model, and copy its bundle into the package: `make shipped-model`.

    python scripts/ship_model.py OUT [KEY=VALUE]...

It starts from the weights of release 0.1.0, which it takes from the git history. Each round mines the errors of the
bundle that is shipped when it starts, and then replaces that bundle. A stopped run keeps the rounds that it finished.
"""

import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from crackgauge.detection.bundle import SHIPPED
from crackgauge.experiments.settings import PRESETS, resolve
from crackgauge.experiments.training.commands import train

CONFIG = PRESETS / "shipped.yaml"
STARTING_BUNDLE = "7917503:src/crackgauge/detection/gaugenet"
ROUNDS = (
    "seed=3 crop_px=192 batch_size=8 steps_per_epoch=8000 optimiser.learning_rate=0.0015 deciding.false_alarms=null",
    "seed=4 crop_px=256 batch_size=6 steps_per_epoch=9500 optimiser.learning_rate=0.001 start_share=0.35",
)


def restore_starting_bundle() -> None:
    """Put the bundle that training starts from in the shipped bundle's place."""
    command = ["git", "archive", "--format=zip", STARTING_BUNDLE]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], check=True, stdout=subprocess.PIPE).stdout
    shutil.rmtree(SHIPPED, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(SHIPPED)


def ship_round(out: Path, assignments: list[str]) -> None:
    """Train one round in a process of its own, which loads its teacher afresh, and ship the result."""
    options = [f"--set={assignment}" for assignment in assignments]
    subprocess.run([sys.executable, PRESETS.parent / "run.py", "--config", CONFIG, "--out", out, *options], check=True)
    bundle = train(resolve(CONFIG, assignments), out).bundle  # finds the run that has just finished
    shutil.rmtree(SHIPPED)
    shutil.copytree(bundle, SHIPPED)


if __name__ == "__main__":
    folder, *changes = sys.argv[1:]
    restore_starting_bundle()
    for schedule in ROUNDS:
        ship_round(Path(folder), [*schedule.split(), *changes])
    print("Shipped. Score it with benchmarks/shipped_accuracy.py, and rewrite docs/model-card.md.")
