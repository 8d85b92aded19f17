"""A user's own network, named as `module:callable`."""

import inspect
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from torch import nn

from crackgauge.errors import SettingsError
from crackgauge.storage import fingerprint_file


def build_custom(name: str, channels: int, options: dict[str, Any]) -> nn.Module:
    """Call `module:callable` with `channels` and the options. The module may lie in the working folder."""
    create = _find(name)
    signature = inspect.signature(create)
    try:
        signature.bind(channels=channels, **options)
    except TypeError as error:
        given = ", ".join(["channels", *options])
        raise SettingsError(f"{name}{signature} cannot be called with {given}: {error}.") from error
    network = create(channels=channels, **options)
    if not isinstance(network, nn.Module):
        raise SettingsError(f"{name} must return a torch.nn.Module, not {type(network).__name__}.")
    return network


def source_fingerprint(name: str) -> str:
    """Of the callable's module, so that an edit to it never finds a cached run."""
    _find(name)
    return fingerprint_file(Path(inspect.getfile(sys.modules[name.partition(":")[0]])))


def _find(name: str) -> Any:
    module_name, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]) or module_name.endswith(".py"):
        raise SettingsError(f"{name!r} is not module:callable. For `make` in nets/mine.py, write nets.mine:make.")
    folder = str(Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that the user's files shadow no library
    invalidate_caches()
    try:
        module = import_module(module_name)
    except ImportError as error:
        raise SettingsError(
            f"{module_name} cannot be imported ({error}). It must be installed or lie in the working folder, {folder}."
        ) from error
    create = getattr(module, attribute, None)
    if not callable(create):
        raise SettingsError(f"{module!r} has no function or class named {attribute}.")
    return create
