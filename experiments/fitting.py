"""MOVED."""

from crackgauge.experiments.training.fitting import (
    Fit,  # noqa: F401
    check_devices,  # noqa: F401
    checkpoint_path,  # noqa: F401
    fit_once,  # noqa: F401
    make_trainer,  # noqa: F401
    read_checkpoint,  # noqa: F401
)
