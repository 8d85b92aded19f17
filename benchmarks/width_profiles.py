"""Width error on Benz and Rodehorst's real brightness profiles, beside other methods.

    CRACKGAUGE_DATA=FOLDER python benchmarks/width_profiles.py [--budget smoke|cpu|paper|none]

The estimator's constants are chosen without each profile's run of files. `--budget` sizes the regressors' grids.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from crackgauge.labels.width_profiles import WidthProfile, read_width_profiles
from crackgauge.sweeps import REGRESSORS, grid_for, sweep_profiles
from crackgauge.sweeps.search import grouped_folds
from crackgauge.width import profile_width
from crackgauge.width.dips import DipSearch, find_dips
from crackgauge.width.estimator import EncodedDips, HairlineCalibration, NetworkWidths

SEED = 0
ROUNDING_MM = 0.025  # the reference was read in steps of 0.05 mm
COVERAGE = 0.93  # above the nominal 90%, since the constants must also hold on other cameras and concrete
FINE = 20  # samples to a pixel in the rectangle transform


def uncalibrated(profiles: Sequence[WidthProfile]) -> NetworkWidths:
    """Return the network's own widths."""
    rows = []
    for profile in profiles:
        grey = profile.grey_values.astype(np.float32)[None]
        dips = EncodedDips.of(grey, find_dips(grey, DipSearch.anywhere(grey.size)))
        rows.append(astuple(dips.decode(dips.shared, np.ones(1))))
    return NetworkWidths(*np.concatenate(rows, axis=1, dtype=float))


def holds(low_mm: np.ndarray, high_mm: np.ndarray, truth_mm: np.ndarray) -> np.ndarray:
    """Return whether each interval holds the reference, allowing for its rounding."""
    return (low_mm - ROUNDING_MM <= truth_mm) & (truth_mm <= high_mm + ROUNDING_MM)


def choose(
    widths: NetworkWidths, mm_per_px: np.ndarray, truth_mm: np.ndarray, chosen: np.ndarray
) -> HairlineCalibration:
    """Return the constants with the least mean error on the chosen profiles, and the tightest low end that holds."""

    def error_mm(constants: np.ndarray) -> float:
        return np.abs(widths.calibrated(HairlineCalibration(*constants, 0))[0] * mm_per_px - truth_mm)[chosen].mean()

    best = HairlineCalibration(*minimize(error_mm, [0.3, 0.8, 0.1], method="Nelder-Mead").x.round(2).tolist(), 0)
    for percent in range(1, 100):
        best = replace(best, shortfall=percent / 100)
        if holds(*widths.calibrated(best)[1:3] * mm_per_px, truth_mm)[chosen].mean() >= COVERAGE:
            break
    return best


def central_dip(grey: np.ndarray, share: float, fine: int) -> tuple[np.ndarray, float, float]:
    """Return the dip's values below a level `share` of the way up from its bottom, that level, and the bottom."""
    third = len(grey) // 3
    darkest = third + int(grey[third:-third].argmin())
    level = grey[darkest] + share * (np.median(grey) - grey[darkest])
    values = np.interp(np.arange((len(grey) - 1) * fine + 1) / fine, np.arange(len(grey)), grey)
    stretch = np.cumsum(values >= level)
    return values[(values < level) & (stretch == stretch[darkest * fine])], level, grey[darkest]


def rectangle_transform_px(grey: np.ndarray) -> float:
    """Return the width by Benz and Rodehorst's method: the dip's area over its greatest possible depth."""
    dip, level, bottom = central_dip(grey, 0.9, FINE)
    return (level - dip).sum() / FINE / (level - min(20, bottom))


def counted_px(grey: np.ndarray) -> float:
    """Count the pixels below half of the dip's depth."""
    return len(central_dip(grey, 0.5, 1)[0])


def regressors_mm(profiles: Sequence[WidthProfile], budget: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the cross-validated widths of each of paper 1's regressors."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name in REGRESSORS:
            storage = Path(folder) / "optuna.db"
            swept = sweep_profiles(profiles, name, grid=grid_for(name, budget), storage=storage, seed=SEED)
            yield f"Paper 1's `{name}`, nested cross-validation", swept.predicted_mm


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", choices=("smoke", "cpu", "paper", "none"), default="smoke")
    budget = parser.parse_args().budget
    if not os.environ.get("CRACKGAUGE_DATA"):
        parser.error("set CRACKGAUGE_DATA to the folder that holds width-profiles")
    profiles = read_width_profiles(Path(os.environ["CRACKGAUGE_DATA"]) / "width-profiles")
    truth_mm, mm_per_px, runs = np.array([(each.width_mm, each.mm_per_px, each.run) for each in profiles]).T
    indoors = np.array([each.subset == "Indoors" for each in profiles])

    def report(method: str, width_mm: np.ndarray, *interval_mm: np.ndarray) -> None:
        error = np.abs(width_mm - truth_mm)
        coverage = f"{holds(*interval_mm, truth_mm).mean():.1%}" if interval_mm else ""
        cells = f"{error.mean():.4f}", f"{error[indoors].mean():.4f}", f"{(error <= 0.1).mean():.1%}", coverage
        print(f"| {method} | {' | '.join(cells)} |", flush=True)

    widths = uncalibrated(profiles)
    held_out_px = np.empty((3, len(profiles)))
    for train, test in grouped_folds(runs, SEED):
        held_out_px[:, test] = widths.calibrated(choose(widths, mm_per_px, truth_mm, train))[:3, test]
    shipped_px = np.array([astuple(profile_width(each.grey_values))[:3] for each in profiles]).T

    print(f"{len(profiles)} real profiles in {len(set(runs))} runs, {indoors.sum()} of them Indoors.")
    print(f"All of them choose {choose(widths, mm_per_px, truth_mm, np.arange(len(profiles)))}.\n")
    print("| Method | Mean error, mm | On `Indoors`, mm | Within 0.1 mm | Interval holds |\n|---|---|---|---|---|")
    report("**crackgauge, constants cross-validated**", *held_out_px * mm_per_px)
    report("crackgauge as shipped (its constants saw these profiles)", *shipped_px * mm_per_px)
    report("The network without the constants", *np.array(astuple(widths)[:3]) * mm_per_px)
    for method, measure in ("Rectangle transform", rectangle_transform_px), ("Counting pixels", counted_px):
        report(method, mm_per_px * [measure(each.grey_values) for each in profiles])
    if budget != "none":
        for method, width_mm in regressors_mm(profiles, budget):
            report(method, width_mm)


if __name__ == "__main__":
    main()
