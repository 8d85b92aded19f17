"""Studies, which train many runs from one YAML file, and the tables that compare runs.

`definition` reads the file. `running` trains its runs in `processes`, after any `tuning`. `tables` gathers finished
runs into `rows`, adds confidence `intervals` and writes them by `typesetting`; none of those four needs torch.
"""
