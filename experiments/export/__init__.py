"""Writes a run's bundle, and adds to bundles that are already written."""
