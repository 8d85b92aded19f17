"""Helpers for the writers of outputs. All writers are fed in one pass over the results, which keeps memory bounded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from crackgauge.pipeline.inspection import InspectionDetails
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.results import PhotoResult

if TYPE_CHECKING:
    from crackgauge.maps.results import CrackMap

AddPhoto = Callable[[PhotoResult], None]


@dataclass(frozen=True)
class OutputJob:
    """The results folder, the report's title and the details of the inspection, which every output writer is given.

    Writers append to `notes` a sentence for the user about anything that they left out.
    """

    results: ResultsFolder
    title: str | None
    details: InspectionDetails
    crack_map: CrackMap | None = None  # up to date, if the folder is mapped and an output shows the map
    notes: list[str] = field(default_factory=list)


# A writer opens its output at a path, and yields a function that is then called with every photo.
Writer = Callable[[Path, OutputJob], AbstractContextManager[AddPhoto]]


@contextmanager
def json_list(
    path: Path, before: Mapping[str, Any], name: str, after: Mapping[str, Any] | None = None
) -> Iterator[Callable[[Any], None]]:
    """Stream a JSON object with one long list to a file, and yield a function that adds an item to that list.

    Args:
        path: The file.
        before: The keys that precede the list.
        name: The list's key.
        after: The keys that follow it. They are read at the end, so they may be filled in meanwhile.
    """
    with path.open("wb") as file:
        file.write(to_json({**before, name: []}).removesuffix(b"]}"))
        separator = b"\n"

        def add(item: Any) -> None:
            nonlocal separator
            file.write(separator + to_json(item))
            separator = b",\n"

        yield add
        file.write(b"\n]" + (b"," + to_json(after)[1:] if after else b"}") + b"\n")
