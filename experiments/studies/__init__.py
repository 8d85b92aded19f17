"""Studies, which train many runs from one YAML file, and the tables that compare runs.

`definition` reads the file, `checks` checks its runs, `tuning` searches for settings, `running` schedules the runs, and
`processes` gives each run its own process. On a cluster, `remote` sends the runs to workers, and `relay` brings what
they log back to MLflow. `tables` compares finished runs: `rows` groups them, `intervals` computes confidence intervals,
and `typesetting` formats the result. `tables`, `rows`, `intervals` and `typesetting` do not need torch.
"""
