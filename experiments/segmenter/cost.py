"""MOVED."""

from crackgauge.experiments.training.cost import measure_cost  # noqa: F401
