"""Finds which of many photos overlap, at a cost that grows with their number and not with the number of pairs.

An index of keypoints names each photo's likeliest partners, and only those are matched. The groups that this leaves
are then joined in rounds, in which each photo tries its likeliest partner in another group.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from crackgauge.maps.features import FaceCache, PhotoFacts
from crackgauge.maps.links import Effort, Link, Refusal, link_photos
from crackgauge.maps.ties import graph_of
from crackgauge.maps.workers import Workers
from crackgauge.registration.keypoints import count_votes

Pair = tuple[int, int]
_PARTNERS, _CANDIDATES = 4, 24  # for each photo: those that are always tried, and those that may be
_INDEXED_KEYPOINTS, _MOST_IN_INDEX = 1000, 800_000
_NEIGHBOURS, _CHECKS = 8, 32
_TRIES_A_ROUND = {"quick": 2, "close-up": 2, "thorough": 1}


def groups_of(count: int, pairs: Iterable[Pair]) -> np.ndarray:
    """Return a number for each of `count` photos, which is the same for photos that the pairs connect."""
    return np.asarray(connected_components(graph_of(np.array(list(pairs), int).reshape(-1, 2), count))[1])


class OverlapSearch:
    """Finds the overlaps among some photos.

    Args:
        photos: The photos, of which no two are copies.
        cache: Their keypoints and pictures.
        known: The results of matching pairs before, as JSON. New results are added to it.
        workers: Runs the matching.

    Attributes:
        links: The overlaps, by the indices of their two photos.
        refusals: Why the other pairs that were tried have no overlap.
    """

    def __init__(self, photos: Sequence[PhotoFacts], cache: FaceCache, known: dict[str, Any], workers: Workers) -> None:
        self._photos, self._cache, self._known, self._workers = photos, cache, known, workers
        self.links: dict[Pair, Link] = {}
        self.refusals: dict[Pair, Refusal] = {}
        self._tried: set[tuple[Pair, Effort]] = set()
        self._rounds = 0
        if len(photos) < 2:
            return
        count = min(_INDEXED_KEYPOINTS, _MOST_IN_INDEX // len(photos))
        strongest = [cache.features(photo).near.strongest(count) for photo in photos]
        alike = _likeliest(count_votes(strongest, strongest, _NEIGHBOURS, _CHECKS), len(photos), is_mutual=True)
        del strongest
        self._try(
            {_ordered(photo, other) for photo, others in enumerate(alike) for other in others[:_PARTNERS]}, "quick"
        )
        self._join(alike, "quick")
        if self._groups().any():
            distant = [cache.features(photo).distant.strongest(count) for photo in photos]
            votes = count_votes(distant, (cache.features(photo).near for photo in photos), 3, _CHECKS // 2)
            self._join(_likeliest(votes, len(photos), groups=self._groups()), "close-up")
        self._join(alike, "thorough")

    def _groups(self) -> np.ndarray:
        return groups_of(len(self._photos), self.links)

    def _join(self, candidates: Sequence[Sequence[int]], effort: Effort) -> None:
        """Try each photo with its likeliest partners in other groups, for as long as that joins groups."""
        while (groups := self._groups()).any():
            proposed = []
            for photo, others in enumerate(candidates):
                pairs = ((photo, other) if effort == "close-up" else _ordered(photo, other) for other in others)
                untried = [
                    pair for pair in pairs if groups[pair[0]] != groups[pair[1]] and (pair, effort) not in self._tried
                ]
                proposed += untried[: _TRIES_A_ROUND[effort]]
            self._try(set(proposed), effort)
            if self._groups().max() == groups.max():
                return

    def _try(self, pairs: set[Pair], effort: Effort) -> None:
        def name(pair: Pair) -> str:
            return f"{self._photos[pair[0]].key} {self._photos[pair[1]].key} {effort}"

        def match(pair: Pair) -> None:
            found = link_photos(self._photos[pair[0]], self._photos[pair[1]], self._cache, effort)
            self._known[name(pair)] = (
                found if isinstance(found, str) else [found.ties.ravel().tolist(), found.folded_share]
            )

        if new := sorted(pair for pair in pairs if name(pair) not in self._known):
            self._rounds += 1
            self._workers.map(match, new, f"Matching photos, round {self._rounds}")
        for pair in sorted(pairs):
            self._tried.add((pair, effort))
            if not isinstance(found := self._known[name(pair)], str):
                if pair[::-1] not in self.links:
                    self.links[pair] = Link(np.reshape(found[0], (-1, 4)), found[1])
            elif found != "unlike":
                self.refusals[pair] = found  # type: ignore[assignment]


def _ordered(first: int, second: int) -> Pair:
    return min(first, second), max(first, second)


def _likeliest(
    votes: Iterable[np.ndarray], count: int, is_mutual: bool = False, groups: np.ndarray | None = None
) -> list[list[int]]:
    """Return each indexed photo's likeliest partners, best first, from the votes that each photo gave it."""
    scores: list[dict[int, int]] = [{} for _ in range(count)]
    for voter, given in enumerate(votes):
        given = np.where(np.arange(count) == voter if groups is None else groups == groups[voter], -1, given)
        for photo in np.argsort(-given, kind="stable")[:_CANDIDATES].tolist():
            if given[photo] >= 0:
                for one, other in [(photo, voter), (voter, photo)][: 1 + is_mutual]:
                    scores[one][other] = scores[one].get(other, 0) + int(given[photo])
    return [sorted(each, key=lambda other: -each[other])[:_CANDIDATES] for each in scores]
