"""`crackgauge study`: its file, its checks, its processes and its tuning."""

import csv
import importlib.resources
import shutil
from collections import Counter
from functools import partial

import optuna
import pytest
import torch

from crackgauge.experiments import studies
from crackgauge.experiments.studies.definition import Range, Tuning, Variant, plan, read_study
from crackgauge.experiments.studies.processes import Job, JobFailure, run_jobs, slots
from crackgauge.experiments.studies.tuning import Tuner
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training import hardware

NETS = """
import os
from torch import nn

class Net(nn.Conv2d):
    def __init__(self, channels, fragile=False):
        super().__init__(channels, 1, 5, padding=2)
        self.fragile = fragile

    def forward(self, images):
        if self.fragile and self.training and os.path.exists("broken"):
            os._exit(7)
        return super().forward(images)
"""
CHORES = """
import os

def chore(kind, ask):
    print("at work")
    if kind == "crash":
        os._exit(7)
    if kind in ("full", "wrong"):
        raise OSError("no space") if kind == "full" else ValueError("no such layer")
    return ask(os.environ["CUDA_VISIBLE_DEVICES"])
"""
SMALL = "budget: smoke, rendered: {photos: 12, side_px: 64}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study_nets.py").write_text(NETS)
    (folder / "study_chores.py").write_text(CHORES)
    return folder


@pytest.fixture
def study(command, home, monkeypatch):
    monkeypatch.chdir(home)

    def run(text, *arguments):
        (home / "mine.yaml").write_text(text)
        return command("study", "mine.yaml", *arguments)

    return run


def planned(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    return plan(read_study(tmp_path / "a.yaml"), {})


def test_models_and_settings_are_crossed_and_every_row_gets_the_baselines_split(tmp_path):
    tables = planned(
        tmp_path,
        """
        models: {Ours: {model: "my:net", model_options: {decay: 1e-5}}, enet: }
        settings: {threshold: null}
        vary: {budget: [cpu, smoke], optimiser.learning_rate: [1e-3, 0.01]}
        baseline: ENet, optimiser.learning_rate=0.01
        """,
    )
    assert list(tables) == ["budget=cpu", "budget=smoke"]
    baseline, ours, *_ = rows = tables["budget=cpu"]
    assert (len(rows), baseline.label) == (4, "enet, optimiser.learning_rate=0.01")
    settings = ours.settings(seed=2)
    assert (settings.preset, settings.seed, settings.optimiser.learning_rate) == ("gauge", 2, 0.001)
    assert settings.model_options == {"decay": 1e-5} and baseline.settings().threshold is None
    assert settings.split == baseline.settings().split and settings.split.max_test == 64


def test_a_study_saved_by_notepad_in_windows_1252_is_read(tmp_path):
    (tmp_path / "a.yaml").write_text("title: Béton fissuré, 20 °C\nmodels: {Réseau: enet}\n", "cp1252")
    study = read_study(tmp_path / "a.yaml")
    assert (study.title, list(study.models)) == ("Béton fissuré, 20 °C", ["Réseau"])


def test_the_shipped_study_differs_in_the_channel_alone():
    study = read_study(importlib.resources.files(studies) / "fourth-channel.yaml")
    three, four = (variant.settings() for variant in plan(study, {})[""])
    assert three.model_copy(update={"channels": 4}) == four != three
    assert (three.model, three.data, three.budget, len(study.seeds)) == ("enet", "deepcrack", "cpu", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[enet]", "must hold lines"),
        ("seeds: 3", "models: Field required"),
        ("models: [enet]\nepochs: 3", "training settings go under `settings`"),
        ("models: {a: enet, a: unet}", "a is given twice"),
        ("models: [enet]\nseeds: [1, 1]", "listed twice"),
        ("models: [enet]\nvary: {seed: [1, 2]}", "give `seeds`"),
        ("models: [enet]\nvary: {channels: 4}", "vary.channels: Input should be a valid list"),
        ("models: {enet: {epochs: 1}}\nvary: {epochs: [1, 2]}", "cannot also be set by enet"),
        ("models: [enet, unet]\nbaseline: segnet", "exactly one row"),
        ("models: [enet]\ncompare: ois", "tuned on the test set"),
        ("models: [enet]\ntune: {settings: {split.seed: [1, 2]}}", "cannot be tuned"),
        ("models: [enet]\ntune: {by: loss, settings: {crack_weight: [1, 2]}}", "changes what the loss means"),
        ("models: [enet]\ntune: {settings: {epochs: {low: 3, high: 1}}}", "tune.settings.epochs: low must be below"),
        ("models: [enet]\ntune: {settings: {epochs: {low: 3}}}", "tune.settings.epochs.high: Field required"),
        ("models: [enet]\ntune: {settings: {epochs: {low: 0, high: 3}}}", "epochs: Input should be greater"),
        ("models: {enet: {devices: 2}}", "one GPU"),
        ("models: {a: enet, b: enet}", "b is the same run as a"),
        ("models: {a: enet, b: {model: enet, split.seed: 5}}", "cannot share a table"),
    ],
)
def test_a_wrong_study_is_named(study, text, message):
    status, printed = study(f"{text}\nsettings: {{{SMALL}}}" if ":" in text else text)
    assert status == 2 and message in printed, printed


def test_every_jobs_fault_is_found_before_the_first_trains(study, home):
    status, printed = study(f"""
        settings: {{{SMALL}}}
        models:
          good: study_nets:Net
          typo: {{model: enet, epoch: 3}}
          option: {{model: "study_nets:Net", model_options.depth: 3}}
          absent: nowhere:Net
          loss: {{model: enet, loss: "study_nets:dice"}}
        """)
    assert status == 2 and not list(home.glob("runs/stages/*/*.ckpt"))
    assert [name for name in ("good", "typo", "option", "absent", "loss") if f"\n{name}: " not in printed] == ["good"]


def test_slots_are_the_gpus_that_the_user_left_visible(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, GPU-8f")
    gpus = hardware.visible_gpus()
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(gpus, None)] == ["5", "GPU-8f"]
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(gpus, 3)] == ["5", "GPU-8f", "5"]
    assert slots([], None) == [{}]


def test_each_job_has_a_gpu_to_itself_and_a_failure_stops_no_other(home, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(home)
    chore = importlib.import_module("study_chores").chore
    kinds, holding, outcomes, at_once = iter(["a", "b", "crash", "full", "wrong", "c"]), {}, {}, []

    def hold(kind, gpu):
        assert gpu not in holding.values()
        holding[kind] = gpu
        return gpu

    def end(kind, outcome):
        del holding[kind]
        outcomes[kind] = outcome

    def next_job():
        if not (kind := next(kinds, None)):
            return None
        holding[kind] = None
        at_once.append(len(holding))
        return Job(partial(chore, kind), tmp_path / f"{kind}.log", partial(hold, kind), partial(end, kind))

    run_jobs(next_job, slots(["3", "5"], None))
    assert max(at_once) == 2 and (outcomes["a"], outcomes["b"]) == ("3", "5") and outcomes["c"] in "35"
    assert [outcomes[kind].is_repeatable for kind in ("crash", "full", "wrong")] == [False, False, True]
    assert "status 7" in outcomes["crash"].message and outcomes["wrong"].message == "ValueError: no such layer"
    assert all(text in (tmp_path / "wrong.log").read_text() for text in ("at work", "Traceback"))


@pytest.fixture
def open_tuner():
    storage, enet = optuna.storages.InMemoryStorage(), Variant("", "", {"model": "enet", "budget": "smoke"}, {})
    space = {
        "crack_share": Range(low=0, high=1),
        "batch_size": Range(low=2, high=8, step=2),
        "keep_by": [["f1"], ["iou", "loss"]],
    }
    return lambda **tuning: Tuner("a", storage, Tuning(**tuning), space, partial(enet.settings, 0, None))


def test_tuning_prunes_poor_trials_and_the_best_on_validation_wins(open_tuner):
    tuner, tried, pruned = open_tuner(trials=10), [], []
    while trial := tuner.next_trial():
        tried.append(values := tuner.values(trial.params))
        scores = {"f1": 1 - abs(values["crack_share"] - 0.3)}
        pruned.append(tuner.should_prune(trial, 1, scores))
        tuner.end(trial, None if pruned[-1] else scores)
    assert tuner.is_finished() and len(tried) == 10 and any(pruned) and not any(pruned[:3])
    assert tuner.winner() == min(tried, key=lambda values: abs(values["crack_share"] - 0.3))
    assert all(0 < values["crack_share"] < 1 and type(values["batch_size"]) is int for values in tried)
    assert {len(values["keep_by"]) for values in tried} == {1, 2}


def test_a_trial_that_was_cut_off_goes_on_and_one_that_its_settings_failed_does_not(open_tuner):
    tuner = open_tuner(trials=3)
    killed, diverged, _ = (tuner.next_trial() for _ in range(3))
    tuner.end(killed, JobFailure("disk full", is_repeatable=False))
    tuner.end(diverged, JobFailure("the loss became nan", is_repeatable=True))
    assert tuner.next_trial() is None and not tuner.is_finished()

    tuner = open_tuner(trials=4)
    trials = list(iter(tuner.next_trial, None))
    assert [trial.number for trial in trials] == [0, 2, 3]
    assert trials[0].params == killed.params != trials[2].params


def test_a_search_in_which_every_trial_failed_starts_again(open_tuner):
    tuner = open_tuner(trials=1)
    tuner.end(tuner.next_trial(), JobFailure("CUDA error", is_repeatable=True))
    assert tuner.is_finished() and tuner.winner() is None
    assert open_tuner(trials=1).next_trial().number == 0


@pytest.mark.slow
def test_a_study_tunes_survives_a_crash_continues_and_builds_its_table_elsewhere(study, command, home, tmp_path):
    text = f"""
        title: Mine & theirs
        settings: {{{SMALL}, epochs: 2}}
        models:
          fragile: {{model: "study_nets:Net", model_options.fragile: true}}
          tuned_1: {{model: "study_nets:Net", tune: {{optimiser.learning_rate: {{low: 1e-4, high: 0.1, log: true}}}}}}
        seeds: [4]
        tune: {{trials: 2, by: loss}}
        """
    out = tmp_path / "runs"
    (home / "broken").touch()
    status, printed = study(text, "--out", out)
    assert status == 2 and "1 job(s) failed" in printed and "0 of 1" in printed, printed
    (name,) = optuna.get_all_study_names(url := f"sqlite:///{out / 'optuna.db'}")
    winner = optuna.load_study(study_name=name, storage=url).best_params["optimiser.learning_rate"]
    runs = open_tracker(out).search(kind="segmenter")
    tested = [float(run.data.params["optimiser.learning_rate"]) for run in runs if "test/f1" in run.data.metrics]
    assert len(runs) == 3 and tested == [winner] and len(list(out.glob("stages/*/predictions"))) == 1

    (home / "broken").unlink()
    status, printed = study(text, "--out", out)
    assert status == 0 and "fragile, seed 4: test F1" in printed and "tuned_1, " not in printed, printed
    assert Counter(run.info.status for run in open_tracker(out).search()) == {"FINISHED": 3}
    assert "test F1" not in study(text, "--out", out)[1]

    latex = (out / "tables/mine.tex").read_text("utf-8")
    assert r"Mine \& theirs" in latex and rf"by validation loss (optimiser.learning\_rate={winner:g})" in latex
    moved = shutil.move(out, tmp_path / "laptop")
    shutil.rmtree(moved / "tables")
    assert command("table", "mine.yaml", "--out", moved)[0] == 0
    assert (moved / "tables/mine.tex").read_text("utf-8") == latex
    rows = csv.DictReader((moved / "tables/mine.csv").read_text("utf-8-sig").splitlines())
    assert [(row["Model"], row["n"]) for row in rows] == [("fragile", "1"), ("tuned_1", "1")]


def test_folds_are_tuned_apart_and_a_pruned_trial_is_never_tested(study, command, tmp_path, monkeypatch):
    def here(next_job, _):
        while job := next_job():
            job.on_end(job.work(job.answer))

    monkeypatch.setattr("crackgauge.experiments.studies.running.run_jobs", here)
    monkeypatch.setattr(optuna.pruners.MedianPruner, "prune", lambda self, study, trial: trial.number == 1)
    status, printed = study(
        f"""
        settings: {{{SMALL}, epochs: 2, steps_per_epoch: 1}}
        models: study_nets:Net
        seeds: 1
        folds: 2
        tune: {{trials: 2, settings: {{optimiser.learning_rate: {{low: 1e-4, high: 0.1}}}}}}
        """,
        *("--out", tmp_path, "--budget", "smoke"),
    )
    assert (tmp_path / "tables/mine-smoke.tex").exists() and command("table", "mine", "--out", tmp_path)[0] == 0
    assert status == 0 and printed.count(": pruned") == 2 and "12 test photos, 2 of 2 folds" in printed, printed
    runs = open_tracker(tmp_path).search()
    assert {(run.data.tags["study"], run.data.tags["row"]) for run in runs} == {("mine-smoke", "study_nets:Net")}
    assert "study_nets:Net, fold 1, seed 0" in [run.info.run_name for run in runs]
    seen = [(run.data.params["split.fold"], run.info.status, "test/f1" in run.data.metrics) for run in runs]
    assert sorted(seen) == [(fold, *end) for fold in "01" for end in (("FINISHED", True), ("KILLED", False))]
