"""MOVED."""

from crackgauge.experiments.training.steps import (
    FittedSegmenter,  # noqa: F401
    TrainedSegmenter,  # noqa: F401
    check_settings,  # noqa: F401
    fit_segmenter,  # noqa: F401
    is_trained,  # noqa: F401
    run_key,  # noqa: F401
    train_segmenter,  # noqa: F401
)
