"""MOVED."""

from crackgauge.lightning_modules.callbacks import (
    DataWait,  # noqa: F401
    MovableCheckpoint,  # noqa: F401
    SeedEachEpoch,  # noqa: F401
    StopWhenAllStall,  # noqa: F401
    SyncBatchNorm,  # noqa: F401
    WholeCheckpoints,  # noqa: F401
)
