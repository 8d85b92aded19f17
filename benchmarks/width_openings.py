"""The greatest width of rendered cracks of 0.1 to 4 mm that are stained, chipped, filled or oddly shaped.

    [CRACKGAUGE_DATA=FOLDER] python benchmarks/width_openings.py [--cracks 100] [--seed 8] [--whole-path]

By default the true mask is given. With --whole-path the shipped model finds the crack, and a miss counts as width 0.
With the data folder, every second crack lies on a real crack-free patch.
"""

import argparse

import numpy as np
from scipy.ndimage import median_filter
from width_scenes import SHAPES, WEATHERINGS, RenderedCase, real_backgrounds, rendered_cases

import crackgauge
from crackgauge.geometry import nearest_point, trace_cracks
from crackgauge.grading import find_scheme
from crackgauge.width import Width, measure_cracks, summarise

MM_PER_PX = 0.1
POINTS_PER_PX = 2  # of the renderer's true centreline
COLUMNS = "Found", "Within tolerance", "Of the single widest point", "Marked filled", "Interval holds", "Borderline"


def greatest_width(case: RenderedCase, whole_path: bool) -> Width:
    """Return the greatest width that is reported on the true crack, in millimetres."""
    if whole_path:
        found = [
            (Width(crack.width_max_mm, *crack.width_max_interval_mm, crack.flags), crack.width_max_at)
            for crack in crackgauge.measure(case.view.rgb, MM_PER_PX).cracks
        ]
    else:
        measured = measure_cracks(case.view.rgb, trace_cracks(case.view.mask))
        summaries = [summarise(widths, MM_PER_PX) for _, widths in measured]
        found = [(summary.maximum, summary.maximum_at) for summary in summaries]
    truth = case.view.cracks[0]
    reach_px = 10 + truth.width_mm.max() / MM_PER_PX
    on_crack = [width for width, point in found if nearest_point([truth.points_px], *point)[2] < reach_px]
    return max(on_crack, key=lambda width: width.value, default=Width(0, 0, 0, ()))


def scores(case: RenderedCase, whole_path: bool) -> list[bool]:
    """Return a value for each of `COLUMNS`. The tolerance is 0.1 mm plus 10%."""
    found, true_mm = greatest_width(case, whole_path), case.view.cracks[0].width_mm
    # The greatest width is defined on a running median, so the truth takes the same one.
    window_px = max(15, 0.25 * np.median(true_mm) / MM_PER_PX)
    greatest_mm = median_filter(true_mm, int(POINTS_PER_PX * window_px)).max()
    return [
        found.value > 0,
        *(abs(found.value - truth_mm) <= 0.1 + 0.1 * truth_mm for truth_mm in (greatest_mm, true_mm.max())),
        "filled" in found.flags,
        found.low <= greatest_mm <= found.high,
        find_scheme(None, None).grade(found.value, found.low, found.high).borderline,
    ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cracks", type=int, default=100)
    parser.add_argument("--seed", type=int, default=8)
    parser.add_argument("--whole-path", action="store_true")
    options = parser.parse_args()
    backgrounds, widths_mm = real_backgrounds(), np.geomspace(0.1, 4, options.cracks)
    print(f"| Cracks | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 1)}")
    for number, kind in enumerate(["plain", *SHAPES, *WEATHERINGS]):
        cases = rendered_cases(widths_mm, MM_PER_PX, 1000 * options.seed + number, backgrounds, kind)
        shares = np.mean([scores(case, options.whole_path) for case in cases], axis=0)
        print(f"| {kind} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
