"""A run, its checkpoints and its bundle, as version 0.1 wrote them from five rendered photos, open whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from crackgauge.detection.bundle import Bundle
from crackgauge.experiments.evaluation.seen_photos import training_hashes
from crackgauge.experiments.training.record import read_record
from crackgauge.labels.reading import read_labelled
from crackgauge.lightning_modules import SegmentationModule

RELEASED = Path(__file__).parents[1] / "fixtures/released/training"
KEY = "unet-slim-3ch-a1223d9fb941bf79"
STAGE, BUNDLE = Path("stages", KEY), Path("bundles", KEY)


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))


def holds(whole, part):
    """Whether `whole` has every key and value of `part`, at any depth."""
    return all(holds(whole[key], part[key]) for key in part) if isinstance(part, dict) else whole == part


def test_the_record_and_the_bundle_keep_every_stored_value():
    assert holds(read_record(STAGE).model_dump(mode="json"), json.loads((STAGE / "run.json").read_text()))
    assert holds(Bundle(BUNDLE).spec.model_dump(mode="json"), json.loads((BUNDLE / "bundle.json").read_text()))
    assert len(training_hashes(Bundle(BUNDLE))) == 4


def test_the_bundle_the_checkpoint_and_its_export_give_the_stored_logits(command):
    (rgb, _), record = read_labelled("walls/test")[0].read(), read_record(STAGE)
    module = SegmentationModule.load_from_checkpoint(STAGE / "best_f1.ckpt")
    old, new = Bundle(BUNDLE), Bundle(module.export("again"))
    for logits in (module.photo_logits(rgb), old.predict(rgb).logits, new.predict(rgb).logits):
        np.testing.assert_allclose(logits[::4, ::4], np.load("logits-every-4th-px.npy"), atol=2e-3)
    assert (module.threshold, module.val_scores) == (record.threshold, record.val_scores)
    assert (new.spec.threshold, training_hashes(new)) == (old.spec.threshold, training_hashes(old))
    assert command("measure", "walls/test/images", "--model", BUNDLE, "--out", "results")[0] == 0
    assert f"{record.test_scores['f1']:.3f}" in command("evaluate", STAGE / "best_f1.ckpt", "--data", "walls")[1]


@pytest.mark.parametrize("is_finished", [True, False])
def test_the_run_is_kept_or_resumed_when_it_is_asked_for(command, is_finished):
    old = read_record(STAGE)
    if not is_finished:  # resume.ckpt is from the second of three epochs, with its absolute paths cut short
        (STAGE / "fitted").unlink()
        shutil.copy("resume.ckpt", STAGE)
    status, printed = command("train", "--config", "run.yaml", "--out", ".", f"--set=trained_by={old.code_fingerprint}")
    assert status == 0 and ("Epoch " not in printed if is_finished else "Resuming after epoch 2" in printed), printed
    assert read_record(STAGE).test_scores["loss"] == pytest.approx(old.test_scores["loss"], rel=0.01)


def test_the_same_settings_train_the_same_weights_as_a_new_run(command):
    status, printed = command("train", "--config", "run.yaml", "--out", ".", "--set=export=false")
    assert status == 0 and f"has changed since {KEY}" in printed, printed
    old, new = (torch.load(path)["state_dict"] for path in Path("stages").glob("unet-slim-*/best_f1.ckpt"))
    gaps = torch.cat([(old[name] - new[name]).flatten().abs() for name in old])
    assert gaps.median() < 1e-3  # on the machine that wrote them, they are equal to the bit
