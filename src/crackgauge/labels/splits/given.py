"""Reads the splits and groups that a user gave, by the names of folders and files, in a table, or in lists.

A "place" here is the relative path of a folder or of a label file.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path, PurePosixPath

from crackgauge.errors import DataError
from crackgauge.labels.formats.entries import Entry
from crackgauge.labels.layout import SPLIT_WORDS, Listing, folded, folder_of, named_split, pairing_key, stem_of
from crackgauge.labels.pairing import PhotoIndex
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SPLITS, Sample
from crackgauge.labels.settings import SplitSettings
from crackgauge.tables import MAX_TABLE_BYTES, column_name, decode_text, read_table

_SPLIT_WORD = re.compile("|".join(sorted(SPLIT_WORDS, key=len, reverse=True)))


def folders_above(name: str) -> list[str]:
    """List the paths of the folders that contain a file, starting with the outermost."""
    return list(accumulate(name.split("/")[:-1], "{}/{}".format))


def last_part(place: str) -> str:
    """Return the last part of a path."""
    return place.rpartition("/")[2]


def splits_named_alike(places: Iterable[str]) -> dict[str, str]:
    """Map paths to splits where their names differ only in the split, as `crack_train` and `crack_test` do."""
    families: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for place in sorted(places):
        name = folded(last_part(place))
        for word in _SPLIT_WORD.finditer(name):
            families[name[: word.start()], name[word.end() :]][place] = SPLIT_WORDS[word[0]]
    telling = (family for family in families.values() if len(set(family.values())) > 1)
    return {place: split for family in telling for place, split in family.items()}


def splits_side_by_side(places: Iterable[str]) -> dict[str, str]:
    """Map paths such as `test_hard` to splits, if they lie beside a training folder. A lone `load-test` is no split."""
    siblings: dict[str, dict[str, str]] = defaultdict(dict)
    for place in places:
        words = re.findall(r"[^\W\d_]+", folded(last_part(place)))
        if len(said := {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}) == 1:
            siblings[folder_of(place)][place] = said.pop()
    telling = (own for own in siblings.values() if set(own.values()) > {"train"})
    return {place: split for own in telling for place, split in own.items()}


TABLE_NAMES = ("splits.csv", "split.csv", "splits.xlsx", "split.xlsx")
GROUPINGS = ("auto", "subfolder", "photo", "none")
SKIP = "skip"
_ALIASES = dict.fromkeys(("file", "file_name", "image", "name", "path"), "photo") | {"set": "split", "subset": "split"}
_Claim = tuple[str, str]  # a folder or a label file, and the split that it names
_Assignment = tuple[str, str, str | None, str | None]  # the file and line, the photo, its split and its group


def _places(photo: str, entry: Entry) -> list[str]:
    """List the photo's folders, its label's folders, and the label file unless that is named after the photo."""
    file = [entry.source] if pairing_key(entry.source)[-1] != pairing_key(photo)[-1] else []
    return list(dict.fromkeys([*folders_above(photo), *folders_above(entry.source), *file]))


def _common(lists: Iterable[Sequence[Hashable]]) -> set[Hashable]:
    first, *others = list(lists) or [()]
    return set(first).intersection(*others)


def splits_from_names(entries: Mapping[str, Entry], findings: Findings) -> dict[str, list[str]]:
    """List for each photo the splits that its folders and its label file name, starting with the outermost.

    A name that all photos share, such as `test data/`, counts only for photos whose split nothing else names.
    """
    places = {photo: _places(photo, entry) for photo, entry in entries.items()}
    every = {place for own in places.values() for place in own}
    plain = {place: split for place in every if (split := named_split(last_part(place)))}
    sure, likely = splits_named_alike(every) | plain, splits_side_by_side(every - _common(places.values()))

    def claims(photo: str, splits: Mapping[str, str]) -> list[_Claim]:
        return [(place, splits[place]) for place in places[photo] if place in splits]

    stated = {
        photo: claims(photo, sure) + ([(entry.source, entry.split)] if entry.split else [])
        for photo, entry in entries.items()
    }
    shared = _common(stated.values())
    heeded = {
        photo: [claim for claim in own if claim not in shared] or claims(photo, likely) or own[:1]
        for photo, own in stated.items()
    }
    inferred = {claim for own in heeded.values() for claim in own} & (likely | sure).items()
    if read := sorted(f"{place} as {split}" for place, split in inferred if not named_split(stem_of(place))):
        findings.notes.append(f"Names are read as splits: {findings.listed(read)}. A splits.csv overrules them.")
    return {photo: [split for _, split in own] for photo, own in heeded.items()}


def innermost_split(named: Sequence[str]) -> str | None:
    """Return the last of a path's split names, given outermost first, or None if they conflict or there are none.

    They must run in the order train, val, test: `training data/test/` is a test split, but `test/train/` gives None.
    """
    return named[-1] if named and list(named) == sorted(named, key=SPLITS.index) else None


def _table_lines(path: Path, group_by: str) -> Iterator[_Assignment]:
    group = "group" if group_by in GROUPINGS else column_name(group_by)
    required = ["photo"] if group_by in GROUPINGS else ["photo", group]
    rows = read_table(path, required, ("split", group), {name: to for name, to in _ALIASES.items() if name != group})
    if not any(row.cells.keys() & {"split", group} for row in rows):
        raise DataError(f"{path.name} gives no split and no group. Add such a column, or name one as split.group_by.")
    for row in rows:
        word = folded(row.cells.get("split", ""))
        if word and word not in (*SPLIT_WORDS, SKIP):
            raise DataError(f"{row.place}: split is train, val, test or {SKIP}, not {word!r}.")
        yield row.place, row.text("photo"), SPLIT_WORDS.get(word, word) or None, row.cells.get(group)


def _list_lines(listing: Listing) -> Iterator[_Assignment]:
    for name in listing.ending_in(".txt"):
        path = listing.folder / name
        if (split := named_split(PurePosixPath(name).stem)) and path.stat().st_size <= MAX_TABLE_BYTES:
            lines = decode_text(path.read_bytes(), name).splitlines()
            yield from (
                (f"{name}, line {at}", line.strip(), split, None) for at, line in enumerate(lines, 1) if line.strip()
            )


def _lines(listing: Listing | None, settings: SplitSettings) -> Iterator[_Assignment]:
    tables = [listing.folder / name for name in listing.others if name.lower() in TABLE_NAMES] if listing else []
    tables.sort(key=lambda path: path.suffix.lower())  # CSV before Excel
    if settings.table:
        inside = listing and listing.folder / settings.table
        tables = [inside if inside and inside.exists() else Path(settings.table)]
    if tables:
        return _table_lines(tables[0], settings.group_by)
    if settings.group_by not in GROUPINGS:
        raise DataError(
            f"split.group_by takes {', '.join(GROUPINGS)} or a column of {TABLE_NAMES[0]}, and there is no such table."
        )
    return _list_lines(listing) if listing else iter(())


def apply_split_table(
    samples: Sequence[Sample], listing: Listing | None, settings: SplitSettings, findings: Findings
) -> tuple[list[Sample], dict[str, str]]:
    """Set the samples' splits from a table such as splits.csv or lists such as train.txt, overriding folder names.

    Returns:
        The samples, whose split may now be SKIP, and the table's group for each sample's name.
    """
    index = PhotoIndex(
        list(dict.fromkeys([*(sample.name for sample in samples), *(listing.photos if listing else ())]))
    )
    splits: dict[str, str] = {}
    groups: dict[str, str] = {}
    unknown = []
    for place, stated, split, group in _lines(listing, settings):
        if not (found := index.find(stated, place, split)):
            unknown.append(f"{stated} ({place})")
            continue
        for known, value in ((splits, split), (groups, group and folded(group))):
            if value and known.setdefault(found[0], value) != value:
                findings.errors.append(f"{place}: {stated} is in {value} here and in {known[found[0]]} before.")
    if unknown:
        findings.errors.append(f"{len(unknown)} listed photo(s) are not there: {findings.listed(unknown)}.")
    unlisted = [sample.name for sample in samples if sample.name not in groups and splits.get(sample.name) != SKIP]
    if groups and unlisted:
        findings.warnings.append(f"{len(unlisted)} photo(s) have no group in the table: {findings.listed(unlisted)}.")
    return [replace(sample, split=splits.get(sample.name, sample.split)) for sample in samples], groups
