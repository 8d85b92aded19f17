"""What a format's reader is given, and what it gives: an `Entry` for each photo."""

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

MAX_LABEL_FILE_BYTES = 500_000_000


@dataclass(frozen=True)
class LabelFile:
    name: str  # its path in the labelled folder
    path: Path

    @classmethod
    def in_folder(cls, folder: Path, name: str, limit_bytes: int = MAX_LABEL_FILE_BYTES) -> "LabelFile":
        if (folder / name).stat().st_size > limit_bytes:
            raise DataError(f"{name} is over {limit_bytes // 10**6} MB, the limit for such a file. Export it in parts.")
        return cls(name, folder / name)

    @cached_property
    def json(self) -> Any:
        """Parsed once, however many formats look at it."""
        return json.loads(self.path.read_bytes())


@dataclass(frozen=True)
class InMemoryFile:
    """Bytes in memory, in place of a file."""

    content: bytes = field(repr=False)

    def read_bytes(self) -> bytes:
        return self.content


@dataclass(frozen=True)
class Entry:
    """One photo's label."""

    source: str  # the file that holds it
    label: ByteSource
    classes: frozenset[str] = frozenset()
    photo_names: tuple[str, ...] = ()  # what that file calls the photo, the likeliest first
    paired_photo: str | None = None  # in place of those, where the file pairs with a photo by its own path
    embedded_photo: ByteSource | None = None
    split: str | None = None

    @classmethod
    def of(cls, source: str, drawing: Drawing, photo_names: Sequence[str] = (), **more: Any) -> "Entry":
        held = InMemoryFile(drawing.model_dump_json(exclude_defaults=True).encode())
        classes = frozenset(shape.class_name for shape in drawing.shapes)
        return cls(source, held, classes, tuple(map(str, photo_names)), **more)


@dataclass
class Document:
    """What one file, or all files of one format, hold."""

    entries: list[Entry] = field(default_factory=list)
    class_numbers: dict[str, str] = field(default_factory=dict)  # every class that is declared, used or not
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Document") -> None:
        self.entries += other.entries
        self.class_numbers |= other.class_numbers
        self.notes += other.notes


@dataclass(frozen=True)
class Format:
    """A kind of label file that names its photos."""

    name: str  # for --format
    title: str  # for messages
    suffix: str  # of the files that `read` is shown
    read: Callable[[LabelFile], Document | None]  # None for a file of another format
    lists_every_photo: bool = False  # so it cannot tell a sound photo from one that nobody has opened


@contextmanager
def noting_faults(name: str, faults: list[str]) -> Iterator[None]:
    """Readers take a file's structure for granted. Whatever that raises is a fault of the file."""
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
