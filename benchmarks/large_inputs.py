"""Time and peak memory of the whole `crackgauge measure` command as its input grows.

python benchmarks/large_inputs.py [--photos 5000] [--megapixels 200]

Photos are rendered. Writing the orthophotos needs rasterio. Linux and macOS only.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from measure_speed import COMMAND
from rasterio.windows import Window

from crackgauge.photos.pixels import encode
from crackgauge.storage import write_bytes
from crackgauge.synthetic import random_photo

SMALL, TILE_PX, WIDTHS = (256, 256), 2048, ((1.0, 1.5, 8.0),)
# A child's peak memory starts from its parent's, so a small process in between runs the command and reports it.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def write_small_photos(folder, count):
    """Twenty views, each file with a number after its end, so that no two are the same file."""
    views = [encode(random_photo(seed, SMALL, widths=WIDTHS).rgb, ".jpg") for seed in range(20)]
    for index in range(count):
        write_bytes(folder / f"element {index // 250}/{index}.jpg", views[index % len(views)] + str(index).encode())


def write_orthophoto(path, megapixels, seed):
    """Tiled and compressed, at 0.5 mm a pixel in UTM, with a slanting no-data border."""
    tile = random_photo(seed, (TILE_PX, TILE_PX), widths=WIDTHS).rgb.clip(1)
    height = round((megapixels * 1e6 / 2) ** 0.5)
    width, transform = 2 * height, rasterio.Affine(5e-4, 0, 500_000, 0, -5e-4, 6_640_000)
    path.parent.mkdir(exist_ok=True)
    options = {"nodata": 0, "tiled": True, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", width, height, 3, 32632, transform, "uint8", **options) as file:
        for top in range(0, height, TILE_PX):
            rows, columns = np.ogrid[top : min(top + TILE_PX, height), :width]
            strip = np.pad(tile[: len(rows)], ((0, 0), (0, max(width - TILE_PX, 0)), (0, 0)), "symmetric")[:, :width]
            strip[(rows < columns // 20) | (rows > 0.9 * height + columns // 20)] = 0
            file.write(strip.transpose(2, 0, 1), window=Window(0, top, width, len(rows)))


def report(name, folder, out, *options):
    """Measure a folder, and print its row of the table."""
    command = [COMMAND, "measure", folder, "--out", out, *options]
    seconds, cpu_s, peak = map(float, subprocess.check_output([sys.executable, "-c", TIMER, *command]).split())
    photos = json.loads((out / "results.json").read_bytes())["photos"]
    cracks, peak_gb = sum(len(photo["cracks"]) for photo in photos), peak / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"| {name} | {cracks} | {seconds:.1f} | {seconds / len(photos):.3f} | {cpu_s:.1f} | {peak_gb:.2f} |", flush=True
    )


def main():
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--megapixels", type=float, default=200)
    sizes = parser.parse_args()
    print("| Input | Cracks | Seconds | A photo | CPU seconds | Peak memory (GB) |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for count in (sizes.photos // 25, sizes.photos // 5, sizes.photos):
            write_small_photos(scratch / "small", count)
            report(f"{count:,} photos of 256 x 256", scratch / "small", scratch / f"out {count}", "--mm-per-px", "0.1")
        report("the same again, all finished", scratch / "small", scratch / f"out {count}", "--mm-per-px", "0.1")
        for count, label in enumerate(("one orthophoto", "two orthophotos"), 1):
            write_orthophoto(scratch / f"large/{count}.tif", sizes.megapixels, seed=4 + count)
            report(f"{label} of {sizes.megapixels:g} MP", scratch / "large", scratch / f"out large {count}")


if __name__ == "__main__":
    main()
