"""One training run, from its settings to its bundle."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """Import `train` and `sweep` on first use, so that reading a run's record does not load torch."""
    if name in ("train", "sweep"):
        return getattr(import_module(f"{__name__}.commands"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
