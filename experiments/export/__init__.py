"""Writes a run's bundle, and adds to bundles that are already written."""

from crackgauge.experiments.export.bundles import attach_regressor  # noqa: F401  # MOVED
