"""MOVED."""

from crackgauge.labels.fetching import UPSTREAMS, Upstream  # noqa: F401
