"""Reads what a user gives as `--data`, a labelled folder or a public set's name, into checked samples."""

from pathlib import Path

from crackgauge.errors import DataError
from crackgauge.labels.cache import tag_as_cache
from crackgauge.labels.checks import CheckedSet, check_labels, inspect_samples
from crackgauge.labels.formats.classes import choose_roles
from crackgauge.labels.formats.entries import Entry
from crackgauge.labels.formats.masks import mask_decoder
from crackgauge.labels.formats.registry import FORMATS, MASKS, format_titles, read_labels
from crackgauge.labels.formats.shapes import Painter
from crackgauge.labels.layout import Listing, list_folder, nnunet_channel, parents, split_of
from crackgauge.labels.pairing import pair_entries
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import Decoder, Sample
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.labels.splits.given import SKIP, apply_split_table, innermost_split, splits_from_names


def _report_unlabelled(photos: list[str], settings: LabelSettings, findings: Findings) -> None:
    if channels := [name for name in photos if nnunet_channel(name)]:
        raise DataError(f"{channels[0]} is one channel of a photo. Save each photo as one RGB file that ends in _0000.")
    message = f"{len(photos)} photo(s) have no label: {findings.listed(photos)}."
    is_nnunet_test = all(nnunet_channel(name) == 0 and split_of(name) == "test" for name in photos)
    if settings.skip_unlabelled or is_nnunet_test:  # nnU-Net's imagesTs usually has no labels
        findings.notes.append(f"{message} They are left out.")
    else:
        findings.errors.append(
            f"{message} A photo without cracks needs an empty label, such as an all-black mask. "
            "To leave them out, add --skip-unlabelled (for training --set labels.skip_unlabelled=true)."
        )


def _labelled_photos(
    listing: Listing, settings: LabelSettings, cache: Path | None, findings: Findings
) -> tuple[dict[str, Entry], Decoder]:
    """Return the label entry of each photo that has a label, and the decoder for those labels."""
    if ours := listing.our_folders:
        findings.notes.append(f"{len(ours)} folder(s) of earlier results are passed over: {findings.listed(ours)}.")
    label_format, document = read_labels(listing, settings.format, findings)
    photos = pair_entries(listing, document.entries, findings)
    entries = {name: entry for name, entry in photos.items() if entry}
    findings.notes += [f"{len(entries)} photo(s) with labels as {format_titles()[label_format]}.", *document.notes]
    if unlabelled := [name for name in photos if name not in entries]:
        _report_unlabelled(unlabelled, settings, findings)
    if label_format == MASKS:
        return entries, mask_decoder(list(entries.values()), document.class_numbers, settings, cache, findings)

    used = {name for entry in entries.values() for name in entry.classes}
    painter = Painter(choose_roles(used, document.class_numbers, settings, findings), settings.line_px)
    lists_every_photo = any(known.lists_every_photo for known in FORMATS if known.name == label_format)
    if lists_every_photo and (empty := [name for name, entry in entries.items() if not entry.classes]):
        findings.notes.append(
            f"{len(empty)} photo(s) are listed with nothing drawn, and count as crack-free: {findings.listed(empty)}."
        )
    return entries, painter


def _read_users_folder(
    folder: Path, settings: LabelSettings, rule: SplitSettings, cache: Path | None, findings: Findings
) -> tuple[list[Sample], dict[str, str]]:
    """Return a folder's samples, before any photo is decoded, and each sample's group in the split table."""
    listing = list_folder(folder)
    entries, decode = _labelled_photos(listing, settings, cache, findings)
    named = splits_from_names(entries, findings)
    samples = []
    for (name, entry), parent in zip(entries.items(), parents(list(entries)), strict=True):
        photo = entry.embedded_photo if entry.embedded_photo and name == entry.source else folder / name
        samples.append(Sample(name, parent, photo, entry.label, decode, innermost_split(named[name])))
    samples, groups = apply_split_table(samples, listing, rule, findings)
    unplaced = (sample.name for sample in samples if sample.split is None)
    if unclear := [f"{name} ({' and '.join(dict.fromkeys(named[name]))})" for name in unplaced if named[name]]:
        findings.errors.append(
            f"The names of folders and label files leave the split of {len(unclear)} photo(s) unclear: "
            f"{findings.listed(unclear)}. Rename those, so that each photo has just one of train, val and test, "
            "or give its split in splits.csv."
        )
    return samples, groups


def check_set(
    data: str | Path, settings: LabelSettings, rule: SplitSettings, cache: Path | None, findings: Findings
) -> CheckedSet:
    """Read a labelled set, decode every photo and label, and report what is wrong with them.

    Args:
        data: A public set's name or a folder. The name wins over a folder of that name; `./name` means the folder.
        settings: How to read the labels.
        rule: The split settings, which name the split table and its group column.
        cache: A folder in which to keep results, so that a repeat is quick.
        findings: Receives the errors, warnings and notes. Call `findings.settle()` before using the result.
    """
    if data not in PUBLIC_SETS and not Path(data).is_dir():
        raise DataError(f"{data} is neither a folder nor one of {', '.join(PUBLIC_SETS)}.")
    if cache:
        tag_as_cache(cache)
    if data in PUBLIC_SETS:
        name = str(data)
        samples, groups = apply_split_table(PUBLIC_SETS[name].read(), None, rule, findings)
    else:
        name = Path(data).resolve().name
        samples, groups = _read_users_folder(Path(data).resolve(), settings, rule, cache, findings)
    skipped = [sample.name for sample in samples if sample.split == SKIP]
    samples = inspect_samples([sample for sample in samples if sample.split != SKIP], cache, findings)
    check_labels(samples, settings, findings)
    return CheckedSet(name, samples, groups, skipped, cache)


def read_labelled(data: str | Path, settings: LabelSettings | None = None, cache: Path | None = None) -> list[Sample]:
    """Return the samples of a public set, or of a folder in any label format, which is checked first.

    Args:
        data: A public set's name or a folder.
        settings: How to read a folder's labels.
        cache: A folder in which to keep the check's results.

    Raises:
        DataError: If the check finds an error.
    """
    if data in PUBLIC_SETS:
        return PUBLIC_SETS[str(data)].read()
    findings = Findings()
    checked = check_set(data, settings or LabelSettings(), SplitSettings(), cache, findings)
    findings.settle()
    return checked.samples
