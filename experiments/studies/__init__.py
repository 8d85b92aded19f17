"""Studies, which train many runs from one YAML file, and the tables that compare runs.

`definition` reads the file, `checks` checks its runs, `scored_sets` chooses their test photos, `tuning` searches for
settings, `running` schedules the runs, and `processes` gives each run its own process. On a cluster, `remote` sends the
runs to workers, and `relay` brings what they log back to MLflow.

`tables` compares finished runs, and needs no torch: `collecting` and `rows` group them, `comparison` and `intervals`
compute the figures, `notes` explains them, and `typesetting` formats the result.
"""
