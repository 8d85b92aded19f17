"""From what a user gives as `--data` to checked samples."""

from pathlib import Path

from crackgauge.errors import DataError
from crackgauge.labels.cache import tag_as_cache
from crackgauge.labels.checks import CheckedSet, judge_labels, with_facts
from crackgauge.labels.formats.classes import choose_roles
from crackgauge.labels.formats.entries import Entry
from crackgauge.labels.formats.masks import mask_decoder
from crackgauge.labels.formats.registry import FORMATS, MASKS, format_titles, read_labels
from crackgauge.labels.formats.shapes import Painter
from crackgauge.labels.layout import Listing, list_folder, parents
from crackgauge.labels.pairing import pair_entries
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import Decoder, Sample
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.labels.splits.given import SKIP, as_the_names_say, as_the_table_says, settled_split


def _report_unlabelled(photos: list[str], labelling: LabelSettings, findings: Findings) -> None:
    message = f"{len(photos)} photo(s) have no label: {findings.listed(photos)}."
    if labelling.skip_unlabelled:
        findings.notes.append(f"{message} They are left out.")
    else:
        findings.errors.append(
            f"{message} A photo without cracks needs an empty label, such as an all-black mask. "
            "To leave them out, add --skip-unlabelled (for training --set labels.skip_unlabelled=true)."
        )


def _labelled_photos(
    listing: Listing, labelling: LabelSettings, cache: Path | None, findings: Findings
) -> tuple[dict[str, Entry], Decoder]:
    """The entry of each photo that has one, and what turns an entry's label into pixels."""
    if ours := listing.our_folders:
        findings.notes.append(f"{len(ours)} folder(s) of earlier results are passed over: {findings.listed(ours)}.")
    label_format, document = read_labels(listing, labelling.format, findings)
    photos = pair_entries(listing, document.entries, findings)
    entries = {name: entry for name, entry in photos.items() if entry}
    findings.notes += [f"{len(entries)} photo(s) with labels as {format_titles()[label_format]}.", *document.notes]
    if unlabelled := [name for name in photos if name not in entries]:
        _report_unlabelled(unlabelled, labelling, findings)
    if label_format == MASKS:
        return entries, mask_decoder(list(entries.values()), labelling, cache, findings)

    used = {name for entry in entries.values() for name in entry.classes}
    painter = Painter(choose_roles(used, document.class_numbers, labelling, findings), labelling.line_px)
    lists_every_photo = any(known.lists_every_photo for known in FORMATS if known.name == label_format)
    if lists_every_photo and (empty := [name for name, entry in entries.items() if not entry.classes]):
        findings.notes.append(
            f"{len(empty)} photo(s) are listed with nothing drawn, and count as crack-free: {findings.listed(empty)}."
        )
    return entries, painter


def _read_users_folder(
    folder: Path, labelling: LabelSettings, rule: SplitSettings, cache: Path | None, findings: Findings
) -> tuple[list[Sample], dict[str, str]]:
    """Samples whose photos have not been looked at yet, and the split table's groups."""
    listing = list_folder(folder)
    entries, decode = _labelled_photos(listing, labelling, cache, findings)
    named = as_the_names_say(entries, findings)
    samples = []
    for (name, entry), parent in zip(entries.items(), parents(list(entries)), strict=True):
        photo = entry.embedded_photo if entry.embedded_photo and name == entry.source else folder / name
        samples.append(Sample(name, parent, photo, entry.label, decode, settled_split(named[name])))
    samples, groups = as_the_table_says(samples, listing, rule, findings)
    unplaced = (sample.name for sample in samples if sample.split is None)
    if unclear := [f"{name} ({' and '.join(dict.fromkeys(named[name]))})" for name in unplaced if named[name]]:
        findings.errors.append(
            f"The names of folders and label files leave the split of {len(unclear)} photo(s) unclear: "
            f"{findings.listed(unclear)}. Rename those, so that each photo has just one of train, val and test, "
            "or give its split in splits.csv."
        )
    return samples, groups


def check_set(
    data: str | Path, labelling: LabelSettings, rule: SplitSettings, cache: Path | None, findings: Findings
) -> CheckedSet:
    """A known name wins over a folder of that name; `./name` means the folder. Faults go to `findings`."""
    if data not in PUBLIC_SETS and not Path(data).is_dir():
        raise DataError(f"{data} is neither a folder nor one of {', '.join(PUBLIC_SETS)}.")
    if cache:
        tag_as_cache(cache)
    if data in PUBLIC_SETS:
        name = str(data)
        samples, groups = as_the_table_says(PUBLIC_SETS[name].read(), None, rule, findings)
    else:
        name = Path(data).resolve().name
        samples, groups = _read_users_folder(Path(data).resolve(), labelling, rule, cache, findings)
    skipped = [sample.name for sample in samples if sample.split == SKIP]
    samples = with_facts([sample for sample in samples if sample.split != SKIP], cache, findings)
    judge_labels(samples, findings)
    return CheckedSet(name, samples, groups, skipped)


def read_labelled(data: str | Path, labelling: LabelSettings | None = None, cache: Path | None = None) -> list[Sample]:
    """A public set by name, or a folder in any format, which is checked first."""
    if data in PUBLIC_SETS:
        return PUBLIC_SETS[str(data)].read()
    findings = Findings()
    checked = check_set(data, labelling or LabelSettings(), SplitSettings(), cache, findings)
    findings.settle()
    return checked.samples
