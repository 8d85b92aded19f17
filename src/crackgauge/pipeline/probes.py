"""MOVED."""

from crackgauge.cracks import PROBE_REACH_PX, Section, section  # noqa: F401
