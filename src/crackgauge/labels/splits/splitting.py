"""Three splits, and how a set that never grows is split: to exact shares, with one photo's crops together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from crackgauge.errors import DataError
from crackgauge.labels.checks import CheckedSet
from crackgauge.labels.duplicates import copy_pairs
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SPLITS, Sample, content_fingerprint, subset
from crackgauge.labels.settings import SplitSettings
from crackgauge.labels.splits.drawing import PhotoGroup, SplitStore, deal, fold_shares
from crackgauge.labels.splits.groups import Grouping, groupings, members
from crackgauge.storage import fingerprint


@dataclass(frozen=True)
class Splits:
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...]

    @classmethod
    def of(cls, samples: Sequence[Sample], rule: SplitSettings) -> "Splits":
        """Of samples that each have their split."""
        train, val, test = ([sample for sample in samples if sample.split == split] for split in SPLITS)
        return cls(tuple(train), subset(val, rule.max_val, rule.seed), subset(test, rule.max_test, rule.seed))

    def __getitem__(self, split: str) -> tuple[Sample, ...]:
        return getattr(self, split)

    def names(self) -> dict[str, list[str]]:
        return {split: [sample.name for sample in self[split]] for split in SPLITS}

    def fingerprint(self) -> str:
        return fingerprint([content_fingerprint(self[split]) for split in SPLITS])


def _take_parents(families: dict[str, list[Sample]], count: int) -> list[Sample]:
    """Removes whole families that add up to `count` samples, or as near below as they come, but at least one."""
    taken: list[Sample] = []
    for parent in list(families):
        if len(taken) + len(families[parent]) <= count:
            taken += families.pop(parent)
    if not taken and families:
        taken = families.pop(min(families, key=lambda parent: len(families[parent])))
    return taken


def _with_fold(samples: Sequence[Sample], rule: SplitSettings, folds: int) -> list[Sample]:
    """The fold is tested, or validated on where the set has a test split of its own."""
    tested = {sample.parent for sample in samples if sample.split == "test"}
    sizes = Counter(sample.parent for sample in samples if sample.parent not in tested)
    if len(sizes) < folds:
        raise DataError(f"{len(sizes)} parent photo(s) are too few for {folds} folds. Lower split.folds.")
    parts = deal([PhotoGroup(*family) for family in sizes.items()], fold_shares(folds), rule.seed)
    own = {parent: ("val" if tested else "test") for parent, part in parts.items() if part == str(rule.fold)}
    return [sample if sample.split == "test" else replace(sample, split=own.get(sample.parent)) for sample in samples]


def split_samples(samples: Sequence[Sample], rule: SplitSettings) -> Splits:
    """Keeps the set's own validation and test splits, and draws those that it lacks from the rest.

    Where a set's own splits share a parent, its crops stay in the split that is tested and leave the other.
    """
    samples = subset(samples, rule.max_photos, rule.seed)
    if rule.folds:
        samples = _with_fold(samples, rule, rule.folds)
    test = [sample for sample in samples if sample.split == "test"]
    held = {sample.parent for sample in test}
    val = [sample for sample in samples if sample.split == "val" and sample.parent not in held]
    held |= {sample.parent for sample in val}

    families: dict[str, list[Sample]] = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: fingerprint(rule.seed, sample.parent)):
        if sample.parent not in held:
            families[sample.parent].append(sample)
    free = sum(map(len, families.values()))
    test = test or _take_parents(families, round(free * rule.test_share))
    val = val or _take_parents(families, round(free * rule.val_share))
    if not families:
        parents = len({sample.parent for sample in samples})
        raise DataError(
            f"{len(samples)} photos from {parents} parent photo(s) leave none to train on. Names such as wall-1 and "
            "wall-2 count as crops of one parent and stay in one split: add photos, or sort them into train, val "
            "and test folders."
        )
    train = tuple(sample for family in families.values() for sample in family)
    return Splits(train, subset(val, rule.max_val, rule.seed), subset(test, rule.max_test, rule.seed))


_REST = "rest"
_PURPOSES = {"train": "train on", "val": "validate on", "test": "test on"}


def _groups(
    samples: Sequence[Sample], levels: Sequence[Grouping], earlier: Mapping[str, str]
) -> Iterator[tuple[PhotoGroup, list[Sample]]]:
    """A group that earlier runs have parted, before it was known to be one, falls into its finer groups."""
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
class _Drawer:
    set_name: str
    rule: SplitSettings
    levels: Sequence[Grouping]
    memory: SplitStore
    findings: Findings

    def _parts(self, pool: Sequence[Sample], shares: Mapping[str, float], split: str, stage: str) -> dict[str, str]:
        key = f"{stage}-{fingerprint(self.set_name, self.rule.seed, self.rule.group_by, self.rule.max_photos, shares)}"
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
        dealt = deal([group for group, _ in groups], shares, (self.rule.seed, split))
        parts = {sample.name: dealt[group.name] for group, own in groups for sample in own}
        self.memory.note(key, pool, parts)
        return parts

    def draw(self, samples: Sequence[Sample], split: str, share: float, is_fold: bool) -> list[Sample]:
        """Gives `split` its share of those that are not held out yet."""
        pool, rule = [sample for sample in samples if sample.split in (None, "train")], self.rule
        if is_fold and rule.folds:
            parts, taken = self._parts(pool, fold_shares(rule.folds), split, f"{split}-folds"), str(rule.fold)
        else:
            stage = f"{split}-beside-fold-{rule.fold}-of-{rule.folds}" if rule.folds else split
            parts, taken = self._parts(pool, {_REST: 1 - share, split: share}, split, stage), split
        return [replace(sample, split=split) if parts.get(sample.name) == taken else sample for sample in samples]


def _with_their_groups(samples: Sequence[Sample], levels: Sequence[Grouping], findings: Findings) -> list[Sample]:
    """A photo that the user did not place joins its group, if they placed all the rest of that in one split."""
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
                f"By {level.kind}, your splits part what belongs together: {findings.listed(parted)}. They are kept, "
                "but the scores will not tell how the model does on what it has never seen."
            )
    return [replace(sample, split=placed[sample.name]) for sample in samples]


def _without_leaks(samples: Sequence[Sample], copies: Sequence[tuple[str, str]], findings: Findings) -> list[Sample]:
    """Of two copies in different splits, the one that is held out further stays."""
    splits = {sample.name: sample.split or "train" for sample in samples}
    leaks = {}
    for pair in copies:
        lower, higher = sorted(pair, key=lambda name: SPLITS.index(splits[name]))
        if splits[lower] != splits[higher]:
            leaks[lower] = f"{lower} ({splits[lower]}) of {higher} ({splits[higher]})"
    if leaks:
        findings.warnings.append(
            f"{len(leaks)} photo(s) are near-duplicates of one in another split, and are left out: "
            f"{findings.listed(list(leaks.values()))}. To keep them, set split.group_by=none."
        )
    return [replace(sample, split=splits[sample.name]) for sample in samples if sample.name not in leaks]


def _judge(samples: Sequence[Sample], findings: Findings) -> None:
    cracked = Counter(sample.split for sample in samples if sample.checked.crack_share)
    for split, purpose in _PURPOSES.items():
        if not any(sample.split == split for sample in samples):
            findings.errors.append(f"No photo is left to {purpose}. Add photos, or change the splits.")
        elif not cracked[split]:
            faults = findings.errors if split == "train" else findings.warnings
            faults.append(f"No label of the photos to {purpose} holds a crack. Add some that do.")


def split_checked(checked: CheckedSet, rule: SplitSettings, memory: SplitStore, findings: Findings) -> list[Sample]:
    """Every sample that is used, with its split."""
    samples = list(subset(checked.samples, rule.max_photos, rule.seed))
    if not any(sample.checked.crack_share for sample in samples):
        raise DataError("No label holds a crack. In a mask, cracks are 1, white or a colour on black.")
    given = {sample.split for sample in samples}
    if given in ({"val"}, {"test"}):
        findings.notes.append(f"Every photo is marked {given.pop()}, so the set is split anew.")
        samples = [replace(sample, split=None) for sample in samples]
    if rule.folds and "test" in given:
        samples = [replace(sample, split="train") if sample.split == "val" else sample for sample in samples]
        given.discard("val")
    pairs = [] if rule.group_by == "none" else copy_pairs(samples)
    copies = [(samples[first].name, samples[second].name) for first, second in pairs]
    levels = groupings(samples, checked.groups, copies, rule.group_by)
    samples = _with_their_groups(samples, levels, findings)
    drawer = _Drawer(checked.name, rule, levels, memory, findings)
    val_share = rule.val_share
    if "test" not in given:
        samples = drawer.draw(samples, "test", rule.test_share, is_fold=True)
        val_share /= 1 - rule.test_share
    if "val" not in given:
        samples = drawer.draw(samples, "val", val_share, is_fold="test" in given)
    samples = _without_leaks(samples, copies, findings)
    _judge(samples, findings)
    return samples
