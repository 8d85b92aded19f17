"""Writes `changes.html`: first what needs attention, then what is to be checked, and then the rest in short."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from crackgauge.change.pairs import photos_of
from crackgauge.change.results import CHANGES, Comparison, CrackChange, History, PhotoPair
from crackgauge.outputs.changes import plots, words
from crackgauge.outputs.changes.pictures import BeforeAndAfter, PairGallery
from crackgauge.outputs.pages import MAX_PAGE_BYTES, decode_reduced, embed, write_page

# The most that the page holds of each. The tables and `changes.json` hold everything.
CARDS, STEADY_CARDS, STEADY_ROWS, DOUBTFUL_CARDS, OPEN_ROWS = 40, 3, 10, 12, 20
FOLDED_HISTORIES, LISTED_CRACKS, PICTURED_PAIRS, LABELS, DRAWN_POINTS = 200, 2000, 60, 12, 150_000
_PICTURES_SHARE = 0.8  # of the page's size


@dataclass(frozen=True)
class Picture:
    """Two views of one place, and the pair of photos that they were drawn from."""

    views: BeforeAndAfter
    pair: PhotoPair


@dataclass(frozen=True)
class Overview:
    """A whole pair of photos, with the changes that are drawn on it and its labels: a name and a point (x, y) each."""

    picture: Picture
    changes: Sequence[CrackChange]
    labels: Sequence[tuple[str, tuple[float, float]]]


class _Pictures:
    """Finds the stored pictures that show a crack, and keeps count of their size."""

    def __init__(self, comparison: Comparison, gallery: PairGallery) -> None:
        self._comparison, self._gallery, self._close_ups = comparison, gallery, cache(gallery.close_ups)
        self._pairs = {photos_of(pair): pair for pair in comparison.pairs}
        self.bytes = 0

    def _counted(self, views: BeforeAndAfter, pair: PhotoPair) -> Picture:
        self.bytes += len(views.before) + len(views.after)
        return Picture(views, pair)

    def of_change(self, change: CrackChange | None) -> Picture | None:
        """Return the close-up of a change at the last visit, if one was drawn."""
        if change and (pair := self._pairs.get(photos_of(change))):
            for close_up in self._close_ups(pair):
                if (close_up.before_ids, close_up.after_ids) == (change.before_ids, change.after_ids):
                    return self._counted(close_up.views, pair)
        return None

    def of_history(self, history: History, latest: CrackChange | None) -> Picture | None:
        """Return a close-up of the latest step in which a crack grew or appeared, or else of its last step."""
        for entry in history.entries[-2::-1] if history.change not in ("grown", "new") else ():
            ids = {(each.file, each.id) for each in entry.references}
            for pair in self._comparison.pairs if entry.change in ("grown", "new") else ():
                if (pair.before_visit, pair.after_visit) == (entry.compared_with, entry.visit):
                    for close_up in self._close_ups(pair) if any(file == pair.after_file for file, _ in ids) else ():
                        if close_up.change == entry.change and ids & {(pair.after_file, n) for n in close_up.after_ids}:
                            return self._counted(close_up.views, pair)
        return self.of_change(latest)

    def overviews(self) -> tuple[list[Overview], int]:
        """Return the last visit's pairs of photos that changed most, and how many pairs that visit has."""
        comparison, drawn = self._comparison, defaultdict(list)
        for change in comparison.cracks:
            for part in change.parts or [change]:
                drawn[photos_of(part)].append(part)
        rank = {history.name: index for index, history in enumerate(comparison.register) if history.attention}
        last = len(comparison.visits)
        pairs = [
            pair
            for key, pair in self._pairs.items()
            if pair.after_visit == last and (key in drawn or pair.before_visit == last - 1)
        ]
        pairs.sort(
            key=lambda pair: min(
                (rank.get(part.name or "", len(comparison.register)) for part in drawn[photos_of(pair)]), default=np.inf
            )
        )
        overviews = []
        for pair in pairs[:PICTURED_PAIRS]:
            if views := self._gallery.whole(pair):
                parts = [part for part in drawn[photos_of(pair)] if part.change != "not_covered" or part.is_to_check]
                parts.sort(key=lambda part: (part.change == "unchanged", -(part.length_px or 0)))
                labels = {part.name: part.at for part in parts[:LABELS][::-1] if part.name and part.at}
                for point in comparison.points:
                    earlier = (entry for entry in point.entries if entry.visit == pair.before_visit)
                    labels |= {
                        f"◉ {point.name}": each.at
                        for entry in earlier
                        for each in entry.references
                        if each.file == pair.before_file
                    }
                overviews.append(Overview(self._counted(views, pair), drawn[photos_of(pair)], list(labels.items())))
        return overviews, len(pairs)


def write_changes_page(path: Path, comparison: Comparison, gallery: PairGallery) -> None:
    """Write the comparison's page, with its pictures shrunk as far as its size requires."""
    pictures, latest, doubtful = (
        _Pictures(comparison, gallery),
        words.latest_changes(comparison),
        words.to_check(comparison),
    )
    changing = [history for history in comparison.register if set(history.attention) - {"past_limit"}]
    steady = [history for history in comparison.register if history.attention == ("past_limit",)]
    carded = (
        changing[:CARDS]
        + [each for each in steady if each.change == "unchanged" and each.entries[-1].references][
            : max(STEADY_CARDS - len(changing), 0)
        ]
    )
    cards = [(history, pictures.of_history(history, latest.get(history.name))) for history in carded]
    checks = [
        (change, pictures.of_change(change) if index < DOUBTFUL_CARDS else None)
        for index, change in enumerate(doubtful)
    ]
    overviews, pair_count = pictures.overviews()
    with_card = {history.name for history in carded}
    others = [history for history in comparison.register if history.name not in with_card]
    others.sort(key=lambda history: history.change == "not_covered")

    room = _PICTURES_SHARE * MAX_PAGE_BYTES / max(pictures.bytes, 1)
    stretches = (stretch for overview in overviews for change in overview.changes for stretch in change.stretches)
    stride = 1 + sum(len(stretch.points) for stretch in stretches) // DRAWN_POINTS

    def source(uri: str) -> str:
        return uri if room >= 1 else embed(decode_reduced(base64.b64decode(uri.partition(",")[2])), room * len(uri))

    def outline(changes: Sequence[CrackChange], kind: str) -> str:
        lines = (stretch.points for change in changes for stretch in change.stretches if stretch.change == kind)
        kept = (np.rint(np.vstack([line[:-1:stride], line[-1]])).astype(int).ravel().tolist() for line in lines)
        return "".join("M" + " ".join(map(str, line)) for line in kept)

    write_page(
        path,
        "changes.html",
        comparison=comparison,
        latest=latest,
        urgent=(changing + steady[:STEADY_ROWS])[:LISTED_CRACKS],
        changing=changing,
        steady=steady,
        cards=cards,
        checks=checks[:LISTED_CRACKS],
        others=others[:LISTED_CRACKS],
        other_count=len(others),
        open_rows=OPEN_ROWS,
        folded=FOLDED_HISTORIES,
        overviews=overviews,
        pair_count=pair_count,
        changes=CHANGES,
        source=source,
        outline=outline,
        words=words,
        plots=plots,
    )
