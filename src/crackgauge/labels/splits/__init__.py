"""Divides labelled photos into training, validation and test splits.

`split_samples` is for a set that never changes, such as a public one, and gives exact shares. `split_checked` is for a
user's folder, which may grow: old photos keep their splits when photos are added, and copies across splits are left
out.
"""

from crackgauge.labels.splits.drawing import SplitStore
from crackgauge.labels.splits.groups import find_structures
from crackgauge.labels.splits.splitting import Splits, split_checked, split_samples

__all__ = ["SplitStore", "Splits", "find_structures", "split_checked", "split_samples"]
