"""Keeps the hash of each output, so that one which the user has edited is never overwritten."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from crackgauge.errors import SettingsError
from crackgauge.pipeline.results_folder import has_content
from crackgauge.storage import fingerprint_file, move_over, read_json, set_aside, write_bytes

_LEDGER = ".crackgauge-outputs.json"


@dataclass(frozen=True)
class Ledger:
    """The stored record of which outputs a folder should have, and of the files that were written there.

    Attributes:
        exports: The optional outputs that were asked for.
        title: The report's heading.
        written: For each file, the hashes that it may have if nobody has edited it. The latest comes last.
        made_from: A hash of all that the outputs were made from, once every one is in place.
        notes: Sentences for the user on what the outputs leave out.
    """

    exports: list[str] = field(default_factory=list)
    title: str | None = None
    written: dict[str, list[str]] = field(default_factory=dict)
    made_from: str | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Ledger":
        """Read a folder's ledger. A new folder has an empty one."""
        try:
            return cls(**read_json(folder / _LEDGER))
        except FileNotFoundError:
            return cls()
        except (ValueError, TypeError):
            raise SettingsError(
                f"{folder / _LEDGER} is damaged, so our outputs cannot be told from your files. "
                "Move it, the report, the tables and the exports out of the folder, and run this again."
            ) from None

    def save(self, folder: Path) -> None:
        """Store the ledger, and wait until it is on the disk."""
        write_bytes(folder / _LEDGER, json.dumps(vars(self)).encode(), durable=True)

    @property
    def is_behind(self) -> bool:
        """Whether some file could not be replaced, and so may still hold earlier results."""
        return any(len(fingerprints) > 1 for fingerprints in self.written.values())

    def is_intact(self, folder: Path) -> bool:
        """Return whether every file is still as it was written."""
        return all(has_content(folder / name, fingerprints[-1]) for name, fingerprints in self.written.items())


def _remove(path: Path, folder: Path) -> None:
    path.unlink(missing_ok=True)
    with suppress(OSError):  # at the first folder that still holds something
        while (path := path.parent) != folder:
            path.rmdir()


def publish(staging: Path, folder: Path, ledger: Ledger) -> list[str]:
    """Move the new outputs from `staging` into `folder`, remove those no longer made, and return notes for the user."""
    fresh = {
        path.relative_to(staging).as_posix(): fingerprint_file(path) for path in staging.rglob("*") if path.is_file()
    }
    earlier = {name for name in ledger.written if (folder / name).resolve().is_relative_to(folder.resolve())}
    names = sorted(earlier | set(fresh))
    ours = {name: [*ledger.written.get(name, ()), *filter(None, [fresh.get(name)])] for name in names}
    ledger = replace(ledger, made_from=None)
    replace(ledger, written=ours).save(folder)  # if interrupted, neither version looks like a user's edit
    written, notes = {name: [content] for name, content in fresh.items()}, []
    for name in names:
        path = folder / name
        try:
            present = fingerprint_file(path) if path.is_file() else None
            if present and present not in ours[name]:
                notes.append(set_aside(path, folder))
            if name not in fresh:
                _remove(path, folder)
            elif present != fresh[name]:
                move_over(staging / name, path)
        except PermissionError:
            written[name] = list(dict.fromkeys(ours[name]))
            notes.append(
                f"{name} is open in another program and still holds EARLIER results. "
                "Close it and run the same command again."
            )
    replace(ledger, written=written).save(folder)
    return notes
