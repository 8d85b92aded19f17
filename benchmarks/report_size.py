"""The report's size, and the time and memory that assembling takes, as a folder grows.

python benchmarks/report_size.py [--counts 50 500 5000] [--keep DIR] [PHOTO...]

Each photo is measured once and its record repeated. Without photos, a rendered 3 MP wall dense with cracks is used.
Memory is the peak of this process so far, so give rising counts. Linux and macOS only.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from crackgauge.outputs import assemble
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.synthetic import random_photo


class Repeated(ResultsFolder):
    """A folder that gives its few records again under `count` names, parsing each anew."""

    def __init__(self, folder, count):
        super().__init__(folder)
        names = [photo.file for photo in super().photos()]
        self.names = [f"{index}/{name}" for index, name in enumerate(islice(cycle(names), count))]

    def photo(self, name):
        """Return a stored photo under one of its many names."""
        index, original = name.split("/", 1)
        return replace(super().photo(original), file=name, element=f"Pier {int(index) % 12 + 1}")

    def photos(self):
        """Yield the photos under all their names."""
        return map(self.photo, self.names)


def rendered_wall(path):
    """Write a 3 MP wall that is dense with cracks, and return its path."""
    tiles = [random_photo(seed, (300, 400), widths=((1.0, 1.5, 9.0),)).rgb for seed in range(25)]
    write_image(path, np.vstack([np.hstack(tiles[row::5]) for row in range(5)]))
    return path


def main():
    """Print the table."""
    import resource

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path)
    parser.add_argument("--counts", nargs="+", type=int, default=[50, 500, 5000])
    parser.add_argument("--keep", type=Path, help="the results folder to use, to look at the last report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = options.keep or Path(scratch, "out")
        photos = options.photos or [rendered_wall(Path(scratch, "wall.jpg"))]
        command = shutil.which("crackgauge", path=Path(sys.executable).parent)
        arguments = ["measure", *photos, "--out", out, "--mm-per-px", "0.1", "--same-for-all"]
        subprocess.run([command, *arguments], check=True, capture_output=True)
        print("| Photos | Cracks | Report (MB) | With a section | Cards | CPU ms a photo | Peak memory (MB) |")
        print("|---|---|---|---|---|---|---|")
        for count in options.counts:
            results = Repeated(out, count)
            (out / "report.html").unlink()  # the stored records are the same, so it would be kept
            start = time.process_time()
            assemble(results)
            each_ms = 1000 * (time.process_time() - start) / count
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            with (out / "cracks.csv").open("rb") as table:
                cracks = sum(1 for _ in table) - 1
            page = (out / "report.html").read_bytes()
            sections, cards = page.count(b'<section class="photo'), page.count(b'<article class="card" id')
            print(
                f"| {count} | {cracks} | {len(page) / 1e6:.1f} | {sections} | {cards} | {each_ms:.1f} | {peak_mb:.0f} |"
            )


if __name__ == "__main__":
    main()
