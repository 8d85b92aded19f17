"""Writes a comparison's `changes.html`, `changes.csv` and `changes.json`."""

import json
import tempfile
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from crackgauge.change.notes import NOTE_WORDS
from crackgauge.change.results import CHANGES, CHANGES_FORMAT, Comparison, CrackChange
from crackgauge.outputs.changes.pictures import PairGallery, pair_urgency
from crackgauge.outputs.ledger import Ledger, publish
from crackgauge.outputs.pages import MAX_PAGE_BYTES, data_uri, decode_reduced, embed, write_page
from crackgauge.outputs.spreadsheet import wants_decimal_comma, write_csv
from crackgauge.outputs.wording import counted
from crackgauge.pipeline.places import note_place
from crackgauge.results import as_record
from crackgauge.storage import fingerprint, write_text

CHANGES_HTML, CHANGES_CSV, CHANGES_JSON = "changes.html", "changes.csv", "changes.json"
_WORK = ".crackgauge-changes"
LISTED_CRACKS, FEWEST_LISTED_CRACKS = 2000, 5  # the most on the whole page, and the least for each pair
DRAWN_POINTS = 150_000
_PICTURES_SHARE = 0.8  # of the page's size
_FIGURES = [field.name for field in fields(CrackChange) if field.name.endswith(("_mm", "_px"))]


def _change_words(change: str) -> str:
    return change.replace("_", " ")


def _note_words(crack: CrackChange) -> str:
    words = [NOTE_WORDS[note] for note in crack.notes]
    if crack.change != "not_covered" and crack.compared_share < 0.9:
        words.append(f"{crack.compared_share:.0%} of it compared")
    return "; ".join(words)


def headline(comparison: Comparison) -> str:
    """Sum up a comparison in a sentence, with another for doubtful lines (candidates) that a person should check."""
    counts = ", ".join(f"{count} {_change_words(change)}" for change in CHANGES if (count := comparison.count(change)))
    doubtful = sum(candidate.is_to_check for candidate in comparison.candidates)
    to_check = f" To check: {counted(doubtful, 'candidate')} that may be new or grown." * bool(doubtful)
    counts = counts or f"no {'graded ' * bool(comparison.candidates)}cracks at either visit"
    return f"{counted(len(comparison.pairs), 'pair')} of photos: {counts}.{to_check}"


class _ChangesLedger(Ledger):
    """The list of files that `compare` wrote. It is separate from `measure`'s, so both can write to one folder."""

    @classmethod
    def read(cls, folder: Path) -> Ledger:
        return super().read(folder / _WORK)

    def save(self, folder: Path) -> None:
        super().save(folder / _WORK)


def options_file(folder: Path, before: Path, after: Path) -> Path:
    """Return the file in which an output folder remembers the options for comparing these two photos or folders."""
    return folder / _WORK / f"options-{fingerprint(*(note_place(path, folder) for path in (before, after)))}.json"


def write_changes(folder: Path, comparison: Comparison, gallery: PairGallery) -> list[str]:
    """Write `changes.html`, `.csv` and `.json`, and return notes for the user. An edited file is set aside."""
    (folder / _WORK).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder / _WORK) as scratch:
        staging, record = Path(scratch), {"format": CHANGES_FORMAT} | as_record(comparison)
        write_text(staging / CHANGES_JSON, json.dumps(record, ensure_ascii=False, allow_nan=False) + "\n")
        _write_table(staging / CHANGES_CSV, comparison, decimal_comma=False)
        if wants_decimal_comma():
            _write_table(staging / "changes-decimal-comma.csv", comparison, decimal_comma=True)
        _write_page(staging / CHANGES_HTML, comparison, gallery)
        return publish(staging, folder, _ChangesLedger.read(folder))


def _write_table(path: Path, comparison: Comparison, decimal_comma: bool) -> None:
    header = ["number", "change", "notes", "before_file", "after_file", "before_ids", "after_ids", "manual"]
    rows = (
        [
            number,
            crack.change,
            " ".join(crack.notes),
            crack.before_file,
            crack.after_file,
            *(" ".join(map(str, ids)) for ids in (crack.before_ids, crack.after_ids)),
            crack.manual,
            crack.compared_share,
            *(crack.at or (None, None)),
            *(getattr(crack, name) for name in _FIGURES),
            crack.candidate,
        ]
        for number, crack in enumerate(comparison.cracks + comparison.candidates, 1)
    )
    write_csv(path, [*header, "compared_share", "x", "y", *_FIGURES, "candidate"], rows, decimal_comma)


def _write_page(path: Path, comparison: Comparison, gallery: PairGallery) -> None:
    numbered: dict[tuple[Any, Any], list[tuple[int, CrackChange]]] = defaultdict(list)
    for number, crack in enumerate(comparison.cracks + comparison.candidates, 1):
        if not crack.candidate or crack.is_to_check:
            numbered[crack.before_file, crack.after_file].append((number, crack))
    pairs = [(pair, numbered[pair.before_file, pair.after_file]) for pair in comparison.pairs]
    pairs.sort(key=lambda pair: pair_urgency([crack for _, crack in pair[1]]))

    views = [view for pictures in gallery.pictures.values() for view in (pictures.whole, *pictures.close_ups.values())]
    wanted_bytes = sum(len(view.before) + len(view.after) for view in views) * 4 / 3
    room = _PICTURES_SHARE * MAX_PAGE_BYTES / max(wanted_bytes, 1)
    drawn = (crack for pair, cracks in pairs if pair in gallery.pictures for _, crack in cracks)
    stride = 1 + sum(len(stretch.points) for crack in drawn for stretch in crack.stretches) // DRAWN_POINTS

    def source(jpeg: bytes) -> str:
        return data_uri(jpeg) if room >= 1 else embed(decode_reduced(jpeg), room * len(jpeg) * 4 / 3)

    def outline(cracks: list[tuple[int, CrackChange]], change: str) -> str:
        graded = (crack for _, crack in cracks if not crack.candidate)
        lines = (stretch.points for crack in graded for stretch in crack.stretches if stretch.change == change)
        kept = (np.rint(np.vstack([line[:-1:stride], line[-1]])).astype(int).ravel().tolist() for line in lines)
        return "".join("M" + " ".join(map(str, line)) for line in kept)

    write_page(
        path,
        CHANGES_HTML,
        comparison=comparison,
        pairs=pairs,
        pictures=gallery.pictures,
        changes=CHANGES,
        listed=max(LISTED_CRACKS // len(pairs), FEWEST_LISTED_CRACKS),
        source=source,
        outline=outline,
        headline=headline(comparison),
        change_words=_change_words,
        note_words=_note_words,
    )
