"""Reads YOLO labels: a text file of polygons for each photo, with class names in a YAML file or classes.txt."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from crackgauge.errors import DataError
from crackgauge.labels.decoding import yolo_rows
from crackgauge.labels.formats.entries import Document, Entry, LabelFile, collect_faults
from crackgauge.labels.formats.shapes import Drawing, Shape
from crackgauge.labels.layout import Listing, common_prefix_length, folder_of, named_split
from crackgauge.labels.pairing import pair_by_path
from crackgauge.tables import decode_text

_NAME_LISTS = ("classes.txt", "obj.names")
_MAX_NAME_LIST_BYTES, _MAX_FILE_BYTES = 1_000_000, 20_000_000
ClassNames = dict[str, str]  # by number


def _class_names(path: Path) -> ClassNames:
    """Read a list of class names. The result is empty if the file is about something else."""
    if path.stat().st_size > _MAX_NAME_LIST_BYTES:
        return {}
    if path.name.lower() in _NAME_LISTS:
        names = [line.strip() for line in decode_text(path.read_bytes(), path.name).splitlines() if line.strip()]
    else:
        import yaml

        try:
            # BaseLoader leaves every value as text.
            content = yaml.load(decode_text(path.read_bytes(), path.name), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ValueError(str(error).partition("\n")[0]) from None
        names = content.get("names", []) if isinstance(content, dict) else []
    pairs = names.items() if isinstance(names, dict) else enumerate([names] if isinstance(names, str) else names)
    return {str(number): name for number, name in pairs if isinstance(name, str)}


def _is_name_list(name: str) -> bool:
    return PurePosixPath(name).name.lower() in _NAME_LISTS or name.lower().endswith((".yaml", ".yml"))


def _nearest_names(label: str, lists: Mapping[str, ClassNames]) -> ClassNames:
    """Return the class names from the list that lies nearest to a label file in the folder tree.

    Exports in neighbouring folders may number their classes differently.
    """
    nearness = {name: common_prefix_length([name.split("/")[:-1], label.split("/")[:-1]]) for name in lists}
    nearest = [name for name in lists if nearness[name] == max(nearness.values())]
    for other in nearest[1:]:
        if lists[other] != lists[nearest[0]]:
            raise DataError(f"{nearest[0]} and {other} name the classes of {label} differently. Remove the wrong one.")
    return lists[nearest[0]] if nearest else {}


def _drawing(content: bytes, names: ClassNames) -> Drawing:
    shapes = []
    for number, points in yolo_rows(content):
        name = names.get(number, number)
        if len(points) == 2:  # a box's middle and size
            corners = [(points[0] + side * points[1] / 2).tolist() for side in (-1, 1)]
            shapes.append(Shape(class_name=name, kind="box", points=corners, full_scale=1))
        else:
            shapes.append(Shape(class_name=name, kind="polygon", points=points.tolist(), full_scale=1))
    return Drawing(shapes=shapes)


def read_yolo(listing: Listing, faults: list[str]) -> Document | None:
    """Read a folder's YOLO labels, or return None if it has none. Unreadable files go to `faults`."""
    texts = [name for name in listing.ending_in(".txt") if not _is_name_list(name)]
    photos = pair_by_path(listing, [name for name in texts if not named_split(PurePosixPath(name).stem)])
    if not photos:
        return None
    lists = {}
    for name in filter(_is_name_list, listing.others):
        with collect_faults(name, faults):
            if names := _class_names(listing.folder / name):
                lists[name] = names
    document = Document(class_numbers={name: number for names in lists.values() for number, name in names.items()})
    top_folders = {folder_of(name).partition("/")[0] for name, photo in photos.items() if photo}
    for name, photo in photos.items():
        if photo:
            with collect_faults(name, faults):
                content = LabelFile.in_folder(listing.folder, name, _MAX_FILE_BYTES).path.read_bytes()
                drawing = _drawing(content, _nearest_names(name, lists))
                document.entries.append(Entry.of(name, drawing, paired_photo=photo))
        elif folder_of(name).partition("/")[0] in top_folders:  # a README elsewhere is no label
            document.entries.append(Entry(name, listing.folder / name))
    return document
