"""Read Benz and Rodehorst's brightness profiles across real cracks, each with a width read from a gauge."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crackgauge.errors import DataError

LAYOUT = "column names with width_m and mean_res, their values, the word 'intensities', then the grey values"


@dataclass(frozen=True, eq=False)
class WidthProfile:
    """The grey values along a line across a crack, with the crack's true width.

    Consecutive profiles of equal width have the same `run` number. They may show one point, so they share a split.
    """

    name: str
    subset: str  # the name of its folder: "BridgeS" or "Indoors"
    grey_values: np.ndarray  # on 0..255, 1 px apart
    width_mm: float
    mm_per_px: float
    run: int

    @property
    def width_px(self) -> float:
        """The true width in pixels."""
        return self.width_mm / self.mm_per_px


def read_width_profiles(folder: Path) -> list[WidthProfile]:
    """Read `folder/SUBSET/*.csv` in the order of the names, which is the order in which the photos were taken."""
    profiles: list[WidthProfile] = []
    for subset in sorted(folder.glob("*")):
        paths = sorted(subset.glob("[!.]*.[cC][sS][vV]"))
        tables = [_read_table(path) for path in paths]
        first_run = profiles[-1].run + 1 if profiles else 0
        runs = _runs([width_mm for _, width_mm, _ in tables])
        profiles += [
            WidthProfile(path.stem, subset.name, *table, run=first_run + run)
            for path, table, run in zip(paths, tables, runs, strict=True)
        ]
    if not profiles:
        raise DataError(f"No width profiles in {folder}: give the folder that holds BridgeS/*.csv and Indoors/*.csv.")
    return profiles


def _runs(widths_mm: list[float]) -> list[int]:
    """Return a run number for each width, where a run is a stretch of consecutive equal widths.

    Each point was photographed about six times in a row, so a new width marks a new point. Neighbouring points of
    equal width share a run, which is the safe side. One odd label between two equal ones is a slip, not a new point.
    """
    settled = list(widths_mm)
    for index in range(1, len(settled) - 1):
        if settled[index - 1] == settled[index + 1]:
            settled[index] = settled[index - 1]
    return np.cumsum(np.diff(settled, prepend=settled[:1]) != 0).tolist()


def _read_table(path: Path) -> tuple[np.ndarray, float, float]:
    try:
        lines = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        names, values, _, grey = filter(None, ([cell.strip() for cell in line if cell.strip()] for line in lines))
        header = dict(zip(map(str.lower, names), values, strict=True))
        # Despite its name, width_m is in millimetres.
        width_mm, mm_per_px = float(header["width_m"]), float(header["mean_res"])
        grey_values = np.array(grey, dtype=float)
    except (KeyError, OSError, ValueError) as error:
        raise DataError(
            f"{path} is not a width profile ({error}). It needs four comma-separated lines: {LAYOUT}."
        ) from error
    if not (0 <= width_mm < np.inf and 0 < mm_per_px < np.inf and np.isfinite(grey_values).all()):
        raise DataError(f"{path} has an impossible width, scale or grey value: correct the file or remove it.")
    return grey_values, width_mm, mm_per_px
