"""How often `compare` finds a growth of 0.1 mm in renders, and how often it calls a change where there is none.

    CRACKGAUGE_DATA=FOLDER python benchmarks/revisits.py [--scenes 48] [--seed 7] [--phone-every 1]

Everything goes through `crackgauge.change.comparing.compare`, so the model finds the cracks itself.
`real_revisits.py` does the like with real photos.
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree
from width_scenes import PhoneOptics

from crackgauge.change.comparing import compare
from crackgauge.change.results import CrackChange
from crackgauge.photos.folders import list_photos
from crackgauge.photos.pixels import decode_rgb
from crackgauge.registration.photo_pair import NoOverlap
from crackgauge.registration.transforms import transformed
from crackgauge.scale import ScaleRequest
from crackgauge.synthetic import Optics, photo_albedo
from crackgauge.synthetic.noise import log_uniform
from crackgauge.synthetic.revisits import MM_PER_PX, SHAPE, Fate, Revisit, Viewpoint, render_revisit

FATES: tuple[Fate, ...] = (
    *("unchanged", "widened") * 3,
    *("opened", "widened", "widened_locally", "lengthened", "unchanged", "new", "gone", "widened", "new", "opened"),
)
CHANGED = "grown", "new", "gone"
GRAVITY = *CHANGED, "unchanged", "not_covered"
WIDTH_BANDS_MM = (0.1, 0.3), (0.3, 1), (1, 2)
NARROWEST_MM, WIDEST_MM = 0.1, 2.0
CHANGED_PARTS = {"widened_locally": slice(370, 670), "lengthened": slice(-220, None)}  # of a line's 1040 points
BACKGROUND_PX = 1100


@dataclass(frozen=True)
class Case:
    revisit: Revisit
    cracks: list[tuple[Fate, float]]
    other_camera: bool


def read(path: Path) -> np.ndarray:
    return decode_rgb(path.read_bytes(), path.name)


@cache
def large_backgrounds(data: Path) -> list[np.ndarray]:
    """From each large inspection photo, the square with least labelled crack, if it has none."""
    squares = []
    for path in list_photos(data / "cracksight/images"):
        (labels,) = (data / "cracksight/masks").glob(f"{path.stem}.*")
        cracked = cv2.imread(str(labels), cv2.IMREAD_REDUCED_GRAYSCALE_4) > 16
        side = BACKGROUND_PX // 4
        sums = cv2.integral(cracked.view(np.uint8))
        free = np.argwhere(sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side] == 0)
        if len(free):
            y, x = 4 * free[np.abs(free + side / 2 - np.array(cracked.shape) / 2).sum(axis=1).argmin()]
            squares.append(read(path)[y : y + BACKGROUND_PX, x : x + BACKGROUND_PX].copy())
    return squares


def rendered_cases(data: Path, count: int, seed: int, phone_every: int) -> Iterator[Case]:
    patches = list_photos(data / "sdnet-walls/UW"), list_photos(data / "ccic/Negative")
    for index in range(count):
        rng = np.random.default_rng((seed, index))
        if index % 3 == 2:
            background = large_backgrounds(data)[rng.integers(len(large_backgrounds(data)))]
        else:
            background = read(patches[index % 3][rng.integers(len(patches[index % 3]))])
        fates = [FATES[(3 * index + lane) % len(FATES)] for lane in rng.permutation(3)]
        cracks = [(fate, log_uniform(rng, NARROWEST_MM, WIDEST_MM)) for fate in fates]
        other_camera = (index + 1) % phone_every == 0
        optics = Optics.random(rng), (PhoneOptics if other_camera else Optics).random(rng)
        revisit = render_revisit(rng, photo_albedo(background), cracks, Viewpoint.random(rng), optics)
        yield Case(revisit, cracks, other_camera)


def outcomes(
    case: Case, changes: Sequence[CrackChange] | None
) -> Iterator[tuple[Fate, float, str, CrackChange | None]]:
    """For each true crack, the gravest class among the reported cracks that lie on it.

    A crack is left out if the second photo misses half of it, or a tenth of the part that changed.
    """
    for (fate, width_mm), line in zip(case.cracks, case.revisit.lines_px, strict=True):
        seen = transformed(line, case.revisit.homography)
        in_view = ((seen > 15) & (seen < np.array(SHAPE[::-1]) - 15)).all(axis=1)
        where = CHANGED_PARTS.get(fate, slice(None))
        if in_view[where].mean() < (0.5 if where == slice(None) else 0.9):
            continue
        near = KDTree(line)
        on_it = [
            change
            for change in changes or ()
            if (near.query(points_of(change))[0] < 4 + width_mm / MM_PER_PX).sum() > min(len(points_of(change)) / 2, 20)
        ]
        gravest = min(on_it, key=lambda change: GRAVITY.index(change.change), default=None)
        yield fate, width_mm, gravest.change if gravest else "refused" if changes is None else "not found", gravest


def points_of(change: CrackChange) -> np.ndarray:
    return np.concatenate([stretch.points for stretch in change.stretches])


def changes_between(before: np.ndarray, after: np.ndarray) -> Sequence[CrackChange] | None:
    try:
        return compare(before, after, scale=ScaleRequest(mm_per_px=MM_PER_PX, search_marker=False)).cracks
    except NoOverlap:
        return None


def share(classes: Sequence[str], *wanted: str) -> str:
    count = sum(change in wanted for change in classes)
    return f"{count} of {len(classes)} ({count / max(len(classes), 1):.1%})"


def report_rendered(cases: Iterator[Case]) -> None:
    rows = [
        (*outcome, case.other_camera)
        for case in cases
        for outcome in outcomes(case, changes_between(case.revisit.before, case.revisit.after))
    ]
    print("| Truth | Called so | Otherwise |\n|---|---|---|")
    for fate in dict.fromkeys(FATES):
        classes = [called for truth, _, called, _, _ in rows if truth == fate]
        right = fate if fate in GRAVITY else "grown"
        others = ", ".join(f"{count} {name}" for name, count in Counter(classes).most_common() if name != right)
        print(f"| {fate} | {share(classes, right)} | {others} |")

    print("\n| Cracks | Widened by 0.1 mm, called grown | Unchanged, called changed |\n|---|---|---|")
    subsets = {"all": rows}
    subsets |= {f"{low} to {high} mm": [row for row in rows if low <= row[1] < high] for low, high in WIDTH_BANDS_MM}
    subsets |= {"another kind of camera": [row for row in rows if row[-1]]}
    for name, subset in subsets.items():
        widened, unchanged = ([row[2] for row in subset if row[0] == fate] for fate in ("widened", "unchanged"))
        print(f"| {name} | {share(widened, 'grown')} | {share(unchanged, *CHANGED)} |")
    print()
    for fate in ("unchanged", "opened", "widened", "lengthened"):
        name = "length_change" if fate == "lengthened" else "width_change"
        changes = [change for truth, _, _, change, _ in rows if truth == fate and change]
        values = [value for change in changes if (value := getattr(change, f"{name}_mm")) is not None]
        bounds = [bound for change in changes if (bound := getattr(change, f"{name}_uncertainty_mm"))]
        print(
            f"{fate}: {name} {np.mean(values):+.3f} mm, deviation {np.std(values):.3f}, bound {np.median(bounds):.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=48, help="rendered revisits, with three cracks each")
    parser.add_argument("--seed", type=int, default=7, help="seeds 1 and 11 chose the constants")
    parser.add_argument("--phone-every", type=int, default=1, help="scenes to each with another kind of camera")
    arguments = parser.parse_args()
    if not (data := os.environ.get("CRACKGAUGE_DATA")):
        parser.error("set CRACKGAUGE_DATA to the folder of real photos")
    report_rendered(rendered_cases(Path(data), arguments.scenes, arguments.seed, arguments.phone_every))


if __name__ == "__main__":
    main()
