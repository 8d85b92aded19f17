"""Testing a run on further sets, at another tolerance and by a user's own metrics, without training it again."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from crackgauge.errors import SettingsError
from crackgauge.experiments.evaluation.sets import read_photos
from crackgauge.experiments.settings import resolve
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.tracking.predictions import read_prediction
from crackgauge.experiments.training.data import load_data
from crackgauge.experiments.training.record import SCORES_FILE, ScoreRecord
from crackgauge.experiments.training.steps import check_settings, is_trained, train_segmenter
from crackgauge.labels.settings import LabelSettings
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack
from crackgauge.workspace import Workspace

CODE = """
import torch
from torch import nn
from torchmetrics import MeanMetric

def net(channels):
    return nn.Sequential(nn.Conv2d(channels, 4, 5, padding=2), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 1, 1))

class Brier(MeanMetric):
    higher_is_better = False

    def update(self, probabilities, target):
        super().update((probabilities - target) ** 2)
"""
QUICK = ["steps_per_epoch=40", "optimiser.learning_rate=0.05", "augment=none", "export=false"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    (folder / "sets_code.py").write_text(CODE)
    places = ["walls/train"] * 2 + ["walls/val", "walls/test", "walls/test", "decks", "decks", "piers", "piers"]
    for seed, place in enumerate(places):
        rng, shape = np.random.default_rng(seed), (96, 128)
        crack = wandering_crack(rng, (-3, 5), 0.05, 25, 0.4, unevenness=0.1)
        view = render(Scene(concrete(rng, shape), 0.1, (crack,)), Camera.facing(shape, 0.1))
        for where in [place, "decks", "copies"] if seed == 0 else [place]:
            write_image(folder / where / f"images/IMG_{seed}.png", view.rgb)
            write_image(folder / where / f"masks/IMG_{seed}.png", view.mask * np.uint8(255))
    return folder


@pytest.fixture(autouse=True)
def _at_home(home, monkeypatch):
    monkeypatch.chdir(home)


def settings_with(*assignments):
    return resolve(None, [*QUICK, *assignments], model="sets_code:net", data="walls", budget="smoke")


def written(folder, pattern):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}


def test_a_further_set_tolerance_or_metric_is_scored_from_the_same_checkpoint():
    workspace, settings = Workspace(Path("runs")), settings_with()
    data, piers = load_data(settings, workspace), read_photos("piers", LabelSettings(), None)
    first = train_segmenter(settings, data, workspace)
    before, weights = written(first.folder, "*.json"), written(first.folder, "*.ckpt")
    assert not is_trained(settings, data, workspace, [piers])
    same = read_photos("walls", LabelSettings(), None)
    train_segmenter(settings, data, workspace, [piers, same])
    assert is_trained(settings, data, workspace, [piers]) and written(first.folder, "*.json") == before
    (again,) = map(ScoreRecord.read, first.folder.glob(f"tests/walls-*/{SCORES_FILE}"))
    assert again.test_scores | {"loss": first.test_scores["loss"]} == first.test_scores
    assert first.test_scores["f1"] > 0.5 and again.test_fingerprint == first.record.test_fingerprint

    own = "metrics={mcc: BinaryMatthewsCorrCoef, brier: 'sets_code:Brier'}"
    second = train_segmenter(settings_with("tolerance_px=0", own), data, workspace, [piers])
    assert second.key == first.key and written(first.folder, "*.ckpt") == weights
    (path,) = first.folder.glob(f"tests/piers-*/{SCORES_FILE}")
    for record, folder, photos in ((second.record, first.folder, same), (ScoreRecord.read(path), path.parent, piers)):
        scores, labels = record.test_scores, [sample.read()[1] for sample in photos.samples]
        masks = [read_prediction(folder, index) for index in range(len(labels))]
        assert scores["mcc"] == pytest.approx(matthews_corrcoef(np.ravel(labels), np.ravel(masks)), abs=1e-5)
        assert scores["ods_tolerant_test_tuned"] == pytest.approx(scores["ods_test_tuned"])
        assert 0 < scores["brier"] < 0.25 and record.lower_is_better == ("brier",)
    assert first.test_scores["ods_tolerant_test_tuned"] > first.test_scores["ods_test_tuned"]

    tracker = open_tracker(workspace.folder)
    (run,) = tracker.search(key=first.key)
    assert tracker.all_scores(run)["test_on_piers/pa"] == ScoreRecord.read(path).test_scores["pa"]
    assert {"test/mcc", "test/cldice", "test_on_piers/f1"} <= run.data.metrics.keys()


@pytest.mark.parametrize(
    ("metrics", "says"),
    [
        ("{f1: BinaryF1Score}", "cannot be named 'f1'"),
        ("{a: BinaryAUC}", "Did you mean BinaryAUROC"),
        ("{a: BinaryConfusionMatrix}", "must compute a single number"),
        ("{a: 'torch.nn:Identity'}", "must give a torchmetrics.Metric"),
        ("{a: {name: MulticlassF1Score, options: {num_classes: 3}}}", "Use its Binary form"),
        ("{a: {name: MultilabelF1Score, options: {num_labels: 3}}}", "fails on probabilities"),
    ],
)
def test_a_metric_that_cannot_score_masks_is_refused_before_training(metrics, says):
    with pytest.raises(SettingsError, match=says):
        check_settings(settings_with(f"metrics={metrics}"))


def study(command, text, *arguments):
    quick = ", ".join(setting.replace("=", ": ") for setting in QUICK)
    Path("main.yaml").write_text(f"settings: {{data: walls, budget: smoke, {quick}}}\nseeds: 1\n{text}")
    return command("study", "main.yaml", "--out", "study-runs", *arguments)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("test_data: [walls, nowhere]", "test_data: nowhere is neither a folder"),
        ("test_data: copies", "trained or validated on all 1 photo(s) of copies"),
        ("test_data: [piers, ./piers]", "two sets are named piers"),
        ("test_data: {data: piers, split: val}", "piers has no split 'val'"),
        ("vary: {tolerance_px: [1, 2]}", "scored alike"),
        ("  Theirs: {predictions: piers/masks}", "Theirs: No file in piers/masks is named after a photo of walls"),
        ("  Theirs: {predictions: piers, treshold: 0.3}", "models.Theirs.treshold: there is no such key"),
    ],
)
def test_a_set_that_cannot_be_scored_is_refused_before_training(command, text, says):
    status, printed = study(command, f"models:\n  Ours: sets_code:net\n{text}", "--check")
    assert status == 2 and says in " ".join(printed.split()), printed


@pytest.mark.slow
def test_a_study_ends_in_one_table_and_a_new_set_is_all_that_is_scored_again(command, home):
    for photo in home.glob("[wdp]*/**/masks/*.png"):
        (home / "theirs").mkdir(exist_ok=True)
        (home / "theirs" / f"{photo.stem.lower()}_pred.png").write_bytes(photo.read_bytes())
    models = "models: {Ours: 'sets_code:net', Oracle: {predictions: theirs}, Shipped: {bundle: shipped}}\n"
    status, printed = study(command, f"{models}test_data: [walls, decks]")
    assert status == 0 and "Left out 1 of 3 photos of decks" in printed, printed
    before = written(home, "study-runs/stages/**/[rt]*[nt].json") | written(home, "study-runs/stages/*/*.ckpt")

    status, printed = study(command, f"{models}test_data: [walls, decks, piers]\nbaseline: Oracle")
    assert status == 0 and before == {path: path.stat().st_mtime_ns for path in before}, printed
    assert re.findall(r"Scoring (\w+) on .* of (\w+)", printed) == [("Oracle", "piers"), ("Shipped", "piers")]
    (oracle,) = (line for line in printed.splitlines() if line.startswith("| Oracle"))
    assert oracle.count("**1.000**") == 6 and "1 more photo(s) of decks are left out" in printed
    rows = list(csv.DictReader((home / "study-runs/tables/main.csv").read_text("utf-8-sig").splitlines()))
    (record,) = home.glob(f"study-runs/stages/*/tests/piers-*/{SCORES_FILE}")
    f1 = json.loads(record.read_bytes())["test_scores"]["f1"]
    assert [float(rows[0][f"piers F1 {part}"]) for part in ("mean", "difference")] == pytest.approx(
        [f1, f1 - 1], abs=1e-6
    )
    assert (home / "study-runs/tables/main.curves.svg").read_text().count("<circle") == 9
