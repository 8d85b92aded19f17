"""MOVED."""

from crackgauge.experiments.papers.yolo import fetch_yolo_weights, is_available  # noqa: F401
