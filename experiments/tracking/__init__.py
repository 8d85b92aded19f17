"""Experiment tracking with MLflow: `runs` opens the store and logs to it, and `predictions` saves test predictions."""

from crackgauge.experiments.tracking.runs import (
    StoppedEarly,
    TrackedRun,
    Tracker,
    TrackingError,
    has_store,
    log_once,
    open_tracker,
    use_tracker,
    users_uri,
)

__all__ = [
    "StoppedEarly",
    "TrackedRun",
    "Tracker",
    "TrackingError",
    "has_store",
    "log_once",
    "open_tracker",
    "use_tracker",
    "users_uri",
]
