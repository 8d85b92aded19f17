"""Runs, presets, the reproduction of the three papers, and its tables."""
