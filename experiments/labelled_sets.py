"""MOVED."""

from crackgauge.experiments.training.data import (
    MERGED,  # noqa: F401
    RENDERED,  # noqa: F401
    SHIP,  # noqa: F401
    LabelledSet,  # noqa: F401
    load_data,  # noqa: F401
    prefixed,  # noqa: F401
    sets_to_merge,  # noqa: F401
    ship_splits,  # noqa: F401
)
