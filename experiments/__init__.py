"""Training runs, studies of them, and the reproduction of the three papers.

run.py          `crackgauge train` as a script
settings.py     a preset from presets/, a file and flags become one `RunSettings`; config.py reads the YAML
training/       one run: fit, test and export
export/         a run's bundle, and what is added to it
tracking/       MLflow
evaluation/     `crackgauge evaluate`
studies/        `crackgauge study` and `table`
papers/         `crackgauge reproduce` and `sweep`
"""
