"""What makes a run the run that it is: settings, data, the user's own source, and our code that trains it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from crackgauge.errors import SettingsError
from crackgauge.experiments.code_fingerprint import code_fingerprint
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.training.data import LabelledSet
from crackgauge.lightning_modules.networks import SEGMENTERS
from crackgauge.lightning_modules.networks.custom import build_custom
from crackgauge.lightning_modules.networks.stock import Stock
from crackgauge.lightning_modules.own_code import borrowed_names, source_fingerprint
from crackgauge.progress import console
from crackgauge.storage import fingerprint, fingerprint_file, read_json, write_json
from crackgauge.workspace import Stage, Workspace

# These change where or how fast a run goes, or act only through a fingerprint of what they name.
_NOT_IDENTITY = {"devices", "nodes", "workers", "data", "labels", "rendered", "beams", "start_from", "trained_by"}
# A change to these writes the bundle again from the same checkpoint.
EXPORT_ONLY = {"export", "deciding", "int8"}
# It leads to every network, of which a run takes one.
EVERY_NETWORK = ("crackgauge.lightning_modules.networks.registry.build",)
_FILE = "identity.json"


@dataclass(frozen=True)
class Identity:
    name: str
    inputs: str
    source: str | None  # of what the user brings: code, files that options name, and a bundle to start from
    code: str

    def stage(self, workspace: Workspace) -> Stage:
        return workspace.stage(self.name, self.inputs, self.source, self.code)


def _network_code(model: str) -> tuple[Any, dict[str, Any]]:
    """What builds it, and the keywords that its name stands for."""
    if model not in SEGMENTERS:
        return build_custom if ":" in model else Stock, {}
    create = SEGMENTERS[model].create
    return create, create.keywords if isinstance(create, partial) else {}


def _is_file(option: Any) -> bool:
    return isinstance(option, str) and os.path.isfile(option)  # noqa: PTH113  (Path's raises on a long text)


def identify(settings: RunSettings, data: LabelledSet, training_code: Iterable[Any]) -> Identity:
    unused = {"fourth_channel"} if settings.channels == 3 or settings.start_from else set()
    left_out: dict[str, Any] = dict.fromkeys(_NOT_IDENTITY | EXPORT_ONLY | unused, True) | {"split": {"table"}}
    # Defaults count as code, so that a run is still recognised after an upgrade that adds a setting.
    chosen = settings.model_dump(exclude=left_out, exclude_defaults=True)
    defaults = RunSettings.model_construct().model_dump(exclude=left_out)
    own = [name for name in (settings.model, settings.loss) if ":" in name]
    brought = [source_fingerprint(name) for name in own]
    for options in (chosen.get("model_options", {}), chosen.get("loss_options", {})):
        for key in sorted(key for key in options if _is_file(options[key])):  # such as weights to start from
            brought.append(fingerprint(key, fingerprint_file(Path(options.pop(key)))))
    if parent := settings.parent():
        brought.append(fingerprint(parent.spec.checksums))
    source = fingerprint(brought) if brought else None
    network, layout = _network_code(settings.model)
    if settings.forgoes_weights(settings.model):  # our code decides this, but none that the training reaches
        layout = layout | {"pretrained": False}
    ours = code_fingerprint([*training_code, network], EVERY_NETWORK)
    borrowed = code_fingerprint(dotted for name in own for dotted in borrowed_names(name))
    code = settings.trained_by or fingerprint(ours, borrowed, layout, defaults)
    name = f"{settings.model.rpartition(':')[2].replace('/', '-')}-{settings.channels}ch"
    return Identity(name, fingerprint(chosen, data.fingerprint), source, code)


def introduce(identity: Identity, settings: RunSettings, workspace: Workspace) -> None:
    """Before a run's first step: says why it starts afresh if it was trained before, and notes what it is."""
    note = identity.stage(workspace).folder / _FILE
    if note.exists():
        return
    if settings.trained_by:
        raise SettingsError(f"Code {identity.code} trained no run with these settings and data. Drop trained_by.")
    others = sorted(note.parents[1].glob(f"{note.parent.name.rpartition('-')[0]}-*/{_FILE}"), key=_newest_first)
    for path in others:
        earlier = read_json(path)
        if earlier["inputs"] != identity.inputs:
            continue
        if earlier["source"] == identity.source:
            console.print(
                f"crackgauge's training code has changed since {path.parent.name}, so this is a new run. "
                f"To go on with that one, add --set trained_by={earlier['code']}"
            )
        else:
            console.print(f"Your source, or a file that it is given, differs from {path.parent.name}: a new run.")
        break
    write_json(note, {"inputs": identity.inputs, "source": identity.source, "code": identity.code})


def _newest_first(path: Path) -> float:
    return -path.stat().st_mtime
