"""Proposes which photos of two visits overlap, at a cost that grows with the photos and not with their pairs."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

import numpy as np

from crackgauge.change.visits import TrackSteps
from crackgauge.registration.keypoints import Keypoints, ProposedPair, count_votes, propose_pair

INDEXED_KEYPOINTS = 1200  # of each photo
SHORTLISTED = 4  # partners for each photo
_FEWEST_FOR_CHANCE = 10  # among this many photos, most show other places, so their votes tell what chance gives
_CHANCE_DEVIATIONS = 4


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

    found, alone = [], (set(wanted[0]), set(wanted[1]))
    for row, column in track(sorted(is_striking, key=lambda pair: (-votes[pair], pair)), "Pairing"):
        earlier, later = first[row], second[column]
        is_worthwhile = is_striking[row, column] or earlier in alone[0] or later in alone[1]
        if is_worthwhile and (proposal := propose_pair((earlier, later), before[earlier], after[later])):
            found.append(proposal)
            alone[0].discard(earlier)
            alone[1].discard(later)
    return found


def _plain(name: str) -> PurePosixPath:
    return PurePosixPath(name.casefold()).with_suffix("")
