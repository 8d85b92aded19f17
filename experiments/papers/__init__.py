"""The experiments of the three papers.

`reproduction` runs them all, and `report` builds the page of their tables and figures. `beam_widths` holds paper 1's
width regression, and `yolo` holds the model that paper 2 compares with.
"""
