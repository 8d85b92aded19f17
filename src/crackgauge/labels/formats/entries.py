"""The interface of a format's reader: it takes a `LabelFile` and returns an `Entry` for each photo."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from crackgauge.errors import DataError
from crackgauge.labels.formats.shapes import Drawing
from crackgauge.labels.sample import ByteSource
from crackgauge.tables import decode_text

MAX_LABEL_FILE_BYTES = 500_000_000


@dataclass(frozen=True)
class LabelFile:
    """A file in a labelled folder that may hold labels."""

    name: str  # its path in the labelled folder
    path: Path

    @classmethod
    def in_folder(cls, folder: Path, name: str, limit_bytes: int = MAX_LABEL_FILE_BYTES) -> "LabelFile":
        """Refer to the file `name` in `folder`, and raise a DataError if it is too large."""
        if (folder / name).stat().st_size > limit_bytes:
            raise DataError(f"{name} is over {limit_bytes // 10**6} MB, the limit for such a file. Export it in parts.")
        return cls(name, folder / name)

    @property
    def text(self) -> str:
        """The file's content as text."""
        return decode_text(self.path.read_bytes(), self.name)

    @cached_property
    def json(self) -> Any:
        """The file's content as JSON. It is parsed once, however many formats look at it."""
        return json.loads(self.text)


@dataclass(frozen=True)
class InMemoryFile:
    """Bytes in memory that stand in for a file."""

    content: bytes = field(repr=False)

    def read_bytes(self) -> bytes:
        """Return the content."""
        return self.content


@dataclass(frozen=True)
class Entry:
    """One photo's label, before it is paired with the photo.

    Attributes:
        source: The name of the file that holds the label.
        label: The bytes that the format's decoder turns into pixels.
        classes: The classes that the label uses.
        photo_names: What the file calls the photo, the likeliest name first.
        paired_photo: The photo itself, for formats that pair files by their paths.
        embedded_photo: A copy of the photo inside the label file.
        split: The split that the file states.
    """

    source: str
    label: ByteSource
    classes: frozenset[str] = frozenset()
    photo_names: tuple[str, ...] = ()
    paired_photo: str | None = None
    embedded_photo: ByteSource | None = None
    split: str | None = None

    @classmethod
    def of(cls, source: str, drawing: Drawing, photo_names: Sequence[str] = (), **more: Any) -> "Entry":
        """Build an entry from the shapes drawn on one photo. `more` sets further attributes of the entry."""
        held = InMemoryFile(drawing.model_dump_json(exclude_defaults=True).encode())
        classes = frozenset(shape.class_name for shape in drawing.shapes)
        return cls(source, held, classes, tuple(map(str, photo_names)), **more)


@dataclass
class Document:
    """The labels that were read from one file, or from all the files of one format, as an `Entry` for each photo."""

    entries: list[Entry] = field(default_factory=list)
    class_numbers: dict[str, str] = field(default_factory=dict)  # every class that is declared, used or not
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Document") -> None:
        """Append another file's entries, classes and notes."""
        self.entries += other.entries
        self.class_numbers |= other.class_numbers
        self.notes += other.notes


@dataclass(frozen=True)
class Format:
    """A kind of label file that states which photos it labels."""

    name: str  # for --format
    title: str  # for messages
    suffix: str  # only such files are given to `read`
    read: Callable[[LabelFile], Document | None]  # returns None for a file of another format
    lists_every_photo: bool = False  # whether files list unannotated photos too, which then look crack-free


@contextmanager
def collect_faults(name: str, faults: list[str]) -> Iterator[None]:
    """Turn any error from parsing the file `name` into a message in `faults`, so that readers need not validate."""
    try:
        yield
        return
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"][:1]), first["msg"]])
    except KeyError as error:
        cause = f"{error} is missing"
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, SyntaxError) as error:
        cause = str(error)[:200]
    faults.append(f"{name} cannot be read ({cause}). Export it again, or move it out of the folder.")
