"""Follows cracks through the video or the frames of a load test. `docs/change.md` explains the method.

`tracking` finds each crack's path in a first pass over the frames. In a second pass, `readings` measures the crack at
points (stations) along each path. `history` turns those readings into widths and lengths. `runner` runs the three.
"""
