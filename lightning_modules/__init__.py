"""The LightningModules, with their networks, losses, metrics and callbacks. See docs/lightning.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crackgauge.lightning_modules.callbacks import CpuSpeedups, PrintScores
    from crackgauge.lightning_modules.classification import ClassificationModule
    from crackgauge.lightning_modules.segmentation import SegmentationModule

__all__ = ["ClassificationModule", "CpuSpeedups", "PrintScores", "SegmentationModule"]
_MODULES = {
    "ClassificationModule": "classification",
    "CpuSpeedups": "callbacks",
    "PrintScores": "callbacks",
    "SegmentationModule": "segmentation",
}


def __getattr__(name: str) -> Any:
    """Import a class on first use, so that a wrong setting is refused before Lightning has loaded."""
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
