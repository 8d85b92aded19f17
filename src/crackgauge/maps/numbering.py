"""Numbers the cracks of a face, so that a crack keeps its number when others are corrected or photos are added."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from crackgauge.maps.results import MapCrack

# For each number that was ever given on a face: the length of each photo's crack that it was last given to.
Numbers = dict[str, dict[str, float]]


def _lengths(crack: MapCrack) -> dict[str, float]:
    return {f"{source.crack_id} {source.photo}": round(source.length_px, 1) for source in crack.sources}


def number_cracks(cracks: Sequence[MapCrack], given: Numbers) -> list[int]:
    """Return a number for each crack, and record it in `given`.

    A number stays with the crack that shares most length with its last holder. A rejected crack's number is not given
    again, so that undoing the rejection brings it back. New numbers go to the graded cracks first, from the longest.
    """
    holders = defaultdict(list)
    for key, lengths in given.items():
        for source, length in lengths.items():
            holders[source].append((int(key), length))
    shared: dict[tuple[int, int], float] = defaultdict(float)
    for index, crack in enumerate(cracks):
        for source, length in _lengths(crack).items():
            for number, earlier in holders[source]:
                shared[index, number] += min(length, earlier)
    numbers: dict[int, int] = {}
    taken = set()
    for index, number in sorted(shared, key=lambda pair: (-shared[pair], pair[1])):
        if index not in numbers and number not in taken:
            numbers[index] = number
            taken.add(number)
    unused = count(max(map(int, given), default=0) + 1)
    for index in sorted(range(len(cracks)), key=lambda index: (cracks[index].candidate, -cracks[index].length_px)):
        if index not in numbers:
            numbers[index] = next(unused)
        given[str(numbers[index])] = _lengths(cracks[index])
    return [numbers[index] for index in range(len(cracks))]
