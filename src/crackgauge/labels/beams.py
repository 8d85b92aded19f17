"""Reads a beam test: photos (frames) of concrete beams under load, their masks, and measured crack widths.

FOLDER/frames/BEAM/*.png     FOLDER/masks/BEAM/*.png     FOLDER/widths.csv (or .xlsx)
FOLDER/patches/images/*      FOLDER/patches/masks/*      optional: more patches to train on
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from crackgauge.errors import DataError
from crackgauge.labels.layout import SPLIT_WORDS
from crackgauge.labels.pairing import read_folder
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.labels.sample import Sample, content_fingerprint
from crackgauge.storage import fingerprint
from crackgauge.tables import TableRow, read_table

WIDTHS_TABLE = "widths.csv"
COLUMNS = ("frame", "x", "y", "width_mm", "length_mm", "px_per_mm")
FRAMES_PER_GROUP = 5  # neighbouring frames are near copies, so cross-validation keeps them together


@dataclass(frozen=True)
class WidthPoint:
    """A crack's measured width at one point of a frame, with x and y in pixels."""

    x: float
    y: float
    width_mm: float


@dataclass(frozen=True)
class BeamFrame:
    """One photo of a beam, with its scale, its crack's length and its measured widths."""

    sample: Sample
    beam: str
    group: str
    px_per_mm: float
    length_mm: float
    points: tuple[WidthPoint, ...]

    @property
    def is_test(self) -> bool:
        """Whether the frame is held out for testing."""
        return self.sample.split == "test"


@dataclass(frozen=True)
class Beams:
    """The frames of a beam test, and any extra patches to train on."""

    frames: tuple[BeamFrame, ...]
    patches: tuple[Sample, ...]

    @property
    def names(self) -> list[str]:
        """The beams' names, in order."""
        return list(dict.fromkeys(frame.beam for frame in self.frames))

    def fingerprint(self) -> str:
        """Return one hash of the frames, their masks, their splits and their measurements."""
        return fingerprint(
            [(frame.sample.split, frame.px_per_mm, frame.length_mm, frame.points) for frame in self.frames],
            content_fingerprint(frame.sample for frame in self.frames),
        )


def _frame_key(name: str) -> str:
    """Normalise a frame's name, so that `C1/7`, `c1\\7.PNG` and `frames/C1/7.png` are equal."""
    path = PurePosixPath(name.replace("\\", "/").casefold())
    return f"{path.parent.name}/{path.stem if path.suffix[1:].isalpha() else path.name}"


def _split(rows: list[TableRow], place: int) -> str:
    """Return the split that a frame's table rows state, or else "test" for every fifth frame and "train" for others."""
    split = None
    for row in (row for row in rows if "split" in row.cells):
        said = SPLIT_WORDS.get(row.text("split").casefold())
        if said not in ("train", "test"):
            raise DataError(f"{row.place}: split is train or test, not {row.text('split')!r}.")
        if split not in (None, said):
            raise DataError(f"{row.place}: split is {said}, but {split} in an earlier row of the same frame.")
        split = said
    return split or ("test" if place % FRAMES_PER_GROUP == 2 else "train")


def _frame(sample: Sample, place: int, rows: list[TableRow]) -> BeamFrame:
    beam, first, facts = PurePosixPath(sample.name).parent.name, rows[0], sample.facts
    for row in rows:
        if row.number("px_per_mm") <= 0 or min(row.number("width_mm"), row.number("length_mm")) < 0:
            raise DataError(f"{row.place}: px_per_mm must be above zero, and width_mm and length_mm zero or more.")
        if any(row.number(column) != first.number(column) for column in ("px_per_mm", "length_mm")):
            raise DataError(f"{row.place}: px_per_mm or length_mm differs from line {first.line}, of the same frame.")
        column, line = round(row.number("x")), round(row.number("y"))
        if facts and not (0 <= column < facts.width_px and 0 <= line < facts.height_px):
            raise DataError(f"{row.place}: x and y lie outside the frame's {facts.width_px} x {facts.height_px} px.")
    return BeamFrame(
        replace(sample, parent=sample.name, split=_split(rows, place)),
        beam,
        f"{beam}/{place // FRAMES_PER_GROUP}",
        first.number("px_per_mm"),
        first.number("length_mm"),
        tuple(WidthPoint(row.number("x"), row.number("y"), row.number("width_mm")) for row in rows),
    )


def _widths_table(folder: Path) -> Path:
    csv = folder / WIDTHS_TABLE
    return workbook if not csv.exists() and (workbook := csv.with_suffix(".xlsx")).exists() else csv


def is_beam_test(data: str) -> bool:
    """Tell whether the value of `--data` names a beam test: a folder with a table of measured crack widths."""
    return data not in PUBLIC_SETS and _widths_table(Path(data)).exists()


def read_beams(folder: Path, samples: Sequence[Sample] | None = None) -> Beams:
    """Read a beam test: photos (frames) of beams under load, each joined to its rows in the table of crack widths.

    Args:
        folder: The beam test. Its table has a row for each measured point in each frame.
        samples: The folder's samples, if they have been read already.

    Raises:
        DataError: If the table and the frames disagree, or leave nothing to train or to test on.
    """
    rows: dict[str, list[TableRow]] = defaultdict(list)
    table = _widths_table(folder)
    for row in read_table(table, COLUMNS, ("split",)):
        rows[_frame_key(row.text("frame"))].append(row)
    samples = samples or read_folder(folder)
    patches = [replace(sample, split=None) for sample in samples if sample.name.casefold().startswith("patches/")]
    frames: list[BeamFrame] = []
    places: dict[Path, int] = defaultdict(int)
    for sample in (sample for sample in samples if sample.name.casefold().startswith("frames/")):
        if not (own_rows := rows.pop(_frame_key(sample.name), None)):
            raise DataError(
                f"{table.name} has no row for {sample.name}. Add one for each location, or take the frame out."
            )
        frames.append(_frame(sample, places[Path(sample.name).parent], own_rows))
        places[Path(sample.name).parent] += 1
    if rows:
        stray = next(iter(rows.values()))[0]
        raise DataError(
            f"{stray.place} names {stray.text('frame')}, which is not in {folder / 'frames'}. Write it as BEAM/FILE."
        )
    if len({frame.is_test for frame in frames}) < 2:
        raise DataError(f"{folder} needs frames to train on and frames to test. Add frames, or a split column.")
    return Beams(tuple(frames), tuple(patches))
