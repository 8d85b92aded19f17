"""MOVED."""

from crackgauge.experiments.training.testing import (
    Kept,  # noqa: F401
    make_record,  # noqa: F401
    score_checkpoints,  # noqa: F401
)
