"""Width and length error on rendered photos, given the true mask, beside paper 1's pipeline and crackenpy.

    [CRACKGAUGE_DATA=FOLDER] python benchmarks/width_photos.py [--cracks 150] [--seed 7]

With the data folder, every second crack lies on a real crack-free patch. crackenpy is no dependency; to add its row:

    pip install --no-deps --target FOLDER crackenpy sknw numba llvmlite    # then put FOLDER on PYTHONPATH
"""

import argparse
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from width_scenes import CAMERAS, RenderedCase, real_backgrounds, rendered_cases

import crackgauge
from crackgauge.geometry import trace_cracks
from crackgauge.sweeps import WidthRegressor, fit_regressor
from crackgauge.sweeps.grids import PAPER_FOREST
from crackgauge.width import measure_lines, summarise, width_at
from crackgauge.width.rows import mask_row, vertical_extent_px

PROBES = np.linspace(0.2, 0.8, 5)  # shares of the crack's length
WIDTH_BANDS_MM = ((0.1, 0.4), (0.4, 1), (1, 3), (3, 9))
COLUMNS = "Mean width, mm | Width at a point, mm | Length | Mean's interval holds | Point's interval holds"
NOT_GIVEN = np.nan


def probes(case: RenderedCase) -> tuple[np.ndarray, np.ndarray]:
    """Return the points at which widths are compared, and the true widths there."""
    crack = case.view.cracks[0]
    chosen = (PROBES * len(crack.width_mm)).astype(int)
    return crack.points_px[chosen], crack.width_mm[chosen]


def errors(case: RenderedCase, mean_mm: float, at_probes_mm: np.ndarray | float, length_mm: float) -> list[float]:
    """Return the errors of the mean width, of the widths at the probes, and of the length."""
    crack = case.view.cracks[0]
    at_probes = np.abs(at_probes_mm - probes(case)[1]).mean()
    return [abs(mean_mm - crack.width_mm.mean()), at_probes, abs(length_mm / crack.length_mm - 1)]


def ours(case: RenderedCase) -> list[float]:
    """Score crackgauge on the true mask: the three errors, and whether the two kinds of interval hold."""
    series = measure_lines(case.view.rgb, [part for crack in trace_cracks(case.view.mask) for part in crack.branches])
    if not series:  # too thin for the mask: it counts as width 0
        return [*errors(case, 0, 0, 0), 0, 0]
    mean = summarise(series, case.mm_per_px).mean
    points, truths_mm = probes(case)
    found = []
    for point in points:
        branch = min(series, key=lambda each: np.hypot(*(each.points - point).T).min())
        found.append(width_at(branch, branch.nearest(*point), case.mm_per_px))
    length_mm = sum(branch.length_px.sum() for branch in series) * case.mm_per_px
    return [
        *errors(case, mean.value, np.array([width.value for width in found]), length_mm),
        mean.low <= case.view.cracks[0].width_mm.mean() <= mean.high,
        np.mean([width.low <= truth <= width.high for width, truth in zip(found, truths_mm, strict=True)]),
    ]


def whole_path(case: RenderedCase) -> list[float]:
    """Score crackgauge with the shipped model's mask. A missed crack counts as width and length 0."""
    (points, truths_mm), truth = probes(case), case.view.cracks[0]
    result = crackgauge.measure(case.view.rgb, case.mm_per_px, at=points.tolist())
    if not result.cracks:
        return [*errors(case, 0, 0, 0), 0, 0]
    crack, at_probes_mm = result.cracks[0], np.array([probe.width_mm or 0 for probe in result.probes])
    low, high = np.array([probe.interval_mm or (0, 0) for probe in result.probes]).T
    return [
        *errors(case, crack.width_mean_mm, at_probes_mm, crack.length_mm),
        crack.width_mean_interval_mm[0] <= truth.width_mm.mean() <= crack.width_mean_interval_mm[1],
        np.mean((low <= truths_mm) & (truths_mm <= high)),
    ]


def fit_forest(cases: Sequence[RenderedCase]) -> WidthRegressor:
    """Fit paper 1's random forest on rows of the true masks."""
    rows = [mask_row(case.view.mask, *point) for case in cases for point in probes(case)[0]]
    return fit_regressor("rf", PAPER_FOREST, rows, np.concatenate([probes(case)[1] for case in cases]), seed=0)


def paper_1(case: RenderedCase, forest: WidthRegressor) -> list[float]:
    """Score paper 1's row regressor and vertical extent on the true mask."""
    mask, points = case.view.mask, case.view.cracks[0].points_px
    along = points[:: len(points) // 40]
    widths_mm = forest.predict(np.array([mask_row(mask, *point) for point in (*probes(case)[0], *along)]))
    at_probes_mm, along_mm = np.split(widths_mm, [len(PROBES)])
    return [*errors(case, along_mm.mean(), at_probes_mm, vertical_extent_px(mask) * case.mm_per_px), *[NOT_GIVEN] * 2]


def crackenpy(case: RenderedCase) -> list[float]:
    """Score crackenpy's analyser, which downloads nothing, on the true mask."""
    from crackest.crack_pattern_analysis import CrackAnalyzer

    # It closes the matrix by 50 px before it counts crack pixels, and would lose wider cracks: call all of it matrix.
    crack = case.view.mask.astype(np.uint8)
    pores = np.zeros_like(crack)
    pores[:4, :4] = pores[-4:, -4:] = 1  # it needs two to finish
    masks = {"back": np.zeros_like(crack), "mat": np.ones_like(crack), "crack": crack, "pore": pores}
    analyser = CrackAnalyzer(SimpleNamespace(masks=masks))
    analyser.pixel_mm_ratio = case.mm_per_px
    with warnings.catch_warnings(action="ignore"):
        analyser.node_analysis()
        analyser.basic_cnn_metrics()
    (mean_mm,), length_px = analyser.metrics["crack_thickness"], analyser.metrics["crack_tot_length"]
    return [*errors(case, mean_mm, NOT_GIVEN, length_px * case.mm_per_px), *[NOT_GIVEN] * 2]


def print_header(first: str) -> None:
    """Start a Markdown table."""
    print(f"\n| {first} | {COLUMNS} |\n|---|---|---|---|---|---|")


def print_row(name: str, scores: Sequence[list[float]] | np.ndarray) -> None:
    """Print the means of these scores as a row of the table."""
    means = zip(np.mean(scores, axis=0), (".3f", ".3f", ".1%", ".0%", ".0%"), strict=True)
    print(
        f"| {name} | {' | '.join('' if np.isnan(mean) else format(mean, form) for mean, form in means)} |", flush=True
    )


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cracks", type=int, default=150)
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    backgrounds, widths_mm = real_backgrounds(), np.geomspace(0.1, 9, options.cracks)
    print(f"{options.cracks} rendered cracks at each scale; {len(backgrounds)} real patches to draw backgrounds from.")

    cases = list(rendered_cases(widths_mm, 0.1, options.seed, backgrounds))
    scores = np.array([ours(case) for case in cases])
    forest = fit_forest(list(rendered_cases(widths_mm, 0.1, options.seed + 1)))
    print_header("At 0.1 mm a pixel")
    print_row("**crackgauge**", scores)
    print_row("crackgauge, finding the crack itself", [whole_path(case) for case in cases])
    print_row("Paper 1's pipeline", [paper_1(case, forest) for case in cases])
    if find_spec("crackest"):
        print_row("crackenpy", [crackenpy(case) for case in cases])
    else:
        print("| crackenpy | not installed | | | | |")

    print_header("crackgauge")
    true_mm = np.clip([case.view.cracks[0].width_mm.mean() for case in cases], 0.101, 9)
    for low, high in WIDTH_BANDS_MM:
        print_row(f"0.1 mm a pixel, cracks of {low} to {high} mm", scores[(low < true_mm) & (true_mm <= high)])
    for camera in CAMERAS:
        print_row(f"0.1 mm a pixel, {camera} camera", scores[[case.camera == camera for case in cases]])
    for mm_per_px in 0.3, 1.0:
        coarse = rendered_cases(widths_mm, mm_per_px, options.seed, backgrounds)
        print_row(f"{mm_per_px} mm a pixel", [ours(case) for case in coarse])


if __name__ == "__main__":
    main()
