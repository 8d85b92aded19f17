"""Gives each graded crack a name for life, and carries the names from each visit's photos into the next one's.

Names are lines on a photo (see `pipeline.crack_names`). Each visit's results folder keeps those of its own photos, and
of any visit that cannot be written to. The comparison's folder keeps a copy of them all, so any one may be lost.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.families import join_cracks
from crackgauge.change.pairs import PairResult, lie_inside
from crackgauge.change.visits import CrackKey, PhotoKey, VisitPhotos
from crackgauge.geometry.polyline import resample, runs
from crackgauge.pipeline.crack_names import (
    CRACK_NAMES,
    NAME_PREFIX,
    STEP_PX,
    NamedLine,
    name_number,
    names_along,
    names_file,
    oldest_first,
    reach_px,
    read_named_lines,
    sampled,
    with_names,
)
from crackgauge.results import CrackResult, PhotoResult
from crackgauge.storage import fingerprint, is_writable, read_json, write_bytes

_LAST_NUMBER = "last-number.json"
_SAME_LINE_PX = 8  # a line this near to one of the same name adds nothing to it
_FEWEST_POINTS = 5  # of a stretch that is added to a line
_SIMPLIFIED_PX = 0.7
_LISTED_RENAMINGS = 8


def _beyond(lines: Iterable[np.ndarray], known: Sequence[NamedLine], within_px: float) -> Iterator[np.ndarray]:
    """Yield the stretches of some lines that lie away from the `known` lines, each with as few points as it needs."""
    tree = KDTree(sampled([line.points for line in known])[0]) if known else None
    for points in (resample(line, STEP_PX) for line in lines):
        for run in runs(tree.query(points)[0] > within_px) if tree else [slice(0, len(points))]:
            if run.stop - run.start >= min(_FEWEST_POINTS, len(points)):
                simplified = cv2.approxPolyDP(points[run].astype(np.float32), _SIMPLIFIED_PX, False)
                if len(simplified) > 1:
                    yield simplified[:, 0].astype(float).round(1)


def _last_number(folder: Path) -> int:
    with suppress(OSError, ValueError, TypeError):
        return int(read_json(folder / CRACK_NAMES / _LAST_NUMBER))
    return 0


def _write_if_changed(file: Path, value: object) -> None:
    content = json.dumps(value, separators=(",", ":")).encode()
    if not file.is_file() or file.read_bytes() != content:
        write_bytes(file, content, durable=True)


class Naming:
    """Names the cracks of all visits, and puts the names into the visits' results in memory.

    Args:
        visits: The visits in order.
        pairs: Their compared pairs of photos.
        own_folder: The comparison's own store of names, if it has one.

    Attributes:
        warnings: Sentences for the user about names that had to change.
    """

    def __init__(self, visits: Sequence[VisitPhotos], pairs: Sequence[PairResult], own_folder: Path | None) -> None:
        self._visits, self._own_folder = visits, own_folder
        self._lines: dict[str, list[NamedLine]] = {}  # by the hash of a photo's pixels
        self._tokens: dict[str, str] = {}
        self._last_number = 0
        clashing = self._load()
        pairs_into = defaultdict(list)
        for paired in pairs:
            pairs_into[paired.pair.after_visit].append(paired)

        # A visit that is put in front of named ones takes their names for the cracks that it shares with them.
        later_names = {pixels: list(lines) for pixels, lines in self._lines.items()}
        for visit in visits[::-1]:
            for paired in pairs_into[visit.number]:
                if not all(crack.name for crack in self._named(paired.photos[0]).cracks):
                    self._carry(later_names, paired, forwards=False)
        for visit in visits:
            for paired in pairs_into[visit.number]:
                self._carry(self._lines, paired, forwards=True)
            self._name_cracks(visit, pairs_into[visit.number], later_names)
        self.warnings = self._renamings(clashing)

    def _load(self) -> dict[PhotoKey, list[NamedLine]]:
        """Read the stored names, and return the lines whose name an earlier visit's register gave to another crack."""
        clashing: dict[PhotoKey, list[NamedLine]] = defaultdict(list)
        folders = [*filter(None, [*(visit.folder for visit in self._visits), self._own_folder])]
        used = {visit.folder for visit in self._visits if visit.folder}
        for visit in self._visits:
            for file, pixels in visit.pixels.items():
                found = {}
                for folder in folders:
                    for line in read_named_lines(names_file(folder, pixels)):
                        found[line.name, line.token, line.points.tobytes()] = line
                        used.add(folder)
                self._lines[pixels] = []
                for line in found.values():
                    is_own = self._tokens.setdefault(line.name, line.token) == line.token
                    (self._lines[pixels] if is_own else clashing[PhotoKey(visit.number, file)]).append(line)
        self._last_number = max([0, *map(name_number, self._tokens), *map(_last_number, used)])
        return clashing

    def _named(self, photo: PhotoKey) -> PhotoResult:
        visit = self._visits[photo.visit - 1]
        return with_names(visit.results[photo.file], self._lines[visit.pixels[photo.file]])

    def _carry(self, lines: dict[str, list[NamedLine]], paired: PairResult, forwards: bool) -> None:
        """Add the named lines of one photo of a pair to those of the other, whether or not it shows a crack there."""
        source, target = paired.photos if forwards else paired.photos[::-1]
        given, held = (lines[self._visits[photo.visit - 1].pixels[photo.file]] for photo in (source, target))
        if not given or given is held:
            return
        points, _, line_at = sampled([line.points for line in given])
        points = paired.carry(points, forwards)
        is_inside = lie_inside(points, self._visits[target.visit - 1].results[target.file].size_px)
        arriving: dict[str, list[np.ndarray]] = defaultdict(list)
        for index in np.unique(line_at[is_inside]).tolist():
            arriving[given[index].name] += (points[run] for run in runs(is_inside & (line_at == index)))
        for name, stretches in arriving.items():
            added = _beyond(stretches, [line for line in held if line.name == name], _SAME_LINE_PX)
            held += [NamedLine(name, self._tokens[name], stretch) for stretch in added]

    def _name_cracks(
        self, visit: VisitPhotos, pairs: Sequence[PairResult], later_names: dict[str, list[NamedLine]]
    ) -> None:
        """Name a visit's graded cracks, the longest first, and extend the named lines along them."""
        self._apply(visit)
        hints = {
            key: names
            for file, result in visit.results.items()
            if not all(crack.name for crack in result.cracks)
            for key, names in zip(
                visit.keys(file), names_along(result.all_cracks, later_names[visit.pixels[file]]), strict=True
            )
        }

        def crack(key: CrackKey) -> CrackResult:
            return self._visits[key.visit - 1].cracks[key]

        groups = join_cracks([visit], (change for paired in pairs for change in paired.cracks))
        graded = {key for key, each in visit.cracks.items() if not each.candidate}
        chosen: dict[CrackKey, str] = {}
        for group in sorted(groups, key=lambda group: -sum(crack(key).length_px for key in group if key in graded)):
            if own := [key for key in group if key in graded]:
                known = oldest_first(crack(key).name for key in group)
                known = known or oldest_first(name for key in own for name in hints.get(key, ()))
                name = known[0] if known else self._new_name(visit.pixels[own[0].file], crack(own[0]).width_max_at)
                chosen |= {key: crack(key).name or name for key in own}
        # A map's crack goes by the oldest name of its photos' cracks, and so must each of those.
        on_map = defaultdict(list)
        for key in chosen:
            for map_crack in (visit.map_cracks or {}).get(key, ()):
                on_map[map_crack.id].append(key)
        for keys in on_map.values():
            chosen |= dict.fromkeys(keys, oldest_first(chosen[key] for key in keys)[0])
        for key, name in chosen.items():
            lines = self._lines[visit.pixels[key.file]]
            added = _beyond(crack(key).branches, lines if crack(key).name == name else [], reach_px(crack(key)))
            lines += [NamedLine(name, self._tokens[name], stretch) for stretch in added]
        self._apply(visit)

    def _apply(self, visit: VisitPhotos) -> None:
        for file, pixels in visit.pixels.items():
            visit.add(self._named(PhotoKey(visit.number, file)), pixels)

    def _new_name(self, pixels: str, at: tuple[float, float]) -> str:
        self._last_number += 1
        name = f"{NAME_PREFIX}{self._last_number}"
        self._tokens[name] = fingerprint(pixels, at)[:8]
        return name

    def _renamings(self, clashing: dict[PhotoKey, list[NamedLine]]) -> list[str]:
        renamed: dict[int, dict[str, str]] = defaultdict(dict)
        for photo, lines in clashing.items():
            cracks = self._visits[photo.visit - 1].results[photo.file].cracks
            for crack, old_names in zip(cracks, names_along(cracks, lines), strict=True):
                for old in set(old_names) - {crack.name, *crack.other_names}:
                    renamed[photo.visit][old] = f"{old} is now {crack.name}"
        return [
            f"Visit {number} was named in a separate comparison, whose names an earlier visit uses for other cracks. "
            f"So there {', '.join(names[old] for old in oldest_first(names)[:_LISTED_RENAMINGS])}"
            + (f", and {len(names) - _LISTED_RENAMINGS} more have changed." if len(names) > _LISTED_RENAMINGS else ".")
            for number, names in renamed.items()
        ]

    def save(self) -> list[VisitPhotos]:
        """Store the names, and return the visits whose results folders could not take them."""
        folder_visits = [visit for visit in self._visits if visit.folder]
        self._store(self._own_folder, self._visits)
        read_only = [visit for visit in folder_visits if not self._try_to_store(visit, [visit])]
        for visit in folder_visits if read_only else ():
            self._try_to_store(visit, read_only)
        return read_only

    def _try_to_store(self, into: VisitPhotos, visits: Sequence[VisitPhotos]) -> bool:
        with suppress(OSError):
            if into.folder and is_writable(into.folder):
                self._store(into.folder, visits)
                return True
        return False

    def _store(self, folder: Path | None, visits: Sequence[VisitPhotos]) -> None:
        if folder is None:
            return
        # The number comes first, so that a run which is cut short can never hand out a name twice.
        _write_if_changed(folder / CRACK_NAMES / _LAST_NUMBER, self._last_number)
        for pixels in {pixels for visit in visits for pixels in visit.pixels.values()}:
            if (lines := self._lines[pixels]) or names_file(folder, pixels).exists():
                records = sorted((line.name, line.token, line.points.tolist()) for line in lines)
                stored = [dict(zip(("name", "token", "points"), record, strict=True)) for record in records]
                _write_if_changed(names_file(folder, pixels), {"format": 1, "lines": stored})
