"""MOVED."""

from crackgauge.datamodules.shipped.mix import ShippedMixDataModule as FieldMixDataModule  # noqa: F401
from crackgauge.datamodules.shipped.sets import SHIP_SETS, cracked_walls, read_ship_sets  # noqa: F401
