"""Finds the photos that must stay in one split: those of one structure, crops of one photo, and copies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from crackgauge.errors import DataError
from crackgauge.labels.layout import canonical_name, common_prefix_length, subfolders
from crackgauge.labels.sample import Sample
from crackgauge.labels.splits.given import folders_above, last_part, splits_named_alike, splits_side_by_side
from crackgauge.photos.folders import natural_key


@dataclass(frozen=True)
class Grouping:
    """One way to divide a set into groups of photos that must stay in the same split."""

    kind: str  # what messages call a group
    names: Mapping[str, str]  # each sample's group


def _joined(names: Mapping[str, str], links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each sample to its group, after merging the groups of every two samples in `links`.

    A merged group takes the shortest of the names, which is seldom that of a copy added later.
    """
    heads: dict[str, str] = {}

    def head(name: str) -> str:
        while name in heads:
            name = heads[name]
        return name

    for link in links:
        first, *other = sorted(
            {head(names[end]) for end in link}, key=lambda name: (len(name), natural_key(name), name)
        )
        heads |= dict.fromkeys(other, first)
    return {sample: head(name) for sample, name in names.items()}


def _without_split_folders(names: Sequence[str]) -> dict[str, str]:
    """Map each path to itself without folders that name a split, such as `crack_train`.

    If the training folders have several names, such as `crack_train` and `wall_train`, the paths stay as they are.
    """
    folders = {folder for name in names for folder in folders_above(name)}
    splits = splits_side_by_side(folders) | splits_named_alike(folders)
    if len({last_part(folder) for folder, split in splits.items() if split == "train"}) > 1:
        splits = {}
    return {
        name: "/".join(last_part(place) for place in [*folders_above(name), name] if place not in splits)
        for name in names
    }


def _by_subfolder(samples: Sequence[Sample]) -> dict[str, str]:
    """Group photos by the first subfolder in which their paths differ."""
    shortened = _without_split_folders([sample.name for sample in samples])
    paths = {name: subfolders(short) for name, short in shortened.items()}
    depth = common_prefix_length([path for path in paths.values() if path])
    return {name: "/".join(path[: depth + 1]) + "/" for name, path in paths.items() if path}


def find_structures(samples: Sequence[Sample], table: Mapping[str, str], group_by: str) -> Grouping | None:
    """Group photos by the structure (such as a bridge) that they show: by the split table, or else by subfolder.

    Args:
        samples: Checked samples.
        table: The split table's group for each sample's name.
        group_by: The `split.group_by` setting.

    Returns:
        The groups of the photos that have one, or None if the set is not divided so.
    """
    if group_by in ("photo", "none"):
        return None
    if table and group_by != "subfolder":
        return Grouping(
            "group" if group_by == "auto" else group_by, {name: f"{group}/" for name, group in table.items()}
        )
    folders = _by_subfolder(samples)
    if group_by == "subfolder" and len(set(folders.values())) < 2:
        raise DataError("split.group_by is subfolder, but the photos do not lie in several, as in images/bridge-a/.")
    if group_by == "auto":  # a folder that holds only crack-free photos is not a structure
        cracked = {folders.get(sample.name) for sample in samples if sample.checked.crack_share}
        folders = {name: folder for name, folder in folders.items() if folder in cracked}
    return Grouping("subfolder", folders) if len(set(folders.values())) > 1 else None


def groupings(
    samples: Sequence[Sample],
    table: Mapping[str, str],
    copies: Sequence[tuple[str, str]],
    group_by: str,
    overlaps: Sequence[tuple[str, str]] = (),
) -> list[Grouping]:
    """List the ways to group a set's photos for splitting, from coarse (by structure) to fine (by photo).

    A finer grouping is used if a coarser one gives too few groups.

    Args:
        samples: Checked samples.
        table: The split table's group for each sample's name.
        copies: The names of near-duplicates, which stay together in every grouping.
        group_by: The `split.group_by` setting.
        overlaps: The names of overlapping photos, which stay together if enough groups remain.
    """
    photos = Grouping("photo", _joined({sample.name: canonical_name(sample.name) for sample in samples}, copies))
    if group_by == "none":
        return [photos]
    parents = _joined({sample.name: sample.parent for sample in samples}, copies)
    finer = [photos] if parents == photos.names else [Grouping("parent photo (wall-1 with wall-2)", parents), photos]
    if (scenes := _joined(parents, overlaps)) != parents:
        finer.insert(0, Grouping("scene (overlapping photos together)", scenes))
    if structures := find_structures(samples, table, group_by):
        return [Grouping(structures.kind, scenes | dict(structures.names)), *finer]
    return finer


def members(samples: Iterable[Sample], grouping: Grouping) -> dict[str, list[Sample]]:
    """Map each group's name to its samples."""
    found: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        found[grouping.names[sample.name]].append(sample)
    return found
