"""A `runs/` folder that version 0.1.0 wrote still opens, and gives the tables that it gave then.

It holds a study of two tiny networks on rendered photos, a smoke run of paper 3, and one sweep in both kinds of
storage. Checkpoints and pictures are left out.
"""

import csv
import zipfile
from pathlib import Path

import numpy as np
import optuna
import pytest

from crackgauge.experiments.tracking import open_tracker
from crackgauge.sweeps import run_sweep
from crackgauge.sweeps.storage import open_storage


@pytest.fixture
def out(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures/released/studies/runs.zip") as archive:
        archive.extractall(tmp_path)
    (tmp_path / "tables").rename(tmp_path / "released")
    return tmp_path


def figures(path):
    return [row | {"Notes": None} for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())]


def test_the_study_gives_the_same_table(command, out):
    status, printed = command("table", "ours", "--out", out)
    assert status == 0 and "the best of 2 trials by validation f1 (optimiser.learning_rate=0.1)" in printed, printed
    assert figures(out / "tables/ours.csv") == figures(out / "released/ours.csv")


def test_the_reproduction_gives_the_same_report(command, out):
    status, printed = command("report", "--out", out)
    assert status == 0 and 'id="paper3-curves"' in (out / "report.html").read_text("utf-8"), printed
    assert figures(out / "tables/paper3-scores.csv") == figures(out / "released/paper3-scores.csv")


def test_mlflow_finds_every_run_and_its_artifacts(out):
    tracker = open_tracker(out)
    tested = [run for run in tracker.search(kind="segmenter") if "test/f1" in run.data.metrics]
    assert {run.data.tags["key"] for run in tested} == {path.parent.name for path in out.glob("stages/*/run.json")}
    assert [len(tracker.client.list_artifacts(run.info.run_id, "examples")) for run in tested] == [1] * 5


@pytest.mark.parametrize("file", ["optuna.db", "sweep.log"])
def test_a_stored_sweep_has_the_scores_that_a_new_one_gets(out, file):
    rows, grid = np.random.default_rng(0).random((30, 4)), {"n_estimators": [2, 4], "max_depth": [1, 3]}
    data = rows, rows.sum(axis=1), np.arange(30) // 5
    fresh = run_sweep("rows", "rf", *data, grid=grid, storage=out / "new.log", seed=0)
    with open_storage(out / file) as (storage, _):
        stored = optuna.load_study(study_name="rows-rf-14bbd3316a53ae48", storage=storage).trials
    assert [trial.params for trial in stored] == [point.params for point in fresh.points]
    assert [trial.value for trial in stored] == pytest.approx([point.cv_mae for point in fresh.points])
