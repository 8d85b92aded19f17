"""The modules under a user's own Trainer, loaders, networks and losses."""

import csv
import json
import runpy
import sys
from functools import partial
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, EMAWeightAveraging, LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import TorchSyncBatchNorm
from lightning.pytorch.tuner import Tuner
from torch import nn
from torch.utils.data import DataLoader

from crackgauge.datamodules import SegmentationDataModule
from crackgauge.detection.bundle import Bundle
from crackgauge.errors import BundleError, DataError, SettingsError
from crackgauge.labels.reading import read_labelled
from crackgauge.lightning_modules import CpuSpeedups, PrintScores, SegmentationModule, callbacks
from crackgauge.lightning_modules.batches import as_labels

ROOT = Path(__file__).parents[2]
WALLS = ROOT / "tests/fixtures/released/training/walls"
pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.pytorch.utilities.warnings.PossibleUserWarning", "ignore:.*LeafSpec"
)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "max_epochs": 1}
    return lightning.Trainer(accelerator="cpu", enable_model_summary=False, **quiet | options)


def tiny():
    return nn.Sequential(nn.Conv2d(3, 8, 7, padding=3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1))


def walls(**options):
    return SegmentationDataModule(WALLS, **{"batch_size": 4, "crop_px": 64, "steps_per_epoch": 2} | options)


def pairs(wall, count=6):
    """As a user's dataset gives them: images of 0 to 1, and masks of (H, W)."""
    parts = [np.s_[100:196, 60 * index : 60 * index + 96] for index in range(count)]
    return [(torch.tensor(wall.rgb[at]).permute(2, 0, 1) / 255, torch.tensor(wall.mask[at]).long()) for at in parts]


def test_fit_test_predict_and_export_with_the_users_callbacks_and_logger(command, capsys):
    data, model = walls(), SegmentationModule("unet-slim", model_options={"width": 2}, threshold=None)
    best, logger = ModelCheckpoint("best", monitor="val/f1", mode="max"), CSVLogger("logs")
    logging = LambdaCallback(on_validation_batch_end=lambda _, module, *rest: module.log("mine", 1.0))
    own = [best, logging, PrintScores(), EarlyStopping("val/loss", min_delta=9, patience=1)]
    fitting = trainer(max_epochs=5, logger=logger, callbacks=own, enable_checkpointing=True, log_every_n_steps=1)
    fitting.fit(model, data)
    printed = capsys.readouterr().err
    assert "Epoch 2 of 5: validation loss" in printed and "Stopped early, after epoch 2 of 5" in printed
    with Path(logger.log_dir, "metrics.csv").open() as file:
        assert {"mine", "train/loss", "val/f1", "val/loss"} <= set(next(csv.reader(file)))
    assert "model: unet-slim" in Path(logger.log_dir, "hparams.yaml").read_text()

    model = SegmentationModule.load_from_checkpoint(best.best_model_path)
    (scores,), (probabilities,) = fitting.test(model, data, verbose=False), fitting.predict(model, data)
    rgb, label = data.splits.test[0].read()
    found = probabilities[0, 0].numpy() > model.threshold
    assert model.threshold == model.val_scores["best_threshold"] != 0.5 and scores["test/loss"] > 0
    assert scores["test/f1"] == pytest.approx(2 * (found & (label == 1)).sum() / (found.sum() + (label == 1).sum()))

    bundle = Bundle(model.export("bundle"))
    np.testing.assert_allclose(bundle.predict(rgb).logits, probabilities[0, 0].logit(), atol=2e-3)
    assert (bundle.spec.threshold, bundle.spec.training_data[0].name) == (model.threshold, "walls")
    assert bundle.spec.scores["f1"] == pytest.approx(scores["test/f1"], abs=1e-4)
    assert command("measure", WALLS / "test/images", "--model", "bundle", "--out", "results")[0] == 0
    assert "unet-slim" in Path("results/results.json").read_text()
    for scored in ("bundle", best.best_model_path):
        assert "4 of 5" in command("evaluate", scored, "--data", WALLS, "--split", "all")[1]


def test_a_plain_loader_network_and_loss_give_a_bundle_that_finds_the_crack(wall):
    loader = DataLoader(pairs(wall), 3)
    model = SegmentationModule(tiny(), loss=nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0)), learning_rate=0.03)
    fitting = trainer(max_epochs=40, check_val_every_n_epoch=20)
    fitting.fit(model, loader, loader)
    (scores,), logits = fitting.test(model, loader, verbose=False), torch.cat(fitting.predict(model, loader)).logit()
    masks = torch.stack([mask for _, mask in pairs(wall)])[:, None].float()
    assert scores["test/f1"] > 0.7
    assert scores["test/loss"] == pytest.approx(model.loss.function(logits.clamp(-30, 30), masks).item(), rel=1e-3)

    fitting.save_checkpoint("own.ckpt")
    with pytest.raises(SettingsError, match=r"model=MyNetwork\(\)"):
        SegmentationModule.load_from_checkpoint("own.ckpt")
    loaded = SegmentationModule.load_from_checkpoint("own.ckpt", model=tiny())
    found = Bundle(loaded.export("bundle")).detect(wall.rgb).confidence > 0  # it scales photos to 0..1 too
    assert (found & wall.mask).sum() / (found | wall.mask).sum() > 0.5
    with pytest.warns(UserWarning, match="loss object"):
        trainer().test(loaded, loader, verbose=False)


def test_the_modules_own_normalisation_reaches_the_crops_and_the_bundle():
    seen, plain = [], {"mean": [0, 0, 0], "std": [1, 1, 1]}
    watch = LambdaCallback(on_train_batch_start=lambda _, __, batch, ___: seen.append(batch.images))
    model = SegmentationModule(tiny(), normalisation=plain)
    trainer(callbacks=[watch]).fit(model, walls())
    assert 0 <= seen[0].min() < seen[0].max() <= 1 and Bundle(model.export("bundle")).spec.normalisation.std == (
        1,
        1,
        1,
    )
    with pytest.raises(SettingsError, match="each of the 4 channels"):
        SegmentationModule(tiny(), 4, normalisation=plain)


@pytest.mark.parametrize("convert", [lambda m: m, lambda m: m.bool(), lambda m: m[:, None] * 0.9, lambda m: m * 255])
def test_masks_of_any_type_shape_and_scale_are_the_same_label(convert):
    masks = torch.eye(8).long()[None]
    assert torch.equal(as_labels(convert(masks), torch.zeros(1, 3, 8, 8), None), masks[:, None].byte())


def test_a_third_value_in_a_mask_needs_an_ignore_index():
    images = torch.zeros(1, 3, 1, 3)
    for third in (255, 2, -1):
        masks = torch.tensor([[[0, 1, third]]])
        assert as_labels(masks, images, third).flatten().tolist() == [0, 1, 255]
        with pytest.raises(DataError, match="ignore_index"):
            as_labels(masks, images, None)


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda image, mask: (image.permute(1, 2, 0), mask), r"float images of shape \(N, 3, H, W\)"),
        (lambda image, mask: (image.byte(), mask), "torch.uint8"),
        (lambda image, mask: (image, mask[:9]), "need masks of shape"),
        (lambda image, mask: image, "need masks"),
    ],
)
def test_a_wrong_batch_is_explained(wall, spoil, says):
    with pytest.raises(DataError, match=says):
        trainer().fit(SegmentationModule(tiny()), DataLoader([spoil(*pair) for pair in pairs(wall)], 2))


def test_dict_batches_and_several_loaders_are_scored_apart(wall):
    model, items = SegmentationModule(tiny()), [{"image": image, "mask": mask} for image, mask in pairs(wall)]
    loaders = [DataLoader(items[:2], 2), DataLoader(items[2:], 3)]
    both, second = (trainer().test(model, given, verbose=False)[0] for given in (loaders, loaders[1]))
    assert both["test/loss/dataloader_idx_1"] == second["test/loss"] != both["test/loss"]


def test_validation_and_the_bundle_run_one_inference_with_its_settings(wall):
    plain = SegmentationModule(network := tiny())
    model, seen = SegmentationModule(network, deciding={"reduced_passes": True}, tiling={"tile_px": 128}), []
    watch = LambdaCallback(on_validation_batch_end=lambda _, __, outputs, *rest: seen.append(outputs["logits"][0, 0]))
    trainer(callbacks=[watch]).validate(model, data := walls(), verbose=False)
    rgb = data.splits.val[0].read()[0]
    np.testing.assert_allclose(Bundle(model.export("bundle")).predict(rgb).logits, seen[0], atol=2e-3)
    assert np.abs(plain.photo_logits(rgb) - seen[0].numpy()).max() > 0.01 and network.training


def test_export_replaces_a_bundle_but_no_other_folder_and_can_add_int8():
    model = SegmentationModule(tiny())
    assert list(Bundle(model.export("bundle")).spec.segmenters) == ["fp32"]
    calibrated = model.export("bundle", walls(steps_per_epoch=4).train_dataloader())
    assert list(Bundle(calibrated).spec.segmenters) == ["fp32", "int8"]
    Path("bundle/notes.txt").write_text("mine")
    with pytest.raises(BundleError, match="something other than a bundle"):
        model.export("bundle")
    assert Path("bundle/notes.txt").exists()


def rates(model, **options):
    seen = []

    def note(trainer, *_):
        seen.append([group["lr"] for group in trainer.optimizers[0].param_groups])

    fitting = trainer(callbacks=[LambdaCallback(on_train_batch_start=note)], max_epochs=2, **options)
    fitting.fit(model, walls())
    return type(fitting.optimizers[0]), np.array(seen)


def test_any_optimiser_and_scheduler_with_a_lower_rate_for_the_encoder():
    unet = partial(SegmentationModule, "unet-slim", model_options={"width": 2})
    named = {"name": "rmsprop", "learning_rate": 0.01, "schedule": "StepLR", "schedule_options": {"step_size": 1}}
    objects = {
        "optimizer": partial(torch.optim.RMSprop, lr=0.01),
        "lr_scheduler": partial(torch.optim.lr_scheduler.StepLR, step_size=1),
    }
    slow_encoder = {"encoder_rate_factor": 0.5}
    for model in (unet(optimisation=named | slow_encoder), unet(optimisation=slow_encoder, **objects)):
        kind, seen = rates(model)
        assert kind is torch.optim.RMSprop
        np.testing.assert_allclose(seen, np.outer([0.01, 0.01, 0.001, 0.001], [0.5, 1]))


def test_schedules_count_the_optimisers_steps_under_accumulation():
    model = SegmentationModule(tiny(), learning_rate=1.0, optimisation={"schedule": "step", "step_epochs": 1})
    np.testing.assert_allclose(
        rates(model, accumulate_grad_batches=2, gradient_clip_val=1)[1].ravel(), [1, 1, 0.1, 0.1]
    )
    cycle = {"schedule": "OneCycleLR", "schedule_options": {"max_lr": 0.1}}
    assert len(np.unique(rates(SegmentationModule(tiny(), optimisation=cycle))[1])) == 4
    assert len(rates(SegmentationModule(tiny(), optimisation={"schedule": "ReduceLROnPlateau"}))[1]) == 4


def test_lightnings_tuner_and_weight_averaging_work(capsys):
    model, fitting = SegmentationModule(tiny()), trainer(callbacks=[EMAWeightAveraging(decay=0.5), PrintScores()])
    finder = Tuner(trainer()).lr_find(
        model, datamodule=walls(steps_per_epoch=20), num_training=15, early_stop_threshold=None
    )
    assert model.learning_rate == finder.suggestion()
    fitting.fit(model, walls())
    fitting.save_checkpoint("one.ckpt")
    resumed = trainer(max_epochs=2, callbacks=[EMAWeightAveraging(decay=0.5), PrintScores()])
    resumed.fit(SegmentationModule(tiny()), walls(), ckpt_path="one.ckpt")
    assert resumed.global_step == 4 and "Resuming after epoch 1" in capsys.readouterr().err


def test_only_the_callback_changes_the_allocator_and_layers(monkeypatch):
    calls, kinds = [], []
    monkeypatch.setattr(callbacks, "keep_freed_memory", lambda: calls.append(1))
    strided = nn.Conv2d(3, 3, 3, 2, 1, groups=3)
    model = SegmentationModule(nn.Sequential(strided, nn.ConvTranspose2d(3, 1, 2, 2)))
    watch = LambdaCallback(on_train_start=lambda *_: kinds.append((type(strided) is nn.Conv2d, len(calls))))
    for asked in ([], [CpuSpeedups()]):
        trainer(callbacks=[watch, *asked], precision="bf16-mixed").fit(model, walls())
    assert kinds == [(True, 0), (False, 1)] and type(strided) is nn.Conv2d


def test_sync_batchnorm_keeps_timms_activations():
    model, images = SegmentationModule("gaugenet", pretrained=False).eval(), 30 * torch.randn(1, 3, 64, 64)
    expected = model(images)
    model.trainer = trainer(sync_batchnorm=True, strategy="ddp", devices=2)
    model.setup("fit")
    plugin = model.trainer.strategy._layer_sync
    converted = plugin.revert(plugin.apply(model)).eval()
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in converted.modules())
    torch.testing.assert_close(converted(images), expected)
    assert not torch.allclose(TorchSyncBatchNorm().apply(model).eval()(images), expected)  # what it guards against


def test_the_example_runs(monkeypatch, capsys):
    monkeypatch.setattr(lightning, "Trainer", partial(lightning.Trainer, max_steps=1, accelerator="cpu"))
    monkeypatch.setattr(sys, "argv", ["plain_lightning.py", str(WALLS)])
    runpy.run_path(f"{ROOT}/examples/plain_lightning.py")
    assert "Test F1: " in capsys.readouterr().out
    assert Bundle(Path("bundle")).spec.network == "enet"


@pytest.mark.filterwarnings("ignore")  # jsonargparse's deprecations, which are Lightning's to mend
def test_the_lightning_cli_example_fits_and_tests_and_its_checkpoint_exports(monkeypatch, capsys):
    def run(*arguments):
        shared = ["--config", ROOT / "examples/lightning_cli.yaml", f"--data.data={WALLS}", "--data.steps_per_epoch=1"]
        shared += ["--model.model=unet-slim", f"--model.model_options={json.dumps({'width': 2})}"]
        monkeypatch.setattr(sys, "argv", ["cli", *map(str, [*arguments, *shared]), "--trainer.max_epochs=1"])
        runpy.run_path(f"{ROOT}/examples/lightning_cli.py", run_name="__main__")

    run("fit")
    (checkpoint,) = Path().rglob("*.ckpt")
    assert "square_avg" in torch.load(checkpoint)["optimizer_states"][0]["state"][0]
    run("test", "--ckpt_path", checkpoint)
    assert "test/f1" in capsys.readouterr().out
    model = SegmentationModule.load_from_checkpoint(checkpoint)
    assert Bundle(model.export("bundle")).predict(read_labelled(WALLS)[0].read()[0]).logits.shape == (96, 96)
