"""MOVED."""

from crackgauge.experiments.papers.beam_widths import sweep_real_profiles  # noqa: F401
