"""The LightningDataModules, with their data sets, crops and augmentation. See docs/lightning.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crackgauge.datamodules.beams import BeamDataModule
    from crackgauge.datamodules.four_channel import FourChannelDataModule
    from crackgauge.datamodules.fragments import FragmentDataModule
    from crackgauge.datamodules.segmentation import SegmentationDataModule

__all__ = ["BeamDataModule", "FourChannelDataModule", "FragmentDataModule", "SegmentationDataModule"]
_MODULES = dict(zip(__all__, ("beams", "four_channel", "fragments", "segmentation"), strict=True))


def __getattr__(name: str) -> Any:
    """Import a class on first use, so that a wrong setting is refused before Lightning has loaded."""
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
