"""MOVED."""

from crackgauge.pipeline.analysis import DraftResult as Outcome  # noqa: F401
from crackgauge.pipeline.analysis import PhotoAnalysis as Survey  # noqa: F401
