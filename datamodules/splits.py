"""MOVED."""

from crackgauge.labels.sample import subset  # noqa: F401
from crackgauge.labels.splits import Splits, split_samples  # noqa: F401
