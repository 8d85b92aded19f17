"""MOVED."""

from crackgauge.experiments.training.record import (
    RECORD_FILE,  # noqa: F401
    Cost,  # noqa: F401
    PhotoRecord,  # noqa: F401
    RunRecord,  # noqa: F401
    read_record,  # noqa: F401
    without_paths,  # noqa: F401
)
