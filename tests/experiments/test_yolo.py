import csv
import json
import os
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from crackgauge.errors import TrainingError
from crackgauge.experiments.papers import yolo

needs_ultralytics = pytest.mark.skipif(not yolo.is_available(), reason="the yolo extra is not installed")

# ultralytics keeps quiet when it finds pytest loaded, so only a fresh process shows what it does to a user.
OFFLINE_PROCESS = """
import json, os, sys
from pathlib import Path

attempts = []

def refuse_network(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        attempts.append(repr(arguments))
        raise OSError("no network in this test")

sys.addaudithook(refuse_network)

import cv2, numpy as np, torch
from crackgauge.errors import CrackgaugeError
from crackgauge.experiments.papers import yolo

yolo._cache_folder = lambda: Path.cwd() / "cache"

def photo(column):
    mask = np.zeros((48, 80), bool)
    mask[4:44, column : column + 8] = True
    return np.repeat(np.where(mask, 30, 190).astype(np.uint8)[..., None], 3, axis=2), mask

def train(photos, pretrained=False, epochs=1, folder="out"):
    recipe = yolo.Recipe(epochs, 64, 2, 1e-3, patience=5, pretrained=pretrained, seed=0, model="yolo11n-seg")
    return yolo.train_yolo(photos, [photo(30)], Path(folder), recipe)

def refusal(call):
    try:
        call()
    except CrackgaugeError as error:
        return str(error)
"""


def run_offline(folder, script):
    users_own = {"YOLO_CONFIG_DIR": str(folder / "users-own"), "ULTRALYTICS_API_KEY": "not-a-key"}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "GITHUB"))}
    command = [sys.executable, "-c", OFFLINE_PROCESS + script]
    done = subprocess.run(command, cwd=folder, env=inherited | users_own, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def fill(polygons, shape):
    """As ultralytics draws its labels."""
    mask = np.zeros(shape, np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [(polygon * shape[::-1]).astype(np.int32)], 1)
    return mask.astype(bool)


def test_polygons_are_shares_of_width_then_height():
    mask = np.zeros((10, 40), bool)
    mask[2:5, 20:30] = True
    (polygon,) = yolo.mask_to_polygons(mask)
    assert polygon.min(axis=0) == pytest.approx([20.5 / 40, 2.5 / 10])
    assert polygon.max(axis=0) == pytest.approx([29.5 / 40, 4.5 / 10])
    assert len(polygon) == 22


def test_this_version_gives_ultralytics_its_known_labels_and_recipe(tmp_path):
    """If these change, stored runs are stale: raise YOLO_VERSION along with them."""
    assert yolo.YOLO_VERSION == 2
    mask, asked = np.zeros((4, 8), bool), {}
    mask[1:3, 2:4] = True
    photos = [(np.zeros((4, 8, 3), np.uint8), mask)]
    model = SimpleNamespace(add_callback=lambda *_: None, train=asked.update)
    data_set, recipe = yolo._write_data_set(tmp_path, photos, photos), yolo.Recipe(3, 64, 8, 1e-3, 2, False, 0)
    yolo._fit(SimpleNamespace(YOLO=lambda _: model), data_set, tmp_path, recipe, 1)
    label = "0 0.312500 0.375000 0.312500 0.625000 0.437500 0.625000 0.437500 0.375000"
    assert (tmp_path / "labels/train/0.txt").read_text() == label
    assert {
        key: value for key, value in asked.items() if value and key not in ("data", "save_dir", "device", "amp")
    } == {
        **{"epochs": 3, "imgsz": 64, "batch": 8, "nbs": 8, "patience": 2},
        **{"optimizer": "AdamW", "lr0": 1e-3, "lrf": 1},
    }


def test_validation_photos_choose_the_confidence_below_which_an_instance_is_dropped(monkeypatch):
    crack, stain = np.zeros((2, 8, 8), bool)
    crack[:, 2], stain[:, 5:] = True, True
    instances = {0.03: crack, 0.012: stain}

    def predict(_, conf, **__):
        kept = [mask for confidence, mask in instances.items() if confidence >= conf]
        return [SimpleNamespace(masks=SimpleNamespace(data=torch.tensor(np.array(kept))) if kept else None)]

    monkeypatch.setattr(yolo, "_ultralytics", nullcontext)
    monkeypatch.setattr(yolo.Sample, "read", lambda label: (np.zeros((8, 8, 3), np.uint8), label))
    labels, segmenter = [crack * yolo.CRACK], yolo.YoloSegmenter(SimpleNamespace(predict=predict), 8, 1, 1)
    tuned = segmenter.tuned_on(labels)
    assert (segmenter.scores(labels)["iou"], tuned.min_confidence, tuned.scores(labels)["iou"]) == (0, 0.02, 1)


def test_sound_concrete_has_no_polygons():
    assert yolo.mask_to_polygons(np.zeros((8, 8), bool)) == []


@settings(max_examples=200)
@given(st.integers(0, 2**32 - 1), st.floats(0.1, 0.95))
def test_polygons_redraw_the_mask_with_its_holes(seed, density):
    mask = np.random.default_rng(seed).random((17, 23)) < density
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    without_specks = mask & (stats[labels, cv2.CC_STAT_AREA] >= 3)
    assert np.array_equal(fill(yolo.mask_to_polygons(mask), mask.shape), without_specks)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ultralytics", None)
    assert not yolo.is_available()
    with pytest.raises(TrainingError, match=r"crackgauge\[yolo\]"):
        yolo.fetch_yolo_weights()


@pytest.mark.slow
@needs_ultralytics
def test_trains_and_predicts_offline_and_leaves_no_trace(tmp_path):
    script = """
def state():
    return dict(os.environ), torch.get_num_threads(), cv2.getNumThreads(), torch.are_deterministic_algorithms_enabled()

import torch._dynamo  # sets a variable of its own
cv2.setNumThreads(2)
before = state()
segmenter = train(photo(column) for column in (10, 25, 40, 60))
from dataclasses import replace
found = replace(segmenter, min_confidence=1e-9).predict(photo(20)[0])
changed = state() != before
print(json.dumps({
    "attempts": attempts, "epoch": segmenter.best_epoch, "changed": changed,
    "mlflow": bool(sys.modules["mlflow"].last_active_run()), "mask": [found.shape, str(found.dtype)],
}))
"""
    report = run_offline(tmp_path, script)
    assert report == {"attempts": [], "epoch": 1, "changed": False, "mlflow": False, "mask": [[48, 80], "bool"]}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "out"]
    assert [path.name for path in (tmp_path / "out").rglob("*.pt")] == ["best.pt"]


@pytest.mark.slow
@needs_ultralytics
def test_bad_data_and_missing_weights_are_refused(tmp_path):
    script = """
rgb, mask = photo(10)
messages = [refusal(lambda: train([(rgb, mask & False)])), refusal(lambda: train([(rgb, mask.T)]))]

def unreachable(path):
    raise ConnectionError

sys.modules["ultralytics.utils.downloads"].attempt_download_asset = unreachable
print(json.dumps([*messages, refusal(lambda: train([(rgb, mask)], pretrained=True))]))
"""
    no_cracks, misfit, no_weights = run_offline(tmp_path, script)
    assert "train split, which has none" in no_cracks
    assert "its mask is (80, 48)" in misfit
    assert "--no-pretrained" in no_weights


@pytest.mark.slow
@needs_ultralytics
def test_a_run_goes_on_after_a_cut_in_any_epoch_even_in_another_folder_and_is_then_never_trained_again(tmp_path):
    script = """
epochs, keep = [], yolo._keep_checkpoints

def cut_short(trainer):
    keep(trainer)
    epochs.append(trainer.epoch)
    for own in (trainer.last, trainer.best):
        own.write_bytes(b"half")
    raise yolo.TrainingError("power cut")

yolo._keep_checkpoints = cut_short
photos = [photo(column) for column in (10, 25, 40, 60)]
refusal(lambda: train(photos, epochs=2))
Path("out").rename("moved")
refusal(lambda: train(photos, epochs=2, folder="moved"))
shapes = [train(photos, epochs=2, folder="moved").predict(photos[0][0]).shape for _ in range(2)]
print(json.dumps([epochs, shapes]))
"""
    assert run_offline(tmp_path, script) == [[0, 1], [[48, 80]] * 2] and not (tmp_path / "out").exists()


@pytest.mark.slow
@needs_ultralytics
def test_a_batch_that_ultralytics_halves_for_lack_of_memory_is_reported(tmp_path):
    script = """
with yolo._ultralytics():
    from ultralytics.models.yolo.segment import SegmentationTrainer as trainer
preprocess = trainer.preprocess_batch

def one_at_most(self, batch):
    if len(batch["img"]) > 1:
        raise RuntimeError("CUDA out of memory")
    return preprocess(self, batch)

trainer.preprocess_batch = one_at_most
print(train(photo(column) for column in (10, 25)).batch_size)
"""
    assert run_offline(tmp_path, script) == 1


@pytest.mark.slow
@needs_ultralytics
def test_the_reproductions_step_fills_its_row_offline(tmp_path):
    script = """
from crackgauge.experiments.papers.report import write_report
from crackgauge.experiments.papers.reproduction import Reproduction

failed = Reproduction(Path("runs"), "smoke", None, None, None, ["rendered={photos: 8, side_px: 96}"], {}).run(["yolo"])
write_report(Path("runs"))
print(json.dumps([failed, attempts]))
"""
    assert run_offline(tmp_path, script) == [[], []]
    *_, row = csv.DictReader((tmp_path / "runs/tables/paper2-table5.csv").read_text("utf-8-sig").splitlines())
    assert 0 <= float(row["3 channels"]) <= 1 and "yolo11x-seg: from random weights" in row["Notes"]
