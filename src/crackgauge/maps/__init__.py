"""Crack maps: photos of one surface are grouped into a face, on which each crack is drawn and counted once."""
