"""Compares two visits to a structure: which cracks are new, grown, unchanged or gone."""
