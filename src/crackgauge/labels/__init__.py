"""Labelled photos: a user's folder, or a public set by name."""
