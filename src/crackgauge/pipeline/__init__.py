"""From photos to measured cracks: one photo in memory, or many into a results folder."""

from crackgauge.pipeline.photo import measure

__all__ = ["measure"]
