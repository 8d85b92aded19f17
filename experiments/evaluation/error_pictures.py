"""MOVED."""

from crackgauge.experiments.evaluation.pictures import error_masks, overlay, shrunk  # noqa: F401
