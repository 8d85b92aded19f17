"""MOVED."""

from crackgauge.photos.photo import paint_over  # noqa: F401
