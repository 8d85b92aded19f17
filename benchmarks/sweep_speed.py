"""Time the five sweeps against GridSearchCV on the same grids, folds and cores, and compare their winners.

    python benchmarks/sweep_speed.py [--budget cpu] [--workers 1] [--data rows|profiles] [--cpu-time]

Our time includes creating and writing the SQLite study; GridSearchCV stores nothing and does not refit. The real
profiles are used when CRACKGAUGE_DATA is set. Exits with 1 if a winner differs or the sweeps are slower.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.model_selection import GridSearchCV

from crackgauge.labels.width_profiles import read_width_profiles
from crackgauge.sweeps import REGRESSORS, Grid, grid_for, profile_features, run_sweep
from crackgauge.sweeps.grids import grid_points
from crackgauge.sweeps.regressors import build_regressor
from crackgauge.sweeps.search import grouped_folds

SEED = 0
PX_PER_MM = 10.7

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


def generated_rows() -> Rows:
    """Draw 240 rows of 100 mask values in groups of ten, as in paper 1: a noisy run of ones as wide as the crack."""
    random = np.random.default_rng(SEED)
    widths_mm = np.sort(random.exponential(1.8, 240) - 0.15).clip(0, 8.95)
    seen_px = widths_mm * PX_PER_MM * random.normal(1, 0.1, 240) + random.normal(0, 2, 240)
    distances_px = np.abs(np.arange(100) - random.normal(49.5, 2, (240, 1)))
    rows = (distances_px < seen_px[:, np.newaxis] / 2) ^ (random.random((240, 100)) < 0.005)
    return rows.astype(np.float32), widths_mm, np.arange(240) // 10


def real_profiles() -> Rows:
    profiles = read_width_profiles(Path(os.environ["CRACKGAUGE_DATA"], "width-profiles"))
    widths_px = np.array([profile.width_px for profile in profiles])
    return profile_features(profiles), widths_px, np.array([profile.run for profile in profiles])


def grid_search(regressor: str, grid: Grid, data: Rows, workers: int) -> GridSearchCV:
    rows, widths, groups = data
    candidates = []
    for point in grid_points(grid):
        settings = build_regressor(regressor, point, SEED).model.get_params()
        candidates.append({f"model__{name}": [settings[name]] for name in point})
    return GridSearchCV(
        build_regressor(regressor, {}, SEED),
        candidates,
        scoring="neg_mean_absolute_error",
        cv=grouped_folds(groups, SEED),
        n_jobs=workers,
        refit=False,
    ).fit(rows, widths)


def compare(title: str, data: Rows, budget: str, workers: int, clock: Callable[[], float], storage: Path) -> bool:
    """Print a table's rows for one data set, and return whether the sweeps chose the same winners in less time."""
    totals_s, same_winners = np.zeros(2), True
    for regressor in REGRESSORS:
        grid = grid_for(regressor, budget)
        start = clock()
        ours = run_sweep("speed", regressor, *data, grid=grid, storage=storage, seed=SEED, workers=workers)
        middle = clock()
        theirs = grid_search(regressor, grid, data, workers)
        times_s = np.array([middle - start, clock() - middle])
        gap = np.abs(theirs.cv_results_["mean_test_score"] + [point.cv_mae for point in ours.points]).max()
        same = ours.points[theirs.best_index_].params == ours.best_params
        print_row(title, regressor, len(ours.points), *time_cells(times_s), "yes" if same else "NO", f"{gap:.0e}")
        totals_s += times_s
        same_winners &= same
    print_row(title, "**all five**", "", *time_cells(totals_s), "yes" if same_winners else "NO", "")
    return same_winners and totals_s[0] <= totals_s[1]


def time_cells(times_s: np.ndarray) -> list[str]:
    return [f"{times_s[0]:.1f}", f"{times_s[1]:.1f}", f"{times_s[0] / times_s[1]:.2f}"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--budget", choices=["smoke", "cpu", "paper"], default="cpu")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--data", choices=["rows", "profiles"], help="default: both")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; leaves out waiting for the disk")
    options = parser.parse_args()
    if options.cpu_time and options.workers > 1:
        parser.error("--cpu-time sees only this process: use one worker")
    if options.data == "profiles" and not os.environ.get("CRACKGAUGE_DATA"):
        parser.error("--data profiles needs CRACKGAUGE_DATA")

    sets = {}
    if options.data != "profiles":
        sets["generated mask rows"] = generated_rows()
    if options.data != "rows" and os.environ.get("CRACKGAUGE_DATA"):
        sets["real profiles"] = real_profiles()
    clock = time.process_time if options.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        # Both sides use the same pool of processes: start it, with its imports, before either is timed.
        warm_up = {"C": [1.0, 2.0, 3.0, 4.0]}
        grid_search("svr", warm_up, generated_rows(), options.workers)
        header = ["Data", "Regressor", "Points", "Sweep (s)", "GridSearchCV (s)", "Share", "Same winner", "Largest gap"]
        print_row(*header)
        print_row(*["---"] * len(header))
        storage = Path(folder, "optuna.db")
        met = [compare(title, data, options.budget, options.workers, clock, storage) for title, data in sets.items()]
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
