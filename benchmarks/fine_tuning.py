"""Fine-tunes the shipped bundle on ten `cfd` photos with the default recipe, and scores it before and after.

CRACKGAUGE_DATA=... python benchmarks/fine_tuning.py [--keep FOLDER] [--set KEY=VALUE]...
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from crackgauge.detection.bundle import Bundle
from crackgauge.experiments.evaluation.scores import REPORTED, bundle_model, evaluate
from crackgauge.experiments.evaluation.seen_photos import training_hashes, without_seen
from crackgauge.labels.public_sets import PUBLIC_SETS, read_patches
from crackgauge.labels.sample import subset

RUN = Path(__file__).parents[1] / "experiments/run.py"
OTHER_PHOTOS, WALL_PATCHES = 60, 300


def fine_tune(samples, folder, assignments):
    """The whole command, from the start of Python to the bundle. Returns that and the seconds."""
    for file in (file for sample in samples for file in (sample.photo, sample.label)):
        (subfolder := folder / "ten" / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, subfolder)
    settings = [part for assignment in assignments for part in ("--set", assignment)]
    command = [sys.executable, RUN, "--from", "shipped", "--data", "ten", "--budget", "cpu", *settings]
    start = time.perf_counter()
    printed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Bundle(Path(printed.partition("Bundle: ")[2].splitlines()[0])), time.perf_counter() - start


def share_flagged(bundle, patches):
    return np.mean([bundle.detect(patch.read()[0]).graded.any() for patch in patches])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="A new folder to keep the photos and the run in.")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    cfd = sorted(PUBLIC_SETS["cfd"].read(), key=lambda sample: sample.name)
    ten, chose_recipe = cfd[::12], cfd[3::6]
    rest = [sample for sample in cfd if sample not in ten]
    sets = {
        "`cfd`, all the others": rest,
        "`cfd`, without those that chose the recipe": [sample for sample in rest if sample not in chose_recipe],
        "`deepcrack` test, another kind of surface": subset(
            [sample for sample in PUBLIC_SETS["deepcrack"].read() if sample.split == "test"], OTHER_PHOTOS, 0
        ),
    }
    with tempfile.TemporaryDirectory() as scratch:
        tuned, seconds = fine_tune(ten, (arguments.keep or Path(scratch)).resolve(), arguments.set)
        print(f"Fine-tuning on {len(ten)} photos took {seconds:.0f} s.\n")
        models, marks = (bundle_model(Bundle()), bundle_model(tuned)), training_hashes(tuned)
        print("| Photos | Count | Centreline IoU, before | after | F1, before | after |\n|---|---|---|---|---|---|")
        for title, samples in sets.items():
            unseen = without_seen(samples, marks)
            scores = [evaluate(model, unseen).scores()[REPORTED] for model in models]
            cells = " | ".join(f"{one[name]:.3f}" for name in ("centreline_iou", "f1") for one in scores)
            print(f"| {title} | {len(unseen)} | {cells} |", flush=True)
        walls = PUBLIC_SETS["sdnet-walls"]
        print("\n| Unseen `sdnet-walls` patches | Count | With a crack reported, before | after |\n|---|---|---|---|")
        for kind, patches in (("Crack-free", walls.read()), ("Cracked", read_patches("CW", walls.path))):
            unseen = subset(without_seen(patches, marks), WALL_PATCHES, 0)
            cells = " | ".join(f"{share_flagged(bundle, unseen):.1%}" for bundle in (Bundle(), tuned))
            print(f"| {kind} | {len(unseen)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
