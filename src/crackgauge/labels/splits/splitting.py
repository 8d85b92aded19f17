"""Splits a fixed set to exact shares, and a user's growing set by whole groups, with no copies across splits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from crackgauge.errors import DataError
from crackgauge.labels.checks import CheckedSet
from crackgauge.labels.duplicates import duplicate_pairs, overlapping_pairs
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SPLITS, Sample, content_fingerprint, subset
from crackgauge.labels.settings import SplitSettings
from crackgauge.labels.splits.drawing import PhotoGroup, SplitStore, assign_parts, fold_shares
from crackgauge.labels.splits.groups import Grouping, groupings, members
from crackgauge.storage import fingerprint

_REST = "rest"
_PURPOSES = {"train": "train on", "val": "validate on", "test": "test on"}
_Link = tuple[str, str]  # the names of two photos that show the same surface


@dataclass(frozen=True)
class Splits:
    """The samples of each split. `splits["val"]` is `splits.val`."""

    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...]

    @classmethod
    def of(cls, samples: Sequence[Sample], settings: SplitSettings) -> "Splits":
        """Group samples by the split already assigned to them, keeping at most `max_val` and `max_test` samples."""
        train, val, test = ([sample for sample in samples if sample.split == split] for split in SPLITS)
        return cls(
            tuple(train), subset(val, settings.max_val, settings.seed), subset(test, settings.max_test, settings.seed)
        )

    def __getitem__(self, split: str) -> tuple[Sample, ...]:
        return getattr(self, split)

    def names(self) -> dict[str, list[str]]:
        """List the samples' names for each split."""
        return {split: [sample.name for sample in self[split]] for split in SPLITS}

    def fingerprint(self) -> str:
        """Hash the photos and labels of every split."""
        return fingerprint([content_fingerprint(self[split]) for split in SPLITS])


def _take_parents(families: dict[str, list[Sample]], count: int) -> list[Sample]:
    """Remove and return up to `count` samples from `families`, which maps each parent photo to its crops.

    A parent's crops are taken all together. If none fits in `count`, the parent with the fewest crops is taken.
    """
    taken: list[Sample] = []
    for parent in list(families):
        if len(taken) + len(families[parent]) <= count:
            taken += families.pop(parent)
    if not taken and families:
        taken = families.pop(min(families, key=lambda parent: len(families[parent])))
    return taken


def _with_fold(samples: Sequence[Sample], settings: SplitSettings, folds: int) -> list[Sample]:
    """Return the samples with one fold marked "test", or marked "val" if the set has its own test split."""
    tested = {sample.parent for sample in samples if sample.split == "test"}
    sizes = Counter(sample.parent for sample in samples if sample.parent not in tested)
    if len(sizes) < folds:
        raise DataError(f"{len(sizes)} parent photo(s) are too few for {folds} folds. Lower split.folds.")
    parts = assign_parts([PhotoGroup(*family) for family in sizes.items()], fold_shares(folds), settings.seed)
    own = {parent: ("val" if tested else "test") for parent, part in parts.items() if part == str(settings.fold)}
    return [sample if sample.split == "test" else replace(sample, split=own.get(sample.parent)) for sample in samples]


def split_samples(samples: Sequence[Sample], settings: SplitSettings) -> Splits:
    """Split a set that never changes to exact shares, keeping the crops of each parent photo together.

    The set's own validation and test splits are kept, and any that it lacks is drawn from the other samples. If its own
    splits share a parent photo, only the crops in the held-out split are used.

    Raises:
        DataError: If there are too few parent photos.
    """
    samples = subset(samples, settings.max_photos, settings.seed)
    if settings.folds:
        samples = _with_fold(samples, settings, settings.folds)
    test = [sample for sample in samples if sample.split == "test"]
    held = {sample.parent for sample in test}
    val = [sample for sample in samples if sample.split == "val" and sample.parent not in held]
    held |= {sample.parent for sample in val}

    families: dict[str, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: fingerprint(settings.seed, sample.parent)):
        if sample.parent not in held:
            families[sample.parent].append(sample)
    free = sum(map(len, families.values()))
    test = test or _take_parents(families, round(free * settings.test_share))
    val = val or _take_parents(families, round(free * settings.val_share))
    if not families:
        parents = len({sample.parent for sample in samples})
        raise DataError(
            f"{len(samples)} photos from {parents} parent photo(s) leave none to train on. Names such as wall-1 and "
            "wall-2 count as crops of one parent and stay in one split: add photos, or sort them into train, val "
            "and test folders."
        )
    train = tuple(sample for family in families.values() for sample in family)
    return Splits(train, subset(val, settings.max_val, settings.seed), subset(test, settings.max_test, settings.seed))


def _groups(
    samples: Sequence[Sample], levels: Sequence[Grouping], earlier: Mapping[str, str]
) -> Iterator[tuple[PhotoGroup, list[Sample]]]:
    """Yield each group of photos with its samples, by the first (coarsest) grouping in `levels`.

    A group that earlier runs divided between splits or folds is broken up by the next finer grouping.
    """
    found = members(samples, levels[0]) if levels else {sample.name: [sample] for sample in samples}
    for name, own in found.items():
        if len(parts := {earlier[sample.name] for sample in own if sample.name in earlier}) > 1:
            finer = _groups(own, levels[1:], earlier)
            yield from ((replace(group, name=f"{name}:{group.name}"), few) for group, few in finer)
        else:
            yield (
                PhotoGroup(name, len(own), any(sample.checked.crack_share for sample in own), next(iter(parts), None)),
                own,
            )


@dataclass(frozen=True)
class _SplitDrawer:
    """Draws the splits that the user did not give, by the coarsest grouping that has enough groups."""

    set_name: str
    settings: SplitSettings
    levels: Sequence[Grouping]
    memory: SplitStore
    findings: Findings

    def _parts(self, pool: Sequence[Sample], shares: Mapping[str, float], split: str, stage: str) -> dict[str, str]:
        settings = self.settings
        key = f"{stage}-{fingerprint(self.set_name, settings.seed, settings.group_by, settings.max_photos, shares)}"
        earlier = self.memory.recall(key, pool)
        for depth, level in enumerate(self.levels):
            if len(groups := list(_groups(pool, self.levels[depth:], earlier))) >= len(shares):
                break
            if len(shares) > 2 and len(groups) > 1 and depth == 0 < len(self.levels) - 1:
                raise DataError(
                    f"Grouped by {level.kind}, the photos make {len(groups)} groups, too few for {len(shares)} folds. "
                    f"Set split.folds={len(groups)}, or split.group_by=none."
                )
        else:
            raise DataError(
                f"{len(pool)} photo(s), of which {len(groups)} differ from one another, are too few to train on and "
                f"to {_PURPOSES[split]}. Add photos; if near copies may lie apart, set split.group_by=none."
            )
        why = f" By {self.levels[0].kind} there are too few." if depth else ""
        self.findings.notes.append(f"The {split} split is drawn by {level.kind}, from {len(groups)}.{why}")
        dealt = assign_parts([group for group, _ in groups], shares, (self.settings.seed, split))
        parts = {sample.name: dealt[group.name] for group, own in groups for sample in own}
        self.memory.note(key, pool, parts)
        return parts

    def draw(self, samples: Sequence[Sample], split: str, share: float, is_fold: bool) -> list[Sample]:
        """Move `share` of the samples that are not yet held out, or one fold of them, to `split`."""
        pool, settings = [sample for sample in samples if sample.split in (None, "train")], self.settings
        if is_fold and settings.folds:
            parts, taken = self._parts(pool, fold_shares(settings.folds), split, f"{split}-folds"), str(settings.fold)
        else:
            stage = f"{split}-beside-fold-{settings.fold}-of-{settings.folds}" if settings.folds else split
            parts, taken = self._parts(pool, {_REST: 1 - share, split: share}, split, stage), split
        return [replace(sample, split=split) if parts.get(sample.name) == taken else sample for sample in samples]


def _with_their_groups(samples: Sequence[Sample], levels: Sequence[Grouping], findings: Findings) -> list[Sample]:
    """Give each sample that has no split its group's split, if the user put the rest of the group in one split."""
    placed = {sample.name: sample.split for sample in samples}
    if "train" not in placed.values():  # they named only what is held out, and mean the rest for training
        return list(samples)
    for level in levels:
        parted = []
        for name, own in members(samples, level).items():
            if len(splits := {placed[sample.name] for sample in own} - {None}) == 1:
                placed |= dict.fromkeys((sample.name for sample in own), splits.pop())
            elif splits:
                parted.append(name)
        if parted and level is levels[0] and level is not levels[-1]:
            findings.notes.append(
                f"Your splits divide photos of the same {level.kind}: {findings.listed(parted)}. The splits stand, "
                "but the scores will not tell how the model does on an unseen structure."
            )
    return [replace(sample, split=placed[sample.name]) for sample in samples]


def _named(pairs: Iterable[tuple[int, int]], firsts: Sequence[Sample], seconds: Sequence[Sample]) -> list[_Link]:
    return [(firsts[first].name, seconds[second].name) for first, second in pairs]


def _overlaps_across_splits(
    samples: Sequence[Sample], searched: Sequence[Sample], found: Sequence[_Link], cache: Path | None
) -> Iterator[_Link]:
    """Yield pairs of names of photos that overlap and lie in different splits.

    The photos in `searched` have already been compared with one another, which gave the pairs in `found`. A photo that
    had no overlap there is not compared with them again.
    """
    names = {sample.name for sample in searched}
    alone = names - {name for link in found for name in link}
    for lower_splits, split in ((("train",), "val"), (("train", "val"), "test")):
        rest, held = ([sample for sample in samples if sample.split in own] for own in (lower_splits, (split,)))
        if all(sample.name in names for sample in held):
            rest = [sample for sample in rest if sample.name not in alone]
        yield from _named(overlapping_pairs(rest, held, cache), rest, held)


def _without_leaks(samples: Sequence[Sample], links: Sequence[_Link], findings: Findings) -> list[Sample]:
    """Return the samples without leaks: of two linked photos in different splits, one is dropped, with a warning.

    `links` names photos that show the same surface. Test is kept over validation, and validation over training.
    """
    splits = {sample.name: str(sample.split) for sample in samples}
    leaks = {}
    for link in links:
        lower, higher = sorted(link, key=lambda name: SPLITS.index(splits[name]))
        if splits[lower] != splits[higher]:
            leaks[lower] = f"{lower} ({splits[lower]}) of {higher} ({splits[higher]})"
    if leaks:
        findings.warnings.append(
            f"{len(leaks)} photo(s) are copies or overlapping views of one in another split. They would leak it, so "
            f"they are left out: {findings.listed(list(leaks.values()))}. To keep them, set split.group_by=none."
        )
    return [sample for sample in samples if sample.name not in leaks]


def _check_splits(samples: Sequence[Sample], findings: Findings) -> None:
    cracked = Counter(sample.split for sample in samples if sample.checked.crack_share)
    for split, purpose in _PURPOSES.items():
        if not any(sample.split == split for sample in samples):
            findings.errors.append(f"No photo is left to {purpose}. Add photos, or change the splits.")
        elif not cracked[split]:
            faults = findings.errors if split == "train" else findings.warnings
            faults.append(f"No label of the photos to {purpose} holds a crack. Add some that do.")


def split_checked(checked: CheckedSet, settings: SplitSettings, memory: SplitStore, findings: Findings) -> list[Sample]:
    """Assign each sample of a user's set to a split: the user's own, else an earlier run's, else one at random.

    The random draw keeps related photos, such as those of one structure, together.

    Args:
        checked: The set, from `check_set`.
        settings: The shares, folds, seed and grouping.
        memory: The splits of earlier runs. It receives the new ones.
        findings: Receives notes on how the splits were drawn, and any leaks and errors.

    Returns:
        Every sample that is used, with its split. Copies and overlapping views of a held-out photo are dropped
        if they lie in another split.
    """
    samples = list(subset(checked.samples, settings.max_photos, settings.seed))
    if not any(sample.checked.crack_share for sample in samples):
        raise DataError("No label holds a crack. In a mask, cracks are 1, white or a colour on black.")
    given = {sample.split for sample in samples}
    if given in ({"val"}, {"test"}):
        findings.notes.append(f"Every photo is marked {given.pop()}, so the set is split anew.")
        samples = [replace(sample, split=None) for sample in samples]
    if settings.folds and "test" in given:
        samples = [replace(sample, split="train") if sample.split == "val" else sample for sample in samples]
        given.discard("val")
    minds_leaks = settings.group_by != "none"
    copies = _named(duplicate_pairs(samples), samples, samples) if minds_leaks else []
    samples = _with_their_groups(samples, groupings(samples, checked.groups, copies, settings.group_by), findings)
    is_drawn = minds_leaks and not given >= {"val", "test"}
    pool = [sample for sample in samples if is_drawn and sample.split in (None, "train")]
    overlaps = _named(overlapping_pairs(pool, pool, checked.cache), pool, pool)
    levels = groupings(samples, checked.groups, copies, settings.group_by, overlaps)
    drawer = _SplitDrawer(checked.name, settings, levels, memory, findings)
    val_share = settings.val_share
    if "test" not in given:
        samples = drawer.draw(samples, "test", settings.test_share, is_fold=True)
        val_share /= 1 - settings.test_share
    if "val" not in given:
        samples = drawer.draw(samples, "val", val_share, is_fold="test" in given)
    samples = [replace(sample, split=sample.split or "train") for sample in samples]
    if minds_leaks:
        across = _overlaps_across_splits(samples, pool, overlaps, checked.cache)
        samples = _without_leaks(samples, [*copies, *overlaps, *across], findings)
    _check_splits(samples, findings)
    return samples
