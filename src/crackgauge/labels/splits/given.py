"""Names such as `crack_test`, which stand for a split only by the company that they keep.

A place is the path of a folder or of a label file.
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
    """From the outermost."""
    return list(accumulate(name.split("/")[:-1], "{}/{}".format))


def last_part(place: str) -> str:
    return place.rpartition("/")[2]


def splits_named_alike(places: Iterable[str]) -> dict[str, str]:
    """Those that differ only in the split's word, as `crack_train` and `crack_test` or `trainA` and `testA` do."""
    families: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for place in sorted(places):
        name = folded(last_part(place))
        for word in _SPLIT_WORD.finditer(name):
            families[name[: word.start()], name[word.end() :]][place] = SPLIT_WORDS[word[0]]
    telling = (family for family in families.values() if len(set(family.values())) > 1)
    return {place: split for family in telling for place, split in family.items()}


def splits_side_by_side(places: Iterable[str]) -> dict[str, str]:
    """Such as `test_hard` beside `train`. With nothing to train on beside it, `load-test` is somebody's experiment."""
    siblings: dict[str, dict[str, str]] = defaultdict(dict)
    for place in places:
        words = re.findall(r"[^\W\d_]+", folded(last_part(place)))
        if len(said := {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}) == 1:
            siblings[folder_of(place)][place] = said.pop()
    telling = (own for own in siblings.values() if set(own.values()) > {"train"})
    return {place: split for own in telling for place, split in own.items()}


TABLE_NAMES = ("splits.csv", "split.csv")
GROUPINGS = ("auto", "subfolder", "photo", "none")
SKIP = "skip"
_ALIASES = dict.fromkeys(("file", "file_name", "image", "name", "path"), "photo") | {"set": "split", "subset": "split"}
Claim = tuple[str, str]  # a folder or a label file, and the split that it names
Line = tuple[str, str, str | None, str | None]  # where it stands, the photo, its split and its group


def _places(photo: str, entry: Entry) -> list[str]:
    """The photo's folders, its label's, and the label's file unless that is named after the photo."""
    file = [entry.source] if pairing_key(entry.source)[-1] != pairing_key(photo)[-1] else []
    return list(dict.fromkeys([*folders_above(photo), *folders_above(entry.source), *file]))


def _common(lists: Iterable[Sequence[Hashable]]) -> set[Hashable]:
    first, *others = list(lists) or [()]
    return set(first).intersection(*others)


def as_the_names_say(entries: Mapping[str, Entry], findings: Findings) -> dict[str, list[str]]:
    """By photo, the splits that its folders and its label name, from the outermost.

    A name that all photos share, such as `test data/`, tells none apart, so it counts only where no other does.
    """
    places = {photo: _places(photo, entry) for photo, entry in entries.items()}
    every = {place for own in places.values() for place in own}
    plain = {place: split for place in every if (split := named_split(last_part(place)))}
    sure, likely = splits_named_alike(every) | plain, splits_side_by_side(every - _common(places.values()))

    def claims(photo: str, splits: Mapping[str, str]) -> list[Claim]:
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


def settled_split(named: Sequence[str]) -> str | None:
    """What is held out may lie within what is not, as in `training data/test/`. The other way round is unclear."""
    return named[-1] if named and list(named) == sorted(named, key=SPLITS.index) else None


def _table_lines(path: Path, group_by: str) -> Iterator[Line]:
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


def _list_lines(listing: Listing) -> Iterator[Line]:
    for name in listing.ending_in(".txt"):
        path = listing.folder / name
        if (split := named_split(PurePosixPath(name).stem)) and path.stat().st_size <= MAX_TABLE_BYTES:
            lines = decode_text(path.read_bytes(), name).splitlines()
            yield from (
                (f"{name}, line {at}", line.strip(), split, None) for at, line in enumerate(lines, 1) if line.strip()
            )


def _lines(listing: Listing | None, rule: SplitSettings) -> Iterator[Line]:
    tables = [listing.folder / name for name in listing.others if name.lower() in TABLE_NAMES] if listing else []
    if rule.table:
        inside = listing and listing.folder / rule.table
        tables = [inside if inside and inside.exists() else Path(rule.table)]
    if tables:
        return _table_lines(tables[0], rule.group_by)
    if rule.group_by not in GROUPINGS:
        raise DataError(
            f"split.group_by takes {', '.join(GROUPINGS)} or a column of {TABLE_NAMES[0]}, and there is no such table."
        )
    return _list_lines(listing) if listing else iter(())


def as_the_table_says(
    samples: Sequence[Sample], listing: Listing | None, rule: SplitSettings, findings: Findings
) -> tuple[list[Sample], dict[str, str]]:
    """The samples with the table's splits, which win over the folders' and may be SKIP; and any groups, by name."""
    index = PhotoIndex(
        list(dict.fromkeys([*(sample.name for sample in samples), *(listing.photos if listing else ())]))
    )
    splits: dict[str, str] = {}
    groups: dict[str, str] = {}
    unknown = []
    for place, stated, split, group in _lines(listing, rule):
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
