"""MOVED."""

from crackgauge.experiments.config import (
    dotted,  # noqa: F401
    is_within,  # noqa: F401
)
