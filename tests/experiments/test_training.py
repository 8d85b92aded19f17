"""Training through the command, with real MLflow and Optuna stores."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import crackgauge
from crackgauge import scoring
from crackgauge.detection.bundle import Bundle
from crackgauge.experiments.settings import resolve
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training import testing
from crackgauge.experiments.training.building import build_datamodule
from crackgauge.experiments.training.data import load_data
from crackgauge.experiments.training.fitting import make_trainer
from crackgauge.experiments.training.record import read_record
from crackgauge.experiments.training.steps import fit_segmenter, is_trained, train_segmenter
from crackgauge.lightning_modules.callbacks import DataWait
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.photos.pixels import write_image
from crackgauge.width.rows import mask_row, vertical_extent_px
from crackgauge.workspace import Workspace

TINY = """
from torch import nn

def make(channels):
    return nn.Sequential(nn.Conv2d(channels, 8, 7, padding=3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1))
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture
def train(command, out, tmp_path, monkeypatch):
    """Gives the bundle and the run in MLflow."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(out)
    (out / "tiny.py").write_text(TINY)

    def run(*arguments, model="tiny:make", **settings):
        assignments = [
            part for key, value in settings.items() for part in ("--set", f"{key.replace('__', '.')}={value}")
        ]
        status, printed = command(
            "train", "--model", model, "--budget", "smoke", "--out", out, *arguments, *assignments
        )
        assert status == 0, printed
        run.printed = printed
        bundle = Path(printed.partition("Bundle: ")[2].splitlines()[0])
        (tracked,) = open_tracker(out).search(key=bundle.name)
        return bundle, tracked

    return run


def own_folder(folder, wall, inverted=False):
    for index, split in enumerate(["train"] * 3 + ["val", "test"]):
        part = np.s_[100:200, 84 * index : 84 * index + 84]
        write_image(folder / split / f"images/wall-{index}.jpg", wall.rgb[part])
        write_image(folder / split / f"masks/wall-{index}.png", (wall.mask[part] != inverted) * np.uint8(255))
    return folder


def stages(out, name):
    return sorted((out / "stages").glob(f"{name}-*"))


def test_a_run_learns_and_mlflow_gets_all_of_it(train, out, tmp_path, wall):
    data = "--data", own_folder(tmp_path / "mine", wall)
    bundle, run = train(*data, epochs=2, steps_per_epoch=60, augment="flips", optimiser__learning_rate=0.03)
    client, params, metrics = open_tracker(out).client, run.data.params, run.data.metrics
    untrained = train(*data, steps_per_epoch=1)[1].data.metrics
    assert (
        run.info.status == "FINISHED" and metrics["test/f1"] > 0.8 and metrics["test/loss"] < untrained["test/loss"] / 3
    )
    assert (params["budget"], params["optimiser.learning_rate"], len(params["data_fingerprint"])) == (
        "smoke",
        "0.03",
        16,
    )
    assert [len(client.get_metric_history(run.info.run_id, name)) for name in ("val/f1", "train/loss")] == [2, 6]
    artifacts = Path(client.download_artifacts(run.info.run_id, ""))
    assert all(
        (artifacts / file).exists() for file in ("settings.yaml", "examples/0/overlay.jpg", "bundle/segmenter.onnx")
    )
    assert all(json.loads((artifacts / "splits.json").read_text()).values())
    assert Bundle(bundle).spec.threshold == pytest.approx(metrics["test/threshold"])
    every = open_tracker(out).all_scores(run)
    assert len(metrics) <= 28 and every["val_by_best_f1/best_threshold"] == metrics["test/threshold"]
    record = json.loads((artifacts / "run.json").read_text())
    assert all(every[f"test/{name}"] == value for name, value in record["test_scores"].items())


def test_a_finished_run_is_found_again_and_any_change_is_a_new_one(train, out):
    bundle, run = train()
    assert train()[1].info.end_time == run.info.end_time and "already finished" in train.printed
    assert train("--seed", 1)[0] != bundle
    (out / "tiny.py").write_text(TINY + "# edited\n")
    assert train()[0] != bundle


def test_a_run_fitted_on_validation_alone_is_tested_and_exported_later_without_training(train, out):
    settings = resolve(None, ["epochs=2", "seed=7"], model="tiny:make", budget="smoke")
    workspace, epochs = Workspace(out), []
    data = load_data(settings, workspace)
    fitted = fit_segmenter(settings, data, workspace, lambda epoch, scores: epochs.append((epoch, scores["best_f1"])))
    written, (run,) = fitted.checkpoint.stat().st_mtime_ns, open_tracker(out).search(key=fitted.key)
    assert [epoch for epoch, _ in epochs] == [1, 2] and fitted.val_scores["best_f1"] == max(f1 for _, f1 in epochs)
    assert not any(name.startswith("test") for name in run.data.metrics) and not is_trained(settings, data, workspace)

    tested = train_segmenter(settings.model_copy(update={"export": False}), data, workspace)
    assert tested.no_bundle_reason and not tested.bundle.exists()
    record = read_record(fitted.folder)
    assert scoring.scores([photo.counts for photo in record.photos]).items() <= record.test_scores.items()
    assert np.mean([photo.best_f1 for photo in record.photos]) == record.test_scores["ois_test_tuned"]

    bundle = train_segmenter(settings, data, workspace).bundle
    (bundle / "segmenter.onnx").write_bytes(b"cut off")
    assert Bundle(train_segmenter(settings, data, workspace).bundle).segmenter
    assert is_trained(settings, data, workspace) and fitted.checkpoint.stat().st_mtime_ns == written


def test_a_bundle_states_the_scores_of_the_latest_test(train, monkeypatch):
    train("--seed", 3)
    log = SegmentationModule.log_test
    monkeypatch.setattr(SegmentationModule, "log_test", lambda module, scores: log(module, scores | {"f1": 0.123}))
    monkeypatch.setattr(testing, "TESTING_VERSION", "new")
    assert Bundle(train("--seed", 3)[0]).spec.scores["f1"] == 0.123


def test_after_an_upgrade_a_run_is_new_unless_the_old_one_is_asked_for(train, command, out, monkeypatch):
    old, run = train("--seed", 8)
    monkeypatch.setattr("crackgauge.experiments.training.identity.TRAINING_VERSION", "v99")
    _, printed = command("train", "--model", "tiny:make", "--budget", "smoke", "--out", out, "--seed", 8)
    code = run.data.params["code_fingerprint"]
    assert f"since {old.name}" in printed and f"trained_by={code}" in printed and f"bundles/{old.name}" not in printed
    assert train("--seed", 8, trained_by=code)[0] == old
    with pytest.raises(AssertionError, match="Drop trained_by"):
        train("--seed", 9, trained_by=code)


def test_a_stopped_run_goes_on_from_its_last_epoch_to_the_same_weights(train, command, out, monkeypatch):
    epochs, start = [], DataWait.on_train_epoch_start

    def stop_once(self, trainer, module):
        epochs.append(trainer.current_epoch)
        if epochs == [0, 1, 2]:
            raise RuntimeError("power cut")
        start(self, trainer, module)

    monkeypatch.setattr(DataWait, "on_train_epoch_start", stop_once)
    with pytest.raises(RuntimeError, match="power cut"):
        train(epochs=3, workers=1, keep_by="[loss]")
    _, resumed = train(epochs=3, workers=1, keep_by="[loss]")
    assert "Resuming after epoch 2." in train.printed and "Epoch 3 of 3: validation loss" in train.printed
    assert epochs == [0, 1, 2, 2]
    _, unbroken = train(epochs=3, workers=1, keep_by="[loss, iou]")
    assert resumed.data.metrics["val/loss"] == pytest.approx(unbroken.data.metrics["val/loss"], rel=1e-5)


def test_training_stops_when_no_kept_score_improves(train, monkeypatch):
    losses, ious = iter([5, 4, 4, 4, 4, 4]), iter([0.1, 0.1, 0.2, 0.1, 0.1, 0.1])
    log = SegmentationModule.log_validation
    monkeypatch.setattr(
        SegmentationModule,
        "log_validation",
        lambda self, scores: log(self, scores | {"loss": next(losses), "iou": next(ious)}),
    )
    metrics = train(epochs=6, patience=2, keep_by="[iou, loss]")[1].data.metrics
    assert (metrics["val_by_loss/epoch"], metrics["val_by_iou/epoch"], list(losses)) == (2, 3, [4])
    assert "val/iou or val/loss since epoch 3" in train.printed and "after epoch 5 of 6" in train.printed


def test_a_loss_that_is_not_finite_fails_the_run(train, out):
    with pytest.raises(AssertionError, match="The loss became"):
        train(crack_weight=1e39)
    assert open_tracker(out).search(kind="segmenter")[0].info.status == "FAILED"


def test_the_four_channel_chain_and_a_second_model_reuses_its_maps(train, command, out, wall):
    bundle, _ = train("--channels", 4, model="enet")
    (maps,) = stages(out, "maps")
    written = {path: path.stat().st_mtime_ns for path in maps.glob("images/*.png")}
    assert len(written) == 12

    png = min(written)
    rgba = np.asarray(Image.open(png))
    (source,) = (
        path
        for stage in stages(out, "rendered")
        for path in stage.glob(f"images/{png.name[:5]}.png")
        if len(list(path.parent.iterdir())) == 12
    )
    assert np.array_equal(rgba[..., :3], np.asarray(Image.open(source)))
    loaded = Bundle(bundle)
    module = SegmentationModule.load_from_checkpoint(out / "stages" / bundle.name / "iou.ckpt", "cpu").eval()
    np.testing.assert_allclose(loaded.predict(rgba[..., :3]).logits, module.photo_logits(rgba), atol=2e-3)
    assert crackgauge.measure(wall.rgb, model=bundle).mask.shape == wall.mask.shape

    checkpoint = out / "stages" / bundle.name / "iou.ckpt"
    status, printed = command("evaluate", checkpoint, "--data", source.parents[1], "--out", out)
    assert status == 0 and f"{loaded.spec.scores['iou']:.3f}" in printed

    train("--channels", 4, model="unet")
    assert written == {path: path.stat().st_mtime_ns for path in maps.glob("images/*.png")}
    assert len(stages(out, "maps")) == 1 and len(open_tracker(out).search(kind="classifier")) == 2


@pytest.mark.slow
def test_a_four_channel_bundle_is_fine_tuned_with_its_own_classifiers(train, out, tmp_path, wall):
    parent = Bundle(train("--channels", 4, model="unet")[0])
    classifiers = len(open_tracker(out).search(kind="classifier"))
    child = Bundle(train("--from", parent.folder, "--data", own_folder(tmp_path / "mine", wall), model="unet")[0])
    assert (child.spec.classifiers, child.spec.network_options) == (parent.spec.classifiers, {"width": 4})
    assert len(open_tracker(out).search(kind="classifier")) == classifiers
    assert child.predict(wall.rgb).logits.shape == wall.mask.shape


def test_paper_1s_regressor_travels_in_the_bundle_and_a_sweep_runs_alone(train, command, out, wall):
    bundle, _ = train(model="unet-slim", beams__regressors="[svr]")
    assert Bundle(bundle).spec.regressor.name == "svr"
    scaled, unscaled = (
        crackgauge.measure(wall.rgb, scale, at=[(200, 150)], model=bundle).probes[0] for scale in (0.1, None)
    )
    assert 0 <= scaled.regressor_width_mm < 9 and unscaled.regressor_width_mm is None
    status, printed = command(
        "sweep", "--regressor", "gbr", "--segmenter", "unet-slim", "--budget", "smoke", "--out", out
    )
    assert status == 0 and "unseen_beam/mae" in printed and "Training" not in printed


def test_a_row_from_a_finer_photo_is_resampled_to_the_regressors_scale():
    coarse = np.zeros((9, 300), bool)
    coarse[:, 140:160] = True
    fine = coarse.repeat(2, axis=0).repeat(2, axis=1)
    assert np.array_equal(mask_row(fine, 300, 8, photo_px_per_row_px=2), mask_row(coarse, 150, 4))
    assert mask_row(coarse, 150, 4).sum() == 20 and mask_row(~coarse, 10, 4).sum() == 60


def test_paper_1s_length_is_the_vertical_extent_without_specks():
    mask = np.zeros((200, 50), bool)
    mask[60:100, 20:23] = mask[120:190, 25:28] = mask[3:6, 3:6] = True
    assert (vertical_extent_px(mask), vertical_extent_px(mask[:50])) == (130, 0)


@pytest.mark.slow
def test_gaugenet_exports_in_int8_with_weights_to_fine_tune(train):
    from crackgauge.lightning_modules.networks import build

    bundle = Bundle(train(model="gaugenet")[0])
    assert bundle.precision == "int8" or torch.cuda.is_available()
    assert not build("gaugenet").load_state_dict(load_file(bundle.folder / bundle.spec.weights)).missing_keys


def test_unknown_data_is_a_clear_error(command, tmp_path):
    status, printed = command("train", "--model", "enet", "--data", tmp_path / "absent", "--out", tmp_path)
    assert status == 2 and "neither a folder nor one of" in printed and "Traceback" not in printed


def test_a_users_folder_keeps_its_own_splits_and_no_password_is_logged(train, out, tmp_path, wall):
    _, run = train("--data", own_folder(tmp_path / "mine", wall), beams__storage="postgresql://me:secret@localhost/db")
    assert run.data.tags["data"] == "mine: 3 to train, 1 to validate, 1 to test"
    record = (out / "stages" / run.data.tags["key"] / "run.json").read_text()
    assert "secret" not in str(run.data.params) + record and str(tmp_path) not in record


def test_inverted_masks_are_refused(train, tmp_path, wall):
    with pytest.raises(AssertionError, match="look inverted"):
        train("--data", own_folder(tmp_path / "mine", wall, inverted=True))


def test_a_batch_that_the_devices_cannot_share_is_refused_at_once(train):
    with pytest.raises(AssertionError, match="multiples of the 3 devices"):
        train("--devices", 3)


def test_a_bundle_that_shrinks_photos_says_that_it_sees_less(train, wall):
    native, shrinking = (crackgauge.measure(wall.rgb, model=train(tiling__resize_px=side)[0]) for side in ("null", 64))
    assert shrinking.smallest_width_px > 3 * native.smallest_width_px


def validates_as_stored(checkpoint, out, **flags):
    """Whether the checkpoint's weights are the ones that its validation scores came from."""
    settings, workspace = resolve(model="tiny:make", budget="smoke", **flags), Workspace(out)
    module = SegmentationModule.load_from_checkpoint(checkpoint)
    stored, datamodule = (
        module.val_scores["loss"],
        build_datamodule(settings, load_data(settings, workspace), workspace),
    )
    make_trainer([], logger=False, enable_checkpointing=False).validate(module, datamodule, verbose=False)
    return module.val_scores["loss"] == pytest.approx(stored, rel=1e-6)


@pytest.mark.filterwarnings("ignore:SWA is currently only supported every epoch")
@pytest.mark.parametrize(
    "setting",
    [
        {"trainer": "{accumulate_grad_batches: 2}"},
        {"trainer": "{gradient_clip_val: 1e-9}"},
        {"callbacks": "[{name: EMAWeightAveraging, options: {decay: 0.9}}]"},
        {"callbacks": "[{name: StochasticWeightAveraging, options: {swa_lrs: 0.01, swa_epoch_start: 1}}]"},
        {"transform": "[{name: InvertImg, options: {p: 1}}, HorizontalFlip]"},
        {"optimiser": "{name: RMSprop, options: {alpha: 0.5}, schedule: OneCycleLR, schedule_options: {max_lr: 0.1}}"},
    ],
    ids=lambda setting: str(setting)[2:32],
)
def test_settings_reach_lightning_and_torch_and_the_kept_weights_are_those_validated(train, out, setting):
    (_, plain), (bundle, run) = (train(epochs=2, **more) for more in ({}, setting))
    assert run.data.metrics["test/loss"] != pytest.approx(plain.data.metrics["test/loss"], rel=1e-4)
    assert validates_as_stored(out / "stages" / bundle.name / "best_f1.ckpt", out)


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ({"trainer__max_epochs": 3}, "Set epochs instead"),
        ({"trainer__clip": 3}, "no such argument"),
        ({"trainer__gradient_clip_algorithm": "x"}, "Lightning refuses"),
        ({"trainer__check_val_every_n_epoch": 5}, "before its first validation"),
        ({"callbacks": "EMAWeightAverage"}, "Did you mean EMAWeightAveraging"),
        ({"transform": "{name: RandomCrop}"}, "cannot be called with no options"),
        ({"optimiser__name": "adamm"}, "Did you mean Adam"),
        ({"optimiser__schedule": "StepLR"}, "step_size"),
        ({"optimiser__encoder_rate_factor": 0.1}, "named `encoder`"),
    ],
)
def test_a_wrong_setting_for_lightning_or_torch_is_explained(train, setting, says):
    with pytest.raises(AssertionError, match=says):
        train(**setting)


def test_a_fine_tuned_run_keeps_and_validates_the_blend_with_its_start(train, out, tmp_path, wall):
    data, parent = own_folder(tmp_path / "mine", wall), train()[0]
    plain, blended = (train("--from", parent, "--data", data, start_share=share)[0] for share in (0, 0.75))
    start, trained, kept = (
        load_file(bundle / "weights.safetensors")["0.weight"] for bundle in (parent, plain, blended)
    )
    torch.testing.assert_close(kept, 0.75 * start + 0.25 * trained)
    assert validates_as_stored(out / "stages" / blended.name / "f1_tolerant.ckpt", out, data=str(data))


def test_post_processing_costs_no_training_but_multi_scale_inference_is_validated_anew(train):
    bundle, run = train()
    assert train(deciding__min_length_px=5)[0] == bundle and Bundle(bundle).spec.deciding.min_length_px == 5
    assert train(deciding__reduced_passes="true")[1].data.metrics["val/loss"] != run.data.metrics["val/loss"]
