"""The experiments of the three published papers that `docs/reproducing.md` lists.

`reproduction` runs them all, and `report` builds the page of their tables and figures. `beam_widths` holds the width
regression of paper 1 (Rao et al., 2022), and `yolo` holds the model that paper 2 (on probability maps) compares with.
"""
