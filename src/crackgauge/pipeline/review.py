"""MOVED."""

from crackgauge.review.session import ReviewSession as Review  # noqa: F401
