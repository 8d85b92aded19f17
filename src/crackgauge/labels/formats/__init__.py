"""Reads the label files of any annotation tool into one `Entry` for each photo.

To add a format, define a `Format` as `exports.py` does, and list it in `registry.FORMATS`.
"""
