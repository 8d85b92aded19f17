"""The share of training time spent waiting for a batch, in each preset's `cpu` budget, on rendered data.

python benchmarks/data_wait.py

The second epoch counts: the first also starts the loader. Exits with 1 at 10% or more.
"""

import tempfile
from pathlib import Path

from crackgauge.experiments.settings import resolve
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training import train

SHORT = ["epochs=2", "steps_per_epoch=40", "rendered.photos=40", "split.max_val=1", "split.max_test=1", "int8=false"]
SMALL_BEAMS = ["beams={frames_per_beam: 10, frame_px: 512, extra_patches: 20, regressors: []}"]
CASES = (("enet", "paper2"), ("unet-slim", "paper1"), ("unet", "paper3"), ("gaugenet", "gauge"))


def main():
    shares = {}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch).resolve()
        for model, preset in CASES:
            trained = train(
                resolve(None, SHORT + SMALL_BEAMS, model=model, preset=preset, budget="cpu", pretrained=False), out
            )
            shares[model, preset] = open_tracker(out).search(key=trained.key)[0].data.metrics["train/data_wait_share"]
    print("\n| Network | Preset | Waiting for data |\n|---|---|---|")
    for (model, preset), share in shares.items():
        print(f"| `{model}` | `{preset}` | {share:.1%} |")
    raise SystemExit(max(shares.values()) >= 0.1)


if __name__ == "__main__":
    main()
