"""Finds the photos' cracks that are one crack over all the visits (a family), and what became of it at each."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from scipy.cluster.hierarchy import DisjointSet

from crackgauge.change.merging import merge_changes
from crackgauge.change.pairs import PairResult, cracks_of
from crackgauge.change.results import CrackChange
from crackgauge.change.visits import CrackKey, VisitPhotos
from crackgauge.pipeline.crack_names import oldest_first


def join_cracks(
    visits: Iterable[VisitPhotos], changes: Iterable[CrackChange], by_name: bool = False
) -> list[list[CrackKey]]:
    """Group the visits' cracks and candidates that a map or a change shows to be one, and also those of one name."""
    sets = DisjointSet()
    together: dict[Hashable, list[CrackKey]] = defaultdict(list)
    for visit in visits:
        for key, crack in visit.cracks.items():
            together[key].append(key)
            for on_map in (visit.map_cracks or {}).get(key, ()):
                together[visit.number, on_map.id].append(key)
            for name in oldest_first([crack.name, *crack.other_names]) if by_name else ():
                together[name].append(key)
    for keys in [*together.values(), *map(cracks_of, changes)]:
        for key in keys:
            sets.add(key)
            sets.merge(keys[0], key)
    return sorted(map(sorted, sets.subsets()))


@dataclass(frozen=True)
class Family:
    """One crack, or one doubtful line, in all the photos of all visits.

    Attributes:
        names: Its names, the oldest first. It has several if cracks have joined, and none if no visit grades it.
        members: Its cracks in the photos.
        parts: By the number of each later visit, what each pair of photos shows of it, against the latest earlier
            visit that it could be compared with.
        changes: By the same numbers, those parts merged into one change.
    """

    names: tuple[str, ...]
    members: Sequence[CrackKey]
    parts: Mapping[int, Sequence[CrackChange]]
    changes: Mapping[int, CrackChange]


def find_families(
    visits: Sequence[VisitPhotos], pairs: Sequence[PairResult], unpaired: Sequence[CrackChange]
) -> list[Family]:
    """Return the families of named visits. `unpaired` holds a change for each crack whose photo has no partner.

    A crack that no change mentions, because a reviewer rejected it at another visit, is left out.
    """
    changes = [change for paired in pairs for change in paired.cracks]
    groups, by_photos = join_cracks(visits, changes, by_name=True), {paired.photos: paired for paired in pairs}
    group_of = {key: index for index, group in enumerate(groups) for key in group}
    found: dict[int, dict[int, list[CrackChange]]] = defaultdict(lambda: defaultdict(list))
    for change in [*changes, *unpaired]:
        found[group_of[cracks_of(change)[0]]][change.after_visit].append(change)
    families = []
    for index, by_visit in sorted(found.items()):
        cracks = [visits[key.visit - 1].cracks[key] for key in groups[index]]
        names = oldest_first(name for crack in cracks for name in (crack.name, *crack.other_names))
        first_seen = groups[index][0].visit
        parts = {
            number: [replace(part, name=next(iter(names), None)) for part in _latest(own, first_seen)]
            for number, own in sorted(by_visit.items())
        }
        merged = {number: merge_changes(own, visits, by_photos) for number, own in parts.items() if own}
        families.append(Family(names, groups[index], parts, merged))
    return families


def _latest(changes: Sequence[CrackChange], first_seen: int) -> list[CrackChange]:
    """Return those of a visit's changes to one crack that are against the latest visit that could be compared."""

    def counts(change: CrackChange) -> bool:
        # Against a visit from before it appeared, a known crack would be new a second time.
        return change.change != "not_covered" and change.before_visit >= first_seen

    newly = [change for change in changes if change.change != "not_covered" and change.after_visit <= first_seen]
    chosen = [*filter(counts, changes)] or newly or [change for change in changes if change.change == "not_covered"]
    number = max((change.before_visit for change in chosen), default=None)
    kept, listed = [], set[CrackKey]()
    for change in sorted(changes, key=lambda change: change.change == "not_covered"):
        if change.before_visit == number and (change.change != "not_covered" or not listed >= {*cracks_of(change)}):
            kept.append(change)
            listed.update(cracks_of(change))
    return kept
