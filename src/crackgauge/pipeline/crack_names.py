"""The lifelong names of cracks, stored as lines on each photo.

`compare` gives the names. A crack takes the name of the lines that it runs along whenever its result is read, so the
name outlasts a new model or a correction, both of which number the cracks anew.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from crackgauge.errors import SettingsError
from crackgauge.geometry.polyline import polyline_length, resample, unit_tangents
from crackgauge.results import CrackResult, PhotoResult
from crackgauge.storage import fingerprint, read_json

CRACK_NAMES = "crack-names"  # the folder that holds them
NAME_PREFIX = "C"
STEP_PX = 3  # between the points at which lines are compared
# Two lines are one where they lie within this many pixels plus half the crack's width, and point the same way.
_REACH_PX, _LEAST_COSINE = 6.0, 0.5
_MOST = 0.5


@dataclass(frozen=True, eq=False)
class NamedLine:
    """A stretch of a named crack in one photo. It stays there even if the model no longer finds the crack.

    Attributes:
        name: The crack's name, such as "C12".
        token: A hash of where the name was first given. It tells apart equal names from two separate registers.
        points: The (N, 2) pixels of the line.
    """

    name: str
    token: str
    points: np.ndarray = field(repr=False)


def name_number(name: str) -> int:
    """Return the number in a crack's name. The lower the number, the earlier the name was given."""
    return int(name.removeprefix(NAME_PREFIX))


def oldest_first(names: Iterable[str | None]) -> tuple[str, ...]:
    """Return each of these cracks' names once, the oldest first. Cracks that have joined go by the oldest."""
    return tuple(sorted({name for name in names if name}, key=name_number))


def names_file(folder: Path, pixels: str | None) -> Path:
    """Return the file in which a folder keeps the named lines of the photo whose pixels have this hash."""
    return folder / CRACK_NAMES / f"{fingerprint(pixels)}.json"


def read_named_lines(file: Path) -> list[NamedLine]:
    """Read a photo's named lines. A photo that was never compared has none."""
    try:
        stored = read_json(file)["lines"]
        lines = [NamedLine(line["name"], line["token"], np.array(line["points"], float)) for line in stored]
        oldest_first(line.name for line in lines)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SettingsError(
            f"{file} is damaged. Delete it and run `crackgauge compare` again, which restores the cracks' names."
        ) from None
    return lines


def sampled(lines: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points about `STEP_PX` apart along some lines, each with its direction and the index of its line."""
    even = [resample(line, STEP_PX) for line in lines]
    index = np.repeat(np.arange(len(even)), list(map(len, even)))
    return np.concatenate(even), np.concatenate([*map(unit_tangents, even)]), index


def reach_px(crack: CrackResult) -> float:
    """Return how far from a crack's centreline a line may lie and still be the same crack."""
    return _REACH_PX + crack.width_mean_px / 2


def names_along(cracks: Sequence[CrackResult], lines: Sequence[NamedLine]) -> list[tuple[str, ...]]:
    """Return the names that each of a photo's cracks has by these lines, the oldest first.

    A name applies if its lines cover most of the crack, or if a graded crack covers most of its lines. So all the
    pieces of a broken crack get its name, and two cracks that have joined keep both names.
    """
    if not cracks or not lines:
        return [()] * len(cracks)
    from scipy.spatial import KDTree  # SciPy is slow to import

    on_cracks, crack_directions, branch = sampled([branch for crack in cracks for branch in crack.branches])
    crack_at = np.repeat(np.arange(len(cracks)), [len(crack.branches) for crack in cracks])[branch]
    points, directions, line_at = sampled([line.points for line in lines])
    distance_px, nearest = KDTree(on_cracks).query(points)
    is_along = distance_px < np.array(list(map(reach_px, cracks)))[crack_at[nearest]]
    is_along &= np.abs((directions * crack_directions[nearest]).sum(axis=1)) > _LEAST_COSINE

    lengths_px = np.array([polyline_length(line.points) for line in lines])
    steps_px = lengths_px / np.bincount(line_at)
    named_px, shared_px = defaultdict[str, float](float), defaultdict[tuple[int, str], float](float)
    for line, length_px in zip(lines, lengths_px.tolist(), strict=True):
        named_px[line.name] += length_px
    meetings, counts = np.unique(np.column_stack([crack_at[nearest], line_at])[is_along], axis=0, return_counts=True)
    for (crack, line_index), count in zip(meetings.tolist(), counts.tolist(), strict=True):
        shared_px[crack, lines[line_index].name] += count * steps_px[line_index]
    names: list[list[str]] = [[] for _ in cracks]
    for (crack, name), length_px in shared_px.items():
        # A candidate may be a long joint or stain that merely passes over a short crack.
        if length_px >= _MOST * min(cracks[crack].length_px, np.inf if cracks[crack].candidate else named_px[name]):
            names[crack].append(name)
    return list(map(oldest_first, names))


def with_names(result: PhotoResult, lines: Sequence[NamedLine]) -> PhotoResult:
    """Return a photo's result in which each crack and candidate has the names that these lines give it, or none."""
    if not lines and not any(crack.name for crack in result.all_cracks):
        return result
    named = tuple(
        replace(crack, name=next(iter(names), None), other_names=names[1:])
        for crack, names in zip(result.all_cracks, names_along(result.all_cracks, lines), strict=True)
    )
    return replace(result, cracks=named[: len(result.cracks)], candidates=named[len(result.cracks) :])
