"""MOVED."""

from crackgauge.experiments.training.classifiers import (
    KEPT_BY,  # noqa: F401
    load_classifier,  # noqa: F401
    train_classifier,  # noqa: F401
    train_ensemble,  # noqa: F401
    train_out_of_fold,  # noqa: F401
)
