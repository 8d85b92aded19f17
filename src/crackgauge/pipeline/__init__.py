"""From photos to measured cracks: one photo in memory, or many into a results folder.

A photo goes one way: read, scale, detect, trace, measure, correct, grade, store.
"""

from crackgauge.pipeline.measurer import measure

__all__ = ["measure"]
