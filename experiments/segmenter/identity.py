"""MOVED."""

from crackgauge.experiments.training.identity import (
    EVERY_NETWORK,  # noqa: F401
    EXPORT_ONLY,  # noqa: F401
    Identity,  # noqa: F401
    identify,  # noqa: F401
    introduce,  # noqa: F401
)
