"""Lets the folder of a comparison or a load test remember the options that decided its result."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from crackgauge.errors import SettingsError
from crackgauge.pipeline.places import find_place, note_place
from crackgauge.scale import ScaleRequest
from crackgauge.storage import read_json, write_json

_SCALE_SOURCES = ("mm_per_px", "points", "distance_mm", "corners", "table")
_SCALE_DETAILS = ("known_distance_mm", "sensor_width_mm", "rectangle_mm", "relative_error")
# A new value for an option drops the remembered ones that it contradicts, or that belonged to its old value.
_DROPS: dict[str, tuple[str, ...]] = dict.fromkeys(_SCALE_SOURCES, _SCALE_SOURCES + _SCALE_DETAILS) | {
    "at": ("at_frame",),
    "load": ("load_column", "time_column", "load_offset", "load_event"),
    "load_offset": ("load_event",),
    "load_event": ("load_offset",),
}


class RememberedOptions:
    """The options given to one command, with missing ones filled in from the last run into the same folder.

    Args:
        file: Where the options are kept. Paths are noted in it without the names of their folders.
        request: The scale options as they were stated.
        stated: The other options by name. None means that one was not stated.
        forget: Ignore what the file holds.

    Attributes:
        values: The options to use, by name. Those that were never stated are absent.
        notice: A sentence that tells the user which options were remembered, or None if none was.
    """

    def __init__(self, file: Path, request: ScaleRequest, stated: Mapping[str, Any], forget: bool = False) -> None:
        self._file, defaults = file, vars(ScaleRequest())
        given = {name: value for name, value in vars(request).items() if value != defaults[name]}
        given |= {name: value for name, value in stated.items() if value is not None}
        stored = {} if forget else self._read()
        changed = [name for name, value in given.items() if self._as_stored(value) != stored.get(name)]
        dropped = {*given, *(other for name in changed for other in _DROPS.get(name, ()))}
        kept = {name: self._restored(name, value) for name, value in stored.items() if name not in dropped}
        self.values = kept | given
        listed = "; ".join(f"{name.replace('_', ' ')} {getattr(value, 'name', value)}" for name, value in kept.items())
        self.notice = f"Kept from the last run into this folder: {listed}. --forget drops them." if kept else None

    @property
    def request(self) -> ScaleRequest:
        """The scale options to use."""
        return ScaleRequest(**self.of(ScaleRequest))

    def of(self, kind: Any) -> dict[str, Any]:
        """Return, by name, the options in `values` that are fields of the dataclass `kind`."""
        return {field.name: self.values[field.name] for field in fields(kind) if field.name in self.values}

    def save(self) -> None:
        """Remember the options for the next run."""
        write_json(self._file, {name: self._as_stored(value) for name, value in self.values.items()})

    def _read(self) -> dict[str, Any]:
        try:
            return dict(read_json(self._file))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            raise SettingsError(f"{self._file} is damaged. Give all the options again, with --forget.") from None

    def _as_stored(self, value: Any) -> Any:
        if isinstance(value, Path):
            return {"place": note_place(value, self._file.parent), "name": value.name}
        return list(map(self._as_stored, value)) if isinstance(value, tuple | list) else value

    def _restored(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self._restored(name, item) for item in value)
        if not isinstance(value, dict):
            return value
        if path := find_place(value["place"], self._file.parent):
            return path
        raise SettingsError(f"The {name} of the last run, {value['name']}, has moved. Name it again, or add --forget.")
