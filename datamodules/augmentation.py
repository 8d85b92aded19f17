"""MOVED."""

from crackgauge.datamodules.transforms import (
    Augmentation,  # noqa: F401
    Strength,  # noqa: F401
)
