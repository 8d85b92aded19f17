"""MOVED."""

from crackgauge.experiments.evaluation.scores import reported_iou  # noqa: F401
