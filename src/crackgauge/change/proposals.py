"""Proposes which photos of two visits overlap, at a cost that grows with the photos and not with their pairs."""

from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from crackgauge.change.visits import TrackSteps
from crackgauge.registration.keypoints import Keypoints, count_votes, suggest_homographies
from crackgauge.registration.transforms import spread_points, transformed
from crackgauge.threads import in_threads

INDEXED_KEYPOINTS = 1200  # of each photo
SHORTLISTED = 4  # partners for each photo
WORTHWHILE_SHARE = 0.1  # a further pair must cover this much more of one of its photos
_FEWEST_FOR_CHANCE = 10  # among this many photos, most show other places, so their votes tell what chance gives
_CHANCE_DEVIATIONS = 4


@dataclass(frozen=True, eq=False)
class ProposedPair:
    """Two photos, by name, whose keypoints suggest that they overlap."""

    before: str
    after: str
    matches: int
    shown: tuple[np.ndarray, np.ndarray]  # which of each photo's `spread_points` the other photo holds


def propose_pairs(
    before: Mapping[str, Keypoints],
    after: Mapping[str, Keypoints],
    wanted: tuple[Collection[str], Collection[str]],
    track: TrackSteps = lambda steps, description: steps,
) -> list[ProposedPair]:
    """Return the pairs of photos whose keypoints suggest that they overlap.

    One index of all the keypoints gives each pair its votes. A photo is then matched with the few that have most, and
    with any of the same name. Once two photos each have a partner, votes that chance could give do not earn a match.

    Args:
        before: The earlier visit's photos, by name.
        after: The later visit's.
        wanted: The photos of each visit that need partners.
        track: Wraps the long loop, to show progress.
    """
    first, second = list(before), list(after)
    indexed, queries = ([each.strongest(INDEXED_KEYPOINTS) for each in visit.values()] for visit in (before, after))
    votes = np.reshape(list(count_votes(indexed, queries)), (len(second), len(first))).T
    is_striking: dict[tuple[int, int], bool] = {}
    for side, (names, table) in enumerate(((first, votes), (second, votes.T))):
        for own in (index for index, name in enumerate(names) if name in wanted[side]):
            usual = np.median(table[own]) if table.shape[1] >= _FEWEST_FOR_CHANCE else None
            chance = -1 if usual is None else usual + _CHANCE_DEVIATIONS * (usual + 1) ** 0.5
            for other in np.argsort(-table[own], kind="stable")[:SHORTLISTED].tolist():
                pair = (other, own) if side else (own, other)
                is_striking[pair] = is_striking.get(pair, False) or table[own, other] > chance
    namesakes = {_plain(name): row for row, name in enumerate(first)}
    for column, name in enumerate(second):
        if (row := namesakes.get(_plain(name))) is not None and (first[row] in wanted[0] or name in wanted[1]):
            is_striking.setdefault((row, column), False)

    def propose(pair: tuple[int, int]) -> ProposedPair | None:
        earlier, later = first[pair[0]], second[pair[1]]
        return propose_pair((earlier, later), before[earlier], after[later])

    found, alone = [], (set(wanted[0]), set(wanted[1]))
    pairs = sorted(is_striking, key=lambda pair: (-votes[pair], pair))
    with closing(in_threads(propose, [pair for pair in pairs if is_striking[pair]])) as striking:
        for pair in track(pairs, "Pairing"):
            if is_striking[pair]:
                proposal = next(striking)
            elif first[pair[0]] in alone[0] or second[pair[1]] in alone[1]:
                proposal = propose(pair)
            else:
                continue
            if proposal:
                found.append(proposal)
                alone[0].discard(proposal.before)
                alone[1].discard(proposal.after)
    return found


def _plain(name: str) -> PurePosixPath:
    return PurePosixPath(name.casefold()).with_suffix("")


def propose_pair(names: tuple[str, str], before: Keypoints, after: Keypoints) -> ProposedPair | None:
    """Match two photos' keypoints, and return None if they suggest no overlap."""
    for homography, matches in suggest_homographies(before, after, 2):
        shown = _holds(before, homography, after), _holds(after, np.linalg.inv(homography), before)
        return ProposedPair(*names, matches, shown)
    return None


def _holds(own: Keypoints, homography: np.ndarray, other: Keypoints) -> np.ndarray:
    """Tell which of a grid of points over one photo fall inside the other."""
    points = transformed(spread_points(own.shape, 16), homography)
    return np.asarray(((points >= 0) & (points < other.shape[::-1])).all(axis=1))


class PairCoverage:
    """Records which parts of each photo the pairs accepted so far cover."""

    def __init__(self) -> None:
        self._covered: dict[tuple[int, str], np.ndarray] = {}

    def has(self, visit: int, name: str) -> bool:
        """Tell whether a photo of the first (0) or second (1) set is in any accepted pair."""
        return (visit, name) in self._covered

    def gains_by(self, pair: ProposedPair) -> bool:
        """Tell whether a pair of photos covers enough so far uncovered area, in either, to be worth registering."""
        return any(
            key not in self._covered or (shown & ~self._covered[key]).mean() >= WORTHWHILE_SHARE
            for key, shown in zip(enumerate((pair.before, pair.after)), pair.shown, strict=True)
        )

    def add(self, pair: ProposedPair) -> None:
        """Accept a pair of photos, and record the part of each that the other shows as covered."""
        for key, shown in zip(enumerate((pair.before, pair.after)), pair.shown, strict=True):
            self._covered[key] = self._covered.get(key, shown) | shown
