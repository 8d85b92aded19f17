"""Reviewing a results folder: correcting photos, adding and removing them, and exporting labels."""
