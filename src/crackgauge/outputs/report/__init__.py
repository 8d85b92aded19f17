"""`report.html`: the one file that an engineer signs, with the maps, quantities and cracks, small enough to mail."""
