"""The whole `crackgauge measure` command, from a cold start to the report, beside a U-Net's forward pass alone.

python benchmarks/measure_speed.py

It times rendered photos, and the real scenes under CRACKGAUGE_DATA if they are there. A shared machine's speed
drifts, so the U-Net and all the folders take turns for five rounds, and each figure is the median.
Linux and macOS only.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import crackgauge
from crackgauge.detection.runtime import OnnxFunction
from crackgauge.labels.public_sets import data_root
from crackgauge.photos.folders import list_photos
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import Camera, Scene, concrete, random_photo, render
from crackgauge.threads import across_cores

COMMAND = shutil.which("crackgauge", path=Path(sys.executable).parent)
WIDTHS, ROUNDS = ((1.0, 1.5, 8.0),), 5
# A child's peak memory starts from its parent's, so a small process in between runs the command and reports it.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_cases(folder):
    shape = (3000, 4000)
    wall = random_photo(5, shape, widths=WIDTHS).rgb
    write_image(folder / "one photo of 0.2 MP/a.jpg", random_photo(5, widths=WIDTHS).rgb)
    for index in range(200):
        write_image(folder / f"200 photos of 0.2 MP/{index}.jpg", random_photo(index % 20, widths=WIDTHS).rgb)
    for index in range(20):
        write_image(folder / f"20 photos of 12 MP/{index}.jpg", np.roll(wall, 190 * index, axis=1))
    sound = render(Scene(concrete(np.random.default_rng(3), shape), 0.1), Camera.facing(shape, 0.1)).rgb
    write_image(folder / "12 MP, no cracks/a.jpg", sound)
    network = np.minimum.reduce([random_photo(seed, (500, 500), sound, WIDTHS).rgb for seed in (5, 6)])
    write_image(folder / "12 MP, dense cracks/a.jpg", np.pad(network, ((0, 2500), (0, 3500), (0, 0)), "symmetric"))
    write_image(folder / "192 MP/a.jpg", np.tile(wall, (4, 4, 1)))
    return sorted(folder.iterdir())


def megapixels_per_s(run_tiles, count):
    run_tiles(2)
    start = time.perf_counter()
    run_tiles(count)
    return count * 512**2 / 1e6 / (time.perf_counter() - start)


def unet_timer(scratch):
    """Return a function that gives MP/s: eager, and in int8 by the better of ONNX Runtime's own threads and ours.

    Neither pays for overlapping tiles.
    """
    import segmentation_models_pytorch as smp
    import torch

    from crackgauge.lightning_modules.onnx_export import INPUT, export_onnx, quantise

    network, tile = smp.Unet("resnet34", encoder_weights=None).eval(), torch.randn(1, 3, 512, 512)
    full, small, batch = scratch / "unet.onnx", scratch / "unet-int8.onnx", tile.numpy()
    export_onnx(network, tile[..., :64, :64], full, dynamic_size=True)
    quantise(full, small, [batch])
    ours, own = OnnxFunction(small), onnxruntime.InferenceSession(small)

    @torch.inference_mode()
    def rates():
        by_ours = megapixels_per_s(lambda count: list(across_cores(ours, [batch] * count)), 40)
        by_own = megapixels_per_s(lambda count: [own.run(None, {INPUT: batch}) for _ in range(count)], 40)
        return megapixels_per_s(lambda count: [network(tile) for _ in range(count)], 8), max(by_ours, by_own)

    return rates


def seconds_and_peak(folder, out):
    shutil.rmtree(out, ignore_errors=True)
    command = [COMMAND, "measure", folder, "--out", out]
    return [*map(float, subprocess.check_output([sys.executable, "-c", TIMER, *command]).split())]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        cases = {f"rendered, {folder.name}": folder for folder in write_cases(Path(scratch))}
        real = {f"real, `{name}`": data_root() / name / "images" for name in ("cracksight", "bridges")}
        cases = {name: folder for name, folder in real.items() if folder.exists()} | cases
        unet, outs = unet_timer(Path(scratch)), [Path(scratch, f"out{index}") for index in range(len(cases))]
        rounds = [[unet(), *map(seconds_and_peak, cases.values(), outs)] for _ in range(ROUNDS)]
        (eager, int8), *timings = np.median(rounds, axis=0)
        print(f"{os.cpu_count()} cores. smp's U-Net ResNet-34: {eager:.2f} MP/s eager, {int8:.2f} in int8\n")
        print("| Photos | Cracks found | Seconds | MP/s | Times the U-Net | Times it in int8 | Peak memory (GB) |")
        print("|---" * 7 + "|")
        for (name, folder), out, (seconds, peak) in zip(cases.items(), outs, timings, strict=True):
            rate = sum(np.prod(Image.open(path).size) for path in list_photos(folder)) / 1e6 / seconds
            peak_gb = peak / (1e9 if sys.platform == "darwin" else 1e6)
            photos = json.loads((out / "results.json").read_bytes())["photos"]
            found = sum(len(photo["cracks"]) for photo in photos)
            rates = f"{rate:.1f} | {rate / eager:.1f} | {rate / int8:.1f}"
            print(f"| {name} | {found} | {seconds:.2f} | {rates} | {peak_gb:.2f} |", flush=True)

        photo = Path(scratch, "20 photos of 12 MP/0.jpg")
        crackgauge.measure(photo)
        start = time.perf_counter()
        crackgauge.measure(photo)
        print(f"\n`crackgauge.measure` on one of the 12 MP photos, warm: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
