"""Follows cracks through the video or the frames of a load test. `docs/change.md` explains the method.

`tracking` finds each crack's path in a first pass over the frames. `readings` measures stations along those paths in a
second, and `history` turns the readings into figures. `runner` runs the three.
"""
