"""Divides labelled photos into training, validation and test splits."""

from crackgauge.labels.splits.drawing import SplitStore
from crackgauge.labels.splits.groups import find_structures
from crackgauge.labels.splits.splitting import Splits, split_checked, split_samples

__all__ = ["SplitStore", "Splits", "find_structures", "split_checked", "split_samples"]
