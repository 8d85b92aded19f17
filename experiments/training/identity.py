"""Decides whether a run has been trained before: by its settings, its data, the user's source and our version."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.errors import SettingsError
from crackgauge.experiments.settings import RunSettings
from crackgauge.lightning_modules.own_code import source_fingerprint
from crackgauge.progress import console
from crackgauge.storage import fingerprint, fingerprint_file, read_json, write_json
from crackgauge.workspace import Stage, Workspace

# Raise this when the same settings and data would train other weights. Users' runs then start afresh.
# tests/experiments/test_training_version.py holds known outputs, and fails until both are changed.
TRAINING_VERSION = "v2"
# Raise this when the same checkpoint would get other test scores or another bundle. Only those steps are repeated.
TESTING_VERSION = "v4"

# These settings change only where or how fast a run goes, or name something whose content is hashed instead.
_NOT_IDENTITY = {"devices", "nodes", "workers", "data", "labels", "rendered", "beams", "start_from", "trained_by"}
EXPORT_ONLY = {"export", "int8"}
SCORING_ONLY = {"tolerance_px", "metrics"}
# The rest of `deciding` changes the logits, and so which checkpoint validation keeps.
_POST_PROCESSING = {"min_length_px", "smoothing_px", "false_alarms"}
_FILE = "identity.json"


@dataclass(frozen=True)
class RunIdentity:
    """The values that identify a training run. Runs with equal values share their checkpoints.

    Attributes:
        name: The network and its channels, such as `enet-4ch`.
        inputs: A hash of the settings and the data.
        source: A hash of the user's own code, the files that options name, and any model bundle to fine-tune.
        code: The version of crackgauge's training code.
    """

    name: str
    inputs: str
    source: str | None
    code: str

    def stage(self, workspace: Workspace) -> Stage:
        """Return the cache folder (stage) in the workspace that holds this run's checkpoints."""
        return workspace.stage(self.name, self.inputs, self.source, self.code)


def _is_file(option: Any) -> bool:
    return isinstance(option, str) and os.path.isfile(option)  # noqa: PTH113  (Path's raises on a long text)


def identify(settings: RunSettings, data: LabelledSet) -> RunIdentity:
    """Return the hashes of settings, data and code that tell whether this run has been trained before.

    Settings at their defaults are left out, so that a new setting in crackgauge does not change older runs' hashes.
    """
    code = settings.trained_by or TRAINING_VERSION
    unused = {"fourth_channel"} if settings.channels == 3 or settings.start_from else set()
    left_out: dict[str, Any] = dict.fromkeys(_NOT_IDENTITY | EXPORT_ONLY | SCORING_ONLY | unused, True)
    left_out |= {"split": {"table"}, "deciding": _POST_PROCESSING}
    chosen = settings.model_dump(exclude=left_out, exclude_defaults=True)
    if not chosen.get("deciding") or not code.startswith("v"):  # version 0.1 had a hash here, and validated without it
        chosen.pop("deciding", None)

    brought = [source_fingerprint(name) for name in settings.own_code()]
    for options in (chosen.get("model_options", {}), chosen.get("loss_options", {})):
        for key in sorted(key for key in options if _is_file(options[key])):  # such as weights to start from
            brought.append(fingerprint(key, fingerprint_file(Path(options.pop(key)))))
    if parent := settings.parent():
        brought.append(fingerprint(parent.spec.checksums))
    name = f"{settings.model.rpartition(':')[2].replace('/', '-')}-{settings.channels}ch"
    return RunIdentity(name, fingerprint(chosen, data.fingerprint), fingerprint(brought) if brought else None, code)


def register(identity: RunIdentity, settings: RunSettings, workspace: Workspace) -> None:
    """Record a new run's identity. If the same settings and data were trained before, say why this is a new run."""
    note = identity.stage(workspace).folder / _FILE
    if note.exists():
        return
    if settings.trained_by:
        raise SettingsError(f"Code {identity.code} trained no run with these settings and data. Drop trained_by.")
    others = note.parents[1].glob(f"{note.parent.name.rpartition('-')[0]}-*/{_FILE}")
    for path in sorted(others, key=lambda path: -path.stat().st_mtime):
        earlier = read_json(path)
        if earlier["inputs"] != identity.inputs:
            continue
        if earlier["source"] == identity.source:
            console.print(
                f"crackgauge's training code has changed since {path.parent.name}, so this is a new run. "
                f"To go on with that one, add --set trained_by={earlier['code']}"
            )
        else:
            console.print(
                f"Your source, or a file that it is given, has changed since {path.parent.name}, so this is a new run."
            )
        break
    write_json(note, {"inputs": identity.inputs, "source": identity.source, "code": identity.code})
