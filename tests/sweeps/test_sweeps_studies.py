import subprocess
import sys
from collections import Counter

import numpy as np
import optuna
import pytest
from mlflow import MlflowClient

from crackgauge.errors import DataError, SettingsError, TrainingError
from crackgauge.sweeps import MlflowParent, run_sweep
from crackgauge.sweeps.grids import grid_points
from crackgauge.sweeps.search import CrossValidation, GridStudy
from crackgauge.sweeps.storage import open_storage

GRID = {"n_estimators": [2, 4], "max_depth": [1, 2, 3]}
ROWS = np.random.default_rng(0).random((30, 4))
DATA = {"features": ROWS, "targets": ROWS.sum(axis=1), "groups": np.arange(30) // 5}

WORKER = f"""
import sys
import numpy as np
from crackgauge.sweeps import MlflowParent, run_sweep, search

storage, pause_at, *parent = sys.argv[1:]
score, calls = search.CrossValidation.__call__, []

def pausing(self, batch):
    calls.append(batch)
    if len(calls) == int(pause_at):
        print(batch, flush=True)
        sys.stdin.readline()
    return score(self, batch)

search.CrossValidation.__call__ = pausing
rows = np.random.default_rng(0).random((30, 4))
run_sweep("rows", "gbr", rows, rows.sum(axis=1), np.arange(30) // 5, grid={GRID}, storage=storage, seed=0,
          mlflow_parent=MlflowParent(*parent))
"""


def sweep(storage, **changes):
    return run_sweep("rows", "gbr", **(DATA | {"grid": GRID, "storage": storage, "seed": 0} | changes))


def states(storage):
    with open_storage(storage) as (opened, _):
        (name,) = optuna.get_all_study_names(opened)
        return Counter(trial.state.name for trial in optuna.load_study(study_name=name, storage=opened).trials)


def errors(result):
    return [point.cv_mae for point in result.points]


def children(parent):
    query = f"tags.mlflow.parentRunId = '{parent.run_id}'"
    return MlflowClient(parent.tracking_uri).search_runs([parent.experiment_id], query)


def assert_mirrored(parent, result):
    shown = [(run.data.params, run.data.metrics["cv_mae"], run.info.status) for run in children(parent)]
    expected = [({k: str(v) for k, v in point.params.items()}, point.cv_mae, "FINISHED") for point in result.points]
    assert len(shown) == len(expected)
    assert all(run in shown for run in expected)


@pytest.fixture(scope="module")
def new_parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    uri = f"sqlite:///{(folder / 'mlflow.db').as_posix()}"
    client = MlflowClient(uri)
    experiment_id = client.create_experiment("sweeps", artifact_location=folder.as_uri())
    return lambda: MlflowParent(uri, experiment_id, client.create_run(experiment_id).info.run_id)


@pytest.fixture
def start_worker():
    """Starts a sweep in a process that waits, in the middle of its n-th batch, for a line of input."""
    started = []

    def start(storage, parent, pause_at):
        arguments = [str(storage), str(pause_at), parent.tracking_uri, parent.experiment_id, parent.run_id]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-c", WORKER, *arguments], **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize("file", ["new folder/optuna.db", "new folder/optuna.LOG"])
def test_a_stopped_sweep_resumes_and_a_finished_one_adds_nothing(tmp_path, new_parent, file, monkeypatch):
    score, batches = CrossValidation.__call__, []

    def stop_at_the_second(objective, batch):
        batches.append(batch)
        if len(batches) == 2:
            raise KeyboardInterrupt
        return score(objective, batch)

    monkeypatch.setattr(CrossValidation, "__call__", stop_at_the_second)
    storage, parent = tmp_path / file, new_parent()
    with pytest.raises(KeyboardInterrupt):
        sweep(storage, mlflow_parent=parent)
    assert states(storage) == {"COMPLETE": 2, "RUNNING": 2}
    resumed = sweep(storage, mlflow_parent=parent)
    assert sweep(storage, mlflow_parent=parent) == resumed
    assert len(batches) == 4  # three, and the one that was stopped
    assert states(storage) == {"COMPLETE": 6}
    assert errors(resumed) == errors(sweep(tmp_path / "unbroken.log"))
    assert_mirrored(parent, resumed)


def test_a_journal_whose_last_line_was_cut_short_goes_on(tmp_path):
    journal, whole = tmp_path / "a.log", sweep(tmp_path / "a.log")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert errors(sweep(journal)) == errors(whole)
    assert states(journal) == {"COMPLETE": 6}


def test_sweeps_do_not_each_leave_a_lock_in_the_temporary_folder(tmp_path, new_parent, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    for file in ("a.db", "a.log", "b.log"):
        sweep(tmp_path / file, grid={"max_depth": [1], "n_estimators": [2]}, mlflow_parent=new_parent())
    assert len(list(temporary.iterdir())) <= 2


def test_a_url_and_a_path_name_the_same_study(tmp_path, monkeypatch):
    by_path = sweep(tmp_path / "optuna.db")
    monkeypatch.delattr(CrossValidation, "__call__")  # nothing is left to score
    assert sweep(f"sqlite:///{(tmp_path / 'optuna.db').as_posix()}") == by_path


def test_other_data_grid_or_seed_never_reuse_a_study(tmp_path):
    changes = [
        {},
        {"seed": 1},
        {"features": ROWS[:, :3]},
        {"targets": ROWS[:, 0]},
        {"groups": np.arange(30) % 6},
        {"mm_per_unit": np.full(30, 0.5)},
        {"grid": GRID | {"max_depth": [1, 2, 4]}},
    ]
    results = [sweep(tmp_path / "a.log", **change) for change in changes]
    assert len({result.study_name for result in results}) == len(changes)
    assert results[5].cv_mae == pytest.approx(results[0].cv_mae / 2)


def test_a_failed_point_fails_the_sweep_but_not_the_others_and_is_tried_again(tmp_path):
    grid = {"x": [1, 2, 3]}
    batches = [[point] for point in grid_points(grid)]
    with open_storage(tmp_path / "a.db") as (storage, lock):
        study = GridStudy("flaky", grid, storage, lock)
        with pytest.raises(TrainingError, match="1 of 3 points failed"):
            study.complete(batches, lambda batch: [np.nan if batch[0]["x"] == 1 else 5.0], 1)
        assert [point.cv_mae for point in study.complete(batches, lambda _: [7.0], 1)] == [7, 5, 5]
    assert states(tmp_path / "a.db") == {"COMPLETE": 3, "FAIL": 1}


def test_a_point_claimed_twice_is_completed_once(tmp_path):
    choices = {"x": optuna.distributions.CategoricalDistribution([1])}
    with open_storage(tmp_path / "a.db") as (storage, lock):
        rivals = optuna.create_study(study_name="raced", storage=storage)
        rivals.ask(choices), rivals.ask(choices)
        GridStudy("raced", {"x": [1]}, storage, lock).complete([[{"x": 1}]], lambda _: [1.0], 1)
    assert states(tmp_path / "a.db") == {"COMPLETE": 1, "FAIL": 1}


def test_mlflow_is_repaired_after_a_kill_or_a_race_and_a_new_parent_gets_every_trial(tmp_path, new_parent):
    parent, later_parent = new_parent(), new_parent()
    result = sweep(tmp_path / "a.db", mlflow_parent=parent)
    client = MlflowClient(parent.tracking_uri)
    lost, unfinished, doubled, *_ = children(parent)
    client.delete_run(lost.info.run_id)
    client.update_run(unfinished.info.run_id, status="RUNNING")
    client.create_run(parent.experiment_id, tags=doubled.data.tags)
    for each in parent, later_parent:
        sweep(tmp_path / "a.db", mlflow_parent=each)
        assert_mirrored(each, result)
    assert len(client.get_metric_history(unfinished.info.run_id, "cv_mae")) == 1


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"targets": np.ones(29)}, DataError, "one width for each row"),
        ({"targets": np.r_[np.ones(29), np.nan]}, DataError, "Row 29"),
        ({"groups": np.zeros(30)}, DataError, "two groups"),
        ({"groups": [1, 2]}, DataError, "one group for each"),
        ({"mm_per_unit": np.zeros(30)}, DataError, "positive scale"),
        ({"workers": 0}, SettingsError, "one worker"),
        ({"seed": -1}, SettingsError, "seed"),
        ({"grid": {"max_depth": []}}, SettingsError, "max_depth"),
        ({"grid": {"max_depth": [(1, 2)]}}, SettingsError, "max_depth"),
        ({"grid": {"n_estimators": [0, 3]}}, SettingsError, "whole numbers"),
        ({"grid": {"subsample": [0.5, 7.0]}}, TrainingError, "'subsample' parameter"),
    ],
)
def test_bad_input_is_named(tmp_path, change, error, message):
    with pytest.raises(error, match=message):
        sweep(tmp_path / "a.log", **change)


@pytest.mark.parametrize("file", ["notes.db", "notes.log"])
def test_a_file_that_is_no_storage_is_refused_and_left_alone(tmp_path, file):
    (tmp_path / file).write_text("field notes\n" * 50)
    with pytest.raises(SettingsError, match="cannot be opened"):
        sweep(tmp_path / file)
    assert (tmp_path / file).read_text() == "field notes\n" * 50


@pytest.mark.slow
def test_a_killed_sweep_resumes(tmp_path, new_parent, start_worker):
    storage, parent = tmp_path / "a.db", new_parent()
    worker = start_worker(storage, parent, pause_at=2)
    assert worker.stdout.readline()
    worker.kill()
    worker.wait()
    assert states(storage) == {"COMPLETE": 2, "RUNNING": 2}
    resumed = sweep(storage, mlflow_parent=parent)
    assert states(storage) == {"COMPLETE": 6}
    assert errors(resumed) == errors(sweep(tmp_path / "unbroken.log"))
    assert_mirrored(parent, resumed)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["a.db", "a.log"])
def test_two_processes_share_a_sweep(tmp_path, new_parent, start_worker, file):
    storage, parent = tmp_path / file, new_parent()
    workers = [start_worker(storage, parent, pause_at=1) for _ in range(2)]
    first, second = (worker.stdout.readline() for worker in workers)
    assert first != second
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert states(storage) == {"COMPLETE": 6}
    assert_mirrored(parent, sweep(storage))


@pytest.mark.slow
def test_a_pool_of_workers_gives_the_same_scores(tmp_path):
    assert errors(sweep(tmp_path / "a.db", workers=2)) == errors(sweep(tmp_path / "b.db"))
    assert states(tmp_path / "a.db") == {"COMPLETE": 6}
