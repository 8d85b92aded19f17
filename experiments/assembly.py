"""MOVED."""

from crackgauge.experiments.training.building import (
    build_datamodule,  # noqa: F401
    build_module,  # noqa: F401
    training_code,  # noqa: F401
)
