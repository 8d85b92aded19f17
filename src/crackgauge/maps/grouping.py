"""Sorts the photos of one structural element into groups that overlap, and adjusts each group. The work is cached."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crackgauge.errors import PhotoError
from crackgauge.maps.adjustment import Surface, adjust
from crackgauge.maps.features import FaceCache, PhotoFacts
from crackgauge.maps.links import Link
from crackgauge.maps.overlaps import OverlapSearch, Pair, groups_of
from crackgauge.maps.workers import Workers
from crackgauge.storage import fingerprint

_GROUPS, _PAIRS = "groups", "pairs"


@dataclass(frozen=True, eq=False)
class Group:
    """Photos that overlap, or one photo that overlaps no other.

    Attributes:
        keys: The `key` of each photo.
        surface: Their adjustment, or None for one photo.
        refused: The key of a photo outside the group that looked most like part of it, and the reason why it is not.
        is_unreadable: Whether neither the photo nor its stored picture could be read.
    """

    keys: list[str]
    surface: Surface | None = None
    refused: tuple[str, str] | None = None
    is_unreadable: bool = False

    def record(self) -> dict[str, Any]:
        """Return the group as JSON."""
        return vars(self) | {"surface": self.surface and self.surface.record()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Group":
        """Read what `record` returned."""
        return replace(cls(**record), surface=record["surface"] and Surface.from_record(record["surface"]))


def group_photos(by_element: Sequence[Sequence[PhotoFacts]], cache: FaceCache, workers: Workers) -> list[list[Group]]:
    """Return the groups of each structural element's photos. Copies of a photo count as one."""
    # Sorted by content, so that neither the photos' names nor their order changes the result.
    distinct = [[photo for _, photo in sorted({each.key: each for each in photos}.items())] for photos in by_element]
    names = [fingerprint([photo.key for photo in photos]) for photos in distinct]
    stored = {
        name: groups
        for name, groups in cache.read(_GROUPS).items()
        if name in names and not any(group["is_unreadable"] for group in groups)
    }
    if missing := {name: photos for name, photos in zip(names, distinct, strict=True) if name not in stored}:
        keys = {photo.key for photos in distinct for photo in photos}
        pairs = {name: found for name, found in cache.read(_PAIRS).items() if keys.issuperset(name.split()[:2])}
        for name, photos in missing.items():
            stored[name] = [group.record() for group in _groups(photos, cache, pairs, workers)]
        cache.write(_PAIRS, pairs)
        cache.write(_GROUPS, stored)
        cache.keep_only("keypoints/*.npz", keys)
    return [list(map(Group.from_record, stored[name])) for name in names]


def _groups(photos: Sequence[PhotoFacts], cache: FaceCache, pairs: dict[str, Any], workers: Workers) -> Iterator[Group]:
    if len(photos) == 1:
        yield Group([photos[0].key])
        return

    def is_readable(photo: PhotoFacts) -> bool:
        try:
            return bool(cache.features(photo))
        except PhotoError:
            return False

    readable = workers.map(is_readable, photos, "Reading photos")
    yield from (Group([photo.key], is_unreadable=True) for photo, can in zip(photos, readable, strict=True) if not can)
    photos = [photo for photo, can in zip(photos, readable, strict=True) if can]
    search = OverlapSearch(photos, cache, pairs, workers)
    refusals: dict[int, dict[int, str]] = defaultdict(dict)
    for (first, second), reason in search.refusals.items():
        refusals[first][second] = refusals[second][first] = reason
    pending = list(_connected(list(range(len(photos))), search.links))
    while pending:
        members, links = pending.pop()
        surface = None
        if links:
            lenses = [cache.features(photos[each]).lens for each in members]
            surface = adjust([photos[each].size_px for each in members], lenses, links)
        if surface and surface.contradicting.any():
            for first, second in surface.pairs[surface.contradicting].tolist():
                refusals[members[first]][members[second]] = refusals[members[second]][members[first]] = "misfit"
            kept = {
                pair: link for (pair, link), bad in zip(links.items(), surface.contradicting, strict=True) if not bad
            }
            pending += _connected(members, kept)
            continue
        inside = set(members)
        refused = [
            (photos[other].key, why) for each in members for other, why in refusals[each].items() if other not in inside
        ]
        yield Group(
            [photos[each].key for each in members],
            surface,
            min(refused, key=lambda each: each[1] == "unconfirmed", default=None),
        )


def _connected(members: list[int], links: Mapping[Pair, Link]) -> Iterator[tuple[list[int], dict[Pair, Link]]]:
    """Yield each set of members that links connect, with its links. A link names two positions among its members."""
    groups = groups_of(len(members), links)
    by_group: dict[int, dict[Pair, Link]] = defaultdict(dict)
    for pair, link in links.items():
        by_group[groups[pair[0]]][pair] = link
    for group in np.unique(groups):
        position = {old: new for new, old in enumerate(np.flatnonzero(groups == group).tolist())}
        own = {(position[first], position[second]): link for (first, second), link in by_group[group].items()}
        yield [members[each] for each in position], own
