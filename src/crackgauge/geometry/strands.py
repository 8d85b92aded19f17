"""MOVED."""

from crackgauge.geometry.packed import DisjointSets as Groups  # noqa: F401
