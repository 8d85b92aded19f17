"""MOVED."""

from crackgauge.experiments.export.bundles import (
    SHIPPED_NAME,  # noqa: F401
    intact_file,  # noqa: F401
    open_bundle,  # noqa: F401
)
