"""`compare` on real photos: false changes, known openings, and whether four visits to one crack agree.

    CRACKGAUGE_DATA=FOLDER python benchmarks/real_revisits.py [--parts unchanged opened visits] [--surfaces slab-a ...]

The model finds the cracks once in each photo. A photo that is then moved and relit keeps those cracks.
"""

import argparse
import os
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from crackgauge.change.alignment import Visit, align
from crackgauge.change.classification import compare_cracks
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.grading import find_scheme
from crackgauge.photos.folders import list_photos
from crackgauge.photos.photo import read_photo
from crackgauge.pipeline.measurer import Measurer
from crackgauge.registration.photo_pair import NoOverlap
from crackgauge.synthetic.revisits import relit, with_one_side_moved

CHANGED = "grown", "new", "gone"
OPENING_PX = 0.3
SHORTEST_MAIN_PX = 500  # of a main crack, in both photos
SCALED_VISIT, MM_PER_PX = "639", 0.146  # from the gauge's 50 mm grid; the other visits take it through their zoom


@cache
def measured(path):
    photo = read_photo(path, path.name)
    result = Measurer(Bundle(SHIPPED), find_scheme(None, None)).measure(photo, None)
    return Visit(photo.rgb, replace(result, file=path.name, mask=None))


@cache
def aligned(first, second):
    try:
        return align(measured(first), measured(second))
    except NoOverlap:
        return None


def both_ways(alignment):
    """The same as aligning the photos in each order, which a test checks."""
    return alignment, replace(alignment, is_reversed=not alignment.is_reversed)


def pairs_of(folder):
    return filter(None, (aligned(*pair) for pair in combinations(list_photos(folder), 2)))


def main_crack(alignment):
    """The later photo's confident crack with most length in both photos, or None."""

    def shown_px(crack):
        return 3 * alignment.both_show(alignment.to_before(np.concatenate(crack.branches))).sum()

    crack = max((each for each in alignment.visits[1].result.cracks if each.confidence >= 0.8), key=shown_px)
    return crack if shown_px(crack) >= SHORTEST_MAIN_PX else None


def change_of(crack, changes):
    return next(change for change in changes if crack.id in change.after_ids)


def route(crack):
    """The longest path through a crack's branches."""
    tree = KDTree(points := np.concatenate(crack.branches))
    graph, end = tree.sparse_distance_matrix(tree, 20).tocsr(), tree.query(max(crack.branches, key=len)[0])[1]
    for _ in range(2):
        distances, previous = dijkstra(graph, indices=end, return_predecessors=True)
        end = np.where(np.isfinite(distances), distances, 0).argmax()
    path = [end]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return points[path]


def report_unchanged(folders):
    print(
        "| Nothing changed | Ordered pairs | Cracks compared | Called changed | Main cracks | To check | Not covered |"
    )
    print("|---" * 7 + "|")
    for folder in folders:
        counts = Counter()
        for alignment in (each for pair in pairs_of(folder) for each in both_ways(pair)):
            changes, main = compare_cracks(alignment), main_crack(alignment)
            counts.update(change.change for change in changes if not change.candidate)
            counts.update(pairs=1, check=sum(change.is_to_check for change in changes), main=main is not None)
            counts["main changed"] += main is not None and change_of(main, changes).change in CHANGED
        changed = sum(counts[name] for name in CHANGED)
        print(
            f"| {folder.name} | {counts['pairs']} | {changed + counts['unchanged']} | {changed} | "
            f"{counts['main changed']} of {counts['main']} | {counts['check']} | {counts['not_covered']} |",
            flush=True,
        )


def opened_cases(folder, seed):
    """For each pair and each light: the true opening of the main crack, and what `compare` makes of it."""
    for number, alignment in enumerate(pairs_of(folder)):
        if (main := main_crack(alignment)) is None:
            continue
        (before, after), line = alignment.visits, route(main)
        strides = np.diff(line[alignment.both_show(alignment.to_before(line))][::3], axis=0)
        chord = strides.sum(axis=0)
        moved = with_one_side_moved(after.photo.rgb, line, OPENING_PX * chord[::-1] * (-1, 1) / np.hypot(*chord))
        # The crack opens by less where it runs aslant of the movement.
        true_px = OPENING_PX * np.hypot(*chord) / np.hypot(*strides.T).sum()
        for flash in False, True:
            rgb = relit(np.random.default_rng((seed, number, flash)), moved, flash)
            again = align(before, Visit(rgb, after.result, after.photo.keypoints))
            yield flash, true_px, change_of(main, compare_cracks(again)), again.registration.zoom


def report_opened(folders, seed):
    print(
        f"\n| Opened by {OPENING_PX} px | Found, relit | Found, flash | Mean error, px | Uncertainty, px | It holds |"
    )
    print("|---" * 6 + "|")
    for folder in folders:
        if not (rows := list(opened_cases(folder, seed))):
            continue
        found = ([change.change == "grown" for lit, _, change, _ in rows if lit == flash] for flash in (False, True))
        read = [
            (abs(change.width_change_px * zoom - true_px), change.width_change_uncertainty_px * zoom)
            for _, true_px, change, zoom in rows
            if change.evidence
        ]
        errors_px, bounds_px = np.reshape(read, (-1, 2)).T
        print(
            f"| {folder.name} | {' | '.join(f'{sum(each)} of {len(each)}' for each in found)} | "
            f"{errors_px.mean():.2f} | {np.median(bounds_px):.2f} | {(errors_px < bounds_px).sum()} of {len(read)} |",
            flush=True,
        )


def report_visits(folder):
    paths = {path.name.split("_")[1].lstrip("0"): path for path in list_photos(folder)}
    mm_per_px = {SCALED_VISIT: MM_PER_PX}
    for name in sorted(paths.keys() - {SCALED_VISIT}):
        mm_per_px[name] = MM_PER_PX / aligned(paths[SCALED_VISIT], paths[name]).registration.zoom
    print("\n| Visits | Main crack | Evidence | Opening, mm | New or gone | To check |\n" + "|---" * 6 + "|")
    openings_mm = {}
    for names in combinations(paths, 2):
        for (first, second), alignment in zip(
            (names, names[::-1]), both_ways(aligned(*map(paths.get, names))), strict=True
        ):
            changes = compare_cracks(alignment)
            # The crack is in two parts, above and below the gauge. Only the upper one is in every photo.
            main = min(
                (each for each in changes if each.evidence and each.length_px > 1500),
                key=lambda each: np.concatenate([stretch.points for stretch in each.stretches])[:, 1].min(),
            )
            value, bound = mm_per_px[first] * np.array([main.width_change_px, main.width_change_uncertainty_px])
            openings_mm[first, second] = value, bound
            print(
                f"| {first} to {second} | {' '.join((main.change, *main.notes))} | {main.evidence} | "
                f"{value:+.3f} ± {bound:.3f} | {sum(each.change in ('new', 'gone') for each in changes)} | "
                f"{sum(each.is_to_check for each in changes)} |"
            )
    print()
    for a, b, c in combinations(paths, 3):
        values, bounds = np.array([openings_mm[leg] for leg in ((a, b), (b, c), (c, a))]).T
        print(f"Round {a}, {b} and {c}: {values.sum():+.3f} ± {np.linalg.norm(bounds):.3f} mm")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["unchanged", "opened", "visits"])
    parser.add_argument("--surfaces", nargs="+", help="folders of `overlaps`; all by default")
    parser.add_argument("--seed", type=int, default=0, help="of the changes of light")
    asked = parser.parse_args()
    if not (data := os.environ.get("CRACKGAUGE_DATA")):
        parser.error("set CRACKGAUGE_DATA to the folder of real photos")
    folders = [each for each in sorted(Path(data, "overlaps").iterdir()) if each.name in (asked.surfaces or each.name)]
    if "unchanged" in asked.parts:
        report_unchanged(folders)
    if "opened" in asked.parts:
        report_opened(folders, asked.seed)
    if "visits" in asked.parts:
        report_visits(Path(data, "revisits"))


if __name__ == "__main__":
    main()
