"""Deals groups of photos to parts by a hash of each group's name, so that no group's lot depends on the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from crackgauge.errors import DataError
from crackgauge.labels.sample import Sample
from crackgauge.storage import FINGERPRINT_DIGITS, fingerprint, read_json, write_json

_LEAST_OF_MAJOR, _LEAST_OF_FOLD, _LEAST_OF_MINOR = 0.85, 0.75, 0.3  # of a part's share
_SMALL_GROUP_SHARE = 0.07  # a set of such groups is left to the hash, which needs no memory of earlier runs


@dataclass(frozen=True)
class PhotoGroup:
    name: str
    photos: int
    has_crack: bool = True
    part: str | None = None  # where an earlier run put it


def fold_shares(folds: int) -> dict[str, float]:
    return {str(fold): 1 / folds for fold in range(folds)}


def _are_folds(shares: Mapping[str, float]) -> bool:
    return len(set(shares.values())) == 1


def _least(shares: Mapping[str, float], photos: int) -> dict[str, float]:
    are_folds = _are_folds(shares)
    return {
        part: photos * share * (_LEAST_OF_FOLD if are_folds else _LEAST_OF_MAJOR if share > 0.5 else _LEAST_OF_MINOR)
        for part, share in shares.items()
    }


def _even_out(groups: Sequence[PhotoGroup], parts: dict[str, str], least: Mapping[str, float]) -> None:
    """Moves one new group at a time, for as long as that brings the parts nearer to the least that each should hold."""
    sizes = Counter[str]()
    for group in groups:
        sizes[parts[group.name]] += group.photos

    def relief(part: str, change: int) -> float:
        lack = least[part] - sizes[part]
        return max(lack, 0) - max(lack - change, 0)

    def gain(move: tuple[PhotoGroup, str]) -> tuple[float, int]:
        """Among equals, the smallest group moves."""
        group, part = move
        return round(relief(part, group.photos) + relief(parts[group.name], -group.photos), 6), -group.photos

    new = [group for group in groups if group.part is None]
    while short := [part for part in least if sizes[part] < least[part]]:
        moves = ((group, part) for group in new for part in short if part != parts[group.name])
        best = max(moves, key=gain, default=None)
        if best is None or gain(best)[0] <= 0:
            return
        group, part = best
        sizes.update({parts[group.name]: -group.photos, part: group.photos})
        parts[group.name] = part


def _fill(groups: Sequence[PhotoGroup], parts: dict[str, str], wanted: Sequence[str]) -> None:
    """Gives a part that has none of `groups` the smallest that another can spare, a new one if there is any."""
    for part in wanted:
        counts = Counter(parts[group.name] for group in groups)
        if not counts[part] and (spare := [group for group in groups if counts[parts[group.name]] > 1]):
            parts[min(spare, key=lambda group: (group.part is not None, group.photos)).name] = part


def deal(groups: Sequence[PhotoGroup], shares: Mapping[str, float], salt: object) -> dict[str, str]:
    """The part of each group. With few groups a hash leaves parts empty or lopsided, which is then put right."""
    lots = {group.name: int(fingerprint(salt, group.name), 16) / 16**FINGERPRINT_DIGITS for group in groups}
    groups = sorted(groups, key=lambda group: lots[group.name])
    names, limits = list(shares), list(accumulate(shares.values()))
    parts = {
        group.name: group.part or names[sum(lots[group.name] >= limit for limit in limits[:-1])] for group in groups
    }
    photos = sum(group.photos for group in groups)
    if _are_folds(shares) or max(group.photos for group in groups) > _SMALL_GROUP_SHARE * photos:
        _even_out(groups, parts, _least(shares, photos))
    _fill([group for group in groups if group.has_crack and group.part is None], parts, _lacking_cracks(groups, names))
    _fill(groups, parts, names)
    return parts


def _lacking_cracks(groups: Sequence[PhotoGroup], parts: Sequence[str]) -> list[str]:
    settled = {group.part for group in groups if group.has_crack}
    return [part for part in parts if part not in settled]


def _aliases(sample: Sample) -> tuple[str, ...]:
    return f"{sample.checked.photo_digest} {sample.name}", sample.checked.photo_digest, sample.name


@dataclass(frozen=True)
class SplitStore:
    """Where earlier runs put each photo, by its content and by its name, so that either may change."""

    folder: Path
    is_kept: bool = True  # False only looks

    def recall(self, key: str, samples: Sequence[Sample]) -> dict[str, str]:
        known = self._read(key)
        found = {sample.name: next(filter(None, map(known.get, _aliases(sample))), None) for sample in samples}
        return {name: part for name, part in found.items() if part}

    def note(self, key: str, samples: Sequence[Sample], parts: Mapping[str, str]) -> None:
        known = self._read(key)
        new = {name: parts[sample.name] for sample in samples for name in _aliases(sample)}
        if self.is_kept and known | new != known:
            write_json(self.folder / f"{key}.json", known | new)

    def _read(self, key: str) -> dict[str, str]:
        path = self.folder / f"{key}.json"
        try:
            return read_json(path) if path.exists() else {}
        except ValueError:
            raise DataError(f"{path} is damaged. Delete it, and the splits are drawn anew.") from None
