"""Lists the label formats, and detects which one a folder holds."""

from collections import defaultdict

from crackgauge.errors import DataError, SettingsError
from crackgauge.labels.formats import exports, masks, yolo
from crackgauge.labels.formats.entries import Document, LabelFile, collect_faults
from crackgauge.labels.layout import Listing
from crackgauge.labels.report import Findings

FORMATS = (exports.COCO, exports.LABELME, exports.CVAT, exports.LABEL_STUDIO)

# These two formats are recognised by file names that match the photos', not by content.
MASKS, YOLO = "masks", "yolo"


def format_titles() -> dict[str, str]:
    """Map each value of `--format` to the format's name in messages."""
    return {MASKS: "masks", YOLO: "YOLO"} | {known.name: known.title for known in FORMATS}


def _documents(listing: Listing, wanted: str | None, faults: list[str]) -> dict[str, Document]:
    """Read the folder's files with each of `FORMATS`, and merge the results by format."""
    formats = [known for known in FORMATS if wanted in (None, known.name)]
    found: dict[str, Document] = defaultdict(Document)
    for name in listing.ending_in(*(known.suffix for known in formats)):
        with collect_faults(name, faults):
            file = LabelFile.in_folder(listing.folder, name)
            for known in formats:
                if name.lower().endswith(known.suffix) and (document := known.read(file)):
                    found[known.name].add(document)
                    break
    return found


def read_labels(listing: Listing, wanted: str | None, findings: Findings) -> tuple[str, Document]:
    """Return the name of the folder's format and all its labels. `wanted` chooses where it holds several formats."""
    titles = format_titles()
    if wanted and wanted not in titles:
        raise SettingsError(f"There is no label format {wanted}. They are {', '.join(titles)}.")
    found: dict[str, Document] = {}
    faults: list[str] = []
    if wanted in (None, MASKS) and (document := masks.read_masks(listing, faults)):
        found[MASKS] = document
    if wanted in (None, YOLO) and (document := yolo.read_yolo(listing, findings.errors)):
        found[YOLO] = document
    found |= _documents(listing, wanted, faults)
    if not found:
        exports = wanted or ", ".join(title for name, title in titles.items() if name != MASKS)
        raise DataError(
            "\n".join(faults[:3])
            or f"{listing.folder} has no labelled photos. Put photos in images/ and masks of the same names in masks/, "
            f"or add their export ({exports})."
        )
    name, *others = found
    if others:
        raise DataError(
            f"{listing.folder} holds labels as {' and as '.join(found)}. "
            f"Choose with --format {name}, or for training --set labels.format={name}."
        )
    # A damaged file may have held labels, so it is an error, unless the labels are masks or YOLO text files.
    (findings.warnings if name in (MASKS, YOLO) else findings.errors).extend(faults)
    return name, found[name]
