"""Assigns groups of photos to splits or folds at random, and remembers the result.

A "part" here is one split or one fold. A group's part follows from a hash of its name, so adding other groups seldom
moves it. `SplitStore` records earlier assignments, to hold groups in place in the remaining cases.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from crackgauge.errors import DataError
from crackgauge.labels.sample import Sample
from crackgauge.storage import FINGERPRINT_DIGITS, fingerprint, read_json, write_json

_LEAST_OF_MAJOR, _LEAST_OF_FOLD, _LEAST_OF_MINOR = 0.85, 0.75, 0.3  # minimum sizes, relative to a part's share
_SMALL_GROUP_SHARE = 0.07  # if no group is larger, the hash alone is even enough


@dataclass(frozen=True)
class PhotoGroup:
    """A group of photos that must all go to the same split or fold (`part`). `photos` is their count."""

    name: str
    photos: int
    has_crack: bool = True
    part: str | None = None  # the split or fold in which an earlier run put the group


def fold_shares(folds: int) -> dict[str, float]:
    """Map each cross-validation fold's name ("0", "1", ...) to an equal share of the photos."""
    return {str(fold): 1 / folds for fold in range(folds)}


def _are_folds(shares: Mapping[str, float]) -> bool:
    return len(set(shares.values())) == 1


def _minimum_sizes(shares: Mapping[str, float], photos: int) -> dict[str, float]:
    are_folds = _are_folds(shares)
    return {
        part: photos * share * (_LEAST_OF_FOLD if are_folds else _LEAST_OF_MAJOR if share > 0.5 else _LEAST_OF_MINOR)
        for part, share in shares.items()
    }


def _rebalance(groups: Sequence[PhotoGroup], parts: dict[str, str], least: Mapping[str, float]) -> None:
    """Bring splits or folds nearer to their minimum sizes (`least`), by moving groups that no earlier run placed.

    `parts` maps each group's name to its split or fold, and is changed in place.
    """
    sizes = Counter[str]()
    for group in groups:
        sizes[parts[group.name]] += group.photos

    def relief(part: str, change: int) -> float:
        lack = least[part] - sizes[part]
        return max(lack, 0) - max(lack - change, 0)

    def gain(move: tuple[PhotoGroup, str]) -> tuple[float, int]:
        """Rank a move by how far it cuts the shortfall below the minimum sizes. On ties, the smallest group wins."""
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


def _fill_empty_parts(groups: Sequence[PhotoGroup], parts: dict[str, str], wanted: Sequence[str]) -> None:
    """Move one of `groups` into each split or fold in `wanted` that has none of them, changing `parts` in place.

    The smallest group that another split can spare is moved, preferring one that no earlier run placed.
    """
    for part in wanted:
        counts = Counter(parts[group.name] for group in groups)
        if not counts[part] and (spare := [group for group in groups if counts[parts[group.name]] > 1]):
            parts[min(spare, key=lambda group: (group.part is not None, group.photos)).name] = part


def assign_parts(groups: Sequence[PhotoGroup], shares: Mapping[str, float], salt: object) -> dict[str, str]:
    """Assign each group of photos to a split or fold (its part) by a hash of its name, then top up small parts.

    Args:
        groups: The groups. Those that already have a part keep it.
        shares: Each part's share of the photos. They add up to 1.
        salt: Seeds the hash.

    Returns:
        The part for each group's name.
    """
    lots = {group.name: int(fingerprint(salt, group.name), 16) / 16**FINGERPRINT_DIGITS for group in groups}
    groups = sorted(groups, key=lambda group: lots[group.name])
    names, limits = list(shares), list(accumulate(shares.values()))
    parts = {
        group.name: group.part or names[sum(lots[group.name] >= limit for limit in limits[:-1])] for group in groups
    }
    photos = sum(group.photos for group in groups)
    if _are_folds(shares) or max(group.photos for group in groups) > _SMALL_GROUP_SHARE * photos:
        _rebalance(groups, parts, _minimum_sizes(shares, photos))
    _fill_empty_parts(
        [group for group in groups if group.has_crack and group.part is None], parts, _lacking_cracks(groups, names)
    )
    _fill_empty_parts(groups, parts, names)
    return parts


def _lacking_cracks(groups: Sequence[PhotoGroup], parts: Sequence[str]) -> list[str]:
    settled = {group.part for group in groups if group.has_crack}
    return [part for part in parts if part not in settled]


def _aliases(sample: Sample) -> tuple[str, ...]:
    return f"{sample.checked.photo_digest} {sample.name}", sample.checked.photo_digest, sample.name


@dataclass(frozen=True)
class SplitStore:
    """Stores the split or fold that earlier runs gave each photo.

    A photo is recognised by its content or by its name, so it may be either renamed or edited.
    """

    folder: Path
    is_kept: bool = True  # if False, the store is only read

    def recall(self, key: str, samples: Sequence[Sample]) -> dict[str, str]:
        """Map each sample's name to its split or fold in the assignment stored as `key`, omitting new samples."""
        known = self._read(key)
        found = {sample.name: next(filter(None, map(known.get, _aliases(sample))), None) for sample in samples}
        return {name: part for name, part in found.items() if part}

    def note(self, key: str, samples: Sequence[Sample], parts: Mapping[str, str]) -> None:
        """Add each sample's split or fold, from `parts`, to the assignment stored as `key`."""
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
