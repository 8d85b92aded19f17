"""The share of training time spent waiting for a batch, and the memory that training takes.

python benchmarks/data_wait.py                    each preset's `cpu` budget, on small rendered photos
python benchmarks/data_wait.py --photos 600       gaugenet on a folder of 12 MP photos (about 5 GB of scratch disk)

The second epoch counts: the first also starts the loader. Exits with 1 at 10% or more, or at 8 GB or more.
Memory is that of this process and its workers together, with shared pages counted once; it is read on Linux only.
"""

import argparse
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from crackgauge.experiments.settings import resolve
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training import train
from crackgauge.experiments.training.data import load_data
from crackgauge.photos.pixels import encode, write_image
from crackgauge.progress import track
from crackgauge.storage import write_bytes
from crackgauge.synthetic import random_photo
from crackgauge.workspace import Workspace

SHORT = ["epochs=2", "steps_per_epoch=40", "rendered.photos=40", "split.max_val=1", "split.max_test=1", "int8=false"]
SMALL_BEAMS = ["beams={frames_per_beam: 10, frame_px: 512, extra_patches: 20, regressors: []}"]
CASES = (("enet", "paper2"), ("unet-slim", "paper1"), ("unet", "paper3"), ("gaugenet", "gauge"))
PIECE_PX, GRID, PIECES, STRUCTURES = 500, (6, 8), 24, 6


def write_photos(folder, count):
    """Write 12 MP mosaics of a few rendered pieces. Each costs one JPEG encoding, yet no two are alike."""
    views = [random_photo((0, index), (PIECE_PX, PIECE_PX)) for index in range(PIECES)]
    pieces = [(np.rot90(view.rgb, n).copy(), np.rot90(view.mask, n).copy()) for view in views for n in range(4)]
    odds = np.array([1.0 if mask.any() else 15.0 for _, mask in pieces])
    for index in track(range(count), "Writing 12 MP photos"):
        name = f"structure {index % STRUCTURES}/{index:04}"
        if (folder / f"images/{name}.jpg").exists():
            continue
        chosen = np.random.default_rng(index).choice(len(pieces), GRID, p=odds / odds.sum())
        rgb, mask = (np.vstack([np.hstack([pieces[n][part] for n in row]) for row in chosen]) for part in (0, 1))
        write_image(folder / f"masks/{name}.png", cv2.multiply(mask.view(np.uint8), 255))
        write_bytes(folder / f"images/{name}.jpg", encode(rgb, ".jpg", 95))


def memory_bytes(process):
    """Return the memory of a process and its children, with shared pages counted once."""
    total = 0
    with suppress(OSError, IndexError):
        total += 1024 * int(Path(f"/proc/{process}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(map(memory_bytes, children.read_text().split()))
    return total


def watch_memory(readings):
    """Append this process's memory to `readings` twice a second."""
    while True:
        readings.append(memory_bytes("self"))
        time.sleep(0.5)


def waited_share(settings, out):
    """Train, and return the share of the last epoch that was spent waiting for data."""
    return open_tracker(out).search(key=train(settings, out).key)[0].data.metrics["train/data_wait_share"]


def folder_gb(folder):
    """Return the size of a folder's files in gigabytes."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9


def large_photos(scratch, out, count, assignments):
    """Train on `count` photos of 12 MP, and return the waiting share by network and data."""
    write_photos(folder := scratch / f"photos-{count}", count)
    chosen = ["epochs=2", "split.max_test=2", "int8=false", *assignments]
    settings = resolve(None, chosen, model="gaugenet", data=str(folder), budget="cpu", pretrained=False)
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        load_data(settings, Workspace(out))
        seconds.append(time.perf_counter() - started)
    share = waited_share(settings, out)
    print(f"\nThe check took {seconds[0]:.0f} s, and {seconds[1]:.1f} s on a repeat.")
    print(f"Photos and masks: {folder_gb(folder):.2f} GB. Cache: {folder_gb(out / 'cache'):.2f} GB.")
    return {(settings.model, f"{count} photos of 12 MP"): share}


def small_photos(out):
    """Train each of `CASES` on small renders, and return the waiting share by network and data."""
    return {
        (model, f"rendered, `{preset}`"): waited_share(
            resolve(None, SHORT + SMALL_BEAMS, model=model, preset=preset, budget="cpu", pretrained=False), out
        )
        for model, preset in CASES
    }


def main():
    """Run the benchmark and print its table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=int, help="how many photos of 12 MP")
    parser.add_argument("--keep", type=Path, help="a folder in which the photos are kept for another run")
    parser.add_argument("--set", action="append", default=[], help="a training setting, with --photos")
    options, readings = parser.parse_args(), [0]
    threading.Thread(target=watch_memory, args=(readings,), daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch).resolve() / "runs"
        if options.photos:
            shares = large_photos(options.keep or out.parent, out, options.photos, options.set)
        else:
            shares = small_photos(out)
    print("\n| Network | Data | Waiting for data |\n|---|---|---|")
    for (model, data), share in shares.items():
        print(f"| `{model}` | {data} | {share:.1%} |")
    print(f"\nPeak memory: {max(readings) / 1e9:.1f} GB" if max(readings) else "\nMemory was not measured.")
    raise SystemExit(max(shares.values()) >= 0.1 or max(readings) >= 8e9)


if __name__ == "__main__":
    main()
