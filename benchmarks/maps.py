"""How true a crack map is, how well real views agree on a width, and what mapping costs beside measuring.

CRACKGAUGE_DATA=... python benchmarks/maps.py [walls] [repeatability] [--seed 0] [--keep FOLDER]
python benchmarks/maps.py speed [--photos 100]

`walls` cuts rendered walls, and large photos of `cracksight` if it is there, into tilted and relit views of which one
has a scale. It compares their map with the measurement of the whole picture. The constants in `maps/` were chosen
with seed 0, on `overlaps` and on every second photo of `cracksight` from the first, which are the ones used here.
`repeatability` needs `overlaps`. `speed` runs both commands on views of 12 MP, on Linux and macOS only.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import shapely
from measure_speed import COMMAND, TIMER

from crackgauge.geometry import resample
from crackgauge.labels.public_sets import data_root
from crackgauge.maps.face_map import views_of
from crackgauge.maps.faces import find_faces
from crackgauge.maps.mapping import update_map
from crackgauge.maps.merging import merge
from crackgauge.maps.traces import trace_table
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.photo import read_photo
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack
from crackgauge.synthetic.cracks import side_branch
from crackgauge.synthetic.views import wall_views
from crackgauge.width.summary import BORROWED

MM_PER_PX = 0.2
SAME_LINE_PX = 6
REAL_WALLS = {"0000626": (3, 3), "0000650": (3, 4), "0000408": (4, 5)}


def rendered_wall(rng, shape, cracks):
    """Return concrete with cracks of 0.2 to 1.5 mm in all directions, every second one with a branch."""
    size_mm, found = np.array(shape[::-1]) * MM_PER_PX, []
    for index in range(cracks):
        start, width_mm = rng.uniform(0.1, 0.9, 2) * size_mm, math.exp(rng.uniform(math.log(0.2), math.log(1.5)))
        heading = math.atan2(*(size_mm / 2 - start)[::-1]) + rng.uniform(-0.8, 0.8)
        length_mm = rng.uniform(0.3, 0.8) * min(size_mm.max(), 800)
        found.append(wandering_crack(rng, start, heading, length_mm, width_mm, grain_mm=MM_PER_PX, taper=(0.1, 0.2)))
        found += [side_branch(rng, found[-1], length_mm / 4, MM_PER_PX)] * (index % 2)
    return render(Scene(concrete(rng, shape), MM_PER_PX, tuple(found)), Camera.facing(shape, MM_PER_PX)).rgb


def measured(photos, out, *options):
    if not (out / "results.json").exists():
        subprocess.run([COMMAND, "measure", photos, "--out", out, *options], check=True, capture_output=True)
    return ResultsFolder(out)


def scale_table(folder):
    """Give only the first view a scale."""
    (folder / "scale.csv").write_text(f"file,mm_per_px\n0.jpg,{MM_PER_PX}\n")
    return "--scale-table", folder / "scale.csv"


def score_wall(label, wall, grid, rng, folder):
    views = wall_views(wall, *grid, rng, square_on=0, distortion=0.01)
    if not (folder / "wall.png").exists():
        for index, view in enumerate(views):
            write_image(folder / f"views/{index}.jpg", view.rgb)
        write_image(folder / "wall.png", wall)
    (whole,) = measured(folder / "wall.png", folder / "whole", "--mm-per-px", str(MM_PER_PX)).photos()
    results = measured(folder / "views", folder / "cut", *scale_table(folder))
    face = update_map(results, draw_pictures).face_of("0.jpg")
    if not face.length_mm:
        print(f"{label:18} {len(face.photos):2} of {len(views):2} views, no lengths")
        return

    # Each measuring point knows the photo pixel that it came from, and so its true place on the wall.
    on_map, true, lines = [], [], []
    for crack in face.cracks:
        for along in crack.along:
            on_wall = np.zeros((len(along.x), 2))
            for index in np.unique(along.source):
                view, at = views[int(Path(crack.sources[index].photo).stem)], along.source == index
                on_wall[at] = view.to_wall(np.column_stack([along.photo_x, along.photo_y])[at])
            on_map.append((along.x + 1j * along.y) * face.mm_per_px / MM_PER_PX)
            true.append(on_wall @ [1, 1j])
            lines.append(on_wall)
    on_map, true = (np.concatenate(each) - np.concatenate(each).mean() for each in (on_map, true))
    apart = np.abs(on_map * np.exp(1j * np.angle(np.vdot(on_map, true))) - true).max() / max(wall.shape)
    expected_mm = sum(crack.length_mm for crack in whole.cracks)
    added_mm = sum(crack.length_mm or 0 for photo in results.photos() for crack in photo.cracks)
    widest = face.cracks and max(each.width_max_mm for each in face.cracks) / max(c.width_max_mm for c in whole.cracks)
    print(
        f"{label:18} {len(face.photos):2} of {len(views):2} views, {expected_mm / 1000:.2f} m whole, "
        f"length {face.length_mm / expected_mm - 1:+.1%} (photos added up {added_mm / expected_mm - 1:+.0%}), "
        f"twice {doubled_share(lines) - doubled_share([b for c in whole.cracks for b in c.branches]):+.1%}, "
        f"worst position {apart:.2%}, {len(face.cracks)} cracks for {len(whole.cracks)}, widest {widest - 1:+.0%}"
    )


def doubled_share(lines):
    """Return the share of the lines' length that repeats another line. Branches that meet overlap a little anyway."""
    lines = [shapely.LineString(resample(line, 9)) for line in lines]
    tree, doubled = shapely.STRtree(lines), 0
    for index, line in enumerate(lines):
        earlier = [lines[other] for other in tree.query(line, "dwithin", SAME_LINE_PX) if other < index]
        shared = shapely.get_parts(line & shapely.union_all(earlier).buffer(SAME_LINE_PX))
        doubled += sum(part.length for part in shared if part.length > 3 * SAME_LINE_PX)
    return doubled / sum(line.length for line in lines)


def walls(seed, scratch):
    for rows, columns in (3, 3), (5, 10):
        rng, shape = np.random.default_rng([seed, columns]), (round(240 + 360 * rows), round(320 + 480 * columns))
        wall = rendered_wall(rng, shape, 3 + rows * columns // 5)
        score_wall(f"rendered {rows} x {columns}", wall, (rows, columns), rng, scratch / f"{seed}-{rows}x{columns}")
    for name, grid in REAL_WALLS.items():
        for path in (data_root() / "cracksight/images").glob(f"image_{name}*"):
            rng = np.random.default_rng([seed, int(name)])
            score_wall(f"real {name}", read_photo(path, path.name).rgb, grid, rng, scratch / f"{seed}-{name}")


def paired_widths(face, photos):
    """Return (pairs, 2, 3) widths with their intervals, for each two views of every third point of a face's cracks."""
    views, _ = views_of(face, photos)
    traces = trace_table(views)
    merged = merge(views, traces)
    is_graded = np.array([not crack.candidate for view in views for crack in view.photo.all_cracks])
    is_used = (
        is_graded[traces.crack[merged.seen]] & (traces.flags[merged.seen] & BORROWED == 0) & (merged.kept % 3 == 0)
    )
    shown = np.full((len(traces), len(views)), -1)
    shown[merged.kept[is_used], traces.view[merged.seen[is_used]]] = merged.seen[is_used]
    pairs = np.concatenate([shown[:, pair] for pair in combinations(range(len(views)), 2)])
    return traces.widths[pairs[(pairs >= 0).all(axis=1)]]


def repeatability(scratch):
    results = measured(data_root() / "overlaps", scratch / "overlaps")
    photos = {photo.file: photo for photo in results.photos()}
    by_face = {face.photos[0]: paired_widths(face, photos) for face in find_faces(results) if len(face.photos) > 1}
    for name, pairs in (by_face | {"all": np.concatenate(list(by_face.values()))}).items():
        pairs = np.take_along_axis(pairs, pairs[:, :, :1].argsort(axis=1), axis=1)
        (narrow, _, high), (wide, low, _) = pairs.transpose(1, 2, 0)
        ratios = (wide - narrow) / np.hypot(high - narrow, wide - low)
        print(
            f"{name[:24]:24} {len(pairs):5} pairs of {np.median(pairs[..., 0]):.1f} px, "
            f"median difference {np.median(wide - narrow):.2f} px, intervals overlap {(high >= low).mean():.1%}, "
            f"difference within its own interval {(ratios <= 1).mean():.1%}, "
            f"independent share of the variance {(np.median(ratios) * 1.645 / 0.6745) ** 2:.2f}"
        )


def speed(count, scratch):
    """Time both commands on a strip of views. Each run of ten views shares one wall, to bound the memory."""
    rng = np.random.default_rng(0)
    for first in range(0, count, 10):
        wall = rendered_wall(rng, (4800, 13_600), 24)
        for index, view in enumerate(wall_views(wall, 2, 5, rng, square_on=0)[: count - first], first):
            write_image(scratch / f"views/{index}.jpg", view.rgb)
    rows = "".join(f"{first}.jpg,{MM_PER_PX}\n" for first in range(0, count, 10))
    (scratch / "scale.csv").write_text(f"file,mm_per_px\n{rows}")
    shutil.rmtree(out := scratch / "speed", ignore_errors=True)
    measuring = "measure", scratch / "views", "--out", out, "--scale-table", scratch / "scale.csv"
    for label, arguments in {"measure": measuring, "map": ("map", out), "map again": ("map", out)}.items():
        timed = subprocess.run([sys.executable, "-c", TIMER, COMMAND, *arguments], check=True, capture_output=True)
        seconds, peak = map(float, timed.stdout.split())
        peak_gb = peak / (1e9 if sys.platform == "darwin" else 1e6)
        print(f"{label:10} {count} photos of 12 MP: {seconds:.1f} s, {peak_gb:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["walls", "repeatability"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="A folder that keeps the measured views for the next run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.keep or Path(temporary)
        if "walls" in options.parts:
            walls(options.seed, scratch)
        if "repeatability" in options.parts:
            repeatability(scratch)
        if "speed" in options.parts:
            speed(options.photos, scratch)


if __name__ == "__main__":
    main()
