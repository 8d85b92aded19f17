"""MOVED."""

from crackgauge.lightning_modules.callbacks import (
    keep_freed_memory,  # noqa: F401
    spare_slow_kernels,  # noqa: F401
)
