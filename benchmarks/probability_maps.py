"""Paper 2's probability map: ours against batched eager PyTorch over the same windows, in one run.

python benchmarks/probability_maps.py [--data deepcrack] [--out runs]

It trains the `cpu` budget's ensemble first, unless OUT has it. Exits with 1 if a target is missed.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from crackgauge.datamodules.four_channel import load_ensemble
from crackgauge.detection.probability_map import Member, with_probability_map
from crackgauge.detection.spec import Normalisation
from crackgauge.experiments.settings import resolve
from crackgauge.experiments.training.classifiers import load_classifier, train_classifier, train_ensemble
from crackgauge.experiments.training.data import load_data
from crackgauge.lightning_modules.callbacks import keep_freed_memory
from crackgauge.workspace import Workspace

MIN_SPEED_UP, MAX_MEAN_DIFFERENCE = 3, 2


def eager(network):
    """Wrap a torch network as a function of NumPy batches."""
    return torch.inference_mode()(lambda batch: network(torch.from_numpy(batch)).numpy())


def timed_maps(photos, members):
    """Return the seconds for each photo, and all the maps' values, after one warm-up."""
    with_probability_map(photos[0][:128, :128], members, Normalisation())
    start = time.perf_counter()
    maps = [with_probability_map(rgb, members, Normalisation())[..., 3].ravel() for rgb in photos]
    return (time.perf_counter() - start) / len(photos), np.concatenate(maps).astype(float)


def main():
    """Run the benchmark and print its table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="rendered")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--photos", type=int, default=6)
    arguments = parser.parse_args()
    keep_freed_memory()  # eager PyTorch is much slower without it
    settings, workspace = resolve(model="enet", channels=4, budget="cpu", data=arguments.data), Workspace(arguments.out)
    data, plan = load_data(settings, workspace), settings.fourth_channel
    photos = [sample.read()[0] for sample in data.splits.test[:: max(len(data.splits.test) // arguments.photos, 1)]]

    ours_s, ours = timed_maps(photos, load_ensemble(train_ensemble(settings, data, workspace)))
    networks = [
        load_classifier(train_classifier(member.classifier, settings, data, workspace), member.kept_by)
        for member in plan.ensemble
    ]
    by_batch = {
        batch: timed_maps(
            photos,
            [
                Member(eager(network), member.window_px, plan.input_px, batch, map)
                for network, member in zip(networks, plan.ensemble, strict=True)
            ],
        )
        for batch in (16, 64, 256)
    }
    batch = min(by_batch, key=lambda size: by_batch[size][0])
    eager_s, reference = by_batch[batch]
    difference = np.abs(ours - reference).mean()
    print(f"{len(photos)} test photos of {data.name}, {torch.get_num_threads()} threads\n")
    print("| Map by | Seconds a photo | Speed-up | Mean difference, of 255 |\n|---|---|---|---|")
    print(f"| eager PyTorch, its best batch size ({batch}) | {eager_s:.2f} | 1 | |")
    print(f"| crackgauge | {ours_s:.2f} | {eager_s / ours_s:.1f} | {difference:.2f} |")
    raise SystemExit(eager_s / ours_s < MIN_SPEED_UP or bool(difference > MAX_MEAN_DIFFERENCE))


if __name__ == "__main__":
    main()
