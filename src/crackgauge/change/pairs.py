"""Chooses which photos of the visits to compare, and compares each pair once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgauge.change.alignment import Alignment, align
from crackgauge.change.cache import Cache
from crackgauge.change.classification import compare_cracks
from crackgauge.change.proposals import PairCoverage, ProposedPair, propose_pairs
from crackgauge.change.results import CrackChange, PhotoPair
from crackgauge.change.visits import CrackKey, PhotoKey, TrackSteps, VisitPhotos
from crackgauge.errors import PhotoError
from crackgauge.registration.photo_pair import NoOverlap
from crackgauge.registration.transforms import spread_points, transformed
from crackgauge.results import as_record
from crackgauge.scale import Scale
from crackgauge.scale.model import Projection, centred

_GRID = 16  # cells along each side of a photo, as in `ProposedPair.shown`
_TIE_STEP, _NEIGHBOURS = 8, 4  # every eighth point of a crack is a tie point, and a point follows its four nearest
_LENT_SCALE_ERROR = 0.01  # what passing through a pair of photos adds to a scale's relative error
_MOST_ATTEMPTS = 2  # after this many visits that show a crack and cannot compare it, no more are tried
_SHOWN_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class ComparedPair:
    """The result for one pair of photos. Its `alignment` holds both, so that pictures can be drawn from it."""

    pair: PhotoPair
    cracks: tuple[CrackChange, ...]
    alignment: Alignment


OnPair = Callable[[ComparedPair], None]


@dataclass(frozen=True, eq=False)
class PairResult:
    """What is kept of a compared pair of photos: its changes, and tie points that map each photo to the other."""

    pair: PhotoPair
    cracks: tuple[CrackChange, ...]
    ties: np.ndarray  # (2, N, 2): the same places in the earlier photo and in the later one

    @property
    def photos(self) -> tuple[PhotoKey, PhotoKey]:
        """The earlier photo and the later one."""
        return photos_of(self.pair)

    def carry(self, points: np.ndarray, forwards: bool = True) -> np.ndarray:
        """Map (N, 2) points of the earlier photo into the later one, or else the other way."""
        homography = np.array(self.pair.homography) if forwards else np.linalg.inv(self.pair.homography)
        sources, targets = self.ties if forwards else self.ties[::-1]
        if not len(sources):
            return transformed(points, homography)
        distances, nearest = KDTree(sources).query(points, range(1, min(_NEIGHBOURS, len(sources)) + 1))
        weights, misfits = 1 / (distances[..., None] ** 2 + 1), targets - transformed(sources, homography)
        return transformed(points, homography) + (weights * misfits[nearest]).sum(axis=1) / weights.sum(axis=1)


def photos_of(compared: PhotoPair | CrackChange) -> tuple[PhotoKey, PhotoKey]:
    """Return the earlier and the later photo of a pair, or of a change in one. A missing photo has an empty name."""
    before, after = compared.before_file or "", compared.after_file or ""
    return PhotoKey(compared.before_visit, before), PhotoKey(compared.after_visit, after)


def cracks_of(change: CrackChange) -> list[CrackKey]:
    """Return the cracks of both photos that a change is about."""
    sides = zip(photos_of(change), (change.before_ids, change.after_ids), strict=True)
    return [CrackKey(*photo, number) for photo, ids in sides for number in ids]


def lie_inside(points: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """Tell whether each point lies in a photo of this width and height."""
    return np.asarray(((points >= 0) & (points <= np.subtract(size_px, 1))).all(axis=-1))


def _ties(alignment: Alignment) -> np.ndarray:
    """Sample the mapping between two photos on a grid, and more closely along their cracks."""
    before, after = (
        np.concatenate([spread_points(photo.grey.shape, _GRID), *(line[::_TIE_STEP] for line in photo.crack_lines)])
        for photo in alignment.photos
    )
    ties = np.stack([np.vstack([before, alignment.to_before(after)]), np.vstack([alignment.to_after(before), after])])
    sizes = [visit.result.size_px for visit in alignment.visits]
    return ties[:, lie_inside(ties[0], sizes[0]) & lie_inside(ties[1], sizes[1])]


def _inputs(visit: VisitPhotos, file: str) -> tuple[Any, ...]:
    """Return all of a photo that decides a comparison. Names, notes, grades and measuring points do not."""
    result, scale = visit.results[file], visit.scales.get(file)
    cracks = [
        (each.id, each.candidate, each.manual, each.confidence, each.length_px, each.width_mean_px, each.width_max_at)
        for each in result.all_cracks
    ]
    removed = [each["id"] for each in result.corrections if each["kind"] in ("rejection", "exclusion")]
    return file, visit.pixels[file], result.captured_at, scale and scale.record(), cracks, removed


def _lent_scale(scale: Scale, paired: PairResult, size_px: tuple[int, int]) -> Scale | None:
    """Return a scale for the later photo of a pair from that of the earlier one, or None if they share too little."""
    before, after = paired.ties[:, scale.covers(paired.ties[0])]
    homography = cv2.findHomography(centred(after, size_px), scale.to_mm(before))[0] if len(after) >= _GRID else None
    if homography is None:
        return None
    homography /= homography[2] @ (*centred(after, size_px).mean(axis=0), 1)
    projection = Projection(size_px, tuple(float(f"{entry:.8g}") for entry in homography.ravel()))
    mm_per_px = abs(float(np.linalg.det(projection.jacobians([after.mean(axis=0)])[0]))) ** 0.5
    error = float(np.hypot(np.median(scale.relative_error(before)), _LENT_SCALE_ERROR))
    description = f"carried over from visit {paired.pair.before_visit}"
    return Scale(scale.source, description, round(mm_per_px, 8), projection, round(error, 4))


class Pairing:
    """Compares each visit with the one before it, and with older ones where that one left a crack uncompared.

    Args:
        visits: The visits in order.
        cache: Where finished pairs are found and kept.
        on_pair: Is called with each pair that has to be computed.
        track: Wraps the long loops, to show progress.

    Attributes:
        pairs: The pairs that were compared.
        refusals: The first reason that a pair of photos was refused, by the number of each of its visits.
    """

    def __init__(self, visits: Sequence[VisitPhotos], cache: Cache, on_pair: OnPair, track: TrackSteps) -> None:
        self._cache, self._on_pair, self._track = cache, on_pair, track
        self.pairs: list[PairResult] = []
        self.refusals: dict[int, str] = {}
        # Each of these is kept once looking forwards in time (True), and once looking back (False).
        self._paired = set[tuple[bool, PhotoKey]]()
        self._attempts = Counter[tuple[bool, Any]]()
        for index, after in enumerate(visits):
            for before in visits[:index][::-1]:
                self._compare_visits(before, after)

    def _compare_visits(self, before: VisitPhotos, after: VisitPhotos) -> None:
        if not (likely := self._likely(before, after)):
            return
        coverage, failed = PairCoverage(), set[tuple[bool, Any]]()
        for proposal in self._track(
            sorted(likely, key=lambda each: -each.matches), f"Comparing {before.role} with {after.role}"
        ):
            if not coverage.gains_by(proposal) or not (paired := self._compare(before, after, proposal)):
                continue
            coverage.add(proposal)
            self.pairs.append(paired)
            self._paired |= set(zip((True, False), paired.photos, strict=True))
            for change in paired.cracks:
                for key in cracks_of(change):
                    is_before = key.visit == before.number
                    whole = is_before, _whole(before if is_before else after, key)
                    if change.change != "not_covered":
                        self._attempts[whole] = _MOST_ATTEMPTS
                    elif "out_of_view" not in change.notes:
                        failed.add(whole)
            scale, size_px = before.scales.get(proposal.before), after.results[proposal.after].size_px
            if scale and proposal.after not in after.scales and (lent := _lent_scale(scale, paired, size_px)):
                after.scales[proposal.after] = lent
        self._attempts.update(failed)

    def _likely(self, before: VisitPhotos, after: VisitPhotos) -> list[ProposedPair]:
        """Return the pairs of two visits' photos that may overlap. Across a gap, only waiting places are looked for."""
        if after.number > before.number + 1:
            earlier, later = self._waiting(before, True), self._waiting(after, False)
            return [
                each
                for each in self._propose(before, after, (list(earlier), list(later)))
                if _shows_any(each.shown[0], earlier.get(each.before))
                or _shows_any(each.shown[1], later.get(each.after))
            ]
        if len(before.results) == len(after.results) == 1:  # there is nothing to choose from
            whole = np.ones(_GRID**2, bool)
            return [ProposedPair(min(before.results), min(after.results), 0, (whole, whole))]
        return self._propose(before, after, (list(before.results), list(after.results)))

    def _waiting(self, visit: VisitPhotos, forwards: bool) -> dict[str, list[np.ndarray]]:
        """Return, for each photo that still needs a partner, the grid cells of each place that it needs one for.

        Such a place is a graded crack that is not compared yet, or the whole of a photo that has no partner at all.
        """
        waiting = {}
        for file, result in visit.results.items():
            places = [
                (np.concatenate(crack.branches) * _GRID // result.size_px).clip(0, _GRID - 1).astype(int) @ (1, _GRID)
                for crack, key in zip(result.cracks, visit.keys(file), strict=False)
                if self._attempts[forwards, _whole(visit, key)] < _MOST_ATTEMPTS
            ]
            if (forwards, PhotoKey(visit.number, file)) not in self._paired:
                places += list(np.arange(_GRID**2)[:, None])
            if places:
                waiting[file] = places
        return waiting

    def _propose(
        self, before: VisitPhotos, after: VisitPhotos, wanted: tuple[list[str], list[str]]
    ) -> list[ProposedPair]:
        """Return the likely partners of the `wanted` photos of each visit, from the cache if they are there."""
        key = self._cache.key(before.pixels, after.pixels, wanted)
        if (stored := self._cache.read(key, "proposals") if any(wanted) else []) is None:
            first, second = (visit.keypoints(self._track) for visit in (before, after))
            found = (
                propose_pairs(first, second, (set(wanted[0]), set(wanted[1])), self._track) if first and second else []
            )
            stored = [(each.before, each.after, each.matches, np.packbits(each.shown).tolist()) for each in found]
            if len(first) + len(second) == len(before.results) + len(after.results):  # a missing photo may come back
                self._cache.write(key, "proposals", stored)
        return [ProposedPair(earlier, later, matches, _unpacked(shown)) for earlier, later, matches, shown in stored]

    def _compare(self, before: VisitPhotos, after: VisitPhotos, proposal: ProposedPair) -> PairResult | None:
        """Return the result for two photos, from the cache if it is there, or None if they cannot be compared."""
        numbers: dict[str, Any] = {"before_visit": before.number, "after_visit": after.number}
        key = self._cache.key(_inputs(before, proposal.before), _inputs(after, proposal.after))
        if (record := self._cache.read(key, "pair")) is None:
            photos = []
            for visit, file in (before, proposal.before), (after, proposal.after):
                try:
                    photos.append(visit.open(file))
                except PhotoError as error:
                    visit.errors[file] = str(error)
                    return None
            try:
                alignment = align(*photos)
            except NoOverlap as error:
                record = {"refusal": str(error)}
            else:
                cracks = tuple(replace(change, **numbers) for change in compare_cracks(alignment))
                pair = replace(_described(alignment), key=key, **numbers)
                self._on_pair(ComparedPair(pair, cracks, alignment))
                record = {"pair": vars(pair), "cracks": as_record(cracks), "ties": as_record(_ties(alignment))}
            self._cache.write(key, "pair", record)
        if "refusal" in record:
            for number in numbers.values():
                self.refusals.setdefault(number, record["refusal"])
            return None
        return PairResult(
            PhotoPair.from_record(record["pair"] | numbers),
            tuple(CrackChange.from_record(change | numbers) for change in record["cracks"]),
            np.reshape(record["ties"], (2, -1, 2)),
        )

    def require_partners(self, visits: Sequence[VisitPhotos]) -> None:
        """Raise an error if no photo of some visit could be compared with any other visit's."""
        paired = {photo.visit for _, photo in self._paired}
        for visit in visits:
            if visit.number not in paired and visit.errors.keys() >= visit.results.keys():
                raise PhotoError(f"No photo of {visit.folder} can be used. {next(iter(visit.errors.values()))}")
        for visit in (visit for visit in visits if visit.number not in paired):
            others = visits[1].folder if len(visits) == 2 else "any other visit"
            apart = f"The photos of {visit.folder} do not overlap those of {others}." if visit.folder else ""
            raise NoOverlap(f"{apart} {self.refusals.get(visit.number, '')}".strip())


def _whole(visit: VisitPhotos, key: CrackKey) -> Any:
    """Return what stands for a photo's crack: its crack on the visit's map, or else the photo's crack itself."""
    on_map = (visit.map_cracks or {}).get(key)
    return (visit.number, on_map[0].id) if on_map else key


def _shows_any(shown: np.ndarray, places: Sequence[np.ndarray] | None) -> bool:
    """Tell whether the grid cells of a photo that another photo shows hold enough of any of these places."""
    return any(shown[cells].mean() >= _SHOWN_SHARE for cells in places or ())


def _described(alignment: Alignment) -> PhotoPair:
    before, after = alignment.visits
    return PhotoPair(
        before_file=before.photo.name,
        after_file=after.photo.name,
        before_captured_at=before.result.captured_at,
        after_captured_at=after.result.captured_at,
        mm_per_px=before.scale.mm_per_px if before.scale else None,
        scale=before.scale.description if before.scale else None,
        same_photo=np.array_equal(before.photo.grey, after.photo.grey),
        overlap=float(alignment.both_show(spread_points(before.photo.grey.shape)).mean()),
        zoom=alignment.registration.zoom,
        homography=tuple(map(tuple, alignment.registration.homography.tolist())),
    )


def _unpacked(shown: list) -> tuple[np.ndarray, np.ndarray]:
    """Return the two photos' masks that were stored together as packed bits."""
    earlier, later = np.unpackbits(np.array(shown, np.uint8)).view(bool).reshape(2, -1)
    return earlier, later
