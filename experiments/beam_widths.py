"""MOVED."""

from crackgauge.experiments.papers.beam_widths import BeamWidths  # noqa: F401
