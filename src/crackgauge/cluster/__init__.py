"""Runs work on the machines of a Dask cluster, which share a disk. Only connecting needs Dask to be installed.

`connection` sends tasks and collects their results, `worker` is what a task can call on its worker, and `photos`
measures a batch of photos with both. A study's jobs are in `crackgauge.experiments.studies.remote`.
"""
