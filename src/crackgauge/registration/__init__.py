"""Matches photos, and patches of them, to one another. Comparing visits and load tests both build on this."""
